"""Chooses among scored fits: those within the settings, each shell once, with its flags."""

from collections.abc import Callable

import numpy as np

from hishells_tui.arrays import Array, Shape, box_around
from hishells_tui.cube.grid import Voxels
from hishells_tui.detect.multiscale import MultiscaleSettings
from hishells_tui.shell import CENTRE_AND_SIZE, ShellTable, offsets, size_ratios

# Distances are between centres, in the larger one's radius and expansion velocity.
SAME_SHELL, SAME_SIZE = 1.1, 2.2  # the second is a ratio of radii: a small shell inside a large one is its own
TWIN_OFFSET, TWIN_SIZE = 0.45, 1.4  # within these, two fits measure the same thing
CHANCE_SIGNIFICANCE = 6  # which fits of the model shell reach in any turbulence
OPAQUE_K = 80  # an optical depth of 1 at the usual spin temperature of 125 K


def within_settings(shells: ShellTable, shape: Shape, channel_kms: float, settings: MultiscaleSettings) -> ShellTable:
    """Those that score well enough, and lie in the cube and within the ranges of the settings.

    A fit that ends outside a range by less than its error is put on its end, or half of the shells there would be lost.
    """
    ranges = {
        ("radius_px", "radius_error_px"): (settings.min_radius_px, settings.max_radius_px),
        ("v_exp_channels", "v_exp_error_channels"): (
            settings.min_v_exp_kms / channel_kms,
            settings.max_v_exp_kms / channel_kms,
        ),
    }
    is_wanted = ((shells.centres > -0.5) & (shells.centres < np.subtract(shape, 0.5))).all(1)
    for (size, error), (low, high) in ranges.items():
        allowed = shells[size].astype(float).clip(low * (1 + 1e-9), high * (1 - 1e-9))  # also once it is in other units
        is_wanted &= abs(allowed - shells[size]) <= shells[error]
        shells |= {size: allowed}
    return shells.select(is_wanted & (shells["score"] >= settings.min_score))


def distinct_shells(shells: ShellTable) -> ShellTable:
    """Best first. Of several fits to one shell, the most precise stands for it, with the highest of their scores."""
    radius, is_cap = shells["radius_px"], shells["is_cap"]

    def is_same(best: int, others: Array, distance: Array) -> Array:
        is_sized = abs(np.log(radius[best] / radius[others])) < np.log(SAME_SIZE)
        return (distance < SAME_SHELL) & is_sized & (is_cap[others] == is_cap[best])

    best = unexplained(shells, shells["score"], SAME_SHELL, is_same)
    errors = (shells["centre_error_px"] + shells["radius_error_px"]) / radius
    errors = errors / np.maximum(shells["significance"], CHANCE_SIGNIFICANCE)  # a fit may lock on to half of a wall
    precise = [twins[errors[twins].argmin()] for twins in (twins_of(shells, row) for row in best)]
    return shells.select(np.array(precise, int)) | {"score": shells["score"][best]}


def twins_of(shells: ShellTable, row: int) -> Array:
    """The rows, this one among them, that measure the same thing and score at least half as well."""
    radius, score, sized = shells["radius_px"], shells["score"], shells.only(*CENTRE_AND_SIZE)
    near = np.flatnonzero(abs(shells["x"] - shells["x"][row]) < TWIN_OFFSET * radius[row])
    others, this = sized.select(near), sized.select([row])
    is_twin = (offsets(others, this) < TWIN_OFFSET) & (size_ratios(others, this) < TWIN_SIZE)
    return near[is_twin[:, 0] & (shells["is_cap"][near] == shells["is_cap"][row]) & (score[near] >= score[row] / 2)]


def distinct_peaks(peaks: ShellTable, merit: Array, reach: float) -> Array:
    """The rows that lie within `reach` of no better one, in the larger one's radius and expansion velocity."""
    return unexplained(peaks, merit, reach, lambda best, others, distance: distance < reach)


def unexplained(
    shells: ShellTable, merit: Array, reach: float, explains: Callable[[int, Array, Array], Array]
) -> Array:
    """The rows that are left, best first. `explains` is asked only of those within `reach`."""
    channel, y, x, radius, v_exp = (shells[name] for name in CENTRE_AND_SIZE)
    by_x, widest = np.argsort(x), reach * radius.max(initial=0)
    first, last = np.searchsorted(x[by_x], x - widest), np.searchsorted(x[by_x], x + widest, "right")
    explained, kept = np.zeros(len(x), bool), []
    for best in np.argsort(-merit, kind="stable").tolist():
        if not explained[best]:
            kept.append(best)
            near = by_x[first[best] : last[best]]
            across = np.hypot(x[near] - x[best], y[near] - y[best]) / np.maximum(radius[near], radius[best])
            along = (channel[near] - channel[best]) / np.maximum(v_exp[near], v_exp[best])
            explained[near] |= explains(best, near, np.hypot(across, along))
    return np.array(kept, int)


def flagged(shells: ShellTable, voxels: Voxels) -> ShellTable:
    """With `is_cut`, `near_blanks` and `is_opaque`."""
    centres = shells.centres
    reaches = np.array([shells[name] for name in ("v_exp_channels", "radius_px", "radius_px")]).T
    boxes = (box_around(centre, 1.2 * reach, voxels.shape) for centre, reach in zip(centres, reaches, strict=True))
    return shells | {
        "is_cut": ((centres - reaches < -0.5) | (centres + reaches > np.subtract(voxels.shape, 0.5))).any(1),
        "near_blanks": np.array([np.isnan(voxels[box]).any() for box in boxes]),
        "is_opaque": shells["ambient_k"] > OPAQUE_K,
    }
