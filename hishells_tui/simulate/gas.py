"""Optically thin gas of several kinds, so that no model learns the habits of one simulator.

Every cube is [channel, y, x], with the search grid's usual channels and, but for the Perseus arm, arbitrary units.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage

from hishells_tui.arrays import Array, Shape
from hishells_tui.cube.grid import Grid
from hishells_tui.physics.rotation import lsr_velocity_kms

# The Perseus arm of Daigle et al. (2003), section 6.
BOX = (384, 128, 128)  # depth, y, x
CELL_KPC = 0.00075
DISTANCE_KPC = 2.0
L_DEG, B_DEG = 138.0, -1.4  # the middle of the paper's first test cube
KOLMOGOROV = 11 / 3
DISPERSION_KMS = 20.0
THERMAL_KMS = 0.908  # sqrt(kT/m) at 100 K
DENSITY_CM3 = 4.0  # the mean. The paper leaves its α open; this peaks near 100 K, as the Galactic plane does
COLUMN_PER_K_KMS = 1.823e18
CM_PER_KPC = 3.086e21


def fractal(rng: Generator, shape: tuple[int, ...], slope: float, stretch: tuple[float, ...] | None = None) -> Array:
    """A Gaussian field of unit variance whose power falls as k^-slope, drawn out by `stretch` along each axis."""
    waves = [*(fft.fftfreq(n) for n in shape[:-1]), fft.rfftfreq(shape[-1])]
    scaled = [(k * s).astype(np.float32) for k, s in zip(waves, stretch or (1,) * len(shape), strict=True)]
    k_squared = sum(k**2 for k in np.ix_(*scaled)) + np.float32(1 / max(shape) ** 2)
    noise = rng.standard_normal((*k_squared.shape, 2), np.float32).view(np.complex64)[..., 0]
    field = fft.irfftn(noise * k_squared ** np.float32(-slope / 4), shape)
    return (field - field.mean()) / field.std()


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _arms(rng: Generator, shape: Shape) -> Array:
    """The smooth emission of a few spiral arms, which drift in velocity and fade with latitude."""
    channel, y, x = (np.linspace(0, 1, n, dtype=np.float32) for n in shape)
    brightness = np.zeros(shape, np.float32)
    for _ in range(rng.integers(2, 6)):
        centre = rng.uniform(0.15, 0.85) + rng.normal(0, 0.04) * (x - 0.5)
        spectrum = np.exp(-0.5 * ((channel[:, None] - centre) * shape[0] / rng.uniform(4, 16)) ** 2)
        height = rng.uniform(0.3, 1) * np.exp(-0.5 * ((y - rng.uniform(0.2, 0.8)) / log_uniform(rng, 0.3, 2)) ** 2)
        brightness += spectrum[:, None, :] * height[:, None]
    return brightness


def _broadened(rng: Generator, cube: Array) -> Array:
    """Cold gas with narrow lines, and some share of warm gas with wide ones."""
    cold = ndimage.gaussian_filter1d(cube, log_uniform(rng, 0.5, 3), axis=0)
    warm = ndimage.uniform_filter1d(ndimage.uniform_filter1d(cold, 9, axis=0), 9, axis=0)
    return cold + rng.uniform(0, 0.6) * (warm - cold)


def cascade(rng: Generator, shape: Shape) -> Array:
    """A log-normal cascade in position and velocity at once."""
    field = fractal(rng, shape, rng.uniform(3.0, 4.6), (log_uniform(rng, 0.15, 1.2), 1, rng.uniform(0.8, 1.3)))
    return _broadened(rng, _arms(rng, shape) * np.exp(rng.uniform(0.08, 0.8) * field))


def filaments(rng: Generator, shape: Shape) -> Array:
    """Sheets and threads with gaps between them, which pass for shells more often than anything else."""
    stretch = (log_uniform(rng, 0.2, 0.8), log_uniform(rng, 0.5, 2), 1)
    ridges = np.exp(-np.abs(fractal(rng, shape, rng.uniform(3.6, 5), stretch)) / rng.uniform(0.15, 0.6))
    field = fractal(rng, shape, rng.uniform(3.2, 4.2), stretch)
    cube = np.exp(rng.uniform(0.2, 0.6) * field) * (1 + log_uniform(rng, 0.3, 2.5) * ridges)
    return _broadened(rng, _arms(rng, shape) * cube)


def clouds(rng: Generator, shape: Shape) -> Array:
    """Gaussian lines whose strength and centre wander over the sky, as a decomposition of real spectra gives."""
    cube = np.zeros(shape, np.float32)
    slope, patchiness = rng.uniform(2.4, 3.6), rng.uniform(0.3, 0.9)
    for _ in range(round(shape[0] / log_uniform(rng, 2, 8))):
        centre, width, wander = rng.uniform(0.1, 0.9) * shape[0], log_uniform(rng, 0.9, 6), rng.uniform(0.5, 3)
        reach = 3.5 * (width + wander)
        near = np.arange(max(0, int(centre - reach)), min(shape[0], int(centre + reach)))
        offset = (near - centre).astype(np.float32)[:, None, None] - wander * fractal(rng, shape[1:], slope + 0.5)
        column = patchiness * fractal(rng, shape[1:], slope) + rng.normal(0, 0.4)
        cube[near] += np.exp(column - 0.5 * (offset / width) ** 2)
    return cube


def sheets(rng: Generator, shape: Shape) -> Array:
    """Thin sheets and long fibres that curl, and drift in velocity across the sky, as in diffuse gas."""
    field = fractal(rng, shape, rng.uniform(3.2, 4), (log_uniform(rng, 0.2, 0.8), 1, 1))
    cube = np.exp(rng.uniform(0.15, 0.5) * field)
    for _ in range(2):
        stretch = (log_uniform(rng, 0.2, 1), *rng.permutation([1, log_uniform(rng, 1.5, 6)]))
        fibres = np.exp(-abs(fractal(rng, shape, rng.uniform(3.6, 4.8), stretch) - rng.uniform(0, 1.2)) / 0.2)
        cube += log_uniform(rng, 0.2, 2) * warped(rng, fibres, rng.uniform(2, 12))
    return _broadened(rng, _arms(rng, shape) * cube)


def sharp_clouds(rng: Generator, shape: Shape) -> Array:
    """Clouds with sharp edges in smoother gas. The gaps between them have an outline, but are no cavities."""
    stretch = (log_uniform(rng, 0.2, 0.8), 1, 1)
    outline = fractal(rng, shape, rng.uniform(3.8, 5), stretch) - rng.uniform(-0.3, 1)
    inside = 0.5 + 0.5 * np.tanh(outline / log_uniform(rng, 0.04, 0.3))
    texture = np.exp(rng.uniform(0.15, 0.6) * fractal(rng, shape, rng.uniform(3.2, 4.2), stretch))
    cube = warped(rng, texture * (1 + log_uniform(rng, 0.5, 6) * inside), rng.uniform(0, 5))
    return _broadened(rng, _arms(rng, shape) * cube)


def caustics(rng: Generator, shape: Shape) -> Array:
    """A long line of sight through mild gas, as in the Galactic plane. Its structure comes from its motions.

    Where they part the gas in velocity, they leave a lens between two bright caps, which is no cavity in space.
    """
    box, stretch = (3 * shape[0] // 2, *shape[1:]), (log_uniform(rng, 0.04, 0.5), 1, rng.uniform(0.8, 1.3))
    density = np.exp(rng.uniform(0.15, 0.8) * fractal(rng, box, rng.uniform(3.3, 4.4), stretch))
    rotation = np.linspace(-3, shape[0] + 3, box[0], dtype=np.float32)[:, None, None]
    motions = rng.uniform(1.2, 5) * fractal(rng, box, rng.uniform(3.6, 4.9), stretch)
    gas = Gas(density * (_arms(rng, box) + log_uniform(rng, 0.1, 2)), rotation + motions, 0.6)
    cube = emission(gas, shape)
    return _broadened(rng, cube) if rng.random() < 0.5 else ndimage.gaussian_filter1d(cube, 0.8, axis=0)


def warped(rng: Generator, cube: Array, pixels: float) -> Array:
    """A periodic cube with its spectra moved smoothly over the sky, by about so many pixels."""
    _, rows, columns = cube.shape
    y, x = np.indices((rows, columns)) + pixels * np.array([fractal(rng, (rows, columns), 6) for _ in "yx"])
    corners = [(np.floor(y) + dy, np.floor(x) + dx) for dy, dx in np.ndindex(2, 2)]
    moved = np.zeros_like(cube)
    for row, column in corners:
        share = ((1 - abs(y - row)) * (1 - abs(x - column))).astype(np.float32)
        moved += share * cube.reshape(len(cube), -1).take((row % rows * columns + column % columns).astype(int), 1)
    return moved


def disc(rng: Generator, shape: Shape, texture: float = 1) -> tuple[Array, Array]:
    """Maps [y, x] of a rotating disc, from a dwarf to a large spiral: its column, and the channel of its line.

    `texture` scales its arms, its central hole and its warp.
    """
    y, x = np.ix_(*(np.arange(n, dtype=np.float32) - n * rng.uniform(0.3, 0.7) for n in shape[1:]))
    sky = (x + 1j * y) * np.exp(1j * rng.uniform(0, 2 * np.pi)) / (shape[1] * rng.uniform(0.2, 0.7))
    plane = sky.real + 1j * sky.imag / rng.uniform(0.35, 0.95)
    radius, azimuth = abs(plane) + 1e-3, np.angle(plane)
    arms = texture * rng.uniform(0, 0.9) * np.cos(rng.integers(2, 5) * azimuth + rng.uniform(3, 8) * np.log(radius))
    column = np.exp(arms - radius ** rng.uniform(1.5, 5))
    column *= 1 - texture * rng.random() * np.exp(-((radius / rng.uniform(0.1, 0.4)) ** 2))

    speed_channels = shape[0] * log_uniform(rng, 0.06, 0.6)
    curve = np.tanh(radius / rng.uniform(0.05, 0.4)) * (1 - rng.uniform(-0.1, 0.4) * radius)  # a fall closes rings
    channel = speed_channels * curve * np.cos(azimuth + texture * rng.normal(0, 0.2) * radius)
    return column, channel + shape[0] * rng.uniform(0.75, 0.9) - max(speed_channels, 0.33 * shape[0])


def galaxy(rng: Generator, shape: Shape, texture: float = 1) -> Array:
    """A disc of turbulent gas with one line at each place. Its channel maps are arcs and rings, and none is a shell.

    `texture` scales all that makes it uneven.
    """
    column, centre = disc(rng, shape, texture)
    column = column * np.exp(texture * rng.uniform(0.1, 0.6) * fractal(rng, shape[1:], rng.uniform(1.5, 3.5)))
    centre = centre + texture * rng.uniform(0.3, 2.5) * fractal(rng, shape[1:], 3)
    width = np.hypot(rng.uniform(2.5, 7), rng.uniform(0.3, 0.8) * np.hypot(*np.gradient(centre)))  # the beam adds to it
    channels = np.arange(shape[0])[:, None, None]
    cube = column / width * np.exp(-0.5 * ((channels - centre) / width) ** 2)
    clumps = np.exp(texture * rng.uniform(0, 0.5) * fractal(rng, shape, rng.uniform(3, 4), (0.3, 1, 1)))
    return (cube * clumps).astype(np.float32)


@dataclass(frozen=True)
class Gas:
    """Gas in three dimensions, [depth, y, x]: how much is in each cell, and the channel of its velocity."""

    density: Array
    channel: Array
    line_width: float


def turbulent_gas(rng: Generator, shape: Shape, margin: float = 0.08) -> Gas:
    """Rotation spreads it over the band, but for this share at each end."""
    box = (int(1.4 * shape[0] * (1 - 2 * margin) / 0.84 + 1e-9), *shape[1:])
    stretch = (log_uniform(rng, 0.25, 1), 1, 1)
    density = np.exp(rng.uniform(0.4, 1.1) * fractal(rng, box, rng.uniform(2.8, 3.8), stretch))
    arms = _arms(rng, box)
    rotation = np.linspace(margin * shape[0], (1 - margin) * shape[0], box[0], dtype=np.float32)[:, None, None]
    motions = rng.uniform(1.5, 5) * fractal(rng, box, rng.uniform(3.4, 4), stretch)
    return Gas(density * (arms + 0.1), rotation + motions, log_uniform(rng, 0.7, 3))


def deposit(mass: Array, channel: Array, pixel: Array, shape: Shape) -> Array:
    """Add up parcels of gas, each shared between its two nearest channels. `pixel` is y × width + x."""
    channel = np.clip(channel, -1, shape[0]) + 1
    below, plane = channel.astype(np.intp), shape[1] * shape[2]
    index, upper = (below * plane + pixel).ravel(), (mass * (channel - below)).ravel()
    size = (shape[0] + 3) * plane
    cube = np.bincount(index, mass.ravel() - upper, size) + np.bincount(index + plane, upper, size)
    return cube.reshape(-1, *shape[1:])[1:-2].astype(np.float32)


def emission(gas: Gas, shape: Shape) -> Array:
    """The gas as a telescope sees it (the paper's equation 12)."""
    pixel = np.arange(shape[1] * shape[2]).reshape(shape[1:])
    return ndimage.gaussian_filter1d(deposit(gas.density, gas.channel, pixel, shape), gas.line_width, axis=0)


def perseus_arm(rng: Generator) -> tuple[Array, Grid]:
    """The paper's purely turbulent arm in kelvin, in which no shell should be found."""
    grid = Grid.galactic(
        (128, *BOX[1:]), L_DEG, B_DEG, float(lsr_velocity_kms(L_DEG, B_DEG, DISTANCE_KPC)), beam_arcmin=1.2
    )
    l_deg, b_deg = grid.to_galactic(np.arange(BOX[2]), np.arange(BOX[1])[:, None])
    distance_kpc = DISTANCE_KPC + CELL_KPC * (np.arange(BOX[0]) - BOX[0] / 2)
    v_kms = lsr_velocity_kms(l_deg, b_deg, distance_kpc[:, None, None])  # equations 8 to 11
    v_kms += DISPERSION_KMS * fractal(rng, BOX, KOLMOGOROV)
    density = fractal(rng, BOX, KOLMOGOROV)
    density -= density.min()
    alpha = DENSITY_CM3 / density.mean() * CELL_KPC * CM_PER_KPC / COLUMN_PER_K_KMS / grid.channel_kms
    return emission(Gas(alpha * density, grid.channel(v_kms), THERMAL_KMS / grid.channel_kms), grid.shape), grid
