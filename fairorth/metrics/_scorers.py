"""Scorers for searches and cross-validation."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils.metadata_routing import MetadataRequest

from fairorth._data.comparisons import Comparisons
from fairorth._data.sample import Given
from fairorth._utils.findings import note, reporting
from fairorth._utils.messages import listing
from fairorth._utils.parameters import CONSTRAINTS, RULES, check, draw_seed, options
from fairorth.exceptions import FairnessWarning
from fairorth.metrics._leakage import probe_leakage
from fairorth.metrics._observing import Observations, observe
from fairorth.metrics._pairs import small_groups
from fairorth.metrics._probes import choose_probes
from fairorth.metrics._responses import predict, representation_of


class Scorer:
    """A scorer that finds the attribute. It is an object, since functions get no metadata."""

    intersections: bool | None = None

    @reporting()
    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        person_ids: Any = None,
        control_features: Any = None,
    ) -> float:
        given = Given(X, y, sensitive_features, sample_weight, person_ids, control_features)
        observed = observe(estimator, given, intersections=self.intersections)
        return 0.0 - self._unfairness(observed)

    def _unfairness(self, observed: Observations) -> float:
        raise NotImplementedError

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask for all that may accompany the rows, when metadata routing is on."""
        request = MetadataRequest(owner=type(self).__name__)
        for name in ("sensitive_features", "sample_weight", "person_ids", "control_features"):
            request.score.add_request(param=name, alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        # A search calls this private hook on every scorer in a dict when it is given weights.
        return True


@dataclass(repr=False)
class LeakageScorer(Scorer):
    """Minus the leakage of a fitted estimator's representation, so that 0 is best.

    Call it as ``leakage_score(estimator, X, y)``, or pass it as `scoring`, alone or in a dict. It
    follows the transformer's `constraint` and `intersections`. A useless code scores perfectly, so
    pair it with accuracy.

    Parameters
    ----------
    estimator : fitted estimator
        A fair transformer, or a pipeline or search that holds one. Features that bypass the
        transformer count too. Without one, whatever the last step sees is measured.
    X : data frame, array or sparse matrix
        Rows as the estimator takes them.
    y : array-like, default=None
        Class labels; needed unless the constraint is demographic parity.
    sensitive_features, sample_weight, person_ids, control_features : array-like, default=None
        As for :func:`certify`. With controls, the leakage is that within their strata, as in
        :func:`measure_leakage`.

    Returns
    -------
    float

    Examples
    --------
    >>> from fairorth import OrthogonalFairTransformer, leakage_score
    >>> from fairorth.datasets import load_german
    >>> X, y = load_german(return_X_y=True)
    >>> fair = OrthogonalFairTransformer(sensitive_columns="sex", random_state=0)
    >>> -1 <= leakage_score(fair.fit(X[:600], y[:600]), X[600:]) <= 0
    True
    """

    __module__ = "fairorth.metrics"  # the path that saved searches refer to

    probes: Any = "auto"
    metric: str = "leakage"
    constraint: str | None = None
    pos_label: Any = None
    random_state: Any = 0
    intersections: bool | None = None

    def _unfairness(self, observed: Observations) -> float:
        grouped = observed.grouped(self.constraint, self.pos_label)
        seed = draw_seed(self.random_state)
        seen = representation_of(observed)
        found = probe_leakage(seen, observed.groups, grouped, self.probes, seed=seed)
        return getattr(found, self.metric)

    def __repr__(self) -> str:
        values = ((f.name, getattr(self, f.name), f.default) for f in fields(self))
        changed = [f"{name}={value!r}" for name, value, default in values if value != default]
        return f"make_leakage_scorer({', '.join(changed)})" if changed else "leakage_score"


def make_leakage_scorer(
    *,
    probes: Any = "auto",
    metric: str = "leakage",
    constraint: str | None = None,
    pos_label: Any = None,
    intersections: bool | None = None,
    random_state: Any = 0,
) -> LeakageScorer:
    """Make a scorer like `leakage_score`, with other probes or another measure.

    Parameters
    ----------
    probes : "auto", or a list or dict of names and classifiers, default="auto"
        As for :func:`measure_leakage`.
    metric : {"leakage", "auc", "accuracy"}, default="leakage"
        What to negate: the leakage, the best probe's ROC AUC, or its plain accuracy as in the
        paper. Accuracy hides a leak when one group is much larger than the others.
    constraint : str, default=None
        The constraint to measure; None follows the transformer's.
    pos_label : label, default=None
        The positive class for equal opportunity; None follows the transformer's.
    intersections : bool, default=None
        Whether to compare the intersections of several attributes, besides each on its own; None
        follows the transformer's.
    random_state : int, generator or None, default=0
        Seeds the folds and the built-in probes.

    Returns
    -------
    callable
        It is called like `leakage_score`, also with `control_features=`; higher is fairer.

    Examples
    --------
    >>> from fairorth import make_leakage_scorer
    >>> make_leakage_scorer(probes=["network"], metric="accuracy")
    make_leakage_scorer(probes=['network'], metric='accuracy')
    """
    scorer = LeakageScorer(probes, metric, constraint, pos_label, random_state, intersections)
    own = {
        "metric": options("leakage", "auc", "accuracy"),
        "constraint": options(None, *CONSTRAINTS),
        "intersections": options(None) | RULES["intersections"],
    }
    check(vars(scorer), RULES | own)
    choose_probes(probes, n_codes=1, n_rows=1)
    return scorer


leakage_score = LeakageScorer()


class _GapScorer(Scorer):
    """The largest gap between groups in how often a class is predicted, within each stratum."""

    __module__ = "fairorth.metrics"  # the path that saved searches refer to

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
            selections += [classes.among([label]) for label in classes.labels or []]
        grouped, gaps = observed.grouped(self.constraint), []
        for rows in grouped:
            compared = Comparisons.among(rows)
            if compared.possible.any():
                gaps += [np.nanmax(np.ptp(compared.rates(one), axis=1)) for one in selections]
        if not gaps:
            raise ValueError(
                "No stratum holds two groups, so none can be compared. Pass more rows."
            )
        small = small_groups(grouped)
        if small:
            note(f"Too small to compare well: {listing(small, quote=False)}.", FairnessWarning)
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
