"""Cross-fit scikit-learn estimators of the target and of the groups, or take them frozen."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from fairorth._data.encoding import TableEncoding
from fairorth._data.features import Chunk
from fairorth._data.levels import key_of
from fairorth._data.partition import Factor
from fairorth._data.sample import Sample
from fairorth._data.target import Target, scored_class
from fairorth._model.estimators import CategoryMeans, Estimators, Inputs, Predictor, TieBreaker
from fairorth._stats.ranks import spearman
from fairorth._stats.sizes import MIN_GROUP, RELIABLE_GROUP
from fairorth._utils.messages import listing, note, plain
from fairorth._utils.parameters import Settings
from fairorth.exceptions import FairnessWarning

_SOME_ROWS = 5000  # enough for a rough model, or to judge one
_MANY_TIES = 0.03  # of the distinct rows on one score; a smaller block opens no gap beyond noise
_GROUP_COPIES = 8  # their mean has a graded scale, and they learn as fast as one ensemble does
_MAX_TRIED_COLUMNS = 200  # each takes a prediction
_FAR_BETTER = 0.5  # of a fresh model's distance from a perfect ranking
_LEAF_ROWS = 20  # the least that boosted trees put in a leaf
_MAX_TREE_CLASSES = 100  # boosting grows a tree for each class in each round
_VALIDATION_ROWS = 10  # of each class, for boosting to stop early
_TRIAL_ROWS = 1000  # on which we try whether a column matters


@dataclass(frozen=True)
class Fitter:
    """Fits copies of one estimator, or of our boosted trees, on some of a sample's rows."""

    argument: str
    estimator: Any  # None for the trees
    sample: Sample
    group_aware: bool
    seed: int
    rough: bool = False  # whether a few trees will do
    withheld: tuple[int, ...] = ()  # the columns that it must not read, besides the attribute

    @property
    def frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    def fit(self, rows: np.ndarray, y: np.ndarray, labels: list[Any] | None) -> Predictor:
        """Fit to `y`, which holds the `labels` of classes for these rows, or else a quantity."""
        inputs, means = self._inputs, None
        if self.frozen:
            model = self.estimator
        elif labels is not None and len(np.unique(y)) == 1:
            model = DummyClassifier().fit(rows, y)
        elif self.estimator is None:
            model, means = self._fit_trees(rows, y, quantity=labels is None)
        else:
            model = self._fit_copy(rows, y)
        outputs = None if labels is None else self._match(model, labels)
        predictor = Predictor(model, inputs, outputs, means)
        return self._blinded(predictor) if self.frozen else predictor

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

    @property
    def _sensitive(self) -> np.ndarray:
        return self.sample.features.encoding.layout.positions("sensitive", "copy of the attribute")

    def _columns(self) -> np.ndarray:
        layout = self.sample.features.encoding.layout
        every = np.setdiff1d(np.arange(layout.n_columns), layout.positions("person"))
        blind = np.setdiff1d(every, [*self._sensitive, *self.withheld])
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
                f"person_column, and group_estimator not on monotone_columns. {fix}. "
                "With group_aware=True the adjustment reads the group."
            )

    def _blinded(self, predictor: Predictor) -> Predictor:
        """Make sure that a frozen estimator ignores the attribute, unless it may read it."""
        barred = [*self.withheld, *([] if self.group_aware else self._sensitive)]
        given = [at for at in self._columns().tolist() if at in barred]
        if not given:
            return predictor
        if not self.ignores(predictor, given):
            raise ValueError(
                f"The frozen {self.argument} reads {listing(map(self.sample.table.label, given))}, "
                "which it must be blind to. Refit it without the attribute, or set "
                "group_aware=True; and a group_estimator also without the monotone_columns."
            )
        return replace(predictor, inputs=self._holding(predictor.inputs, given))

    def _holding(self, inputs: Inputs, positions: list[int]) -> Inputs:
        columns = {at: self.sample.table.column(at) for at in positions}
        constants = {
            at: plain(column.iloc[column.notna().argmax()]) for at, column in columns.items()
        }
        return replace(inputs, constants=inputs.constants | constants)

    def _fit_copy(self, rows: np.ndarray, y: np.ndarray) -> Any:
        model, X = clone(self.estimator), self._inputs.of(Chunk(self.sample.features, rows))
        weights = self._weights(model, rows)
        try:
            return model.fit(X, y, **weights)
        except Exception as error:
            error.add_note(
                f"This came from {self.argument} ({type(model).__name__}). It was called as "
                f"fit({', '.join(['X', 'y', *weights])}), with X as you passed it, but without the "
                "sensitive_columns. If it cannot read text or gaps, put an encoder in front of it "
                f"in a Pipeline, or leave {self.argument}=None. If it needs anything else, fit it "
                "yourself on other rows and wrap it in FrozenEstimator."
            )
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

    def _fit_trees(
        self, rows: np.ndarray, y: np.ndarray, *, quantity: bool
    ) -> tuple[Any, CategoryMeans | None]:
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
            random_state=self.seed,
        )
        if self.rough:
            trees.set_params(max_iter=15, learning_rate=0.3, max_leaf_nodes=8, early_stopping=False)
        elif self.argument == "group_estimator":  # a third of the trees, for 0.001 of AUC
            trees.set_params(learning_rate=0.25, n_iter_no_change=4)
        X = self._inputs.of(Chunk(self.sample.features, rows))
        X[:, (~np.isnan(X)).sum(axis=0) < _LEAF_ROWS] = 0  # no leaf could use such a column
        encoding = cast(TableEncoding, self.sample.features.encoding)
        categorical, means = encoding.categorical_for_trees, None
        if categorical and self.argument == "group_estimator" and len(counts) == 2:
            means, X[:, categorical] = CategoryMeans.cross_fit(
                X[:, categorical], y == y[0], self.sample.weights[rows], self.sample.persons[rows]
            )
        X[:, np.isin(encoding.tree_sources(), self.withheld)] = 0
        trees.set_params(categorical_features=None if means else categorical)
        return trees.fit(X, y, **self._weights(trees, rows)), means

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


def fit_estimators(
    estimators: tuple[Any, Any],
    sample: Sample,
    settings: Settings,
    folds: np.ndarray,
    n_members: int,
    seed: int,
) -> Estimators:
    """Fit the estimators of the target and of the groups for each member, without its fold."""
    (estimator, group_estimator), target = estimators, sample.target
    learned = [np.flatnonzero(folds != member) for member in range(n_members)]
    # An output that reads the group needs an estimate only for the rows that lack it.
    rough = settings.group_aware and group_estimator is None
    monotone = _monotone_columns(sample, settings)
    of_groups = Fitter(
        "group_estimator", group_estimator, sample, settings.group_aware, seed, rough, monotone
    )
    if of_groups.frozen and len(sample.factors) > 1:
        raise ValueError("A frozen group_estimator serves one attribute. Pass an unfitted one.")
    for_groups = learned
    if rough or of_groups.frozen:
        for_groups = [_some(learned[0], seed)]
    elif n_members == 1 and not settings.group_aware:
        # One tree's yes or no is too coarse to balance by, so we average several on half the rows.
        half = len(learned[0]) // 2
        for_groups = [_some(learned[0], seed + copy, half) for copy in range(_GROUP_COPIES)]
    n_classes = len(target.labels or [])
    n_components = n_classes if n_classes > 2 else 1

    tie_breaker = None
    if isinstance(estimator, str):
        targets = [_passthrough(sample, settings)]
    else:
        of_target = Fitter("estimator", estimator, sample, settings.group_aware, seed)
        for_targets = learned[:1] if of_target.frozen else learned
        targets = [_fit_target(of_target, rows) for rows in for_targets]
        if n_classes <= 2:
            tie_breaker = _fit_tie_breaker(of_target, targets[0], learned, monotone)
        if of_target.frozen:
            _note_if_seen(of_target, targets[0], target)
    groups = [[_fit_groups(of_groups, rows, f) for f in sample.factors] for rows in for_groups]
    if of_groups.frozen and sample.factors and not settings.group_aware:
        factor = sample.factors[0]
        _note_if_seen(of_groups, groups[0][0], Target(factor.codes, factor.labels))
    return Estimators(targets, groups, max(n_members, len(groups)), n_components, tie_breaker)


def _plain_columns(sample: Sample) -> np.ndarray:
    """Return the columns that hold neither the attribute, nor the persons, nor the controls."""
    layout = sample.features.encoding.layout
    controls = sample.controls.partition.columns if sample.controls else []
    free = [at for at in range(layout.n_columns) if sample.table.label(at) not in controls]
    return np.setdiff1d(free, layout.positions("sensitive", "person", "copy of the attribute"))


def _monotone_columns(sample: Sample, settings: Settings) -> tuple[int, ...]:
    if settings.monotone_columns is None:
        return ()
    if settings.output != "score":
        raise ValueError('monotone_columns needs output="score": cells can merge out of order.')
    columns = sample.table.find(settings.monotone_columns, "monotone_columns")
    taken = np.setdiff1d(columns, _plain_columns(sample))
    if len(taken):
        raise ValueError(
            f"monotone_columns names {listing(map(sample.table.label, taken))}, but the adjustment "
            "depends on the attribute and the controls, and an id is no feature. Leave those out."
        )
    return tuple(columns)


def score_column(sample: Sample) -> Inputs:
    """Find the one column of scores that "passthrough" takes."""
    layout, columns = sample.features.encoding.layout, _plain_columns(sample)
    if len(columns) != 1 or columns[0] not in layout.positions("number"):
        readings = [*layout.to_dict().items()]
        found = (f"{readings[at][0]!r} ({readings[at][1]})" for at in columns)
        raise ValueError(
            'With "passthrough", X holds one column of numeric scores besides those of the '
            f"attribute, the persons and the controls; it has {listing(found, quote=False)}. Pass "
            "only the scores, or pass an estimator."
        )
    return Inputs(columns)


def _passthrough(sample: Sample, settings: Settings) -> Predictor:
    labels = sample.target.labels
    if sample.groups and not settings.group_aware:
        note(
            "A score alone says too little about the group to be balanced blind, so expect to lose "
            "much of its order. Set group_aware=True, which keeps the order within each group.",
            FairnessWarning,
        )
    if labels is None:
        return Predictor(None, score_column(sample), None)
    if len(labels) > 2:
        raise ValueError(
            f'"passthrough" takes one score, but y has the classes {listing(labels)}. Pass a '
            'binary y, none, or target_type="continuous" for ordered numbers.'
        )
    positive = scored_class(labels, settings.pos_label)
    return Predictor(None, score_column(sample), (np.arange(2) == positive).astype(int))


def _fit_target(fitter: Fitter, rows: np.ndarray) -> Predictor:
    target, estimator = fitter.sample.target, fitter.estimator
    if estimator is not None and is_classifier(estimator) != bool(target.labels):
        raise ValueError(
            f"y was read as {target.kind}, which a {type(estimator).__name__} does not predict. "
            "Choose another estimator, or set target_type."
        )
    rows = rows[target.known[rows]]
    if target.labels:
        labels = target.labels
        if not fitter.frozen and any(isinstance(label, float) for label in labels):
            labels = list(range(len(labels)))  # scikit-learn takes no fraction for a class
        return fitter.fit(rows, np.array(labels)[target.values[rows]], labels)
    y = fitter.sample.outcomes[0] if estimator is None else target.values
    return fitter.fit(rows, y[rows], None)


def _fit_groups(fitter: Fitter, rows: np.ndarray, factor: Factor) -> Predictor:
    if fitter.frozen:
        return fitter.fit(rows, factor.codes[rows], factor.labels)
    known = rows[factor.codes[rows] >= 0]
    if len(known) == 0:
        return fitter.fit(rows, np.zeros(len(rows), dtype=int), [0] * len(factor.labels))
    # Groups that are too small to learn form one class. Some libraries want classes 0, 1, 2...
    counts = np.bincount(factor.codes[known], minlength=len(factor.labels))
    pooled = np.where(counts < MIN_GROUP, -1, np.arange(len(counts)))
    classes, y = np.unique(pooled[factor.codes[known]], return_inverse=True)
    labels = np.where(np.isin(pooled, classes), classes.searchsorted(pooled), -1)
    return fitter.fit(known, y, labels.tolist())


def _fit_tie_breaker(
    fitter: Fitter, predictor: Predictor, learned: list[np.ndarray], monotone: tuple[int, ...]
) -> TieBreaker | None:
    """If the model scores many different rows alike, order those by the columns that it reads."""
    sample, encoding = fitter.sample, fitter.sample.features.encoding
    rows = _some(np.unique(sample.hashes, return_index=True)[1], fitter.seed)
    scores = predictor.scores_on(Chunk(sample.features, rows))[:, -1]
    n_tied = np.unique(scores, return_counts=True)[1].max() - 1
    if n_tied <= _MANY_TIES * len(rows) or not isinstance(encoding, TableEncoding):
        return None
    sources = encoding.linear_sources()
    read = np.setdiff1d(sources, [-1, *monotone]).tolist()
    if predictor.inputs.columns is not None:
        read = [at for at in read if at in predictor.inputs.columns]
        if len(read) <= _MAX_TRIED_COLUMNS:
            read = [at for at in read if not fitter.ignores(predictor, [at])]
    used, y = np.flatnonzero(np.isin(sources, read)), sample.outcomes[0]
    known = sample.target.known
    if len(used) == 0:
        return None
    coefficients, intercepts = np.zeros((len(learned), encoding.width)), np.zeros(len(learned))
    for member, its_rows in enumerate(learned):
        own = _some(its_rows[known[its_rows]], fitter.seed, 4 * _SOME_ROWS)
        standardised = (y[own] - y[known].mean()) / y[known].std()
        linear = Ridge(10.0).fit(sample.features[own][:, used], standardised, sample.weights[own])
        coefficients[member, used], intercepts[member] = linear.coef_, linear.intercept_
    unit = 1.0 if sample.target.labels else float(scores.std()) or 1.0
    return TieBreaker(coefficients, intercepts, 1e-7 * unit)


def _note_if_seen(fitter: Fitter, frozen: Predictor, target: Target) -> None:
    """Compare a frozen model with quick trees, on rows that those did not learn from."""
    sample, known = fitter.sample, _some(np.flatnonzero(target.known), fitter.seed)
    judged, learned = (known[(sample.persons[known] % 3 == 0) == side] for side in (True, False))
    encoding = sample.features.encoding
    if not isinstance(encoding, TableEncoding) or encoding.width > encoding.dense_width:
        return  # our trees cannot read it
    if len(judged) < RELIABLE_GROUP:
        return
    y = target.values == 0 if target.labels else target.values  # the commonest class
    quick = replace(fitter, estimator=None, rough=True)
    fresh = quick.fit(learned, y[learned], [True, False] if target.labels else None)
    weights, ideal = sample.weights[judged], y[judged]
    # The correlation of a perfect ranking is below 1 where y has ties.
    best = spearman(ideal + 1e-9 * np.linspace(0, np.std(ideal), len(ideal)), ideal, weights) or 1.0
    chunk = Chunk(sample.features, judged)
    ours, theirs = (
        spearman(model.scores_on(chunk)[:, 0], ideal, weights) / best for model in (fresh, frozen)
    )
    if 1 - theirs < min(_FAR_BETTER * (1 - ours), 1 - ours - 0.1):
        note(
            f"The frozen {fitter.argument} ranks these rows far better than a quick fresh model "
            f"does ({theirs:.2f} against {ours:.2f}, where 1 is perfect). If it learned from them, "
            "the balance and quality_ will not hold on new rows: fit on rows that it has not seen.",
            FairnessWarning,
        )


def _some(rows: np.ndarray, seed: int, most: int = _SOME_ROWS) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(rows)[:most])
