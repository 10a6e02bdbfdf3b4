"""What a fair transformer changed in the decisions, and what has changed since it was fitted."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from fairorth._audit.audited import Audited
from fairorth._audit.outcomes import changes_by_group
from fairorth._audit.predictions import Decisions
from fairorth._audit.probing import read_inputs
from fairorth._audit.wording import percent
from fairorth._balance.score import Score
from fairorth._data.comparisons import GroupedRows
from fairorth._data.decisions import find_cutoff
from fairorth._data.drift import changed_columns, histograms_of
from fairorth._data.target import Target
from fairorth._model.model import Model
from fairorth._stats.means import rates_of
from fairorth._utils.messages import listing
from fairorth.metrics._responses import told_of

_NOT_ADJUSTED = "Scores are not adjusted, by the group or by an estimate of it."
_LEEWAY = 0.05  # of the rarer decision's share; a cut-off that was fitted misses by about this
_SURE = 0.99  # that a share has moved further than that
# The stability indices from which a column is named: if the share has moved, and in any case.
_SOME_CHANGE, _MUCH_CHANGE = 0.02, 0.1


def adjustment_of(model: Model) -> str | None:
    """Say in plain words how a model uses the group, or None if it was not balanced."""
    output, grouping = model.output, model.reader.grouping
    if grouping is None or not hasattr(output, "calibration"):
        return None
    names = listing((name for name in grouping.columns if isinstance(name, str)), quote=False)
    group = f"group ({names})" if names else "group"
    is_drawn = getattr(getattr(output, "stage", None), "drawn", False)
    lot = " Close calls are settled by a draw, which follows from those data." if is_drawn else ""
    if model.reads_groups:
        return (
            f"Scores are adjusted by the group itself: the model reads each person's {group}, so "
            f"two people whose other data are the same can get different decisions.{lot}"
        )
    if isinstance(output, Score):
        is_adjusted = any(cut_offs.multipliers[:, 1:].any() for cut_offs in output.stage.passes)
    else:
        is_adjusted = cast(Any, output).budget < 1
    if not is_adjusted:
        return _NOT_ADJUSTED
    return (
        "Scores are adjusted by an estimate of the group. The adjustment is not told a person's "
        f"{group}: it estimates that from their other data, and raises or lowers their score by it."
        f"{lot}"
    )


def gains_and_losses(
    audited: Audited, decisions: Decisions, breakdowns: list[GroupedRows]
) -> pd.DataFrame | None:
    """Set the decisions beside as many selections by the scoring model's own scores."""
    observed, sample, selected = audited.observed, audited.sample, decisions.selected
    if observed is None or observed.located is None or observed.located.bypassed_by:
        return None
    model = observed.located.model
    if len(model.reader.classes) != 1 or adjustment_of(model) in (None, _NOT_ADJUSTED):
        return None
    if audited.estimated and not audited.estimated.can_correct(selected):
        return None
    scores = model.map(
        lambda batch: batch.scoring.scores(batch.inputs).blend().target[0],
        sample.features,
        told_of(model, sample.features, observed.given),
    )
    [labels] = model.reader.classes
    favoured = Target(np.arange(len(labels or [])), labels).among(decisions.favourable)
    if favoured.any() and not favoured.all():
        merits = logsumexp(scores[:, favoured], axis=1) - logsumexp(scores[:, ~favoured], axis=1)
    elif labels is None and decisions.is_quantity:
        merits = -scores[:, 0] if decisions.lower_is_better else scores[:, 0]
    else:  # later steps predict another target
        return None
    cutoff = find_cutoff(merits, sample.weights, None, np.average(selected, weights=sample.weights))
    before, names = cutoff.selects(merits), ("unadjusted", "adjusted")
    tables = [changes_by_group(rows, before, selected, names) for rows in breakdowns]
    return pd.concat(tables, ignore_index=True)


def about_later_rows(audited: Audited, selected: np.ndarray) -> list[str]:
    """Say if the share selected has left the one asked for, and name the columns that changed.

    That is judged in the latest period, and if nothing has moved there, in all rows.
    """
    decider, periods = audited.decider, audited.periods
    asked, whence = audited.terms.selection_rate, "that was asked for"
    if decider and not audited.terms.cuts:
        asked = decider.selection_rate
        if asked is None:
            asked = decider.alternatives_.query("chosen")["selection_rate"].item()
            whence = "of the proof"
    if asked is None:
        return []
    scopes = {"In these rows": np.arange(len(selected))} if decider else {}
    if periods and len(periods.labels) > 1:
        latest = np.flatnonzero(periods.codes == len(periods.labels) - 1)
        scopes = {f"In the latest period, {periods.labels[-1]}": latest} | scopes
    for where, rows in scopes.items():
        rate = rates_of(audited.everyone.where(rows), selected[rows]).limits(_SURE)
        leeway = _LEEWAY * min(asked, 1 - asked)
        if not rate.low[0] - leeway <= asked <= rate.high[0] + leeway:
            moved = f"moved to {percent(rate.values[0])}, from the {percent(asked)} {whence}"
            changes = _changes(audited, rows, _SOME_CHANGE)
            return [f"{where}, the share selected has {moved}.", *changes]
    return _changes(audited, next(iter(scopes.values())), _MUCH_CHANGE) if decider else []


def _changes(audited: Audited, rows: np.ndarray, least: float) -> list[str]:
    """Set the columns of some rows beside those of a decider's fit, or else of the other rows."""
    sample, observed = audited.sample, audited.observed
    if observed is None:
        return []
    sample = replace(sample, encoded=sample.encoded or read_inputs(observed)[0])
    usual = audited.decider._proven.columns if audited.decider else []
    since, others = "the model was fitted", np.delete(np.arange(len(sample)), rows)
    if not usual and len(others):
        usual, since = histograms_of(sample.take(others)), "the earlier periods"
    changed = listing(changed_columns(usual, sample.take(rows), least), most=5)
    return [f"These columns have changed since {since}: {changed}."] if changed else []
