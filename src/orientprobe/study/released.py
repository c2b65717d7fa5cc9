"""Takes over the files that 0.1.0 made, unchanged, wherever today's job would write the same.

0.1.0 named files without a key, and knew each by a fingerprint of its settings, which this works out again.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from orientprobe.analyses.steering import Directions
from orientprobe.files import file_digest, fingerprint, read_json, write_json
from orientprobe.model_specs import Ask, Extract, FrameSpec, ModelSpec, Pixels, Steer
from orientprobe.probing.steering import Steered
from orientprobe.stimuli.recipe import Picture, Recipe
from orientprobe.storage.answers import read_answers
from orientprobe.storage.embeddings import read_attributes
from orientprobe.study.jobs import Jobs
from orientprobe.study.summarise import documented_name
from orientprobe.study.upkeep import set_aside, stamp_of
from orientprobe.summary import make_link, versions_of

SMALL_SUFFIXES = (".json", ".jinja", ".txt", ".model")
# 0.1.0 let these settings of a checkpoint change its answers.
DECODING_SETTINGS = (
    "repetition_penalty encoder_repetition_penalty no_repeat_ngram_size encoder_no_repeat_ngram_size bad_words_ids "
    "min_length min_new_tokens suppress_tokens begin_suppress_tokens forced_bos_token_id forced_eos_token_id "
    "sequence_bias exponential_decay_length_penalty guidance_scale penalty_alpha stop_strings"
)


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
        if isinstance(spec, FrameSpec) and not (results / spec.path).exists():
            set_aside(link := results / documented_name(spec))
            if path := next((path for path in versions_of(link) if _is_same(jobs, spec, path, results)), None):
                found.append((spec, path))
    if found:
        write_json(_ledger(results), released_keys(results) | {spec.key: stamp_of(path) for spec, path in found})
    for spec, path in found:
        path.replace(results / spec.path)
        make_link(results / documented_name(spec), results / spec.path)
    return bool(found)


def _is_same(jobs: Jobs, spec: FrameSpec, path: Path, results: Path) -> bool:
    if _is_new_in_kind(jobs, spec):
        return False
    if isinstance(spec, Pixels):
        return path.stem.endswith(_stimuli_fingerprint(spec.recipe))
    assert isinstance(spec, ModelSpec)
    if isinstance(spec, Extract):
        if not path.stem.endswith(tuple(_fingerprints(jobs, spec))):
            return False
        made_by = read_attributes(path)
    else:
        record = results / "records" / f"{documented_name(spec)}.json"
        if not record.exists() or read_json(record)["fingerprint"] not in _fingerprints(jobs, spec):
            return False
        stored = read_answers(path)[0] if isinstance(spec, Ask) else Steered.load(path)
        made_by = stored.made_by
        if stored.settings or (isinstance(spec, Ask) and not _decoded_plainly(Path(spec.setup.folder))):
            return False
        if list(read_json(record)["sizes"].values()) not in ([], [path.stat().st_size]):
            return False
    drawn_on_a_gpu = spec.setup.untrained_seed is not None and made_by["device"].startswith("cuda")
    return (made_by["dtype"], made_by["revision"]) == (spec.setup.dtype, _revision(jobs, spec)) and not drawn_on_a_gpu


def _is_new_in_kind(jobs: Jobs, spec: FrameSpec) -> bool:
    """Whether it has settings that 0.1.0's fingerprints do not cover."""
    if any(photo.cut_out or photo.background for photo in spec.recipe.photos) or spec.recipe.quarter_turns:
        return True
    if isinstance(spec, Steer):
        return bool(spec.recipe.groups())
    return isinstance(spec, Pixels | Extract) and jobs.protocols[spec.place.set].stored != ["flat"]


def _decoded_plainly(folder: Path) -> bool:
    files = [path for name in ("generation_config.json", "config.json") if (path := folder / name).exists()]
    if not files:
        return False
    settings = read_json(files[0])
    settings = settings.get("text_config", {}) | settings
    changed = (name for name in DECODING_SETTINGS.split() if settings.get(name))
    return settings.get("use_cache") is not False and all("penalty" in name and settings[name] == 1 for name in changed)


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


def _fingerprints(jobs: Jobs, spec: ModelSpec) -> Iterator[str]:
    """One for each way that 0.1.0's config could have said the same."""
    if spec.setup.system_prompt:
        return
    for dtype in ("auto", spec.setup.dtype):
        for settings in _own_settings(spec):
            yield _fingerprint(jobs, spec, dtype, settings)


def _own_settings(spec: ModelSpec) -> list[dict[str, Any]]:
    if isinstance(spec, Ask):
        question = spec.question.model_dump()
        whole_numbers = [int(angle) if angle.is_integer() else angle for angle in spec.question.candidates]
        return [{"question": question}, {"question": question | {"candidates": whole_numbers}}]
    return [spec.model_dump(include={"taps", "tap", "random_steps", "seed"})]


def _fingerprint(jobs: Jobs, spec: ModelSpec, dtype: str, settings: dict[str, Any]) -> str:
    setup = spec.setup.model_dump(include={"images", "processor", "prompt", "quantize", "untrained_seed"})
    setup |= {"dtype": dtype, "revision": _revision(jobs, spec)}
    inputs = [_stimuli_fingerprint(spec.recipe)]
    if isinstance(spec, Steer):
        extract, directions = jobs.at["extract", spec.place], jobs.at["directions", spec.place]
        assert isinstance(extract, Extract) and isinstance(directions, Directions)
        split = directions.settings.model_dump(include={"seed", "test_size", "cv", "photo_folds"})
        steps = {"probe": split, **directions.model_dump(include={"seed", "tap", "pairs"})}
        inputs.append(
            fingerprint(["directions", 1, steps, [_fingerprint(jobs, extract, dtype, {"taps": extract.taps})]])
        )
    return fingerprint([spec.rule, 1, settings | {"setup": setup}, inputs])
