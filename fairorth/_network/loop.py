"""The training loop of Algorithm 1 with its callbacks, run by skorch for any `Learner`."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from skorch import NeuralNet
from skorch.callbacks import (
    BatchScoring,
    Callback,
    Checkpoint,
    EarlyStopping,
    EpochScoring,
    InputShapeSetter,
    LRScheduler,
)
from torch import Tensor
from tqdm import tqdm

from fairorth._network.backbone import Backbone
from fairorth._network.batches import Batches, TrainingSet
from fairorth._network.learner import ENCODER_PARTS, GROUP_PARTS, Learner, Training
from fairorth._network.trained import History, Network

_WARM_UP = 0.2  # the share of a one-cycle run in which the learning rate rises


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


class _InterruptedError(Exception):
    """Carries Ctrl-C past skorch, which would return a half-trained model as if done."""


class _Net(NeuralNet):
    """Minimises a `Learner`'s objective."""

    def __init__(self, *args: Any, run: Training, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.run = run

    def get_default_callbacks(self) -> list[tuple[str, Callback]]:
        return [("summary", EpochSummary())]

    def fit_loop(self, X: TrainingSet, *args: Any, **kwargs: Any) -> "_Net":
        self.step_, self.n_steps_ = 0, _n_steps(X, self.run)
        try:
            return super().fit_loop(X, *args, **kwargs)
        except KeyboardInterrupt as interrupt:
            # skorch's EarlyStopping ends training with the same exception as Ctrl-C.
            stoppers = [c for _, c in self.callbacks_ if isinstance(c, EarlyStopping)]
            if any(getattr(stopper, "misses_", -1) >= stopper.patience for stopper in stoppers):
                return self
            raise _InterruptedError from interrupt

    def train_step(self, batch: Any, **fit_params: Any) -> dict[str, Any]:
        if self.run.learning_rate == "one_cycle":
            share = _one_cycle((self.step_ + 0.5) / self.n_steps_)
            for group in self.optimizer_.param_groups:
                group["lr"] = group.setdefault("peak_lr", group["lr"]) * share
        self.step_ += 1
        return super().train_step(batch, **fit_params)

    def infer(self, x: dict[str, Tensor], **fit_params: Any) -> dict[str, Tensor]:
        batch = {name: part.to(self.device) for name, part in x.items()}
        return self.module_.mean_losses(**batch, generator=self.iterator_train__generator)

    def get_loss(self, terms: dict[str, Tensor], *args: Any, **kwargs: Any) -> Tensor:
        total, weights = self.module_.objective(
            terms, len(self.history), self.step_ / self.n_steps_
        )
        for name, loss in terms.items():
            self.history.record_batch(name, loss.item())
        for name, weight in weights.items():
            self.history.record(name, weight)
        return total


def train(
    rows: TrainingSet,
    build: Callable[[torch.Generator], Learner],
    run: Training,
    callbacks: list[Any],
    backbone: Backbone | None = None,
    earlier: Network | None = None,
) -> tuple[Network, History]:
    """Build and train a model, and return its weights with one record per epoch."""
    require_usable(callbacks)
    if any(isinstance(callback, LRScheduler) for callback in unnamed(callbacks)):
        run = replace(run, learning_rate="constant")  # or the one-cycle rule would overwrite it
    generator = torch.Generator().manual_seed(run.seed)
    model = build(generator)
    if backbone is not None:
        model.backbone = backbone.trainable()
    if earlier is not None:
        model.resume(earlier)
    total = _n_steps(rows, run)
    with tqdm(total=total, desc="Training", unit="batch", disable=not run.verbose) as bar:
        net = _Net(
            model,
            criterion=torch.nn.Identity,
            run=run,
            optimizer=torch.optim.Adam,
            optimizer__param_groups=_parameter_groups(model, run),
            optimizer__weight_decay=run.alpha / model.shape.n_members,  # the loss is their mean
            optimizer__betas=(run.momentum * model.uses_momentum, 0.999),
            optimizer__fused=True,
            lr=run.learning_rate_init,
            max_epochs=run.max_epochs,
            batch_size=run.batch_size,
            iterator_train=Batches,
            iterator_train__generator=generator,
            train_split=None,
            callbacks=[("progress", Progress(bar)), *callbacks],
            device=run.device,
            verbose=run.verbose,
        )
        try:
            with torch.enable_grad():
                net.fit(rows)
        except _InterruptedError as error:
            raise error.__cause__ or KeyboardInterrupt from None
    history = [
        {name: value for name, value in epoch.items() if type(value) in (int, float)}
        for epoch in net.history
    ]
    return model.freeze(), history


def resolve_device(device: Any) -> str:
    """Return the name of a device that exists."""
    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.zeros(1, device=device).cpu()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise ValueError(
            f'device={device!r} is not available on this machine. Use "auto" or "cpu".'
        ) from error
    return str(device)


def _parameter_groups(model: Learner, run: Training) -> list[tuple[str, dict[str, float]]]:
    """Return the parts whose learning rate or weight decay is their own, as skorch takes them."""
    usual, groups = (run.learning_rate_init, run.alpha), []
    for part, _ in model.named_children():
        rate, alpha = usual
        if part in ENCODER_PARTS:
            rate, alpha = run.encoder_learning_rate_init, run.encoder_alpha
        if part in GROUP_PARTS:
            rate *= run.group_speed
        if (rate, alpha) != usual:
            groups.append(
                (f"{part}.*", {"lr": rate, "weight_decay": alpha / model.shape.n_members})
            )
    return groups


def _n_steps(rows: TrainingSet, run: Training) -> int:
    return run.max_epochs * math.ceil(len(rows) / run.batch_size)


def _one_cycle(done: float) -> float:
    if done < _WARM_UP:
        return done / _WARM_UP
    return 0.5 + 0.5 * math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))
