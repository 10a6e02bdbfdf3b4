"""The schemas of the scoring models."""

from fairorth._saving.schema import ANYTHING, DICT, FLAG, LIST, TEXT, WHOLE, Maybe, OneOf, Record
from fairorth._scoring.network import Network

_BACKBONE = Record(
    "fairorth._training.backbone:Backbone",  # imports torch, as its module does anyway
    module=ANYTHING,
    row_shape=LIST,
    form=TEXT,
    output_shape=LIST,
    prefers_cuda=FLAG,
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
SCORING = OneOf(network=NETWORK)
