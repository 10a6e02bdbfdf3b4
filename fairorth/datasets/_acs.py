"""NIST's national excerpts of the American Community Survey."""

import os
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.utils import Bunch

from fairorth.datasets._download import Remote, fetch, require_table, table_digest

# The archive that NIST's own package, sdnist, downloads. It publishes no digest.
ARCHIVE = "https://github.com/usnistgov/SDNist/releases/download/v2.5.0/BenchmarkData.zip"
# Of the columns that are read, in the copies that the benchmarks were run on.
CONTENT_SHA256 = {
    2018: "ff67deaa733eb3112ae11ec9ebd2bd45469b52fd06a0822693aeb12ab12448a5",
    2019: "f54e31507ef812a33d4e081955daaf9faec643f6a8353cd148a6a94e8b43fe89",
}
_NUMBERS = ["AGEP", "NOC", "NPF", "DENSITY", "EDU", "DREM", "DPHY"]
_CODES = ["SEX", "RAC1P", "HISP", "MSP", "PUMA", "HOUSING_TYPE", "OWN_RENT", "INDP_CAT"]
_COLUMNS = [*_NUMBERS, *_CODES, "PINCP", "PWGTP"]


def fetch_acs(
    year: int = 2019,
    *,
    data_home: str | os.PathLike[str] | None = None,
    download_if_missing: bool = True,
    return_X_y: bool = False,
) -> Any:
    """Load the incomes of a national excerpt of the American Community Survey.

    From the US Census Bureau's public use microdata, as excerpted by NIST for SDNist (Task, Bhagat
    and Howarth, 2023), whose notice allows copying with acknowledgement. Only people over 16 with
    an income above $100 are kept.

    The download has not been tried against NIST's server. If it fails, a file
    from github.com/usnistgov/SDNist can be put in the data folder instead; the error says where.
    That repository keeps its files in Git LFS, so run ``git lfs pull`` in a clone to get them.

    Parameters
    ----------
    year : {2018, 2019}, default=2019
        The year of the survey.
    data_home, download_if_missing, return_X_y
        As for :func:`fetch_compas`.

    Returns
    -------
    Bunch or tuple
        `data` is a DataFrame of nearly 20,000 rows and 15 columns under the Bureau's names and
        codes, among them "SEX" (1 male, 2 female), "RAC1P" (race: 1 White, 2 Black, 6 Asian, and
        six more) and "AGEP". `target` is the income in dollars, and `sample_weight` the survey's
        weight of each person.

    Examples
    --------
    >>> from fairorth.datasets import fetch_acs
    >>> fetch_acs(2018, data_home="empty", download_if_missing=False)
    Traceback (most recent call last):
    FileNotFoundError: acs_national_2018.csv is not cached ... save it as empty...
    """
    if year not in list(CONTENT_SHA256):
        raise ValueError(f"year must be 2018 or 2019, got {year!r}.")
    remote = Remote(ARCHIVE, None, f"acs/acs_national_{year}.csv", member=f"national{year}.csv")
    path = fetch(remote, data_home, download_if_missing)
    require_table(path, remote, content_digest, CONTENT_SHA256[year])
    table = _read(path).query("AGEP > 16 and PINCP > 100").reset_index(drop=True)
    data = table[_NUMBERS].join(table[_CODES].convert_dtypes().astype("category"))
    if return_X_y:
        return data, table["PINCP"]
    return Bunch(data=data, target=table["PINCP"], sample_weight=table["PWGTP"])


def content_digest(path: Path) -> str:
    return table_digest(_read(path))


def _read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, usecols=_COLUMNS, na_values="N")[_COLUMNS]  # N: does not apply
