"""The paper's z_T as the output."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from fairorth._balance.output import Batch, Output
from fairorth._stats.distances import between_gaussians
from fairorth._utils.settings import Settings


@dataclass(frozen=True)
class Code(Output):
    """Emits the mean of each row's Gaussian code, or a sample of it."""

    sampled: bool
    fresh: bool  # whether a sample's noise is new each time, or follows from the row

    covers = "every model on one draw of this code per person"
    distance = staticmethod(between_gaussians)

    @staticmethod
    def of(settings: Settings) -> "Code":
        sampled = settings.output == "sample"
        return Code(sampled, sampled and settings.noise == "fresh")

    @property
    def name(self) -> str:  # type: ignore[override]
        return "sample" if self.sampled else "mean"

    def place(self, batch: Batch) -> np.ndarray:
        groups = batch.told.groups
        codes = batch.scoring.encode(batch.inputs, None if groups is None else groups[-1])
        return np.stack([codes.mean_t[0], codes.std_t[0]], axis=1)

    def emit(self, places: np.ndarray, batch: Batch | None) -> np.ndarray:
        mean, std = places[:, 0], places[:, 1]
        if not self.sampled or batch is None:
            return mean
        if not self.fresh:
            return mean + std * ndtri(batch.draws(mean.shape[1]))
        if batch.noise is not None:
            return mean + std * batch.noise
        # Seeded by the system, since noise that can be recomputed hides nothing.
        return mean + std * np.random.default_rng().standard_normal(mean.shape)

    def reads_groups(self, scoring: Any) -> bool:
        return scoring.n_told_groups > 0

    def why_no_certificate(self, scoring: Any) -> str | None:
        if not self.sampled:
            cause = "output='mean' has no fresh noise, so rows cannot show what it hides"
        elif not scoring.variational:
            cause = "With variational=False a sample has no learned noise to hide the group behind"
        elif not self.fresh:
            cause = (
                "With noise='row' the noise follows from the row, so it hides nothing for certain"
            )
        else:
            return None
        return (
            f'{cause}. Refit an OrthogonalFairTransformer with output="balanced", output="score", '
            'or output="sample" with noise="fresh" and variational=True.'
        )
