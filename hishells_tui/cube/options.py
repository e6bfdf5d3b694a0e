"""What a user may say about how to read a cube, with flags or from Python."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hishells_tui.errors import UserError
from hishells_tui.inputs import Range, parse_longitudes, parse_number, parse_range

LIGHT_KMS = 299792.458
CHOICES = {
    "frame": ("lsr", "lsrd", "barycentric", "heliocentric"),
    "unit": ("K", "mK", "Jy/beam", "mJy/beam"),
    "velocity_unit": ("km/s", "m/s"),
    "car": ("linear", "standard"),
}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a cube. Each of the first five takes the place of what the header says, or fails to say.

    Numbers may be astropy quantities, and an end of a range may be None. A wrong value raises `UserError`.

    Parameters
    ----------
    beam_arcsec : float or (float, float), optional
        The beam's FWHM, or its major and minor FWHM.
    frame : {"lsr", "lsrd", "barycentric", "heliocentric"}, optional
        The frame that the cube's velocities are in.
    unit : {"K", "mK", "Jy/beam", "mJy/beam"}, optional
        The unit that its brightness is in.
    velocity_unit : {"km/s", "m/s"}, optional
        The unit that its velocities are in.
    car : {"linear", "standard"}, optional
        Read a CAR map as a plain grid, or as the FITS standard does.
    weights : str or Path, optional
        The survey's weight map. Pixels with next to no weight are left out.
    l_deg, b_deg, v_kms : (float, float), optional
        Limits in longitude, latitude and LSR velocity. ``l_deg=(358, 2)`` crosses zero. `Cube.read` gives what lies
        within them. A search also reads a margin around them, and reports the shells whose centres lie within.
    blank_v_kms : (float, float) or a list of them, optional
        Ranges of LSR velocity whose channels are bad, and are left out.
    """

    beam_arcsec: tuple[float, float] | None = None
    frame: str | None = None
    unit: str | None = None
    velocity_unit: str | None = None
    car: str | None = None
    weights: str | None = None
    l_deg: Range | None = None
    b_deg: Range | None = None
    v_kms: Range | None = None
    blank_v_kms: tuple[Range, ...] | None = None

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            try:
                object.__setattr__(self, name, checked(name, value))
            except UserError as error:
                raise UserError(f"{name}: {error}") from error

    @property
    def has_limits(self) -> bool:
        return bool(self.l_deg or self.b_deg or self.v_kms)


def checked(name: str, value: Any) -> Any:
    """The value of an option in its stored form, from a flag's text or from a Python value."""
    if value is None:
        return None
    if name in CHOICES:
        spelled = str(value).replace(" ", "")
        for choice in CHOICES[name]:
            if spelled.lower() == choice.lower() and not spelled.startswith("MJy"):  # mega is not milli
                return choice
        raise UserError(f"{value!r} is not one of {', '.join(CHOICES[name])}.")
    if name == "weights":
        if not isinstance(value, str | Path):
            raise UserError("give the path of a weight map.")
        return str(Path(value).expanduser().absolute())
    if name == "blank_v_kms":
        are_several = _is_sequence(value) and all(isinstance(part, str) or _is_sequence(part) for part in value)
        return tuple(sorted({checked("v_kms", part) for part in (value if are_several else [value])})) or None
    if name == "beam_arcsec":
        return _beam(_as_text(value, "arcsec", ","))
    if name == "l_deg":
        return _unambiguous(*parse_longitudes(_as_text(value, "deg", ":")))
    # An open end becomes the limit, because JSON has no infinity.
    unit, limit = ("deg", 90.0) if name == "b_deg" else ("km/s", LIGHT_KMS)
    return tuple(min(max(end, -limit), limit) for end in parse_range(_as_text(value, unit, ":")))


def _is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0


def _as_text(value: Any, unit: str, separator: str) -> str:
    """One number or several as a flag would give them, so that the same parser checks both."""
    if isinstance(value, str):
        return value
    parts = value if _is_sequence(value) else [value]
    try:
        numbers = [None if n is None else float(n.to_value(unit) if hasattr(n, "unit") else n) for n in parts]
    except (TypeError, ValueError) as error:
        raise UserError(f"{value!r} is not a number or a pair of numbers in {unit}.") from error
    if separator == ":" and len(numbers) != 2:
        raise UserError(f"{value!r} is not a range. Give a pair, as (low, high).")
    return separator.join("" if n in (None, math.inf if i else -math.inf) else repr(n) for i, n in enumerate(numbers))


def _beam(text: str) -> tuple[float, float]:
    axes = [parse_number(part) for part in text.replace("x", ",").split(",")]
    if len(axes) > 2 or not 0.1 <= min(axes) <= max(axes) <= 36000:
        raise UserError(f"{text!r} is not a beam. Write its FWHM in arcseconds, as 60 or as 26.1,21.5.")
    return max(axes), min(axes)


def _unambiguous(start: float, end: float) -> Range:
    """An arc of over 180° through zero starts below zero, since 260:100 would be refused as reversed."""
    return (start - 360, end) if 0 < start - end < 180 else (start, end)


def reading_of(run: Mapping[str, Any]) -> ReadOptions:
    """The options with which a row of `runs` read its cube."""
    values = json.loads(run.get("reading") or "{}")
    return ReadOptions(**values | {"l_deg": (arc := values.get("l_deg")) and _unambiguous(*arc)})
