"""Compares what a detector found with shells that are known to be there."""

from collections.abc import Sequence
from dataclasses import astuple, fields

import numpy as np

from hishells_tui.detect.arrays import Array, Columns
from hishells_tui.learn.shells import Shell

FOUND = 0.6  # a candidate finds a shell within this many radii of its centre and expansion velocities of its velocity


def as_columns(shells: Sequence[Shell]) -> Columns:
    table = np.array([astuple(shell) for shell in shells], float).reshape(-1, len(fields(Shell)))
    return {field.name: column for field, column in zip(fields(Shell), table.T, strict=True)}


def offsets(found: Columns, truth: Columns) -> Array:
    """[found, true]: how far apart, in the true shell's radii or expansion velocities, whichever is more."""
    across = np.hypot(found["y"][:, None] - truth["y"], found["x"][:, None] - truth["x"]) / truth["radius_px"]
    return np.maximum(across, abs(found["channel"][:, None] - truth["channel"]) / truth["v_exp_channels"])


def size_ratios(found: Columns, truth: Columns) -> Array:
    """[found, true]: the larger radius over the smaller."""
    return np.exp(abs(np.log(found["radius_px"][:, None] / truth["radius_px"])))


def finders(candidates: Columns, truth: Columns) -> Array:
    """For each true shell the row of the best candidate that finds it, or -1. No candidate finds two."""
    rows = np.full(len(truth["x"]), -1)
    if candidates:
        near = (offsets(candidates, truth) < FOUND) & (size_ratios(candidates, truth) < 2)
        for row in sorted(np.flatnonzero(near.any(1)), key=lambda row: -candidates["score"][row]):
            rows[np.flatnonzero(near[row] & (rows < 0))[:1]] = row
    return rows


def scores_of(candidates: Columns, truth: Columns) -> Array:
    """The score with which each true shell came back, or NaN."""
    return np.append(candidates.get("score", []), np.nan)[finders(candidates, truth)]
