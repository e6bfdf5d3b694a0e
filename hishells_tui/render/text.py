"""Plain text: users' words made safe to show, tables and bar charts for people, and CSV and JSON for programs."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from hishells_tui.quantities import Value, as_text, decimals_of, quantity, remarks
from hishells_tui.quantities import rounded as rounded

if TYPE_CHECKING:
    import pyarrow as pa

CSV_BATCH_ROWS = 2000


def printable(text: str) -> str:
    """Spell out control characters, so that no name, note or path can steer the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def angle(arcmin: float) -> str:
    """An angle in the unit that suits it: 24.0″, 12.5′, 3.4deg."""
    return as_text({"radius_arcmin": arcmin}, "radius_arcmin")


def cell(column: str, value: Any) -> str:
    """A value as people read it. NULL is empty."""
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case float():
            decimals = 2 if column.endswith("_arcmin") and 0 < abs(value) < 1 else decimals_of(column)
            if decimals is not None and abs(value) < 1e7:
                return Value(value, decimals=decimals).text()
            return f"{value:.0f}" if 1e4 <= abs(value) < 1e7 else f"{value:.4g}"
        case Value():
            return value.text() + "".join(f" ({mark})" for mark in value.marks)
        case datetime():
            return f"{value:%Y-%m-%d %H:%M:%S}"
        case bytes():
            return f"({len(value)} bytes)"
    return printable(str(value))


def qualify(columns: Sequence[str], rows: list[dict[str, Any]]) -> list[str]:
    """Put into these cells of shells their intervals, limits and marks. Return what each mark means."""
    made = set()
    for number, row in enumerate(rows):
        rows[number] = dict(row)
        for column in columns:
            if isinstance(row[column], float) and (value := quantity(column).of(row)):
                made.update(own := remarks(row, column, columns))
                if own or value.sign or value.low is not None:
                    rows[number][column] = replace(value, marks="".join(remark.mark for remark in own))
    return sorted(f"({remark.mark}) {remark.sentence}" for remark in made)


def table_lines(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """A header, a rule and the rows, with numbers to the right."""
    aligned = []
    for column in columns:
        values = [row[column] for row in rows]
        texts = [printable(column), *(cell(column, value) for value in values)]
        widths = list(map(_width, texts))
        width = max(widths)
        is_number = any(type(value) in (int, float, Decimal, Value) for value in values)
        pad = str.rjust if is_number else str.ljust
        padded = [pad(text, width + len(text) - cells) for text, cells in zip(texts, widths, strict=True)]
        aligned.append([padded[0], "-" * width, *padded[1:]])
    return ("  ".join(line).rstrip() for line in zip(*aligned, strict=True))


def bar_lines(
    labels: Sequence[str], solid: Sequence[float], faint: Sequence[float], notes: Sequence[str], width: int = 36
) -> list[str]:
    """A bar of # for each value of `solid`, carried on with dots to that of `faint`."""
    scale, label_width = width / (max(*solid, *faint) or 1), max(map(len, labels))
    bars = (("#" * round(a * scale)).ljust(round(b * scale), ".") for a, b in zip(solid, faint, strict=True))
    lines = zip(labels, bars, notes, strict=True)
    return [f"  {label:>{label_width}} |{bar:<{width}}  {note}" for label, bar, note in lines]


def csv_lines(columns: Sequence[str], rows: "Iterable[Mapping[str, Any]] | pa.Table") -> Iterator[str]:
    """Numbers keep every digit, and NULL is empty. An Arrow table is written a column at a time, which is quicker."""
    yield ",".join(map(_csv_text, columns))
    if hasattr(rows, "to_batches"):
        batches = (map(_csv_column, batch.columns) for batch in rows.to_batches(CSV_BATCH_ROWS))
        cells: Iterable[Iterable[str]] = (row for batch in batches for row in zip(*batch, strict=True))
    else:
        cells = ([repr(v) if type(v) is float else _csv_field(v) for v in map(row.get, columns)] for row in rows)
    yield from (",".join(row) or '""' for row in cells)


def json_lines(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """One array, with an object on each line."""
    encode = json.JSONEncoder(allow_nan=False, default=_json_value).encode
    line, comma = "[", ""
    for row in rows:
        yield line + comma
        shown = row if len(row) == len(columns) else {name: row[name] for name in columns}
        comma = ","
        try:
            line = encode(shown)
        except (ValueError, TypeError):
            line = encode(_within_json(shown))
    yield line
    yield "]"


def _csv_column(values: "pa.Array") -> list[str]:
    """Do as `_csv_field` for each value."""
    if values.type != "double":
        coded = values.dictionary_encode(null_encoding="encode")
        texts = list(map(_csv_field, coded.dictionary.to_pylist()))
        return [texts[index] for index in coded.indices.to_numpy().tolist()]
    texts, sizes = values.cast("string").fill_null("").to_pylist(), abs(numbers := values.to_numpy(False))
    # Arrow spells a number as Python does, unless it is whole or one of them gives it an exponent.
    [others] = ((sizes < 1e16) & ((sizes == sizes.round()) | (sizes < 1e-4) | (sizes >= 1e10))).nonzero()
    for index, number in zip(others.tolist(), numbers[others].tolist(), strict=True):
        texts[index] = repr(number)
    return texts


def _csv_field(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return _csv_text(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, dict | list):
        return _csv_text(json.dumps(_within_json(value), default=_json_value))
    return value.hex() if isinstance(value, bytes) else str(value)


def _csv_text(text: str) -> str:
    if not text.isprintable():
        text = "\n".join(map(printable, text.split("\n")))
    if text.lstrip().startswith(("=", "+", "-", "@")):
        text = "'" + text  # or a spreadsheet would take it for a formula
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text or "\n" in text else text


def _json_value(value: Any) -> Any:
    match value:
        case Decimal():
            return float(value)
        case datetime():
            return value.isoformat()
    return value.hex() if isinstance(value, bytes) else str(value)


def _within_json(value: Any) -> Any:
    """JSON has no NaN or infinity, and only text as keys."""
    match value:
        case float() if not math.isfinite(value):
            return None
        case dict():
            return {str(key): _within_json(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_within_json, value))
    return value


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
