"""The estimator that takes a requirement, and returns a model only with a proof."""

from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fairorth._data.drift import Histogram, histograms_of
from fairorth._data.levels import key_of
from fairorth._data.sample import Given, Sample, read_rows
from fairorth._data.table import read_aligned
from fairorth._data.target import favourable_classes
from fairorth._data.verdict import Policy
from fairorth._model.persistence.state import load_state, save_state
from fairorth._postprocessing.proof import Proof
from fairorth._postprocessing.requirement import Requirement
from fairorth._postprocessing.search import (
    chances_of,
    is_reversed,
    read_for_proof,
    search,
    set_aside,
)
from fairorth._preprocessing.base import FIT_METADATA, TRANSFORM_METADATA, BalancingTransformer
from fairorth._utils.messages import collecting, listing, note, plain, reporting
from fairorth._utils.parameters import INNER_SHARE, RULES, SHARE, Rule, check, draw_seed, options
from fairorth.metrics._conditions import trained_elsewhere

_ONE_RATE = {"output": ["score"], "constraint": ["demographic_parity", "equal_opportunity"]}
_RULES = RULES | {
    "threshold": options(None) | INNER_SHARE,
    "min_ratio": SHARE,
    "min_share": SHARE,
    "proof_size": INNER_SHARE,
    "transformer": Rule(
        lambda v: isinstance(_unfrozen(v), BalancingTransformer),
        "a FairScoreTransformer or an OrthogonalFairTransformer, alone or in a FrozenEstimator",
    ),
}


@dataclass(frozen=True)
class _Proven:
    """What `fit` found, with each table as a dict of lists."""

    favourable: int  # the position in `classes_`
    reversed: bool  # whether the transformer's score is that of the other class
    statement: str
    proof: dict[str, list[Any]]
    alternatives: dict[str, list[Any]]
    columns: list[Histogram]  # of all rows, for an audit to name those that change


class FairDecisionClassifier(ClassifierMixin, BaseEstimator):
    """The most accurate decision that is proven to meet a line for the impact ratio.

    A group's impact ratio is its selection rate over that of a reference group. `fit` learns
    candidates, from the unadjusted model to parity, and tests them on rows that it set aside. It
    keeps the least adjusted one that passes, or raises :class:`RequirementError`.

    With ``constraint="equal_opportunity"`` on the transformer, the selection rates are those among
    the people whose outcome is favourable.

    The chance that `fit` returns a model whose true ratio is under `min_ratio`, for any group that
    it covers, is at most 1 − `confidence`. That is exact for independent rows, and approximate
    with weights, persons or controls. It holds for `predict`, and for no other cut-off.

    Parameters
    ----------
    transformer : FairScoreTransformer, or OrthogonalFairTransformer with output="score"
        Scores the rows, and names the attribute, the persons and the controls. If it is fitted and
        wrapped in ``FrozenEstimator``, its leakage budgets are the candidates and all rows serve
        the proof. No frozen part, here or inside it, may have learned from the rows of `fit`.
    selection_rate : float, default=None
        The share of people to select. Give this or `threshold`.
    threshold : float, default=None
        Select those whose chance of the favourable class is at least this.
    min_ratio : float, default=0.8
        The line. The default is the four-fifths rule.
    reference_group : label, or dict from attribute to label, default=None
        The group that the others are compared with. None compares each group with every other.
    min_share : float, default=0.0
        Groups with a smaller share of the people are left out, and named in the proof.
    pos_label : label, default=None
        The favourable class: the outcome that earns a selection, such as 0 if 1 marks a default.
        It is required, here or on the transformer.
    confidence : float, default=0.95
        How sure the proof is.
    proof_size : float, default=0.3
        The share of the persons who are set aside for the proof.
    random_state : int, generator or None, default=None
        Seeds that split, and the transformer unless it has a seed of its own.

    Attributes
    ----------
    transformer_ : transformer
        Fitted, and emitting the chosen candidate's score.
    threshold_ : float
        The chance of the favourable class from which `predict` selects.
    classes_ : ndarray of shape (2,)
        The labels of y.

    Examples
    --------
    >>> from fairorth import FairDecisionClassifier, FairScoreTransformer
    >>> from fairorth.datasets import load_adult
    >>> X, y = load_adult("test", return_X_y=True)
    >>> scores = FairScoreTransformer(sensitive_columns="sex")
    >>> model = FairDecisionClassifier(scores, selection_rate=0.5, pos_label=1, random_state=0)
    >>> print(model.fit(X, y).proof_.statement)
    With 95% confidence, the adjusted model has an impact ratio of at least 0.8 ...
    >>> model.predict(X.drop(columns="sex")).shape
    (15060,)
    """

    __module__ = "fairorth"  # the path that saved models refer to
    __metadata_request__fit: ClassVar = FIT_METADATA
    __metadata_request__predict: ClassVar = TRANSFORM_METADATA
    __metadata_request__predict_proba: ClassVar = TRANSFORM_METADATA
    __metadata_request__decision_function: ClassVar = TRANSFORM_METADATA

    def __init__(
        self,
        transformer: Any,
        *,
        selection_rate: float | None = None,
        threshold: float | None = None,
        min_ratio: float = 0.8,
        reference_group: Any = None,
        min_share: float = 0.0,
        pos_label: Any = None,
        confidence: float = 0.95,
        proof_size: float = 0.3,
        random_state: Any = None,
    ) -> None:
        self.transformer = transformer
        self.selection_rate = selection_rate
        self.threshold = threshold
        self.min_ratio = min_ratio
        self.reference_group = reference_group
        self.min_share = min_share
        self.pos_label = pos_label
        self.confidence = confidence
        self.proof_size = proof_size
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        person_ids: Any = None,
        control_features: Any = None,
    ) -> Self:
        """Find the candidates, and keep the least adjusted one that can be proven.

        Parameters
        ----------
        X, y, sensitive_features, sample_weight, person_ids, control_features
            As for :meth:`FairScoreTransformer.fit`. y has two classes. Pass every applicant, with
            y missing where the outcome is not known: only the model of the outcome needs it.

        Returns
        -------
        self

        Raises
        ------
        RequirementError
            If no candidate could be proven. An earlier fit then stays in place.
        """
        self._check_parameters()
        with reporting():
            if getattr(y, "shape", ())[1:] == (1,):
                message = "A column-vector y was passed when a 1d array was expected. Pass it flat."
                note(message, DataConversionWarning)
            given = Given(X, y, sensitive_features, sample_weight, person_ids, control_features)
            learned = self._search(read_rows(given)[1])
        self.__dict__.update(learned)  # in one step, so that a model never has another's proof
        return self

    def _search(self, given: Given) -> dict[str, Any]:
        frozen, inner = isinstance(self.transformer, FrozenEstimator), _unfrozen(self.transformer)
        sample = read_for_proof(inner, given, is_frozen=frozen)
        classes, favourable, outcome = self._classes(sample, given.y)
        seed = draw_seed(self.random_state)
        held = np.arange(len(sample)) if frozen else set_aside(sample, self.proof_size, seed)
        requirement = Requirement(
            **{term.name: getattr(self, term.name) for term in fields(Policy)},
            proof_size=self.proof_size,
            constraint=inner.constraint,
            favoured=plain(classes[favourable]),
            outcome=outcome,
            sample=sample,
            held=held,
        )
        transformer, trial = search(inner, given, requirement, seed, is_frozen=frozen)
        with collecting():  # the proof has said all that there is to say of these rows
            features = transformer._model.reader.features(given.X)
        proven = _Proven(
            favourable,
            is_reversed(transformer._model.output, requirement.favoured),
            trial.statement(trained_elsewhere([inner])),
            trial.tables[trial.chosen].to_dict("list"),
            trial.alternatives().to_dict("list"),
            histograms_of(replace(sample, encoded=features)),
        )
        return {
            "_proven": proven,
            "transformer_": transformer,
            "threshold_": float(trial.thresholds[trial.chosen]),
            "classes_": classes,
        }

    def predict(
        self, X: Any, *, sensitive_features: Any = None, control_features: Any = None
    ) -> np.ndarray:
        """Return the proven decision, as a label of y. It depends on no other row.

        Parameters
        ----------
        X, sensitive_features, control_features
            As for :meth:`FairScoreTransformer.transform`.
        """
        is_selected = self._chances(X, sensitive_features, control_features) >= self.threshold_
        favourable = self._proven.favourable
        return self.classes_[np.where(is_selected, favourable, 1 - favourable)]

    def predict_proba(
        self, X: Any, *, sensitive_features: Any = None, control_features: Any = None
    ) -> np.ndarray:
        """Return the chance of each of `classes_`. `predict` cuts at `threshold_`, not at 0.5."""
        chances = self._chances(X, sensitive_features, control_features)
        columns = [1 - chances, chances] if self._proven.favourable else [chances, 1 - chances]
        return np.column_stack(columns)

    def decision_function(
        self, X: Any, *, sensitive_features: Any = None, control_features: Any = None
    ) -> np.ndarray:
        """Return the log-odds beyond the cut-off; above 0, `predict` gives `classes_[1]`."""
        chances = self._chances(X, sensitive_features, control_features).clip(1e-300, 1 - 1e-16)
        beyond = logit(chances) - logit(self.threshold_)
        return beyond if self._proven.favourable else -beyond

    @property
    def proof_(self) -> Proof:
        """A DataFrame with a row for each covered group, on the rows of the proof.

        Its columns are attribute, group, reference, rows, impact_ratio, and impact_ratio_low, the
        one-sided lower limit. With controls there is also a stratum, which is None for the pooled
        ratios. It prints with `proof_.statement`, a few sentences to quote.
        """
        check_is_fitted(self)
        proof = Proof(self._proven.proof)
        proof.statement = self._proven.statement
        return proof

    @property
    def alternatives_(self) -> pd.DataFrame:
        """A row for each candidate on the rows of the proof, the unadjusted model first.

        The columns are its selection_rate; the share of decisions that it changed; its precision
        among the selected, and its auc; its cost in precision; its lowest impact_ratio and
        impact_ratio_low; and whether it passed and was chosen.

        If y had gaps, precision and auc cover the rows with an outcome, and outcome_known is their
        share of the selected. The cost is then in expected_precision, which covers all of them.
        """
        check_is_fitted(self)
        return pd.DataFrame(self._proven.alternatives).rename_axis("candidate")

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X."""
        return self.transformer_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of those columns, if they had any."""
        return self.transformer_.feature_names_in_

    def _chances(self, X: Any, sensitive_features: Any, control_features: Any) -> np.ndarray:
        check_is_fitted(self)
        scores = self.transformer_.transform(
            X, sensitive_features=sensitive_features, control_features=control_features
        )
        return chances_of(np.asarray(scores)[:, 0], self._proven.reversed)

    def _check_parameters(self) -> None:
        check(self.get_params(deep=False), _RULES)
        if (self.selection_rate is None) == (self.threshold is None):
            raise ValueError(
                "Say who is selected with exactly one of selection_rate (a share of the people) "
                f"and threshold (a chance); got {self.selection_rate} and {self.threshold}."
            )
        inner = _unfrozen(self.transformer)
        for name, allowed in _ONE_RATE.items():
            if getattr(inner, name) not in allowed:
                raise ValueError(
                    "An impact ratio compares one rate at one cut-off, so the transformer needs "
                    f"{name}={' or '.join(map(repr, allowed))}; it has {getattr(inner, name)!r}."
                )

    def _classes(self, sample: Sample, y: Any) -> tuple[np.ndarray, int, str]:
        """Return y's own two labels in sorted order, the favourable one's place, and its name."""
        labels = sample.target.labels
        if labels is None or len(labels) != 2:
            found = "is continuous"
            if labels is not None and not any(isinstance(c, float) and c % 1 for c in labels):
                found = f"has the classes {listing(labels)}"
            raise ValueError(
                f"Only binary classification is supported, but y {found}. Turn it into two "
                "classes, the favourable outcome and the rest."
            )
        column = read_aligned(y, "y", sample.table)
        own = column.column(0).iloc[[np.argmax(sample.target.values == c) for c in (0, 1)]].tolist()
        if isinstance(own[0], float) and not sample.target.known.all():
            own = labels  # whole numbers again, which a gap turns into floats
        classes = np.array(sorted(own, key=lambda label: (isinstance(label, str), label)))
        [favoured] = favourable_classes(classes.tolist(), self._pos_label(labels))
        name = column.label(0) if isinstance(column.label(0), str) else "y"
        return classes, classes.tolist().index(favoured), f"{name} = {favoured!r}"

    def _pos_label(self, labels: list[Any]) -> Any:
        ours, theirs = self.pos_label, _unfrozen(self.transformer).pos_label
        if ours is None and theirs is None:
            raise ValueError(
                f"Say which of {listing(labels)} is the favourable outcome, the one that earns a "
                "selection, with pos_label=. The data cannot tell: if 1 marks a default, it is 0."
            )
        # A frozen score is as fair either way up, unless it was balanced within one class.
        is_frozen = isinstance(self.transformer, FrozenEstimator)
        may_differ = is_frozen and self.transformer.constraint == "demographic_parity"
        if not may_differ and None not in (ours, theirs) and key_of(ours) != key_of(theirs):
            raise ValueError(
                f"pos_label is {ours!r} here, but {theirs!r} on the transformer. Give it once."
            )
        return theirs if ours is None else ours

    def __getstate__(self) -> dict[str, Any]:
        return save_state(self.__dict__, {"_proven": _Proven})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(load_state(state, type(self), {"_proven": _Proven}))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


def _unfrozen(transformer: Any) -> Any:
    return transformer.estimator if isinstance(transformer, FrozenEstimator) else transformer
