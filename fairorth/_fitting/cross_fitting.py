"""Balance the codebook on codes that their member did not learn from.

A network fits its own training rows too well, so a balance found on them does not carry over.
Each ensemble member therefore skips one fold, and supplies the codes of that fold. A lone
member, as behind a backbone that learns, skips one fold of five, and only that one is balanced.
"""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairorth._constraint import Strata
from fairorth._input.fingerprints import row_uniforms, scramble
from fairorth._input.sample import Sample
from fairorth._input.target import MAX_CLASSES
from fairorth._output.beliefs import Truth
from fairorth._output.codebook import HeldOut
from fairorth._scoring.network import Network
from fairorth._scoring.scores import Scores

if TYPE_CHECKING:
    from fairorth._training.setup import Setup

_COMMON = 10  # a row seen this often will be met again, so it is balanced as the ensemble sees it
_MAX_BALANCING_CELLS = 3_000_000
_MIN_BALANCING_ROWS = 20_000


def even_folds(sample: Sample, n_folds: int, seed: int) -> np.ndarray:
    """Deal the persons into folds, evenly by class and group."""
    rows = sample.first_rows
    shuffle = np.random.default_rng(seed).random(len(rows))
    order = np.lexsort((shuffle, sample.group_codes[rows], sample.classes[rows]))
    return (np.argsort(order) % n_folds)[sample.persons]


def folds_by_content(sample: Sample, n_folds: int, seed: int) -> np.ndarray:
    """Deal the rows of a stream, so that a person or a row that returns goes to the same fold."""
    hashes = sample.person_hashes
    if hashes is None:
        classes = sum(target.values for target in sample.targets if target.labels)
        hashes = sample.hashes ^ scramble((sample.group_codes + 1) * (MAX_CLASSES + 1) + classes)
    return (scramble(hashes) % np.uint64(n_folds)).astype(int)


def balancing_rows(
    sample: Sample, held: np.ndarray, strata: Strata, width: int, rng: np.random.Generator
) -> tuple[np.ndarray, Truth]:
    """Choose among the `held` rows with a known group, thinning the largest groups if need be."""
    known = np.flatnonzero(held & (sample.group_codes >= 0))
    blocks = pd.factorize(
        sample.group_codes[known] * (len(strata.labels) + 1) + strata.of_row[known]
    )[0]
    sizes = np.bincount(blocks)
    most = max(_MAX_BALANCING_CELLS // width, _MIN_BALANCING_ROWS)
    cap = sizes.max()
    while np.minimum(sizes, cap).sum() > most:
        cap *= 0.9
    chances = np.minimum(cap / sizes, 1)[blocks]
    kept = rng.random(len(known)) < chances
    rows, weights = known[kept], 1 / chances[kept]
    targets, groups = sample.outcomes[0][rows], sample.group_codes[rows]
    return rows, Truth(targets, groups, strata.of_row[rows], weights / weights.sum())


def held_out(network: Network, sample: Sample, rows: np.ndarray, setup: "Setup") -> HeldOut:
    """Score `rows`, each by the member that skipped it."""
    common = np.zeros(len(sample), dtype=bool)
    parts, draws = [], []
    embed = network.embedder()
    for span, matrix in sample.features.subset(rows).chunks(network.width):
        inputs = embed(matrix) if setup.embeddings is None else setup.embeddings[rows[span]]
        codes = network.encode(inputs)
        logits = network.target_logits(codes.mean_t), network.group_logits(codes.mean_s)
        parts.append((*logits, codes.mean_t))
        draws.append(row_uniforms(matrix, 1, setup.seed)[:, 0])
    target, group, z_t = (
        np.concatenate(part, axis=1, dtype=float) for part in zip(*parts, strict=True)
    )
    views = list(map(Scores, target, group))
    return HeldOut(views, np.where(common, -1, setup.folds)[rows], z_t, np.concatenate(draws))
