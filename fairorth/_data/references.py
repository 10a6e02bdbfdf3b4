"""Which groups get an impact ratio, and against whom. An audit and a proof read both alike."""

import re
import unicodedata
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fairorth._data.levels import combine, display_order, key_of
from fairorth._data.partition import Factor, Groups
from fairorth._utils.findings import note
from fairorth._utils.messages import listing
from fairorth.exceptions import InputWarning

# Both are matched against the words of a label, in lower case and without punctuation.
_UNKNOWN = re.compile(
    r"^(|null|nan|n a|blank|empty|unk|dk|missing( data| values?)?|refus(ed|al)|withheld)$"
    r"|\b(unknown|declined?|refused to|un(disclosed|specified|reported|available|recorded)"
    r"|(prefer(s|red)?|rather|choo?ses?) not|(not|don t) (wish|want|know)"
    r"|no (answer|response|data|information)"
    r"|not (known|stated|specified|disclosed|provided|reported|available|applicable|recorded|given"
    r"|answered|collected|declared))\b"
)
_PERHAPS_UNKNOWN = re.compile(
    r"^(u|ns|nr|nd|tbd|n d|opt(ed)? out)$"
    r"|\b(missing|invalid|unsure|un(defined|determined|identified|assigned)|not (sure|set|asked))\b"
)
_CODES_FOR_UNKNOWN = (-99, -9, -1, 99, 999, 9999)


def means_unknown(label: Any) -> bool:
    """Tell whether a label says that the group is not known. "Other or unknown" is a group."""
    words = _words(label)
    is_symbol = not words and str(label).strip("-–—_.?*()[] ") != ""
    return bool(_UNKNOWN.search(words)) and "other" not in words.split() and not is_symbol


def _looks_unknown(label: Any, n_labels: int) -> bool:
    if isinstance(label, Real):
        return n_labels > 2 and label in _CODES_FOR_UNKNOWN
    words = _words(label)
    return bool(words and (_UNKNOWN.search(words) or _PERHAPS_UNKNOWN.search(words)))


def _words(label: Any) -> str:
    return " ".join(re.findall(r"[^\W_]+", str(label).casefold()))


def compared_factors(
    groups: Groups,
    *,
    intersections: bool = True,
    reference_group: Any = None,
    group_names: Mapping[Any, Any] | None = None,
) -> list[Factor]:
    """Return each attribute, and last their intersections, with groups in the order for display.

    A label such as "Declined to answer" counts as missing, unless it is the named reference.
    """
    columns = groups.grouping.columns
    names = [column if isinstance(column, str) else f"attribute {column}" for column in columns]
    if len(columns) == 1 and not isinstance(columns[0], str):
        names = ["attribute"]
    named = reference_group.values() if isinstance(reference_group, Mapping) else [reference_group]
    wishes = _names_by_attribute(group_names or {}, groups)
    factors = []
    for name, part, new_names in zip(names, groups.parts, wishes, strict=True):
        labels = [new_names.get(key_of(label), label) for label in part.labels]
        unknown = _unknown_among(labels, name, set(map(key_of, named)))
        _note_of_twins(labels, name)
        codes = np.where(np.isin(part.codes, unknown), -1, part.codes)
        factors.append(_for_display([name], codes, labels))
    return [*factors, crossed(factors)] if intersections and len(factors) > 1 else factors


def crossed(factors: list[Factor]) -> Factor:
    """Return the intersections of several factors, for the rows that have a group in each."""
    joint = combine([factor.codes for factor in factors], len(factors[0].codes))
    first_rows = pd.Series(joint).drop_duplicates().sort_values().index
    known = np.logical_and.reduce([factor.codes >= 0 for factor in factors])
    labels = [" & ".join(str(f.labels[f.codes[row]]) for f in factors) for row in first_rows]
    columns = [column for factor in factors for column in factor.columns]
    return _for_display(columns, np.where(known, joint, -1), labels)


def _for_display(columns: list[Any], codes: np.ndarray, labels: list[Any]) -> Factor:
    """Sort the groups that have rows, and merge those that were given one name."""
    present = np.bincount(codes + 1, minlength=len(labels) + 1)[1:] > 0
    recode, shown = np.full(len(labels) + 1, -1), dict[Any, int]()
    for code in display_order(labels):
        if present[code]:
            recode[code] = shown.setdefault(labels[code], len(shown))
    return Factor(columns, recode[codes], list(shown))


def _unknown_among(labels: list[Any], name: str, kept: set[str | None]) -> list[int]:
    """Return the codes of the labels that mean "unknown", and warn of those that may."""
    codes = [code for code, label in enumerate(labels) if key_of(label) not in kept - {None}]
    unknown = [code for code in codes if means_unknown(labels[code])]
    if len(labels) - len(unknown) < 2:  # whether it was disclosed is then the attribute itself
        unknown = []
    if unknown:
        note(
            f"In {name}, {listing(labels[code] for code in unknown)} was taken to mean that the "
            "group is unknown. Those rows are counted, and kept out of the ratios. If they are a "
            "group, give it another name.",
            InputWarning,
        )
    doubtful = [c for c in codes if c not in unknown and _looks_unknown(labels[c], len(labels))]
    if doubtful:
        note(
            f"In {name}, {listing(labels[code] for code in doubtful)} was read as a group, so "
            "others may be compared with it. If it means that the group is unknown, replace it "
            "with a missing value.",
            InputWarning,
        )
    return unknown


def _note_of_twins(labels: list[Any], name: str) -> None:
    """Warn of labels such as "Male" and "Male.", which split a group and may set its bar."""
    spellings: dict[str, set[str]] = {}
    for label in labels:
        if isinstance(label, str):
            bare = re.sub(r"[\s*_]|\.$", "", unicodedata.normalize("NFKC", label).casefold())
            spellings.setdefault(bare, set()).add(label)
    twins = sorted(label for same in spellings.values() if len(same) > 1 for label in same)
    if twins:
        note(
            f"In {name}, {listing(twins)} look alike, but were read as different groups. If they "
            "are one, spell them alike or give them one name with group_names=.",
            InputWarning,
        )


def _names_by_attribute(group_names: Mapping[Any, Any], groups: Groups) -> list[dict[Any, Any]]:
    """Return, for each attribute, the new name of each label's key."""
    columns = groups.grouping.columns
    is_nested = all(isinstance(names, Mapping) for names in group_names.values())
    nested = group_names if is_nested else {columns[0]: group_names}
    if not set(nested) <= set(columns) or (not is_nested and len(columns) > 1):
        raise ValueError(
            f"group_names has the keys {listing(group_names)}, but the attributes are "
            f"{listing(columns)}. Pass a dict from attribute to a dict from label to name."
        )
    found = []
    for column, part in zip(columns, groups.parts, strict=True):
        names = {key_of(label): name for label, name in nested.get(column, {}).items()}
        if names and names.keys().isdisjoint(map(key_of, part.labels)):
            raise ValueError(
                f"group_names renames {listing(nested[column])}, but the groups are "
                f"{listing(part.labels)}. Use those as keys."
            )
        found.append(names)
    return found


def left_out(totals: np.ndarray, min_share: float, named: int | None) -> np.ndarray:
    """Mark the groups under `min_share` of those whose group is known, but for the reference."""
    shares = (totals.clip(0) / max(totals.sum(), 1e-300)).round(12)
    return (shares < min_share) & (np.arange(len(totals)) != named)


def find_references(reference_group: Any, factors: list[Factor]) -> dict[Any, int]:
    """Return the code of the named group, by the name of each factor that has one.

    The named groups of all attributes together name an intersection too.
    """
    if reference_group is None:
        return {}
    codes = {f.name: {key_of(label): code for code, label in enumerate(f.labels)} for f in factors}
    if not isinstance(reference_group, Mapping):
        holders = [name for name in codes if key_of(reference_group) in codes[name]]
        if len(holders) > 1:
            raise ValueError(
                f"reference_group={reference_group!r} is a group of {listing(holders)}. Pass a "
                "dict from attribute to group."
            )
        reference_group = dict.fromkeys(holders or [""], reference_group)
    found = {}
    for name, label in reference_group.items():
        if key_of(label) not in codes.get(name, {}):
            choices = (f"{factor.name!r} has {listing(factor.labels)}" for factor in factors)
            raise ValueError(
                f"reference_group names {label!r}{f' of {name!r}' if name else ''}, which these "
                f"rows lack. Pass a group, or a dict from attribute to group: {'; '.join(choices)}."
            )
        found[name] = codes[name][key_of(label)]
    *alone, last = factors
    if len(last.columns) > 1 and all(factor.name in found for factor in alone):
        joint = key_of(" & ".join(str(factor.labels[found[factor.name]]) for factor in alone))
        if joint in codes[last.name]:
            found.setdefault(last.name, codes[last.name][joint])
    return found
