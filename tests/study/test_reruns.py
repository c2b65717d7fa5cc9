"""What a change reruns, and what it leaves alone."""

import os
import re
import shutil
import subprocess
import sys

import h5py
import pytest
import yaml
from PIL import Image

from tests.checkpoints import LANGUAGE_SHARD, build
from tests.helpers import CAT, ROOT, SUMMARIES, Workflow, on_gpu

VLM_EXTRACTIONS = {"extract vlm/photos/1", "extract vlm/photos+back/1", "extract _untrained-vlm/photos/1"}
VLM_ANSWERS = {"ask vlm/photos/1", "steer vlm/photos/1"}


def test_a_second_run_has_nothing_to_do(finished):
    assert "Nothing to be done" in finished.run("-n")


def test_adding_a_set_runs_only_its_jobs_and_the_summaries(study):
    study.config["sets"]["new"] = CAT
    study.config["models"]["plain"]["sets"].append("new")
    planned = study.planned()
    assert {job for job in planned if "/new/" not in job} == SUMMARIES
    assert on_gpu(planned) == {"extract plain/new/1"}


@pytest.mark.parametrize("setting", [{"arcs": [10], "cv": 3, "shuffles": 30}, {"test_size": 0.3, "seed": 1}])
def test_changing_a_probe_setting_never_extracts(study, setting):
    study.config["probe"] |= setting
    planned = study.planned()
    assert "probe plain/NA/4" in planned
    assert not [job for job in planned if job.startswith(("extract", "stimuli"))]


def test_changing_an_images_content_reruns_what_depends_on_it(study):
    path = study.folder / "turntable/cup_0.png"
    dates = path.stat()
    Image.open(path).rotate(1).save(path)
    os.utime(path, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    planned = study.planned()
    assert {job for job in planned if "/turntable/" not in job} == SUMMARIES
    assert on_gpu(planned) == {"extract plain/turntable/1", "extract _untrained-plain/turntable/1"}


def test_changing_a_tap_reruns_that_models_features_even_without_snakemakes_memory(study):
    shutil.rmtree(study.folder / ".snakemake")
    study.config["models"]["vlm"]["taps"].append("projector")
    planned = study.planned()
    assert on_gpu(planned) == VLM_EXTRACTIONS | {"steer vlm/photos/1"}
    assert {job for job in planned if "vlm" not in job} == SUMMARIES


def test_changing_a_checkpoint_reruns_what_reads_the_changed_weights(study, tmp_path):
    other = build("onevision", tmp_path / "other", seed=1)
    shutil.copyfile(other / LANGUAGE_SHARD, study.folder / "vlm" / LANGUAGE_SHARD)
    planned = study.planned()
    assert on_gpu(planned) == (VLM_EXTRACTIONS | VLM_ANSWERS) - {"extract _untrained-vlm/photos/1"}
    assert {job for job in planned if "vlm" not in job} == SUMMARIES


def test_remaking_the_frames_costs_no_gpu_job_and_hides_no_stale_one(study):
    study.forget("embeddings/_pixels/NA/4.*")
    study.config["probe"]["cv"] = 3
    planned = study.planned()
    assert {"stimuli _pixels/NA/4", "probe plain/NA/4"} <= planned
    assert not [job for job in on_gpu(planned) if "NA" in job]


def test_reordering_the_config_touching_files_or_keeping_notes_runs_no_model(study):
    def reverse(value):
        if isinstance(value, dict):
            return {key: reverse(item) for key, item in reversed(value.items())}
        return value[::-1] if isinstance(value, list) else value

    study.config = reverse(study.config)
    for name in ("notes.txt", "trainer_state.json"):
        (study.folder / "vlm" / name).write_text("{}")
    for path in [*study.folder.glob("photos/*"), *study.folder.glob("plain/*")]:
        path.touch()
    assert study.planned() == set()
    for path in study.results.glob("embeddings/*/*/*.h5"):
        path.touch()
    assert study.planned() <= SUMMARIES
    study.config["models"]["vlm"]["batch_size"] = 2
    study.config["device"] = "cuda"
    assert study.planned() == SUMMARIES


@pytest.mark.slow
def test_pulling_a_commit_costs_no_gpu_job_unless_it_raises_a_version(finished, study, tmp_path):
    ignored = shutil.ignore_patterns(".*", "results", "studies", "data")
    clone = shutil.copytree(ROOT, tmp_path / "clone", symlinks=True, ignore=ignored)
    for pattern in ("scripts/*.py", "workflow/envs/*", "src/orientprobe/models/*.py"):
        for path in clone.glob(pattern):
            path.write_text(path.read_text() + "# changed\n")
    rules, specs = clone / "workflow/rules/models.smk", clone / "src/orientprobe/checkpoints/setup.py"
    rules.write_text(rules.read_text().replace("2>&1", " 2>&1"))
    specs.write_text(specs.read_text().replace("    images: int = 1\n", "    images: int = 1\n    new: int = 3\n"))
    pulled = {"cwd": clone, "env": {"PYTHONPATH": str(clone / "src")}}
    before = study.model_files()
    assert "rule extract:" in study.run("tables", **pulled)
    assert (study.model_files(), study.tables()) == (before, finished.tables())
    specs = clone / "src/orientprobe/stages/ask/spec.py"
    specs.write_text(specs.read_text() + "Ask.version += 1\n")
    assert study.planned(**pulled) == {"ask vlm/photos/1"} | SUMMARIES


@pytest.mark.slow
def test_a_failed_edit_costs_nothing_once_it_is_reverted(finished, study):
    before, model = study.model_files(), study.config["models"]["vlm"]
    study.config["models"]["vlm"] = model | {"prompt": "Mistyped", "taps": [*model["taps"], "projector"]}
    study.config["device"] = "cuda"
    output = study.run("--until", "ask", "begin_study", ok=False, env={"CUDA_VISIBLE_DEVICES": ""})
    assert "given a GPU and cannot use it" in output
    assert not (study.results / "report.html").exists()  # it would pass for this config's
    assert not (study.results / "answers/vlm/photos/1.jsonl").exists()

    study.config = Workflow(finished.folder).config
    assert study.planned() == SUMMARIES
    study.run("tables")
    assert (study.tables(), study.model_files()) == (finished.tables(), before)
    assert (study.results / "answers/vlm/photos/1.jsonl").exists()


def test_deleted_embeddings_are_made_again_only_for_a_job_that_needs_them(study):
    shutil.rmtree(study.results / "embeddings")
    assert study.planned() <= SUMMARIES
    assert study.planned("--forceall") <= SUMMARIES
    study.config["models"]["new"] = {"checkpoint": "plain", "sets": ["lines_bg"], "untrained": False, "images": 2}
    study.config["compare_with_paper"] = True
    assert study.planned() == {"extract new/lines_bg/1", "probe new/lines_bg/1"} | SUMMARIES
    study.run("tables")
    assert set(study.table("probes").model) == {"new", "plain", "vlm"}


@pytest.mark.slow
def test_a_removed_model_leaves_the_report_at_once_and_the_disk_on_request(study):
    whole, before = dict(study.config["models"]), study.model_files()
    del study.config["models"]["vlm"]
    study.run()
    assert not [name for name, text in study.tables().items() if "vlm" in text]
    assert "vlm<" not in (study.results / "report.html").read_text()
    assert not list(study.results.glob("figures/*/*vlm*"))
    assert study.model_files() == before

    shutil.rmtree(study.folder / ".snakemake")
    reduced, study.config["models"] = study.config["models"], whole
    assert study.planned("tables") == {"begin_study", "tables"}

    study.config["models"] = reduced
    for options, typed in ((["-n", "--yes"], "y"), ([], ""), ([], "no")):
        assert "results/answers/vlm/photos/1." in study.clean(*options, typed=typed)
        assert study.model_files() == before
    study.clean(typed="y")
    assert set(study.model_files()) == {path for path in before if "vlm" not in path.parts[-3]}
    assert study.planned() == set()


def stored_dtype(study):
    with h5py.File(study.results / "embeddings/plain/NA/1.h5") as file:
        return file.attrs["dtype"]


def another_native_dtype(study, folder):
    (folder / "nvidia-smi").write_text(f"#!/bin/sh\necho {7.0 if stored_dtype(study) == 'bfloat16' else 9.0}\n")
    (folder / "nvidia-smi").chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


@pytest.mark.slow
def test_the_first_results_fix_the_dtype(study, tmp_path):
    dtype, elsewhere = stored_dtype(study), another_native_dtype(study, tmp_path)
    study.config["models"]["new"] = {"checkpoint": "plain", "sets": ["lines_bg"], "untrained": False, "images": 2}
    assert f"Models run on GPUs, in {dtype}." in study.run("-n", env=elsewhere)
    assert on_gpu(study.planned(env=elsewhere)) == {"extract new/lines_bg/1"}
    shutil.rmtree(study.results)
    del study.config["models"]["vlm"]
    assert f"in {dtype}." not in study.run("-n", env=elsewhere)


@pytest.mark.slow
def test_weights_that_left_the_cache_are_fetched_only_for_a_job_that_needs_them(checkpoint, tmp_path):
    cached, commit = tmp_path / "hub/models--org--model", "a" * 40
    snapshot = shutil.copytree(checkpoint("vit"), cached / "snapshots" / commit)
    model = {"checkpoint": "org/model", "revision": commit, "untrained": False}
    study = Workflow(tmp_path / "study", {"models": {"m": model}, "sets": {"cat": CAT | {"substitution": False}}})
    offline = {"env": {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}}
    study.run("tables", **offline)
    (snapshot / "model.safetensors").unlink()
    assert study.planned("tables", **offline) <= {"tables"}
    study.config["sets"]["dog"] = study.config["sets"]["cat"] | {"image": "sample:coffee"}
    planned = study.planned("tables", **offline)
    assert ("download" in planned, on_gpu(planned)) == (True, {"extract m/dog/1"})
    del study.config["sets"]["dog"]
    study.forget("embeddings/*/*/*")
    assert study.planned("tables", **offline) <= SUMMARIES
    assert "download" in study.planned("results/embeddings/m/cat/1.h5", **offline)


@pytest.mark.slow
def test_memory_requests_cover_the_peaks(checkpoint, tmp_path):
    Image.new("RGBA", (12_000, 9_000), (9, 9, 9, 99)).save(tmp_path / "huge.png", compress_level=1)
    model = {"checkpoint": str(checkpoint("vit")), "untrained": False, "taps": ["vision.*"]}
    study = Workflow(tmp_path, {"models": {"m": model}, "sets": {"huge": CAT | {"image": "huge.png"}}})
    target = "results/embeddings/_pixels/huge/1.h5"
    requested = int(re.search(r"rule stimuli:\n(?:.*\n)*?.*mem_mb=(\d+)", study.run("-n", target))[1])
    measure = "import resource as r, subprocess as s, sys; s.check_call(sys.argv[1:]); print(r.getrusage(-1).ru_maxrss)"
    study.run("plan")  # which reads the picture too
    output = subprocess.run(
        [sys.executable, "-c", measure, *study.command(target)], cwd=ROOT, capture_output=True, check=True
    )
    assert (tmp_path / target).exists()
    assert 500 < int(output.stdout.split()[-1]) / 1000 < requested


def test_a_forced_extraction_does_not_hide_that_the_tables_are_outdated(study):
    study.config["probe"]["shuffles"] = 21
    assert study.planned("--forcerun", "extract") >= {"probe plain/NA/4", *SUMMARIES}


@pytest.mark.parametrize(
    ("lost", "jobs"),
    [(["report.html"], {"report"}), (["tables/*", "work/probe/plain/NA/*"], {"probe plain/NA/4", "tables", "report"})],
)
def test_a_finished_job_that_starts_again_hides_no_later_one(study, lost, jobs):
    study.forget(*lost)
    assert study.planned("report", "--forcerun", "extract") >= jobs


def test_losing_the_working_files_costs_no_extraction_and_no_answer(study):
    shutil.rmtree(study.results / "work")
    study.forget("tables/*")
    assert on_gpu(study.planned()) == {"steer vlm/photos/1"}


def test_clean_spares_the_last_runs_files_and_all_that_we_did_not_write(study):
    ours = next(study.results.glob("embeddings/plain/NA/4.*.h5"))
    for name in (f"4.{'a' * 20}.h5", f"{ours.stem}.backup.h5", f"notes.{'b' * 20}.txt", f".mine.{'c' * 20}.partial"):
        shutil.copyfile(ours, ours.with_name(name))
        os.utime(ours.with_name(name), (0, 0))
    shutil.copytree(study.results / "embeddings/vlm", study.results / "embeddings/vlm-backup")
    for name in ("work/specs/mine", f"work/specs/{'d' * 20}", f"logs/{'e' * 20}.log", "records/mine.txt"):
        (study.results / name).parent.mkdir(exist_ok=True)
        (study.results / name).write_text("mine")
    before = study.contents()
    study.config = {"models": {"other": {"checkpoint": "plain"}}, "sets": {"cat": CAT}}
    study.clean("--yes")
    assert not before.items() - study.contents().items()


@pytest.mark.slow
def test_renaming_a_model_or_a_set_does_no_model_work_again(finished, study, tmp_path):
    before, config = set(study.model_files().values()), yaml.safe_dump(study.config, sort_keys=False)
    study.config = yaml.safe_load(config.replace("  vlm:\n", "  talker:\n").replace("lines_bg", "turned_lines"))
    assert not on_gpu(study.planned(env=another_native_dtype(study, tmp_path)))
    study.run("tables")
    assert set(study.model_files().values()) == before
    for name in ("probes", "answers", "steering", "transfer", "sets"):
        found = study.table(name).replace({"talker": "vlm", "turned_lines": "lines_bg"})
        assert sorted(found.to_csv(index=False).splitlines()) == sorted(
            finished.table(name).to_csv(index=False).splitlines()
        )
    study.clean("--yes")
    assert set(study.model_files().values()) == before
    assert not list(study.results.glob("*/vlm/*/*"))
    assert study.planned() == {"report"}


@pytest.mark.slow
def test_two_names_for_one_model_do_its_work_once(study):
    study.config["sets"]["new"] = CAT | {"substitution": False}
    for name in ("first", "second"):
        study.config["models"][name] = {"checkpoint": "plain", "sets": ["new"], "untrained": False}
    assert re.search(r"^total +\d+ +20 ", study.run("-n"), re.MULTILINE)  # frames
    study.run("tables")
    first, second = (study.results / f"embeddings/{name}/new/1.h5" for name in ("first", "second"))
    assert first.samefile(second)
    assert study.listed("tables") == []


def test_a_finished_job_that_is_started_again_asks_for_no_gpu_and_loads_no_torch(study):
    listing = study.run("-n", "--forcerun", "ask", "--profile", ROOT / "slurm", "--config", "device=cuda")
    assert "gpu=0" in (job := re.search(r"rule ask:\n(.*\n)*?.*resources: .*", listing)[0])
    assert "slurm_partition" not in job
    imported = study.run("--forcerun", "ask", "--until", "ask", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "rule ask:" in imported
    assert not re.search(r"\| +(torch|transformers|cv2|matplotlib)$", imported, re.MULTILINE)
