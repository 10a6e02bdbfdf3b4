"""One figure for the gaps between groups in each of many classes."""

import numpy as np
from scipy.special import ndtri

from fairorth._stats.means import UNDEFINED, Estimate, Rates

_DRAWS = 2000


def root_mean_square_gap(classes: list[Rates], among: np.ndarray, confidence: float) -> Estimate:
    """Return the root mean square, over the classes, of the widest gap `among` some groups.

    It is a seminorm of the rates, so it errs by at most its own value for their errors. The range
    reaches as far as a quantile of that, under normal errors as wide as Wilson's longer side. So
    it allows for the noise, which inflates the figure. A class with one group takes no part.
    """
    rng, z, gaps, noise = np.random.default_rng(0), ndtri((1 + confidence) / 2), [], 0.0
    for rates in classes:
        values, low, high = rates.limits(confidence).of(among & ~np.isnan(rates.values))
        if len(values) > 1:
            errors = np.maximum(values - low, high - values) / z
            gaps.append(np.ptp(values))
            noise += np.ptp(rng.normal(0, errors, (_DRAWS, len(errors))), axis=1) ** 2
    if not gaps:
        return UNDEFINED
    value = float(np.sqrt(np.mean(np.square(gaps))))
    reach = float(np.sqrt(np.quantile(noise, confidence) / len(gaps)))
    return Estimate(value, max(value - reach, 0), min(value + reach, 1))
