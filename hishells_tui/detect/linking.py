"""Links the blobs that passed their tests across channels, into candidates."""

import numpy as np

from hishells_tui.detect.arrays import Array, Columns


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
    return np.unique(np.array([root(row) for row in range(len(group))], int), return_inverse=True)[1]
