"""scikit-learn estimators as the scoring model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.special import log_softmax

from fairorth._data.encoding import MAX_TREE_CATEGORIES
from fairorth._data.features import Chunk, Features
from fairorth._data.numbers import read_numbers
from fairorth._data.scores import Scores
from fairorth._stats.ranks import Curve
from fairorth._utils.messages import listing

_LEAST_CHANCE = 1e-7
_FOLDS = 5
_LARGE = 100  # rows of a category; its mean then hides each one's y, and folds would only blur it
_PRIOR_ROWS = 10  # at the overall mean, which keep a rare category from the ends of the order


@dataclass(frozen=True)
class Inputs:
    """What an estimator gets of X."""

    columns: np.ndarray | None  # those of the fitted table; None is our own reading of it
    library: str | None = None  # "polars" or "pyarrow"; otherwise a frame comes as pandas'
    constants: dict[int, Any] = field(default_factory=dict)  # columns that it is not to see

    def of(self, chunk: Chunk) -> Any:
        """Return the user's own columns as they were in fit, or our reading of them all."""
        encoding, table, located = chunk.features.encoding, chunk.table, chunk.features.located
        if self.columns is None:
            return encoding.for_trees(table, located)
        labels = encoding.layout.labels
        read = np.array([at for at in self.columns if at not in self.constants], dtype=int)
        if (located[read] < 0).any():
            absent = [labels[at] if labels else at for at in read[located[read] < 0]]
            raise ValueError(
                f"The estimator reads {listing(absent)}, which X lacks. Keep them in X."
            )
        native = table.native
        if labels and native is not None and native.implementation.value == self.library:
            constants = {labels[at]: nw.lit(value) for at, value in self.constants.items()}
            names = [labels[at] for at in self.columns]
            return native.with_columns(**constants)[names].to_native()
        if isinstance(table.data, pd.DataFrame):
            frame = table.data.iloc[:, located[read]]
        elif labels is None and not self.constants:
            return table.data[:, located[read]]
        else:
            names = [labels[at] if labels else at for at in read]
            frame = pd.DataFrame(table.data[:, located[read]], columns=names).infer_objects()
        for place, at in enumerate(self.columns.tolist()):
            if at in self.constants:
                frame.insert(place, labels[at] if labels else at, self.constants[at], True)
        if self.library:  # in whose frames only floats take NaN for a gap
            cells = frame.replace({np.nan: None}).to_dict("list")
            cells |= frame.select_dtypes("floating").to_dict("list")
            return nw.from_dict(cells, backend=self.library).to_native()  # type: ignore[arg-type]
        return frame if labels else frame.to_numpy()


@dataclass(frozen=True)
class CategoryMeans:
    """Gives our trees for two groups each category as its share of one, which orders it.

    They then predict far faster than with scikit-learn's own categories, and all but as well.
    """

    means: np.ndarray  # (categorical columns, codes); the last code is for all other values

    @classmethod
    def cross_fit(
        cls, categories: np.ndarray, y: np.ndarray, weights: np.ndarray, persons: np.ndarray
    ) -> tuple["CategoryMeans", np.ndarray]:
        """Also return these rows' means from other persons, or trees would find y itself there."""
        codes, columns = cls._codes(categories), np.arange(categories.shape[1])
        cells = persons[:, None] % _FOLDS, columns, codes
        sums, totals = np.zeros((2, _FOLDS, len(columns), MAX_TREE_CATEGORIES + 1))
        np.add.at(sums, cells, (weights * (y - np.average(y, weights=weights)))[:, None])
        np.add.at(totals, cells, weights[:, None])
        all_sums, all_totals = sums.sum(axis=0), totals.sum(axis=0) + _PRIOR_ROWS
        means, of_others = all_sums / all_totals, (all_sums - sums) / (all_totals - totals)
        return cls(means), np.where(all_totals > _LARGE, means, of_others)[cells]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        n_columns = len(self.means)
        means = self.means[np.arange(n_columns), self._codes(X[:, :n_columns])]
        return np.hstack([means, X[:, n_columns:]])

    @staticmethod
    def _codes(categories: np.ndarray) -> np.ndarray:
        return np.fmin(categories, MAX_TREE_CATEGORIES).astype(int)


@dataclass(frozen=True)
class Predictor:
    """A fitted estimator, with what it reads and what its outputs mean."""

    estimator: Any  # None if the one column that it reads holds the scores
    inputs: Inputs
    outputs: np.ndarray | None  # its output for each class or group, or -1; None for a regressor
    category_means: CategoryMeans | None = None

    def scores(self, X: Any) -> np.ndarray:
        """Return the logs of the chances, or a quantity."""
        X = self.category_means(X) if self.category_means else X
        if self.outputs is not None and hasattr(self.estimator, "predict_proba"):
            chances = np.asarray(self.estimator.predict_proba(X), dtype=float)
            logits = np.log(chances + _LEAST_CHANCE)
        elif self.outputs is not None:
            margins = self._numbers(X, "decision_function")
            margins = np.column_stack([-margins, margins]) / 2 if margins.ndim == 1 else margins
            logits = log_softmax(margins, axis=1)
        else:
            return self._numbers(X, "predict").reshape(-1, 1)
        unseen = logits.max(axis=1) + np.log(_LEAST_CHANCE)
        return np.column_stack([logits, unseen])[:, self.outputs]

    def scores_on(self, chunk: Chunk) -> np.ndarray:
        return self.scores(self.inputs.of(chunk))

    def _numbers(self, X: Any, method: str) -> np.ndarray:
        if self.estimator is not None:
            return np.asarray(getattr(self.estimator, method)(X), dtype=float)
        column = pd.DataFrame(X).iloc[:, 0]
        scores = read_numbers(column, f"the scores in column {column.name!r} of X")
        missing = np.isnan(scores).sum()
        if missing:
            raise ValueError(
                f"Column {column.name!r} of X lacks a score in {missing:,} row(s). Score those "
                "rows, or leave them out."
            )
        return scores


@dataclass(frozen=True)
class TieBreaker:
    """A linear model for each member. It orders rows that the estimator scores alike."""

    coefficients: np.ndarray  # (members, encoded features)
    intercepts: np.ndarray
    reach: float  # the most that it adds; far less than any real difference between scores

    def terms(self, chunk: Chunk) -> np.ndarray:
        margins = chunk.matrix @ self.coefficients.T + self.intercepts
        return self.reach * np.tanh(margins.T)


@dataclass(frozen=True)
class Estimators:
    """For each fold, a predictor of the target and one of each factor's groups."""

    targets: list[Predictor]  # in both lists, a single one serves all folds
    groups: list[list[Predictor]]
    n_members: int
    n_components: int
    tie_breaker: TieBreaker | None = None
    curve: Curve | None = None  # from a regressor to normal scores, in models saved in format 2

    def spans(self, features: Features) -> list[slice]:
        """Cut the rows into long runs, since each call of an estimator has a high fixed cost."""
        return features.table.spans(features.encoding.dense_width // 4 + 8)

    def chunk_reader(self) -> Callable[[Chunk], Chunk]:
        return lambda chunk: chunk

    def scores(self, chunk: Chunk) -> Scores:
        tables: dict[int, Any] = {}

        def ask(predictor: Predictor, role: int) -> np.ndarray:
            if predictor.inputs.columns is None:
                role = -1  # both roles then read the same table
            if role not in tables:
                tables[role] = predictor.inputs.of(chunk)
            return predictor.scores(tables[role])

        target = np.stack([ask(predictor, 0) for predictor in self.targets])
        if not np.isfinite(target).all():
            raise ValueError("estimator returned NaN or infinity. Check it on these rows.")
        target = self.curve(target) if self.curve else target
        no_groups = np.empty((target.shape[1], 0))
        group = np.stack([np.hstack([no_groups, *(ask(p, 1) for p in own)]) for own in self.groups])
        return Scores(
            np.broadcast_to(target, (self.n_members, *target.shape[1:])),
            np.broadcast_to(group, (self.n_members, *group.shape[1:])),
            are_chances=True,
            tie_breaker=self.tie_breaker.terms(chunk) if self.tie_breaker else None,
        )
