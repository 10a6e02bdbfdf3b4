"""Whatever could make an audit look better than the model is."""

from collections.abc import Iterator

import numpy as np

from fairorth._audit.audited import Audited
from fairorth._audit.estimated import EstimatedGroups
from fairorth._audit.outcomes import Outcomes, with_outcomes
from fairorth._audit.predictions import Decisions
from fairorth._audit.terms import Terms
from fairorth._audit.wording import counted, group_name, number, percent
from fairorth._data.decisions import Cutoff
from fairorth._data.sample import Sample
from fairorth._data.verdict import Verdict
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
    yield from _about_a_cutoff(decisions, terms)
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


def outcomes_follow(decisions: Decisions, counts: np.ndarray) -> bool:
    """Tell whether having an outcome depends on the decision."""
    chance = chance_of_a_random_draw(decisions.has_outcome, 1 * decisions.selected, counts)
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


def _about_a_cutoff(decisions: Decisions, terms: Terms) -> Iterator[str]:
    cutoff, scores = decisions.cutoff, decisions.scores
    if cutoff is None or scores is None:
        return
    share = cutoff.selected_share
    seen = f"The cut-off of {cutoff.score:.6g} selects {percent(share)} of the scores"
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
    elif terms.selection_rate:
        yield from about_a_missed_rate(cutoff, terms.selection_rate, "the scores")


def about_a_missed_rate(cutoff: Cutoff | None, rate: float, what: str) -> Iterator[str]:
    if cutoff and abs(cutoff.selected_share - rate) > _MISSED_RATE:
        yield (
            f"{cutoff.ties:,} of {what} tie at the cut-off, so {percent(cutoff.selected_share)} "
            f"are selected instead of {percent(rate)}."
        )


def about_the_coverage(verdict: Verdict, sample: Sample, terms: Terms) -> Iterator[str]:
    """Name the pairs that a verdict could not compare, and the bins that were only guessed."""
    factor = verdict.lineup.rows.factor
    apart = np.unique(np.sort(verdict.never_compared), axis=0)
    if len(apart):
        names = (" and ".join(group_name(factor.labels[g]) for g in pair) for pair in apart)
        yield f"Never compared, as they share no stratum: {listing(names, quote=False, most=6)}."
    for read in filter(None, (sample.groups, sample.controls)):
        for column, edges in read.partition.guessed_bins(terms.sensitive_bins).items():
            if read is sample.controls or column in factor.columns or not isinstance(column, str):
                cuts = listing((f"{edge:.6g}" for edge in edges), quote=False)
                yield f"The bins, cut at {cuts}, were not stated, and a gap within one goes unseen."


def _range(scores: np.ndarray) -> str:
    return f"from {scores.min():.4g} to {scores.max():.4g}"


def why_not_verified(
    audited: Audited, estimated: EstimatedGroups, selected: np.ndarray
) -> str | None:
    """Say why the true labels, if there are any, cannot vouch for the estimated rates."""
    labelled = estimated.counts * (estimated.truth >= 0)
    if not labelled.any():
        return (
            "The groups are only estimated, and no estimate can clear a model. Pass the true group "
            "of a random sample of the rows as sensitive_features=, missing elsewhere."
        )
    traits = {"decisions": 1 * selected} | {
        g.factor.name: g.factor.codes + 1 for g in audited.known
    }
    if audited.periods:
        traits["periods"] = audited.periods.codes
    differing = estimated.how_the_labelled_differ(traits)
    if differing:
        return (
            "The labelled rows are not a random sample, as volunteers often are not: they differ "
            f"from the others in their {listing(differing, quote=False)}. The corrected rates may "
            "be biased, so they get no verdict. Draw the rows to be labelled at random."
        )
    if not estimated.can_correct(selected):
        return (
            f"Of the {counted(labelled.sum())} with a true group, {labelled @ selected:,} "
            f"are selected. Correcting the estimates takes {MIN_GROUP} who are and {MIN_GROUP} who "
            "are not, so there is no verdict. Label more rows, drawn at random."
        )
    return None
