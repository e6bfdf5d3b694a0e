"""Weighs a shell: the brightness that its cavity lacks and that its wall holds, from a model of both.

The cavity is missing gas with a line of free width. The wall has a free thickness and line width. Their two amounts are
fitted by least squares against the covariance of the gas around the shell, and averaged over the widths by likelihood.
The same fit at control places nearby gives the errors.

All is done in Fourier space, where the models have closed forms and the gas's covariance is nearly diagonal.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import fft, ndimage, special

from hishells_tui.arrays import Array
from hishells_tui.cube.grid import Grid
from hishells_tui.measure.cutout import sample
from hishells_tui.shell import Shell, ShellTable

VERSION = 2  # raise it when results change: runs are then made anew

# The columns that `weigh` adds.
FLAGS = ("cavity_is_detected", "wall_is_detected", "caps")
NUMBERS = (
    *("missing", "missing_error", "wall", "wall_error", "missing_corrected", "wall_corrected", "spin_temperature_k"),
    *("thickness_px", "thickness_error_px", "dispersion_channels"),
)

SPIN_TEMPERATURE_K = 125.0
SPIN_MARGIN = 1.1  # no gas is brighter than its spin temperature, which is raised to this many times its peak
LEAST_SEEN = 0.25  # the share of a shell that must be in the cube for it to be scaled to the whole
DETECTION_SIGMA = 2  # an amount is detected above so many times the scatter of the control places
MOST_ERROR = 0.75  # and if its whole error is under this share of it
CONTROL_RADII = (0.7, 3)  # how far from the centre the control places lie
SHELL_RADII = 1.2  # the cavity and the wall lie within this, when counting how much of them is seen
PEAK_RADII = 1.5  # the peak that sets the spin temperature is taken within this

# These make the errors of simulated shells cover the truth two times in three (benchmarks/masses.py).
SHAPE_BLUR = 0.14  # in radii: finer detail loses its weight, since real walls stray this far from an ellipse
SPEED_BLUR = 0.12  # the same in expansion velocities
LEAST_ROUGHNESS = 0.2  # no channel counts as smoother than this share of the shell's own
LEAST_ROUGHNESS_IF_FAST = 0.01  # a fast shell is weighed by its cap, which lies in channels that hold only noise
MOST_SIGNIFICANCE = 11  # a higher one counts as this, or it would single out one model
MOST_SIGNIFICANCE_FOR_THICKNESS = 40  # higher, because the thickness shows only in fine detail
MODEL_ERROR = np.array([0.17, 0.11])  # as shares of the missing mass and of the wall's
THICKNESS_ERROR = 0.3  # as a share of the thickness

# What is tried. The prior of each row falls by a factor of e from its middle to its ends.
RADIUS_FACTORS = np.array([0.9, 1, 1.1])
V_EXP_FACTORS = np.array([0.7, 0.85, 1, 1.15, 1.3])
DISPERSIONS_KMS = np.geomspace(2.2, 13, 12)  # σ of the line of the missing gas
THICKNESSES = np.array([0.03, 0.07, 0.12, 0.2])  # σ of the wall, in radii
WALL_LINES_KMS = np.array([1.3, 2.1, 3.4, 5.5])  # σ of the line of an expanding wall
FAST_KMS = 20  # above this, a wall's line widens with its speed
LEAST_DETERMINANT = 1e-4  # over the product of the diagonal: a cavity and a wall that look alike still have a solution

# A cap is the part of the wall within 60° of the line of sight. These name the caps of simulated shells best.
CAPS = ("none", "approaching", "receding", "both")
CAP_COSINE, CAP_THICKNESS, CAP_LINE_KMS = 0.5, 0.1, 2.7  # the last two are σ, in radii and of its line
CAP_SIGMA = 1.5  # a cap is seen above so many errors
CAP_MODEL_ERROR = 0.15  # as a share of the brightest part of the wall

# The gas is resampled to a small box, in which the shell is a circle of a fixed size. Its maps are held as the
# amplitudes of cosine waves.
CHANNELS, PIXELS, RADIUS_PX = 32, 36, 5  # of the box
BAND_V_EXP, BAND_KMS = 1.5, 16  # half its band: so many expansion velocities, and room for a warm line
MOST_WAVENUMBER = 10  # in radians a radius
RESAMPLING_VARIANCE = 1 / 8  # that resampling adds to a line, in the box's channels squared
FWHM = np.sqrt(8 * np.log(2))  # of a Gaussian, in σ

STEPS = np.arange(CHANNELS) - (CHANNELS - 1) / 2  # of the box's channels from its centre
_SIDE = (np.arange(PIXELS) - (PIXELS - 1) / 2) / RADIUS_PX
_OFFSETS = np.reshape(np.meshgrid(_SIDE, _SIDE, indexing="ij"), (2, -1))  # [y or x, pixel], in radii
DISTANCE = np.hypot(*_OFFSETS)
_RING = np.unique(np.rint(DISTANCE * RADIUS_PX), return_inverse=True)[1]
_IN_RING = np.eye(_RING.max() + 1, dtype=np.float32)[_RING]

_WAVES = int(MOST_WAVENUMBER * PIXELS / RADIUS_PX / np.pi) + 1  # along a side
_COSINES = fft.dct(np.eye(PIXELS, dtype=np.float32), norm="ortho", axis=0)[:_WAVES]
_ORDERS = np.indices((_WAVES, _WAVES)).reshape(2, -1)
WAVENUMBER = (np.hypot(*_ORDERS) * np.pi * RADIUS_PX / PIXELS).round(6)  # of each wave
_at_centre = np.cos(np.pi * np.arange(_WAVES) / 2).round() * np.sqrt(np.where(np.arange(_WAVES), 2, 1) / PIXELS)
AT_CENTRE = _at_centre[_ORDERS].prod(0)  # the value of each wave at the box's centre: zero if it is odd in y or x

# A round shell at the box's centre has only the even waves, and is alike in all those of one wavenumber.
_IS_USED = (WAVENUMBER > 0) & (WAVENUMBER <= MOST_WAVENUMBER)
_K_ACROSS = np.unique(WAVENUMBER[_IS_USED & (AT_CENTRE != 0)])  # in radians a radius
_K_ALONG = 2 * np.pi * np.arange(CHANNELS // 2) / CHANNELS  # in radians a channel
_TO_WAVES = ((_K_ACROSS[:, None] == WAVENUMBER) * AT_CENTRE).astype(np.float32)  # [k across, wave]
_TO_CHANNELS = (np.cos(_K_ALONG[:, None] * STEPS) * np.where(_K_ALONG, 2, 1)[:, None] / CHANNELS).astype(np.float32)
_TO_ALL_WAVES = np.array([np.interp(WAVENUMBER, _K_ACROSS, row) for row in np.eye(len(_K_ACROSS))], "f4") * _IS_USED
_MODES = fft.dct(np.eye(CHANNELS, dtype=np.float32), norm="ortho", axis=0)  # [mode, channel]


def _gaussian_means(about: Array, of: Array, width: float, counted: Array | bool = True) -> Array:
    """Return [about, of]: the matrix that takes the mean of the counted values near each place."""
    weights = np.exp(-0.5 * ((about[:, None] - of) / width) ** 2) * counted
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


# The gas's power is taken from the odd waves, to which the shell adds nothing.
# One wave tells little of that power, so it is averaged with Gaussian weights of these widths.
_IS_ODD = _IS_USED & (AT_CENTRE == 0)
_MEAN_ACROSS = _gaussian_means(np.log(_K_ACROSS), np.log(WAVENUMBER + 1e-9), width=0.2, counted=_IS_ODD)
_MEAN_OF_MODES, _MEAN_OF_CHANNELS = _gaussian_means(STEPS, STEPS, width=1), _gaussian_means(STEPS, STEPS, width=2)


def weigh(voxels: Any, grid: Grid, shells: ShellTable, keep_morphology: bool = False) -> ShellTable:
    """Measure the brightness that each shell's cavity lacks and that its wall holds.

    Parameters
    ----------
    voxels
        [channel, y, x] in kelvin: anything on the grid that can be sliced, such as an open `Cube`. Only the
        neighbourhoods of the shells are read.
    grid
        Of the voxels. It gives the beam and the width of a channel.
    shells
        Centres and sizes in pixels and channels. An outline, `morphology` and `contrast` are used if they are there.
    keep_morphology
        Whether a stalled shell stays so, whatever its caps.

    Returns
    -------
    ShellTable
        The shells with the columns of NUMBERS and FLAGS. `missing` and `wall` are in K pixel² channel. The columns are
        NaN and None for a shell of which too little is in the cube. A stalled shell with both caps becomes expanding.
    """
    rows = []
    for shell, given in zip(shells.each(), shells.rows(), strict=True):
        box, morphology, row = _Neighbourhood.of(voxels, grid, shell), given.get("morphology"), {}
        if box.seen >= LEAST_SEEN:
            row = _weighed(box, morphology, shell.radius_px, grid)
        if morphology == "stalled" and row.get("caps") == "both" and not keep_morphology:
            row = _weighed(box, None, shell.radius_px, grid) | {"caps": "both"}
            row |= {"morphology": "expanding", "v_exp_is_limit": False}
        elif morphology == "stalled" and row:
            row["caps"] = "none"  # one in twenty caps is false, so one alone does not show expansion
        if row.get("cavity_is_detected") and given.get("contrast", 0) < 0:
            row["cavity_is_detected"] = False  # its middle is brighter than its surroundings
        rows.append({name: given.get(name) for name in ("morphology", "v_exp_is_limit")} | row)
    kinds: dict[str, Any] = dict.fromkeys(NUMBERS, float) | dict.fromkeys(FLAGS, object)
    kinds |= {name: kind for name, kind in (("morphology", object), ("v_exp_is_limit", bool)) if name in shells}
    return shells | {name: np.array([row.get(name) for row in rows], kind) for name, kind in kinds.items()}


def _weighed(box: _Neighbourhood, morphology: str | None, radius_px: float, grid: Grid) -> dict[str, Any]:
    """Return the columns of one shell. Each array of two holds the missing brightness, and then the wall's."""
    waves = _to_waves(box.kelvin)
    cavities, walls = _models(box, morphology == "stalled")
    whitening = _whitening(box, waves, LEAST_ROUGHNESS_IF_FAST if morphology == "fast" else LEAST_ROUGHNESS)
    fit = _fit(waves, whitening, cavities, walls)
    amounts = box.voxel * fit.amounts(waves)

    noise = box.voxel * _noise(box, fit, waves)
    errors = np.sqrt(noise**2 + (box.voxel * fit.scatter) ** 2 + (MODEL_ERROR * amounts) ** 2)
    is_detected = (amounts > DETECTION_SIGMA * noise) & (MOST_ERROR * amounts > errors)

    spin_k = max(SPIN_TEMPERATURE_K, SPIN_MARGIN * float(box.kelvin[:, DISTANCE < PEAK_RADII].max()))
    as_if_thin_k = -spin_k * np.log1p(-np.minimum(box.kelvin / spin_k, 1 / SPIN_MARGIN))
    thin_waves = _to_waves(as_if_thin_k)
    # Opacity hides the same share of the shell as of the gas around it, which sets the correction of a faint shell.
    restored, restored_noise = box.voxel * fit.amounts(thin_waves), box.voxel * _noise(box, fit, thin_waves)
    corrected = amounts * (amounts * restored + noise * restored_noise) / (amounts**2 + noise**2 + 1e-30)

    row: dict[str, Any] = {"spin_temperature_k": spin_k, "wall_is_detected": bool(is_detected[1])}
    row |= {"wall": amounts[1], "wall_error": errors[1], "wall_corrected": corrected[1]}
    cap_sigmas = _cap_sigmas(box, fit, waves, whitening)
    is_seen = (cap_sigmas > CAP_SIGMA) | (morphology == "fast") & (cap_sigmas == cap_sigmas.max())
    row["caps"] = CAPS[is_seen @ [1, 2]]
    if morphology != "fast":  # a fast shell's cavity is lost in the gas at other velocities
        row |= {"missing": amounts[0], "missing_error": errors[0], "missing_corrected": corrected[0]}
        row["cavity_is_detected"] = bool(is_detected[0])
        row["dispersion_channels"] = fit.cavity_weights @ cavities.lines_kms / grid.channel_kms
    if row["wall_is_detected"]:
        weights, thicknesses_px = fit.wall_weights, FWHM * radius_px * walls.thicknesses
        row["thickness_px"] = weights @ thicknesses_px
        scatter_px = np.sqrt(weights @ (thicknesses_px - row["thickness_px"]) ** 2)
        row["thickness_error_px"] = np.hypot(scatter_px, THICKNESS_ERROR * row["thickness_px"])
    return row


def _noise(box: _Neighbourhood, fit: _Fit, waves: Array) -> Array:
    """The scatter that the surrounding gas gives to each amount, from the fit at control places."""
    known = box.is_known.any(0)
    is_control = known & (CONTROL_RADII[0] < DISTANCE) & (CONTROL_RADII[1] > DISTANCE)
    # Blanks were filled smoothly, so a control place scatters only by the part of it that has data.
    seen_there = ndimage.gaussian_filter(known.reshape(PIXELS, PIXELS).astype(float), SHELL_RADII * RADIUS_PX).ravel()
    variance = (fit.amounts_elsewhere(waves)[:, is_control] ** 2).sum(1) / seen_there[is_control].sum()
    return np.sqrt(variance / box.seen)  # a part that stands for the whole is noisier


def _cap_sigmas(box: _Neighbourhood, fit: _Fit, waves: Array, whitening: Array) -> Array:
    """[approaching or receding]: the brightness of each cap over its error.

    The caps are fitted with the belt between them, and with a cavity that is free to shift and to widen in velocity.
    """
    cosines = np.linspace(-0.975, 0.975, 40)[:, None]  # of the rings of a sphere, from the line of sight
    zones = np.hstack([cosines < -CAP_COSINE, cosines > CAP_COSINE, abs(cosines) < CAP_COSINE]).T
    blurring = np.exp(-0.5 * (CAP_THICKNESS**2 + box.blur**2) * _K_ACROSS**2)
    rings = special.j0(np.sqrt(1 - cosines**2) * _K_ACROSS) * blurring
    line_variance = (CAP_LINE_KMS / box.channel_kms) ** 2 + RESAMPLING_VARIANCE
    lines = np.exp(-0.5 * (STEPS - cosines * box.v_exp_kms / box.channel_kms) ** 2 / line_variance)
    shift = np.gradient(fit.cavity, axis=1)
    parts = np.array([*(rings.T * zones[:, None] @ lines), fit.cavity, shift, np.gradient(shift, axis=1)])

    whitened = whitening @ parts.transpose(1, 2, 0)  # [k across, mode, part]
    normal_matrix = np.tensordot((_TO_WAVES**2).sum(1), whitened.transpose(0, 2, 1) @ whitened, 1)
    filters = np.linalg.pinv(normal_matrix)[:3] @ whitened.transpose(0, 2, 1) @ whitening
    wall = replace(fit, filters=filters.transpose(1, 0, 2).astype(np.float32))
    amounts = wall.amounts(waves)
    return (amounts / (np.hypot(_noise(box, wall, waves), CAP_MODEL_ERROR * amounts.max()) + 1e-30))[:2]


def _to_waves(maps: Array) -> Array:
    """[map, wave] from [map, pixel]."""
    return (_COSINES @ (maps.reshape(-1, PIXELS) @ _COSINES.T).reshape(-1, PIXELS, _WAVES)).reshape(len(maps), -1)


def _to_maps(waves: Array) -> Array:
    """[map, pixel] from [map, wave]."""
    return (_COSINES.T @ waves.reshape(-1, _WAVES, _WAVES) @ _COSINES).reshape(len(waves), -1)


@dataclass(frozen=True)
class _Neighbourhood:
    """The gas around one shell, on the box."""

    kelvin: Array  # [channel, pixel]. A blank has the mean of its ring, which scales a cut shell to the whole
    is_known: Array  # [channel, pixel]
    channel_kms: float
    v_exp_kms: float
    blur: float  # σ in radii of the beam and the resampling
    voxel: float  # in the grid's pixel² × channel

    @property
    def seen(self) -> float:
        """The share of the shell that is in the cube and not blank."""
        within = abs(STEPS) <= self.v_exp_kms / self.channel_kms + 1
        return float(self.is_known[within][:, DISTANCE < SHELL_RADII].mean())

    @classmethod
    def of(cls, voxels: Any, grid: Grid, shell: Shell) -> _Neighbourhood:
        """Read it from anything on the grid that can be sliced."""
        depth = max(1, (BAND_V_EXP * shell.v_exp_channels + BAND_KMS / grid.channel_kms) / (CHANNELS / 2))
        size = max(1, round(shell.radius_px / RADIUS_PX))
        yy, xy, xx = shell.to_unit_circle()
        dy, dx = np.linalg.solve([[yy, xy], [xy, xx]], _OFFSETS)
        kelvin = sample(voxels, grid.shape, shell.channel + depth * STEPS, shell.y + dy, shell.x + dx, depth, size)
        is_known = np.isfinite(kelvin)

        beam_px = (grid.beam_arcmin or grid.pixel_arcmin) / grid.pixel_arcmin / FWHM
        resampling_px = size / 2  # a bin has a variance of 1/12, and linear interpolation one of 1/6
        return cls(
            kelvin if is_known.all() else _filled(kelvin, is_known),
            is_known,
            channel_kms=depth * grid.channel_kms,
            v_exp_kms=shell.v_exp_channels * grid.channel_kms,
            blur=np.hypot(beam_px, resampling_px) / shell.radius_px,
            voxel=depth * (shell.radius_px / RADIUS_PX) ** 2,
        )


def _filled(kelvin: Array, is_known: Array) -> Array:
    """With each blank set to the mean of its ring or, if all that is blank, of its channel."""
    totals, counts = np.where(is_known, kelvin, np.float32(0)) @ _IN_RING, is_known @ _IN_RING
    channel_means = totals.sum(1, keepdims=True) / (counts.sum(1, keepdims=True) + 1e-9)
    return np.where(is_known, kelvin, ((totals + 1e-3 * channel_means) / (counts + 1e-3))[:, _RING])


@dataclass(frozen=True)
class _Models:
    """The variants of the cavity or of the wall, each of one unit of brightness."""

    transforms: Array  # [radius factor, variant, k across, k along]
    thicknesses: Array  # σ of each variant on the sky, in radii
    lines_kms: Array  # and σ of its line
    log_prior: Array


_SIZES = RADIUS_FACTORS[:, None, None, None] * _K_ACROSS[:, None]  # [radius factor, 1, k across, 1]
_SPHERE, _CYLINDER = 3 * special.spherical_jn(1, _SIZES) / _SIZES, 2 * special.j1(_SIZES) / _SIZES
_RIM = special.j0(_SIZES)


def _models(box: _Neighbourhood, is_stalled: bool) -> tuple[_Models, _Models]:
    """Return the cavities, which are negative, and the walls.

    An expanding shell's cavity is a uniform sphere, and its wall a hollow sphere in position and velocity. A hole at
    rest lies within its gas or pierces it. Its wall is a rim: caps would be lost in the cavity's line.
    """
    if is_stalled:
        cavity, wall, lines_kms = np.concatenate([_SPHERE, _CYLINDER], 1), _RIM, DISPERSIONS_KMS
    else:
        speeds = box.v_exp_kms / box.channel_kms * V_EXP_FACTORS[:, None, None]
        phase = np.hypot(_SIZES, speeds * _K_ALONG).astype(np.float32)
        cavity, wall, lines_kms = _SPHERE, np.sin(phase) / phase, WALL_LINES_KMS * max(1, box.v_exp_kms / FAST_KMS)
    return _variants(box, -cavity, np.zeros(1), DISPERSIONS_KMS), _variants(box, wall, THICKNESSES, lines_kms)


def _variants(box: _Neighbourhood, shapes: Array, thicknesses: Array, lines_kms: Array) -> _Models:
    """Each of the shapes, [radius factor, shape, k across, k along or 1], with each thickness and each line."""
    transforms = shapes[:, :, None].astype(np.float32) * _smoothings(box, thicknesses, lines_kms)
    counts = shapes.shape[1], len(thicknesses), len(lines_kms)
    _, thickness, line = np.indices(counts).reshape(3, -1)  # of each variant
    transforms = transforms.reshape(len(shapes), -1, *transforms.shape[3:])
    return _Models(transforms, thicknesses[thickness], lines_kms[line], _log_prior(*counts))


def _smoothings(box: _Neighbourhood, across: Array, along_kms: Array) -> Array:
    """[pair of widths, k across, k along]: the transforms of Gaussians, widened by the beam and the resampling."""
    on_sky = np.exp(-0.5 * (across[:, None] ** 2 + box.blur**2) * _K_ACROSS**2).astype(np.float32)
    line_variances = (along_kms[:, None] / box.channel_kms) ** 2 + RESAMPLING_VARIANCE
    in_line = np.exp(-0.5 * line_variances * _K_ALONG**2).astype(np.float32)
    in_line[in_line < 1e-6] = 0  # arithmetic on subnormal numbers is slow
    return (on_sky[:, None, :, None] * in_line[:, None]).reshape(-1, len(_K_ACROSS), len(_K_ALONG))


def _log_prior(*counts: int) -> Array:
    """Return the log of the prior of each variant, where the parameters have so many values each."""
    return -np.ravel(sum(steps**2 for steps in np.ix_(*(np.linspace(-1, 1, count) for count in counts))))


def _whitening(box: _Neighbourhood, waves: Array, least_roughness: float) -> Array:
    """[k across, mode, channel]: turns the spectrum of each wave of the surrounding gas into white noise.

    Each channel is divided by its roughness, after which the gas is taken to be alike in all of them.
    """
    known = box.is_known.mean(1)
    is_used = known > 0.5 * known.max()
    variances = waves**2 @ (_K_ACROSS.astype(np.float32) @ _MEAN_ACROSS) * is_used
    roughness = np.sqrt(_MEAN_OF_CHANNELS @ variances / (_MEAN_OF_CHANNELS @ is_used + 1e-9))
    # The small floors here and below keep a cube with no noise from dividing by zero.
    least = max(least_roughness * roughness[CHANNELS // 2], 1e-3 * roughness.max(), 1e-6)
    modes = _MODES * (is_used / np.maximum(roughness, least)).astype(np.float32)
    power = _MEAN_ACROSS @ (_MEAN_OF_MODES @ (modes @ waves) ** 2).T
    k_along = np.pi * np.arange(CHANNELS) / CHANNELS * box.v_exp_kms / box.channel_kms
    straying = np.exp((SHAPE_BLUR * _K_ACROSS[:, None]) ** 2 + (SPEED_BLUR * k_along) ** 2).astype(np.float32)
    power = (power + 1e-4 * power.mean() + 1e-6) * straying
    # Filling the blanks takes power from the odd waves, and adds it to the round ones that the shell is fitted with.
    power /= np.float32(known.max() * box.seen)
    return modes / np.sqrt(power)[:, :, None]


@dataclass(frozen=True)
class _Fit:
    """The fit of all the models, averaged by their weights. It is linear, so that it can be made on other data."""

    filters: Array  # [missing or wall, k across, channel]
    model: Array  # [channel, wave]: the fitted shell
    cavity: Array  # [k across, channel]: its cavity alone, in any unit
    cavity_weights: Array  # of each variant
    wall_weights: Array
    scatter: Array  # of each amount among the models

    def amounts(self, waves: Array) -> Array:
        """The missing and the wall's brightness, summed over the box."""
        return np.einsum("akc,kc->a", self.filters, _TO_WAVES @ waves.T)

    def amounts_elsewhere(self, waves: Array) -> Array:
        """[missing or wall, pixel]: what it gives at each place, once the shell is taken out."""
        return _to_maps((self.filters.transpose(0, 2, 1) @ _TO_ALL_WAVES * (waves - self.model)).sum(1))


@dataclass(frozen=True)
class _NormalMatrix:
    """The symmetric 2 by 2 matrix of the least squares of each pair of a cavity and a wall.

    Its terms are products of the models through the inverse covariance, as [radius factor, cavity, wall].
    """

    cavity_by_cavity: Array
    wall_by_wall: Array
    cavity_by_wall: Array

    def solve(self, on_cavity: Array | float, on_wall: Array | float) -> tuple[Array, Array]:
        """Return the amounts of the cavity and of the wall, given the projections of some data on the two."""
        cavity, wall, overlap = self.cavity_by_cavity, self.wall_by_wall, self.cavity_by_wall
        determinant = np.maximum(cavity * wall - overlap**2, LEAST_DETERMINANT * cavity * wall)
        missing = (wall * on_cavity - overlap * on_wall) / determinant
        swept = (cavity * on_wall - overlap * on_cavity) / determinant
        return missing, swept


def _fit(waves: Array, whitening: Array, cavities: _Models, walls: _Models) -> _Fit:
    """Fit every pair of a cavity and a wall to waves[channel, wave], and average the pairs by their likelihood."""
    # A model's product with data, or with another model, is taken through the inverse covariance.
    with_data = (whitening @ _TO_CHANNELS.T).transpose(0, 2, 1) @ whitening  # [k across, k along, channel]
    with_model = with_data @ _TO_CHANNELS.T * (_TO_WAVES**2).sum(1)[:, None, None]
    weighted_data = (with_data @ (_TO_WAVES @ waves.T)[:, :, None]).ravel()

    def flattened(models: _Models) -> tuple[Array, Array]:
        """[radius factor, variant, k]: the models, and the same times the inverse covariance."""
        radii, variants, *wavenumbers = models.transforms.shape
        weighted = (models.transforms.reshape(-1, *wavenumbers).transpose(1, 0, 2) @ with_model).transpose(1, 0, 2)
        return models.transforms.reshape(radii, variants, -1), weighted.reshape(radii, variants, -1)

    (cavity, weighted_cavity), (wall, weighted_wall) = flattened(cavities), flattened(walls)
    normal_matrix = _NormalMatrix(
        cavity_by_cavity=np.einsum("rck,rck->rc", weighted_cavity, cavity)[:, :, None].astype(float),
        wall_by_wall=np.einsum("rwk,rwk->rw", weighted_wall, wall)[:, None].astype(float),
        cavity_by_wall=(weighted_cavity @ wall.transpose(0, 2, 1)).astype(float),
    )
    data_on_cavity = (cavity @ weighted_data)[:, :, None].astype(float)
    data_on_wall = (wall @ weighted_data)[:, None].astype(float)
    missing, swept = normal_matrix.solve(data_on_cavity, data_on_wall)

    # How far χ² falls. A pair gains nothing from a cavity that is bright or a wall that is dark.
    gain_of_cavity = data_on_cavity.clip(0) ** 2 / normal_matrix.cavity_by_cavity
    gain_of_wall = data_on_wall.clip(0) ** 2 / normal_matrix.wall_by_wall
    gain_of_both = missing * data_on_cavity + swept * data_on_wall
    gain = np.where((missing > 0) & (swept > 0), gain_of_both, np.maximum(gain_of_cavity, gain_of_wall))
    log_prior = _log_prior(len(RADIUS_FACTORS))[:, None, None] + cavities.log_prior[:, None] + walls.log_prior
    weights, sharp_weights = (
        special.softmax(gain / 2 * most**2 / max(gain.max(), most**2) + log_prior)
        for most in (MOST_SIGNIFICANCE, MOST_SIGNIFICANCE_FOR_THICKNESS)
    )

    def mixed(of_cavity: Array, of_wall: Array) -> Array:
        """[k across, k along]: the weighted mean over the pairs of so much of each part."""
        cavity_shares, wall_shares = (weights * of_cavity).sum(2, np.float32), (weights * of_wall).sum(1, np.float32)
        return (np.tensordot(cavity_shares, cavity) + np.tensordot(wall_shares, wall)).reshape(-1, len(_K_ALONG))

    # Each row of the inverse of the normal matrix mixes the two models into the filter that measures one amount.
    filters = np.array([mixed(*normal_matrix.solve(1, 0)), mixed(*normal_matrix.solve(0, 1))])
    scatter = [np.sqrt((weights * (amount - (weights * amount).sum()) ** 2).sum()) for amount in (missing, swept)]
    return _Fit(
        filters=(filters[:, :, None] @ with_data)[:, :, 0],
        model=(mixed(missing, swept) @ _TO_CHANNELS).T @ _TO_WAVES,
        cavity=mixed(np.ones(1), np.zeros(1)) @ _TO_CHANNELS,
        cavity_weights=weights.sum((0, 2)),
        wall_weights=sharp_weights.sum((0, 1)),
        scatter=np.array(scatter),
    )
