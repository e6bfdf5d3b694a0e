"""Correlates a whitened cube with model shells, and takes the peaks."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from hishells_tui.detect.arrays import Array, Columns, select, spread
from hishells_tui.detect.rivals import distinct_peaks
from hishells_tui.detect.template import model_waves
from hishells_tui.detect.whiten import Whitened
from hishells_tui.detect.workspace import with_idle_threads

PADDING = 8  # keeps opposite edges from seeing much of each other


class Matched:
    """The whitened cube filtered a second time. Its plain product with a model is then the matched filter's."""

    def __init__(self, white: Whitened) -> None:
        self.shape = white.values.shape
        self._padded = [fft.next_fast_len(n + PADDING, real=True) for n in self.shape]
        self.frequencies = (*map(fft.fftfreq, self._padded[:2]), fft.rfftfreq(self._padded[2]))
        self._waves = fft.rfftn(white.values, self._padded)
        self._waves *= white.filter.on(*self.frequencies)

    def correlate(self, waves: Array | float = 1) -> Array:
        channels, rows, columns = self.shape
        product = fft.ifft(self._waves * waves, axis=0, overwrite_x=True)[:channels]
        product = fft.ifft(product, axis=1, overwrite_x=True)[:, :rows]
        return fft.irfft(product, self._padded[2])[:, :, :columns]


@dataclass(frozen=True)
class Responses:
    best: Array  # at each voxel, in units of that model's spread; zero where there is no gas
    peaks: Columns


def respond(white: Whitened, matched: Matched, sizes: Sequence[tuple[float, float]], least: float) -> Responses:
    """Try a model of each (radius in pixels, expansion velocity in channels), and keep the peaks above `least`."""
    sample = tuple(slice((n - 1) % 3 // 2, None, 3 if n > 48 else 1) for n in matched.shape)
    typical = (white.gas[sample] > min(0.25, white.gas[sample].max() / 2)) & (white.values[sample] != 0)
    best = np.zeros(matched.shape, np.float32)
    model = np.zeros(matched.shape, np.uint8)
    turn = threading.Lock()

    def try_model(index: int) -> None:
        response = matched.correlate(model_waves(*sizes[index], *matched.frequencies))
        response *= 1 / (spread(response[sample][typical]) or np.inf)
        with turn:
            np.copyto(model, index, where=(response > least) & (response > best))
            np.maximum(best, response, out=best)

    with_idle_threads(try_model, range(len(sizes)))
    best *= (white.gas > white.least_gas) & (white.values != 0)

    channel, y, x = places = _local_maxima(best, least)
    radius_px, v_exp_channels = np.array(sizes)[model[places]].T
    peaks = {"channel": channel, "y": y, "x": x, "radius_px": radius_px, "v_exp_channels": v_exp_channels}
    peaks = {name: column.astype(float) for name, column in peaks.items()} | {"response": best[places]}
    return Responses(best, select(peaks, distinct_peaks(peaks)))


def _local_maxima(cube: Array, least: float) -> tuple[Array, ...]:
    places = np.array(np.unravel_index(np.flatnonzero(cube > least), cube.shape))
    height = cube[tuple(places)]
    for step in sorted(np.ndindex(3, 3, 3), key=lambda step: -step.count(1))[1:]:
        neighbours = np.clip(places + np.subtract(step, 1)[:, None], 0, np.subtract(cube.shape, 1)[:, None])
        higher = height >= cube[tuple(neighbours)]
        places, height = places[:, higher], height[higher]
    return tuple(places)
