"""Choose whatever was left to "auto" in training. It follows from the shape of the data."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fairorth._data.comparisons import supported_axes
from fairorth._data.levels import refuse_missing
from fairorth._data.sample import Sample
from fairorth._network.backbone import Backbone
from fairorth._network.learner import Architecture, Training
from fairorth._network.loop import resolve_device
from fairorth._utils.parameters import Settings

_SMALL_TABLE = 10_000
_MAX_BATCH = 2048
# At one learning rate for all, the target is overfitted before the rarer groups are learned.
_GROUP_SPEED = 3.0
_LAMBDA_E = 0.1  # in training, before a balance. More would only cost accuracy, which that keeps.
_REBUILDING = 8  # components of a code from which the row is rebuilt
_MAX_REBUILT = 10_000  # features: each batch is rebuilt in full, zeros included
# At these weights about half a dozen axes of a table's code hold something. With more, each row has
# a place of its own there, which no balance hides. Beside a target, the row has to compete.
_LAMBDA_R, _LAMBDA_R_BESIDE_A_TARGET = 0.014, 0.02
_WIDE = 64  # features with finely graded values, from which rows count as an embedding
_RIDGE = 25  # the noise has this variance, times the features per row
_LEAST_JITTER, _MOST_JITTER = 0.3, 1.7  # in standard deviations of a feature


def n_components(settings: Settings, classes: list[list[Any] | None], n_groups: int) -> int:
    rebuilds = settings.lambda_r or not classes
    n_outputs = sum(len(labels or [None]) for labels in classes)
    return settings.n_components or min(
        max(_REBUILDING if rebuilds else 2, n_outputs, n_groups), 64
    )


def code_width(settings: Settings, sample: Sample, *, of_an_embedding: bool) -> int:
    """Choose the width of a code without a target. A table fills only a few components."""
    supported = supported_axes(sample, sampled=settings.output == "sample")
    return supported if of_an_embedding else min(supported, _REBUILDING)


def architecture(
    settings: Settings, sample: Sample, backbone: Backbone | None, n_members: int = 1
) -> Architecture:
    classes, groups = [target.labels for target in sample.targets], sample.groups
    n_groups = len(groups.partition.protected) if groups else 0
    return Architecture(
        n_members=n_members,
        n_features=backbone.width if backbone else sample.features.encoding.width,
        n_components=n_components(settings, classes, n_groups),
        target_sizes=tuple(len(labels or [None]) for labels in classes),
        group_sizes=tuple(max(len(factor.labels), 1) for factor in sample.factors),
        hidden_layer_sizes=settings.hidden_layer_sizes,
        private_layer_sizes=_private_layer_sizes(settings, n_groups),
        predictor_layer_sizes=settings.predictor_layer_sizes,
        discriminator_layer_sizes=settings.discriminator_layer_sizes,
        orthogonal=settings.orthogonal,
        variational=settings.variational,
    )


def rival_architecture(
    settings: Settings, sample: Sample, backbone: Backbone | None
) -> Architecture:
    """The rivals know one target, and only the intersections of several attributes."""
    refuse_missing(~sample.target.known, "y is missing in", "The baselines need every outcome.")
    shape = architecture(settings, sample, backbone)
    return replace(shape, group_sizes=shape.group_sizes[-1:])


def objective(settings: Settings, sample: Sample, backbone: Backbone | None) -> Settings:
    """Return the settings with the weights that the loss terms have in training."""
    lambda_e = _auto(settings.lambda_e, _LAMBDA_E)
    if settings.price is not None:
        lambda_e = min(lambda_e, _LAMBDA_E)
    settings = replace(settings, lambda_e=lambda_e, lambda_r=_lambda_r(settings, sample, backbone))
    return settings if sample.groups else replace(settings, lambda_e=0.0, lambda_od=0.0)


def n_target_axes(sample: Sample) -> int:
    """Count the components that the targets need: one for a quantity, or each class but one."""
    return sum(max(len(target.labels or []) - 1, 1) for target in sample.targets)


def _lambda_r(settings: Settings, sample: Sample, backbone: Backbone | None) -> float:
    """Rebuild the row if there is no target, or in the components that a target leaves over."""
    obstacle, width = None, backbone.width if backbone else sample.features.encoding.width
    if backbone and backbone.learns:
        obstacle = (
            "An encoder that learns could make its own output trivial to rebuild. Pass y with "
            "lambda_r=0, or freeze it with encoder.requires_grad_(False)."
        )
    elif width > _MAX_REBUILT:
        obstacle = (
            f"X is encoded as {width:,} features, and at most {_MAX_REBUILT:,} can be "
            "rebuilt. Pass y with lambda_r=0, or reduce X first, for instance with TruncatedSVD."
        )
    has_room = (settings.n_components or 0) > n_target_axes(sample)
    fills = settings.emits_code and settings.balances and has_room and not obstacle
    chosen = fills * _LAMBDA_R_BESIDE_A_TARGET if sample.targets else _LAMBDA_R
    weight = _auto(settings.lambda_r, chosen)
    if weight and obstacle:
        raise ValueError(obstacle)
    return weight


def training(settings: Settings, sample: Sample, n_members: int, deep: bool, seed: int) -> Training:
    """Choose the optimiser's settings; `deep` tells whether a backbone learns too."""
    # "auto" trains as long as the evidence calls for, however many rows hold it.
    n_rows = round(sample.effective_size) if settings.max_epochs is None else len(sample)
    # An ensemble on a large table has quiet gradients. It converges sooner with less momentum,
    # and can learn the group faster without learning it by heart.
    quiet = n_members > 1 and n_rows >= _SMALL_TABLE
    by_size = int(np.clip(4 * math.sqrt(n_rows), 32, 128 if deep else _MAX_BATCH))
    batch_size = settings.batch_size or by_size
    n_steps = _n_steps(sample, n_rows, n_members, quiet)
    epochs = max(10 if deep else 2, round(n_steps / math.ceil(n_rows / batch_size)))
    if quiet and settings.batch_size is None and _target_bits(sample) == _group_bits(sample) == 1:
        # One bit of each is learned as well in half the steps, whose overhead is most of the time.
        batch_size = min(2 * batch_size, _MAX_BATCH)
    rate = settings.learning_rate_init
    alpha = weight_decay(settings, sample, n_rows)
    return Training(
        max_epochs=settings.max_epochs or epochs,
        epoch_share=n_rows / len(sample),
        batch_size=batch_size,
        learning_rate=settings.learning_rate,
        learning_rate_init=rate,
        group_speed=_GROUP_SPEED if quiet and settings.private_layer_sizes != () else 1.0,
        momentum=0.7 if quiet else 0.9,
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
    # It stands for a prior, so it is in proportion to the weight of the likelihood.
    likelihood = 1.0 if sample.targets else _auto(settings.lambda_r, _LAMBDA_R)
    labelled = n_rows * max((target.known.mean() for target in sample.targets), default=1)
    return float(
        _auto(settings.alpha, likelihood * min(8 / labelled, 0.015) / _target_bits(sample))
    )


def spreads_of_an_embedding(inputs: Any) -> np.ndarray | None:
    """Return the spread of each finely graded feature of some rows, if they have many such."""
    if sparse.issparse(inputs):
        return None
    n_values = np.count_nonzero(np.diff(np.sort(inputs, axis=0), axis=0), axis=0)
    is_fine = n_values > len(inputs) / 4
    return is_fine * inputs.std(axis=0) if is_fine.sum() >= _WIDE else None


def jitter(settings: Settings, spreads: np.ndarray | None, n_rows: float) -> Tensor | None:
    """Return the size of the noise that each feature of an embedding gets in training.

    A network learns such rows by heart. Weight decay that is strong enough to prevent that wipes
    out the estimate of the group, whereas noise acts like a ridge on the whole function.
    """
    if settings.alpha is not None or spreads is None:
        return None
    size = min(math.sqrt(_RIDGE * np.count_nonzero(spreads) / n_rows), _MOST_JITTER)
    return torch.tensor(size * spreads, dtype=torch.float32) if size >= _LEAST_JITTER else None


def _private_layer_sizes(settings: Settings, n_groups: int) -> tuple[int, ...]:
    """A balance needs an estimate of each group, so more groups get a wider path to z_S."""
    if settings.private_layer_sizes is not None:
        return settings.private_layer_sizes
    return (min(max(16 * n_groups, 32), 128) if settings.balances else 32,)


def _n_steps(sample: Sample, n_rows: int, n_members: int, quiet: bool) -> float:
    """Longer runs overfit small tables; large ones and many classes need more steps."""
    n_steps = 80.0 if quiet else 120.0
    n_steps *= max(n_rows / 1000, 1) ** 0.25 * math.sqrt(_target_bits(sample))
    if not sample.targets:  # a whole row takes longer to learn than one column
        n_steps *= 2
    if n_members > 1:  # the balance rests on an estimate of each group
        n_steps *= _group_bits(sample) ** 0.4
    return n_steps


def _group_bits(sample: Sample) -> float:
    return math.log2(max([2, *(len(factor.labels) for factor in sample.factors)]))


def _target_bits(sample: Sample) -> float:
    return sum(math.log2(max(len(target.labels or []), 2)) for target in sample.targets) or 1.0


def _auto(given: float | None, chosen: float) -> float:
    return chosen if given is None else given
