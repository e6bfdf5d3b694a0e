"""A continuum or CO image, to draw as contours."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.ndimage import map_coordinates

from hishells_tui.cube.grid import within
from hishells_tui.cube.plane import open_plane
from hishells_tui.cube.projection import Projection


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


def sample(values: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Linear interpolation out to the edges of the outermost pixels, and NaN beyond."""
    inside = within(values.shape, y, x)
    return np.where(inside, map_coordinates(values, np.where(inside, [y, x], 0), order=1, mode="nearest"), np.nan)


def read_image(path: Path) -> Image:
    plane = open_plane(path, "For a CO cube, give its sum over the shell's velocities.")
    return Image(path.name, plane.source.image.cards.values.get("BUNIT", ""), plane.read(), plane.projection)
