"""A list as its file holds it: columns of text, and what their labels say."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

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
BLANKS = frozenset(
    ["", "-", "--", "---", "–", "—", "~", "?", ".", "...", "…", "nan", "null", "none", "na", "n/a", "#n/a"]
)


def unit_named(text: str) -> str | None:
    """The unit that `text` spells, if it is one that a list may use."""
    plain = re.sub(r'(?<=ss)\.s+|[\s.:^{}()\[\]−-]|^"(?=\w)|(?<=\w)"$', "", text.lower())
    return UNITS.get(plain)


@dataclass(frozen=True, eq=False)
class Column:
    label: str
    cells: list[str] = field(default_factory=list)
    stated_unit: str = ""
    description: str = ""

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
        return self._meaning[0]

    @property
    def unit(self) -> str | None:
        """The unit that the file states, else the one in the label."""
        stated = self.stated_unit.strip(" -")
        stated = "deg" if stated == "d" and self.key.startswith("de") else stated  # as in "d m s"; else it is days
        return (unit_named(stated) or stated) if stated else self._meaning[1]

    @cached_property
    def values(self) -> list[str]:
        """The cells, with every way of writing "no value" made empty and minus signs and full-width forms plain."""
        return ["" if cell.lower() in BLANKS else cell.translate(PLAIN) for cell in self.cells]


@dataclass(frozen=True)
class Sheet:
    columns: list[Column]
    preamble: str = ""  # what the file says above its rows: titles, comments, header cards

    def __len__(self) -> int:
        return len(self.columns[0].cells) if self.columns else 0

    def matching(self, *patterns: str) -> list[Column]:
        """The columns that hold something and whose key fits a pattern, those of earlier patterns first."""
        fits = (column for pattern in patterns for column in self.columns if re.fullmatch(pattern, column.key))
        return [column for column in fits if any(column.values)]

    def unique_labels(self) -> list[str]:
        """A label's second use gains `_2`, and a column without one is called by its number."""
        seen: Counter[str] = Counter()
        labels = []
        for number, column in enumerate(self.columns, 1):
            label = stem = column.label or f"column{number}"
            while seen[label]:
                seen[stem] += 1
                label = f"{stem}_{seen[stem]}"
            seen[label] = 1
            labels.append(label)
        return labels
