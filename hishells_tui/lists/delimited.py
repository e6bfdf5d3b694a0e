"""Text tables: CSV, TSV and their kin, with whatever people leave above and between the rows."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from typing import Any

from hishells_tui.errors import UserError
from hishells_tui.lists.sheet import Column, Sheet, unit_named

WIDE_GAP, GAP = "  ", " "
SEPARATORS = ("\t", ";", "|", ",", WIDE_GAP, GAP)
HEADER_WITHIN_LINES = 2000  # VizieR writes a comment line for every column
RULE = re.compile(r"[\s\-=+:|,;]*")
NUMBER = re.compile(r"[-+−]?\d[-+\d.,:\s]*")
COMMENT = re.compile(r"^ *[#%!]+ *")

Rows = list[tuple[int, list[str]]]  # line number, cells


def read_delimited(text: str, is_header: Callable[[Sheet], bool]) -> Sheet | None:
    """The table under the line that `is_header` accepts; None if there is no such line."""
    lines = io.StringIO(text.replace("\xa0", " "), newline=None).readlines()
    found = _find_header(lines[:HEADER_WITHIN_LINES], is_header)
    if not found:
        return None
    start, separator, labels = found
    body = lines[start + 1 :]
    rows = _spaced_rows(body, len(labels)) if separator in (GAP, WIDE_GAP) else _separated_rows(body, separator)
    rows = [(start + 1 + number, cells) for number, cells in rows if _is_data(cells, labels)]
    for number, cells in rows:
        if any(cells[len(labels) :]) or (separator in (GAP, WIDE_GAP) and len(cells) < len(labels)):
            raise UserError(
                f"line {number} has {len(cells)} values under {len(labels)} labels. "
                "Separate the values with commas or tabs, and put quotes around any that holds the separator."
            )
    table = [(cells + [""] * len(labels))[: len(labels)] for _, cells in rows]
    units = table.pop(0) if table and _is_unit_row(table[0]) else [""] * len(labels)
    preamble = "".join(lines[:start])
    described = dict(re.findall(r"^#Column\t(.*?)\t.*?\t(.*)", preamble, re.MULTILINE))
    columns = [
        Column(label, [cells[i] for cells in table], units[i], described.get(label, ""))
        for i, label in enumerate(labels)
    ]
    return Sheet(columns, preamble)


def _split(line: str, separator: str) -> list[str]:
    if separator == WIDE_GAP:
        return [cell.strip('"') for cell in re.split(r"\s{2,}|\t", line.strip())]
    line = " ".join(line.split()) if separator == GAP else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _find_header(lines: list[str], is_header: Callable[[Sheet], bool]) -> tuple[int, str, list[str]] | None:
    """A title or a comment can look like a header, so take the last that does before the numbers begin."""
    headers: dict[str, tuple[int, str, list[str]]] = {}
    for number, line in enumerate(lines):
        for _, separator, labels in sorted(headers.values(), reverse=True) if not COMMENT.match(line) else ():
            cells = _split(line, separator)
            if any(map(NUMBER.fullmatch, cells)) and len(cells) >= (len(labels) if separator == GAP else 2):
                return headers[separator]
        splits = [(separator, _split(COMMENT.sub("", line), separator)) for separator in SEPARATORS]
        for separator, labels in sorted(splits, key=lambda split: len(split[1]) == 1):
            if is_header(Sheet([Column(label) for label in labels])):
                headers[separator] = number, separator, labels
                break
    return next((headers[separator] for separator in SEPARATORS if separator in headers), None)


def _separated_rows(lines: list[str], separator: str) -> Rows:
    """Quotes enclose values, unless they do not pair up: then they are seconds of arc."""

    def parse(quoting: Any) -> Iterator[tuple[int, list[str]]]:
        for cells in (
            reader := csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting)
        ):
            if any(cell.count(separator) >= len(cells) - 1 for cell in cells if "\n" in cell):
                raise csv.Error("a quote has swallowed a row")
            if cells and not re.match(r"#(?!\d)", cells[0]):
                yield reader.line_num, [cell.strip() for cell in cells]

    try:
        return list(parse(csv.QUOTE_MINIMAL))
    except csv.Error:
        return list(parse(csv.QUOTE_NONE))


def _spaced_rows(lines: list[str], width: int) -> Rows:
    """Wide gaps part the values where they can, so that `WR 134` may stay whole."""
    rows = []
    for number, line in enumerate(lines, 1):
        cells = _split(line, WIDE_GAP)
        rows.append((number, cells if len(cells) == width else _split(line, GAP)))
    return [(number, cells) for number, cells in rows if not COMMENT.match(lines[number - 1])]


def _is_data(cells: list[str], labels: list[str]) -> bool:
    return cells != labels and not all(map(RULE.fullmatch, cells))


def _is_unit_row(cells: list[str]) -> bool:
    return any(map(unit_named, cells)) and not any(map(NUMBER.fullmatch, cells))
