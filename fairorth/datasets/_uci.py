"""The two bundled UCI tables."""

from importlib.resources import files
from typing import Any

import pandas as pd
from sklearn.utils import Bunch

from fairorth._utils.parameters import check, options

_ADULT_FILES = {
    "train": ["adult.data"],
    "test": ["adult.test"],
    "all": ["adult.data", "adult.test"],
}
_ADULT_COLUMNS = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex "
    "capital_gain capital_loss hours_per_week native_country income"
)
_GERMAN_COLUMNS = (
    "checking_account duration credit_history purpose credit_amount savings employed_since "
    "installment_rate sex other_debtors residence_since property age other_installment_plans "
    "housing existing_credits job dependents telephone foreign_worker good_credit"
)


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
    check({"subset": subset}, {"subset": options(*_ADULT_FILES)})
    layout = {"skipinitialspace": True, "na_values": "?", "comment": "|"}
    parts = [_read(name, _ADULT_COLUMNS, **layout) for name in _ADULT_FILES[subset]]
    table = pd.concat(parts)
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
