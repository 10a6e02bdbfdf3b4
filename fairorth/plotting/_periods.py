"""Impact ratios over time."""

from typing import Any, Self

import numpy as np
import pandas as pd

from fairorth._audit.impact import too_small
from fairorth._audit.report import AuditReport
from fairorth._audit.terms import FOUR_FIFTHS
from fairorth.plotting._axes import colours, grid, literal

_MOST_GROUPS = 6  # lines that one panel can keep apart
_MOST_TICKS = 18


class PeriodDisplay:
    """Each group's impact ratio period by period, with its interval and the line.

    A panel shows the six groups that come closest to failing. A group that is small in every
    period is shown only if it fails.

    Parameters
    ----------
    by_period : DataFrame
        An audit's `by_period` table, or some of its rows.
    min_ratio : float, default=0.8
        Where to draw the line.

    Attributes
    ----------
    ax_, figure_ : ndarray of matplotlib Axes, and Figure
        Set by `plot`.

    Examples
    --------
    >>> from fairorth import audit_predictions
    >>> from fairorth.plotting import PeriodDisplay
    >>> hired, sex = [1, 1, 0, 1, 0] * 80, ["f", "m"] * 200
    >>> years = [2024] * 200 + [2025] * 200
    >>> report = audit_predictions(hired, sensitive_features=sex, periods=years)
    >>> PeriodDisplay.from_report(report).ax_[0].get_ylabel()
    'Impact ratio'
    """

    def __init__(self, by_period: pd.DataFrame, *, min_ratio: float = FOUR_FIFTHS) -> None:
        self.by_period = by_period
        self.min_ratio = min_ratio

    @classmethod
    def from_report(cls, report: AuditReport, *, ax: Any = None) -> Self:
        """Plot the periods of an audit, with a panel for each attribute."""
        if report.by_period is None:
            raise ValueError("The report has no periods. Pass periods= to the audit.")
        return cls(report.by_period, min_ratio=report.settings["min_ratio"]).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one Axes per attribute, or in a new figure, and return the display."""
        attributes = self.by_period.groupby("attribute", sort=False)
        self.figure_, axes = grid(ax, (len(attributes), 1), (9, 3.2 * len(attributes)))
        self.ax_ = axes[:, 0]
        for ax, (name, table) in zip(self.ax_, attributes, strict=True):
            self._panel(ax, str(name), table)
        return self

    def _panel(self, ax: Any, name: str, table: pd.DataFrame) -> None:
        places, periods = pd.factorize(table["period"])
        fails = table["verdict"] == "fails"
        small = table.groupby("period")["effective_rows"].transform(too_small)
        drawn = table.assign(place=places)[~table["excluded"]]
        ranked = (
            table[(fails | ~small) & ~table["excluded"]]
            .sort_values(["impact_ratio_high", "impact_ratio"])["group"]
            .unique()
        )
        shown = ranked[:_MOST_GROUPS]
        shifts = (np.arange(len(shown)) - (len(shown) - 1) / 2) * 0.08
        handles = []
        for group, colour, shift in zip(shown, colours(len(shown)), shifts, strict=True):
            rows = drawn[drawn["group"] == group].set_index("place").reindex(range(len(periods)))
            x, ratios = rows.index + shift, rows["impact_ratio"]
            handles += ax.plot(x, ratios, "o-", color=colour, markersize=4, linewidth=1)
            limits = rows["impact_ratio_low"], rows["impact_ratio_high"].clip(upper=2)
            ax.vlines(x, *limits, color=colour, alpha=0.4)
            ax.scatter(x, ratios.where(rows["verdict"] == "fails"), 90, "none", edgecolors="black")
        handles.append(ax.axhline(self.min_ratio, color="black", linestyle="--", linewidth=1))
        labels = [*map(literal, shown), f"line at {self.min_ratio:g}; circled: fails"]
        pooled = np.unique(places[table["pooled"]])
        spans = [ax.axvspan(at - 0.5, at + 0.5, color="0.9", zorder=0) for at in pooled]
        if spans:
            handles, labels = [*handles, spans[0]], [*labels, "pooled periods"]
        ticks = np.arange(0, len(periods), -(-len(periods) // _MOST_TICKS))
        ax.set_xticks(ticks, [literal(p, 12) for p in periods[ticks]], rotation=45, ha="right")
        ax.set(xlim=(-0.5, len(periods) - 0.5), ylim=(0, None), ylabel="Impact ratio")
        n_groups = table["group"].nunique()
        some = f" ({len(shown)} of {n_groups} groups)" if len(shown) < n_groups else ""
        ax.set_title(literal(name, 60) + some)
        ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
        ax.grid(axis="y", alpha=0.25)
