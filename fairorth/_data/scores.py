"""What any scoring model says about rows."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scores:
    """Uncalibrated estimates, by each member of an ensemble."""

    target: np.ndarray  # (members, rows, outputs): each target's logits, or its one quantity
    group: np.ndarray  # (members, rows, groups): the logits of one factor after another
    are_chances: bool = False  # whether logits are the logs of chances, and are averaged as such
    tie_breaker: np.ndarray | None = None  # (members, rows): a tiny term for the last output

    def blend(
        self, of_target: np.ndarray | None = None, of_group: np.ndarray | None = None
    ) -> "Scores":
        """Average the members into one, by (members, rows) shares or else equally."""

        def mean(values: np.ndarray, shares: np.ndarray | None, of_chances: bool) -> np.ndarray:
            if len(values) == 1:
                return values.astype(float)
            if of_chances:
                top = values.max(axis=0)
                return top + np.log(mean(np.exp(values - top), shares, False).clip(1e-300))
            if shares is None:
                return values.mean(axis=0, dtype=float, keepdims=True)
            return np.einsum("mr,mrc->rc", shares, values)[None]

        target = mean(self.target, of_target, self.are_chances and self.target.shape[-1] > 1)
        if self.tie_breaker is not None:
            target[..., -1:] += mean(self.tie_breaker[..., None], of_target, False)
        return Scores(target, mean(self.group, of_group, self.are_chances))


def join_scores(parts: list[Scores]) -> Scores:
    """Join the scores of several runs of rows."""
    first, tie_breakers = parts[0], [p.tie_breaker for p in parts if p.tie_breaker is not None]
    return Scores(
        np.concatenate([part.target for part in parts], axis=1),
        np.concatenate([part.group for part in parts], axis=1),
        first.are_chances,
        np.concatenate(tie_breakers, axis=1) if tie_breakers else None,
    )
