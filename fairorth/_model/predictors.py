"""Fit one estimator as its user wrote it, or take it frozen, and find out what it reads."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing  # public in spite of its name
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from fairorth._data.features import Chunk
from fairorth._data.levels import key_of
from fairorth._data.sample import Sample
from fairorth._model.estimators import Inputs, Predictor
from fairorth._utils.messages import listing, plain

_LEAF_ROWS = 20  # the least that boosted trees put in a leaf
_MAX_TREE_CLASSES = 100  # boosting grows a tree for each class in each round
_VALIDATION_ROWS = 10  # of each class, for boosting to stop early
_TRIAL_ROWS = 1000  # on which we try whether a column matters
_UNREADABLE = re.compile(r"string|\bNaN\b|missing val|dtype|categor", re.IGNORECASE)


@dataclass(frozen=True)
class Fitter:
    """Fits copies of one estimator, or of our boosted trees, on some of a sample's rows."""

    argument: str
    estimator: Any  # None for the trees
    sample: Sample
    group_aware: bool
    seed: int
    rough: bool = False  # whether a few trees will do

    @property
    def frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    def fit(self, rows: np.ndarray, y: np.ndarray, labels: list[Any] | None) -> Predictor:
        """Fit to `y`, which holds the `labels` of classes for these rows, or else a quantity."""
        model, inputs = self.estimator, self._inputs
        if labels is not None and len(np.unique(y)) == 1 and not self.frozen:
            model = DummyClassifier().fit(rows, y)
        elif not self.frozen:
            model, inputs = self._fitted(rows, y, labels is None)
        predictor = Predictor(model, inputs, None if labels is None else self._match(model, labels))
        return self._checked(predictor) if self.frozen else predictor

    def ignores(self, predictor: Predictor, positions: list[int]) -> bool:
        """Tell whether a predictor scores rows alike when some columns are held constant."""
        step = -(-len(self.sample) // _TRIAL_ROWS)
        chunk = Chunk(self.sample.features, slice(0, len(self.sample), step))
        real = predictor.scores_on(chunk)
        try:
            held = predictor.scores(self._holding(predictor.inputs, positions).of(chunk))
        except Exception:  # whatever it stumbles over, it reads
            return False
        return np.allclose(real, held, rtol=1e-12, atol=0)

    @cached_property
    def _inputs(self) -> Inputs:
        if self.estimator is None:
            return Inputs(None)
        native = self.sample.table.native
        return Inputs(self._columns(), None if native is None else native.implementation.value)

    @cached_property
    def _X(self) -> Any:
        return self._inputs.of(Chunk(self.sample.features, slice(0, len(self.sample))))

    @property
    def _sensitive(self) -> np.ndarray:
        return self.sample.features.encoding.layout.positions("sensitive", "copy of the attribute")

    def _columns(self) -> np.ndarray:
        layout = self.sample.features.encoding.layout
        every = np.setdiff1d(np.arange(layout.n_columns), layout.positions("person"))
        blind = np.setdiff1d(every, self._sensitive)
        if not self.frozen:
            self._require_same_selections(blind)
            return blind
        check_is_fitted(self.estimator)
        names = list(getattr(self.estimator, "feature_names_in_", []))
        if layout.labels and names:
            # LightGBM keeps names with underscores for their spaces.
            places = {str(label).replace(" ", "_"): at for at, label in enumerate(layout.labels)}
            places |= {str(label): at for at, label in enumerate(layout.labels)}
            absent = [name for name in names if name not in places]
            if absent:
                raise ValueError(
                    f"The frozen {self.argument} reads {listing(absent)}, but X has "
                    f"{listing(layout.labels)}. Pass the columns that it was fitted on."
                )
            return np.array([places[name] for name in names])
        for columns in (every, np.setdiff1d(every, layout.positions("sensitive"))):
            if getattr(self.estimator, "n_features_in_", None) == len(columns):
                return columns
        return blind

    def _require_same_selections(self, kept: np.ndarray) -> None:
        """Refuse an estimator that picks a column which it will not get, or one that moves."""
        table = self.sample.table
        every = np.arange(table.n_columns)
        withheld = [*map(table.label, np.setdiff1d(every, kept))]
        for selection in _selections(self.estimator) if withheld else []:
            named = [one for one in np.ravel(selection).tolist() if isinstance(one, str)]
            if set(named) & set(withheld):
                problem, fix = "by name", "Take those out of its selection"
            elif not named and _moves(selection, every, kept):
                problem, fix = "by position", "Select by name, or put those last in X"
            else:
                continue
            raise ValueError(
                f"{self.argument} selects {selection!r} {problem}, but it gets X without "
                f"{listing(withheld)}: no model is trained on sensitive_columns, their copies or "
                f"person_column. {fix}. With group_aware=True the adjustment reads the group."
            )

    def _checked(self, predictor: Predictor) -> Predictor:
        """Settle the frame that a frozen estimator takes, and make sure that it is blind."""
        if predictor.inputs.library:
            try:
                predictor.scores_on(Chunk(self.sample.features, slice(0, 8)))
            except Exception:  # it was written for pandas
                predictor = replace(predictor, inputs=replace(predictor.inputs, library=None))
        given = [at for at in self._columns().tolist() if at in self._sensitive]
        if self.group_aware or not given:
            return predictor
        if not self.ignores(predictor, given):
            raise ValueError(
                f"The frozen {self.argument} reads {listing(map(self.sample.table.label, given))}, "
                "so it is not blind. Set group_aware=True, or refit it without the attribute."
            )
        return replace(predictor, inputs=self._holding(predictor.inputs, given))

    def _holding(self, inputs: Inputs, positions: list[int]) -> Inputs:
        columns = {at: self.sample.table.column(at) for at in positions}
        constants = {
            at: plain(column.iloc[column.notna().argmax()]) for at, column in columns.items()
        }
        return replace(inputs, constants=inputs.constants | constants)

    def _fitted(self, rows: np.ndarray, y: np.ndarray, quantity: bool) -> tuple[Any, Inputs]:
        if self.estimator is None:
            X, trees = self._X[rows], self._trees(y, quantity)
            X[:, (~np.isnan(X)).sum(axis=0) < _LEAF_ROWS] = 0  # no leaf could use such a column
            return trees.fit(X, y, **self._weights(trees, rows)), self._inputs
        if not self._inputs.library:
            return self._fit_copy(_safe_indexing(self._X, rows), y, rows), self._inputs
        chunk = Chunk(self.sample.features.subset(rows), slice(0, len(rows)))
        try:
            return self._fit_copy(self._inputs.of(chunk), y, rows), self._inputs
        except Exception:  # it may have been written for pandas
            inputs = replace(self._inputs, library=None)
            return self._fit_copy(inputs.of(chunk), y, rows), inputs

    def _fit_copy(self, X: Any, y: np.ndarray, rows: np.ndarray) -> Any:
        model = clone(self.estimator)
        weights = self._weights(model, rows)
        try:
            return model.fit(X, y, **weights)
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            advice = (
                f"It was called as fit({', '.join(['X', 'y', *weights])}), without the "
                "sensitive_columns in X. If it needs anything else, fit it yourself on other rows "
                "and wrap it in FrozenEstimator."
            )
            if _UNREADABLE.search(str(error)) and not isinstance(error, KeyError):
                advice = (
                    "One that you pass gets the columns of X as they are: if it cannot read text "
                    f"or gaps, put an encoder in front of it in a Pipeline, or leave "
                    f"{self.argument}=None."
                )
            error.add_note(f"This came from {self.argument} ({type(model).__name__}). {advice}")
            raise

    def _match(self, model: Any, labels: list[Any]) -> np.ndarray:
        """Return the model's output for each label, or -1."""
        known = {key_of(label): at for at, label in enumerate(model.classes_)}
        outputs = np.array([known.get(key_of(label), -1) for label in labels])
        needed = len(labels) if self.argument == "estimator" else 2
        if self.frozen and (outputs >= 0).sum() < needed:
            raise ValueError(
                f"The frozen {self.argument} predicts {listing(model.classes_)}, but these rows "
                f"hold {listing(labels)}. Use the labels that it was fitted on."
            )
        if len(known) > 2 and not hasattr(model, "predict_proba") and _scores_pairs(model):
            raise ValueError(
                f'{self.argument} has decision_function_shape="ovo", which scores pairs of classes '
                'rather than classes. Set it to "ovr".'
            )
        return outputs

    def _trees(self, y: np.ndarray, quantity: bool) -> Any:
        counts = np.array([len(y)]) if quantity else np.unique(y, return_counts=True)[1]
        if len(counts) > _MAX_TREE_CLASSES:
            raise ValueError(
                f"The default {self.argument} would need boosted trees for {len(counts):,} classes "
                f"or groups, and its limit is {_MAX_TREE_CLASSES}. Pass {self.argument}=, or use "
                "intersections=False or OrthogonalFairTransformer."
            )
        kind = HistGradientBoostingRegressor if quantity else HistGradientBoostingClassifier
        can_validate = counts.min() >= 2 and len(y) >= _VALIDATION_ROWS * (10 + len(counts))
        trees = kind(
            max_leaf_nodes=int(np.clip(np.sqrt(len(y)) / 5, 4, 31)),
            l2_regularization=1.0,  # or a rare class makes its leaves explode
            early_stopping=bool(can_validate),
            categorical_features=self.sample.features.encoding.categorical_for_trees,
            random_state=self.seed,
        )
        if self.rough:
            trees.set_params(max_iter=15, learning_rate=0.3, max_leaf_nodes=8, early_stopping=False)
        return trees

    def _weights(self, model: Any, rows: np.ndarray) -> dict[str, np.ndarray]:
        routed = get_config()["enable_metadata_routing"]
        if np.ptp(self.sample.weights) == 0 or (routed and _declines_weights(model)):
            return {}
        prefix = ""
        while isinstance(model, Pipeline) and not routed:
            prefix, model = f"{prefix}{model.steps[-1][0]}__", model[-1]
        parameters = inspect.signature(model.fit).parameters.values()
        if not any(p.name == "sample_weight" or p.kind == p.VAR_KEYWORD for p in parameters):
            raise ValueError(
                f"{self.argument} ({type(model).__name__}) takes no sample_weight. Choose "
                "one that does, or fit it yourself and wrap it in FrozenEstimator."
            )
        return {f"{prefix}sample_weight": self.sample.weights[rows]}


def _selections(model: Any) -> Iterator[Any]:
    """Yield the columns that a model's ColumnTransformers pick, or that it takes for categories."""
    for name, value in model.get_params().items():
        parameter = name.split("__")[-1]
        if parameter == "transformers":
            yield from (step[-1] for step in value)
        elif re.fullmatch("cat.*_features?", parameter) and pd.api.types.is_list_like(value):
            yield value


def _moves(selection: Any, every: np.ndarray, kept: np.ndarray) -> bool:
    """Tell whether positions or a mask pick other columns once only the `kept` are left."""
    try:
        meant = np.atleast_1d(every[selection])
    except (IndexError, TypeError):  # it was not written for the positions of X
        return False
    if isinstance(selection, slice):
        meant = meant[np.isin(meant, kept)]
    try:
        return not np.array_equal(meant, np.ravel(kept[selection]))
    except IndexError:
        return True


def _scores_pairs(model: Any) -> bool:
    model = model.estimator if isinstance(model, FrozenEstimator) else model
    parameters = getattr(model, "best_estimator_", model).get_params()
    return any(v == "ovo" for k, v in parameters.items() if k.endswith("decision_function_shape"))


def _declines_weights(model: Any) -> bool:
    """Tell whether some part has `set_fit_request(sample_weight=False)`, and none asks for them."""

    def requests(routing: Any) -> list[Any]:
        if isinstance(routing, MetadataRouter):
            return [request for _, route in routing for request in requests(route.router)]
        return [routing.fit.requests.get("sample_weight")]

    found = requests(get_routing_for_object(model))
    return False in found and not any(found)
