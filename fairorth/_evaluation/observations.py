"""What is seen of an estimator on some rows. Every measure works from this alone."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import _safe_indexing

from fairorth._constraint import Strata, stratify
from fairorth._evaluation.locate import Located, final_input, holds, locate, takes, unwrap_search
from fairorth._input.features import Features
from fairorth._input.groups import Attribute, Grouping, Groups, read_groups
from fairorth._input.levels import key_of
from fairorth._input.sample import Given, Sample, read_sample
from fairorth._input.table import Table, read_loosely, read_table
from fairorth._input.target import Target
from fairorth._input.weights import read_weights
from fairorth._messages import listing
from fairorth._model import Model
from fairorth._output.codebook import Cells


@dataclass
class Observations:
    """A sample with its predictions, cells and codes, each computed once, when first asked for."""

    estimator: Any
    X: Any
    y: Any
    sensitive_features: Any
    sensitive_bins: Any = "auto"
    sample_weight: Any = None
    person_ids: Any = None
    intersections: bool | None = None  # None follows the transformer
    _answers: dict[str, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.sample_weight is not None:
            kept = np.flatnonzero(read_weights(self.sample_weight, table := self._read_table()))
            for name, values in self.given._asdict().items() if len(kept) < len(table) else ():
                setattr(self, name, None if values is None else _safe_indexing(values, kept))

    @property
    def given(self) -> Given:
        return Given(self.X, self.y, self.sensitive_features, self.sample_weight, self.person_ids)

    @cached_property
    def table(self) -> Table:
        _ = self.located  # an unfitted estimator is the first fault to report
        return self._read_table()

    def _read_table(self) -> Table:
        table = read_table(self.X) if holds(self.estimator) else read_loosely(self.X, "X")
        return table.indexed_like(self.y)

    @cached_property
    def located(self) -> Located | None:
        return locate(self.estimator, self.X)

    @property
    def model(self) -> Model | None:
        return self.located.transformer._model if self.located else None

    def require_model(self, caller: str) -> Model:
        if self.model is None:
            raise ValueError(
                f"{caller} needs a fitted OrthogonalFairTransformer, or a pipeline or search that "
                f"holds one; this {type(self.estimator).__name__} has none."
            )
        return self.model

    def require_cells(self, caller: str) -> Cells:
        output = self.require_model(caller).output
        if reason := self.why_no_cells():
            raise ValueError(reason)
        return cast(Cells, output)

    def why_no_cells(self) -> str | None:
        model = self.require_model("This")
        if model.reader.grouping is None:
            return (
                "This needs a fit with groups, but the transformer was given no sensitive "
                "attribute. Refit it with sensitive_columns= or sensitive_features=."
            )
        if not isinstance(model.output, Cells):
            return (
                f"This needs a finite set of cells, but output={model.output.name!r} is "
                'continuous. Use an OrthogonalFairTransformer with output="balanced".'
            )
        return None

    @cached_property
    def sample(self) -> Sample:
        """The rows, read in the order that `fit` reads them, so that faults read the same."""
        sample = read_sample(
            self.table, self.given, self._target_type, self.grouping.read(self.attribute)
        )
        if self.located is None:
            return sample
        return sample.with_features(self.located.transformer._model.reader.features(self.located.X))

    def validate(self) -> None:
        """Require several groups, and that a target varies."""
        for target in self.sample.targets:
            target.require_variation()
        _ = self.groups, self.has_training_rows

    @property
    def features(self) -> Features:
        """The rows as the transformer encodes them."""
        return self.sample.features

    @property
    def target(self) -> Target:
        return self.sample.target

    @cached_property
    def cells(self) -> np.ndarray:
        return self.require_model("This").cells(self.features, self._told_groups)

    @cached_property
    def code(self) -> np.ndarray:
        """What the transformer emits."""
        model = self.require_model("This")
        if isinstance(model.output, Cells):
            return model.output.points[self.cells]
        return model.transform(self.features, self._told_groups)

    @cached_property
    def has_training_rows(self) -> bool:
        if self.model is None:
            return False
        sketch = self.model.provenance.sketch
        return sketch.recognises(sketch.probe(self.sample.hashes))

    @cached_property
    def _told_groups(self) -> Groups | None:
        return self.require_model("This").told_groups(self.features, self.told)

    @property
    def _target_type(self) -> str:
        kind = self.model.reader.target_type if self.model else "auto"
        predicts = hasattr(self.estimator, "predict")
        if predicts and is_regressor(self.estimator):
            return "continuous"
        return (
            "multiclass"
            if kind == "binary" or (predicts and is_classifier(self.estimator))
            else kind
        )

    @cached_property
    def grouping(self) -> Grouping:
        """How to cut the attribute into groups: as in fit, if it is the fitted one."""
        fitted = self.model.reader.grouping if self.model else None
        if fitted and isinstance(self.sensitive_bins, str):
            binned_column = self.sensitive_features is None and any(fitted.edges)
            if fitted.fits(self.attribute) or binned_column:
                return fitted
        own = read_groups(self.attribute, self.sensitive_bins).grouping
        if fitted and own.edges == fitted.edges and fitted.fits(self.attribute):
            return fitted
        return own

    @cached_property
    def groups(self) -> Groups:
        groups = cast(Groups, self.sample.groups)
        groups.require_several()
        groups.warn_of_missing()
        return groups

    @property
    def has_fitted_groups(self) -> bool:
        return self.model is not None and self.grouping is self.model.reader.grouping

    @property
    def constraint(self) -> str:
        return self.model.provenance.constraint if self.model else "demographic_parity"

    def strata(self, constraint: str | None = None, pos_label: Any = None) -> Strata:
        constraint = constraint or self.constraint
        if pos_label is None and self.model:
            pos_label = self.model.provenance.pos_label
        target = None if self.y is None else self.target
        return stratify(constraint, len(self.table), target, pos_label)

    @property
    def told(self) -> Any:
        """The attribute to hand to `transform`, if it reads groups and no column holds them."""
        model = self.model
        if (
            not (model and model.reader.grouping and model.reads_groups)
            or model.reader.sensitive_positions
        ):
            return None
        if not model.reader.grouping.fits(self.attribute):
            raise ValueError(
                f"With group_aware=True the model reads the attribute it was fitted on "
                f"({listing(model.reader.grouping.columns)}), but sensitive_features looks like "
                f"another ({listing(self.attribute.labels)}). Pass the fitted one; to measure "
                "another, name the fitted one with sensitive_columns=."
            )
        return self.sensitive_features

    def representation(self) -> Table:
        """Return all that later steps get to see, including whatever bypasses the transformer."""
        return read_loosely(self._later_input(), "X")

    def _later_input(self) -> Any:
        if self.located is None:
            return final_input(self.estimator, self.X)
        if self.located.union is not None:
            union, X = self.located.union
            return union.transform(X, **self._routed())
        if self.located.bypassed_by:  # in an unknown way, so assume the worst
            return self.X
        return self.code

    def predictions(self, method: str = "predict") -> np.ndarray:
        """Return the estimator's decisions, or its scores by another of its methods."""
        if method not in self._answers:
            self._answers[method] = self._ask(method)
        return self._answers[method]

    def _ask(self, method: str) -> np.ndarray:
        if not hasattr(self.estimator, method):
            raise ValueError(
                f"This {type(self.estimator).__name__} makes no predictions. Pass a fitted "
                "classifier or regressor, such as a pipeline that ends in one."
            )
        # A search's own predict would not pass the attribute on.
        predictor = unwrap_search(self.estimator)
        options = self._routed()
        if takes(predictor, "sensitive_features", method):  # as fairlearn's ThresholdOptimizer does
            options["sensitive_features"] = self.attribute_argument
        if takes(predictor, "random_state", method):
            options["random_state"] = 0
        return np.asarray(getattr(predictor, method)(self.X, **options))

    def matched_predictions(self, target: Target | None = None) -> np.ndarray:
        """Return the predictions as class codes of y, or as numbers."""
        target, predictions = target or self.target, self.predictions()
        matched = target.match(predictions)
        if target.labels and (matched < 0).any():
            # y may lack a rare class; but if it also has unknown ones, the labels do not match.
            classes = getattr(self.estimator, "classes_", pd.unique(predictions.ravel()))
            if not set(map(key_of, target.labels)) <= set(map(key_of, classes)):
                raise ValueError(
                    f"The model predicts {listing(classes)}, but y holds {listing(target.labels)}. "
                    "Pass y with the labels that the model was fitted on."
                )
        return matched

    @property
    def attribute_argument(self) -> Any:
        """The attribute as `sensitive_features=` takes it, wherever it came from."""
        given = self.sensitive_features
        return pd.concat(self.attribute.columns, axis=1) if given is None else given

    def _routed(self) -> dict[str, Any]:
        routing = get_config()["enable_metadata_routing"]
        return {"sensitive_features": self.told} if routing and self.told is not None else {}

    @cached_property
    def attribute(self) -> Attribute:
        if self.sensitive_features is not None:
            return Attribute.from_argument(self.sensitive_features, self.table)
        if self.located and self.model:
            named = self.model.reader.named_attribute(read_table(self.located.X))
            if named is not None:
                return named
        raise ValueError(
            "The sensitive attribute did not reach this measure. Either keep it as a column of X "
            'and name it with OrthogonalFairTransformer(sensitive_columns="sex"), or pass '
            'sensitive_features=X["sex"], '
            "which in a search or cross-validation needs "
            "sklearn.set_config(enable_metadata_routing=True). A fit parameter such as "
            "fair__sensitive_features=s never reaches a scorer."
        )
