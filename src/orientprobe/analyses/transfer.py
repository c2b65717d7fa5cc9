"""One set's probe, tested on other sets (the paper's background study)."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import numpy as np

from orientprobe.analyses.base import Analysis, Row, Source, Sources, open_stored, paper_split, tap_for
from orientprobe.angles import wrap
from orientprobe.config import Probe, Study, main_taps
from orientprobe.costs import analysis_cost
from orientprobe.errors import StudyError
from orientprobe.probing.splits import random_fold, random_test_rows, unseen_rows
from orientprobe.probing.transfer import Transfer, Transferred
from orientprobe.specs import Role, Stored
from orientprobe.storage.embeddings import Embeddings
from orientprobe.storage.results import Result

_PAIR = "model scale tap source train test"


class Transfers(Result):
    by_tap: dict[str, dict[str, Transferred]]  # and by the set tested on
    periods: dict[str, int | None]


class TransferAnalysis(Analysis):
    rule = "transfer"
    result = Transfers
    tables = {
        "transfer": f"{_PAIR} n_test mae mae_foreground mae_period mae_pixels mae_foreground_pixels "
        "mae_untrained mae_foreground_untrained",
        "transfer_predictions": f"{_PAIR} angle predicted foreground_angle foreground_predicted",
    }
    settings: Probe
    tests: list[Stored]
    periods: dict[str, int | None]  # of each set's pattern

    @property
    def inputs(self) -> list[Stored]:
        return [self.features, *self.tests]

    @classmethod
    def plan(cls, source: Source, sources: Sources, config: Study) -> Self | None:
        place = source.place
        named = sorted(
            {test for pair in config.transfer if pair.train == place.set for test in pair.test} - {place.set}
        )
        # A control is left out where it was not computed, or where its frames differ in size.
        tests = [sources[each] for name in named if (each := place.but(set=name)) in sources]
        if place.role == "pixels":
            tests = [test for test in tests if test.shapes == source.shapes]
        if place.turned_back or not tests:
            return None
        for test in tests if place.role == "trained" else ():
            _check_pair(source, test, config.probe)
        return cls(
            features=source.stored,
            settings=paper_split(config.probe),
            tests=[test.stored for test in tests],
            periods={each.place.set: each.recipe.period for each in (source, *tests)},
            cost=analysis_cost(source.recipe.frames, source.main_widths, 3 + len(tests), held_bytes=120),
        )

    def run(self, embeddings: Embeddings, results: Path) -> Transfers:
        labels = embeddings.labels
        by_tap: dict[str, dict[str, Transferred]] = {}
        fold = random_fold(labels.angle, labels.photo, self.settings)
        for tap in main_taps(embeddings.features):
            transfer = Transfer(embeddings.features[tap], labels, fold, self.periods[self.features.place.set])
            by_set = by_tap[tap] = {}
            for stored in self.inputs:
                with open_stored(stored, results) as test:
                    _check_same_model(embeddings, test)
                    by_set[stored.place.set] = transfer.test(test.features[tap], test.labels)
        return Transfers(by_tap=by_tap, periods=self.periods)

    @classmethod
    def rows(cls, place: Mapping[str, str], found: Mapping[Role, Transfers], seed: int) -> Iterator[Row]:
        def mae(predicted: np.ndarray, true: np.ndarray, period: float = 360) -> float:
            return np.abs(wrap(predicted - true, period)).mean()

        periods = found["trained"].periods
        for tap, tests in found["trained"].by_tap.items():
            for test, trained in tests.items():
                where = {**place, "tap": tap, "source": "trained", "train": place["set"], "test": test}
                scores: dict[str, float] = {"n_test": len(trained.angle)}
                if period := min(filter(None, [periods[place["set"]], periods[test]]), default=None):
                    scores["mae_period"] = mae(trained.period_predicted, trained.angle, period)
                for role, result in found.items():
                    if each := result.by_tap[tap_for(role, tap)].get(test):
                        suffix = "" if role == "trained" else f"_{role}"
                        scores[f"mae{suffix}"] = mae(each.predicted, each.angle)
                        scores[f"mae_foreground{suffix}"] = mae(each.foreground_predicted, each.foreground_angle)
                yield "transfer", {**where, **scores}
                yield "transfer_predictions", {**where, **dict(trained)}


def _check_pair(train: Source, test: Source, settings: Probe) -> None:
    names = train.place.set, test.place.set
    for tap in main_taps(train.shapes) if test.shapes else ():
        first, second = (" × ".join(map(str, each.shapes[tap])) for each in (train, test))
        if first != second:
            raise StudyError(
                f"transfer: {train.place.model}'s features at '{tap}' have the shape {first} on {names[0]} and "
                f"{second} on {names[1]}, since the frames' sizes are {train.recipe.size} and {test.recipe.size}. "
                "Give both sets one 'size'."
            )
    angle = train.recipe.labels().angle
    if not len(unseen_rows(np.delete(angle, random_test_rows(angle, settings)), test.recipe.labels().angle)):
        raise StudyError(f"transfer: {names[0]} trains on every angle of {names[1]}. Give both the same 'angles'.")


def _check_same_model(train: Embeddings, test: Embeddings) -> None:
    """One seed need not give one twin under another version of torch or transformers."""
    samples = [json.loads(each.attributes["twin_sample"]) for each in (train, test) if "twin_sample" in each.attributes]
    if len(samples) == 2 and not np.allclose(samples[0], samples[1], rtol=0.02):
        raise StudyError(
            f"{train.file.filename} and {test.file.filename} come from different untrained twins, which different "
            "versions of torch or transformers drew. Delete the older file, and run again."
        )
