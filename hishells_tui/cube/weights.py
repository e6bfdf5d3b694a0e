"""A survey's weight map, as the pixels that are too noisy to search."""

import math
from pathlib import Path

import numpy as np

from hishells_tui.cube.axes import find_axes
from hishells_tui.cube.celestial import read_projection
from hishells_tui.cube.contents import Contents, Source, errors_naming, read_source
from hishells_tui.cube.hdus import find_image
from hishells_tui.errors import UserError

LEAST_WEIGHT = 0.04  # of the weight in the good part of the map: five times its noise
REMEDY = "Give the cube's own weight map."


def open_weights(path: Path, cube: Contents, car: str | None) -> Source:
    """The map must have the cube's own pixels."""
    with errors_naming(path):
        image = find_image(path)
        axes = find_axes(image.cards, image.shape)
        rows, columns = axes.lengths[axes.latitude], axes.lengths[axes.longitude]
        if math.prod(image.shape) > rows * columns:
            raise UserError(f"this is a cube, and a weight map has one plane. {REMEDY}")
        if image.cards.text("ADC_QUAL") == "IMAGE":
            raise UserError(f"this is an image of the sky, not a weight map. {REMEDY}")
        if (rows, columns) != cube.shape[1:]:
            raise UserError(
                f"it has {columns} x {rows} pixels, and the cube {cube.shape[2]} x {cube.shape[1]}. {REMEDY}"
            )
        x, y = np.meshgrid(np.linspace(0, columns - 1, 6)[1:-1], np.linspace(0, rows - 1, 6)[1:-1])
        l_deg, b_deg = cube.projection.to_galactic(x, y)
        own_x, own_y = read_projection(axes, car).to_pixel(l_deg, b_deg)
        if not (np.hypot(own_x - x, own_y - y)[np.isfinite(l_deg)] < 0.5).all():
            raise UserError(f"its pixels are not at the same places on the sky as the cube's. {REMEDY}")
        return read_source(image, axes, (axes.latitude, axes.longitude), 0)


def weightless_pixels(weights: Source) -> np.ndarray:
    """[row, column] of the file: where the weight is blank or next to nothing."""
    with errors_naming(weights.image.path):
        with weights.image.reading(to_the_end=True) as fetch:
            stored = fetch(tuple(slice(0, length) for length in weights.image.shape))
        stored = np.moveaxis(stored, weights.axes, (0, 1))
        stored = stored.reshape(stored.shape[:2])
        values = np.where(stored == weights.blank, 0, stored.astype(np.float32) * weights.scale + weights.zero)
        if not (positive := values[(values > 0) & (values < np.inf)]).size:
            raise UserError(f"no pixel has any weight. {REMEDY}")
    return ~(values >= LEAST_WEIGHT * np.quantile(positive, 0.9))
