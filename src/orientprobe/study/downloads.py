"""Has weights fetched when a job needs them, also after they have left the hub's cache.

Snakemake redoes a finished job if its list of inputs changes, or if one is missing and is being made. So each
download of the same weights leaves a marker of its own, and a job keeps naming the markers that it ran with.
"""

from pathlib import Path

from orientprobe.model_specs import ModelSpec


def with_its_markers(spec: ModelSpec, earlier: list[str], results: Path) -> ModelSpec:
    """`spec.downloads` names the downloads that the job would need now, without their numbers."""
    finished = (results / spec.path).exists()
    if spec.downloads and not finished:
        markers = [f"{path}.{len(list(results.glob(f'{path}.*')))}" for path in spec.downloads]
    else:
        markers = earlier
        for marker in (results / marker for marker in markers if finished):
            marker.parent.mkdir(exist_ok=True)
            marker.touch()
    return spec if markers == spec.downloads else spec.but(downloads=markers)
