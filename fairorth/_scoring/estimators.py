"""scikit-learn estimators as the scoring model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairorth._input.features import Chunk
from fairorth._messages import listing
from fairorth._scoring.scores import Scores
from fairorth._stats.curve import Curve

_LEAST_CHANCE = 1e-7


@dataclass(frozen=True)
class Predictor:
    """A fitted estimator, with what it reads and what its outputs mean."""

    estimator: Any
    columns: np.ndarray | None  # those of the fitted table; None is our own reading of it
    outputs: np.ndarray | None  # its output for each class or group, or -1; None for a regressor

    def scores(self, X: Any) -> np.ndarray:
        if self.outputs is None:
            return np.asarray(self.estimator.predict(X), dtype=float).reshape(-1, 1)
        if hasattr(self.estimator, "predict_proba"):
            chances = np.asarray(self.estimator.predict_proba(X), dtype=float)
            logits = np.log(chances + _LEAST_CHANCE)
        else:
            logits = np.asarray(self.estimator.decision_function(X), dtype=float)
            logits = np.column_stack([-logits, logits]) / 2 if logits.ndim == 1 else logits
        unseen = logits.max(axis=1) + np.log(_LEAST_CHANCE)
        return np.column_stack([logits, unseen])[:, self.outputs]


@dataclass(frozen=True)
class Estimators:
    """For each fold, a predictor of the target and one of each factor's groups."""

    targets: list[Predictor]  # a frozen one serves all folds
    groups: list[list[Predictor]]
    curve: Curve | None  # from a regressor's predictions to normal scores
    n_components: int

    width = 1

    def chunk_reader(self) -> Callable[[Chunk], Chunk]:
        return lambda chunk: chunk

    def scores(self, chunk: Chunk) -> Scores:
        inputs: dict[bytes | None, Any] = {}

        def ask(predictor: Predictor) -> np.ndarray:
            key = None if predictor.columns is None else predictor.columns.tobytes()
            if key not in inputs:
                inputs[key] = columns_of(chunk, predictor.columns)
            return predictor.scores(inputs[key])

        target = np.stack([ask(predictor) for predictor in self.targets])
        if not np.isfinite(target).all():
            raise ValueError("estimator returned NaN or infinity. Check it on these rows.")
        target = self.curve(target) if self.curve else target
        group = np.stack([np.hstack([target[0, :, :0], *map(ask, fold)]) for fold in self.groups])
        return Scores(np.broadcast_to(target, (len(group), *target.shape[1:])), group)


def columns_of(chunk: Chunk, columns: np.ndarray | None) -> Any:
    """Return some of the user's own columns as they were in fit, or our reading of them all."""
    encoding, table, located = chunk.features.encoding, chunk.table, chunk.features.located
    if columns is None:
        return encoding.for_trees(table, located)
    labels = encoding.layout.labels
    if (located[columns] < 0).any():
        absent = [labels[at] if labels else at for at in columns[located[columns] < 0]]
        raise ValueError(f"The estimator reads {listing(absent)}, which X lacks. Keep them in X.")
    if isinstance(table.data, pd.DataFrame):
        frame = table.data.iloc[:, located[columns]]
        return frame if labels else frame.to_numpy()
    values = table.data[:, located[columns]]
    if labels is None:
        return values
    return pd.DataFrame(values, columns=[labels[at] for at in columns]).infer_objects()
