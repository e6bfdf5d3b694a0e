"""The tables of a paper: LaTeX to print, and the machine-readable table. Each value has all that qualifies it."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import pyarrow as pa
from astropy.units import Unit

from hishells_tui.export.files import ascii_line
from hishells_tui.export.selection import TITLES, Selection
from hishells_tui.quantities import LIMIT_NOTES, REMARKS, Quantity, Row, Value, quantity, remarks

INTERVAL_NOTE = "Errors reach the 16% and 84% points."


class _Column(NamedTuple):
    """A chosen column. Its errors and limits are in its cells, and are not columns of their own."""

    field: pa.Field
    quantity: Quantity
    is_number: bool
    cells: list[Any]  # a `Value` in a column of numbers, and else a text; or None


def _columns(selection: Selection) -> list[_Column]:
    chosen, table = list(map(quantity, selection.shells.column_names)), selection.all_columns
    merged = {name for each in chosen for name in (*each.interval_columns, each.limit_flag)}
    shown = [each.column for each in chosen if each.column not in merged]
    needed = {*shown, *merged, *(remark.flag for remark in REMARKS)}
    rows = table.select([name for name in table.column_names if name in needed]).to_pylist()
    columns = []
    for field in map(selection.shells.field, shown):
        is_number = pa.types.is_floating(field.type) or pa.types.is_integer(field.type)
        cells = [_marked(row, field.name, shown) if is_number else _as_word(row[field.name]) for row in rows]
        columns.append(_Column(field, quantity(field.name), is_number, cells))
    return columns


def _marked(row: Row, column: str, shown: Sequence[str]) -> Value | None:
    value, marks = quantity(column).of(row), "".join(remark.mark for remark in remarks(row, column, shown))
    return replace(value, marks=marks) if value and marks else value


def _as_word(cell: object) -> str | None:
    return ("no", "yes")[cell] if isinstance(cell, bool) else None if cell is None else str(cell)


def _notes(selection: Selection, columns: Sequence[_Column]) -> tuple[list[str], dict[str, str]]:
    """Return the sentences on the errors, limits and assumptions of these columns, and that of each mark in them."""
    values = [value for column in columns if column.is_number for value in column.cells if value]
    signs, marks = {value.sign for value in values}, {mark for value in values for mark in value.marks}
    notes = [INTERVAL_NOTE] * any(value.low is not None for value in values)
    notes += [note for sign, note in LIMIT_NOTES.items() if sign in signs]
    footnotes = sorted((remark.mark, remark.sentence) for remark in REMARKS if remark.mark in marks)
    return notes + selection.assumptions, dict(footnotes)


# LaTeX, for AASTeX or plain

ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "−": "$-$",
    "–": "--",
    "—": "---",
    "°": r"$^\circ$",
    "′": "$'$",
    "″": "$''$",
    "±": r"$\pm$",
    "’": "'",
    "ø": r"\o{}",
    "ß": r"\ss{}",
}
# At the start of a row, LaTeX would take the first three for options of the last line's end. After ! or ?, the fourth
# would make a ligature.
ESCAPES |= {character: f"{{{character}}}" for character in "[]*`"}
GREEK = (
    *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa", "lambda", "mu"),
    *("nu", "xi", "", "pi", "rho", "varsigma", "sigma", "tau", "upsilon", "phi", "chi", "psi", "omega"),
)
ESCAPES |= {chr(ord("α") + n): f"$\\{name}$" if name else "o" for n, name in enumerate(GREEK)}
ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def as_latex(text: str) -> str:
    """Text that prints as itself. A character that every LaTeX lacks is spelt out, as in FITS."""
    pieces = re.split("(?<=-)(?=-)", unicodedata.normalize("NFC", " ".join(text.split())))  # two hyphens make a dash
    return "{}".join("".join(map(_character, piece)) for piece in pieces)


@cache
def _character(character: str) -> str:
    if character in ESCAPES:
        return ESCAPES[character]
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in ACCENTS:
        return f"\\{ACCENTS[marks[0]]}{{{letter}}}"
    return character if " " <= character <= "~" else as_latex(ascii_line(character))


def aastex_lines(selection: Selection) -> Iterator[str]:
    """Yield a `deluxetable*`, with the provenance as comments above it."""
    comments, alignments, caption, head, body, notes = _latex_parts(selection, r"\nodata")
    yield from comments
    yield from (r"\startlongtable", f"\\begin{{deluxetable*}}{{{alignments}}}", r"\tabletypesize{\scriptsize}")
    yield from (r"\setlength{\tabcolsep}{2.5pt}", f"\\tablecaption{{{caption}}}", r"\tablehead{")
    yield " \\\\\n".join(" & ".join(f"\\colhead{{{text}}}" for text in line) for line in head)
    yield from ("}", r"\startdata", " \\\\\n".join(body) or " & " * (len(alignments) - 1), r"\enddata")
    if notes:
        yield f"\\tablecomments{{{notes}}}"
    yield r"\end{deluxetable*}"


def longtable_lines(selection: Selection) -> Iterator[str]:
    """Yield a `longtable`, with the provenance as comments above it."""
    comments, alignments, caption, head, body, notes = _latex_parts(selection, r"\ldots")
    ruled = [r"\hline", *(" & ".join(line) + r" \\" for line in head), r"\hline"]
    yield from (*comments, r"% It needs \usepackage{longtable}, and a page of one column.")
    yield r"\begingroup\scriptsize\setlength{\tabcolsep}{2.5pt}\renewcommand{\arraystretch}{1.4}"
    yield f"\\begin{{longtable}}{{{alignments}}}"
    yield from (f"\\caption{{{caption}}} \\\\", *ruled, r"\endfirsthead", *ruled, r"\endhead", r"\hline", r"\endfoot")
    yield from (f"{line} \\\\" for line in body)
    yield r"\end{longtable}"
    if notes:
        yield rf"\noindent {notes}\par"
    yield r"\endgroup"


def _latex_parts(selection: Selection, blank: str) -> tuple[list[str], str, str, list[list[str]], list[str], str]:
    """Return the comments, the alignments, the caption, the two lines of the head, the rows and the notes."""
    columns = _columns(selection)
    sentences, footnotes = _notes(selection, columns)
    notes = [as_latex(note).replace("+/-", r"$\pm$").replace(ESCAPES["~"], r"$\sim$") for note in sentences]
    notes += [f"\\textsuperscript{{({mark})}}{as_latex(note)}" for mark, note in footnotes.items()]
    comments = [f"% {ascii_line(line)}" for line in (*selection.sources, *selection.cautions)]
    alignments = "".join("c" if column.is_number else "l" for column in columns)
    caption = f"{TITLES[selection.name]}\\label{{tab:{selection.name}}}"
    names = [_heading(column.quantity) for column in columns]
    units = [column.quantity.tex_unit and f"({column.quantity.tex_unit})" for column in columns]
    cells = [[blank if cell is None else _latex_cell(column, cell) for cell in column.cells] for column in columns]
    return comments, alignments, caption, [names, units], [*map(" & ".join, zip(*cells, strict=True))], " ".join(notes)


def _heading(each: Quantity) -> str:
    return f"${each.symbol}$" if each.symbol else as_latex(each.stem.replace("_", " ").capitalize())


def _latex_cell(column: _Column, cell: Value | str) -> str:
    if isinstance(cell, Value):
        return f"${cell.tex()}$" + f"\\,\\textsuperscript{{({','.join(cell.marks)})}}" * bool(cell.marks)
    return re.sub(r"(?<=\d)-(?=\d)", "$-$", as_latex(cell)) if column.field.name == "name" else as_latex(cell)


# The machine-readable table of the AAS journals (https://journals.aas.org/mrt-standards/), which follows the CDS's
# Standards for Astronomical Catalogues 2.0. astropy's writer has no place for notes.

LINE_LENGTH = 80  # of the header; a row of data may be longer
RULE = "-" * LINE_LENGTH
SI_UNITS = {"": "---", "km/s": "km/s", "erg": "10-7J", "erg/s": "10-7W"}
POSITIONS = ("l_deg", "b_deg", "ra_deg", "dec_deg")
POSITION_DECIMALS = 5  # a hole in another galaxy is a few arcsec wide
VERDICT_EXPLANATION = "shell or likely if accepted; else unjudged, unsure, disputed or false"
GLUE = "\N{NO-BREAK SPACE}"


class _Field(NamedTuple):
    label: str
    unit: str
    explanation: str
    cells: list[str]  # empty for NULL
    format: str = "A{}"  # of Fortran, with a place for the width

    @property
    def width(self) -> int:
        """In bytes. An empty column still has room for its format."""
        return max(map(len, self.cells), default=0) or (1 if self.format[0] in "AI" else 8)


def mrt_lines(selection: Selection) -> Iterator[str]:
    """Yield the header and the rows."""
    columns, title = _columns(selection), TITLES[selection.name]
    sentences, footnotes = _notes(selection, columns)
    notes = list(filter(None, [selection.sources, [note for note in sentences if note != LIMIT_NOTES["~"]]]))
    fields = [field for column in columns for field in _fields(column, len(notes) + 1)]
    # A note belongs to a column, so the first has those that are about the whole table.
    references = "".join(f" ({number + 1})" for number in range(len(notes)))
    fields[0] = fields[0]._replace(explanation=fields[0].explanation + references)
    notes += [[f"{mark} = {note}" for mark, note in footnotes.items()]] * bool(footnotes)

    yield from (f"Title: {title}", "Authors:", f"Table: {title}, found with hishells", "=" * LINE_LENGTH)
    yield from (f"Byte-by-byte Description of file: {selection.name}.dat", RULE, *_description(fields), RULE)
    wrapper = textwrap.TextWrapper(LINE_LENGTH, " " * 4, " " * 6)
    for number, note in enumerate(notes, 1):
        yield f"Note ({number}):"
        yield from (line for sentence in note for line in wrapper.wrap(ascii_line(sentence)))
    yield RULE
    row = " ".join(f"{{:{'<' if field.format[0] == 'A' else '>'}{field.width}}}" for field in fields)
    yield from map(row.format, *(field.cells for field in fields))


def _description(fields: Sequence[_Field]) -> Iterator[str]:
    """Yield the lines that give each field's bytes, format, unit, label and explanation."""
    label_width, unit_width = (max(5, *(len(field[part]) for field in fields)) for part in (0, 1))
    yield from (f"   Bytes  Format {'Units':{unit_width}} {'Label':{label_width}} Explanations", RULE)
    first = 1
    for field in fields:
        span = f"{first:9}" if (width := field.width) == 1 else f"{first:4}-{first + width - 1:4}"
        start = f"{span} {field.format.format(width):6} {field.unit:{unit_width}} {field.label:{label_width}} "
        may_be_null = field.format[0] != "A" and not all(field.cells)  # blank text needs no mark
        # No further line begins with a number, which readers would take for the bytes of another column.
        glued = f"?{GLUE}" * may_be_null + re.sub(r" (?=\d)", GLUE, field.explanation)
        wrapper = textwrap.TextWrapper(LINE_LENGTH, start, " " * (len(start) + 1), break_on_hyphens=False)
        yield from (line.replace(GLUE, " ") for line in wrapper.wrap(glued))
        first += width + 1


def _fields(column: _Column, footnotes: int) -> Iterator[_Field]:
    """A value, with the standard's prefixes: l_ for a limit, u_ for doubt, e_ and E_ for errors, and n_ for a note."""
    each, name, values = column.quantity, column.field.name, column.cells
    label = each.label or name.title().replace("_", "")  # an underscore would make a prefix of its first letter
    unit, explanation = (column.field.metadata[key].decode() for key in (b"unit", b"description"))
    unit = SI_UNITS.get(unit) or Unit(unit).to_string("cds")
    explanation = VERDICT_EXPLANATION if name == "verdict" else explanation
    explanation = ascii_line(explanation.replace("±", "+/-")).replace("NULL", "blank")
    if not column.is_number:
        yield _Field(label, unit, explanation, [ascii_line(text or "") for text in column.cells])
        return
    format, spec = _number_format(column)

    def numbers(prefix: str, text: str, cells: list[float | None]) -> _Field:
        return _Field(prefix + label, unit, text, ["" if cell is None else f"{cell:{spec}}" for cell in cells], format)

    signs = [value.sign if value else "" for value in values]
    if each.limit_flag and each.limit_sign != "~":
        yield _Field(f"l_{label}", "---", f"[{each.limit_sign}] Limit flag on {label}", signs)
    yield numbers("", explanation, [value.as_printed() if value else None for value in values])
    if each.limit_flag and each.limit_sign == "~":
        doubt = f"[:] No expansion is seen, and {label} is half the cavity's extent"
        yield _Field(f"u_{label}", "---", doubt, [":" * bool(sign) for sign in signs])
    below, above = ([value.error(side) if value else None for value in values] for side in (-1, 1))
    if any(low and high and not math.isclose(low, high) for low, high in zip(below, above, strict=True)):
        yield numbers("e_", f"Lower error on {label}, to its 16% point", below)
        yield numbers("E_", f"Upper error on {label}, to its 84% point", above)
    elif any(below):
        yield numbers("e_", f"Error on {label}", below)
    if any(marks := [value.marks if value else "" for value in values]):
        yield _Field(f"n_{label}", "---", f"Note on {label} ({footnotes})", marks)


def _number_format(column: _Column) -> tuple[str, str]:
    """The formats, of Fortran and of Python, that give the smallest error two figures."""
    if pa.types.is_integer(column.field.type):
        return "I{}", "d"
    name, values = column.field.name, list(filter(None, column.cells))
    if (decimals := POSITION_DECIMALS if name.endswith(POSITIONS) else column.quantity.decimals) is None:
        sizes = [abs(value.value) for value in values if value.value]
        if not 1e-3 <= min(sizes, default=1) <= max(sizes, default=1) < 1e6:
            return "E{}.2", ".2e"
    finest = min(filter(None, (value.error(-1) or abs(value.value) / 10 for value in values)), default=1)
    if decimals is None or name.endswith("_arcmin") or any(value.error(-1) for value in values):
        decimals = min(max(1 - math.floor(math.log10(finest)), 1), POSITION_DECIMALS)
    return f"F{{}}.{decimals}", f"z.{decimals}f"
