"""Takes over the files that 0.1.0 made, unchanged, wherever today's job would write the same.

0.1.0 named files without a key, and knew each by a fingerprint of its settings, which this works out again.
Its answers and steering stay on disk, but their jobs run again, since likelihoods are now read otherwise.
"""

from pathlib import Path
from typing import Any

from orientprobe.core.files import file_digest, fingerprint, read_json, write_json
from orientprobe.model_specs import Extract, ModelSpec, Pixels
from orientprobe.stimuli.recipe import Picture, Recipe
from orientprobe.storage.embeddings import read_attributes
from orientprobe.study.jobs import Jobs
from orientprobe.study.summarise import documented_name
from orientprobe.study.upkeep import set_aside, stamp_of
from orientprobe.summary import make_link, versions_of

SMALL_SUFFIXES = (".json", ".jinja", ".txt", ".model")


def _ledger(results: Path) -> Path:
    return results / "checkpoints" / "released.json"


def released_keys(results: Path) -> dict[str, str]:
    """For each key whose file was taken over, what that file says instead."""
    return read_json(_ledger(results)) if _ledger(results).exists() else {}


def take_over(jobs: Jobs, results: Path) -> bool:
    """True if any file was."""
    if not (results / "records").is_dir():
        return False
    found = []
    for spec in jobs.at.values():
        if isinstance(spec, Pixels | Extract) and not (results / spec.path).exists():
            set_aside(link := results / documented_name(spec))
            if path := next((path for path in versions_of(link) if _is_same(jobs, spec, path)), None):
                found.append((spec, path))
    if found:
        write_json(_ledger(results), released_keys(results) | {spec.key: stamp_of(path) for spec, path in found})
    for spec, path in found:
        path.replace(results / spec.path)
        make_link(results / documented_name(spec), results / spec.path)
    return bool(found)


def _is_same(jobs: Jobs, spec: Pixels | Extract, path: Path) -> bool:
    if _is_new_in_kind(jobs, spec):
        return False
    if isinstance(spec, Pixels):
        return path.stem.endswith(_stimuli_fingerprint(spec.recipe))
    # 0.1.0's config could say the same dtype in two ways.
    if not path.stem.endswith(tuple(_fingerprint(jobs, spec, dtype) for dtype in ("auto", spec.setup.dtype))):
        return False
    made_by = read_attributes(path)
    drawn_on_a_gpu = spec.setup.untrained_seed is not None and made_by["device"].startswith("cuda")
    return (made_by["dtype"], made_by["revision"]) == (spec.setup.dtype, _revision(jobs, spec)) and not drawn_on_a_gpu


def _is_new_in_kind(jobs: Jobs, spec: Pixels | Extract) -> bool:
    """Whether it has settings that 0.1.0's fingerprints do not cover."""
    if any(photo.cut_out or photo.background for photo in spec.recipe.photos) or spec.recipe.quarter_turns:
        return True
    if any(picture.reading for picture in spec.recipe.pictures()):
        return True
    if isinstance(spec, Extract) and (
        spec.keeps_tokens or spec.setup.system_prompt or spec.setup.adapter or spec.setup.fine_tune
    ):
        return True
    return jobs.protocols[spec.place.set].stored != ["flat"]


def _stimuli_fingerprint(recipe: Recipe) -> str:
    def by_content(value: Any) -> Any:
        return value.digest if isinstance(value, Picture) else value

    content = recipe.model_dump(include={"kind", "size", "resample", "and_back", "crop", "radius", "condition"})
    content["background"] = f"pattern:{recipe.background}" if recipe.pattern_period else by_content(recipe.background)
    content["objects"] = [{name: by_content(value) for name, value in placed} for placed in recipe.objects]
    content["photos"] = [
        {"name": photo.name, "angles": photo.angles, "files": list(map(by_content, photo.files))}
        for photo in recipe.photos
    ]
    return fingerprint(["stimuli", 1, {"content": content}, []])


def _revision(jobs: Jobs, spec: ModelSpec) -> str:
    """For a folder, 0.1.0 counted every small file."""
    if not (folder := jobs.study.checkpoints[spec.place.model].local):
        return spec.setup.revision
    small = (path for path in folder.iterdir() if path.suffix in SMALL_SUFFIXES and path.is_file())
    digests = {path.name: jobs.study.memo.get(path, file_digest) for path in small}
    return fingerprint(digests | {name: file.digest for name, file in spec.setup.local_files.items()})


def _fingerprint(jobs: Jobs, spec: Extract, dtype: str) -> str:
    setup = spec.setup.model_dump(include={"images", "processor", "prompt", "quantize", "untrained_seed"})
    setup |= {"dtype": dtype, "revision": _revision(jobs, spec)}
    return fingerprint([spec.rule, 1, {"taps": spec.taps, "setup": setup}, [_stimuli_fingerprint(spec.recipe)]])
