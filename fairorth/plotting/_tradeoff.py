"""Quality against leakage."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from fairorth._evaluation.selection import read_means, scoring_names
from fairorth._measures.tradeoff import TradeoffCurve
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
    ) -> None:
        self.leakage, self.score = np.asarray(leakage, dtype=float), np.asarray(score, dtype=float)
        self.labels, self.score_name = labels, score_name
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
        score_key: str | None = None,
        leakage_key: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot a search's candidates; the keys are as for `best_within`."""
        score, leakage = scoring_names(cv_results, score_key, leakage_key)
        scores, leakages = read_means(cv_results, score, leakage)
        labels = [
            ", ".join(f"{name.split('__')[-1]}={value}" for name, value in params.items())
            for params in cv_results["params"]
        ]
        return cls(leakages, scores, labels=labels, score_name=score).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or in a new figure, and return the display."""
        self.figure_, axes = grid(ax, (1, 1), (7, 4.5))
        self.ax_ = ax = axes[0, 0]
        front, across, name = self.pareto_front, self.leakage, "Leakage (lower is fairer)"
        if self._ratio is not None:
            across, name = self._ratio, "Impact ratio (higher is fairer)"
        ax.scatter(across, self.score, color="0.65", s=24, label="Candidates")
        ax.plot(across[front], self.score[front], "o-", label="Pareto front")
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
