"""Fit the paper's model: train the network, then balance the codebook."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fairorth._codebook.codebook import Codebook, fit_codebook
from fairorth._constraint import Strata, stratify
from fairorth._estimator import cross_fitting, defaults
from fairorth._estimator.learning import fit_network
from fairorth._estimator.model import Model
from fairorth._estimator.plan import Plan, adopt_encoder
from fairorth._input.groups import Groups
from fairorth._input.levels import key_of
from fairorth._input.training_data import TrainingData
from fairorth._messages import listing, plain, warn
from fairorth._network.frozen import FrozenNetwork
from fairorth._network.model import OrthogonalModel
from fairorth._threads import one_thread
from fairorth.exceptions import CollapseWarning, FairnessWarning

_ENOUGH_TO_BALANCE = 100
_ROWS_PER_CELL = 8  # that a group needs as well
_USEFUL_SHARE = 0.05  # of the variance explained before balancing


def plan_orthogonal(
    data: TrainingData,
    params: dict[str, Any],
    seed: int,
    earlier: FrozenNetwork | None = None,
    deal: Callable[[TrainingData, int, int], np.ndarray] = cross_fitting.even_folds,
) -> Plan:
    """Plan one network for a raw output, or a cross-fitted ensemble for a balanced one."""
    backbone = earlier.backbone if earlier else adopt_encoder(data, params, seed)
    n_members, folds = 1, None
    if params["output"] == "balanced" and data.groups is not None:
        n_members = defaults.n_members(len(data), backbone, earlier)
        folds = deal(data, n_members, seed)
    shape = defaults.architecture(params, data, backbone, n_members)
    build = partial(OrthogonalModel, shape, defaults.schedule(params, data))
    return Plan.of(data, build, seed, backbone, n_members=n_members, folds=folds, earlier=earlier)


def fit_orthogonal(data: TrainingData, params: dict[str, Any], plan: Plan) -> Model:
    strata = stratify(params["constraint"], len(data), data.target, params["pos_label"])
    if data.groups:
        sizes = _group_sizes(data.groups, strata, plan.held)
        n_cells = defaults.n_cells(params, data, sizes) if plan.balances else 0
        _warn_of_small_groups(data.groups, strata, sizes, n_cells)
    model = fit_network(data, params, plan)
    model = replace(model, constraint=params["constraint"], pos_label=plain(params["pos_label"]))
    if not plan.balances:
        _warn_of_idle_parameters(params)
        return model
    with one_thread():
        codebook = _balance(model.network, data, strata, sizes, n_cells, params, plan)
    known = (sizes > 0) | (data.groups.counts == 0 if data.groups else False)
    support = [[key_of(strata.labels[s]), np.flatnonzero(row)] for s, row in enumerate(known)]
    predictions = data.target.decode(codebook.centers)
    return replace(model, codebook=codebook, cell_predictions=predictions, support=support)


def _group_sizes(groups: Groups, strata: Strata, held: np.ndarray) -> np.ndarray:
    """Count the rows that can be balanced on; a group with none of those still counts as one."""
    everyone = strata.group_sizes(groups.codes, len(groups.labels))
    sizes = strata.group_sizes(np.where(held, groups.codes, -1), len(groups.labels))
    sizes = np.maximum(sizes, everyone > 0)
    if (np.count_nonzero(sizes, axis=1) < 2).all():
        raise ValueError(
            f"No constrained class of y ({listing(strata.labels)}) has rows from two groups, so "
            'there is nothing to equalise. Add such rows, or use constraint="demographic_parity".'
        )
    return sizes


def _warn_of_small_groups(groups: Groups, strata: Strata, sizes: np.ndarray, n_cells: int) -> None:
    enough = max(_ENOUGH_TO_BALANCE, _ROWS_PER_CELL * n_cells // len(strata.labels))
    # A stream's sample can lack a very rare group.
    lost = [f"{groups.labels[code]!r} (0 rows)" for code in np.flatnonzero(groups.counts == 0)]
    if small := strata.small_groups(sizes, groups.labels, enough) + lost:
        fewer_cells = ", or use fewer classes or n_cells" * (enough > _ENOUGH_TO_BALANCE)
        warn(
            f"Too small to balance reliably, with fewer than {enough} rows to balance on: "
            f"{listing(small, quote=False, most=50)}. The output may reveal these groups. Add rows "
            f"or merge groups{fewer_cells}.",
            FairnessWarning,
        )


def _warn_of_idle_parameters(params: dict[str, Any]) -> None:
    unset = {"leakage_budget": 0, "group_aware": False, "n_cells": "auto"}
    idle = [f"{name}={params[name]!r}" for name, value in unset.items() if params[name] != value]
    if idle and params["output"] != "balanced":
        warn(
            f"output={params['output']!r} is the paper's z_T, which is not balanced, so it ignores "
            f'{listing(idle, quote=False)}. Set output="balanced".',
            FairnessWarning,
        )


def _balance(
    network: FrozenNetwork,
    data: TrainingData,
    strata: Strata,
    sizes: np.ndarray,
    n_cells: int,
    params: dict[str, Any],
    plan: Plan,
) -> Codebook:
    width = n_cells + int(np.count_nonzero(sizes))
    rows, truth = cross_fitting.balancing_rows(
        data, plan.held, strata, width, np.random.default_rng([plan.seed, 1])
    )
    codebook, explained = fit_codebook(
        cross_fitting.held_out(network, data, rows, plan),
        truth,
        strata=strata.of_class,
        group_aware=bool(params["group_aware"]),
        n_cells=n_cells,
        budget=float(params["leakage_budget"]),
        seed=plan.seed,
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
