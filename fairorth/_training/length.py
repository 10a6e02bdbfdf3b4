"""Decide how long to train, from the loss on the rows that each member skipped."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from fairorth._input.sample import Sample
from fairorth._scoring.network import Network
from fairorth._training import losses
from fairorth._training.batches import TrainingSet
from fairorth._training.callbacks import Halfway
from fairorth._training.setup import Setup
from fairorth._training.specs import Training

_MAX_ROWS = 4000  # enough to see a gain of a tenth
_STILL_LEARNING = 0.15  # a run that made this share of its gain in its second half ended too soon
_LONGER, _MAX_RUNS = 3, 3  # so that a fit takes at most 13 times the first run


@dataclass(frozen=True)
class HeldOutLoss:
    """L_T on some rows, each judged by the member that skipped it."""

    inputs: Any
    targets: list[torch.Tensor]
    sizes: list[int]
    weights: np.ndarray  # they sum to 1
    folds: np.ndarray

    @classmethod
    def of(cls, sample: Sample, rows: TrainingSet, setup: Setup) -> Self:
        some = np.random.default_rng(setup.seed).permutation(len(sample))[:_MAX_ROWS]
        sizes = [len(target.labels or [None]) for target in sample.targets]
        weights = sample.weights[some] / sample.weights[some].sum()
        return cls(
            rows.inputs[some], rows.labels.rows(some).targets, sizes, weights, setup.folds[some]
        )

    def by_row(self, network: Network) -> np.ndarray:
        logits = network.target_logits(network.encode(self.inputs).mean_t)
        heads = torch.tensor(logits[self.folds, np.arange(len(self.folds))]).split(self.sizes, -1)
        return sum(map(losses.target_loss, heads, self.targets), torch.zeros(())).numpy()

    def of_a_constant(self) -> np.ndarray:
        total = np.zeros(len(self.folds))
        for y in (target.numpy() for target in self.targets):
            quantity = y.dtype.kind == "f"
            total += y**2 / 2 if quantity else -np.log(np.bincount(y, self.weights)[y])
        return total


def train_while_it_pays(
    train: Callable[[Training, list[Any]], tuple[Network, Any]], run: Training, loss: HeldOutLoss
) -> tuple[Network, Any]:
    """Start anew with a longer run if the last one found little, or found much of it late."""
    unlearned, halfway = loss.weights @ loss.of_a_constant(), []
    look = Halfway(lambda model: halfway.append(loss.weights @ loss.by_row(model.freeze())))
    tried: list[tuple[float, tuple[Network, Any]]] = []
    for _ in range(_MAX_RUNS):
        trained = train(run, [look])
        final = loss.weights @ loss.by_row(trained[0])
        improved = all(final < earlier for earlier, _ in tried)
        tried.append((final, trained))
        late, gain = (halfway or [final])[-1] - final, unlearned - final
        if not improved or (gain > 0 and late < _STILL_LEARNING * gain):
            break
        run = replace(run, max_epochs=_LONGER * run.max_epochs)
    return min(tried, key=lambda found: found[0])[1]
