"""Show a table to the probes as it is: what reading would merge, a later model can tell apart."""

from dataclasses import replace

import pandas as pd

from fairorth._input.levels import distinct
from fairorth._input.numbers import sniff
from fairorth._input.table import Table


def verbatim(table: Table) -> Table:
    """Return a table in which each spelling, such as "1", "01" or "?", is a label of its own.

    A column of numbers or dates in text keeps its values, and its labels are appended.
    """
    dtypes = table.data.dtypes if isinstance(table.data, pd.DataFrame) else [table.data.dtype]
    if all(dtype.kind in "biufcmM" for dtype in dtypes):
        return table
    columns, appended, labels = [], [], [table.label(at) for at in range(table.n_columns)]
    for position in range(table.n_columns):
        column, name = table.column(position), table.describe(position)
        column = column.reset_index(drop=True).infer_objects()
        if column.dtype.kind not in "biufcmM":
            spellings = pd.Series(distinct(column, name)[0], dtype="category")
            if sniff(column, name) == "category":
                column = spellings
            else:
                appended.append(spellings)
                labels.append(f"{labels[position]} (as spelt)")
        columns.append(column)
    return replace(table, data=pd.DataFrame(dict(enumerate(columns + appended))), labels=labels)
