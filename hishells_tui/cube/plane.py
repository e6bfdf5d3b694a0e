"""A FITS image with one plane, such as a weight map or a continuum image."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hishells_tui.cube.axes import find_axes
from hishells_tui.cube.celestial import read_projection
from hishells_tui.cube.contents import Source, errors_naming, read_source
from hishells_tui.cube.hdus import find_image
from hishells_tui.cube.projection import Projection
from hishells_tui.cube.storage import decode_floats
from hishells_tui.errors import UserError


@dataclass(frozen=True)
class Plane:
    source: Source
    shape: tuple[int, int]  # rows, columns
    projection: Projection

    def read(self) -> np.ndarray:
        """[y, x] in the file's own unit, with NaN for blank."""
        source, image = self.source, self.source.image
        with errors_naming(image.path), image.reading(to_the_end=True) as fetch:
            stored = fetch(tuple(slice(0, length) for length in image.shape))
        stored = np.moveaxis(stored, source.axes, (0, 1)).reshape(self.shape)
        values, blank = decode_floats(stored) if stored.dtype.kind == "f" else (stored, stored == source.blank)
        return np.where(blank, np.nan, values.astype(np.float32)) * source.scale + source.zero


def open_plane(path: Path, remedy: str, car: str | None = None) -> Plane:
    """Read the header. `remedy` says what to give in the place of a cube."""
    with errors_naming(path):
        image = find_image(path)
        axes = find_axes(image.cards, image.shape)
        rows, columns = axes.lengths[axes.latitude], axes.lengths[axes.longitude]
        if (planes := math.prod(image.shape) // (rows * columns)) > 1:
            raise UserError(f"this is a cube: it has {planes} planes, not one. {remedy}")
        source = read_source(image, axes, (axes.latitude, axes.longitude), 0)
        return Plane(source, (rows, columns), read_projection(axes, car))
