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

from fairorth._data.packing import Packing, require_exact_ids
from fairorth._utils.messages import listing

# The ways to offer a batch to a module, in the order in which they are tried.
_FORMS: dict[str, Callable[[Tensor], Tensor]] = {
    "as given": lambda x: x,
    "channels first": lambda x: x.permute(0, 3, 1, 2),
    "one channel": lambda x: x.unsqueeze(1),
    "indices": lambda x: x.long(),
}
_FAILURES = (AssertionError, IndexError, RuntimeError, TypeError, ValueError)  # on unsuitable input
_BATCH_SIZE = 256  # a few ids per row can grow to megabytes inside a module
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
    packing: Packing | None = None  # if the module takes named arrays

    @property
    def width(self) -> int:
        return math.prod(self.output_shape)

    @property
    def learns(self) -> bool:
        return any(weight.requires_grad for weight in self.module.parameters())

    def run(self, rows: Tensor) -> Any:
        """Call the module on flat rows."""
        if self.packing:
            arrays, forms = self.packing.unpack(rows).items(), self.packing.forms
            return self.module(**{name: a.to(getattr(torch, forms[name][0])) for name, a in arrays})
        batch = _FORMS[self.form](rows.reshape(len(rows), *self.row_shape))
        # oneDNN's strided 1 × 1 convolutions write out of bounds on channels-last memory.
        return self.module(batch.clone(memory_format=torch.contiguous_format))

    def embedder(self) -> Callable[[np.ndarray], np.ndarray]:
        """Return the function from flat rows to the module's flat outputs."""
        index = torch.device(self.device).index or 0
        on_gpu = self.device.startswith("cuda") and index < torch.cuda.device_count()
        device = self.device if on_gpu else "cpu"
        layer = (self.trainable().to(device) if on_gpu else FlatRows(self)).eval()

        @torch_defaults()
        @torch.no_grad()
        def embed(rows: np.ndarray) -> np.ndarray:
            batches = torch.tensor(rows, device=device).split(_BATCH_SIZE)
            outputs = torch.cat(list(map(layer, batches))).cpu().numpy()
            if not np.isfinite(outputs).all():
                raise ValueError(
                    "encoder returned NaN or infinity. Check the scale of X, or lower "
                    "encoder_learning_rate_init and refit."
                )
            return outputs

        def embed_at_any_length(rows: np.ndarray) -> np.ndarray:
            short, long = sorted([rows.shape[1], *self.row_shape])
            row = rows[:1, :short]
            if short < long and not _agree(embed, row, [np.pad(row, [(0, 0), (0, long - short)])]):
                raise ValueError(
                    "X is padded to another length than in fit, and that changes the output of "
                    "encoder, so no balance would hold. Pool only where attention_mask is 1, or "
                    "give the tokenizer padding='max_length' and the max_length of fit."
                )
            return embed(rows)

        return embed_at_any_length if self.packing else embed

    def require_independent_rows(self, rows: np.ndarray) -> None:
        """Refuse a module whose output for a row can vary, since no certificate would cover it."""
        embed = self.embedder()
        embed(rows)  # a module that fails on them all has its own error
        if not _agree(embed, rows, np.split(rows, len(rows))):
            raise ValueError(
                "In evaluation mode, encoder gives a row another output alone than in a batch, so "
                "no balance would hold. Look for batch norm with track_running_stats=False, "
                "dropout that ignores self.training, or attention without batch_first=True."
            )

    def trainable(self) -> "FlatRows":
        return FlatRows(replace(self, module=copy.deepcopy(self.module)))


def _agree(embed: Callable, rows: np.ndarray, batches: list[np.ndarray]) -> bool:
    """Tell whether some rows get the same output when they are written as these batches."""
    try:
        expected, found = embed(rows), np.vstack(list(map(embed, batches)))
        return np.abs(found - expected).max() <= _ROUNDING * np.abs(expected).max()
    except _FAILURES:
        return False


class FlatRows(nn.Module):
    """Runs a backbone on flat rows, and flattens what it returns."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone, self.module = backbone, backbone.module

    def forward(self, x: Tensor) -> Tensor:
        if self.backbone.form == "indices":
            require_exact_ids(x, "X")
        return self.backbone.run(x).reshape(len(x), -1)

    def freeze(self) -> Backbone:
        self.module.zero_grad()
        return replace(self.backbone, module=self.module.cpu().eval())


@torch.no_grad()
def adopt(
    module: nn.Module,
    rows: np.ndarray,
    row_shape: list[int],
    device: str,
    argument: str,
    packing: Packing | None = None,
) -> Backbone:
    """Copy a module, and find the form in which it takes these flat rows."""
    errors = []
    for form in ["as given"] if packing else _FORMS:
        if form == "indices" and (rows % 1).any():
            continue
        own = copy.deepcopy(module).to("cpu", torch.float32).eval()
        backbone = Backbone(own, row_shape, form, [], device, packing)
        try:
            output = backbone.run(torch.tensor(rows))
        except _FAILURES as error:
            errors.append(error)
            continue
        if not isinstance(output, Tensor):
            raise ValueError(
                f"{argument} returned {type(output).__name__}, not one tensor. Wrap it in a module "
                "that pools its output into one vector per row: for a Hugging Face model, the "
                "mean of last_hidden_state where attention_mask is 1, or pooler_output."
            )
        if output.shape[:1] == (len(rows),):
            return replace(backbone, output_shape=list(output.shape[1:]))
        found = tuple(output.shape)
        errors.append(TypeError(f"it returned {found}, not a tensor with one entry per row"))
    batch = f"a float32 batch of shape {(len(rows), *row_shape)}"
    if packing:
        batch = f"a batch of the keyword arguments {listing(packing.forms)}"
    raise ValueError(
        f"{argument} failed on {batch}: {errors[0]}. Pass a module that takes such a batch and "
        "returns one tensor."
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
