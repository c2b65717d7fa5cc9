import time

from orientprobe.core import progress
from tests.helpers import CAT, Workflow


def test_a_long_wait_says_how_far_it_is_and_a_short_one_nothing(monkeypatch, capsys):
    with progress.waiting("Quick"):
        assert list(progress.counted("ab", "letters", 2)) == ["a", "b"]
    monkeypatch.setattr(progress, "FIRST_SECONDS", 0.01)
    monkeypatch.setattr(progress, "EVERY_SECONDS", 0.01)
    shown = ""
    with progress.waiting("Slow"):
        for letter in progress.counted("ab", "letters", 2):
            while letter == "b" and "1 of 2 letters" not in shown:
                time.sleep(0.01)
                shown += capsys.readouterr().err
    assert shown.startswith("Slow: ")
    assert "Quick" not in shown


def test_a_large_dry_run_is_short_and_a_verbose_one_whole(tmp_path):
    sets = {f"s{number}": CAT | {"angles": {"start": number, "stop": 180, "step": 20}} for number in range(40)}
    study = Workflow(tmp_path, {"models": {"m": {"checkpoint": "org/m"}}, "sets": sets})
    listing = study.run("-n")
    assert len(listing.splitlines()) < 350
    assert "Only 20 jobs are listed" in listing
    assert "Plan of the work" in listing
    assert study.run("-n", "--verbose").count("rule extract:") == 80
