"""A study's config, with its models and the settings of each stage."""

import re
from collections import Counter
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from orientprobe.config.sets import PictureSet, TurnedSet, with_plain_kind
from orientprobe.config.values import (
    DISTINCT,
    IN_ORDER,
    LISTED,
    NUMBER,
    Count,
    Degrees,
    DisplayName,
    File,
    Name,
    Names,
    NamesInOrder,
    Positive,
    Seed,
    Settings,
    Text,
)
from orientprobe.core.errors import suggestion

DEGREES_OPTION = "{angle} degrees"
CLOSED_ANSWER_TOKENS = 32
AngleOrClass = Annotated[Degrees | Text, Field(union_mode="left_to_right")]


def _as_typed(classes: Any) -> Any:
    """YAML takes the class `yes` for a truth value."""
    if isinstance(classes, list):
        return list(map(_as_typed, classes))
    return ("yes" if classes else "no") if isinstance(classes, bool) else classes


def _known_pooling(name: str) -> str:
    if not re.fullmatch(r"flat|mean|grid([1-9]|1[0-6])", name):
        raise ValueError(f"there is no pooling {name!r}. Choose from: flat, mean, and grid1 to grid16")
    return name


RepairKind = Literal["llm", "projector", "layout", "combined"]
REPAIR_KINDS: tuple[RepairKind, ...] = get_args(RepairKind)


class Model(Settings):
    checkpoint: File
    display_name: DisplayName | None = None
    revision: str | None = None
    sets: Annotated[Names, Field(min_length=1)] | None = None
    images: Annotated[int, Field(ge=1, le=2), NUMBER] = 1
    taps: Annotated[Names, Field(min_length=1)] = ["encoder"]
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    batch_size: Count | None = None
    processor: dict[str, Any] = {}
    untrained: Annotated[bool | list[str], LISTED] = True
    ask: Annotated[
        Literal["test", "all", "none"] | None, BeforeValidator(lambda ask: "none" if ask is False else ask)
    ] = None
    ask_sets: Names | None = None
    prompt: Text | None = None
    system_prompt: Text | None = None
    max_new_tokens: Annotated[Count, Field(le=8192)] = 512
    temperature: Annotated[float, Field(ge=0), NUMBER] = 0.0
    candidates: Annotated[list[Degrees], Field(min_length=2, max_length=360), DISTINCT] | None = None
    quantize: Literal["4bit", "8bit"] | None = None
    steer: Names = []
    choose: Names = []
    questions: NamesInOrder | None = None
    trace: Names = []
    repairs: Annotated[list[RepairKind], LISTED, DISTINCT] = []
    adapter: File | None = None

    @model_validator(mode="after")
    def _has_choices_to_build_on(self) -> Self:
        if not self.choose and (key := next((key for key in ("questions", "repairs") if getattr(self, key)), None)):
            raise ValueError(f"'{key}' apply to the sets under 'choose'. List one there")
        if unasked := set(self.trace) - set(self.choose):
            raise ValueError(f"'trace' follows the answers to closed questions. Add {min(unasked)} to 'choose'")
        if self.repairs and (self.adapter or "").endswith(".safetensors"):
            raise ValueError("a model with this 'adapter' is repaired already. Put 'repairs' on an entry without one")
        return self


class ImportedFeatures(Settings):
    file: File
    labels: File | None = None

    @model_validator(mode="before")
    @classmethod
    def _file_alone(cls, given: Any) -> Any:
        return {"file": given} if isinstance(given, str) else given


class ProbeSettings(Settings):
    seed: Seed = 42
    test_size: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    cv: Annotated[int, Field(ge=2)] | None = None
    arcs: Annotated[list[Annotated[float, Field(ge=1, le=120)]], LISTED, DISTINCT] = [10.0, 30.0, 60.0]
    photo_folds: Annotated[int, Field(ge=2, le=50)] = 5
    shuffles: Annotated[int, Field(ge=20, le=1000)] = 20
    pooling: Annotated[list[Annotated[str, AfterValidator(_known_pooling)]], LISTED, DISTINCT] | None = None


class TransferPair(Settings):
    train: str
    test: Annotated[Names, Field(min_length=1)]


class Steering(Settings):
    tap: Literal["encoder", "projector"] = "encoder"
    pairs: Annotated[int, Field(ge=4, le=1000)] = 48
    random_steps: Annotated[Count, Field(le=100)] = 5


class Wording(Settings):
    """A closed question."""

    prompt: Text
    target: Text | None = None  # a category that it asks about, in place of the angle
    option: Text = DEGREES_OPTION
    options: dict[AngleOrClass, Text] | None = None
    letters: bool = True
    direction: Annotated[
        Literal["clockwise", "counterclockwise"],
        BeforeValidator(lambda way: re.sub(r"^(counter|anti)\W?", "counter", str(way).strip().lower())),
    ] = "clockwise"
    yes_at: Annotated[list[AngleOrClass], Field(min_length=1), LISTED, IN_ORDER, BeforeValidator(_as_typed)] | None = (
        None
    )
    max_new_tokens: Annotated[Count, Field(le=8192)] = CLOSED_ANSWER_TOKENS

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.option != DEGREES_OPTION) + bool(self.options) + bool(self.yes_at) > 1:
            raise ValueError("give one of 'option', 'options' and 'yes_at'")
        if self.target and (self.option, self.direction) != (DEGREES_OPTION, "clockwise"):
            raise ValueError("'option' and 'direction' are for the angle. Give each class's words as 'options'")
        if not self.target and (words := [key for key in self.options or self.yes_at or () if isinstance(key, str)]):
            raise ValueError(f"'{words[0]}' is no angle. Write degrees, or name the category as 'target'")
        if "{angle}" not in self.option:
            raise ValueError("'option' needs {angle}, as in '{angle} degrees'. Or give each angle's words as 'options'")
        if (self.options or self.yes_at) and self.direction != "clockwise":
            raise ValueError(
                "'options' and 'yes_at' go by the set's own angles, which are clockwise. Remove 'direction'"
            )
        allowed = {"subject", "other_subject" if self.target else "direction", *([] if self.yes_at else ["options"])}
        if unknown := set(re.findall(r"\{(\w+)\}", self.prompt)) - allowed:
            raise ValueError(f"prompt: {{{min(unknown)}}} would not be filled in. {suggestion(min(unknown), allowed)}")
        return self


class Tracing(Settings):
    questions: NamesInOrder | None = None
    photos: Annotated[int, Field(ge=2), NUMBER] = 100
    windows: Annotated[Count, Field(le=100)] = 6


class Repairing(Settings):
    questions: NamesInOrder | None = None
    wordings: bool = True
    anchors: Annotated[bool | list[Text], LISTED] = True
    anchor_weight: Annotated[Positive, Field(le=1000)] = 8
    epochs: Annotated[Count, Field(le=1000)] | None = None
    step_frames: Annotated[Count, Field(le=1024)] = 4
    learning_rate: Annotated[Positive, Field(le=1)] = 0.004
    llm_learning_rate: Annotated[Positive, Field(le=1)] = 0.002
    rank: Annotated[Count, Field(le=1024)] = 32
    llm_rank: Annotated[Count, Field(le=1024)] = 8
    seeds: Annotated[Count, Field(le=100)] | dict[RepairKind, Annotated[Count, Field(le=100)]] = 1
    shuffled_labels: Annotated[bool | list[RepairKind], LISTED] = True
    validation: Annotated[float, Field(gt=0, le=0.5), NUMBER] = 0.1
    harm: Annotated[list[Text], LISTED, DISTINCT] = [
        "Is there a person in this image?",
        "What is the main colour of this image?",
        "What is the main subject of this image? Answer in a few words.",
    ]

    @model_validator(mode="after")
    def _harm_is_not_anchored(self) -> Self:
        if isinstance(self.anchors, list) and (both := set(self.anchors) & set(self.harm)):
            raise ValueError(
                f"'{min(both)}' is under 'anchors' and 'harm', which would hide the harm. Remove it from one"
            )
        return self

    def seeds_of(self, kind: RepairKind) -> int:
        return self.seeds if isinstance(self.seeds, int) else self.seeds.get(kind, 1)


class Study(Settings):
    models: dict[Name, Model] = {}
    features: dict[Name, Annotated[dict[str, ImportedFeatures], Field(min_length=1)]] = {}  # for each set
    sets: Annotated[
        dict[Name, Annotated[PictureSet, Field(discriminator="kind"), BeforeValidator(with_plain_kind)]],
        Field(min_length=1),
    ]
    probe: ProbeSettings = ProbeSettings()
    transfer: list[TransferPair] = []
    steering: Steering = Steering()
    questions: dict[Name, Wording] = {}
    tracing: Tracing = Tracing()
    repair: Repairing = Repairing()
    device: Literal["auto", "cpu", "cuda"] = "auto"
    seed: Seed = 0
    origins: dict[File, str] = {}
    compare_with_paper: bool = False
    finished_only: bool = False

    def sets_of(self, model: str) -> list[str]:
        return sorted(self.features[model]) if model in self.features else self.models[model].sets or sorted(self.sets)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not (self.models or self.features):
            raise ValueError("models: this is missing. Add one, or 'features' that were made elsewhere")
        if both := self.models.keys() & self.features.keys():
            raise ValueError(f"features.{min(both)}: a model has this name too. Rename one")
        for name, files in self.features.items():
            _check_names(f"features.{name}", list(files), list(self.sets))
        for section, entries in (("models", self.models), ("sets", self.sets)):
            shown = [entry.display_name or name for name, entry in entries.items()]
            shown += list(self.features) if section == "models" else []
            if repeated := [name for name, count in Counter(shown).items() if count > 1]:
                raise ValueError(f"{section}: two would be shown as '{repeated[0]}'. Change a 'display_name'")
        for section, names in (("models", [*self.models, *self.features]), ("sets", list(self.sets))):
            folded = [name.casefold() for name in names]
            if clashing := [name for name in names if folded.count(name.casefold()) > 1]:
                raise ValueError(f"{section}: {' and '.join(clashing)} differ only in case. Rename one")
        for name, model in self.models.items():
            _check_names(f"models.{name}.sets", model.sets, list(self.sets))
            for key in ("untrained", "ask_sets", "steer", "choose"):
                _check_names(f"models.{name}.{key}", getattr(model, key), self.sets_of(name))
            if model.steer and self.steering.tap not in model.taps:
                raise ValueError(f"models.{name}.steer: add '{self.steering.tap}' to this model's taps")
            for key in ("ask_sets", "steer", "trace"):
                self._check_turned(f"models.{name}.{key}", getattr(model, key) or [], "Remove it")
            if model.images == 2:
                fix = "It has no reference to show. List this model's 'sets', or set 'images: 1'"
                self._check_turned(f"models.{name}.images", self.sets_of(name), fix)
        for name, wording in self.questions.items():
            known = {each for pictures in self.sets.values() for each in (pictures.own_target, *pictures.targets)}
            if wording.target and wording.target not in known:
                fix = suggestion(wording.target, filter(None, known))
                raise ValueError(f"questions.{name}.target: no set has the target '{wording.target}'. {fix}")
        for index, pair in enumerate(self.transfer):
            _check_names(f"transfer.{index}", [pair.train, *pair.test], list(self.sets))
            self._check_turned(f"transfer.{index}", [pair.train, *pair.test], "Remove it")
            for test in pair.test:
                if not any({pair.train, test} <= set(self.sets_of(name)) for name in [*self.models, *self.features]):
                    raise ValueError(
                        f"transfer.{index}: no model has both {pair.train} and {test}. Add them to a model's sets"
                    )
        return self

    def _check_turned(self, key: str, names: list[str], fix: str) -> None:
        for name in (name for name in names if not isinstance(self.sets[name], TurnedSet)):
            raise ValueError(f"{key}: this is for sets of turned pictures, and {name} is none. {fix}")


def _check_names(key: str, names: object, known: list[str]) -> None:
    for name in names if isinstance(names, list) else ():
        if name not in known:
            raise ValueError(f"{key}: there is no set '{name}' here. {suggestion(name, known)}")
