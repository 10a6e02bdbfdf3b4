"""The paper's z_T as the output."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri


@dataclass(frozen=True)
class Code:
    """Emits the mean of each row's Gaussian code, or a sample of it."""

    sampled: bool

    @property
    def name(self) -> str:
        return "sample" if self.sampled else "mean"

    def emit(
        self, mean: np.ndarray, std: np.ndarray, draws: Callable[[int], np.ndarray]
    ) -> np.ndarray:
        """`draws(k)` gives each row k uniform numbers that follow from its values."""
        return mean + std * ndtri(draws(mean.shape[1])) if self.sampled else mean
