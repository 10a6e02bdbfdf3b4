"""Cross-fit scikit-learn estimators of the target and of the groups."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing  # public in spite of its name
from sklearn.utils.validation import check_is_fitted

from fairorth._input.features import Chunk
from fairorth._input.groups import Factor
from fairorth._input.levels import key_of
from fairorth._input.sample import Sample
from fairorth._messages import listing
from fairorth._scoring.estimators import Estimators, Predictor, columns_of
from fairorth._settings import Settings
from fairorth._stats.curve import fit_curve

_RARE = 20  # rows; rarer groups are one class to the estimator, since none of them can be balanced
_LEAF_ROWS = 20  # the least that boosted trees put in a leaf
_MAX_TREE_CLASSES = 100  # boosting grows a tree for each class in each round
_VALIDATION_ROWS = 10  # of each class, for boosting to stop early


class _Fitter:
    """Fits copies of one estimator, or of our boosted trees, on some of a sample's rows."""

    def __init__(
        self, argument: str, estimator: Any, sample: Sample, settings: Settings, seed: int
    ):
        self.argument, self.estimator, self.sample, self.seed = argument, estimator, sample, seed
        self.frozen = isinstance(estimator, FrozenEstimator)
        self.columns = None if estimator is None else self._columns(settings.group_aware)
        self.X = columns_of(Chunk(sample.features, slice(0, len(sample))), self.columns)

    def fit(self, rows: np.ndarray, y: np.ndarray, labels: list[Any] | None) -> Predictor:
        """Fit to `y`, which holds the `labels` of classes or else a quantity."""
        model = self.estimator
        if labels is not None and len(np.unique(y[rows])) == 1 and not self.frozen:
            model = DummyClassifier().fit(rows, y[rows])
        elif not self.frozen:
            model = self._trees(y[rows], labels is None) if model is None else clone(model)
            X = _safe_indexing(self.X, rows)
            if self.estimator is None:  # no leaf could use such a column, and binning fails on it
                X[:, (~np.isnan(X)).sum(axis=0) < _LEAF_ROWS] = 0
            weights = self._weights(model, rows)
            try:
                model.fit(X, y[rows], **weights)
            except (TypeError, ValueError) as error:
                error.add_note(
                    f"This came from {self.argument} ({type(model).__name__}). One that you pass "
                    "gets the columns of X as they are: if it cannot read text or gaps, put an "
                    f"encoder in front of it in a Pipeline, or leave {self.argument}=None."
                )
                raise
        if labels is None:
            return Predictor(model, self.columns, None)
        known = {key_of(label): at for at, label in enumerate(model.classes_)}
        outputs = np.array([known.get(key_of(label), -1) for label in labels])
        if self.frozen and (outputs >= 0).sum() < (
            len(labels) if self.argument == "estimator" else 2
        ):
            raise ValueError(
                f"The frozen {self.argument} predicts {listing(model.classes_)}, but these rows "
                f"hold {listing(labels)}. Use the labels that it was fitted on."
            )
        return Predictor(model, self.columns, outputs)

    def fit_groups(self, rows: np.ndarray, factor: Factor) -> Predictor:
        if self.frozen:
            return self.fit(rows, factor.codes, factor.labels)
        counts = np.bincount(factor.codes[factor.codes >= 0], minlength=len(factor.labels))
        classes = np.where(counts < _RARE, counts.argmin(), np.arange(len(counts)))
        known = rows[factor.codes[rows] >= 0]
        return self.fit(known if len(known) else rows, classes[factor.codes], classes.tolist())

    def _columns(self, group_aware: bool) -> np.ndarray:
        layout = self.sample.features.encoding.layout
        sensitive = layout.positions("sensitive", "copy of the attribute")
        every = np.setdiff1d(np.arange(layout.n_columns), layout.positions("person"))
        if not self.frozen:
            return np.setdiff1d(every, sensitive)
        check_is_fitted(self.estimator)
        if layout.labels and (names := list(getattr(self.estimator, "feature_names_in_", []))):
            # LightGBM keeps names with underscores for their spaces.
            places = {str(label).replace(" ", "_"): at for at, label in enumerate(layout.labels)}
            places |= {str(label): at for at, label in enumerate(layout.labels)}
            if absent := [name for name in names if name not in places]:
                raise ValueError(
                    f"The frozen {self.argument} reads {listing(absent)}, but X has "
                    f"{listing(layout.labels)}. Pass the columns that it was fitted on."
                )
            columns = np.array([places[name] for name in names])
        elif getattr(self.estimator, "n_features_in_", None) == len(every):
            columns = every
        else:
            columns = np.setdiff1d(every, sensitive)
        if not group_aware and len(read := np.intersect1d(columns, sensitive)):
            raise ValueError(
                f"The frozen {self.argument} reads {listing(map(self.sample.table.label, read))}, "
                "so it is not blind. Set group_aware=True, or refit it without the attribute."
            )
        return columns

    def _trees(self, y: np.ndarray, quantity: bool) -> Any:
        counts = np.array([len(y)]) if quantity else np.unique(y, return_counts=True)[1]
        if len(counts) > _MAX_TREE_CLASSES:
            raise ValueError(
                f"The default {self.argument} would need boosted trees for {len(counts):,} classes "
                f"or groups, and its limit is {_MAX_TREE_CLASSES}. Pass {self.argument}=, or use "
                "intersections=False or OrthogonalFairTransformer."
            )
        kind = HistGradientBoostingRegressor if quantity else HistGradientBoostingClassifier
        return kind(
            max_leaf_nodes=int(np.clip(np.sqrt(len(y)) / 5, 4, 31)),
            l2_regularization=1.0,  # or a rare class makes its leaves explode
            early_stopping=bool(
                counts.min() >= 2 and len(y) >= _VALIDATION_ROWS**2 + 10 * len(counts)
            ),
            categorical_features=self.sample.features.encoding.categorical_for_trees,
            random_state=self.seed,
        )

    def _weights(self, model: Any, rows: np.ndarray) -> dict[str, np.ndarray]:
        if np.ptp(self.sample.weights) == 0:
            return {}
        prefix = ""
        while isinstance(model, Pipeline) and not get_config()["enable_metadata_routing"]:
            prefix, model = f"{prefix}{model.steps[-1][0]}__", model[-1]
        parameters = inspect.signature(model.fit).parameters.values()
        if not any(p.name == "sample_weight" or p.kind == p.VAR_KEYWORD for p in parameters):
            raise ValueError(
                f"{self.argument} ({type(model).__name__}) takes no sample_weight. Choose "
                "one that does, or fit it yourself and wrap it in FrozenEstimator."
            )
        return {f"{prefix}sample_weight": self.sample.weights[rows]}


def fit_estimators(
    estimator: Any,
    group_estimator: Any,
    sample: Sample,
    settings: Settings,
    folds: np.ndarray,
    seed: int,
) -> Estimators:
    """Fit the estimators once for each fold, on the other folds."""
    target, factors = sample.target, sample.factors
    if estimator is not None and is_classifier(estimator) != bool(target.labels):
        raise ValueError(
            f"y was read as {target.kind}, which a {type(estimator).__name__} does not predict. "
            "Choose another estimator, or set target_type."
        )
    if isinstance(group_estimator, FrozenEstimator) and len(factors) > 1:
        raise ValueError("A frozen group_estimator serves one attribute. Pass an unfitted one.")
    of_target = _Fitter("estimator", estimator, sample, settings, seed)
    of_groups = _Fitter("group_estimator", group_estimator, sample, settings, seed)
    y = sample.outcomes[0] if estimator is None else target.values
    y = np.array(target.labels)[y] if target.labels else y
    others = [np.flatnonzero(folds != fold) for fold in range(folds.max() + 1)]
    targets = [
        of_target.fit(rows, y, target.labels) for rows in others[: 1 if of_target.frozen else None]
    ]
    groups = [[of_groups.fit_groups(rows, part) for part in factors] for rows in others]
    n_classes = len(target.labels or [])
    scoring = Estimators(targets, groups, None, n_classes if n_classes > 2 else 1)
    if target.labels:
        return scoring
    held_out = np.empty(len(sample))
    for fold in range(len(others)):
        rows = np.flatnonzero(folds == fold)
        held_out[rows] = targets[fold % len(targets)].scores(_safe_indexing(of_target.X, rows))[
            :, 0
        ]
    weights = sample.weights / len(sample)
    return replace(
        scoring, curve=fit_curve(held_out, sample.outcomes[0], weights, sample.effective_size)
    )
