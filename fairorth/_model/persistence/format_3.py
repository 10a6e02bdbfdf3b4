"""The present format: a schema for each part of a model, and for a stream."""

from fairorth._balance.calibration import Calibration, Constraint, TargetModel
from fairorth._balance.cells import Cells, CellStage
from fairorth._balance.code import Code
from fairorth._balance.held_out import Quality
from fairorth._balance.score import CutOffs, Score, ScoreStage
from fairorth._data.arrays import ArrayEncoding
from fairorth._data.columns import Layout
from fairorth._data.encoding import TableEncoding
from fairorth._data.fingerprints import Sketch
from fairorth._data.partition import Controls, Grouping
from fairorth._data.reader import Reader
from fairorth._model.estimators import Estimators, Inputs, Predictor, TieBreaker
from fairorth._model.model import Model, Provenance
from fairorth._model.persistence.format_1 import CELLS as FORMAT_1_CELLS
from fairorth._model.persistence.format_2 import MemberCalibration
from fairorth._model.persistence.schema import (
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
    Schema,
)
from fairorth._model.stream import StoredRows, Stream
from fairorth._network.trained import Network
from fairorth._stats.ranks import Curve

# The scoring models

_BACKBONE = Record(
    "fairorth._network.backbone:Backbone",  # imports torch, as its module does anyway
    module=ANYTHING,
    row_shape=LIST,
    form=TEXT,
    output_shape=LIST,
    device=TEXT,
)
_NETWORK = Record(
    Network,
    weights=DICT,
    n_members=WHOLE,
    n_components=WHOLE,
    variational=FLAG,
    n_told_groups=WHOLE,
    backbone=Maybe(_BACKBONE),
)
_CURVE = Record(Curve, x=ARRAY, y=ARRAY)
_INPUTS = Record(Inputs, columns=Maybe(ARRAY), library=Maybe(TEXT), constants=DICT)
_PREDICTORS = ListOf(Record(Predictor, estimator=ANYTHING, inputs=_INPUTS, outputs=Maybe(ARRAY)))
_ESTIMATORS = Record(
    Estimators,
    targets=_PREDICTORS,
    groups=ListOf(_PREDICTORS),
    n_members=WHOLE,
    n_components=WHOLE,
    tie_breaker=Maybe(Record(TieBreaker, coefficients=ARRAY, intercepts=ARRAY, reach=NUMBER)),
    curve=Maybe(_CURVE),
)
_SCORING = OneOf(network=_NETWORK, estimators=_ESTIMATORS)

# The reader and the stream

_LAYOUT = Record(Layout, n_columns=WHOLE, labels=Maybe(LIST), readings=DICT)
_ENCODING = OneOf(
    table=Record(
        TableEncoding,
        layout=_LAYOUT,
        center=ARRAY,
        spread=ARRAY,
        gain=ARRAY,
        extent=ARRAY,
        flagged=ARRAY,
        knotted=ARRAY,
        knots=ListOf(ARRAY),
        categories=ListOf(LIST),
        sparse_spread=ARRAY,
        usually_unknown=ARRAY,
    ),
    array=Record(
        ArrayEncoding,
        layout=_LAYOUT,
        row_shape=LIST,
        holds_bytes=FLAG,
        divisor=NUMBER,
        moments=LIST,
    ),
)
_GROUPING = Record(
    Grouping,
    columns=LIST,
    edges=ListOf(Maybe(LIST)),
    keys=ListOf(LIST),
    labels=LIST,
    levels=ListOf(DICT),
    intersections=FLAG,
)
_READER = Record(
    Reader,
    encoding=_ENCODING,
    sensitive_positions=LIST,
    grouping=Maybe(_GROUPING),
    classes=ListOf(Maybe(LIST)),
    settings=DICT,
    control_positions=LIST,
    controls=Maybe(
        Record(Controls, columns=LIST, edges=ListOf(Maybe(LIST)), keys=ListOf(LIST), labels=LIST)
    ),
)
_SKETCH = Record(Sketch, hashes=ARRAY, counts=ARRAY, n_rows=WHOLE, checksum=ARRAY)
_STORED_ROWS = Record(
    StoredRows,
    matrix=ANYTHING,
    targets=ARRAY,
    groups=ARRAY,
    weights=Maybe(ARRAY),
    persons=Maybe(ARRAY),
    tickets=ARRAY,
)
STREAM = Record(
    Stream,
    reader=_READER,
    seed=WHOLE,
    blocks=ListOf(_STORED_ROWS),
    n_rows=WHOLE,
    sketch=Maybe(_SKETCH),
    persons=Maybe(ARRAY),
    network=Maybe(_NETWORK),
    cutoff=NUMBER,
)

# The outputs

_CONSTRAINT = Record(
    Constraint,
    factor=WHOLE,
    group=WHOLE,
    stratum=WHOLE,
    control=WHOLE,
    size=NUMBER,
    penalty=NUMBER,
    coefficients=ARRAY,
    intercepts=ARRAY,
    centres=ARRAY,
    gains=ARRAY,
)
_CALIBRATION_KEYS: dict[str, Schema] = {
    "targets": ListOf(Record(TargetModel, slope=NUMBER, coefficients=ARRAY, curve=Maybe(_CURVE))),
    "constraints": ListOf(_CONSTRAINT),
    "group_sizes": LIST,
    "class_strata": ARRAY,
    "group_aware": FLAG,
    "monotone": FLAG,
    "projection": Maybe(ARRAY),
}
_CALIBRATION = OneOf(
    of_the_mean=Record(Calibration, **_CALIBRATION_KEYS),
    of_each_member=Record(MemberCalibration, **_CALIBRATION_KEYS),
)
_QUALITY = ListOf(Record(Quality, metric=TEXT, value=NUMBER, noise=NUMBER))
_CELL_STAGE = Record(
    CellStage,
    budget=NUMBER,
    prices=("multipliers", ARRAY),
    temperature=NUMBER,
    merged_into=ARRAY,
    quality=_QUALITY,
)
_CUT_OFFS = Record(CutOffs, prices=("multipliers", ARRAY), temperatures=ARRAY)
_SCORE_STAGE = Record(
    ScoreStage,
    budget=NUMBER,
    passes=ListOf(_CUT_OFFS),
    curve=_CURVE,
    quality=_QUALITY,
    quantiles=Maybe(ARRAY),
)

_OUTPUT = OneOf(
    code=Record(Code, sampled=FLAG, fresh=FLAG),
    cells=Record(
        Cells,
        calibration=_CALIBRATION,
        slopes=ARRAY,
        intercepts=ARRAY,
        points=ARRAY,
        predictions=LIST,
        unbalanced_quality=_QUALITY,
        stages=ListOf(_CELL_STAGE),
        budget=NUMBER,
    ),
    score=Record(
        Score,
        calibration=_CALIBRATION,
        classes=Maybe(LIST),
        positive=WHOLE,
        unadjusted_curve=_CURVE,
        unbalanced_quality=_QUALITY,
        stages=ListOf(_SCORE_STAGE),
        budget=NUMBER,
    ),
    format_1_cells=FORMAT_1_CELLS,
)

# The whole

MODEL = Record(
    Model,
    reader=_READER,
    scoring=_SCORING,
    output=_OUTPUT,
    provenance=Record(
        Provenance,
        seed=WHOLE,
        n_rows=WHOLE,
        sketch=_SKETCH,
        persons=Maybe(ARRAY),
        history=ListOf(DICT),
        constraint=TEXT,
        pos_label=ANYTHING,
        support=ListOf(LIST),
        heaviest=NUMBER,
    ),
)
