"""Shells to put into a cube: painted on any cube, or blown in three-dimensional gas."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.special import expit

from hishells_tui.arrays import Array, Box
from hishells_tui.cube.grid import Voxels
from hishells_tui.inputs import Range
from hishells_tui.shell import FAST_CHANNELS, Shell, stretch_and_shear
from hishells_tui.simulate.gas import Gas, deposit, fractal, log_uniform

FAST_BRIGHTNESS = 0.08  # of a fast shell's wall at a contrast of 1, over that of the brightest gas along its line
FAST_V_EXP_CHANNELS = (FAST_CHANNELS, 50)  # 30 to 80 km/s
LEAST_VISIBLE_CONTRAST = 0.2  # turbulence alone leaves such dips everywhere
EDGE_OF_GAS = 0.03  # where a spectrum has fallen to this share of its peak


@dataclass(frozen=True)
class TrueShell(Shell):
    contrast: float = field(kw_only=True)  # the share of the gas that the cavity lacks
    morphology: str = field(kw_only=True, default="expanding")

    @property
    def is_visible(self) -> bool:
        """Whether it changes the cube enough to be asked for. A fast shell is seen by its cap, not its cavity."""
        return self.morphology == "fast" or self.contrast >= LEAST_VISIBLE_CONTRAST


def _waves(rng: Generator, direction: list[Array], wavenumber: float) -> Array:
    """A random smooth pattern of unit variance over the sphere."""
    waves = rng.normal(0, wavenumber, (6, 3)).tolist()
    phases = [sum(k * d for k, d in zip(wave, direction, strict=True)) + rng.uniform(0, 6.3) for wave in waves]
    return np.asarray(sum(np.cos(phase) for phase in phases)) / 3**0.5


def _wall_pattern(rng: Generator, direction: list[Array]) -> Array:
    """How much wall lies in each direction: it is lumpy, and often open on one side or short of a cap."""
    lumpiness = rng.uniform(0.1, 0.7)
    pattern = np.exp(lumpiness * _waves(rng, direction, rng.uniform(1, 3)) - lumpiness**2 / 2)
    if rng.random() < 0.6:
        side = rng.normal(size=3) * (rng.choice([1, 4]), 1, 1)
        towards = sum(s * d for s, d in zip((side / np.linalg.norm(side)).tolist(), direction, strict=True))
        pattern *= expit((rng.uniform(0.1, 0.8) - towards) / 0.12)
    return pattern


def _offsets(shell: Shell, box: Box) -> list[Array]:
    """Of each voxel from the centre: along velocity and the minor and major axes, with the wall at 1."""
    centre = shell.channel, shell.y, shell.x
    dv, dy, dx = np.ix_(*(np.arange(side.start, side.stop) - c for side, c in zip(box, centre, strict=True)))
    return [offset.astype(np.float32) for offset in (dv / shell.v_exp_channels, *shell.along_axes(dy, dx))]


def paint_expanding(rng: Generator, cube: Voxels, shell: TrueShell, has_cavity: bool = True) -> None:
    """Carve a cavity out of the gas, and raise a wall around it on an ellipsoid in position and velocity."""
    box = shell.box(cube.shape)
    part, (along, minor, major) = cube[box], _offsets(shell, box)
    dv = along * shell.v_exp_channels
    across = np.hypot(minor, major)
    distance = np.hypot(along, across) + 1e-6
    direction = [along / distance, minor / distance, major / distance]
    wobble = 1 + rng.uniform(0, 0.08) * _waves(rng, direction, 1.7)
    thickness, line_width = max(log_uniform(rng, 0.04, 0.26), 0.45 / shell.radius_px), rng.uniform(0.2, 2.2)

    inside = expit((1 - thickness * rng.uniform(0, 1.7) - distance * wobble) / (0.5 * thickness))
    wall = np.exp(-0.5 * ((distance * wobble - 1) / thickness) ** 2) * _wall_pattern(rng, direction)
    if rng.random() < 0.55:  # the swept gas had its own spread of velocities, whatever the wall's speed
        chord = np.sqrt(np.clip(1 - (across * wobble) ** 2, 0, 1))
        inside = chord * np.exp(-0.5 * (dv / min(log_uniform(rng, 1.2, 5), 0.8 * shell.v_exp_channels)) ** 2)
    wall *= 1 + rng.uniform(-0.6, 0.7) * direction[0] ** 2  # the caps need not be as bright as the ring
    if rng.random() < 0.08:  # stalled: a ring without caps
        wall *= 1 - direction[0] ** 2
    inside, wall = (ndimage.gaussian_filter1d(a, line_width, axis=0) for a in (inside, wall))
    inside /= max(inside.max(), 1e-6)

    gas = np.nan_to_num(part)
    ambient = max(float((gas * inside).sum() / inside.sum().clip(1e-6)), 0)
    strength = log_uniform(rng, 0.17, 1.6) if rng.random() < 0.92 else log_uniform(rng, 1.6, 5)
    swept = ambient + rng.choice([0, rng.random(), 1], p=[0.5, 0.25, 0.25]) * (gas - ambient)
    cube[box] = part + (shell.contrast * (strength * swept * wall - has_cavity * gas * inside)).astype(np.float32)


def paint_stalled(rng: Generator, cube: Voxels, shell: TrueShell, pierces_all: bool = False) -> None:
    """A hole with a rim at rest and no caps: through the line of one cloud, or through all of a galaxy's disc."""
    box = (slice(0, cube.shape[0]), *shell.box(cube.shape)[1:]) if pierces_all else shell.box(cube.shape)
    part, (along, minor, major) = cube[box], _offsets(shell, box)
    across = np.hypot(minor, major) + 1e-6
    direction = [np.zeros_like(across), minor / across, major / across]
    across *= 1 + rng.uniform(0, 0.11) * _waves(rng, direction, 1.7)
    thickness = max(log_uniform(rng, 0.06, 0.25), 0.4 / shell.radius_px)
    hole = expit((1 - thickness * rng.uniform(0, 1.5) - across) / (0.5 * thickness))
    rim = np.exp(-0.5 * ((across - 1) / thickness) ** 2) * _wall_pattern(rng, direction)
    rim *= rng.uniform(0, 1) if pierces_all else log_uniform(rng, 0.15, 1.3)
    line = 1 if pierces_all else np.exp(-0.5 * abs(along / rng.uniform(0.5, 0.8)) ** rng.uniform(2, 3.5))

    gas = np.nan_to_num(part)
    if not pierces_all and rng.random() < 0.5:  # the cloud is smooth, and the gas around it is not disturbed
        gas = np.minimum(gas, np.average(gas, weights=np.broadcast_to(hole * line + 1e-9, gas.shape)))
    cube[box] = part + (shell.contrast * gas * line * (rim - hole)).astype(np.float32)


def paint_ragged(rng: Generator, cube: Voxels, shell: TrueShell, pierces_all: bool = False) -> None:
    """A bubble as clumpy gas makes it: it bulges where the gas is thin, leaves clouds inside, and has a wall of clumps.

    If it `pierces_all`, it is a hole through every channel, as in a galaxy's disc.
    """
    box = (slice(0, cube.shape[0]), *shell.box(cube.shape)[1:]) if pierces_all else shell.box(cube.shape)
    part, (along, minor, major) = cube[box], _offsets(shell, box)
    tilt = rng.normal(0, 0.2, 2)  # rotation and large eddies move one side of it in velocity
    along = np.zeros_like(minor) if pierces_all else along + tilt[0] * minor + tilt[1] * major
    distance = np.sqrt(along**2 + minor**2 + major**2) + 1e-6
    direction = [along / distance, minor / distance, major / distance]
    gas = np.nan_to_num(part)
    smooth = ndimage.gaussian_filter(gas, (1, *[max(0.7, shell.radius_px / 12)] * 2))
    excess = smooth - ndimage.gaussian_filter1d(smooth.mean((1, 2), keepdims=True), 1, axis=0)
    lobes = rng.uniform(0.04, 0.15) * _waves(rng, direction, 1.7) + rng.uniform(0.02, 0.09) * _waves(rng, direction, 4)
    distance = distance * np.exp(lobes + rng.uniform(0, 0.2) * np.tanh(excess / (excess.std() + 1e-9)))

    thickness, clumpiness = max(log_uniform(rng, 0.06, 0.25), 0.45 / shell.radius_px), rng.uniform(0.3, 1)
    clumps = np.exp(clumpiness * fractal(rng, gas.shape, 3.8, (0.6, 1, 1)) - clumpiness**2 / 2)
    wall = np.exp(-0.5 * ((distance - 1) / thickness) ** 2) * clumps * _wall_pattern(rng, direction)
    inside = expit((1 - thickness * rng.uniform(0, 1.3) - distance) / (0.5 * thickness))
    inside, wall = (ndimage.gaussian_filter1d(a, 1, axis=0) for a in (inside, wall))
    ambient = max(float((gas * inside).sum() / inside.sum().clip(1e-6)), 0)
    swept = gas if pierces_all else ambient + rng.uniform(0.3, 1) * (gas - ambient)
    cube[box] = part + (shell.contrast * (log_uniform(rng, 0.15, 1.3) * swept * wall - gas * inside)).astype(np.float32)


def paint_fast(rng: Generator, cube: Voxels, shell: TrueShell) -> None:
    """The thin, faint and lumpy wall of an old remnant, which shows only where there is no other gas."""
    box = shell.box(cube.shape)
    part, (along, minor, major) = cube[box], _offsets(shell, box)
    distance = np.sqrt(along**2 + minor**2 + major**2) + 1e-6
    direction = [along / distance, minor / distance, major / distance]
    lumpiness = rng.uniform(0.2, 1)
    pattern = np.exp(lumpiness * _waves(rng, direction, rng.uniform(1.5, 5)) - lumpiness**2 / 2)
    wall = np.exp(-0.5 * ((distance - 1) / max(log_uniform(rng, 0.04, 0.14), 0.45 / shell.radius_px)) ** 2) * pattern
    wall = ndimage.gaussian_filter1d(wall, rng.uniform(0.8, 4), axis=0)
    brightest_k = np.nan_to_num(part).mean((1, 2)).max()
    cube[box] = part + (shell.contrast * FAST_BRIGHTNESS * brightest_k * wall).astype(np.float32)


def blow(rng: Generator, cube: Array, gas: Gas, shell: TrueShell) -> None:
    """Sweep the gas inside a sphere into its moving wall, and add the change that this makes to the cube."""
    box = shell.box(cube.shape)
    size = (box[0].stop - box[0].start, box[1].stop - box[1].start, box[2].stop - box[2].start)
    half_depth = 3 + 7 * shell.contrast  # in cells: the deeper the sphere, the more of a channel's gas it holds
    column = gas.channel[:, box[1], box[2]].mean(axis=(1, 2))
    centre_depth = np.abs(column - shell.channel).argmin()

    per_pixel, layers = max(1, round(16 / shell.radius_px)), 48
    y, x = ((np.arange(s.start * per_pixel, s.stop * per_pixel) + 0.5) / per_pixel - 0.5 for s in box[1:])
    z, y, x = np.broadcast_arrays(*np.ix_(np.linspace(-1, 1, layers), y, x))
    distance = np.sqrt(z**2 + sum(a**2 for a in shell.along_axes(y - shell.y, x - shell.x)))
    z, y, x, distance = (a[distance < 1] for a in (z, y, x, distance + 1e-6))
    depth = np.clip(np.rint(centre_depth + z * half_depth), 0, len(gas.density) - 1)
    cell = tuple(np.rint(a).astype(np.intp) for a in (depth, y, x))
    mass = gas.density[cell] * (rng.uniform(0.75, 1) * 2 * half_depth / (layers - 1) / per_pixel**2)
    channel = gas.channel[cell]

    direction = [a / distance for a in (z, *shell.along_axes(y - shell.y, x - shell.x))]
    thickness = rng.uniform(0.05, 0.3)
    outward = (1 + thickness * (distance**3 - 0.5) + rng.uniform(0, 0.06) * _waves(rng, direction, 1.7)) / distance
    moved = shell.channel + shell.v_exp_channels * direction[0] + rng.uniform(0.1, 0.6) * (channel - shell.channel)
    neutral = rng.uniform(0.4, 1) * _wall_pattern(rng, direction) ** rng.random()

    def parcels(mass: Array, channel: Array, y: Array, x: Array) -> Array:
        row, col = np.rint(y).astype(np.intp) - box[1].start, np.rint(x).astype(np.intp) - box[2].start
        seen = (row >= 0) & (row < size[1]) & (col >= 0) & (col < size[2])
        return deposit(mass[seen], channel[seen] - box[0].start, (row * size[2] + col)[seen], size)

    wall = parcels(mass * neutral, moved, shell.y + (y - shell.y) * outward, shell.x + (x - shell.x) * outward)
    change = ndimage.gaussian_filter(wall, (0, 0.6, 0.6)) - parcels(mass, channel, y, x)
    cube[box] = np.maximum(cube[box] + ndimage.gaussian_filter1d(change, gas.line_width, axis=0), 0)


@dataclass(frozen=True)
class Population:
    """The ranges from which shells are drawn: evenly in the logarithm of the radius, and evenly in the rest."""

    radius_px: tuple[float, float] = (3.5, 40)
    v_exp_channels: tuple[float, float] = (3, 13)
    contrast: tuple[float, float] = (0.2, 0.9)
    least_gas: float = 0.2  # in which a shell is put, as a share of the bright gas


def place_shells(
    rng: Generator, cube: Voxels, count: int, population: Population, apart: float, known: Sequence[Shell] = ()
) -> list[TrueShell]:
    """Up to `count` shells, centred where there is gas, and no closer than `apart` to each other or the known."""
    step = max(1, min(cube.shape[1:]) // 32)
    sample = cube[:, ::step, ::step]
    gas = ndimage.uniform_filter(np.nan_to_num(sample), 5)
    places = np.argwhere((gas > population.least_gas * np.percentile(gas, 99)) & np.isfinite(sample))
    shells: list[TrueShell] = []
    for _ in range(count if len(places) else 0):
        size = log_uniform(rng, *population.radius_px), rng.uniform(*population.v_exp_channels)
        contrast = rng.uniform(*population.contrast)
        outline = stretch_and_shear(1 - 0.4 * rng.random() ** 1.3, rng.uniform(0, np.pi))
        for spot in rng.choice(places, 30):  # the size is kept between tries, or large shells would be too rare
            channel, y, x = np.minimum((spot + rng.random(3)) * (1, step, step), np.subtract(cube.shape, 1)).tolist()
            shell = TrueShell(channel, y, x, *size, *outline, contrast=contrast)
            cut = min(y, x, cube.shape[1] - y, cube.shape[2] - x) < shell.radius_px
            # Crowding would push shells to the edges, where there is more room.
            if not (cut and rng.random() < 0.75) and all(shell.apart(other) > apart for other in (*known, *shells)):
                shells.append(shell)
                break
    return shells


def made_fast(
    rng: Generator, cube: Voxels, shell: TrueShell, v_exp_channels: Range = FAST_V_EXP_CHANNELS
) -> TrueShell | None:
    """A fast shell at the same place, with one cap beyond the gas. None if the band has no room for that."""
    _, rows, columns = shell.box(cube.shape)
    spectrum = ndimage.uniform_filter1d(np.nan_to_num(cube[:, rows, columns]).mean((1, 2)), 3)
    with_gas = np.flatnonzero(spectrum >= EDGE_OF_GAS * abs(spectrum.max()))
    side, v_exp = int(rng.choice([-1, 1])), log_uniform(rng, *v_exp_channels)
    if not len(with_gas):
        return None
    cap = with_gas[0 if side < 0 else -1] + side * min(rng.uniform(3, 18), 0.6 * v_exp)
    if not (0 < cap < len(spectrum) - 1 and with_gas[0] < cap - side * v_exp < with_gas[-1]):
        return None
    return replace(shell, channel=float(cap - side * v_exp), v_exp_channels=v_exp, morphology="fast")
