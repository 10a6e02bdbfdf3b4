"""Read a column as labels: classes, groups or categories."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fairorth._utils.messages import listing, note, plain
from fairorth.exceptions import InputWarning

# "NA" and "None" are not here: they can be a region or a religion.
MISSING_LABELS = frozenset({"", "?", "nan", "<na>", "nat", "n/a", "#n/a", "null"})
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
    r"^(u|na|none|ns|nr|nd|tbd|n d|opt(ed)? out)$"
    r"|\b(missing|invalid|unsure|un(defined|determined|identified|assigned)|not (sure|set|asked))\b"
)
_CODES_FOR_UNKNOWN = (-99, -9, -1, 99, 999, 9999)
_WHOLE_NUMBER = re.compile(r"0*(-?\d+)(\.0+)?")


@dataclass(frozen=True)
class Levels:
    """A column as codes into its distinct labels, most frequent first.

    That order survives renaming the labels, so a model does too.
    """

    codes: np.ndarray  # -1 where missing
    keys: list[str]  # what identifies each label
    labels: list[Any]  # each label's most frequent spelling
    merged: list[list[Any]]  # the spellings of each label that has several

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.keys))

    def report_merges(self, name: str) -> None:
        if self.merged:
            examples = listing((" = ".join(map(repr, same)) for same in self.merged), quote=False)
            note(
                f"In {name}, labels that differ only in case, spaces or padding were merged: "
                f"{examples}. Rename them if they are distinct.",
                InputWarning,
            )


def key_of(value: Any) -> str | None:
    """Return the text that identifies a label however it is stored, or None if it is missing."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, Real | Decimal | np.bool_):
        whole = float(value).is_integer()
        value = int(value) if whole else f"{float(value):.7g}"  # type: ignore[arg-type]
    text = unicodedata.normalize("NFC", str(value)).strip().casefold()
    if text in MISSING_LABELS:
        return None
    return {"true": "1", "false": "0"}.get(text, without_padding(text))


def without_padding(text: str) -> str:
    """Spell 1234, 01234 and 1234.0 alike, and leave other text as it is."""
    match = _WHOLE_NUMBER.fullmatch(text)
    return match[1] if match else text


def distinct(column: pd.Series, name: str) -> tuple[np.ndarray, list[Any]]:
    """Return codes (-1 for nulls) and the distinct values, in order of appearance."""
    try:
        codes, values = pd.factorize(column)
    except (TypeError, NotImplementedError) as error:
        found = next((v for v in column if not pd.api.types.is_scalar(v)), column.iloc[0])
        raise TypeError(
            f"{name} holds {found!r}, but each cell of the argument must be a string, a number "
            "or a date. Expand it into plain columns."
        ) from error
    return codes, [plain(value) for value in values.tolist()]


def read_levels(column: pd.Series, name: str) -> Levels:
    """Find the labels in a column, merging spellings of the same one."""
    codes, values = distinct(column, name)
    counts = np.bincount(codes[codes >= 0], minlength=len(values)).tolist()
    spellings: dict[str, list[int]] = defaultdict(list)
    for code, value in enumerate(values):
        key = key_of(value)
        if key is not None:
            spellings[key].append(code)
    keys = sorted(spellings, key=lambda key: -sum(counts[code] for code in spellings[key]))
    recode = np.full(len(values) + 1, -1)
    labels, merged = [], []
    for level, key in enumerate(keys):
        same = spellings[key]
        recode[same] = level
        label = values[max(same, key=counts.__getitem__)]
        labels.append(_storable(label))
        if len(same) > 1:
            merged.append([values[code] for code in same])
    return Levels(recode[codes], keys, labels, merged)


def renamed(part: Levels, new_names: Mapping[Any, Any], name: str) -> Levels:
    """Give labels their `new_names`. Those that get the same one are merged."""
    if not new_names:
        return part
    by_key = {key_of(label): new for label, new in new_names.items()}
    if by_key.keys().isdisjoint(map(key_of, part.labels)):
        raise ValueError(
            f"group_names renames {listing(new_names)}, but the groups are "
            f"{listing(part.labels)}. Use those as keys."
        )
    labels = [by_key.get(key_of(label), label) for label in part.labels]
    return read_levels(pd.Series([*labels, None], dtype=object).take(part.codes), name)


def combine(columns: list[np.ndarray], n_rows: int) -> np.ndarray:
    """Number the combinations of values from 0, in order of appearance."""
    codes = np.zeros(n_rows, dtype=np.int64)
    for column in columns:
        codes = pd.factorize(codes * (n_rows + 1) + pd.factorize(column)[0] + 1)[0]
    return codes


def refuse_missing(missing: np.ndarray, problem: str, advice: str) -> None:
    if missing.any():
        raise ValueError(
            f"{problem} {missing.sum():,} rows, first at position {missing.argmax()}. {advice}"
        )


def match_levels(column: pd.Series, name: str, keys: dict[str | None, int]) -> np.ndarray:
    """Return each cell's entry in `keys`, where None stands for missing, or -1 if it has none."""
    codes, values = distinct(column, name)
    # Models saved in format 1 know bytes that are not UTF-8 only by the replacement character.
    lossy = (v.decode(errors="replace") if isinstance(v, bytes) else None for v in values)
    found = [
        keys.get(key_of(value), keys.get(key_of(text), -1) if text else -1)
        for value, text in zip(values, lossy, strict=True)
    ]
    return np.array([*found, keys.get(None, -1)])[codes]


def display_order(labels: list[Any]) -> list[int]:
    """Return the order that sorts labels: numbers by value, then the rest as text."""
    keys = [(False, label) if isinstance(label, Real) else (True, str(label)) for label in labels]
    return sorted(range(len(labels)), key=keys.__getitem__)


def _storable(label: Any) -> Any:
    if isinstance(label, bytes):
        label = label.decode(errors="backslashreplace")
    if isinstance(label, float) and label.is_integer():
        return int(label)  # a single gap turns a column of whole numbers into floats
    return label if isinstance(label, int | float) else str(label).strip()


def means_unknown(label: Any) -> bool:
    """Tell whether a label says that the group is not known. "Other or unknown" is a group."""
    words = _words(label)
    is_symbol = not words and str(label).strip("-–—_.?*()[] ") != ""
    return bool(_UNKNOWN.search(words)) and "other" not in words.split() and not is_symbol


def without_unknown(levels: dict[str, Any], known: dict[str, Any], name: str) -> dict[str, Any]:
    """Leave out the new labels that say that the group is not known, such as "Declined"."""
    unknown = [key for key in levels if key not in known and means_unknown(levels[key])]
    if len(levels) - len(unknown) < 2:  # whether it was disclosed is then the attribute itself
        return levels
    if unknown:
        note(
            f"In {name}, {listing(levels[key] for key in unknown)} was taken to mean that the "
            "group is unknown. Those rows count for no group. If they are one, give it another "
            "name.",
            InputWarning,
        )
    return {key: label for key, label in levels.items() if key not in unknown}


def note_doubtful_labels(labels: list[Any], name: str) -> None:
    """Name the groups that may be none, and those that may be one."""
    doubtful = [label for label in labels if _may_mean_unknown(label, len(labels))]
    if doubtful:
        note(
            f"In {name}, {listing(doubtful)} was read as a group, so others may be compared with "
            "it. If it means that the group is unknown, replace it with a missing value.",
            InputWarning,
        )
    # Labels such as "Male" and "Male." split a group, and one part may then set the other's bar.
    texts = [label for label in labels if isinstance(label, str)]
    bare = [re.sub(r"[\s*_]|\.$", "", unicodedata.normalize("NFKC", t).casefold()) for t in texts]
    twins = sorted(compress(texts, pd.Index(bare).duplicated(keep=False)))
    if twins:
        note(
            f"In {name}, {listing(twins)} look alike, but were read as different groups. If they "
            "are one, spell them alike.",
            InputWarning,
        )


def _may_mean_unknown(label: Any, n_labels: int) -> bool:
    if isinstance(label, Real):
        return n_labels > 2 and label in _CODES_FOR_UNKNOWN
    words = _words(label)
    return bool(words and (_UNKNOWN.search(words) or _PERHAPS_UNKNOWN.search(words)))


def _words(label: Any) -> str:
    return " ".join(re.findall(r"[^\W_]+", str(label).casefold()))
