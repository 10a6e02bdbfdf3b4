"""Fresh models that try to recover the group, each judged on rows that it did not learn from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

from fairorth._messages import listing

BUILT_IN = ("linear", "boosted_trees", "neighbors", "network")
_MAX_COUNTED_CODES = 256
_ROWS_PER_COUNTED_CODE = 20
_MAX_NEIGHBOR_ROWS = 10_000
_MAX_TREE_FEATURES = 500


def choose_probes(probes: Any, n_codes: int, n_rows: int) -> dict[str, Any]:
    """Return each probe by name: a built-in one's name, or a classifier."""
    if isinstance(probes, str) and probes == "auto":
        # On a small finite code, counting is already the best possible classifier.
        countable = n_codes <= _MAX_COUNTED_CODES
        enough = countable and n_rows >= _ROWS_PER_COUNTED_CODE * n_codes
        probes = (["counting"] if countable else []) + ([] if enough else list(BUILT_IN))
    if not isinstance(probes, Mapping):
        listed = probes if isinstance(probes, list | tuple) else [probes]
        names = [probe if isinstance(probe, str) else type(probe).__name__ for probe in listed]
        names = [f"{n}_{i}" if names.count(n) > 1 else n for i, n in enumerate(names)]
        probes = dict(zip(names, listed, strict=True))
    for probe in probes.values() or [None]:
        usable = hasattr(probe, "predict_proba") or hasattr(probe, "decision_function")
        if not usable and probe not in (*BUILT_IN, "counting"):
            raise ValueError(
                f"probes must be 'auto', or some of {listing((*BUILT_IN, 'counting'))} and "
                f"classifiers with predict_proba or decision_function; got {probe!r}."
            )
    return dict(probes)


def cross_fit(probe: Any, Z: Any, codes: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Return each row's held-out chance of each group; `codes` number the distinct rows of Z."""
    n_folds = 5 if len(groups) < 6000 else 3
    chances = np.empty((len(groups), groups.max() + 1))
    for train, test in StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(
        codes, groups
    ):
        if probe == "counting":
            # Each code starts with one imaginary row, shared out like the groups.
            counts = np.tile(np.bincount(groups[train]) / len(train), (codes.max() + 1, 1))
            np.add.at(counts, (codes[train], groups[train]), 1)
            chances[test] = (counts / counts.sum(axis=1, keepdims=True))[codes[test]]
        else:
            chances[test] = _fit_predict(probe, Z, groups, train, test, seed)
    return chances


def _fit_predict(
    probe: Any, Z: Any, groups: np.ndarray, train: np.ndarray, test: np.ndarray, seed: int
) -> np.ndarray:
    prior = np.bincount(groups[train]) / len(train)
    if probe == "neighbors" and len(train) > _MAX_NEIGHBOR_ROWS:
        train = np.random.default_rng(seed).permutation(train)[:_MAX_NEIGHBOR_ROWS]
    if probe == "boosted_trees" and sparse.issparse(Z):  # these trees need a dense matrix
        Z = Z[:, np.argsort(-np.bincount(Z.indices))[:_MAX_TREE_FEATURES]].toarray()
    model = _built_in(probe, groups[train], seed) if isinstance(probe, str) else clone(probe)
    model.fit(Z[train], groups[train])
    chances = np.zeros((len(test), len(prior)))
    if hasattr(model, "predict_proba"):
        chances[:, model.classes_] = model.predict_proba(Z[test])
    else:
        margins = model.decision_function(Z[test])
        margins = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
        chances[:, model.classes_] = softmax(margins, axis=1)
    if getattr(model, "class_weight", None) == "balanced":
        chances *= prior
    chances += 1e-9 * prior
    return chances / chances.sum(axis=1, keepdims=True)


def _built_in(name: str, groups: np.ndarray, seed: int) -> Any:
    n_rows, sizes = len(groups), np.bincount(groups)
    if name == "linear":
        return LogisticRegression(max_iter=200)
    if name == "boosted_trees":
        return HistGradientBoostingClassifier(
            max_iter=max(20, 160 // len(sizes)),
            learning_rate=0.15,
            max_leaf_nodes=12,
            min_samples_leaf=int(np.clip(n_rows / 10, 2, 20)),
            l2_regularization=1.0,
            max_features=0.7,
            early_stopping=False,
            random_state=seed,
        )
    if name == "neighbors":
        n_neighbors = np.sqrt(n_rows * sizes.mean() / max(sizes.min(), 1)) / 2
        return KNeighborsClassifier(int(np.clip(n_neighbors, 3, min(n_rows / 4, 200))))
    # The paper's discriminator: two hidden layers of 64 units.
    batch_size = int(np.clip(n_rows / 16, 8, 256))
    return MLPClassifier(
        (64, 64),
        alpha=0.01,
        batch_size=batch_size,
        max_iter=int(np.clip(500 * batch_size / n_rows, 3, 20)),
        learning_rate_init=4e-3,
        random_state=seed,
    )
