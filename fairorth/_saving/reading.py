"""The schemas of the reader, the sketch and the stream."""

from fairorth._fitting.stored_rows import StoredRows
from fairorth._fitting.stream import Stream
from fairorth._input.arrays import ArrayEncoding
from fairorth._input.controls import Controls
from fairorth._input.encoding import TableEncoding
from fairorth._input.groups import Grouping
from fairorth._input.layout import Layout
from fairorth._input.reader import Reader
from fairorth._input.sketch import Sketch
from fairorth._saving.schema import (
    ANYTHING,
    ARRAY,
    DICT,
    FLAG,
    LIST,
    NUMBER,
    WHOLE,
    ListOf,
    Maybe,
    OneOf,
    Record,
)
from fairorth._saving.scoring import NETWORK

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
READER = Record(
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
SKETCH = Record(Sketch, hashes=ARRAY, counts=ARRAY, n_rows=WHOLE, checksum=ARRAY)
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
    reader=READER,
    seed=WHOLE,
    blocks=ListOf(_STORED_ROWS),
    n_rows=WHOLE,
    sketch=Maybe(SKETCH),
    persons=Maybe(ARRAY),
    network=Maybe(NETWORK),
    cutoff=NUMBER,
)
