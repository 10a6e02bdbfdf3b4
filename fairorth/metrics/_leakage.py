"""Estimate leakage from below, with probes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from fairorth._data.comparisons import Comparisons, GroupedRows
from fairorth._data.encoding import fit_encoding
from fairorth._data.features import Features
from fairorth._data.fingerprints import row_hashes
from fairorth._data.levels import display_order
from fairorth._data.partition import Groups
from fairorth._data.sample import Given
from fairorth._data.table import Table, read_loosely
from fairorth._stats.sizes import MIN_GROUP
from fairorth._utils.messages import listing, note, reporting
from fairorth._utils.parameters import check, draw_seed
from fairorth._utils.threads import map_in_threads, one_thread
from fairorth.exceptions import FairnessWarning
from fairorth.metrics._observing import observe
from fairorth.metrics._pairs import is_implied, note_of_small_groups, small_groups
from fairorth.metrics._probes import (
    choose_probes,
    cross_fit,
    deal_folds,
    folds_to_judge,
    judge,
    thinned,
    verbatim,
)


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


@reporting()
def measure_leakage(
    Z: Any,
    sensitive_features: Any,
    *,
    y: Any = None,
    sample_weight: Any = None,
    person_ids: Any = None,
    control_features: Any = None,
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
    control_features : array-like of shape (n_samples,) or (n_samples, k), default=None
        What makes people comparable, such as the job applied for. Each two groups are then
        weighted to spread alike over these strata, as by Mantel and Haenszel, for every figure.
        Opposite gaps in different strata cancel.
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
    y = None if constraint == "demographic_parity" else y
    given = Given(
        read_loosely(Z, "Z"), y, sensitive_features, sample_weight, person_ids, control_features
    )
    observed = observe(None, given, sensitive_bins=sensitive_bins, intersections=intersections)
    for target in observed.sample.targets:
        target.refuse_minus_one()
    grouped, seed = observed.grouped(constraint, pos_label), draw_seed(random_state)
    return probe_leakage(observed.sample.table, observed.groups, grouped, probes, confidence, seed)


def probe_leakage(
    source: Table | Features,
    groups: Groups,
    grouped: list[GroupedRows],
    probes: Any = "auto",
    confidence: float = 0.95,
    seed: int = 0,
    on_probe: Callable[[], Any] = lambda: None,
    *,
    most_rows: int | None = None,
    is_quick: bool = False,
) -> Leakage:
    """Run each probe on each of the `grouped` rows, and report the worst.

    Probes that do more than count get the `most_rows` of each. If it `is_quick`, they learn from
    as many rows as ever, but where all groups are large, they are judged on a single fold.
    """
    tasks = _rows_to_probe(grouped, groups)
    note_of_small_groups(grouped)
    with one_thread():
        Z, codes = _numeric(source)
    n_persons = min(compared.rows.sizes.sum() for compared, _ in tasks)
    chosen = choose_probes(probes, codes.max() + 1, n_persons)
    n_tests = len(chosen) * sum(len(compared.pairs) for compared, _ in tasks)
    reach = norm.isf((1 - confidence) / 2 / np.array([n_tests, 1]))

    def run(job: tuple[str, tuple[Comparisons, np.ndarray]]) -> dict[str, Any]:
        name, (compared, large) = job
        rows, is_slow = compared.rows, chosen[name] != "counting"
        rows = thinned(rows, most_rows, seed) if most_rows and is_slow else rows
        folds = folds_to_judge(rows, deal_folds(rows, seed), is_quick=is_quick and is_slow)
        with one_thread():
            chances = cross_fit(chosen[name], Z[rows.rows], codes[rows.rows], rows, folds, seed)
        on_probe()
        # Folds that learn from each other's rows can double the binomial variance.
        widened = reach * np.sqrt(2) if folds.max() else reach
        found = judge(chances, replace(compared, rows=rows.where(folds >= 0)), large, widened)
        return {"probe": name, "factor": rows.factor.name} | found

    runs = pd.DataFrame(map_in_threads(run, list(product(chosen, tasks))))
    worst = runs.loc[runs["leakage"].idxmax()]
    # The group to name is the finest one, or among separate attributes the one that leaks most.
    named = tasks[-1][0].rows.factor.name if groups.partition.intersections else worst["factor"]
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


def _rows_to_probe(
    grouped: list[GroupedRows], groups: Groups
) -> list[tuple[Comparisons, np.ndarray]]:
    """Pair the groups with enough persons to learn from, and mark the pairs that are large."""
    tasks = []
    finest = {rows.stratum: rows for rows in grouped}
    for rows in grouped:
        intersections = finest[rows.stratum]
        if is_implied(rows, groups) and intersections.large[intersections.groups].all():
            continue
        for part, _, large in Comparisons.among(rows).parts():
            kept = [g for g in display_order(part.factor.labels) if part.sizes[g] >= MIN_GROUP]
            if len(kept) >= 2:
                compared = Comparisons.among(_only(part, kept))
                tasks.append((compared, compared.large if rows.controls is None else large))
    if not tasks:
        raise ValueError(
            f"Leakage needs two groups of at least {MIN_GROUP} rows each, but found "
            f"{listing(small_groups(grouped), quote=False)}. Pass more rows, use fewer folds, or "
            "merge groups or strata."
        )
    if not any(large.any() for _, large in tasks):  # a noisy figure is better than none
        return [(compared, ~large) for compared, large in tasks]
    return tasks


def _only(rows: GroupedRows, kept: list[int]) -> GroupedRows:
    """Keep some groups, and number them from 0 in that order."""
    factor, names = rows.factor.only(kept), [rows.names[group] for group in kept]
    rows = replace(
        rows, factor=factor, names=names, n_groups=len(kept), groups=factor.codes[rows.rows]
    )
    return rows.where(rows.groups >= 0)


def _numeric(source: Table | Features) -> tuple[Any, np.ndarray]:
    """Return the rows as scaled numbers, and a code for each distinct one."""
    if isinstance(source, Table):
        source = verbatim(source)
        encoding = fit_encoding(source, sensitive=[], declared={}, for_probes=True)
        unreadable = encoding.unreadable(source)
        if unreadable:
            note(
                f"Probes miss the rarer labels of {listing(unreadable)}, so the leakage may be "
                "higher than measured. Merge labels, or pass the encoding that your model uses.",
                FairnessWarning,
            )
        source = Features(encoding, source, np.arange(source.n_columns))
    if source.encoding.width == 0:
        return np.zeros((len(source), 1)), np.zeros(len(source), dtype=int)
    features = source.encoded()
    return features.cache, pd.factorize(row_hashes(features))[0]
