"""The trained model as NumPy arrays: what is saved, and what `transform` runs."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from fairorth._data.features import Chunk, Features
from fairorth._data.scores import Scores

MAX_LOG_VARIANCE = 20.0
PARTS = (
    "trunk",
    "target_branch",
    "sensitive_branch",
    "private_path",
    "target_discriminator",
    "sensitive_discriminator",
)
History = list[dict[str, float]]  # a record of the losses for each epoch


class Embedding(Protocol):
    """A user's module in front of the network."""

    def embedder(self) -> Callable[[np.ndarray], np.ndarray]:
        """Return the function from flat rows to the module's flat outputs."""


@dataclass(frozen=True)
class Codes:
    """Gaussian posteriors, as (members, rows, components) arrays."""

    mean_t: np.ndarray
    log_variance_t: np.ndarray  # no components if the model is not variational
    mean_s: np.ndarray

    @property
    def std_t(self) -> np.ndarray:
        if self.log_variance_t.size == 0:
            return np.zeros_like(self.mean_t)
        return np.exp(0.5 * np.minimum(self.log_variance_t, MAX_LOG_VARIANCE))


@dataclass(frozen=True)
class Network:
    """The forward pass of a trained model, in the precision of its input."""

    weights: dict[str, list[list[np.ndarray]]]  # per part, each layer's weight and bias
    n_members: int
    n_components: int
    variational: bool
    n_told_groups: int = 0  # the width of a one-hot group that follows the features
    backbone: Embedding | None = None  # its outputs are the features

    def spans(self, features: Features) -> list[slice]:
        """Cut the rows into runs that stay small in the widest layer."""
        outputs = (weight.shape[1] for part in self.weights.values() for weight, _ in part)
        return features.spans(self.n_members * max(*outputs, self.n_components))

    @property
    def has_sensitive_code(self) -> bool:
        return "sensitive_branch" in self.weights

    def embedder(self) -> Callable[[Any], Any]:
        """Return the function from encoded rows to the features that `encode` takes."""
        return self.backbone.embedder() if self.backbone else lambda matrix: matrix

    def chunk_reader(self) -> Callable[[Chunk], Any]:
        embed = self.embedder()
        return lambda chunk: embed(chunk.matrix).astype(np.float64, copy=False)

    def scores(self, features: Any) -> Scores:
        return self.scores_of(self.encode(features))

    def scores_of(self, codes: Codes) -> Scores:
        return Scores(self.target_logits(codes.mean_t), self.group_logits(codes.mean_s))

    def encode(self, features: Any, groups: np.ndarray | None = None) -> Codes:
        """Return the posteriors; `groups` are for a network that reads them, as the VFAE can."""
        if self.n_told_groups and groups is not None:
            stack = sparse.hstack if sparse.issparse(features) else np.hstack
            features = stack([features, groups[:, None] == np.arange(self.n_told_groups)])
        # Inside, rows come last, which keeps NumPy fast on layers with only a few units.
        x, size = features.T, self.n_components
        shared = self._run("trunk", x)
        if self.weights["trunk"]:
            np.maximum(shared, 0, out=shared)
        target = self._run("target_branch", shared).reshape(self.n_members, -1, x.shape[1])
        sensitive = target[:, :0]
        if self.has_sensitive_code:
            sensitive = self._run("sensitive_branch", shared)
            if self.weights["private_path"]:
                sensitive += self._run("private_path", x)
        parts = target[:, :size], target[:, size : size + size * self.variational]
        return Codes(*(part.swapaxes(1, 2) for part in (*parts, sensitive[:, :size])))

    def target_logits(self, z_t: np.ndarray) -> np.ndarray:
        return self._run("target_discriminator", z_t.swapaxes(1, 2)).swapaxes(1, 2)

    def group_logits(self, z_s: np.ndarray) -> np.ndarray:
        return self._run("sensitive_discriminator", z_s.swapaxes(1, 2)).swapaxes(1, 2)

    def _run(self, part: str, x: Any) -> Any:
        """Map (inputs, rows) or (members, inputs, rows) to (members, outputs, rows)."""
        for depth, (weight, bias) in enumerate(self._layers[x.dtype.name][part]):
            if x.ndim == 2:  # all members read the same rows, so one product serves them
                flat = weight.reshape(-1, weight.shape[-1])
                x = (x.T @ flat.T).T if sparse.issparse(x) else _product(flat, x)
                x = x.reshape(*weight.shape[:2], -1)
            else:
                x = weight @ (np.maximum(x, 0, out=x) if depth else x)
            x += bias
        return x

    @cached_property
    def _layers(self) -> dict[str, dict[str, list[list[np.ndarray]]]]:
        return {
            dtype: {
                name: [[array.astype(dtype) for array in layer] for layer in part]
                for name, part in self.weights.items()
            }
            for dtype in ("float32", "float64")
        }


def _product(weight: np.ndarray, x: np.ndarray) -> np.ndarray:
    torch = sys.modules.get("torch")  # its BLAS can be far faster, but is not worth importing for
    if torch and x.dtype == np.float32 and x.flags.writeable:
        product = np.empty((len(weight), x.shape[1]), x.dtype)  # autocast leaves `out=` alone
        torch.mm(torch.from_numpy(weight), torch.from_numpy(x), out=torch.from_numpy(product))
        return product
    return weight @ x
