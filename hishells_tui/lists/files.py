"""From a file in any format to its one table of objects."""

import io
import re
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from astropy.coordinates import SkyCoord
from astropy.io import ascii, fits, votable
from astropy.table import Table
from astropy.utils.data import get_readable_fileobj

from hishells_tui.errors import UserError
from hishells_tui.lists.choices import some
from hishells_tui.lists.delimited import read_delimited
from hishells_tui.lists.sheet import Column, Sheet
from hishells_tui.lists.vizier import is_votable

MAX_MEGABYTES = 100  # the largest list in common use, WISE's HII regions, is 2 MB
NO_POSITION = "Label them l and b, or RA and Dec, or name them: --use ra=COLUMN --use dec=COLUMN."


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked if it is compressed."""
    most = MAX_MEGABYTES * 10**6
    with path.open("rb") as file:  # it may be a pipe
        packed = file.read(most + 1)
    with get_readable_fileobj(io.BytesIO(packed), encoding="binary") as file:
        data = file.read(most + 1) if len(packed) <= most else packed
    if len(data) > most:
        raise UserError(f"it is over {MAX_MEGABYTES} MB. Keep only the rows and columns that you need.")
    return data


def read_sheet(data: bytes, path: Path | None, encoding: str, has_position: Callable[[Sheet], bool]) -> Sheet:
    """The format is told from the content, since VizieR calls every download `asu`."""
    if not data.strip():
        raise UserError("it is empty.")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UserError("it is a workbook or a zip archive. Save the sheet as CSV (UTF-8).")
    try:
        with warnings.catch_warnings(action="ignore"):  # astropy's remarks on units and cards that are not used here
            sheets = _read_sheets(data, path, encoding, has_position)
    except UserError:
        raise
    except UnicodeError as error:
        raise UserError(
            f"it is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its encoding: "
            "--encoding cp1252 for Excel's CSV, --encoding utf-16 for its Unicode text."
        ) from error
    except Exception as error:  # each of astropy's readers fails on a damaged file in its own ways
        raise UserError(f"it cannot be read, and may be damaged or cut short ({str(error)[:200]}).") from error
    placed = [sheet for sheet in sheets if has_position(sheet)]
    if len(placed) > 1:
        raise UserError(f"it holds {len(placed)} tables with positions. Save the one that you want on its own.")
    if not sheets:
        raise UserError("it holds no table.")
    if not placed:
        raise UserError(f"none of its columns is a position ({some(sheets[0].unique_labels(), 40)}). {NO_POSITION}")
    if not len(placed[0]):
        raise UserError("it has no rows.")
    return placed[0]


def _read_sheets(data: bytes, path: Path | None, encoding: str, has_position: Callable[[Sheet], bool]) -> list[Sheet]:
    if data.startswith(b"SIMPLE  ="):
        with fits.open(io.BytesIO(data)) as hdus:
            return [_from_fits(hdu) for hdu in hdus if isinstance(hdu, fits.TableHDU | fits.BinTableHDU)]
    if data.startswith(b"PAR1"):
        columns = pq.read_table(io.BytesIO(data)).to_pydict()
        return [Sheet([Column(label, list(map(_text, values))) for label, values in columns.items()])]
    if is_votable(data):
        document = votable.parse(io.BytesIO(data), verify="ignore")
        frames = " ".join(f"{system.system} {system.equinox}" for system in document.iter_coosys())
        return [_from_table(table.to_table(use_names_over_ids=True), frames) for table in document.iter_tables()]
    text = data.decode(encoding)
    if table := _read_described(text, path):
        return [_from_table(table)]
    parts = re.split(r"^(?=#Table\s)", text, flags=re.MULTILINE) if text.count("\n#Table") > 1 else [text]
    sheets = [sheet for part in parts if (sheet := read_delimited(part, has_position)) is not None]
    if not sheets:
        first = next((line for line in text.splitlines() if line.strip() and line[0] != "#"), "")
        raise UserError(
            f"no line names the columns of a position (the table starts {first[:80]!r}). {NO_POSITION} "
            "A CDS table needs its ReadMe in the same folder, and the name that the ReadMe gives it."
        )
    return sheets


def _read_described(text: str, path: Path | None) -> Table | None:
    """The text formats that describe their own columns: ECSV, CDS and IPAC."""
    lines = text.splitlines()
    if text.startswith("# %ECSV"):
        return ascii.read(lines, format="ecsv")
    if re.search(r"^Byte-(by|per)-byte Description", text, re.MULTILINE | re.IGNORECASE):
        if "\nFile Summary" in text:
            raise UserError("it is a ReadMe. Give the table that it describes, and keep the two in one folder.")
        return ascii.read(lines, format="cds", guess=False)
    if re.match(r"(\\.*\n)*(\|.*\n){2,4} ", text):
        return ascii.read(lines, format="ipac", guess=False)
    return _read_by_readme(lines, path) if path else None


def _read_by_readme(lines: list[str], path: Path) -> Table | None:
    """If a ReadMe beside the file has it in its summary of files."""
    name = path.name.removesuffix(".gz")
    entry = re.compile(rb"^" + re.escape(name.encode()) + rb" +\d+ +\d+ ", re.MULTILINE)
    for readme in sorted(path.parent.glob("[Rr][Ee][Aa][Dd][Mm][Ee]*")):
        if readme.is_file() and entry.search(readme.read_bytes()):
            reader = ascii.get_reader(reader_cls=ascii.Cds, readme=str(readme), fill_values=[("", "0")])
            reader.data.table_name = name
            return reader.read(lines)
    return None


def _from_fits(hdu: fits.TableHDU | fits.BinTableHDU) -> Sheet:
    """Column by column, because `Table.read` fails on the TNULLn cards of VizieR's ASCII tables."""
    header, columns = hdu.header, []
    for number, column in enumerate(hdu.columns, 1):
        values = hdu.data[column.name] if hdu.data is not None else []
        cells = ["" if cell == str(column.null).strip() else cell for cell in map(_text, values)]
        description = header.get(f"TCOMM{number}") or header.comments[f"TTYPE{number}"]
        columns.append(Column(column.name, cells, column.unit or "", description))
    return Sheet(columns, f"{header.get('RADESYS', '')} equinox {header.get('EQUINOX', '')}")


def _from_table(table: Table, preamble: str = "") -> Sheet:
    columns = []
    for label, column in table.columns.items():
        if isinstance(column, SkyCoord):
            angles = {"l": column.galactic.l.deg, "b": column.galactic.b.deg}
            columns += [Column(axis, list(map(_text, values)), "deg") for axis, values in angles.items()]
        else:
            unit = str(getattr(column, "unit", None) or "")
            columns.append(Column(label, list(map(_text, column)), unit, column.info.description or ""))
    return Sheet(columns, preamble)


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    missing = value is None or value is np.ma.masked or (isinstance(value, float | np.floating) and np.isnan(value))
    return "" if missing else str(value).strip()
