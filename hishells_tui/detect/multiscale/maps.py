"""The maps that the convolutional network is given: one octave of a cube, in forms that have no unit.

The network answers once for each *cell* of two channels by two by two pixels. Four maps have a value for each voxel,
and the others one for each cell. All are zero where the cube is blank, and none changes when an axis is reversed.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from hishells_tui.arrays import Array, Blur, arcsinh, halve
from hishells_tui.detect.multiscale.whiten import MatchedFilter, Whitened, fill_blanks

VOXEL_MAPS = ("contrast", "scaled contrast", "roughness", "whitened")
# The radius in pixels and the expansion velocity in channels of the matched filter's model shells.
MODEL_SIZES = tuple((radius, v_exp) for radius in (3.7, 4.8, 6.2) for v_exp in (4.5, 8.5))
LINE_OF_SIGHT = ("lower far contrast", "higher far contrast", "far gas", "contrast of the band")
CELL_MAPS = (
    *("coverage", "is finest octave", "brightness", "scatter", "share of bright gas", "absorbed"),
    *LINE_OF_SIGHT,
    *(f"response {radius} {v_exp}" for radius, v_exp in MODEL_SIZES),
)
STEPS_PER_UNIT = 32  # the maps are bytes, and so reach from -4 to 4
SIDE_MULTIPLE = 4  # the network halves each axis twice

# Brightness counts by its logarithm above this many times the noise, and above this share of the bright gas.
KNEE_NOISES, KNEE_SHARE = 2.0, 0.005
DEEPEST_KNEES = -6  # absorption is cut off here, so that one pixel cannot outweigh a ring
SURROUNDINGS_PX = 5.0  # σ of the gas that a contrast is taken against: about the radius that an octave looks for
SCATTER_BLUR = (3.0, 6.0)  # σ in channels and pixels of the region whose scatter a contrast is compared with
LEAST_SCATTER = 0.003  # in the log of brightness
FAR_CELLS = (5, 20)  # from and to: the velocities at which a radio source's shadow shows too, and a shell does not


@dataclass(frozen=True)
class Maps:
    """Bytes, padded with blanks to a multiple of SIDE_MULTIPLE voxels along each axis."""

    voxels: Array  # [map of VOXEL_MAPS, channel, y, x]
    cells: Array  # [map of CELL_MAPS, channel / 2, y / 2, x / 2]

    @property
    def has_data(self) -> Array:
        """[channel / 2, y / 2, x / 2]"""
        return self.cells[CELL_MAPS.index("coverage")] > 0


def octave_maps(observed: Array, absorbed: Array, white: Whitened, matched: MatchedFilter, is_halved: bool) -> Maps:
    """Make the maps of a cube, on its own pixels or on pixels of twice their size.

    Parameters
    ----------
    observed : array [channel, y, x]
        In kelvin, with NaN for a blank.
    absorbed : bool array [y, x]
        Its spectra towards compact radio sources.
    white, matched
        The whitened cube and its matched filter, on the pixels of the maps.
    is_halved : bool
        Whether those pixels are twice the size of the cube's.
    """
    known = np.isfinite(observed)
    kelvin = observed if known.all() else fill_blanks(observed, known)
    fine_power = _fine_power(kelvin)
    absorbed = absorbed[None].astype(np.float32)
    knee_k = max(KNEE_NOISES * white.noise_k * (1 + is_halved / 2), KNEE_SHARE * white.bright_k)
    knees = np.maximum(kelvin / knee_k, DEEPEST_KNEES)
    log = arcsinh(knees)
    if is_halved:  # the mean of the logs shows a cavity in the haze, where that of the brightness shows its few clouds
        knees, log, fine_power, absorbed = map(halve, (knees, log, fine_power, absorbed))
        known = halve(known.astype(np.float32)) > 0

    del kelvin  # a mosaic's arrays are large, so each goes as soon as it is used
    voxels = np.zeros((len(VOXEL_MAPS), *_padded_shape(log.shape)), np.int8)
    surroundings, region = Blur(log.shape, 0.3, SURROUNDINGS_PX), Blur(log.shape, *SCATTER_BLUR)

    fine_power /= knees * knees + 1
    del knees
    fine_power /= region.up(region.mean_down(fine_power * known, known)) + 1e-20
    _write_bytes(voxels[VOXEL_MAPS.index("roughness")], np.log(fine_power + 0.1) * known)
    del fine_power

    contrast = (log - surroundings.up(surroundings.down(log))) * known
    _write_bytes(voxels[VOXEL_MAPS.index("contrast")], arcsinh(5 * contrast))
    scatter = region.up(np.sqrt(region.mean_down(contrast * contrast, known)) + LEAST_SCATTER)
    scaled = np.divide(contrast, scatter, out=contrast)
    _write_bytes(voxels[VOXEL_MAPS.index("scaled contrast")], scaled)
    _write_bytes(voxels[VOXEL_MAPS.index("whitened")], white.values)

    coverage = _cell_means(known.astype(np.float32))
    share = 1 / np.maximum(coverage, 1e-6)  # turns a mean over a cell into one over its data
    gas = _cell_means(white.gas * known) * share
    by_cell: list[Array | float] = [
        coverage,
        float(not is_halved),
        _cell_means(log * known) * share / 2 - 0.5,
        np.log(_cell_means(scatter * known) * share / 0.15 + 1e-6) / 1.5,
        np.log(gas + 0.01) / 2 + 1,
        _cell_means(absorbed.repeat(2, 0)),
        *_far_contrasts(_cell_means(scaled), gas, coverage),
    ]
    del log, scatter, contrast, scaled
    by_cell += [_cell_maxima(response) / 2.5 for response in matched.responses(MODEL_SIZES)]
    cells = np.zeros((len(CELL_MAPS), *(length // 2 for length in voxels.shape[1:])), np.int8)
    for result, values in zip(cells, by_cell, strict=True):
        _write_bytes(result, values * (coverage > 0))
    return Maps(voxels, cells)


def _fine_power(kelvin: Array) -> Array:
    """The square of each pixel's excess over its four neighbours. A cavity is a place without filaments."""
    padded = np.pad(kelvin, ((0, 0), (1, 1), (1, 1)), "edge")
    excess = padded[:, :-2, 1:-1] + padded[:, 2:, 1:-1]
    excess += padded[:, 1:-1, :-2]
    excess += padded[:, 1:-1, 2:]
    excess -= 4 * kelvin
    excess /= max(excess.max(), -excess.min(), 1e-30)  # only its ratios matter, and its square must fit a float32
    return np.square(excess, out=excess)


def _far_contrasts(scaled: Array, gas: Array, coverage: Array) -> list[Array]:
    """What the rest of each cell's line of sight shows.

    Returns the lower and the higher of the mean contrasts in the gas to either side in velocity, the log of that gas
    over the cell's own, and the mean contrast of the whole band, which shows continuum that was left in.
    """
    near, far = FAR_CELLS
    one_side = np.r_[np.ones(far - near), np.zeros(far + near - 1)]
    weights = gas * coverage
    own = ndimage.uniform_filter1d(weights, 3, axis=0) + 0.01
    sides, total = [], 0
    for window in (one_side, one_side[::-1]):
        weight, product = (ndimage.correlate1d(a, window, 0, mode="constant") for a in (weights, weights * scaled))
        sides.append(1.5 * product / (weight + own))
        total = total + weight
    band = 3 * scaled.sum(0, keepdims=True) / (coverage.sum(0, keepdims=True) + 1)
    return [np.minimum(*sides), np.maximum(*sides), np.log(total / own + 0.5) / 2 - 1, band]


def _padded_shape(shape: tuple[int, ...]) -> list[int]:
    return [length + -length % SIDE_MULTIPLE for length in shape]


def _even(cube: Array, mode: str = "constant") -> Array:
    padding = [(0, length % 2) for length in cube.shape]
    return np.pad(cube, padding, mode) if any(after for _, after in padding) else cube  # type: ignore[call-overload]


def _cell_means(cube: Array) -> Array:
    cube = _even(cube)
    cube = cube[::2] + cube[1::2]
    cube = cube[:, ::2] + cube[:, 1::2]
    return (cube[:, :, ::2] + cube[:, :, 1::2]) / 8


def _cell_maxima(response: Array) -> Array:
    """Of a response that has one plane for each two channels."""
    cube = _even(response, "edge")[: len(response)]
    cube = np.maximum(cube[:, ::2], cube[:, 1::2])
    return np.maximum(cube[:, :, ::2], cube[:, :, 1::2])


def _write_bytes(result: Array, values: Array) -> None:
    for plane, source in zip(result, values, strict=False):  # a plane at a time stays in the cache
        plane[: source.shape[0], : source.shape[1]] = np.rint(source * STEPS_PER_UNIT).clip(-127, 127)
