"""Share each row out among the groups, given probabilities of them and perhaps some true labels.

A group's rate is then the mean over all rows, weighted by their shares in it.
"""

import numpy as np
from scipy import optimize, special

PLAINLY = 0.001  # the chance that a random draw is taken for one that is not
_PULL = 1.0  # of a slope towards 1, worth a few labelled members, for groups that have hardly any
_EDGE = 1e-9


def corrected_shares(
    probabilities: np.ndarray,
    truth: np.ndarray,
    selected: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return (rows, groups) shares that are right on average, and their expected squares.

    `truth` is the group of a random sample of the rows, and -1 elsewhere. Among the selected, and
    among the others, membership is regressed on its probability, and the labelled rows add the
    errors of that line for all the rows that they stand for. This is the regression estimator of
    survey sampling, known also as prediction-powered inference. Where the probabilities are
    useless the line is flat, and only the labels count.
    """
    shares, squares = np.zeros((2, *probabilities.shape))
    for side in filter(np.any, (selected, ~selected)):
        labelled = side & (truth >= 0)
        members = truth[labelled, None] == np.arange(probabilities.shape[1])
        n_labels = counts[labelled].sum()
        w = n_labels * weights[labelled] / weights[labelled].sum()
        centre, level = w @ probabilities[labelled] / n_labels, w @ members / n_labels
        x = probabilities[labelled] - centre
        slopes = (w @ (x * members) + _PULL) / (w @ x**2 + _PULL)
        shares[side] = level + slopes * (probabilities[side] - centre)
        errors = members - shares[labelled]
        expansion = weights[side].sum() / weights[labelled].sum()
        # One more error than was seen, since a sample easily misses the few that there are.
        noise = np.average(errors**2, axis=0, weights=w**2 / counts[labelled]) + 1 / n_labels
        squares[side] = shares[side].clip(0) + (expansion - 1) * noise
        shares[labelled] += expansion * errors
    return shares, squares


def likeliest_shares(
    probabilities: np.ndarray, selected: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return each row's chances of the groups given its decision, at the likeliest rates.

    It assumes that, within a group, the probabilities say nothing about the decision.
    """
    n_groups, signs = probabilities.shape[1], np.where(selected, 1.0, -1.0)
    weights = weights / weights.sum()

    def loss(rates: np.ndarray) -> tuple[float, np.ndarray]:
        chances = (~selected + signs * (probabilities @ rates)).clip(_EDGE)
        return -weights @ np.log(chances), -(weights * signs / chances) @ probabilities

    start, bounds = np.full(n_groups, weights @ selected), [(_EDGE, 1 - _EDGE)] * n_groups
    rates = optimize.minimize(loss, start, jac=True, bounds=bounds, tol=1e-10).x
    joint = probabilities * np.where(selected[:, None], rates, 1 - rates)
    return joint / joint.sum(axis=1, keepdims=True)


def sharpness(probabilities: np.ndarray, truth: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the share of the variance of each membership that its probability explains.

    Without any `truth`, the probabilities are taken at their word.
    """
    labelled = truth >= 0
    x = probabilities[labelled] if labelled.any() else probabilities
    y = truth[labelled, None] == np.arange(x.shape[1]) if labelled.any() else x
    w = counts[labelled] if labelled.any() else counts
    w = w / w.sum()
    covariances = w @ (x * y) - (w @ x) * (w @ y)
    variances = w @ (x - w @ x) ** 2 * (w @ y) * (1 - w @ y)
    return covariances**2 / variances.clip(_EDGE**2)


def chance_of_a_random_draw(drawn: np.ndarray, classes: np.ndarray, counts: np.ndarray) -> float:
    """Return the p-value of Pearson's test that each class was `drawn` at the same rate."""
    sizes, share = np.bincount(classes, counts), np.average(drawn, weights=counts)
    tested = sizes * min(share, 1 - share) >= 5  # Cochran's rule
    if tested.sum() < 2:
        return 1.0
    excess = (np.bincount(classes, counts * drawn) - share * sizes)[tested]
    statistic = np.sum(excess**2 / sizes[tested]) / (share * (1 - share))
    return float(special.chdtrc(tested.sum() - tested.all(), statistic))
