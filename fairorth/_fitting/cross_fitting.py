"""Balance the output on scores that their member did not learn from.

A network fits its own training rows too well, so a balance found on them does not carry over.
Each ensemble member therefore skips one fold, and supplies the scores of that fold. A lone
member, as behind a backbone that learns, skips one fold of five, and only that one is balanced.
"""

import numpy as np
import pandas as pd

from fairorth._balance.held_out import HeldOut
from fairorth._grouped import Strata
from fairorth._input.copies import combine
from fairorth._input.fingerprints import scramble
from fairorth._input.sample import Sample
from fairorth._input.target import MAX_CLASSES

_COMMON = 10  # persons with one row: it will be met again, so the whole ensemble judges it
_BY_HEART = 2.0  # standard errors by which members fit their own rows better than skipped ones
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


def judging_members(sample: Sample, folds: np.ndarray) -> np.ndarray:
    """Return the member whose scores each row is balanced on, or -1 for all of them."""
    patterns = pd.factorize(sample.hashes)[0]
    distinct = np.unique(combine([sample.persons, patterns], len(sample)), return_index=True)[1]
    return np.where(np.bincount(patterns[distinct])[patterns] >= _COMMON, -1, folds)


def barely_trained(rows: HeldOut, folds: np.ndarray) -> bool:
    """Tell whether the members differ by their starting points rather than by what they learned.

    None of them then stands for their mean, which is safe to balance on its own training rows.
    """
    return len(rows.scores.target) > 2 and not (
        _members_agree(rows.scores.target, folds) or _learned_by_heart(rows, folds)
    )


def _members_agree(scores: np.ndarray, folds: np.ndarray) -> bool:
    """Tell whether two members that learned from a row share half the variance of their scores."""
    centred, rows = scores - scores.mean(axis=1, keepdims=True), np.arange(len(folds))
    first, second = (centred[(folds + step) % len(scores), rows] for step in (1, 2))
    return bool(np.sum((first - second) ** 2) <= np.sum(first**2 + second**2) / 2)


def _learned_by_heart(rows: HeldOut, folds: np.ndarray) -> bool:
    """Tell whether the targets or the groups are scored better by members that saw them."""
    targets = [
        y[:, None] == np.arange(len(target.labels)) if target.labels else y[:, None]
        for target, y in zip(rows.targets, rows.outcomes, strict=True)
    ]
    groups = [p.codes[:, None] == np.arange(max(len(p.labels), 1)) for p in rows.factors]
    for scores, labels in (rows.scores.target, targets), (rows.scores.group, groups):
        truth = np.hstack([np.empty((len(folds), 0)), *labels])
        centred = scores - scores.mean(axis=1, keepdims=True)
        lead = centred.mean(axis=0) - centred[folds, np.arange(len(folds))]
        gains = rows.weights * np.sum(lead * (truth - rows.weights @ truth), axis=1)
        if gains.sum() > _BY_HEART * np.linalg.norm(np.bincount(rows.persons, gains)):
            return True
    return False


def balancing_rows(
    sample: Sample, held: np.ndarray, strata: Strata, width: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Choose and weigh `held` rows with a known group, thinning the largest groups if need be."""
    groups = sample.groups.by_column if sample.groups else np.zeros((len(sample), 1), dtype=int)
    known = np.flatnonzero(held & (groups >= 0).any(axis=1))
    blocks = combine([*groups[known].T, strata.of_row[known]], len(known))
    sizes = np.bincount(blocks)
    most, cap = max(_MAX_BALANCING_CELLS // width, _MIN_BALANCING_ROWS), sizes.max()
    while np.minimum(sizes, cap).sum() > most:
        cap *= 0.9
    chances = np.minimum(cap / sizes, 1)[blocks]
    kept = np.random.default_rng([seed, 1]).random(len(known)) < chances
    weights = (sample.weights[known] / chances)[kept]
    return known[kept], weights / weights.sum()
