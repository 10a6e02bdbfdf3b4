"""Put a model together: fit a scoring model, then its output."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fairorth._balance.code import Code
from fairorth._balance.score import fit_score
from fairorth._data.comparisons import strata_of
from fairorth._data.features import Chunk
from fairorth._data.fingerprints import Sketch, sketch_persons, sketch_rows
from fairorth._data.levels import key_of
from fairorth._data.reader import Reader
from fairorth._data.sample import Sample
from fairorth._data.scores import Scores
from fairorth._data.target import Target
from fairorth._model.advice import note_of_idle_parameters
from fairorth._model.balancing import Balancing, Scored, ScoreFitter, require_suitable_targets
from fairorth._model.cross_fitting import even_folds, n_folds, two_parts
from fairorth._model.ensemble import fit_estimators, score_column
from fairorth._model.estimators import Estimators, Predictor
from fairorth._model.model import Model, Provenance
from fairorth._network.trained import History, Network
from fairorth._stats.bounds import heaviest_person
from fairorth._utils.settings import Settings

if TYPE_CHECKING:
    from fairorth._network.training import Setup

# The number of a stream's rows, and sketches of them and of their persons.
Seen = tuple[int, Sketch, np.ndarray | None]


def fit_model(
    reader: Reader,
    sample: Sample,
    settings: Settings,
    setup: "Setup",
    seen: Seen | None = None,
    score_fitter: ScoreFitter = fit_score,
) -> Model:
    """Train a network and fit its output. `seen` describes the rows of a whole stream."""
    from fairorth._network.training import (
        fit_network,  # imports torch
        orthogonal_setup,
    )

    seed = setup.seed
    if not setup.balances:
        network, history = fit_network(sample, settings, setup)
        provenance = _provenance(sample, settings, seed, history, seen)
        return Model(reader, network, Code.of(settings), provenance)

    def attempt(setup: "Setup") -> tuple[Balancing, Scored, Network, History]:
        balancing = Balancing.of(sample, settings, setup.folds, setup.n_members)
        network, history = fit_network(sample, settings, setup)
        embed = network.embedder()

        def scorer(chunk: Chunk, rows: np.ndarray) -> tuple[Scores, np.ndarray]:
            inputs = embed(chunk.matrix) if setup.embeddings is None else setup.embeddings[rows]
            codes = network.encode(inputs)
            return network.scores_of(codes), codes.mean_t

        return balancing, balancing.score(scorer, network.width, seed), network, history

    balancing, scored, network, history = attempt(setup)
    if setup.earlier is None and balancing.needs_a_lone_member(scored):
        lone = orthogonal_setup(sample, settings, seed, lambda *_: two_parts(sample, seed), 1)
        balancing, scored, network, history = attempt(lone)
    output = balancing.fit(
        scored, seed, monotone=False, score_fitter=score_fitter, n_axes=setup.n_axes
    )
    return Model(reader, network, output, _provenance(sample, settings, seed, history, seen))


def fit_model_of_estimators(
    reader: Reader,
    sample: Sample,
    settings: Settings,
    estimators: tuple[Any, Any],
    seed: int,
    score_fitter: ScoreFitter,
) -> Model:
    """Cross-fit an estimator of the target and one of the groups, and fit their output."""
    note_of_idle_parameters(settings)
    provenance = _provenance(sample, settings, seed, [], None)
    if isinstance(estimators[0], str) and not sample.targets:  # the scores are their own target
        scores = Predictor(None, score_column(sample), None)
        values = scores.scores_on(Chunk(sample.features, slice(0, len(sample))))
        sample = replace(sample, targets=[Target(values[:, 0])])
    require_suitable_targets(sample, settings)

    def attempt(folds: np.ndarray, n_members: int) -> tuple[Balancing, Scored, Estimators]:
        balancing = Balancing.of(sample, settings, folds, n_members)
        scoring = fit_estimators(estimators, sample, settings, folds, n_members, seed)
        scored = balancing.score(
            lambda chunk, _: (scoring.scores(chunk), None), scoring.width, seed
        )
        return balancing, scored, scoring

    n_members = min(n_folds(sample), len(sample.first_rows))
    balancing, scored, scoring = attempt(even_folds(sample, n_members, seed), n_members)
    if balancing.needs_a_lone_member(scored):
        balancing, scored, scoring = attempt(two_parts(sample, seed), 1)
    return Model(
        reader,
        scoring,
        balancing.fit(scored, seed, monotone=True, score_fitter=score_fitter),
        provenance,
    )


def _provenance(
    sample: Sample,
    settings: Settings,
    seed: int,
    history: History,
    seen: Seen | None,
) -> Provenance:
    support = []
    if sample.groups:
        strata = strata_of(sample, settings)
        # A stream's sample can lack a very rare group.
        groups = sample.groups.crossed
        known = (groups.counts_within(strata) > 0) | (groups.counts == 0)
        support = [[key_of(strata.labels[s]), np.flatnonzero(row)] for s, row in enumerate(known)]
    persons = None if sample.person_hashes is None else sketch_persons(sample.person_hashes)
    seen = seen or (len(sample), sketch_rows(sample.distinct_hashes), persons)
    heaviest = heaviest_person(sample.group_codes, sample.weights, sample.persons)
    aim = settings.constraint, settings.pos_label
    return Provenance(seed, *seen, history, *aim, support, heaviest)
