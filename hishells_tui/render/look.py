"""What a terminal can show, and the inks that every picture uses."""

import os
import sys
import unicodedata
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console

# The terminal's own sixteen colours, so that light and dark backgrounds both work.
FAINT = "dim"
TITLE = "bold"
FIT = "cyan"
MATCH = "bold green"
ALERT = "yellow"
VERDICT_INKS = {"shell": "green", "likely": "cyan", "unsure": "yellow", "false": "red", "disputed": "magenta"}
VERDICT_MARKS = {"shell": "S", "likely": "L", "unsure": "U", "false": "F", "disputed": "!", "duplicate": "="}

SPELLINGS = str.maketrans({"±": "+-", "≥": ">=", "°": "", "☉": "sun", "³": "3", "σ": " sigma"})
LOOKALIKES = {
    character: plain
    for plain, characters in {
        "-": "─━╌▔▁╴╶╸╺−–—",
        "|": "│┃▏▎▕▊",
        "+": "┌┐└┘╭╮╰╯├┤┬┴┼",
        ":": "┊",
        ".": "·…░",
        "#": "■█▀▄▌▐▂▃▅▆▇▉▋▍",
        "'": "′‘’",
        '"': "″“”",
        "^": "▲↑",
        "v": "▼↓",
        "<": "←",
        ">": "→▶🔎",
        "*": "●•",
    }.items()
    for character in characters
}


@dataclass(frozen=True)
class Look:
    ascii: bool = True
    colours: bool = False  # 256 or more: with fewer, maps are shaded with characters

    @classmethod
    def of(cls, console: Console, ascii: bool | None = None) -> "Look":
        """For this console. Unless told, ASCII where the locale is not UTF-8."""
        colours = console.color_system in ("256", "truecolor") and "NO_COLOR" not in os.environ
        return cls(not _is_utf8_locale() if ascii is None else ascii, colours)

    def spell(self, text: str) -> str:
        return as_ascii(text.translate(SPELLINGS)) if self.ascii else text


def as_ascii(text: str) -> str:
    """The nearest ASCII that fills as many cells."""
    return text if text.isascii() else "".join(c if c.isascii() else _lookalike(c) for c in text)


def _lookalike(character: str) -> str:
    base = LOOKALIKES.get(character) or unicodedata.normalize("NFD", character)[0]
    width = cell_len(character)
    return (base if base.isascii() else "?" * width).ljust(width)[:width]


def _is_utf8_locale() -> bool:
    """By its name, since a host often lacks the locale that SSH forwards. Python itself replaces C by C.UTF-8."""
    names = [os.environ.get(variable) for variable in ("LC_ALL", "LC_CTYPE", "LANG")]
    if sys.flags.utf8_mode and names[1] == "C.UTF-8":
        del names[1]
    return "UTF" in next(filter(None, names), "C").upper()
