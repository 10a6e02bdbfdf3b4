"""Displays of a search or a curve: the trade-off, and heat maps over two parameters."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from fairorth._utils.messages import listing
from fairorth.metrics._selection import read_means, scoring_names
from fairorth.metrics._tradeoff import TradeoffCurve
from fairorth.plotting._axes import grid, literal, words


class TradeoffDisplay:
    """Candidates by leakage and score, with their Pareto front.

    Parameters
    ----------
    leakage, score : array-like of shape (n_candidates,)
        Where each candidate lies.
    labels : list of str, default=None
        Shown beside the candidates on the front, as far as there is room.
    score_name : str, default="score"
        For the vertical axis.
    impact_ratio : array-like of shape (n_candidates,), default=None
        If given, it takes the place of the leakage on the horizontal axis.
    best_index : int, default=None
        The candidate to mark and label as the winner.

    Attributes
    ----------
    pareto_front : ndarray of int
        The candidates that no other beats on both counts, the fairest first.
    ax_, figure_ : matplotlib Axes and Figure
        Set by `plot`.

    Examples
    --------
    >>> from fairorth.plotting import TradeoffDisplay
    >>> TradeoffDisplay([0.0, 0.1, 0.2], [0.84, 0.86, 0.85]).plot().pareto_front.tolist()
    [0, 1]
    """

    def __init__(
        self,
        leakage: Any,
        score: Any,
        *,
        labels: list[str] | None = None,
        score_name: str = "score",
        impact_ratio: Any = None,
        best_index: int | None = None,
    ) -> None:
        self.leakage, self.score = np.asarray(leakage, dtype=float), np.asarray(score, dtype=float)
        self.labels, self.score_name, self.best_index = labels, score_name, best_index
        self._ratio = None if impact_ratio is None else np.asarray(impact_ratio, dtype=float)

    @property
    def pareto_front(self) -> np.ndarray:
        unfairness = self.leakage if self._ratio is None else -self._ratio
        order = np.lexsort((-self.score, unfairness))
        order = order[~np.isnan(self.score + unfairness)[order]]
        best_before = np.maximum.accumulate(np.append(-np.inf, self.score[order]))[:-1]
        return order[self.score[order] > best_before]

    @classmethod
    def from_curve(cls, curve: TradeoffCurve, *, ax: Any = None) -> Self:
        """Plot the result of :func:`fairorth.tradeoff_curve` on `ax`, or in a new figure.

        A score's leakage is taken as its widest gap at any cut-off.
        """
        points = curve.points
        labels = [f"budget {budget:g}" for budget in points["leakage_budget"]]
        return cls(
            points.get("cutoff_gap", points["leakage"]),
            points["score"],
            labels=labels,
            score_name=curve.score_name,
            impact_ratio=points.get("impact_ratio"),
        ).plot(ax)

    @classmethod
    def from_cv_results(
        cls,
        cv_results: Mapping[str, Any],
        *,
        best_index: int | None = None,
        score_key: str | None = None,
        leakage_key: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot a search's candidates, and mark its `best_index_`. Keys are as for `best_within`."""
        score, leakage = scoring_names(cv_results, score_key, leakage_key)
        scores, leakages = read_means(cv_results, score, leakage)
        labels = [
            ", ".join(f"{name.split('__')[-1]}={value}" for name, value in params.items())
            for params in cv_results["params"]
        ]
        display = cls(leakages, scores, labels=labels, score_name=score, best_index=best_index)
        return display.plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or in a new figure, and return the display."""
        self.figure_, axes = grid(ax, (1, 1), (7, 4.5))
        self.ax_ = ax = axes[0, 0]
        front, across, name = self.pareto_front, self.leakage, "Leakage (lower is fairer)"
        if self._ratio is not None:
            across, name = self._ratio, "Impact ratio (higher is fairer)"
        ax.scatter(across, self.score, color="0.65", s=24, label="Candidates")
        ax.plot(across[front], self.score[front], "o-", label="Pareto front")
        if (best := self.best_index) is not None:
            text = f"Winner: {literal(self.labels[best], 60)}" if self.labels else "Winner"
            ax.plot(across[best], self.score[best], "*", color="C1", markersize=16, label=text)
        ax.set(xlabel=name, ylabel=words(self.score_name))
        ax.margins(0.08, 0.14)
        ax.legend(loc="lower right" if self._ratio is None else "lower left")
        ax.grid(alpha=0.25)
        if self.labels:
            self._label(front, across, self.labels)
        return self

    def _label(self, front: np.ndarray, across: np.ndarray, labels: list[str]) -> None:
        self.figure_.draw_without_rendering()
        frame, taken = self.ax_.get_window_extent(), [self.ax_.get_legend().get_window_extent()]
        places = [((6, -5), "left", "top"), ((-4, 6), "right", "bottom")]  # clear of the front
        if self._ratio is not None:
            places = [((-6, -5), "right", "top"), ((4, 6), "left", "bottom")]
        for at in front:
            for offset, ha, va in places:
                text = self.ax_.annotate(
                    literal(labels[at], 36),
                    (across[at], self.score[at]),
                    offset,
                    textcoords="offset points",
                    fontsize="small",
                    ha=ha,
                    va=va,
                )
                box = text.get_window_extent().padded(2)
                if frame.x0 < box.x0 and box.x1 < frame.x1 and not box.count_overlaps(taken):
                    taken.append(box)
                    break
                text.remove()


class SensitivityDisplay:
    """One heat map per score, over a grid of two parameters.

    Parameters
    ----------
    tables : dict of str to DataFrame
        Each score by the parameter in its index and the one in its columns.

    Attributes
    ----------
    ax_, figure_ : ndarray of matplotlib Axes, and Figure
        Set by `plot`.

    Examples
    --------
    >>> from fairorth.plotting import SensitivityDisplay
    >>> results = {
    ...     "params": [{"fair__lambda_e": e, "fair__lambda_od": 0.01} for e in (0.1, 1.0)],
    ...     "mean_test_leakage": [-0.3, -0.2],
    ... }
    >>> display = SensitivityDisplay.from_cv_results(results, x="lambda_e", y="lambda_od")
    >>> display.tables["leakage"].to_numpy().tolist()
    [[0.3, 0.2]]
    """

    def __init__(self, tables: dict[str, pd.DataFrame]) -> None:
        self.tables = tables

    @classmethod
    def from_cv_results(
        cls, cv_results: Mapping[str, Any], *, x: str, y: str, ax: Any = None
    ) -> Self:
        """Plot every score of a search against the parameters `x` and `y`.

        Their step prefix may be left off. Other parameters are averaged over. Negated scores,
        such as leakage, are shown as positive numbers. `ax` holds one Axes per score.
        """
        params = pd.DataFrame(list(cv_results["params"]))
        rows, columns = (_parameter(params, name) for name in (y, x))
        tables = {}
        for key in (key for key in cv_results if key.startswith("mean_test_")):
            name, values = key.removeprefix("mean_test_"), pd.Series(np.asarray(cv_results[key]))
            if values.max() <= 0 and name != "r2":
                name, values = name.removeprefix("neg_"), values.abs()
            tables[name] = values.groupby([rows, columns]).mean().unstack()
        return cls(tables).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one Axes per score, or in a new figure, and return the display."""
        self.figure_, axes = grid(ax, (1, len(self.tables)), (4.4 * len(self.tables), 3.6))
        self.ax_ = axes[0]
        for ax, (name, table) in zip(self.ax_, self.tables.items(), strict=True):
            image = ax.imshow(table, origin="lower", aspect="auto")
            ax.set_xticks(range(table.shape[1]), map(_tick, table.columns))
            ax.set_yticks(range(table.shape[0]), map(_tick, table.index))
            ax.set(
                title=words(name),
                xlabel=literal(table.columns.name),
                ylabel=literal(table.index.name),
            )
            for (row, column), value in np.ndenumerate(table.to_numpy()):
                colour = "white" if image.norm(value) < 0.55 else "black"
                ax.text(column, row, f"{value:.3f}", ha="center", va="center", color=colour)
        return self


def _parameter(params: pd.DataFrame, name: str) -> pd.Series:
    matches = [key for key in params if key == name or key.endswith(f"__{name}")]
    if len(matches) != 1:
        raise ValueError(
            f"{name!r} does not pick one searched parameter. Use one of {listing(params)}."
        )
    values = params[matches[0]].rename(matches[0].split("__")[-1])
    return values if values.dtype.kind in "iuf" else values.map(str, na_action="ignore")


def _tick(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else literal(value, 16)
