"""The paper's z_T as the output."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri


@dataclass(frozen=True)
class Code:
    """Emits the mean of each row's Gaussian code, or a sample of it."""

    sampled: bool
    fresh: bool  # whether a sample's noise is new each time, or follows from the row

    @property
    def name(self) -> str:
        return "sample" if self.sampled else "mean"

    def emit(
        self,
        mean: np.ndarray,
        std: np.ndarray,
        draws: Callable[[int], np.ndarray],
        noise: np.ndarray | None,
    ) -> np.ndarray:
        """`draws(k)` gives each row k uniform numbers that follow from its values.

        Fresh noise is drawn here, unless the caller has drawn it already and passes it as `noise`.
        """
        if not self.sampled:
            return mean
        if not self.fresh:
            noise = ndtri(draws(mean.shape[1]))
        elif noise is None:
            # Seeded by the system, since noise that can be recomputed hides nothing.
            noise = np.random.default_rng().standard_normal(mean.shape)
        return mean + std * noise
