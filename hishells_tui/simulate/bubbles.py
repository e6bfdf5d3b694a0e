"""Boxes of turbulent two-phase gas, in which winds and supernovae blow bubbles. No shell here is drawn."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial.transform import Rotation

from hishells_tui.arrays import Array, halve
from hishells_tui.cube.grid import CHANNEL_KMS
from hishells_tui.simulate import euler
from hishells_tui.simulate.euler import DENSITY, KELVIN_PER_KMS2, PRESSURE
from hishells_tui.simulate.gas import fractal, log_uniform
from hishells_tui.simulate.shells import TrueShell

SIDE = 112  # in cells
BUBBLES = 10  # in a box at once
ROUNDS = 2  # of bubbles, each blown in the same stirred gas
SOURCE_CELLS = 4  # the radius within which a star's energy is put
WIND_KMS2 = 3000  # pressure over density of a wind: far cooler than a real one, so that the steps can be long
LOSSES = 1.3  # of the energy that Weaver et al. (1977) need for a radius, since the mixed gas at the wall cools
HOT_K, RAREFIED_CM3, WIND_KMS = (
    25_000,
    0.03,
    50,
)  # a cell that is hotter, thinner or faster than this is part of a cavity
K_KMS_PER_PC_CM3 = 1.693  # the integrated brightness of a parsec of optically thin gas with one atom a cubic cm
LINE_WIDTHS = np.geomspace(0.5, 7, 20)  # σ in channels of the lines that a cell may have
LINE_STEPS, LINE_REACH = 4, 20  # the places of a line's centre within a channel; and the channels to each side of it
LEAST_DISPLACED = 0.05  # a bubble that holds less of its channels' gas lies outside the layer
LINE_KMS = 6  # σ of the velocities of the gas at one depth, thermal and turbulent together
STALLED_KMS = 4  # a wall that is slower than this does not show its expansion
RIDGE = 1.1  # in the radii of cavities: where the mean density about many bubbles peaks
LEAST_ZOOM_OF_ONE_RAY = 0.5  # a pixel that is more than two cells wide is the mean of four lines of sight


@dataclass(frozen=True)
class Snapshot:
    """A box at one moment. Its bubbles are measured from the gas."""

    gas: Array  # as `euler` has it, with only the hundredth of a cavity's gas that is neutral
    cell_pc: float
    centres: Array  # [bubble, axis], in cells
    radii: Array  # of the cavity, in cells
    velocities_kms: Array  # [bubble, axis]: of the wall as a whole
    v_exp_kms: Array


@dataclass(frozen=True)
class Star:
    place: Array  # the cell
    power: float  # energy for each cell's volume and unit of time
    start: float
    end: float


def snapshots(rng: Generator, side: int = SIDE) -> Iterator[Snapshot]:
    """A box with no bubble, and then with each round of bubbles at two ages."""
    cell_pc, density_cm3 = log_uniform(rng, 1.2, 4.5), log_uniform(rng, 0.45, 3.2)  # the thinnest gas stays warm
    stirred = stir(rng, side, cell_pc, density_cm3, dispersion_kms=rng.uniform(2.5, 8.5))
    yield _measured(stirred, cell_pc, [])
    for _ in range(ROUNDS):
        gas, radius, speed_kms = stirred.copy(), side * rng.uniform(0.11, 0.15), log_uniform(rng, 8, 20)
        age = 0.6 * radius * cell_pc / speed_kms
        stars = _stars(rng, side, radius, age, density_cm3 * cell_pc**2)
        for span in ((0, 0.65 * age), (0.65 * age, 1.1 * age)):
            evolve(gas, cell_pc, span, stars)
            yield _measured(gas, cell_pc, stars)


def box_arrays(rng: Generator, side: int = SIDE) -> dict[str, Array]:
    """The snapshots of one box, to be saved as an .npz file."""
    return {
        f"{name}_{number}": value
        for number, snapshot in enumerate(snapshots(rng, side))
        for name, value in vars(snapshot).items()
    }


def read_snapshot(rng: Generator, box: Path) -> Snapshot:
    """Any one of those that were saved."""
    arrays, number = np.load(box), rng.integers(1 + 2 * ROUNDS)
    return Snapshot(**{field.name: arrays[f"{field.name}_{number}"][()] for field in fields(Snapshot)})


def stir(rng: Generator, side: int, cell_pc: float, density_cm3: float, dispersion_kms: float) -> Array:
    """Gas that turbulence and cooling have parted into cold filaments and a warm haze.

    The large eddies are formed on cells of twice the size, which costs a sixteenth as much.
    """
    gas = np.zeros((side // 2,) * 3 + (5,), np.float32)
    gas[..., DENSITY], gas[..., PRESSURE] = density_cm3, density_cm3 * 4000 / KELVIN_PER_KMS2
    compression = rng.uniform(0, 1.2)
    between_kicks = 0.05 * side * cell_pc / dispersion_kms
    for _ in range(12):
        _kick(rng, gas, dispersion_kms, compression)
        evolve(gas, 2 * cell_pc, (0, between_kicks))
    gas = ndimage.uniform_filter(gas.repeat(2, 0).repeat(2, 1).repeat(2, 2), (3, 3, 3, 1), mode="wrap")
    for _ in range(3):
        _kick(rng, gas, dispersion_kms, compression)
        evolve(gas, cell_pc, (0, between_kicks))
    return gas


def _kick(rng: Generator, gas: Array, dispersion_kms: float, compression: float) -> None:
    """Add random eddies, until the velocity along each axis has this dispersion again.

    `compression` is the strength of the converging flows against that of the swirls.
    """
    shape = gas.shape[:3]
    potential = [fractal(rng, shape, 6.5) for _ in range(3)]

    def slope(component: int, axis: int) -> Array:
        return np.roll(potential[component % 3], -1, axis % 3) - np.roll(potential[component % 3], 1, axis % 3)

    eddies = np.stack([slope(i + 2, i + 1) - slope(i + 1, i + 2) + compression * slope(0, i) for i in range(3)], -1)
    lacking = max(dispersion_kms**2 - float(gas[..., 1:4].var((0, 1, 2), float).mean()), 0)
    gas[..., 1:4] += eddies * (lacking**0.5 / eddies.std())


def _stars(rng: Generator, side: int, radius: float, age: float, inertia: float) -> list[Star]:
    """Stars that blow bubbles of about this radius in cells by this age. `inertia` is density × cell_pc²."""
    stars: list[Star] = []
    for place in rng.integers(side, size=(2000, 3)):
        if len(stars) < BUBBLES and all(np.linalg.norm(_wrapped(place - s.place, side)) > 2.7 * radius for s in stars):
            start = rng.uniform(0, 0.3) * age
            energy = LOSSES * inertia * (radius * log_uniform(rng, 0.75, 1.15) / 0.76) ** 5 / (age - start) ** 2
            is_supernova = rng.random() < 0.35
            lasting = 0.1 * age if is_supernova else age - start
            power = energy * (0.6 if is_supernova else 1) / lasting
            stars.append(Star(place, power, start, start + lasting if is_supernova else np.inf))
    return stars


def _wrapped(offset: Array, side: int) -> Array:
    return (offset + side / 2) % side - side / 2


def evolve(gas: Array, cell_pc: float, span: tuple[float, float], stars: list[Star] | None = None) -> None:
    """From one time to another, in place, while the stars add hot gas."""
    ball = np.argwhere(np.ones((2 * SOURCE_CELLS + 1,) * 3)) - SOURCE_CELLS
    ball = ball[np.linalg.norm(ball, axis=1) <= SOURCE_CELLS]
    longest = euler.COURANT * cell_pc / (2 * WIND_KMS2**0.5 if stars else 20)
    (time, end), number = span, 0
    while time < end - 1e-6:
        step = euler.advance(gas, cell_pc, min(longest, end - time), number)
        time, number = time + step, number + 1
        for star in stars or ():
            if star.start < time < star.end:
                cells = tuple(((star.place + ball) % len(gas)).T)
                source, pressure = gas[cells], star.power * step / len(ball) / 1.5
                density = source[:, DENSITY] + pressure / WIND_KMS2
                source[:, 1:4] *= (source[:, DENSITY] / density)[:, None]
                source[:, DENSITY], source[:, PRESSURE] = density, source[:, PRESSURE] + pressure
                gas[cells] = source


def _measured(gas: Array, cell_pc: float, stars: list[Star]) -> Snapshot:
    side, places = len(gas), np.array([star.place for star in stars]).reshape(-1, 3)
    density = gas[..., DENSITY]
    is_cavity = (KELVIN_PER_KMS2 * gas[..., PRESSURE] > HOT_K * density) | (density < RAREFIED_CM3)
    is_cavity |= np.linalg.norm(gas[..., 1:4], axis=-1) > WIND_KMS
    is_wall = ndimage.maximum_filter(is_cavity, 5, mode="wrap") & ~is_cavity

    def around_each_star(mask: Array) -> list[tuple[Array, Array]]:
        """The offsets and the gas of the cells that are near each star, and nearer than to any other."""
        offsets = _wrapped(np.argwhere(mask) - places[:, None], side)
        distances, cells = np.linalg.norm(offsets, axis=2), gas[mask]
        own = (distances == distances.min(0, initial=np.inf)) & (distances < 0.25 * side)
        return [(offset[rows], cells[rows]) for offset, rows in zip(offsets, own, strict=True)]

    bubbles = []
    for place, (cavity, _), (wall, cells) in zip(places, *map(around_each_star, (is_cavity, is_wall)), strict=True):
        radius = (3 * len(cavity) / (4 * np.pi)) ** (1 / 3) + 1.5
        if radius > 1.4 * SOURCE_CELLS:
            outward = wall - cavity.mean(0)
            outward /= np.linalg.norm(outward, axis=1, keepdims=True) + 1e-6
            weights = np.sqrt(cells[:, DENSITY])  # by mass alone, a few slow clouds would decide
            velocity = np.average(cells[:, 1:4], 0, weights)
            v_exp = np.average(((cells[:, 1:4] - velocity) * outward).sum(1), 0, weights)
            bubbles.append([*(place + cavity.mean(0)) % side, radius, *velocity, v_exp])
    table = np.array(bubbles).reshape(-1, 8)
    neutral = gas.astype(np.float16)
    neutral[is_cavity] *= np.array([0.01, 1, 1, 1, 0.01], np.float16)
    return Snapshot(neutral, cell_pc, table[:, :3], table[:, 3], table[:, 4:7], table[:, 7])


def view(
    rng: Generator, snapshot: Snapshot, side_px: int, zoom: float, shear_kms: float, layer_cells: float = np.inf
) -> tuple[Array, list[TrueShell]]:
    """Observe a periodic box from any direction. No two views show the same filaments in front of one another.

    Parameters
    ----------
    side_px : int
        Of the map.
    zoom : float
        The width of a cell in pixels.
    shear_kms : float
        What rotation adds to the velocity for each cell of depth.
    layer_cells : float, optional
        σ of a Gaussian layer to which the gas is confined, as in a disc that is seen from above.

    Returns
    -------
    brightness_k : array [channel, y, x]
    bubbles : list of TrueShell
        The contrast of each is the share of its channels' gas, along its line of sight, that it has displaced.
    """
    side, is_layer = len(snapshot.gas), np.isfinite(layer_cells)
    axes, middle = (
        Rotation.from_quat(rng.normal(size=4)).as_matrix(),
        side * rng.random(3),
    )  # the rows are y, x and depth
    rays = 1 if zoom > LEAST_ZOOM_OF_ONE_RAY else 2
    across = ((np.arange(rays * side_px) + 0.5) / rays - side_px / 2) / zoom
    reach = min(side * rng.uniform(0.4, 0.7), 2.5 * layer_cells)
    depths = np.arange(-reach, reach, dtype=np.float32)
    cells = _cells_along(middle, axes, across, depths, side)

    gas = snapshot.gas.reshape(-1, 5).astype(np.float32)
    density: Array = gas[:, DENSITY]
    kms2 = gas[:, PRESSURE] / density
    if is_layer or rng.random() < 0.35:  # the densest gas is molecular, and does not shine
        density = density / (1 + density / log_uniform(rng, 1, 6 if is_layer else 20))
    stretch = log_uniform(rng, 0.75, 1.3) / CHANNEL_KMS  # channels for each km/s
    channels, layer = round(stretch * (2 * shear_kms * reach + 56)), np.exp(-0.5 * (depths / layer_cells) ** 2)

    def channel_of(depth: Array, velocity_kms: Array) -> Array:
        return channels / 2 + stretch * (velocity_kms + shear_kms * depth)

    widths = np.log(stretch * np.sqrt(1.27 * kms2 + rng.uniform(0.3, 3)) / LINE_WIDTHS[0])  # atoms, and small eddies
    width_row = np.rint(widths / np.log(LINE_WIDTHS[1] / LINE_WIDTHS[0])).clip(0, len(LINE_WIDTHS) - 1).astype(np.int32)
    place = (LINE_STEPS * channel_of(depths, (gas[:, 1:4] @ axes[2].astype(np.float32))[cells]) + 0.5).astype(np.int32)
    offsets = np.arange(-LINE_REACH, LINE_REACH) - np.arange(LINE_STEPS)[:, None] / LINE_STEPS
    lines = np.exp(-0.5 * (offsets / LINE_WIDTHS[:, None, None]) ** 2).reshape(-1, 2 * LINE_REACH)
    kelvin_per_cm3 = K_KMS_PER_PC_CM3 * snapshot.cell_pc * log_uniform(rng, 0.3, 2.5) / CHANNEL_KMS
    cube = euler.transfer(
        density[cells] * (kelvin_per_cm3 * layer).astype(np.float32),
        (KELVIN_PER_KMS2 * kms2)[cells],
        place // LINE_STEPS - LINE_REACH,
        (width_row * LINE_STEPS)[cells] + place % LINE_STEPS,
        (lines / lines.sum(1, keepdims=True)).astype(np.float32),
        channels,
    ).transpose(2, 0, 1)

    bubble, (y, x, depth) = _images(snapshot, middle, axes, across[-1], reach)
    radii, wall_kms, apart = snapshot.radii[bubble], snapshot.v_exp_kms[bubble], depths - depth[:, None]
    in_its_channels = layer * np.exp(-0.5 * (shear_kms * apart / LINE_KMS) ** 2)  # [bubble, depth]
    displaced = (in_its_channels * (abs(apart) < radii[:, None])).sum(1) / (in_its_channels.sum(1) + 1e-9)
    geometries = [
        channel_of(depth, snapshot.velocities_kms[bubble] @ axes[2]),
        *(zoom * offset + (side_px - 1) / 2 for offset in (y, x)),
        zoom * RIDGE * radii,
        stretch * (np.maximum(wall_kms, STALLED_KMS) + shear_kms * radii),
    ]
    is_stalled = (wall_kms < STALLED_KMS) | (radii > layer_cells)  # or its caps have left the layer
    is_outside = (abs(depth) > reach - radii / 3) & ~is_layer  # only one end of such a bubble lies in the gas
    contrasts = np.where(is_outside, np.minimum(displaced, 2 * LEAST_DISPLACED), displaced)
    bubbles = [
        TrueShell(*geometry, contrast=float(share), morphology="stalled" if stalled else "expanding")
        for geometry, share, stalled in zip(np.transpose(geometries).tolist(), contrasts, is_stalled, strict=True)
        if share > LEAST_DISPLACED
    ]
    return np.ascontiguousarray(cube if rays == 1 else halve(cube)), bubbles


def _cells_along(middle: Array, axes: Array, across: Array, depths: Array, side: int) -> Array:
    """[y, x, depth]: the number of the cell at each of these offsets from the middle, along the rows of `axes`."""
    cells = np.zeros((len(across), len(across), len(depths)), np.int32)
    for start, (by_y, by_x, by_depth) in zip(middle + 0.5, axes.T, strict=True):
        on_the_sky = (start + by_y * across[:, None] + by_x * across) % side + side
        index = (on_the_sky.astype(np.float32)[..., None] + np.float32(by_depth) * depths).astype(np.int32)
        cells = cells * side + index % side
    return cells


def _images(snapshot: Snapshot, middle: Array, axes: Array, width: float, reach: float) -> tuple[Array, Array]:
    """The periodic copies of the bubbles that touch a view: whose each is, and its offsets [axis of the view, copy]."""
    side = len(snapshot.gas)
    boxes = int(np.hypot(2**0.5 * width, reach) / side) + 2
    corners = side * (np.array(list(np.ndindex(*[2 * boxes + 1] * 3))) - boxes)
    offsets = (snapshot.centres[:, None] + corners - middle) @ axes.T  # [bubble, copy, axis]
    bubble, copy = np.nonzero((abs(offsets) - snapshot.radii[:, None, None] < (width, width, reach)).all(2))
    return bubble, offsets[bubble, copy].T
