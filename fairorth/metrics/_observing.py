"""Read some rows as an estimator meets them. Every measure starts from `observe`.

A step before the transformer may change the attribute: an imputer fills it, an encoder recodes it,
a function merges its groups. The measures judge the groups as the caller gave them, so the column
is traced back to X: it is found by its name, and believed if its values agree.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from fairorth._balance.held_out import Told
from fairorth._data.bins import Edges
from fairorth._data.comparisons import GroupedRows, group_rows, note_of_revealing_controls, stratify
from fairorth._data.dask import chunks_of, delayed_partitions
from fairorth._data.features import Features
from fairorth._data.fingerprints import read_persons, row_hashes
from fairorth._data.levels import combine, key_of, read_levels
from fairorth._data.numbers import MAX_CODES, sniff
from fairorth._data.partition import MAX_GROUPS, Factor, Groups, Partition
from fairorth._data.sample import Given, Sample, read_rows, read_sample
from fairorth._data.table import Columns, Table, read_aligned, read_loosely, read_table
from fairorth._model.model import Model
from fairorth._utils.messages import listing, note, require
from fairorth.exceptions import FairnessWarning
from fairorth.metrics._locate import Located, kind_of, locate, names_of

NO_ATTRIBUTE = (
    'Set sensitive_columns="sex" on the transformer, or pass sensitive_features= (in a search, '
    "with sklearn.set_config(enable_metadata_routing=True)). The attribute did not reach this "
    "measure; a fit parameter such as fair__sensitive_features never does."
)
Originals = list[pd.Series | None]  # for each sensitive column, the one in X that it is named after


@dataclass(frozen=True)
class Observations:
    """An estimator, and the sample on which it is measured."""

    estimator: Any  # None if there are only the rows
    located: Located | None  # its fair transformer, if it holds one
    given: Given  # without the rows of weight 0
    sample: Sample
    attribute: Columns  # from which the sample's groups were read
    # The rows as fit would group them; None if it hid another attribute, or cut it elsewhere. They
    # are the sample's own groups, unless an earlier step changes the attribute.
    as_fitted: Groups | None
    doubts: list[str]  # how the earlier steps could mislead any measure
    emitted: np.ndarray | None  # by the transformer, if that is known already

    @property
    def model(self) -> Model | None:
        return self.located.model if self.located else None

    @property
    def groups(self) -> Groups:
        return cast(Groups, self.sample.groups)

    @property
    def is_fitted(self) -> bool:
        return self.as_fitted is not None

    @property
    def attribute_argument(self) -> Any:
        """The attribute as `sensitive_features=` takes it, wherever it came from."""
        if self.given.sensitive_features is not None:
            return self.given.sensitive_features
        return pd.concat(self.attribute.values, axis=1)

    @property
    def constraint(self) -> str:
        return self.model.provenance.constraint if self.model else "demographic_parity"

    @property
    def pos_label(self) -> Any:
        return self.model.provenance.pos_label if self.model else None

    def strata(self, constraint: str | None = None, pos_label: Any = None) -> Factor:
        """Return the classes within which a constraint, by default the fitted one, compares."""
        constraint = constraint or self.constraint
        pos_label = self.pos_label if pos_label is None else pos_label
        needs_y = self.sample.targets and constraint != "demographic_parity"
        target = self.sample.target if needs_y else None
        n_fitted = len(self.model.provenance.support) if self.model else 0
        if target and target.kind == "binary" and pos_label is None and n_fitted > 2:
            constraint = "equalized_odds"  # fit balanced every class, though these rows lack some
        return stratify(constraint, len(self.sample), target, pos_label)

    def grouped(self, constraint: str | None = None, pos_label: Any = None) -> list[GroupedRows]:
        """Return the rows of each factor within each of those classes, pooling the controls."""
        return group_rows(self.sample, self.strata(constraint, pos_label))

    @property
    def has_training_rows(self) -> bool:
        return self.model is not None and self.model.provenance.saw(self.sample)

    def require_varied_targets(self) -> None:
        for target in self.sample.targets:
            target.require_variation()


class Met(NamedTuple):
    """Rows as an estimator meets them, before their groups are read."""

    located: Located | None
    given: Given
    # Completed with the columns that the transformer names. X is a `Table`, the attribute and the
    # controls are `Columns`, and the persons are hashes.
    found: Given
    originals: Originals
    hashes: np.ndarray | None = None
    emitted: np.ndarray | None = None


def meet(estimator: Any, given: Given) -> Met:
    """Find the transformer, and the columns that say whose each row is. Any rows will do."""
    table, given = read_rows(given, read_loosely)  # a pipeline may begin with a list of texts
    if isinstance(given.X, Table):  # it keeps the name that messages give it
        given = given._replace(X=table.data)
    located, attribute, controls, persons = locate(estimator, given.X), None, None, None
    originals: Originals = []
    if given.sensitive_features is not None:
        attribute = Columns.passed(given.sensitive_features, "sensitive_features", table)
    if given.control_features is not None:
        controls = Columns.passed(given.control_features, "control_features", table)
    if located:
        reader, reached = located.model.reader, read_table(located.X)
        if attribute is None:
            attribute = reader.named_attribute(reached)
            if attribute and any(hasattr(step, "transform") for step in located.earlier):
                originals = find_originals(table, located, attribute)
        controls = controls or reader.named_controls(reached)
        persons = reader.person_hashes(reached)
    if attribute is None:
        raise ValueError(NO_ATTRIBUTE)
    persons = read_persons(given.person_ids, table, persons)
    found = Given(table, given.y, attribute, given.sample_weight, persons, controls)
    return Met(located, given, found, originals)


def meet_by_partition(estimator: Any, given: Given) -> Met:
    """Meet a Dask DataFrame on its workers, and ask there what the transformer emits.

    A few values per row are gathered. Counts would not do: a person's rows, or the copies of a row,
    can lie in different partitions. The `given` rows and the features that are kept are only the
    first chunk's, on which the estimator can be tried.
    """
    dask = require("dask", "dask")
    first = next((chunk for chunk in chunks_of(given) if not chunk.is_empty), None)
    if first is None:
        raise ValueError("sample_weight is zero in every row. Give some rows a positive weight.")
    shared, work = dask.delayed(estimator, traverse=False), dask.delayed(_on_partition)
    parts = dask.compute(*(work(shared, partition) for partition in delayed_partitions(given)))
    columns, originals, hashes, emitted = _join(parts)
    found = Given(Table(pd.DataFrame(index=range(len(hashes)))), *columns)
    return Met(locate(estimator, first.X), first, found, originals, hashes, emitted)


def observe(
    estimator: Any,
    given: Given,
    *,
    sensitive_bins: Any = "auto",
    intersections: bool | None = None,
    compares: bool = True,
    meet: Callable[[Any, Given], Met] = meet,
) -> Observations:
    """Read the rows. The attribute, persons, controls and intersections default to the fitted.

    Columns are cut as fit did, if they are the same and `sensitive_bins` allow it. A caller that
    `compares` no groups can do with a single one.
    """
    located, given, found, originals, hashes, emitted = meet(estimator, given)
    reached, fitted = found.sensitive_features, located.model.reader.grouping if located else None
    if intersections is None:
        intersections = fitted.intersections if fitted else True
    # A named column keeps its bins even if these rows do not span them.
    is_named = given.sensitive_features is None
    if fitted and (fitted.fits(reached) or (is_named and any(fitted.edges))):
        fitted = replace(fitted, intersections=intersections)
        reached = reached.ordered_like(fitted.sources)
    else:
        fitted = None
    edges: list[Edges] = fitted.edges if fitted else [None] * len(reached.labels)
    attribute, untraced = restore(reached, originals, edges)
    grouping = fitted if _leaves_open(sensitive_bins, found) else None
    if grouping and attribute is not reached:
        own = list(map(dict(zip(reached.names, edges, strict=True)).get, attribute.names))
        grouping = Partition(attribute.labels, own, intersections=intersections)
    strata = _fitted_strata(located, given, found) if isinstance(sensitive_bins, str) else None
    sample = read_sample(
        found.X,
        found._replace(sensitive_features=attribute, person_ids=None),
        target_type=_target_type(estimator, located, found),
        bins=sensitive_bins,
        intersections=intersections,
        grouping=grouping,
        stratification=strata,
        person_hashes=found.person_ids,
    )
    groups, as_fitted, doubts = cast(Groups, sample.groups), None, []
    if fitted and list(filter(None, groups.partition.edges)) == list(filter(None, edges)):
        as_fitted = groups if grouping is fitted else fitted.read(reached)
    if located:
        sample = sample.with_features(located.model.reader.features(located.X), hashes)
        doubts = _doubts(located, untraced)
    _refuse_minus_one(estimator, located, sample)
    if compares:
        groups.require_several()
        for doubt in doubts:
            note(doubt, FairnessWarning)
        note_of_revealing_controls(sample)
    return Observations(estimator, located, given, sample, attribute, as_fitted, doubts, emitted)


def told_of(model: Model, features: Features, given: Given) -> Told:
    """Return the groups and strata that the model reads, which need not be those judged."""
    for argument, fitted in read_beside_the_table(model).items():
        if getattr(given, argument) is None:
            continue
        passed = Columns.passed(getattr(given, argument), argument, features.table)
        # Strata may all be new, as next month's requisitions are, so their names are enough.
        if not (fitted.fits(passed) or (fitted.of_strata and passed.labels == fitted.sources)):
            raise ValueError(
                f"The model reads the column that it was fitted on ({listing(fitted.sources)}), "
                f"but {argument} looks like another ({listing(passed.labels)}). Pass the fitted "
                "one. To measure another, keep the fitted one in X and name it with "
                f"{argument.replace('features', 'columns')}=."
            )
    return model.told(features, given.sensitive_features, given.control_features)


def read_beside_the_table(model: Model) -> dict[str, Partition]:
    """Return the arguments that `transform` needs besides X, and how fit has read each."""
    reader, needed = model.reader, {}
    if reader.grouping and model.reads_groups and not reader.sensitive_positions:
        needed["sensitive_features"] = reader.grouping
    if reader.stratification and not reader.control_positions:
        needed["control_features"] = reader.stratification
    return needed


def _leaves_open(bins: Any, found: Given) -> bool:
    """Tell whether `sensitive_bins` is "auto", or speaks only of the controls."""
    if isinstance(bins, Mapping):
        controls = found.control_features.labels if found.control_features else []
        return set(bins) <= set(controls) - set(found.sensitive_features.labels)
    return isinstance(bins, str)


def _fitted_strata(located: Located | None, given: Given, found: Given) -> Partition | None:
    """Return how fit cut the controls, if these are its own and in its units."""
    if located is None or located.model.reader.stratification is None:
        return None
    reader, fitted = located.model.reader, located.model.reader.stratification
    if given.control_features is None or not reader.control_positions:
        return fitted
    is_named_alike = found.control_features.labels == fitted.sources
    return fitted if is_named_alike and not located.earlier else None


def _target_type(estimator: Any, located: Located | None, found: Given) -> Any:
    if kind_of(estimator):
        return "continuous" if kind_of(estimator) == "regressor" else "multiclass"
    if located is None or found.y is None:
        return "auto"
    fitted = np.atleast_1d(located.model.reader.target_type or []).tolist()
    if len(fitted) != read_aligned(found.y, "y", found.X).n_columns:
        return "auto"  # a code serves other targets too
    return ["multiclass" if kind == "binary" else kind for kind in fitted]


def _refuse_minus_one(estimator: Any, located: Located | None, sample: Sample) -> None:
    """A -1 in y may stand for a gap, if the estimator was fitted on other classes."""
    fitted = filter(None, located.model.reader.classes) if located else []
    classes = [c for own in (*getattr(estimator, "classes_", []), *fitted) for c in np.ravel(own)]
    if classes and "-1" not in map(key_of, classes):
        for target in sample.targets:
            target.refuse_minus_one()


def _doubts(located: Located, untraced: list[Any]) -> list[str]:
    doubts = []
    if untraced:
        doubts.append(
            f"The sensitive column {listing(untraced)} comes from an earlier step, and does not "
            "follow from a column of that name in X. The groups that the step makes are judged; if "
            "it merges groups or fills in missing ones, the real ones may be further apart. To "
            "choose, pass the groups as sensitive_features=."
        )
    samplers = [type(step).__name__ for step in located.earlier if hasattr(step, "fit_resample")]
    if samplers:
        doubts.append(
            f"{listing(samplers)} resamples the rows before the transformer, which therefore "
            "balanced the groups of another population than the real one. Resample after the "
            "transformer, or give the classifier class_weight= instead."
        )
    return doubts


def _on_partition(estimator: Any, given: Given) -> list[Any] | None:
    if given.is_empty:
        return None
    located, given, found, originals, *_ = meet(estimator, given)
    model = cast(Located, located).model
    features = model.reader.features(cast(Located, located).X)
    emitted = model.places(features, told_of(model, features, given))
    return [list(found[1:]), originals, row_hashes(features), emitted]


def _join(parts: Sequence[Any]) -> Any:
    parts = [part for part in parts if part is not None]
    if not parts:
        return None
    if isinstance(parts[0], list):
        return [_join(columns) for columns in zip(*parts, strict=True)]
    if isinstance(parts[0], Columns):
        return replace(parts[0], values=_join([part.values for part in parts]))
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return pd.concat(parts, ignore_index=True)


def find_originals(table: Table, located: Located, reached: Columns) -> Originals:
    """Look in X for the names of the columns that `reached` the transformer.

    A ColumnTransformer may have put a prefix before a name, and an encoder a label after it.
    """
    positions = {name: at for at, name in enumerate(names_of(table))}
    originals: Originals = []
    for label in reached.labels:
        name = label if isinstance(label, str) else dict(enumerate(located.names)).get(label, "")
        words = name.split("__")[-1].split("_")
        stems = [name, *("_".join(words[:end]) for end in range(len(words), 0, -1))]
        at = next((positions[stem] for stem in stems if stem in positions), None)
        originals.append(None if at is None else table.column(at).rename(table.label(at)))
    return originals


def restore(reached: Columns, originals: Originals, edges: list[Edges]) -> tuple[Columns, list]:
    """Return the attribute as the caller gave it, and the labels of what could not be traced.

    A quantity stays in the units of its fitted `edges`, and only loses the rows that were filled.
    """
    columns = [column.reset_index(drop=True) for column in reached.values]
    restored, untraced, is_changed = {}, [], False
    for at, original in enumerate(originals):
        column, label, name = columns[at], reached.labels[at], reached.names[at]
        if original is None or not _follows_from(column, original):
            untraced.append(label)
        elif not column.equals(original := original.reset_index(drop=True)):
            filled = _missing(original) & column.notna().to_numpy()
            if not edges[at] and _holds_groups(original):
                sources = [None if other is None else other.name for other in originals]
                parts = [c for c, of in zip(columns, sources, strict=True) if of == original.name]
                column, is_changed = _with_new_groups(original, parts, filled), True
                label, name = original.name, f"column {original.name!r} of X"
            elif filled.any():
                column, is_changed = column.mask(filled), True
        restored[name] = column, label, name  # several one-hot columns lead back to the same one
    if not is_changed:
        return reached, untraced
    return Columns(*map(list, zip(*restored.values(), strict=True))), untraced


def _follows_from(column: pd.Series, original: pd.Series) -> bool:
    try:
        known = ~_missing(original) & column.notna().to_numpy()
    except (TypeError, ValueError):  # cells such as lists, which only the earlier steps can read
        return False
    pairs = pd.DataFrame({"from": original.to_numpy()[known], "to": column.to_numpy()[known]})
    return pairs.drop_duplicates()["from"].is_unique


def _with_new_groups(original: pd.Series, parts: list[pd.Series], filled: np.ndarray) -> pd.Series:
    """Keep the groups that its `parts` have made of an original's missing values alone."""
    codes = combine([part.to_numpy() for part in parts], len(original))
    is_new = filled & ~np.isin(codes, codes[~filled])
    if not is_new.any():
        return original
    values = pd.concat(parts, axis=1)[is_new].astype(str).agg(", ".join, axis=1)
    return original.astype(object).mask(is_new, values + " (filled in)")


def _holds_groups(column: pd.Series) -> bool:
    most = {"category": MAX_GROUPS, "number": MAX_CODES}.get(sniff(column.astype(object), "X"), 0)
    return column.nunique() <= most


def _missing(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.isna().to_numpy()
    return read_levels(column, "X").codes < 0
