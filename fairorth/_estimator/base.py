"""What the main transformer and its rivals share: fitting, transforming and saving."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fairorth._estimator.fitting import Fitted
from fairorth._estimator.model import Model
from fairorth._estimator.saving import load_state, save_state
from fairorth._input.levels import display_order
from fairorth._input.training_data import TrainingData, read_training_data
from fairorth._parameters import check
from fairorth._threads import one_thread


class FairTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A supervised transformer of raw tables that is told about a sensitive attribute."""

    __metadata_request__fit: ClassVar = {"sensitive_features": True}
    __metadata_request__transform: ClassVar = {"sensitive_features": True}

    _model: Model
    history_: list[dict[str, float]]
    n_components_: int

    def _fit_model(self, data: TrainingData, params: dict[str, Any]) -> Fitted:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, *, sensitive_features: Any = None) -> Self:
        """Learn the representation.

        If this fails or is interrupted, an earlier fit stays in place.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            Raw columns: numbers, text, dates and missing values are all read.
        y : array-like of shape (n_samples,)
            Class labels or a continuous target.
        sensitive_features : array-like of shape (n_samples,) or (n_samples, k), default=None
            The protected attribute, if `sensitive_columns` does not name it. With neither, the
            output is an ordinary network's, and a :class:`FairnessWarning` says so.

        Returns
        -------
        self
        """
        params = self.get_params(deep=False)
        check(params)
        with one_thread():
            data = read_training_data(
                X,
                y,
                sensitive_features,
                sensitive_columns=self.sensitive_columns,
                sensitive_bins=self.sensitive_bins,
                target_type=self.target_type,
                categorical_features=self.categorical_features,
            )
            model, history = self._fit_model(data, params)
        fitted = _describe(model) | {"history_": history, "_model": model}
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(fitted)
        return self

    def transform(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """Return the representation for later models, z_T.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The columns seen in `fit`, in the same order. Sensitive columns may be absent unless
            `group_aware=True`, and a data frame may have extra ones.
        sensitive_features : array-like, default=None
            The protected attribute; read only if `group_aware=True`.

        Returns
        -------
        ndarray of shape (n_samples, n_components_)
        """
        check_is_fitted(self)
        features = self._model.features(X, type(self).__name__)
        return self._model.target_code(features, sensitive_features)

    def fit_transform(self, X: Any, y: Any = None, *, sensitive_features: Any = None) -> np.ndarray:
        """Call `fit`, then `transform`, giving the attribute to both.

        Parameters
        ----------
        X, y, sensitive_features
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_components_)
        """
        self.fit(X, y, sensitive_features=sensitive_features)
        return self.transform(X, sensitive_features=sensitive_features)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __getstate__(self) -> dict[str, Any]:
        return save_state(self.__dict__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(load_state(state, type(self)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags


def _describe(model: Model) -> dict[str, Any]:
    """Return the public fitted attributes."""
    layout, grouping = model.encoder.layout, model.grouping
    labels = grouping.labels if grouping else []
    bins = zip(grouping.columns, grouping.edges, strict=True) if grouping else ()
    attributes = {
        "column_types_": layout.to_dict(),
        "target_type_": model.target_type,
        "groups_": [labels[code] for code in display_order(labels)],
        "sensitive_bins_": {column: list(edges) for column, edges in bins if edges},
        "n_components_": model.network.n_components,
        "n_cells_": len(model.codebook.points) if model.codebook else None,
        "n_features_in_": layout.n_columns,
    }
    if layout.feature_names is not None:
        attributes["feature_names_in_"] = layout.feature_names
    return attributes
