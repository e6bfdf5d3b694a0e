"""Simulated cubes as FITS files with a table of their shells, and the demo that searches one."""

import io
from pathlib import Path
from typing import IO

import numpy as np

from hishells_tui.arrays import Table
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.query.runs import find_runs
from hishells_tui.catalog.reviewer import GEOMETRY
from hishells_tui.catalog.rows import Row
from hishells_tui.cube.grid import Grid
from hishells_tui.pipeline.tables import on_grid, shells_on_sky
from hishells_tui.shell import ShellTable, best_finders
from hishells_tui.simulate.gas import perseus_arm
from hishells_tui.simulate.shells import Population
from hishells_tui.simulate.skies import PERSEUS_FIELD, simulate_sky

CHANNELS = 96

DEMO_KIND, DEMO_SEED = "cascade", 2  # its best shell shows a wall and both caps
DEMO_STARS_IN_SHELLS = 4
DEMO_STARS_ELSEWHERE = ((135.8, -0.2), (133.6, 1.8), (134.4, -0.6), (135.1, 2.1))  # l and b, outside every shell


def write_simulation(
    file: IO[bytes], kind: str, seed: int, side: int = 192, shells: int = 12, l_deg: float = PERSEUS_FIELD[0]
) -> Table:
    """Write the cube, and return its shells. The kind "perseus" has the paper's own size and place, and no shell."""
    from astropy.io import fits

    rng = np.random.default_rng(seed)
    if kind == "perseus":
        (cube, grid), truth = perseus_arm(rng), ShellTable()
    else:
        population = Population((4, max(5, min(32, side / 8))), (3.6, 9.7), (0.3, 0.9))
        sky = simulate_sky(rng, kind, (CHANNELS, side, side), shells, population, apart=0.75)  # so that some overlap
        cube, truth = sky.brightness_k, ShellTable.of(sky.shells)
        grid = Grid.galactic((CHANNELS, side, side), l_deg, *PERSEUS_FIELD[1:], beam_arcmin=1.2)
    header = grid.header()
    header["OBJECT"], header["ORIGIN"] = f"simulated {kind} sky, seed {seed}", "hishells simulate"
    fits.writeto(file, cube, header)
    names = np.array([f"simulated {number + 1}" for number in range(len(truth))])
    return Table({"name": names}) | shells_on_sky(truth, grid).only(*GEOMETRY, "contrast", "axis_ratio").columns


def write_demo(cube: Path, stars: Path) -> Table:
    """Write the demo's cube and a list of stars to probe, and return its shells.

    A field that is already there is left alone, so its run is too.
    """
    cube.parent.mkdir(exist_ok=True)
    truth = write_simulation(file := io.BytesIO(), DEMO_KIND, DEMO_SEED)
    if not cube.exists() or cube.read_bytes() != file.getvalue():
        cube.write_bytes(file.getvalue())
    places = [f"{shell['l_deg']:.2f},{shell['b_deg']:.2f},yes" for shell in truth.rows()[:DEMO_STARS_IN_SHELLS]]
    places += [f"{l_deg},{b_deg},no" for l_deg, b_deg in DEMO_STARS_ELSEWHERE]
    if not stars.exists():
        stars.write_text("name,l,b,has_shell\n" + "".join(f"star {n},{place}\n" for n, place in enumerate(places, 1)))
    return truth


def beside_truth(engine: Engine, run_id: str, truth: Table) -> tuple[list[Row], int]:
    """The run's candidates, best first, each with the true shell that it found; and how many shells were found."""
    grid = Grid.from_header(find_runs(engine, run_id)[0]["grid_header"])
    found, shells = engine.rows("FROM candidates WHERE run_id = ? ORDER BY score DESC", [run_id]), truth.rows()
    finders = best_finders(on_grid(found, grid), on_grid(shells, grid)).tolist()
    described = "{l_deg:.2f} {b_deg:+.2f} {v_lsr_kms:+4.0f} {radius_arcmin:4.1f}' {v_exp_kms:4.1f}".format_map
    true = {row: described(shell) for row, shell in zip(finders, shells, strict=True) if row >= 0}
    table = [
        {"score": row["score"], "found: l, b, v, radius, v_exp": described(row), "simulated": true.get(i, "nothing")}
        for i, row in enumerate(found)
    ]
    return table, len(true)
