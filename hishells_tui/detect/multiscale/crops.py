"""What the convolutional network learns from: crops of simulated skies, and the answers that it should give there."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from hishells_tui.arrays import Array, Table, halve
from hishells_tui.detect.multiscale.maps import Maps, octave_maps
from hishells_tui.detect.multiscale.propose import CAP, CAVITY, GEOMETRY, KINDS, RADII_PX, encoded
from hishells_tui.detect.multiscale.whiten import MatchedFilter, fill_absorbers, find_absorbers, whiten
from hishells_tui.shell import CAP_SPEED, CENTRE_AND_SIZE, ShellTable
from hishells_tui.simulate.shells import TrueShell
from hishells_tui.simulate.skies import Sky

CROP = (48, 40, 40)  # channels and pixels
FINEST_WINDOW_PX = 64  # of a sky's finest octave, which would otherwise be three quarters of all that is kept
LEAST_SIDE_PX = 10  # of an octave that is kept
EITHER_OCTAVE = 1.3  # a shell within this ratio of an octave's radii is neither asked for nor held against it
CAP_GAS = 0.1  # a cap is asked for where the gas has less than this share of its peak
HEAT_WIDTH = 0.27  # σ of the heat about a centre, in radii and expansion velocities
CAP_HEAT_WIDTH = 0.1  # and along velocity about a cap
LEAST_HEAT_WIDTHS = (1.3, 1.15)  # in channels and pixels, so that some cell lies near the peak
IGNORED_REACH = 0.7  # in radii and expansion velocities, about a shell that is not asked for
AT_A_SHELL = 0.75  # the share of the crops that are put about a shell
LARGEST_HOST = 4  # in an octave's greatest radii: crops go into such shells too, whose pockets must not pass for shells
EMPTY_WEIGHT, MOST_SHELLS = 0.7, 6  # an octave is drawn by its number of shells, up to the second, plus the first


def sky_arrays(rng: Generator, sky: Sky) -> dict[str, Array]:
    """The maps of each octave of a sky, with its shells in the pixels of that octave, to be saved as an .npz file."""
    cube, shells = sky.brightness_k, _marks(sky)
    y, x = (rng.integers(max(length - FINEST_WINDOW_PX, 0) + 1) for length in cube.shape[1:])
    window = cube[:, y : y + FINEST_WINDOW_PX, x : x + FINEST_WINDOW_PX].copy()
    octaves = [(window, False, shells | {"y": shells["y"] - y, "x": shells["x"] - x})]
    while min(cube.shape[1:]) >= 2 * LEAST_SIDE_PX:
        shells = shells.halved(cube.shape, 1)
        octaves.append((cube, True, shells))
        cube = halve(cube)

    arrays: dict[str, Array] = {}
    for number, (observed, is_halved, marks) in enumerate(octaves):
        absorbed = find_absorbers(observed)
        filled = fill_absorbers(observed, absorbed)
        if white := whiten(halve(filled) if is_halved else filled):
            maps = octave_maps(observed, absorbed, white, MatchedFilter(white), is_halved)
            columns = [marks[name] for name in (*CENTRE_AND_SIZE, "seen_channel", "is_cap", "score")]
            arrays |= {f"{number}_voxels": maps.voxels, f"{number}_cells": maps.cells}
            arrays[f"{number}_marks"] = np.array(columns, np.float32)
    return arrays


def _marks(sky: Sky) -> ShellTable:
    """Each place where a shell is seen: its centre, or each cap of a fast one. `score` is 0 if it is not asked for."""
    rows = []
    for shell in sky.shells:
        geometry = [getattr(shell, name) for name in CENTRE_AND_SIZE]
        if shell.morphology == "fast":
            caps = shell.channel + CAP_SPEED * shell.v_exp_channels * np.array([-1, 1])
            rows += [[*geometry, cap, True, _is_beyond_the_gas(sky.brightness_k, shell, cap)] for cap in caps]
        else:
            rows.append([*geometry, shell.channel, False, shell.is_visible])
    columns = np.array(rows, float).reshape(-1, len(CENTRE_AND_SIZE) + 3).T
    return ShellTable(dict(zip((*CENTRE_AND_SIZE, "seen_channel", "is_cap", "score"), columns, strict=True)))


def _is_beyond_the_gas(cube: Array, shell: TrueShell, channel: float) -> bool:
    _, rows, columns = shell.box(cube.shape)
    spectrum = np.nan_to_num(cube[:, rows, columns]).mean((1, 2))
    return bool(np.interp(channel, np.arange(len(cube)), spectrum) < CAP_GAS * spectrum.max())


@dataclass(frozen=True)
class Batch:
    """Each array has one row for each crop."""

    voxels: Array  # as in `Maps`
    cells: Array
    heat: Array  # [crop, kind, channel / 2, y / 2, x / 2]: 1 at each shell, and 0 far from any
    weight: Array  # the same shape: 0 where either answer will do
    geometry: Array  # the same with a last axis of GEOMETRY


class CropPool:
    """The octaves of some skies, in memory."""

    def __init__(self, skies: Sequence[Path]) -> None:
        self._octaves: list[tuple[Maps, Table]] = []
        for path in skies:
            with np.load(path) as arrays:
                for number in sorted({name.partition("_")[0] for name in arrays}):
                    maps = Maps(arrays[f"{number}_voxels"], arrays[f"{number}_cells"])
                    self._octaves.append((maps, _for_octave(arrays[f"{number}_marks"], maps, number == "0")))
        weights = np.array([_weight(*octave) for octave in self._octaves])
        self._chances = weights / weights.sum()

    def batch(self, rng: Generator, size: int) -> Batch:
        chosen = rng.choice(len(self._octaves), size, p=self._chances)
        crops = [_crop(rng, *self._octaves[number]) for number in chosen]
        return Batch(*map(np.stack, zip(*crops, strict=True)))


def _weight(maps: Maps, marks: Table) -> float:
    """How often an octave is drawn. Caps are rare, so they count twice; and a small map fills little of a crop."""
    shells = (marks["is_asked"] * (1 + marks["is_cap"])).sum() + min(marks["is_host"].sum(), 1)
    return float((EMPTY_WEIGHT + min(shells, MOST_SHELLS)) * min(1, maps.voxels.shape[2] / CROP[1]))


def _for_octave(marks: Array, maps: Maps, is_finest: bool) -> Table:
    """The marks whose size concerns this octave, and whether it is asked to find each."""
    channel, y, x, radius, v_exp, seen, is_cap, is_visible = marks
    low, high = RADII_PX[not is_finest]
    cell = np.floor((np.array([seen, y, x]).T + 0.5) / 2).astype(int)
    on_map = ((cell >= 0) & (cell < maps.has_data.shape)).all(1)
    on_map[on_map] = maps.has_data[tuple(cell[on_map].T)]
    columns = {"place": np.array([seen, y, x]).T, "radius_px": radius, "v_exp_channels": v_exp, "is_cap": is_cap > 0}
    columns |= {
        "side": np.sign(channel - seen),
        "is_asked": on_map & (is_visible > 0) & (radius > low) & (radius < high),
        "is_host": on_map & (is_visible > 0) & (radius > high * EITHER_OCTAVE),
    }
    return Table(columns).select((radius > low / EITHER_OCTAVE) & (radius < high * LARGEST_HOST))


def _crop(rng: Generator, maps: Maps, marks: Table) -> tuple[Array, ...]:
    """One row of a `Batch`, mirrored and transposed at random."""
    shape, size = np.array(maps.voxels.shape[1:]), np.array(CROP)
    asked = marks["place"][marks["is_asked"] if marks["is_asked"].any() else marks["is_host"]]
    if len(asked) and rng.random() < AT_A_SHELL:
        middle = rng.choice(asked) + rng.uniform(-0.28, 0.28, 3) * size
    else:
        middle = rng.random(3) * shape
    corner = (2 * np.rint((middle - size / 2) / 2).astype(int)).clip(*np.sort([0 * size, shape - size], 0))
    voxels, cells = _window(maps.voxels, corner, size), _window(maps.cells, corner // 2, size // 2)
    place, side = marks["place"] - corner, marks["side"]

    for axis in np.flatnonzero(rng.random(3) < 0.5).tolist():
        voxels, cells = np.flip(voxels, 1 + axis), np.flip(cells, 1 + axis)
        place[:, axis] = size[axis] - 1 - place[:, axis]
        side = side if axis else -side
    if rng.random() < 0.5:
        voxels, cells, place = voxels.swapaxes(2, 3), cells.swapaxes(2, 3), place[:, [0, 2, 1]]
    return voxels, cells, *_targets(marks | {"place": place, "side": side}, Maps(voxels, cells).has_data)


def _window(maps: Array, corner: Array, size: Array) -> Array:
    """Zero beyond the maps."""
    start, stop = np.maximum(corner, 0), np.minimum(corner + size, maps.shape[1:])
    window = np.zeros((len(maps), *size), maps.dtype)
    window[:, *map(slice, start - corner, stop - corner)] = maps[:, *map(slice, start, stop)]
    return window


def _targets(marks: Table, has_data: Array) -> tuple[Array, Array, Array]:
    """The `heat`, `weight` and `geometry` of a `Batch`, for one crop."""
    heat = np.zeros((len(KINDS), *has_data.shape), np.float32)
    is_ignored, geometry = np.zeros(heat.shape, bool), np.zeros((*heat.shape, len(GEOMETRY)), np.float32)
    is_near = (abs(marks["place"] - np.divide(CROP, 2)) < np.divide(CROP, 2) + RADII_PX[1][1]).all(1)
    middles = np.ix_(*(2 * np.arange(length, dtype=np.float32) + 0.5 for length in has_data.shape))
    for mark in marks.select(is_near & (marks["radius_px"] < RADII_PX[1][1] * EITHER_OCTAVE)).rows():
        kind, radius, v_exp = CAP if mark["is_cap"] else CAVITY, mark["radius_px"], mark["v_exp_channels"]
        dv, dy, dx = (centre - middle for centre, middle in zip(mark["place"], middles, strict=True))
        along = max((CAP_HEAT_WIDTH if mark["is_cap"] else HEAT_WIDTH) * v_exp, LEAST_HEAT_WIDTHS[0])
        across = max(HEAT_WIDTH * radius, LEAST_HEAT_WIDTHS[1])
        squared = (dv / along) ** 2 + (dy**2 + dx**2) / across**2
        if not mark["is_asked"]:
            is_ignored[kind] |= squared < (IGNORED_REACH / HEAT_WIDTH) ** 2
            continue
        own = np.exp(-0.5 * squared)
        own /= max(own.max(), 0.5)  # the nearest cell gets 1
        cells = np.nonzero(own > np.maximum(heat[kind], 0.01))
        offsets = [np.broadcast_to(offset, own.shape)[cells] for offset in (dv, dy, dx)]
        heat[kind][cells], geometry[kind][cells] = own[cells], encoded(kind, offsets, radius, v_exp, mark["side"])
    return heat, (has_data & (~is_ignored | (heat > 0.1))).astype(np.float32), geometry
