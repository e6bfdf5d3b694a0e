"""A list as the table that the catalog stores: its objects' names, sizes, distances and velocities."""

import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from hishells_tui.cube.storage import damage_named, errors_naming
from hishells_tui.errors import UserError
from hishells_tui.lists import positions
from hishells_tui.lists.columns import Choices, Column, ImportReport, TextTable, unit_named, units_said
from hishells_tui.lists.formats import cut_at, read_bytes, read_table, refuse_failure

NAMES = (
    "gname|gsname|wisename|wise|snr|snrname|gsh?",
    "(source|object|star|shell|main)?names?",
    "designation|mainid|identifier|ident|object|source|star|remnant|target|label",
    "rcw|sh2|hd|id|sourceid",
)
PREFIXES = ("wr", "gs", "gsh", "rcw", "sh2", "hd")  # columns that hold the rest of a name

ARCMIN = {"arcmin": 1.0, "arcsec": 1 / 60, "deg": 60.0, "rad": 60 * math.degrees(1)}
KPC = {"kpc": 1.0, "pc": 1e-3, "Mpc": 1e3, "lyr": 3.066e-4}
KMS = {"km/s": 1.0, "m/s": 1e-3}

IN_PARSECS = r"distpc|distance(gspphot|msc)|r(med)?(p|photo)?geo"  # all but the first are Gaia's
DISTANCE = rf"(helio|heliocentric)?dist(ance)?|dsun|rsun|dhel|dkpc|distkpc|{IN_PARSECS}"
PARALLAX = r"(plx|parallax)(value|mas)?"
ERROR_OF = r"(e|err|error|sigma){0}|{0}(err|error|unc|uncertainty)"
V_LSR = r"(v|rv|vel|velocity)lsr|lsr(v|vel|velocity)?"
SIZE_OF_KIND = {"snr": ("diameter", "arcmin"), "hii": ("radius", "arcsec")}  # as Green and WISE give them
# What most values must lie between if their unit is assumed. Distances run from the nearest stars to the Magellanic
# Clouds: a smaller one is more likely an angle, and a larger one in pc. Radii are in arcmin, whatever their unit was.
PLAUSIBLE = {"kpc": (0.01, 60), "km/s": (0, 1000), "arcmin": (0.01, 1800), "arcsec": (0.01, 1800)}
PARALLAX_AGREES = 3  # within this factor, since a list may give kinematic distances
WIDEST_RADIUS = 0.4  # of the distance. A column that is called R or D, and has more, holds some other length
WHOLE_SKY_ARCMIN = 180 * 60
FINE_UNITS = ("pc", "lyr", "arcsec", "m/s")  # values in these run into thousands

VALUE = re.compile(r"[~≈]? ?([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) ?(?:(?:±|\+/?-) ?[\d.]+)?([^\d?:]*)[?: ]*", re.I)
PLUS_MINUS = re.compile(r"(?:±|\+/?-) ?([\d.,]+\D*)$")
THOUSANDS = re.compile(r"(?<=\d)(\s(?=\d{3}\b)|,(?=\d{3}\.)|\.(?=\d{3},))")  # where it can be nothing else
FRACTION = re.compile(r"[-+]?(?:\d+[: ]\d+[: ])?\d+([.,])\d+")  # or the seconds of an angle
HUNDREDS = re.compile(r"[-+]?\d{3}")
GROUPED = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"

SIZE_TOPIC = "sizes?|radius|radii|diameters?"
MEANINGS = {"radius": r"radius|radii|semi|half", "diameter": r"diam"}
SIZE_AXES = {"mean": "mean|average|avg|effective|eff", "minor": "minimum|minor|min", "major": "maximum|major|maj|max"}
SIZE_WORD = r"radius|diameter|diam|size|extent|axis|semi"
FILLER = r"angular|ang|linear|physical|shell|coarse"
# Short labels that are sizes, with their meaning and axis.
SHORT_KEYS = {
    r"(ang|angular|shell)?rad|r|rsh(ell)?|r50": ("radius", None),
    r"reff|(mean|eff|effective)rad|radeff": ("radius", "mean"),
    r"[rs]maj|sma": ("radius", "major"),
    r"[rs]min|smb": ("radius", "minor"),
    r"d|dsh(ell)?": ("diameter", None),
    r"dmaj|maj(or)?(ax)?|diam(eter)?1|del(ta)?(glon|l)": ("diameter", "major"),
    r"dmin|min(or)?(ax)?|diam(eter)?2|del(ta)?(glat|b)": ("diameter", "minor"),
}
# These are also said of beams and of error ellipses, so a description of the column overrides them.
DOUBTFUL_KEYS = {
    r"a|amaj": (None, "major"),
    r"b|amin": (None, "minor"),
    r"theta|θ|extension": (None, None),
    r"fwhm|dimensions?": ("diameter", None),
}
NEEDS_UNIT = "|".join([r"[rd]|[rd]sh(ell)?|[rs]maj|[rs]?min|sm[ab]|r50", *DOUBTFUL_KEYS])  # else they may be anything
SIZE_ADJECTIVE = rf"the|{FILLER}|{'|'.join(SIZE_AXES.values())}|semi|geometric"
DESCRIBED_SIZE = rf"(?:(?:{SIZE_ADJECTIVE})\W*)*(?:radius|diameter|size|axis)\b"
NOT_OWN = r"err|unc|sig|flag|ref|beam|pix|aper|search|match|field|fov|psf|core|gal|pos|ratio|angle|pa$|^log|^[efln]$"


def read_list(path: Path, choices: Choices) -> tuple[pa.Table, ImportReport]:
    """`parse_list` for a file, whose name is put before any message."""
    with errors_naming(str(path)), damage_named():
        return parse_list(read_bytes(path), choices, path)


def parse_list(data: bytes, choices: Choices, path: Path | None = None) -> tuple[pa.Table, ImportReport]:
    """The objects that have a position, and how they were read. `path` is where to look for a ReadMe."""
    refuse_failure(data)
    table = read_table(data, path, choices.encoding, lambda table: positions.has_position(table, choices))
    originals, report = _originals(table), ImportReport(notes=list(table.notes))
    table = positions.with_ranges(table.with_unit_columns())
    places = positions.read_positions(table, choices, report)
    names = _read_names(table, choices, places.lb_deg, report)
    called = [name or f"row {row}" for row, name in enumerate(names, 1)]
    quantities = Quantities(table, choices, called, places, report)
    distance_kpc, distance_error_kpc = quantities.distance_kpc()
    radius_arcmin = quantities.radius_arcmin(distance_kpc)
    l_deg, b_deg = positions.checked_by_names(places, called, radius_arcmin, choices, report)
    numbers = {
        "l_deg": l_deg,
        "b_deg": b_deg,
        "radius_arcmin": radius_arcmin,
        "distance_kpc": distance_kpc,
        "distance_error_kpc": distance_error_kpc,
        "v_lsr_kms": quantities.v_lsr_kms(),
        "v_exp_kms": quantities.v_exp_kms(),
    }
    placed = np.isfinite(l_deg)
    report.note_rows(called, ~placed, "without a position, left out")
    if cut_at(data, len(table)):
        report.notes.append(f"VizieR cut this table at {len(table)} rows. Download it with the maximum unlimited.")
    objects = {
        "name": [name or f"G{lon:07.3f}{lat:+07.3f}" for name, lon, lat in zip(names, l_deg, b_deg, strict=True)],
        **{label: pa.array(values, from_pandas=True) for label, values in numbers.items()},
        "original": originals,
    }
    return pa.table(objects).filter(placed), report


def _read_names(table: TextTable, choices: Choices, lb_deg: np.ndarray, report: ImportReport) -> list[str]:
    """Each row's name from the best column that has one for it; empty if none has."""
    if "name" in choices.uses:
        columns = [column] if (column := choices.column("name", table)) else []
    else:
        own = {"wr": ["wr(no|number|name|id)?"], "snr": ["g"]}.get(choices.kind, [])
        columns = table.matching(*own, *NAMES) or [column for column in table.columns[:1] if _is_words(column)]
    names, used = [""] * len(table), list[Column]()
    for column in columns:
        offered = [_whole_name(column, row) for row in range(len(table))]
        if (filled := [name or other for name, other in zip(names, offered, strict=True)]) == names:
            continue
        if "name" not in choices.uses and _are_shared(offered, lb_deg):
            report.notes.append(f"{column.label!r} repeats, so it is no name. --use 'name={column.label}' takes it.")
        else:
            names, used = filled, [*used, column]
    report.take("name", used, "" if used else "made from the position")
    return names


def _are_shared(names: list[str], lb_deg: np.ndarray) -> bool:
    """Whether objects at different places share a number, or most of them a word, as the members of a group do."""
    uses = Counter(name for name, l_deg, _ in set(zip(names, *lb_deg, strict=True)) if name and np.isfinite(l_deg))
    shared = Counter({name: count for name, count in uses.items() if count > 1})
    return any(map(positions.DECIMAL.fullmatch, shared)) or shared.total() > uses.total() / 2


def _is_words(column: Column) -> bool:
    return all(re.search("[^\\W\\dhmsde]", value) for value in column.values if value)


def _whole_name(column: Column, row: int) -> str:
    name = unicodedata.normalize("NFC", " ".join(column.cells[row].split())) if column.values[row] else ""
    if column.key.startswith("wr"):
        return re.sub(r"^(WR ?)?(?=\d)", "WR ", name, flags=re.IGNORECASE)
    return f"{column.label} {name}" if column.key in PREFIXES and name[:1].isdigit() else name


def _originals(table: TextTable) -> pa.Array:
    labels = list(table.by_label())
    rows = zip(*(column.cells for column in table.columns), strict=True)
    pairs = [[(label, cell) for label, cell in zip(labels, row, strict=True) if cell] for row in rows]
    return pa.array(pairs, pa.map_(pa.string(), pa.string()))


@dataclass(frozen=True)
class Size:
    column: Column
    meaning: str | None  # "radius" or "diameter", if the file says which
    axis: str | None  # "mean", "major" or "minor", if the file says which
    unit: str | None
    family: str = ""  # the rest of its label, such as "optical". Only axes of one family make an ellipse
    is_labelled: bool = True  # as a size, and not only described as one
    is_certain: bool = True  # that it is meant as the object's size, so that a doubt about it stops the import


@dataclass(frozen=True)
class Quantities:
    """Reads each quantity as an array with NaN for none, and adds to the report what it took."""

    table: TextTable
    choices: Choices
    names: list[str]
    places: positions.Positions
    report: ImportReport

    def distance_kpc(self) -> tuple[np.ndarray, np.ndarray]:
        """The distance and its error."""
        if self.choices.distance:
            kpc, error_kpc = self.choices.distance
            self.report.take("distance", [], f"{kpc:g}{f' ± {error_kpc:g}' if error_kpc else ''} kpc, from --distance")
            return np.full(len(self.table), kpc), np.full(len(self.table), error_kpc or np.nan)
        if not (columns := self._distance_columns):
            return self._nothing(), self._nothing()
        unit = self._distance_unit(columns[0])
        ends = _positive(np.array([self._numbers(column, KPC, unit or "kpc") for column in columns]))
        if not unit:
            _refuse_implausible("distance", columns[0], ends, "kpc")
        self.report.take("distance", columns, unit or "kpc (assumed)")
        stem = "(d|dist|distance)" if re.fullmatch(DISTANCE, columns[0].key) else columns[0].key
        if errors := self._find("distance_error", KPC, ERROR_OF.format(stem))[:2]:  # two are an upper and a lower one
            self.report.take("distance_error", errors, errors[0].unit or unit or "kpc (assumed)")
            error = np.mean([_unsigned(self._numbers(column, KPC, unit or "kpc")) for column in errors], axis=0)
        elif len(columns) == 2:
            error = np.ptp(ends, axis=0) / 2
        else:
            after_sign = [match[1] if (match := PLUS_MINUS.search(value)) else "" for value in columns[0].values]
            error = self._numbers(replace(columns[0], cells=after_sign), KPC, unit or "kpc")
        distance = ends.mean(axis=0)
        return distance, np.where(np.isnan(distance), np.nan, _positive(error))

    @cached_property
    def _distance_columns(self) -> list[Column]:
        """None, one, or the two ends of a range. A column that has a unit comes before one that has none."""
        if "distance" in self.choices.uses:
            return self._find("distance", KPC)
        for column in sorted(self._find("distance", KPC, DISTANCE), key=lambda column: not self._distance_unit(column)):
            if self._distance_unit(column) or not (doubt := self._doubt_of_distance(column)):
                return [column]
            self.report.notes.append(
                f"{column.label!r} is not taken as a distance, since {doubt}. "
                f"If it is one, give --use 'distance={column.label}:UNIT'."
            )
        if letters := [column for column in self._find("distance", KPC, "d") if column.unit]:
            return [max(letters, key=lambda column: KPC[column.unit or "kpc"])]  # beside d in kpc, D in pc is a size
        ends = [column for end in ("min", "max") for column in self._find("distance", KPC, f"dist(ance)?{end}")[:1]]
        return ends if len(ends) == 2 else []

    def _distance_unit(self, column: Column) -> str | None:
        return self.table.unit_of(column, KPC, "distances?") or ("pc" if re.fullmatch(IN_PARSECS, column.key) else None)

    def _doubt_of_distance(self, column: Column) -> str | None:
        """Why a column with no unit holds no kiloparsecs. Archives call a row's angle from a target its distance."""
        values, lb_deg = positions.decimals(column), self.places.lb_deg
        if self.table.unit_of(column, ARCMIN, "distances?") or positions.are_angles_from_a_point(values, lb_deg):
            return "it is an angle on the sky, as in a cone search"
        for parallax in self.table.matching(PARALLAX)[:1]:
            factors = np.abs(np.log(_positive(values) * _positive(positions.decimals(parallax))))
            if np.sum(factors > math.log(PARALLAX_AGREES)) > np.isfinite(factors).sum() / 2:
                return f"in kpc it contradicts {parallax.label!r}"
        return None

    def radius_arcmin(self, distance_kpc: np.ndarray) -> np.ndarray:
        """The radius; of an ellipse, the geometric mean of its semi-axes."""
        axes = self._size_columns()
        if not axes:
            return self._nothing()
        size = axes[0]
        usual_meaning, usual_unit = SIZE_OF_KIND.get(self.choices.kind, (None, None))
        if size.meaning == "diameter" and usual_meaning == "radius":
            usual_unit = None  # WISE's arcseconds say nothing about another list's diameters
        if not size.unit and units_said(self.table.said_of(size.column, SIZE_TOPIC)):
            usual_unit = None  # the file names several
        meaning, unit = size.meaning or usual_meaning, size.unit or usual_unit
        if not (meaning and unit):
            label = size.column.label
            doubt = (
                f"{label!r} does not say {'its unit' if size.meaning else 'whether it is a radius or a diameter'}. "
                f"Give, for example, --use '{size.meaning or 'radius'}={label}:{size.unit or 'arcmin'}', "
                "or --use radius= to leave it out."
            )
            if size.is_certain and size.unit not in KPC:
                raise UserError(doubt)
            self.report.notes.append(f"No size was taken: {doubt}")
            return self._nothing()

        scales, semi_axes = KPC if unit in KPC else ARCMIN, []
        for axis in axes:
            lengths = _positive(self._numbers(axis.column, scales, axis.unit or unit, pairs=True))
            semi_axes.append(lengths / 2 if (axis.meaning or meaning) == "diameter" else lengths)
        radius = np.where(np.isnan(semi_axes[-1]), semi_axes[0], np.sqrt(semi_axes[0] * semi_axes[-1]))
        how = f"{meaning} in {unit}{'' if size.meaning and size.unit else ' (assumed)'}"
        if scales is KPC:
            if not size.is_certain and np.sum(radius > WIDEST_RADIUS * distance_kpc) > np.isfinite(radius).sum() / 2:
                self.report.notes.append(f"No size was taken: {size.column.label!r} is too large for the distances.")
                return self._nothing()
            unplaced = np.isfinite(radius) & np.isnan(distance_kpc)
            what = f"with a size in {unit} but no distance, and so no radius (--distance KPC gives the list one)"
            self.report.note_rows(self.names, unplaced, what)
            radius = radius / distance_kpc * ARCMIN["rad"]
            is_stored = np.isfinite(radius).any()
            how += ", at the row's distance" if is_stored else ", not stored because there is no distance"
        elif not size.unit:
            _refuse_implausible(meaning, size.column, radius, unit)
        self.report.note_rows(self.names, radius > WHOLE_SKY_ARCMIN, "larger than the sky, and so with no radius")
        self.report.take("size", [axis.column for axis in axes], how)
        return np.where(radius > WHOLE_SKY_ARCMIN, np.nan, radius)

    def v_lsr_kms(self) -> np.ndarray:
        """Only gas is given in the LSR as a matter of course; a star's bare velocity is heliocentric."""
        if columns := self._find("v_lsr", KMS, V_LSR):
            return self._speed("v_lsr", columns[0])
        columns = self._find("v_lsr", KMS, "v|v0|vc|vsys|vel|velocity") if self.choices.kind in ("shell", "hii") else []
        frames = " ".join(value for column in self.table.matching(r"\w*frame|specsys") for value in column.values)
        if columns and not re.search("(?i)helio|bary", frames + self.table.said_of(columns[0], "velocit(y|ies)")):
            return self._speed("v_lsr", columns[0], ", LSR (assumed)")
        return self._nothing()

    def v_exp_kms(self) -> np.ndarray:
        if columns := self._find("v_exp", KMS, "ve(xp)?|exp(ansion)?(v|vel|velocity|speed)"):
            return _positive(self._speed("v_exp", columns[0]))
        if self.choices.kind == "shell" and (columns := self._find("v_exp", KMS, "del(ta)?r?v")):
            return _positive(self._speed("v_exp", columns[0], ", half of this extent")) / 2
        return self._nothing()

    def _size_columns(self) -> list[Size]:
        """None, one, or the two axes of an ellipse."""
        taken = [] if self.choices.distance else [column.label for column in self._distance_columns]
        sizes = [_describe_size(other, self.table) for other in self.table.matching(".+") if other.label not in taken]
        sizes = sorted((size for size in sizes if _is_objects_size(size, self.choices.kind == "wr")), key=_rank)
        size = next((size for size in sizes if size.axis != "minor"), None)
        if roles := [role for role in ("radius", "diameter") if role in self.choices.uses]:
            given = ((role, column) for role in roles for column in self._find(role, ARCMIN | KPC))
            told = (replace(_describe_size(found, self.table), meaning=role, is_certain=True) for role, found in given)
            size = next(told, None)
        if not size:
            return []
        if "minor" in self.choices.uses:
            return [size, *(Size(column, None, "minor", column.unit) for column in self._find("minor", ARCMIN | KPC))]
        minor = _minor_axis_of(size, sizes)
        return [size, minor] if minor else [size]

    def _find(self, role: str, scales: dict[str, float], pattern: str = "") -> list[Column]:
        """The user's column for a role, else those with a fitting label and unit.

        Percentages do not fit, nor do the columns that VizieR adds, which start with `_`.
        """
        if role in self.choices.uses:
            column = self.choices.column(role, self.table)
            if column and column.unit and column.unit not in scales:
                raise UserError(f"{column.label!r} is in {column.unit}, but a {role} is in {', '.join(scales)}.")
            return [column] if column else []
        fitting = (column for column in self.table.matching(pattern) if not re.search("^_|%", column.label))
        return [column for column in fitting if column.unit in (None, *scales)]

    def _speed(self, role: str, column: Column, remark: str = "") -> np.ndarray:
        unit = self.table.unit_of(column, KMS, "velocit(y|ies)")
        speed = self._numbers(column, KMS, unit or "km/s")
        if not unit:
            _refuse_implausible(role, column, speed, "km/s")
        self.report.take(role, [column], (unit or "km/s (assumed)") + remark)
        return speed

    def _numbers(self, column: Column, scales: dict[str, float], unit: str, pairs: bool = False) -> np.ndarray:
        """A cell may carry its own unit or a mark of doubt. With `pairs`, `3.5x2.5` is the geometric mean."""
        unit, column = column.unit or unit, self.table.with_limits(column)
        self._refuse_grouping(column, unit)
        numbers, written = self._nothing(), self._nothing()
        for row, value in enumerate(column.values):
            parts = re.split(r" ?[x×X] ?", value, maxsplit=1) if pairs else [value]
            matches = [match for part in parts if (match := VALUE.fullmatch(THOUSANDS.sub("", part).replace(",", ".")))]
            if len(matches) == len(parts):
                last_unit = matches[-1][2].strip() or unit
                sides = [float(m[1]) * scales.get(unit_named(m[2].strip() or last_unit) or "", np.nan) for m in matches]
                written[row] = float(matches[0][1])
                numbers[row] = sides[0] if len(sides) == 1 else math.sqrt(abs(sides[0] * sides[1]))
        shown = [f"{name} ({value})" for name, value in zip(self.names, column.values, strict=True)]
        unread = ~np.isfinite(numbers) & list(map(bool, column.values))
        self.report.note_rows(shown, unread, f"whose {column.label} is not one number, left empty")
        is_placeholder = _placeholders(written, unit, f"{self.table.remarks} {column.description}")
        self.report.note_rows(shown, is_placeholder, f"whose {column.label} stands for no value, left empty")
        return np.where(np.isfinite(numbers) & ~is_placeholder, numbers, np.nan)

    def _refuse_grouping(self, column: Column, unit: str) -> None:
        """`1,750` and `1.750` are fractions only where other numbers show that this is the table's decimal mark.

        Beside `290`, those numbers must be in the same column.
        """
        has_hundreds = unit in (*FINE_UNITS, "kpc") and any(map(HUNDREDS.fullmatch, column.values))
        if unit not in FINE_UNITS and not has_hundreds:
            return
        angles = self.places.axes.lon, self.places.axes.lat
        marks = {
            match[1]
            for other in ([column] if has_hundreds else self.table.columns)
            for value in other.values[: None if other is column else 100]
            if (match := FRACTION.fullmatch(value)) and (other in angles or not re.fullmatch(GROUPED, value))
        }
        has_points = marks or (self.table.has_decimal_points and not has_hundreds)
        decimal_mark = "," if "," in marks else "." if has_points else None
        for name, value in zip(self.names, column.values, strict=True):
            if re.fullmatch(GROUPED, value) and value[-4] != decimal_mark:
                raise UserError(
                    f"{column.label!r} of {name} is {value}, which may be thousands or a fraction. "
                    "Save the numbers without a thousands separator, or with another number of decimals."
                )

    def _nothing(self) -> np.ndarray:
        return np.full(len(self.table), np.nan)


def _refuse_implausible(role: str, column: Column, values: np.ndarray, assumed_unit: str) -> None:
    (least, most), label = PLAUSIBLE[assumed_unit], column.label
    for fault, is_beyond in (("small", np.abs(values) < least), ("large", np.abs(values) > most)):
        if is_beyond.sum() > np.isfinite(values).sum() / 2:
            remedy = f"Give it with --use '{role}={label}:UNIT', or leave the column out with --use {role}=."
            raise UserError(f"{label!r} has no unit, and is too {fault} for {assumed_unit}. {remedy}")


def _unsigned(errors: np.ndarray) -> np.ndarray:
    """A column of lower errors may be negative throughout. Among positive ones, a negative error means none."""
    return np.where(errors < 0, np.nan, errors) if (errors > 0).any() else np.abs(errors)


def _positive(values: np.ndarray) -> np.ndarray:
    """Lists write 0, -1 or -99 for a size or distance that they lack."""
    return np.where(values > 0, values, np.nan)


def _placeholders(written: np.ndarray, unit: str, remarks: str) -> np.ndarray:
    """Which of a column's numbers stand for no value, such as -999.

    A row of nines does if it is -999 or less, or beyond all the other values. One that could be real, such as
    -99 km/s, must also be repeated, be named in the remarks, or be ten times any other.
    """
    sizes = np.abs(written)
    found = (sizes >= 1e9) | (written == -32768)
    nines = [value for value in np.unique(written[sizes >= 99]) if re.fullmatch(r"-?9{2,}(\.9+)?", f"{value:.9g}")]
    others = written[np.isfinite(written) & ~found & ~np.isin(written, nines)]
    for value in nines:
        rows = written == value
        if value > -999 and others.size and others.min() < value < others.max():
            continue
        is_long = abs(value) >= (9999 if unit in FINE_UNITS else 999) or value <= -999
        is_named = re.search(rf"(?<![\d.]){abs(value):g}(?!\d)", remarks)
        is_far = others.size and abs(value) > 10 * np.abs(others).max()
        if is_long or is_named or is_far or rows.sum() > 1:
            found |= rows
    return found


def _describe_size(column: Column, table: TextTable) -> Size:
    """What a column would mean as a size. Its label's own words come first, then its description or the remarks."""
    key, said = column.key, table.said_of(column, SIZE_TOPIC)
    unit = table.unit_of(column, ARCMIN | KPC, SIZE_TOPIC) or ("deg" if key.startswith("del") else None)
    short_keys = SHORT_KEYS if column.description else SHORT_KEYS | DOUBTFUL_KEYS
    short = next((sense for pattern, sense in short_keys.items() if re.fullmatch(pattern, key)), None)
    family = "" if short else re.sub("|".join([SIZE_WORD, FILLER, *SIZE_AXES.values()]), "", key)
    axis = short[1] if short else _first_named(SIZE_AXES, key)
    axis = axis or _first_named(SIZE_AXES, column.description.lower().partition(" of ")[0])
    meaning = _first_named(MEANINGS, key) or _first_named(MEANINGS, said) or (short and short[0])
    if not meaning and axis in ("major", "minor") and "axis" in f"{key} {column.description.lower()}":
        meaning = "diameter"
    is_labelled = bool(short or re.search(SIZE_WORD, key))
    if not is_labelled:
        family = re.sub(r"^.*?(axis|radius|diameter|size)|[\W_]", "", column.description.lower())
    is_certain = is_labelled and not family and not re.fullmatch(NEEDS_UNIT, key)
    return Size(column, meaning, axis, unit, family, is_labelled, is_certain)


def _is_objects_size(size: Size, is_star: bool) -> bool:
    """A star's bare radius is its own, and no size on the sky."""
    column, description = size.column, size.column.description.lower()
    is_described = bool(re.match(DESCRIBED_SIZE, description))
    is_direction = column.key in ("b", "theta", "θ") and size.unit in ("deg", "rad") and not is_described
    is_of_another = re.search(NOT_OWN, size.family) or re.search(r"galact\w* ?cent", description)
    if not (size.is_labelled or is_described) or is_direction or is_of_another or re.match(r"[eEfln]?_", column.label):
        return False
    if size.unit in ("kpc", "Mpc"):  # in which a doubtful label is more often a distance
        return is_described or size.is_certain
    return size.unit in ARCMIN | KPC if size.unit else size.is_certain and not is_star


def _minor_axis_of(size: Size, sizes: list[Size]) -> Size | None:
    """A mean has no partner. Nor has a plain size, if there is a major axis or the minor is of another sort."""
    family = [other for other in sizes if other.family == size.family and other.column.cells is not size.column.cells]
    has_major = any(other.axis == "major" for other in family)
    if size.axis in ("mean", "minor") or (size.axis is None and has_major):
        return None
    for other in family:
        is_alike = size.axis == "major" or other.meaning in (None, size.meaning) or not size.meaning
        is_comparable = other.unit in (None, size.unit) or not {other.unit, size.unit} & KPC.keys()
        if other.axis == "minor" and is_alike and is_comparable:
            return replace(other, meaning=other.meaning or size.meaning, unit=other.unit or size.unit)
    return None


def _rank(size: Size) -> tuple[int, ...]:
    """Angles before lengths, plain labels before others, and a mean before an axis."""
    is_range = bool(size.column.stands_for)
    axis_order = ("mean", None, "major", "minor").index(size.axis)
    meaning_order = ("radius", "diameter", None).index(size.meaning)
    return size.unit in KPC, not size.is_certain, bool(size.family), is_range, axis_order, meaning_order


def _first_named(words: dict[str, str], text: str) -> str | None:
    text = re.sub(r"arc\W?min\w*|minutes?", "", text)
    found = [(match.start(), name) for name, pattern in words.items() if (match := re.search(pattern, text))]
    return min(found)[1] if found else None
