"""A FITS header as text. Importing astropy for this would take half as long as reading a CGPS mosaic."""

import math
import re
from collections.abc import Mapping

from hishells_tui.errors import UserError

CARD = 80
VALUE = re.compile(r"=\s*(?:'((?:[^']|'')*)'|([^/]*))[^/]*/?(.*)")


class Cards:
    """Also gathers what was assumed in reading the header, and what only the user can tell, to ask it all at once."""

    def __init__(self, header: str) -> None:
        self.values: dict[str, str] = {}
        self.comments: dict[str, str] = {}
        self.history: list[str] = []
        self.assumptions: list[str] = []
        self.questions: list[str] = []
        for start in range(0, len(header), CARD):
            key, rest = header[start : start + 8].strip().upper(), header[start + 8 : start + CARD]
            if key == "END":
                break
            if key in ("HISTORY", "COMMENT"):
                self.history.append(rest)
            elif key not in self.values and (match := VALUE.match(rest)):
                self.values[key], self.comments[key] = (match[1] or match[2] or "").strip(), match[3].upper()

    def assume(self, sentence: str) -> None:
        self.assumptions.append(sentence)

    def text(self, key: str) -> str:
        """In capitals, and empty if the card is absent."""
        return self.values.get(key, "").upper()

    def number(self, *keys: str) -> float | None:
        """From the first of the cards that has a value."""
        for key in keys:
            if text := self.text(key):
                try:
                    number = float(text.replace("D", "E"))
                except ValueError:
                    number = math.nan
                if not abs(number) < 1e30:
                    raise UserError(f"the header's {key} is {text!r}, which is not a usable number. Correct that card.")
                return number
        return None

    def required(self, key: str) -> float:
        if (number := self.number(key)) is None:
            raise UserError(f"the header has no {key}, without which it cannot be read. Add that card.")
        return number


def header_text(values: Mapping[str, str | float]) -> str:
    def written(value: str | float) -> str:
        if isinstance(value, str):
            return f"'{value:8}'"
        return f"{'T' if value is True else str(value).upper():>20}"

    return "".join(f"{key:8}= {written(value):70}" for key, value in values.items()) + "END".ljust(CARD)
