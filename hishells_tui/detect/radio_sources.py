"""Tells a shell from what a radio source, such as a remnant or an HII region, leaves in a cube.

Its continuum may be left in every channel, as a ring. Its shadow lies on all the gas in front of it, so the outline
stays put through a wide range of velocities. The outline of a shell in the Milky Way shrinks towards its caps, or ends
with the line of its own gas.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from hishells_tui.arrays import Array, box_around
from hishells_tui.cube.grid import Voxels
from hishells_tui.shell import FAST_CHANNELS, Shell, ShellTable

CONTINUUM_REJECTION = "continuum"  # `rejected_by` of the blobs of a candidate that is a ring of continuum
SAMPLES_PER_RADIUS = 8  # of a larger shell only every second, third... pixel is read
OWN_V_EXP = 0.6  # a shell's own channels lie within so many expansion velocities of its centre

# Rings of continuum

INSIDE, WALL = 0.6, (0.8, 1.25)  # in radii
BEYOND_V_EXP = 1.2  # channels beyond so many expansion velocities hold nothing of the shell
LEAST_CHANNELS = 24  # of those that a ring must last through: a true hole may last through a narrower band
LASTING = 0.4  # the share of its contrast that a ring of continuum keeps where there is least gas
OWN_SIGMA = 3.0  # a shell on top of such a ring adds this much to it, in the scatter of the other channels
OWN_SHARE = 0.25  # and at least this share of the ring's own contrast
CAP_SIGMA = 5.0  # the height of a fast shell's cap, in the scatter of the channels with least gas


def is_continuum(voxels: Voxels, shells: ShellTable) -> Array:
    """Tell which rings are in the rest of the band too, and no stronger at the shell's own velocities.

    Parameters
    ----------
    voxels
        [channel, y, x] in kelvin, through the whole band.
    shells
        In its pixels and channels.

    Returns
    -------
    Array
        [shell]: true for a ring of continuum.
    """
    return np.array([_is_continuum(voxels, shell) for shell in shells.each()], bool)


def _is_continuum(voxels: Voxels, shell: Shell) -> bool:
    wall_k, inside_k = _spectra_k(voxels, shell)
    contrast_k = wall_k - inside_k
    apart = np.where(np.isfinite(contrast_k), np.abs(np.arange(len(wall_k)) - shell.channel), np.nan)
    own = np.flatnonzero(apart <= OWN_V_EXP * shell.v_exp_channels)
    others = np.flatnonzero(apart > BEYOND_V_EXP * shell.v_exp_channels)
    if not own.size or others.size < LEAST_CHANNELS:
        return False
    faint = others[np.argsort((wall_k + inside_k)[others])[: len(others) // 4]]  # the quarter with least gas
    own_k, (low_k, ring_k) = contrast_k[own].mean(), np.quantile(contrast_k[faint], [0.25, 0.5])
    lasts = low_k > LASTING * abs(own_k)
    adds_a_cavity = own_k - ring_k > max(OWN_SIGMA * contrast_k[others].std(), OWN_SHARE * ring_k)
    # A fast shell may show nothing but a cap, which outshines the gas around it.
    least_cap_k = np.maximum(CAP_SIGMA * contrast_k[faint].std(), wall_k - np.median(wall_k[faint]))
    adds_a_cap = (ring_k - contrast_k > least_cap_k)[apart <= BEYOND_V_EXP * shell.v_exp_channels].any()
    return bool(lasts and not adds_a_cavity and not (adds_a_cap and shell.v_exp_channels > FAST_CHANNELS))


def _spectra_k(voxels: Voxels, shell: Shell) -> Array:
    """The mean spectra of the wall and of the inside, through the whole band. NaN where one is blank."""
    reach, step = WALL[1] * shell.semi_major_px, max(1, int(shell.radius_px / SAMPLES_PER_RADIUS))
    rows, columns = box_around((shell.y, shell.x), (reach, reach), voxels.shape[1:])
    y, x = (np.arange(side.start, side.stop, step) for side in (rows, columns))
    distance = np.hypot(*shell.along_axes(y[:, None] - shell.y, x - shell.x)).ravel()
    regions = np.array([(WALL[0] < distance) & (distance < WALL[1]), distance < INSIDE], np.float32).T
    spectra = voxels[:, rows.start : rows.stop : step, columns.start : columns.stop : step]
    spectra = spectra.reshape(len(spectra), len(distance))
    counts = np.isfinite(spectra) @ regions
    return (np.nan_to_num(spectra) @ regions / np.where(counts > 0, counts, np.nan)).T


# Holes in galaxies

OWN_LINE_V_EXP, WHOLE_LINE = 1.5, 0.8  # a galaxy has this share of a spectrum within so many of a hole's half-extents


def without_holes_as_absorbers(voxels: Voxels, shells: ShellTable) -> ShellTable:
    """Clear `near_absorber` for a stalled hole in the only line of its spectrum, which is dark for lack of gas."""
    if not shells:
        return shells
    is_near = shells["near_absorber"].copy()
    rows = np.flatnonzero(is_near & (shells["morphology"] == "stalled"))
    for row, hole in zip(rows, shells.select(rows).each(), strict=True):
        wall_k = np.nan_to_num(_spectra_k(voxels, hole)[0])
        is_own = abs(np.arange(len(wall_k)) - hole.channel) < OWN_LINE_V_EXP * hole.v_exp_channels
        is_near[row] = wall_k[is_own].sum() < WHOLE_LINE * wall_k.sum()
    return shells | {"near_absorber": is_near}


# Shadows

REACH_RADII = 1.35  # outlines are compared within this
REACH_PX = 4  # the maps reach so much further, which leaves room to smooth them
FASTEST_CHANNELS = 6  # 10 km/s. A fit counts as no faster, since one to a shadow stretches to hold all of it
GAP_V_EXP, LEAST_GAP_CHANNELS = 1.6, 8  # the other maps begin so far to each side of the shell's own
OTHER_CHANNELS, OTHER_MAPS = 4, 3  # the channels in each of those maps, and the maps to each side
EDGE_BLUR = (0.7, 1.8)  # outlines are what lies between these two smoothings, in samples
CLIPPED_ABOVE = 0.8  # the quantile at which outlines are cut, so that a compact source does not stand for a whole shell
ALIKE = 0.5  # a correlation of outlines that turbulence seldom reaches between such distant channels
SAME_OFFSET, SAME_SIZE = 0.5, 2.5  # a fit within so many radii of a shadow, and this ratio of its size, rests on it


def is_absorption(voxels: Voxels, fits: ShellTable) -> Array:
    """Tell which fits have an outline that far channels show too, or rest on such a fit that scores better.

    Parameters
    ----------
    voxels
        [channel, y, x] in kelvin.
    fits
        In its pixels and channels, each with a `score`.

    Returns
    -------
    Array
        [fit]: true for a shadow.
    """
    is_shadow = np.array([_has_lasting_outline(voxels, shell) for shell in fits.each()], bool)
    places, radius, v_exp = fits.centres[:, 1:], fits["radius_px"], fits["v_exp_channels"]
    rests_on_one, tree = is_shadow.copy(), KDTree(places)
    for row in np.flatnonzero(is_shadow):
        near = np.array(tree.query_ball_point(places[row], SAME_OFFSET * SAME_SIZE * radius[row]), int)
        is_centred = np.hypot(*(places[near] - places[row]).T) < SAME_OFFSET * np.maximum(radius[near], radius[row])
        is_sized = abs(np.log(radius[near] / radius[row])) < np.log(SAME_SIZE)
        overlaps = abs(fits["channel"][near] - fits["channel"][row]) < v_exp[near] + v_exp[row]
        rests_on_one[near] |= is_centred & is_sized & overlaps & (fits["score"][near] <= fits["score"][row])
    return rests_on_one


def _has_lasting_outline(voxels: Voxels, shell: Shell) -> bool:
    reach, step = REACH_RADII * shell.semi_major_px + REACH_PX, max(1, int(shell.radius_px / SAMPLES_PER_RADIUS))
    box = box_around((shell.y, shell.x), (reach, reach), voxels.shape[1:])
    rows, columns = (slice(side.start, side.stop, step) for side in box)
    y, x = np.ogrid[rows, columns]
    near = np.hypot(*shell.along_axes(y - shell.y, x - shell.x)) < REACH_RADII

    v_exp = min(shell.v_exp_channels, FASTEST_CHANNELS)
    offsets = max(GAP_V_EXP * v_exp, LEAST_GAP_CHANNELS) + OTHER_CHANNELS * (np.arange(OTHER_MAPS) + 0.5)
    middles = shell.channel + np.array([0, *-offsets, *offsets])
    halves = np.array([OWN_V_EXP * v_exp, *[OTHER_CHANNELS / 2] * 2 * OTHER_MAPS])
    first, last = np.rint(middles - halves)[:, None], np.rint(middles + halves)[:, None]
    band = range(voxels.shape[0])[max(0, int(first.min())) : max(0, int(last.max()) + 1)]
    is_in_map = ((first <= band) & (band <= last)).astype(np.float32)  # [map, channel]
    own, *others = _outlines(voxels[band.start : band.stop, rows, columns], is_in_map, near)
    return bool((others @ own > ALIKE).any())


def _outlines(channels: Array, is_in_map: Array, near: Array) -> Array:
    """[map, place]: the edges in means of some channels, at the places marked, as unit vectors or as zeros."""
    if not near.any():
        return np.zeros((len(is_in_map), 0))
    known = np.isfinite(channels)
    counts, totals = (np.tensordot(is_in_map, values, 1) for values in (known, np.where(known, channels, 0)))
    means, seen = totals / counts.clip(1).astype(float), counts > 0
    gas = np.where(seen, means, means.sum((1, 2), keepdims=True) / seen.sum((1, 2), keepdims=True).clip(1))
    fine, coarse = (ndimage.gaussian_filter(gas, sigma, mode="nearest", axes=(1, 2)) for sigma in EDGE_BLUR)
    edges = (fine - coarse)[:, near] * seen[:, near].any(1, keepdims=True)
    most = np.sort(abs(edges))[:, int(CLIPPED_ABOVE * edges.shape[1]), None]
    edges = edges.clip(-most, most)
    return edges / np.linalg.norm(edges, axis=1, keepdims=True).clip(1e-30)
