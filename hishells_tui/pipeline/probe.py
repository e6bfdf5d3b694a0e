"""Looks for a shell around each object of a list, and says how often chance does as well.

Each object goes to the searched cubes that together have all the velocities at its place, and each such set of cubes is
one job. In each cube, one lenient search serves all the objects and their control places. `probe_statistics` turns its
fits into p-values and limits.
"""

from __future__ import annotations

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from hishells_tui.arrays import Array, box_around
from hishells_tui.catalog.distances import curve_in_force
from hishells_tui.catalog.probes import ProbeFilter
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.query.runs import job as open_job
from hishells_tui.catalog.query.runs import located
from hishells_tui.catalog.rows import Row
from hishells_tui.catalog.schema import sql_types
from hishells_tui.catalog.storage.jobs import Job
from hishells_tui.cube.grid import Coverage, Grid, within
from hishells_tui.cube.reader import Cube, cube_of
from hishells_tui.cube.sky import separation_arcmin
from hishells_tui.detect.radio_sources import is_absorption, is_continuum
from hishells_tui.errors import UserError
from hishells_tui.inputs import DETECTION_P, LIKELY_SCORE, RULED_OUT_KMS
from hishells_tui.measure.cutout import cut_out
from hishells_tui.physics.distances import galaxy_at
from hishells_tui.pipeline import probe_statistics as statistics
from hishells_tui.pipeline.explain import VIEW_KMS, VIEW_PX
from hishells_tui.pipeline.fit import BOX_STEP, measured
from hishells_tui.pipeline.probe_statistics import LEAST_CONTROLS, REACH_PX, Site, Sky, Target
from hishells_tui.pipeline.recipe import Recipe, read_for_search
from hishells_tui.pipeline.run import Outcome, share_out
from hishells_tui.pipeline.tables import on_sky
from hishells_tui.pipeline.workers import Allowance
from hishells_tui.shell import CENTRE, FOUND_OFFSET, Shell, ShellTable, finds
from hishells_tui.simulate.injections import USUAL_V_EXP_KMS

VERSION = 2  # raise it when results change: objects are then probed anew
ROOM_PX = 80  # so much is read around the objects. Further from an edge than this, one cube is as good as another
ROOM_RADII = 4  # and so many radii of a known shell or listed size, so that it holds few of the control places
HOLDING_PX = 32  # a fit that is centred further than this from every control adds next to nothing to them
MAP_RADII = 2.5  # a shell is found only in a map of so many of its radii a side
LEAST_NEW_KMS = 5  # a further cube is used if it adds so much to the band
LEAST_GAS_SHARE = 0.1  # a cube with less of an object's likely gas sets none of its limits
LIMITS = ("contrast_limit", "stalled_contrast_limit", "fast_contrast_limit")  # in the order of FITTED_MORPHOLOGIES


@dataclass(frozen=True, eq=False)
class Searched:
    """A run, and how to probe in its cube."""

    run: Row
    coverage: Coverage
    recipe: Recipe

    @cached_property
    def is_there(self) -> bool:
        return Path(self.run["cube_path"]).is_file()

    def has(self, v_kms: Array | float, slack_kms: float = 0) -> Array:
        """Whether each velocity is in its band."""
        slack_kms += self.run["channel_kms"] / 2
        return np.asarray((self.run["v_min_kms"] - slack_kms <= v_kms) & (v_kms <= self.run["v_max_kms"] + slack_kms))

    def sees(self, v_kms: float | None) -> bool:
        """Whether it has data at a listed velocity, or next to it. It sees an object that has none."""
        if v_kms is None:
            return True
        channel = round(float(self.coverage.grid.channel(v_kms)))
        return bool(
            self.has(v_kms) and {channel - 1, channel, channel + 1} - {*json.loads(self.run["blank_channels"] or "[]")}
        )

    def has_room_for(self, listed: Row) -> bool:
        if not listed["radius_arcmin"] or listed["kind"] not in statistics.SIZES:
            return True
        largest_px = min(self.recipe.settings.max_radius_px, min(self.coverage.grid.shape[1:]) / MAP_RADII)
        return bool(listed["radius_arcmin"] <= largest_px * self.run["pixel_arcmin"])


Cubes = tuple[Searched, ...]  # the best first; each answers for the velocities that none before it has


@dataclass(frozen=True)
class Task:
    """The objects that some cubes have yet to be asked about."""

    cubes: Cubes
    curve: str  # the rotation curve
    objects: list[Row]
    places: dict[str, Array]  # the l and b of all the objects of each of their lists

    @property
    def recipe_id(self) -> str:
        recipes = {cube.run["run_id"]: cube.recipe for cube in self.cubes}
        used = [(run_id, r.method.name, r.method.version, r.model.hash) for run_id, r in recipes.items()]
        return hashlib.sha256(json.dumps([VERSION, used, self.curve]).encode()).hexdigest()[:16]


def probe_lists(engine: Engine, chosen: ProbeFilter, allowance: Allowance) -> Iterator[Outcome]:
    """Probe the objects that have not been probed, and publish the results cube by cube.

    Parameters
    ----------
    engine
        It queries the catalog whose lists and searched cubes are used.
    chosen
        Which lists or kinds of object.
    allowance
        The cores and memory to use, and where.

    Returns
    -------
    Iterator[Outcome]
        What became of each cube, or of each set of cubes that share a band, as it ends.
    """
    objects = chosen.objects(engine)
    if not (runs := engine.rows("FROM runs WHERE grid_header IS NOT NULL ORDER BY finished_at DESC")):
        raise UserError("The catalog has no runs yet, and probes look in their cubes. `hishells run CUBE` makes one.")
    # Runs that were searched alike share one recipe, and so one copy of their model.
    how = itemgetter("method", "settings", "model", "model_hash")
    recipes = {key: Recipe.for_fits(run) for key, run in {how(run): run for run in runs}.items()}
    searched = [Searched(located(engine, run), Coverage.of_run(run), recipes[how(run)]) for run in runs]
    by_cubes, out_of_reach = _assigned(searched, objects)
    done = {(row["list"], row["entry"]): row["recipe_id"] for row in engine.rows("FROM _latest_probes")}
    if new := [probe for probe in out_of_reach if done.get((probe["list"], probe["entry"])) != probe["recipe_id"]]:
        with open_job(engine, "probe", "objects that no cube can answer for") as job:
            _publish(job, new)

    curve, places, work, task_bytes = curve_in_force(engine.folder), _places(engine, objects), [], 0
    for cubes, held in by_cubes.items():
        task, run = Task(cubes, curve, held, places), cubes[0].run
        recipe_id = task.recipe_id
        if left := [listed for listed in held if done.get((listed["list"], listed["entry"])) != recipe_id]:
            work.append((Path(run["cube_path"]), partial(_probe_cubes, engine, replace(task, objects=left))))
            task_bytes = max(task_bytes, *(c.recipe.memory_bytes(c.coverage.grid)[1] for c in cubes))
        else:
            yield Outcome(Path(run["cube_path"]), "skipped", run["run_id"])
    yield from share_out(work, task_bytes, allowance)


def _places(engine: Engine, objects: Sequence[Row]) -> dict[str, Array]:
    rows = engine.rows(
        "SELECT list, [list(l_deg), list(b_deg)] AS places FROM reference_objects WHERE list IN ? GROUP BY list",
        [sorted({listed["list"] for listed in objects})],
    )
    return {row["list"]: np.array(row["places"], float) for row in rows}


def _assigned(cubes: Sequence[Searched], objects: Sequence[Row]) -> tuple[dict[Cubes, list[Row]], list[Row]]:
    """Return the objects of each set of cubes; and the others, as probes whose status says what was out of reach."""
    circles = [(listed["l_deg"], listed["b_deg"], listed["radius_arcmin"]) for listed in objects]
    l_deg, b_deg, radius_arcmin = np.array(circles, float).T
    holders: list[dict[Searched, tuple[float, ...]]] = [{} for _ in objects]  # with the merit of each
    overlaps = np.zeros(len(objects), bool)
    for cube in cubes:
        grid, (channels, rows, columns) = cube.coverage.grid, cube.coverage.grid.shape
        x, y = grid.to_pixel(l_deg, b_deg)
        nearest = grid.to_galactic(np.nan_to_num(x).clip(0, columns - 1), np.nan_to_num(y).clip(0, rows - 1))
        overlaps |= separation_arcmin(l_deg, b_deg, *nearest) < radius_arcmin
        room_px = np.min([x, y, columns - 1 - x, rows - 1 - y], 0).clip(0, ROOM_PX)
        for index in np.flatnonzero(cube.coverage.holds(l_deg, b_deg)).tolist():
            holders[index][cube] = -round(math.log2(cube.run["pixel_arcmin"])), room_px[index], channels

    by_cubes, out_of_reach = defaultdict(list), []
    for listed, merits, does_overlap in zip(objects, holders, overlaps.tolist(), strict=True):
        held, v_kms = sorted(merits, key=merits.__getitem__, reverse=True), listed["v_lsr_kms"]  # the latest of equals
        usable = [cube for cube in held if cube.has_room_for(listed)]
        if any(cube.sees(v_kms) for cube in usable):
            usable = [cube for cube in usable if v_kms is None or cube.has(v_kms, RULED_OUT_KMS)]
            by_cubes[_covering([cube for cube in usable if cube.is_there] or usable)].append(listed)
            continue
        status = "too large" if any(cube.sees(v_kms) for cube in held) else "velocity outside"
        if not held:
            status = "centre outside" if does_overlap else "outside"
        out_of_reach.append(listed | _band(held) | {"status": status, "recipe_id": status})
    return by_cubes, out_of_reach


def _covering(cubes: Sequence[Searched]) -> Cubes:
    """The first, and each later one that adds to the band."""
    kept = [cubes[0]]
    for cube in cubes[1:]:
        v_kms = np.arange(cube.run["v_min_kms"], cube.run["v_max_kms"])
        kept += [cube] * int((~np.any([other.has(v_kms) for other in kept], 0)).sum() >= LEAST_NEW_KMS)
    return tuple(kept)


def _band(cubes: Sequence[Searched]) -> Row:
    ends = [cube.run[end] for cube in cubes for end in ("v_min_kms", "v_max_kms")]
    return {"searched_min_kms": min(ends, default=None), "searched_max_kms": max(ends, default=None)}


def _probe_cubes(engine: Engine, task: Task, allowance: Allowance) -> Outcome:
    """Nothing shows in any view until all of a task's objects do."""
    run, shared = task.cubes[0].run, {"recipe_id": task.recipe_id}
    with open_job(engine, "probe", run["cube_path"]) as job, threadpool_limits(1):
        searches = [Search(task, number, allowance, job) for number in range(len(task.cubes))]
        _publish(job, [probe | shared for probe in probe_objects(searches, task.objects)])
    return Outcome(Path(run["cube_path"]), "done", run["run_id"])


def _part_around(cube: Cube, objects: Sequence[Row]) -> Cube:
    places = np.array([_pixel(listed, cube.grid) for listed in objects])
    room_px = np.array([[_room_px(listed, cube.grid, ROOM_PX)] for listed in objects])
    starts, stops = (places - room_px).min(0).clip(0) // BOX_STEP * BOX_STEP, (places + room_px).max(0) + 1
    return cube.part(*(slice(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True)))


def _pixel(listed: Row, grid: Grid) -> tuple[float, float]:
    x, y = grid.to_pixel(listed["l_deg"], listed["b_deg"])
    return float(y), float(x)


def _room_px(listed: Row, grid: Grid, least_px: float) -> float:
    radius_arcmin = (listed["radius_arcmin"] or 0) * (listed["kind"] in statistics.SIZES)
    return max(least_px, ROOM_RADII * max(radius_arcmin, listed["known_radius_arcmin"] or 0) / grid.pixel_arcmin)


def _publish(job: Job, probes: Sequence[Row]) -> None:
    name, now = f"probe{job.status.job_id[:8]}", datetime.now(UTC)
    rows: list[Row] = [probe | {"probe_id": f"{name}-{n}", "probed_at": now} for n, probe in enumerate(probes, 1)]
    job.write("probes", {column: [row.get(column) for row in rows] for column in sql_types("stored_probes")})
    for row in rows:
        if cutout := row.get("cutout"):
            job.write("cutouts", {"run_id": row["run_id"], "candidate_id": row["probe_id"], **cutout.pack()})
    job.publish_probes(name)


# The probes of one task


class Search:
    """The box of one of a task's cubes that holds the objects, with the fits around them and their controls."""

    def __init__(self, task: Task, number: int, allowance: Allowance, job: Job) -> None:
        self.cube, self.curve = task.cubes[number], task.curve
        part = _part_around(self.cube.recipe.with_margin(cube_of(self.cube.run)), task.objects)
        self.voxels, self.work = read_for_search(part, self.cube.recipe, allowance, job, len(task.cubes))
        self.grid = grid = part.grid
        band, v_kms = grid.shape[0], grid.velocity(np.arange(grid.shape[0]))
        # [channel]: whether this cube answers for it
        self.is_own = self.cube.has(v_kms) & ~np.any([other.has(v_kms) for other in task.cubes[:number]], 0)
        self.sky, self.trees = Sky.of(self.voxels), {name: self._tree(*places) for name, places in task.places.items()}
        reaches = [_room_px(listed, grid, REACH_PX) + HOLDING_PX for listed in task.objects]
        boxes = [Shell(band / 2, *_pixel(row, grid), px, band) for row, px in zip(task.objects, reaches, strict=True)]
        self.fits = self._without_radio_sources(self._fits("searching", ShellTable.of(boxes)))

    def fits_of(self, injected: ShellTable) -> ShellTable:
        """The fits that find one of these shells, in the cube as it now is."""
        sizes = {size: FOUND_OFFSET * injected[size] for size in ("radius_px", "v_exp_channels")}
        fits = self._fits("limits", injected.only(*CENTRE) | sizes)
        return self._without_radio_sources(fits.select(finds(fits, injected).any(1)))

    def _fits(self, stage: str, near: ShellTable) -> ShellTable:
        recipe = self.cube.recipe
        work = replace(self.work, progress=lambda _, fraction: self.work.progress(stage, fraction))
        fits = recipe.method.all_fits(self.voxels, self.grid, recipe.model, recipe.settings, work, near)
        return fits.select(self.is_own[np.rint(fits["channel"]).astype(int).clip(0, len(self.is_own) - 1)])

    def _without_radio_sources(self, fits: ShellTable) -> ShellTable:
        fits = fits.select(~is_continuum(self.voxels, fits))
        if not fits:
            return fits
        # A hole in a galaxy seen from outside goes through all its gas, as a shadow does.
        in_galaxy = galaxy_at(*on_sky(fits, self.grid).columns.values()).astype(bool)
        return fits.select(in_galaxy | ~is_absorption(self.voxels, fits))

    def _tree(self, l_deg: Array, b_deg: Array) -> KDTree:
        yx = np.array(self.grid.to_pixel(l_deg, b_deg)[::-1]).T
        return KDTree(yx[np.isfinite(yx).all(1)])

    def has_data(self, l_deg: Array, b_deg: Array) -> Array:
        x, y = np.rint(np.nan_to_num(self.grid.to_pixel(l_deg, b_deg), nan=-1)).astype(int)
        is_on_map = within(self.grid.shape[1:], y, x)
        return is_on_map & self.sky.has_data[y * is_on_map, x * is_on_map]


class View(NamedTuple):
    """An object and its control places, in one cube."""

    search: Search
    target: Target
    y: Array  # [place], in pixels: the object first
    x: Array

    @property
    def pixel_arcmin(self) -> float:
        return float(self.search.grid.pixel_arcmin_at(self.x[0], self.y[0]))

    def likely_gas(self) -> tuple[Array, Array]:
        """The mean spectrum around the object, and the weight of each channel for its shell: where the gas is."""
        rows, columns = box_around((self.y[0], self.x[0]), (2 * VIEW_PX,) * 2, self.search.grid.shape[1:])
        around, channels = self.search.voxels[:, rows, columns], np.arange(len(self.search.is_own))
        spectrum_k = (np.nansum(around, (1, 2), float) / np.isfinite(around).sum((1, 2)).clip(1)).clip(0)
        weights = self.target.channel_weights * self.target.allows(channels) * self.search.is_own
        return spectrum_k, (spectrum_k + 1e-9) * weights


def probe_objects(searches: Sequence[Search], objects: Sequence[Row]) -> list[Row]:
    """Return each row of `reference_objects` with its columns of `stored_probes`, and perhaps a `cutout`."""
    results = list(searches[0].work.map("probing", partial(_probe, searches), objects))
    limits = np.full((len(objects), len(LIMITS)), np.nan)
    for search in searches:  # an object's limit is the weakest that any of its cubes sets
        if sites := {number: sites[search] for number, (_, sites) in enumerate(results) if search in sites}:
            rng = np.random.default_rng(0)
            found = statistics.contrast_limits(rng, search.voxels, search.grid, [*sites.values()], search.fits_of)
            limits[[*sites]] = np.fmax(limits[[*sites]], found)
    return [
        listed | probe | {name: round(limit, 2) for name, limit in zip(LIMITS, own, strict=True) if limit > 0}
        for listed, (probe, _), own in zip(objects, results, limits.tolist(), strict=True)
    ]


def _probe(searches: Sequence[Search], listed: Row) -> tuple[Row, dict[Search, Site]]:
    """Return the probe of one object, and its site in each cube that is to give it limits."""
    if not (views := _views(searches, listed)):
        return {"status": "blank", "run_id": searches[0].cube.run["run_id"]}, {}
    bests = [statistics.best_fit(view.target, view.search.fits, view.y, view.x) for view in views]
    number = int(np.argmax([weight / view.pixel_arcmin**2 for view, (_, weight) in zip(views, bests, strict=True)]))
    view, (best, _) = views[number], bests[number]
    probe = _band([view.search.cube for view in views]) | _measured(view, best, listed)
    if len(view.y) <= LEAST_CONTROLS:
        return probe | {"status": "no controls"}, {}

    evidence = np.sum([statistics.evidence(v.target, v.search.fits, v.y, v.x) / v.pixel_arcmin**2 for v in views], 0)
    p_value = statistics.p_value(np.random.default_rng(listed["entry"]), evidence[0], evidence[1:])
    probe |= {"p_value": p_value, "controls": len(evidence) - 1}
    if best and _fills_the_map(best, view, evidence):
        return probe | {"status": "map too small"}, {}
    probe["status"] = "near an edge" if view.search.sky.is_near_edge(view.y[0], view.x[0]) else "probed"
    if p_value < DETECTION_P:
        return probe, {}
    size_px = views[0].target.size
    radii_px = np.multiply(statistics.LISTED_RADII, size_px[0]) if size_px else np.array(statistics.RADII_PX)
    radii_arcmin = radii_px * views[0].pixel_arcmin
    probe["limit_min_radius_arcmin"], probe["limit_max_radius_arcmin"] = radii_arcmin.tolist()
    probe["limit_min_v_exp_kms"], probe["limit_max_v_exp_kms"] = USUAL_V_EXP_KMS
    return probe, _sites(views, float(np.quantile(evidence[1:], 1 - DETECTION_P, method="higher")), radii_arcmin)


def _views(searches: Sequence[Search], listed: Row) -> list[View]:
    """The cubes in which an object is not blank. The first chooses the controls, which must have data in them all."""
    if not (searches := [search for search in searches if not search.sky.is_blank(*_pixel(listed, search.grid))]):
        return []
    first, reach_px = searches[0], _room_px(listed, searches[0].grid, REACH_PX)
    y, x = first.sky.controls(*_pixel(listed, first.grid), first.trees[listed["list"]], reach_px)
    controls = np.array(first.grid.to_galactic(x, y))
    controls = controls[:, np.all([search.has_data(*controls) for search in searches], 0)]
    places = np.column_stack([(listed["l_deg"], listed["b_deg"]), controls])
    return [View(s, Target.of(listed, s.grid, s.curve), *s.grid.to_pixel(*places)[::-1]) for s in searches]


def _measured(view: View, best: ShellTable, listed: Row) -> Row:
    """The best fit with its cut-out; or without one, a cut-out of the gas in which a shell was likeliest."""
    search, grid = view.search, view.search.grid
    source = {"run_id": search.cube.run["run_id"], "model_note": search.cube.recipe.note}
    if best:
        found = measured(search.voxels, grid, best, search.curve)
        return source | {"shell": found.shell, "cutout": found.cutout}
    frame = float(grid.velocity(view.likely_gas()[1].argmax())), VIEW_PX * grid.pixel_arcmin, VIEW_KMS
    return source | {"cutout": cut_out(search.voxels, grid, listed["l_deg"], listed["b_deg"], *frame)}


def _fills_the_map(best: ShellTable, view: View, evidence: Array) -> bool:
    """Whether a likely shell outranks the turbulence, but holds so many controls that the p-value cannot be small.

    To leave those out would not be fair: the largest chance peak of every small map would then be a detection.
    """
    does_as_well = evidence[1:] >= evidence[0]
    is_inside = np.hypot(view.y[1:] - best["y"], view.x[1:] - best["x"]) < best["radius_px"]
    inside, outside = (does_as_well & is_inside).mean(), (does_as_well & ~is_inside).mean()
    return bool(best["score"][0] >= LIKELY_SCORE and inside >= DETECTION_P / 2 and outside < DETECTION_P)


def _sites(views: Sequence[View], needed_per_arcmin2: float, radii_arcmin: Array) -> dict[Search, Site]:
    gases, sites = [view.likely_gas() for view in views], {}
    most = max(weights.sum() for _, weights in gases)
    for view, (spectrum_k, weights) in zip(views, gases, strict=True):
        if weights.sum() > LEAST_GAS_SHARE * most:
            shares, sky, pixel = weights / weights.sum(), view.search.sky, view.pixel_arcmin
            signal_to_noise = shares @ spectrum_k / sky.noise_k[sky.pixel(view.y[0], view.x[0])]
            needed, radii_px = needed_per_arcmin2 * pixel**2, tuple(radii_arcmin / pixel)
            sites[view.search] = Site(view.target, view.y[1:], view.x[1:], needed, shares, signal_to_noise, radii_px)
    return sites
