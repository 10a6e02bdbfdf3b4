"""Balance the codebook on codes that their encoder did not learn from.

A network fits its own training rows too well, so a balance found on them does not carry over.
Each ensemble member therefore skips one fold, and supplies the codes of that fold. A lone
member, as behind a backbone that learns, skips one fold of five, and only that one is balanced.
"""

import numpy as np
import pandas as pd

from fairorth._codebook.beliefs import Scores, Truth
from fairorth._codebook.codebook import HeldOut
from fairorth._constraint import Strata
from fairorth._estimator.plan import Plan
from fairorth._input.fingerprints import row_uniforms, scramble
from fairorth._input.target import MAX_CLASSES
from fairorth._input.training_data import TrainingData
from fairorth._network.frozen import FrozenNetwork

_COMMON = 10  # a row seen this often will be met again, so it is balanced as the ensemble sees it
_MAX_BALANCING_CELLS = 3_000_000
_MIN_BALANCING_ROWS = 20_000


def n_folds(n_members: int) -> int:
    return 5 if n_members == 1 else n_members


def even_folds(data: TrainingData, n_members: int, seed: int) -> np.ndarray:
    """Deal the rows into folds, evenly by class and group."""
    classes = data.targets if data.target.labels else np.zeros(len(data))
    order = np.lexsort((np.random.default_rng(seed).random(len(data)), data.group_codes, classes))
    folds = np.empty(len(data), dtype=int)
    folds[order] = np.arange(len(data)) % n_folds(n_members)
    return folds[data.originals] if data.has_copies else folds


def folds_by_content(data: TrainingData, n_members: int, seed: int) -> np.ndarray:
    """Deal the rows of a stream, so that one that returns goes to the same fold."""
    classes = data.targets if data.target.labels else 0
    labels = scramble((data.group_codes + 1) * (MAX_CLASSES + 1) + classes)
    return (scramble(data.hashes ^ labels) % np.uint64(n_folds(n_members))).astype(int)


def balancing_rows(
    data: TrainingData, held: np.ndarray, strata: Strata, width: int, rng: np.random.Generator
) -> tuple[np.ndarray, Truth]:
    """Choose among the `held` rows with a known group, thinning the largest groups if need be."""
    known = np.flatnonzero(held & (data.group_codes >= 0))
    blocks = pd.factorize(
        data.group_codes[known] * (len(strata.labels) + 1) + strata.of_row[known]
    )[0]
    sizes = np.bincount(blocks)
    most = max(_MAX_BALANCING_CELLS // width, _MIN_BALANCING_ROWS)
    cap = sizes.max()
    while np.minimum(sizes, cap).sum() > most:
        cap *= 0.9
    chances = np.minimum(cap / sizes, 1)[blocks]
    kept = rng.random(len(known)) < chances
    rows, weights = known[kept], 1 / chances[kept]
    targets, groups = data.targets[rows], data.group_codes[rows]
    return rows, Truth(targets, groups, strata.of_row[rows], weights / weights.sum())


def held_out(network: FrozenNetwork, data: TrainingData, rows: np.ndarray, plan: Plan) -> HeldOut:
    """Score `rows`, each by the member that skipped it."""
    common = (np.bincount(data.originals)[data.originals] >= _COMMON) & (not data.has_copies)
    parts, luck = [], []
    embed = network.embedder()
    for span, matrix in data.features.subset(rows).chunks(network.width):
        inputs = embed(matrix) if plan.embeddings is None else plan.embeddings[rows[span]]
        codes = network.encode(inputs)
        logits = network.target_logits(codes.mean_t), network.group_logits(codes.mean_s)
        parts.append((*logits, codes.mean_t))
        luck.append(row_uniforms(matrix, 1, plan.seed)[:, 0])
    target, group, z_t = (
        np.concatenate(part, axis=1, dtype=float) for part in zip(*parts, strict=True)
    )
    views = list(map(Scores, target, group))
    return HeldOut(views, np.where(common, -1, plan.folds)[rows], z_t, np.concatenate(luck))
