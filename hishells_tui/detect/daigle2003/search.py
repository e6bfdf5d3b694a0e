"""Takes a cube through the method of Daigle et al. (2003). `detect` is the outline, and its steps follow it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.special import expit

from hishells_tui.arrays import Array, Table, box_around, is_in_box, renumbered
from hishells_tui.cube.grid import Grid, Voxels
from hishells_tui.detect.blobs import Patches, count_blobs, find_blobs, gather
from hishells_tui.detect.daigle2003 import DaigleSettings
from hishells_tui.detect.model import Model, feature_columns
from hishells_tui.detect.workspace import Detection, Stage, Workspace
from hishells_tui.physics.rotation import paper_distance_kpc
from hishells_tui.shell import ShellTable

SLAB_VOXELS, MOST_SLAB_CHANNELS = 2**21, 8  # scored by one task


def detect(
    voxels: Voxels, grid: Grid, committee: Committee, score: CandidateScore, settings: DaigleSettings, work: Workspace
) -> Detection:
    """Find expanding shells as in Daigle et al. (2003), sections 4 and 5.

    Parameters
    ----------
    voxels, grid
        [channel, y, x] in kelvin, and its coordinates.
    committee, score
        The two parts of the model: one scores spectra, and the other candidates.
    settings, work
        The user's settings; and the threads, scratch space and store of pixel scores.

    Returns
    -------
    Detection
        The candidates and blobs in pixels and channels, and what each test leaves, as in the paper's Table 2.
    """
    channels, rows, columns = voxels.shape
    if channels < SEGMENT or rows * columns < 2 * settings.min_blob_px:
        return Detection.too_small(voxels.shape, f"{SEGMENT} channels and {2 * settings.min_blob_px} pixels")
    residual_k, searched = subtract_mean_spectrum(voxels, settings.mean_window_deg * 60 / grid.pixel_arcmin, work)
    blobs, above_threshold = _tested_blobs(residual_k, grid, committee, settings, work)
    candidates, blobs = _linked(blobs, voxels, score, settings)

    stages, left = [above_threshold], is_in_box(work.core_of(voxels.shape), (blobs["y"], blobs["x"]))
    for test in ("spectra", *SHAPE_TESTS, "score"):
        left &= blobs["rejected_by"] != test
        stages.append(Stage(test, blobs["pixels"][left].sum(), left.sum()))
    return Detection(candidates, blobs, stages, searched)


def _tested_blobs(
    residual_k: Voxels, grid: Grid, committee: Committee, settings: DaigleSettings, work: Workspace
) -> tuple[Table, Stage]:
    """The blobs of every channel, each with the test that it failed. Hands the pixel scores to `work`."""
    (channels, rows, columns), limits = residual_k.shape, committee.limits(settings.positives_kept)
    core = work.core_of(residual_k.shape)

    def search_channel(channel: int, segments_k: Array) -> tuple[Patches, int]:
        spectra = segments_k.reshape(SEGMENT, -1)
        scores = committee.score(spectra, settings.threshold).reshape(rows, columns)
        above = scores >= settings.threshold
        kept = above.copy()
        kept[above] = within(extremes(spectra.take(np.flatnonzero(above), 1)), limits)
        patches = find_blobs(channel, scores, above, kept)
        rejected_by = judge_shapes(patches.blobs, segments_k[SEGMENT // 2], grid, settings)
        return Patches(patches.pixels, patches.blobs | {"rejected_by": rejected_by}), count_blobs(above, core)

    def search_slab(starts: range) -> list[tuple[Patches, int]]:
        slab = residual_k[starts.start : starts.stop + SEGMENT - 1]
        return [search_channel(start + SEGMENT // 2, slab[i : i + SEGMENT]) for i, start in enumerate(starts)]

    slabs = work.map("scoring", search_slab, _slabs(channels - SEGMENT + 1, rows * columns))
    blobs, pixels_above, blobs_above = gather(chain.from_iterable(slabs), work)
    return blobs, Stage("threshold", pixels_above, blobs_above)


def _linked(blobs: Table, voxels: Voxels, score: CandidateScore, settings: DaigleSettings) -> tuple[ShellTable, Table]:
    """The candidates, and the blobs with the candidate of each."""
    passed = blobs["rejected_by"] == ""
    groups = link_channels(blobs.select(passed), settings.link_channels)
    candidates = describe_candidates(blobs.select(passed), groups, voxels)
    candidates |= {"score": score(candidates)}
    kept = candidates["score"] >= settings.min_score
    candidate = np.full(len(passed), -1)
    candidate[passed] = renumbered(kept)[groups]
    rejected_by = np.where(passed & (candidate < 0), "score", blobs["rejected_by"])
    return candidates.select(kept), blobs | {"candidate": candidate, "rejected_by": rejected_by}


def _slabs(channels: int, pixels: int) -> list[range]:
    step = int(np.clip(SLAB_VOXELS // pixels, 1, MOST_SLAB_CHANNELS))
    return [range(first, min(first + step, channels)) for first in range(0, channels, step)]


def subtract_mean_spectrum(voxels: Voxels, window_px: float, work: Workspace) -> tuple[Voxels, int]:
    """Take from each spectrum the mean of those around it.

    Parameters
    ----------
    voxels
        [channel, y, x] in kelvin.
    window_px
        The side of the square over which the mean is taken.
    work
        It holds the result, and says which part is the core.

    Returns
    -------
    residual_k, searched
        [channel, y, x] in kelvin, and how many voxels of the core are not blank.
    """
    residual_k, side = work.allocate(voxels.shape), 2 * int(window_px / 2) + 1

    def subtract(channels: range) -> int:
        slab = voxels[channels.start : channels.stop]
        known = np.isfinite(slab)
        weights = known[:1] if (known == known[0]).all() else known
        total, count = (
            ndimage.uniform_filter(a, side, np.float32, "constant", axes=(1, 2))
            for a in (np.where(known, slab, 0), weights)
        )
        residual_k[channels.start : channels.stop] = slab - total / np.maximum(count, 1e-9)
        return int(np.count_nonzero(known[:, *work.core_of(voxels.shape)]))

    return residual_k, sum(
        work.map("mean spectrum", subtract, _slabs(voxels.shape[0], voxels.shape[1] * voxels.shape[2]))
    )


# Section 4, the dynamical detection: four networks, and limits on a spectrum's extremes

SEGMENT = 12  # channels
LAYERS = ((SEGMENT, 17), (17, 2), (2, 1))
WEIGHTS = sum((inputs + 1) * outputs for inputs, outputs in LAYERS)  # 260
INPUT_SCALE_K = 20  # about the spread of the Galactic plane's residuals, so that inputs are of order one
BRIGHTNESSES, POSITION = [0, 2], [1]  # rows of `extremes`
CHUNK = 8192  # spectra scored at once, so that the hidden layer stays in the cache


def layers_of(weights: Array) -> list[tuple[Array, Array]]:
    """Split one network's weights into its layers.

    Parameters
    ----------
    weights
        [WEIGHTS].

    Returns
    -------
    list
        For each of LAYERS, its matrix[output, input] and its bias[output, 1].
    """
    layers, first = [], 0
    for inputs, outputs in LAYERS:
        block = weights[first : first + outputs * (inputs + 1)].reshape(outputs, inputs + 1)
        layers.append((block[:, :-1], block[:, -1:]))
        first += block.size
    return layers


def activations(weights: Array, segments_k: Array) -> list[Array]:
    """Run one network. All its units are tanh.

    Parameters
    ----------
    weights, segments_k
        [WEIGHTS], and [SEGMENT, spectrum] in kelvin less the mean spectrum.

    Returns
    -------
    list
        For each of LAYERS, its output[unit, spectrum].
    """
    outputs = [segments_k]
    for depth, (matrix, bias) in enumerate(layers_of(weights)):
        total = (matrix if depth else matrix / INPUT_SCALE_K) @ outputs[-1]
        total += bias
        outputs.append(np.tanh(total, out=total))
    return outputs[1:]


def output(weights: Array, segments_k: Array) -> Array:
    """Score segments with one network.

    Parameters
    ----------
    weights, segments_k
        As for `activations`.

    Returns
    -------
    Array
        [spectrum], from 0 to 1.
    """
    return (activations(weights, segments_k)[-1][0] + 1) / 2


def extremes(segments_k: Array) -> Array:
    """Find the extremes on which the paper sets limits.

    Parameters
    ----------
    segments_k
        [SEGMENT, spectrum] in kelvin.

    Returns
    -------
    Array
        [3, spectrum]: the minimum in kelvin, its channel, and the maximum in kelvin.
    """
    return np.array([segments_k.min(0), segments_k.argmin(0), segments_k.max(0)], np.float32)


@dataclass(frozen=True)
class Committee:
    networks: Array  # [member, weight]
    positive_extremes: Array  # of the examples of shells that it learned from

    def score(self, segments_k: Array, floor: float = 0) -> Array:
        """Score segments with the mean output of the members.

        Parameters
        ----------
        segments_k
            [SEGMENT, spectrum] in kelvin less the mean spectrum.
        floor
            A score below this may be given as 0, which saves running most members on most spectra.

        Returns
        -------
        Array
            [spectrum], from 0 to 1. It is NaN or 0 for a segment with a blank.
        """
        scores = np.zeros(segments_k.shape[1], np.float32)
        needed = floor * len(self.networks) - (len(self.networks) - 1)  # of the first, if all the others say 1
        for first in range(0, len(scores), CHUNK):
            scores[first : first + CHUNK] = output(self.networks[0], segments_k[:, first : first + CHUNK])
        hopeful = np.flatnonzero(scores >= needed)
        total = np.zeros_like(scores)
        for first in range(0, len(hopeful), CHUNK):
            spectra = hopeful[first : first + CHUNK]
            segments = segments_k.take(spectra, 1)
            total[spectra] = scores[spectra] + sum(output(weights, segments) for weights in self.networks[1:])
        return total / len(self.networks)

    def limits(self, share: float) -> Array:
        """[low or high, extreme, 1]: the two brightnesses keep this share of the examples, and so does the position.

        The position has its own limits because it takes only twelve values. If it had to leave out no more than each
        brightness does, it would allow every channel.
        """
        limits = np.empty((2, 3, 1), np.float32)
        for rows in (BRIGHTNESSES, POSITION):
            limits[:, rows] = _tightest_limits(self.positive_extremes[rows], share)
        return limits

    def arrays(self) -> dict[str, Array]:
        return dict(vars(self))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Committee:
        """Take the committee from a model's arrays, as `arrays` gave them."""
        return cls(arrays["networks"].reshape(-1, WEIGHTS), arrays["positive_extremes"].reshape(3, -1))


def _tightest_limits(values: Array, share: float) -> Array:
    """[low or high, row, 1]: cut equal tails off every row of `values`, as far as leaves this share of the columns."""
    tails = np.linspace(0.25, 0, 251)
    options = np.quantile(values, [tails, 1 - tails], 1, method="nearest").transpose(1, 0, 2)[..., None]
    return next(limits for limits in options if within(values, limits).mean() >= share)


def within(values: Array, limits: Array) -> Array:
    """Tell which columns of values[row, column] lie within limits[low or high, row, 1] in every row."""
    return ((limits[0] <= values) & (values <= limits[1])).all(0)


# Section 5, the morphological detection: tests of each blob, and links across channels

SHAPE_TESTS = ("size", "eccentricity", "brightness")
STEPS = np.linspace(0, 1.5, 4)  # where brightness is read along a half-axis: the wall lies a little outside the blob


def judge_shapes(blobs: Table, residual_k: Array, grid: Grid, settings: DaigleSettings) -> Array:
    """For each blob of one channel, the first of SHAPE_TESTS that it fails, or "" if it passes them all."""
    verdicts = np.full(len(blobs), "size", object)
    rows = np.flatnonzero(blobs["pixels"] >= min(settings.min_blob_px, settings.no_distance_blob_px))
    if len(rows):
        least = least_pixels(blobs["x"][rows], blobs["y"][rows], blobs["channel"][0], grid, settings)
        rows = rows[blobs["pixels"][rows] >= least]
    smooth_k = _smoothed(residual_k)
    for row in rows:
        blob = {name: column[row] for name, column in blobs.columns.items()}
        if blob["eccentricity"] > settings.max_eccentricity:
            verdicts[row] = "eccentricity"
        else:
            verdicts[row] = "" if rising_half_axes(blob, smooth_k) >= settings.rising_half_axes else "brightness"
    return verdicts


def least_pixels(x: Array, y: Array, channel: int, grid: Grid, settings: DaigleSettings) -> Array:
    """The area of the smallest shell at the channel's distance on the paper's curve, or the near one of two."""
    distance_kpc = paper_distance_kpc(*grid.to_galactic(x, y), grid.velocity(channel))
    radius_arcmin = 60 * np.degrees(settings.least_radius_pc / (1000 * distance_kpc.clip(1e-3)))
    pixels = np.clip(np.pi * (radius_arcmin / grid.pixel_arcmin) ** 2, settings.min_blob_px, settings.max_blob_px)
    return np.nan_to_num(pixels, nan=settings.no_distance_blob_px)


def rising_half_axes(blob: Mapping[str, Any], smooth_k: Array) -> int:
    """Along how many of its four half-axes a blob brightens, from the minimum nearest its centre of mass."""
    box = box_around((blob["y"], blob["x"]), (blob["major_px"] / 2 + 2,) * 2, smooth_k.shape)
    inner = smooth_k[box]
    y, x = np.nonzero(inner == ndimage.minimum_filter(inner, 3))
    y, x = y + box[0].start, x + box[1].start
    nearest = np.hypot(y - blob["y"], x - blob["x"]).argmin()

    lengths = blob["major_px"] / np.array([1, blob["eccentricity"] ** 0.5] * 2)[:, None] * STEPS
    angles = blob["angle_rad"] + np.arange(4)[:, None] * np.pi / 2
    places = [y[nearest] + lengths * np.sin(angles), x[nearest] + lengths * np.cos(angles)]
    brightness = ndimage.map_coordinates(smooth_k, places, order=1, mode="nearest")
    return int(((brightness[:, -1] > brightness[:, 1]) & (brightness[:, 2] > brightness[:, 0])).sum())


def _smoothed(residual_k: Array) -> Array:
    """Over three by three pixels, with the mean spectrum for a blank."""
    padded = np.pad(np.where(np.isnan(residual_k), 0, residual_k), 1, "edge")
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) / 9


def link_channels(blobs: Table, reach_channels: int) -> Array:
    """The candidate of each blob, given in order of channel. Two are linked if each holds the other's centre."""
    group, radius = np.arange(len(blobs)), np.sqrt(blobs["pixels"] / np.pi)

    def root(row: int) -> int:
        while group[row] != row:
            row = group[row]
        return row

    for row, first in enumerate(np.searchsorted(blobs["channel"], blobs["channel"] - reach_channels)):
        apart = np.hypot(blobs["y"][first:row] - blobs["y"][row], blobs["x"][first:row] - blobs["x"][row])
        for other in first + np.flatnonzero(apart < (radius[first:row] + radius[row]) / 2):
            group[root(other)] = root(row)
    return np.unique(np.array([root(row) for row in range(len(group))], int), return_inverse=True)[1]


# The size, speed and score of each group of linked blobs. The paper stops short of these

BLOB_IN_RADII = 0.65  # how far out a shell's spectra still look like its centre's, on simulated shells
REACH_RADII, REACH_CHANNELS = 2.2, 9  # all that is read, to each side of the centre
# The zones that the features compare. The shipped score was fitted with these, so a change needs a new training.
CORE_RADII, AROUND_RADII = 0.6, (1.1, 1.8)
WALL_RING, OUTER_RING = (1.15, 0.2), (1.9, 0.3)  # in radii: the middle of each, and half its width
MIDDLE_CHANNELS = 1.5  # the central map reaches so far from the systemic velocity
LEAST_CAP_CHANNELS = 3  # a cap lies further from it than this
CAPS_CHANNELS, CAPS_HALF_BAND = 6, 1.6  # where the caps should be, and how far their maps reach to each side
FEATURE_RANGE = (-3, 9)  # so that no one feature settles the score
FEATURES = ("log_pixels", "log_eccentricity", "rise_sigma", "rise_share", "caps_sigma", "caps_change", "wall_sigma")
FORMAT_1_WEIGHTS = np.array([0.44, -0.33, 1.09, 0.65, -0.62, 0.96, -0.22, -6.2])  # such a model holds none of its own


@dataclass(frozen=True)
class CandidateScore:
    """A logistic regression on a candidate's features."""

    columns: Array  # of FEATURES, that it takes
    weights: Array  # of each of those in the log of the odds, and then a constant

    def __call__(self, candidates: ShellTable) -> Array:
        features = candidates["features"].reshape(-1, len(FEATURES))[:, self.columns]
        return expit(features @ self.weights[:-1] + self.weights[-1])

    @classmethod
    def from_model(cls, model: Model) -> CandidateScore:
        """Take the weights from a model, with the columns of the features that it names."""
        if model.features is None:
            return cls(np.arange(len(FORMAT_1_WEIGHTS) - 1), FORMAT_1_WEIGHTS)
        weights = model.arrays["score_weights"].reshape(len(model.features) + 1)
        return cls(feature_columns(model.features, FEATURES), weights)


def describe_candidates(blobs: Table, candidate: Array, voxels: Voxels) -> ShellTable:
    """The geometry and features of each candidate, given the number of each blob's candidate."""
    groups = np.split(np.argsort(candidate, kind="stable"), np.cumsum(np.bincount(candidate))[:-1])
    with np.errstate(all="ignore"):  # what blanks or flat gas leave undefined counts as no evidence
        return ShellTable.concatenate(_describe(blobs.select(rows), voxels) for rows in groups if len(rows))


def _describe(blobs: Table, voxels: Voxels) -> ShellTable:
    pixels = blobs["pixels"]
    channel, y, x, eccentricity = (
        pixels @ blobs[name] / pixels.sum() for name in ("channel", "y", "x", "eccentricity")
    )
    channel -= 0.5  # a segment has an even length, so its middle lies below the channel that it is filed under
    radius = np.sqrt(pixels.max() / np.pi) / BLOB_IN_RADII

    box = box_around((channel, y, x), (REACH_CHANNELS, REACH_RADII * radius, REACH_RADII * radius), voxels.shape)
    channels, rows, columns = np.ogrid[box]
    cube, along, across = voxels[box], channels.ravel() - channel, np.hypot(rows - y, columns - x)[0] / radius
    is_around = (across > AROUND_RADII[0]) & (across < AROUND_RADII[1])
    excess = _mean(cube[:, across < CORE_RADII]) - _mean(cube[:, is_around])
    sides = [np.where(side & np.isfinite(excess), excess, -np.inf) for side in (along < -1, along > 1)]
    fainter_cap = min(side[abs(along) > LEAST_CAP_CHANNELS].max(initial=-np.inf) for side in sides)
    caps = fainter_cap - _mean(excess[abs(along) <= MIDDLE_CHANNELS])

    evidence = np.nan_to_num(
        [np.log(pixels.sum()), np.log(eccentricity), *_contrasts(cube, along, across, max(caps, 0))]
    )
    values = {"channel": channel, "y": y, "x": x, "radius_px": radius}
    values["v_exp_channels"] = max((sides[1].argmax() - sides[0].argmax()) / 2, 1)
    values["features"] = evidence.clip(*FEATURE_RANGE)
    return ShellTable({name: np.array([value]) for name, value in values.items()})


def _contrasts(cube: Array, along: Array, across: Array, caps: float) -> list:
    """The rise from cavity to wall, and the heights of caps and wall, each as a ratio."""
    in_middle, in_caps = abs(along) <= MIDDLE_CHANNELS, abs(abs(along) - CAPS_CHANNELS) < CAPS_HALF_BAND
    middle, ends = (cube[near].sum(0) / near.sum() for near in (in_middle, in_caps))
    ring, outer_ring = (middle[abs(across - radius) < half_width] for radius, half_width in (WALL_RING, OUTER_RING))
    wall, scatter, change = _mean(ring), _scatter(ring), _scatter((middle - ends)[across > AROUND_RADII[0]])
    rise, height = wall - _mean(middle[across < CORE_RADII]), wall - _mean(outer_ring)
    return [rise / scatter, min(rise / wall, 1), caps / scatter, caps / change, height / scatter]


def _mean(values: Array) -> Array:
    """Along the last axis, of what is not blank."""
    known = np.isfinite(values)
    return np.where(known, values, 0).sum(-1) / known.sum(-1)


def _scatter(values: Array) -> Array:
    return np.sqrt(_mean((values - _mean(values)) ** 2))
