"""The skorch callbacks that every fit runs."""

import math
from typing import Any

from skorch import NeuralNet
from skorch.callbacks import Callback
from tqdm import tqdm


class EpochSummary(Callback):
    """Records each epoch's mean losses, and stops a run that diverged."""

    def on_batch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        if not math.isfinite(loss := net.history[-1]["batches"][-1]["train_loss"]):
            raise ValueError(
                f"Training diverged: the loss was {loss} in epoch {len(net.history)}. Lower "
                "learning_rate_init or the weights of the loss terms."
            )

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        batches = net.history[-1]["batches"]
        for name in (name for name in batches[0] if "loss" in name):
            net.history.record(name, sum(batch[name] for batch in batches) / len(batches))


class Progress(Callback):
    """One bar for the whole run."""

    def __init__(self, bar: tqdm) -> None:
        self.bar = bar

    def on_batch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.bar.update()

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.bar.set_postfix(epoch=len(net.history), loss=net.history[-1, "train_loss"])
