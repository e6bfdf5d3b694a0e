"""Make docs/method.png: the model shell, and one shell of `hishells demo` at each step of the search.

python docs/method_figure.py
"""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hishells_tui import find_shells, open_cube
from hishells_tui.arrays import Array
from hishells_tui.cube.grid import Grid
from hishells_tui.detect.multiscale.search import TileSearch
from hishells_tui.detect.multiscale.whiten import whiten
from hishells_tui.detect.registry import METHODS
from hishells_tui.measure.fit import model_shell
from hishells_tui.pipeline.simulated import DEMO_KIND, DEMO_SEED, write_simulation
from hishells_tui.pipeline.tables import on_grid
from hishells_tui.shell import Shell

SHOWN = (133.81, 0.27)  # l and b of a shell of average size and contrast
REACH_RADII, REACH_SPEEDS = 3.0, 3.0


def demo_shell() -> tuple[Array, Grid, Shell]:
    """The demo's cube in kelvin, its grid, and the search's fit to the shell that is shown."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "field.fits"
        with path.open("wb") as file:
            write_simulation(file, DEMO_KIND, DEMO_SEED)
        cube = open_cube(path)
        found = find_shells(cube)
        row = found[np.hypot(found["l_deg"].data - SHOWN[0], found["b_deg"].data - SHOWN[1]).argmin()]
        return cube.read(), cube.grid, on_grid([dict(row)], cube.grid).each()[0]


def draw(kelvin: Array, grid: Grid, shell: Shell) -> Figure:
    channel, y, x = np.ogrid[tuple(map(slice, kelvin.shape))]
    across = np.hypot(*shell.along_axes(y - shell.y, x - shell.x))
    along = (channel - shell.channel) / shell.v_exp_channels
    white = whiten(kelvin)
    method, half = METHODS["multiscale"], int(shell.radius_px > 7)  # the octave that holds its radius
    maps = TileSearch(kelvin, [half]).maps[half]
    _, response = method.unpack(method.load_model()).proposer.propose(maps, bool(half), np.inf)
    response = response.repeat(2**half, 1).repeat(2**half, 2)
    steps = [
        ("(a) Model shell", model_shell(across, along), "$m$", {"cmap": "RdBu_r", "vmin": -1, "vmax": 1}),
        ("(b) Cube", kelvin, r"$T_\mathrm{B}$ (K)", {"cmap": "gray"}),
        ("(c) Whitened cube", white.values, "$z$", {"cmap": "RdBu_r", "vmin": -4, "vmax": 4}),
        ("(d) Response of the network", response, "$r$", {"cmap": "magma", "vmin": 0}),
    ]

    box = (REACH_SPEEDS * shell.v_exp_channels, REACH_RADII * shell.radius_px, REACH_RADII * shell.radius_px)
    centre = shell.channel, shell.y, shell.x
    channels, rows, columns = (
        slice(max(0, round(middle - reach)), round(middle + reach) + 1)
        for middle, reach in zip(centre, box, strict=True)
    )
    dv_kms = (channel.ravel()[channels] - shell.channel) * grid.channel_kms
    dy_arcmin = (y.ravel()[rows] - shell.y) * grid.pixel_arcmin
    dx_arcmin = (x.ravel()[columns] - shell.x) * grid.pixel_arcmin

    def map_and_slice(cube: Array) -> tuple[Array, Array]:
        return cube[round(shell.channel), rows, columns], cube[channels, round(shell.y), columns]

    figure = Figure(figsize=(10, 5.6), layout="constrained")
    axes = figure.subplots(2, len(steps), sharex=True, sharey="row")
    walls = map_and_slice(np.hypot(across, along))
    for column, (title, cube, label, colours) in zip(axes.T, steps, strict=True):
        planes = map_and_slice(cube)
        colours = {"vmin": min(map(np.min, planes)), "vmax": max(map(np.max, planes))} | colours
        for panel, plane, wall, upwards in zip(column, planes, walls, (dy_arcmin, dv_kms), strict=True):
            image = panel.pcolormesh(dx_arcmin, upwards, plane, **colours)
            panel.contour(dx_arcmin, upwards, wall, [1], colors="limegreen", linewidths=1, linestyles="dashed")
            panel.set_box_aspect(1)
        column[0].set_title(title)
        column[1].set_xlabel("Offset to the west (arcmin)")
        figure.colorbar(image, ax=column, location="bottom", label=label, aspect=14, pad=0.02, shrink=0.85)
    axes[0, 0].set_ylabel("Offset to the north (arcmin)")
    axes[1, 0].set_ylabel("$v - v_0$ (km/s)")
    return figure


if __name__ == "__main__":
    draw(*demo_shell()).savefig(Path(__file__).with_name("method.png"), dpi=110, metadata={"Software": None})
