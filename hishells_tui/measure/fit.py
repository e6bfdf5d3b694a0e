"""The model shell, a cavity and its expanding wall: its fit to many places of a cube at once, and what is seen of it.

All of it works on sums in polar bins, which are in each shell's own radius and expansion velocity. Each round of the
fit bins the cube on the present ellipsoid, tries a grid of small changes to it, and moves to their mean weighted by
likelihood. A wall that is open or lacks a cap still fits, since what is missing adds nothing.
"""

from collections.abc import Callable
from functools import cache
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from hishells_tui.arrays import Array
from hishells_tui.shell import ShellTable

# The polar bins

RADIUS_STEP, SPEED_STEP, SECTORS = 0.1, 0.15, 12
RADII = RADIUS_STEP * np.arange(1, 17, dtype=np.float32)  # in the shell's radii
SPEEDS = SPEED_STEP * np.arange(-11, 12, dtype=np.float32)  # in expansion velocities from the systemic one
ANGLES = (np.arange(SECTORS) + 0.5) * 2 * np.pi / SECTORS - np.pi
VOLUMES = 2 * np.pi * RADIUS_STEP * SPEED_STEP * RADII[:, None] * np.ones_like(SPEEDS)  # of each whole ring
DISTANCE = np.hypot(RADII[:, None], SPEEDS)  # from the centre: the wall is at 1


def as_spectra(cube: Array) -> Array:
    """Reorder a cube so that each spectrum is in one piece.

    Parameters
    ----------
    cube
        [channel, y, x], in any unit.

    Returns
    -------
    Array
        [y, x, channel], as float32.
    """
    spectra = np.empty((*cube.shape[1:], len(cube)), np.float32)
    for row in range(len(spectra)):  # a row at a time stays in the cache
        spectra[row] = cube[:, row].copy().T
    return spectra


def pooling(points: Array, knots: list[float] | Array) -> Array:
    """Make the matrix that averages values about a few knots, with triangular weights.

    Parameters
    ----------
    points
        [point]: where the values lie, such as RADII.
    knots
        [knot]: rising places, in the same unit.

    Returns
    -------
    Array
        [knot, point]. Each row sums to 1.
    """
    shares = np.array([np.interp(points, knots, row) for row in np.eye(len(knots))], np.float32)
    return shares / shares.sum(1, keepdims=True)


def _between(position: Array) -> tuple[Array, Array]:
    """Return the whole part of each position, and the fraction beyond it."""
    below = np.floor(position)
    return below.astype(np.int32), position - below


class Bins:
    """Shares every voxel near some shells among its nearest bins of angle, radius and speed.

    Sampling at points would be quicker, but a whitened cube is mostly fine detail, which cancels only in a full sum.

    Parameters
    ----------
    shells
        At least one, with centres and sizes in pixels and channels.
    shape
        (rows, columns, channels) of the spectra that will be binned.
    """

    def __init__(self, shells: ShellTable, shape: tuple[int, ...]) -> None:
        rows, columns, channels = shape
        count, geometry = len(shells), shells.geometry
        yy, xy, xx = (term[:, None, None] for term in geometry.to_unit_circle())
        edge = RADII[-1] + RADIUS_STEP
        reach = int(edge * geometry.semi_major_px.max()) + 1
        y, x = (np.rint(shells[name]).astype(int)[:, None] + np.arange(-reach, reach + 1) for name in "yx")
        # Pixels off the map are put far outside the bins.
        dy = np.where((y >= 0) & (y < rows), y - shells["y"][:, None], 1e4).astype(np.float32)[:, :, None]
        dx = np.where((x >= 0) & (x < columns), x - shells["x"][:, None], 1e5).astype(np.float32)[:, None, :]
        up, right = yy * dy + xy * dx, xy * dy + xx * dx
        squared = up * up + right * right
        inside = squared < edge * edge
        shell = np.arange(count, dtype=np.int32).repeat(inside.sum((1, 2)))

        # Each pixel is shared among the two nearest rings and the two nearest sectors.
        ring, outer = _between(np.sqrt(squared[inside]).clip(RADIUS_STEP, edge - 1e-4) / RADIUS_STEP - 1)
        sector, onward = _between((np.arctan2(up[inside], right[inside]) / np.pi + 1) * (SECTORS / 2) + 0.5)
        self._shape = (count, SECTORS + 2, len(RADII) + 1)  # with room for shares that wrap round or fall outside
        first = (shell * self._shape[1] + sector) * self._shape[2] + ring
        bins = np.stack([first + step for step in (0, 1, self._shape[2], self._shape[2] + 1)], 1)
        shares = np.stack([a * b for a in (1 - onward, onward) for b in (1 - outer, outer)], 1)
        starts = np.arange(0, bins.size + 1, 4, dtype=np.int32)
        self._shares = sparse.csc_array((shares.ravel(), bins.ravel(), starts), (np.prod(self._shape), len(first)))

        # Every shell takes a stretch of one length from its spectra, and shares each channel between two speeds.
        centre, v_exp = shells["channel"], shells["v_exp_channels"]
        self._length = min(channels, int(2 * (SPEEDS[-1] + SPEED_STEP) * v_exp.max()) + 2)
        lowest = np.clip(np.rint(centre - (self._length - 1) / 2).astype(int), 0, channels - self._length)
        self._starts = ((y * columns * channels + lowest[:, None])[:, :, None] + x[:, None, :] * channels)[inside]
        speed = (np.arange(self._length) + (lowest - centre)[:, None]) / v_exp[:, None]
        to_speeds = np.maximum(1 - abs(speed[..., None] - SPEEDS) / SPEED_STEP, 0)
        self._to_speeds = (to_speeds * (SECTORS / shells["radius_px"] ** 2 / v_exp)[:, None, None]).astype(np.float32)

    def take(self, spectra: Array) -> Array:
        """Copy out the voxels near the shells.

        Parameters
        ----------
        spectra
            [y, x, channel], as `as_spectra` gives it.

        Returns
        -------
        Array
            [pixel, channel]: a stretch of the spectrum of each pixel of each shell, for `add`.
        """
        # As one item, each stretch of a spectrum is copied in one step. That takes half the time.
        stretches = sliding_window_view(spectra.ravel(), self._length).view(f"V{spectra.itemsize * self._length}")
        return stretches[:, 0][self._starts].view(spectra.dtype).reshape(-1, self._length)

    def add(self, values: Array) -> Array:
        """Sum voxels in the bins.

        Parameters
        ----------
        values
            [pixel, channel], as `take` gives them, with no blanks.

        Returns
        -------
        Array
            [shell, sector, radius, speed], scaled so that a cube of ones gives VOLUMES.
        """
        sums = (self._shares @ values).reshape(*self._shape, -1)
        sums[:, 1] += sums[:, -1]
        sums[:, -2] += sums[:, 0]
        sums = sums.reshape(len(sums), -1, self._length) @ self._to_speeds
        return sums.reshape(*self._shape, -1)[:, 1:-1, :-1]


# The model and its fit

WALL_HEIGHT = 0.38  # against a cavity of depth 1: the middle of the simulated shells' range
WALL_THICKNESS = 0.17  # σ of the wall in radii, which also allows for a shell that is not quite round
CAVITY_INSET = 0.6  # the cavity is half its depth so many σ of the wall inside the wall's peak
CAVITY_WIDTH = 0.8  # σ in expansion velocities of the missing gas, most of which lay near the systemic velocity
LINE_WIDTH = 0.14  # σ in expansion velocities that the gas's own motions add to the caps

LIKELIHOOD_SHARE = 0.8  # the share of the Gaussian log-likelihood that is believed: real turbulence has heavier tails
MAX_SIGNIFICANCE = 6  # a higher significance counts as this, or it would single out one point of the grid
ELLIPTICITY_PRIOR = 0.13  # the prior's σ for `stretch` and `shear`: an axis ratio of 0.77
RADIUS_RANGE_PX, V_EXP_RANGE_CHANNELS = (2.8, 24), (2.2, 20)  # the sizes for which the bins are fine enough

# Changes of size: the log of the radius, the log of the expansion velocity, the systemic velocity over the latter.
SIZE_STEPS = 7  # of each of the three
SIZES = np.array(list(product(*(np.linspace(-most, most, SIZE_STEPS) for most in (0.21, 0.3, 0.3)))))
# Changes of outline, in radii: the centre's y and x, the stretch and the shear.
OUTLINES = np.array(list(product(*[np.linspace(-0.2, 0.2, 5)] * 2, *[np.linspace(-0.16, 0.16, 5)] * 2)))
WALL_SHIFTS = np.linspace(-0.4, 0.4, 11)  # how far a sector's wall is tried from where it was


def model_shell(across: Array, along: Array) -> Array:
    """Compute the brightness of the model at offsets from its centre.

    Parameters
    ----------
    across
        The offset on the sky, in radii.
    along
        The offset in velocity, in expansion velocities. The two broadcast.

    Returns
    -------
    Array
        The brightness over the surrounding gas, in depths of the cavity: about -1 at the centre.
    """
    distance = np.hypot(across, along) + 1e-9
    thickness = np.hypot(WALL_THICKNESS, LINE_WIDTH * along / distance)
    outside = (distance - 1) / thickness
    cavity = (0.5 - 0.5 * np.tanh(outside + CAVITY_INSET)) * np.exp(-0.5 * (along / CAVITY_WIDTH) ** 2)
    return (WALL_HEIGHT * np.exp(-0.5 * outside**2) - cavity).astype(np.float32)


@cache
def _models() -> tuple[Array, Array, Array]:
    """Matrices: samples to each of SIZES, samples to each of WALL_SHIFTS, and a shell's shifts to each of OUTLINES."""
    radius, v_exp, v_lsr = SIZES.T[..., None, None]
    sizes = model_shell(RADII[:, None] / np.exp(radius), (SPEEDS - v_lsr) / np.exp(v_exp))
    sizes /= np.exp(2 * radius + v_exp)
    shifted = model_shell(RADII[:, None] / np.exp(WALL_SHIFTS[:, None, None]), SPEEDS)
    shifted /= np.exp(WALL_SHIFTS[:, None, None])
    shift = OUTLINES @ np.array([np.sin(ANGLES), np.cos(ANGLES), np.cos(2 * ANGLES), np.sin(2 * ANGLES)])
    shares = np.maximum(
        1 - abs(shift.clip(WALL_SHIFTS[0], WALL_SHIFTS[-1])[..., None] - WALL_SHIFTS) / np.diff(WALL_SHIFTS)[0], 0
    )
    return tuple(a.reshape(len(a), -1).T.astype(np.float32) for a in (sizes, shifted, shares / len(ANGLES)))  # type: ignore[return-value]


def _likeliest(significance: Array, changes: Array, log_prior: Array | float = 0) -> Array:
    """Return [parameter, shell]: the mean of changes[trial, parameter], weighted by significance[shell, trial]."""
    top = significance.max(1, keepdims=True).clip(1)
    believed_share = LIKELIHOOD_SHARE * np.minimum(1, (MAX_SIGNIFICANCE / top) ** 2)
    log_weight = believed_share * significance.clip(0) ** 2 / 2 + log_prior
    weight = np.exp(log_weight - log_weight.max(1, keepdims=True))
    return (weight @ changes / weight.sum(1, keepdims=True)).T


def refine(filtered: Array, sensitivity: Callable[[Array, Array], Array], shells: ShellTable) -> ShellTable:
    """Make one round of the fit.

    Parameters
    ----------
    filtered
        [y, x, channel]: the cube times its inverse covariance.
    sensitivity
        Takes radii in pixels and expansion velocities in channels. Gives the significance of a unit mean product of
        `filtered` with a model of that size.
    shells
        The present centres, sizes, `stretch` and `shear`.

    Returns
    -------
    ShellTable
        The shells with those refitted, and `significance` in σ: that of the best size, plus what the best outline
        gains.
    """
    radius, v_exp, stretch, shear = (shells[name] for name in ("radius_px", "v_exp_channels", "stretch", "shear"))
    to_sizes, to_shifts, to_outlines = _models()
    bins = Bins(shells, filtered.shape)
    sums = bins.add(bins.take(filtered)).reshape(len(radius), len(ANGLES), -1)

    log_radius, log_v_exp, _ = SIZES[::SIZE_STEPS].T  # the sensitivity does not depend on the systemic velocity
    scales = sensitivity(radius[:, None] * np.exp(log_radius), v_exp[:, None] * np.exp(log_v_exp))
    by_size = sums.mean(1) @ to_sizes * scales.repeat(SIZE_STEPS, 1)
    wider, faster, shifted = _likeliest(by_size, SIZES)

    shifts = (sums.reshape(-1, sums.shape[2]) @ to_shifts).reshape(len(radius), -1)
    by_outline = shifts @ to_outlines * sensitivity(radius, v_exp)[:, None]
    ellipticity = (stretch[:, None] + OUTLINES[:, 2]) ** 2 + (shear[:, None] + OUTLINES[:, 3]) ** 2
    dy, dx, stretched, sheared = _likeliest(by_outline, OUTLINES, -ellipticity / (2 * ELLIPTICITY_PRIOR**2))

    return shells | {
        "channel": shells["channel"] + shifted * v_exp,
        "y": shells["y"] + dy * radius,
        "x": shells["x"] + dx * radius,
        "radius_px": np.clip(radius * np.exp(wider), *RADIUS_RANGE_PX),
        "v_exp_channels": np.clip(v_exp * np.exp(faster), *V_EXP_RANGE_CHANNELS),
        "stretch": stretch + stretched,
        "shear": shear + sheared,
        "significance": by_size.max(1) + by_outline.max(1) - by_outline[:, len(OUTLINES) // 2],
    }


# How deep the cavity is, and where the wall is seen

CORE, SURROUNDINGS = (
    0.55,
    1.35,
)  # in radii: the cavity's core ends at the first, and the surroundings begin at the second
RIDGE_RADII = (1.05, 1.35)  # a wall is seen if the first of these rings is brighter than the second
USUAL_STEP_RADII = (1.25, 1.55)  # two rings as far apart outside the wall, which show how much such rings differ
RING_HALF_WIDTH, RING_HALF_BAND = 0.1, 0.5  # of each ring: in radii, and in expansion velocities

RING_SEEN = 1.0  # in σ of the same step in the gas around. It is low because the fit has already said where to look


def mean_within(sums: Array, covered: Array, region: Array) -> Array:
    """Average over a region of the bins, leaving out what is blank or off the map.

    Parameters
    ----------
    sums, covered
        [..., radius, speed]: the binned values, and the binned mask of the voxels that have one.
    region
        [radius, speed]: true for the bins that count.

    Returns
    -------
    Array
        [...], in the unit of the values. It is 0 where nothing is covered.
    """
    return (sums * region).sum((-2, -1)) / ((covered * region).sum((-2, -1)) + 1e-6)


def _summed_spectra(sums: Array, radii: Array, parts: int) -> Array:
    """[shell, part, speed]: over the chosen radii, in so many equal parts of the circle."""
    return sums[:, :, radii].reshape(len(sums), parts, -1, len(SPEEDS)).sum(2)


def measure_contrast(kelvin: Array, coverage: Array) -> dict[str, Array]:
    """Measure the share of the surroundings' brightness that the core of each cavity lacks.

    Nobody knows what gas was there before. The error is the scatter from taking each quadrant of the ring for it.

    Parameters
    ----------
    kelvin, coverage
        [shell, sector, radius, speed]: what `Bins.add` gives for the brightness, and for the mask of known voxels.

    Returns
    -------
    dict
        `contrast` and `contrast_error`, each [shell]. They are NaN where the surroundings hold no gas.
    """
    sums, counts = (_summed_spectra(a, RADII > SURROUNDINGS, 4) for a in (kelvin, coverage))
    around = sums.sum(1, keepdims=True) / (counts.sum(1, keepdims=True) + 1e-9)
    # A quadrant that is all blank takes the mean of the whole ring.
    quadrants = (sums + 1e-3 * around) / (counts + 1e-3)
    backgrounds = np.concatenate([around, quadrants], 1)[:, :, None]  # [shell, choice of background, 1, speed]
    covered = coverage.mean(1, keepdims=True)
    excess = kelvin.mean(1, keepdims=True) - covered * backgrounds

    core = DISTANCE < CORE
    ambients = mean_within(covered * backgrounds, covered, core)
    is_gas = ambients[:, :1] > ambients[:, 1:].std(1, keepdims=True) / 2
    contrasts = -mean_within(excess, covered, core) / np.where(is_gas, ambients[:, :1], np.nan)
    return {"contrast": contrasts[:, 0], "contrast_error": contrasts[:, 1:].std(1)}


def ring_completeness(kelvin: Array, coverage: Array) -> Array:
    """Measure how much of each ring is brighter than the gas just beyond it, and so not only the cavity's edge.

    Parameters
    ----------
    kelvin, coverage
        [shell, sector, radius, speed], as for `measure_contrast`.

    Returns
    -------
    Array
        [shell]: the share of the sectors, from 0 to 1.
    """

    def step(*radii: float) -> Array:
        """[shell, sector]: how much brighter one ring is than another; zero where either is off the map."""
        rings = [(abs(SPEEDS) < RING_HALF_BAND) & (abs(RADII[:, None] - radius) < RING_HALF_WIDTH) for radius in radii]
        seen = np.all([(coverage * ring).sum((2, 3)) > 0 for ring in rings], 0)
        return seen * np.subtract(*(mean_within(kelvin, coverage, ring) for ring in rings))

    ridge, usual = step(*RIDGE_RADII), np.sqrt(np.mean(step(*USUAL_STEP_RADII) ** 2, 1, keepdims=True))
    smoothed_ridge = (np.roll(ridge, 1, 1) + 2 * ridge + np.roll(ridge, -1, 1)) / 4
    return (smoothed_ridge > RING_SEEN * usual).mean(1)
