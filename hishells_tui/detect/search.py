"""Finds and measures every shell-like peak of a cube, from the smallest radius to the largest.

The cube is halved again and again. Each level fits the shells of 8 to 16 of its own pixels, after finding them on
a copy that is halved once more, so a large shell costs no more than a small one. The first level takes the smaller too.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from hishells_tui.cube.voxels import Voxels
from hishells_tui.detect.arrays import Array, Columns, concatenate, halve, select, unhalve
from hishells_tui.detect.fit import refine
from hishells_tui.detect.measure import measure
from hishells_tui.detect.peaks import Matched, respond
from hishells_tui.detect.polar import as_spectra
from hishells_tui.detect.settings import MultiscaleSettings
from hishells_tui.detect.template import Sensitivity
from hishells_tui.detect.tiles import TILE_CHANNELS, Tile, tiles
from hishells_tui.detect.whiten import whiten
from hishells_tui.detect.workspace import Workspace

MODEL_RADII_PX = (4.5, 6.4)  # in each octave: the response falls by under a tenth between them
MODEL_SPEEDS = (4.0, 6.0, 9.0, 13.5)  # in channels
MODEL_REACH = 1.3  # the ratio in size up to which a model stands for a shell
ROOM = 2.5  # the least extent of a cube, in radii and expansion velocities of a shell in it
MARGINS = (24, 32, 32)  # channels and pixels: the largest shell of a level, its surroundings, and the filters' reach
SEAM_SLACK = 2  # both tiles keep a peak this near their seam, since they may place it a pixel apart
BATCH = 4000  # about the sum of the squared radii of the shells fitted at once, so that they stay in the cache
LEAST_SIGNIFICANCE = (4.1, 4.3, 4.4)  # mean of response and significance, to go on after each round of the fit


def model_sizes(
    shape: tuple[int, ...], channel_kms: float, settings: MultiscaleSettings, octave: int
) -> list[tuple[float, float]]:
    """The models to try on a cube of this shape once it has been halved `octave` times."""

    def wanted(size: float, low: float, high: float) -> bool:
        return low / MODEL_REACH <= size <= high * MODEL_REACH and low <= high

    largest_px = min(settings.max_radius_px, min(shape[1:]) / ROOM)
    fastest = min(settings.max_v_exp_kms / channel_kms, shape[0] / ROOM)
    radii = [r for r in MODEL_RADII_PX if wanted(r * 2**octave, settings.min_radius_px, largest_px)]
    return [(r, v) for r in radii for v in MODEL_SPEEDS if wanted(v, settings.min_v_exp_kms / channel_kms, fastest)]


def least_shape(channel_kms: float, settings: MultiscaleSettings) -> tuple[int, int]:
    """The channels and the side that the smallest and slowest shell needs."""
    return math.ceil(ROOM * settings.min_v_exp_kms / channel_kms), math.ceil(ROOM * settings.min_radius_px)


@dataclass(frozen=True)
class Level:
    number: int
    voxels: Voxels
    sizes: dict[int, list[tuple[float, float]]]  # models by how often the level is halved for them: 0 or 1
    responses: dict[int, Voxels]  # the best of those models at each voxel


def pyramid(voxels: Voxels, channel_kms: float, settings: MultiscaleSettings, work: Workspace) -> list[Level]:
    shape = voxels.shape
    octaves = {n: sizes for n in range(9) if (sizes := model_sizes(shape, channel_kms, settings, n))}
    levels = []
    for number in range(max(max(octaves, default=-1), bool(octaves))):
        if number:
            voxels = _halved(voxels, work)
        channels, rows, columns = voxels.shape
        sizes = {octave - number: sizes for octave, sizes in octaves.items() if max(octave - 1, 0) == number}
        responses = {half: work.allocate((channels, (rows + half) >> half, (columns + half) >> half)) for half in sizes}
        levels.append(Level(number, voxels, sizes, responses))
    return [level for level in levels if level.sizes]


def _halved(voxels: Voxels, work: Workspace) -> Voxels:
    channels, rows, columns = voxels.shape
    halved = work.allocate((channels, (rows + 1) // 2, (columns + 1) // 2))
    step = max(1, 2**19 // (rows * columns))
    for first in range(0, channels, step):
        halved[first : first + step] = halve(voxels[first : first + step])
    return halved


def level_tiles(level: Level, settings: MultiscaleSettings) -> list[Tile]:
    return tiles(level.voxels.shape, (TILE_CHANNELS, settings.tile_px, settings.tile_px), MARGINS)


def search_tile(level: Level, tile: Tile, least_response: float) -> Columns:
    """The measured peaks of a tile's core, in the level's pixels. Also fills in its part of the level's responses."""
    cube = level.voxels[tile.box]
    if not (white := whiten(cube)):
        return {}
    matched, found = Matched(white), []
    for half, sizes in level.sizes.items():
        if coarse := whiten(halve(cube)) if half else white:
            responses = respond(coarse, Matched(coarse) if half else matched, sizes, least_response)
            level.responses[half][_halved_box(tile.core, half)] = responses.best[_halved_box(tile.core_in_box, half)]
            found.append(enlarge(responses.peaks, cube.shape, half))
    if not (peaks := concatenate(found)):
        return {}
    peaks = select(peaks, tile.holds([peaks["channel"], peaks["y"], peaks["x"]], SEAM_SLACK))
    shells = peaks | {"stretch": np.zeros_like(peaks["x"]), "shear": np.zeros_like(peaks["x"])}

    filtered, sensitivity = as_spectra(matched.correlate()), Sensitivity(white.filter)
    for least in LEAST_SIGNIFICANCE:
        if not (shells := _in_batches(partial(refine, filtered, sensitivity), shells)):
            return {}
        shells = select(shells, shells["significance"] + shells["response"] > 2 * least)
    shells = _in_batches(partial(measure, filtered, as_spectra(cube), white, sensitivity), shells)
    corner = zip(("channel", "y", "x"), tile.box, strict=True)
    return shells and shells | {name: shells[name] + side.start for name, side in corner}


def _in_batches(work: Callable[[Columns], Columns], shells: Columns) -> Columns:
    """A batch costs what its largest and fastest shell does, so like goes with like."""
    size_class = np.rint(2 * np.log2(shells["radius_px"]))
    batches = []
    for size in np.unique(size_class):
        rows = np.flatnonzero(size_class == size)
        rows = rows[np.argsort(shells["v_exp_channels"][rows], kind="stable")]
        batches += np.array_split(rows, min(len(rows), 1 + int(len(rows) * (2**size + 40) / BATCH)))
    return concatenate(work(select(shells, rows)) for rows in batches)


def _halved_box(box: tuple[slice, ...], half: int) -> tuple[slice, ...]:
    return (box[0], *(slice(side.start >> half, (side.stop + half) >> half) for side in box[1:]))


def enlarge(shells: Columns, shape: tuple[int, ...], times: int) -> Columns:
    """Shells that were found on a cube halved so many times, on the original cube of that shape."""
    lengths = [name for name in shells if name.endswith("_px")]
    areas = [name for name in shells if name.startswith(("missing", "wall"))]
    scaled: dict[str, Array] = {name: shells[name] * 2**times for name in lengths}
    scaled |= {name: shells[name] * 4**times for name in areas}
    return shells and shells | scaled | {
        "y": unhalve(shells["y"], shape[1], times),
        "x": unhalve(shells["x"], shape[2], times),
    }


def search(
    levels: list[Level], shape: tuple[int, ...], settings: MultiscaleSettings, work: Workspace
) -> Iterator[Columns]:
    """The measured peaks of each tile of each level, in the pixels of the cube of that shape."""

    def one(task: tuple[Level, Tile]) -> Columns:
        return enlarge(search_tile(*task, settings.min_response), shape, task[0].number)

    tasks = [(level, tile) for level in levels for tile in level_tiles(level, settings)]
    return filter(None, work.map("searching", one, tasks))
