"""The schemas of the outputs, and of the whole model."""

from fairorth._model import Model, Provenance
from fairorth._output.beliefs import Beliefs, Recalibration
from fairorth._output.code import Code
from fairorth._output.codebook import Cells, Stage
from fairorth._saving.reading import READER, SKETCH
from fairorth._saving.schema import (
    ANYTHING,
    ARRAY,
    DICT,
    FLAG,
    LIST,
    NUMBER,
    TEXT,
    WHOLE,
    ListOf,
    Maybe,
    OneOf,
    Record,
)
from fairorth._saving.scoring import SCORING

_RECALIBRATION = Record(Recalibration, slope=NUMBER, coefficients=ARRAY)
_CELLS = Record(
    Cells,
    beliefs=Record(
        Beliefs,
        target=_RECALIBRATION,
        group=_RECALIBRATION,
        group_aware=FLAG,
        strata=ARRAY,
        shares=ARRAY,
        mean_pulls=ARRAY,
    ),
    centers=ARRAY,
    slopes=ARRAY,
    intercepts=ARRAY,
    temperature=NUMBER,
    averages=FLAG,
    points=ARRAY,
    stages=ListOf(Record(Stage, budget=NUMBER, prices=ARRAY, merged_into=ARRAY)),
    budget=NUMBER,
    predictions=LIST,
)
MODEL = Record(
    Model,
    reader=READER,
    scoring=SCORING,
    output=OneOf(code=Record(Code, sampled=FLAG, fresh=FLAG), format_1_cells=_CELLS),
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
    ),
)
