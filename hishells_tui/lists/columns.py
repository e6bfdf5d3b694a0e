"""A list's columns as text, what their labels mean, what the user may ask for, and what is said back.

`--help` shows the roles and the published lists, so this file imports no library.
"""

import codecs
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress, count
from statistics import mode
from typing import Any, NamedTuple

from hishells_tui.errors import UserError
from hishells_tui.inputs import OBJECT_KINDS, Distance, as_list, require_choice

SPELLINGS = {
    "deg": "deg degs degree degrees decimaldegrees ° º dms ddmmss ddmm",
    "hour": "h hr hrs hour hours hourangle hms hhmmss hhmm",
    "arcmin": "arcmin arcmins arcminute arcminutes amin ' ′ ’",
    "arcsec": "arcsec arcsecs arcsecond arcseconds asec \" '' ″ ”",
    "rad": "rad radian radians",
    "pc": "pc parsec parsecs",
    "kpc": "kpc",
    "Mpc": "mpc",
    "lyr": "ly lyr",
    "km/s": "km/s kms kms1 km/sec",
    "m/s": "m/s ms1",
}
UNITS = {spelling: unit for unit, spellings in SPELLINGS.items() for spelling in spellings.split()}
EQUINOX = re.compile(r"icrs|fk[45]|(?<![\d.])[bj]?(?:18\d[05]|19\d[05]|2000)(?:\.0)?(?!\d)", re.IGNORECASE)
LONGEST_LABEL = 60  # that can name a role; whole lines are tried as labels in the search for a header
PLAIN = {ord(dash): "-" for dash in "−–"} | {wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)}
CLAUSE_END = re.compile(r"[;\n]|\.\s|,(?! *(?:in |given |arc|deg|k?pc|k?m/s))")
BLANKS = {"", "-", "--", "---", "–", "—", "~", "?", ".", "...", "…", "nan", "null", "none", "na", "n/a", "#n/a"}

POSITION_ROLES = ("l", "b", "lb", "ra", "dec", "radec")
ROLES = ("name", *POSITION_ROLES, "radius", "diameter", "minor", "distance", "distance_error", "v_lsr", "v_exp")
MOST_NAMED = 10


class Source(NamedTuple):
    """A published list on VizieR."""

    kind: str
    table: str
    title: str


SERVER = "https://vizier.cds.unistra.fr"
SOURCES = {
    "green": Source("snr", "VII/297/snrs", "Green's supernova remnants"),
    "vanderhucht2001": Source("wr", "III/215/table13", "van der Hucht's Wolf-Rayet stars"),
    "rate2020": Source("wr", "J/MNRAS/493/1512/table1", "Rate and Crowther's Wolf-Rayet stars, with Gaia distances"),
    "ehlerova2005": Source("shell", "J/A+A/437/101/table1", "Ehlerova and Palous's HI shells"),
}


def unit_named(text: str) -> str | None:
    """The unit that `text` spells, if it is one that a list may use."""
    plain = re.sub(r'(?<=ss)\.s+|[\s.:^{}()\[\]−-]|^"(?=\w)|(?<=\w)"$', "", text.lower())
    return UNITS.get(plain)


def units_said(text: str) -> set[str]:
    """The units that a sentence gives: "in arcminutes", "(pc)" or "size: arcsec"."""
    text = re.sub(r"arc[ -](?=min|sec)", "arc", re.sub(r"(min|sec)\w* of arc", r"arc\1", text))
    words = re.findall(r"(?=(?:\bin |units of |[(\[]|[:,=] *)([\w/°]+))", text)
    return {unit for word in words if (unit := unit_named(word)) and unit not in ("hour", "rad")}


@dataclass(frozen=True, eq=False)
class Column:
    """Cells as text, and what the file says of them."""

    label: str
    cells: list[str] = field(default_factory=list)
    stated_unit: str = ""
    description: str = ""
    stands_for: str = ""  # the key of a column that is worked out from others

    @cached_property
    def _meaning(self) -> tuple[str, str | None]:
        if len(self.label) > LONGEST_LABEL or not any(map(str.isalpha, self.label)):
            return "", None
        text = re.sub(r"^(RAd|(?i:ra_d))\b", "ra_deg", self.label.translate(PLAIN)).lower()  # `Rad` is a radius
        text = re.sub(r"<br>|[(\[,]\s*[)\]]", " ", EQUINOX.sub("", text))
        for tail in re.finditer(r"(?:\bin\b|[\s_(\[/,])+|(?=[°'\"′″])", text):
            stem, unit = text[: tail.start()], unit_named(text[tail.end() :].replace("_", "").strip(" ,"))
            if unit and re.search("[^\\W_]", stem):
                return re.sub(r"[\W_]", "", stem), unit
        return re.sub(r"[\W_]", "", text), None

    @property
    def key(self) -> str:
        """The label without its case, punctuation, equinox or unit: `J2000_ra (hh:mm:ss)` gives `ra`."""
        return self.stands_for or self._meaning[0]

    @property
    def unit(self) -> str | None:
        """The unit that the file states, else the one in the label."""
        stated = self.stated_unit.strip(" -")
        stated = "deg" if stated == "d" and self.key.startswith("de") else stated  # as in "d m s"; else it is days
        return (unit_named(stated) or stated) if stated else self._meaning[1]

    @property
    def is_measure(self) -> bool:
        """Whether it holds numbers, and not their errors."""
        return any(value[:1].isdigit() for value in self.values) and not re.search("^[eE]_|err", self.label)

    @cached_property
    def values(self) -> list[str]:
        """The cells, with every way of writing "no value" made empty and minus signs and full-width forms plain."""
        return ["" if cell.lower() in BLANKS else cell.translate(PLAIN) for cell in self.cells]


@dataclass(frozen=True)
class TextTable:
    """A list as its file holds it."""

    columns: list[Column]
    preamble: str = ""  # what the file says above its rows: titles, comments, header cards
    remarks: str = ""  # the titles and comments that a person wrote, wherever they are
    has_decimal_points: bool = True  # by its format. Text with other separators than commas may write 3.400 for 3400
    notes: Sequence[str] = ()  # on what the file holds that could not be read

    def __len__(self) -> int:
        return len(self.columns[0].cells) if self.columns else 0

    def matching(self, *patterns: str) -> list[Column]:
        """The columns that hold something and whose key fits a pattern, those of earlier patterns first."""
        fits = (column for pattern in patterns for column in self.columns if re.fullmatch(pattern, column.key))
        return [column for column in fits if any(column.values)]

    def first(self, pattern: str) -> Column | None:
        """The first column whose key fits a pattern, even an empty one."""
        return next((column for column in self.columns if re.fullmatch(pattern, column.key)), None)

    def said_of(self, column: Column, topic: str) -> str:
        """In lower case: the column's description, else the remarks on its label, else those that open on `topic`."""
        if column.description:
            return column.description.lower()
        label = rf"(?<!\w){re.escape(column.label.lower())}(?!\w)"
        opening = rf"^\W*(?:(?:all|the|note|and|angular|with)\W+)*(?:{topic})\b"
        clauses = CLAUSE_END.split(self.remarks.lower())
        said = [clause for clause in clauses if re.search(label, clause)]
        if not units_said("; ".join(said)):
            said += [clause for clause in clauses if re.search(opening, clause)]
        return "; ".join(said)

    def unit_of(self, column: Column, units: Iterable[str], topic: str) -> str | None:
        """The column's own unit, else the only one of `units` that the file's words give it."""
        said = units_said(self.said_of(column, topic)).intersection(units)
        return column.unit or (said.pop() if len(said) == 1 else None)

    def with_unit_columns(self) -> "TextTable":
        """Give each column the units in one such as `Dist_unit`. A bare `unit` belongs to the last value before it."""
        columns = list(self.columns)
        for units in self.matching(r"\w*units?|units?\w+"):
            stem, named = re.sub("units?", "", units.key), [unit_named(text) or "" for text in units.values]
            before = enumerate(self.columns if stem else self.columns[: self.columns.index(units)])
            owners = [i for i, column in before if column.key.startswith(stem) and column.is_measure]
            if owners and any(named) and not (owner := columns[owners[-1]]).unit:
                usual = mode(filter(None, named))
                cells = [
                    cell + unit * (unit != usual and bool(cell)) for cell, unit in zip(owner.values, named, strict=True)
                ]
                columns[owners[-1]] = replace(owner, cells=cells, stated_unit=usual)
        return replace(self, columns=columns)

    def with_limits(self, column: Column) -> Column:
        """Return a column with the signs of its limits, which CDS tables keep apart in one such as `l_Dist`."""
        for flags in (other for other in self.columns if other.label == f"l_{column.label}"):
            pairs = zip(flags.values, column.values, strict=True)
            return replace(column, cells=[value and re.sub("[^<>≤≥]", "", flag) + value for flag, value in pairs])
        return column

    def by_label(self) -> dict[str, Column]:
        """A label's second use gains `_2`, and a column without one is called by its number."""
        columns: dict[str, Column] = {}
        for number, column in enumerate(self.columns, 1):
            stem = column.label or f"column{number}"
            labels = chain([stem], (f"{stem}_{use}" for use in count(2)))
            columns[next(label for label in labels if label not in columns)] = column
        return columns


@dataclass(frozen=True)
class Choices:
    """What the user says about a list."""

    kind: str
    uses: dict[str, str] = field(default_factory=dict)  # role -> "COLUMN", "COLUMN:UNIT", or "" for no column
    equinox: int | None = None
    encoding: str = "utf-8-sig"
    distance: Distance | None = None  # of every object

    def __post_init__(self) -> None:
        require_choice(self.kind, OBJECT_KINDS, "a kind of list")
        if self.equinox is not None and self.equinox not in range(1800, 2001):
            raise UserError(f"The equinox is a year from 1800 to 2000, not {self.equinox!r}.")
        try:
            codecs.lookup(self.encoding)
        except (LookupError, TypeError):
            raise UserError(f"{self.encoding!r} is not an encoding. Try utf-8, cp1252 or utf-16.") from None
        if self.distance and (self.uses.get("distance") or self.uses.get("distance_error")):
            raise UserError("Give --distance or a column of distances with --use, not both.")
        if self.distance and (self.distance[1] or 0) >= self.distance[0]:
            given = "{:g},{:g}".format(*self.distance)
            raise UserError(f"{given} is not a distance in kpc with a smaller error, such as 780 or 1.6,0.2.")

    def column(self, role: str, table: TextTable) -> Column | None:
        """The column that the user gave this role, in the unit they gave."""
        text = self.uses.get(role)
        if not text:
            return None
        if column := _labelled(text, table):
            return column
        label, _, unit = text.rpartition(":")
        if not label or not (column := _labelled(label, table)):
            raise UserError(f"there is no column {label or text!r}. The columns are {some([*table.by_label()], 40)}.")
        if not unit_named(unit):
            raise UserError(f"{unit!r} is not a unit. Use one of {', '.join(SPELLINGS)}.")
        return replace(column, stated_unit=unit)


def _labelled(label: str, table: TextTable) -> Column | None:
    columns = table.by_label()
    return columns.get(label) or next((columns[own] for own in columns if own.lower() == label.lower()), None)


def parse_uses(use: Any) -> dict[str, str]:
    """Return the column for each role, from a mapping or from texts of the form ROLE=COLUMN."""
    texts = [f"{role}={column or ''}" for role, column in use.items()] if isinstance(use, Mapping) else as_list(use)
    uses = {}
    for text in map(str, texts):
        role, equals, column = text.partition("=")
        if not equals or role.strip().lower() not in ROLES:
            raise UserError(f"--use {text!r} is not ROLE=COLUMN. The roles are {', '.join(ROLES)}.")
        uses[role.strip().lower()] = column.strip()
    return uses


@dataclass
class ImportReport:
    """Which column was taken for what, and which rows need a look."""

    columns: dict[str, str] = field(default_factory=dict)  # for each role: the labels, and how they were read
    notes: list[str] = field(default_factory=list)

    def take(self, role: str, columns: Iterable[Column], how: str = "") -> None:
        labels = ", ".join(dict.fromkeys(column.label for column in columns))
        self.columns[role] = f"{labels}  [{how}]" if labels and how else labels or how

    def note_rows(self, all_names: Iterable[str], chosen: Iterable[object], what: str) -> None:
        if names := list(compress(all_names, chosen)):
            self.notes.append(f"{len(names):,} {'row' if len(names) == 1 else 'rows'} {what}: {some(names)}")


def some(names: Sequence[str], most: int = MOST_NAMED) -> str:
    shown = ", ".join(name[:60] for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")
