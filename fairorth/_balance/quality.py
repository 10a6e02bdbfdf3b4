"""How well an output ranks its held-out rows, before and after balancing."""

from dataclasses import dataclass

import numpy as np

from fairorth._balance.held_out import HeldOut


@dataclass(frozen=True)
class Quality:
    """For one target: ROC AUC, each class against the rest; or Spearman's correlation."""

    metric: str
    value: float
    noise: float  # its standard error if there is no signal

    @property
    def signal(self) -> float:
        return self.value - 0.5 * (self.metric == "AUC")


def measure_quality(
    rows: HeldOut, predicted: np.ndarray, index: np.ndarray | None = None
) -> list[Quality]:
    """Judge (outputs, rows) predictions, or a few columns that `index` deals to the rows."""
    index = np.arange(len(rows.weights)) if index is None else index
    sizes = [len(target.labels or [None]) for target in rows.targets]
    heads, totals = (
        np.split(predicted, np.cumsum(sizes)[:-1]),
        np.bincount(index, rows.weights, predicted.shape[1]),
    )
    qualities, weights, size = [], rows.weights, 1 / float(rows.variances.sum())
    for head, y in zip(heads, rows.outcomes, strict=True):
        if len(head) == 1:
            ours, true = _ranks(head[0], totals)[index] - 0.5, _ranks(y, weights) - 0.5
            scale = np.sqrt((weights @ ours**2) * (weights @ true**2))
            qualities.append(
                Quality("Spearman", float(weights @ (ours * true) / (scale or 1)), size**-0.5)
            )
            continue
        shares = np.bincount(y, weights, len(head))
        judged = np.flatnonzero((shares > 0) & (shares < 1 - 1e-12))[-1 if len(head) == 2 else 0 :]
        leads = [weights[y == c] @ (_ranks(head[c], totals)[index[y == c]] - 0.5) for c in judged]
        total = max(float(shares[judged] @ (1 - shares[judged])), 1e-12)
        qualities.append(
            Quality("AUC", float(0.5 + sum(leads) / total), float(12 * size * total) ** -0.5)
        )
    return qualities


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weight below each value, with half of the weight that ties with it."""
    ranks = np.unique(values, return_inverse=True)[1]
    sums = np.bincount(ranks, weights)
    return (sums.cumsum() - sums / 2)[ranks]
