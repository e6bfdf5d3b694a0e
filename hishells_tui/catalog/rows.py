"""A query's result as plain Python values, which need no library, and as an astropy table with units."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hishells_tui.catalog import schema
from hishells_tui.errors import UserError

if TYPE_CHECKING:
    import pyarrow as pa
    from astropy.table import Table

Row = dict[str, Any]
Result = Any  # a DuckDB cursor that has run a query, or a relation
ShellLike = Any  # a name, a candidate_id, or a row that has either: see `shell_key`

MASSES_TOO_LOW = (  # said wherever a row with `masses_are_too_low` is shown
    "hishells 0.1.0 measured masses, densities and energies at about half the truth. `hishells renew` corrects them."
)


class Rows(list[Row]):
    """A list of dicts that knows its columns even when it is empty."""

    def __init__(self, columns: Iterable[str], values: Iterable[Iterable[Any]] = ()) -> None:
        self.columns: list[str] = []
        for name in columns:
            while name in self.columns:  # a join may give two columns one name
                name += "_1"
            self.columns.append(name)
        super().__init__(dict(zip(self.columns, row, strict=True)) for row in values)


class ShellRow(Row):
    """A whole row of `all_shells` that knows its catalog, which can then use it without looking the shell up again."""

    def __init__(self, row: Row, catalog_path: Path) -> None:
        super().__init__(row)
        self.origin = catalog_path, tuple(row.values())  # the values show whether it has since been changed


def fetch_rows(result: Result, limit: int | None = None) -> Rows:
    columns = [column[0] for column in result.description]
    return Rows(columns, result.fetchall() if limit is None else result.fetchmany(limit))


def as_dict(row: Any) -> Row:
    """Convert a mapping, or one row of an astropy, Arrow or pandas table, to a dict of plain values."""
    if hasattr(row, "to_pylist") or (hasattr(row, "colnames") and not hasattr(row, "as_void")):  # a whole table
        if len(row) != 1:
            raise UserError(f"Give one row, not a table of {len(row):,}.")
        row = row.to_pylist()[0] if hasattr(row, "to_pylist") else row[0]
    if not hasattr(row, "keys"):
        raise UserError(f"Give a name or a row of a table, not a value of type {type(row).__name__}.")
    return {name: _plain_value(row[name]) for name in row.keys()}  # noqa: SIM118 (an astropy Row iterates its values)


def shell_key(shell: ShellLike) -> str:
    """Return the text that identifies a shell: the text given, or a row's candidate_id, or else its name."""
    shell = _plain_value(shell)
    if isinstance(shell, str):
        return shell.strip()
    row = as_dict(shell)
    for column in ("candidate_id", "name"):
        if isinstance(key := row.get(column), str) and key.strip():
            return key.strip()
    raise UserError("This row names no shell. Select candidate_id or name too.")


def _plain_value(value: Any) -> Any:
    if hasattr(value, "as_py"):  # an Arrow scalar
        return value.as_py()
    if getattr(value, "ndim", None) == 0 and not hasattr(value, "unit"):  # a numpy scalar, which may be masked
        value = value.tolist()
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value  # as FITS holds text


def to_astropy(rows: "pa.Table | Rows", view: str = "shells") -> "Table":
    """Convert rows to a table in which NULL is masked.

    Columns get their unit and description from `view`, or else from wherever the schema has their name.
    """
    import numpy as np
    import pyarrow as pa
    from astropy.table import MaskedColumn, Table

    if isinstance(rows, Rows):
        rows = pa.table({name: [row[name] for row in rows] for name in rows.columns})
    columns = []
    for name, values in zip(rows.column_names, rows.columns, strict=True):
        if pa.types.is_decimal(values.type) or pa.types.is_null(values.type):  # DuckDB gives sums as decimals
            values = values.cast(pa.float64())
        if pa.types.is_string(values.type):
            data = np.array(values.fill_null("").to_pylist(), dtype=str)
        elif pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
            data = values.fill_null(pa.scalar(0).cast(values.type)).to_numpy()
        else:
            data = values.to_numpy()
        column, mask = schema.describe(view, name, ""), values.is_null().to_numpy()
        columns.append(MaskedColumn(data, name, mask, unit=column.unit or None, description=column.description or None))
    return Table(columns)
