"""Rows as lines of text: an aligned table for people, CSV and JSON for programs."""

import json
import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

from hishells_tui.render.text import printable

# Decimals worth reading, by the end of a column's name. Other numbers get four figures.
DECIMALS = {
    "channel_kms": 2,
    "_deg": 3,
    "_kms": 1,
    "_arcmin": 1,
    "_kpc": 2,
    "score": 3,
    "_radii": 2,
    "_false": 1,
    "_matches": 1,
}


def cell(column: str, value: Any) -> str:
    """A value as people read it. NULL is empty."""
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case float():
            decimals = next((n for ending, n in DECIMALS.items() if column.endswith(ending)), None)
            if decimals is not None and (value == 0 or 0.5 * 10**-decimals <= abs(value) < 1e7):
                return f"{value:.{decimals}f}"
            return f"{value:.0f}" if 1e4 <= abs(value) < 1e7 else f"{value:.4g}"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M:%S}"
        case bytes():
            return f"({len(value)} bytes)"
    return printable(str(value))


def table_lines(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """A header, a rule and the rows, with numbers to the right."""
    aligned = []
    for column in columns:
        values = [row[column] for row in rows]
        texts = [printable(column), *(cell(column, value) for value in values)]
        widths = list(map(_width, texts))
        width = max(widths)
        is_number = any(type(value) in (int, float, Decimal) for value in values)
        padded = [
            " " * (width - w) + t if is_number else t + " " * (width - w) for t, w in zip(texts, widths, strict=True)
        ]
        aligned.append([padded[0], "-" * width, *padded[1:]])
    return ("  ".join(line).rstrip() for line in zip(*aligned, strict=True))


def csv_lines(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """Numbers keep every digit, and NULL is empty."""
    yield ",".join(map(_csv_field, columns))
    for row in rows:
        yield ",".join([repr(value) if type(value) is float else _csv_field(value) for value in map(row.get, columns)])


def json_lines(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """One array, with an object on each line."""
    encode = json.JSONEncoder(allow_nan=False, default=_json_value).encode
    yield "["
    for number, row in enumerate(rows, 1):
        try:
            line = encode(row)
        except (ValueError, TypeError):
            line = encode(_within_json(row))
        yield line + "," * (number < len(rows))
    yield "]"


def _csv_field(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case str():
            text = "\n".join(map(printable, value.split("\n")))
            text = "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text  # no spreadsheet formula
        case dict() | list():
            text = json.dumps(_within_json(value), default=_json_value)
        case _:
            text = value.hex() if isinstance(value, bytes) else str(value)
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',"\n') else text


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
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
