"""Shares the range of radii among ever coarser copies of the cube, so that a large shell costs no more than a small.

An *octave* is the cube halved on the sky so many times. Shells are proposed where they are 3 to 7 pixels in radius, and
fitted on the octave before, where they are twice that. A *level* is such a pair of octaves; the first level proposes on
its own pixels too. A level is searched in overlapping tiles.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from scipy import ndimage

from hishells_tui.arrays import Array, Box, Shape, halve
from hishells_tui.cube.grid import Voxels
from hishells_tui.detect.multiscale import TILE_CHANNELS, MultiscaleSettings
from hishells_tui.detect.multiscale.whiten import noise_level
from hishells_tui.detect.workspace import Workspace

MARGINS = (24, 32, 32)  # channels and pixels: the largest shell of a level, its surroundings, and the filters' reach
HOST_REACH_PX = 20  # from this far outside a region, a level's largest shell may still explain a peak inside it
SEAM_SLACK = 2  # both tiles keep a peak this near their seam, since they may place it a pixel apart
OCTAVES = 9  # which reach past the greatest radius that the settings allow
LEAST_EXTENT = 2.5  # the least extent of a cube, in radii and expansion velocities of a shell in it
SIZE_REACH = 1.3  # an octave may find a shell that is larger than its own by this ratio
# Channels are faint if their gas is under this share of the brightest, and yet this many times the noise.
FAINT_SHARE, FAINT_SIGNAL_TO_NOISE = 0.15, 2
LEAST_FAINT_CHANNELS, FAINT_MARGIN = 12, 8


def octaves_for(shape: Shape, settings: MultiscaleSettings, radii_px: tuple[tuple[float, float], ...]) -> list[int]:
    """Those that the settings and the map allow. `radii_px` has the range of the finest octave, and of any other."""
    largest_px = min(settings.max_radius_px, min(shape[1:]) / LEAST_EXTENT)
    ranges = {octave: np.multiply(radii_px[min(octave, 1)], 2**octave) for octave in range(OCTAVES)}
    return [
        octave
        for octave, (low, high) in ranges.items()
        if settings.min_radius_px <= min(largest_px, high * SIZE_REACH) and low <= largest_px
    ]


def least_shape(channel_kms: float, settings: MultiscaleSettings) -> tuple[int, int]:
    """The channels and the side that the smallest and slowest shell needs."""
    return math.ceil(LEAST_EXTENT * settings.min_v_exp_kms / channel_kms), math.ceil(
        LEAST_EXTENT * settings.min_radius_px
    )


@dataclass(frozen=True)
class Level:
    number: int  # how often the cube was halved for it
    voxels: Voxels
    responses: dict[int, Voxels]  # the best at each voxel of each of its octaves, by how often that is halved: 0 or 1


def pyramid(voxels: Voxels, octaves: Collection[int], work: Workspace) -> list[Level]:
    """The levels that hold these octaves, with room for their responses."""
    levels = []
    for number in range(max(*octaves, 1) if octaves else 0):
        if number:
            voxels = halved(voxels, work)
        channels, rows, columns = voxels.shape
        halvings = [half for half in ((1,) if number else (0, 1)) if number + half in octaves]
        shapes = {half: (channels, (rows + half) >> half, (columns + half) >> half) for half in halvings}
        levels.append(Level(number, voxels, {half: work.allocate(shape) for half, shape in shapes.items()}))
    return [level for level in levels if level.responses]


def halved(voxels: Voxels, work: Workspace) -> Voxels:
    channels, rows, columns = voxels.shape
    coarse = work.allocate((channels, (rows + 1) // 2, (columns + 1) // 2))
    step = max(1, 2**19 // (rows * columns))
    for first in range(0, channels, step):
        coarse[first : first + step] = halve(voxels[first : first + step])
    return coarse


@dataclass(frozen=True)
class Tile:
    box: Box  # all that is read
    core: Box  # the part that this tile answers for: the cores fill the cube without overlap

    @property
    def core_in_box(self) -> Box:
        return tuple(slice(c.start - b.start, c.stop - b.start) for c, b in zip(self.core, self.box, strict=True))

    def holds(self, places: list[Array], channels: Array | int, pixels: Array | int) -> Array:
        """Whether each (channel, y, x), counted from the box's corner, is within so much of the core."""
        ends = zip(places, self.core_in_box, (channels, pixels, pixels), strict=True)
        return np.all([(c.start - slack <= place) & (place < c.stop + slack) for place, c, slack in ends], axis=0)

    def keep_responses(self, level: Level, half: int, responses: Array) -> None:
        """Raise the level's responses in its core to those of its whole box, which is halved so often."""

        def halved_box(box: Box) -> Box:
            return (box[0], *(slice(side.start >> half, (side.stop + half) >> half) for side in box[1:]))

        kept, core = level.responses[half], halved_box(self.core)
        kept[core] = np.maximum(kept[core], responses[halved_box(self.core_in_box)])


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


def level_tiles(levels: list[Level], settings: MultiscaleSettings, core: Box | None = None) -> list[tuple[Level, Tile]]:
    """The tiles of every level. With a `core`, only those of its channels, and of its pixels and their surroundings."""
    longest, found = (TILE_CHANNELS, settings.tile_px, settings.tile_px), []
    for level in levels:
        box, wanted = (_around(core, level, reach) for reach in (MARGINS[1], HOST_REACH_PX))
        for tile in tiles(tuple(side.stop - side.start for side in box), longest, MARGINS):
            sides = zip(_moved(tile.core, box), wanted, strict=True)
            overlap = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in sides)
            found.append((level, Tile(_moved(tile.box, box), overlap)))
    return found


def faint_bands(level: Level, tile: Tile) -> list[Tile]:
    """The stretches of a tile's band that hold only faint gas, such as a far arm, to be searched again alone.

    A tile is whitened for its bright gas, in which noise hardly matters. In faint gas that filter sees mostly noise.
    """
    channels, rows, columns = tile.box
    sample = level.voxels[channels, rows.start : rows.stop : 1 + (rows.stop - rows.start) // 16, columns]
    gas_k = np.percentile(ndimage.uniform_filter1d(np.nan_to_num(sample), 9, axis=2), 90, (1, 2))
    is_bright, has_gas = gas_k >= FAINT_SHARE * gas_k.max(), gas_k > FAINT_SIGNAL_TO_NOISE * noise_level(sample)
    bands = []
    for [stretch] in ndimage.find_objects(ndimage.label(~is_bright)[0]):
        with_gas = channels.start + stretch.start + np.flatnonzero(has_gas[stretch])
        if len(with_gas) >= LEAST_FAINT_CHANNELS:
            first = max(channels.start + stretch.start, with_gas[0] - FAINT_MARGIN)
            stop = min(channels.start + stretch.stop, with_gas[-1] + 1 + FAINT_MARGIN)
            core = slice(max(first, tile.core[0].start), min(stop, tile.core[0].stop))
            if core.start < core.stop:
                bands.append(Tile((slice(first, stop), rows, columns), (core, *tile.core[1:])))
    return bands


def _around(core: Box | None, level: Level, reach_px: int) -> Box:
    """The part of a level within so many of its own pixels of the core, out to even indices."""
    shape, pair = level.voxels.shape, 2 << level.number
    if core is None:
        return tuple(slice(0, length) for length in shape)
    ends = ((2 * (side.start // pair) - reach_px, 2 * math.ceil(side.stop / pair) + reach_px) for side in core[1:])
    return (core[0], *(slice(max(0, a), min(n, b)) for (a, b), n in zip(ends, shape[1:], strict=True)))


def searched_box(levels: list[Level], shape: Shape, work: Workspace) -> Box | None:
    """The workspace's core, less the channels at each end that are blank throughout. A very narrow band keeps them."""
    if not levels:
        return None
    voxels, channels = levels[0].voxels, range(shape[0])
    first, last = (next((c for c in order if np.isfinite(voxels[c]).any()), 0) for order in (channels, channels[::-1]))
    band = slice(first, last + 1) if last - first >= MARGINS[0] else slice(0, len(channels))
    return (band, *work.core_of(shape))


def _moved(box: Box, within: Box) -> Box:
    return tuple(slice(own.start + by.start, own.stop + by.start) for own, by in zip(box, within, strict=True))
