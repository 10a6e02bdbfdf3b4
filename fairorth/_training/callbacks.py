"""The skorch callbacks that every fit runs, and the checks on a user's own."""

import math
from collections.abc import Callable
from typing import Any

from skorch import NeuralNet
from skorch.callbacks import BatchScoring, Callback, Checkpoint, EpochScoring, InputShapeSetter
from tqdm import tqdm


class EpochSummary(Callback):
    """Records each epoch's mean losses, flags the best so far, and stops a run that diverged."""

    def on_batch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        loss = net.history[-1]["batches"][-1]["train_loss"]
        if not math.isfinite(loss):
            raise ValueError(
                f"Training diverged: the loss was {loss} in epoch {len(net.history)}. Lower "
                "learning_rate_init or the weights of the loss terms."
            )

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        batches = net.history[-1]["batches"]
        for name in (name for name in batches[0] if "loss" in name):
            loss = sum(batch[name] for batch in batches) / len(batches)
            net.history.record(f"{name}_best", all(loss < e[name] for e in net.history[:-1]))
            net.history.record(name, loss)


class Progress(Callback):
    """One bar for the whole run."""

    def __init__(self, bar: tqdm) -> None:
        self.bar = bar

    def on_batch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.bar.update()

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.bar.set_postfix(epoch=len(net.history), loss=net.history[-1, "train_loss"])


class Halfway(Callback):
    """Calls a function with the module once half of the steps are taken."""

    def __init__(self, look: Callable[[Any], Any]) -> None:
        self.look = look

    def on_batch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        if net.step_ == net.n_steps_ // 2:
            self.look(net.module_)


def unnamed(callbacks: list[Any]) -> list[Callback]:
    return [callback[1] if isinstance(callback, tuple) else callback for callback in callbacks]


def require_usable(callbacks: list[Any]) -> None:
    """Refuse callbacks that cannot do here what skorch says they do."""
    for callback in unnamed(callbacks):
        name, monitor = type(callback).__name__, getattr(callback, "monitor", None)
        if isinstance(callback, EpochScoring | BatchScoring | InputShapeSetter):
            raise ValueError(
                f"callbacks holds {name}, which needs a net that predicts y from an array. This "
                "one returns its loss terms: read those in history_, and score the fitted pipeline."
            )
        if not isinstance(monitor, str):
            continue
        usable = "train_loss_best" if isinstance(callback, Checkpoint) else "train_loss"
        if monitor.startswith("valid"):
            raise ValueError(
                f"{name} monitors {monitor!r}, but there is no validation split. "
                f"Set monitor={usable!r}."
            )
        if isinstance(callback, Checkpoint) and not monitor.endswith("_best"):
            raise ValueError(
                f"{name} monitors {monitor!r}, but it needs a flag. Set monitor={usable!r}."
            )
