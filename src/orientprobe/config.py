"""The typed config. config/README.md describes each key."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from orientprobe.errors import suggestion

MIN_ANGLES = 5
MAX_FRAMES = 1_000_000
MAX_FLAT_FRAMES = 10_000  # the dual solver's memory grows with the square of this
MAX_POOLED_WIDTH = 20_000  # and the primal one's with the square of this
MANY_PHOTOS = 20
MAX_SIDE = 1024
MAX_EXTRACTIONS = 5_000
MAX_OPTIONS = 26
DEGREES_OPTION = "{angle} degrees"
ASK_BATCH = {"cpu": 12, "cuda": 32}
# The keys that take one of a few words, in any case.
FIXED_WORDS = {"resample", "condition", "unit", "dtype", "ask", "quantize", "repairs", "pooling", "tap", "device"}
NUMBERED_TAP = re.compile(r"(vision|llm|question|answer)\.(\d+|\*)")
ONE_VECTOR_TAP = ("question.", "answer.")  # for which all poolings are the same
LANGUAGE_TAP = ("llm.", *ONE_VECTOR_TAP)


def main_taps(taps: Iterable[str]) -> list[str]:
    """The taps that get every analysis. Numbered ones are a sweep, and get the probes alone."""
    names = sorted(taps)
    return [name for name in names if not NUMBERED_TAP.fullmatch(name)] or names[:1]


def main_pooling(poolings: Iterable[str]) -> str:
    """The one that keeps the most, and so stands for a set in transfers and summaries."""
    return max(poolings, key=lambda pooling: math.inf if pooling == "flat" else grid_side(pooling))


def grid_side(pooling: str) -> int:
    """N for gridN, and 0 for the others."""
    return int(pooling.removeprefix("grid")) if pooling.startswith("grid") else 0


def solves_in_primal(frames: int, width: int, many_photos: bool) -> bool:
    """The dual solver leaves out each group in turn to choose alpha, which small sets are worth the time for."""
    return frames > MAX_FLAT_FRAMES or (many_photos and frames > max(width, 1000))


def _known_pooling(name: str) -> str:
    if not re.fullmatch(r"flat|mean|grid([1-9]|1[0-6])", name):
        raise ValueError(f"there is no pooling {name!r}. Choose from: flat, mean, and grid1 to grid16")
    return name


def _safe_name(name: str) -> str:
    if not re.fullmatch(r"[^\W_][\w.-]{0,59}", name) or ".." in name:
        raise ValueError(
            f"{name!r} is not safe in a path. Start with a letter or digit, "
            "and use up to 60 letters, digits, '_', '-' and '.'"
        )
    return name


def _distinct(items: list) -> list:
    if repeated := [item for item, count in Counter(items).items() if count > 1]:
        raise ValueError(f"{repeated[0]} is listed twice. Remove one")
    return sorted(items)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) and not isinstance(value, bool) else value


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("this takes a number, not yes or no")
    return value


def _unit(value: Any) -> str | float:
    if found := re.fullmatch(r"(deg)(rees?|s)?|(rad)(ians?|s)?", str(value)):
        return "degrees" if found[1] else "radians"
    if not re.fullmatch(r"-?\d*\.?\d+°?", str(value)) or not (step := float(str(value).rstrip("°"))):
        raise ValueError("write degrees, radians, or the degrees that one step is, such as 5")
    return "degrees" if step == 1 else step


def _plain_word(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain_word, value))
    return value.strip().lower() if isinstance(value, str) else value


def _with_plain_kind(pictures: Any) -> Any:
    if not (isinstance(pictures, dict) and isinstance(pictures.get("kind"), str)):
        return pictures
    return pictures | {"kind": re.sub(r"^in[ -]?place$", "in_place", _plain_word(pictures["kind"]))}


NUMBER = BeforeValidator(_number)
LISTED = BeforeValidator(_listed)
DISTINCT = AfterValidator(_distinct)
Name = Annotated[str, AfterValidator(_safe_name)]
Names = Annotated[list[str], LISTED, DISTINCT]
File = Annotated[str, Field(min_length=1), AfterValidator(lambda path: path.replace("\\", "/"))]
Files = Annotated[list[File], Field(min_length=1), LISTED, DISTINCT]
Degrees = Annotated[float, NUMBER]
Positive = Annotated[float, Field(gt=0), NUMBER]
Count = Annotated[int, Field(ge=1), NUMBER]
Seed = Annotated[int, Field(ge=0, lt=2**32), NUMBER]
Side = Annotated[int, Field(ge=16, le=MAX_SIDE)]
Size = Annotated[tuple[Side, Side], BeforeValidator(lambda size: [size] * 2 if isinstance(size, int) else size)]
Fraction = Annotated[float, Field(ge=0, le=1), NUMBER]
Text = Annotated[str, Field(min_length=1)]
NamesInOrder = Annotated[
    list[str], Field(min_length=1), LISTED, AfterValidator(lambda names: _distinct(names) and names)
]
DisplayName = Annotated[Text, Field(max_length=60), AfterValidator(lambda name: " ".join(name.split()))]
RepairKind = Literal["llm", "projector", "layout"]


class Section(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggestion(str(key), cls.model_fields)}")
        if not isinstance(given, dict):
            return given
        return {key: _plain_word(value) if key in FIXED_WORDS else value for key, value in given.items()}


class Angles(Section):
    start: Degrees = 0
    stop: Degrees | None = None
    step: Positive = 1
    at: Annotated[list[Degrees], Field(min_length=2), DISTINCT] | None = None
    per_photo: Annotated[int, Field(ge=2, le=3600), NUMBER] | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        is_range = (self.start, self.stop, self.step) != (0, None, 1)
        if is_range + (self.at is not None) + (self.per_photo is not None) > 1:
            raise ValueError("give one of a list, 'per_photo', or 'start', 'stop' and 'step'")
        if self.at and len({round(angle % 360, 6) for angle in self.at}) < len(self.at):
            raise ValueError("two of these are a whole turn apart, and so give one frame. Remove one")
        return self

    def values(self, default_span: int) -> list[float]:
        if self.per_photo:
            raise ValueError("angles: 'per_photo' is for sets that orientprobe turns itself. Remove it")
        if self.at:
            return [angle + 0.0 for angle in self.at]
        span = default_span if self.stop is None else self.stop - self.start
        if not 0 < span <= 360:
            raise ValueError("angles: stop must be above start, by at most 360. Change start or stop")
        count = math.ceil(span / self.step - 1e-9)
        if count > MAX_FRAMES:
            raise ValueError(f"angles: {count:,} frames is past the limit of {MAX_FRAMES:,}. Raise step")
        return [round(self.start + index * self.step, 6) + 0.0 for index in range(count)]


class Substitution(Section):
    anchor: Degrees | None = None
    targets: Annotated[list[Degrees], Field(min_length=1, max_length=12), LISTED, DISTINCT] | None = None


class BaseSet(Section):
    display_name: DisplayName | None = None
    angles: Annotated[Angles, BeforeValidator(lambda it: {"at": it} if isinstance(it, list) else it)] | None = None
    group: Text | None = None
    subject: str = "object"
    prompt: Text | None = None
    substitution: Annotated[
        Substitution | None,
        BeforeValidator(lambda on: (Substitution() if on else None) if isinstance(on, bool) else on),
    ] = Substitution()


class RenderedSet(BaseSet):
    resample: Literal["bicubic", "bilinear", "nearest"] = "bicubic"
    interpolation_check: bool = False


class Whole(RenderedSet):
    kind: Literal["whole"]
    image: Files
    crop: Annotated[int, Field(ge=16)] | None = None
    size: Side | None = None


class PlacedObject(Section):
    image: File
    mask: File | None = None
    area: Annotated[float, Field(gt=0, le=1), NUMBER] = 0.25
    at: tuple[Fraction, Fraction] = (0.5, 0.5)


class InPlace(RenderedSet):
    kind: Literal["in_place"]
    background: Files
    backgrounds_per_photo: Count | None = None
    objects: Annotated[list[PlacedObject], Field(min_length=1)]
    size: Size | None = None


class Blended(RenderedSet):
    kind: Literal["blended"]
    foreground: Files
    background: Files
    backgrounds_per_photo: Count | None = None
    scales: Annotated[list[Annotated[float, Field(ge=1), NUMBER]], Field(min_length=1), LISTED, DISTINCT] = [1.0]
    radius: Positive | None = None
    condition: Literal["fg", "bg", "bg_fg"] = "fg"
    size: Size | None = None


class Frames(BaseSet):
    kind: Literal["frames"]
    manifest: File | None = None
    folder: File | None = None
    pattern: str | None = None
    unit: Annotated[str | float, BeforeValidator(_unit)] | None = None
    size: Size | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.manifest is None) == (self.folder is None):
            raise ValueError("give either 'manifest' or 'folder'")
        if self.folder and self.group not in (None, "folder"):
            raise ValueError(f"group: '{self.group}' is a manifest's column. Give a 'manifest', or use 'group: folder'")
        if self.pattern and (not self.folder or self.pattern.count("{angle}") != 1):
            raise ValueError("'pattern' goes with 'folder' and holds {angle} once, as in 'cup_{angle}_*'")
        return self


PictureSet = Whole | InPlace | Blended | Frames


class Model(Section):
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


class ImportedFeatures(Section):
    file: File
    labels: File | None = None

    @model_validator(mode="before")
    @classmethod
    def _file_alone(cls, given: Any) -> Any:
        return {"file": given} if isinstance(given, str) else given


class Probe(Section):
    seed: Seed = 42
    test_size: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    cv: Annotated[int, Field(ge=2)] | None = None
    arcs: Annotated[list[Annotated[float, Field(ge=1, le=120)]], LISTED, DISTINCT] = [10.0, 30.0, 60.0]
    photo_folds: Annotated[int, Field(ge=2, le=50)] = 5
    shuffles: Annotated[int, Field(ge=20, le=1000)] = 20
    pooling: Annotated[list[Annotated[str, AfterValidator(_known_pooling)]], LISTED, DISTINCT] | None = None


class Transfer(Section):
    train: str
    test: Annotated[Names, Field(min_length=1)]


class Steering(Section):
    tap: Literal["encoder", "projector"] = "encoder"
    pairs: Annotated[int, Field(ge=4, le=1000)] = 48
    random_steps: Annotated[Count, Field(le=100)] = 5


class Wording(Section):
    """A closed question."""

    prompt: Text
    option: Text = DEGREES_OPTION
    options: dict[Degrees, Text] | None = None
    letters: bool = True
    direction: Annotated[
        Literal["clockwise", "counterclockwise"],
        BeforeValidator(lambda way: re.sub(r"^(counter|anti)\W?", "counter", str(way).strip().lower())),
    ] = "clockwise"
    yes_at: Annotated[list[Degrees], Field(min_length=1), LISTED, DISTINCT] | None = None
    max_new_tokens: Annotated[Count, Field(le=8192)] = 32

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.option != DEGREES_OPTION) + bool(self.options) + bool(self.yes_at) > 1:
            raise ValueError("give one of 'option', 'options' and 'yes_at'")
        if "{angle}" not in self.option:
            raise ValueError("'option' needs {angle}, as in '{angle} degrees'. Or give each angle's words as 'options'")
        if (self.options or self.yes_at) and self.direction != "clockwise":
            raise ValueError(
                "'options' and 'yes_at' go by the set's own angles, which are clockwise. Remove 'direction'"
            )
        allowed = {"subject", "direction", *([] if self.yes_at else ["options"])}
        if unknown := set(re.findall(r"\{(\w+)\}", self.prompt)) - allowed:
            raise ValueError(f"prompt: {{{min(unknown)}}} would not be filled in. {suggestion(min(unknown), allowed)}")
        return self


class Tracing(Section):
    questions: NamesInOrder | None = None
    photos: Annotated[int, Field(ge=2), NUMBER] = 100
    windows: Annotated[Count, Field(le=100)] = 6


class Repairing(Section):
    questions: NamesInOrder | None = None
    epochs: Annotated[Count, Field(le=1000)] = 4
    learning_rate: Annotated[Positive, Field(le=1)] = 0.004
    llm_learning_rate: Annotated[Positive, Field(le=1)] = 0.001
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

    def seeds_of(self, kind: RepairKind) -> int:
        return self.seeds if isinstance(self.seeds, int) else self.seeds.get(kind, 1)


class Study(Section):
    models: dict[Name, Model] = {}
    features: dict[Name, Annotated[dict[str, ImportedFeatures], Field(min_length=1)]] = {}  # for each set
    sets: Annotated[
        dict[Name, Annotated[PictureSet, Field(discriminator="kind"), BeforeValidator(_with_plain_kind)]],
        Field(min_length=1),
    ]
    probe: Probe = Probe()
    transfer: list[Transfer] = []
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
        for index, pair in enumerate(self.transfer):
            _check_names(f"transfer.{index}", [pair.train, *pair.test], list(self.sets))
            for test in pair.test:
                if not any({pair.train, test} <= set(self.sets_of(name)) for name in [*self.models, *self.features]):
                    raise ValueError(
                        f"transfer.{index}: no model has both {pair.train} and {test}. Add them to a model's sets"
                    )
        return self


def _check_names(key: str, names: object, known: list[str]) -> None:
    for name in names if isinstance(names, list) else ():
        if name not in known:
            raise ValueError(f"{key}: there is no set '{name}' here. {suggestion(name, known)}")
