import functools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import settings

import orientprobe.models  # noqa: F401  Before transformers, so that the oracles fetch no kernels either.
from tests.helpers import Workflow, once

# Tests run side by side, where threads that spin while they wait cost minutes. The test processes inherit this.
os.environ.update(OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE")
# The same examples at every run. `--hypothesis-profile thorough` tries many new ones.
settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.register_profile("thorough", max_examples=1000, deadline=None)
settings.load_profile("seeded")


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
    """A small study that has run to its report."""
    from tests.small_study import make_small_study

    return once(tmp_path_factory, "finished é", make_small_study)


@pytest.fixture(scope="session")
def chosen(tmp_path_factory):
    from tests.choice_study import make_choice_study

    return once(tmp_path_factory, "choices", make_choice_study)


@pytest.fixture(scope="session")
def with_items(tmp_path_factory):
    from tests.items_study import make_items_study

    return once(tmp_path_factory, "items", make_items_study)


@pytest.fixture
def study(finished, tmp_path):
    """A copy to change."""
    return Workflow(shutil.copytree(finished.folder, tmp_path / "a study", symlinks=True))


@pytest.fixture
def inspect_in_this_process(monkeypatch):
    """Saves the start of a process for each plan."""
    monkeypatch.setattr("orientprobe.study.inspection.ProcessPoolExecutor", lambda *_, **__: ThreadPoolExecutor(1))
