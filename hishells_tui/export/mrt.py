"""A machine-readable table, as the CDS and the AAS journals take it.

astropy's writer is not used, because it has no place for the provenance.
"""

import textwrap
from collections.abc import Iterator

import numpy as np
from astropy.table import MaskedColumn, Table

from hishells_tui.export.files import ascii_line

RULE = "-" * 80
DECIMALS = {"deg": 5, "arcmin": 2, "km / s": 2, "kpc": 3, "pc": 1, "": 5}  # other numbers get five figures


def mrt_lines(table: Table, provenance: list[str]) -> Iterator[str]:
    formats, cells = zip(*map(_formatted, table.itercols()), strict=True)
    units = [_unit(column) for column in table.itercols()]
    unit_width, label_width = max(5, *map(len, units)), max(5, *map(len, table.colnames))
    yield from ("Title: Expanding HI shells", "Authors:", "Table: Shells found with hishells", "=" * 80)
    yield from ("Byte-by-byte Description of file: shells.dat", RULE)
    yield from (f"    Bytes Format {'Units':{unit_width}} {'Label':{label_width}} Explanations", RULE)
    first = 1
    for column, (code, width), unit in zip(table.itercols(), formats, units, strict=True):
        explanation = "? " * bool(column.mask.any()) + ascii_line(column.description)
        yield f"{first:4}-{first + width - 1:4} {code:6} {unit:{unit_width}} {column.name:{label_width}} {explanation}"
        first += width + 1
    yield RULE
    for number, line in enumerate(provenance, 1):
        yield from textwrap.wrap(f"Note ({number}): {ascii_line(line)}", 80, subsequent_indent="    . ")
    yield RULE
    yield from map(" ".join, zip(*cells, strict=True))


def _unit(column: MaskedColumn) -> str:
    return column.unit.to_string("cds") if column.unit else "---"


def _formatted(column: MaskedColumn) -> tuple[tuple[str, int], list[str]]:
    """The Fortran format with its width, and the cells."""
    decimals = None if column.name.endswith("chance") else DECIMALS.get(str(column.unit or ""))
    code, spec = {"U": ("A{}", ""), "i": ("I{}", "d")}.get(column.dtype.kind) or (
        (f"F{{}}.{decimals}", f".{decimals}f") if decimals else ("E{}.4", ".4e")
    )
    cells = ["" if value is None else format(value, spec) for value in np.ma.MaskedArray(column).tolist()]
    width = max(map(len, cells), default=0)
    width = max(width, 1 if "." not in code else (decimals or 8) + 2)
    pad = str.ljust if column.dtype.kind == "U" else str.rjust
    return (code.format(width), width), [pad(cell, width) for cell in cells]
