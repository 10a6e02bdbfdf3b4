"""The tabular data sets: two bundled ones from UCI, and two that are downloaded."""

from importlib.resources import files
from typing import Any

import pandas as pd
from sklearn.utils import Bunch

from fairorth._utils.parameters import check, options
from fairorth.datasets._download import Location, Remote, fetch, read_published

_ADULT_PARTS = {"train": ["data"], "test": ["test"], "all": ["data", "test"]}
_ADULT_COLUMNS = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex "
    "capital_gain capital_loss hours_per_week native_country income"
)
_GERMAN_COLUMNS = (
    "checking_account duration credit_history purpose credit_amount savings employed_since "
    "installment_rate sex other_debtors residence_since property age other_installment_plans "
    "housing existing_credits job dependents telephone foreign_worker good_credit"
)

COMPAS_SOURCE = Remote(
    "https://raw.githubusercontent.com/propublica/compas-analysis/"
    "bafff5da3f2e45eca6c2d5055faad269defd135a/compas-scores-two-years.csv",
    "c451db85908b2f7fef1d83203bedf6b71ecda0d5af468d82ae62178f91d0cc7d",
    "compas/compas-scores-two-years.csv",
)
# Covers only the columns that are read, so that a copy with the names removed passes too.
COMPAS_SHA256 = "c4afdc65070069ec5d85ecf584aa660e8e8399690ab585e717807b73eea8644f"
_COMPAS_RECORD = ["juv_fel_count", "juv_misd_count", "juv_other_count", "priors_count"]
_COMPAS_FEATURES = ["sex", "age", "race", *_COMPAS_RECORD, "c_charge_degree"]
_COMPAS_COLUMNS = [*_COMPAS_FEATURES, "days_b_screening_arrest", "two_year_recid"]

# The archive that NIST's own package, sdnist, downloads. It publishes no digest.
ACS_ARCHIVE = "https://github.com/usnistgov/SDNist/releases/download/v2.5.0/BenchmarkData.zip"
# Of the columns that are read, in the copies that the benchmarks were run on.
ACS_SHA256 = {
    2018: "ff67deaa733eb3112ae11ec9ebd2bd45469b52fd06a0822693aeb12ab12448a5",
    2019: "f54e31507ef812a33d4e081955daaf9faec643f6a8353cd148a6a94e8b43fe89",
}
_ACS_NUMBERS = ["AGEP", "NOC", "NPF", "DENSITY", "EDU", "DREM", "DPHY"]
_ACS_CODES = ["SEX", "RAC1P", "HISP", "MSP", "PUMA", "HOUSING_TYPE", "OWN_RENT", "INDP_CAT"]
_ACS_COLUMNS = [*_ACS_NUMBERS, *_ACS_CODES, "PINCP", "PWGTP"]


def load_adult(subset: str = "all", *, return_X_y: bool = False, dropna: bool = True) -> Any:
    """Load Adult: whether a person in the 1994 US census earns more than $50,000.

    By Becker and Kohavi (1996), UCI Machine Learning Repository, doi:10.24432/C5XW20, CC BY 4.0.

    Parameters
    ----------
    subset : {"all", "train", "test"}, default="all"
        The publisher's training rows (30,162 complete ones), test rows (15,060), or both.
    return_X_y : bool, default=False
        Whether to return ``(data, target)`` instead of a Bunch.
    dropna : bool, default=True
        Whether to drop the rows with missing values, as the literature does.

    Returns
    -------
    Bunch or tuple
        `data` is a DataFrame of 14 raw columns, "sex" and "race" among them. `target` is a
        Series, 1 for the higher income.

    Examples
    --------
    >>> from fairorth.datasets import load_adult
    >>> X, y = load_adult("test", return_X_y=True)
    >>> X.shape
    (15060, 14)
    """
    check({"subset": subset}, {"subset": options(*_ADULT_PARTS)})
    layout = {"skipinitialspace": True, "na_values": "?", "comment": "|"}
    table = pd.concat(_read(f"adult.{p}", _ADULT_COLUMNS, **layout) for p in _ADULT_PARTS[subset])
    table = (table.dropna() if dropna else table).reset_index(drop=True)
    target = table.pop("income").str.startswith(">").astype(int)
    return (table, target) if return_X_y else Bunch(data=table, target=target)


def load_german(*, return_X_y: bool = False) -> Any:
    """Load German credit: whether a loan applicant is a good risk.

    By Hofmann (1994), UCI Machine Learning Repository, doi:10.24432/C5NC77, CC BY 4.0.

    "sex" replaces the publisher's "personal status and sex", with code A92 as female, as is usual
    in the literature. **It is not the applicants' real sex**, which cannot be recovered from the
    file: Grömping (2019, "South German Credit") shows that A92 mixes women with men, and that the
    single women have a code which is read as male here. Use it to compare methods, never to draw
    conclusions about women and men. Other categories keep the publisher's codes.

    Parameters
    ----------
    return_X_y : bool, default=False
        Whether to return ``(data, target)`` instead of a Bunch.

    Returns
    -------
    Bunch or tuple
        `data` is a DataFrame of 1,000 rows and 20 raw columns. `target` is a Series, 1 for a
        good risk.

    Examples
    --------
    >>> from fairorth.datasets import load_german
    >>> int(load_german().target.sum())
    700
    """
    table = _read("german.data", _GERMAN_COLUMNS, sep=" ")
    table["sex"] = (table["sex"] == "A92").map({True: "female", False: "male"})
    target = (table.pop("good_credit") == 1).astype(int)
    return (table, target) if return_X_y else Bunch(data=table, target=target)


def _read(name: str, columns: str, **layout: Any) -> pd.DataFrame:
    with (files("fairorth.datasets") / "data" / f"{name}.xz").open("rb") as file:
        return pd.read_csv(file, names=columns.split(), compression="xz", **layout)


def fetch_compas(
    *, data_home: Location | None = None, download_if_missing: bool = True, return_X_y: bool = False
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
    path = fetch(COMPAS_SOURCE, data_home, download_if_missing)
    table = read_published(path, COMPAS_SOURCE, _COMPAS_COLUMNS, COMPAS_SHA256)
    table = table[table["days_b_screening_arrest"].between(-30, 30)].reset_index(drop=True)
    data, target = table[_COMPAS_FEATURES], table["two_year_recid"]
    return (data, target) if return_X_y else Bunch(data=data, target=target)


def fetch_acs(
    year: int = 2019,
    *,
    data_home: Location | None = None,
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
    if year not in list(ACS_SHA256):
        raise ValueError(f"year must be 2018 or 2019, got {year!r}.")
    remote = Remote(ACS_ARCHIVE, None, f"acs/acs_national_{year}.csv", member=f"national{year}.csv")
    path = fetch(remote, data_home, download_if_missing)
    # N stands for "does not apply".
    table = read_published(path, remote, _ACS_COLUMNS, ACS_SHA256[year], na_values="N")
    table = table.query("AGEP > 16 and PINCP > 100").reset_index(drop=True)
    data = table[_ACS_NUMBERS].join(table[_ACS_CODES].convert_dtypes().astype("category"))
    if return_X_y:
        return data, table["PINCP"]
    return Bunch(data=data, target=table["PINCP"], sample_weight=table["PWGTP"])
