"""Labelled peaks, from which the ranker learns."""

import numpy as np
from numpy.random import Generator

from hishells_tui.cube.voxels import Voxels
from hishells_tui.detect.arrays import Array, Columns, concatenate, select
from hishells_tui.detect.pyramid import pyramid
from hishells_tui.detect.search import search
from hishells_tui.detect.settings import MultiscaleSettings
from hishells_tui.detect.workspace import Workspace
from hishells_tui.learn.labels import FOUND, offsets, size_ratios

WELL_PLACED, WELL_SIZED = 0.4, 1.35  # the offset and ratio of radii within which a peak stands for its shell
PLAIN = 6.0  # most peaks are weaker than this significance, and nearly all of those are false
PLAIN_KEPT = 0.25  # so only this share of them is kept, with more weight
KEPT = ("features", "reversed_features", "channel", "y", "x")


class Peaks:
    """The measured peaks of a cube, as examples of shells or of other things."""

    def __init__(self, rng: Generator, voxels: Voxels, channel_kms: float, work: Workspace) -> None:
        settings, self._rng = MultiscaleSettings(), rng
        self._peaks = concatenate(search(pyramid(voxels, channel_kms, settings, work), voxels.shape, settings, work))

    def at(self, shells: Columns) -> Columns:
        """The peaks that stand for these shells, with what each one's fit missed."""
        if not self._peaks or not len(shells["x"]):
            return {}
        wrong_size = np.log(size_ratios(self._peaks, shells)) / np.log(WELL_SIZED) * shells.get("is_sized", True)
        misfit = np.maximum(offsets(self._peaks, shells) / WELL_PLACED, wrong_size)
        rows = misfit.min(1) < 1
        return self._examples(rows, 1) | {
            "misses": _misses(select(self._peaks, rows), select(shells, misfit.argmin(1)[rows]))
        }

    def elsewhere(self, shells: Columns) -> Columns:
        """Peaks that are plainly none of these shells."""
        if not self._peaks:
            return {}
        doubtful = ((offsets(self._peaks, shells) < FOUND) & (size_ratios(self._peaks, shells) < 1.7)).any(1)
        chance = np.where(self._peaks["significance"] > PLAIN, 1, PLAIN_KEPT)
        rows = ~doubtful & (self._rng.random(len(chance)) < chance)
        return self._examples(rows, 1 / chance[rows]) | {"misses": np.zeros((rows.sum(), 5), np.float32)}

    def _examples(self, rows: Array, weight: Array | float) -> Columns:
        return {name: self._peaks[name][rows] for name in KEPT} | {"weight": weight * np.ones(rows.sum())}


def _misses(peaks: Columns, shells: Columns) -> Array:
    """In the order of the doubter's outputs."""
    radius, v_exp = peaks["radius_px"], peaks["v_exp_channels"]
    ellipticity = -np.log(shells.get("axis_ratio", 1)) / 2 * np.exp(2j * shells.get("angle_rad", 0))
    misses = [
        np.log(shells["radius_px"] / radius),
        np.log(shells["v_exp_channels"] / v_exp),
        (shells["channel"] - peaks["channel"]) / v_exp,
        np.hypot(shells["y"] - peaks["y"], shells["x"] - peaks["x"]) / radius,
        abs(ellipticity - peaks["stretch"] - 1j * peaks["shear"]),
    ]
    return np.array(misses, np.float32).T
