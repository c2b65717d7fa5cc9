"""The rows of a number or a category, which are only ever tested on held-out photos."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from orientprobe.jobs.case import Row
from orientprobe.probing.columns import Span
from orientprobe.probing.fitted import Fitted
from orientprobe.probing.splits import Numbering
from orientprobe.probing.targets import Number
from orientprobe.stages.probe.readouts import r_squared
from orientprobe.stages.probe.scoring import Outcome, Tested, scored_rows


def target_rows(
    where: Mapping[str, str], span: Span, sources: Mapping[str, Sequence[Fitted]], numbering: Numbering, seed: int
) -> Iterator[Row]:
    """`sources` has the folds of the photo split."""
    target, trained = span.target, sources["trained"]
    row = np.concatenate([each.fold.test for each in trained])

    def outcome(predicted: np.ndarray, **summary: float) -> Outcome:
        if isinstance(target, Number):
            summary["r2"] = r_squared(target.encode(predicted), target.encode(target.labels[row]))
        return Outcome(target.errors(predicted, row), predicted, summary)

    outcomes = {
        source: outcome(
            np.concatenate([each.labels(span) for each in folds]),
            alpha=np.median([each.alphas[span.own.start] for each in folds]),
        )
        for source, folds in sources.items()
    }
    shuffled = (np.abs(target.errors(each.shuffled_labels(span), each.fold.test)).mean(axis=0) for each in trained)
    outcomes["shuffled"] = Outcome(np.concatenate(list(shuffled)))
    outcomes["nearest"] = outcome(target.labels[np.concatenate([each.most_alike for each in trained])])
    photo = numbering.photo[row]
    described = {
        "fold": np.concatenate([np.full(len(each.fold.test), each.fold.number) for each in trained]),
        "photo": numbering.photo_names.astype(object)[photo],
        "group": numbering.group_names.astype(object)[photo],
    }
    n_train = round(np.mean([len(each.fold.train) for each in trained]))
    tested = Tested(target, "photo", row, numbering.group[row], target.chance_errors()[row], n_train, described)
    return scored_rows(where, tested, outcomes, seed)
