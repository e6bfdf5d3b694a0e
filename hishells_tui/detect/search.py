"""Finds, fits and measures every shell-like peak of a cube, tile by tile."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from hishells_tui.detect.absorbers import fill_absorbers, find_absorbers
from hishells_tui.detect.arrays import Array, Columns, concatenate, halve, select, unhalve
from hishells_tui.detect.fit import refine
from hishells_tui.detect.measure import measure
from hishells_tui.detect.peaks import Matched, respond
from hishells_tui.detect.polar import as_spectra
from hishells_tui.detect.pyramid import Level
from hishells_tui.detect.settings import MultiscaleSettings
from hishells_tui.detect.template import Sensitivity
from hishells_tui.detect.tiles import TILE_CHANNELS, Tile, tiles
from hishells_tui.detect.whiten import whiten
from hishells_tui.detect.workspace import Workspace, with_idle_threads

MARGINS = (24, 32, 32)  # channels and pixels: the largest shell of a level, its surroundings, and the filters' reach
SEAM_SLACK = 2  # both tiles keep a peak this near their seam, since they may place it a pixel apart
BATCH = 4000  # about the sum of the squared radii of the shells fitted at once, so that they stay in the cache
LEAST_SIGNIFICANCE = (3.8, 4.5, 4.8)  # to go on after each round of the fit
LENIENCE = (0, 0.55, 1.1)  # below min_response, by octave: large models have fewer chances, and miss the thin walls


def level_tiles(level: Level, settings: MultiscaleSettings) -> list[Tile]:
    return tiles(level.voxels.shape, (TILE_CHANNELS, settings.tile_px, settings.tile_px), MARGINS)


def search_tile(level: Level, tile: Tile, least_response: float) -> Columns:
    """The measured peaks of a tile's core, in the level's pixels. Also fills in its part of the level's responses."""
    cube = level.voxels[tile.box]
    absorbed = find_absorbers(cube)
    cube = fill_absorbers(cube, absorbed)
    if not (white := whiten(cube)):
        return {}
    matched, found = Matched(white), []
    for half, sizes in level.sizes.items():
        if coarse := whiten(halve(cube)) if half else white:
            least = least_response - LENIENCE[min(level.number + half, 2)]
            responses = respond(coarse, Matched(coarse) if half else matched, sizes, least)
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
        shells = select(shells, shells["significance"] > least)
    shells = _in_batches(partial(measure, filtered, as_spectra(cube), absorbed, white, sensitivity), shells)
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
    return concatenate(with_idle_threads(lambda rows: work(select(shells, rows)), batches))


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
