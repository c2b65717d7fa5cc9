"""A study with its pictures and checkpoints looked at: every refusal that needs no job comes from here."""

from collections.abc import Sequence
from pathlib import Path

from orientprobe.config.limits import MAX_EXTRACTIONS
from orientprobe.config.study import Model, Study
from orientprobe.core.errors import StudyError
from orientprobe.core.files import FileMemo
from orientprobe.models.checkpoint import Checkpoint, view_of
from orientprobe.models.facts import Facts
from orientprobe.models.named_adapter import NamedAdapter
from orientprobe.models.setup import FineTune
from orientprobe.stimuli.recipe import Recipe
from orientprobe.stimuli.survey import SetSurvey
from orientprobe.study.fine_tunes import base_and_fine_tune
from orientprobe.study.inspection import complete_facts

MOST_KINDS_NAMED = 12


class SurveyedStudy:
    def __init__(self, config: Study, folders: Sequence[Path], results: Path) -> None:
        self.config, self.folders, self.results = config, folders, results
        counts = {name: len(getattr(pictures, "scales", [1])) for name, pictures in config.sets.items()}
        self.extractions = total = sum(counts[name] for model in config.models for name in config.sets_of(model))
        if total > MAX_EXTRACTIONS:
            raise StudyError(
                f"models × sets × scales is {total:,}, past the limit of {MAX_EXTRACTIONS:,}. Split the study."
            )
        self.memo = FileMemo(results / "work" / "files.json")
        survey, problems = SetSurvey(folders, self.memo, config.seed), []
        self.recipes: dict[str, dict[str, Recipe]] = {}
        self.notes: list[str] = []  # for the terminal and the report
        for name in sorted(config.sets):
            survey.left_out.clear()
            try:
                self.recipes[name] = survey.recipes(name, config.sets[name])
            except StudyError as error:
                problems.append(str(error))
            if survey.left_out:
                self.notes.append(_left_out_note(name, sorted(set(survey.left_out))))
        self.scenes = survey.inventory.scenes
        self.scenes.save()
        self.memo.save()
        if problems:
            raise StudyError("\n".join(problems))
        self.missing = survey.missing
        self.checkpoints: dict[str, Checkpoint] = {}
        self.fine_tunes: dict[str, FineTune | None] = {}
        self.adapters: dict[str, NamedAdapter] = {}

    def origin_of(self, name: str) -> str | None:
        """The entry of `origins` for this picture, or for a folder that it lies in."""
        return next((entry for entry in self.config.origins if Path(name).is_relative_to(entry)), None)

    def missing_message(self) -> str:
        by_entry: dict[str, list[str]] = {}
        for name in sorted(self.missing):
            by_entry.setdefault(self.origin_of(name) or name, []).append(name)
        lines = []
        for entry, names in by_entry.items():
            more = f" and {len(names) - 1:,} more in {entry}" if len(names) > 1 else ""
            lines.append(f"  {names[0]}{more}: {self.config.origins.get(entry) or f'named by {self.missing[entry]}'}")
        places = " or ".join(dict.fromkeys(str(folder) for folder in self.folders))
        fix = f"Add them, or correct the paths. Relative paths start at {places}."
        return "\n".join([f"{len(self.missing):,} picture(s) are missing:", *lines, fix])

    def inspect_models(self, offline: bool) -> None:
        shared: dict[str, Checkpoint] = {}
        wanted, repairs = [], {}
        for name, model in sorted(self.config.models.items()):
            try:
                base, self.fine_tunes[name] = base_and_fine_tune(model, self.folders, self.memo)
                repairs[name] = base.adapter
                found = Checkpoint.named(base, self.folders, self.memo, self.results)
            except StudyError as error:
                raise StudyError(f"models.{name}.checkpoint: {error}") from None
            checkpoint = self.checkpoints[name] = shared.setdefault(found.slug, found)
            sizes = {recipe.size for each in self.config.sets_of(name) for recipe in self.recipes[each].values()}
            wanted += [(name, checkpoint, view_of(model, size)) for size in sorted(filter(None, sizes))]
        self.memo.save()
        complete_facts(wanted, offline)
        for name, model in self.config.models.items():
            if facts := self.checkpoints[name].facts:
                _check_model(f"models.{name}", model, facts)
            try:
                if repair := repairs[name]:
                    self.adapters[name] = NamedAdapter.named(
                        repair, self.folders, self.checkpoints[name], self.fine_tunes[name]
                    )
            except StudyError as error:
                raise StudyError(f"models.{name}.adapter: {error}") from None


def _left_out_note(name: str, files: Sequence[Path]) -> str:
    by_suffix: dict[str, list[Path]] = {}
    for file in files:
        by_suffix.setdefault(file.suffix.lower(), []).append(file)
    kinds = [first.name + (f" and {len(rest):,} like it" if rest else "") for first, *rest in by_suffix.values()]
    named = ", ".join(kinds[:MOST_KINDS_NAMED]) + (", and others" if len(kinds) > MOST_KINDS_NAMED else "")
    return f"sets.{name} leaves out {len(files):,} file(s) that cannot be read as pictures: {named}."


def _check_model(key: str, model: Model, facts: Facts) -> None:
    if model.dtype in facts.refused_dtypes:
        raise StudyError(f"{key}.dtype: this model overflows in {model.dtype}. Use bfloat16 or float32.")
    if model.system_prompt and facts.can_answer and not facts.takes_system_prompt:
        raise StudyError(f"{key}.system_prompt: this checkpoint's chat template has no place for one. Use 'prompt'.")
    asked = {
        "ask": model.ask in ("test", "all"),
        "ask_sets": model.ask_sets,
        "steer": model.steer,
        "choose": model.choose,
        "system_prompt": model.system_prompt,
        "quantize": model.quantize,
    }
    for setting, given in asked.items():
        if given and not facts.can_answer:
            raise StudyError(
                f"{key}.{setting}: {model.checkpoint} has no language model with a chat template. Remove this."
            )
