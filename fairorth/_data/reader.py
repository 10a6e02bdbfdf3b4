"""Decide from the rows of a fit how a table is read, and read later rows in the same way."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from fairorth._data.arrays import ArrayEncoding, fit_array_encoding
from fairorth._data.columns import declared_categorical
from fairorth._data.dummies import find_siblings
from fairorth._data.encoding import TableEncoding, fit_encoding
from fairorth._data.features import Features
from fairorth._data.fingerprints import hash_ids
from fairorth._data.levels import combine, read_levels
from fairorth._data.partition import Groups, Partition
from fairorth._data.proxies import note_of_proxies
from fairorth._data.sample import Given, Sample, read_rows, read_sample
from fairorth._data.table import Columns, Table, read_table
from fairorth._data.target import Target, target_names
from fairorth._utils.messages import listing, note
from fairorth._utils.parameters import Settings
from fairorth.exceptions import FairnessWarning


@dataclass(frozen=True)
class Reader:
    """How the columns, the target and the attribute are read."""

    encoding: TableEncoding | ArrayEncoding
    sensitive_positions: list[int]
    grouping: Partition | None
    classes: list[list[Any] | None]  # per column of y; None for a quantity
    settings: dict[str, str]  # those that cannot change in the course of a stream
    control_positions: list[int]
    stratification: Partition | None

    @property
    def target_type(self) -> Any:
        """The kind of target: a list if y had several columns, and None if there was no y."""
        kinds = [Target(np.empty(0), labels).kind for labels in self.classes]
        return kinds[0] if len(kinds) == 1 else kinds or None

    def features(self, X: Any, owner: str = "the transformer") -> Features:
        table, encoding = read_table(X), self.encoding
        if isinstance(encoding, ArrayEncoding):
            encoding = encoding.suited_to(table)
        located = encoding.layout.locate(table, owner)
        encoding.inspect(table, located)
        return Features(encoding, table, located)

    def named_attribute(self, table: Table) -> Columns | None:
        """Return the columns that `sensitive_columns` named in fit, if `table` can hold them."""
        layout, positions = self.encoding.layout, self.sensitive_positions
        if not positions:
            return None
        if layout.labels is not None and table.labels is not None:
            names = [layout.labels[position] for position in positions]
            if all(isinstance(name, str) for name in names):
                return Columns.of(table, table.find(names, "sensitive_columns"))
            if all(name in table.labels for name in names):
                return Columns.of(table, [table.labels.index(name) for name in names])
        if table.n_columns == layout.n_columns:
            return Columns.of(table, positions)
        return None

    def person_hashes(self, table: Table) -> np.ndarray | None:
        """Hash the ids in the columns that `person_column` named in fit, if `table` has them."""
        layout = self.encoding.layout
        positions = layout.positions("person")
        if len(positions) == 0:
            return None
        located = layout.locate(table, "the transformer")[positions]
        return hash_ids(table, located.tolist()) if (located >= 0).all() else None

    def named_controls(self, table: Table) -> Columns | None:
        """Return the columns that `control_columns` named in fit, or None if it named none."""
        if self.stratification is None or not self.control_positions:
            return None
        located = self.encoding.layout.locate(table, "the transformer")[self.control_positions]
        if (located < 0).any():
            names = listing(self.stratification.columns)
            raise ValueError(f"X lacks some of the control_columns, {names}. Keep them.")
        return Columns.of(table, located.tolist())

    def known_strata(self, table: Table, control_features: Any) -> np.ndarray | None:
        """Return each row's stratum of the controls, or -1 for one that fit did not see."""
        if self.stratification is None:
            return None
        columns = self.named_controls(table)
        if columns is None and control_features is None:
            note(
                "fit was given control_features=, but these rows come without. They all get the "
                "average adjustment, which keeps only the pooled balance. Pass control_features= "
                "here too, or keep the controls in X and name them with control_columns=.",
                FairnessWarning,
            )
            return np.full(len(table), -1)
        columns = columns or Columns.passed(control_features, "control_features", table)
        strata = self.stratification.read(columns).codes
        return np.where(strata < len(self.stratification.keys), strata, -1)

    def told_groups(self, table: Table, sensitive_features: Any) -> Groups:
        """Return the fitted group of each row, for a model that reads it at transform."""
        attribute: Columns | None
        if sensitive_features is not None:
            attribute = Columns.passed(sensitive_features, "sensitive_features", table)
        else:
            try:
                attribute = self.named_attribute(table)
            except ValueError as error:
                message = f"group_aware=True reads the group at transform. {error}"
                raise ValueError(message) from None
        if attribute is None or self.grouping is None:
            raise ValueError(
                "group_aware=True reads the group at transform, and it is missing. Name its column "
                "with sensitive_columns= and keep it in X, or pass sensitive_features= (in a "
                "pipeline, with sklearn.set_config(enable_metadata_routing=True)). scikit-learn's "
                "own scorers, such as scoring='accuracy', pass on only the column."
            )
        groups = self.grouping.read(attribute)
        names = attribute.ordered_like(self.grouping.sources).names
        columns = zip(self.grouping.members, self.grouping.levels, strict=True)
        for (own, fitted), levels in zip(columns, groups.partition.levels, strict=True):
            new = [*levels.values()][len(fitted) :]
            if new:
                raise ValueError(
                    f"{names[own[0]]} holds groups that fit did not see: {listing(new)}. Refit "
                    f"with them, or map them to {listing(fitted.values())}."
                )
        missing = (groups.codes < 0).sum()
        if missing:
            note(
                f"The group is missing in {missing:,} of {len(table):,} rows. Those are "
                "transformed from their other columns alone, which leaves much of the gap among "
                "them. If that is common, fit with group_aware=False.",
                FairnessWarning,
            )
        return groups

    def read_chunk(self, given: Given, n_before: int) -> tuple["Reader", Sample]:
        """Read more training rows; the new reader knows their classes and groups too."""
        table, given = read_rows(given)
        located = self.encoding.layout.locate(table, "OrthogonalFairTransformer")
        encoding = self.encoding.after_chunk(table, located, len(table) / (len(table) + n_before))
        has_columns = (located[self.sensitive_positions] >= 0).all()
        named = self.named_attribute(table) if has_columns else None
        attribute = _either(named, given.sensitive_features, "sensitive", table)
        require_as_earlier("a sensitive attribute", attribute, self.grouping)
        require_as_earlier("a target y", given.y, self.classes or None)
        fitted, names = self.settings.get("y"), target_names(given.y, table)
        if fitted and names and names != fitted:
            raise ValueError(f"y has the columns {names}, but the earlier rows had {fitted}.")
        kinds = ["continuous" if known is None else "multiclass" for known in self.classes]
        sample = read_sample(
            table,
            given._replace(sensitive_features=attribute),
            target_type=kinds,
            grouping=self.grouping,
            person_hashes=self.person_hashes(table),
        )
        sample = replace(sample, targets=list(map(self._after, sample.targets, self.classes)))
        grouping = sample.groups.partition if sample.groups else None
        classes = [target.labels for target in sample.targets]
        reader = replace(self, encoding=encoding, grouping=grouping, classes=classes)
        return reader, sample.with_features(Features(encoding, table, located).encoded())

    def require_same(self, settings: Settings) -> None:
        for name, value in settings.fixed_in_a_stream().items():
            if value != self.settings[name]:
                raise ValueError(
                    f"{name} is now {value}, but the earlier rows were read with "
                    f"{self.settings[name]}. Set it back, or start anew with a clone."
                )

    def _after(self, target: Target, known: list[Any] | None) -> Target:
        """Number a chunk's classes after the known ones, unless the new ones look like a fault."""
        if known is None:
            return target
        target = target.after(known)
        declared, classes = self.settings["target_type"], target.labels or []
        if declared != "'multiclass'":
            target.refuse_minus_one()
        new = classes[len(known) :]
        fractions = any(isinstance(label, float) and label % 1 for label in new)
        if len(classes) > 2 and (declared == "'binary'" or (declared == "'auto'" and fractions)):
            raise ValueError(
                f"y was read as {self.target_type} from the first rows, but this chunk adds "
                f"{listing(new, most=5)}. Correct the labels, or start anew with target_type set "
                'to "continuous" or "multiclass".'
            )
        return target


def fit_reader(given: Given, settings: Settings, *, whole: bool = True) -> tuple[Reader, Sample]:
    """Read all the rows of a fit, or, unless `whole`, a first chunk that need not vary."""
    table, given = read_rows(given)
    sensitive = _find(table, settings.sensitive_columns, "sensitive_columns", "sensitive_features")
    persons = sorted(_find(table, settings.person_column, "person_column", "person_ids"))
    controlled = _find(table, settings.control_columns, "control_columns", "control_features")
    roles = {
        "sensitive_columns": sensitive,
        "person_column": persons,
        "control_columns": controlled,
    }
    for first, second in combinations(roles, 2):
        both = [table.label(at) for at in roles[first] if at in roles[second]]
        if both:
            raise ValueError(f"{listing(both)} is in {first} and {second}. Choose one.")
    declared = declared_categorical(table, settings.categorical_features)
    if not controlled and given.control_features is not None:
        controlled = _places_in(table, given.control_features)
    attribute, controls = (Columns.of(table, at) if at else None for at in (sensitive, controlled))
    attribute = _either(attribute, given.sensitive_features, "sensitive", table)
    controls = _either(controls, given.control_features, "control", table)
    sample = read_sample(
        table,
        given._replace(sensitive_features=attribute, control_features=controls),
        target_type=settings.target_type,
        bins=settings.sensitive_bins,
        intersections=settings.intersections,
        person_hashes=hash_ids(table, persons) if persons else None,
    )
    for target in sample.targets if settings.target_type != "multiclass" else []:
        target.refuse_minus_one()
    groups = sample.groups
    if groups is None:
        note(
            "No sensitive attribute was given, so the output is NOT fair. Keep the attribute as a "
            'column of X, and name it in the constructor: sensitive_columns="sex". That also '
            "serves searches and scorers. Or pass fit(X, y, sensitive_features=s), which in a "
            "pipeline or a search needs sklearn.set_config(enable_metadata_routing=True).",
            FairnessWarning,
        )
    if whole:
        _require_variation(sample)
    siblings = []
    if attribute and groups and not (settings.group_aware or table.row_shape):
        siblings = find_siblings(
            table, attribute, groups.by_column, sensitive, persons + controlled
        )
    for_module = settings.encoder is not None
    encoding: TableEncoding | ArrayEncoding
    if for_module or table.row_shape:
        encoding = fit_array_encoding(
            table, sensitive, persons, siblings, groups, for_module=for_module
        )
    else:
        encoding = fit_encoding(
            table,
            sensitive=sensitive,
            persons=persons,
            siblings=siblings,
            declared=declared,
            groups=groups,
            outcomes=sample.outcomes,
            rows=sample.representative_rows(),
        )
    if encoding.width == 0:
        found = (f"{label!r} ({how})" for label, how in encoding.layout.to_dict().items())
        when = "" if whole else " They must vary in the first chunk, so begin with a large one."
        raise ValueError(
            f"X has {table.n_columns} feature(s) but none to learn from: "
            f"{listing(found, quote=False)}. Add columns that vary, besides the attribute.{when}"
        )
    sample = sample.with_features(Features(encoding, table, np.arange(table.n_columns)).cached())
    note_of_proxies(sample)
    reader = Reader(
        encoding,
        sensitive_positions=sensitive,
        grouping=groups.partition if groups else None,
        classes=[target.labels for target in sample.targets],
        settings=settings.fixed_in_a_stream() | {"y": target_names(given.y, table)},
        control_positions=controlled,
        stratification=sample.controls.partition if sample.controls else None,
    )
    return reader, sample


def require_as_earlier(argument: str, now: Any, earlier: Any) -> None:
    """Refuse a chunk that has an argument which the earlier rows lacked, or the reverse."""
    if (now is None) != (earlier is None):
        has, had = ("without", "with") if now is None else ("with", "without")
        raise ValueError(
            f"This chunk comes {has} {argument}, but the earlier rows came {had}. Pass the same "
            "with every chunk, or start anew with a clone."
        )


def _require_variation(sample: Sample) -> None:
    for target in sample.targets:
        target.require_variation()
    if sample.person_hashes is not None and len(sample.first_rows) < 2:
        raise ValueError("All rows belong to one person. Check person_column or person_ids.")
    if sample.groups:
        sample.groups.require_several()


def _find(table: Table, columns: Any, parameter: str, argument: str) -> list[int]:
    positions = [] if columns is None else table.find(columns, parameter)
    if table.row_shape and positions:
        raise ValueError(
            f"{parameter} cannot name a column of images, or of a mapping of arrays. Pass the "
            f"values to fit as {argument}=."
        )
    return positions


def _either(named: Columns | None, passed: Any, role: str, table: Table) -> Columns | None:
    """Return columns that were named in X or passed beside it. Both must split the rows alike."""
    if passed is None:
        return named
    passed = Columns.passed(passed, f"{role}_features", table)
    if named and not np.array_equal(_split_by(named), _split_by(passed)):
        raise ValueError(
            f"{role}_columns ({listing(named.labels)}) and {role}_features give different groups. "
            "Pass only one of them, with every column."
        )
    return named or passed


def _split_by(columns: Columns) -> np.ndarray:
    codes = [levels.codes for levels in map(read_levels, columns.values, columns.names)]
    return combine(codes, len(codes[0]))


def _places_in(table: Table, control_features: Any) -> list[int]:
    """Find passed controls among the columns of X, where `transform` can then read them."""
    passed, labels = Columns.passed(control_features, "control_features", table), table.labels or []
    if not all(isinstance(label, str) and label in labels for label in passed.labels):
        return []
    places = [labels.index(label) for label in passed.labels]
    return places if np.array_equal(_split_by(Columns.of(table, places)), _split_by(passed)) else []
