"""Cross-fit scikit-learn estimators of the target and of the groups."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge

from fairorth._data.encoding import TableEncoding
from fairorth._data.features import Chunk
from fairorth._data.partition import Factor
from fairorth._data.sample import Sample
from fairorth._data.target import Target, scored_class
from fairorth._model.estimators import Estimators, Inputs, Predictor, TieBreaker
from fairorth._model.predictors import Fitter
from fairorth._stats.ranks import spearman
from fairorth._stats.sizes import MIN_GROUP, RELIABLE_GROUP
from fairorth._utils.findings import note
from fairorth._utils.messages import listing
from fairorth._utils.settings import Settings
from fairorth.exceptions import FairnessWarning

_SOME_ROWS = 5000  # enough for a rough model, or to judge one
_MANY_TIES = 0.03  # of the distinct rows on one score; a smaller block opens no gap beyond noise
_GROUP_COPIES = 8  # their mean has a graded scale, and they learn as fast as one ensemble does
_MAX_TRIED_COLUMNS = 200  # each takes a prediction
_FAR_BETTER = 0.5  # of a fresh model's distance from a perfect ranking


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
    of_groups = Fitter(
        "group_estimator", group_estimator, sample, settings.group_aware, seed, rough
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
        targets = [_fit_target(of_target, r) for r in learned[: 1 if of_target.frozen else None]]
        if n_classes <= 2:
            tie_breaker = _fit_tie_breaker(of_target, targets[0], learned)
        if of_target.frozen:
            _note_if_seen(of_target, targets[0], target)
    groups = [[_fit_groups(of_groups, rows, f) for f in sample.factors] for rows in for_groups]
    if of_groups.frozen and sample.factors and not settings.group_aware:
        factor = sample.factors[0]
        _note_if_seen(of_groups, groups[0][0], Target(factor.codes, factor.labels))
    return Estimators(targets, groups, max(n_members, len(groups)), n_components, tie_breaker)


def score_column(sample: Sample) -> Inputs:
    """Find the one column of scores that "passthrough" takes."""
    layout = sample.features.encoding.layout
    others = [*layout.positions("sensitive", "person", "copy of the attribute")]
    if sample.controls:
        controls = sample.controls.partition.columns
        others += [at for at in range(layout.n_columns) if sample.table.label(at) in controls]
    columns = np.setdiff1d(np.arange(layout.n_columns), others)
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
    fitter: Fitter, predictor: Predictor, learned: list[np.ndarray]
) -> TieBreaker | None:
    """If the model scores many different rows alike, order those by the columns that it reads."""
    sample, encoding = fitter.sample, fitter.sample.features.encoding
    rows = _some(np.unique(sample.hashes, return_index=True)[1], fitter.seed)
    scores = _scores_of(predictor, sample, rows)[:, -1]
    n_tied = np.unique(scores, return_counts=True)[1].max() - 1
    if n_tied <= _MANY_TIES * len(rows) or not isinstance(encoding, TableEncoding):
        return None
    sources = encoding.linear_sources()
    read = np.unique(sources[sources >= 0]).tolist()
    if predictor.inputs.columns is not None:
        read = [at for at in read if at in predictor.inputs.columns]
        if len(read) <= _MAX_TRIED_COLUMNS:
            read = [at for at in read if not fitter.ignores(predictor, [at])]
    used, y = np.flatnonzero(np.isin(sources, read)), sample.outcomes[0]
    if len(used) == 0:
        return None
    coefficients, intercepts = np.zeros((len(learned), encoding.width)), np.zeros(len(learned))
    for member, own in enumerate(_some(rows, fitter.seed, 4 * _SOME_ROWS) for rows in learned):
        standardised = (y[own] - y.mean()) / y.std()
        linear = Ridge(10.0).fit(sample.features[own][:, used], standardised, sample.weights[own])
        coefficients[member, used], intercepts[member] = linear.coef_, linear.intercept_
    unit = 1.0 if sample.target.labels else float(scores.std()) or 1.0
    return TieBreaker(coefficients, intercepts, 1e-7 * unit)


def _note_if_seen(fitter: Fitter, frozen: Predictor, target: Target) -> None:
    """Compare a frozen model with quick trees, on rows that those did not learn from."""
    sample, known = fitter.sample, np.flatnonzero((target.values >= 0) | (target.labels is None))
    known = _some(known, fitter.seed)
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
    ours, theirs = (
        spearman(_scores_of(model, sample, judged)[:, 0], ideal, weights) / best
        for model in (fresh, frozen)
    )
    if 1 - theirs < min(_FAR_BETTER * (1 - ours), 1 - ours - 0.1):
        note(
            f"The frozen {fitter.argument} ranks these rows far better than a quick fresh model "
            f"does ({theirs:.2f} against {ours:.2f}, where 1 is perfect). If it learned from them, "
            "the balance and quality_ will not hold on new rows: fit on rows that it has not seen.",
            FairnessWarning,
        )


def _scores_of(predictor: Predictor, sample: Sample, rows: np.ndarray) -> np.ndarray:
    chunk = Chunk(sample.features.subset(rows), slice(0, len(rows)))
    return predictor.scores_on(chunk)


def _some(rows: np.ndarray, seed: int, most: int = _SOME_ROWS) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(rows)[:most])
