"""`evaluate` on numbers and categories."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import accuracy_score, balanced_accuracy_score, mean_absolute_error, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from orientprobe import evaluate
from orientprobe.core.errors import StudyError
from orientprobe.probing import columns, dual, primal


def objects(count, seed=0, width=12, signal=0.6):
    """Four views of each. The height is the object's, and the facing the view's."""
    random, photo = np.random.default_rng(seed), np.arange(4 * count) // 4
    height = random.standard_normal(count)[photo]
    facing = random.choice(3, len(photo), p=[0.6, 0.3, 0.1])
    code = np.c_[height, np.eye(3)[facing]] @ random.standard_normal((4, width))
    features = signal * code + random.standard_normal((count, width))[photo] + random.standard_normal(code.shape)
    return features, photo, 1.7e9 + 50 * height, np.array(["left", "right", "up"])[facing]


def trained(table, target):
    return table[(table.source == "trained") & (table.target == target)]


@pytest.mark.parametrize("count", [30, 300])  # one for each solver
def test_predictions_and_scores_are_scikit_learns(count, monkeypatch):
    for module in (columns, dual, primal):
        monkeypatch.setattr(module, "ALPHAS", np.array([30.0]))
    features, photo, height, facing = objects(count)
    found = evaluate(features, photos=photo, numbers={"height": height}, categories={"facing": facing})
    for target, labels, model in (("height", height, Ridge(30)), ("facing", facing, RidgeClassifier(30))):
        rows, score = trained(found.predictions, target), trained(found.probes, target).iloc[0]
        for _, fold in rows.groupby("fold"):
            tested = np.isin(photo, fold.photo.astype(int))
            expected = make_pipeline(StandardScaler(), model).fit(features[~tested], labels[~tested])
            assert fold.label.tolist() == labels[tested].tolist()
            close = {"abs": 0.01, "rel": 0} if target == "height" else {}
            assert fold.predicted.tolist() == pytest.approx(expected.predict(features[tested]).tolist(), **close)
        pair = rows.label.tolist(), rows.predicted.tolist()
        if target == "height":
            assert (score.mae, score.r2) == pytest.approx((mean_absolute_error(*pair), r2_score(*pair)))
            assert score.chance == pytest.approx(np.abs(height - np.median(height)).mean())
        else:
            assert score.accuracy == pytest.approx(accuracy_score(*pair))
            assert score.balanced_accuracy == pytest.approx(balanced_accuracy_score(*pair))
            assert score.chance == pytest.approx(np.mean(facing == "left"))
            assert score.ci_low < score.accuracy < score.ci_high


@pytest.mark.parametrize("count", [15, 300])
def test_a_target_scores_the_same_alone_and_among_others(count):
    features, photo, height, facing = objects(count)
    angle, controls = np.random.default_rng(1).uniform(0, 360, len(photo)), {"pixels": features[:, :2]}
    given = {"angles": angle, "numbers": height, "categories": facing}
    together = evaluate(features, photos=photo, controls=controls, **given)
    assert "accuracy of category" in repr(together)
    for (argument, labels), target in zip(given.items(), ("angle", "number", "category"), strict=True):
        alone = evaluate(features, photos=photo, controls=controls, **{argument: labels})
        for name in ("probes", "comparisons"):
            among = getattr(together, name).query(f"target == {target!r}").reset_index(drop=True)
            pd.testing.assert_frame_equal(among, getattr(alone, name), check_dtype=False, atol=1e-3)


def verdicts(runs, signal, count=30):
    """Against chance, for a number and two classes that are constant within a photo, and for rare classes."""
    found = []
    for seed in range(runs):
        features, photo, height, facing = objects(count, seed, signal=signal)
        rare = np.arange(len(photo)) % 40 == seed % 40
        categories = {"facing": facing, "tall": height > np.median(height), "rare": rare}
        result = evaluate(features, photos=photo, numbers=height, categories=categories, probe={"shuffles": 20})
        found.append(result.comparisons.query("control == 'chance'").set_index("target").verdict == "better")
    return pd.DataFrame(found).mean()


def test_noise_is_seldom_called_better_than_chance_and_a_signal_is():
    assert verdicts(60, signal=0).max() <= 0.05
    assert verdicts(5, signal=3)[["number", "facing", "tall"]].min() == 1


FEATURES, PHOTO, HEIGHT, FACING = objects(12)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "nothing to predict"),
        ({"numbers": FACING}, "Give classes as 'categories='"),
        ({"numbers": {"h": np.r_[np.nan, HEIGHT[1:]]}}, r"numbers\['h'\] holds NaN"),
        ({"numbers": 0 * HEIGHT}, "the same for every frame"),
        ({"numbers": np.c_[HEIGHT, HEIGHT]}, "dict of such columns"),
        ({"numbers": HEIGHT, "unit": "degrees"}, "unit is for angles"),
        ({"numbers": HEIGHT[1:], "categories": FACING}, "Give one a frame"),
        ({"categories": FEATURES[:, 0]}, "Give a measurement as 'numbers='"),
        ({"categories": [None, *FACING[1:]]}, "missing values"),
        ({"categories": ["", *FACING[1:]]}, "missing values"),
        ({"categories": ["left ", *FACING[1:]]}, "Spell them alike"),
        ({"categories": {"a": FACING}, "numbers": {"a": HEIGHT}}, "Two targets are named 'a'"),
        ({"categories": FACING, "photos": None}, r"photos=range\(rows\)"),
        ({"categories": FACING, "angles": 7.5 * np.arange(48), "photos": None}, "photos that the probe never saw"),
    ],
)
def test_labels_that_cannot_be_scored_are_refused_with_the_fix(given, message):
    with pytest.raises(StudyError, match=message):
        evaluate(FEATURES, **{"photos": PHOTO} | given)
