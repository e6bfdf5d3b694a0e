"""What a file holds, as its header tells it: the checks that it is an HI cube, or the weight map of one."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hishells_tui.cube.binning import Source
from hishells_tui.cube.celestial import read_projection
from hishells_tui.cube.header import Axes, Cards
from hishells_tui.cube.projection import Projection
from hishells_tui.cube.storage import Image, find_image
from hishells_tui.errors import UserError

MOST_PIXELS = 10**9  # in a channel
LEAST_WEIGHT = 0.04  # of the weight in the good part of the map: five times its noise
INTENSITIES = {1: "I", -1: "RR", -2: "LL", -5: "XX", -6: "YY"}  # the HI line is not polarised


@contextmanager
def errors_naming(path: Path) -> Iterator[None]:
    """Put the file's name before any message, and keep astropy's remarks on old headers from the user."""
    warnings.filterwarnings("ignore", module=r"astropy\.(io\.fits|wcs)")
    try:
        yield
    except UserError as error:
        raise type(error)(f"{path}: {error}") from error
    except OSError as error:
        if error.filename != str(path):
            raise
        raise UserError(f"{path}: the file cannot be read: {error.strerror}.") from error


def cube_axes(cards: Cards) -> tuple[Axes, int]:
    """The axes, and the spectral one among them, of a header that is a cube's."""
    labels = " ".join(map(cards.text, ("ADC_QUAL", "BTYPE", "BUNIT", "EXTNAME")))
    if re.search(r"WGHT|WEIGHT|\bWHT\b", labels):
        raise UserError("this is a weight map. Give the HI cube, and this file with --weights.")
    axes = cards.axes()
    if axes.spectral is not None and cards.lengths[axes.spectral] > 1:
        return axes, axes.spectral
    others = [n for axis, n in cards.lengths.items() if axis not in (axes.latitude, axes.longitude, _stokes(cards))]
    if math.prod(others) > 1:
        raise UserError(
            f"its axes are {cards.axis_names()}: none is a velocity or a frequency. Correct its CTYPE cards."
        )
    raise UserError("this is a single image, such as a continuum or moment map, with no velocities. Give an HI cube.")


def _stokes(cards: Cards) -> int | None:
    return next((axis for axis in cards.lengths if cards.axis_type(axis)[0] == "STOKES"), None)


def stokes_plane(cards: Cards) -> int:
    """The index of total intensity along the Stokes axis."""
    if (axis := _stokes(cards)) is None:
        return 0
    first, pixel, step = (cards.number(f"{key}{axis}") or 1 for key in ("CRVAL", "CRPIX", "CDELT"))
    codes = [round(first + step * (plane + 1 - pixel)) for plane in range(cards.lengths[axis])]
    for code, name in INTENSITIES.items():
        if code in codes:
            if len(codes) > 1:
                cards.assume(f"Of the {len(codes)} polarisations, {name} is read.")
            return codes.index(code)
    raise UserError("it holds polarised emission (Stokes Q, U or V) and no Stokes I. Give the Stokes I cube.")


def read_source(image: Image, cards: Cards, axes: tuple[int, ...], stokes: int) -> Source:
    for axis, length in cards.lengths.items():
        if length > 1 and axis not in (*axes, _stokes(cards)):
            name = cards.text(f"CTYPE{axis}") or "unnamed"
            raise UserError(f"its axis {axis} ({name}) has {length} planes. Save the one to search as its own file.")
    if (pixels := cards.lengths[axes[-2]] * cards.lengths[axes[-1]]) > MOST_PIXELS:
        raise UserError(f"it has {pixels:,} pixels a channel, and the limit is {MOST_PIXELS:,}. Cut it into parts.")
    corner = tuple(stokes if axis == _stokes(cards) else 0 for axis in reversed(cards.lengths))
    scale, zero = cards.number("BSCALE") or 1.0, cards.number("BZERO") or 0.0
    blank = None if cards.text("BLANK") == "NAN" else cards.number("BLANK")
    return Source(image, tuple(len(corner) - axis for axis in axes), corner, scale, zero, blank)


def open_weights(path: Path, projection: Projection, shape: tuple[int, int], car: str | None) -> Source:
    """A weight map, which must have the cube's own pixels."""
    with errors_naming(path):
        image = find_image(path)
        cards = Cards(image.header)
        axes = cards.axes()
        rows, columns = cards.lengths[axes.latitude], cards.lengths[axes.longitude]
        if math.prod(image.shape) > rows * columns:
            raise UserError("this is a cube, and a weight map has one plane. Give the survey's weight map.")
        if (rows, columns) != shape:
            raise UserError(
                f"it has {columns} × {rows} pixels, and the cube {shape[1]} × {shape[0]}. Give the cube's own weight map."
            )
        x, y = np.meshgrid(np.linspace(0, columns - 1, 5), np.linspace(0, rows - 1, 5))
        places = projection.to_galactic(x, y)
        there = np.hypot(
            *np.subtract(read_projection(cards, axes, car).to_pixel(*places), projection.to_pixel(*places))
        )
        if not (there[np.isfinite(places[0])] < 0.5).all():
            raise UserError(
                "its pixels are not at the same places on the sky as the cube's. Give the cube's own weight map."
            )
        return read_source(image, cards, (axes.latitude, axes.longitude), 0)


def weightless_pixels(weights: Source) -> np.ndarray:
    """[row, column] of the file: where the weight is blank or next to nothing."""
    with errors_naming(weights.image.path):
        with weights.image.reading(to_the_end=True) as fetch:
            stored = fetch(tuple(slice(0, length) for length in weights.image.shape))
        stored = np.moveaxis(stored, weights.axes, (0, 1))
        stored = stored.reshape(stored.shape[:2])
        values = np.where(stored == weights.blank, 0, stored.astype(np.float32) * weights.scale + weights.zero)
        if not (positive := values[values > 0]).size:
            raise UserError("no pixel has any weight. Give the cube's own weight map.")
    return ~(values >= LEAST_WEIGHT * np.quantile(positive, 0.9))
