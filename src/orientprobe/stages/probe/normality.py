"""Are the errors normal? (The paper's section 4.1.)"""

from functools import cache

import numpy as np


@cache
def _null_statistics(count: int) -> np.ndarray:
    """K-S statistics of normal samples against their own fitted normal. They depend on the size alone."""
    from scipy import stats

    sample = np.arange(count, dtype=float)
    return stats.goodness_of_fit(stats.norm, sample, statistic="ks", rng=0).null_distribution


def normality(errors: np.ndarray) -> dict[str, float]:
    """The paper's K-S test, whose p-value ignores that the normal was fitted, and Lilliefors', which does not."""
    from scipy import stats  # here, since planning imports this file and would wait half a second

    if len(errors) < 4 or not np.ptp(errors):
        return dict.fromkeys(("ks", "ks_p", "lilliefors_p"), np.nan)
    paper = stats.kstest(errors, stats.norm(errors.mean(), errors.std()).cdf)
    statistic = stats.kstest(errors, stats.norm(errors.mean(), errors.std(ddof=1)).cdf).statistic
    null = _null_statistics(len(errors))
    lilliefors = (np.sum(null >= statistic) + 1) / (len(null) + 1)
    return {"ks": paper.statistic, "ks_p": paper.pvalue, "lilliefors_p": lilliefors}
