"""Scorers for searches and cross-validation."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, cast

import joblib
import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from fairorth._data.comparisons import Comparisons, GroupedRows
from fairorth._data.partition import Partition
from fairorth._data.sample import Given
from fairorth._data.table import read_table
from fairorth._data.target import Target, favourable_classes
from fairorth._utils.messages import listing, note, reporting
from fairorth._utils.parameters import CONSTRAINTS, RULES, check, draw_seed, options
from fairorth.exceptions import FairnessWarning
from fairorth.metrics._leakage import probe_leakage
from fairorth.metrics._locate import (
    Located,
    kind_of,
    locate,
    names_of,
    require_model,
    transformers_in,
)
from fairorth.metrics._observing import NO_ATTRIBUTE, Observations, observe
from fairorth.metrics._pairs import note_of_small_groups
from fairorth.metrics._probes import choose_probes
from fairorth.metrics._responses import ask, classes_of, predict, representation_of

_METADATA = ("sensitive_features", "sample_weight", "person_ids", "control_features")
# For each table, the candidates and folds that were last scored without an attribute.
_scored: dict[Any, set[tuple[str, str]]] = {}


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
        return 0.0 - self._measure(estimator, given)

    def _measure(self, estimator: Any, given: Given) -> float:
        return self._unfairness(observe(estimator, given, intersections=self.intersections))

    def _unfairness(self, observed: Observations) -> float:
        raise NotImplementedError

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask for all that may accompany the rows, when metadata routing is on."""
        request = MetadataRequest(owner=type(self).__name__)
        for name in _METADATA:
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

    A search never hands a scorer the attribute from ``fair__sensitive_features=``. Without one for
    its rows, this returns minus the transformer's own held-out `leakage_`, and warns at the first
    fold that the rows were not measured.

    Parameters
    ----------
    estimator : fitted estimator
        A fair transformer, or a pipeline or search that holds one. Features that bypass the
        transformer count too. Without one, whatever the last step sees is measured.
    X : data frame, array or sparse matrix
        Rows as the estimator takes them.
    y : array-like, default=None
        Class labels; needed, in every row, unless the constraint is demographic parity.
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

    def _measure(self, estimator: Any, given: Given) -> float:
        if given.sensitive_features is not None or not _was_told_the_groups(estimator):
            return super()._measure(estimator, given)
        located = cast(Located, locate(estimator, given.X))
        reason = self._why_not_its_own(located, given)
        if reason:
            raise ValueError(
                f"{NO_ATTRIBUTE} The transformer's own leakage_ cannot stand in, since {reason}."
            )
        if _begins_a_search(estimator, located, given.X):
            note(
                "leakage_score got no attribute for its rows, so it did not measure them. It "
                "returns minus the transformer's own leakage_, which fit estimated on held-out "
                "folds of its training rows. To measure the rows, set sensitive_columns= on the "
                "transformer, or pass sensitive_features= (in a search, with metadata routing).",
                FairnessWarning,
            )
        return cast(Any, located.transformer).leakage_

    def _why_not_its_own(self, located: Located, given: Given) -> str | None:
        if located.bypassed_by:
            return f"{listing(located.bypassed_by)} can bypass the transformer"
        if getattr(located.transformer, "leakage_", None) is None:
            return "this fit has none"
        if given.control_features is not None:
            return "it cannot follow the control_features that were passed"
        model = located.model
        fitted = {
            "probes": "auto",
            "metric": "leakage",
            "constraint": model.provenance.constraint,
            "pos_label": model.provenance.pos_label,
            "intersections": cast(Partition, model.reader.grouping).intersections,
        }
        asked = {name: getattr(self, name) for name in fitted}
        others = [f"{k}={v!r}" for k, v in asked.items() if v is not None and v != fitted[k]]
        return f"the scorer asks for {listing(others, quote=False)}" if others else None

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


def _was_told_the_groups(estimator: Any) -> bool:
    """Tell whether its transformer was fitted with an attribute that no column of X holds."""
    if not transformers_in(estimator):
        return False
    reader = require_model(estimator, "leakage_score").reader
    return reader.grouping is not None and not reader.sensitive_positions


def _begins_a_search(estimator: Any, located: Located, X: Any) -> bool:
    """Tell a search's first fold from its others, which scikit-learn does not do for a scorer.

    All folds split one table, and each candidate meets each fold once. So a search begins with a
    table of other columns or another length, or with a meeting that has taken place before.
    """
    table = (joblib.hash(names_of(X)), located.model.provenance.n_rows + len(read_table(located.X)))
    meeting, earlier = (repr(estimator), joblib.hash(X)), _scored.get(table, set())
    begins = not earlier or meeting in earlier
    _scored[table] = {meeting} if begins else earlier | {meeting}
    return begins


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


@dataclass(repr=False, eq=False)
class _GapScorer(Scorer):
    """Minus the largest gap between two groups in how often a class is predicted.

    For `demographic_parity_score` that is the gap in selection rate, and y is not needed. For
    `equalized_odds_score` it is the gap in true or false positive rate, and y must have no gaps.

    It is called like `leakage_score` and finds the attribute, the weights and the controls in the
    same way. For two classes the figure is fairlearn's, whatever their labels, except that a group
    has no rate in a class of which it has no rows. With controls the gap is pooled over their
    strata, and of several classes or targets the worst one counts.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from fairorth.metrics import demographic_parity_score, equalized_odds_score
    >>> X, y, sex = [[0]] * 400, ["no", "yes"] * 200, ["f"] * 200 + ["m"] * 200
    >>> model = DummyClassifier().fit(X, y)
    >>> demographic_parity_score(model, X, sensitive_features=sex)
    0.0
    >>> equalized_odds_score(model, X, y, sensitive_features=sex)
    0.0
    """

    __module__ = "fairorth.metrics"  # the path that saved searches refer to

    constraint: str

    def _unfairness(self, observed: Observations) -> float:
        estimator = observed.estimator
        if not hasattr(estimator, "predict") or kind_of(estimator) == "regressor":
            raise ValueError(
                f"{self} needs a classifier, or a pipeline that ends in one. For this "
                f"{type(estimator).__name__} use leakage_score."
            )
        predicted = predict(observed, targets=[])
        selections = [made.among([label]) for made in predicted for label in made.labels or []]
        gaps = (
            np.nanmax(np.ptp(compared.rates(selected), axis=1))
            for compared in _comparable(observed.grouped(self.constraint))
            for selected in selections
        )
        return float(max(gaps))

    def __repr__(self) -> str:
        return f"{self.constraint}_score"


demographic_parity_score = _GapScorer("demographic_parity")
equalized_odds_score = _GapScorer("equalized_odds")


def _comparable(grouped: list[GroupedRows]) -> list[Comparisons]:
    """Pair the groups wherever two meet, and name those that are small."""
    comparable = [one for one in map(Comparisons.among, grouped) if one.possible.any()]
    if not comparable:
        raise ValueError("No stratum holds two groups, so none can be compared. Pass more rows.")
    note_of_small_groups(grouped)
    return comparable


@dataclass
class FairlearnScorer(Scorer):
    """The scorer that `make_fairlearn_scorer` returns."""

    __module__ = "fairorth.metrics"  # the path that saved searches refer to

    metric: Callable[..., float]
    greater_is_better: bool
    response_method: str
    pos_label: Any
    kwargs: dict[str, Any]

    def _unfairness(self, observed: Observations) -> float:
        if observed.sample.strata:
            raise ValueError(
                f"A fairlearn metric cannot pool the strata of {observed.sample.strata.name!r}, "
                "which are the controls here. Use demographic_parity_score, equalized_odds_score "
                "or leakage_score, which do."
            )
        truth, made = self._outcomes(observed)
        grouped = [one.rows for one in _comparable(observed.grouped("demographic_parity"))]
        is_weighted = observed.given.sample_weight is not None

        def measure(rows: GroupedRows, y: np.ndarray, answers: np.ndarray) -> float:
            weights = {"sample_weight": rows.weights} if is_weighted else {}
            arguments = {"sensitive_features": rows.groups} | weights | self.kwargs
            return float(self.metric(y[rows.rows], answers[rows.rows], **arguments))

        # What a metric ignores shows in that two random inputs give the same figure.
        noise, known = np.random.default_rng(0).random((2, len(made))), observed.sample.target.known
        if not known.all() and _vary([measure(grouped[0], 1 * (y < 0.5), made) for y in noise]):
            raise ValueError(
                f"{self.metric!r} reads y, which is missing in {np.sum(~known):,} rows, and the "
                "rest may not stand for them. Use a metric of selection rates, or pass only the "
                "labelled rows to measure among those."
            )
        # A metric of selections counts the exact 1s, and would find any numbers fair.
        if made.dtype.kind == "f" and not _vary([measure(grouped[0], truth, one) for one in noise]):
            raise ValueError(
                f"{self.metric!r} is for classes, and blind to predicted numbers. "
                'Score a classifier with response_method="predict", or use a metric for '
                "numbers, such as mean_absolute_error_group_max."
            )
        values = np.array([measure(rows, truth, made) for rows in grouped])
        if np.isnan(values).any():
            note(
                "The metric is NaN on these rows, as a ratio is if nobody is selected.",
                FairnessWarning,
            )
        return float(np.max(-values if self.greater_is_better else values))

    def _outcomes(self, observed: Observations) -> tuple[np.ndarray, np.ndarray]:
        """Return y and the answers. Classes become 0 and 1, which is all that fairlearn reads."""
        truth, pos_label = observed.sample.target, self.pos_label
        if truth.labels is None:
            if pos_label is not None or self.response_method != "predict":
                raise ValueError(
                    "pos_label and response_method are for classes, but y is a quantity. Leave "
                    f"them out; got {pos_label!r} and {self.response_method!r}."
                )
            return truth.values, predict(observed)[0].values
        pos_label = observed.pos_label if pos_label is None else pos_label
        (made,), classes = predict(observed), classes_of(observed)
        if made.labels is None:
            raise ValueError("y holds classes, but the model predicts numbers. Pass a classifier.")
        favourable = favourable_classes(made.labels, pos_label)
        answers = made.among(favourable).astype(int)
        if self.response_method == "predict_proba":
            columns = Target(np.arange(len(classes)), classes).among(favourable)
            answers = ask(observed, "predict_proba")[:, columns].sum(axis=1, dtype=float)
        return truth.among(favourable).astype(int), answers


def _vary(figures: list[float]) -> bool:
    return len(np.unique(figures)) > 1  # which takes NaNs as equal


def make_fairlearn_scorer(
    metric: Callable[..., float],
    *,
    greater_is_better: bool = False,
    response_method: str = "predict",
    pos_label: Any = None,
    **kwargs: Any,
) -> FairlearnScorer:
    """Turn a fairlearn metric into a scorer that finds the attribute as `leakage_score` does.

    The metric gets the favourable class as 1 and the others as 0, so any labels work. It also gets
    the weights, and only the rows whose group is known. Of several attributes and their
    intersections, the worst one counts. Controls are refused, since fairlearn cannot pool strata.
    So is a y with gaps, unless the metric does not read it.

    Parameters
    ----------
    metric : callable
        One that is called as ``metric(y_true, y_pred, sensitive_features=...)`` and returns a
        number, such as `equal_opportunity_difference` or one from `make_derived_metric`.
    greater_is_better : bool, default=False
        Set it for a ratio or a `..._group_min`. Otherwise the score is minus the metric.
    response_method : {"predict", "predict_proba"}, default="predict"
        What the metric gets as `y_pred`. `roc_auc_score_group_min` and `log_loss_group_max` need
        "predict_proba", which gives the chance of the favourable class.
    pos_label : label or list of labels, default=None
        The favourable class; None follows the transformer's. One of them must name it, unless the
        classes are no and yes in some spelling, such as 0 and 1.
    **kwargs
        Passed on to `metric`, such as ``method="to_overall"``.

    Returns
    -------
    callable
        It is called like `leakage_score`, and always needs y; higher is fairer.

    Examples
    --------
    >>> from fairlearn.metrics import demographic_parity_ratio
    >>> from sklearn.linear_model import LogisticRegression
    >>> from fairorth.metrics import make_fairlearn_scorer
    >>> X, y = [[0], [1], [1], [1]] * 100, ["no", "yes", "yes", "yes"] * 100
    >>> scorer = make_fairlearn_scorer(demographic_parity_ratio, greater_is_better=True)
    >>> scorer(LogisticRegression().fit(X, y), X, y, sensitive_features=["f", "f", "m", "m"] * 100)
    0.5
    """
    scorer = FairlearnScorer(metric, greater_is_better, response_method, pos_label, kwargs)
    own = {
        "greater_is_better": RULES["intersections"],
        "response_method": options("predict", "predict_proba"),
    }
    check(vars(scorer), RULES | own)
    per_row = [name for name in _METADATA if name in kwargs]
    if per_row:
        raise ValueError(
            f"{listing(per_row)} differs from fold to fold, so it cannot be fixed here. Pass it to "
            "the scorer, or in a search to fit, with metadata routing on."
        )
    try:
        inspect.signature(metric).bind("y_true", "y_pred", sensitive_features=None, **kwargs)
    except TypeError as error:
        raise ValueError(
            f"metric must take y_true, y_pred, sensitive_features= and the other keywords, but for "
            f"{metric!r}: {error}. A metric of one group, such as selection_rate, needs "
            "fairlearn.metrics.make_derived_metric first."
        ) from None
    return scorer
