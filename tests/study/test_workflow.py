"""The real workflow, from config to report."""

import csv
import html
import re
import shutil
import zipfile

import h5py
import numpy as np
import pytest
import yaml

from orientprobe.config.file import load_study
from orientprobe.core.angles import wrap
from orientprobe.report.contents import ShownTables, with_display_names
from orientprobe.stages.choose import tables as choice_tables
from orientprobe.stages.repair import tables as repair_tables
from orientprobe.storage.answers import read_answers
from orientprobe.storage.tables import read_table, write_tables
from orientprobe.study.report import all_findings, all_sections
from orientprobe.study.tables import TABLE_COLUMNS
from tests.checkpoints import IMAGE_TEXT
from tests.helpers import CAT, ROOT, Workflow
from tests.probing.test_probe import papers_recipe
from tests.small_study import HOSTILE, HOSTILE_PHOTO

KEYS = ["model", "set", "scale", "tap", "pooling", "source", "split"]


def shown_tables(study):
    return ShownTables(study.results / "tables", TABLE_COLUMNS, load_study([study.folder / "study.yaml"]))


def test_every_table_and_kind_of_figure_comes_out(finished):
    of_choices = {*choice_tables.COLUMNS, *repair_tables.COLUMNS, "trace"}
    assert {name for name in TABLE_COLUMNS if finished.table(name).empty} == {"reading_map", "missing", *of_choices}
    kinds = {path.parent.name for path in finished.results.glob("figures/*/*.svg")}
    assert kinds == {
        *[
            "overview",
            "stimuli",
            "probes",
            "errors",
            "arcs",
            "substitution",
            "answers",
            "scales",
            "depth",
            "steering",
            "background",
            "photos",
        ]
    }
    page = (finished.results / "report.html").read_text()
    assert not re.search(r'(src|href)="(?!data:|#|tables/|figures/|latex/)', page)
    for fact in ("torch", "42 for the splits", finished.table("provenance").revision[0], "cpu (", "max_new_tokens: 4"):
        assert fact in page
    assert finished.table("sets").set_index("set").ambiguous_frames.to_dict() == {
        "NA": 0,
        "lines_bg": 20,
        "photos": 0,
        "turntable": 0,
    }


def test_every_figure_is_a_pdf_at_a_columns_width_too(finished):
    for path in finished.results.glob("figures/*/*.svg"):
        content = path.with_suffix(".pdf").read_bytes()
        assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", content)[1]) == pytest.approx(3.4 * 72)
        assert b"/Type3" not in content


def test_the_tables_agree_with_scikit_learn_and_each_other(finished):
    predictions, probes = finished.table("predictions"), finished.table("probes").set_index(KEYS).sort_index()
    for source, folder, tap in (
        ("trained", "plain", "encoder"),
        ("untrained", "_untrained-plain", "encoder"),
        ("pixels", "_pixels", "pixels"),
    ):
        rows = predictions.query(f"set == 'turntable' and split == 'random' and source == '{source}'")
        with h5py.File(finished.results / f"embeddings/{folder}/turntable/1.h5") as file:
            angles = file["angle"][:]
            expected = papers_recipe(file[f"features/{tap}"][:], angles, np.searchsorted(angles, rows.angle))
        assert np.abs(wrap(rows.predicted - expected)).max() < 0.01
    np.testing.assert_allclose(
        predictions.error.abs().groupby([predictions[key] for key in KEYS]).mean(), probes.mae, rtol=1e-5
    )
    held_out = probes.reset_index().query("split == 'photo'")
    assert set(held_out.source) == {"trained", "untrained", "pixels", "shuffled", "nearest"}
    assert set(held_out.pooling) == {"flat", "mean"}
    assert predictions.query("split == 'photo'").groupby("photo").fold.nunique().eq(1).all()


def test_the_plan_foretells_the_disk(finished):
    total = re.search(
        r"^total +(\d+) +([\d,]+) +0 MB +([\d.]+) MB", (finished.folder / "first-plan.txt").read_text(), re.MULTILINE
    )
    written = sum(path.stat().st_size for path in finished.results.glob("embeddings/_store/*.h5"))
    assert float(total[3]) * 1e6 == pytest.approx(written, rel=0.1)


def test_text_stays_text(finished, tmp_path):
    assert read_answers(finished.results / "answers/vlm/photos/1.jsonl")[0].prompt == HOSTILE
    assert finished.table("prompts").set_index("stage").prompt.to_dict() == dict.fromkeys(
        ("extract", "ask"), f"'{HOSTILE}"
    )
    page = (finished.results / "report.html").read_text()
    assert "<script>alert" not in page
    assert "<script>alert" in html.unescape(page)
    assert f"'{HOSTILE_PHOTO}" in set(finished.table("predictions").photo)
    assert not [*finished.folder.rglob("injected"), *ROOT.glob("injected")]
    texts = np.array(["=A1", " @x", "-2+3", "a\tb\n=c", '"q', "-30"])
    write_tables(tmp_path, {"t": "text error"}, [("t", {"text": texts, "error": -1.5})])
    with (tmp_path / "t.tsv").open() as file:
        cells = list(csv.reader(file, delimiter="\t"))[1:]
    assert cells == [[text, "-1.5"] for text in ("'=A1", "' @x", "'-2+3", "a b =c", '"q', "-30")]


def test_nothing_stored_is_pickled(finished):
    suffixes = {path.suffix for path in finished.results.rglob("*") if path.is_file()}
    assert suffixes == {
        ".h5",
        ".json",
        ".jsonl",
        ".tsv",
        ".svg",
        ".pdf",
        ".tex",
        ".txt",
        ".html",
        ".log",
        ".sqlite",
        "",
    }


def test_findings_claim_orientation_only_from_held_out_photos(finished):
    tables = dict(shown_tables(finished))
    tables["comparisons"] = tables["comparisons"].assign(difference=-30.0, ci_low=-30.1)
    assert [each.section for each in all_findings(tables) if "orientation" in each.text] == ["photos"]


def test_snakemakes_own_report_holds_the_figures(finished, tmp_path):
    finished.run("--report", tmp_path / "report.zip")
    names = zipfile.ZipFile(tmp_path / "report.zip").namelist()
    assert {"overview.svg", "probes.tsv"} <= {name.rpartition("/")[2] for name in names}


@pytest.mark.slow
def test_every_family_runs_through_the_workflow(checkpoint, tmp_path):
    names = [name for name in IMAGE_TEXT if name not in ("onevision", "smolvlm")]  # those run in other studies
    models = {name: {"checkpoint": str(checkpoint(name)), "ask": "none", "untrained": False} for name in names}
    study = Workflow(
        tmp_path, {"models": models, "sets": {"cat": CAT | {"substitution": False}}, "probe": {"arcs": []}}
    )
    study.run("tables")
    trained = study.table("probes").query("source == 'trained'")
    assert sorted(trained.model) == sorted(names)
    assert (trained.mae < trained.chance).all()


@pytest.mark.slow
def test_the_smallest_study_reaches_its_report(checkpoint, tmp_path):
    model = {"checkpoint": str(checkpoint("vit")), "untrained": False, "taps": ["vision.1"]}
    study = Workflow(tmp_path, {"models": {"m": model}, "sets": {"cat": CAT | {"angles": {"stop": 5}}}})
    study.run()
    assert study.table("probes").n_test.eq(1).all()
    assert set(study.table("comparisons").verdict) == {"untested"}
    assert study.table("probes").chance.min() > 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sets": {"cat": CAT | {"krop": 9}}}, "sets.cat: unknown key 'krop'"),
        (
            {"sets": {"cat": CAT | {"image": ["a.png", "b.png"]}}},
            r"2 picture\(s\) are missing:\n  a.png: named by sets.cat\n  b.png",
        ),
        ({"models": {"m": {"checkpoint": "./absent"}}}, "models.m.checkpoint: there is no folder"),
    ],
)
@pytest.mark.parametrize("options", [[], ["-n"]])
def test_a_refusal_has_no_traceback_and_runs_nothing(tmp_path, change, message, options):
    output = Workflow(tmp_path, {"models": {"m": {"checkpoint": "org/m"}}, "sets": {"cat": CAT}} | change).run(
        *options, ok=False
    )
    assert re.search(message, output)
    assert "Traceback" not in output
    assert not (tmp_path / "results/embeddings").exists()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("config", "smolvlm"),
        ("tour", "siglip"),
        ("paper_open", "llava16"),
        ("repair", "smolvlm500"),
        ("rotbench", "your own upright photos"),
        ("paper", "9 picture(s) are missing"),
        ("photos", "444 more in data/images"),
    ],
)
def test_shipped_configs_plan_offline(tmp_path, name, expected):
    study = Workflow(tmp_path, yaml.safe_load((ROOT / f"config/{name}.yaml").read_text()))
    shutil.copyfile(ROOT / "config/photos.txt", tmp_path / "photos.txt")
    output = study.run("-n", "--profile", ROOT / "slurm", "-q", env={"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)})
    assert expected in output
    assert "GPU-hours" in output
    assert "?" not in output


def test_the_papers_grid_covers_its_published_figures():
    study = load_study([ROOT / "config/paper.yaml"])
    assert sum(getattr(each, "background", [""])[0].startswith("pattern:") for each in study.sets.values()) == 36
    pairs = {(pair.train, test) for pair in study.transfer for test in (pair.train, *pair.test)}
    published = read_table(ROOT / "src/orientprobe/report/published.tsv").dropna(subset="set")
    for row in published.itertuples():
        assert row.set in study.sets_of(row.model)
        assert float(row.scale) in getattr(study.sets[row.set], "scales", [1])
        assert row.table != "transfer" or (row.set, row.test) in pairs


def test_published_figures_stand_beside_ours_under_a_display_name(finished):
    config = load_study([ROOT / "config/paper.yaml"])
    config.models["onevision"].display_name = "LLaVA OV"
    names = {"model": {"vlm": "onevision"}, "set": {"photos": "dog"}}
    tables = {name: with_display_names(table.replace(names), config) for name, table in shown_tables(finished).items()}
    probes = next(section for section in all_sections(tables, config) if section.key == "probes").tables[0]
    assert probes.dropna(subset="published mae").model.unique().tolist() == ["LLaVA OV"]
