import functools
import os
import shutil
from pathlib import Path

import pytest

import orientprobe.models  # noqa: F401  Before transformers, so that the oracles fetch no kernels either.
from tests.helpers import Workflow

# Tests run side by side, and small models gain nothing from threads.
os.environ.setdefault("OMP_NUM_THREADS", "2" if "PYTEST_XDIST_WORKER" not in os.environ else "1")


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """A function from a family's name to the folder of its tiny checkpoint."""

    @functools.cache
    def folder(name):
        from tests.checkpoints import build

        return build(name, tmp_path_factory.mktemp(name))

    return folder


@pytest.fixture(scope="session")
def real_checkpoint():
    from huggingface_hub import snapshot_download

    return lambda name: Path(
        snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.model", "model.safetensors"])
    )


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A small study that has run to its report, once for all test processes."""
    from filelock import FileLock

    from tests.small_study import make_small_study

    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "finished é"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "first-plan.txt").exists():
            study = make_small_study(folder)
            plan = study.run("-n")
            study.run()
            (folder / "first-plan.txt").write_text(plan)
    return Workflow(folder)


@pytest.fixture
def study(finished, tmp_path):
    """A copy to change."""
    return Workflow(shutil.copytree(finished.folder, tmp_path / "a study", symlinks=True))
