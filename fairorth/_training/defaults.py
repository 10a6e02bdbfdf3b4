"""Choose whatever was left to "auto" in training. It follows from the shape of the data."""

import math

import numpy as np

from fairorth._input.sample import Sample
from fairorth._scoring.network import Network
from fairorth._settings import Settings
from fairorth._training.backbone import Backbone
from fairorth._training.loop import resolve_device
from fairorth._training.specs import Architecture, Schedule, Training

_SMALL_TABLE = 10_000


def n_members(n_rows: int, backbone: Backbone | None, earlier: Network | None) -> int:
    """Choose how many members to cross-fit. They cannot share a backbone that learns."""
    if backbone and backbone.learns:
        return 1
    if earlier and earlier.n_members > 1:
        return earlier.n_members
    return 5 if n_rows < _SMALL_TABLE else 3


def n_components(settings: Settings, n_classes: int, n_groups: int) -> int:
    return settings.n_components or min(max(2, n_classes, n_groups), 64)


def architecture(
    settings: Settings, sample: Sample, backbone: Backbone | None, n_members: int = 1
) -> Architecture:
    n_outputs = len(sample.target.labels or [None])
    n_groups = len(sample.groups.labels) if sample.groups else 0
    return Architecture(
        n_members=n_members,
        n_features=backbone.width if backbone else sample.features.encoding.width,
        n_components=n_components(settings, n_outputs, n_groups),
        n_outputs=n_outputs,
        n_groups=n_groups,
        hidden_layer_sizes=settings.hidden_layer_sizes,
        private_layer_sizes=settings.private_layer_sizes,
        predictor_layer_sizes=settings.predictor_layer_sizes,
        discriminator_layer_sizes=settings.discriminator_layer_sizes,
        orthogonal=settings.orthogonal,
        variational=settings.variational,
    )


def schedule(settings: Settings, sample: Sample) -> Schedule:
    fair = sample.groups is not None
    return Schedule(
        lambda_e=settings.lambda_e * fair,
        lambda_od=settings.lambda_od * fair,
        gamma_e=settings.gamma_e,
        gamma_od=settings.gamma_od,
        step_size=settings.step_size,
    )


def training(settings: Settings, sample: Sample, n_members: int, deep: bool, seed: int) -> Training:
    """Choose the optimiser's settings; `deep` tells whether a backbone learns too."""
    # Copies add no evidence, so "auto" trains as long as their originals call for.
    n_rows = round(sample.effective_size) if settings.max_epochs is None else len(sample)
    batch_size = np.clip(4 * math.sqrt(n_rows), 32, 128 if deep else 2048)
    batch_size = int(_auto(settings.batch_size, batch_size))
    # An ensemble on a large table has quiet gradients, and converges sooner with less momentum.
    quiet = n_members > 1 and n_rows >= _SMALL_TABLE
    momentum, n_steps = (0.7, 80.0) if quiet else (0.9, 120.0)
    # Longer runs overfit small tables; large ones and many classes need more steps.
    n_steps *= max(n_rows / 1000, 1) ** 0.25 * math.sqrt(_target_bits(sample))
    epochs = max(10 if deep else 2, round(n_steps / math.ceil(n_rows / batch_size)))
    rate = settings.learning_rate_init
    alpha = weight_decay(settings, sample, n_rows)
    return Training(
        max_epochs=int(_auto(settings.max_epochs, epochs)),
        epoch_share=n_rows / len(sample),
        batch_size=batch_size,
        learning_rate=settings.learning_rate,
        learning_rate_init=rate,
        momentum=momentum,
        alpha=alpha,
        encoder_learning_rate_init=float(
            _auto(settings.encoder_learning_rate_init, 0.3 * rate if deep else rate)
        ),
        encoder_alpha=float(_auto(settings.encoder_alpha, alpha)),
        device=resolve_device(settings.device),
        verbose=settings.verbose,
        seed=seed,
    )


def weight_decay(settings: Settings, sample: Sample, n_rows: int) -> float:
    return float(_auto(settings.alpha, min(8 / n_rows, 0.015) / _target_bits(sample)))


def _target_bits(sample: Sample) -> float:
    return math.log2(max(len(sample.target.labels or []), 2))


def _auto(given: float | None, chosen: float) -> float:
    return chosen if given is None else given
