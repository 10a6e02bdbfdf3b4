"""The schemas of the outputs."""

from fairorth._balance.calibration import Calibration, Constraint, TargetModel
from fairorth._balance.cells import Cells, CellStage
from fairorth._balance.code import Code
from fairorth._balance.held_out import Quality
from fairorth._balance.score import CutOffs, Score, ScoreStage
from fairorth._saving.format_1.cells import CELLS as FORMAT_1_CELLS
from fairorth._saving.format_2 import MemberCalibration
from fairorth._saving.schema import (
    ARRAY,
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
from fairorth._saving.scoring import CURVE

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
    "targets": ListOf(Record(TargetModel, slope=NUMBER, coefficients=ARRAY, curve=Maybe(CURVE))),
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
    curve=CURVE,
    quality=_QUALITY,
    quantiles=Maybe(ARRAY),
)

OUTPUT = OneOf(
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
        unadjusted_curve=CURVE,
        unbalanced_quality=_QUALITY,
        stages=ListOf(_SCORE_STAGE),
        budget=NUMBER,
    ),
    format_1_cells=FORMAT_1_CELLS,
)
