"""Whether two sketches show one scene: lays one on the other, and looks at how much of them agrees."""

from collections.abc import Iterator

import cv2
import numpy as np

from orientprobe.stimuli.scenes.sketch import MIRRORED, UNIT, WHOLE, Sketch

_MATCHES = 40
# The share of the overlap that must agree. Few keypoints can line up by chance, so those leave no room for a change.
_SHARE_WITH_FEW, _SHARE_WITH_MANY, _MANY = 0.92, 0.6, 7
_COPY, _SHARE_OF_COPY = 0.9, 0.8  # the first is a correlation of two whole pictures' waves
_LEAST_OVERLAP = 0.15  # of the wider view, or a blank picture with a timestamp would be a crop of all that have one
_FAINT = 0.3  # in grey levels: detail that may be only noise
_SQUARE = np.ones((3, 3), np.uint8)


def same_scene(first: Sketch, second: Sketch) -> bool:
    own, other = (each.patches["waves"].astype(np.float32) for each in (first, second))
    scores = own @ np.vstack([other, other * MIRRORED]).T / UNIT
    if _is_copy(first, second, scores[:WHOLE].reshape(WHOLE, 2, -1)[..., 0]):
        return True
    for matrix, keypoints in _placements(first.patches, second.patches, scores):
        share = _agreement(first.thumbnail, second.thumbnail, matrix, skip_blanks=True)
        if share > (_SHARE_WITH_MANY if keypoints >= _MANY else _SHARE_WITH_FEW):
            return True
        # A silhouette is all black and white, and leaves nothing to compare without them.
        if not share and _agreement(first.thumbnail, second.thumbnail, matrix, skip_blanks=False) > _SHARE_WITH_FEW:
            return True
    return False


def _is_copy(first: Sketch, second: Sketch, scores: np.ndarray) -> bool:
    """Needs no keypoints, of which fog or a silhouette has too few. `scores` are by quarter turn and mirroring."""
    if scores.max() < _COPY:
        return False
    quarter, mirrored = divmod(int(scores.argmax()), 2)
    own, other = first.patches[quarter], second.patches[0]
    across = other["arm"] / (own["arm"].conj() if mirrored else own["arm"])
    down = across * (-1j if mirrored else 1j)
    row = np.array([across, down, other["centre"] - across * own["centre"].real - down * own["centre"].imag])
    matrix = np.array([row.real, row.imag], float)
    return _agreement(first.thumbnail, second.thumbnail, matrix, skip_blanks=False) > _SHARE_OF_COPY


def _placements(own: np.ndarray, other: np.ndarray, scores: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """The maps from one thumbnail to the other that most keypoints support, each with their count."""
    best = np.argsort(-scores.max(axis=1), kind="stable")[:_MATCHES]
    mirrored, partner = np.divmod(scores[best].argmax(axis=1), len(other))
    source = own["centre"][best]
    target, arm = (np.where(mirrored, other[part][partner].conj(), other[part][partner]) for part in ("centre", "arm"))
    # Each match alone gives a turn and a scale, and so says where all others should be.
    turn = arm / own["arm"][best]
    expected = turn[:, None] * (source - source[:, None])
    fits = np.abs(target - target[:, None] - expected) < 1.5 + 0.25 * np.abs(expected)
    fits &= (np.abs(turn / turn[:, None] - 1) < 0.35) & (mirrored == mirrored[:, None])
    for _ in range(2):  # the first may be a watermark's
        leader = fits.sum(axis=1).argmax()
        chosen = np.flatnonzero(fits[leader])
        fits[:, chosen] = False
        if len(set(source[chosen].tolist())) < 3:  # one place can have several keypoints
            return
        here, there = (each[chosen, None].view(np.float32) for each in (source, target))
        estimate = cv2.estimateAffine2D if len(chosen) > _MANY else cv2.estimateAffinePartial2D
        matrix, inliers = estimate(here, there, ransacReprojThreshold=1.5)
        if matrix is not None and (count := len(set(source[chosen[inliers.ravel() > 0]].tolist()))) >= 3:
            yield matrix * [[1], [-1 if mirrored[leader] else 1]], count


def _agreement(first: np.ndarray, second: np.ndarray, matrix: np.ndarray, skip_blanks: bool) -> float:
    """Of the places where either thumbnail has detail, the share where both have the same.

    The middle counts most, so that two objects before one backdrop differ.
    """
    least, most = np.linalg.svd(matrix[:, :2], compute_uv=False)[::-1]
    if not 0.2 < least <= most < min(5, 1.5 * least):
        return 0
    scale = np.sqrt(least * most)
    if scale < 1:  # they are compared at the coarser one's resolution
        first, second, matrix, scale = second, first, cv2.invertAffineTransform(matrix), 1 / scale

    def laid_over(levels: np.ndarray, border: int) -> np.ndarray:
        return cv2.warpAffine(levels, matrix, first.shape[::-1], None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, border)

    own, other = (_content(each) if skip_blanks else np.ones(each.shape, np.float32) for each in (first, second))
    overlap = own * (laid_over(other, cv2.BORDER_CONSTANT) > 0.99)
    if overlap.sum() < max(150, _LEAST_OVERLAP * max(first.size, second.size / scale**2)):
        return 0
    second = laid_over(cv2.GaussianBlur(second.astype(np.float32), (0, 0), 0.4 * scale), cv2.BORDER_REPLICATE)
    x, y = _details([first, second], overlap)
    xx, yy, xy = (cv2.blur(product, (7, 7)) for product in (x * x, y * y, x * y))
    agrees = (xy > 0.7 * np.sqrt(np.abs(xx * yy))) & (np.minimum(xx, yy) > (_FAINT / 2) ** 2)
    weights = _towards_middle(overlap) * (np.maximum(xx, yy) > (2 * _FAINT) ** 2)
    return float((weights[agrees].sum() + 1) / (weights.sum() + 1))


def _content(thumbnail: np.ndarray) -> np.ndarray:
    """0 at the black or white that reaches the edge, as the corners of a turned picture do, and 1 elsewhere."""
    blank = cv2.erode(((thumbnail < 6) | (thumbnail > 249)).view(np.uint8), _SQUARE)
    framed = cv2.copyMakeBorder(blank, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=[1])
    cv2.floodFill(framed, None, (0, 0), [2])
    return (cv2.dilate(framed[1:-1, 1:-1], _SQUARE, iterations=2) < 2).astype(np.float32)


def _details(pictures: list[np.ndarray], overlap: np.ndarray) -> list[np.ndarray]:
    """Each without its noise and its shading, and untouched by what lies outside the overlap."""

    def blurred(levels: np.ndarray, sigma: float) -> np.ndarray:
        return cv2.GaussianBlur(levels * overlap, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)

    fine, coarse = (overlap / (blurred(overlap, sigma) + 1e-6) for sigma in (0.7, 2))
    return [blurred(each, 0.7) * fine - blurred(each, 2) * coarse for each in pictures]


def _towards_middle(overlap: np.ndarray) -> np.ndarray:
    left, top, width, height = cv2.boundingRect(overlap.astype(np.uint8))
    weights, box = overlap.copy(), np.s_[top : top + height, left : left + width]
    weights[box] *= np.outer(*(np.exp(-2 * np.linspace(-1, 1, side) ** 2) for side in (height, width)))
    return weights
