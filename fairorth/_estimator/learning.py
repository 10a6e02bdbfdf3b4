"""Train a network on what was read, for the main transformer and its rivals alike."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from fairorth._estimator import defaults
from fairorth._estimator.model import Model
from fairorth._estimator.plan import Plan
from fairorth._estimator.sketch import sketch_rows
from fairorth._input.reader import Reader
from fairorth._input.training_data import TrainingData
from fairorth._messages import warn
from fairorth._network.backbone import seeded
from fairorth._network.batches import Rows
from fairorth._network.frozen import FrozenNetwork
from fairorth._network.settings import Training
from fairorth._network.training import train
from fairorth.exceptions import CollapseWarning


def training_rows(data: TrainingData, plan: Plan, run: Training) -> Rows:
    features = data.features.for_training if plan.embeddings is None else plan.embeddings
    targets = data.targets if data.target.labels else data.targets.astype(np.float32)
    of_member = [np.flatnonzero(plan.folds != member) for member in range(plan.n_members)]
    return Rows(features, targets, data.group_codes, of_member, run.epoch_share)


def train_network(
    data: TrainingData, params: dict[str, Any], plan: Plan
) -> tuple[FrozenNetwork, list[dict[str, float]]]:
    backbone, deep, run = plan.backbone, plan.deep, defaults.training(params, data, plan)
    with seeded(plan.seed) if backbone else nullcontext():
        network, history = train(
            training_rows(data, plan, run),
            plan.build,
            run,
            list(params["callbacks"] or []),
            backbone if deep else None,
            plan.earlier,
        )
    return network if deep else replace(network, backbone=backbone), history


def fit_network(data: TrainingData, params: dict[str, Any], plan: Plan) -> Model:
    """Train a network, and return the model that emits its code as it is."""
    network, history = train_network(data, params, plan)
    sketch = sketch_rows(data.hashes[data.independent_rows])
    output = params.get("output", "mean")
    model = Model(Reader.of(data), network, history, sketch, output, plan.seed, len(data))
    sample = np.random.default_rng(plan.seed).permutation(len(data))
    sample = sample[: 128 if plan.backbone else 1000]
    if network.backbone:  # training can switch on a layer that started out silent
        network.backbone.require_independent_rows(data.features[sample[:4]])
    inputs = network.embedder()(data.features[sample])
    _warn_if_collapsed(network, model.network_input(inputs, data.group_codes[sample]))
    return model


def _warn_if_collapsed(network: FrozenNetwork, sample: Any) -> None:
    codes = network.encode(sample.astype(np.float64))
    signal, noise = codes.mean_t.var(axis=1).sum(), (codes.std_t**2).mean(axis=1).max(axis=1).sum()
    if not np.isfinite(signal):
        raise ValueError("Training diverged in its last step. Lower learning_rate_init.")
    if signal < 0.02 * noise + 1e-10:
        warn(
            "z_T has collapsed: it hardly varies between rows, so it looks fair only because it "
            "holds nothing. Lower alpha or fairness weights such as lambda_od, or train longer.",
            CollapseWarning,
        )
