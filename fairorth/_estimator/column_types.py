"""The attribute `column_types_`."""

import pandas as pd

_HINT = "Whole numbers are read as quantities. Name those that are codes in categorical_features=."


class ColumnTypes(dict):
    """A dict from column to reading, which a notebook shows with like columns together."""

    def _repr_html_(self) -> str:
        columns = pd.Series(list(map(str, self)), index=list(self.values()), name="columns")
        table = columns.groupby(level=0).agg(", ".join).rename_axis("read as").reset_index()
        with pd.option_context("display.max_colwidth", None):
            return f"{table.to_html(index=False, justify='left')}<p>{_HINT}</p>"
