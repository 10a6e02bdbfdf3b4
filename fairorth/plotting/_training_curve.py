"""Losses and their weights over the epochs."""

from typing import Any, Self

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from fairorth._inspect.locate import the_transformer
from fairorth.plotting._axes import grid, words

_TITLES = {
    "loss_t": "Target loss $L_T$",
    "loss_s": "Sensitive loss $L_S$",
    "loss_e": "Entropy loss $L_E$",
    "loss_od": "Orthogonal-disentangled loss $L_{OD}$",
    "lambda_e": r"Weight $\lambda_E$",
    "lambda_od": r"Weight $\lambda_{OD}$",
}


class TrainingCurveDisplay:
    """The four loss terms and the two weights, by epoch.

    Parameters
    ----------
    history : list of dict
        A transformer's `history_`.

    Attributes
    ----------
    ax_, figure_ : ndarray of matplotlib Axes, and Figure
        Set by `plot`.

    Examples
    --------
    >>> from fairorth import OrthogonalFairTransformer
    >>> from fairorth.datasets import load_german
    >>> from fairorth.plotting import TrainingCurveDisplay
    >>> fair = OrthogonalFairTransformer(sensitive_columns="sex", random_state=0)
    >>> TrainingCurveDisplay.from_estimator(fair.fit(*load_german(return_X_y=True))).ax_.shape
    (3, 2)
    """

    def __init__(self, history: list[dict[str, float]]) -> None:
        self.history = history

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Plot a fitted transformer, or the one inside a pipeline or search."""
        transformer = the_transformer(estimator)
        if transformer is None:
            raise ValueError(
                f"This {type(estimator).__name__} holds no OrthogonalFairTransformer. Pass one "
                "that does."
            )
        check_is_fitted(transformer)
        return cls(transformer.history_).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on two columns of Axes, or in a new figure, and return the display."""
        epochs = pd.DataFrame(self.history)
        names = [
            name for prefix in ("loss_", "lambda_") for name in epochs if name.startswith(prefix)
        ]
        self.figure_, self.ax_ = grid(ax, (len(names) // 2, 2), (8, len(names)))
        for ax, name in zip(self.ax_.flat, names, strict=True):
            ax.plot(epochs["epoch"], epochs[name], marker=".")
            ax.set_title(_TITLES.get(name, words(name)), fontsize="medium")
            ax.locator_params(axis="x", integer=True)
            ax.grid(alpha=0.25)
        for ax in self.ax_[-1]:
            ax.set_xlabel("Epoch")
        return self
