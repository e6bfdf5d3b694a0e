"""Cuts a cube into overlapping tiles."""

from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from hishells_tui.detect.arrays import Array, Box, Shape

TILE_CHANNELS = 144  # the most that a tile holds: a CGPS mosaic is one tile


@dataclass(frozen=True)
class Tile:
    box: Box  # all that is read
    core: Box  # the part that this tile answers for: the cores fill the cube without overlap

    @property
    def core_in_box(self) -> Box:
        return tuple(slice(c.start - b.start, c.stop - b.start) for c, b in zip(self.core, self.box, strict=True))

    def holds(self, places: list[Array], slack: int) -> Array:
        """Whether each (channel, y, x), counted from the box's corner, is within `slack` of the core."""
        ends = zip(places, self.core_in_box, strict=True)
        return np.all([(c.start - slack <= place) & (place < c.stop + slack) for place, c in ends], axis=0)


def tiles(shape: Shape, longest: Shape, margins: Shape) -> list[Tile]:
    """The fewest tiles, of equal size, that are no longer than `longest` with their margins.

    Seams fall on even indices, so that a halved tile lies on the halved cube's pixels.
    """
    axes = []
    for n, most, margin in zip(shape, longest, margins, strict=True):
        count = max(1, -((2 * margin - n) // (most - 2 * margin)))
        inner = [2 * round((margin + i * (n - 2 * margin) / count) / 2) for i in range(1, count)]
        cores = pairwise([0, *inner, n])
        axes.append([(slice(max(0, a - margin), min(n, b + margin)), slice(a, b)) for a, b in cores])
    return [Tile(*zip(*sides, strict=True)) for sides in product(*axes)]
