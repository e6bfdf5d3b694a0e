"""Galactic positions from a list: which columns hold them, in what frame and units, and whether they fit the names."""

import math
import re
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from astropy.coordinates import FK4, SkyCoord

from hishells_tui.cube.sky import separation_arcmin, unit_vector, wrap
from hishells_tui.errors import UserError
from hishells_tui.lists.columns import EQUINOX, POSITION_ROLES, Choices, Column, ImportReport, TextTable

FINE_ARCMIN = 1.0  # the beam of the sharpest plane surveys: more digits than this are no reason to prefer a column
AGREE_ARCMIN = 12.0  # allows for truncated names, and is under the shift from B1950 to J2000 in most of the plane
SAME_ANGLE = 0.005  # of a cone's radius: allows for angles that are rounded to three digits
# Giclas stars, such as G 12-34, are numbered by field and not by position.
G_NAME = re.compile(
    r"\bG(?:SH?|(?! ?\d+ ?-\d+(?![\d.]))) ?(\d{1,3}(?:\.\d+)?) ?([-+]\d{1,2}(?:\.\d+)?)(?![\d.])", re.IGNORECASE
)

EPOCH = r"(?:19[05]0|2000)(?:\.0+)?(?!\.?\d)"  # that stands for an equinox. Any other is the date of an observation
MARKED_EQUINOX = re.compile(rf"(?i)[bj](?:19\d\d|2000)\b|fk[45]|icrs|equinox\W*\d+|epoch\W*{EPOCH}|\(\d{{4}}\.0\)")

POSITION_KEYS = {
    "ra": r"(\w*coord)?(ra|rightascension|alpha|α)(j|jd|deg|degrees|h|hms|hours|rad|cen|center|centre)?",
    "dec": r"(\w*coord)?(de|dec|decl|declination|delta|δ)(j|jd|deg|degrees|d|dms|rad|cen|center|centre)?",
    "l": r"(g|gal|galactic)?(l|ℓ|lon|long|longitude)(ii|deg|0|gal|cen|center|centre)?|glon[cde]",
    "b": r"(g|gal|galactic)?(b|lat|latitude)(ii|deg|0|gal|cen|center|centre)?|glat[cde]",
    "lb": r"lb|glonglat|(gal|galactic)(coord\w*|pos|position)?|(coord\w*|position)(gal|galactic|lb)",
    "radec": r"(coord\w*|position)?(radec?|equatorial)|(equatorial|sky)?(coord(inate)?s?\d?|pos|position)",
}
RANGE_KEYS = {"b": "b|g?lat", "l": "l|g?lon", "v": "r?v(lsr)?|vel"}  # b first: it scales the extent in l

DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
SEXAGESIMAL = re.compile(
    r"""([-+]?)\ *(\d+) ([\s:hd°º]+) (\d+(?:\.\d*)?) (?:[\s:m'′’]+ (\d+(?:\.\d*)?))? [\sms'′’"″”]*""", re.VERBOSE
)
KEPT_AS_TEXT = re.compile(r"""^(?:'+|="(.*)"$)""")  # a spreadsheet's two ways
MARK_AT_POINT = re.compile(r"""(?<=\d)(?:([sm°'′"″])\.|\.([sm°'′"″]))(\d+)$""")  # as journals print: 26s.0, 30.″2
DEGREES_PER = {"deg": 1.0, "hour": 15.0, "rad": math.degrees(1), "arcmin": 1 / 60, "arcsec": 1 / 3600}


@dataclass(frozen=True)
class Axes:
    """The two columns of a position."""

    lon: Column
    lat: Column
    is_galactic: bool
    is_guess: bool = False  # one column, whose label names no frame


@dataclass(frozen=True)
class Positions:
    axes: Axes
    equinox: int | None  # None for Galactic axes
    lb_deg: np.ndarray  # [2, row], NaN where a row has none
    mirrored_lb_deg: np.ndarray  # the same with the sign of each latitude or declination turned
    step_arcmin: float
    how: str
    gaps: dict[str, np.ndarray] = field(default_factory=dict)  # the labels of other positions, and the rows they gave


def read_positions(table: TextTable, choices: Choices, report: ImportReport) -> Positions:
    """Of several positions, take the first that is fine enough, and fill its gaps from the rest."""
    chosen = _chosen_axes(table, choices)
    read = [_read(axes, table, choices) for axes in ([chosen] if chosen else _find_axes(table))]
    usable = [positions for positions in read if np.isfinite(positions.lb_deg).any()]
    if not usable:
        axes = read[0].axes
        first = f"{axes.lon.cells[0]!r}, {axes.lat.cells[0]!r}"
        raise UserError(f"no row has a position in {_labels(axes)}: the first holds {first}.")
    usable.sort(key=lambda found: (max(found.step_arcmin, FINE_ARCMIN), found.axes.lon.label[0] == "_"))
    best, *others = usable
    _check_reading(best)
    report.take("position", [best.axes.lon, best.axes.lat], best.how)
    lb_deg, filled = best.lb_deg.copy(), {}
    for other in others:
        apart = separation_arcmin(*best.lb_deg, *other.lb_deg)
        if _mostly(apart > AGREE_ARCMIN + other.step_arcmin, np.isfinite(apart)):
            if other.equinox != best.equinox:
                raise UserError(
                    f"{_labels(best.axes)} and {_labels(other.axes)} are {np.nanmedian(apart):.0f}′ apart "
                    "in most rows. Choose with --use ra=COLUMN or --use l=COLUMN, or give --equinox."
                )
        elif (gaps := np.isnan(lb_deg[0]) & np.isfinite(other.lb_deg[0])).any():
            lb_deg[:, gaps], filled[_labels(other.axes)] = other.lb_deg[:, gaps], gaps
    return replace(best, lb_deg=lb_deg, gaps=filled)


def _labels(axes: Axes) -> str:
    return repr(axes.lon.label) if axes.lon.label == axes.lat.label else f"{axes.lon.label!r}, {axes.lat.label!r}"


def _holds_only(column: Column, pattern: str) -> bool:
    return all(re.fullmatch(pattern, value) for value in column.values)


def _mostly(wrong: np.ndarray, compared: np.ndarray) -> bool:
    return wrong.sum() > max(compared.sum() / 2, 1)


def _read(axes: Axes, table: TextTable, choices: Choices) -> Positions:
    lon_unit, lat_unit = _unit(axes.lon), _unit(axes.lat)
    if not {lon_unit, lat_unit} <= {None, *DEGREES_PER}:
        raise UserError(f"{_labels(axes)} are in {lon_unit or lat_unit}, which is not an angle.")
    lon, lon_step = np.array([parse_angle(text, lon_unit, not axes.is_galactic) for text in axes.lon.values]).T
    lat, lat_step = np.array([parse_angle(text, lat_unit) for text in axes.lat.values]).T
    valid = (np.abs(lat) <= 90) & (lon <= 360) & (lon >= (-360 if axes.is_galactic else 0))
    valid &= axes.is_galactic | (lon != 0) | (lat != 0)  # RA 0 and Dec 0 stand for no position
    lon, lat = np.where(valid, [lon, lat], np.nan)
    equinox, frame = (None, "Galactic") if axes.is_galactic else _equinox(axes, table, choices)
    decimal = any(DECIMAL.fullmatch(text.replace(",", ".")) for text in axes.lon.values)
    unit = (lon_unit or "deg (assumed)") if decimal else "sexagesimal"
    step_arcmin = 60 * np.fmin(lon_step, lat_step)[valid].min(initial=1)
    lb_deg, mirrored_lb_deg = _galactic(lon, lat, equinox), _galactic(lon, -lat, equinox)
    return Positions(axes, equinox, lb_deg, mirrored_lb_deg, step_arcmin, f"{frame}, {unit}")


def _unit(column: Column) -> str | None:
    """Also from labels such as `RAh` and `DErad`."""
    key = column.key
    return column.unit or ("hour" if re.search("ah$|hours$", key) else "rad" if re.search(".{2}rad$", key) else None)


def _equinox(axes: Axes, table: TextTable, choices: Choices) -> tuple[int, str]:
    """From the user, the columns' labels or descriptions, else from anywhere else in the file."""

    def years(text: str) -> list[int]:
        named = {"icrs": "2000", "fk5": "2000", "fk4": "1950"}
        return [int(float(named.get(word, word).lstrip("bj"))) for word in EQUINOX.findall(text.lower())]

    own = f"{axes.lon.label} {axes.lat.label} {axes.lon.description}"
    if not (stated := [choices.equinox] if choices.equinox else years(own)):
        marked = MARKED_EQUINOX.findall(table.preamble)
        epochs = [column for column in table.matching("epoch") if _holds_only(column, f"([BJ]?{EPOCH})?")]
        cells = {value for column in table.matching("equinox") + epochs for value in column.values}
        stated = sorted(set(years(" ".join([*marked, *cells]))))
        if len(stated) > 1:
            raise UserError(f"it mentions the equinoxes {stated[0]} and {stated[-1]}. Choose one with --equinox YEAR.")
    year = stated[0] if stated else 2000
    return year, f"{'J' if year == 2000 else 'B'}{year}{'' if stated else ' (assumed)'}"


def _galactic(lon: np.ndarray, lat: np.ndarray, equinox: int | None) -> np.ndarray:
    if equinox is None:
        return np.array([wrap(lon), lat])
    place = SkyCoord(lon, lat, unit="deg", frame="icrs" if equinox == 2000 else FK4(equinox=f"B{equinox}")).galactic
    return np.array([place.l.deg, place.b.deg])


def _check_reading(found: Positions) -> None:
    """Refuse bare decimals that may be in another frame, or in hours."""
    axes = found.axes
    if axes.is_guess and not found.how.endswith("sexagesimal"):
        raise UserError(f"{_labels(axes)} names no frame. Give --use lb=COLUMN or --use radec=COLUMN.")
    if found.equinox and found.how.endswith("deg (assumed)") and not axes.lon.key.endswith(("deg", "degrees")):
        ra, dec = decimals(axes.lon), decimals(axes.lat)
        label, as_hours = axes.lon.label, _galactic(15 * ra, dec.clip(-90, 90), found.equinox)
        if np.nanmax(ra) < 1 and np.nanmax(dec) - np.nanmin(dec) > 10:
            raise UserError(
                f"{label!r} is all below 1, like times that a spreadsheet saved as fractions of a day. "
                f"Save it as text, or give --use 'ra={label}:deg'."
            )
        is_nearer_the_plane = np.nanmedian(np.abs(as_hours[1])) < np.nanmedian(np.abs(found.lb_deg[1]))
        if np.nanmax(ra) < 24 and is_nearer_the_plane:
            raise UserError(f"{label!r} may be in hours or degrees. Give --use 'ra={label}:hour' or 'ra={label}:deg'.")


def checked_by_names(
    found: Positions, names: list[str], radius_arcmin: np.ndarray, choices: Choices, report: ImportReport
) -> np.ndarray:
    """[2, row] of l and b. Name the rows that lie far from their G-names, and mend those that have lost a minus."""
    for labels, rows in found.gaps.items():
        report.note_rows(names, rows, f"placed by {labels}")
    named = np.full((3, len(names)), np.nan)
    for row, name in enumerate(names):
        if match := G_NAME.search(name.replace("−", "-")):
            named[:, row] = float(match[1]), *parse_angle(match[2], "deg")
    allowed_arcmin = AGREE_ARCMIN + 90 * named[2] + np.nan_to_num(radius_arcmin)
    apart = separation_arcmin(*found.lb_deg, *named[:2])
    wrong = apart > allowed_arcmin
    is_users_reading = choices.equinox or any(map(choices.uses.get, POSITION_ROLES))
    if not is_users_reading and _mostly(wrong, np.isfinite(apart)):
        raise UserError(
            f"read as {found.how}, most positions contradict their names, {names[wrong.argmax()]} by "
            f"{apart[wrong.argmax()]:.0f}′. Give --equinox, or the columns and units with --use."
        )
    unsigned = np.array([not text.startswith(("+", "-")) for text in found.axes.lat.values])
    mended = wrong & unsigned & (separation_arcmin(*found.mirrored_lb_deg, *named[:2]) <= allowed_arcmin)
    report.note_rows(names, mended, "whose position contradicts the name because a minus sign is missing. It was added")
    report.note_rows(names, wrong & ~mended, "whose position contradicts the name, kept as given")
    return np.where(mended, found.mirrored_lb_deg, found.lb_deg)


def are_angles_from_a_point(values: np.ndarray, lb_deg: np.ndarray) -> bool:
    """Whether the values are the rows' separations from one place on the sky, in degrees, arcmin or arcsec."""
    known = np.isfinite(values + lb_deg[0])
    if known.sum() < 3:  # fewer fit some place whatever they are
        return False
    directions = unit_vector(*lb_deg[:, known])
    angles = np.radians(np.outer(values[known], [1, 1 / 60, 1 / 3600]))  # [row, unit]
    centres = np.linalg.lstsq(directions, np.cos(angles))[0]
    separations = np.arccos((directions @ centres / np.linalg.norm(centres, axis=0)).clip(-1, 1))
    return bool((np.median(np.abs(separations - angles), axis=0) < SAME_ANGLE * np.median(angles, axis=0)).any())


def has_position(table: TextTable, choices: Choices) -> bool:
    labels = {column.label.lower() for column in table.columns}
    for role in POSITION_ROLES:
        if text := choices.uses.get(role, "").lower():
            return bool(labels & {text, text.rpartition(":")[0]} - {""})
    return bool(_find_axes(with_ranges(table)))


def decimals(column: Column) -> np.ndarray:
    """Each value as it is written, whatever its unit; NaN for none."""
    return np.array([parse_angle(text, None)[0] for text in column.values])


def with_ranges(table: TextTable) -> TextTable:
    """The table, and the middle and extent of each range that it gives as two columns, such as `lmin` and `lmax`."""
    ends = {}
    for axis, stem in RANGE_KEYS.items():
        pair = [table.first(f"({stem}){end}|{end}({stem})") for end in ("min", "max")]
        if pair[0] and pair[1]:
            ends[axis] = pair[0], pair[1]
    if not ends:
        return table
    columns, cos_b, is_placed = [], np.ones(1), bool(_find_axes(table))
    for axis, (first, last) in ends.items():
        low, high = decimals(first), decimals(last)
        extent = (high - low + 180) % 360 - 180 if axis == "l" and first.unit in (None, "deg") else high - low
        extent[np.isin(np.abs([low, high]), (999, 999.9, 9999)).any(axis=0)] = np.nan  # marks for no value
        middle, label, unit = low + extent / 2, f"{first.label} to {last.label}", first.unit or ""
        if axis == "l" and unit in ("", "deg"):
            middle %= 360
        if axis == "v":
            key = "vlsr" if "lsr" in f"{first.key} {first.description.lower()}" else "v"
            derived = {key: middle, "delv": np.abs(extent)}
        else:
            derived = {f"del{axis}": np.abs(extent) * cos_b} | ({} if is_placed else {axis: middle})
            cos_b = np.cos(np.radians(middle)) if unit in ("", "deg") else cos_b
        for key, values in derived.items():
            cells = [f"{value:.4f}" if np.isfinite(value) else "" for value in values]
            columns.append(Column(label, cells, unit, first.description, key))
    return replace(table, columns=table.columns + columns)


def _chosen_axes(table: TextTable, choices: Choices) -> Axes | None:
    given = {role: column for role in POSITION_ROLES if (column := choices.column(role, table))}
    for lon, lat in (("l", "b"), ("ra", "dec")):
        if given.keys() == {lon + lat}:
            return _from_one(given[lon + lat], lon == "l")
        if given and given.keys() <= {lon, lat}:
            pair = [given.get(role) or next(iter(table.matching(POSITION_KEYS[role])), None) for role in (lon, lat)]
            if pair[0] and pair[1]:
                return Axes(_joined(pair[0], table), _joined(pair[1], table), lon == "l")
    if given:
        raise UserError("a position is --use l= with --use b=, --use ra= with --use dec=, --use lb= or --use radec=.")
    return None


def _find_axes(table: TextTable) -> list[Axes]:
    """Every position in the table, equatorial ones first. A longitude goes with the nearest latitude after it."""
    keys = {i: column.key for i, column in enumerate(table.columns) if _is_angle(column)}
    places = {role: [i for i in keys if re.fullmatch(pattern, keys[i])] for role, pattern in POSITION_KEYS.items()}
    found = []
    for lon, lat in (("ra", "dec"), ("l", "b")):
        pairs: dict[int, int] = {}
        for i, j in sorted(product(places[lon], places[lat]), key=lambda at: (at[1] < at[0], abs(at[1] - at[0]))):
            if i not in pairs and j not in pairs.values():
                pairs[i] = j
        for i, j in sorted(pairs.items()):
            found.append(Axes(_joined(table.columns[i], table), _joined(table.columns[j], table), lon == "l"))
        for i in places[lon + lat]:
            label = table.columns[i].label
            is_guess = lon == "ra" and not re.search("ra|equatorial|icrs|fk[45]|2000|1950", label.lower())
            found.append(replace(_from_one(table.columns[i], lon == "l"), is_guess=is_guess))
    return found


def _is_angle(column: Column) -> bool:
    is_sign, is_size = column.label.endswith("-"), re.search(r"m(aj|in)or.axis", column.description.lower())
    return not (is_sign or is_size) and (column.unit is None or column.unit in DEGREES_PER)


def _from_one(column: Column, is_galactic: bool) -> Axes:
    halves = [_split_pair(value) for value in column.values]
    lon, lat = (replace(column, cells=[pair[i] for pair in halves]) for i in (0, 1))
    return Axes(lon, lat, is_galactic)


def _joined(first: Column, table: TextTable) -> Column:
    """`first` with the sign before it and the minutes and seconds after it, where those are columns of their own."""
    at = next(i for i, column in enumerate(table.columns) if column.cells is first.cells)
    parts = [first]
    for column, part in zip(table.columns[at + 1 :], ("m(in|inutes?)?", "s(ec|econds?)?"), strict=False):
        label = rf"((ra|dec?|glon|glat)[\W_]*(arc|d)?)?{part}\W*(\d{{4}}|[._]\d)?"
        if not (re.fullmatch(label, column.label.lower()) if column.label else _is_under_label_of(first, column)):
            break
        parts.append(column)
    if len(parts) == 1 or not _holds_only(first, r"[-+]? *\d*(\.0)?"):
        return first
    before = table.columns[max(at - 1, 0)]
    signed = before.label.endswith("-") or "sign" in before.key or set(before.cells) - {""} in ({"-"}, {"+", "-"})
    signs = [cell.replace("−", "-") for cell in before.cells] if signed else [""] * len(first.cells)
    numbers = [[value.removesuffix(".0") for value in first.values], *map(_in_whole_units, parts[1:])]
    cells = [sign + " ".join(row).strip() if all(row[:2]) else "" for sign, *row in zip(signs, *numbers, strict=True)]
    label = " ".join(column.label for column in [before] * signed + parts)
    return Column(label, cells, description=first.description)


def _is_under_label_of(first: Column, column: Column) -> bool:
    """A spreadsheet saves one label over hours, minutes and seconds as `RA,,`."""
    is_equatorial = bool(re.fullmatch(f"{POSITION_KEYS['ra']}|{POSITION_KEYS['dec']}", first.key))
    is_under_60 = _holds_only(column, r"([0-5]?\d([.,]\d*)?)?")
    return is_equatorial and any(column.values) and is_under_60


def _in_whole_units(part: Column) -> list[str]:
    """Old CDS tables count in tenths: `RAdm`, `RAds`."""
    tenths = part.key.endswith(("dm", "ds"))
    return [str(int(value) / 10) if tenths and value.isdecimal() else value for value in part.values]


def parse_angle(text: str, unit: str | None, is_ra: bool = False) -> tuple[float, float]:
    """The angle and the step of its last digit, in degrees; NaN if it is no angle.

    It may be written as `302.56`, `20:10:14.2`, `-00 24`, `36°10′35″` or `73,447`.
    A sexagesimal right ascension is in hours unless it is marked as degrees.
    """
    number = text
    if not DECIMAL.fullmatch(text):  # most are plain, and tidying takes five times as long as reading
        text = KEPT_AS_TEXT.sub(r"\1", text.lower().replace(",", "."))
        text = MARK_AT_POINT.sub(r".\3\1\2", text)
        number = re.sub(r"^([-+]) +|\s*(°|deg|d)$", r"\1", text)
    if DECIMAL.fullmatch(number):
        scale = DEGREES_PER[unit or "deg"]
        return float(number) * scale, _step(number) * scale
    if not (match := SEXAGESIMAL.fullmatch(text)):
        return math.nan, math.nan
    sign, whole, mark, minutes, seconds = match.groups()
    if float(minutes) > 60 or float(seconds or 0) > 60:
        return math.nan, math.nan
    scale = 15 if is_ra and not re.search("[d°º]", mark) else 1
    angle = int(whole) + float(minutes) / 60 + float(seconds or 0) / 3600
    step = _step(seconds) / 3600 if seconds else _step(minutes) / 60
    return scale * (-angle if sign == "-" else angle), scale * step


def _step(number: str) -> float:
    return 10.0 ** -len(number.partition(".")[2])


def _split_pair(text: str) -> tuple[str, str]:
    """The two halves of a position that is written in one cell."""
    text = text.strip("()[] ")
    for gap in (r"\s*;\s*|,\s+", r"(?<=[^\s,e])[\s,]*(?=[-+])", r"(?<=s)\s+", r"\s*,\s*"):
        if len(halves := re.split(gap, text)) == 2:
            return halves[0], halves[1]
    words = text.split()
    middle = (len(words) + 1) // 2
    return " ".join(words[:middle]), " ".join(words[middle:])
