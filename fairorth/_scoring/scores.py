"""What any scoring model says about rows."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scores:
    """Uncalibrated estimates, by each member of an ensemble."""

    target: np.ndarray  # (members, rows, outputs): each target's logits, or its one normal score
    group: np.ndarray  # (members, rows, groups): the logits of one factor after another

    def member(self, member: int) -> "Scores":
        return Scores(self.target[member : member + 1], self.group[member : member + 1])
