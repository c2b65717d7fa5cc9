"""Checkpoints on the Hugging Face hub. Only the machine that runs Snakemake calls this."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from huggingface_hub import file_exists, get_hf_file_metadata, hf_hub_download, hf_hub_url, snapshot_download
from huggingface_hub.errors import GatedRepoError, RemoteEntryNotFoundError, RevisionNotFoundError

from orientprobe.checkpoints.weights import SINGLE
from orientprobe.core.errors import StudyError

SMALL_FILES = ["*.json", "*.jinja", "*.txt", "*.model"]  # no code and no pickles


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except GatedRepoError:
        raise StudyError(f"{name} is gated. Accept its terms on huggingface.co, then run 'hf auth login'.") from None
    except RevisionNotFoundError:
        raise StudyError(f"{name} has no such revision. Correct 'revision', or remove it.") from None
    except RemoteEntryNotFoundError:
        raise StudyError(
            f"{name} has no {SINGLE}, and pickled weights such as pytorch_model.bin are never read. Set 'revision' to "
            "a conversion, often refs/pr/1, or load it with transformers, call save_pretrained, and name that folder."
        ) from None
    except Exception as error:
        raise StudyError(
            f"{name} is not a folder here, and cannot be fetched from the hub. Check its spelling and the network, "
            f"and run 'hf auth login' if it is private or gated. ({type(error).__name__}: "
            f"{str(error).strip().splitlines()[0]})"
        ) from None


def fetch_small_files(name: str, revision: str | None) -> Path:
    """The folder of the snapshot, which is named after its commit."""
    with _explained(name):
        return Path(snapshot_download(name, revision=revision, allow_patterns=SMALL_FILES, ignore_patterns=["*/*"]))


def file_size(name: str, folder: Path, file: str) -> int:
    if (folder / file).exists():
        return (folder / file).stat().st_size
    with _explained(name):
        return get_hf_file_metadata(hf_hub_url(name, file, revision=folder.name)).size or 0


def has_file(name: str, folder: Path, file: str) -> bool:
    """Where the hub cannot be reached, the cache decides. Any weights that it lacks are refused later."""
    if (folder / file).exists():
        return True
    with suppress(StudyError), _explained(name):
        return file_exists(name, file, revision=folder.name)
    return False


def fetch_file(name: str, revision: str, file: str) -> None:
    with _explained(name):
        hf_hub_download(name, file, revision=revision)
