"""The trained model as NumPy arrays: what is saved, and what `transform` runs."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Codes:
    """Gaussian posteriors, as (members, rows, components) arrays."""

    mean_t: np.ndarray
    std_t: np.ndarray
    mean_s: np.ndarray


@dataclass(frozen=True)
class FrozenNetwork:
    """The forward pass of `OrthogonalModel`, in float64 so that batching does not matter."""

    weights: dict[str, list[list[np.ndarray]]]  # per part, each layer's weight and bias
    variational: bool

    @property
    def n_members(self) -> int:
        return len(self.weights["trunk"][0][0])

    @property
    def n_components(self) -> int:
        return self.weights["target_discriminator"][0][0].shape[1]

    @property
    def width(self) -> int:
        """About how many numbers one row grows to."""
        outputs = (weight.shape[-1] for part in self.weights.values() for weight, _ in part)
        return self.n_members * max(outputs)

    def encode(self, x: np.ndarray) -> Codes:
        shared = np.maximum(self._run("trunk", x), 0)
        mean_t, log_variance = np.split(self._run("target_branch", shared), 2, axis=-1)
        sensitive = self._run("sensitive_branch", shared)
        if self.weights["private_path"]:
            sensitive += self._run("private_path", x)
        std_t = np.exp(0.5 * np.minimum(log_variance, 20)) * self.variational
        return Codes(mean_t, std_t, sensitive[..., : mean_t.shape[-1]])

    def target_logits(self, z_t: np.ndarray) -> np.ndarray:
        return self._run("target_discriminator", z_t)

    def group_logits(self, z_s: np.ndarray) -> np.ndarray:
        return self._run("sensitive_discriminator", z_s)

    def _run(self, part: str, x: np.ndarray) -> np.ndarray:
        for depth, (weight, bias) in enumerate(self.weights[part]):
            if sparse.issparse(x):
                x = np.stack([x @ member.astype(np.float64) for member in weight])
            else:
                x = (np.maximum(x, 0, out=x) if depth else x) @ weight.astype(np.float64)
            x += bias
        return x
