"""A run's pixel scores as a FITS cube on its search grid."""

from typing import IO

import numpy as np

from hishells_tui import __version__
from hishells_tui.catalog import Catalog
from hishells_tui.catalog.rows import Row
from hishells_tui.cube.grid import Grid
from hishells_tui.export.files import ascii_line

FITS_BLOCK = 2880


def write_score_cube(catalog: Catalog, run: Row, file: IO[bytes]) -> None:
    """One channel at a time, so that a survey's cube need not fit in memory."""
    grid = Grid.from_header(run["grid_header"])
    scored = catalog.sql(
        "SELECT l_deg, b_deg, v_lsr_kms, score FROM pixel_scores WHERE run_id = ? ORDER BY v_lsr_kms", [run["run_id"]]
    )
    l_deg, b_deg, v_kms, scores = (column.to_numpy() for column in scored.columns)
    places = (grid.channel(v_kms), *grid.to_pixel(l_deg.astype(float), b_deg.astype(float))[::-1])
    channel, y, x = (np.rint(place).astype(int).clip(0, n - 1) for place, n in zip(places, grid.shape, strict=True))
    header = grid.header()
    header.update(BUNIT="", BTYPE="score", RUNID=run["run_id"], METHOD=run["method"])
    header.add_comment("Scores run from 0 to 1. A voxel that scored below the run's floor is 0.")
    header.add_history(ascii_line(f"Scores by hishells {run['version'] or __version__} of {run['cube_path']}"))
    header.add_history(ascii_line(f"Settings: {run['settings']}"))
    file.write(header.tostring().encode())
    starts = np.searchsorted(channel, np.arange(grid.shape[0] + 1))
    for rows in map(slice, starts[:-1], starts[1:]):
        plane = np.zeros(grid.shape[1:], np.float32)
        np.maximum.at(plane, (y[rows], x[rows]), scores[rows])
        file.write(plane.astype(">f4").tobytes())
    file.write(bytes(-4 * int(np.prod(grid.shape)) % FITS_BLOCK))
