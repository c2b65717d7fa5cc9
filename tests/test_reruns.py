"""What a change reruns, and what it leaves alone."""

import os
import shutil

import pytest
from PIL import Image

from tests.checkpoints import LANGUAGE_SHARD, build
from tests.helpers import CAT, ROOT, Workflow

SUMMARIES = {"tables/probes.tsv", "report.html"}
VLM_EXTRACTIONS = {
    "embeddings/vlm/photos/1.h5",
    "embeddings/vlm/photos+back/1.h5",
    "embeddings/_untrained-vlm/photos/1.h5",
}
VLM_ANSWERS = {"answers/vlm/photos/1.jsonl", "work/steering/vlm/photos/1.json"}


def on_gpu(planned):
    return {
        path
        for path in planned
        if path.startswith(("embeddings/", "answers/", "work/steering")) and "_pixels" not in path
    }


def test_a_second_run_has_nothing_to_do(finished):
    assert "Nothing to be done" in finished.run("-n")


def test_adding_a_model_runs_only_its_jobs_and_the_summaries(study):
    study.config["models"]["new"] = {"checkpoint": "plain", "sets": ["lines_bg"], "untrained": False}
    assert study.planned() == {"embeddings/new/lines_bg/1.h5", "work/probes/new/lines_bg/1.json"} | SUMMARIES


def test_adding_a_set_runs_only_its_jobs_and_the_summaries(study):
    study.config["sets"]["new"] = CAT
    study.config["models"]["plain"]["sets"].append("new")
    planned = study.planned()
    assert {path for path in planned if "/new/" not in path} == SUMMARIES
    assert on_gpu(planned) == {"embeddings/plain/new/1.h5"}


@pytest.mark.parametrize("setting", [{"arcs": [10]}, {"cv": 3}, {"shuffles": 30}, {"test_size": 0.3}, {"seed": 1}])
def test_changing_a_probe_setting_never_extracts(study, setting):
    study.config["probe"] |= setting
    planned = study.planned()
    assert "work/probes/plain/NA/4.json" in planned
    assert not [path for path in planned if path.startswith("embeddings/")]


def test_changing_an_images_content_reruns_what_depends_on_it(study):
    path = study.folder / "turntable/cup_0.png"
    dates = path.stat()
    Image.open(path).rotate(1).save(path)
    os.utime(path, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    stages = {"embeddings": "h5", "work/probes": "json", "work/substitution": "json"}
    expected = {
        f"{stage}/{source}/turntable/1.{suffix}"
        for stage, suffix in stages.items()
        for source in ("_pixels", "plain", "_untrained-plain")
    }
    assert study.planned() == expected | SUMMARIES


def test_changing_a_tap_reruns_that_models_features_even_without_snakemakes_memory(study):
    shutil.rmtree(study.folder / ".snakemake")
    study.config["models"]["vlm"]["taps"].append("projector")
    planned = study.planned()
    assert on_gpu(planned) == VLM_EXTRACTIONS | {"work/steering/vlm/photos/1.json"}
    assert {path for path in planned if "vlm" not in path} == SUMMARIES


def test_changing_a_checkpoint_reruns_what_reads_the_changed_weights(study, tmp_path):
    shutil.copyfile(
        build("onevision", tmp_path / "other", seed=1) / LANGUAGE_SHARD, study.folder / "vlm" / LANGUAGE_SHARD
    )
    planned = study.planned()
    assert on_gpu(planned) == (VLM_EXTRACTIONS | VLM_ANSWERS) - {"embeddings/_untrained-vlm/photos/1.h5"}
    assert {path for path in planned if "vlm" not in path} == SUMMARIES


def test_remaking_the_frames_costs_no_gpu_job_and_hides_no_stale_one(study):
    (study.results / "embeddings/_pixels/NA/4.h5").unlink()
    study.config["probe"]["cv"] = 3
    planned = study.planned()
    assert {"embeddings/_pixels/NA/4.h5", "work/probes/plain/NA/4.json"} <= planned
    assert not [path for path in on_gpu(planned) if "NA" in path]


def test_reordering_the_config_or_touching_files_runs_nothing(study):
    def reverse(value):
        if isinstance(value, dict):
            return {key: reverse(item) for key, item in reversed(value.items())}
        return value[::-1] if isinstance(value, list) else value

    study.config = reverse(study.config)
    for path in [*study.folder.glob("photos/*"), *study.folder.glob("plain/*")]:
        path.touch()
    assert study.planned() == set()
    study.config["models"]["vlm"]["batch_size"] = 2
    for path in study.results.glob("embeddings/_pixels/*/*.h5"):
        path.touch()
    assert on_gpu(study.planned()) == set()


def test_pulling_a_commit_costs_no_gpu_job_unless_it_raises_a_version(study, tmp_path):
    clone = shutil.copytree(
        ROOT, tmp_path / "clone", symlinks=True, ignore=shutil.ignore_patterns(".*", "results", "studies", "data")
    )
    for path in [
        *clone.glob("scripts/*.py"),
        *clone.glob("workflow/envs/*"),
        *clone.glob("src/orientprobe/models/*.py"),
    ]:
        path.write_text(path.read_text() + "# changed\n")
    rules, job = clone / "workflow/rules/models.smk", clone / "src/orientprobe/planning/job.py"
    rules.write_text(rules.read_text().replace("2>&1", " 2>&1"))
    pulled = {"cwd": clone, "env": {"PYTHONPATH": str(clone / "src")}}
    assert study.planned(**pulled) == set()
    job.write_text(job.read_text() + 'VERSIONS["ask"] += 1\n')
    assert study.planned(**pulled) == {"answers/vlm/photos/1.jsonl"} | SUMMARIES


def test_a_removed_model_leaves_the_tables_and_the_report(study):
    del study.config["models"]["vlm"]
    assert study.planned() == SUMMARIES
    study.run()
    assert not [name for name, text in study.tables().items() if "vlm" in text]
    assert "vlm<" not in (study.results / "report.html").read_text()
    assert not list(study.results.glob("figures/*/*vlm*"))
    assert (study.results / "embeddings/vlm/photos/1.h5").exists()
    assert Workflow(study.folder).planned() == set()
