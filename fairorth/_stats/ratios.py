"""Limits for the ratio of two groups' selection rates, for the audit and the proof alike.

Clopper and Pearson's exact limit for one rate is a quantile of a beta distribution. The limit for
a ratio is a quantile of the quotient of two such betas: the melded interval of Fay, Proschan and
Brittain (2015), which agrees with Fisher's exact test. For independent rows it keeps its risk in
samples of any size. With weights, persons or strata the betas only match a mean and a variance, so
the limits are approximate, and assume that nobody weighs many times more than anyone seen.

Every limit is one-sided: `risk` is the chance that the truth lies beyond that one limit.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from fairorth._stats.means import UNDEFINED, Estimate, Rates, n_pairs, variances_by_person
from fairorth._stats.pooling import centred, without_leverage
from fairorth._stats.sizes import person_totals

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(20)  # for a mean over a normal score
_SEARCH_STEPS = 6  # of false position, on a function that is nearly straight
_CONTENDERS = 2  # references whose limits are worked out, after a rough limit has ranked them all
# By simulation, these keep a risk of 5% under weights as wild as exp(2 Z) on the selected alone.
_UNSEEN_SLOPE, _MOST_UNSEEN = 8, 3
_TINY = 1e-12


class Ratios(NamedTuple):
    """Each group's ratio with its limits; NaN for a group that was compared with nobody."""

    values: np.ndarray  # NaN also if nobody was selected on either side
    low: np.ndarray
    high: np.ndarray
    against: np.ndarray  # the group that the value is taken against
    limiting: np.ndarray  # the group against which the lower limit is lowest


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
    def of_rows(
        cls,
        selected: np.ndarray,
        groups: np.ndarray,
        n_groups: int,
        weights: np.ndarray,
        persons: np.ndarray,
    ) -> Self:
        """Take each row's decision, group, weight and person; persons are independent."""
        totals = np.bincount(groups, weights, n_groups)
        totals = np.where(totals > 0, totals, np.nan)
        rates = np.bincount(groups, weights * selected, n_groups) / totals
        shares = np.nan_to_num(weights / totals[groups])
        errors = np.nan_to_num(shares * (selected - rates[groups]))
        owners, of_persons = person_totals(groups, shares, persons)
        heaviest, squares = np.zeros(n_groups), np.bincount(owners, of_persons**2, n_groups)
        np.maximum.at(heaviest, owners, of_persons)
        # Where one person makes up much of the variance, a heavier one may well be unseen.
        excess = heaviest / squares.clip(_TINY)  # 1 for equal weights
        unseen = np.minimum(excess, 1 + _UNSEEN_SLOPE * heaviest * excess).clip(max=_MOST_UNSEEN)
        return cls(rates, variances_by_person(errors, groups, persons, n_groups), heaviest * unseen)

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
    rates: SelectionRates,
    groups: np.ndarray,
    rivals: np.ndarray,
    risk: float,
    risk_of_high: float | np.ndarray | None = None,
) -> Ratios:
    """Return the rate of each of the `groups` over that of its rival. All of them need rows."""
    risk_of_high = risk if risk_of_high is None else risk_of_high
    lower, upper = rates._with_one_more(0), rates._with_one_more(1)
    low = _lower_limits(lower.take(groups), upper.take(rivals), risk)
    inverse = _lower_limits(lower.take(rivals), upper.take(groups), risk_of_high)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Rounded, so that 72% over 90% is four fifths and not a hair less.
        values = (rates.values[groups] / rates.values[rivals]).round(12)
        return Ratios(values, low, 1 / inverse, rivals, rivals)


def impact_ratios(
    rates: SelectionRates,
    references: np.ndarray,
    risk: float,
    risk_of_high: float | np.ndarray | None = None,
) -> Ratios:
    """Return each group's rate over the highest rate among the marked `references`.

    Which reference truly has the highest rate is unknown, so each limit is the lowest against any
    of them. The lower limit then keeps its `risk` however many there are, and so does the claim
    that all groups meet a line, which is false only if the truly lowest ratio is under it (an
    intersection-union test). Not so the upper limit: any pair may bring it down by chance, so
    `risk_of_high` should be shared among the pairs. It may differ by group.
    """
    present = ~np.isnan(rates.values)
    references = references & present
    risks_of_high = np.broadcast_to(risk if risk_of_high is None else risk_of_high, present.shape)
    lower, upper = rates._with_one_more(0), rates._with_one_more(1)
    compared = present[:, None] & references & ~np.eye(len(present), dtype=bool)
    contenders = _lowest(-rates.values[None], compared)
    contenders |= _lowest(_rough_limits(lower, upper, risk), compared)
    contenders |= _lowest(-_rough_limits(lower, upper, risks_of_high.min()).T, compared)
    groups, rivals = np.nonzero(contenders)
    found = np.full((3, *compared.shape), np.nan)
    found[:, groups, rivals] = pair_ratios(rates, groups, rivals, risk, risks_of_high[groups])[:3]
    return _against_the_worst(found, references)


def smallest_ratio(rates: Rates, among: np.ndarray, confidence: float) -> Estimate:
    """Return the lowest rate over the highest `among` some groups, with a two-sided interval."""
    values, trials = rates.values[among], rates.trials[among]
    if np.sum(trials > 0) < 2 or not (values > 0).any():
        return UNDEFINED
    tosses, risk = SelectionRates.of_counts(values * trials, trials), (1 - confidence) / 2
    found = impact_ratios(tosses, trials > 0, risk, risk / n_pairs(len(values)))
    return Estimate(*(float(np.nanmin(part)) for part in found[:3]))


def pooled_impact_ratios(
    selected: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    persons: np.ndarray,
    strata: np.ndarray,
    references: np.ndarray,
    risk: float,
    risk_of_high: float | np.ndarray | None = None,
) -> Ratios:
    """Return what `impact_ratios` does, with each pair of groups pooled over the `strata`."""
    everyone = np.arange(len(references))
    risks_of_high = np.broadcast_to(risk if risk_of_high is None else risk_of_high, everyone.shape)
    members = [np.flatnonzero(groups == group) for group in everyone]
    found = np.full((3, len(everyone), len(everyone)), np.nan)
    for group, rival in np.argwhere(references & (everyone[:, None] != everyone)):
        rows = np.concatenate([members[group], members[rival]])
        sides = (groups[rows] == rival).astype(int)
        rates = pooled_rates(selected[rows], sides, weights[rows], persons[rows], strata[rows])
        if not np.isnan(rates.values).any():
            ratios = pair_ratios(rates, np.array([0]), np.array([1]), risk, risks_of_high[group])
            found[:, group, rival] = np.ravel(ratios[:3])
    return _against_the_worst(found, references)


def pooled_rates(
    selected: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    persons: np.ndarray,
    strata: np.ndarray,
) -> SelectionRates:
    """Return the rates of groups 0 and 1 whose ratio is Mantel and Haenszel's, over the `strata`.

    Each group weighs ab / (a + b) in a stratum where they had the weights a and b. What the strata
    explain is no part of the ratio's variance. With no stratum in common, both rates are NaN.
    """
    n_strata = strata.max(initial=0) + 1
    own = np.bincount(2 * strata + groups, weights, 2 * n_strata).reshape(-1, 2)
    totals = own.sum(axis=1).clip(_TINY**2)[strata]
    pooled = weights * own[strata, 1 - groups] / totals
    rates = SelectionRates.of_rows(selected, groups, 2, pooled, persons)
    if not (rates.values > 0).all() or not rates.variances.any():
        return rates
    # The error of the log ratio is a sum over persons, of their distances from the stratum's mean.
    residuals = centred(selected / rates.values[groups], weights, strata)
    residuals = without_leverage(residuals, weights, persons, strata)
    errors = np.bincount(persons, np.where(groups, -2, 2) * residuals * pooled / pooled.sum())
    unexplained = (errors**2).sum() / (rates.variances / rates.values**2).sum()
    return replace(rates, variances=rates.variances * unexplained)


def _rough_limits(tops: _Beta, bottoms: _Beta, risk: float) -> np.ndarray:
    """Return the logarithm of a closed-form lower limit, for each top (by row) over each bottom."""
    medians = np.log(tops.quantile(0.5))[:, None] - np.log(bottoms.quantile(0.5))
    return medians - np.hypot(tops.reach(risk)[:, None], bottoms.reach(1 - risk))


def _lowest(values: np.ndarray, compared: np.ndarray) -> np.ndarray:
    """Mark the few compared pairs of each row whose values are lowest."""
    places = np.where(compared, values, np.inf).argsort(axis=1)[:, :_CONTENDERS]
    marked = np.zeros_like(compared)
    np.put_along_axis(marked, places, True, axis=1)
    return marked & compared


def _against_the_worst(found: np.ndarray, references: np.ndarray) -> Ratios:
    """Reduce the (groups, rivals) values, lower and upper limits, which are NaN if not compared."""
    compared = ~np.isnan(found[1])
    itself = np.flatnonzero(references & (compared.any(axis=0) | compared.any(axis=1)))
    found[:, itself, itself] = 1
    ranked = np.where(references, np.nan_to_num(found[:2], nan=1 / _TINY), np.inf)
    against, limiting = ranked.argmin(axis=2)
    values, low, high = np.fmin.reduce(found, axis=2)
    return Ratios(values, low, high, against, limiting)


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
