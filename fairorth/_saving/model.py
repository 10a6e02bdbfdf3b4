"""The schema of the whole model."""

from fairorth._model import Model, Provenance
from fairorth._saving.outputs import OUTPUT
from fairorth._saving.reading import READER, SKETCH
from fairorth._saving.schema import (
    ANYTHING,
    ARRAY,
    DICT,
    LIST,
    NUMBER,
    TEXT,
    WHOLE,
    ListOf,
    Maybe,
    Record,
)
from fairorth._saving.scoring import SCORING

MODEL = Record(
    Model,
    reader=READER,
    scoring=SCORING,
    output=OUTPUT,
    provenance=Record(
        Provenance,
        seed=WHOLE,
        n_rows=WHOLE,
        sketch=SKETCH,
        persons=Maybe(ARRAY),
        history=ListOf(DICT),
        constraint=TEXT,
        pos_label=ANYTHING,
        support=ListOf(LIST),
        heaviest=NUMBER,
    ),
)
