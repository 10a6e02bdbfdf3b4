"""ProPublica's COMPAS table."""

import os
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.utils import Bunch

from fairorth.datasets._download import Remote, fetch, require_table, table_digest

SOURCE = Remote(
    "https://raw.githubusercontent.com/propublica/compas-analysis/"
    "bafff5da3f2e45eca6c2d5055faad269defd135a/compas-scores-two-years.csv",
    "c451db85908b2f7fef1d83203bedf6b71ecda0d5af468d82ae62178f91d0cc7d",
    "compas/compas-scores-two-years.csv",
)
# Covers only the columns that are read, so that a copy with the names removed passes too.
CONTENT_SHA256 = "c4afdc65070069ec5d85ecf584aa660e8e8399690ab585e717807b73eea8644f"
_FEATURES = [
    "sex",
    "age",
    "race",
    "juv_fel_count",
    "juv_misd_count",
    "juv_other_count",
    "priors_count",
    "c_charge_degree",
]
_COLUMNS = [*_FEATURES, "days_b_screening_arrest", "two_year_recid"]


def fetch_compas(
    *,
    data_home: str | os.PathLike[str] | None = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
) -> Any:
    """Load COMPAS: whether a defendant in Broward County was rearrested within two years.

    From Angwin, Larson, Mattu and Kirchner, "Machine Bias", ProPublica (2016). These are public
    records, with no stated licence. The cached file names real people; the result does not.
    As in ProPublica's analysis, only screenings within 30 days of the arrest are kept.

    Parameters
    ----------
    data_home : str or path, default=None
        The data folder. None takes the variable FAIRORTH_DATA, or else ``~/.cache/fairorth``.
    download_if_missing : bool, default=True
        Whether to download the file if it is not in that folder.
    return_X_y : bool, default=False
        Whether to return ``(data, target)`` instead of a Bunch.

    Returns
    -------
    Bunch or tuple
        `data` is a DataFrame of 6,172 rows and 8 raw columns, "race" and "sex" among them.
        `target` is a Series, 1 for a rearrest.

    Examples
    --------
    >>> from fairorth.datasets import fetch_compas
    >>> fetch_compas(data_home="empty", download_if_missing=False)
    Traceback (most recent call last):
    FileNotFoundError: compas-scores-two-years.csv is not cached ... save it as empty...
    """
    path = fetch(SOURCE, data_home, download_if_missing)
    require_table(path, SOURCE, content_digest, CONTENT_SHA256)
    table = pd.read_csv(path, usecols=_COLUMNS)
    table = table[table["days_b_screening_arrest"].between(-30, 30)].reset_index(drop=True)
    data, target = table[_FEATURES], table["two_year_recid"]
    return (data, target) if return_X_y else Bunch(data=data, target=target)


def content_digest(path: Path) -> str:
    return table_digest(pd.read_csv(path, usecols=_COLUMNS)[_COLUMNS])
