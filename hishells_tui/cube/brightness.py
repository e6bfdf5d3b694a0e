"""The beam, and the factor that takes a file's values to kelvin."""

import math
import re
from dataclasses import dataclass

import numpy as np

from hishells_tui.cube.cards import Cards
from hishells_tui.cube.grid import HI_HZ
from hishells_tui.cube.options import ReadOptions
from hishells_tui.errors import UserError

KELVIN_PER_JY_SR = 1e-26 * 299792458.0**2 / (2 * 1.380649e-23 * HI_HZ**2)  # Rayleigh-Jeans, at the line's rest
SR_PER_ARCSEC2 = math.radians(1 / 3600) ** 2
NARROWEST_BEAM_ARCSEC, WIDEST_BEAM_ARCSEC = 1e-3, 5 * 3600
MOST_PIXELS_IN_A_BEAM = 100  # across it; a header that claims more has its beam in the wrong unit
PREFIXES = {"": 1, "M": 1e-3, "MILLI": 1e-3, "U": 1e-6, "MICRO": 1e-6, "W": 5e-3}  # the last is the Westerbork unit
TEMPERATURE = r"(M|MILLI)?(?:DEG(?:REES?)?)?(?:K|KELVINS?)(?:T?(?:B|MB|A|R)|BRIGHTNESS\w*|RJ)?|T(?:B|MB)K?"
FLUX = r"(M|MILLI|U|MICRO|W)?(?:JY|JANSKYS?)(?:/|PER)?(BEAM|BM|B|PIXEL|PIX|SR|ARCSEC-?2)(?:AREA)?(?:-1)?"


@dataclass(frozen=True, eq=False)
class Beam:
    major_arcsec: float
    minor_arcsec: float
    source: str
    areas_arcsec2: np.ndarray | None = None  # major × minor for each channel, from a table

    @property
    def arcmin(self) -> float:
        return math.sqrt(self.major_arcsec * self.minor_arcsec) / 60


def read_beam(cards: Cards, table_arcsec: np.ndarray | None, pixel_arcsec: float, options: ReadOptions) -> Beam | None:
    """`table_arcsec` is [channel, major or minor], from a BEAMS extension."""
    if options.beam_arcsec:
        cards.assume("The beam is the one given with --beam, whatever the header says.")
        return Beam(*options.beam_arcsec, "--beam")
    # CASA writes 1e-38 for a channel with no beam.
    if table_arcsec is not None and (known := (table_arcsec > NARROWEST_BEAM_ARCSEC).all(1)).any():
        major, minor = np.median(table_arcsec[known], 0).tolist()
        return Beam(major, minor, "median of the BEAMS table", np.where(known, table_arcsec.prod(1), np.nan))
    widest = min(WIDEST_BEAM_ARCSEC, MOST_PIXELS_IN_A_BEAM * pixel_arcsec)
    for major_key, minor_key in (("BMAJ", "BMIN"), ("BMMAX", "BMMIN"), ("BMMAJ", "BMMIN")):
        if (major := cards.number(major_key) or 0) > 0:
            minor = max(cards.number(minor_key) or 0, 0) or major
            named = re.search("ARCSEC|ARCMIN", cards.comments[major_key])
            unit = named[0] if named else "ARCSEC" if major_key == "BMMAJ" else "DEG"  # BMMAJ is GIPSY's
            arcsec = {"ARCSEC": 1, "ARCMIN": 60, "DEG": 3600}[unit]
            if not NARROWEST_BEAM_ARCSEC < min(major, minor) * arcsec <= max(major, minor) * arcsec <= widest:
                raise UserError(
                    f"the header's beam, {major:g} x {minor:g} {unit.lower()} by {major_key}, does not fit "
                    f"pixels of {pixel_arcsec:.3g} arcsec. Give it with --beam ARCSEC."
                )
            return Beam(major * arcsec, minor * arcsec, major_key)
    return _beam_in_history(cards, widest)


def _beam_in_history(cards: Cards, widest_arcsec: float) -> Beam | None:
    """AIPS writes degrees in its CLEAN line, and arcseconds in a task's inputs. The last line is the current one."""
    number = r"\s*=\s*(\d*\.?\d+(?:E[-+]?\d+)?)\s*(ARCSEC)?\s*"
    lines = re.findall(f"BMAJ{number}BMIN{number}", " ".join(cards.history).upper())
    for major, in_arcsec, minor, _ in reversed(lines):
        axes = [float(axis) * (1 if in_arcsec else 3600) for axis in (major, minor)]
        if NARROWEST_BEAM_ARCSEC < min(axes) <= max(axes) <= widest_arcsec:
            cards.assume("The beam is taken from the header's HISTORY.")
            return Beam(axes[0], axes[1], "HISTORY")
    return None


def read_gain(cards: Cards, beam: Beam | None, pixel_arcsec: float, given: str | None) -> tuple[np.ndarray, bool]:
    """Kelvin per unit of the file at the rest frequency, for all channels or for each; and whether that is a flux."""
    stated = given or cards.values.get("BUNIT", "")
    unit = re.sub(r"[\s.*^_,()\[\]{}']", "", stated.upper())
    unit = re.sub(r"^([A-Z]+-\d)(\w+)$", r"\2\1", unit)  # astropy has written "beam-1 Jy"
    if given:
        cards.assume(f"The brightness is in {given}, from --unit.")
    if match := re.fullmatch(TEMPERATURE, unit):
        return np.array(PREFIXES[match[1] or ""], float), False
    if not (match := re.fullmatch(FLUX, "WJY/BEAM" if unit in ("WU", "W/U") else unit)):
        found = f"its unit is {stated!r}, which is not a brightness" if unit else "the header gives no brightness unit"
        cards.questions.append(f"{found}. If this is an HI cube, give the unit with --unit K or --unit Jy/beam.")
        return np.array(1.0), False
    jansky = 1e6 if match[2] == "SR" and stated.startswith("M") else PREFIXES[match[1] or ""]
    area_arcsec2: float | np.ndarray
    if not match[2].startswith("B"):
        area_arcsec2 = {"P": pixel_arcsec**2, "S": 1 / SR_PER_ARCSEC2, "A": 1}[match[2][0]]
    elif beam:
        axes_arcsec2 = beam.major_arcsec * beam.minor_arcsec if beam.areas_arcsec2 is None else beam.areas_arcsec2
        area_arcsec2 = math.pi / (4 * math.log(2)) * axes_arcsec2
    else:
        cards.questions.append("the unit is Jy/beam but the header has no beam. Give it with --beam ARCSEC.")
        area_arcsec2 = math.nan
    return np.asarray(jansky * KELVIN_PER_JY_SR / (area_arcsec2 * SR_PER_ARCSEC2)), True
