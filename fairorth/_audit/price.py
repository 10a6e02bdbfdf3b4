"""Compare decisions with a baseline's on the same rows."""

import numpy as np
import pandas as pd

from fairorth._audit import ranking
from fairorth._audit.decisions import Decisions
from fairorth._audit.intervals import Means
from fairorth._audit.outcomes import measure
from fairorth._audit.population import Breakdown, Population

_Comparison = tuple[np.ndarray, np.ndarray, Means]  # the baseline, the model, and the change


def price(
    population: Population, baseline: Decisions, model: Decisions, confidence: float
) -> pd.DataFrame:
    """Return quality and gaps before and after, with paired intervals for the quality."""
    before, after = (
        measure(population.finest, decisions).gaps(confidence)["value"]
        for decisions in (baseline, model)
    )
    gaps = pd.DataFrame({"baseline": before, "model": after, "change": after - before})
    rows = {}
    for name, (before, after, change) in _quality(population.everyone, baseline, model).items():
        columns = {"baseline": before, "model": after} | change.limits(confidence).columns("change")
        rows[name] = pd.DataFrame(columns, index=[name])
    auc = rows.pop("auc", None)
    table = pd.concat([*rows.values(), gaps, auc]).rename_axis("metric")
    return table.reindex(columns=["baseline", "model", "change", "change_low", "change_high"])


def price_by_group(groups: Breakdown, baseline: Decisions, model: Decisions) -> pd.DataFrame:
    """Return each group before and after, and how many of its rows gain or lose a selection."""
    columns = {
        "attribute": groups.name,
        "group": pd.Series(groups.labels, dtype=object),
        "rows": groups.counts,
        "selection_rate_baseline": groups.average(baseline.selected),
        "selection_rate_model": groups.average(model.selected),
        "gained": groups.sum(model.selected & ~baseline.selected).astype(int),
        "lost": groups.sum(baseline.selected & ~model.selected).astype(int),
    }
    for name, (before, after, _) in _quality(groups, baseline, model).items():
        columns |= {f"{name}_baseline": before, f"{name}_model": after}
    return pd.DataFrame(columns)


def _quality(groups: Breakdown, baseline: Decisions, model: Decisions) -> dict[str, _Comparison]:
    if model.truth is None:
        return {}
    name = "mean_absolute_error" if model.of_quantity else "accuracy"
    before, after = (
        np.abs(one.scores - model.truth) if model.of_quantity else one.correct.astype(float)
        for one in (baseline, model)
    )
    found = {name: (groups.average(before), groups.average(after), groups.means(after - before))}
    if model.positive is not None and baseline.scores is not None and model.scores is not None:
        (old, old_influence), (new, new_influence) = (
            ranking.auc(groups, one.ranks, model.positive) for one in (baseline, model)
        )
        variances = groups.variances(new_influence - old_influence)
        found["auc"] = old.values, new.values, Means(new.values - old.values, variances, new.sizes)
    return found
