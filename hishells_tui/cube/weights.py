"""A survey's weight map, as the pixels that are too noisy to search."""

from pathlib import Path

import numpy as np

from hishells_tui.cube.contents import Contents
from hishells_tui.cube.plane import Plane, open_plane
from hishells_tui.errors import UserError

LEAST_WEIGHT = 0.04  # of the weight in the good part of the map: five times its noise
REMEDY = "Give the cube's own weight map."


def open_weights(path: Path, cube: Contents, car: str | None) -> Plane:
    """The map must have the cube's own pixels."""
    weights, (_, rows, columns) = open_plane(path, REMEDY, car), cube.shape
    if weights.source.image.cards.text("ADC_QUAL") == "IMAGE":
        raise UserError(f"{path}: this is an image of the sky, not a weight map. {REMEDY}")
    if weights.shape != (rows, columns):
        height, width = weights.shape
        raise UserError(f"{path}: it has {width} x {height} pixels, and the cube {columns} x {rows}. {REMEDY}")
    x, y = np.meshgrid(np.linspace(0, columns - 1, 6)[1:-1], np.linspace(0, rows - 1, 6)[1:-1])
    l_deg, b_deg = cube.projection.to_galactic(x, y)
    own_x, own_y = weights.projection.to_pixel(l_deg, b_deg)
    if not (np.hypot(own_x - x, own_y - y)[np.isfinite(l_deg)] < 0.5).all():
        raise UserError(f"{path}: its pixels are not at the same places on the sky as the cube's. {REMEDY}")
    return weights


def weightless_pixels(weights: Plane) -> np.ndarray:
    """[row, column] of the file: where the weight is blank or next to nothing."""
    values = weights.read()
    if not (positive := values[values > 0]).size:
        raise UserError(f"{weights.source.image.path}: no pixel has any weight. {REMEDY}")
    return ~(values >= LEAST_WEIGHT * np.quantile(positive, 0.9))
