"""Finds the channels that hold artefacts and not the sky, from the data alone.

A channel is suspect if it is much rougher than those around it. Emission and absorption can be too, so it is kept if
it looks like the sky in two of three ways: its structure grows with scale, it departs from the quiet channels
in one direction only, and a neighbouring channel shares it. A rough run of channels that starts and ends abruptly is
never the sky.
"""

import math
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hishells_tui.cube.voxels import Voxels

SAMPLES = 32  # places along each side of the map
NEAR, FAR = 2, 8  # pixels: noise is as different at the first distance as at the second, and the sky is not
LOUD = 3.0  # times the roughness of the channels around
WINDOWS = (7, 41)  # channels: for a spike within bright emission, and for runs such as the CGPS's first nine
COOLEST_SYSTEM_K = 10.0  # emission adds to a receiver's noise
BRIGHTEST_K = 150.0
SHELF_CHANNELS = (4, 20)  # fewer may be a cold cloud
COARSE_CLIFF = 5.0  # in wide channels a line's own edge is steep
FADING = 1.3  # from one channel to the next, in the wing of a line


def artefact_channels(voxels: Voxels, file_channel: float) -> np.ndarray:
    """Which channels of the grid to blank. `file_channel` is the width of the file's channels in the grid's."""
    count, rows, columns = voxels.shape
    bad = np.zeros(count, bool)
    if min(rows, columns) < 2 * FAR:
        return bad
    stride = max(1.0, file_channel)  # interpolated channels say nothing new
    picked = np.arange(0, count - 0.5, stride).round().astype(int)

    def sample(dy: int, dx: int) -> np.ndarray:
        y, x = (slice(d, n - FAR + d, math.ceil((n - FAR) / SAMPLES)) for d, n in ((dy, rows), (dx, columns)))
        return voxels[:, y, x][picked].reshape(len(picked), -1)

    values = sample(0, 0)
    near, far = (np.hstack([sample(0, lag) - values, sample(lag, 0) - values]) for lag in (NEAR, FAR))
    filled = (np.isfinite(near) & np.isfinite(far)).sum(1) >= 50
    if filled.sum() >= WINDOWS[0]:
        for channel in picked[filled][_judge(values[filled], near[filled], far[filled], is_coarse=stride > 1.8)]:
            bad |= np.abs(np.arange(count) - channel) < (stride + 0.5 if stride > 1 else 1)
    return bad


def _judge(values: np.ndarray, near: np.ndarray, far: np.ndarray, is_coarse: bool) -> np.ndarray:
    """From [channel, place] samples, and their differences over the two distances."""
    roughness = np.stack([_quantile(np.abs(near), 0.9), _quantile(np.abs(far), 0.9)])
    if not (np.median(roughness, 1) > 0).all():
        return np.zeros(len(values), bool)  # a model with no noise
    bad = np.nanmax(values, 1) == np.nanmin(values, 1)
    loudness = np.max([roughness / _running_median(roughness, width) for width in WINDOWS], (0, 1))
    quiet = np.flatnonzero((loudness < LOUD) & ~bad)
    if not quiet.size:
        return bad
    for channel in np.flatnonzero(loudness >= LOUD):
        after = np.searchsorted(quiet, channel)
        excess = values[channel] - values[quiet[max(0, after - 1) : after + 1]].mean(0)
        low, middle, high = (_quantile(excess[None], share)[0] for share in (0.05, 0.5, 0.95))
        one_sided = min(-low, high) < 0.3 * max(-low, high)
        grows = np.nanmean(far[channel] ** 2) > 1.5 * np.nanmean(near[channel] ** 2)
        others = [other for other in (channel - 1, channel + 1) if 0 <= other < len(values)]
        shared = any(_correlation(far[channel], far[other]) > 0.4 for other in others)
        warmed = one_sided and loudness[channel] < 1 + min(middle, BRIGHTEST_K) / COOLEST_SYSTEM_K
        # A wide channel may hold the whole of a line, which then need not show in its neighbours.
        bad[channel] = not warmed and sum(map(bool, (one_sided, grows, shared or (is_coarse and grows)))) < 2
    return bad | _shelves(roughness[1], COARSE_CLIFF if is_coarse else LOUD)


def _shelves(roughness: np.ndarray, cliff: float) -> np.ndarray:
    """Runs of rough channels with a cliff or the band's edge at each end, where a line would fade."""
    count, (shortest, longest) = len(roughness), SHELF_CHANNELS

    def ends(series: np.ndarray) -> np.ndarray:
        last, foot, beyond = series[:-2], series[1:-1], series[2:]
        return np.append(1 + np.flatnonzero((last > cliff / 2 * foot) & (foot < FADING * beyond)), count)

    shelves = np.zeros(count, bool)
    for start, stop in product(count - ends(roughness[::-1]), ends(roughness)):
        if shortest <= stop - start <= min(longest, count / 3):
            low, level = np.quantile(roughness[start:stop], [0.25, 0.5])
            feet = [roughness[foot] for foot in (start - 1, stop) if 0 <= foot < count]
            rim = min(roughness[start], roughness[stop - 1])  # it may be binned from one bad channel and one good
            shelves[start:stop] |= rim > 0.4 * level and low > cliff * max(feet) > 0
    return shelves


def _quantile(values: np.ndarray, share: float) -> np.ndarray:
    """Of each row's values that are not NaN; many times quicker than `np.nanquantile`."""
    index = (share * (np.isfinite(values).sum(1) - 1)).astype(int)
    return np.sort(values, 1)[np.arange(len(values)), index]


def _running_median(values: np.ndarray, width: int) -> np.ndarray:
    """Along the rows. Near an end the window stays whole, and where the median is zero it gives infinity."""
    width = min(width, values.shape[1])
    medians = np.median(sliding_window_view(values, width, 1), 2)
    return np.pad(np.where(medians > 0, medians, np.inf), ((0, 0), ((width - 1) // 2, width // 2)), "edge")


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    first, second = np.nan_to_num([first, second]).astype(float)
    return float(first @ second) / (math.sqrt((first @ first) * (second @ second)) or 1)
