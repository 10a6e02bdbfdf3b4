"""Keep how the columns of some rows are spread, to name those that differ in later rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtri

from fairorth._data.features import Features
from fairorth._data.levels import match_levels, read_levels
from fairorth._data.numbers import read_numbers
from fairorth._data.sample import Sample
from fairorth._stats.ranks import quantiles

_MAX_COLUMNS = 200
_MAX_LABELS = 20  # the rarer ones share a bin
_FALSE_ALARM = 0.001  # the chance that any column is named where none has changed


@dataclass(frozen=True)
class Histogram:
    """The shares of one column's values in a few bins, the last of which holds the missing."""

    position: int  # among the columns of the encoding
    is_numeric: bool
    marks: list[Any]  # its deciles, or the keys of its commonest labels
    shares: np.ndarray
    size: float  # the effective number of persons


def histograms_of(sample: Sample) -> list[Histogram]:
    """Describe the numbers and labels of some encoded rows. Dates move on in any case."""
    features, weights, found = sample.features, sample.weights, []
    layout = features.encoding.layout
    for position in layout.positions("number", "category")[:_MAX_COLUMNS].tolist():
        at, is_numeric = features.located[position], position in layout.positions("number")
        column, name = features.table.column(at), features.table.describe(at)
        if is_numeric:
            numbers, marks = read_numbers(column, name), []
            if (known := ~np.isnan(numbers)).any():
                deciles = quantiles(numbers[known], weights[known], np.arange(1, 10) / 10)
                marks = np.unique(deciles).tolist()
        else:
            levels = read_levels(column, name)
            totals = np.bincount(levels.codes + 1, weights)[1:]
            marks = [levels.keys[code] for code in np.argsort(-totals, kind="stable")[:_MAX_LABELS]]
        shares = _shares(features, position, is_numeric, marks, weights)
        found.append(Histogram(position, is_numeric, marks, shares, sample.effective_size))
    return found


def changed_columns(usual: list[Histogram], sample: Sample, least: float) -> list[Any]:
    """Name the columns whose stability index is over `least` and beyond noise, highest first.

    That index, the PSI of credit scoring, is about d² for a shift of d standard deviations.
    """
    features, found = sample.features, {}
    for old in usual:
        new = _shares(features, old.position, old.is_numeric, old.marks, sample.weights)
        unit = 1 / old.size + 1 / sample.effective_size  # of χ², which noise alone follows
        before, after = np.array([old.shares, new])[:, old.shares + new > 0] + unit / 2
        index = (after - before) @ np.log(after / before)
        if index > max(least, unit * chdtri(max(len(before) - 1, 1), _FALSE_ALARM / len(usual))):
            found[features.table.label(features.located[old.position])] = index
    return sorted(found, key=lambda label: -found[label])


def _shares(
    features: Features, position: int, is_numeric: bool, marks: list[Any], weights: np.ndarray
) -> np.ndarray:
    at = features.located[position]
    column, name = features.table.column(at), features.table.describe(at)
    if is_numeric:  # a mark has a bin of its own, since it may be a common value such as 0
        numbers, n_bins = read_numbers(column, name), 2 * len(marks) + 2
        bins = np.searchsorted(marks, numbers) + np.searchsorted(marks, numbers, "right")
        bins[np.isnan(numbers)] = n_bins - 1
    else:
        codes = {key: code for code, key in enumerate([*marks, None])}
        bins, n_bins = match_levels(column, name, codes) + 1, len(marks) + 2
    return np.bincount(bins, weights, n_bins) / weights.sum()
