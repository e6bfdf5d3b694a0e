"""Fits and measures one shell where a user points: in any cube, in a catalog's cubes, or in a stored cut-out.

One lenient search of the box around the guess gives the shell, and what the same guess would reach at control places.
"""

import math
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from threadpoolctl import threadpool_limits

from hishells_tui.arrays import Array, Box, box_around, spread
from hishells_tui.catalog.distances import curve_in_force
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.query.runs import located, recognise
from hishells_tui.catalog.reviewer import ERRORS, GEOMETRY, Measurement, checked_geometry
from hishells_tui.catalog.rows import Row
from hishells_tui.catalog.storage import cutouts
from hishells_tui.catalog.storage.parquet import conformed
from hishells_tui.cube.grid import Grid
from hishells_tui.cube.options import ReadOptions, reading_of
from hishells_tui.cube.reader import Cube, cube_of, open_cube
from hishells_tui.detect.workspace import Workspace
from hishells_tui.errors import UserError
from hishells_tui.measure.cutout import Cutout, cut_out
from hishells_tui.measure.masses import LEAST_SEEN, weigh
from hishells_tui.pipeline import tables
from hishells_tui.pipeline.explain import NOT_SEARCHED, place_text, runs_holding
from hishells_tui.pipeline.probe_statistics import LEAST_CONTROLS, Sky, answers
from hishells_tui.pipeline.recipe import Recipe
from hishells_tui.shell import CENTRE_AND_SIZE, USUAL_SIZE, Shell, ShellTable, shifted

# What can be held: its columns in the catalog, and on a grid. A shell is held whole if the first four are.
HOLDS = {
    "centre": (("l_deg", "b_deg"), ("y", "x")),
    "v": (("v_lsr_kms",), ("channel",)),
    "radius": (("radius_arcmin",), ("radius_px",)),
    "v-exp": (("v_exp_kms",), ("v_exp_channels",)),
    "axis-ratio": (("axis_ratio",), ("stretch", "shear")),
    "angle": (("angle_deg",), ()),
    "morphology": (("morphology",), ()),
}
WHOLE, OUTLINE = {"centre", "v", "radius", "v-exp"}, {"axis-ratio", "angle"}
HELD_ERRORS = ERRORS | {"axis_ratio": "axis_ratio_error", "angle_deg": "angle_error_deg"}
HOLD_ALIASES = {"center": "centre", "vlsr": "v"} | {HOLDS[key][0][0].replace("_", ""): key for key in [*HOLDS][1:]}
USUAL_FAST_KMS = 50  # the speed of a fast shell's guess that has none

BOX_RADII, LEAST_BOX_PX = 3.6, 56  # to each side: the neighbourhood that is weighed, and the gas that a search needs
BOX_V_EXP, LEAST_BOX_KMS = 2, 50  # the same in velocity
BOX_STEP = 8  # a box begins at a multiple of this, so that halving it gives the pixels of the whole cube's halves
LIKE_GAS_KMS = 15  # control places are compared in the gas within this of the guess's velocity
MOST_VOXELS = 1 << 25  # of a box, which is searched in memory
LEAST_RADIUS_PX, LEAST_V_EXP_CHANNELS = 1, 0.5  # a smaller shell is not resolved at all
PLACE_PX, PLACE_KMS = 12, 10  # the size of a guess that has none, when looking for blanks and gas
GAS_SMOOTHING = 5  # in pixels and channels, when looking for gas
GAS_SIGMA = 7  # the height that noise alone stays under, once it is so smoothed
CUTOUT_RADII = 1.25  # that a stored cut-out must reach, for a shell to be measured in it
IN_CUTOUT = "Its cube is missing or has changed, so it was fitted in its stored cut-out, with the standard model."


@dataclass(frozen=True)
class Source:
    """Gas in which to fit a shell, and how."""

    gas: Cube | Cutout
    recipe: Recipe
    curve: str  # the rotation curve
    run: Row | None = None
    note: str | None = None  # which gas is used or how it is read, if that is not as in the run

    def turned_to(self, place: Mapping[str, Any]) -> "Source":
        """With the seam of a cube that goes round the sky far from a row's `l_deg` and `b_deg`."""
        centre = checked_geometry({name: place[name] for name in ("l_deg", "b_deg")})
        return replace(self, gas=self.gas.turned_to(**centre)) if isinstance(self.gas, Cube) else self

    @property
    def voxels(self) -> Any:
        return self.gas.brightness_k if isinstance(self.gas, Cutout) else self.gas

    @property
    def grid(self) -> Grid:
        return self.gas.grid

    @property
    def name(self) -> str:
        return "its stored cut-out" if isinstance(self.gas, Cutout) else self.gas.name


def held_values(hold: str | Iterable[str]) -> set[str]:
    """Read what a user wants to be held in a fit.

    Parameters
    ----------
    hold
        Words, or one text of them: keys of HOLDS, the names of their columns, or `all`.

    Returns
    -------
    set
        Keys of HOLDS.
    """
    texts = [hold] if isinstance(hold, str) or not isinstance(hold, Iterable) else hold
    words = [word for text in texts for word in str(text).lower().replace(",", " ").split()]
    plain = [word.replace("_", "").replace("-", "") for word in words]
    names = {key.replace("-", ""): key for key in HOLDS} | HOLD_ALIASES
    if {"l", "ldeg"} & set(plain) and {"b", "bdeg"} & set(plain):
        names |= dict.fromkeys(("l", "ldeg", "b", "bdeg"), "centre")
    for word, name in zip(words, plain, strict=True):
        if name not in (*names, "all"):
            raise UserError(f"{word!r} cannot be held. Choose from {', '.join(HOLDS)} and all.")
    return WHOLE if "all" in plain else {names[name] for name in plain}


def fit_in(source: Source, guess: Mapping[str, Any], hold: Collection[str] = ()) -> Measurement:
    """Fit and measure the shell near a guess, however low its score. Only the box around it is read.

    Parameters
    ----------
    source
        The gas, and the method to fit with.
    guess
        The columns of GEOMETRY, in degrees, km/s and arcmin. All but l and b may be None. It may be a whole shell.
    hold
        Keys of HOLDS. These values stay as the guess has them, with its errors. A shell that is held whole is only
        measured: it also keeps any outline, morphology, score and p-value.

    Returns
    -------
    Measurement
        A row of `candidates` with no id, and its cut-out.
    """
    source, guess, hold = source.turned_to(guess), *_completed(source, dict(guess), set(hold))
    given = [name for name in GEOMETRY if guess.get(name) is not None]
    guess |= checked_geometry({name: guess[name] for name in given})
    start = tables.on_grid([guess], source.grid).without("score")
    _require_measurable(source, guess, start)
    if hold >= OUTLINE:
        start |= tables.outline_on_grid(guess, source.grid)

    on_grid = [column for key in hold for column in HOLDS[key][1]]
    with threadpool_limits(1):
        shell, p = _fitted(source, start, on_grid, place_text(guess))
        if np.isnan(start["radius_px"][0]) and shell["radius_px"][0] > LEAST_BOX_PX / 2:  # it has outgrown its box
            shell, p = _fitted(source, start, on_grid, place_text(guess), shell["radius_px"][0])
        kept = guess.get("morphology") if hold & {"morphology", "v-exp"} else None
        morphology = kept or shell["morphology"][0]
        if morphology == "stalled" and "v-exp" in hold and guess.get("v_exp_is_limit") is False:
            morphology = "expanding"  # a speed that is held, and is no limit, says so
        shell |= {"morphology": np.array([morphology], object), "v_exp_is_limit": np.array([morphology == "stalled"])}
        fitted = measured(source.voxels, source.grid, shell, source.curve, bool(kept))

    # A shell with a p-value was fitted to this gas before. To start from it again must not make that any smaller.
    p = max(filter(None, (p, guess.get("p_value"), guess.get("least_p_value"))), default=None)
    row = fitted.shell | {"p_value": p, "model_note": source.recipe.note}
    held = [column for key in hold for column in HOLDS[key][0] if column in HELD_ERRORS]
    row |= {name: guess.get(name) for column in held for name in (column, HELD_ERRORS[column])}  # not through the grid
    if row["axis_ratio"] == 1:
        row |= dict.fromkeys(("axis_ratio", "angle_deg"))  # as for any shell that is taken to be round
    if hold >= WHOLE and guess.get("candidate_id"):
        row |= {"score": guess.get("score"), "p_value": guess.get("p_value") or p}
    return Measurement(row, fitted.cutout, isinstance(source.gas, Cutout))


def _completed(source: Source, guess: Row, hold: set[str]) -> tuple[Row, set[str]]:
    """Return the guess and what is held, with the outline held in both of its values or in neither."""
    if hold >= WHOLE:
        hold, guess["axis_ratio"] = hold | OUTLINE, guess.get("axis_ratio") or 1
    if guess.get("axis_ratio") == 1 and "axis-ratio" in hold:
        hold, guess["angle_deg"] = hold | OUTLINE, 0
    for key in hold:
        if guess.get(HOLDS[key][0][0]) is None:
            raise UserError(f"Give the {key} that is to be held.")
    if guess.get("morphology") == "fast":
        guess["v_exp_kms"] = guess.get("v_exp_kms") or USUAL_FAST_KMS
    if len(hold & OUTLINE) != 1:
        return guess, hold
    [other], free = HOLDS[(OUTLINE - hold).pop()][0], fit_in(source, guess, hold - OUTLINE).shell
    return _completed(source, guess | {name: free[name] for name in (other, HELD_ERRORS[other])}, hold | OUTLINE)


def measured(voxels: Any, grid: Grid, shell: ShellTable, curve: str, keep_morphology: bool = False) -> Measurement:
    """Weigh one fitted shell, and put it on the sky.

    Parameters
    ----------
    voxels, grid
        [channel, y, x] in kelvin, as anything that can be sliced, and its coordinates.
    shell
        One row, in pixels and channels.
    curve, keep_morphology
        The name of the rotation curve; and as for `weigh`.

    Returns
    -------
    Measurement
        A row of `candidates` with no id, and its cut-out.
    """
    rows = tables.candidate_rows(weigh(voxels, grid, shell, keep_morphology), grid, curve)
    [row] = conformed("stored_candidates", rows.columns).to_pylist()
    return Measurement(row, cut_out(voxels, grid, **{name: row[name] for name in GEOMETRY}))


def _fitted(
    source: Source, guess: ShellTable, hold: Collection[str], place: str, radius_px: float = math.nan
) -> tuple[ShellTable, float | None]:
    """Return the shell, and the share of control places at which the same guess does as well.

    The box has room for `radius_px` too.
    """
    box, recipe = _box(guess, radius_px, source.grid), source.recipe
    grid, kelvin = source.grid.part(*box), np.array(source.voxels[box], np.float32)
    guess = shifted(guess, box, into_box=True)
    [start] = guess.each()
    if is_free := np.isnan(start.channel):  # where no shell answers, it is fitted in the brightest gas
        around = kelvin[:, *box_around((start.y, start.x), (PLACE_PX, PLACE_PX), grid.shape[1:])]
        start = replace(start, channel=float(np.nansum(around, (1, 2)).argmax()))
    _require_gas(kelvin, grid, start, f"{source.name} at {place}")

    band = box_around([start.channel], [grid.shape[0] if is_free else LIKE_GAS_KMS / grid.channel_kms], grid.shape[:1])
    y, x = np.column_stack([(start.y, start.x), Sky.of(kelvin[band]).controls(start.y, start.x)])
    best, strengths = ShellTable(), np.zeros(len(y))
    if not set(hold) >= set(CENTRE_AND_SIZE):
        everywhere = ShellTable.of([Shell(0, 0, 0, max(grid.shape[1:]), grid.shape[0])])
        fits = recipe.method.all_fits(kelvin, grid, recipe.model, recipe.settings, Workspace(), everywhere)
        best, strengths = answers(guess, hold, fits, y, x)
    if hold or not best:
        usual = replace(start, **{size: USUAL_SIZE[size] for size in USUAL_SIZE if np.isnan(guess[size][0])})
        begun = (best or ShellTable.of([usual])).only(*CENTRE_AND_SIZE) | guess.only(*hold).columns
        best, log_odds = recipe.method.fit(kelvin, recipe.model, begun, hold, y, x)
        strengths = np.where(strengths > 0, strengths, -np.exp(-log_odds))  # these rank below all that reach a fit
    can_compare = isinstance(source.gas, Cube) and len(y) > LEAST_CONTROLS
    return shifted(best, box), float(np.mean(strengths >= strengths[0])) if can_compare else None


def _require_measurable(source: Source, geometry: Row, shell: ShellTable) -> None:
    grid = source.grid
    if not grid.holds(geometry["l_deg"], geometry["b_deg"], geometry.get("v_lsr_kms")):
        covered = (
            "l {l_min_deg:.2f} to {l_max_deg:.2f}, b {b_min_deg:.2f} to {b_max_deg:.2f} "
            "and v {v_min_kms:.1f} to {v_max_kms:.1f}"
        ).format_map(grid.footprint())
        raise UserError(f"{place_text(geometry)} is outside {source.name}, which covers {covered}.")
    sizes = (
        ("A radius", "arcmin", "radius_px", grid.pixel_arcmin, LEAST_RADIUS_PX, max(grid.shape[1:])),
        ("An expansion", "km/s", "v_exp_channels", grid.channel_kms, LEAST_V_EXP_CHANNELS, grid.shape[0]),
    )
    for what, unit, column, step, least, most in sizes:
        if (size := shell[column][0]) < least or size > most:
            raise UserError(
                f"{what} of {size * step:.3g} {unit} cannot be measured in {source.name}, "
                f"which allows {least * step:.3g} to {most * step:.3g}."
            )


def _box(shell: ShellTable, radius_px: float, grid: Grid) -> Box:
    along = np.fmax(BOX_V_EXP * shell["v_exp_channels"][0], LEAST_BOX_KMS / grid.channel_kms)
    along = along if np.isfinite(shell["channel"][0]) else grid.shape[0]
    across = np.fmax(BOX_RADII * np.fmax(shell["radius_px"][0], radius_px), LEAST_BOX_PX)
    centre, reach = np.nan_to_num(shell.centres[0]), np.array([along, across, across])
    starts = BOX_STEP * np.floor((centre - reach) / BOX_STEP).clip(0)
    stops = np.minimum(BOX_STEP * np.ceil((centre + reach) / BOX_STEP), grid.shape)
    if np.prod(stops - starts) > MOST_VOXELS:
        raise UserError("That shell is too large to fit at this cube's resolution. Bin the cube, and fit it there.")
    return tuple(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True))


def _require_gas(kelvin: Array, grid: Grid, guess: Shell, where: str) -> None:
    sizes = {"radius_px": PLACE_PX, "v_exp_channels": PLACE_KMS / grid.channel_kms}
    guess = replace(guess, **{name: size for name, size in sizes.items() if np.isnan(getattr(guess, name))})
    near = kelvin[guess.box(kelvin.shape)]
    is_known = np.isfinite(near)
    if is_known.mean() < LEAST_SEEN:
        raise UserError(f"{where} is blank, or nearly so. There is nothing to fit.")
    maps = ndimage.uniform_filter(np.where(is_known, near, 0), (1, GAS_SMOOTHING, GAS_SMOOTHING))
    noise_k = spread(np.diff(maps, 2, 0)[is_known[2:]]) / 6**0.5  # a second difference has six times the variance
    peak_k = abs(ndimage.uniform_filter1d(maps, GAS_SMOOTHING, 0)).max()
    if not peak_k > GAS_SIGMA * noise_k / GAS_SMOOTHING**0.5:
        raise UserError(f"{where} has no gas above the noise. There is nothing to fit.")


def measure_as_given(engine: Engine, shell: Row) -> Measurement:
    """Measure a shell at the geometry that a reviewer gave, with nothing fitted.

    Parameters
    ----------
    engine, shell
        As for `source_for`. The shell has all the columns of GEOMETRY.

    Returns
    -------
    Measurement
        Where there is gas to draw but nothing can be measured, its row holds only `no_measurement_reason`.
    """
    source = source_for(engine, shell).turned_to(shell)
    try:
        return fit_in(source, shell, WHOLE)
    except UserError as error:
        cutout = cut_out(source.voxels, source.grid, **{name: shell[name] for name in GEOMETRY})
        return Measurement({"no_measurement_reason": str(error)}, cutout, isinstance(source.gas, Cutout))


def source_for(engine: Engine, place: Row) -> Source:
    """Find the gas at a place.

    Parameters
    ----------
    engine
        It queries the catalog whose runs and cut-outs are tried.
    place
        It has `l_deg`, `b_deg` and `v_lsr_kms`. A shell of the catalog also has its sizes, `candidate_id` and `run_id`.

    Returns
    -------
    Source
        A searched cube that is still there, the shell's own run's first; or else its stored cut-out.
    """
    centre = checked_geometry(
        {name: place[name] for name in ("l_deg", "b_deg", "v_lsr_kms") if place.get(name) is not None}
    )
    runs = runs_holding(engine, centre["l_deg"], centre["b_deg"], centre.get("v_lsr_kms"))
    curve, reason = curve_in_force(engine.folder), NOT_SEARCHED.format(place_text(centre))
    for run in sorted(runs, key=lambda run: run["run_id"] != place.get("run_id")):
        try:
            return _source_of_run(cube_of(located(engine, run), whole=True), run, place, curve)
        except UserError as error:
            reason = str(error)
    for cutout in cutouts.versions(engine.folder, place["candidate_id"]) if place.get("candidate_id") else ():
        if _has_room(cutout.grid, place):
            return Source(cutout, Recipe.of(), curve, note=IN_CUTOUT)
    raise UserError(reason + " Its stored cut-out does not reach that far." * bool(place.get("candidate_id")))


def _has_room(grid: Grid, shell: Row) -> bool:
    on_grid = tables.on_grid([shell], grid)
    radius, v_exp = on_grid["radius_px"][0], on_grid["v_exp_channels"][0]
    room = np.minimum(on_grid.centres[0] + 0.5, np.subtract(grid.shape, 0.5) - on_grid.centres[0])
    return bool((room >= (v_exp, CUTOUT_RADII * radius, CUTOUT_RADII * radius)).all())


def source_in(engine: Engine, cube: Any, flags: ReadOptions, place: Row) -> Source:
    """Take the gas of a cube that a user names. One that the catalog has searched is read as its run read it.

    Parameters
    ----------
    engine, place
        As for `source_for`. A shell of a run is refused any cube that the catalog has not searched.
    cube, flags
        Anything that `open_cube` takes or gives, and the options that the user gave for reading it.

    Returns
    -------
    Source
        Nothing is read yet.
    """
    path = Path(cube).expanduser() if isinstance(cube, str | os.PathLike) else None
    if isinstance(cube, Cube):
        path, flags = cube.path, cube.coverage.limits
    known, curve = recognise(engine, [path]).get(path) if path else None, curve_in_force(engine.folder)
    if not known or not known.runs:
        own = place.get("run_id") and engine.rows("FROM all_runs WHERE run_id = ?", [place["run_id"]])
        if own and (known or not path):  # a file that cannot be read is reported when it is opened
            raise UserError(
                f"That is not the cube in which {place['name']} was found, {own[0]['cube_path']}. If it is, and 0.1.0 "
                "searched it, use `hishells runs --locate`. To fit in another, give the place instead of the name."
            )
        return Source(cube if isinstance(cube, Cube) else open_cube(cube, flags), Recipe.of(), curve)

    latest_first = sorted(known.runs, key=lambda run: (not run["is_superseded"], run["finished_at"]), reverse=True)
    run = max(latest_first, key=lambda run: run["run_id"] == place.get("run_id"))
    as_run = replace(reading_of(run), l_deg=None, b_deg=None, v_kms=None)
    changes = {name: value for name, value in asdict(flags).items() if value not in (None, getattr(as_run, name))}
    source = _source_of_run(open_cube(path, replace(as_run, **changes)), run, place, curve)
    note = f"It is not read as run {run['run_id']} read it, but with another {' and '.join(changes)}."
    return replace(source, note=note) if changes else source


def _source_of_run(cube: Cube, run: Row, place: Row, curve: str) -> Source:
    is_other = place.get("run_id") not in (None, run["run_id"])
    note = f"It is measured in {cube.name} as run {run['run_id']} read that, and not as its own run did."
    return Source(cube, Recipe.for_fits(run), curve, run, note if is_other else None)
