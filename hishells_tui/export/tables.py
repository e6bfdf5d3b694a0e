"""The table formats that describe their columns. CSV is what `query` prints."""

import io
from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq
from astropy.io import fits, votable
from astropy.table import Table
from astropy.table.meta import get_yaml_from_table

from hishells_tui.catalog.tables import to_astropy
from hishells_tui.export.files import ascii_line
from hishells_tui.export.mrt import mrt_lines
from hishells_tui.export.regions import region_lines
from hishells_tui.export.selection import Selection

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


def table_bytes(selection: Selection, format: str) -> bytes:
    file = io.BytesIO()
    match format:
        case "parquet":
            pq.write_table(_for_parquet(selection), file)
        case "fits":
            _fits(selection).writeto(file, checksum=True)
        case "votable":
            _votable(selection).to_xml(file)
        case _:
            lines = {"ecsv": _ecsv_lines, "mrt": _mrt_lines, "ds9": region_lines}[format](selection)
            file.writelines(f"{line}\n".encode() for line in lines)
    return file.getvalue()


def _one_line(text: str) -> str:
    """Neither XML nor a line of ECSV can hold every control character."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii_line(c) for c in text)


def _astropy(shells: pa.Table, spell: Callable[[str], str], flags_as_numbers: bool = True) -> Table:
    """Flags become 1 and 0 for the formats whose booleans cannot be empty."""
    columns = {}
    for field, values in zip(shells.schema, shells.columns, strict=True):
        if pa.types.is_string(field.type):
            coded = values.combine_chunks().dictionary_encode()
            values = pa.array(map(spell, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)
        columns[field.name] = values.cast(pa.int16()) if flags_as_numbers and field.type == pa.bool_() else values
    table = to_astropy(pa.table(columns))
    for field in shells.schema:
        column = table[field.name]
        column.unit = field.metadata[b"unit"].decode() or None
        column.description = field.metadata[b"description"].decode()
        column.fill_value = {"U": "", "i": -1}.get(column.dtype.kind, column.fill_value)
    return table


def _header_only(selection: Selection) -> Table:
    empty = _astropy(selection.shells[:0], str, flags_as_numbers=False)
    empty.meta["provenance"] = selection.provenance
    return empty


def _ecsv_lines(selection: Selection) -> Iterator[str]:
    """astropy writes the header. It is ten times slower than this at rows with gaps."""

    def cell(value: object) -> str:
        return '"' + _one_line(value or "").replace('"', '""') + '"' if isinstance(value, str | None) else str(value)

    _header_only(selection).write(header := io.StringIO(), format="ascii.ecsv")
    yield header.getvalue().rstrip()
    for batch in selection.shells.to_batches(1000):
        yield from map(" ".join, zip(*(map(cell, column.to_pylist()) for column in batch.columns), strict=True))


def _mrt_lines(selection: Selection) -> Iterator[str]:
    return mrt_lines(_astropy(selection.shells, ascii_line), selection.provenance)


def _for_parquet(selection: Selection) -> pa.Table:
    """astropy looks for units in a header like ECSV's, and for the length of each text column."""
    empty = _header_only(selection)
    metadata = {"provenance": "\n".join(selection.provenance), "table_meta_yaml": "\n".join(get_yaml_from_table(empty))}
    for field, values in zip(selection.shells.schema, selection.shells.columns, strict=True):
        if pa.types.is_string(field.type):
            metadata[f"table::len::{field.name}"] = str(max(map(len, map(str, values.to_pylist())), default=1))
    return selection.shells.replace_schema_metadata(metadata)


def _fits(selection: Selection) -> fits.HDUList:
    table = _astropy(selection.shells, ascii_line)
    hdu = fits.table_to_hdu(table, name="SHELLS")
    for number, column in enumerate(table.itercols(), 1):
        hdu.header[f"TCOMM{number}"] = ascii_line(column.description)
        if column.name in UCDS:
            hdu.header[f"TUCD{number}"] = UCDS[column.name]
    for line in selection.provenance:
        hdu.header.add_history(ascii_line(line))
    return fits.HDUList([fits.PrimaryHDU(), hdu])


def _votable(selection: Selection) -> votable.tree.VOTableFile:
    shells = _astropy(selection.shells, _one_line)
    for column in shells.itercols():
        if column.unit == "erg":
            column.unit = "1e-7 J"  # the same, as VOUnits wants it
    document = votable.from_table(shells, table_id="shells")
    table = document.get_first_table()
    table.description = "Expanding HI shells"
    for field in table.fields:
        field.ucd = UCDS.get(field.name)
    document.infos.extend(
        votable.tree.Info(ID=f"provenance{n}", name="provenance", value=_one_line(line))
        for n, line in enumerate(selection.provenance)
    )
    return document
