"""Estimate leakage from below, with probes."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning

from fairorth._constraint import Strata, stratify
from fairorth._evaluation.gaps import pair_gaps, worst_auc
from fairorth._evaluation.probes import choose_probes, cross_fit
from fairorth._input.encoding import fit_encoding
from fairorth._input.features import Features
from fairorth._input.fingerprints import row_hashes
from fairorth._input.groups import Attribute, Groups, read_groups
from fairorth._input.table import Table, read_loosely
from fairorth._input.target import read_target
from fairorth._messages import listing, warn
from fairorth._parameters import check, draw_seed
from fairorth._threads import map_in_threads, one_thread
from fairorth.exceptions import FairnessWarning

MIN_ROWS = 10  # per group, to measure it at all
ENOUGH_ROWS = 50


@dataclass(frozen=True)
class Leakage:
    """How well probes recover the group from a representation.

    Attributes
    ----------
    leakage : float
        The largest gap in selection rate between two groups that a probe produced, from 0 to 1.
        A stronger probe may find more; only :func:`certify` bounds it from above.
    interval : tuple of float
        A confidence interval for that gap, which allows for picking the worst probe and pair.
    by_probe : dict
        Each probe's gap.
    worst_pair : tuple
        The two groups with that gap.
    auc : float
        The highest ROC AUC of any probe on any pair; 0.5 is chance.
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
        The protected attribute; several columns give their intersections.
    y : array-like of shape (n_samples,), default=None
        Class labels; needed unless the constraint is demographic parity.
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
    check({"pos_label": pos_label, "random_state": random_state})
    table = read_loosely(Z, "Z").indexed_like(y)
    groups = read_groups(Attribute.from_argument(sensitive_features, table), sensitive_bins)
    groups.require_several()
    groups.warn_of_missing()
    conditional = y is not None and constraint != "demographic_parity"
    target = read_target(y, table) if conditional else None
    strata = stratify(constraint, len(table), target, pos_label)
    return probe_leakage(table, groups, strata, probes, confidence, draw_seed(random_state))


def probe_leakage(
    source: Table | Features,
    groups: Groups,
    strata: Strata,
    probes: Any = "auto",
    confidence: float = 0.95,
    seed: int = 0,
    on_probe: Callable[[], Any] = lambda: None,
) -> Leakage:
    """Run each probe within each stratum, and report the worst."""
    blocks = _measurable(groups, strata)
    n_rows = sum(len(rows) for rows, _, _ in blocks)
    with one_thread():
        Z, codes = _numeric(source)
    chosen = choose_probes(probes, codes.max() + 1, min(len(rows) for rows, _, _ in blocks))
    n_tests = len(chosen) * sum(len(kept) * (len(kept) - 1) // 2 for _, _, kept in blocks)
    reach = norm.isf((1 - confidence) / 2 / np.array([n_tests, 1]))

    def run(job: tuple[str, Any]) -> dict[str, Any]:
        name, (rows, members, kept) = job
        with one_thread():
            chances = cross_fit(chosen[name], Z[rows], codes[rows], members, seed)
        pairs = pair_gaps(chances, members)
        worst = pairs.gaps.argmax()
        pair = kept[pairs.first[worst]], kept[pairs.second[worst]]
        on_probe()
        return {
            "probe": name,
            "leakage": pairs.gaps[worst],
            "low": (pairs.gaps - reach[0] * pairs.errors).max(),
            "high": (pairs.gaps + reach[1] * pairs.errors).max(),
            "chance": reach[0] * pairs.null_errors.max(),
            "auc": worst_auc(chances, members),
            "accuracy": (chances.argmax(axis=1) == members).sum() / n_rows,
            "pair": tuple(groups.labels[g] for g in groups.sorted_codes() if g in pair),
        }

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # probes are kept short on purpose
        runs = pd.DataFrame(map_in_threads(run, list(product(chosen, blocks))))
    how = dict.fromkeys(["leakage", "low", "high", "chance", "auc"], "max") | {"accuracy": "sum"}
    details = runs.groupby("probe", sort=False).agg(how).clip(0, 1)
    best = details.max().to_dict()
    return Leakage(
        leakage=best["leakage"],
        interval=(best["low"], best["high"]),
        by_probe=details["leakage"].to_dict(),
        worst_pair=runs["pair"][runs["leakage"].idxmax()],
        auc=best["auc"],
        accuracy=best["accuracy"],
        majority_rate=float(sum(np.bincount(members).max() for _, members, _ in blocks) / n_rows),
        details=details,
    )


def _measurable(groups: Groups, strata: Strata) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Return, per stratum, the rows, their renumbered groups, and the groups that are kept."""
    sizes = strata.group_sizes(groups.codes, len(groups.labels))
    blocks = []
    for stratum, counts in enumerate(sizes):
        if len(kept := np.flatnonzero(counts >= MIN_ROWS)) >= 2:
            rows = np.flatnonzero((strata.of_row == stratum) & np.isin(groups.codes, kept))
            blocks.append((rows, np.searchsorted(kept, groups.codes[rows]), kept))
    small = strata.small_groups(sizes, groups.labels, ENOUGH_ROWS)
    if not blocks:
        raise ValueError(
            f"Leakage needs two groups of at least {MIN_ROWS} rows each, but found "
            f"{listing(small, quote=False)}. Pass more rows, use fewer folds, or merge groups."
        )
    if small:
        warn_of_small_groups(small)
    return blocks


def warn_of_small_groups(small: list[str]) -> None:
    warn(
        f"Too small to measure well: {listing(small, quote=False, most=50)}. Groups under "
        f"{ENOUGH_ROWS} rows make leakage noisy and certificates loose, and probes leave out those "
        f"under {MIN_ROWS}.",
        FairnessWarning,
    )


def _numeric(source: Table | Features) -> tuple[Any, np.ndarray]:
    """Return the rows as scaled numbers, and a code for each distinct one."""
    if isinstance(source, Table):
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
