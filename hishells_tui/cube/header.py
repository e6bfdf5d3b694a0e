"""A FITS header's cards, whoever wrote them, and what was assumed in reading them."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hishells_tui.errors import UserError

LONGITUDES = {"GLON": "GLAT", "LII": "BII", "RA": "DEC"}
SPECTRAL = ("VEL", "FELO", "VRAD", "VOPT", "VLSR", "V_LSR", "VHEL", "FREQ", "WAVE", "ZOPT")


@dataclass(frozen=True)
class Axes:
    """The FITS numbers of the axes, from 1."""

    spectral: int | None
    latitude: int
    longitude: int
    stokes: int | None


class Cards:
    def __init__(self, header: Any) -> None:
        self.header = header
        self.assumptions: list[str] = []
        self.questions: list[str] = []  # what only the user can tell, gathered so as to ask for it all at once

    def assume(self, sentence: str) -> None:
        self.assumptions.append(sentence)

    def _value(self, key: str) -> Any:
        from astropy.io.fits import VerifyError

        try:
            return self.header.get(key)
        except VerifyError:
            card = self.header.cards[key]
            card.verify("silentfix+ignore")
            return card.value

    def written(self, key: str) -> str:
        """Empty if the card is absent."""
        value = self._value(key)
        return "" if value is None else str(value).strip()

    def text(self, key: str) -> str:
        return self.written(key).upper()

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
            raise UserError(f"the header has no {key}, so its coordinates are unknown. Add that card.")
        return number

    def comment(self, key: str) -> str:
        return self.header.comments[key].upper() if self.text(key) else ""

    @property
    def history(self) -> str:
        return "\n".join(str(line) for key in ("HISTORY", "COMMENT") for line in self.header.get(key, ()))

    @cached_property
    def lengths(self) -> dict[int, int]:
        return {axis: int(self.required(f"NAXIS{axis}")) for axis in range(1, int(self.required("NAXIS")) + 1)}

    def axis_type(self, axis: int) -> list[str]:
        """`RA---SIN` is ["RA", "SIN"], however many dashes it has."""
        return re.findall(r"[^- ]+", self.text(f"CTYPE{axis}")) or [""]

    def axes(self) -> Axes:
        names = {self.axis_type(axis)[0]: axis for axis in reversed(self.lengths)}
        spectral = next((axis for name, axis in names.items() if name.startswith(SPECTRAL)), None)
        for longitude, latitude in LONGITUDES.items():
            if longitude in names and latitude in names:
                return Axes(spectral, names[latitude], names[longitude], names.get("STOKES"))
        raise UserError(
            f"its axes are {self.axis_names()}, with no pair of GLON and GLAT or of RA and DEC. "
            "Give a cube with Galactic or equatorial coordinates."
        )

    def axis_names(self) -> str:
        return ", ".join(self.text(f"CTYPE{axis}") or "unnamed" for axis in self.lengths)

    def matrix(self, axes: tuple[int, ...]) -> np.ndarray:
        """World units per pixel among some axes: from PC and CDELT, else CD, else CDELT and the latitude's CROTA."""
        every = self.lengths

        def elements(kind: str) -> dict[tuple[int, int], float]:
            spellings = ("{}{}_{}", "{}{:02}_{:02}", "{}{:03}{:03}")  # the standard's, CASA's and AIPS's
            found = {(i, j): self.number(*(s.format(kind, i, j) for s in spellings)) for i in axes for j in every}
            return {place: value for place, value in found.items() if value is not None}

        pc, cd = elements("PC"), elements("CD")
        turned = any(value != (i == j) for (i, j), value in pc.items())
        if any(cd.values()) and not turned:
            steps = cd
        else:
            scale = {i: self.required(f"CDELT{i}") if not turned else self.number(f"CDELT{i}") for i in axes}
            unit = {(i, i): 1.0 for i in axes}
            steps = {(i, j): v * (1 if (s := scale[i]) is None else s) for (i, j), v in (unit | pc).items()}
        if any(value and j not in axes and every[j] > 1 for (_, j), value in steps.items()):
            raise UserError("its matrix mixes the sky with another axis. Regrid it so that the axes are separate.")
        matrix = np.array([[steps.get((i, j), 0.0) for j in axes] for i in axes])
        if len(axes) == 2 and not turned and steps is not cd:
            angle = math.radians(self.number(f"CROTA{axes[1]}") or 0)
            matrix = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) @ matrix
        if not abs(np.linalg.det(matrix)) > 1e-6 * np.abs(matrix).max() ** len(axes):
            names = " and ".join(self.text(f"CTYPE{axis}") for axis in axes)
            raise UserError(f"the header gives {names} a step of zero. Correct its CDELT, CD or PC cards.")
        return matrix
