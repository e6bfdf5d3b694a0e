"""The pixel scores and blobs of the default method: the best response at each voxel, and its patches."""

from functools import reduce

import numpy as np

from hishells_tui.arrays import Array, Table, unhalve
from hishells_tui.cube.grid import Voxels
from hishells_tui.detect.blobs import Patches, find_blobs, gather
from hishells_tui.detect.multiscale import MultiscaleSettings
from hishells_tui.detect.multiscale.pyramid import Level
from hishells_tui.detect.multiscale.selection import flagged
from hishells_tui.detect.workspace import Detection, Stage, Workspace
from hishells_tui.shell import ShellTable, shifted

HALF_SCORE_RESPONSE = 4
CAVITY = 0.7  # a blob within this many radii and expansion velocities of a candidate belongs to it
FEATURELESS = "Nothing in the cube stands out as a cavity. The search needs extended emission above the noise."


def detection(
    candidates: ShellTable, levels: list[Level], voxels: Voxels, settings: MultiscaleSettings, work: Workspace
) -> Detection:
    """The flagged candidates with the blobs of the levels' responses. The pixel scores of its core go to `work`."""
    (channels, height, width), (rows, columns) = voxels.shape, work.core_of(voxels.shape)
    octaves = [(level.number + half, responses) for level in levels for half, responses in level.responses.items()]
    nearest = [
        (_nearest(height, responses.shape[1], octave)[rows], _nearest(width, responses.shape[2], octave)[columns])
        for octave, responses in octaves
    ]

    def patches_of(channel: int) -> tuple[Patches, int]:
        planes = (
            responses[channel].take(x, 1).take(y, 0) for (_, responses), (y, x) in zip(octaves, nearest, strict=True)
        )
        known = np.isfinite(voxels[channel, rows, columns])
        squared = np.square(reduce(np.maximum, planes, np.zeros(known.shape, np.float32)))
        scores = squared / (squared + HALF_SCORE_RESPONSE**2)
        above = known & (scores >= settings.pixel_floor)
        patches = find_blobs(channel, scores, above, above)
        blobs = shifted(patches.blobs, (rows, columns))
        blobs |= {"candidate": _candidates_of(blobs, channel, candidates)}
        return Patches(shifted(patches.pixels, (rows, columns)), blobs), int(np.count_nonzero(known))

    blobs, pixels, searched = gather(work.map("pixel scores", patches_of, range(channels)), work)
    kept = blobs["candidate"] >= 0
    blobs |= {"rejected_by": np.where(kept, "", "ranker").astype(object)}
    stages = [
        Stage("response", pixels, len(kept)),
        Stage("ranker", blobs["pixels"][kept].sum(), kept.sum()),
    ]
    return Detection(
        flagged(candidates, voxels), blobs, stages, searched, None if candidates or pixels else FEATURELESS
    )


def _nearest(length: int, halved_length: int, times: int) -> Array:
    """For each pixel of an axis, the nearest one of that axis halved so many times."""
    centres = unhalve(np.arange(halved_length), length, times)
    return np.searchsorted((centres[1:] + centres[:-1]) / 2, np.arange(length))


def _candidates_of(blobs: Table, channel: int, candidates: ShellTable) -> Array:
    """For each blob the best candidate in whose cavity or cap it lies, or -1."""
    rows = np.full(len(blobs), -1)
    seen_channel = candidates["seen_channel" if "seen_channel" in candidates else "channel"]
    along = (channel - seen_channel) / candidates["v_exp_channels"]
    for row in np.flatnonzero(abs(along) < CAVITY)[::-1]:
        apart_px = np.hypot(blobs["y"] - candidates["y"][row], blobs["x"] - candidates["x"][row])
        rows[np.hypot(apart_px / candidates["radius_px"][row], along[row]) < CAVITY] = row
    return rows
