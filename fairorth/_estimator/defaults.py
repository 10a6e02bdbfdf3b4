"""Turn parameters into settings. Every "auto" follows from the shape of the data."""

import math
from typing import Any

import numpy as np

from fairorth._estimator.plan import Plan
from fairorth._input.reader import Reader
from fairorth._input.training_data import TrainingData
from fairorth._network.backbone import Backbone
from fairorth._network.frozen import FrozenNetwork
from fairorth._network.settings import Architecture, Schedule, Training
from fairorth._network.training import resolve_device

_SMALL_TABLE = 10_000


def n_members(n_rows: int, backbone: Backbone | None, earlier: FrozenNetwork | None) -> int:
    """Choose how many encoders to cross-fit. They cannot share a backbone that learns."""
    if backbone and backbone.learns:
        return 1
    if earlier and earlier.n_members > 1:
        return earlier.n_members
    return 5 if n_rows < _SMALL_TABLE else 3


def n_components(params: dict[str, Any], reader: Reader) -> int:
    n_groups = len(reader.grouping.labels) if reader.grouping else 0
    return int(_auto(params["n_components"], min(max(2, len(reader.classes or []), n_groups), 64)))


def architecture(
    params: dict[str, Any], data: TrainingData, backbone: Backbone | None, n_members: int = 1
) -> Architecture:
    n_outputs = len(data.target.labels or [None])
    n_groups = len(data.groups.labels) if data.groups else 0
    given: dict[str, Any] = {
        name: _layers(v) for name, v in params.items() if "layer_sizes" in name
    }
    given |= {name: bool(params[name]) for name in ("orthogonal", "variational") if name in params}
    return Architecture(
        n_members=n_members,
        n_features=backbone.width if backbone else data.features.encoder.width,
        n_components=n_components(params, Reader.of(data)),
        n_outputs=n_outputs,
        n_groups=n_groups,
        **given,
    )


def schedule(params: dict[str, Any], data: TrainingData) -> Schedule:
    fair = data.groups is not None
    return Schedule(
        lambda_e=float(params["lambda_e"]) * fair,
        lambda_od=float(params["lambda_od"]) * fair,
        gamma_e=float(params["gamma_e"]),
        gamma_od=float(params["gamma_od"]),
        step_size=_auto(params["step_size"], None),
    )


def training(params: dict[str, Any], data: TrainingData, plan: Plan) -> Training:
    """Choose the optimiser's settings."""
    # Copies add no evidence, so "auto" trains as long as their originals call for.
    n_rows = len(data.independent_rows) if params["max_epochs"] == "auto" else len(data)
    deep = plan.deep
    batch_size = np.clip(4 * math.sqrt(n_rows), 32, 128 if deep else 2048)
    batch_size = int(_auto(params["batch_size"], batch_size))
    # An ensemble on a large table has quiet gradients, and converges sooner with less momentum.
    quiet = plan.n_members > 1 and n_rows >= _SMALL_TABLE
    momentum, n_steps = (0.7, 80.0) if quiet else (0.9, 120.0)
    # Longer runs overfit small tables; large ones and many classes need more steps.
    n_steps *= max(n_rows / 1000, 1) ** 0.25 * math.sqrt(_target_bits(data))
    epochs = max(10 if deep else 2, round(n_steps / math.ceil(n_rows / batch_size)))
    rate = float(params["learning_rate_init"])
    alpha = weight_decay(params, data, n_rows)
    return Training(
        max_epochs=int(_auto(params["max_epochs"], epochs)),
        epoch_share=n_rows / len(data),
        batch_size=batch_size,
        learning_rate=params["learning_rate"],
        learning_rate_init=rate,
        momentum=momentum,
        alpha=alpha,
        encoder_learning_rate_init=float(
            _auto(params.get("encoder_learning_rate_init", "auto"), 0.3 * rate if deep else rate)
        ),
        encoder_alpha=float(_auto(params.get("encoder_alpha", "auto"), alpha)),
        device=resolve_device(params["device"]),
        verbose=int(params["verbose"]),
        seed=plan.seed,
    )


def weight_decay(params: dict[str, Any], data: TrainingData, n_rows: int) -> float:
    return float(_auto(params["alpha"], min(8 / n_rows, 0.015) / _target_bits(data)))


def n_cells(params: dict[str, Any], data: TrainingData, sizes: np.ndarray) -> int:
    """Choose few cells for small groups: each one adds sampling noise to the balance."""
    # A tiny group cannot be balanced well at any resolution, so it does not set it for all.
    smallest = max(sizes[sizes > 0].min(), sizes.sum() / 20)
    most = 12 if data.target.labels else 16
    by_size = int(np.clip(round(0.85 * smallest ** (1 / 3)), 4, most))
    n_classes = len(data.target.labels or [])
    return int(_auto(params["n_cells"], max(by_size + n_classes - 2, round(1.5 * n_classes))))


def _target_bits(data: TrainingData) -> float:
    return math.log2(max(len(data.target.labels or []), 2))


def _auto(value: Any, chosen: Any) -> Any:
    return chosen if isinstance(value, str) else value


def _layers(sizes: Any) -> tuple[int, ...]:
    return tuple(int(size) for size in np.atleast_1d(sizes))
