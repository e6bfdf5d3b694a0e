"""The sky axes of a header as a standard projection."""

import math
import re
from dataclasses import replace

import numpy as np

from hishells_tui.cube.axes import Axes, axis_type
from hishells_tui.cube.cards import Cards
from hishells_tui.cube.projection import Projection
from hishells_tui.errors import UserError

DEGREES = {"": 1, "DEG": 1, "DEGREE": 1, "ARCMIN": 1 / 60, "ARCSEC": 1 / 3600, "RAD": math.degrees(1)}
DEGREES["RADIAN"] = DEGREES["RAD"]
OLD_CODES = {"ATF": "AIT", "FLT": "CAR"}


def read_projection(axes: Axes, car: str | None) -> Projection:
    cards, pair = axes.cards, (axes.longitude, axes.latitude)
    degrees = np.array([_degrees(cards, axis) for axis in pair])
    longitude, latitude = (degrees * [cards.required(f"CRVAL{axis}") for axis in pair]).tolist()
    if abs(latitude) > 90:
        raise UserError(f"the header's CRVAL{axes.latitude} is a latitude of {latitude:g} deg. Correct that card.")
    system, equinox = _system(cards) if axis_type(cards, axes.longitude)[0] == "RA" else ("GALACTIC", None)
    projection = Projection(
        code=_code(axes),
        reference_deg=(longitude % 360, latitude),
        reference_pixel=(cards.required(f"CRPIX{pair[0]}") - 1, cards.required(f"CRPIX{pair[1]}") - 1),
        matrix_deg=tuple((degrees[:, None] * axes.matrix(pair)).ravel().tolist()),
        system=system,
        equinox=equinox,
        parameters=_parameters(cards, pair),
    )
    x, y = ((axes.lengths[axis] - 1) / 2 for axis in pair)
    projection = _standard(projection, cards, car).centred(x, y)
    try:
        sides = projection.pixel_sides_arcmin(x, y)
    except ValueError as error:
        cause = str(error).strip().splitlines()[-1]
        raise UserError(f"its projection, {projection.code}, cannot be read. {cause} Correct the header.") from error
    if not all(1e-6 < side < 1800 for side in sides):
        raise UserError("the header puts the middle of the map off the sky. Correct its CRPIX and CDELT cards.")
    return projection


def _degrees(cards: Cards, axis: int) -> float:
    unit = cards.text(f"CUNIT{axis}")
    if unit.removesuffix("S") not in DEGREES:
        raise UserError(f"the header's CUNIT{axis} is {unit!r}, which is not an angle. Correct that card.")
    return DEGREES[unit.removesuffix("S")]


def _code(axes: Axes) -> str:
    first, second = ("-".join(axis_type(axes.cards, axis)[1:]) for axis in (axes.longitude, axes.latitude))
    if first != second or len(first) not in (0, 3):
        raise UserError(f"its axes ({axes.names}) are not in one plain projection. Regrid it, or correct them.")
    return OLD_CODES.get(first, first)


def _parameters(cards: Cards, pair: tuple[int, int]) -> tuple[tuple[str, float], ...]:
    names = {"LONPOLE": "LONPOLE", "LONGPOLE": "LONPOLE", "LATPOLE": "LATPOLE"}
    for key in cards.values:
        if (match := re.fullmatch(r"PV(\d+)_(\d+)", key)) and int(match[1]) in pair:
            names[key] = f"PV{pair.index(int(match[1])) + 1}_{int(match[2])}"
    values = {name: value for key, name in names.items() if (value := cards.number(key)) is not None}
    # CASA writes these as zeros for every projection; zero is their default wherever they have one.
    return tuple((name, value) for name, value in values.items() if value or not name.startswith("PV2"))


def _system(cards: Cards) -> tuple[str, float | None]:
    system = (cards.text("RADESYS") or cards.text("RADECSYS")).removesuffix("-NO-E")
    year = (cards.text("EQUINOX") or cards.text("EPOCH") or system).lstrip("JB").replace("D", "E")
    equinox = float(year) or None if re.fullmatch(r"\+?\d*\.?\d+\.?(E[-+]?\d+)?", year) else None
    if equinox and not 1800 < equinox < 2200:
        raise UserError(f"the header's equinox, {equinox:g}, is not a year of this era. Correct its EQUINOX or EPOCH.")
    if system == "ICRS":
        return system, None
    if system in ("FK4", "FK5"):
        return system, equinox or (1950.0 if system == "FK4" else 2000.0)
    if system not in ("", "J2000", "B1950"):
        raise UserError(f"its coordinates are in the {system} system. Regrid it to ICRS, FK5, FK4 or Galactic.")
    if equinox is None:
        cards.assume("The header gives no equinox: RA and Dec are taken as ICRS, as the FITS standard says.")
        return "ICRS", None
    return "FK4" if equinox < 1984 else "FK5", equinox


def _standard(projection: Projection, cards: Cards, car: str | None) -> Projection:
    """Put what AIPS, and surveys older than the standard, meant by a projection into the standard's terms."""
    latitude, poles = projection.reference_deg[1], dict(projection.parameters)
    if projection.code == "NCP":
        if latitude == 0:
            raise UserError("its projection is NCP, which is undefined on the equator. Correct the header.")
        return replace(projection, code="SIN", parameters=(("PV2_2", 1 / math.tan(math.radians(latitude))),))
    if projection.code == "GLS":
        return _from_equator(projection, "SFL")
    if not projection.code:
        cards.assume("The header names no projection: the map is read as a plain linear grid.")
        return _from_equator(projection, "CAR")
    if projection.code == "CAR":
        if latitude == 0 and poles.get("LONPOLE", 0) == 0 and poles.get("LATPOLE", 90) >= 0:
            return _from_equator(projection, "CAR")  # both readings agree
        if car == "linear" or (car is None and not poles.keys() & {"LONPOLE", "LATPOLE"}):
            cards.assume(
                "CAR is read as a plain linear grid, as the CGPS and LAB surveys mean it. "
                "For the FITS standard's oblique reading, give --car standard."
            )
            return _from_equator(projection, "CAR")
        cards.assume("CAR is read as the FITS standard's oblique projection. For a plain grid, give --car linear.")
    return projection


def _from_equator(projection: Projection, code: str) -> Projection:
    """For maps whose reference latitude is only an offset."""
    longitude, latitude = projection.reference_deg
    x, y = projection.from_plane(0, -latitude)
    pixel = (float(x), float(y))
    return replace(projection, code=code, reference_deg=(longitude, 0.0), reference_pixel=pixel, parameters=())
