"""The trained model as NumPy arrays: what is saved, and what `transform` runs."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

MAX_LOG_VARIANCE = 20.0
PARTS = (
    "trunk",
    "target_branch",
    "sensitive_branch",
    "private_path",
    "target_discriminator",
    "sensitive_discriminator",
)


@dataclass(frozen=True)
class Codes:
    """Gaussian posteriors, as (members, rows, components) arrays."""

    mean_t: np.ndarray
    std_t: np.ndarray
    mean_s: np.ndarray


@dataclass(frozen=True)
class FrozenNetwork:
    """The forward pass of a trained model, in float64 so that batching does not matter."""

    weights: dict[str, list[list[np.ndarray]]]  # per part, each layer's weight and bias
    variational: bool

    @property
    def n_members(self) -> int:
        return len(self.weights["trunk"][0][0])

    @property
    def n_inputs(self) -> int:
        return self.weights["trunk"][0][0].shape[1]

    @property
    def n_components(self) -> int:
        return self.weights["target_discriminator"][0][0].shape[1]

    @property
    def width(self) -> int:
        """About how many numbers one row grows to."""
        outputs = (weight.shape[-1] for part in self.weights.values() for weight, _ in part)
        return self.n_members * max(outputs)

    @property
    def has_sensitive_code(self) -> bool:
        return "sensitive_branch" in self.weights

    def encode(self, x: np.ndarray) -> Codes:
        shared = np.maximum(self._run("trunk", x), 0)
        mean_t, log_variance = np.split(self._run("target_branch", shared), [self.n_components], -1)
        std_t = np.zeros_like(mean_t)
        if self.variational:
            std_t = np.exp(0.5 * np.minimum(log_variance, MAX_LOG_VARIANCE))
        if not self.has_sensitive_code:
            return Codes(mean_t, std_t, mean_t[..., :0])
        sensitive = self._run("sensitive_branch", shared)
        if self.weights["private_path"]:
            sensitive += self._run("private_path", x)
        return Codes(mean_t, std_t, sensitive[..., : self.n_components])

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
