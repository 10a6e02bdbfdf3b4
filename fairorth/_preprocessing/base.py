"""What the main transformer and its rivals share: fitting, transforming and saving."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import check_is_fitted

from fairorth._balance.code import Code
from fairorth._balance.score import Score
from fairorth._data.dask import check_companions, is_partitioned, steady_noise
from fairorth._data.reader import Reader, fit_reader
from fairorth._data.sample import Given, Sample
from fairorth._model.fitting import ScoreFitter
from fairorth._model.model import Model
from fairorth._model.persistence.state import load_state, save_state
from fairorth._utils.messages import reporting
from fairorth._utils.parameters import Settings
from fairorth._utils.threads import one_thread

_ABOUT_CODES = (
    "Whole numbers are read as quantities. Name those that are codes in categorical_features=."
)
TRANSFORM_METADATA = {"sensitive_features": True, "control_features": True}
FIT_METADATA = TRANSFORM_METADATA | {"sample_weight": True, "person_ids": True}


class ColumnTypes(dict):
    """A dict from column to reading, which a notebook shows with like columns together."""

    def _repr_html_(self) -> str:
        columns = pd.Series(list(map(str, self)), index=list(self.values()), name="columns")
        table = columns.groupby(level=0).agg(", ".join).rename_axis("read as").reset_index()
        with pd.option_context("display.max_colwidth", None):
            return f"{table.to_html(index=False, justify='left')}<p>{_ABOUT_CODES}</p>"


class FairTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A supervised transformer of raw tables that is told about a sensitive attribute."""

    __metadata_request__fit: ClassVar = FIT_METADATA
    __metadata_request__transform: ClassVar = TRANSFORM_METADATA

    _model: Model

    def _fit_model(
        self, reader: Reader, sample: Sample, settings: Settings, score_fitter: ScoreFitter
    ) -> Model:
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        person_ids: Any = None,
        control_features: Any = None,
    ) -> Self:
        """Learn the representation.

        If this fails or is interrupted, an earlier fit stays in place.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            Raw columns: numbers, text, dates and missing values are all read.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            Class labels or a continuous target. :class:`OrthogonalFairTransformer` also takes
            several, or none if its output is "mean" or "sample". Write NaN or None where the
            outcome is not known, as for refused applicants: those rows still count for fairness.
        sensitive_features : array-like of shape (n_samples,) or (n_samples, k), default=None
            The protected attribute, if `sensitive_columns` does not name it. With neither, the
            output is an ordinary model's, and a :class:`FairnessWarning` says so.
        sample_weight : array-like of shape (n_samples,), default=None
            Sampling weights: fairness then holds for the weighted population. Only their ratios
            matter, and a weight of 0 leaves the row out.
        person_ids : array-like of shape (n_samples,), default=None
            The person, household or account of each row, if `person_column` does not name it.
        control_features : array-like of shape (n_samples,) or (n_samples, k), default=None
            What makes people comparable, if `control_columns` does not name it. Unless these are
            columns of X, `transform` needs them too.

        Returns
        -------
        self
        """
        given = Given(X, y, sensitive_features, sample_weight, person_ids, control_features)
        return self._fit(given, self._checked_settings())

    def _fit(self, given: Given, settings: Settings, score_fitter: ScoreFitter = None) -> Self:
        with reporting(), self._repeatable(settings):
            reader, sample = fit_reader(given, settings)
            model = self._fit_model(reader, sample, settings, score_fitter)
        return self._keep(model.reader, _model=model)

    def transform(
        self, X: Any, *, sensitive_features: Any = None, control_features: Any = None
    ) -> Any:
        """Return the representation for later models, z_T.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
            The columns seen in `fit`, in the same order. Sensitive columns may be absent unless
            `group_aware=True`, and a data frame may have extra ones.
        sensitive_features : array-like, default=None
            The protected attribute; read only if `group_aware=True`.
        control_features : array-like, default=None
            The controls; read only if `fit` was given some that are not columns of X.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Or, for a Dask DataFrame, another one that is computed lazily by partition.
        """
        check_is_fitted(self)
        model = self._model
        if not is_partitioned(X):
            with reporting():
                features = model.reader.features(X, type(self).__name__)
                return model.transform(
                    features, model.told(features, sensitive_features, control_features)
                )
        check_companions(
            X, sensitive_features=sensitive_features, control_features=control_features
        )
        # Dask may compute a partition many times, and each person must get one draw of the noise.
        fresh = isinstance(model.output, Code) and model.output.fresh
        secret = secrets.randbits(128) if fresh else None
        apply = partial(_transform_partition, model, list(self.get_feature_names_out()), secret)
        return X.map_partitions(
            apply, sensitive_features, control_features, meta=apply(pd.DataFrame())
        )

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        person_ids: Any = None,
        control_features: Any = None,
    ) -> Any:
        """Call `fit`, then `transform`, giving the attribute to both.

        Parameters
        ----------
        X, y, sensitive_features, sample_weight, person_ids, control_features
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        told = {"sensitive_features": sensitive_features, "control_features": control_features}
        self.fit(X, y, sample_weight=sample_weight, person_ids=person_ids, **told)
        return self.transform(X, **told)

    @property
    def n_components_(self) -> int:
        """The size of the output."""
        return self._model.n_components

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    @contextmanager
    def _repeatable(self, settings: Settings) -> Iterator[None]:
        yield

    def _checked_settings(self) -> Settings:
        return Settings.of(self.get_params(deep=False))

    def _keep(self, reader: Reader, **learned: Any) -> Self:
        """Replace all that was learned before, in one step."""
        attributes = _describe(reader) | learned
        for name in ("feature_names_in_", "_model", "_stream", "_stream_settings"):
            self.__dict__.pop(name, None)
        self.__dict__.update(attributes)
        return self

    def __getstate__(self) -> dict[str, Any]:
        return save_state(_with_column_types(dict, self.__dict__))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(_with_column_types(ColumnTypes, load_state(state, type(self))))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags


class NetworkTransformer(FairTransformer):
    """One whose scoring model is a network of ours."""

    @property
    def history_(self) -> list[dict[str, float]]:
        """One record of the losses per epoch."""
        return self._model.provenance.history

    @property
    def encoder_(self) -> Any:
        """The trained copy of `encoder`, which `transform` runs; None if there is none."""
        return getattr(self._model.network.backbone, "module", None)

    @contextmanager
    def _repeatable(self, settings: Settings) -> Iterator[None]:
        """Train on one thread, unless there is a user's module, which may be large."""
        from fairorth._network.backbone import torch_defaults  # imports torch, which has threads

        with torch_defaults(), one_thread() if settings.encoder is None else nullcontext():
            yield


class BalancingTransformer(FairTransformer):
    """One that can balance its output."""

    output: str

    @property
    def n_cells_(self) -> int | None:
        """The number of cells, or None for a continuous output."""
        output = self._model.output
        return None if isinstance(output, Code | Score) else len(output.points)

    @property
    def quality_(self) -> Any:
        """The held-out "metric", "before" and "after" balancing; None if nothing was balanced."""
        output: Any = self._model.output
        if not getattr(output, "unbalanced_quality", None):
            return None
        found = [
            {"metric": before.metric, "before": before.value, "after": after.value}
            for before, after in zip(output.unbalanced_quality, output.stage.quality, strict=True)
        ]
        return found if len(found) > 1 else found[0]

    @property
    def leakage_(self) -> float | None:
        """The widest gap between groups to expect on new rows; None if nothing was balanced."""
        stage = getattr(self._model.output, "stage", None)
        return getattr(stage, "leakage", None) if self._model.reader.grouping else None

    def _set_budget(self, budget: float) -> Self:
        """Let a leakage budget decide how far the output is balanced."""
        return self.set_params(leakage_budget=budget)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.output == "score":
            tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags


def _with_column_types(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """They are saved as a plain dict."""
    return {
        name: kind(value) if name == "column_types_" else value for name, value in state.items()
    }


def _describe(reader: Reader) -> dict[str, Any]:
    """Return the public attributes that tell how the input was read."""
    layout, grouping = reader.encoding.layout, reader.grouping
    attributes = {
        "column_types_": ColumnTypes(layout.to_dict()),
        "target_type_": reader.target_type,
        "groups_": grouping.protected if grouping else [],
        "sensitive_bins_": grouping.bins if grouping else {},
        "n_features_in_": layout.n_columns,
    }
    if layout.feature_names is not None:
        attributes["feature_names_in_"] = layout.feature_names
    return attributes


def _transform_partition(
    model: Model,
    names: list[str],
    secret: int | None,
    X: pd.DataFrame,
    sensitive_features: Any = None,
    control_features: Any = None,
) -> pd.DataFrame:
    Z = np.empty((0, len(names)))
    if len(X):
        features, noise = model.reader.features(X), None
        if secret is not None:
            noise = steady_noise(X, len(names), secret)
        Z = model.transform(
            features, model.told(features, sensitive_features, control_features), noise
        )
    return pd.DataFrame(Z, index=X.index, columns=names)
