"""Splits a large set's photos among jobs, in a way that a new photo upsets for one job alone."""

from orientprobe.core.files import content_digest
from orientprobe.stimuli.recipe import Photo, Recipe

SMALLEST_SPLIT = 1024  # frames


def shards(recipe: Recipe) -> list[Recipe]:
    """A shard that is too large is halved by the next bit of each name's digest.

    Each halving allows a shard √2 times as many frames, so that a million frames make about 128 jobs.
    """
    bits = {photo.name: int(content_digest(photo.name.encode()), 16) for photo in recipe.photos}

    def split(photos: list[Photo], depth: int) -> list[list[Photo]]:
        if len(photos) < 2 or sum(len(photo.angles) for photo in photos) <= SMALLEST_SPLIT * 2 ** (depth / 2):
            return [photos] if photos else []
        halves = ([photo for photo in photos if bits[photo.name] >> depth & 1 == bit] for bit in (0, 1))
        return [shard for half in halves for shard in split(half, depth + 1)]

    return [recipe.but(photos=photos) for photos in split(recipe.photos, 0)]


def joined(parts: list[Recipe]) -> Recipe:
    """The whole set, with its photos in the order of the joined file."""
    if len(parts) == 1:
        return parts[0]
    return parts[0].but(photos=[photo for part in parts for photo in part.photos])
