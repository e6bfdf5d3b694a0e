"""Links the blobs that passed their tests across channels, into candidates."""

import numpy as np

from hishells_tui.cube.voxels import Voxels
from hishells_tui.detect.arrays import Array, Columns, box_around, concatenate, select
from hishells_tui.detect.committee import SEGMENT

BLOB_IN_RADII = 0.75  # how far out a shell's spectra still look like its centre's, on simulated shells
HALF_SCORE_PX = 300  # a candidate whose blobs hold this many pixels scores a half


def link_channels(blobs: Columns, reach_channels: int) -> Array:
    """The candidate of each blob, given in order of channel. Two are linked if each holds the other's centre."""
    group, radius = np.arange(len(blobs["x"])), np.sqrt(blobs["pixels"] / np.pi)

    def root(row: int) -> int:
        while group[row] != row:
            row = group[row]
        return row

    for row, first in enumerate(np.searchsorted(blobs["channel"], blobs["channel"] - reach_channels)):
        apart = np.hypot(blobs["y"][first:row] - blobs["y"][row], blobs["x"][first:row] - blobs["x"][row])
        for other in first + np.flatnonzero(apart < (radius[first:row] + radius[row]) / 2):
            group[root(other)] = root(row)
    return np.unique([root(row) for row in range(len(group))], return_inverse=True)[1]


def describe_candidates(blobs: Columns, candidate: Array, voxels: Voxels) -> Columns:
    groups = np.split(np.argsort(candidate, kind="stable"), np.cumsum(np.bincount(candidate))[:-1])
    return concatenate(_describe(select(blobs, rows), voxels) for rows in groups if len(rows))


def _describe(blobs: Columns, voxels: Voxels) -> Columns:
    weights = blobs["pixels"] * blobs["score"]
    channel, y, x = (np.average(blobs[name], weights=weights) for name in ("channel", "y", "x"))
    channel -= 0.5  # a segment has an even length, so its middle lies below the channel that it is filed under
    radius = np.sqrt(blobs["pixels"].max() / np.pi) / BLOB_IN_RADII
    values = {"channel": channel, "y": y, "x": x, "radius_px": radius}
    values |= {"v_exp_channels": _half_separation(voxels, channel, y, x, radius)}
    values |= {"score": (total := (weights / np.sqrt(blobs["eccentricity"])).sum()) / (total + HALF_SCORE_PX)}
    return {name: np.array([value]) for name, value in values.items()}


def _half_separation(voxels: Voxels, channel: float, y: float, x: float, radius_px: float) -> float:
    """Of the two peaks in the spectrum of the centre, less that of the field around it."""

    def spectrum(reach_px: float) -> Array:
        part = voxels[box_around((channel, y, x), (0.75 * SEGMENT, reach_px, reach_px), voxels.shape)]
        return np.nansum(part, (1, 2)) / np.maximum(np.isfinite(part).sum((1, 2)), 1)

    excess = spectrum(radius_px / 2) - spectrum(2 * radius_px)
    middle = int(channel) + 1 - max(0, int(np.ceil(channel - 0.75 * SEGMENT)))
    return float(middle + excess[middle:].argmax() - excess[:middle].argmax()) / 2
