"""Estimate leakage from below, with probes."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning

from fairorth._grouped import Strata, stratify
from fairorth._input.encoding import fit_encoding
from fairorth._input.features import Features
from fairorth._input.fingerprints import row_hashes
from fairorth._input.groups import Attribute, Groups, read_groups
from fairorth._input.levels import display_order
from fairorth._input.sample import Given, read_sample
from fairorth._input.table import Table, read_loosely
from fairorth._input.verbatim import verbatim
from fairorth._input.weights import read_weights
from fairorth._measures.blocks import (
    Block,
    blocks_of,
    is_implied,
    small_groups,
    warn_of_small_groups,
)
from fairorth._measures.gaps import pair_gaps, worst_auc
from fairorth._measures.probes import choose_probes, cross_fit, deal_folds
from fairorth._messages import listing, warn
from fairorth._parameters import check, draw_seed
from fairorth._stats.precision import MIN_GROUP
from fairorth._threads import map_in_threads, one_thread
from fairorth.exceptions import FairnessWarning


@dataclass(frozen=True)
class Leakage:
    """How well probes recover the group from a representation.

    Attributes
    ----------
    leakage : float
        The largest gap in selection rate between two groups that a probe produced, from 0 to 1.
        A stronger probe may find more; only :func:`certify` bounds it from above. A group that is
        too small to measure well counts only with the part of its gap that noise cannot explain.
    interval : tuple of float
        A confidence interval for the largest gap, small groups included. It allows for picking
        the worst probe and pair.
    by_probe : dict
        Each probe's gap.
    worst_pair : tuple
        The two groups with that gap.
    auc : float
        The highest ROC AUC of any probe on any two groups that are large enough; 0.5 is chance.
    accuracy : float
        The paper's measure: the best probe's plain accuracy in naming the group.
    majority_rate : float
        The accuracy of always naming the largest group.
    details : DataFrame
        Per probe: "leakage" with its limits "low" and "high", the "chance" level that noise
        alone rarely exceeds, "auc" and "accuracy".

    Examples
    --------
    >>> from fairorth import measure_leakage
    >>> sex = ["f", "m"] * 100
    >>> measure_leakage([[0.0], [1.0]] * 100, sex).by_probe
    {'counting': 1.0}
    """

    leakage: float
    interval: tuple[float, float]
    by_probe: dict[str, float]
    worst_pair: tuple[Any, Any]
    auc: float
    accuracy: float
    majority_rate: float
    details: pd.DataFrame = field(repr=False, compare=False)


def measure_leakage(
    Z: Any,
    sensitive_features: Any,
    *,
    y: Any = None,
    sample_weight: Any = None,
    person_ids: Any = None,
    intersections: bool = True,
    constraint: str = "demographic_parity",
    pos_label: Any = None,
    sensitive_bins: Any = "auto",
    probes: Any = "auto",
    confidence: float = 0.95,
    random_state: Any = 0,
) -> Leakage:
    """Measure how much any representation reveals about the group.

    Leakage is the largest gap in selection rate between two groups that a model on `Z` can
    produce: 2 × balanced accuracy − 1 for the worst pair. Fresh probes are cross-fitted on the
    rows given, and the strongest counts.

    Parameters
    ----------
    Z : data frame, array or sparse matrix of shape (n_samples, n_features)
        A representation, or a raw table.
    sensitive_features : array-like of shape (n_samples,) or (n_samples, k)
        The protected attribute, or several.
    y : array-like of shape (n_samples,), default=None
        Class labels; needed unless the constraint is demographic parity.
    sample_weight : array-like of shape (n_samples,), default=None
        Sampling weights: the gaps are then those of the weighted population.
    person_ids : array-like of shape (n_samples,), default=None
        Whose row each is. No probe is then judged on a person whom it learned from.
    intersections : bool, default=True
        Whether to compare the intersections of several attributes, besides each on its own.
    constraint : {"demographic_parity", "equalized_odds", "equal_opportunity"}, \
default="demographic_parity"
        Whether to compare groups over all rows, within each class, or within the positive one.
    pos_label : label, default=None
        The positive class. Equal opportunity needs it unless y is 0/1 or boolean.
    sensitive_bins : "auto", None, int, list of float or dict, default="auto"
        As for :class:`OrthogonalFairTransformer`.
    probes : "auto", or a list or dict of names and classifiers, default="auto"
        The names are "linear", "boosted_trees", "neighbors", "network" (the paper's
        discriminator) and "counting". "auto" runs the first four, or just counts if `Z` has few
        distinct rows. Classifiers get `Z` scaled and one-hot encoded.
    confidence : float, default=0.95
        Level of the interval.
    random_state : int, generator or None, default=0
        Seeds the folds and the built-in probes.

    Returns
    -------
    Leakage

    Examples
    --------
    >>> from fairorth import measure_leakage
    >>> from fairorth.datasets import load_german
    >>> X = load_german().data
    >>> measure_leakage(X.drop(columns="sex"), X["sex"], probes=["linear"]).leakage > 0.2
    True
    """
    check({"constraint": constraint, "sensitive_bins": sensitive_bins, "confidence": confidence})
    check({"pos_label": pos_label, "random_state": random_state, "intersections": intersections})
    table = read_loosely(Z, "Z").indexed_like(y)
    y = None if constraint == "demographic_parity" else y
    whole = Given(table.data, y, sensitive_features, sample_weight, person_ids)
    if (given := whole.without_weightless_rows(table)) is not whole:
        table = replace(table, data=given.X, index=None)
    weights = None if sample_weight is None else read_weights(given.sample_weight, table)
    attribute = Attribute.from_argument(given.sensitive_features, table)
    groups = read_groups(attribute, sensitive_bins, intersections, weights)
    groups.require_several()
    groups.warn_of_missing()
    sample = read_sample(table, given, "auto", groups)
    strata = stratify(constraint, len(table), None if y is None else sample.target, pos_label)
    options = probes, confidence, draw_seed(random_state)
    return probe_leakage(
        table, groups, strata, *options, weights=sample.weights, persons=sample.persons
    )


class _Task(NamedTuple):
    """The groups of a block that have enough persons for a probe."""

    block: Block
    rows: np.ndarray
    members: np.ndarray  # their groups, numbered in display order
    labels: list[Any]
    sizes: np.ndarray  # effective numbers of persons
    large: np.ndarray


def probe_leakage(
    source: Table | Features,
    groups: Groups,
    strata: Strata,
    probes: Any = "auto",
    confidence: float = 0.95,
    seed: int = 0,
    on_probe: Callable[[], Any] = lambda: None,
    *,
    weights: np.ndarray | None = None,
    persons: np.ndarray | None = None,
) -> Leakage:
    """Run each probe on each factor within each stratum, and report the worst."""
    weights = np.ones(len(source)) if weights is None else weights
    persons = np.arange(len(source)) if persons is None else persons
    blocks = blocks_of(groups.factors, strata, weights, persons)
    tasks = _tasks(blocks, groups)
    warn_of_small_groups(blocks)
    with one_thread():
        Z, codes = _numeric(source)
    chosen = choose_probes(probes, codes.max() + 1, min(task.sizes.sum() for task in tasks))
    n_tests = len(chosen) * sum(math.comb(len(task.labels), 2) for task in tasks)
    reach = norm.isf((1 - confidence) / 2 / np.array([n_tests, 1]))

    def run(job: tuple[str, _Task]) -> dict[str, Any]:
        name, task = job
        rows, members = task.rows, task.members
        own, folds = weights[rows], deal_folds(members, persons[rows], seed)
        with one_thread():
            chances = cross_fit(chosen[name], Z[rows], codes[rows], members, own, folds, seed)
        on_probe()
        return {"probe": name, "factor": task.block.factor.name} | _judge(chances, task, own, reach)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # probes are kept short on purpose
        runs = pd.DataFrame(map_in_threads(run, list(product(chosen, tasks))))
    worst = runs.loc[runs["leakage"].idxmax()]
    # The group to name is the finest one, or among separate attributes the one that leaks most.
    named = tasks[-1].block.factor.name if groups.grouping.intersections else worst["factor"]
    totals = runs[runs["factor"] == named].groupby("probe")[["right", "most", "all"]].sum()
    figures = runs.groupby("probe", sort=False)[["leakage", "low", "high", "chance", "auc"]].max()
    details = figures.assign(accuracy=totals["right"] / totals["all"]).clip(0, 1)
    best = details.max().to_dict()
    return Leakage(
        leakage=best["leakage"],
        interval=(best["low"], best["high"]),
        by_probe=details["leakage"].to_dict(),
        worst_pair=worst["pair"],
        auc=best["auc"],
        accuracy=best["accuracy"],
        majority_rate=float((totals["most"] / totals["all"]).max()),
        details=details,
    )


def _judge(
    chances: np.ndarray, task: _Task, weights: np.ndarray, reach: np.ndarray
) -> dict[str, Any]:
    """Return the figures of one probe in one task."""
    pairs = pair_gaps(chances, task.members, weights, task.sizes)
    ends = np.column_stack([pairs.first, pairs.second])
    large, lows = task.large[ends].all(axis=1), pairs.gaps - reach[0] * pairs.errors
    counted = np.where(large, pairs.gaps, lows)
    return {
        "leakage": counted.max(),
        "pair": tuple(task.labels[group] for group in ends[counted.argmax()]),
        "low": lows.max(),
        "high": (pairs.gaps + reach[1] * pairs.errors).max(),
        "chance": reach[0] * pairs.null_errors[large].max(initial=0),
        "auc": worst_auc(chances, task.members, weights, ends[large]),
        "right": weights[chances.argmax(axis=1) == task.members].sum(),
        "most": np.bincount(task.members, weights).max(),
        "all": weights.sum(),
    }


def _tasks(blocks: list[Block], groups: Groups) -> list[_Task]:
    tasks = []
    for block in blocks:
        labels, sizes = block.factor.labels, block.precision.sizes
        kept = [g for g in display_order(labels) if block.precision.n_persons[g] >= MIN_GROUP]
        finest = [other for other in blocks if other.stratum == block.stratum][-1]
        covered = is_implied(block, groups) and finest.large[finest.groups].all()
        if len(kept) >= 2 and not covered:
            members = pd.Index(kept).get_indexer(block.groups)
            rows, names = members >= 0, [labels[g] for g in kept]
            tasks.append(
                _Task(block, block.rows[rows], members[rows], names, sizes[kept], block.large[kept])
            )
    if not tasks:
        raise ValueError(
            f"Leakage needs two groups of at least {MIN_GROUP} rows each, but found "
            f"{listing(small_groups(blocks), quote=False)}. Pass more rows, use fewer folds, or "
            "merge groups."
        )
    if all(task.large.sum() < 2 for task in tasks):  # a noisy figure is better than none
        return [task._replace(large=task.sizes > 0) for task in tasks]
    return tasks


def _numeric(source: Table | Features) -> tuple[Any, np.ndarray]:
    """Return the rows as scaled numbers, and a code for each distinct one."""
    if isinstance(source, Table):
        source = verbatim(source)
        encoding = fit_encoding(source, sensitive=[], declared={}, for_probes=True)
        if unreadable := encoding.unreadable(source):
            warn(
                f"Probes miss the rarer labels of {listing(unreadable)}, so the leakage may be "
                "higher than measured. Merge labels, or pass the encoding that your model uses.",
                FairnessWarning,
            )
        source = Features(encoding, source, np.arange(source.n_columns))
    if source.encoding.width == 0:
        return np.zeros((len(source), 1)), np.zeros(len(source), dtype=int)
    features = source.encoded()
    return features.cache, pd.factorize(row_hashes(features))[0]
