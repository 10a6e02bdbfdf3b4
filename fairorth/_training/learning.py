"""Train a network on what was read, for the main transformer and its rivals alike."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from fairorth._grouped import strata_of
from fairorth._input.sample import Sample
from fairorth._messages import warn
from fairorth._scoring.network import Codes, History, Network
from fairorth._settings import Settings
from fairorth._training import defaults
from fairorth._training.backbone import Backbone, seeded
from fairorth._training.batches import Labels, TrainingSet
from fairorth._training.length import HeldOutLoss, train_while_it_pays
from fairorth._training.loop import train
from fairorth._training.setup import Setup
from fairorth._training.specs import Training
from fairorth.exceptions import CollapseWarning

_MAX_WIDTH_TO_RERUN = 20_000  # features; beyond it, one run can take a minute


def training_set(sample: Sample, settings: Settings, setup: Setup, run: Training) -> TrainingSet:
    inputs = sample.features.for_training if setup.embeddings is None else setup.embeddings
    of_member = [np.flatnonzero(setup.folds != member) for member in range(setup.n_members)]
    labels = Labels.of(sample, strata_of(sample, settings).of_row)
    return TrainingSet(inputs, labels, of_member, run.epoch_share)


def train_network(sample: Sample, settings: Settings, setup: Setup) -> tuple[Network, History]:
    backbone, deep = setup.backbone, setup.deep
    run = defaults.training(settings, sample, setup.n_members, deep, setup.seed)
    rows = training_set(sample, settings, setup, run)
    once = partial(
        train, rows, setup.build, backbone=backbone if deep else None, earlier=setup.earlier
    )
    too_wide = backbone is None and sample.features.encoding.width > _MAX_WIDTH_TO_RERUN
    with seeded(setup.seed, run.device) if backbone else nullcontext():
        if settings.max_epochs or settings.callbacks or setup.n_members == 1 or too_wide:
            network, history = once(run, list(settings.callbacks or []))
        else:
            network, history = train_while_it_pays(once, run, HeldOutLoss.of(sample, rows, setup))
    return network if deep else replace(network, backbone=backbone), history


def train_in_passing(sample: Sample, settings: Settings, setup: Setup, n_rows: int) -> Network:
    """Take one quiet pass over rows that leave a stream of `n_rows`."""
    alpha = defaults.weight_decay(settings, sample, n_rows)
    one_pass = replace(settings, max_epochs=1, alpha=alpha, callbacks=None, verbose=0)
    if any((target.values == target.values[0]).all() for target in sample.targets):
        one_pass = replace(one_pass, constraint="demographic_parity")  # no strata to tell apart
    return train_network(sample, one_pass, setup)[0]


def fit_network(sample: Sample, settings: Settings, setup: Setup) -> tuple[Network, History]:
    """Train a network, and check that it can be used."""
    network, history = train_network(sample, settings, setup)
    rows = np.random.default_rng(setup.seed).permutation(len(sample))
    rows = rows[: 128 if setup.backbone else 1000]
    if isinstance(network.backbone, Backbone):  # training can wake a layer that started out silent
        network.backbone.require_independent_rows(sample.features[rows[:4]])
    inputs = network.embedder()(sample.features[rows]).astype(np.float64)
    _warn_if_collapsed(network.encode(inputs, sample.group_codes[rows]))
    return network, history


def _warn_if_collapsed(codes: Codes) -> None:
    signal, noise = codes.mean_t.var(axis=1).sum(), (codes.std_t**2).mean(axis=1).max(axis=1).sum()
    if not np.isfinite(signal):
        raise ValueError("Training diverged in its last step. Lower learning_rate_init.")
    if signal < 0.02 * noise + 1e-10:
        warn(
            "z_T has collapsed: it hardly varies between rows, so it looks fair only because it "
            "holds nothing. Lower alpha or fairness weights such as lambda_od, or train longer.",
            CollapseWarning,
        )
