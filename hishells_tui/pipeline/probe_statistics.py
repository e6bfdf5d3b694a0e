"""The statistics of a probe, in three steps. A fit has its own evidence, and shares the second.

The fits of a search give the evidence for a shell around an object. Control places in similar gas turn that into a
p-value. Where that is not small, injected shells give the contrast at which one would have been found.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.special import logit, ndtri

from hishells_tui.arrays import Array, box_around
from hishells_tui.catalog.rows import Row
from hishells_tui.cube.grid import Grid, Voxels, within
from hishells_tui.inputs import FITTED_MORPHOLOGIES, LIKELY_SCORE, RULED_OUT_KMS, Range
from hishells_tui.physics.distances import velocity_likelihood
from hishells_tui.physics.rotation import CURVES, lsr_velocity_kms
from hishells_tui.shell import FAST_CHANNELS, ShellTable, finds, size_ratios
from hishells_tui.simulate.gas import log_uniform
from hishells_tui.simulate.injections import APART, USUAL_V_EXP_KMS, injected
from hishells_tui.simulate.shells import TrueShell, made_fast

# The evidence, given what a list knows of an object

# These five were chosen on simulated shells that are too shallow for a blind search. The yield depends little on each.
OFFSETS = ((0.9, 0.25), (0.1, 0.5))  # shares of objects, and σ of their offsets from the centre in radii
ODDS_POWER = 0.7  # under 1, since the odds of weak fits are not well known
MOST_ODDS = 100  # or one sure shell would outweigh all else out to its very wall
SMALL_PX, SMALL_POWER = 5, 4  # below this radius most fits are noise, and their weight falls as this power of it
MORPHOLOGY_WEIGHTS = {"expanding": 1.0, "stalled": 0.5, "fast": 0.1}
REMNANT_FAST_WEIGHT = 2.0

# For each kind of object with a size: the usual radius of its shell over its own, and σ of the log of that.
SIZES = {"snr": (1.15, 0.3), "hii": (1.3, 0.45), "shell": (1.0, 0.3)}
LEAST_SIZE_PX = 2  # a smaller object says nothing of the size of any shell that can be seen
LIST_IS_WRONG = 0.02  # the weight left to a radius far from the listed one, or to a velocity far from a distance's
DISTANCE_STEPS = ndtri((np.arange(15) + 0.5) / 15)  # in errors, each as likely as the next
GALAXY_KPC = 40  # beyond this, a distance says nothing of the velocity


@dataclass(frozen=True)
class Target:
    """What its list leads one to expect of an object's shell, on a grid."""

    channel_weights: Array  # of each systemic velocity; 1 at the likeliest, which may lie in another cube
    size: tuple[float, float] | None = None  # its shell's likeliest radius in pixels, and σ of the log
    is_remnant: bool = False
    listed_channels: Range = (-math.inf, math.inf)  # a shell must reach into these, if the list gives a velocity

    @classmethod
    def of(cls, listed: Row, grid: Grid, curve: str) -> Target:
        """Read a listed object's kind, size, velocity and distance.

        Parameters
        ----------
        listed
            A row of `reference_objects`. If it has a distance, it has an error too.
        grid, curve
            The cube's coordinates, and the name of the rotation curve.
        """
        pixel_arcmin = float(grid.pixel_arcmin_at(*grid.to_pixel(listed["l_deg"], listed["b_deg"])))
        radius_px, size = (listed["radius_arcmin"] or 0) / pixel_arcmin, None
        if listed["kind"] in SIZES and radius_px >= LEAST_SIZE_PX:
            ratio, sigma = SIZES[listed["kind"]]
            size = ratio * radius_px, sigma
        target, v_kms = cls(np.ones(grid.shape[0]), size, listed["kind"] == "snr"), grid.velocity(range(grid.shape[0]))
        if (listed_kms := listed["v_lsr_kms"]) is not None:
            low, high = grid.channel([listed_kms - RULED_OUT_KMS, listed_kms + RULED_OUT_KMS]).tolist()
            return replace(target, channel_weights=velocity_likelihood(v_kms - listed_kms), listed_channels=(low, high))
        if not 0 < (listed["distance_kpc"] or 0) < GALAXY_KPC:
            return target
        kpc = listed["distance_kpc"] + abs(listed["distance_error_kpc"]) * DISTANCE_STEPS
        expected_kms = lsr_velocity_kms(listed["l_deg"], listed["b_deg"], kpc[kpc > 0], CURVES[curve])
        usual = velocity_likelihood(expected_kms[:, None] - expected_kms).mean()
        weights = velocity_likelihood(v_kms[:, None] - expected_kms).mean(1) / usual
        return replace(target, channel_weights=weights + LIST_IS_WRONG)

    def allows(self, channel: Array, v_exp_channels: Array | float = 0) -> Array:
        """Whether the listed velocity leaves room for each shell."""
        low, high = self.listed_channels
        return (low <= channel + v_exp_channels) & (channel - v_exp_channels <= high)

    def prior(self, fits: ShellTable) -> Array:
        """The weight of each fit by its velocity, radius and morphology, wherever it lies."""
        channels = np.arange(len(self.channel_weights))
        # One cap hardly fixes the systemic velocity, so the best within its error counts.
        tried = fits["channel"] + np.outer([-1, 0, 1], fits["channel_error"])
        by_velocity = np.interp(tried, channels, self.channel_weights).max(0)
        if self.size:
            radius_px, sigma = self.size
            by_size = LIST_IS_WRONG + np.exp(-0.5 * (np.log(fits["radius_px"] / radius_px) / sigma) ** 2)
        else:
            by_size = 1 / (1 + (SMALL_PX / fits["radius_px"]) ** SMALL_POWER)
        weights = MORPHOLOGY_WEIGHTS | ({"fast": REMNANT_FAST_WEIGHT} if self.is_remnant else {})
        by_kind = np.array([weights[name] for name in fits["morphology"]])
        return by_velocity * by_size * by_kind * self.allows(fits["channel"], fits["v_exp_channels"])


def evidence(target: Target, fits: ShellTable, y: Array, x: Array) -> Array:
    """Sum the odds times the priors of the fits that hold a place, for the target as if it lay there.

    Parameters
    ----------
    target
        It gives the priors of velocity, size and morphology.
    fits
        In pixels and channels, with `score`, `channel_error` and `morphology`.
    y, x
        [place], in pixels.

    Returns
    -------
    Array
        [place], per pixel². It is 0 where no fit holds the place.
    """
    fits = _near(fits, y, x)
    if not fits:
        return np.zeros(len(y))
    return _offset_density(fits, y, x) @ (np.minimum(_odds(fits), MOST_ODDS) ** ODDS_POWER * target.prior(fits))


def best_fit(target: Target, fits: ShellTable, y: Array, x: Array) -> tuple[ShellTable, float]:
    """Choose the likeliest of the fits that hold one place.

    Parameters
    ----------
    target, fits, y, x
        As for `evidence`. The place is the first of these.

    Returns
    -------
    fit, weight
        One row, or none if no fit holds the place; and its odds times its priors, per pixel².
    """
    if not (fits := _near(fits, y[:1], x[:1])):
        return fits, 0
    terms = _offset_density(fits, y[:1], x[:1])[0] * _odds(fits) ** ODDS_POWER * target.prior(fits)
    return fits.select([terms.argmax()] if terms.any() else slice(0)), terms.max()


def _odds(fits: ShellTable) -> Array:
    return fits["score"] / (1 - fits["score"]).clip(1e-9)


def _near(fits: ShellTable, y: Array, x: Array) -> ShellTable:
    """Those that reach the box around the places."""
    dy, dx = fits["y"] - fits["y"].clip(y.min(), y.max()), fits["x"] - fits["x"].clip(x.min(), x.max())
    return fits.select(np.hypot(dy, dx) < fits["radius_px"])


def _offset_density(fits: ShellTable, y: Array, x: Array) -> Array:
    """[place, fit]: how likely the fit's own object is to lie in a pixel there. Zero outside the fit."""
    area = fits["radius_px"] ** 2
    squared = ((y[:, None] - fits["y"]) ** 2 + (x[:, None] - fits["x"]) ** 2) / area
    density, inside = np.zeros(squared.shape), squared < 1
    density[inside] = sum(share / sigma**2 * np.exp(-0.5 * squared[inside] / sigma**2) for share, sigma in OFFSETS)
    return density / (2 * np.pi * area)


# The evidence for a user's guess

NEAR, SIZE_RATIO = 0.75, 1.8  # a fit answers a guess within so many radii and speeds, and this ratio of its radius
NEAR_IF_WEAK, WEAK_SCORE = 0.4, 0.02  # a peak that is no candidate must not pull a guess far
NEAR_SIGMA, HELD_SIGMA = 0.35, 0.15  # a fit's weight falls by these, in radii, speeds and the log of a size


def answers(guess: ShellTable, hold: Collection[str], fits: ShellTable, y: Array, x: Array) -> tuple[ShellTable, Array]:
    """Find the best fit that a guess reaches from each of some places.

    Parameters
    ----------
    guess
        One row, in pixels and channels. Its channel, radius and speed may be NaN, and any will then do.
    hold
        Its columns that are held. A fit must agree with those more closely.
    fits, y, x
        As for `evidence`. The first place is the guess's own.

    Returns
    -------
    fit, strengths
        The one row for the first place, or none. And [place]: the odds of the best fit, times a weight for nearness.
    """
    if not fits:
        return fits, np.zeros(len(y))
    radius, v_exp = (np.fmax(fits[size], guess[size]) for size in ("radius_px", "v_exp_channels"))
    departures = {
        "x": np.hypot(y[:, None] - fits["y"], x[:, None] - fits["x"]) / radius,
        "channel": np.nan_to_num(abs(fits["channel"] - guess["channel"]) / v_exp),
    }
    is_near = np.maximum(*departures.values()) < np.where(fits["score"] < WEAK_SCORE, NEAR_IF_WEAK, NEAR)
    is_other_kind = (fits["morphology"] == "fast") != (guess["v_exp_channels"] > FAST_CHANNELS)
    is_other_kind &= np.isfinite(guess["v_exp_channels"]) | (fits["score"] < LIKELY_SCORE)  # a cap reaches most guesses
    is_near &= ~is_other_kind & ~(size_ratios(fits, guess)[:, 0] > SIZE_RATIO)

    departures |= {size: np.log(fits[size] / guess[size]) for size in ("radius_px", "v_exp_channels") if size in hold}
    squares = sum((values / (HELD_SIGMA if name in hold else NEAR_SIGMA)) ** 2 for name, values in departures.items())
    weights = is_near * _odds(fits) * np.exp(-0.5 * squares)
    return fits.select([weights[0].argmax()] if weights[0].any() else slice(0)), weights.max(1)


# The control places, and how often they do as well as the object

REACH_PX, STEP_PX = 128, 4  # controls lie on a lattice of this step, so far to each side; or both are larger
MOST_CONTROLS, LEAST_CONTROLS = 1999, 39
LIKE_SHARE = 0.7  # of the places within reach, the most that are taken
GAS_BLUR_PX = 12  # wider than a faint shell, so that the object's own does not choose its controls
EDGE_PX, EDGE_SHARE = 8, 0.9  # an object is near an edge if less than this share of the map within this has data
BLANK_PX, BLANK_SHARE = 2, 0.5  # the same, for an object to lie in blanks
LISTED_PX = 8  # a place so near another object of the list may be in that one's shell
LEAST_CLEAR = 0.25  # if less of the sky is clear of a list's objects, they are the sky, and none is avoided
NOISE_OVER_LEAST_GAS = 10  # all gas that is so many times fainter than the noise counts as alike
# Each of these differences makes a place equally unlike the object.
UNLIKE_LOG_GAS = UNLIKE_LOG_NOISE = 0.25
UNLIKE_SEEN = 0.08  # in the share of the surroundings that has data
UNLIKE_REACHES = 1.25  # beyond the reach, so that position only chooses among places that are otherwise alike
LEAST_P_OF_NO_FIT = 0.5


@dataclass(frozen=True)
class Sky:
    """Maps [y, x] of what makes a place like another."""

    has_data: Array
    seen: Array  # the share of the surroundings that has data
    gas_k: Array  # the mean over the band and the surroundings
    noise_k: Array  # the mean step between neighbouring channels

    @classmethod
    def of(cls, voxels: Voxels) -> Sky:
        """Make the maps of a cube.

        Parameters
        ----------
        voxels
            [channel, y, x] in kelvin. It is read one channel at a time.

        Returns
        -------
        Sky
            On the cube's pixels.
        """
        total_k, count, ripple_k, steps = np.zeros((4, *voxels.shape[1:]), np.float32)
        last = np.full(voxels.shape[1:], np.nan, np.float32)
        for channel in range(voxels.shape[0]):
            plane = voxels[channel]
            step, last = abs(plane - last), plane
            total_k += np.nan_to_num(plane)
            count += np.isfinite(plane)
            ripple_k += np.nan_to_num(step)
            steps += np.isfinite(step)

        def local_mean(total: Array, count: Array) -> Array:
            total, count = (ndimage.gaussian_filter(a, GAS_BLUR_PX, mode="constant") for a in (total, count))
            return total / count.clip(1e-6)

        has_data, noise_k = count > count.max() / 2, local_mean(ripple_k, steps).clip(1e-12)
        seen = ndimage.uniform_filter(has_data.astype(np.float32), 2 * EDGE_PX + 1, mode="constant")
        return cls(has_data, seen, np.maximum(local_mean(total_k, count), noise_k / NOISE_OVER_LEAST_GAS), noise_k)

    def pixel(self, y: float, x: float) -> tuple[int, int]:
        """Return the row and column of the map that are nearest to a place in pixels."""
        row, column = np.clip(np.rint([y, x]), 0, np.subtract(self.seen.shape, 1)).astype(int).tolist()
        return row, column

    def is_blank(self, y: float, x: float) -> bool:
        """Tell whether a place in pixels lies among blanks."""
        box = box_around(self.pixel(y, x), (BLANK_PX, BLANK_PX), self.seen.shape)
        return bool(self.has_data[box].mean() < BLANK_SHARE)

    def is_near_edge(self, y: float, x: float) -> bool:
        """Tell whether a place in pixels lies near an edge of the map, or a large blank area."""
        return bool(self.seen[self.pixel(y, x)] < EDGE_SHARE)

    def controls(
        self, y: float, x: float, listed: KDTree | None = None, reach_px: float = REACH_PX
    ) -> tuple[Array, Array]:
        """Choose the places that are most like an object's, without a look at any fit.

        Those beside the object itself stay in: without them, the top of a chance peak would seem rarer than it is.

        Parameters
        ----------
        y, x
            The object, in pixels.
        listed
            It holds the (y, x) of all the objects of its list, if it has one.
        reach_px
            How far to each side they may lie.

        Returns
        -------
        rows, columns
            Each is [place], the most alike first.
        """
        box = box_around((y, x), (reach_px, reach_px), self.seen.shape)
        step = max(STEP_PX, int(STEP_PX / REACH_PX * min(reach_px, max(self.seen.shape) / 2)))
        rows, columns = np.mgrid[tuple(slice(side.start, side.stop, step) for side in box)].reshape(2, -1)
        is_clear = listed.query(np.c_[rows, columns])[0] > LISTED_PX if listed else np.ones(len(rows), bool)
        if is_clear.mean() < LEAST_CLEAR:
            is_clear[:] = True
        usable = self.has_data[rows, columns] & (is_clear | (np.hypot(rows - y, columns - x) <= LISTED_PX))
        rows, columns = rows[usable], columns[usable]
        differences = self._traits(rows, columns) - self._traits(*self.pixel(y, x))
        scales = UNLIKE_LOG_GAS, UNLIKE_LOG_NOISE, UNLIKE_SEEN, *[UNLIKE_REACHES * reach_px] * 2
        unlike = ((differences / scales) ** 2).sum(1)
        chosen = np.argsort(unlike, kind="stable")[: min(MOST_CONTROLS, int(LIKE_SHARE * len(rows)))]
        return rows[chosen], columns[chosen]

    def _traits(self, rows: Array | int, columns: Array | int) -> Array:
        at = rows, columns
        return np.stack([np.log(self.gas_k[at]), np.log(self.noise_k[at]), self.seen[at], rows, columns], -1)


def p_value(rng: Generator, own: float, of_controls: Array) -> float:
    """Compute the share of places, the object's among them, with at least its evidence.

    All places in no fit tie. Such an object is ranked among them at random, which keeps the values uniform; but
    never in the better half, where it would pass for a hint of a shell.

    Parameters
    ----------
    rng
        It breaks that tie.
    own, of_controls
        The evidence at the object, and at its controls as [place].

    Returns
    -------
    float
        Above 0, and at most 1.
    """
    if own > 0:
        return float((1 + (of_controls >= own).sum()) / (1 + len(of_controls)))
    return float(rng.uniform(max(LEAST_P_OF_NO_FIT, (of_controls > 0).mean()), 1))


# The limits, from injections that all objects share

FOUND_SHARE = 0.9  # of the shells at the limit
LEAST_TRIALS, MOST_SEARCHES = 45, 5  # a cube is searched until it has held so many shells, or so many times
VOXELS_PER_SHELL, BATCH = 60_000, (9, 150)  # these set how many shells one search holds
CONTRASTS = (0.12, 1.0)  # of the injected shells, and so the range of a limit
LEAST_SIGNAL_TO_NOISE, LEAST_NEEDED = 0.1, 1e-7  # which keep their logs finite
RADII_PX, LISTED_RADII = (5, 16), (0.8, 1.25)  # where the list gives no size; and else, over the likeliest radius
OFFSET_RADII = 0.3  # the object lies within this of the centre
TRIES = 40  # to find room for each shell
CONTRAST_SCALE, MORPHOLOGY_SCALE = 5, 2  # the regression's penalty holds these slopes back less than the others


@dataclass(frozen=True)
class Site:
    """An object whose p-value is not small, and what a shell there would have to beat."""

    target: Target
    control_y: Array  # [place], in pixels
    control_x: Array
    needed: float  # the evidence above which its p-value would have been small
    channel_shares: Array  # how likely its shell is at each velocity, by the list and by where there is gas
    signal_to_noise: float  # of the gas at those velocities
    radii_px: Range = RADII_PX  # of the shells that its limits are for

    @property
    def morphologies(self) -> list[str]:
        return [name for name in FITTED_MORPHOLOGIES if name != "fast" or self.target.is_remnant]

    def traits(self, morphology: str) -> Array:
        """What a limit depends on: the logs of the signal to noise, evidence needed and radius; and the morphology."""
        logs = np.log([max(self.signal_to_noise, LEAST_SIGNAL_TO_NOISE), max(self.needed, LEAST_NEEDED)])
        return np.array(
            [*logs, np.log(self.radii_px).mean(), *MORPHOLOGY_SCALE * np.equal(FITTED_MORPHOLOGIES, morphology)]
        )


@dataclass(frozen=True)
class Trial:
    """A shell around one of a site's control places."""

    site: Site
    y: Array  # of that place alone
    x: Array
    shell: TrueShell

    def is_found(self, fits: ShellTable) -> bool:
        own = fits.select(finds(fits, ShellTable.of([self.shell]))[:, 0])
        return bool(evidence(self.site.target, own, self.y, self.x)[0] > self.site.needed)


def contrast_limits(
    rng: Generator, voxels: Voxels, grid: Grid, sites: Sequence[Site], search: Callable[[ShellTable], ShellTable]
) -> Array:
    """Find for each site the contrast at which nine in ten injected shells are found.

    Parameters
    ----------
    rng
        It draws the shells.
    voxels, grid
        [channel, y, x] in kelvin, and its coordinates. It holds the shells only while it is searched.
    sites
        The objects that need limits.
    search
        It takes the injected shells, and gives their fits in `voxels` as they then are.

    Returns
    -------
    Array
        [site, FITTED_MORPHOLOGIES]. It is 1 if not even empty shells are found, and NaN if none was tried.
    """
    batch = int(np.clip(math.prod(grid.shape) // VOXELS_PER_SHELL, *BATCH))
    trials: list[Trial] = []
    found: list[bool] = []
    for _ in range(MOST_SEARCHES):
        if len(trials) >= LEAST_TRIALS or not (planned := _plan(rng, voxels, grid, sites, batch, len(trials))):
            break
        shells = [trial.shell for trial in planned]
        with injected(rng, voxels, shells):
            fits = search(ShellTable.of(shells))
        trials += planned
        found += [trial.is_found(fits) for trial in planned]
    limits = np.array([_fitted_limits(trials, np.array(found, bool), sites, name) for name in FITTED_MORPHOLOGIES]).T
    return np.where([[name in site.morphologies for name in FITTED_MORPHOLOGIES] for site in sites], limits, np.nan)


def _plan(rng: Generator, voxels: Voxels, grid: Grid, sites: Sequence[Site], count: int, done: int) -> list[Trial]:
    """Draw up to `count` shells that keep clear of one another, around the controls of each site in turn."""
    trials: list[Trial] = []
    for index in np.resize(rng.permutation(len(sites)), count).tolist():
        site = sites[index]
        morphology = site.morphologies[(done + len(trials)) % len(site.morphologies)]
        radius_px, v_exp = log_uniform(rng, *site.radii_px), rng.uniform(*USUAL_V_EXP_KMS) / grid.channel_kms
        for place in rng.integers(len(site.control_y), size=TRIES):
            y, x = site.control_y[[place]], site.control_x[[place]]
            offset = OFFSET_RADII * radius_px * math.sqrt(rng.random()) * np.exp(2j * np.pi * rng.random())
            centre = float(rng.choice(grid.shape[0], p=site.channel_shares)), y[0] + offset.imag, x[0] + offset.real
            shell = TrueShell(*centre, radius_px, v_exp, contrast=log_uniform(rng, *CONTRASTS), morphology=morphology)
            if not within(grid.shape, *centre):
                continue
            if morphology == "fast":
                fast = made_fast(rng, voxels, shell)
                shell = fast if fast and site.target.allows(fast.channel) else replace(shell, morphology="expanding")
            if all(shell.apart(other.shell) > APART for other in trials):
                trials.append(Trial(site, y, x, shell))
                break
    return trials


def _fitted_limits(trials: Sequence[Trial], found: Array, sites: Sequence[Site], morphology: str) -> Array:
    """By a logistic regression on the log of the contrast and on the traits. None is below the faintest shell found."""
    from sklearn.linear_model import LogisticRegression  # only now, so that it adds nothing to the searches' memory

    contrasts = np.array([trial.shell.contrast for trial in trials])
    is_kind = np.array([trial.shell.morphology == morphology for trial in trials], bool)
    faintest = contrasts[is_kind & found].min(initial=1) if is_kind.any() else np.nan
    if found.all() or not faintest < 1:
        return np.full(len(sites), faintest)
    traits = np.array([trial.site.traits(trial.shell.morphology) for trial in trials])
    usual = traits.mean(0)
    model = LogisticRegression(max_iter=1000).fit(np.c_[CONTRAST_SCALE * np.log(contrasts), traits - usual], found)
    slope, others = CONTRAST_SCALE * model.coef_[0, 0], model.coef_[0, 1:]
    if slope <= 0:
        return np.ones(len(sites))
    at_full_contrast = model.intercept_[0] + (np.array([site.traits(morphology) for site in sites]) - usual) @ others
    return np.exp(((logit(FOUND_SHARE) - at_full_contrast) / slope).clip(np.log(faintest), 0))
