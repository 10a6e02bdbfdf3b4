"""A user's own torch module, given as `encoder=`, in front of the network."""

import copy
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

# The ways to offer a batch to a module, in the order in which they are tried.
_FORMS: dict[str, Callable[[Tensor], Tensor]] = {
    "as given": lambda x: x,
    "channels first": lambda x: x.permute(0, 3, 1, 2),
    "one channel": lambda x: x.unsqueeze(1),
    "indices": lambda x: x.long(),
}
_ROUNDING = 5e-3  # allows for the reduced precision of GPUs
_global_generator = threading.RLock()


@dataclass(frozen=True)
class Backbone:
    """A private copy of the module, on the CPU and in evaluation mode."""

    module: Any
    row_shape: list[int]
    form: str
    output_shape: list[int]
    device: str  # the one that it was trained on, and runs on where that exists

    @property
    def width(self) -> int:
        return math.prod(self.output_shape)

    @property
    def learns(self) -> bool:
        return any(weight.requires_grad for weight in self.module.parameters())

    def embedder(self) -> Callable[[np.ndarray], np.ndarray]:
        """Return the function from flat rows to the module's flat outputs."""
        index = torch.device(self.device).index or 0
        on_gpu = self.device.startswith("cuda") and index < torch.cuda.device_count()
        device = self.device if on_gpu else "cpu"
        layer = FlatRows(self) if device == "cpu" else self.trainable().to(device).eval()

        @torch_defaults()
        @torch.no_grad()
        def embed(rows: np.ndarray) -> np.ndarray:
            outputs = layer(torch.tensor(rows, device=device)).cpu().numpy()
            if not np.isfinite(outputs).all():
                raise ValueError(
                    "encoder returned NaN or infinity. Check the scale of X, or lower "
                    "encoder_learning_rate_init and refit."
                )
            return outputs

        return embed

    def require_independent_rows(self, rows: np.ndarray) -> None:
        """Refuse a module whose output for a row can vary, since no certificate would cover it."""
        embed = self.embedder()
        together = embed(rows)
        try:
            alone = np.vstack([embed(row[None]) for row in rows])
        except (RuntimeError, ValueError):
            alone = np.full_like(together, np.nan)
        if not np.abs(together - alone).max() <= _ROUNDING * np.abs(together).max():
            raise ValueError(
                "In evaluation mode, encoder gives a row another output alone than in a batch, so "
                "no balance would hold. Look for batch norm with track_running_stats=False, "
                "dropout that ignores self.training, or attention without batch_first=True."
            )

    def trainable(self) -> "FlatRows":
        return FlatRows(replace(self, module=copy.deepcopy(self.module)))


class FlatRows(nn.Module):
    """Runs a backbone on flat rows, and flattens what it returns."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone, self.module = backbone, backbone.module

    def forward(self, x: Tensor) -> Tensor:
        rows = _FORMS[self.backbone.form](x.reshape(len(x), *self.backbone.row_shape))
        # oneDNN's strided 1 × 1 convolutions write out of bounds on channels-last memory.
        return self.module(rows.clone(memory_format=torch.contiguous_format)).reshape(len(x), -1)

    def freeze(self) -> Backbone:
        self.module.zero_grad()
        return replace(self.backbone, module=self.module.cpu().eval())


def adopt(
    module: nn.Module, rows: np.ndarray, row_shape: list[int], device: str, argument: str
) -> Backbone:
    """Copy a module, and find the form in which it takes these flat rows."""
    sample, errors = torch.tensor(rows).reshape(len(rows), *row_shape), []
    for form, shaped in _FORMS.items():
        if form == "indices" and (sample % 1).any():
            continue
        own = copy.deepcopy(module).to("cpu", torch.float32).eval()
        try:
            with torch.no_grad():
                output = own(shaped(sample).clone(memory_format=torch.contiguous_format))
            if not isinstance(output, Tensor) or output.shape[:1] != (len(rows),):
                found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
                raise TypeError(f"it returned {found}, not a tensor with one entry per row")
        except (AssertionError, IndexError, RuntimeError, TypeError, ValueError) as error:
            errors.append(error)
        else:
            return Backbone(own, row_shape, form, list(output.shape[1:]), device)
    raise ValueError(
        f"{argument} failed on a float32 batch of shape {tuple(sample.shape)}: {errors[0]}. Pass a "
        "module that takes such a batch and returns one tensor."
    ) from errors[0]


def on_cpu(module: Any) -> Any:
    """Return a module that can be saved for a machine without a GPU."""
    tensors = [*module.parameters(), *module.buffers()] if isinstance(module, nn.Module) else []
    return module if all(t.device.type == "cpu" for t in tensors) else copy.deepcopy(module).cpu()


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Suspend the default device, the autocast and the inference mode of the calling thread."""
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        if torch.empty(0).device.type != "cpu":  # such a block slows every operation in it
            stack.enter_context(torch.device("cpu"))
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed the generators from which dropout and the like draw, then restore them.

    No other device is touched, as `torch.manual_seed` would.
    """
    where = torch.device(device)
    with _global_generator, ExitStack() as restore:
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(seed)
        if where.type != "cpu":
            backend = getattr(torch, where.type)
            restore.callback(backend.set_rng_state, backend.get_rng_state(where), where)
            backend.set_rng_state(torch.Generator(where).manual_seed(seed).get_state(), where)
        yield
