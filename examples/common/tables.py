"""The tables and their splits. The attribute is always the column "group"."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from fairorth.datasets import fetch_compas, load_adult, load_german

GROUP = "group"
_SMOKE_ROWS = 300


class Task(NamedTuple):
    """One data set under one seed."""

    table: str
    seed: int
    profile: str = "CPU"  # or "full", or "smoke"

    @property
    def smoke(self) -> bool:
        return self.profile == "smoke"

    @property
    def full(self) -> bool:
        return self.profile == "full"


class Split(NamedTuple):
    """Rows to learn from, and rows to be judged on."""

    X: pd.DataFrame
    y: np.ndarray
    X_held: pd.DataFrame
    y_held: np.ndarray


def final_split(task: Task) -> Split:
    """Return Adult's official split, or a stratified 70/30 split drawn from the seed."""
    if task.table == "adult":
        (X, y), (X_held, y_held) = (load_adult(part, return_X_y=True) for part in ("train", "test"))
        X, X_held = (rows.rename(columns={"sex": GROUP}) for rows in (X, X_held))
        split = Split(X, y.to_numpy(), X_held, y_held.to_numpy())
    elif task.table == "german":
        X, y = load_german(return_X_y=True)
        split = _hold_out(X.rename(columns={"sex": GROUP}), y.to_numpy(), 0.3, task.seed)
    else:
        X, y = fetch_compas(return_X_y=True)
        kept = X["race"].isin(["African-American", "Caucasian"])
        split = _hold_out(
            X[kept].rename(columns={"race": GROUP}), y[kept].to_numpy(), 0.3, task.seed
        )
    return Split(*(part[:_SMOKE_ROWS] for part in split)) if task.smoke else split


def validation_split(task: Task) -> Split:
    """Hold out a quarter of the training rows. The test rows play no part."""
    X, y, _, _ = final_split(task)
    return _hold_out(X, y, 0.25, task.seed)


def parity_gap(predicted: np.ndarray, groups: pd.Series) -> float:
    """Return the first group's selection rate minus the second's; the sign lets noise cancel."""
    first, second = pd.Series(predicted).groupby(groups.to_numpy()).mean()
    return first - second


def _hold_out(X: pd.DataFrame, y: np.ndarray, share: float, seed: int) -> Split:
    strata = 2 * y + pd.factorize(X[GROUP], sort=True)[0]
    X, X_held, y, y_held = train_test_split(
        X, y, test_size=share, random_state=seed, stratify=strata
    )
    return Split(X, y, X_held, y_held)
