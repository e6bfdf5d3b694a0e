"""Arrow tables as astropy tables, with the schema's units."""

import numpy as np
import pyarrow as pa
from astropy.table import MaskedColumn, Table

from hishells_tui.catalog import schema


def to_astropy(table: pa.Table, view: str = "shells") -> Table:
    """NULL becomes a masked value. Columns are described as in `view`, or else wherever the schema has their name."""
    return Table([_column(name, table[name], view) for name in table.column_names])


def _column(name: str, values: pa.ChunkedArray, view: str) -> MaskedColumn:
    if pa.types.is_decimal(values.type):  # as DuckDB gives sums and literals
        values = values.cast(pa.float64())
    if pa.types.is_string(values.type):
        data = np.array(values.fill_null("").to_pylist(), dtype=str)
    elif pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
        data = values.fill_null(pa.scalar(0).cast(values.type)).to_numpy()
    else:
        data = values.to_numpy()
    column = schema.describe(view, name, "")
    mask = values.is_null().to_numpy()
    return MaskedColumn(data, name, mask, unit=column.unit or None, description=column.description or None)
