"""Fit a model: train the network, then balance the codebook."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairorth._codebook.codebook import Codebook, fit_codebook
from fairorth._constraint import Strata, stratify
from fairorth._estimator import cross_fitting, defaults
from fairorth._estimator.model import Model
from fairorth._estimator.sketch import sketch_rows
from fairorth._input.groups import Groups
from fairorth._input.levels import key_of
from fairorth._input.training_data import TrainingData
from fairorth._messages import listing, plain, warn
from fairorth._network.batches import Rows
from fairorth._network.frozen import FrozenNetwork
from fairorth._network.learner import Learner
from fairorth._network.model import OrthogonalModel
from fairorth._network.training import train
from fairorth._parameters import draw_seed
from fairorth.exceptions import CollapseWarning, FairnessWarning

_ENOUGH_TO_BALANCE = 100
_USEFUL_SHARE = 0.05  # of the variance explained before balancing


Fitted = tuple[Model, list[dict[str, float]]]  # with the training history


def fit_network(
    data: TrainingData,
    params: dict[str, Any],
    build: Callable[..., Learner],
    seed: int,
    folds: np.ndarray | None = None,
) -> Fitted:
    """Train a network, and return the model that emits its code as it is."""
    targets = data.targets if data.target.labels else data.targets.astype(np.float32)
    folds = np.full(len(data), -1) if folds is None else folds
    rows = Rows(data.features, targets, data.group_codes, folds)
    run = defaults.training(params, data, seed)
    network, history = train(rows, build, run, list(params["callbacks"] or []))
    model = Model(
        encoder=data.features.encoder,
        network=network,
        sketch=sketch_rows(data.hashes[cross_fitting.independent_rows(data)]),
        output=params.get("output", "mean"),
        seed=seed,
        n_rows=len(data),
        target_type=data.target.kind,
        sensitive_positions=data.sensitive_positions,
        grouping=data.groups.grouping if data.groups else None,
    )
    sample = np.random.default_rng(seed).permutation(len(data))[:1000]
    _warn_if_collapsed(
        network, model.network_input(data.features[sample], data.group_codes[sample])
    )
    return model, history


def fit_orthogonal(data: TrainingData, params: dict[str, Any]) -> Fitted:
    """Train the paper's model and, unless its raw output is wanted, balance a codebook."""
    seed = draw_seed(params["random_state"])
    strata = stratify(params["constraint"], len(data), data.target, params["pos_label"])
    sizes = _group_sizes(data.groups, strata) if data.groups else np.empty((0, 0))
    balanced = params["output"] == "balanced" and data.groups is not None
    shape = defaults.architecture(params, data, cross_fitted=balanced)
    folds = cross_fitting.assign_folds(data, shape.n_members, np.random.default_rng(seed))
    build = partial(OrthogonalModel, shape, defaults.schedule(params, data))
    model, history = fit_network(data, params, build, seed, folds)
    model = replace(model, constraint=params["constraint"], pos_label=plain(params["pos_label"]))
    if balanced:
        codebook = _balance(model.network, data, strata, sizes, folds, params, seed)
        support = [[key_of(strata.labels[s]), np.flatnonzero(row)] for s, row in enumerate(sizes)]
        predictions = data.target.decode(codebook.centers)
        model = replace(model, codebook=codebook, cell_predictions=predictions, support=support)
    return model, history


def _group_sizes(groups: Groups, strata: Strata) -> np.ndarray:
    sizes = strata.group_sizes(groups.codes, len(groups.labels))
    if (np.count_nonzero(sizes, axis=1) < 2).all():
        raise ValueError(
            f"No constrained class of y ({listing(strata.labels)}) has rows from two groups, so "
            'there is nothing to equalise. Add such rows, or use constraint="demographic_parity".'
        )
    if small := strata.small_groups(sizes, groups.labels, _ENOUGH_TO_BALANCE):
        warn(
            f"Too small to balance reliably, with fewer than {_ENOUGH_TO_BALANCE} rows: "
            f"{listing(small, quote=False, most=50)}. The output may reveal these groups. Add rows "
            "or merge groups.",
            FairnessWarning,
        )
    return sizes


def _balance(
    network: FrozenNetwork,
    data: TrainingData,
    strata: Strata,
    sizes: np.ndarray,
    folds: np.ndarray,
    params: dict[str, Any],
    seed: int,
) -> Codebook:
    n_cells = defaults.n_cells(params, data, sizes)
    width = n_cells + int(np.count_nonzero(sizes))
    rows, truth = cross_fitting.balancing_rows(
        data, strata, width, np.random.default_rng([seed, 1])
    )
    codebook, explained = fit_codebook(
        cross_fitting.held_out(network, data, rows, folds, seed),
        truth,
        strata=strata.of_class,
        group_aware=bool(params["group_aware"]),
        n_cells=n_cells,
        budget=float(params["leakage_budget"]),
        seed=seed,
    )
    noise = 3 / len(rows)
    if explained.before <= noise:
        warn(
            "The output has nothing to predict with: on held-out rows the network found no signal "
            "for y even before balancing. Add rows or columns, or lower lambda_od or alpha.",
            CollapseWarning,
        )
    elif explained.after < _USEFUL_SHARE * explained.before:
        warn(
            "Fairness leaves nothing to predict with: the cells explain "
            f"{max(explained.after, 0):.1%} of the variance of y, against {explained.before:.1%} "
            'before balancing. Try group_aware=True, constraint="equalized_odds", a larger '
            "leakage_budget, or columns that are less tied to the group.",
            CollapseWarning,
        )
    return codebook


def _warn_if_collapsed(network: FrozenNetwork, sample: Any) -> None:
    codes = network.encode(sample)
    signal, noise = codes.mean_t.var(axis=1).sum(), (codes.std_t**2).mean(axis=1).max(axis=1).sum()
    if not np.isfinite(signal):
        raise ValueError("Training diverged in its last step. Lower learning_rate_init.")
    if signal < 0.02 * noise + 1e-10:
        warn(
            "z_T has collapsed: it hardly varies between rows, so it looks fair only because it "
            "holds nothing. Lower alpha or fairness weights such as lambda_od, or train longer.",
            CollapseWarning,
        )
