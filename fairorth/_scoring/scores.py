"""What any scoring model says about rows."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scores:
    """Uncalibrated estimates, by member of an ensemble or blended over its members."""

    target: np.ndarray  # (..., rows, classes) logits, or (..., rows, 1) values of a quantity
    group: np.ndarray  # (..., rows, groups) logits
