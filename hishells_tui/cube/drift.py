"""The step from a file's frame to the LSR changes across the sky: by up to 0.35 km/s a degree from the barycentre."""

import math

import numpy as np

from hishells_tui.cube.grid import Grid
from hishells_tui.cube.spectral import Spectrum
from hishells_tui.cube.voxels import Voxels

BLOCK_VOXELS = 1 << 20


def largest_drift_kms(grid: Grid, spectrum: Spectrum, centre_kms: float) -> float:
    """How far from `centre_kms` the step gets."""
    _, rows, columns = grid.shape
    places = grid.to_galactic(np.linspace(0, columns - 1, 65), np.linspace(0, rows - 1, 65)[:, None])
    return float(np.nanmax(np.abs(spectrum.to_lsr_kms(*places) - centre_kms)))


def remove_drift(voxels: Voxels, grid: Grid, spectrum: Spectrum, centre_kms: float) -> None:
    """Move each spectrum by what its own step has over `centre_kms`, by linear interpolation."""
    channels, rows, columns = grid.shape
    height = math.ceil(BLOCK_VOXELS / (channels * columns))
    for top in range(0, rows, height):
        y = np.arange(top, min(top + height, rows))
        steps_kms = spectrum.to_lsr_kms(*grid.to_galactic(np.arange(columns), y[:, None]))
        whole, share = np.divmod(np.nan_to_num(centre_kms - steps_kms) / grid.channel_kms, 1)
        block = np.pad(voxels[:, top : top + height], ((1, 1), (0, 0), (0, 0)), constant_values=np.nan)
        index = np.arange(1, channels + 1)[:, None, None] + whole.astype(int)
        below, above = (np.take_along_axis(block, (index + step).clip(0, channels + 1), 0) for step in (0, 1))
        voxels[:, top : top + height] = below + share.astype(np.float32) * (above - below)
