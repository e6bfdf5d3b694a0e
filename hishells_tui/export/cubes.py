"""The shells that get a file each, with their gas; and FITS cubes of that gas, and of a run's scores."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
from astropy.io import fits

from hishells_tui import __version__
from hishells_tui.catalog.probes import ProbeFilter
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.query.filter import ShellFilter
from hishells_tui.catalog.query.runs import located
from hishells_tui.catalog.query.shells import count, cutout, page
from hishells_tui.catalog.rows import Row
from hishells_tui.cube.grid import Grid, within
from hishells_tui.cube.reader import Cube, cube_of
from hishells_tui.cube.sky import galactic_to_icrs, offset
from hishells_tui.errors import UserError
from hishells_tui.export.files import FITS_BLOCK_BYTES, ascii_line, writing
from hishells_tui.measure.cutout import HALF_SIDE_RADII, Cutout, half_band_kms
from hishells_tui.measure.views import DEFAULT_V_EXP_KMS

MOST_UNASKED = 200  # cut-outs or figures; a survey's worth takes hours, so it needs --limit
VIEW_PX = (6, 12)  # the least radius at which a listed object is framed, and that of one with no size
LONGEST_STEM = 50  # characters of an object's name in that of its file
STORED_CUTOUT = "the catalog's stored cut-out, resampled, clipped and rounded to 255 levels"
NO_GAS = "Neither the cube nor a stored cut-out is left of {}. Search a cube that covers it."
SHELL_CARDS = {
    "OBJECT": ("name", ""),
    "SHELLID": ("candidate_id", "candidate_id"),
    "SHELL_L": ("l_deg", "[deg] Galactic longitude of the shell"),
    "SHELL_B": ("b_deg", "[deg] Galactic latitude"),
    "SHELL_V": ("v_lsr_kms", "[km/s] systemic LSR velocity"),
    "SHELL_R": ("radius_arcmin", "[arcmin] radius"),
    "SHELL_VE": ("v_exp_kms", "[km/s] expansion velocity"),
    "VERDICT": ("verdict", ""),
}


def pictured(engine: Engine, chosen: ShellFilter | ProbeFilter, limit: int | None) -> dict[str, Row]:
    """Return the shells, or the probed objects that have any gas, by the stems of their files' names."""
    if isinstance(chosen, ProbeFilter):
        probes = [row for row in engine.rows(*chosen.query()) if row["run_id"] and row["status"] != "blank"]
        _require_few(len(probes), "objects", limit)
        shells = [as_pictured(engine, probe) for probe in probes[:limit]]
    else:
        _require_few(count(engine, chosen)[0], "shells", limit)
        shells = page(engine, chosen, limit)
    names = [re.sub(r"[^\w.+-]", "_", shell.get("object") or shell["name"])[:LONGEST_STEM] for shell in shells]
    uses = Counter(name.lower() for name in names)
    return {
        f"{name}_{shell['candidate_id']}" if uses[name.lower()] > 1 else name: shell
        for name, shell in zip(names, shells, strict=True)
    }


def _require_few(number: int, what: str, limit: int | None) -> None:
    if limit is None and number > MOST_UNASKED:
        raise UserError(f"That is {number:,} {what}. Narrow the filter, or give --limit {number} for a file of each.")


def as_pictured(engine: Engine, probe: Row) -> Row:
    """A row of `probes` with a geometry to frame: that of its shell, or else a circle around the object.

    The circle has the list's size and velocities. Where the list gives no velocity that was searched, it has that of
    the gas that the probe kept.
    """
    if probe["has_shell"]:
        return probe
    if not probe["run_id"]:
        raise UserError(f"{probe['object']} has no figure, as it was not probed: {probe['status']}.")
    l_deg, b_deg = probe["object_l_deg"], probe["object_b_deg"]
    ra_deg, dec_deg = map(float, galactic_to_icrs(l_deg, b_deg))
    circle = {"l_deg": l_deg, "b_deg": b_deg, "ra_deg": ra_deg, "dec_deg": dec_deg, "axis_ratio": None}
    circle |= {"candidate_id": probe["probe_id"], "name": probe["object"]}
    query = """
        SELECT radius_arcmin, v_exp_kms, pixel_arcmin,
            CASE WHEN v_lsr_kms BETWEEN v_min_kms AND v_max_kms THEN v_lsr_kms END AS v_lsr_kms
        FROM reference_objects, all_runs WHERE list = ? AND entry = ? AND run_id = ?
    """
    [listed] = engine.rows(query, [probe["list"], probe["entry"], probe["run_id"]])
    least_arcmin, usual_arcmin = (pixels * listed["pixel_arcmin"] for pixels in VIEW_PX)
    circle["radius_arcmin"] = max(least_arcmin, listed["radius_arcmin"] or usual_arcmin)
    circle["v_exp_kms"] = listed["v_exp_kms"] or DEFAULT_V_EXP_KMS
    circle["v_lsr_kms"] = listed["v_lsr_kms"]
    if circle["v_lsr_kms"] is None:
        if not (kept := cutout(engine, probe["probe_id"])):
            raise UserError(NO_GAS.format(probe["object"]))
        circle["v_lsr_kms"] = kept.v_lsr_kms
    return probe | circle


def gas_of_each(engine: Engine, shells: Mapping[str, Row]) -> Iterator[tuple[str, Cube | Cutout]]:
    """Yield each shell's key, with its cube if that is still as it was searched, or else with its stored cut-out.

    Those that have no gas left are named in an error, after all the others.
    """
    engine, missing = engine.pinned(), []
    runs = {run["run_id"]: run for run in engine.rows("FROM all_runs")}

    @lru_cache(64)
    def opened(run_id: str) -> Cube | None:
        try:
            return cube_of(located(engine, runs[run_id]), whole=True)
        except (OSError, UserError):
            return None

    for key, shell in shells.items():
        run_ids = [shell["run_id"]] if shell["run_id"] in runs else _covering(engine, shell)
        cubes = (cube.turned_to(shell["l_deg"], shell["b_deg"]) for cube in map(opened, run_ids) if cube)
        own = next((cube for cube in cubes if _box(cube.grid, shell)), None)
        if gas := own or cutout(engine, shell["candidate_id"]):
            yield key, gas
        else:
            missing.append(key)
    if missing:
        raise UserError(NO_GAS.format(", ".join(missing)))


def _covering(engine: Engine, shell: Row) -> list[str]:
    """The runs to try for a shell that a reviewer added, or whose run has been removed."""
    query = "SELECT run_id FROM runs WHERE in_footprint(?, ?, runs) AND ? BETWEEN v_min_kms AND v_max_kms"
    return [row["run_id"] for row in engine.rows(query, [shell["l_deg"], shell["b_deg"], shell["v_lsr_kms"]])]


def write_cutout(gas: Cube | Cutout, shell: Row, path: Path) -> None:
    """Write the part of a cube's search grid around a row of `shells`, or the whole of its stored cut-out."""
    if isinstance(gas, Cutout):
        brightness_k, grid, origin = gas.brightness_k, gas.grid, STORED_CUTOUT
    else:
        box = _box(gas.grid, shell)
        brightness_k, grid, origin = gas[box], gas.grid.part(*box), str(gas.path)
    header = grid.header()
    for key, (column, comment) in SHELL_CARDS.items():
        if (value := shell[column]) is not None:
            header[key] = (ascii_line(value) if isinstance(value, str) else value, comment)
    header.add_history(ascii_line(f"Cut by hishells {__version__} from {origin}"))
    with writing(path) as file:
        fits.PrimaryHDU(brightness_k, header).writeto(file, checksum=True)


def _box(grid: Grid, shell: Row) -> tuple[slice, ...]:
    """The channels, rows and columns within reach of a shell. It is empty if the grid has none."""
    steps = HALF_SIDE_RADII * shell["radius_arcmin"] * np.linspace(-1, 1, 5)
    x, y = grid.to_pixel(*offset(shell["l_deg"], shell["b_deg"], steps, steps[:, None]))
    channels = grid.channel(shell["v_lsr_kms"] + half_band_kms(shell["v_exp_kms"] or 0) * np.array([-1, 1]))
    if not np.isfinite(x).any():
        return ()
    box = tuple(
        slice(max(0, math.floor(np.nanmin(places))), min(length, math.ceil(np.nanmax(places)) + 1))
        for places, length in zip((channels, y, x), grid.shape, strict=True)
    )
    return box if all(cut.start < cut.stop for cut in box) else ()


def write_score_cube(engine: Engine, run: Row, path: Path) -> None:
    """Write a run's pixel scores a channel at a time, so that a survey's cube need not fit in memory."""
    grid = Grid.from_header(run["grid_header"])
    query = "SELECT l_deg, b_deg, v_lsr_kms, score FROM pixel_scores WHERE run_id = ? ORDER BY v_lsr_kms"
    l_deg, b_deg, v_kms, scores = np.array(engine.arrow(query, [run["run_id"]]).columns, float)
    places = np.array([grid.channel(v_kms), *grid.to_pixel(l_deg, b_deg)[::-1]])
    on_grid = within(grid.shape, *places)  # a candidate's pixels may reach beyond the run's limits
    channel, y, x = np.rint(places[:, on_grid]).astype(int).clip(0, np.subtract(grid.shape, 1)[:, None])
    scores, starts = scores[on_grid], np.searchsorted(channel, np.arange(grid.shape[0] + 1))
    header = grid.header()
    header.update(BUNIT="", BTYPE="score", RUNID=run["run_id"], METHOD=run["method"])
    header.add_comment("Scores run from 0 to 1. A voxel that scored below the run's floor is 0.")
    header.add_history(ascii_line(f"Scores by hishells {run['version'] or __version__} of {run['cube_path']}"))
    header.add_history(ascii_line(f"Settings: {run['settings']}"))
    with writing(path) as file:
        file.write(header.tostring().encode())
        for rows in map(slice, starts[:-1], starts[1:]):
            plane = np.zeros(grid.shape[1:], np.float32)
            np.maximum.at(plane, (y[rows], x[rows]), scores[rows])
            file.write(plane.astype(">f4").data)
        file.write(bytes(-file.tell() % FITS_BLOCK_BYTES))
