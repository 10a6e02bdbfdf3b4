"""Turn raw scores into calibrated estimates of each row's target and of its groups."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit, softmax

from fairorth._scoring.scores import Scores
from fairorth._stats.curve import Curve

_MAX_COVARIATES = 40  # regressing on more would add noise and time
_SUREST = 1e-6  # chances are kept this far from 0 and 1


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
class Estimates:
    """What an output is made from. As in all of this layer, arrays have their rows last."""

    expected: np.ndarray  # (outputs, rows): the chance of each class, or a quantity's normal score
    contrasts: np.ndarray  # (constraints, rows): each one's, if the row is of its class

    def single(self) -> "Estimates":
        return Estimates(self.expected.astype(np.float32), self.contrasts.astype(np.float32))


@dataclass(frozen=True)
class TargetModel:
    """One target's scores, corrected as `slope * curve(scores) + coefficients @ covariates`."""

    slope: float
    coefficients: np.ndarray  # (outputs, covariates)
    curve: Curve | None = None  # from a user's model to the normal scores of its ranks

    def rescaled(self, scores: np.ndarray) -> np.ndarray:
        if self.curve is None:
            return scores
        if len(scores) == 1:
            return self.curve(scores)
        return np.outer([-0.5, 0.5], self.curve(scores[1] - scores[0]))

    def expected(self, scores: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        corrected = self.slope * self.rescaled(scores) + self.coefficients @ covariates
        return softmax(corrected, axis=0) if len(corrected) > 1 else corrected


@dataclass(frozen=True)
class Constraint:
    """A group that is to be spread over the output like its peers.

    A logistic model gives each row's chance q of belonging to it. The row's contrast is
    gain · (q − centre), where the centre is the mean of q in the row's stratum of the controls.
    """

    factor: int
    group: int
    stratum: int  # the class of y, under a conditional constraint
    control: int  # the one stratum of the controls that it is about, or -1 for all of them pooled
    size: float  # the group's effective number of persons
    penalty: float  # κ
    coefficients: np.ndarray
    # These have a value for each stratum of the controls, and last one for all other rows.
    intercepts: np.ndarray
    centres: np.ndarray
    gains: np.ndarray

    def chances(self, guess: np.ndarray, covariates: np.ndarray, told: Told) -> np.ndarray:
        odds, chance, rest = self.coefficients[0], self.coefficients[1], self.coefficients[2:]
        intercepts = _by_control(self.intercepts, told)
        return expit(odds * logit(guess) + chance * guess + rest @ covariates + intercepts)

    def contrast(self, chances: np.ndarray, told: Told) -> np.ndarray:
        return _by_control(self.gains, told) * (chances - _by_control(self.centres, told))


@dataclass(frozen=True)
class Calibration:
    """Maps the mean of the members' scores to estimates."""

    targets: list[TargetModel]
    constraints: list[Constraint]
    group_sizes: list[int]
    class_strata: np.ndarray  # the stratum of each class, or -1; empty if all rows form one
    group_aware: bool
    monotone: bool  # whether the estimate of the group ignores the target's scores
    projection: np.ndarray | None = None  # of the contrasts, onto those that have evidence

    def read(self, scores: Scores, told: Told) -> Estimates:
        heads, guesses = self.split(scores)
        covariates = self.target_covariates(heads, guesses, told)
        models = zip(self.targets, heads, strict=True)
        expected = np.vstack([model.expected(head, covariates) for model, head in models])
        covariates = self.group_covariates(heads)
        contrasts = np.empty((len(self.constraints), expected.shape[1]))
        for at, constraint in enumerate(self.constraints):
            chances = self.chances(constraint, guesses, covariates, told)
            contrasts[at] = constraint.contrast(chances, told)
        if self.projection is not None:
            contrasts = self.projection @ contrasts
        return Estimates(expected, contrasts)

    def chances(
        self, constraint: Constraint, guesses: list[np.ndarray], covariates: np.ndarray, told: Told
    ) -> np.ndarray:
        """Return each row's chance of being in a group; the truth, if the output may read it."""
        guess = guesses[constraint.factor][constraint.group]
        chances = constraint.chances(guess, covariates, told)
        if self.group_aware and told.groups is not None:
            groups = told.groups[constraint.factor]
            np.copyto(chances, groups == constraint.group, where=groups >= 0)
        return chances

    def contrasts(self, estimates: Estimates) -> np.ndarray:
        """Return the d of each constraint: Σ w d over some rows estimates their imbalance."""
        if len(self.class_strata) == 0:
            return estimates.contrasts
        return estimates.contrasts * estimates.expected[self.classes]

    def raw_score(self, scores: Scores, positive: int) -> np.ndarray:
        """Return the model's own score: the log-odds of the `positive` class, or the quantity."""
        target = replace(scores, tie_breaker=None).blend().target[0].T
        return target[0] if len(target) == 1 else target[positive] - target[1 - positive]

    @property
    def keeps_order_within_classes(self) -> bool:
        return self.monotone and len(self.class_strata) > 0

    @property
    def classes(self) -> np.ndarray:
        """The class that each constraint is about, under a conditional constraint."""
        strata = self.class_strata.tolist()
        return np.array([strata.index(c.stratum) for c in self.constraints], dtype=int)

    def split(self, scores: Scores) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return each target's scores, and the chances of each factor's groups."""
        mean = scores.blend()
        heads = _blocks(mean.target[0], [len(model.coefficients) for model in self.targets])
        guesses = [softmax(block, axis=0) for block in _blocks(mean.group[0], self.group_sizes)]
        return heads, [guess.clip(_SUREST, 1 - _SUREST) for guess in guesses]

    def target_covariates(
        self, heads: list[np.ndarray], guesses: list[np.ndarray], told: Told
    ) -> np.ndarray:
        """Return a constant, and the groups if the output may read them."""
        blocks = [np.ones((1, heads[0].shape[1]))]
        if self.group_aware and told.groups is not None:
            for guess, groups in zip(guesses, told.groups, strict=True):
                blocks.append(np.where(groups < 0, guess, groups == np.arange(len(guess))[:, None]))
        return np.vstack(blocks)

    def group_covariates(self, heads: list[np.ndarray]) -> np.ndarray:
        """Whatever the target's scores say about the group must be known, or it would leak."""
        blocks = [np.ones((1, heads[0].shape[1]))]
        for head in [] if self.monotone else heads:
            if len(head) == 1:
                blocks += [head, np.tanh(head), np.tanh(head) ** 2]
            elif len(head) <= _MAX_COVARIATES:
                chances = softmax(head, axis=0)[1:]
                blocks += [chances, (head - head.mean(axis=0))[1:], 4 * chances * (1 - chances)]
        fitting = np.cumsum([len(block) for block in blocks]) <= _MAX_COVARIATES
        return np.vstack(blocks[: fitting.sum()])


def _by_control(values: np.ndarray, told: Told) -> np.ndarray:
    return values[-1] if told.controls is None or len(values) == 1 else values[told.controls]


def _blocks(scores: np.ndarray, sizes: list[int]) -> list[np.ndarray]:
    return np.split(np.ascontiguousarray(scores.T), np.cumsum(sizes, dtype=int))[:-1]
