"""The usual gaps between groups as scorers, negated so that 0 is best."""

import numpy as np
from sklearn.base import is_regressor

from fairorth._decisions import is_among
from fairorth._evaluation.scorers import Scorer
from fairorth._inspect.observing import Observations
from fairorth._inspect.responses import predict
from fairorth._measures.pairs import comparable, small_groups
from fairorth._messages import listing, warn
from fairorth._stats.means import averages
from fairorth.exceptions import FairnessWarning

__all__ = ["demographic_parity_score", "equalized_odds_score"]


class _GapScorer(Scorer):
    """The largest gap between groups in how often a class is predicted, within each stratum."""

    def __init__(self, name: str, constraint: str, doc: str) -> None:
        self.name, self.constraint, self.__doc__ = name, constraint, doc

    def _unfairness(self, observed: Observations) -> float:
        estimator = observed.estimator
        if not hasattr(estimator, "predict") or is_regressor(estimator):
            raise ValueError(
                f"{self.name} needs a classifier, or a pipeline that ends in one. For this "
                f"{type(estimator).__name__} use leakage_score."
            )
        selections = []
        for classes in predict(observed, targets=[]):
            selections += [is_among(classes, [label]) for label in classes.labels or []]
        grouped, gaps = observed.grouped(self.constraint), []
        for rows in grouped:
            for part, groups, _ in comparable(rows):
                if len(part.rows):  # or else the two groups share no stratum
                    gaps += [np.ptp(averages(part, one[part.rows])[groups]) for one in selections]
        if not gaps:
            raise ValueError(
                "No stratum holds two groups, so none can be compared. Pass more rows."
            )
        small = small_groups(grouped)
        if small:
            warn(f"Too small to compare well: {listing(small, quote=False)}.", FairnessWarning)
        return float(max(gaps))

    def __repr__(self) -> str:
        return self.name


_USAGE = """

    It is called like `leakage_score` and finds the attribute, the weights and the controls in the
    same way. Without controls it agrees with fairlearn's metric; with them the gap is pooled over
    their strata. Any labels work; of several classes or targets the worst one counts.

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
