"""Channels that hold artefacts and not the sky: those that a header names, and those that the data give away."""

import re

import numpy as np

from hishells_tui.cube.voxels import Voxels

RUN = r"\d{1,7}(?:\s*(?:-|to|through)\s*\d{1,7})?"
NAMED = re.compile(
    rf"\bchannels?\s+({RUN}(?:(?:\s*,\s*(?:and\s+)?|\s+and\s+|\s*&\s*){RUN})*)\s+(?:are|is)\s+"
    r"(?:contaminated|corrupt|blank|bad\b|unusable|arti?e?facts)",
    re.IGNORECASE,
)


def named_channels(history: str, count: int) -> np.ndarray:
    """Which channels a sentence such as the CGPS's "Channels 1-18 and 272 are contaminated" names."""
    named = np.zeros(count, bool)
    for run in re.findall(RUN, ",".join(NAMED.findall(history)), re.IGNORECASE):
        ends = [int(end) for end in re.findall(r"\d+", run)]
        if max(ends) > count:
            return np.zeros(count, bool)  # written of a larger cube, from which this one was cut
        named[max(0, ends[0] - 1) : ends[-1]] = True
    return named


def runs_of(chosen: np.ndarray) -> list[tuple[int, int]]:
    """The first and last index of each run of True."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).tolist()
    return [(first, stop - 1) for first, stop in zip(edges[::2], edges[1::2], strict=True)]


def artefact_channels(voxels: Voxels, file_channel: float) -> np.ndarray:
    return np.zeros(voxels.shape[0], bool)
