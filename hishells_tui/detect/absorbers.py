"""Finds the pits that absorption against compact radio sources leaves through a cube, and fills them in."""

import numpy as np
from scipy import ndimage

from hishells_tui.detect.arrays import Array, spread

WINDOW_PX = 7  # wider than a compact source, and no wider than the least shell
LEAST_DIP = (4.5, 0.06)  # in σ of such dips nearby, and as a share of the brightness: a pit must pass both
FILL_REACH_PX = 4


def find_absorbers(cube: Array) -> Array:
    """[y, x]: the spectra that are darker than their neighbours across all the gas at once."""
    known, zeroed = np.isfinite(cube), np.nan_to_num(cube, posinf=0, neginf=0)
    spectrum = zeroed.mean((1, 2)).clip(0)
    weight = np.einsum("v,vyx->yx", spectrum, known)
    seen = weight > 0.5 * weight.max()
    if not seen.any():
        return seen
    brightness = np.tensordot(spectrum, zeroed, 1) / np.where(seen, weight, np.inf)
    nearest = ndimage.distance_transform_edt(~seen, return_distances=False, return_indices=True)
    brightness = brightness[tuple(nearest)]
    around = ndimage.median_filter(brightness, WINDOW_PX)
    dip = around - brightness
    usual = 1.25 * ndimage.uniform_filter(np.minimum(abs(dip), 5 * spread(dip[seen])), 3 * WINDOW_PX)
    pits = seen & (dip > np.maximum(LEAST_DIP[0] * usual, LEAST_DIP[1] * abs(around)))
    rims = ndimage.binary_dilation(pits, np.ones((3, 3)), 2, mask=pits | (dip > usual))
    return ndimage.binary_dilation(pits) | rims


def fill_absorbers(cube: Array, absorbed: Array) -> Array:
    """A copy, with the mean of the nearest other spectra in place of those."""
    y, x = np.nonzero(absorbed)
    total, weight = np.zeros((2, len(cube), len(y)), np.float32)
    for dy, dx in np.array(list(np.ndindex(2 * FILL_REACH_PX + 1, 2 * FILL_REACH_PX + 1))) - FILL_REACH_PX:
        if 0 < (squared := int(dy * dy + dx * dx)) <= FILL_REACH_PX**2:
            row, column = np.clip(y + dy, 0, cube.shape[1] - 1), np.clip(x + dx, 0, cube.shape[2] - 1)
            spectra = cube[:, row, column]
            usable = np.isfinite(spectra) & ~absorbed[row, column]
            total += np.where(usable, spectra, 0) / squared**2
            weight += usable / np.float32(squared**2)
    cube = cube.copy()
    cube[:, y, x] = np.where(np.isfinite(cube[:, y, x]), total / np.where(weight > 0, weight, np.nan), np.nan)
    return cube
