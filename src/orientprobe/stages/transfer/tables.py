"""A probe's errors on other sets, against the label and against the foreground's angle."""

from collections.abc import Iterator

import numpy as np

from orientprobe.core.angles import wrap
from orientprobe.jobs.analysis import tap_for
from orientprobe.jobs.case import CaseResults, Row, StageTables
from orientprobe.stages.transfer.spec import Transfers

_PAIR = "model scale tap source train test"


def _mae(predicted: np.ndarray, true: np.ndarray, period: float = 360) -> float:
    return np.abs(wrap(predicted - true, period)).mean()


COLUMNS = {
    "transfer": f"{_PAIR} n_test mae mae_foreground mae_period mae_pixels mae_foreground_pixels "
    "mae_untrained mae_foreground_untrained split pooling",
    "transfer_predictions": f"{_PAIR} angle predicted foreground_angle foreground_predicted photo",
}


def rows(case: CaseResults) -> Iterator[Row]:
    place, found = case.place, case.by_role("transfer", Transfers)
    if not found:
        return
    periods = found["trained"].periods
    for tap, tests in found["trained"].by_tap.items():
        for test, trained in tests.items():
            where = {**place, "tap": tap, "source": "trained", "train": place["set"], "test": test}
            scores: dict[str, float] = {"n_test": len(trained.angle)}
            if period := min(filter(None, [periods[place["set"]], periods[test]]), default=None):
                scores["mae_period"] = _mae(trained.period_predicted, trained.angle, period)
            for role, result in found.items():
                if each := result.by_tap[tap_for(role, tap)].get(test):
                    suffix = "" if role == "trained" else f"_{role}"
                    scores[f"mae{suffix}"] = _mae(each.predicted, each.angle)
                    scores[f"mae_foreground{suffix}"] = _mae(each.foreground_predicted, each.foreground_angle)
            yield "transfer", {**where, **scores, **found["trained"].model_dump(include={"split", "pooling"})}
            yield "transfer_predictions", {**where, **dict(trained)}


TABLES = StageTables(COLUMNS, rows)
