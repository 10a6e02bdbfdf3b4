"""Draw a sample in which two binary attributes go together as often as asked."""

from typing import Any

import numpy as np

from fairorth._data.table import read_aligned, read_loosely
from fairorth._utils.parameters import check, draw_seed

_CELLS = ("C00", "C10", "C01", "C11")


def sample_to_proportions(
    first: Any, second: Any, *, proportions: Any, n_samples: int, random_state: Any = None
) -> np.ndarray:
    """Sample rows without replacement, to given proportions C00 : C10 : C01 : C11.

    Cij counts the rows whose first attribute is i and whose second is j.

    Parameters
    ----------
    first, second : array-like of shape (n_rows,)
        The two attributes, as booleans or 0/1.
    proportions : four numbers
        C00, C10, C01 and C11, on any scale. Counts are rounded by largest remainder.
    n_samples : int
        The size of the sample.
    random_state : int, generator or None, default=None
        Seeds the draw.

    Returns
    -------
    ndarray of shape (n_samples,)
        Positions of rows, in random order.

    Examples
    --------
    >>> first, second = [0, 1, 0, 1, 1], [0, 0, 1, 1, 1]
    >>> rows = sample_to_proportions(first, second, proportions=(1, 0, 0, 2), n_samples=3)
    >>> sorted(rows.tolist())
    [0, 3, 4]
    """
    check({"proportions": proportions, "n_samples": n_samples, "random_state": random_state})
    table = read_loosely(first, "first")
    cells = np.zeros(len(table), dtype=int)
    for weight, one in ((1, table), (2, read_aligned(second, "second", table))):
        values = one.column(0)
        binary = values.astype(object).isin([0, 1])
        if one.n_columns > 1 or not binary.all():
            found = f"{one.n_columns} columns" if one.n_columns > 1 else values[~binary].tolist()[0]
            raise ValueError(
                f"{one.argument} must be one column of booleans or 0/1, but has {found!r}. Compare "
                'it with a value first, as in gender == "female".'
            )
        cells += weight * values.to_numpy(dtype=int)
    exact = n_samples * np.asarray(proportions) / np.sum(proportions)
    wanted, available = exact.astype(int), np.bincount(cells, minlength=4)
    wanted[np.argsort(wanted - exact, kind="stable")[: n_samples - wanted.sum()]] += 1
    short = np.flatnonzero(wanted > available)
    if len(short):
        largest = int((n_samples * available[short] / exact[short]).min())
        raise ValueError(
            f"Cell {_CELLS[short[0]]} needs {wanted[short[0]]:,} rows, but only "
            f"{available[short[0]]:,} exist. Lower n_samples to about {largest:,}, or change the "
            "proportions."
        )
    rng = np.random.default_rng(draw_seed(random_state))
    drawn = [rng.permutation(np.flatnonzero(cells == c))[:count] for c, count in enumerate(wanted)]
    return rng.permutation(np.concatenate(drawn))
