"""Snakemake's own features, with rules and Snakefiles that a user writes."""

import re
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.helpers import CAT, ROOT, Workflow

INCLUDE = 'from orientprobe.cli import PIPELINE\ninclude: PIPELINE / "Snakefile"\n'
MINE = """
rule mine:
    input: "results/answers/vlm/photos/1.jsonl"
    output: "mine.txt"
    params: word="%s"
    shell: "(echo {params.word}; cat {input}) > {output}; test {params.word} != fail"
"""
MODULE = """
from orientprobe.cli import PIPELINE
configfile: "study.yaml"
module probes:
    snakefile: PIPELINE / "Snakefile"
    config: config | {"seed": 5}
    prefix: "inner"
use rule * from probes as probes_*
rule all:
    default_target: True
    input: rules.probes_all.input, "inner/results/embeddings/m/cat/1.h5"
"""


def with_snakefile(study, text):
    (study.folder / "Snakefile").write_text(text)
    study.options = ["--snakefile", study.folder / "Snakefile"]


def test_a_users_rule_reruns_as_snakemake_would_have_it(study):
    mine, answers = study.folder / "mine.txt", study.results / "answers/vlm/photos/1.jsonl"
    for word in ("first", "second"):
        with_snakefile(study, INCLUDE + MINE % word)
        study.run("mine")
        assert mine.read_text() == f"{word}\n{answers.read_text()}"
    assert study.planned("mine") == set()
    with_snakefile(study, INCLUDE + MINE % "fail")
    study.run("mine", ok=False)
    assert not mine.exists()


@pytest.mark.slow
def test_a_users_rule_follows_the_config_there_and_back(study):
    with_snakefile(study, INCLUDE + MINE % "x")
    study.config["models"]["vlm"]["max_new_tokens"] = 2
    assert study.planned("mine") == {"ask vlm/photos/1", "link_answers", "mine"}
    study.run("mine")
    assert '"max_new_tokens": 2' in (study.folder / "mine.txt").read_text()
    study.config["models"]["vlm"]["max_new_tokens"] = 4
    study.run("tables")
    study.run("mine")
    assert '"max_new_tokens": 4' in (study.folder / "mine.txt").read_text()


@pytest.mark.slow
def test_a_users_output_that_a_kill_left_half_written_is_made_again(study):
    # Snakemake marks a job as started only after it starts.
    marked = "timeout 60 sh -c 'until grep -rqs . .snakemake/incomplete; do sleep 0.1; done'"
    killer = f'rule mine:\n    output: "mine.txt"\n    shell: "echo half > {{output}}; {marked}; kill -9 $PPID"\n'
    with_snakefile(study, INCLUDE + killer)
    study.run("mine", ok=False)
    study.run("--unlock")
    assert study.planned("mine") == {"mine"}


@pytest.mark.parametrize(("device", "partition"), [("cpu", None), ("auto", "gpu")])
def test_resources_on_a_cluster(study, device, partition):
    study.config |= {"device": device}
    study.config["models"]["vlm"]["max_new_tokens"] = 8000

    def ask_job(*options):
        listing = study.run("-n", "--profile", ROOT / "slurm", *options)
        return re.search(r"rule ask:\n(.*\n)*?.*resources: .*", listing)[0]

    job = ask_job()
    assert re.findall(r"slurm_partition=(\w+)", job) == ([partition] if partition else [])
    assert f"gpu={int(device != 'cpu')}" in job
    assert "threads: 8" in job or device == "cpu"  # whatever this machine has
    job = ask_job("--set-resources", "ask:mem_mb=12345", "ask:slurm_partition=big")
    assert "mem_mb=12345" in job
    assert "slurm_partition=big" in job


def test_snakemakes_views_of_a_finished_study(finished):
    graph = finished.run("--rulegraph")
    assert all(f'"{rule}"' in graph for rule in ("extract", "ask", "steer", "stimuli", "probe", "tables"))
    assert re.search(r"embeddings/vlm/photos/1\.\w+\.h5\t.*\textract\t.*no update", finished.run("--summary"))
    assert finished.planned("--rerun-triggers", "mtime") == set()


@pytest.mark.parametrize("options", [["-F"], ["-F", "--until", "extract"], ["--forcerun", "ask"], ["-F", "-q"]])
def test_the_plan_counts_the_jobs_that_will_run(finished, options):
    output = finished.run("-n", *options)
    planned = int(re.search(r"^total +(\d+) +\d+ +\d", output, re.MULTILINE)[1])
    assert planned == len(finished.listed(*(option for option in options if option != "-q"))) > 0


def test_the_plan_target_runs_nothing(study):
    study.config["sets"]["new"] = CAT
    study.config["models"]["plain"]["sets"].append("new")
    assert re.search(r"^plain +3 +20 ", study.run("plan"), re.MULTILINE)
    assert not (study.results / "embeddings/plain/new").exists()


def test_a_configfile_directive(study):
    shutil.move(study.folder / "study.yaml", study.folder / "mine.yaml")
    (study.folder / "Snakefile").write_text('configfile: "mine.yaml"\n' + INCLUDE)

    def dry_run():
        command = [sys.executable, "-m", "snakemake", "-n", "all"]
        return subprocess.run(command, cwd=study.folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    assert "Nothing to be done" in dry_run().stdout
    (study.folder / "mine.yaml").write_text(yaml.safe_dump(study.config) + "seed: 0\nseed: 0\n")
    assert "mine.yaml: the key 'seed' stands on lines" in dry_run().stdout


@pytest.mark.slow
def test_as_a_module_with_a_prefix(checkpoint, tmp_path):
    model = {"checkpoint": str(checkpoint("vit")), "untrained": False}
    study = Workflow(tmp_path, {"models": {"m": model}, "sets": {"cat": CAT | {"substitution": False}}})
    with_snakefile(study, MODULE)
    study.run("--cores", "2")
    assert "and 5 for all else" in (tmp_path / "inner/results/report.html").read_text()
    assert not study.results.exists()
    assert study.planned() == set()


@pytest.mark.slow
def test_check_reports_each_model_and_later_plans_use_its_rates(study):
    study.forget("work/probe/*/*/*", "embeddings/*/*/*", "tables/*")
    assert "Times assume" in study.run("-n")
    assert re.search(r"^vlm +cpu \(.*\) +\w+ +[\d.]+ [MG]B +[\d,.]+ +[\d,]+ ", study.run("check"), re.MULTILINE)
    assert "The times of plain, vlm use rates measured on cpu" in study.run("-n")
    del study.config["models"]["vlm"]
    study.config["device"] = "cuda"
    assert "plain: This job was given a GPU" in study.run("check", ok=False, env={"CUDA_VISIBLE_DEVICES": ""})


@pytest.mark.slow
def test_the_manuals_new_stage_works_and_tracing_can_be_removed(study, tmp_path):
    ignored = shutil.ignore_patterns(".*", "results", "studies", "data")
    clone = shutil.copytree(ROOT, tmp_path / "clone", symlinks=True, ignore=ignored)
    *modules, rule = re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)
    (stage := clone / "src/orientprobe/stages/spread").mkdir()
    for name, code in zip(("__init__", "spec", "tables", "report"), ["", *modules], strict=True):
        (stage / f"{name}.py").write_text(code)
    rules = clone / "workflow/rules/analysis.smk"
    rules.write_text(f"{rules.read_text()}\n\n{rule}")
    shutil.rmtree(clone / "src/orientprobe/stages/trace")
    before = study.model_files()
    study.run(cwd=clone, env={"PYTHONPATH": str(clone / "src")})
    assert study.table("spread").query("model == 'plain' and source == 'trained'").varying.eq(16 * 16).all()
    assert "How many features vary?" in (study.results / "report.html").read_text()
    assert study.model_files() == before


def test_the_papers_grid_takes_half_as_many_submissions_as_it_has_jobs(tmp_path):
    study = Workflow(tmp_path, yaml.safe_load((ROOT / "config/paper.yaml").read_text()))
    listing = study.run(
        "-n", "--verbose", "--profile", ROOT / "slurm", env={"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    )
    alone = re.findall(r"^rule (?!download|begin_study|all)", listing, re.MULTILINE)
    assert 192 < len(alone) + listing.count("Group job ") < 643 / 2
    planned = {row[0]: row for row in map(str.split, listing.splitlines()) if len(row) > 8}
    assert planned["llava15"][1:3] == planned["llava16"][1:3]  # alike but for weights that are not yet known
    assert float(planned["onevision"][5]) < 6  # GB, of 22 for whole rows
