"""Write a selection as CSV, Parquet, FITS, VOTable, ECSV, MRT, LaTeX or DS9 regions."""

import gzip
import io
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO
from xml.sax.saxutils import escape

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from astropy.io import fits
from astropy.table import Table
from astropy.table.meta import get_yaml_from_table

from hishells_tui.catalog.rows import to_astropy
from hishells_tui.export.files import FITS_BLOCK_BYTES, ascii_line, writing
from hishells_tui.export.journal import aastex_lines, longtable_lines, mrt_lines
from hishells_tui.export.selection import TITLES, Selection
from hishells_tui.render.text import csv_lines, printable

# What lets TOPCAT and Aladin find the positions.
UCDS = {
    "name": "meta.id;meta.main",
    "ra_deg": "pos.eq.ra;meta.main",
    "dec_deg": "pos.eq.dec;meta.main",
    "l_deg": "pos.galactic.lon",
    "b_deg": "pos.galactic.lat",
    "v_lsr_kms": "phys.veloc;pos.lsr",
    "radius_arcmin": "phys.angSize",
    "distance_kpc": "pos.distance",
}
COORDINATE_SYSTEMS = {"ICRS": ("ra_deg", "dec_deg"), "galactic": ("l_deg", "b_deg")}  # by the names of VOTable 1.4
VO_UNITS = {"erg": "1e-7 J", "erg / s": "1e-7 W"}  # the same, as VOUnits wants them
NULL_INTEGER = -1

DS9_COLOURS = {"shell": "green", "likely": "cyan", "unsure": "yellow", "false": "red", "disputed": "magenta"}
DS9_COLUMNS = ["name", "l_deg", "b_deg", "radius_arcmin", "axis_ratio", "angle_deg", "verdict"]


def write_table(selection: Selection, path: Path, format: str) -> None:
    """Write a selection into a file, in one of TABLE_FORMATS."""
    lines_of: dict[str, Callable[[Selection], Iterator[str]]] = {
        "csv": lambda chosen: csv_lines(chosen.shells.column_names, chosen.shells),
        "ecsv": _ecsv_lines,
        "votable": _votable_lines,
        "mrt": mrt_lines,
        "ds9": _ds9_lines,
        "aastex": aastex_lines,
        "latex": longtable_lines,
    }
    with writing(path) as file:
        if format == "parquet":
            _write_parquet(file, selection)
        elif format == "fits":
            _write_fits(file, selection)
        else:
            file.writelines(f"{line}\n".encode() for line in lines_of[format](selection))


# Cells as text, a column at a time. Cell by cell, as astropy does it, a survey takes seconds.

BATCH_ROWS = 5000
PLAIN_TEXT = r"^[A-Za-z0-9][A-Za-z0-9 .;()_+-]*$"  # every format writes this as it is


def _spelt(table: pa.Table, spell: Callable[[str], str]) -> pa.Table:
    """Return the table with each text as `spell` writes it."""
    for number, field in enumerate(table.schema):
        if field.type == pa.string() and pc.all(pc.match_substring_regex(table[number], PLAIN_TEXT)).as_py() is False:
            coded = table[number].combine_chunks().dictionary_encode()
            texts = pa.array(map(spell, coded.dictionary.to_pylist()), pa.string())
            table = table.set_column(number, field, texts.take(coded.indices))
    return table


def _with_flags_as_numbers(table: pa.Table) -> pa.Table:
    """Flags become 1 and 0, for the formats whose booleans cannot be empty."""
    fields = (field.with_type(pa.int16()) if field.type == pa.bool_() else field for field in table.schema)
    return table.cast(pa.schema(fields))


def _longest(texts: pa.ChunkedArray | pa.Array) -> int:
    """Count the characters of the longest text."""
    return pc.max(pc.utf8_length(texts)).as_py() or 0


def _joined_rows(table: pa.Table, separator: str, blank: str = "") -> Iterator[str]:
    """Yield each row's cells between separators. Numbers keep every digit."""
    for batch in table.to_batches(BATCH_ROWS):
        cells = (column.cast(pa.string()).fill_null(blank) for column in batch.columns)
        yield from pc.binary_join_element_wise(*cells, separator).to_pylist()


def _without_rows(shells: pa.Table, **meta: list[str]) -> Table:
    """Return the columns with their units and descriptions, from which astropy writes a header."""
    table = to_astropy(shells[:0])
    table.meta = meta
    for field, column in zip(shells.schema, table.itercols(), strict=True):
        column.unit = field.metadata[b"unit"].decode() or None
        column.description = field.metadata[b"description"].decode()
        column.fill_value = {"U": "", "i": NULL_INTEGER}.get(column.dtype.kind, column.fill_value)
    return table


# The formats


def _ecsv_lines(selection: Selection) -> Iterator[str]:
    _without_rows(selection.shells, provenance=selection.provenance).write(header := io.StringIO(), format="ascii.ecsv")
    yield header.getvalue().rstrip()
    shells = _spelt(selection.shells, lambda text: printable(text).replace('"', '""'))
    yield from _joined_rows(pa.table(list(map(_ecsv_cells, shells.columns)), shells.column_names), " ", '""')


def _ecsv_cells(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if values.type == pa.string():
        return pc.binary_join_element_wise('"', values, '"', "")
    return pc.if_else(values, "True", "False") if values.type == pa.bool_() else values


def _write_parquet(file: IO[bytes], selection: Selection) -> None:
    """astropy looks for units in a header like ECSV's, and for the length of each text column."""
    empty = _without_rows(selection.shells, provenance=selection.provenance)
    metadata = {"provenance": "\n".join(selection.provenance), "table_meta_yaml": "\n".join(get_yaml_from_table(empty))}
    texts = [field.name for field in selection.shells.schema if field.type == pa.string()]
    for name in texts:
        metadata[f"table::len::{name}"] = str(max(len("None"), _longest(selection.shells[name])))
    pq.write_table(selection.shells.replace_schema_metadata(metadata), file, use_dictionary=texts)


def _write_fits(file: IO[bytes], selection: Selection) -> None:
    """astropy makes the header and the checksums. It gets the rows as bytes, or it would copy each several times."""
    shells = _with_flags_as_numbers(_spelt(selection.shells, ascii_line))
    empty = _fits_without_rows(shells, selection)
    empty.header["NAXIS2"] = len(shells)
    row_type, stored = empty.columns.dtype.newbyteorder(">"), io.BytesIO()
    stored.write(empty.header.tostring().encode())
    for batch in shells.to_batches(BATCH_ROWS):
        rows = np.empty(len(batch), row_type)
        for name, values in zip(batch.column_names, batch.columns, strict=True):
            rows[name] = _fits_cells(values, row_type[name])
        stored.write(rows.data)
    stored.write(bytes(-stored.tell() % FITS_BLOCK_BYTES))

    hdus = fits.HDUList([fits.PrimaryHDU(), fits.BinTableHDU.fromstring(stored.getvalue())])
    if isinstance(file, gzip.GzipFile):  # astropy seeks, and gzip cannot
        hdus.writeto(whole := io.BytesIO(), checksum=True)
        file.write(whole.getbuffer())
    else:
        hdus.writeto(file, checksum=True)


def _fits_without_rows(shells: pa.Table, selection: Selection) -> fits.BinTableHDU:
    table = _without_rows(shells)
    for field in shells.schema:
        if field.type == pa.string():
            table[field.name] = table[field.name].astype(f"S{max(1, _longest(shells[field.name]))}")
    hdu = fits.table_to_hdu(table, character_as_bytes=True)
    hdu.name = selection.name.upper()
    for number, column in enumerate(table.itercols(), 1):
        hdu.header[f"TCOMM{number}"] = ascii_line(column.description)
        if column.name in UCDS:
            hdu.header[f"TUCD{number}"] = UCDS[column.name]
    for line in selection.provenance:
        hdu.header.add_history(ascii_line(line))
    return hdu


def _fits_cells(values: pa.Array, cell_type: np.dtype) -> np.ndarray:
    """A missing number is NaN or NULL_INTEGER, and a missing text is empty."""
    if values.type == pa.string():
        padded = pc.ascii_rpad(values.fill_null(""), cell_type.itemsize, "\0")
        return np.frombuffer(padded.buffers()[2], cell_type, len(values))
    filled = values.fill_null(NULL_INTEGER) if pa.types.is_integer(values.type) else values
    return filled.to_numpy(zero_copy_only=False)


def _votable_lines(selection: Selection) -> Iterator[str]:
    shells = _with_flags_as_numbers(_spelt(selection.shells, lambda text: escape(printable(text))))
    head, end, tail = _empty_votable(_without_rows(shells), selection).partition("</TABLE>")
    yield f"{head}<DATA><TABLEDATA>"
    yield from (f"<TR><TD>{row}</TD></TR>" for row in _joined_rows(shells, "</TD><TD>"))
    yield f"</TABLEDATA></DATA>{end}{tail.rstrip()}"


def _empty_votable(shells: Table, selection: Selection) -> str:
    from astropy.io import votable

    for column in shells.itercols():
        column.unit = VO_UNITS.get(str(column.unit), column.unit)
    document = votable.from_table(shells, table_id=selection.name)
    table = document.get_first_table()
    table.description = TITLES[selection.name]
    for field in table.fields:
        field.ucd = UCDS.get(field.name)
        if field.datatype == "unicodeChar":
            field.arraysize = "*"
    for system, endings in COORDINATE_SYSTEMS.items():
        if fields := [field for field in table.fields if f"_{field.name}".endswith(tuple(f"_{e}" for e in endings))]:
            document.resources[0].coordinate_systems.append(votable.tree.CooSys(ID=system, system=system))
            for field in fields:
                field.ref = system
    for number, line in enumerate(selection.provenance):
        document.infos.append(votable.tree.Info(ID=f"provenance{number}", name="provenance", value=printable(line)))
    document.to_xml(xml := io.BytesIO())
    return xml.getvalue().decode()


def _ds9_lines(selection: Selection) -> Iterator[str]:
    yield "# Region file format: DS9 version 4.1"
    yield from (f"# {_ds9_text(line)}" for line in selection.provenance)
    yield "galactic"
    for shell in selection.shells.select(DS9_COLUMNS).to_pylist():
        place, radius_arcsec = f"{shell['l_deg']:.5f},{shell['b_deg']:.5f}", 60 * shell["radius_arcmin"]
        if shell["axis_ratio"] and shell["angle_deg"] is not None:
            stretch = math.sqrt(shell["axis_ratio"])
            angle_deg = (shell["angle_deg"] + 90) % 180  # DS9 counts from the west, through north
            shape = f'ellipse({place},{radius_arcsec / stretch:.1f}",{radius_arcsec * stretch:.1f}",{angle_deg:.1f})'
        else:
            shape = f'circle({place},{radius_arcsec:.1f}")'
        colour, tag = DS9_COLOURS.get(shell["verdict"], "white"), shell["verdict"] or "unjudged"
        yield f"{shape} # color={colour} text={{{_ds9_text(shell['name'])}}} tag={{{_ds9_text(tag)}}}"


def _ds9_text(text: str) -> str:
    """To DS9 a semicolon starts a new region, even in a comment, and a brace ends a text."""
    return re.sub("[;{}]", " ", ascii_line(text))
