"""Search for a candidate that passes the proof, or say why none does and what could help.

The rows that fix the candidates and their cut-offs are kept apart from those that test them.
"""

import copy
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone

from fairorth._balance.held_out import Told
from fairorth._balance.score import Score, ScoreStage
from fairorth._data.comparisons import Comparisons, everyone
from fairorth._data.levels import key_of
from fairorth._data.partition import Groups
from fairorth._data.reader import fit_reader
from fairorth._data.sample import Given, Sample
from fairorth._model.model import Model
from fairorth._postprocessing.candidates import Candidates
from fairorth._postprocessing.proof import Trial
from fairorth._postprocessing.requirement import Claim, Requirement
from fairorth._stats.means import lean_of
from fairorth._stats.ratios import typical_ratios
from fairorth._utils.messages import at_least, collecting, listing, note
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
    known = np.flatnonzero(requirement.sample.target.known)
    score, sample = cast(Score, model.output), requirement.sample.take(known)
    scores = model.map(score.unadjusted, model.reader.features(given.X), Told())[known]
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


class _Failure(NamedTuple):
    """A group that is not proven against a rival."""

    claim: Claim
    pair: np.ndarray  # their entries in the claim's lineup
    low: float  # the lower limit of their ratio


def refuse_if_hopeless(requirement: Requirement) -> None:
    """Raise before training if some pair could not pass, however well the model treated it."""
    claims, rate = requirement.claims, requirement.selection_rate
    if requirement.min_ratio == 0:
        return
    for claim in claims:
        _require_rows_to_compare(claim, requirement.among)
    if rate is None or requirement.among:  # the rate to be compared then depends on the model
        return
    for claim in reversed(claims):  # the intersections have the smallest groups
        # Against a named reference, a group may be far ahead. Otherwise what raises its limit
        # lowers its rival's, and at best both have the geometric mean of their limits at parity.
        is_mutual = claim.standard.named is None
        best = typical_ratios([rate if is_mutual else 1, rate], claim.sizes, claim.standard.risk)
        reach = np.sqrt(best.low / best.high) if is_mutual else best.low
        if (reach < requirement.min_ratio).any():
            failure = _Failure(claim, claim.lineup.pairs[best.low.argmin()], best.low.min())
            seen = f"Even at its best, {claim.name(failure.pair[0])} has too few rows to be proven"
            raise _refusal(requirement, failure, seen, rate)


def _require_rows_to_compare(claim: Claim, among: str) -> None:
    absent = np.flatnonzero(claim.covered & ~claim.lineup.counted).tolist()
    if absent:
        above = _just_above(claim.shares[absent].max())
        raise RequirementError(
            f"No row is left for the proof of {listing(map(claim.name, absent), quote=False)}"
            f"{among}. Add rows, merge groups, or leave out groups this small with "
            f"min_share={above:g}."
        )
    apart = np.unique(np.sort(claim.lineup.pairs[claim.sizes.min(axis=1) == 0]), axis=0)
    if len(apart):
        names = (f"{claim.name(first)} and {claim.name(second)}" for first, second in apart)
        raise RequirementError(
            "These groups share no stratum of the controls in the rows of the proof, so they "
            f"cannot be compared: {listing(names, quote=False)}. Use coarser controls, leave "
            "out small groups with min_share, or fit a model for each set of groups that meet."
        )


def refusal_of(requirement: Requirement, selected: np.ndarray, risk: float) -> RequirementError:
    """Explain why the first candidate to be tested, which `selected` some rows, failed."""
    rate = np.average(selected, weights=requirement.proof_rows.weights * requirement.is_compared)
    if not rate:
        return RequirementError(
            f"Nobody in the rows of the proof is selected{requirement.among}, so there is no "
            "impact ratio to prove. Lower threshold, or raise selection_rate."
        )
    failures = []
    for claim in requirement.claims:
        verdict = claim.verdict(selected, risk)
        for entry in np.flatnonzero(claim.covered & (verdict.words != "meets")):
            # The lowest limit is often against a small group, and not that with the highest rate.
            pair = np.array([entry, verdict.limiting[entry]])
            failures.append(_Failure(claim, pair, np.nan_to_num(verdict.ratios.low[entry])))
    worst = min(failures, key=lambda failure: failure.low)
    name = worst.claim.name(worst.pair[0])
    if worst.low >= requirement.min_ratio:
        return RequirementError(
            f"No model could be proven to meet min_ratio={requirement.min_ratio:g}. On average "
            f"{name} does, but it clearly fails within a stratum of the controls. Merge small "
            "strata, or let the transformer read the group (group_aware=True)."
        )
    own, theirs = Comparisons(worst.claim.lineup.rows, worst.pair[None]).rates(selected)[0]
    ratio = own / theirs if theirs > 0 else np.nan
    found = "no impact ratio" if np.isnan(ratio) else f"an impact ratio of {ratio:.2f}"
    seen = f"Under the most adjusted candidate, {name} has {found}"
    return _refusal(requirement, worst, seen, rate, ratio)


def _refusal(
    requirement: Requirement, failure: _Failure, seen: str, rate: float, ratio: float = np.nan
) -> RequirementError:
    """Say what was `seen` at a selection `rate`, and the ways out. `ratio` is the pair's."""
    claim, pair, low = failure
    line, rows = requirement.min_ratio, claim.lineup.rows
    ways = [
        _more_rows(requirement, rows.sizes[pair], rate, ratio),
        _fewer_groups(requirement, claim, claim.lineup.group[pair], rate),
    ]
    if len(rows.factor.columns) > 1:
        ways.append("prove each attribute alone, with intersections=False on the transformer")
    if claim.standard.named is None:
        ways.append("compare with one large group only, by naming it as reference_group")
    lower = np.floor(18 * low) / 20  # another line has other candidates, so leave some room
    ways.append("ask for a lower min_ratio" + (f", such as {lower:g}" if lower >= line / 2 else ""))
    return RequirementError(
        f"No model could be proven to meet min_ratio={line:g}{requirement.among}. {seen} against "
        f"{rows.factor.labels[pair[1]]!r}. With their {rows.counts[pair[0]]:,} and "
        f"{rows.counts[pair[1]]:,} rows in the proof, the ratio could be as low as "
        f"{at_least(low)}. You can {'; or '.join(ways)}."
    )


def _more_rows(requirement: Requirement, sizes: np.ndarray, rate: float, ratio: float) -> str:
    """Estimate the rows that would prove all pairs at parity, or else one at the `ratio` seen."""
    growth = requirement.growth_needed(np.vstack([c.sizes for c in requirement.claims]), rate)
    if growth == 1 and ratio > requirement.min_ratio:
        growth = requirement.growth_needed(sizes[None], rate, ratio)
    if 1 < growth < np.inf:
        return f"fit on about {float(f'{growth * len(requirement.sample):.2g}'):,.0f} rows or more"
    return "let the transformer read the group (group_aware=True), as more rows may not help"


def _fewer_groups(requirement: Requirement, failed: Claim, groups: np.ndarray, rate: float) -> str:
    """Find the `min_share` that leaves out the smaller of two groups, and all hopeless ones."""
    found = []
    for claim in requirement.overall:
        sizes, named = claim.rows.sizes, claim.standard.named
        against_the_largest = np.column_stack([sizes, np.full_like(sizes, sizes.max())])
        is_to_blame = requirement.margins(against_the_largest, rate) < 0
        if claim.rows.factor.name == failed.rows.factor.name:
            is_to_blame[groups[claim.shares[groups].argmin()]] = True
        # Two groups must remain, and the reference among them.
        priorities = claim.shares + (np.arange(len(sizes)) == named)
        is_to_blame[np.argsort(-priorities)[:2]] = False
        for group in np.flatnonzero(is_to_blame & claim.covered).tolist():
            found.append((claim.shares[group], claim.name(group)))
    if not found:
        return "merge groups (min_share cannot leave these out)"
    share, name = max(found)
    return f"leave out {name} and any smaller group, with min_share={_just_above(share):g}"


def _just_above(share: float) -> float:
    return np.floor(share * 1000 + 1) / 1000
