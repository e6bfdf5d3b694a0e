"""Opens any HI cube, and reads it onto the search grid."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from hishells_tui.cube.artefacts import artefact_channels, named_channels, runs_of
from hishells_tui.cube.binning import ONLY_ZEROS, Binning
from hishells_tui.cube.brightness import read_beam, read_gain
from hishells_tui.cube.celestial import read_projection
from hishells_tui.cube.drift import largest_drift_kms, remove_drift
from hishells_tui.cube.grid import Grid
from hishells_tui.cube.header import Cards
from hishells_tui.cube.layout import EVERYTHING, Box, lay_out, reach
from hishells_tui.cube.limits import OutsideLimits, channels_within, pixels_within
from hishells_tui.cube.options import ReadOptions
from hishells_tui.cube.source import (
    cube_axes,
    errors_naming,
    open_weights,
    read_source,
    stokes_plane,
    weightless_pixels,
)
from hishells_tui.cube.spectral import LIGHT_KMS, read_spectrum
from hishells_tui.cube.storage import find_image
from hishells_tui.cube.voxels import Voxels, allocate
from hishells_tui.errors import UserError

__all__ = ["Cube", "OutsideLimits", "open_cube"]

AS_THE_HEADER_SAYS = ReadOptions()


def open_cube(path: Path | str, options: ReadOptions = AS_THE_HEADER_SAYS) -> "Cube":
    """Read the header, and refuse what cannot be searched with a `UserError` that names the file and the cause."""
    with errors_naming(Path(path)):
        return Cube(Path(path), options)


class Cube:
    grid: Grid

    def __init__(self, path: Path, options: ReadOptions) -> None:
        image = find_image(path)
        cards = Cards(image.header)
        axes, spectral = cube_axes(cards)
        channels, rows, columns = (cards.lengths[axis] for axis in (spectral, axes.latitude, axes.longitude))
        stokes = stokes_plane(cards)
        self.path = path
        self.source = read_source(image, cards, (spectral, axes.latitude, axes.longitude), stokes)
        self.projection = read_projection(cards, axes, options.car)
        self.spectrum = read_spectrum(cards, spectral, options)
        self.beam = read_beam(cards, None if options.beam_arcsec else image.beams_arcsec(channels, stokes), options)
        centre = ((columns - 1) / 2, (rows - 1) / 2)
        gain, is_flux = read_gain(cards, self.beam, 3600**2 * abs(np.linalg.det(self.projection.matrix)), options.unit)
        self.gains = gain / (1 - self.spectrum.radio_kms / LIGHT_KMS) ** (2 * is_flux)
        self.gains[named_channels(cards.history, channels)] = np.nan
        self.step_kms = float(self.spectrum.to_lsr_kms(*self.projection.to_galactic(*centre)))
        self.lsr_kms = self.spectrum.radio_kms + self.step_kms
        whole = lay_out(self.projection, rows, columns, self.lsr_kms, self.beam.arcmin if self.beam else None)
        usable = np.isfinite(whole.samplings[0].cells(self.gains[whole.samplings[0].span]))
        if not usable.any():
            raise UserError("its header says that no channel is usable.")
        ys, xs, outside = pixels_within(whole.grid, options)
        box = (channels_within(whole.grid, usable, options), ys, xs)
        self.layout = whole.part(box)
        self.outside = None if outside is None else outside[ys, xs]
        reached = reach(self.projection, rows, columns, self.lsr_kms[np.isfinite(self.gains)], whole.grid, box)
        self.grid = replace(self.layout.grid, reach=reached)
        self.weights = (
            open_weights(Path(options.weights), self.projection, (rows, columns), options.car)
            if options.weights
            else None
        )
        self.drift_kms = largest_drift_kms(whole.grid, self.spectrum, self.step_kms)
        self.assumptions = tuple(cards.assumptions)

    def describe(self) -> list[tuple[str, str]]:
        return [("file", str(self.path)), *((k, str(v)) for k, v in self.grid.footprint().items())]

    def read(
        self, threads: int = 1, scratch: Path | None = None, progress: Callable[[float], None] = lambda _: None
    ) -> Voxels:
        voxels = allocate(self.grid.shape, scratch)
        self._bin(voxels, EVERYTHING, threads, progress)
        return voxels

    def read_box(self, channels: slice, rows: slice, columns: slice) -> np.ndarray:
        voxels = np.empty(self.grid.part(channels, rows, columns).shape, np.float32)
        self._bin(voxels, (channels, rows, columns), 1, lambda _: None)
        return voxels

    def __getitem__(self, box: Box) -> np.ndarray:
        return self.read_box(*box)

    def _bin(self, voxels: Voxels, box: Box, threads: int, progress: Callable[[float], None]) -> None:
        samplings = self.layout.part(box).samplings
        with errors_naming(self.path):
            Binning(self.source, samplings).run(voxels, threads, progress, verify=box is EVERYTHING)
        for c, gain in enumerate(1 / samplings[0].cells(1 / self.gains[samplings[0].span])):
            if gain != 1:
                voxels[c] = voxels[c] * np.float32(gain)
