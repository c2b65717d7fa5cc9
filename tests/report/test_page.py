"""The report of a study with every section, in Chromium, and its LaTeX in pdflatex."""

import shutil
import subprocess
from urllib.parse import unquote

import pytest
from playwright.sync_api import sync_playwright

from orientprobe.config.file import load_study
from orientprobe.report.contents import ShownTables
from orientprobe.study.report import all_sections
from orientprobe.study.tables import TABLE_COLUMNS
from tests.helpers import Workflow, once
from tests.small_study import HOSTILE

CHOOSER = "50% & <b>$x_1$ #2 ~^\\ [é] ×"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PRINTED_WIDTH = 965  # px between the margins of a Letter page on its side. A4 is wider


def installed(program):
    return shutil.which(program) or pytest.skip(f"needs {program}, which .ci/run installs")


@pytest.fixture(scope="session")
def whole(finished, chosen, tmp_path_factory):
    """The two small studies in one folder, so that no model runs again."""

    def make(folder):
        shutil.copytree(finished.folder, folder, symlinks=True, ignore=shutil.ignore_patterns("first-plan.txt"))
        shutil.copytree(chosen.folder, folder / "chosen", ignore=shutil.ignore_patterns("results", ".snakemake"))
        for store in chosen.results.rglob("_store"):
            shutil.copytree(store, folder / store.relative_to(chosen.folder), dirs_exist_ok=True)
        study = Workflow(folder)
        model = {"checkpoint": "chosen/vlm", "sets": ["turns"], "display_name": CHOOSER}
        turns = {"image": "chosen/photos.csv", "targets": {"class": "category"}}
        study.config["models"]["chooser"] = chosen.config["models"]["vlm"] | model
        study.config["sets"]["turns"] = chosen.config["sets"]["turns"] | turns
        study.config |= {key: chosen.config[key] for key in ("questions", "tracing", "repair")}
        return study

    return once(tmp_path_factory, "whole", make)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=installed("chromium"), args=OFFLINE)


@pytest.fixture
def page(browser, whole):
    page, errors = browser.new_page(viewport={"width": 1440, "height": 900}), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((whole.results / "report.html").as_uri())
    yield page
    page.close()
    assert errors == []


def shown(page, selector):
    return page.evaluate(
        """found => [...document.querySelectorAll(found)]
        .filter(each => each.checkVisibility()).map(each => each.innerText)""",
        selector,
    )


def sticks_out(page):
    return page.evaluate(
        """[...document.querySelectorAll("td, th, figure, p, li, pre")]
        .filter(each => each.getBoundingClientRect().right > innerWidth + 1).map(each => each.innerText)"""
    )


def test_it_has_every_section(whole, page):
    config = load_study([whole.folder / "study.yaml"])
    sections = all_sections(ShownTables(whole.results / "tables", TABLE_COLUMNS, config), config)
    assert [each.key for each in sections if not page.locator(f"section#{each.key}").is_visible()] == []


def test_the_first_screen_says_what_was_tested(page):
    assert page.locator(".tested").bounding_box()["y"] < 300
    opening = shown(page, ".tested")[0]
    for fact in (
        f"{CHOOSER}: vlm. It saw turns.",
        "turns: 50 photos, in 200 frames",
        "Turn, clockwise?",
        f"“{HOSTILE}”",
    ):
        assert fact in opening
    assert {"tap", "pooling", "answer.N", "the paper"} <= set(shown(page, "dt"))
    assert "null" not in page.locator("pre").text_content()


def test_every_file_is_a_link(whole, page):
    links = {unquote(each) for each in page.evaluate("[...document.links].map(each => each.getAttribute('href'))")}
    files = {each for each in links if not each.startswith("#")}
    assert [each for each in files if not (whole.results / each).is_file()] == []
    made = (path for pattern in ("latex/*.tex", "figures/*/*") for path in whole.results.glob(pattern))
    assert {str(path.relative_to(whole.results)) for path in made} < files


@pytest.mark.parametrize(
    ("choice", "own", "others"),
    [
        ({"model": "plain"}, "turntable", ["vlm", "turns", "50%"]),
        ({"model": CHOOSER}, "turns", ["plain", "turntable", "lines_bg"]),
        ({"set": "turntable"}, "plain", ["vlm", "turns", "50%", "lines_bg:"]),
        ({"model": "vlm", "set": "turntable"}, "No results here are about vlm on turntable", ["plain", "50%"]),
    ],
)
def test_narrowed(page, choice, own, others):
    for menu, name in choice.items():
        page.select_option(f"#{menu}", name)
    assert own in shown(page, "main")[0]
    text = " ".join(shown(page, ".tested b, tr, figcaption") + shown(page, "#findings p[data-about]"))
    assert [name for name in others if name in text] == []
    assert page.evaluate(
        """[...document.querySelectorAll("a[href^='#']")]
        .every(link => document.querySelector(link.hash).checkVisibility())"""
    )
    assert all(len(each.split("\n")) > 1 for each in shown(page, "section"))
    assert shown(page, "#findings > .table")[0].strip()  # its rows, or why it has none


def test_the_choice_is_kept_in_the_address(page):
    whole_page = shown(page, "main")
    page.select_option("#model", CHOOSER)
    narrowed = shown(page, "main")
    page.select_option("#model", "plain")
    page.click("nav a[href='#probes']")
    page.go_back()
    page.go_back()
    for _ in ("after Back", "after a reload"):
        assert (page.input_value("#model"), shown(page, "main")) == (CHOOSER, narrowed)
        page.reload()
    page.go_back()
    assert (page.input_value("#model"), shown(page, "main")) == ("", whole_page)


def test_a_long_table_says_so_and_keeps_the_focus(page):
    table = page.locator("#depth .table")
    count = table.locator("tbody tr").count()
    assert len(shown(page, "#depth tbody tr")) == 12 < count
    table.get_by_role("button", name=f"Show all {count} rows").press("Enter")
    assert len(shown(page, "#depth tbody tr")) == count
    assert page.evaluate("document.activeElement.sectionRowIndex") == 12


@pytest.mark.parametrize("width", [360, 800, 1440])
def test_nothing_is_out_of_sight(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.reload()
    assert sticks_out(page) == []
    for link in page.locator("main a:visible").all()[:60:-12]:
        link.focus()
        assert link.evaluate(
            """link => { const box = link.getClientRects()[0];
            return document.elementFromPoint(box.x + 2, box.y + box.height / 2) === link }"""
        )


def test_print_loses_nothing(page, tmp_path):
    page.set_viewport_size({"width": PRINTED_WIDTH, "height": 700})
    page.emulate_media(media="print")
    assert sticks_out(page) == []
    for part in ("tr", "img"):
        assert len(shown(page, part)) == page.locator(part).count()
    page.pdf(path=tmp_path / "report.pdf", prefer_css_page_size=True)
    assert (tmp_path / "report.pdf").read_bytes().count(b"/Subtype /Image") >= len(
        set(page.evaluate("[...document.images].map(each => each.src)"))
    )


def test_the_latex_compiles(whole, tmp_path):
    tables = sorted(shutil.copytree(whole.results / "latex", tmp_path / "latex").glob("*.tex"))
    names = [path.stem for path in tables]
    assert set(names) == {"repairs", "choices", "held_out_photos", "papers_split", "targets", "answers", "transfer"}
    body = "\n\n".join(rf"\input{{latex/{name}}}" for name in names)
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    command = [installed("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "paper"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
