"""What a job will take, from its size. docs/cluster.md says what these rates rest on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from orientprobe.checkpoints.facts import Check, Facts, Shapes
from orientprobe.config.limits import ASK_BATCH, KEPT_VECTORS, PASS_TOKENS, recomputes_layers, solves_in_primal
from orientprobe.core.specs import Cost
from orientprobe.stimuli.recipe import Recipe
from orientprobe.storage.embeddings import THUMBNAIL_SIDE

GPU_FLOPS = 200e12  # an H100 extracts at 100 to 400
CORE_FLOPS = {2: 170e9, 4: 70e9}  # by the bytes of the dtype
GRAM_FLOPS = 70e9
DISK_RATE = 300e6
START_SECONDS = 8
GPU_TOKEN_SECONDS, CORE_MEMORY_RATE = 0.04, 10e9
LIGHT_SECONDS = 10  # below this, start-up outweighs the work, and one core a job does the most
SHORT_SECONDS = 60  # of one core. A longer analysis could leave the other cores idle at the end
SHARED_SECONDS = 300  # of one core. On a cluster, shorter analyses share a submission
DECODING_BYTES = 14  # for each pixel of a picture that is being read
LABEL_BYTES = 100  # a frame
STATE_BYTES = 12  # a value of an anchor's hidden state: float32, and two more copies while it is saved
MB = 1e6
GPU_OVERHEAD = 1.5e9  # CUDA's own, and the tower's work on a frame
QUANTISED_BYTES = {"4bit": 0.6, "8bit": 1.05}  # a weight, with the embeddings and scales that stay as they are


@dataclass(frozen=True)
class Machine:
    gpu: bool
    cores: int  # that one model job may take
    cluster: bool = False
    memory_mb: float = 0  # that jobs share, if they run on this machine
    model_jobs: int = 1
    checks: Mapping[str, Check] = field(default_factory=dict)  # for each model that has been tried here

    @property
    def device(self) -> str:
        return "cuda" if self.gpu else "cpu"

    def model_threads(self, memory_mb: float) -> int:
        """Several jobs on few cores each beat one on all: start-up uses one core, and a batch scales badly."""
        side_by_side = 1 if self.gpu else max(1, min(self.model_jobs, int(self.memory_mb / memory_mb)))
        return max(1, self.cores // side_by_side)

    def fitted(self, analysis: Cost) -> Cost:
        if not self._gives_one_core(analysis):
            return analysis
        return analysis.model_copy(update={"threads": 1, "seconds": analysis.seconds * analysis.threads})

    def _gives_one_core(self, analysis: Cost) -> bool:
        """Whether it runs beside enough others, in one submission or on this machine, to fill the cores."""
        if self.cluster:
            return shares_a_submission(analysis)
        return self.model_jobs >= self.cores and analysis.seconds * analysis.threads < SHORT_SECONDS


@dataclass(frozen=True)
class Work:
    frames: int  # through the tower
    prompts: int = 0  # through the language model
    steps: int = 0  # tokens decoded in turn
    frame_bytes: int = 0  # of features
    stored_bytes: float = 0  # for each frame. What repeats is stored once
    trains: bool = False
    anchor_states: int = 0  # held in main memory
    probe_frames: int = 0  # to whose moments a readout's probe is fitted
    quantize: str | None = None
    is_fine_tuned: bool = False  # peft loads the adapter beside the whole model, in main memory


def value_bytes(dtype: str) -> int:
    return 4 if dtype == "float32" else 2


def decoding_mb(recipe: Recipe, threads: int) -> float:
    return DECODING_BYTES * sum(recipe.largest_pictures[:threads]) / MB


def model_cost(
    machine: Machine, name: str, dtype: str, facts: Facts | None, shapes: Shapes | None, recipe: Recipe, work: Work
) -> Cost:
    if not (facts and shapes):
        return Cost(frames=work.frames, gpu=machine.gpu, known=False)
    width = value_bytes(dtype)
    language = facts.parameters - facts.vision_parameters if work.prompts else 0
    weights, disk = (facts.vision_parameters + language) * width, work.frames * work.stored_bytes
    held = _held_for_a_token(machine, facts, shapes, width, work)
    # A CPU's batch is never halved, and its attention keeps about twice as much for the backward pass.
    tokens = (
        2 * max(shapes.prompt_tokens, PASS_TOKENS["cpu"]) if work.trains else ASK_BATCH["cpu"] * shapes.prompt_tokens
    )
    cache = 0 if machine.gpu else held * tokens
    on_card = facts.vision_parameters * width + language * QUANTISED_BYTES.get(work.quantize or "", width)
    memory = (5000 if machine.gpu else 3000) + (1.3 * weights + cache + 6 * work.frame_bytes) / MB
    memory += work.is_fine_tuned * facts.parameters * width / MB
    memory += work.anchor_states * facts.language_width * STATE_BYTES / MB
    if frames := work.probe_frames:
        moments = 3 * facts.language_width
        memory += probe_cost(frames, [moments], 1, many_photos=True).memory_mb + 2 * 4 * frames * moments / MB
    seconds = _model_seconds(machine, machine.checks.get(name), width, facts, shapes, work)
    threads = machine.model_threads(memory) if machine.gpu or seconds >= LIGHT_SECONDS else 1
    return Cost(
        seconds=START_SECONDS + (seconds if machine.gpu else seconds / threads) + (weights + disk) / DISK_RATE,
        threads=threads,
        memory_mb=memory + decoding_mb(recipe, threads),
        gpu_bytes=machine.gpu * (GPU_OVERHEAD + on_card + held * shapes.prompt_tokens),
        disk=disk,
        frames=work.frames,
        gpu=machine.gpu,
    )


def _held_for_a_token(machine: Machine, facts: Facts, shapes: Shapes, width: int, work: Work) -> int:
    """Bytes, while the language model works on a prompt."""
    layers, vector = facts.language_layers, facts.language_width * width
    if not work.trains:  # keys and values, and one copy of them
        return 4 * layers * vector if work.prompts else 0
    if recomputes_layers(layers, facts.language_width, shapes.prompt_tokens, width, machine.device):
        return (layers + 2 * KEPT_VECTORS) * vector  # each layer's input, and one layer with its gradients
    return KEPT_VECTORS * layers * vector


def _model_seconds(
    machine: Machine, check: Check | None, width: int, facts: Facts, shapes: Shapes, work: Work
) -> float:
    """Of one GPU or one core, at the measured rates if there are any."""
    language = facts.parameters - facts.vision_parameters
    # Two operations a weight and token, and a quarter more for attention.
    weight_seconds = 2.5 / (GPU_FLOPS if machine.gpu else CORE_FLOPS[width])
    tower_token, prompt_token = facts.vision_parameters * weight_seconds, language * weight_seconds
    step = GPU_TOKEN_SECONDS if machine.gpu else language * width / CORE_MEMORY_RATE
    if check:
        cores = 1 if machine.gpu else check.threads
        tower_token = cores / (check.frames_per_second * check.tokens_per_frame)
        if check.prompt_tokens_per_second:
            prompt_token, step = cores / check.prompt_tokens_per_second, cores * check.seconds_per_step
    frame = shapes.tokens_encoded * tower_token + (0 if machine.gpu or check else 0.005)
    return work.frames * frame + work.prompts * shapes.prompt_tokens * prompt_token + work.steps * step


def stimuli_cost(recipe: Recipe, small: bool) -> Cost:
    values = 3 * math.prod(recipe.size or [0])
    drawn = (recipe.frames + len(recipe.photos)) * values
    disk = recipe.frames * (3 * THUMBNAIL_SIDE**2 + LABEL_BYTES) if small else drawn
    return Cost(seconds=1 + drawn / 50e6, memory_mb=1000 + decoding_mb(recipe, 1), disk=disk, known=values > 0)


def analysis_cost(frames: int, features: Sequence[int], folds: int, held_bytes: int = 0) -> Cost:
    """`held_bytes` is the memory that the job keeps for each feature."""
    products = folds * frames**2 * sum(features) / GRAM_FLOPS
    solving = folds * len(features) * (0.03 + 30 * frames**3 / GRAM_FLOPS)
    core_seconds = products + solving + sum(features) * (2 * frames / DISK_RATE + held_bytes / 200e6)
    threads = 1 if core_seconds < LIGHT_SECONDS else 4
    matrices = min(folds * threads * 8 * frames**2, 2**29) + 64 * frames**2 + 500_000 * frames
    memory = 700 + (matrices + held_bytes * max(features, default=0)) / MB
    return Cost(seconds=1 + core_seconds / threads, threads=threads, memory_mb=memory, known=bool(features))


def probe_cost(
    frames: int, widths: Sequence[int], folds: int, many_photos: bool = False, shuffles: int = 0, held_bytes: int = 0
) -> Cost:
    """With each width going to the solver that `fit_folds` would choose."""
    primal = [width for width in widths if solves_in_primal(frames, width, many_photos)]
    dual = [width for width in widths if width not in primal]
    cost = analysis_cost(frames, dual, folds, held_bytes) if dual or not primal else Cost()
    if not primal:
        return cost
    core_seconds = sum(frames * width * (width + 3000) + 25 * folds * width**3 for width in primal) / GRAM_FLOPS
    core_seconds += len(primal) * (3 + frames * folds / 100_000)
    held = (folds + 8) * 8 * max(primal) ** 2 + frames * (600 + 40 * shuffles + 250 * len(widths))
    threads = 1 if core_seconds < LIGHT_SECONDS and cost.threads == 1 else 4
    seconds = (cost.seconds * cost.threads + core_seconds) / threads
    return Cost(seconds=seconds, threads=threads, memory_mb=max(cost.memory_mb, 2000 + held / MB))


def shares_a_submission(cost: Cost) -> bool:
    return cost.seconds * cost.threads < SHARED_SECONDS and cost.memory_mb < 4000
