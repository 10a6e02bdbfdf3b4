"""Balance the function that `transform` computes, on rows that it did not learn by heart.

A model fits its own training rows too well, so a balance found on them does not carry over. Each
member of an ensemble therefore skips one fold, and `transform` serves their mean. A row is scored

1. by that very mean, if the members did not learn it by heart;
2. otherwise by the member that skipped it, if one member can stand in for the mean.

If it cannot, as for a deep tree, a lone member learns from a part of the rows and is balanced on
the rest. So is a backbone that learns, since members cannot share it.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import entropy

from fairorth._balance.held_out import HeldOut
from fairorth._data.comparisons import GroupedRows
from fairorth._data.fingerprints import scramble
from fairorth._data.levels import combine
from fairorth._data.partition import Factor
from fairorth._data.sample import Sample
from fairorth._data.scores import Scores
from fairorth._data.target import MAX_CLASSES
from fairorth._stats.ranks import mid_ranks
from fairorth._stats.sizes import RELIABLE_GROUP

_COMMON = 10  # persons with the same row: it will be met again, and no one's label matters much
_BY_HEART = 2.0  # standard errors by which members fit their own rows better than skipped ones
_TOLERATED = 3.0  # standard errors; a lone member costs about as much, in noise and in accuracy
_KEEPS_A_RATE = 0.2  # the disagreement at which a cut-off still selects its share, to 1.5 points
_MANY = 0.2  # of the rows
_MAIN_OUTPUTS = 3  # on which members are compared
_ENOUGH_TO_BALANCE = 10_000  # persons
_MAX_BALANCING_CELLS = 5_000_000
_MIN_BALANCING_ROWS = 20_000


def n_folds(sample: Sample) -> int:
    """Fewer members are quicker, and on a large table lose little by what they skip."""
    return 5 if sample.effective_size < 10_000 else 3


def even_folds(sample: Sample, n_folds: int, seed: int) -> np.ndarray:
    """Deal the persons into folds, evenly by class and group."""
    rows = sample.first_rows
    shuffle = np.random.default_rng(seed).random(len(rows))
    order = np.lexsort((shuffle, sample.group_codes[rows], sample.classes[rows]))
    return (np.argsort(order) % n_folds)[sample.persons]


def folds_by_content(sample: Sample, n_folds: int, seed: int) -> np.ndarray:
    """Deal the rows of a stream, so that a person or a row that returns goes to the same fold."""
    hashes = sample.person_hashes
    if hashes is None:
        classes = sum(target.values for target in sample.targets if target.labels)
        hashes = sample.hashes ^ scramble((sample.group_codes + 1) * (MAX_CLASSES + 1) + classes)
    return (scramble(hashes) % np.uint64(n_folds)).astype(int)


def two_parts(sample: Sample, seed: int) -> np.ndarray:
    """Deal the persons for a lone member: into fold 0 to be balanced on, or 1 to be learned."""
    tenths = np.clip(round(10 * _ENOUGH_TO_BALANCE / sample.effective_size), 2, 6)
    return (even_folds(sample, 10, seed) >= tenths).astype(int)


def common_rows(sample: Sample) -> np.ndarray:
    """Mark the rows that many persons share."""
    patterns = pd.factorize(sample.hashes)[0]
    distinct = np.unique(combine([sample.persons, patterns], len(sample)), return_index=True)[1]
    return np.bincount(patterns[distinct])[patterns] >= _COMMON


def tied_rows(members: Scores, folds: np.ndarray, *, on_groups: bool) -> np.ndarray:
    """Mark the rows that every member scores like many others, whichever of them it learned from.

    New rows will tie with them too. Stand-ins would spread them out, and hide the gap at the tie.
    """
    scores = np.concatenate([members.target, members.group][: 1 + on_groups], axis=2)
    mixture = np.random.default_rng(0).random((len(scores), 1, scores.shape[2]))
    patterns = pd.factorize((mixture * scores).sum(axis=(0, 2)))[0]
    in_all, in_fold = (
        np.bincount(own)[own] for own in (patterns, combine([patterns, folds], len(folds)))
    )
    most_in_a_fold = pd.Series(in_fold).groupby(patterns).transform("max").to_numpy()
    return (in_all >= _COMMON) & (most_in_a_fold < 0.6 * in_all)


def learned_by_heart(rows: HeldOut) -> bool:
    """Tell whether the targets or the groups are scored better by the members that saw them."""
    groups = [f.codes[:, None] == np.arange(max(len(f.labels), 1)) for f in rows.sample.factors]
    mean, held_out = rows.members.blend(), rows.scores
    sides = (
        (mean.target[0], held_out.target[0], [rows.indicators]),
        (mean.group[0], held_out.group[0], groups),
    )
    for seen, unseen, labels in sides:
        of_chances = rows.members.are_chances and seen.shape[1] > 1
        lead = np.exp(seen) - np.exp(unseen) if of_chances else seen - unseen
        truth = np.hstack([np.empty((len(rows.weights), 0)), *labels])
        gains = rows.weights * np.sum(lead * (truth - rows.weights @ truth), axis=1)
        if gains.sum() > _BY_HEART * np.linalg.norm(np.bincount(rows.sample.persons, gains)):
            return True
    return False


def members_disagree(rows: HeldOut, *, on_groups: bool, for_a_proof: bool) -> bool:
    """Tell whether one member ranks the rows too differently from the mean to stand in for it.

    The error that this causes grows with the disagreement, and with the gap that is to be closed.
    A proof measures that error, so there only the selection rate has to carry over.
    """
    stood_in, n_members = rows.stood_in, len(rows.members.target)
    if not stood_in.any() or rows.weights @ ~rows.common < _MANY:
        return False
    if rows.size < RELIABLE_GROUP * max(rows.n_outputs, default=1):  # too few to spare any
        return False
    other = replace(rows, folds=np.where(stood_in, (rows.folds + 1) % n_members, -1)).scores
    ours, theirs = _main_ranks(rows.scores.target[0], other.target[0], rows.weights)
    disagreement = _disagreement(ours, theirs, rows.weights)

    def on_chances(*logits: np.ndarray) -> float:
        first, second = (softmax(own[0].T, axis=0) for own in logits)
        return _disagreement(first, second, rows.weights)

    if on_groups:  # these enter the balance as chances, not as ranks
        disagreement = max(disagreement, on_chances(rows.scores.group, other.group))
    if for_a_proof:
        return max(disagreement, on_chances(rows.scores.target, other.target)) > _KEEPS_A_RATE
    if rows.members.tie_breaker is not None and np.ptp(rows.members.target, axis=0).any():
        return True  # the mean would tie on other scores
    gap = max(_explained(own, g) / _crowding(g) for own in ours for g in rows.grouped)
    return bool(disagreement * gap > _TOLERATED / np.sqrt(rows.size))


def _main_ranks(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Return the centred ranks of two (rows, outputs) scores, on the outputs that vary most."""
    if first.shape[1] > 1:
        first, second = softmax(first, axis=1), softmax(second, axis=1)
    main = np.argsort(-first.var(axis=0))[:_MAIN_OUTPUTS]
    return [np.array([mid_ranks(s[:, at], weights) - 0.5 for at in main]) for s in (first, second)]


def _disagreement(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    """Return about one less the correlation of two (outputs, rows) arrays."""
    first, second = (values - (values @ weights)[:, None] for values in (first, second))
    total = np.sum((first**2 + second**2) @ weights)
    return float(np.sum((first - second) ** 2 @ weights) / max(total, 1e-12))


def _explained(ranks: np.ndarray, grouped: GroupedRows) -> float:
    """Return the correlation between some ranks and the groups, less what chance explains."""
    sums = np.bincount(grouped.groups, grouped.weights * ranks[grouped.rows], grouped.n_groups)
    totals = grouped.totals.clip(1e-300)
    share = 12 * (np.sum(sums**2 / totals) - sums.sum() ** 2 / totals.sum())  # of their variance
    by_chance = (np.count_nonzero(grouped.counts) - 1) / max(grouped.sizes.sum(), 1)
    return float(np.sqrt(max(share - by_chance, 0)))


def _crowding(grouped: GroupedRows) -> float:
    """Return how much more noise the gaps of these groups have than those of two groups."""
    effective_groups = np.exp(entropy(grouped.totals + 1e-300))
    return float(np.sqrt(max(effective_groups - 1, 1)))


def balancing_rows(
    sample: Sample, held: np.ndarray, strata: Factor, width: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Choose and weigh `held` rows with a known group, thinning the largest groups if need be."""
    groups = sample.groups.by_column if sample.groups else np.zeros((len(sample), 1), dtype=int)
    known = np.flatnonzero(held & (groups >= 0).any(axis=1))
    blocks = combine([*groups[known].T, strata.codes[known]], len(known))
    sizes = np.bincount(blocks)
    most, cap = max(_MAX_BALANCING_CELLS // width, _MIN_BALANCING_ROWS), sizes.max()
    while np.minimum(sizes, cap).sum() > most:
        cap *= 0.9
    chances = np.minimum(cap / sizes, 1)[blocks]
    kept = np.random.default_rng([seed, 1]).random(len(known)) < chances
    weights = (sample.weights[known] / chances)[kept]
    return known[kept], weights / weights.sum()
