"""Figures of a whole survey: a map of its shells and listed objects, its completeness, and its census."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, pairwise
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from hishells_tui.arrays import Table
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.query.filter import ShellFilter
from hishells_tui.catalog.query.runs import located
from hishells_tui.catalog.query.shells import shells_query
from hishells_tui.catalog.rows import Row
from hishells_tui.cube.grid import Coverage, within, within_range
from hishells_tui.cube.reader import cube_of
from hishells_tui.cube.sky import (
    Pair,
    Projection,
    galactic_to_icrs,
    offset,
    separation_arcmin,
    unit_vector,
    within_longitudes,
)
from hishells_tui.errors import UserError
from hishells_tui.export import paper
from hishells_tui.export.paper import GAP, GAS, LEFT, RIGHT, STYLE, TOP, Page, SkyMap
from hishells_tui.inputs import ACCEPTING_VERDICTS, MORPHOLOGIES, Range
from hishells_tui.measure.cutout import MOST_VOXELS, sample
from hishells_tui.measure.views import COLUMN_PER_K_KMS, colour_limits

OUTLINE_POINTS = 49  # round a shell, and along each side of a run's field
MARKERS = {"wr": "*", "snr": "s", "hii": "+", "shell": "D", "other": "x"}
MARKED = {"linestyle": "", "markersize": 4, "fillstyle": "none", "mew": 0.6, "path_effects": paper.DARK_HALO}
LIST_COLOURS = ("white", "#ff80e0", "#ffe040", "#60e0ff", "#80ff80")
COLOURS = ("black", "#d55e00", "#0072b2", "#00a060")
VELOCITIES = ListedColormap(mpl.colormaps["turbo"](np.linspace(0.15, 0.9, 256)))  # its dark ends are lost on gas
SEARCHED = ListedColormap([paper.BLANK_COLOUR])
DASHES = np.array([3.3, 1.4])  # in points, of a shell that is not accepted
MOST_AS_VECTORS = 2000  # each shell adds 1 kB to a PDF, so more are drawn as pixels
MOST_ASPECT, MOST_STRIPS = 5, 4  # a survey that is longer for its height is drawn in strips
PIXELS_PER_INCH = 120  # of the gas
# A cylinder shears shells at high latitudes, so a field there that is small enough is drawn about its centre.
HIGH_LATITUDE_DEG, SMALL_FIELD_DEG = 30, 45
LEAST_GAP_DEG = 10  # a survey with no wider gap in longitude goes round the sky
KEY_INCHES = (1.45, 0.16)  # the width and the height of an entry
METHOD_NAMES = {"multiscale": "Multiscale search", "daigle2003": "Daigle et al. (2003)"}
SHELL_COLUMNS = ("l_deg", "b_deg", "v_lsr_kms", "radius_arcmin", "axis_ratio", "angle_deg", "verdict")
SPEED = f"Expansion velocity ({paper.KMS})"
COMPLETENESS_LABELS = {"radius_arcmin": "Radius (arcmin)", "v_exp_kms": SPEED, "contrast": "Contrast"}
FOUND_GREY = "0.8"
CENSUS_LABELS = {"radius_pc": "Radius (pc)", "v_exp_kms": SPEED, "age_myr": "Age (Myr)"}
CENSUS_LABELS |= {"least_age_myr": "Least age, if stalled (Myr)"}


@mpl.rc_context(STYLE)
def survey_map(
    engine: Engine,
    runs: Sequence[Row],
    where: ShellFilter,
    caution: Callable[[str], None],
    limit: int | None = None,
    equatorial: bool = False,
    width: float | None = None,
) -> Figure:
    """Draw the gas of these runs, the filtered shells at their true sizes, and the objects of the filter's lists."""
    page, table = Page(width), engine.arrow(*shells_query(engine, where, limit, columns=SHELL_COLUMNS))
    shells = Table({name: table[name].to_numpy() for name in SHELL_COLUMNS})
    if not (runs or shells):
        raise UserError("The catalog has no run and no shell, so there is no map. `hishells run CUBE` makes some.")
    runs, rings = [run for run in runs if _reaches(run, where)], _shell_outlines(shells)
    if not (runs or shells):
        raise UserError("The map would be blank: no cube was searched there. `hishells runs` lists their l, b and v.")
    l_deg, b_deg = np.hstack([np.reshape(rings, (2, -1)), *map(_places_in, runs)])
    sky, strips = _frame(*_clipped(l_deg, b_deg, where), equatorial, page.width - LEFT - RIGHT)
    column, is_searched = _gas(engine, runs, sky, where.v_lsr_kms, caution)
    sky = replace(sky, values=column, limits=colour_limits(column))

    x, y = sky.projection.to_pixel(*rings)
    if period := sky.projection.columns_round_sky:
        x = np.unwrap(x, period=period)  # so that no ellipse is drawn across the map
    shells |= {"is_accepted": np.isin(shells["verdict"], ACCEPTING_VERDICTS)}
    by_velocity = Normalize(min(shells["v_lsr_kms"], default=0) - 1, max(shells["v_lsr_kms"], default=0) + 1)
    objects = _objects(engine, where, sky)

    def draw_strip(axes: Any, part: SkyMap, first: int, last: int) -> None:
        axes.imshow(np.where(is_searched[:, first:last], 1, np.nan), SEARCHED, origin="lower")
        paper.draw_sky(axes, part, cmap=GAS.with_extremes(bad="none"))
        for x_px, y_px, style in objects:
            axes.plot(x_px - first, y_px, **style)
        near = (x >= first - 0.5).any(1) & (x <= last - 0.5).any(1)
        _draw_shells(axes, np.stack([x[near] - first, y[near]], -1), shells.select(near), by_velocity)

    has_gas = np.isfinite(column).any()
    bars = {r"$N_\mathrm{HI}$ ($10^{20}$ cm$^{-2}$)": ScalarMappable(Normalize(*sky.limits), GAS)} if has_gas else {}
    _draw_bars(page, bars | ({paper.V_LSR: ScalarMappable(by_velocity, VELOCITIES)} if shells else {}))
    for first, last in pairwise(np.linspace(0, column.shape[1], strips + 1).round().astype(int).tolist()):
        part = replace(sky, values=column[:, first:last], projection=sky.projection.resampled((first, 0)))
        draw = partial(draw_strip, part=part, first=first, last=last)
        page.add([page.map_cell(page.width, draw, part.aspect, GAP, projection=part.wcs, label="map")], page.width)
    _draw_key(page, shells["is_accepted"], [style for *_, style in objects])
    if has_gas:
        band_kms = min(run["v_min_kms"] for run in runs), max(run["v_max_kms"] for run in runs)
        low, high = np.clip(where.v_lsr_kms or band_kms, *band_kms)
        page.write_caption([f"The searched gas is summed from {paper.band_text((low, high))}, as if optically thin."])
    return page.finished()


def _reaches(run: Row, where: ShellFilter) -> bool:
    """Whether a run's ranges of l, b and v overlap the filter's."""
    if run["l_min_deg"] is None:
        return False
    own, chosen = (run["l_min_deg"], run["l_max_deg"]), where.l_deg or (0, 360)
    ranges = (where.b_deg, run["b_min_deg"], run["b_max_deg"]), (where.v_lsr_kms, run["v_min_kms"], run["v_max_kms"])
    is_apart = any(ends and (ends[1] < low or ends[0] > high) for ends, low, high in ranges)
    return not is_apart and bool(within_longitudes(own[0], *chosen) or within_longitudes(chosen[0], *own))


def _is_searched(run: Row, l_deg: np.ndarray, b_deg: np.ndarray) -> np.ndarray:
    inside = within_range(b_deg, (run["b_min_deg"], run["b_max_deg"]))
    inside[inside] = within_longitudes(l_deg[inside], run["l_min_deg"], run["l_max_deg"])
    if run["grid_header"] and inside.any():
        inside[inside] = Coverage.of_run(run).holds(l_deg[inside], b_deg[inside])
    return inside


def _places_in(run: Row) -> np.ndarray:
    """[(l, b), place]: spread over what a run has searched."""
    steps = np.linspace(1e-6, 1 - 1e-6, OUTLINE_POINTS)
    width_deg, height_deg = (run["l_max_deg"] - run["l_min_deg"]) % 360 or 360, run["b_max_deg"] - run["b_min_deg"]
    l_deg, b_deg = np.meshgrid(run["l_min_deg"] + width_deg * steps, run["b_min_deg"] + height_deg * steps)
    places = np.array([l_deg.ravel(), b_deg.ravel()])
    inside = _is_searched(run, *places)
    return places[:, inside] if inside.any() else places


def _clipped(l_deg: np.ndarray, b_deg: np.ndarray, where: ShellFilter) -> Pair:
    """Move places to within the filter's ranges, unless that leaves them no extent."""
    if where.l_deg and (half_deg := (where.l_deg[1] - where.l_deg[0]) % 360 / 2):
        middle_deg = where.l_deg[0] + half_deg
        moved_deg = middle_deg + ((l_deg - middle_deg + 180) % 360 - 180).clip(-half_deg, half_deg)
        l_deg = moved_deg if np.ptp(moved_deg) else l_deg
    if where.b_deg and np.ptp(b_deg.clip(*where.b_deg)):
        b_deg = b_deg.clip(*where.b_deg)
    return l_deg, b_deg


def _frame(l_deg: np.ndarray, b_deg: np.ndarray, equatorial: bool, inches: float) -> tuple[SkyMap, int]:
    """Return a blank map that just holds these places, and in how many strips of this width it is to be drawn."""
    lon, lat = galactic_to_icrs(l_deg, b_deg) if equatorial else (l_deg % 360, b_deg)
    system, (x, y, z) = "ICRS" if equatorial else "GALACTIC", unit_vector(lon, lat).mean(0)
    centre = math.degrees(math.atan2(y, x)) % 360, math.degrees(math.atan2(z, math.hypot(x, y)))
    if np.abs(lat).max() > HIGH_LATITUDE_DEG and separation_arcmin(*centre, lon, lat).max() < 60 * SMALL_FIELD_DEG:
        in_degrees = Projection("ARC", centre, (0, 0), (-1, 0, 0, 1), system)
        x, y = in_degrees.to_pixel(l_deg, b_deg)
    else:
        lon = np.sort(lon)
        gaps = np.diff(lon, append=lon[0] + 360)
        middle, span = (lon[gaps.argmax()] + gaps.max() / 2 + 180) % 360, 360 - gaps.max()
        if gaps.max() < LEAST_GAP_DEG:
            middle, span = 180 * equatorial, 359.9
        squeeze = max(0.1, math.cos(math.radians(lat.min() + lat.max()) / 2))  # shells at the middle latitude are round
        in_degrees = Projection("CAR", (float(middle), 0), (0, 0), (-1 / squeeze, 0, 0, 1), system)
        x, y = span * squeeze * np.array([-0.5, 0.5]), lat
    strips = min(MOST_STRIPS, math.ceil(np.ptp(x) / np.ptp(y) / MOST_ASPECT))
    step = max(np.ptp(x) / strips, np.ptp(y)) / round(inches * PIXELS_PER_INCH)
    projection = in_degrees.resampled((x.min() + step / 2, y.min() + step / 2), (step, step))
    shape = [max(1, round(np.ptp(along) / step)) for along in (y, x)]
    return SkyMap(np.full(shape, np.nan), projection, (0, 1), ""), strips


def _gas(
    engine: Engine, runs: Sequence[Row], sky: SkyMap, band_kms: Range | None, caution: Callable[[str], None]
) -> Pair:
    """Return, on a map's pixels, the largest column density that any run has there, and whether any searched there."""
    l_deg, b_deg = sky.projection.to_galactic(*np.indices(sky.values.shape)[::-1])
    pixel_arcmin = 60 * sky.projection.matrix_deg[3]
    column, is_searched = sky.values.copy(), np.zeros(sky.values.shape, bool)
    for run in {(run["cube_path"], run["reading"]): run for run in runs}.values():
        is_searched |= (inside := _is_searched(run, l_deg, b_deg))
        if not inside.any():
            continue
        try:
            own = _column_at(located(engine, run), l_deg[inside], b_deg[inside], pixel_arcmin, band_kms)
            column[inside] = np.fmax(column[inside], own)
        except (OSError, UserError) as error:
            caution(f"The map lacks the gas of one cube. {error}")
    return column, is_searched


def _column_at(run: Row, l_deg: np.ndarray, b_deg: np.ndarray, pixel_arcmin: float, band_kms: Range | None) -> Any:
    """Sum the searched channels of a run's cube, a few rows at a time, and average that about each place."""
    cube = cube_of(run)
    grid, (channels, rows, columns) = cube.grid, cube.grid.shape
    widths_kms = np.diff(grid.velocity(np.arange(channels + 1) - 0.5).clip(*band_kms or (-np.inf, np.inf)))
    widths_kms[np.isin(range(channels), json.loads(run["blank_channels"] or "[]"))] = 0  # which may hold artefacts
    if not (used := np.flatnonzero(widths_kms)).size:
        raise UserError(f"{cube.name} has no data between those velocities.")
    band, (x, y) = slice(used[0], used[-1] + 1), grid.to_pixel(l_deg, b_deg)
    size = max(1, round(pixel_arcmin / grid.pixel_arcmin))
    height = max(1, MOST_VOXELS // (len(widths_kms[band]) * columns))
    k_kms = np.full((1, rows, columns), np.nan, np.float32)
    for first in range(max(0, int(y.min()) - size), min(rows, int(y.max()) + size + 2), height):
        kelvin = cube[band, first : first + height]
        total = np.tensordot(widths_kms[band].astype(np.float32), np.nan_to_num(kelvin), 1)
        k_kms[0, first : first + height] = np.where(np.isfinite(kelvin).any(0), total, np.nan)
    return COLUMN_PER_K_KMS * sample(k_kms, k_kms.shape, np.zeros(1), y, x, 1, size)[0]


def _shell_outlines(shells: Table) -> Pair:
    """[shell, point]: the longitudes and the latitudes of the fitted ellipses."""
    turns, angle = np.linspace(0, 2 * np.pi, OUTLINE_POINTS)[:, None], np.radians(np.nan_to_num(shells["angle_deg"]))
    stretch = np.nan_to_num(shells["axis_ratio"], nan=1) ** -0.5
    major, minor = shells["radius_arcmin"] * stretch * np.cos(turns), shells["radius_arcmin"] / stretch * np.sin(turns)
    east, north = major * np.sin(angle) + minor * np.cos(angle), major * np.cos(angle) - minor * np.sin(angle)
    return offset(shells["l_deg"][:, None], shells["b_deg"][:, None], east.T, north.T)


def _objects(engine: Engine, where: ShellFilter, sky: SkyMap) -> list[tuple[np.ndarray, np.ndarray, dict[str, Any]]]:
    """Return the pixels, x and y, of each list's objects on a map, and the style in which they are plotted."""
    condition, parameters = where.object_condition()
    query = f"SELECT list, kind, list(l_deg) AS l, list(b_deg) AS b FROM reference_objects WHERE {condition}"
    objects, colours = [], cycle(LIST_COLOURS)
    for row in engine.rows(f"{query} GROUP BY ALL ORDER BY list", parameters):
        x, y = sky.projection.to_pixel(row["l"], row["b"])
        if (on_map := within(sky.values.shape, y, x)).any():
            label = paper.literal(row["list"][: paper.LONGEST_NAME])
            style = MARKED | {"marker": MARKERS[row["kind"]], "color": next(colours), "label": label}
            objects.append((x[on_map], y[on_map], style))
    return objects


def _draw_shells(axes: Any, ellipses: Any, shells: Table, by_velocity: Normalize) -> None:
    """Draw [shell, point, (x, y)] over a dark halo. As an effect on each path, that would be several times as slow."""
    for chosen, dashes in ((~shells["is_accepted"], DASHES), (shells["is_accepted"], None)):
        coloured: Any = {"array": shells["v_lsr_kms"][chosen], "cmap": VELOCITIES, "norm": by_velocity}
        for points, ink in ((1.6, {"colors": "black"}), (0.9, coloured)):
            style = "solid" if dashes is None else (0, dashes / points)
            lines = LineCollection(ellipses[chosen], linewidths=points, linestyles=style, zorder=3, **ink)
            axes.add_collection(lines, autolim=False).set_rasterized(len(shells) > MOST_AS_VECTORS)


def _draw_bars(page: Page, bars: Mapping[str, ScalarMappable]) -> None:
    """Side by side, at the top."""
    room = (page.width - LEFT) / max(1, len(bars))
    for number, (label, colours) in enumerate(bars.items()):
        box = LEFT + number * room, TOP - GAP - paper.BAR_INCHES, room - RIGHT, paper.BAR_INCHES
        paper.fill_bar(page.axes(*box, label=label), colours, label, "top", room)
    page.filled += TOP - GAP


def _draw_key(page: Page, is_accepted: np.ndarray, lists: Sequence[Mapping[str, Any]]) -> None:
    kinds = [("solid", "accepted shells")] * bool(is_accepted.any())
    kinds += [("dashed", "other candidates" if kinds else "candidates")] * (not is_accepted.all())
    handles = [Line2D([], [], color="0.3", lw=0.9, ls=style, label=label) for style, label in kinds]
    handles += [Line2D([], [], **style) for style in lists]
    columns = int(page.width / KEY_INCHES[0])
    if height := KEY_INCHES[1] * math.ceil(len(handles) / columns):
        axes = page.axes(0, 0, page.width, height, label="key")
        axes.legend(handles=handles, loc="center", ncols=columns, frameon=False, fontsize=8, labelspacing=0.3)
        axes.set_axis_off()
        page.filled += height + GAP


@mpl.rc_context(STYLE)
def completeness_figure(curves: Mapping[str, Sequence[Row]], least_score: float, width: float | None = None) -> Figure:
    """Draw rows of `completeness_rows` against radius, speed and contrast, and by morphology. Each key is a method."""
    width_inches = paper.checked_width(width)
    shape = (1, 4) if width_inches >= paper.LEAST_WIDE_INCHES else (2, 2)
    figure = paper.JournalFigure((width_inches, 0.7 + shape[0] * width_inches / shape[1]), layout="constrained")
    *panels, by_kind = (grid := figure.subplots(*shape, sharey=True, squeeze=False)).flat
    for number, ((method, rows), colour) in enumerate(zip(curves.items(), cycle(COLOURS))):
        for axes, quantity in zip(panels, COMPLETENESS_LABELS, strict=True):
            bins = [row for row in rows if row["by"] == quantity]
            low, high = (np.array([row[end] for row in bins]) for end in ("low", "high"))
            middle = ((low + high) / 2 if quantity == "contrast" else np.sqrt(low * high)).clip(low, high)
            _draw_shares(axes, middle, bins, xerr=[middle - low, high - middle], color=colour)
        kinds = [row for row in rows if row["by"] in MORPHOLOGIES]
        places = [MORPHOLOGIES.index(row["by"]) + 0.1 * number for row in kinds]
        injected = f"{rows[0]['injected']:,} injected shells, score $\\geq$ {least_score:g}"
        _draw_shares(by_kind, places, kinds, color=colour, label=f"{METHOD_NAMES.get(method, method)}: {injected}")
    for axes, (quantity, label) in zip(panels, COMPLETENESS_LABELS.items(), strict=True):
        axes.set_xlabel(label)
        if quantity != "contrast":
            axes.set_xscale("log")
            paper.label_plainly(axes, *axes.get_xlim())
    by_kind.set(xlabel="Morphology", xlim=(-0.6, len(MORPHOLOGIES) - 0.4))
    by_kind.set_xticks(range(len(MORPHOLOGIES)), MORPHOLOGIES, size=7, rotation=30)
    for axes in grid[:, 0]:
        axes.set(ylabel="Completeness", ylim=(-0.03, 1.03))
    figure.legend(loc="outside upper center", frameon=False, fontsize=8)
    return figure


def _draw_shares(axes: Any, places: Any, rows: Sequence[Row], **style: Any) -> None:
    """Draw the completeness of each row, with error bars that are cut at 0 and 1."""
    share, error = (np.array([row[name] for row in rows]) for name in ("completeness", "error"))
    axes.errorbar(places, share, np.minimum(error, [share, 1 - share]), fmt="o", ms=3, lw=0.7, **style)


@mpl.rc_context(STYLE)
def census_figure(census: Any, predicted: tuple[str, float]) -> Figure:
    """Draw the table of `Catalog.population`, and the slope of dN/dR that some authors have `predicted`."""
    by_quantity = {bins["quantity"][0]: bins.filled(np.nan) for bins in census.group_by("quantity").groups}
    counted = [quantity for quantity in CENSUS_LABELS if quantity in by_quantity]
    mosaic = [[quantity] for quantity in counted] if len(counted) < 4 else [counted[:2], counted[2:]]
    if "density_by_radius" in by_quantity:
        mosaic = [["density"] * len(line) + line for line in mosaic]
    figure = paper.JournalFigure((paper.PAGE_INCHES, 4.4), layout="constrained")
    figure.suptitle(census.meta["title"].replace("^3", "$^3$"), fontsize=9)
    panels = figure.subplot_mosaic(mosaic)  # type: ignore[arg-type]

    for quantity in counted:
        _draw_bins(axes := panels[quantity], by_quantity[quantity], CENSUS_LABELS[quantity])
        axes.set(ylabel="Shells", ylim=(0, None))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    figure.legend(*panels["radius_pc"].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    if "density" in panels:
        _draw_density(panels["density"], by_quantity["density_by_radius"], by_quantity.get("slope"), predicted)
        dimensions = 3 if "porosity" in by_quantity else 2
        panels["density"].set_ylabel(f"d$N$/d$R$ (kpc$^{{-{dimensions}}}$ pc$^{{-1}}$)")
    return figure


def _draw_bins(axes: Any, bins: Any, label: str, per: Any = 1) -> None:
    """Draw what was found in rows of a census, and any corrected figures with their intervals, each over `per`."""
    edges = np.append(bins["low"], bins["high"][-1])
    raw, best, low, high = (bins[name] / per for name in ("raw", "corrected", "corrected_low", "corrected_high"))
    axes.stairs(raw, edges, fill=True, color=FOUND_GREY, label="found")
    if np.isfinite(best).all():
        middles = np.sqrt(bins["low"] * bins["high"])
        axes.errorbar(middles, best, [best - low, high - best], fmt="ko", ms=3, lw=0.7, label="corrected, 95%")
    axes.set(xscale="log", xlabel=label, xlim=edges[[0, -1]])
    paper.label_plainly(axes, *edges[[0, -1]])


def _draw_density(axes: Any, bins: Any, slope: Any, predicted: tuple[str, float]) -> None:
    """Draw dN/dR, with the fitted power law, if there is one, and the predicted one, each through the total density."""
    _draw_bins(axes, bins, CENSUS_LABELS["radius_pc"], bins["high"] - bins["low"])
    kind = "corrected" if np.isfinite(bins["corrected"]).all() else "raw"
    if not (total := bins[kind].sum()):
        return

    laws: dict[str, Any] = {predicted[0]: (predicted[1], {"color": "0.4", "linestyle": "--"})}
    if slope and np.isfinite(slope[0][kind]):
        laws["fitted" if kind == "corrected" else "fitted, not corrected"] = slope[0][kind], {"color": COLOURS[1]}
    radii_pc, lines = np.geomspace(bins["low"][0], bins["high"][-1], 100), []
    for name, (power, style) in laws.items():
        shape = (radii_pc / radii_pc[0]) ** power
        area = (shape[1:] + shape[:-1]) / 2 @ np.diff(radii_pc)
        lines += axes.plot(radii_pc, shape * total / area, lw=0.9, label=f"{name}, $R^{{{power:.1f}}}$", **style)
    axes.set_yscale("log")
    axes.legend(handles=lines, loc="upper right", frameon=False)
