"""Which of many sketches show one scene, in a time that grows about as their number does."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from threadpoolctl import threadpool_limits

from orientprobe.core.parallel import ahead
from orientprobe.stimuli.scenes.compare import same_scene
from orientprobe.stimuli.scenes.sketch import MIRRORED, UNIT, WAVES, Sketch

_LEAST_ROUNDS, _MOST_ROUNDS = 4, 12
_BLOCK = 256  # of patches that are all compared with each other
_CHUNK = 8 * _BLOCK  # of patches for a thread
_ALIKE = 0.8  # A patch's vote is by how much its correlation with its match exceeds this,
_LEAST_VOTES = 0.21  # so no patch wins alone,
_BEST_BALLOTS = 1000  # except where there are so few that trying costs little.
_TURNS = 8  # that votes are told apart by


def scene_numbers(sketches: Sequence[Sketch]) -> list[int]:
    """One number a sketch, shared by all that a chain of overlaps connects.

    In each round, patches look for their like in other scenes, and each sketch is compared with the one that its
    patches vote for. So a burst costs about a comparison a frame, and cannot hide its other relatives.
    """
    numbers = np.arange(len(sketches), dtype=np.int32)
    if not any(len(each.patches) for each in sketches):
        return numbers.tolist()
    scenes, index, tried = DisjointSet(range(len(sketches))), _Index(sketches), set()
    with threadpool_limits(1):
        for done in range(1, _MOST_ROUNDS + 1):
            before = scenes.n_subsets
            index.search(numbers, done)
            for first, second in index.nominate(numbers):
                pair = min(first, second), max(first, second)
                if pair not in tried and not scenes.connected(*pair):
                    tried.add(pair)
                    if same_scene(sketches[first], sketches[second]):
                        scenes.merge(*pair)
            numbers[:] = [scenes[each] for each in range(len(sketches))]
            if scenes.n_subsets == 1 or (done >= _LEAST_ROUNDS and scenes.n_subsets > 0.999 * before):
                break
    return numbers.tolist()


class _Index:
    """Every patch, with the most similar one that has been found in another scene.

    Waves and axes are small whole numbers, so their products are exact, whatever the BLAS.
    """

    def __init__(self, sketches: Sequence[Sketch]) -> None:
        self.owner = np.repeat(np.arange(len(sketches), dtype=np.int32), [len(each.patches) for each in sketches])
        self.waves = np.concatenate([each.patches["waves"] for each in sketches])
        self.direction = np.angle(np.concatenate([each.patches["arm"] for each in sketches]))
        # Turned over where need be, so that a patch and its mirror image are the same.
        self.flipped = np.einsum("pw,w", self.waves, MIRRORED < 0, dtype=np.int16) < 0
        self.waves[self.flipped] *= MIRRORED
        self.match = np.zeros(len(self.owner), np.int32)
        self.score = np.zeros(len(self.owner), np.float32)

    def search(self, scenes: np.ndarray, seed: int) -> None:
        """Sorts the patches so that similar ones tend to be near, and compares those of each block."""
        scene = scenes[self.owner]
        self.score[scene == scene[self.match]] = 0
        rotations = np.linalg.qr(np.random.default_rng(seed).standard_normal((3, WAVES, WAVES))).Q
        axes = np.rint(1000 * np.hstack(list(rotations))).astype(np.float32)
        chunks = [slice(start, start + _CHUNK) for start in range(0, len(scene), _CHUNK)]
        cells = np.concatenate(list(ahead(lambda chunk: _cells(self.waves[chunk], axes), chunks)))
        order = np.sort(cells << 32 | np.arange(len(cells))).astype(np.int32)  # a stable argsort, but much faster
        list(ahead(partial(self._compare, scene), (order[chunk] for chunk in chunks)))

    def _compare(self, scene: np.ndarray, patches: np.ndarray) -> None:
        blocks = np.pad(patches, (0, -len(patches) % _BLOCK), "edge").reshape(-1, _BLOCK)
        waves, scene = self.waves.take(blocks, axis=0).astype(np.float32), scene[blocks]
        scores = waves @ waves.mT.copy()
        scores.reshape(len(blocks), -1)[:, :: _BLOCK + 1] = 0
        best = scores.argmax(axis=2)
        # Mostly few are closest to their own scene, so looking again is quicker than masking all.
        again = np.nonzero(np.take_along_axis(scene, best, 1) == scene)
        scores[again] = others = scores[again] * (scene[again[0]] != scene[again][:, None])
        best[again] = others.argmax(axis=1)
        score = np.take_along_axis(scores, best[..., None], 2)[..., 0] / UNIT
        better = score > self.score[blocks]
        self.score[blocks[better]] = score[better]
        self.match[blocks[better]] = np.take_along_axis(blocks, best, 1)[better]

    def nominate(self, scenes: np.ndarray) -> list[tuple[int, int]]:
        """For each sketch, one of the scene that its patches vote for, strongest first. Those votes are then spent.

        Votes add up only if they imply the same turn, which those by chance seldom do.
        """
        voters = np.flatnonzero(self.score > _ALIKE)
        matches = self.match[voters]
        own, other = self.owner[voters], self.owner[matches]
        mirrored = self.flipped[voters] ^ self.flipped[matches]
        turn = self.direction[voters] + np.where(mirrored, self.direction[matches], -self.direction[matches])
        pose = np.rint(turn * _TURNS / (2 * np.pi)).astype(np.int8) % _TURNS * 2 + mirrored
        choice = (own * np.int64(len(scenes)) + scenes[other]) * 2 * _TURNS + pose
        _, first, ballot = np.unique(choice, return_index=True, return_inverse=True)
        votes = np.bincount(ballot, self.score[voters] - _ALIKE)
        strong = np.flatnonzero(votes >= min(_LEAST_VOTES, np.sort(votes)[-_BEST_BALLOTS:].min(initial=1)))
        ranked = strong[np.argsort(-votes[strong], kind="stable")]
        winners = ranked[np.sort(np.unique(own[first[ranked]], return_index=True)[1])]
        self.score[voters[np.isin(ballot, winners, kind="table")]] = 0
        return list(zip(own[first[winners]].tolist(), other[first[winners]].tolist(), strict=True))


def _cells(waves: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """For each of three sets of axes, the one that a patch points along most (cross-polytope hashing)."""
    along = (axes.T @ waves.T.astype(np.float32)).astype(np.int32).reshape(3, WAVES, -1)
    # With the axis and the sign in its lowest bits, a maximum does the work of an argmax, which is slower.
    codes = (np.abs(along) << 6 | np.arange(WAVES, dtype=np.int32)[:, None] << 1 | (along < 0)).max(axis=1) % 64
    return 64 ** np.arange(3) @ codes
