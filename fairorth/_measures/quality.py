"""The figures on a trade-off curve. A transformer without a predictor speaks for itself."""

from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, check_scoring, r2_score, roc_auc_score

from fairorth._input.levels import key_of
from fairorth._input.target import Target, positive_class
from fairorth._inspect.observations import Observations
from fairorth._measures.blocks import blocks_of
from fairorth._messages import listing
from fairorth._stats.distances import between_scores, shares_of_bins


def quality(observed: Observations, scoring: Any, *, ranked: bool) -> tuple[str, float]:
    """Return a score with its name. By default it is the mean over the targets."""
    estimator, targets, weights = (
        observed.estimator,
        observed.sample.targets,
        observed.sample.weights,
    )
    if scoring is not None:
        weighted = {} if observed.sample_weight is None else {"sample_weight": weights}
        scorer = check_scoring(estimator, scoring)
        return str(scoring), float(scorer(estimator, observed.X, observed.y, **weighted))
    if ranked and observed.target.labels:
        auc = roc_auc_score(_outcomes(observed), _ranking(observed), sample_weight=weights)
        return "AUC", float(auc)
    scores = [
        (accuracy_score if target.labels else r2_score)(target.values, made, sample_weight=weights)
        for target, made in zip(targets, _predictions(observed), strict=True)
    ]
    names = dict.fromkeys("accuracy" if target.labels else "R²" for target in targets)
    return " and ".join(names), float(np.mean(scores))


def impact_ratio(observed: Observations, selection_rate: float) -> float:
    """Select from the top, sharing out ties; return the worst ratio between two large groups."""
    weights, persons = observed.sample.weights, observed.sample.persons
    ranks = np.unique(-_ranking(observed), return_inverse=True)[1]
    shares = np.bincount(ranks, weights) / weights.sum()
    selected = ((selection_rate - shares.cumsum()) / shares + 1).clip(0, 1)[ranks]
    ratios = []
    everyone = observed.strata("demographic_parity")
    for block in blocks_of(observed.groups.factors, everyone, weights, persons):
        if len(large := np.flatnonzero(block.large)) >= 2:
            masses = weights[block.rows], (weights * selected)[block.rows]
            total, chosen = (np.bincount(block.groups, mass)[large] for mass in masses)
            rates = chosen / total
            ratios.append(rates.min() / rates.max() if rates.any() else 1.0)
    return float(min(ratios, default=np.nan))


def cutoff_gap(observed: Observations) -> float:
    """Return the widest gap between two large groups at any cut-off on the transformer's score."""
    sample, gaps = observed.sample, []
    for block in blocks_of(
        observed.groups.factors, observed.strata(), sample.weights, sample.persons
    ):
        if (large := block.large).sum() >= 2:
            weights = sample.weights[block.rows]
            u = weights / np.bincount(block.groups, weights)[block.groups]
            found = between_scores(
                observed.emitted[block.rows], block.groups, u, block.precision.sizes
            )
            gaps.append(found.observed[np.ix_(large, large)].max())
    return float(max(gaps, default=np.nan))


def _predictions(observed: Observations) -> list[np.ndarray]:
    """Return, for each target, class codes of y or numbers."""
    estimator, targets = observed.estimator, observed.sample.targets
    output: Any = observed.require_model("This").output
    if hasattr(estimator, "predict"):
        made = observed.predictions()
    elif output.name == "balanced" and len(targets) > 1:
        return [_usual_in_cell(observed, target) for target in targets]
    elif output.name == "balanced":
        made = np.array(output.predictions, dtype=object)[observed.cells]
    elif output.classes is None:
        made = observed.emitted
    else:
        made = np.array(output.classes, dtype=object)[(observed.emitted > 0).astype(int)]
    if len(columns := made.reshape(len(made), -1).T) != len(targets):
        raise ValueError(
            f"The model predicts {len(columns)} target(s), but y has {len(targets)}. Pass those "
            "that it was fitted on."
        )
    return [_matched(*pair, estimator) for pair in zip(columns, targets, strict=True)]


def _usual_in_cell(observed: Observations, target: Target) -> np.ndarray:
    """Return the mean or the commonest class of each row's cell. Few cells hardly overfit."""
    cells, weights = observed.cells, observed.sample.weights
    if target.labels:
        return shares_of_bins(target.values, cells, weights, cells.max() + 1).argmax(axis=1)[cells]
    return np.bincount(cells, weights * target.values)[cells] / np.bincount(cells, weights)[cells]


def _matched(predictions: np.ndarray, target: Target, estimator: Any) -> np.ndarray:
    """Return the predictions as class codes of y, or as numbers."""
    matched = target.match(predictions)
    if target.labels and (matched < 0).any():
        # y may lack a rare class; but if it also has unknown ones, the labels do not match.
        classes = getattr(estimator, "classes_", dict.fromkeys(predictions))
        classes = (
            np.concatenate(classes)
            if isinstance(classes, list) and np.ndim(classes[0])
            else classes
        )
        if not set(map(key_of, target.labels)) <= set(map(key_of, classes)):
            raise ValueError(
                f"The model predicts {listing(classes)}, but y holds {listing(target.labels)}. "
                "Pass y with the labels that the model was fitted on."
            )
    return matched


def _positive(observed: Observations) -> int:
    labels = observed.target.labels or []
    if len(labels) > 2:
        raise ValueError(
            f"selection_rate needs one ranking, but y has {len(labels)} classes. Fit on the "
            "favourable class against the rest, or leave selection_rate=None."
        )
    return positive_class(labels, observed.require_model("This").provenance.pos_label, guess=True)


def _outcomes(observed: Observations) -> np.ndarray:
    target = observed.target
    return target.values if target.labels is None else target.values == _positive(observed)


def _ranking(observed: Observations) -> np.ndarray:
    """Return a number per row that rises with the favourable outcome."""
    estimator, labels = observed.estimator, observed.target.labels
    if hasattr(estimator, "predict") and labels is None:
        return observed.predictions().astype(float).ravel()
    if hasattr(estimator, "predict"):
        method = "predict_proba" if hasattr(estimator, "predict_proba") else "decision_function"
        classes, scores = estimator.classes_, observed.predictions(method)
    elif observed.output == "score":
        classes, scores = observed.require_output("This", "score").classes, observed.emitted
    else:
        return _usual_in_cell(observed, Target(_outcomes(observed)))
    scores = scores.reshape(len(scores), -1)[:, -1]
    return (
        scores
        if not labels or key_of(classes[1]) == key_of(labels[_positive(observed)])
        else -scores
    )
