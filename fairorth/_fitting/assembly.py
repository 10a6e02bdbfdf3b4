"""Put a model together: fit a scoring model, then its output."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fairorth._balance.code import Code
from fairorth._fitting.advice import warn_of_idle_parameters
from fairorth._fitting.balancing import Balancing, require_suitable_targets
from fairorth._fitting.cross_fitting import even_folds, n_folds
from fairorth._fitting.estimators import fit_estimators
from fairorth._grouped import strata_of
from fairorth._input.features import Chunk
from fairorth._input.levels import key_of
from fairorth._input.persons import sketch_persons
from fairorth._input.reader import Reader
from fairorth._input.sample import Sample
from fairorth._input.sketch import Sketch, sketch_rows
from fairorth._input.target import positive_class
from fairorth._model import Model, Provenance
from fairorth._scoring.scores import Scores
from fairorth._settings import Settings

if TYPE_CHECKING:
    from fairorth._training.setup import Setup

Seen = tuple[
    int, Sketch, np.ndarray | None
]  # the number of rows, and sketches of them and their persons


def fit_model(
    reader: Reader, sample: Sample, settings: Settings, setup: "Setup", seen: Seen | None = None
) -> Model:
    """Train a network and fit its output. `seen` describes the rows of a whole stream."""
    from fairorth._training.learning import fit_network  # imports torch

    balancing = setup.balances and Balancing.of(sample, settings, setup.folds, setup.n_members)
    network, history = fit_network(sample, settings, setup)
    provenance = _provenance(sample, settings, setup.seed, history, seen)
    if not balancing:
        sampled = settings.output == "sample"
        return Model(
            reader, network, Code(sampled, sampled and settings.noise == "fresh"), provenance
        )
    embed = network.embedder()

    def scorer(chunk: Chunk, rows: np.ndarray) -> tuple[Scores, np.ndarray]:
        inputs = embed(chunk.matrix) if setup.embeddings is None else setup.embeddings[rows]
        codes = network.encode(inputs)
        return network.scores_of(codes), codes.mean_t

    output = balancing.fit(scorer, network.width, setup.seed, monotone=False)
    return Model(reader, network, output, provenance)


def fit_model_of_estimators(
    reader: Reader, sample: Sample, settings: Settings, estimators: tuple[Any, Any], seed: int
) -> Model:
    """Cross-fit an estimator of the target and one of the groups, and fit their output."""
    warn_of_idle_parameters(settings)
    require_suitable_targets(sample, settings)
    _ = sample.target
    folds = even_folds(sample, min(n_folds(sample), len(sample.first_rows)), seed)
    balancing = Balancing.of(sample, settings, folds, folds.max() + 1)
    scoring = fit_estimators(*estimators, sample, settings, folds, seed)

    def scorer(chunk: Chunk, rows: np.ndarray) -> tuple[Scores, np.ndarray]:
        scores = scoring.scores(chunk)
        codes = scores.target - scores.target.mean(axis=-1, keepdims=True) * bool(
            sample.target.labels
        )
        return scores, codes if scoring.n_components > 1 else _positive_side(
            codes, sample, settings
        )

    output = balancing.fit(scorer, scoring.width, seed, monotone=True)
    return Model(reader, scoring, output, _provenance(sample, settings, seed, [], None))


def _positive_side(codes: np.ndarray, sample: Sample, settings: Settings) -> np.ndarray:
    """Return the log-odds in two centred logits, or a quantity's one score."""
    if not (labels := sample.target.labels):
        return codes
    return 2 * codes[..., [positive_class(labels, settings.pos_label, guess=True)]]


def _provenance(
    sample: Sample,
    settings: Settings,
    seed: int,
    history: list[dict[str, float]],
    seen: Seen | None,
) -> Provenance:
    support = []
    if sample.groups:
        strata = strata_of(sample, settings)
        # A stream's sample can lack a very rare group.
        known = (strata.group_sizes(sample.groups.codes, len(sample.groups.labels)) > 0) | (
            sample.groups.counts == 0
        )
        support = [[key_of(strata.labels[s]), np.flatnonzero(row)] for s, row in enumerate(known)]
    persons = None if sample.person_hashes is None else sketch_persons(sample.person_hashes)
    seen = seen or (len(sample), sketch_rows(sample.distinct_hashes), persons)
    return Provenance(seed, *seen, history, settings.constraint, settings.pos_label, support)
