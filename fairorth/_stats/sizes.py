"""How much evidence a group holds, and the rules about small groups.

Sizes are effective numbers of persons. Each rule answers its own question:

1. Can anything be learned about the group? Not below `MIN_GROUP`.
2. Can its figures be relied on? Not below `RELIABLE_GROUP`, so such a group is named.
3. May it set a headline or steer a fit? Only if it is `large_enough`; otherwise it is named too.
4. May a period be judged apart from the next? Only if its groups `fill_a_period`.
"""

import numpy as np
from scipy import sparse

MIN_GROUP = 10  # two persons in each of five folds
RELIABLE_GROUP = 100  # a rate is then known to within 0.1
_LARGE_GROUP = 200  # a gap then has a standard error under 0.05, the least budget in common use
_PER_PERIOD = 30  # with fewer, a rate's interval spans a third of the way from 0 to 1


def large_enough(sizes: np.ndarray) -> np.ndarray:
    """Mark the groups whose gaps are not mostly noise, or are the best that a small table has.

    A quarter of the second largest group's size keeps an error within twice the smallest one.
    """
    runner_up = np.sort(np.append(sizes, [0, 0]))[-2]
    return sizes >= np.clip(runner_up / 4, MIN_GROUP, _LARGE_GROUP)


def fill_a_period(sizes: np.ndarray) -> bool:
    """Tell whether the groups of a period can be compared, or should wait for the next one's rows.

    Waiting until they are reliable would hide a recent change. So would waiting for a group that
    is under a tenth of the largest.
    """
    awaited = sizes[sizes >= min(_PER_PERIOD, sizes.max() / 10)]
    return bool(len(awaited) > 1 and awaited.min() >= _PER_PERIOD)


def person_totals(
    groups: np.ndarray, weights: np.ndarray, persons: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each person's group and total weight. One with rows in several is listed for each."""
    if (persons[1:] > persons[:-1]).all():  # each row is another person
        return groups, weights
    totals = sparse.csr_array((weights, (groups, persons))).tocoo()
    return totals.row, totals.data


def effective_sizes(
    groups: np.ndarray, weights: np.ndarray, persons: np.ndarray, n_groups: int
) -> np.ndarray:
    """Return Kish's size of each group: how many equally weighted persons are worth as much.

    The rows of one person count as a single row with their total weight.
    """
    groups, totals = person_totals(groups, weights, persons)
    squares = np.bincount(groups, totals**2, n_groups)
    return (np.bincount(groups, totals, n_groups) ** 2 / np.where(squares > 0, squares, 1)).round(6)


def effective_size(weights: np.ndarray, persons: np.ndarray) -> float:
    """Return Kish's size of all rows together."""
    return float(effective_sizes(np.zeros_like(persons), weights, persons, 1)[0])
