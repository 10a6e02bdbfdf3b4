"""The rows that an output is fitted on, scored by models that did not learn them by heart."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairorth._data.comparisons import GroupedRows, group_rows
from fairorth._data.fingerprints import row_uniforms
from fairorth._data.partition import Factor
from fairorth._data.sample import Sample
from fairorth._data.scores import Scores
from fairorth._data.target import is_known
from fairorth._stats.ranks import Curve, auc, fit_curve, spearman


@dataclass(frozen=True)
class Told:
    """What is known about rows besides their scores."""

    groups: np.ndarray | None = None  # (factors, rows); -1 where missing
    controls: np.ndarray | None = None  # each row's stratum; -1 for one that fit did not see

    def take(self, rows: np.ndarray | slice) -> "Told":
        return Told(
            None if self.groups is None else self.groups[:, rows],
            None if self.controls is None else self.controls[rows],
        )


@dataclass(frozen=True)
class Quality:
    """For one target: ROC AUC, each class against the rest; or Spearman's correlation."""

    metric: str
    value: float
    noise: float  # its standard error if there is no signal

    @property
    def signal(self) -> float:
        return self.value - 0.5 if self.metric == "AUC" else self.value


@dataclass(frozen=True)
class HeldOut:
    """Scores and labels."""

    members: Scores  # by every member of the ensemble
    folds: np.ndarray  # the member that skipped each row, or -1 to score it as a new row is scored
    sample: Sample  # its weights sum to 1
    outcomes: list[np.ndarray]  # class codes, or normal scores among all rows of the fit; with gaps
    strata: Factor  # of the constraint
    common: np.ndarray  # marks the rows that many persons share
    seed: int

    @property
    def weights(self) -> np.ndarray:
        return self.sample.weights

    @property
    def size(self) -> float:
        return self.sample.effective_size

    @cached_property
    def member_shares(self) -> np.ndarray:
        """How much each member has to say about a row's target. None learned an unknown one."""
        return self._shares(np.where(self.sample.labelled, self.folds, -1))

    def _shares(self, folds: np.ndarray) -> np.ndarray:
        members = np.arange(len(self.members.target))[:, None]
        return np.where(folds < 0, 1 / len(members), folds == members)

    @property
    def stood_in(self) -> np.ndarray:
        """Mark the rows on which one member stands in for the mean of several."""
        return (self.folds >= 0) & (len(self.members.target) > 1)

    @cached_property
    def scores(self) -> Scores:
        return self.members.blend(self.member_shares, self._shares(self.folds))

    @cached_property
    def told(self) -> Told:
        codes, controls = [factor.codes for factor in self.sample.factors], self.sample.controls
        return Told(np.array(codes) if codes else None, controls.codes if controls else None)

    @cached_property
    def draws(self) -> np.ndarray:
        """The uniform number of each row, which follows from its values as at `transform`."""
        chunks = self.sample.features.chunks()
        return np.concatenate([row_uniforms(matrix, 1, self.seed)[:, 0] for _, matrix in chunks])

    @cached_property
    def grouped(self) -> list[GroupedRows]:
        return group_rows(self.sample, self.strata)

    def peers(self, factor: int, stratum: int, control: int) -> GroupedRows:
        """Return the rows that a constraint compares."""
        grouped = self.grouped[factor * len(self.strata.labels) + stratum]
        return grouped if control < 0 else grouped.where(np.asarray(grouped.controls) == control)

    @cached_property
    def variances(self) -> np.ndarray:
        """The v with Var(Σ w t) ≤ Σ v t², however alike the rows of one person are."""
        return self.weights * np.bincount(self.sample.persons, self.weights)[self.sample.persons]

    @property
    def n_outputs(self) -> list[int]:
        """The number of scores for each target."""
        return [len(target.labels) if target.labels else 1 for target in self.sample.targets]

    @property
    def indicators(self) -> np.ndarray:
        """The (rows, outputs) truth: a column for each class of a target, or its normal scores.

        A gap holds the mean of the others.
        """
        columns = [np.empty((len(self.weights), 0))]
        for size, y in zip(self.n_outputs, self.outcomes, strict=True):
            truth, known = y[:, None] == np.arange(size) if size > 1 else y[:, None], is_known(y)
            mean = np.average(truth[known], axis=0, weights=self.weights[known])
            columns.append(np.where(known[:, None], truth, mean))
        return np.hstack(columns)

    def curve(self, values: np.ndarray, guide: np.ndarray, y: np.ndarray) -> Curve:
        """Fit the first target, given as `y`, as a rising function of `values`."""
        known = self.sample.targets[0].known
        size = self.size * np.average(known, weights=self.weights)
        return fit_curve(values[known], guide[known], y[known], self.weights[known], size)

    def quality(self, predicted: np.ndarray) -> list[Quality]:
        """Judge (outputs, rows) predictions, on the rows whose outcome is known."""
        heads = np.split(predicted, np.cumsum(self.n_outputs)[:-1])
        return [
            _quality(head[:, is_known(y)], y[is_known(y)], self.weights[is_known(y)], self.size)
            for head, y in zip(heads, self.outcomes, strict=True)
        ]


def _quality(head: np.ndarray, y: np.ndarray, weights: np.ndarray, size: float) -> Quality:
    size, weights = size * weights.sum(), weights / weights.sum()
    if len(head) == 1:
        return Quality("Spearman", spearman(head[0], y, weights), float(size**-0.5))
    shares = np.bincount(y, weights, len(head))
    judged = np.flatnonzero((shares > 0) & (shares < 1 - 1e-12))
    judged = judged[-1:] if len(head) == 2 else judged
    pairs = shares[judged] * (1 - shares[judged])
    leads = [auc(head[code], y == code, weights) - 0.5 for code in judged]
    total = max(float(pairs.sum()), 1e-12)
    return Quality("AUC", 0.5 + float(pairs @ leads) / total, float(12 * size * total) ** -0.5)


def true_contrast(peers: GroupedRows, group: int, n_rows: int) -> np.ndarray:
    """Return d: Σ w d over any rows is their share of the group, less their share of its peers.

    With controls, each row is set against the peers in its own stratum, as Mantel and Haenszel do.
    """
    totals, contrast = peers.totals_by_control, np.zeros(n_rows)
    shares = totals[:, group] / totals.sum(axis=1).clip(1e-300)
    centred = (peers.groups == group) - shares[0 if peers.controls is None else peers.controls]
    of_others = 1 - peers.totals[group] / peers.totals.sum()
    contrast[peers.rows] = centred * of_others / max(peers.weights @ centred**2, 1e-300)
    return contrast
