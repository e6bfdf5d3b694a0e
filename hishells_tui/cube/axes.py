"""Which axis of a header is which, and the steps along them."""

import math
import re
from dataclasses import dataclass

import numpy as np

from hishells_tui.cube.cards import Cards
from hishells_tui.errors import UserError

LONGITUDES = {"GLON": "GLAT", "LII": "BII", "RA": "DEC"}
SPECTRAL = ("VEL", "FELO", "VRAD", "VOPT", "VLSR", "V_LSR", "VHEL", "FREQ", "WAVE", "ZOPT")
MATRIX_KEYS = ("{}{}_{}", "{}{:02}_{:02}", "{}{:03}{:03}")  # the standard's, CASA's and AIPS's


@dataclass(frozen=True)
class Axes:
    """Axes go by their FITS numbers, from 1."""

    cards: Cards
    lengths: dict[int, int]
    spectral: int | None
    latitude: int
    longitude: int
    stokes: int | None
    names: str

    def matrix(self, axes: tuple[int, ...]) -> np.ndarray:
        """World units per pixel among some axes: from PC and CDELT, else CD, else CDELT and the latitude's CROTA."""
        cards, pc, cd = self.cards, self._elements("PC", axes), self._elements("CD", axes)
        is_turned = any(value != (i == j) for (i, j), value in pc.items())
        if any(cd.values()) and not is_turned:
            steps = cd
        else:
            scale = {i: 1 if is_turned and not cards.text(f"CDELT{i}") else cards.required(f"CDELT{i}") for i in axes}
            steps = {(i, j): scale[i] * value for (i, j), value in ({(i, i): 1.0 for i in axes} | pc).items()}
        if any(value and j not in axes and self.lengths[j] > 1 for (_, j), value in steps.items()):
            raise UserError("its matrix mixes the sky with another axis. Regrid it so that the axes are separate.")
        matrix = np.array([[steps.get((i, j), 0.0) for j in axes] for i in axes])
        if len(axes) == 2 and not is_turned and steps is not cd:
            angle = math.radians(cards.number(f"CROTA{axes[1]}") or 0)
            matrix = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) @ matrix
        if not abs(np.linalg.det(matrix)) > 1e-2 * np.abs(matrix).max() ** len(axes):
            names = " and ".join(cards.text(f"CTYPE{axis}") for axis in axes)
            raise UserError(f"the header gives {names} a step of zero, or next to it. Correct its CDELT, CD or PC.")
        return matrix

    def _elements(self, kind: str, axes: tuple[int, ...]) -> dict[tuple[int, int], float]:
        keys = {(i, j): [key.format(kind, i, j) for key in MATRIX_KEYS] for i in axes for j in self.lengths}
        return {place: value for place in keys if (value := self.cards.number(*keys[place])) is not None}


def axis_type(cards: Cards, axis: int) -> list[str]:
    """`RA---SIN` is ["RA", "SIN"], however many dashes it has."""
    return re.findall(r"[^- ]+", cards.text(f"CTYPE{axis}")) or [""]


def find_axes(cards: Cards, shape: tuple[int, ...]) -> Axes:
    lengths = dict(enumerate(reversed(shape), 1))
    names = ", ".join(cards.text(f"CTYPE{axis}") or "unnamed" for axis in lengths)
    # Where two axes could be the same thing, the longer one wins.
    found = {axis_type(cards, axis)[0]: axis for axis in sorted(lengths, key=lengths.__getitem__)}
    spectral = next((axis for name, axis in reversed(found.items()) if name.startswith(SPECTRAL)), None)
    for longitude, latitude in LONGITUDES.items():
        if longitude in found and latitude in found:
            return Axes(cards, lengths, spectral, found[latitude], found[longitude], found.get("STOKES"), names)
    raise UserError(
        f"its axes are {names}, with no pair of GLON and GLAT or of RA and DEC. "
        "Give a cube with Galactic or equatorial coordinates."
    )
