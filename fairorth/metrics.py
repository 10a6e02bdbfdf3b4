"""fairlearn's group metrics as scorers, negated so that 0 is best."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.metrics import demographic_parity_difference
from sklearn.base import is_regressor

from fairorth._input.levels import read_levels
from fairorth._inspect.observations import Observations
from fairorth._measures.scorers import Scorer
from fairorth._messages import listing, warn
from fairorth.exceptions import FairnessWarning

__all__ = ["demographic_parity_score", "equalized_odds_score"]

_ENOUGH_ROWS = 10


class _GapScorer(Scorer):
    """The largest gap between groups in how often a class is predicted, within each stratum."""

    def __init__(self, name: str, constraint: str, doc: str) -> None:
        self.name, self.constraint, self.__doc__ = name, constraint, doc

    def _unfairness(self, observed: Observations) -> float:
        if is_regressor(observed.estimator):
            raise ValueError(f"{self.name} needs a classifier. For a regressor use leakage_score.")
        groups, strata = observed.groups, observed.strata(self.constraint)
        selections, weights = list(_selections(observed.predictions())), observed.sample.weights
        gaps, small = [0.0], []
        for factor in groups.factors:
            codes, sizes = (
                factor.codes,
                strata.group_sizes(factor.codes, len(factor.labels)),
            )
            small += strata.small_groups(sizes, factor.labels, _ENOUGH_ROWS)
            gaps += [
                demographic_parity_difference(
                    *[selected[rows]] * 2,
                    sensitive_features=codes[rows],
                    sample_weight=weights[rows],
                )
                for selected in selections
                for stratum in np.flatnonzero(sizes.any(axis=1))
                for rows in [(strata.of_row == stratum) & (codes >= 0)]
            ]
        if small:
            warn(f"Too small to compare well: {listing(small, quote=False)}.", FairnessWarning)
        return float(max(gaps))

    def __repr__(self) -> str:
        return self.name


def _selections(predictions: Any) -> Iterator[np.ndarray]:
    """Yield 0/1 per predicted class, since fairlearn silently counts only the label 1."""
    for column in predictions.reshape(len(predictions), -1).T:
        levels = read_levels(pd.Series(column), "the predictions")
        for code in range(len(levels.keys) if len(levels.keys) > 2 else 1):
            yield (levels.codes == code).astype(int)


_USAGE = """

    It is called like `leakage_score` and finds the attribute and the weights in the same way. Any
    labels work; of several classes or targets the worst one counts.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from fairorth.metrics import {name}
    >>> X, y, sex = [[0]] * 40, ["no", "yes"] * 20, ["f"] * 20 + ["m"] * 20
    >>> {name}(DummyClassifier().fit(X, y), X, y, sensitive_features=sex)
    0.0
    """

demographic_parity_score = _GapScorer(
    "demographic_parity_score",
    "demographic_parity",
    "Minus the largest gap in selection rate between two groups."
    + _USAGE.format(name="demographic_parity_score"),
)
equalized_odds_score = _GapScorer(
    "equalized_odds_score",
    "equalized_odds",
    "Minus the largest gap in true or false positive rate between two groups."
    + _USAGE.format(name="equalized_odds_score"),
)
