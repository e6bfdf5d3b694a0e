"""Shells to put into a cube: painted on any cube, or blown in three-dimensional gas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.special import expit

from hishells_tui.cube.voxels import Voxels
from hishells_tui.detect.arrays import Array, Box, Shape, box_around
from hishells_tui.learn.turbulence import Gas, deposit, log_uniform


@dataclass(frozen=True)
class Shell:
    """A shell on a cube's grid. The radius is the geometric mean of the wall's semi-axes."""

    channel: float
    y: float
    x: float
    radius_px: float
    v_exp_channels: float
    contrast: float
    axis_ratio: float = 1
    angle_rad: float = 0

    def box(self, shape: Shape) -> Box:
        across = 1.5 * self.radius_px / self.axis_ratio**0.5 + 2
        return box_around((self.channel, self.y, self.x), (1.5 * self.v_exp_channels + 6, across, across), shape)

    def rounded(self, dy: Array, dx: Array) -> tuple[Array, Array]:
        """Offsets from the centre in radii, along the minor and major axes, in which the shell is round."""
        cos, sin, squash = np.cos(self.angle_rad), np.sin(self.angle_rad), self.axis_ratio**0.5
        return (dy * cos - dx * sin) / (self.radius_px * squash), (dx * cos + dy * sin) * squash / self.radius_px

    def apart(self, other: "Shell") -> float:
        """The distance between two shells, such that they touch at 1."""
        across = np.hypot(self.x - other.x, self.y - other.y) / (self.radius_px + other.radius_px)
        return float(np.hypot(across, (self.channel - other.channel) / (self.v_exp_channels + other.v_exp_channels)))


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


def paint(rng: Generator, cube: Voxels, shell: Shell) -> None:
    """Carve a cavity out of the cube and raise a wall around it, in place. Blanks stay blank."""
    box = shell.box(cube.shape)
    part = cube[box]
    dv, dy, dx = np.ix_(
        *(np.arange(s.start, s.stop) - c for s, c in zip(box, (shell.channel, shell.y, shell.x), strict=True))
    )
    along, minor, major = (a.astype(np.float32) for a in (dv / shell.v_exp_channels, *shell.rounded(dy, dx)))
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
    cube[box] = part + (shell.contrast * (strength * swept * wall - gas * inside)).astype(np.float32)


def blow(rng: Generator, cube: Array, gas: Gas, shell: Shell) -> None:
    """Sweep the gas inside a sphere into its moving wall, and add the change that this makes to the cube."""
    box = shell.box(cube.shape)
    size = (box[0].stop - box[0].start, box[1].stop - box[1].start, box[2].stop - box[2].start)
    half_depth = 3 + 7 * shell.contrast  # in cells: the deeper the sphere, the more of a channel's gas it holds
    column = gas.channel[:, box[1], box[2]].mean(axis=(1, 2))
    centre_depth = np.abs(column - shell.channel).argmin()

    per_pixel, layers = max(1, round(16 / shell.radius_px)), 48
    y, x = ((np.arange(s.start * per_pixel, s.stop * per_pixel) + 0.5) / per_pixel - 0.5 for s in box[1:])
    z, y, x = np.broadcast_arrays(*np.ix_(np.linspace(-1, 1, layers), y, x))
    distance = np.sqrt(z**2 + sum(a**2 for a in shell.rounded(y - shell.y, x - shell.x)))
    z, y, x, distance = (a[distance < 1] for a in (z, y, x, distance + 1e-6))
    depth = np.clip(np.rint(centre_depth + z * half_depth), 0, len(gas.density) - 1)
    cell = tuple(np.rint(a).astype(np.intp) for a in (depth, y, x))
    mass = gas.density[cell] * (rng.uniform(0.75, 1) * 2 * half_depth / (layers - 1) / per_pixel**2)
    channel = gas.channel[cell]

    direction = [a / distance for a in (z, *shell.rounded(y - shell.y, x - shell.x))]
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


def place(
    rng: Generator, cube: Voxels, count: int, population: Population, apart: float, known: Sequence[Shell] = ()
) -> list[Shell]:
    """Up to `count` shells, centred where there is gas, and no closer than `apart` to each other or the known."""
    step = max(1, min(cube.shape[1:]) // 32)
    sample = cube[:, ::step, ::step]
    gas = ndimage.uniform_filter(np.nan_to_num(sample), 5)
    places = np.argwhere((gas > 0.2 * np.percentile(gas, 99)) & np.isfinite(sample))
    shells: list[Shell] = []
    for _ in range(count if len(places) else 0):
        size = log_uniform(rng, *population.radius_px), rng.uniform(*population.v_exp_channels)
        form = rng.uniform(*population.contrast), 1 - 0.4 * rng.random() ** 1.3, rng.uniform(0, np.pi)
        for spot in rng.choice(places, 30):  # the size is kept between tries, or large shells would be too rare
            channel, y, x = np.minimum((spot + rng.random(3)) * (1, step, step), np.subtract(cube.shape, 1)).tolist()
            shell = Shell(channel, y, x, *size, *form)
            cut = min(y, x, cube.shape[1] - y, cube.shape[2] - x) < shell.radius_px
            # Crowding would push shells to the edges, where there is more room.
            if not (cut and rng.random() < 0.75) and all(shell.apart(other) > apart for other in (*known, *shells)):
                shells.append(shell)
                break
    return shells
