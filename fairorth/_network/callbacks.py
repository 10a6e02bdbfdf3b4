"""The skorch callbacks that every fit runs."""

import math
from typing import Any

from skorch import NeuralNet
from skorch.callbacks import Callback
from tqdm import tqdm

TERMS = ("loss_t", "loss_s", "loss_e", "loss_od")


class EpochSummary(Callback):
    """Records each epoch's mean losses and final weights, and stops a run that diverged."""

    def on_batch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        if not math.isfinite(loss := net.history[-1]["batches"][-1]["train_loss"]):
            raise ValueError(
                f"Training diverged: the loss was {loss} in epoch {len(net.history)}. Lower "
                "learning_rate_init, lambda_e, lambda_od or their gammas."
            )

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        batches = net.history[-1]["batches"]
        for name in ("train_loss", *TERMS):
            net.history.record(name, sum(batch[name] for batch in batches) / len(batches))
        for name in ("lambda_e", "lambda_od"):
            net.history.record(name, batches[-1][name])


class Progress(Callback):
    """One bar for the whole run."""

    def __init__(self, bar: tqdm) -> None:
        self.bar = bar

    def on_batch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.bar.update()

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.bar.set_postfix(epoch=len(net.history), loss=net.history[-1, "train_loss"])
