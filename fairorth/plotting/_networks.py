"""Displays of a trained network: its codes, and its losses by epoch."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.manifold import TSNE

from fairorth._balance.cells import Cells
from fairorth._data.levels import display_order
from fairorth._data.sample import Given
from fairorth._utils.messages import reporting
from fairorth._utils.parameters import COUNT, check, draw_seed
from fairorth.metrics._locate import require_model, the_transformer
from fairorth.metrics._observing import observe
from fairorth.metrics._responses import code_of
from fairorth.plotting._axes import colours, grid, literal, words

_MAX_LEGEND = 20
_MAX_TSNE_WIDTH = 50
_JITTER = 0.02  # of a panel's extent
_TITLES = {
    "loss_t": "Target loss $L_T$",
    "loss_s": "Sensitive loss $L_S$",
    "loss_e": "Entropy loss $L_E$",
    "loss_od": "Orthogonal-disentangled loss $L_{OD}$",
    "lambda_e": r"Weight $\lambda_E$",
    "lambda_od": r"Weight $\lambda_{OD}$",
}


class RepresentationDisplay:
    """Scatter plots of several spaces, coloured by target above and by group below.

    Parameters
    ----------
    embeddings : dict of str to ndarray of shape (n_samples, 2)
        The points of each panel, by title.
    target, groups : Series of shape (n_samples,)
        The colours: categorical for labels, float for a quantity.

    Attributes
    ----------
    ax_, figure_ : ndarray of matplotlib Axes, and Figure
        Set by `plot`.

    Examples
    --------
    >>> from fairorth import OrthogonalFairTransformer
    >>> from fairorth.datasets import load_german
    >>> from fairorth.plotting import RepresentationDisplay
    >>> X, y = load_german(return_X_y=True)
    >>> fair = OrthogonalFairTransformer(sensitive_columns="sex", random_state=0).fit(X, y)
    >>> list(RepresentationDisplay.from_estimator(fair, X, y, max_samples=100).embeddings)
    ['x (t-SNE)', 'z_T (jittered)', 'z_S']
    """

    def __init__(
        self, embeddings: dict[str, np.ndarray], target: pd.Series, groups: pd.Series
    ) -> None:
        self.embeddings, self.target, self.groups = embeddings, target, groups

    @classmethod
    @reporting()
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        control_features: Any = None,
        max_samples: int = 1000,
        random_state: Any = 0,
        ax: Any = None,
    ) -> Self:
        """Plot up to `max_samples` random rows; other arguments are as for `audit`.

        Spaces of more than two dimensions go through t-SNE. The cells of a balanced output are
        jittered, so that the rows in them can be seen.
        """
        check({"max_samples": max_samples}, {"max_samples": COUNT})
        check({"random_state": random_state})
        model = require_model(estimator, "RepresentationDisplay")
        given = Given(X, y, sensitive_features, control_features=control_features)
        observed = observe(estimator, given)
        observed.require_varied_targets()
        features = observed.sample.features
        seed = draw_seed(random_state)
        rng = np.random.default_rng(seed)
        rows = rng.permutation(len(features))[:max_samples]
        spaces = {"x": features[rows], "z_T": code_of(observed)[rows]}
        if getattr(model.scoring, "has_sensitive_code", False):
            spaces["z_S"] = model.sensitive_code(features)[rows]
        embeddings = {}
        for name, points in spaces.items():
            flat, notes = _flatten(points, seed), ["t-SNE"] if points.shape[1] > 2 else []
            if name == "z_T" and isinstance(model.output, Cells):
                extent = np.ptp(flat, axis=0).clip(1e-3)
                flat = flat + rng.normal(size=flat.shape) * _JITTER * extent
                notes.append("jittered")
            embeddings[f"{name} ({', '.join(notes)})" if notes else name] = flat
        target, groups = observed.sample.target, observed.groups
        return cls(
            embeddings,
            _colouring(target.values[rows], target.labels),
            _colouring(groups.codes[rows], groups.labels),
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on two rows of Axes, or in a new figure, and return the display."""
        n_spaces = len(self.embeddings)
        self.figure_, self.ax_ = grid(ax, (2, n_spaces), (3.2 * n_spaces + 2, 6.4))
        for axes, name, values in zip(
            self.ax_, ("target", "group"), (self.target, self.groups), strict=True
        ):
            labelled = isinstance(values.dtype, pd.CategoricalDtype)
            shades = values
            if labelled:  # the last colour is for the code -1, a missing group
                palette = np.vstack([colours(len(values.cat.categories)), [0.8, 0.8, 0.8, 1]])
                shades = palette[values.cat.codes]
            for ax, points in zip(axes, self.embeddings.values(), strict=True):
                dots = ax.scatter(*points.T, c=shades, s=9, alpha=0.7, linewidths=0)
                ax.set(xticks=[], yticks=[])
            axes[0].set_ylabel(f"Coloured by {name}")
            if not labelled:
                self.figure_.colorbar(dots, cax=axes[-1].inset_axes([1.04, 0, 0.05, 1]))
            elif len(values.cat.categories) <= _MAX_LEGEND:
                _legend(axes[-1], values.cat.categories, palette)
        for ax, title in zip(self.ax_[0], self.embeddings, strict=True):
            ax.set_title(literal(title))
        return self


def _legend(ax: Any, labels: pd.Index, palette: np.ndarray) -> None:
    handles = [ax.scatter([], [], color=colour) for colour in palette[: len(labels)]]
    texts = [literal(label, 28 if len(labels) <= 8 else 70) for label in labels]
    size = "small" if len(labels) <= 8 else "xx-small"
    ax.legend(handles, texts, loc="upper left", bbox_to_anchor=(1, 1), fontsize=size, frameon=False)


def _colouring(values: np.ndarray, labels: list[Any] | None) -> pd.Series:
    if labels is None:
        return pd.Series(values)
    ordered = [labels[code] for code in display_order(labels)]
    return pd.Series(pd.Categorical.from_codes(values, labels).reorder_categories(ordered))


def _flatten(points: Any, seed: int) -> np.ndarray:
    if points.shape[1] > _MAX_TSNE_WIDTH or sparse.issparse(points):
        points = np.asarray(TruncatedSVD(_MAX_TSNE_WIDTH, random_state=seed).fit_transform(points))
    if points.shape[1] <= 2:
        return np.pad(points, [(0, 0), (0, 2 - points.shape[1])])
    distinct, which = np.unique(points, axis=0, return_inverse=True)
    if len(distinct) < 4:
        return points[:, :2]
    perplexity = min(30, (len(distinct) - 1) / 3)
    embedding = TSNE(perplexity=perplexity, random_state=seed).fit(distinct).embedding_
    return embedding[which.ravel()]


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
        return cls(the_transformer(estimator, cls.__name__).history_).plot(ax)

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
