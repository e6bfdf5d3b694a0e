"""The part of a grid that lies within limits in l, b and v."""

import numpy as np

from hishells_tui.cube.grid import Grid
from hishells_tui.cube.options import ReadOptions
from hishells_tui.cube.spectral import check_band_kms
from hishells_tui.cube.sphere import within_longitudes
from hishells_tui.errors import UserError

HAIR = 1e-6  # a limit copied from a pixel's or a channel's centre includes it
CHUNK_PIXELS = 1 << 18


class OutsideLimits(UserError):
    """The cube is sound, but holds too little of what was asked for. Among a survey's cubes that is no fault."""


def channels_within(grid: Grid, usable: np.ndarray, options: ReadOptions) -> slice:
    """From the first to the last channel that is usable and within the limits."""
    low, high = options.v_kms or (-np.inf, np.inf)
    check_band_kms(high - low, "the range given with --v")
    velocities = grid.velocity(np.arange(grid.shape[0]))
    wanted = usable & (low - HAIR <= velocities) & (velocities <= high + HAIR)
    if not wanted.any():
        first, last = velocities[usable][[0, -1]]
        raise OutsideLimits(f"its velocities, {first:.1f} to {last:+.1f} km/s, are outside the range given with --v.")
    return _bounding(wanted)


def pixels_within(grid: Grid, options: ReadOptions) -> tuple[slice, slice, np.ndarray]:
    """The rows and columns that hold the limits, and which pixels of the whole grid are outside them."""
    if not options.l_deg and not options.b_deg:
        return slice(None), slice(None), np.array(False)
    (west, east), (south, north) = options.l_deg or (0, 360), options.b_deg or (-90, 90)
    _, rows, columns = grid.shape
    inside = np.empty((rows, columns), bool)
    for y in np.array_split(np.arange(rows), min(rows, 1 + inside.size // CHUNK_PIXELS)):
        l_deg, b_deg = grid.to_galactic(np.arange(columns), y[:, None])
        inside[y] = (
            within_longitudes(l_deg, west - HAIR, east + HAIR) & (south - HAIR <= b_deg) & (b_deg <= north + HAIR)
        )
    if not inside.any():
        sky = "l {l_min_deg:.2f} to {l_max_deg:.2f} deg, b {b_min_deg:+.2f} to {b_max_deg:+.2f} deg".format(
            **grid.footprint()
        )
        raise OutsideLimits(f"it covers {sky}, with no pixel inside the limits given with --l and --b.")
    return _bounding(inside.max(1)), _bounding(inside.max(0)), ~inside


def _bounding(wanted: np.ndarray) -> slice:
    first, last = np.flatnonzero(wanted)[[0, -1]].tolist()
    return slice(first, last + 1)
