"""A continuum or CO image, to draw as contours."""

import math
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.io import fits
from scipy.ndimage import map_coordinates

from hishells_tui.cube.axes import find_axes
from hishells_tui.cube.cards import Cards
from hishells_tui.cube.celestial import read_projection
from hishells_tui.cube.projection import Projection
from hishells_tui.errors import UserError


@dataclass(frozen=True, eq=False)
class Image:
    name: str
    unit: str
    values: np.ndarray  # [y, x]
    projection: Projection

    def at(self, l_deg: np.ndarray, b_deg: np.ndarray) -> np.ndarray:
        """NaN outside the image."""
        x, y = self.projection.to_pixel(l_deg, b_deg)
        return sample(self.values, y, x)


def sample(values: np.ndarray, *places: np.ndarray) -> np.ndarray:
    """Linear interpolation out to the edges of the outermost pixels, and NaN beyond."""
    where = np.nan_to_num(np.broadcast_arrays(*places), nan=-9.0)
    inside = np.all([np.abs(p - (n - 1) / 2) <= n / 2 for p, n in zip(where, values.shape, strict=True)], axis=0)
    return np.where(inside, map_coordinates(values, where, order=1, mode="nearest"), np.nan)


def read_image(path: Path) -> Image:
    try:
        with warnings.catch_warnings(action="ignore"), fits.open(path) as hdus:
            hdu = next((hdu for hdu in hdus if hdu.is_image and hdu.header.get("NAXIS", 0) >= 2), None)
            if hdu is None:
                raise UserError("it holds no image.")
            axes = find_axes(Cards(hdu.header.tostring()), hdu.shape)
            lengths = axes.lengths
            if (planes := math.prod(lengths.values()) // (lengths[axes.longitude] * lengths[axes.latitude] or 1)) != 1:
                raise UserError(
                    f"it has {planes} planes. Give one: for a CO cube, its sum over the shell's velocities."
                )
            values = hdu.data.astype(np.float32).reshape(
                [lengths[axis] for axis in sorted((axes.longitude, axes.latitude))][::-1]
            )
            projection = read_projection(axes, car=None)
            unit = str(hdu.header.get("BUNIT", "")).strip()
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    except (OSError, TypeError, ValueError) as error:
        raise UserError(f"{path}: it is not a whole FITS image ({error}).") from error
    return Image(path.name, unit, values if axes.longitude < axes.latitude else values.T, projection)
