"""Whatever could make an audit look better than the model is."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fairorth._audit.audited import Audited
from fairorth._audit.estimated import EstimatedGroups
from fairorth._audit.outcomes import Outcomes, with_outcomes
from fairorth._audit.predictions import Decisions
from fairorth._audit.terms import Terms
from fairorth._audit.wording import counted, number, percent, the_line
from fairorth._stats.means import are_probabilities, lean_of
from fairorth._stats.memberships import PLAINLY, chance_of_a_random_draw
from fairorth._stats.ranks import auc
from fairorth._stats.sizes import MIN_GROUP
from fairorth._utils.messages import listing

_MISSED_RATE = 0.05  # a selection rate this far from the one asked for is another policy
_NEARLY_ALL = 0.99  # with so many selected, no group that is large can be under the line
_LOPSIDED = 0.05  # a share on one side of a cut-off that is suspect in any case
_POINTS = 5  # positive scores that reach this are ratings or percentages


def about_the_decisions(audited: Audited, decisions: Decisions, terms: Terms) -> Iterator[str]:
    answers = decisions.scores if decisions.cutoff else decisions.selected
    if decisions.cutoff is None and decisions.predicted is not None:
        answers = decisions.predicted
    if np.all(answers == np.asarray(answers)[0]):
        yield "The model is a constant predictor: it has no gaps, and no use."
        return
    yield from _about_a_cutoff(decisions, terms, "the scores")
    judged, known = with_outcomes(audited.everyone, decisions)
    if known.positive is None or known.truth is None:
        return
    if known.cutoff and known.merits is not None:
        is_varied = known.positive.any() and not known.positive.all()
        area = auc(known.merits, known.positive, judged.weights) if is_varied else 0.5
        if area < 0.5 and lean_of(judged, known.merits, known.positive) < 0:
            side = "Lower" if known.cutoff.lower_is_better else "Higher"
            yield (
                f"{side} scores go with the other outcome (AUC {number(area)}), so the "
                "wrong people count as selected. Check lower_is_better and pos_label."
            )
    elif not known.is_censored:
        correct = judged.weights[known.correct].sum()
        is_poor = correct <= np.bincount(known.truth, judged.weights).max()
        # Where an outcome is rare, a useful rule that fills a quota is less accurate than "no".
        if is_poor and lean_of(judged, 1.0 * known.selected, known.positive) <= 0:
            yield "The model is no more accurate than always predicting the commonest class."


def outcomes_follow(decisions: Decisions) -> bool:
    """Tell whether having an outcome depends on the decision."""
    chance = chance_of_a_random_draw(decisions.has_outcome, 1 * decisions.selected)
    return decisions.is_censored or chance < PLAINLY


def about_the_outcomes(outcomes: list[Outcomes], compared: list[np.ndarray]) -> Iterator[str]:
    for one, among in zip(outcomes, compared, strict=True):
        if one.decisions.positive is None or one.decisions.is_censored:
            continue
        is_there, labels = among & (one.groups.counts > 0), one.groups.factor.labels
        for side, rate in [("positives", "true"), ("negatives", "false")]:
            is_undefined = np.isnan(one.metrics[f"{rate}_positive_rate"].values)
            lacking = np.flatnonzero(is_there & is_undefined)
            if len(lacking):
                yield (
                    f"Groups without {side}: {listing(labels[code] for code in lacking)}. Their "
                    f"{rate} positive rate is undefined, and equalized odds leaves it out."
                )


def about_the_baseline(baseline: Decisions, model: Decisions, terms: Terms) -> Iterator[str]:
    yield from _about_a_cutoff(baseline, terms, "the baseline's scores")
    if terms.threshold is None or baseline.scores is None or model.scores is None:
        return
    if are_probabilities(baseline.scores) != are_probabilities(model.scores):
        yield (
            f"One threshold of {terms.threshold:g} cuts scores on two scales: the model's run "
            f"{_range(model.scores)}, and the baseline's {_range(baseline.scores)}. Convert one of "
            "them, or compare both at one selection_rate=."
        )


def _about_a_cutoff(decisions: Decisions, terms: Terms, what: str) -> Iterator[str]:
    cutoff, scores = decisions.cutoff, decisions.scores
    if cutoff is None or scores is None:
        return
    share = cutoff.selected_share
    seen = f"The cut-off of {cutoff.score:.6g} selects {percent(share)} of {what}"
    is_chance = cutoff.rule == "threshold" and 0 < cutoff.score < 1
    is_lopsided = min(share, 1 - share) < _LOPSIDED
    are_points = scores.min() >= 0 and scores.max() >= _POINTS
    if share in (0, 1) or (cutoff.rule == "threshold" and share > _NEARLY_ALL):
        yield (
            f"{seen}, which run {_range(scores)}, so no gap can show. If it was meant for another "
            "scale, choose another with threshold= or selection_rate=."
        )
    elif is_chance and decisions.scale in ("log-odds", "margin"):
        yield (
            f"{seen}. It looks like a chance, but the scale is {decisions.scale}, where 0 stands "
            "for even odds. Convert it, or use selection_rate=."
        )
    elif is_chance and not are_probabilities(scores) and (is_lopsided or are_points):
        yield (
            f"{seen}. It looks like a chance, but they run {_range(scores)}. Give the threshold on "
            "that scale, or use selection_rate=."
        )
    elif terms.selection_rate and abs(share - terms.selection_rate) > _MISSED_RATE:
        yield (
            f"{cutoff.ties:,} of {what} tie at the cut-off, so {percent(share)} are selected "
            f"instead of {percent(terms.selection_rate)}."
        )


def _range(scores: np.ndarray) -> str:
    return f"from {scores.min():.4g} to {scores.max():.4g}"


def about_a_guessed_class(failing: dict[Any, float], guess: Any, min_ratio: float) -> Iterator[str]:
    """Say if nothing fails only because of which class was taken as selected."""
    if failing:
        worst = min(failing, key=failing.__getitem__)
        yield (
            f"No pos_label was given, so {guess!r} counts as selected. If {worst!r} is the "
            f"favourable outcome, the ratio of selection rates is {number(failing[worst])}, which "
            f"fails {the_line(min_ratio)}."
        )


def why_not_verified(
    audited: Audited, estimated: EstimatedGroups, selected: np.ndarray
) -> str | None:
    """Say why the true labels, if there are any, cannot vouch for the estimated rates."""
    labelled = estimated.truth >= 0
    if not labelled.any():
        return (
            "The groups are only estimated, and no estimate can clear a model. Pass the true group "
            "of a random sample of the rows as sensitive_features=, missing elsewhere."
        )
    traits = {"decisions": 1 * selected} | {f.name: f.codes + 1 for f in audited.factors}
    if audited.periods:
        traits["periods"] = audited.periods.of_row
    differing = estimated.how_the_labelled_differ(traits)
    if differing:
        return (
            "The labelled rows are not a random sample, as volunteers often are not: they differ "
            f"from the others in their {listing(differing, quote=False)}. The corrected rates may "
            "be biased, so they get no verdict. Draw the rows to be labelled at random."
        )
    if not estimated.can_correct(selected):
        return (
            f"Of the {counted(labelled.sum())} with a true group, {np.sum(labelled & selected):,} "
            f"are selected. Correcting the estimates takes {MIN_GROUP} who are and {MIN_GROUP} who "
            "are not, so there is no verdict. Label more rows, drawn at random."
        )
    return None
