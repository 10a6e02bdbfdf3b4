"""Fit the paper's model: train the network, then balance the codebook."""

from typing import TYPE_CHECKING

import numpy as np

from fairorth._constraint import Strata, stratify
from fairorth._fitting import cross_fitting
from fairorth._input.groups import Groups
from fairorth._input.levels import key_of
from fairorth._input.persons import sketch_persons
from fairorth._input.reader import Reader
from fairorth._input.sample import Sample
from fairorth._input.sketch import Sketch, sketch_rows
from fairorth._messages import listing, warn
from fairorth._model import Model, Provenance
from fairorth._output.code import Code
from fairorth._output.codebook import Cells, fit_codebook
from fairorth._scoring.network import Network
from fairorth._settings import Settings
from fairorth._threads import one_thread
from fairorth.exceptions import CollapseWarning, FairnessWarning

if TYPE_CHECKING:
    from fairorth._training.setup import Setup

_ENOUGH_TO_BALANCE = 100
_ROWS_PER_CELL = 8  # that a group needs as well
_USEFUL_SHARE = 0.05  # of the variance explained before balancing


def fit_model(
    reader: Reader,
    sample: Sample,
    settings: Settings,
    setup: "Setup",
    seen: tuple[int, Sketch, np.ndarray | None] | None = None,
) -> Model:
    """Train a network and fit its output. `seen` sketches and counts the rows of a whole stream."""
    from fairorth._training.learning import fit_network  # imports torch

    strata = stratify(settings.constraint, len(sample), sample.target, settings.pos_label)
    if sample.groups:
        sizes = _group_sizes(sample.groups, strata, setup.held)
        n_cells = _n_cells(settings, sample, sizes) if setup.balances else 0
        _warn_of_small_groups(sample.groups, strata, sizes, n_cells)
    network, history = fit_network(sample, settings, setup)
    output: Cells | Code = Code(settings.output == "sample", settings.noise == "fresh")
    support = []
    if setup.balances:
        with one_thread():
            output = _balance(network, sample, strata, sizes, n_cells, settings, setup)
        known = (sizes > 0) | (sample.groups.counts == 0 if sample.groups else False)
        support = [[key_of(strata.labels[s]), np.flatnonzero(row)] for s, row in enumerate(known)]
    persons = None if sample.person_hashes is None else sketch_persons(sample.person_hashes)
    seen = seen or (len(sample), sketch_rows(sample.distinct_hashes), persons)
    aim = settings.constraint, settings.pos_label, support
    return Model(reader, network, output, Provenance(setup.seed, *seen, history, *aim))


def _n_cells(settings: Settings, sample: Sample, sizes: np.ndarray) -> int:
    """Choose few cells for small groups: each one adds sampling noise to the balance."""
    # A tiny group cannot be balanced well at any resolution, so it does not set it for all.
    smallest = max(sizes[sizes > 0].min(), sizes.sum() / 20)
    most = 12 if sample.target.labels else 16
    by_size = int(np.clip(round(0.85 * smallest ** (1 / 3)), 4, most))
    n_classes = len(sample.target.labels or [])
    return settings.n_cells or max(by_size + n_classes - 2, round(1.5 * n_classes))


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


def warn_of_idle_parameters(settings: Settings) -> None:
    unset = {"leakage_budget": 0, "group_aware": False, "n_cells": None}
    given = {name: getattr(settings, name) for name in unset}
    idle = [f"{name}={value!r}" for name, value in given.items() if value != unset[name]]
    if idle and settings.output != "balanced":
        warn(
            f"output={settings.output!r} is the paper's z_T, which is not balanced, so it ignores "
            f'{listing(idle, quote=False)}. Set output="balanced".',
            FairnessWarning,
        )


def _balance(
    network: Network,
    sample: Sample,
    strata: Strata,
    sizes: np.ndarray,
    n_cells: int,
    settings: Settings,
    setup: "Setup",
) -> Cells:
    width = n_cells + int(np.count_nonzero(sizes))
    rows, truth = cross_fitting.balancing_rows(
        sample, setup.held, strata, width, np.random.default_rng([setup.seed, 1])
    )
    codebook, explained = fit_codebook(
        cross_fitting.held_out(network, sample, rows, setup),
        truth,
        strata=strata.of_class,
        group_aware=bool(settings.group_aware),
        n_cells=n_cells,
        budget=float(settings.leakage_budget),
        seed=setup.seed,
        decode=sample.target.decode,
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
