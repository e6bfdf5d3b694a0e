"""Whole simulated observations: gas, shells, the things that mimic shells, and a telescope."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.special import expit

from hishells_tui.arrays import Array, Blur, Shape, box_around
from hishells_tui.shell import Shell, stretch_and_shear
from hishells_tui.simulate.gas import cascade, clouds, emission, filaments, fractal, log_uniform, turbulent_gas
from hishells_tui.simulate.shells import Population, TrueShell, blow, paint_expanding, place_shells

KINDS = ("cascade", "clouds", "filaments", "blown")
PAINTED = {  # the kinds that have no depth, so that shells can only be painted on them
    "cascade": cascade,
    "clouds": clouds,
    "filaments": filaments,
}
PERSEUS_FIELD = (135.0, 0.5, -55.0)  # l, b and v at which a simulated sky is put


@dataclass(frozen=True)
class Sky:
    brightness_k: Array
    shells: list[TrueShell]


def simulate_sky(
    rng: Generator, kind: str, shape: Shape, shells: int, population: Population, apart: float = 0.7
) -> Sky:
    """One observation of a sky of that kind. Turbulence, opacity, beam and noise differ from one call to the next."""
    gas = turbulent_gas(rng, shape) if kind == "blown" else None
    cube = emission(gas, shape) if gas else PAINTED[kind](rng, shape)
    if not gas and rng.random() < 0.12:
        make_patchy(rng, cube)
    peak = bright_level(cube)
    truth = place_shells(rng, cube, shells, population, apart)
    for shell in truth:
        if gas and rng.random() < 0.7:
            blow(rng, cube, gas, shell)
        else:
            paint_expanding(rng, cube, shell)
    cube = with_opacity(rng, cube, peak)
    absorb_in_cold_clouds(rng, cube)
    absorb_radio_sources(rng, cube)
    if rng.random() < 0.08:
        remove_large_scales(rng, cube)
    return Sky(observe(rng, cube), truth)


def with_opacity(rng: Generator, cube: Array, peak: float) -> Array:
    """Optically thin gas as kelvin: `peak` gets an optical depth of up to 2, and the Galactic plane's brightness."""
    depth = log_uniform(rng, 0.1, 2)
    return -np.expm1(cube * (-depth / peak)) * float(rng.uniform(60, 125) / -np.expm1(-depth))


def remove_large_scales(rng: Generator, cube: Array) -> None:
    """As an interferometer does that has no short spacings."""
    large = Blur(cube.shape, 0.3, cube.shape[1] / rng.uniform(5, 12))
    cube -= rng.uniform(0.3, 1) * large.up(large.down(cube))


def bright_level(cube: Array) -> float:
    return float(max(np.percentile(cube[:, ::4, ::4], 99), cube.max() / 10, 1e-9))


def make_patchy(rng: Generator, cube: Array) -> None:
    """Separate clouds with empty sky between them, as at high velocities."""
    cube *= expit((fractal(rng, cube.shape, 4.6, (0.6, 1, 1)) - rng.uniform(0, 1)) / rng.uniform(0.25, 0.6))


def absorb_in_cold_clouds(rng: Generator, cube: Array) -> None:
    """Self-absorption: dark patches and lanes, narrow in velocity and with no wall."""
    for _ in range(rng.poisson(rng.uniform(0, 8e-6) * cube.size)):
        centre, radius, width = rng.random(3) * cube.shape, log_uniform(rng, 3, 30), log_uniform(rng, 0.5, 2.2)
        box = box_around(centre, (4 * width + 3, 3 * radius, 3 * radius), cube.shape)
        dv, dy, dx = np.ix_(*(np.arange(s.start, s.stop) - c for s, c in zip(box, centre, strict=True)))
        form = Shell(0, 0, 0, radius, 1, *stretch_and_shear(rng.uniform(0.25, 1), rng.uniform(0, np.pi)))
        ragged = fractal(rng, cube[box].shape[1:], 3.2)
        outline = expit(
            (1 - np.hypot(*form.along_axes(dy, dx)) + rng.uniform(0, 0.4) * ragged) / rng.uniform(0.05, 0.3)
        )
        line = np.exp(-0.5 * ((dv - rng.uniform(0, 0.6) * ragged) / width) ** 2)
        cube[box] *= np.exp(-rng.uniform(0.2, 1.2) * outline * line)
    for _ in range(rng.poisson(1.5)):  # and sheets of it, across the whole field
        patches = np.clip(fractal(rng, cube.shape[1:], rng.uniform(2.6, 3.8)) - rng.uniform(0.3, 1.5), 0, 1.5)
        line = np.exp(-0.5 * ((np.arange(len(cube)) - rng.uniform(0, len(cube))) / rng.uniform(0.5, 1.8)) ** 2)
        cube[line > 0.01] *= np.exp(-rng.uniform(0.3, 1) * patches * line[line > 0.01, None, None])


def absorb_radio_sources(rng: Generator, cube: Array) -> None:
    """With the continuum taken off, the gas in front of a radio source leaves a pit through many channels."""
    for _ in range(rng.poisson(rng.uniform(0, 1e-3) * cube[0].size)):
        width = rng.uniform(0.4, 1.3) if rng.random() < 0.8 else log_uniform(rng, 1, 6)
        centre = rng.random(3) * cube.shape
        box = box_around(centre, (len(cube), 4 * width, 4 * width), cube.shape)
        dy, dx = np.ix_(*(np.arange(s.start, s.stop) - c for s, c in zip(box[1:], centre[1:], strict=True)))
        source_k = log_uniform(rng, 10, 600) / max(width, 1) * np.exp(-0.5 * (dy**2 + dx**2) / width**2)
        cold = np.exp(rng.uniform(0, 1) * fractal(rng, (len(cube),), 1))[:, None, None]
        cube[box] += source_k * np.expm1(-cube[box].clip(0) / 100 * cold)


def absorb_extended_sources(rng: Generator, cube: Array, count: int, are_near: bool = False) -> None:
    """HII regions and remnants, whose outline the gas in front of them shows at every velocity that it has.

    A survey may have taken their continuum off, or left some or all of it in every channel. Sources that `are_near`
    have only the first arm in front of them, so that each shadow looks like a stalled hole with no rim.
    """
    channels, is_left_in = np.arange(len(cube)), rng.random() < 0.5
    with_gas = np.flatnonzero(cube.mean((1, 2)) >= 0.1 * cube.mean((1, 2)).max())
    for _ in range(count):
        radius, centre = log_uniform(rng, 2.5, 28), rng.random(3) * cube.shape
        box = box_around(centre, (len(cube), 2 * radius, 2 * radius), cube.shape)
        dy, dx = np.ix_(*(np.arange(s.start, s.stop) - c for s, c in zip(box[1:], centre[1:], strict=True)))
        form = Shell(0, 0, 0, radius, 1, *stretch_and_shear(rng.uniform(0.6, 1), rng.uniform(0, np.pi)))
        size = cube[box].shape[1:]
        across = np.hypot(*form.along_axes(dy, dx)) + rng.uniform(0, 0.12) * fractal(rng, size, 4.5)
        disc = expit((1 - across) / log_uniform(rng, 0.02, 0.2))
        ring = np.exp(-0.5 * ((across - 1) / rng.uniform(0.08, 0.25)) ** 2)
        source_k = [disc, disc, ring, ring + rng.random() * disc][rng.integers(4)] * log_uniform(rng, 15, 220)
        source_k *= np.exp(0.5 * rng.random() ** 2 * fractal(rng, size, 4))

        in_front = np.ones(len(cube))
        if rng.random() < 0.75:  # the gas beyond the source's own velocity does not absorb
            share_in_front = rng.uniform(0.15, 0.9)
            own = with_gas[0] + (24 * share_in_front if are_near else max(18, share_in_front * np.ptp(with_gas)))
            in_front = expit((own - channels) / rng.uniform(0.5, 3))
            if rng.random() < 0.5:
                in_front = in_front[np.clip(with_gas[0] + with_gas[-1] - channels, 0, len(cube) - 1)]
        cold = in_front * np.exp(0.8 * rng.random() ** 2 * fractal(rng, (len(cube),), 1.5)) / rng.uniform(40, 150)
        left_in = is_left_in * rng.choice([0, 1, rng.random()])
        cube[box] += source_k * (np.expm1(-cube[box].clip(0) * cold[:, None, None]) + left_in)


def observe(rng: Generator, cube: Array, noise_k: float | None = None) -> Array:
    """Add a beam, noise that varies over the field, coarse channels and blanks."""
    beam, noise_beam = rng.uniform(0.3, 0.9), rng.choice([0, rng.uniform(0.3, 0.7)])
    noise = ndimage.gaussian_filter(rng.standard_normal(cube.shape, np.float32), (0, noise_beam, noise_beam))
    y, x = np.ix_(*(np.linspace(-1, 1, n) for n in cube.shape[1:]))
    margin = np.hypot(y, x) if rng.random() < 0.5 else np.maximum(abs(y), abs(x))
    level = np.exp(rng.uniform(0, 0.3) * fractal(rng, cube.shape[1:], 5)) * (1 + rng.uniform(0, 2) * margin**6)
    noise *= (level * (noise_k or log_uniform(rng, 0.3, 6)) / noise[0].std()).astype(np.float32)
    cube = ndimage.gaussian_filter(cube, (0, beam, beam)) + noise
    if rng.random() < 0.15:
        width = rng.uniform(1.3, 3)
        coarse = ndimage.zoom(ndimage.gaussian_filter1d(cube, width / 3, axis=0), (1 / width, 1, 1), order=1)
        cube = ndimage.zoom(coarse, (len(cube) / len(coarse), 1, 1), order=1)
    if rng.random() < 0.4:
        cube[:, margin > rng.uniform(0.95, 1.3)] = np.nan
    if rng.random() < 0.4:
        cube[:, fractal(rng, cube.shape[1:], 5) > rng.uniform(1.7, 2.6)] = np.nan
    if rng.random() < 0.2:
        cube[rng.integers(len(cube))] = np.nan
    return cube
