"""Limits for the ratio of two groups' selection rates, for the audit and the proof alike.

Clopper and Pearson's exact limit for one rate is a quantile of a beta distribution. The limit for
a ratio is a quantile of the quotient of two such betas: the melded interval of Fay, Proschan and
Brittain (2015), which agrees with Fisher's exact test. For independent rows it keeps its risk in
samples of any size. With weights, persons or strata the betas only match a mean and a variance, so
the limits are approximate, and assume that nobody weighs many times more than anyone seen.

Every limit is one-sided: `risk` is the chance that the truth lies beyond that one limit.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from fairorth._stats.means import UNDEFINED, Estimate, Limits, Rates, means_of, n_pairs
from fairorth._stats.sizes import Grouped, person_totals

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(20)  # for a mean over a normal score
_SEARCH_STEPS = 6  # of false position, on a function that is nearly straight
_CONTENDERS = 2  # references whose limits are worked out, after a rough limit has ranked them all
# By simulation, these keep a risk of 5% under weights as wild as exp(2 Z) on the selected alone.
_UNSEEN_SLOPE, _MOST_UNSEEN = 8, 3
_TINY = 1e-12


class _Beta(NamedTuple):
    hits: np.ndarray
    misses: np.ndarray

    def take(self, index: np.ndarray) -> "_Beta":
        return _Beta(self.hits[index], self.misses[index])

    def quantile(self, share: float | np.ndarray) -> np.ndarray:
        return special.betaincinv(self.hits, self.misses, share).clip(_TINY**2)

    def below(self, rate: np.ndarray) -> np.ndarray:
        return special.betainc(self.hits, self.misses, rate.clip(max=1))

    def reach(self, share: float | np.ndarray) -> np.ndarray:
        """Return how far a quantile lies from the median, in logarithms."""
        return np.abs(np.log(self.quantile(share) / self.quantile(0.5)))


@dataclass(frozen=True)
class SelectionRates:
    """Each group's selection rate, and how far it can be trusted. NaN for a group without rows."""

    values: np.ndarray
    variances: np.ndarray  # of the rates
    heaviest: np.ndarray  # the largest share of the group's weight that one person may have

    @classmethod
    def of_counts(cls, selected: np.ndarray, totals: np.ndarray) -> Self:
        """Take the numbers of independent, equally weighted rows."""
        totals = np.where(totals > 0, totals, np.nan)
        rates = selected / totals
        return cls(rates, rates * (1 - rates) / totals, 1 / totals)

    @classmethod
    def of(cls, rows: Grouped, selected: np.ndarray) -> Self:
        """Take each row's decision; persons are independent."""
        rates = means_of(rows, selected)
        owners, of_persons = person_totals(rows.groups, rows.shares / rows.repeats, rows.persons)
        heaviest = np.zeros(rows.n_groups)
        np.maximum.at(heaviest, owners, of_persons)
        # Where one person makes up much of the variance, a heavier one may well be unseen.
        excess = heaviest * rows.sizes  # 1 for equal weights
        unseen = np.minimum(excess, 1 + _UNSEEN_SLOPE * heaviest * excess).clip(max=_MOST_UNSEEN)
        return cls(rates.values, rates.variances, heaviest * unseen)

    def _with_one_more(self, selected: int) -> _Beta:
        """Return the beta of each rate, had there been one more person of the heaviest weight.

        That person is refused for a lower limit and selected for an upper one. With equal weights
        this is Clopper and Pearson's beta. With uneven ones it allows for the few heavy persons
        whom a sample easily misses, as Fay and Feuer (1997) do for weighted counts.
        """
        added = self.heaviest / (1 + self.heaviest)
        rates = self.values + added * (selected - self.values)
        shift = rates - self.values
        variances = (1 - added) ** 2 * (self.variances + self.heaviest * shift**2)
        variances += (added * (selected - rates)) ** 2
        trials = (rates * (1 - rates) / variances.clip(_TINY**2)).clip(1)
        return _Beta((rates * trials).clip(_TINY), ((1 - rates) * trials).clip(_TINY))


def pair_ratios(
    rates: SelectionRates, ends: np.ndarray, risk: float, risk_of_high: float | np.ndarray
) -> Limits:
    """Return the ratio of each (pairs, 2) `ends`: the first group's rate over the second's."""
    groups, rivals = ends.T
    lower, upper = rates._with_one_more(0), rates._with_one_more(1)
    low = _lower_limits(lower.take(groups), upper.take(rivals), risk)
    inverse = _lower_limits(lower.take(rivals), upper.take(groups), risk_of_high)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Rounded, so that 72% over 90% is four fifths and not a hair less.
        return Limits((rates.values[groups] / rates.values[rivals]).round(12), low, 1 / inverse)


def contenders(
    rates: SelectionRates, ends: np.ndarray, owners: np.ndarray, risk: float, risk_of_high: float
) -> np.ndarray:
    """Mark the few pairs of each owner that may have its lowest ratio or its lowest limit.

    Exact limits are slow, so closed-form ones choose the pairs for which they are worked out.
    """
    groups, rivals = ends.T
    lower, upper = rates._with_one_more(0), rates._with_one_more(1)
    medians = np.log(lower.quantile(0.5)), np.log(upper.quantile(0.5))

    def rough_limits(tops: np.ndarray, bottoms: np.ndarray, risk: float) -> np.ndarray:
        reach = np.hypot(lower.reach(risk)[tops], upper.reach(1 - risk)[bottoms])
        return medians[0][tops] - medians[1][bottoms] - reach

    rankings = (
        (rates.values[groups] + _TINY) / (rates.values[rivals] + _TINY**2),
        rough_limits(groups, rivals, risk),
        -rough_limits(rivals, groups, risk_of_high),
    )
    places = pd.DataFrame(np.column_stack(rankings)).groupby(owners).rank(method="first")
    return (places <= _CONTENDERS).any(axis=1).to_numpy()


def smallest_ratio(rates: Rates, among: np.ndarray, confidence: float) -> Estimate:
    """Return the lowest rate over the highest `among` some groups, with a two-sided interval."""
    among = among & (rates.trials > 0)
    values, trials = rates.values[among], rates.trials[among]
    if len(values) < 2 or not (values > 0).any():
        return UNDEFINED
    tosses, risk = SelectionRates.of_counts(values * trials, trials), (1 - confidence) / 2
    ends, risk_of_high = np.argwhere(~np.eye(len(values), dtype=bool)), risk / n_pairs(len(values))
    ends = ends[contenders(tosses, ends, ends[:, 0], risk, risk_of_high)]
    found = pair_ratios(tosses, ends, risk, risk_of_high)
    return Estimate(*(min(float(np.nanmin(part)), 1.0) for part in found))


def _lower_limits(top: _Beta, bottom: _Beta, risk: float | np.ndarray) -> np.ndarray:
    """Return the ratio under which top / bottom falls with the chance `risk`, pair by pair."""
    # The chance is a mean, over the narrower of the two betas, of a tail of the wider one.
    top_is_wider = top.reach(risk) > bottom.reach(1 - risk)
    wider = _Beta(*np.where(top_is_wider, top, bottom))
    narrower = _Beta(*np.where(top_is_wider, bottom, top))
    points = narrower.quantile(special.ndtr(_NODES)[:, None])

    def excess(log_ratio: np.ndarray) -> np.ndarray:
        below = wider.below(points * np.exp(np.where(top_is_wider, log_ratio, -log_ratio)))
        chance = np.average(np.where(top_is_wider, below, 1 - below), 0, _NODE_WEIGHTS)
        return special.ndtri(chance.clip(_TINY**2, 1 - _TINY)) - special.ndtri(risk)

    # One of two events of half the risk is too rare; both of two of its root are too common.
    left, right = (
        np.log(top.quantile(share) / bottom.quantile(1 - share)) for share in (risk / 2, risk**0.5)
    )
    at_left, at_right = excess(left), excess(right)
    for _ in range(_SEARCH_STEPS):
        step = -at_left / (at_right - at_left).clip(_TINY)
        middle = left + step.clip(0, 1) * (right - left)
        at_middle = excess(middle)
        left, at_left = np.where(at_middle < 0, [middle, at_middle], [left, at_left])
        right, at_right = np.where(at_middle < 0, [right, at_right], [middle, at_middle])
    return np.where(top.hits > _TINY, np.exp(middle), 0)


def typical_ratios(rates: list[float], sizes: np.ndarray, risk: float) -> Limits:
    """Return the limits for (pairs, 2) `sizes`, if a group and its rival show these `rates`."""
    typical = SelectionRates.of_counts((sizes * rates).ravel(), sizes.ravel())
    return pair_ratios(typical, np.arange(sizes.size).reshape(-1, 2), risk, risk)
