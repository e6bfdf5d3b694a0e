"""Write columns of any array type as Parquet with the schema's types, and verify a file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hishells_tui.catalog import schema
from hishells_tui.catalog.rows import Row

ARROW_TYPES = {
    "VARCHAR": pa.string(),
    "DOUBLE": pa.float64(),
    "FLOAT": pa.float32(),
    "BIGINT": pa.int64(),
    "INTEGER": pa.int32(),
    "BOOLEAN": pa.bool_(),
    "BLOB": pa.binary(),
    "TIMESTAMP": pa.timestamp("us"),
    "MAP(VARCHAR, VARCHAR)": pa.map_(pa.string(), pa.string()),
}
GROUP_ROWS = 250_000
CUTOUT_GROUP_ROWS = 64  # a row group is read whole, and the app wants one cut-out at a time

# Each run has few rows of these, so its file is read whole, and most of the time goes in opening it.
SMALL_TABLES = ("stored_runs", "stored_stages", "stored_candidates", "stored_injections", "stored_reliability")


def arrow_schema(table: str) -> pa.Schema:
    """A table's name as a column's type stands for a struct of its columns."""
    types = {name: column.type for name, column in schema.statements()[table].columns.items()}
    return pa.schema((name, ARROW_TYPES.get(kind) or pa.struct(arrow_schema(kind))) for name, kind in types.items())


def conformed(table: str, columns: Mapping[str, Any] | Sequence[Row]) -> pa.Table:
    """Return columns, or rows, as a table of the schema.

    Absent columns and numbers that are not finite become NULL, and a single value fills its column. Of rows, only
    the table's own columns are taken.
    """
    fields = arrow_schema(table)
    if isinstance(columns, Sequence):
        columns = {name: [row.get(name) for row in columns] for name in fields.names}
    if unknown := set(columns) - set(fields.names):
        raise ValueError(f"{table} has no column {', '.join(sorted(unknown))}")
    if table == "stored_pixel_scores" and "score" in columns:
        columns = {**columns, "score": np.round(columns["score"], 3)}  # more digits would double the catalog's size
    arrays = {name: _array(name, values, fields.field(name).type) for name, values in columns.items()}
    rows = next((len(arrays[name]) for name, values in columns.items() if not _is_single(values)), 1)
    arrays |= {name: pa.repeat(arrays[name][0], rows) for name, values in columns.items() if _is_single(values)}
    return pa.table([arrays.get(field.name, pa.nulls(rows, field.type)) for field in fields], schema=fields)


def _is_single(values: Any) -> bool:
    return isinstance(values, str | bytes) or not hasattr(values, "__len__")


def _array(name: str, values: Any, kind: pa.DataType) -> pa.Array:
    values = [values] if _is_single(values) else values
    if pa.types.is_floating(kind):
        numbers: np.ndarray = np.ma.filled(np.ma.asarray(values, dtype=f"f{kind.byte_width}"), np.nan)
        if name == "l_deg":
            numbers = numbers % 360 % 360  # a longitude just under zero rounds to 360 the first time
        return pa.array(numbers, mask=~np.isfinite(numbers))
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values.cast(kind)
    if kind == pa.string():
        values = [schema.as_text(text) if isinstance(text, str) else text for text in values]
    return pa.array(values if len(values) else [], kind, from_pandas=True)


class TableFile:
    """A Parquet file that is written piece by piece, in row groups of an even size."""

    def __init__(self, path: Path, table: str) -> None:
        self.table = table
        self._group_rows = CUTOUT_GROUP_ROWS if table == "cutouts" else GROUP_ROWS
        self._pending: list[pa.Table] = []
        self._file = path.open("wb")
        fields = arrow_schema(table)
        searchable = [name for name in fields.names if name != "voxels" and table not in SMALL_TABLES]
        self._writer = pq.ParquetWriter(
            self._file,
            fields,
            compression="zstd",
            use_dictionary=searchable,
            write_statistics=searchable,
            write_page_checksum=True,
            store_schema=False,
        )

    def write(self, columns: Mapping[str, Any] | Sequence[Row]) -> None:
        self._pending.append(conformed(self.table, columns))
        if sum(map(len, self._pending)) >= self._group_rows:
            self._flush()

    def close(self) -> None:
        with self._file, self._writer:
            self._flush()

    def _flush(self) -> None:
        pending, self._pending = self._pending, []
        if sum(map(len, pending)):
            self._writer.write_table(pa.concat_tables(pending), row_group_size=self._group_rows)


def verify(path: Path) -> None:
    """Read a whole file against its checksums. If it is damaged, this raises an OSError or an error of Arrow's."""
    with path.open("rb") as file:
        for _ in pq.ParquetFile(file, page_checksum_verification=True).iter_batches(4096, use_threads=False):
            pass
