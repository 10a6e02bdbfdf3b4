"""Whatever could make an audit look better than the model is."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fairorth._audit.audited import Audited
from fairorth._audit.figures import number, percent, the_line
from fairorth._audit.impact import Standard, judge
from fairorth._audit.predictions import (
    Decisions,
)
from fairorth._decisions import is_among
from fairorth._input.target import Target
from fairorth._messages import listing
from fairorth._stats.means import (
    aucs,
)

_MISSED_RATE = 0.05  # a selection rate this far from the one asked for is another policy


def about_the_decisions(
    audited: Audited, decisions: Decisions, selection_rate: float | None
) -> Iterator[str]:
    everyone, positive = audited.everyone, decisions.positive
    answers = decisions.scores if decisions.cutoff else decisions.predicted
    if constant := not np.ptp(1 * decisions.selected if answers is None else answers):
        yield "The model is a constant predictor: it has no gaps, and no use."
    else:
        yield from about_a_cutoff(decisions, selection_rate, "the scores")
    if positive is None or decisions.truth is None:
        return
    if decisions.cutoff:
        area = aucs(everyone, decisions.scores, positive)[0].limits(0.95)
        if area.high[0] < 0.5:
            yield (
                f"Higher scores go with the other outcome (AUC {number(area.values[0])}), so the "
                "wrong people count as selected. Negate the scores, or check pos_label."
            )
    elif not constant:
        correct = everyone.weights[decisions.correct].sum()
        if correct <= np.bincount(decisions.truth, everyone.weights).max():
            yield "The model is no more accurate than always predicting the commonest class."
    groups, labels = audited.finest, audited.finest.factor.labels
    for side, rate, rows in [("positives", "true", positive), ("negatives", "false", ~positive)]:
        if len(lacking := np.flatnonzero(groups.where(rows[groups.rows]).counts == 0)):
            yield (
                f"Groups without {side}: {listing(labels[code] for code in lacking)}. "
                f"Their {rate} positive rate is undefined, and equalized odds leaves it out."
            )


def about_a_cutoff(decisions: Decisions, selection_rate: float | None, what: str) -> Iterator[str]:
    if (cutoff := decisions.cutoff) is None or decisions.scores is None:
        return
    if decisions.selected.all() or not decisions.selected.any():
        yield (
            f"The cut-off of {cutoff.score:.6g} selects {percent(cutoff.selected_share)} of "
            f"{what}, which run from {decisions.scores.min():.6g} to {decisions.scores.max():.6g}, "
            "so no gap can show. Choose another with threshold= or selection_rate=."
        )
    elif selection_rate and abs(cutoff.selected_share - selection_rate) > _MISSED_RATE:
        yield (
            f"{cutoff.ties:,} of {what} tie at the cut-off, so {percent(cutoff.selected_share)} "
            f"are selected instead of {percent(selection_rate)}."
        )


def about_a_guessed_class(
    audited: Audited, classes: Target, pos_label: Any, standard: Standard
) -> Iterator[str]:
    """Say if nothing fails only because of which class was taken as selected."""
    breakdowns = audited.breakdowns
    failing: dict[float, Any] = {}
    for label in classes.labels or []:
        for groups in breakdowns:
            impact = judge(groups, is_among(classes, [label]), standard, len(breakdowns))
            failing |= dict.fromkeys(impact.firm_ratios.values[impact.verdicts == "fails"], label)
    if failing:
        yield (
            f"No pos_label was given, so {pos_label!r} counts as selected. If "
            f"{failing[min(failing)]!r} is the favourable outcome, the ratio of selection rates is "
            f"{number(min(failing))}, which fails {the_line(standard.min_ratio)}."
        )
