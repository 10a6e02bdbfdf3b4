"""Displays of decisions: by group, by period, and among the alternatives of a proof."""

from typing import Any, Self

import numpy as np
import pandas as pd

from fairorth._audit.report import AuditReport
from fairorth._audit.wording import FOUR_FIFTHS, by_what_happened
from fairorth._utils.messages import listing
from fairorth.plotting._axes import colours, grid, literal, words

_MOST_GROUPS = 6  # lines that one panel can keep apart
_ON_REQUEST = ("auc", "calibration_gap", "precision")
_MOST_TICKS = 18
_LEAST_SPAN = 0.05  # of the precision's axis; on a narrower one, noise looks like a steep cost


class GroupMetricsDisplay:
    """Each group's rates or errors, with their intervals and the four-fifths line.

    Parameters
    ----------
    by_group : DataFrame
        An audit's `by_group` table, or some of its rows.
    metrics : list of str, default=None
        The columns to draw. None takes all that have intervals, but "auc", "calibration_gap" and
        "precision".
    line : float, default=None
        The selection rate to mark. None marks four fifths of the highest, and NaN none.

    Attributes
    ----------
    ax_, figure_ : ndarray of matplotlib Axes, and Figure
        Set by `plot`.

    Examples
    --------
    >>> import pandas as pd
    >>> from fairorth.plotting import GroupMetricsDisplay
    >>> table = pd.DataFrame(
    ...     [["a", 50, 0.8, 0.67, 0.89], ["b", 50, 0.7, 0.56, 0.81]],
    ...     columns=["group", "count", "accuracy", "accuracy_low", "accuracy_high"],
    ... )
    >>> GroupMetricsDisplay(table).plot().ax_[0].get_title()
    'Accuracy'
    """

    def __init__(
        self, by_group: pd.DataFrame, *, metrics: list[str] | None = None, line: float | None = None
    ) -> None:
        self.by_group = by_group
        self.metrics = metrics
        self.line = line

    @classmethod
    def from_report(
        cls, report: AuditReport, *, metrics: list[str] | None = None, ax: Any = None
    ) -> Self:
        """Plot the groups of an audit; of several attributes, the intersections or the first."""
        if report.by_group is None:
            raise ValueError("The report has no outcomes. Audit an estimator that predicts.")
        attribute, impact = report.by_group["attribute"].iloc[0], report.impact
        table = report.by_group[report.by_group["attribute"] == attribute]
        line = np.nan  # unless the verdict is on everyone's selection rates
        if impact is not None and not report.settings["only_among"]:
            reference = impact[impact["reference"] & (impact["attribute"] == attribute)]
            line = report.settings["min_ratio"] * reference["selection_rate"].iloc[0]
        if not set(metrics or []) & {"true_positive_rate", "false_positive_rate"}:
            table = by_what_happened(table, report.settings)
        return cls(table, metrics=metrics, line=line).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one Axes per metric, or in a new figure, and return the display."""
        table = self.by_group
        known = [name.removesuffix("_low") for name in table if name.endswith("_low")]
        metrics = self.metrics or [name for name in known if name not in _ON_REQUEST]
        if not set(metrics) <= set(known):
            raise ValueError(f"metrics must be a list out of {listing(known)}; got {metrics!r}.")
        groups = zip(table["group"], table["count"], strict=True)
        labels = [f"{literal(group, 36)} ({count:,})" for group, count in groups]
        lines = max(label.count("\n") + 1 for label in labels)
        size = (2.5 + 2.2 * len(metrics), 1.5 + (0.14 + 0.16 * lines) * len(table))
        self.figure_, axes = grid(ax, (1, len(metrics)), size)
        self.ax_, rows = axes[0], np.arange(len(table))
        for ax, name in zip(self.ax_, metrics, strict=True):
            ax.hlines(rows, table[f"{name}_low"], table[f"{name}_high"])
            ax.plot(table[name], rows, "o", markersize=5)
            ax.set_yticks(rows, labels if ax is self.ax_[0] else [])
            ax.set(title=words(name), ylim=(len(table) - 0.5, -0.5))
            ax.grid(alpha=0.25)
            if name == "selection_rate" and not np.isnan(self.line or 0):
                line = FOUR_FIFTHS * table[name].max() if self.line is None else self.line
                ax.axvline(line, color="C1", linestyle="--")
                ax.set_xlabel("dashed: the least rate\nthat meets the line", fontsize="small")
        return self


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
        drawn = table.assign(place=places)[~table["excluded"]]
        telling = drawn[(drawn["verdict"] == "fails") | ~drawn["small"]]
        ranked = telling.sort_values(["impact_ratio_high", "impact_ratio"])
        shown = ranked["group"].unique()[:_MOST_GROUPS]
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
        ticks = np.arange(0, len(periods), -(-len(periods) // _MOST_TICKS))
        ax.set_xticks(ticks, [literal(p, 12) for p in periods[ticks]], rotation=45, ha="right")
        ax.set(xlim=(-0.5, len(periods) - 0.5), ylim=(0, None), ylabel="Impact ratio")
        n_groups = table["group"].nunique()
        some = f" ({len(shown)} of {n_groups} groups)" if len(shown) < n_groups else ""
        ax.set_title(literal(name, 60) + some)
        ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
        ax.grid(axis="y", alpha=0.25)


class AlternativesDisplay:
    """Each candidate's precision against its lowest impact ratio and that ratio's lower limit.

    Parameters
    ----------
    alternatives : DataFrame
        The `alternatives_` of a :class:`fairorth.FairDecisionClassifier`.
    min_ratio : float, default=0.8
        Where to draw the line.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Set by `plot`.

    Examples
    --------
    >>> import pandas as pd
    >>> from fairorth.plotting import AlternativesDisplay
    >>> ratios = {"impact_ratio": [0.5, 0.86], "impact_ratio_low": [0.46, 0.81]}
    >>> rest = {"precision": [0.72, 0.67], "passed": [False, True], "chosen": [False, True]}
    >>> AlternativesDisplay(pd.DataFrame(ratios | rest)).plot().ax_.get_ylabel()
    'Precision among the selected'
    """

    def __init__(self, alternatives: pd.DataFrame, *, min_ratio: float = FOUR_FIFTHS) -> None:
        self.alternatives = alternatives
        self.min_ratio = min_ratio

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Plot the record of a fitted :class:`fairorth.FairDecisionClassifier`."""
        return cls(estimator.alternatives_, min_ratio=estimator.min_ratio).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or in a new figure, and return the display."""
        self.figure_, axes = grid(ax, (1, 1), (7, 4.5))
        self.ax_ = ax = axes[0, 0]
        table = self.alternatives  # if outcomes were missing, precision alone would hide the cost
        height = "expected_precision" if "expected_precision" in table else "precision"
        point = "impact_ratio", height
        kinds = [("Not proven", "0.55", ~table["passed"]), ("Proven", "C0", table["passed"])]
        for label, colour, marked in kinds:
            rows = table[marked]
            if len(rows):
                ax.scatter(*point, data=rows, color=colour, s=20, label=label)
                limits = rows["impact_ratio_low"], rows["impact_ratio"]
                ax.hlines(rows[height], *limits, color=colour, alpha=0.5, linewidth=1)
        ring = {"s": 150, "facecolors": "none", "edgecolors": "C3", "linewidths": 1.5}
        ax.scatter(*point, data=table[table["chosen"]], label="Chosen", **ring)
        unadjusted = table[list(point)].iloc[0]
        ax.annotate("Unadjusted", unadjusted, (0, 10), textcoords="offset points", ha="center")
        line = f"The line, {self.min_ratio:g}"
        ax.axvline(self.min_ratio, color="black", linestyle="--", linewidth=1, label=line)
        ax.set_xlabel("Lowest impact ratio, with a bar to its lower limit")
        ax.set_ylabel(f"{words(height)} among the selected")
        ax.margins(0.1, 0.14)
        low, high = ax.get_ylim()
        room = max(_LEAST_SPAN - (high - low), 0) / 2
        ax.set_ylim(low - room, high + room)
        ax.legend(loc="lower left")
        ax.grid(alpha=0.25)
        return self
