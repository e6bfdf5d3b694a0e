"""The spectral axis of a header as radio velocities."""

import math
import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hishells_tui.cube.axes import Axes, axis_type
from hishells_tui.cube.cards import Cards
from hishells_tui.cube.frames import MOTIONS_KMS, read_frame
from hishells_tui.cube.grid import HI_HZ
from hishells_tui.cube.options import ReadOptions
from hishells_tui.cube.sphere import unit_vector
from hishells_tui.errors import UserError

LIGHT_KMS = 299792.458
LEAST_BAND_KMS = 20.0  # the twelve channels that a shell's spectrum needs
WIDEST_CHANNEL_KMS = 25.0  # a whole shell fits in one such channel
FASTEST_KMS = 60000.0  # a redshift of 0.25; the OH lines are 40,000 km/s the other way
FASTEST_TELESCOPE_KMS = 51.0  # through the LSR: the Earth's orbit and spin, and the Sun's motion
SAME_REST_KMS = 0.5  # headers round the rest frequency by up to this
CO_HZ = (115.271e9, 110.201e9, 109.782e9)  # CO, 13CO and C18O, J = 1-0

KMS = {"KM/S": 1, "M/S": 1e-3, "CM/S": 1e-5}
HERTZ = {"HZ": 1, "KHZ": 1e3, "MHZ": 1e6, "GHZ": 1e9}
METRES = {"M": 1, "CM": 1e-2, "MM": 1e-3}


@dataclass(frozen=True, eq=False)
class Spectrum:
    radio_kms: np.ndarray  # of each channel of the file, in its own frame
    frame: str
    convention: str

    @property
    def channel_kms(self) -> float:
        return float(np.ptp(self.radio_kms)) / (len(self.radio_kms) - 1)

    def to_lsr_kms(self, l_deg: ArrayLike, b_deg: ArrayLike) -> np.ndarray:
        """What to add to the file's velocities in a direction."""
        return unit_vector(l_deg, b_deg) @ MOTIONS_KMS[self.frame]


def read_spectrum(axes: Axes, axis: int, options: ReadOptions) -> Spectrum:
    cards = axes.cards
    name, *suffixes = axis_type(cards, axis)
    suffix = "-".join(suffixes)
    if re.search("LOG|TAB|GR[IA]|[WVA]2", suffix):
        raise UserError(f"its {name}-{suffix} channels are not evenly spaced. Regrid it to even velocities.")
    convention = _convention(cards, name, suffix)
    reference, step = cards.required(f"CRVAL{axis}"), axes.matrix((axis,)).item()
    if convention == "frequency" and reference == 0:  # GILDAS counts from the rest frequency
        reference = cards.number("RESTFREQ", "RESTFRQ") or 0
    offsets = step * (np.arange(1, axes.lengths[axis] + 1) - cards.required(f"CRPIX{axis}"))
    scale = _unit(cards, axis, convention, reference + offsets, options)
    reference, offsets = scale * reference, scale * offsets
    _check_line(cards, float(np.median(reference + offsets)) if convention == "frequency" else None)
    with np.errstate(all="ignore"):
        if name == "FELO" or suffix.startswith("F2"):  # even in frequency, with the step given at the reference
            below, centre, above = _to_radio(reference + scale * step * np.array([-0.5, 0, 0.5]), convention)
            radio_kms = centre + (above - below) * offsets / (scale * step)
        else:
            radio_kms = _to_radio(reference + offsets, convention)
    if convention == "frequency":
        radio_kms += _doppler_kms(cards, axis, suffix, reference, scale * step, options)
    _check_band(radio_kms)
    return Spectrum(radio_kms, read_frame(cards, axis, options.frame), convention)


def _convention(cards: Cards, name: str, suffix: str) -> str:
    named = {"FREQ": "frequency", "WAVE": "wavelength", "ZOPT": "redshift"}
    named |= {"VOPT": "optical velocity", "FELO": "optical velocity", "VRAD": "radio velocity"}
    if name[:4] in named:
        return named[name[:4]]
    defined = {"RAD": "radio", "OPT": "optical", "REL": "relativistic"}.get(cards.text("VELDEF")[:3])
    if code := cards.number("VELREF"):
        defined = defined or ("radio" if code >= 256 else "optical")
    if not defined:
        defined = "optical" if suffix.startswith("HEL") else "radio"
        cards.assume(f"The header does not say how velocity is defined: the {defined} convention is used.")
    return f"{defined} velocity"


def _to_radio(values: ArrayLike, convention: str) -> np.ndarray:
    """From km/s, hertz, metres or a redshift."""
    values = np.asarray(values)
    if convention == "radio velocity":
        return values
    of_rest_frequency = {
        "frequency": lambda: values / HI_HZ,
        "wavelength": lambda: 1000 * LIGHT_KMS / values / HI_HZ,
        "redshift": lambda: 1 / (1 + values),
        "optical velocity": lambda: 1 / (1 + values / LIGHT_KMS),
        "relativistic velocity": lambda: np.sqrt((LIGHT_KMS - values) / (LIGHT_KMS + values)),
    }
    return LIGHT_KMS * (1 - of_rest_frequency[convention]())


def _spelled(unit: str) -> str:
    """`km s-1`, `km.s**-1` and `KM/SEC` are all KM/S."""
    return re.sub(r"^([KC]?M)(?:ETERS?|ETRES?)?/?S(?:EC|ECOND)?(?:-1)?$", r"\1/S", re.sub(r"[ .*^(){}\[\]]", "", unit))


def _unit(cards: Cards, axis: int, convention: str, values: np.ndarray, options: ReadOptions) -> float:
    """The factor that takes the axis to km/s, hertz or metres."""
    stated = _spelled(cards.text(f"CUNIT{axis}"))
    if convention == "redshift":
        return 1
    units = {"frequency": HERTZ, "wavelength": METRES}.get(convention, KMS)
    if units is KMS and options.velocity_unit:
        cards.assume(f"The velocities are in {options.velocity_unit}, from --velocity-unit.")
        return KMS[options.velocity_unit.upper()]
    if stated in units:
        return units[stated]
    if stated:
        remedy = "Give it with --velocity-unit km/s or m/s" if units is KMS else "Correct that card"
        raise UserError(f"the header's CUNIT{axis} is {stated!r}, which is not a unit of {convention}. {remedy}.")
    if units is not KMS:
        return _to_hertz(float(values.mean())) if units is HERTZ else 1
    band = np.ptp(values)
    could_be_kms = band / (len(values) - 1) <= WIDEST_CHANNEL_KMS and np.abs(values).max() < FASTEST_KMS
    if could_be_kms and band >= 1000 * LEAST_BAND_KMS:
        raise UserError("the header gives no unit for its velocities. Give it with --velocity-unit km/s or m/s.")
    unit = "km/s" if could_be_kms else "m/s"
    cards.assume(f"The header gives no unit for its velocities: only {unit} fits their size.")
    return KMS[unit.upper()]


def _to_hertz(frequency: float) -> float:
    """The factor for a radio frequency with no unit, which may be in GHz or MHz."""
    return 1e9 if frequency < 1e3 else 1e6 if frequency < 1e6 else 1


def _check_line(cards: Cards, band_hz: float | None) -> None:
    def hertz(*keys: str) -> float | None:
        return next((f * _to_hertz(f) for key in keys if (f := cards.number(key)) and f > 0), None)

    wavelength_m = cards.number("RESTWAV")
    rest = hertz("RESTFRQ", "RESTFREQ", "FREQ0") or (1000 * LIGHT_KMS / wavelength_m if wavelength_m else None)
    tuned = band_hz or hertz("OBSFREQ")
    # H166 alpha, the nearest other line, is 0.3% away.
    other = rest if rest and abs(rest / HI_HZ - 1) > 1e-3 else None
    other = other or (tuned if tuned and not 0.8 < tuned / HI_HZ < 1.05 else None)
    if other:
        is_co = any(abs(other / (j * line) - 1) < 0.01 for line in CO_HZ for j in (1, 2, 3, 4))
        what = "a CO cube" if is_co else "a cube of another line"
        raise UserError(f"this is {what}, at {other / 1e9:.6g} GHz. Give a cube of the HI line, at 1.42041 GHz.")
    if rest and abs(rest / HI_HZ - 1) * LIGHT_KMS > SAME_REST_KMS:
        used = "that of HI is used instead" if band_hz else "its velocities are taken as they stand"
        cards.assume(f"The header's rest frequency is {rest / 1e6:.4f} MHz, not {HI_HZ / 1e6:.4f}: {used}.")
    if not rest and not tuned:
        for key in ("LINE", "MOLECULE", "ADC_BAND", "OBJECT"):
            if re.search(r"(?<![A-Z])(CO|C18O)(?![A-Z])", cards.text(key)):
                raise UserError(f"this is a CO cube: its {key} is {cards.text(key)!r}. Give a cube of the HI line.")
        cards.assume("The header gives no rest frequency: the line is taken to be HI.")


def _doppler_kms(
    cards: Cards, axis: int, suffix: str, reference_hz: float, step_hz: float, options: ReadOptions
) -> float:
    """Older programs keep the telescope's or the source's frequencies, and give one channel's velocity apart."""
    own_kms = float(_to_radio(reference_hz, "frequency"))
    if re.fullmatch("[OR](HEL|LSR)", suffix):
        return _gipsy_kms(cards, axis, suffix) - own_kms
    if suffix or options.frame or cards.text("SPECSYS"):
        return 0
    if (source_ms := cards.number("VELO-LSR", "VELO-HEL")) and abs(own_kms) < SAME_REST_KMS:
        cards.assume(
            f"The rest frequency is at the source's velocity, {source_ms / 1000:+.2f} km/s, as GILDAS means it."
        )
        return source_ms / 1000 - own_kms
    if not (code := cards.number("VELREF")):
        return 0
    if (pixel := cards.number("ALTRPIX")) is not None and (pinned_ms := cards.number("ALTRVAL")) is not None:
        pinned_kms = _to_radio(pinned_ms / 1000, "radio velocity" if code >= 256 else "optical velocity")
        pinned_hz = reference_hz + step_hz * (pixel - cards.required(f"CRPIX{axis}"))
        if abs(shift_kms := float(pinned_kms - _to_radio(pinned_hz, "frequency"))) < FASTEST_TELESCOPE_KMS:
            cards.assume(
                f"The frequencies are the telescope's, as AIPS means them: ALTRVAL and ALTRPIX add {shift_kms:+.2f} "
                "km/s. If they are in the velocity frame already, give --frame."
            )
            return shift_kms
    cards.assume("The frequencies are taken to be in the frame that VELREF names, and not the telescope's.")
    return 0


def _gipsy_kms(cards: Cards, axis: int, suffix: str) -> float:
    """The radio velocity of the reference channel."""
    if (velocity := cards.number(f"DRVAL{axis}")) is not None:
        velocity *= KMS.get(_spelled(cards.text(f"DUNIT{axis}")), 1e-3)
    elif (velocity := cards.number("VELR")) is not None:
        velocity /= 1000
    else:
        raise UserError(f"its FREQ-{suffix} axis has no reference velocity. Add the card DRVAL{axis} or VELR.")
    convention = "optical velocity" if suffix[0] == "O" else "radio velocity"
    return float(_to_radio(velocity, convention))


def _check_band(radio_kms: np.ndarray) -> None:
    if not np.abs(radio_kms).max() < FASTEST_KMS:
        raise UserError(f"its velocities reach beyond {FASTEST_KMS:,.0f} km/s. Check the unit of its spectral axis.")
    channel_kms = np.ptp(radio_kms) / (len(radio_kms) - 1)
    check_band_kms(channel_kms * len(radio_kms), "its band")
    if channel_kms > WIDEST_CHANNEL_KMS:
        raise UserError(
            f"its channels are {channel_kms:.4g} km/s wide, and a whole shell fits in {WIDEST_CHANNEL_KMS:g} km/s. "
            "Give a cube with finer channels, or --velocity-unit m/s if the header's unit is wrong."
        )


def check_band_kms(band_kms: float, what: str) -> None:
    if band_kms < LEAST_BAND_KMS:
        shown = math.floor(100 * band_kms) / 100
        raise UserError(f"{what} is {shown:g} km/s wide, and a shell needs {LEAST_BAND_KMS:g} km/s. Give a wider one.")
