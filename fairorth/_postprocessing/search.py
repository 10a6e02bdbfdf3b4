"""Keep the rows that fix the candidates and their cut-offs apart from those that test them."""

import copy
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone

from fairorth._balance.held_out import Told
from fairorth._balance.score import Score, ScoreStage
from fairorth._data.comparisons import everyone
from fairorth._data.levels import key_of
from fairorth._data.partition import Groups
from fairorth._data.reader import fit_reader
from fairorth._data.sample import Given, Sample
from fairorth._model.model import Model
from fairorth._postprocessing.candidates import Candidates
from fairorth._postprocessing.proof import Trial
from fairorth._postprocessing.refusal import refusal_of, refuse_if_hopeless
from fairorth._postprocessing.requirement import Requirement
from fairorth._stats.means import lean_of
from fairorth._utils.findings import collecting, note
from fairorth._utils.messages import listing
from fairorth.exceptions import FairnessWarning, RequirementError
from fairorth.metrics._conditions import trained_elsewhere
from fairorth.metrics._observing import observe


def search(
    template: Any, given: Given, requirement: Requirement, seed: int, *, is_frozen: bool
) -> tuple[Any, Trial]:
    """Return a transformer that emits the least adjusted score to pass, and the trial of all."""
    refuse_if_hopeless(requirement)
    transformer, candidates = copy.copy(template), None
    if not is_frozen:
        transformer, candidates = _fit_candidates(template, given, requirement, seed)
    model = transformer._model
    if trained_elsewhere([template]):
        _require_forward_ranking(model, given, requirement)
    stages, trial = _try_out(model, given, requirement, candidates)
    if not trial.passed.any():
        raise refusal_of(requirement, trial.selected[-1], trial.risk)
    trial.note_the_rate()
    stage = stages[trial.chosen]
    score = replace(
        model.output, stages=stages[::-1] if is_frozen else [stage], budget=stage.budget
    )
    transformer._set_budget(stage.budget)._model = replace(model, output=score)
    return transformer, trial


def _fit_candidates(
    template: Any, given: Given, requirement: Requirement, seed: int
) -> tuple[Any, Candidates]:
    """Return a transformer whose stages are the candidates, fitted on all but the rows held."""
    if template.leakage_budget or template._checked_settings().price is not None:
        name = "leakage_budget" if template.leakage_budget else "lambda_e"
        note(
            f"The transformer's {name}={getattr(template, name)} is ignored, since "
            "min_ratio decides how far the score is adjusted. Leave it out.",
            FairnessWarning,
        )
    # A candidate is adjusted for one cut-off, so its gap at the others has no limit.
    transformer = clone(template).set_params(pos_label=requirement.favoured)._set_budget(1.0)
    if transformer.random_state is None:
        transformer.set_params(random_state=seed)
    # A quantity is cut where all rows had it cut, so that both parts have the same groups.
    bins: dict[Any, Any] = {}
    for read in filter(None, (requirement.sample.controls, requirement.sample.groups)):
        bins |= zip(read.partition.sources, read.partition.edges, strict=True)
    settings = replace(transformer._checked_settings(), sensitive_bins=bins)
    rest = given.take(np.delete(np.arange(len(requirement.sample)), requirement.held))
    candidates = Candidates(requirement)
    return transformer._fit(rest, settings, candidates.fit), candidates


def _require_forward_ranking(model: Model, given: Given, requirement: Requirement) -> None:
    """Refuse scores from elsewhere that fall as the favourable outcome gets likelier."""
    score, sample = cast(Score, model.output), requirement.sample
    scores = model.map(score.unadjusted, model.reader.features(given.X), Told())
    merits = -scores if is_reversed(score, requirement.favoured) else scores
    if lean_of(everyone(sample), merits, sample.target.among([requirement.favoured])) < 0:
        raise ValueError(
            "The scores rank backwards: the higher they are, the rarer is "
            f"{requirement.outcome}, so the wrong people would be selected. Check pos_label. If "
            "the scores are risks, negate them."
        )


def _try_out(
    model: Model, given: Given, requirement: Requirement, candidates: Candidates | None
) -> tuple[list[ScoreStage], Trial]:
    """Return the model's stages, the unadjusted one first, and their trial on the rows held.

    Without `candidates` the model is frozen, and its stages are its leakage budgets.
    """
    score = cast(Score, model.output)
    if requirement.threshold is None and score.stage.quantiles is None:
        raise ValueError(
            "The frozen transformer was saved by an earlier release, without the cut-off for "
            "each selection_rate. Fit it again, or pass threshold=."
        )
    rows, sample = given.take(requirement.held), requirement.proof_rows
    features, reverse = model.reader.features(rows.X), is_reversed(score, requirement.favoured)
    told = model.told(features, rows.sensitive_features, rows.control_features)
    scores = model.map(score.at_stages, features, told)
    order = np.argsort(np.negative(score.budgets), kind="stable")
    stages, chances = [score.stages[at] for at in order], chances_of(scores.T[order], reverse)
    # A stage's quantiles leave out the rows without a group, of which the proof needs none.
    unknown = (cast(Groups, sample.groups).by_column < 0).all(axis=1)
    shares, thresholds = sample.weights[unknown] / sample.weights.sum(), []
    for stage, own in zip(stages, chances, strict=True):
        quantiles = chances_of(np.asarray(stage.quantiles, dtype=float), reverse)
        thresholds.append(requirement.cut(quantiles, own[unknown], shares))
    return stages, Trial(
        requirement,
        chances,
        np.array(thresholds),
        ordered_on_data=candidates is not None,
        must_adjust=candidates is not None and candidates.must_adjust,
    )


def read_for_proof(transformer: Any, given: Given, *, is_frozen: bool) -> Sample:
    """Read the rows as the transformer would, to know their groups and persons before a split."""
    if is_frozen:
        return _read_fresh_rows(transformer, given)
    if given.sensitive_features is None and transformer.sensitive_columns is None:
        raise ValueError(
            "A proof needs the groups. Name their column with the transformer's "
            "sensitive_columns=, or pass sensitive_features= to fit."
        )
    with collecting():  # the transformer's own fit repeats them
        sample = fit_reader(given, transformer._checked_settings())[1]
    _require_stated_bins(sample, transformer.sensitive_bins)
    return sample


def _read_fresh_rows(transformer: Any, given: Given) -> Sample:
    """Read rows for a transformer that is already fitted."""
    observed = observe(transformer, given)
    if observed.has_training_rows:
        raise ValueError(
            "X holds rows or persons that the frozen transformer was fitted on, which would void "
            "the proof. Pass fresh rows, or leave out FrozenEstimator."
        )
    classes = getattr(transformer._model.output, "classes", None)
    if not classes:
        raise ValueError('Fit the frozen transformer on two classes of y, with output="score".')
    labels = observed.sample.target.labels or []
    if set(map(key_of, labels)) != set(map(key_of, classes)):
        raise ValueError(
            f"y must hold the frozen transformer's classes, {listing(classes)}, but it has "
            f"{listing(labels)}."
        )
    stated = transformer.sensitive_bins if observed.is_fitted else "auto"  # of no other attribute
    _require_stated_bins(observed.sample, stated)
    return observed.sample


def set_aside(sample: Sample, share: float, seed: int) -> np.ndarray:
    """Return the rows of a share of each group's persons, drawn without a look at y."""
    groups = pd.Series(sample.group_codes[sample.first_rows]).sample(frac=1, random_state=seed)
    ranks = groups.groupby(groups).cumcount().sort_index().to_numpy()
    held = np.floor((ranks + 1) * share) > np.floor(ranks * share)
    if not held.any():
        raise RequirementError(
            f"proof_size={share} leaves none of {len(groups):,} persons for the proof. Add rows."
        )
    return np.flatnonzero(held[sample.persons])


def is_reversed(score: Score, favoured: Any) -> bool:
    """Tell whether a score is the log-odds of the other class, as a frozen one may be."""
    return key_of(cast(list, score.classes)[1]) != key_of(favoured)


def chances_of(log_odds: np.ndarray, reverse: bool) -> np.ndarray:
    return expit(-log_odds if reverse else log_odds)


def _require_stated_bins(sample: Sample, wish: Any) -> None:
    for read in filter(None, (sample.groups, sample.controls)):
        for column, edges in read.partition.guessed_bins(wish).items():
            raise ValueError(
                f"{column!r} has many distinct numbers, and a proof cannot rest on a guess at its "
                f"groups. Fit the transformer with sensitive_bins={{{column!r}: [...]}}, at the "
                f"edges that the requirement means (its quartiles are {listing(edges)}), or with "
                f"sensitive_bins={{{column!r}: None}} if the numbers are codes."
            )
