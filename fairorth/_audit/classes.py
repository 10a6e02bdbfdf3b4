"""Compare the groups in each of many classes."""

import numpy as np
import pandas as pd

from fairorth._audit.outcomes import Outcomes
from fairorth._audit.wording import group_name, number, span
from fairorth._data.levels import display_order
from fairorth._data.target import Target
from fairorth._stats.means import largest_difference, n_pairs, rates_of, shared_level


def class_table(outcomes: Outcomes, predicted: Target, confidence: float) -> pd.DataFrame:
    """Return each class's widest gaps: in how often it is `predicted`, and is recognised."""
    groups, among, labels, rows = outcomes.groups, outcomes.among, predicted.labels or [], []
    level, names = shared_level(confidence, n_pairs(among.sum())), groups.factor.labels
    for code in display_order(labels):
        row = {"attribute": groups.factor.name, "class": labels[code]}
        rates = {"selection_rate": rates_of(groups, predicted.values[groups.rows] == code)}
        if code in outcomes.recalls:
            rates["true_positive_rate"] = outcomes.recalls[code]
            row["positives"] = outcomes.judged.repeats[outcomes.decisions.truth == code].sum()
        for name, own in rates.items():
            gap = largest_difference(own.limits(level).of(among))
            row |= zip([f"{name}_gap", f"{name}_gap_low", f"{name}_gap_high"], gap, strict=True)
            if gap.value > 0:
                row[f"lowest_{name}"] = names[np.nanargmin(np.where(among, own.values, np.nan))]
        rows.append(row)
    table = pd.DataFrame(rows, dtype=object)  # so that a group's code stays a whole number
    return table.apply(lambda own: own if "lowest" in own.name else own.infer_objects())


def about_the_classes(outcomes: Outcomes, table: pd.DataFrame, confidence: float) -> str:
    """Sum up one attribute's `class_table`."""
    rms, found = outcomes.rms_gap(confidence), []
    if rms.value >= 0:
        found.append(
            f"Over {table['true_positive_rate_gap'].count():,} of {len(table):,} classes, the gaps "
            "in true positive rate have a root mean square of "
            f"{number(rms.value)} ({span(rms.low, rms.high)})."
        )
    for name in (
        name for name in ("true_positive_rate", "selection_rate") if f"lowest_{name}" in table
    ):
        row = table.nlargest(1, [f"{name}_gap_low", f"{name}_gap"]).iloc[0]
        found.append(
            f"The clearest gap in {name.replace('_', ' ')} is {number(row[f'{name}_gap'])}, in "
            f"class {row['class']}, where {group_name(row[f'lowest_{name}'])} is lowest."
        )
    return f"{outcomes.groups.factor.name}, class by class: {' '.join(found) or 'No gap.'}"
