"""Correct the estimated imbalance for what will differ on new rows: the b of the problem."""

from collections.abc import Callable

import numpy as np

from fairorth._balance.calibration import Calibration, Estimates
from fairorth._balance.held_out import HeldOut, true_contrast
from fairorth._scoring.scores import Scores


class Correction:
    """Two things differ: the true groups from their estimates, and the ensemble from one member.

    The second is measured on the members that learned from a row, together against alone, so that
    their overfitting cancels.
    """

    def __init__(self, rows: HeldOut, calibration: Calibration) -> None:
        def read(scores: Scores) -> Estimates:
            return calibration.read(scores, rows.told).single()

        self.held_out = read(rows.scores)
        n_members = len(rows.member_shares)
        self.cross_fitted = (rows.folds >= 0) & (n_members > 2)
        if self.cross_fitted.any():
            learned = (rows.folds != np.arange(n_members)[:, None]).astype(np.float32)
            self.shares = learned / learned.sum(axis=0)
            self.together = read(rows.members.blend(self.shares))
            self.members = [read(rows.members.member(member)) for member in range(n_members)]

        contrasts = calibration.contrasts(self.held_out)
        residuals = -contrasts
        for own, c in zip(residuals, calibration.constraints, strict=True):
            own += true_contrast(rows.peers(c.factor, c.stratum, c.control), c.group, len(own))
        parts = contrasts * rows.weights, residuals * rows.weights, residuals**2 * rows.variances
        self.estimated, self.residuals, self.variances = (
            part.astype(np.float32).T for part in parts
        )

    def offsets(self, choose: Callable[[Estimates], np.ndarray]) -> np.ndarray:
        """Return b for a rule that turns estimates into (options, rows) degrees."""
        offsets = self._residual_imbalance(choose(self.held_out))
        if self.cross_fitted.any():
            alone = sum(
                share * choose(own) for share, own in zip(self.shares, self.members, strict=True)
            )
            change = (choose(self.together) - alone) * self.cross_fitted
            offsets += change @ self.estimated + self._residual_imbalance(change)
        return offsets

    def _residual_imbalance(self, degrees: np.ndarray) -> np.ndarray:
        """Return the error of the estimated imbalance, less its noise (James and Stein)."""
        centred = degrees - degrees.mean(axis=1, keepdims=True)
        errors, noise = degrees @ self.residuals, (centred**2 @ self.variances).sum(axis=0)
        return errors * (1 - noise / np.maximum((errors**2).sum(axis=0), 1e-30)).clip(min=0)
