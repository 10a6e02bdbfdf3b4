"""What is seen of an estimator on some rows. Every measure works from this alone."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import is_classifier, is_regressor

from fairorth._grouped import Strata, stratify
from fairorth._input.features import Features
from fairorth._input.groups import Attribute, Groups
from fairorth._input.sample import Given, Sample, read_sample
from fairorth._input.table import Table, read_aligned, read_loosely, read_table
from fairorth._input.target import Target
from fairorth._input.weights import read_weights
from fairorth._inspect.attribution import Attribution
from fairorth._inspect.locate import Located, final_input, holds, locate, takes, unwrap_search
from fairorth._messages import listing, warn
from fairorth._model import Model
from fairorth.exceptions import FairnessWarning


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
            vars(self).update(self.given.without_weightless_rows(self._read_table())._asdict())

    def of(self, variant: Any) -> "Observations":
        """Observe a variant of the estimator that reads the rows as this one does."""
        other = replace(self, estimator=variant)
        vars(other).update(sample=self.sample, groups=self.groups, features=self.features)
        return other

    # The estimator

    @cached_property
    def located(self) -> Located | None:
        return locate(self.estimator, self.X)

    @property
    def model(self) -> Model | None:
        return self.located.transformer._model if self.located else None

    @property
    def output(self) -> str:
        return self.require_model("This").output.name

    def require_located(self, caller: str) -> Located:
        if self.located is None:
            raise ValueError(
                f"{caller} needs a fitted OrthogonalFairTransformer or FairScoreTransformer, or a "
                f"pipeline or search that holds one; this {type(self.estimator).__name__} has none."
            )
        return self.located

    def require_model(self, caller: str) -> Model:
        return self.require_located(caller).transformer._model

    def require_output(self, caller: str, *names: str) -> Any:
        """Return the output, if it is one of these and was fitted with groups."""
        output = self.require_model(caller).output
        if reason := self.why_no_groups():
            raise ValueError(reason)
        if output.name not in names:
            wanted = " or ".join(f'output="{name}"' for name in names)
            raise ValueError(
                f"{caller} needs {wanted}, but output={output.name!r} is continuous. Refit with it."
            )
        return output

    def why_no_groups(self) -> str | None:
        if self.require_model("This").reader.grouping is not None:
            return None
        return (
            "This needs a fit with groups, but the transformer was given no sensitive attribute. "
            "Refit it with sensitive_columns= or sensitive_features=."
        )

    # The rows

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
    def sample(self) -> Sample:
        """The rows, read in the order that `fit` reads them, so that faults read the same."""
        groups, given = self.attribution.groups, self.given._replace(person_ids=None)
        ids = self.person_hashes
        sample = read_sample(self.table, given, self._target_type, groups, person_hashes=ids)
        return sample.with_features(self.features) if self.located else sample

    def validate(self) -> None:
        """Require several groups, and that a target varies."""
        for target in self.sample.targets:
            target.require_variation()
        _ = self.groups, self.has_training_rows

    @cached_property
    def features(self) -> Features:
        """The rows as the transformer encodes them."""
        return self.require_model("This").reader.features(self.require_located("This").X)

    @property
    def target(self) -> Target:
        return self.sample.target

    @property
    def _target_type(self) -> Any:
        predicts = hasattr(self.estimator, "predict") and hasattr(
            self.estimator, "__sklearn_tags__"
        )
        if predicts and is_regressor(self.estimator):
            return "continuous"
        if predicts and is_classifier(self.estimator):
            return "multiclass"
        if self.model is None or self.y is None:
            return "auto"
        fitted = np.atleast_1d(self.model.reader.target_type or []).tolist()
        if len(fitted) != read_aligned(self.y, "y", self.table).n_columns:
            return "auto"  # a code serves other targets too
        return ["multiclass" if kind == "binary" else kind for kind in fitted]

    @cached_property
    def person_hashes(self) -> np.ndarray | None:
        """Whose rows these are, by `person_ids` or by the transformer's `person_column`."""
        named = None
        if self.model and self.located:
            named = self.model.reader.person_hashes(self.features.table)
        ids = Given(self.X, person_ids=self.person_ids)
        return read_sample(self.table, ids, "auto", None, person_hashes=named).person_hashes

    @property
    def has_training_persons(self) -> bool:
        seen, ids = self.model and self.model.provenance.persons, self.person_hashes
        return seen is not None and ids is not None and bool(np.isin(ids, cast(Any, seen)).any())

    @cached_property
    def has_training_rows(self) -> bool:
        """Whether `fit` saw some of these rows, or other rows of the same people."""
        if self.model is None:
            return False
        sketch = self.model.provenance.sketch
        rows = sketch.probe(self.sample.distinct_hashes)
        return self.has_training_persons or sketch.recognises(rows)

    # The groups

    @cached_property
    def attribution(self) -> Attribution:
        weights = read_weights(self.sample_weight, self.table)
        options = self.sensitive_bins, self.intersections, weights
        return Attribution(self.table, self.located, self.sensitive_features, *options)

    @property
    def attribute(self) -> Attribute:
        return self.attribution.attribute

    @property
    def has_fitted_groups(self) -> bool:
        return self.attribution.has_fitted_groups

    @cached_property
    def groups(self) -> Groups:
        """The groups to judge. Every measure asks for them, so this is where pitfalls are named."""
        groups = cast(Groups, self.sample.groups)
        groups.require_several()
        groups.warn_of_missing()
        earlier = self.located.earlier if self.located else ()
        if samplers := [type(step).__name__ for step in earlier if hasattr(step, "fit_resample")]:
            warn(
                f"{listing(samplers)} resamples the rows before the transformer, which therefore "
                "balanced the groups of another population than the real one. Resample after the "
                "transformer, or give the classifier class_weight= instead.",
                FairnessWarning,
            )
        return groups

    @property
    def constraint(self) -> str:
        return self.model.provenance.constraint if self.model else "demographic_parity"

    def strata(self, constraint: str | None = None, pos_label: Any = None) -> Strata:
        constraint = constraint or self.constraint
        if pos_label is None and self.model:
            pos_label = self.model.provenance.pos_label
        target = None if self.y is None or constraint == "demographic_parity" else self.target
        return stratify(constraint, len(self.table), target, pos_label)

    # What the estimator makes of the rows

    @cached_property
    def cells(self) -> np.ndarray:
        return self.require_model("This").cells(self.features, self._told_groups)

    @cached_property
    def code(self) -> np.ndarray:
        """What the transformer emits."""
        model = self.require_model("This")
        if self.output == "balanced":
            return cast(Any, model.output).points[self.cells]
        return model.transform(self.features, self._told_groups)

    @cached_property
    def emitted(self) -> np.ndarray:
        """Each row's cell, its score, or the mean and standard deviation of its code."""
        if self.output == "balanced":
            return self.cells
        if self.output == "score":
            return self.code[:, 0]
        return np.stack(self.require_model("This").posterior(self.features), axis=1)

    @cached_property
    def _told_groups(self) -> Groups | None:
        return self.require_model("This").told_groups(self.features, self.told)

    @property
    def told(self) -> Any:
        """The attribute to hand to `transform`, if it reads groups and no column holds them."""
        model = self.model
        if (
            not (model and model.reader.grouping and model.reads_groups)
            or model.reader.sensitive_positions
        ):
            return None
        if not model.reader.grouping.fits(reached := self.attribution.reached):
            raise ValueError(
                f"With group_aware=True the model reads the attribute it was fitted on "
                f"({listing(model.reader.grouping.columns)}), but sensitive_features looks like "
                f"another ({listing(reached.labels)}). Pass the fitted one; to measure "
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

    @property
    def attribute_argument(self) -> Any:
        """The attribute as `sensitive_features=` takes it, wherever it came from."""
        given = self.sensitive_features
        return pd.concat(self.attribute.columns, axis=1) if given is None else given

    def _routed(self) -> dict[str, Any]:
        routing = get_config()["enable_metadata_routing"]
        return {"sensitive_features": self.told} if routing and self.told is not None else {}
