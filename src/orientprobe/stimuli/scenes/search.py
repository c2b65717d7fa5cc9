"""Which of many sketches show one scene, in a time that grows about as their number does."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from threadpoolctl import threadpool_limits

from orientprobe.parallel import ahead
from orientprobe.progress import counted
from orientprobe.stimuli.scenes.compare import same_scene
from orientprobe.stimuli.scenes.sketch import MIRRORED, UNIT, WAVES, WHOLE, Sketch

ROUNDS = 6
_BLOCK = 256  # of patches that are all compared with each other
_CHUNK = 32 * _BLOCK  # of patches for a thread
_ALIKE = 0.8  # of two patches
_LEAST_VOTES = 0.21


def scene_numbers(sketches: Sequence[Sketch]) -> list[int]:
    """One number a sketch, shared by all that a chain of overlaps connects.

    In each round, patches look for their like in other scenes, and each sketch is compared with the one that its
    patches vote for. So a burst costs a comparison a frame, and cannot hide its other relatives for long.
    """
    scenes, tried = DisjointSet(range(len(sketches))), set()
    numbers, index = np.arange(len(sketches), dtype=np.int32), _Index(sketches)
    if not len(index.owner):
        return numbers.tolist()
    with threadpool_limits(1):
        for seed in counted(range(ROUNDS), "searches for scenes", ROUNDS):
            index.search(numbers, seed)
            for first, second in index.nominate(numbers):
                pair = min(first, second), max(first, second)
                if pair not in tried and not scenes.connected(*pair):
                    tried.add(pair)
                    if same_scene(sketches[first], sketches[second]):
                        scenes.merge(*pair)
            numbers[:] = [scenes[each] for each in range(len(sketches))]
    return numbers.tolist()


class _Index:
    """Every patch, with the most similar one that has been found in another scene.

    All products are of small whole numbers, and so exact on any machine.
    """

    def __init__(self, sketches: Sequence[Sketch]) -> None:
        counts = [len(each.patches) for each in sketches]
        self.owner = np.repeat(np.arange(len(sketches), dtype=np.int32), counts)
        self.waves = np.concatenate([each.patches["waves"] for each in sketches])
        self.match = np.zeros(len(self.owner), np.int32)
        self.score = np.zeros(len(self.owner), np.float32)
        self.direction = np.concatenate([np.angle(each.patches["arm"]) for each in sketches])
        self.flipped = np.zeros(len(self.owner), bool)
        for start in range(0, len(self.waves), _CHUNK):
            waves = self.waves[start : start + _CHUNK]
            # Turned over where need be, so that a patch and its mirror image are the same.
            flipped = self.flipped[start : start + _CHUNK] = waves.astype(np.float32) @ (MIRRORED < 0) < 0
            waves[flipped] *= MIRRORED

    def search(self, scenes: np.ndarray, seed: int) -> None:
        """Sorts the patches so that similar ones tend to be near, and compares those of each block."""
        self.score[scenes[self.owner] == scenes[self.owner[self.match]]] = 0
        axes = np.random.default_rng(seed).standard_normal((3, WAVES, WAVES))
        axes = np.rint(1000 * np.hstack(list(np.linalg.qr(axes).Q))).astype(np.float32)
        starts = range(0, len(self.waves), _CHUNK)
        cells = ahead(lambda start: _cells(self.waves[start : start + _CHUNK], axes), starts)
        # A stable argsort, several times as fast.
        order = np.sort(np.concatenate(list(cells)) << 32 | np.arange(len(self.waves))).astype(np.int32)
        list(ahead(partial(self._compare, scenes), (order[start : start + _CHUNK] for start in starts)))

    def _compare(self, scenes: np.ndarray, patches: np.ndarray) -> None:
        for block in np.array_split(patches, -(-len(patches) // _BLOCK)):
            waves, scene = self.waves[block].astype(np.float32), scenes[self.owner[block]]
            scores = waves @ np.ascontiguousarray(waves.T)
            np.fill_diagonal(scores, 0)
            best = scores.argmax(axis=1)
            again = np.flatnonzero(scene[best] == scene)  # mostly few, so this is quicker than masking all rows
            scores[again] *= scene[again, None] != scene
            best[again] = scores[again].argmax(axis=1)
            score = scores[np.arange(len(block)), best] / UNIT
            better = score > self.score[block]
            self.score[block[better]], self.match[block[better]] = score[better], block[best[better]]

    def nominate(self, scenes: np.ndarray) -> list[tuple[int, int]]:
        """For each sketch, one of the scene that its patches vote for. Those votes are then spent."""
        voters = np.flatnonzero(self.score > _ALIKE)
        own, other = self.owner[voters], self.owner[self.match[voters]]
        weights = self.weigh(voters)
        match = self.match[voters]
        mirrored = self.flipped[voters] ^ self.flipped[match]
        turn = self.direction[voters] + np.where(mirrored, 1, -1) * self.direction[match]
        pose = np.rint(turn * (4 / np.pi)).astype(int) % 8 + 8 * mirrored
        _, first, ballot = np.unique((own * np.int64(len(scenes)) + scenes[other]) * 16 + pose, return_index=True, return_inverse=True)
        votes = np.bincount(ballot, weights)
        ranked = np.argsort(-votes, kind="stable")[: np.count_nonzero(votes > _LEAST_VOTES)]
        winners = ranked[np.sort(np.unique(own[first[ranked]], return_index=True)[1])]
        self.score[voters[np.isin(ballot, winners)]] = 0
        return list(zip(own[first[winners]].tolist(), other[first[winners]].tolist(), strict=True))

    def weigh(self, voters):
        return self.score[voters] - _ALIKE


def _cells(waves: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """For each of three sets of axes, the one that a patch points along most (cross-polytope hashing)."""
    along = (waves.astype(np.float32) @ axes).reshape(len(waves), 3, WAVES)
    nearest = np.abs(along).argmax(axis=2)
    codes = 2 * nearest + (np.take_along_axis(along, nearest[..., None], 2)[..., 0] < 0)
    return codes @ (2 * WAVES) ** np.arange(2, -1, -1)
