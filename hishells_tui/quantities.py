"""What qualifies each measured quantity: its interval, its limit and its assumptions; and how it is written.

Everything that shows a shell's values takes them from here: `query`, `show`, the app, figures and tables. The columns
themselves, with their units and formulae, are defined in schema/.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from hishells_tui.inputs import angle_unit

Row = Mapping[str, Any]

OTHER_GALAXY_KPC = 40  # a shell at this distance or beyond is outside the Milky Way, as in schema/3_physics.sql

# A column's name is a stem and then its unit. The names of its error and interval have a word between the two.
UNITS = {  # as plain text, and as TeX
    "k_kms_arcmin2": (" K km/s arcmin²", r"K km s$^{-1}$ arcmin$^2$"),
    "erg_s": (" erg/s", "erg s$^{-1}$"),
    "kms": (" km/s", "km s$^{-1}$"),
    "msun": (" M☉", r"$M_\odot$"),
    "cm2": (" /cm²", "cm$^{-2}$"),
    "cm3": (" /cm³", "cm$^{-3}$"),
    "deg": ("°", "deg"),
    "arcmin": ("′", "arcmin"),
    "myr": (" Myr", "Myr"),
    "k": (" K", "K"),
    **{unit: (f" {unit}", unit) for unit in ("arcsec", "kpc", "pc", "erg")},
}
UNIT_ENDING = re.compile(f"_({'|'.join(UNITS)})$")

# Decimals worth reading in a value with no error, by the end of its column's name. Others get FIGURES.
DECIMALS = {"channel_kms": 2, "_deg": 3, "_kms": 1, "_arcmin": 1, "_arcsec": 1, "_kpc": 2, "score": 3}
DECIMALS |= {"_radii": 2, "contrast_limit": 2, "_false": 1, "_matches": 1}
FIGURES, LIMIT_FIGURES = 3, 2
SMALLEST_PLAIN, LARGEST_PLAIN = 1e-3, 1e5  # beyond these, a number has a power of ten


# One value, and how it is rounded and written


class Digits(NamedTuple):
    """A rounded value, in units of 10 to the `power`. Without an interval, all but the first two are empty."""

    value: str
    power: int = 0
    above: str = ""  # from the value to the 84% point
    below: str = ""
    low: str = ""  # the 16% point
    high: str = ""


@dataclass(frozen=True)
class Value:
    """A number with its 16% and 84% points, if it has any; or a limit, whose `sign` is <, > or ~."""

    value: float
    low: float | None = None
    high: float | None = None
    sign: str = ""
    decimals: int | None = None  # to show if it has no interval
    marks: str = ""  # a letter for each remark on it, in a table

    def times(self, factor: float) -> "Value":
        low, high = (None if end is None else factor * end for end in (self.low, self.high))
        return replace(self, value=factor * self.value, low=low, high=high)

    def error(self, side: int) -> float | None:
        """From the value to its 16% point, for a side of -1, or else to its 84% point."""
        end = self.low if side < 0 else self.high
        return None if end is None else abs(end - self.value)

    def as_printed(self) -> float:
        """The value; or a limit, rounded so that it still holds."""
        if self.sign not in ("<", ">") or self.value <= 0:
            return self.value
        step = 10.0 ** (math.floor(math.log10(self.value)) + 1 - LIMIT_FIGURES)
        return step * (math.ceil if self.sign == "<" else math.floor)(round(self.value / step, 6))

    def digits(self) -> Digits:
        if self.sign in ("<", ">"):
            return _to_figures(self.as_printed(), LIMIT_FIGURES)
        if self.low is not None and self.high is not None and self.low <= self.value <= self.high != self.low:
            return _to_its_errors(self.value, self.low, self.high)
        if self.decimals is not None and not 0 < abs(self.value) < 0.5 * 10**-self.decimals:
            return Digits(_fixed(self.value, self.decimals))
        return _to_figures(self.value, FIGURES if self.decimals is None else LIMIT_FIGURES)

    def text(self) -> str:
        """Write it for a terminal: 1230 ± 60, 70 (45 to 3100), or < 1.3e50."""
        digits = self.digits()
        ten = f"e{digits.power}" * bool(digits.power)
        if digits.above != digits.below:
            return f"{digits.value}{ten} ({digits.low}{ten} to {digits.high}{ten})"
        return f"{self.sign} {digits.value}{ten}".lstrip() + f" ± {digits.above}{ten}" * bool(digits.above)

    def tex(self) -> str:
        """Write it for the maths mode of LaTeX or matplotlib, without the dollars."""
        digits = self.digits()
        ten = rf" \times 10^{{{digits.power}}}" * bool(digits.power)
        if digits.above != digits.below:
            return f"{digits.value}^{{+{digits.above}}}_{{-{digits.below}}}{ten}"
        if digits.above:
            both = rf"{digits.value} \pm {digits.above}"
            return f"({both}){ten}" if ten else both
        return {"": "", "<": "{<}", ">": "{>}", "~": r"{\sim}"}[self.sign] + digits.value + ten


def rounded(value: float, count: int) -> str:
    """Write a number to at most so many significant figures: 1230, 0.0123, 1.23e51."""
    digits = _to_figures(value, count)
    shortest = digits.value.rstrip("0").rstrip(".") if "." in digits.value else digits.value
    return shortest + f"e{digits.power}" * bool(digits.power)


def _to_its_errors(value: float, low: float, high: float) -> Digits:
    """The smaller error has two figures if it starts with 1 or 2, and else one. The value ends at the same place."""
    power = _power(abs(value) or high - low)
    value, low, high = (number / 10.0**power for number in (value, low, high))
    above, below = high - value, value - low
    # The third term keeps an interval that stays above zero from being rounded to reach it.
    finest = min(size for size in (above, below, 6 * low) if size > 0)
    decimals = -math.floor(math.log10(finest / 3) + 1e-9)
    is_lopsided = above > 2 * below
    upper_decimals = min(decimals, 1 - math.floor(math.log10(above))) if is_lopsided else decimals
    return Digits(
        value=_fixed(value, decimals),
        power=power,
        above=_fixed(above, upper_decimals),
        below=_fixed(below, decimals),
        low=_fixed(low, decimals),
        high=_fixed(high, upper_decimals),
    )


def _to_figures(value: float, count: int) -> Digits:
    if not (value := float(f"{value:.{count}g}")) or not math.isfinite(value):
        return Digits(f"{value:zg}")
    power = _power(abs(value))
    return Digits(_fixed(value / 10.0**power, count - 1 + power - math.floor(math.log10(abs(value)))), power)


def _power(size: float) -> int:
    return 0 if SMALLEST_PLAIN <= size < LARGEST_PLAIN else math.floor(math.log10(size))


def _fixed(number: float, decimals: int) -> str:
    return f"{round(number, decimals):z.{max(0, decimals)}f}"


# The quantities


def decimals_of(column: str) -> int | None:
    return next((count for ending, count in DECIMALS.items() if column.endswith(ending)), None)


class Quantity:
    """One column of numbers, and the columns that qualify it.

    `symbol` is in TeX's maths. `label` is for a machine-readable table, by the standard of the CDS where that has one.
    The column `limit_flag` is true where the value is a limit.
    """

    def __init__(self, column: str, symbol: str = "", label: str = "", limit_flag: str = "", sign: str = "<") -> None:
        self.column, self.symbol, self.label, self.limit_flag, self.limit_sign = column, symbol, label, limit_flag, sign
        self.stem = UNIT_ENDING.sub("", column)
        ending = column.removeprefix(self.stem)
        self.text_unit, self.tex_unit = UNITS.get(ending[1:], ("", ""))
        self.decimals = decimals_of(column)
        # The names of its error, its 16% point and its 84% point. A table need not have them.
        self.interval_columns = [f"{self.stem}_{word}{ending}" for word in ("error", "low", "high")]

    def of(self, row: Row) -> Value | None:
        """Take its value from a row, with all that the row says of it. None if it is NULL."""
        if (value := row.get(self.column)) is None:
            return None
        decimals = 0 if isinstance(value, int) else self.decimals
        if self.limit_flag and row.get(self.limit_flag):
            return Value(value, sign=self.limit_sign, decimals=decimals)
        error, low, high = map(row.get, self.interval_columns)
        if (low is None or high is None) and error:
            low, high = value - error, value + error
        return Value(value, low, high, decimals=decimals)


MISSING_LIMIT, SWEPT_LIMIT = "missing_mass_is_limit", "swept_mass_is_limit"
QUANTITIES = {
    each.column: each
    for each in (
        Quantity("l_deg", "l", "GLON"),
        Quantity("b_deg", "b", "GLAT"),
        Quantity("ra_deg", r"\alpha", "RAdeg"),
        Quantity("dec_deg", r"\delta", "DEdeg"),
        Quantity("centre_error_arcmin", "", "PosErr"),
        Quantity("v_lsr_kms", r"v_\mathrm{LSR}", "Vlsr"),
        Quantity("radius_arcmin", "r", "Rad"),
        Quantity("axis_ratio", "b/a", "AxRatio"),
        Quantity("angle_deg", r"\mathrm{PA}", "PA"),
        # With no expansion in sight, the wall may be faster than this, or at rest.
        Quantity("v_exp_kms", r"v_\mathrm{exp}", "Vexp", "v_exp_is_limit", "~"),
        Quantity("distance_kpc", "d", "Dist"),
        Quantity("radius_pc", "R", "Rpc"),
        Quantity("height_pc", "z", "Height"),
        Quantity("wall_thickness_pc", r"\Delta R", "Thick"),
        Quantity("missing_mass_msun", r"M_\mathrm{miss}", "Mmiss", MISSING_LIMIT),
        Quantity("missing_mass_thin_msun", r"M_\mathrm{miss,thin}", "MmissThin", MISSING_LIMIT),
        Quantity("missing_mass_corrected_msun", r"M_\mathrm{miss,cold}", "MmissCold"),
        Quantity("swept_mass_msun", r"M_\mathrm{swept}", "Mswept", SWEPT_LIMIT),
        Quantity("swept_mass_thin_msun", r"M_\mathrm{swept,thin}", "MsweptThin", SWEPT_LIMIT),
        Quantity("swept_mass_corrected_msun", r"M_\mathrm{swept,cold}", "MsweptCold"),
        Quantity("swept_mass_with_helium_msun", r"M_\mathrm{swept,He}", "MsweptHe", SWEPT_LIMIT),
        Quantity("wall_column_cm2", r"N_\mathrm{wall}", "Nwall", "wall_column_is_limit"),
        Quantity("ambient_density_cm3", "n_0", "n0", "ambient_density_is_limit"),
        Quantity("age_myr", "t", "Age", "age_is_limit", ">"),
        Quantity("kinetic_energy_erg", r"E_\mathrm{kin}", "Ekin", "kinetic_energy_is_limit"),
        Quantity("explosion_energy_erg", r"E_\mathrm{exp}", "Eexp", "explosion_energy_is_limit"),
        Quantity("wind_luminosity_erg_s", r"L_\mathrm{wind}", "Lwind", "wind_luminosity_is_limit"),
        Quantity("object_l_deg", "l", "ObjGLON"),
        Quantity("object_b_deg", "b", "ObjGLAT"),
        Quantity("contrast_limit", r"C_\mathrm{lim}", "Clim"),
        Quantity("stalled_contrast_limit", r"C_\mathrm{lim,stalled}", "ClimStalled"),
        Quantity("fast_contrast_limit", r"C_\mathrm{lim,fast}", "ClimFast"),
        Quantity("p_value", "p", "pValue"),
        Quantity("q_value", "q", "qValue"),
    )
}


@cache
def quantity(column: str) -> Quantity:
    """Describe any column of numbers."""
    return QUANTITIES.get(column) or Quantity(column)


def with_limit_flags(columns: Sequence[str]) -> list[str]:
    """Return these columns of `shells`, and after them the flag of each that may be a limit."""
    flags = dict.fromkeys(quantity(column).limit_flag for column in columns)
    return [*columns, *(flag for flag in flags if flag and flag not in columns)]


def with_qualifiers(columns: Sequence[str]) -> list[str]:
    """Do the same, and add the other columns that qualify the physics among them: intervals, and flags of REMARKS."""
    physics = [column for column in columns if column in (*OF_DISTANCE, *OF_GAS)]
    ends = (end for column in physics for end in quantity(column).interval_columns[1:])
    flags = (remark.flag for remark in REMARKS if set(remark.columns) & set(physics))
    return list(dict.fromkeys([*with_limit_flags(columns), *ends, *flags]))


# What the values rest on. The sentences are in ASCII, for the header of any file.

MASSES = tuple(column for column in QUANTITIES if column.endswith("_msun"))
OF_DENSITY = ("ambient_density_cm3", "explosion_energy_erg", "wind_luminosity_erg_s")
OF_GAS = (*MASSES, *OF_DENSITY, "kinetic_energy_erg", "wall_column_cm2")
OF_DISTANCE = ("distance_kpc", "radius_pc", "height_pc", "wall_thickness_pc", "age_myr", *OF_GAS[:-1])


class Remark(NamedTuple):
    """Something that qualifies the values of some columns, in each row whose `flag` has this `state`."""

    flag: str
    state: str | bool
    columns: tuple[str, ...]  # the first that is shown carries the remark
    mark: str  # a letter, for a table
    words: str  # to follow the value
    sentence: str


REMARKS = (
    Remark(
        *("distance_is_ambiguous", True, OF_DISTANCE, "a", "ambiguous: near or far"),
        "The shell may be near or far, and the intervals span both.",
    ),
    Remark(
        *("distance_error_is_assumed", True, OF_DISTANCE, "e", "20% assumed"),
        "The distance was given without an error, and 20% is assumed.",
    ),
    Remark(
        *("distance_disagrees", True, OF_DISTANCE, "k", "the kinematic distance disagrees"),
        "The distance is that of the listed object, and the shell's kinematic distance disagrees with it.",
    ),
    Remark(
        *("origin", "hand", ("p_value", "l_deg", "ra_deg"), "h", "added by hand"),
        "Added by hand, and not found by the search. p is the share of control places that do as well.",
    ),
    Remark(
        *("is_implausible", True, ("radius_pc", "age_myr", *OF_DISTANCE), "i", "implausible"),
        "Implausible: the radius is over 2 kpc, or the age over 300 Myr.",
    ),
    Remark(
        *("age_law", "remnant", ("age_myr",), "r", "as a remnant"),
        "The age is that of an old supernova remnant, 2/7 R/v.",
    ),
    Remark(
        *("cavity_shape", "cylinder", OF_DENSITY, "c", "of a cylinder"),
        "The density is that of a cylinder through the galaxy's gas layer.",
    ),
    Remark(
        *("is_cut", True, OF_GAS, "s", "scaled to the whole"),
        "An edge of the data cuts the shell, and its masses are scaled to the whole.",
    ),
    Remark(
        *("masses_are_too_low", True, OF_GAS, "b", "too low"),
        "Measured by hishells 0.1.0, which gave about half the true mass.",
    ),
)
LIMIT_NOTES = {
    "<": "< marks an upper limit, at 90% confidence, including the doubt about the distance.",
    ">": "> marks a lower limit, for a shell no faster than the dispersion of its gas, at 90% confidence.",
    "~": "~ marks a shell that shows no expansion. The value is half its cavity's extent in velocity.",
}
OPACITY_NOTE = (
    "Unless they are called thin or corrected, they allow for opacity at a spin temperature of {} (more in gas too "
    "bright for that)."
)
ASSUMED_COLUMNS = ("spin_temperature_is_given", "adopted_spin_temperature_k", "layer_thickness_pc", "inclination_deg")


def remarks(row: Row, column: str, shown: Sequence[str] = ()) -> list[Remark]:
    """List what qualifies one value of a row. Among the `shown` columns, each remark is made only once."""

    def carrier(remark: Remark) -> str | None:
        known = (name for name in remark.columns if row.get(name) is not None)
        return next((name for name in known if name in (shown or [column])), None)

    return [remark for remark in REMARKS if row.get(remark.flag) == remark.state and carrier(remark) == column]


def assumptions(columns: Sequence[str], rows: Sequence[Row]) -> list[str]:
    """Say what these columns assume, given each set of ASSUMED_COLUMNS that their rows have."""
    sentences = []
    if set(columns) & set(OF_GAS):
        given = sorted(row["adopted_spin_temperature_k"] for row in rows if row["spin_temperature_is_given"])
        has_helium = {"swept_mass_with_helium_msun", "wind_luminosity_erg_s"} & set(columns)
        but = ", except a mass with helium (1.36 times the HI) and a wind's luminosity" if has_helium else ""
        spin = f"{given[0]:.0f} K +/- 20%" if given else "175 K, with intervals from 120 K to optically thin gas"
        sentences.append(f"Masses, densities and energies are of HI without helium{but}.")
        sentences.append(OPACITY_NOTE.format(spin))
    if "age_myr" in columns:
        sentences.append("An age is that of a wind bubble, 0.6 R/v, unless it is marked as a remnant's.")
    if set(columns) & set(OF_DENSITY):
        layers = {(row["layer_thickness_pc"], row["inclination_deg"]) for row in rows if row["layer_thickness_pc"]}
        sentences += [f"A gas layer is {pc:g} pc thick, and inclined by {deg:g} deg." for pc, deg in sorted(layers)]
    return sentences


def as_text(row: Row, column: str) -> str:
    """Write a row's value with its interval or limit, and its unit. An angle or a distance gets one that suits it."""
    value, unit, _ = _with_unit(row, column)
    return value.text() + unit if value else ""


def as_tex(row: Row, column: str) -> str:
    """Do the same for a figure or a caption, after the quantity's symbol: `$d = 2.0 \\pm 0.3$ kpc`."""
    value, _, unit = _with_unit(row, column)
    if not value:
        return ""
    relation = {"": "=", "~": r"\sim"}.get(value.sign, value.sign)
    number = value.tex().removeprefix(f"{{{relation}}}")
    return f"${quantity(column).symbol} {relation} {number}$ {unit}".rstrip()


def _with_unit(row: Row, column: str) -> tuple[Value | None, str, str]:
    described = quantity(column)
    if (value := described.of(row)) and column.endswith("_arcmin"):
        unit = angle_unit(value.value)
        return value.times(unit.per_arcmin), unit.symbol, unit.name
    if value and column.endswith("_kpc") and value.value >= 1000:
        return value.times(1e-3), " Mpc", "Mpc"
    return value, described.text_unit, described.tex_unit
