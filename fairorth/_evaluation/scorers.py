"""Scorers for searches and cross-validation."""

import traceback
from dataclasses import dataclass, fields
from typing import Any

from sklearn.utils.metadata_routing import MetadataRequest

from fairorth._input.sample import Given
from fairorth._inspect.observing import Observations, observe
from fairorth._inspect.responses import representation_of
from fairorth._measures.leakage import probe_leakage
from fairorth._measures.probes import choose_probes
from fairorth._messages import listing, warn
from fairorth._model import Model
from fairorth._parameters import CONSTRAINTS, RULES, check, draw_seed, options
from fairorth.exceptions import FairnessWarning


class Scorer:
    """A scorer that finds the attribute. It is an object, since functions get no metadata."""

    intersections: bool | None = None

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
        given = Given(X, y, sensitive_features, sample_weight, person_ids)
        observed = observe(
            estimator, given, control_features=control_features, intersections=self.intersections
        )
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
    pair it with accuracy. Under a balanced output or a score, search `leakage_budget`: a search
    over the paper's λ and γ picks noise there, and is warned of once.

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
        _warn_of_a_futile_search(observed.model)
        found = probe_leakage(seen, observed.groups, grouped, self.probes, seed=seed)
        return getattr(found, self.metric)

    def __repr__(self) -> str:
        values = ((f.name, getattr(self, f.name), f.default) for f in fields(self))
        changed = [f"{name}={value!r}" for name, value, default in values if value != default]
        return f"make_leakage_scorer({', '.join(changed)})" if changed else "leakage_score"


def _warn_of_a_futile_search(model: Model | None) -> None:
    """Say so if a search varies the weights of the losses, though balancing sets the leakage."""
    if model is None or getattr(model.output, "budget", 1) >= 1:
        return
    varied = {name.rpartition("__")[-1] for name in _varied_in_a_new_search()}
    weights = sorted(name for name in varied if name.startswith(("lambda_", "gamma_")))
    if weights and "leakage_budget" not in varied:
        warn(
            f'Search leakage_budget instead of {listing(weights)}, or set output="sample". With '
            f"output={model.output.name!r}, balancing sets the leakage whatever those weights "
            "are, so the candidates differ by chance and the winner is noise.",
            FairnessWarning,
        )


def _varied_in_a_new_search() -> list[str]:
    """Return the parameters that a search varies, if the caller is its very first scoring.

    scikit-learn tells a scorer nothing about the search, so this reads its frames. If they ever
    look different, only a hint is lost. A worker process sees just its own candidate.
    """
    known: dict[str, Any] = {}
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__", "").startswith("sklearn.model_selection."):
            known = {**frame.f_locals, **known}  # the innermost search counts
    candidate, n_candidates = known.get("candidate_progress") or (0, 1)
    split, _ = known.get("split_progress") or (0, 1)
    is_first = candidate == split == 0 and "test_scores" not in known  # training rows come next
    if n_candidates < 2 or not is_first:
        return []
    candidates = known.get("candidate_params") or [known.get("parameters") or {}, {}]
    names = {name for parameters in candidates for name in parameters}
    return [name for name in names if len({repr(one.get(name)) for one in candidates}) > 1]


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
