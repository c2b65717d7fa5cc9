"""Which model to load, and how. Planning reads this too, so it needs no torch."""

from collections.abc import Mapping
from typing import Any

from orientprobe.core.files import fingerprint
from orientprobe.core.keys import Keyed, Unkeyed


class LocalFile(Keyed):
    digest: str
    stamp: list[int]  # the file's size and dates when the digest was taken


def digest_of(files: Mapping[str, LocalFile]) -> str:
    return fingerprint({name: file.digest for name, file in files.items()})


class AdapterFile(Keyed):
    path: Unkeyed[str]
    digest: str


class FineTune(Keyed):
    """A folder with a PEFT adapter."""

    folder: Unkeyed[str]
    files: Unkeyed[dict[str, LocalFile]]
    digest: str
    is_ordinary: Unkeyed[bool] = False  # a LoRA with one alpha, whose own file and base say all about it
    unmerged: bool = False  # keeps a job from a result of 0.2.0, which merged adapters, where that may be wrong

    def for_job(self, is_twin: bool, needs_language: bool, dtype: str) -> "FineTune":
        """Keyed as 0.2.0 keyed it only where that release's result is surely right."""
        if is_twin:  # which reads no pickle
            files = {name: file for name, file in self.files.items() if not name.endswith(".bin")}
            return self.but(files=files, digest=digest_of(files))
        return self.but(unmerged=needs_language or dtype != "float32" or not self.is_ordinary)


class Setup(Keyed):
    """Which model to load, and how to show it a frame."""

    folder: Unkeyed[str]
    checkpoint: Unkeyed[str] = ""
    revision: str = ""  # a commit, or the digest of a folder's files
    local_files: Unkeyed[dict[str, LocalFile]] = {}  # those that `revision` stands for, in a folder
    images: int = 1
    prompt: str | None = None  # given if the language model is needed
    system_prompt: str | None = None
    processor: dict[str, Any] = {}
    dtype: str = "auto"
    device: Unkeyed[str] = "cpu"
    quantize: str | None = None
    untrained_seed: int | None = None
    adapter: AdapterFile | None = None
    fine_tune: FineTune | None = None  # of which a twin takes only the processor

    @property
    def processor_folder(self) -> str:
        """A fine-tune's, if it was saved with one."""
        if self.fine_tune and {"preprocessor_config.json", "processor_config.json"} & self.fine_tune.files.keys():
            return self.fine_tune.folder
        return self.folder
