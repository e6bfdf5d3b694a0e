"""Labelled 12-channel segments, from which the committee learns."""

import numpy as np
from numpy.random import Generator

from hishells_tui.cube.voxels import Voxels
from hishells_tui.detect.arrays import Columns, select
from hishells_tui.detect.committee import SEGMENT
from hishells_tui.detect.daigle import subtract_mean_spectrum
from hishells_tui.detect.workspace import Workspace
from hishells_tui.learn.labels import offsets

WINDOW_PX = 128  # the paper's test cubes
PER_SHELL = 6
OTHERS = 56  # from each cube: about one for each positive example of a simulated sky


class Segments:
    """The spectra of a cube less their mean, as examples of shells or of other things."""

    def __init__(self, rng: Generator, voxels: Voxels, channel_kms: float, work: Workspace) -> None:
        self._rng, self._residual_k = rng, subtract_mean_spectrum(voxels, WINDOW_PX, work)[0]

    def at(self, shells: Columns) -> Columns:
        """Within half a radius of each shell's centre."""
        shells = select(shells, np.arange(len(shells["x"])).repeat(PER_SHELL))
        area, turn = self._rng.random((2, len(shells["x"])))
        offset = 0.5 * shells["radius_px"] * np.sqrt(area) * np.exp(2j * np.pi * turn)
        return self._examples(shells | {"y": shells["y"] + offset.imag, "x": shells["x"] + offset.real})

    def elsewhere(self, shells: Columns) -> Columns:
        """Outside every shell, and mostly in dips, which are what a network must learn to tell from a cavity."""
        step = max(3, max(self._residual_k.shape[1:]) // 128)
        depth = np.nan_to_num(-self._residual_k[:, ::step, ::step]).clip(0).astype(float)
        chance = (depth + 0.3 * depth.mean() + 1e-9).ravel()
        channel, y, x = np.unravel_index(self._rng.choice(chance.size, OTHERS, p=chance / chance.sum()), depth.shape)
        places = {"channel": channel, "y": step * y, "x": step * x}
        return self._examples(select(places, (offsets(places, shells) > 1).all(1)))

    def _examples(self, places: Columns) -> Columns:
        """Those that lie whole inside the cube and hold no blank."""
        corners = np.rint([places["channel"] + 0.5 - SEGMENT // 2, places["y"], places["x"]]).astype(int).T
        inside = ((corners >= 0) & (np.add(corners, (SEGMENT, 1, 1)) <= self._residual_k.shape)).all(1)
        segments_k = np.array(
            [self._residual_k[c : c + SEGMENT, y, x] for c, y, x in corners[inside].tolist()], np.float32
        )
        examples = {name: places[name][inside] for name in ("channel", "y", "x")}
        examples |= {"segment_k": segments_k.reshape(-1, SEGMENT), "weight": np.ones(inside.sum())}
        return select(examples, np.isfinite(examples["segment_k"]).all(1))
