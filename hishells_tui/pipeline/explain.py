"""Explains a search: what the runs made of a place or of a known shell, and which galaxies a cube holds."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hishells_tui.arrays import box_around
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.query.runs import located
from hishells_tui.catalog.rows import Row, Rows
from hishells_tui.cube.grid import Coverage, Grid
from hishells_tui.cube.reader import cube_of
from hishells_tui.cube.sky import separation_arcmin
from hishells_tui.detect.radio_sources import CONTINUUM_REJECTION
from hishells_tui.detect.registry import method_named
from hishells_tui.errors import UserError
from hishells_tui.measure.cutout import Cutout, cut_out
from hishells_tui.physics.distances import Galaxy, nearby_galaxies
from hishells_tui.pipeline.regions import OUTSIDE
from hishells_tui.pipeline.tables import on_grid
from hishells_tui.shell import finds

REACH_PX, REACH_KMS = 2.5, 3.5  # of a place that has no size of its own
VIEW_PX, VIEW_KMS = 12, 10  # the radius and speed of the shell that the cut-out of a place is framed for
MILKY_WAY_KMS = 225  # no curve gives a distance to a faster LSR velocity
GALAXIES_NAMED = 4  # with their flags; a survey of the whole sky holds them all
NOT_SEARCHED = "No searched cube holds {}. `hishells runs` lists what they cover."
DROPPED_CANDIDATES = {  # of any method, by the `rejected_by` of their blobs
    OUTSIDE: "is centred outside the run's limits",
    CONTINUUM_REJECTION: "is a ring of continuum, left in every channel",
}


@dataclass(frozen=True)
class Place:
    centre: tuple[float, float, float]  # l, b and v
    cutout: Cutout | None  # None if the cube is gone
    fates: list[tuple[str, str, str]]  # run_id, method, and what became of the place


def place_text(place: Row) -> str:
    velocity = "" if place.get("v_lsr_kms") is None else ", v {v_lsr_kms:g}"
    return ("l {l_deg:g}, b {b_deg:g}" + velocity).format_map(place)


def runs_holding(engine: Engine, l_deg: float, b_deg: float, v_lsr_kms: float | None) -> list[Row]:
    runs = engine.rows("FROM runs WHERE grid_header IS NOT NULL AND abs(?) <= 90 ORDER BY finished_at DESC", [b_deg])
    return [run for run in runs if Coverage.of_run(run).holds(l_deg, b_deg, v_lsr_kms)]


def _picture_of(engine: Engine, runs: Sequence[Row], view: Mapping[str, float]) -> Cutout | None:
    """From the first of these runs whose cube is still there, if any is."""
    for run in runs:
        with suppress(UserError):
            cube = cube_of(located(engine, run), whole=True).turned_to(view["l_deg"], view["b_deg"])
            return cut_out(cube, cube.grid, **view)
    return None


def _best_velocity(engine: Engine, run: Row, l_deg: float, b_deg: float) -> float:
    """That of the best candidate that holds a position, else of the best pixel near it, else of its brightest gas."""
    within = "separation_arcmin(l_deg, b_deg, $1, $2) <="
    for row in engine.rows(
        f"""
        SELECT v_lsr_kms FROM (
            SELECT 1 AS step, score, v_lsr_kms FROM candidates WHERE run_id = $3 AND {within} radius_arcmin
            UNION ALL SELECT 2, score, v_lsr_kms FROM pixel_scores WHERE run_id = $3 AND {within} $4
        ) WHERE v_lsr_kms BETWEEN $5 AND $6 ORDER BY step, score DESC, v_lsr_kms LIMIT 1
        """,
        [l_deg, b_deg, run["run_id"], REACH_PX * run["pixel_arcmin"], run["v_min_kms"], run["v_max_kms"]],
    ):
        return float(row["v_lsr_kms"])
    with suppress(UserError):
        cube = cube_of(located(engine, run))
        x, y = cube.grid.to_pixel(l_deg, b_deg)
        rows, columns = box_around((y, x), (VIEW_PX, VIEW_PX), cube.grid.shape[1:])
        return float(cube.grid.velocity(np.nansum(cube[:, rows, columns], (1, 2)).argmax()))
    return float(run["v_min_kms"] + run["v_max_kms"]) / 2


def look_at(engine: Engine, l_deg: float, b_deg: float, v_lsr_kms: float | None = None) -> Place:
    """Without a velocity, look at the one where a shell is likeliest."""
    place: Row = {"l_deg": l_deg, "b_deg": b_deg, "v_lsr_kms": v_lsr_kms}
    if not (runs := runs_holding(engine, **place)):
        raise UserError(NOT_SEARCHED.format(place_text(place)))
    if v_lsr_kms is None:
        return look_at(engine, l_deg, b_deg, _best_velocity(engine, runs[0], l_deg, b_deg))
    view = place | {"radius_arcmin": VIEW_PX * runs[0]["pixel_arcmin"], "v_exp_kms": VIEW_KMS}
    fates = [(run["run_id"], run["method"], _fate(engine, run, place)[0]) for run in runs]
    return Place((l_deg, b_deg, v_lsr_kms), _picture_of(engine, runs, view), fates)


def _fate(engine: Engine, run: Row, known: Row) -> tuple[str, Row]:
    """Say what became of a place, or of a known shell if it has a `radius_arcmin`. Without a velocity, any will do.

    Also return the candidate that found it, with its `rank` in the run; or an empty row.
    """
    grid = Grid.from_header(run["grid_header"])
    candidates = engine.rows(
        "SELECT *, rank() OVER (ORDER BY score DESC) AS rank FROM candidates WHERE run_id = ? ORDER BY rank",
        [run["run_id"]],
    )
    for row in np.flatnonzero(finds(on_grid(candidates, grid), on_grid([known], grid))):
        text = "in {name}" if engine.blind_for else "in {name}, rank {rank}, score {score:.2f}"
        return text.format_map(candidates[row]), candidates[row]
    return _why_not_found(engine, run, known), {}


def _why_not_found(engine: Engine, run: Row, known: Row) -> str:
    method = method_named(run["method"])
    if method.pixel_floor is None:
        return "in no candidate"
    if (pixel := _best_pixel(engine, run, known)) is None:
        stage, setting = method.pixel_floor
        return f"dropped at `{stage}`: no pixel there scored {json.loads(run['settings'])[setting]:g}"
    scored = "a pixel was scored" if engine.blind_for else f"pixel score {pixel['score']:.2f}"
    if pixel["name"]:
        return f"{scored}, but its blob went into {pixel['name']}, which has another centre or size"
    if why := DROPPED_CANDIDATES.get(pixel["rejected_by"]):
        return f"{scored}, but its blob went into a candidate that {why}"
    stage = pixel["rejected_by"] or next(iter(method.rejections))  # a pixel that is in no blob fell at the first
    return f"dropped at `{stage}`: {scored}, but {method.rejections[stage]}"


def _best_pixel(engine: Engine, run: Row, known: Row) -> Row | None:
    """The scored pixel near a place that went furthest, with its blob's `rejected_by` and its candidate's `name`."""
    reach = max(REACH_PX * run["pixel_arcmin"], (known.get("radius_arcmin") or 0) / 3)  # in arcmin
    pixels = engine.rows(
        f"""
        SELECT p.score, rejected_by, name
        FROM (FROM pixel_scores WHERE run_id = $run AND abs(b_deg - $b) <= $reach / 60
              AND separation_arcmin(l_deg, b_deg, $l, $b) <= $reach
              AND coalesce(abs(v_lsr_kms - $v) <= {REACH_KMS}, true)) p
        LEFT JOIN (FROM blobs WHERE run_id = $run) b USING (blob_id)
        LEFT JOIN (SELECT candidate_id, name FROM candidates WHERE run_id = $run) USING (candidate_id)
        ORDER BY name IS NULL, b.pixels DESC NULLS LAST, p.score DESC LIMIT 1
        """,
        {"run": run["run_id"], "l": known["l_deg"], "b": known["b_deg"], "v": known["v_lsr_kms"], "reach": reach},
    )
    return pixels[0] if pixels else None


def known_rows(engine: Engine, runs: Sequence[Row], list_name: str) -> Rows:
    """What each run made of each of the list's objects that it covers: its shells if it has any, else all."""
    engine.folder.require_lists([list_name])
    objects = engine.rows(
        "FROM reference_objects WHERE list = ? QUALIFY kind = 'shell' OR NOT bool_or(kind = 'shell') OVER ()",
        [list_name],
    )
    rows = Rows(["known", "run_id", "found", "rank", "score", "fate"])
    for run in runs:
        coverage = Coverage.of_run(run)
        for known in objects:
            if coverage.holds(known["l_deg"], known["b_deg"], known["v_lsr_kms"]):
                unsized = {"radius_arcmin": None, "v_exp_kms": None}  # another object's size is not its shell's
                fate, found = _fate(engine, run, known if known["kind"] == "shell" else known | unsized)
                row = {"known": known["name"], "run_id": run["run_id"], "found": bool(found)}
                rows.append(row | {"rank": found.get("rank"), "score": found.get("score"), "fate": fate})
    return rows


def galaxy_notes(grid: Grid) -> tuple[str, ...]:
    """Name the nearby galaxies that a grid reaches, each with the flag that gives its distance."""
    channels, rows, columns = grid.shape
    v_min_kms, v_max_kms = sorted(grid.velocity(np.array([0, channels - 1])))
    in_band = [g for g in nearby_galaxies() if g.v_min_kms <= v_max_kms and v_min_kms <= g.v_max_kms]
    middle = grid.to_galactic((columns - 1) / 2, (rows - 1) / 2)

    def is_seen(galaxy: Galaxy) -> bool:
        holds_centre = grid.holds(galaxy.l_deg, galaxy.b_deg, (v_min_kms + v_max_kms) / 2)
        return bool(holds_centre or separation_arcmin(*middle, galaxy.l_deg, galaxy.b_deg) <= galaxy.radius_arcmin)

    seen = list(filter(is_seen, in_band))
    if not seen and (v_min_kms > MILKY_WAY_KMS or v_max_kms < -MILKY_WAY_KMS):
        return ("The Milky Way's disc has no such velocities. For sizes and masses, give --distance KPC,ERROR.",)
    if len(seen) > GALAXIES_NAMED:
        return (
            f"This cube holds {', '.join(galaxy.name for galaxy in seen)}. Shells in them get no Milky Way distance. "
            "Search each separately, with --l, --b, --v and --distance KPC,ERROR.",
        )
    return tuple(_galaxy_note(galaxy, v_min_kms, v_max_kms) for galaxy in seen)


def _galaxy_note(galaxy: Galaxy, v_min_kms: float, v_max_kms: float) -> str:
    flag = f"--distance {galaxy.distance}, from {galaxy.reference}" if galaxy.distance else "--distance KPC,ERROR"
    if v_min_kms < 0 < v_max_kms and not galaxy.v_min_kms < 0 < galaxy.v_max_kms:
        flag += f", and --v {galaxy.v_min_kms:g}:{galaxy.v_max_kms:g} to leave out the Milky Way"
    return (
        f"This cube holds {galaxy.name}, so shells there from {galaxy.v_min_kms:g} to {galaxy.v_max_kms:g} km/s get no "
        f"Milky Way distance. To put all of a run's shells at its distance, give {flag}."
    )
