"""The schemas of the scoring models."""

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
from fairorth._scoring.estimators import Estimators, Inputs, Predictor, TieBreaker
from fairorth._scoring.network import Network
from fairorth._stats.curve import Curve

_BACKBONE = Record(
    "fairorth._training.backbone:Backbone",  # imports torch, as its module does anyway
    module=ANYTHING,
    row_shape=LIST,
    form=TEXT,
    output_shape=LIST,
    device=TEXT,
)
NETWORK = Record(
    Network,
    weights=DICT,
    n_members=WHOLE,
    n_components=WHOLE,
    variational=FLAG,
    n_told_groups=WHOLE,
    backbone=Maybe(_BACKBONE),
)
CURVE = Record(Curve, x=ARRAY, y=ARRAY)
_INPUTS = Record(Inputs, columns=Maybe(ARRAY), library=Maybe(TEXT), constants=DICT)
_PREDICTORS = ListOf(Record(Predictor, estimator=ANYTHING, inputs=_INPUTS, outputs=Maybe(ARRAY)))
_ESTIMATORS = Record(
    Estimators,
    targets=_PREDICTORS,
    groups=ListOf(_PREDICTORS),
    n_members=WHOLE,
    n_components=WHOLE,
    tie_breaker=Maybe(Record(TieBreaker, coefficients=ARRAY, intercepts=ARRAY, reach=NUMBER)),
    curve=Maybe(CURVE),
)
SCORING = OneOf(network=NETWORK, estimators=_ESTIMATORS)
