"""The step from a file's frame to the LSR changes across the sky: by up to 0.35 km/s a degree from the barycentre."""

import math

import numpy as np

from hishells_tui.cube.contents import Contents
from hishells_tui.cube.grid import Grid
from hishells_tui.cube.voxels import Voxels

BLOCK_VOXELS = 1 << 20


def largest_drift_kms(grid: Grid, contents: Contents) -> float:
    """How far the step gets from that at the middle of the map."""
    _, rows, columns = grid.shape
    places = grid.to_galactic(np.linspace(0, columns - 1, 65), np.linspace(0, rows - 1, 65)[:, None])
    return float(np.nanmax(np.abs(contents.spectrum.to_lsr_kms(*places) - contents.step_kms)))


def remove_drift(voxels: Voxels, grid: Grid, contents: Contents) -> None:
    """Move each spectrum by what its own step has over the middle's, by linear interpolation."""
    channels, rows, columns = grid.shape
    height = math.ceil(BLOCK_VOXELS / (channels * columns))
    for top in range(0, rows, height):
        y = np.arange(top, min(top + height, rows))
        steps_kms = contents.spectrum.to_lsr_kms(*grid.to_galactic(np.arange(columns), y[:, None]))
        whole, share = np.divmod(np.nan_to_num(contents.step_kms - steps_kms) / grid.channel_kms, 1)
        block = np.pad(voxels[:, top : top + height], ((1, 1), (0, 0), (0, 0)), constant_values=np.nan)
        index = np.arange(1, channels + 1)[:, None, None] + whole.astype(int)
        below, above = (np.take_along_axis(block, (index + step).clip(0, channels + 1), 0) for step in (0, 1))
        voxels[:, top : top + height] = below + share.astype(np.float32) * (above - below)
