"""The skies that the default method learns from: every kind of gas, shell and mimic, mixed at random."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.special import expit

from hishells_tui.arrays import Array, Blur, Shape, box_around
from hishells_tui.simulate import skies
from hishells_tui.simulate.gas import (
    Gas,
    caustics,
    deposit,
    disc,
    emission,
    fractal,
    galaxy,
    log_uniform,
    sharp_clouds,
    sheets,
    turbulent_gas,
)
from hishells_tui.simulate.shells import (
    Population,
    TrueShell,
    blow,
    made_fast,
    paint_expanding,
    paint_fast,
    paint_ragged,
    paint_stalled,
    place_shells,
)
from hishells_tui.simulate.skies import Sky

PAINTED = skies.PAINTED | {"sheets": sheets, "sharp clouds": sharp_clouds, "caustics": caustics}
GASES = (
    "cascade",
    "clouds",
    "filaments",
    "sheets",
    "sharp clouds",
    "cascade",
    "blown",
)  # each is as likely as the next
STALLED_SHARE, WALL_ONLY_SHARE, RAGGED_SHARE = 0.22, 0.11, 0.17  # of the painted shells
APART = 0.7  # so that some shells overlap
GALAXY_NOISE_K = (0.2, 8)
# A bubble goes from unseen to plain between these: the depth of its cavity in σ of the gas around, and the log of its
# ring's brightness. They were set by where a network could find bubbles in views that it had not learned from.
PLAIN_DEPTHS, PLAIN_LEVELS = (-0.6, 2.4), (0, 1.2)
MOVING_SIDE_CELLS, MOVING_SIDES_PX = 150, (64, 176)  # of a view of a box; and its least and greatest side


def training_sky(rng: Generator, kind: str, boxes: Sequence[Path]) -> Sky:
    """A sky of the kind `crowded`, `milky way`, `plane`, `shadowed`, `moving`, `galaxy`, `smooth galaxy` or
    `moving disc`.

    Moving gas comes from one of the `boxes`, which `bubbles.box_arrays` made.
    """
    if kind == "plane":
        return (crowded_sky if rng.random() < 0.35 else milky_way_sky)(rng, "caustics")
    if kind == "shadowed":
        return milky_way_sky(rng, rng.choice(list(PAINTED)), has_near_sources=True)
    if kind.endswith("galaxy"):
        return (galaxy_sky if kind == "galaxy" else smooth_galaxy_sky)(rng)
    if kind.startswith("moving"):
        return (moving_sky if kind == "moving" else moving_disc_sky)(rng, boxes[int(rng.integers(len(boxes)))])
    return (crowded_sky if kind == "crowded" else milky_way_sky)(rng, GASES[rng.integers(len(GASES))])


def milky_way_sky(rng: Generator, kind: str, has_near_sources: bool = False) -> Sky:
    """From a small field to half a mosaic of one kind of gas, crowded with shells or without any."""
    side = round(log_uniform(rng, 16, 100)) if rng.random() < 0.25 else int(rng.choice([96, 112, 128, 160]))
    has_empty_ends = rng.random() < 0.6 or has_near_sources
    shape = (int(rng.choice([96, 112, 128] if has_empty_ends else [48, 64, 80])), side, side)
    noise_k = log_uniform(rng, 0.1, 6)

    gas = turbulent_gas(rng, shape, rng.uniform(0.18, 0.28) if has_empty_ends else 0.08) if kind == "blown" else None
    cube = emission(gas, shape) if gas else PAINTED[kind](rng, shape)
    if not gas and rng.random() < 0.1:
        skies.make_patchy(rng, cube)
    if not gas and has_empty_ends:
        _empty_the_ends(rng, cube)
    has_far_arm = rng.random() < 0.25
    if has_far_arm:
        _dim_one_side(rng, cube)
        noise_k = log_uniform(rng, 0.15, 1.2)
    peak = skies.bright_level(cube)

    count = 0 if rng.random() < 0.08 else rng.poisson(1 + cube.size * rng.uniform(4e-6, 12e-6))
    population = Population((3.2, max(6, side / 4)), (3, 19 if rng.random() < 0.15 else 12))
    if has_far_arm or rng.random() < 0.2:
        population = replace(population, least_gas=max(0.015, noise_k / 60))
    shells = place_shells(rng, cube, count, population, APART)
    shells = [_paint_any(rng, cube, shell, None if has_far_arm else gas) for shell in shells]
    if not has_far_arm and rng.random() < 0.3:
        peak, noise_k = peak * _dilute(rng, cube), noise_k / 2
    cube = skies.with_opacity(rng, cube, peak)
    if has_empty_ends:
        shells += _add_fast_shells(rng, cube, noise_k)
    if has_near_sources:
        skies.absorb_extended_sources(rng, cube, side**2 // 600, are_near=True)
    return _observed(rng, cube, shells, noise_k)


def crowded_sky(rng: Generator, kind: str) -> Sky:
    """Bright gas full of painted shells and little else: the cheapest examples of what a faint wall looks like."""
    shape = (int(rng.choice([48, 64])), *[int(rng.choice([80, 128, 160]))] * 2)
    gas = turbulent_gas(rng, shape) if kind == "blown" else None
    cube = emission(gas, shape) if gas else PAINTED[kind](rng, shape)
    peak, count = skies.bright_level(cube), rng.poisson(cube[0].size ** 0.5 * len(cube) * rng.uniform(2e-3, 4e-3))
    shells = place_shells(rng, cube, count, Population((3.2, shape[1] / 5), (3, 12), (0.22, 0.9)), APART)
    for number, shell in enumerate(shells):
        if (draw := rng.random()) < 0.15:
            paint_expanding(rng, cube, replace(shell, contrast=2 * shell.contrast), has_cavity=False)
        elif draw < 0.27:  # in a warm cloud, whose line is wide
            shells[number] = replace(shell, v_exp_channels=rng.uniform(8, 14), morphology="stalled")
            paint_stalled(rng, cube, shells[number])
        else:
            shells[number] = _paint_any(rng, cube, shell, gas)
    return _observed(rng, skies.with_opacity(rng, cube, peak), shells, log_uniform(rng, 0.2, 5))


def moving_sky(rng: Generator, box: Path) -> Sky:
    """A view of gas that the Euler equations have moved, sometimes behind other gas and with painted shells too."""
    from hishells_tui.simulate.bubbles import read_snapshot, view

    zoom = log_uniform(rng, 0.22, 0.6) if rng.random() < 0.2 else log_uniform(rng, 0.6, 1.6)
    side_px = round(np.clip(MOVING_SIDE_CELLS * zoom, *MOVING_SIDES_PX))
    cube, bubbles = view(rng, read_snapshot(rng, box), side_px, zoom, shear_kms=rng.uniform(0.05, 0.8))
    if rng.random() < 0.25:
        veil = PAINTED[rng.choice(["cascade", "clouds"])](rng, cube.shape)
        cube += veil * (log_uniform(rng, 0.1, 1.2) * cube.mean() / veil.mean())
    noise_k = float(cube.mean((1, 2)).max()) / log_uniform(rng, 3, 150)
    shells = list(bubbles)
    if rng.random() < (0.15 if shells else 0.7):
        population = Population((3.5, cube.shape[1] / 5), (3, 12), (0.4, 1), least_gas=0.1)
        painted = place_shells(rng, cube, rng.poisson(4 if shells else 10), population, 1, shells)
        shells += [_paint_any(rng, cube, shell) for shell in painted]
    if rng.random() < 0.15:
        _dilute(rng, cube)
    if rng.random() < 0.15:
        shells += _add_fast_shells(rng, cube, noise_k)
    return _as_seen(_observed(rng, cube, shells, noise_k, absorption=0.3), len(bubbles), noise_k)


def moving_disc_sky(rng: Generator, box: Path) -> Sky:
    """A layer of moving gas from above, spread over a rotating disc. Its holes are ragged, and seldom empty."""
    from hishells_tui.simulate.bubbles import read_snapshot, view

    shape = (int(rng.choice([48, 64, 96])), *[round(log_uniform(rng, 64, 140))] * 2)
    layer, holes = view(rng, read_snapshot(rng, box), shape[1], log_uniform(rng, 0.2, 1), 0, log_uniform(rng, 4, 14))
    layer = ndimage.gaussian_filter1d(layer, log_uniform(rng, 0.5, 4), axis=0)
    layer += rng.uniform(0, 0.4) * layer.mean((1, 2), keepdims=True)  # the thick, warm gas above it
    column, centre = disc(rng, shape)
    channels = centre + np.arange(len(layer))[:, None, None] - len(layer) / 2
    cube = deposit(layer * column, channels, np.arange(column.size).reshape(column.shape), shape)
    cube *= rng.uniform(15, 70) / skies.bright_level(cube)
    holes = [_in_its_line(cube, hole) for hole in holes]
    observed, noise_k = _observed_galaxy(rng, cube)
    return _as_seen(Sky(observed, holes), len(holes), noise_k)


def galaxy_sky(rng: Generator) -> Sky:
    """A rotating disc with painted holes, most of them at rest, or a disc too distant to show any."""
    side = round(log_uniform(rng, 36, 140))
    cube = galaxy(rng, (int(rng.choice([48, 64, 96])), side, side))
    cube *= rng.uniform(15, 70) / skies.bright_level(cube)
    count = 0 if rng.random() < 0.15 else rng.poisson(rng.uniform(1, 6) + side**2 * rng.uniform(2e-4, 16e-4))
    largest_px = max(5.5, side / rng.uniform(6, 12))
    population = Population((1.9, largest_px), (4, 9), (0.45, 1), least_gas=rng.uniform(0.12, 0.35))
    column = np.repeat(cube.sum(0, keepdims=True), 2, 0)  # holes keep apart on the sky, whatever their velocities
    holes = [_in_its_line(cube, hole) for hole in place_shells(rng, column, count, population, 1.05)]
    ragged_share = rng.random()
    for number, hole in enumerate(holes):
        if rng.random() < 0.85:
            holes[number] = replace(hole, morphology="stalled")
            (paint_ragged if rng.random() < ragged_share else paint_stalled)(rng, cube, hole, pierces_all=True)
        else:
            paint_expanding(rng, cube, hole)
    return Sky(_observed_galaxy(rng, cube)[0], holes)


def smooth_galaxy_sky(rng: Generator) -> Sky:
    """Up to nine discs with no holes and little texture. In each channel, rotation alone bends gas into an arc."""
    shape, count = (int(rng.choice([64, 96])), *[round(log_uniform(rng, 40, 100))] * 2), int(rng.integers(1, 4))
    cube = np.block([[_smooth_disc(rng, shape) for _ in range(count)] for _ in range(count)])
    return Sky(_observed_galaxy(rng, cube * (rng.uniform(15, 70) / skies.bright_level(cube)))[0], [])


def _smooth_disc(rng: Generator, shape: Shape) -> Array:
    """It fades to nothing at the edges of its map."""
    cube = galaxy(rng, shape, texture=rng.random() ** 3)
    cube = ndimage.gaussian_filter(cube, (rng.uniform(0.5, 3), *[shape[1] / log_uniform(rng, 18, 150)] * 2))
    fading = np.sin(np.linspace(0, np.pi, shape[1], dtype=np.float32)).clip(0, 0.5) ** 2
    return np.asarray(cube / cube.max() * fading * fading[:, None])


def _observed_galaxy(rng: Generator, cube: Array) -> tuple[Array, float]:
    """The cube as observed, and its noise in kelvin."""
    if rng.random() < 0.25:  # the Milky Way in front of it
        line = np.exp(-0.5 * ((np.arange(len(cube)) - len(cube) * rng.random()) / rng.uniform(3, 12)) ** 2)
        texture = np.exp(0.5 * fractal(rng, cube.shape, 3.8, (0.5, 1, 1)))
        cube += log_uniform(rng, 0.5, 10) * line[:, None, None] * texture
    if rng.random() < 0.35:
        skies.remove_large_scales(rng, cube)
    noise_k = log_uniform(rng, *GALAXY_NOISE_K)
    cube = _scanned(rng, cube, noise_k)
    if rng.random() < 0.4:  # galaxies are often observed in channels that are several times wider than the grid's
        known, width = np.isfinite(cube), rng.uniform(0.7, 2)
        total, weight = (ndimage.gaussian_filter1d(np.where(known, a, np.float32(0)), width, 0) for a in (cube, 1))
        cube = total / np.where(known, weight, np.nan)
    return cube, noise_k


def _as_seen(sky: Sky, bubbles: int, noise_k: float) -> Sky:
    """The first so many shells get the contrast that the observed cube shows, in place of the share displaced."""
    floor_k = noise_k + 0.01 * skies.bright_level(np.nan_to_num(sky.brightness_k))
    seen = [replace(b, contrast=b.contrast * _plainness(sky.brightness_k, b, floor_k)) for b in sky.shells[:bubbles]]
    return Sky(sky.brightness_k, seen + sky.shells[bubbles:])


def _plainness(cube: Array, bubble: TrueShell, floor_k: float) -> float:
    """From 0 to 1: how far a cavity lies below its ring, against the ups and downs of the gas around, and the noise.

    It is taken in the log of brightness above `floor_k`, so that a few bright clouds count little.
    """
    reach = (max(1, bubble.v_exp_channels / 2), 2 * bubble.radius_px, 2 * bubble.radius_px)
    box = box_around((bubble.channel, bubble.y, bubble.x), reach, cube.shape)
    y, x = np.ogrid[box[1], box[2]]
    across = np.hypot(y - bubble.y, x - bubble.x) / bubble.radius_px
    total, count = np.nansum(np.arcsinh(cube[box] / floor_k), 0), np.isfinite(cube[box]).sum(0, np.float32)
    inside, ring, around = (where & (count > 0) for where in (across < 0.65, abs(across - 1.1) < 0.3, across > 0.8))
    if not inside.any() or not ring.any():
        return 0
    cavity_level, ring_level = (total[where].sum() / count[where].sum() for where in (inside, ring))
    smooth_total, smooth_count = (ndimage.gaussian_filter(a, bubble.radius_px / 4)[around] for a in (total, count))
    depth = (ring_level - cavity_level) / (np.std(smooth_total / smooth_count) + 1e-6)
    return float(np.interp(depth, PLAIN_DEPTHS, (0, 1)) * np.interp(ring_level, PLAIN_LEVELS, (0, 1)))


def _in_its_line(cube: Array, hole: TrueShell) -> TrueShell:
    """With the centre of the line there, and the half-extent at which that falls to a third."""
    box = box_around((0, hole.y, hole.x), (len(cube), hole.radius_px, hole.radius_px), cube.shape)
    spectrum = cube[box].sum((1, 2)) + 1e-9
    channels = np.arange(len(cube))
    centre = np.average(channels, weights=spectrum)
    width = np.average((channels - centre) ** 2, weights=spectrum) ** 0.5
    return replace(hole, channel=float(centre), v_exp_channels=float(np.clip(1.5 * width, 3, 20)))


def _paint_any(rng: Generator, cube: Array, shell: TrueShell, gas: Gas | None = None) -> TrueShell:
    draw = rng.random()
    if draw < STALLED_SHARE:
        shell = replace(shell, v_exp_channels=min(shell.v_exp_channels, rng.uniform(7, 10)))  # the line of one cloud
        paint_stalled(rng, cube, shell)
        return replace(shell, morphology="stalled")
    if draw < STALLED_SHARE + WALL_ONLY_SHARE:
        paint_expanding(rng, cube, shell, has_cavity=False)
    elif draw < STALLED_SHARE + WALL_ONLY_SHARE + RAGGED_SHARE:
        shell = replace(shell, contrast=shell.contrast**0.5)  # a shallow one could not be told from the gas
        paint_ragged(rng, cube, shell)
    elif gas and rng.random() < 0.7:
        blow(rng, cube, gas, shell)
    else:
        paint_expanding(rng, cube, shell)
    return shell


def _empty_the_ends(rng: Generator, cube: Array) -> None:
    """Rotation forbids the outer velocities. The edge of the gas wanders over the sky, and has faint wings."""
    channels = np.arange(len(cube), dtype=np.float32)[:, None, None]
    for from_the_end in (channels, channels[::-1]):
        wander = rng.uniform(0.5, 4) * fractal(rng, cube.shape[1:], rng.uniform(2.8, 4.5))
        cube *= expit((from_the_end - rng.uniform(0.17, 0.33) * len(cube) - wander) / log_uniform(rng, 1, 4))


def _dilute(rng: Generator, cube: Array) -> float:
    """Add the smooth gas of a long line of sight, in which a shell holds only a small share. Returns the rise."""
    smooth, share = Blur(cube.shape, rng.uniform(2, 8), rng.uniform(20, 60)), log_uniform(rng, 0.5, 4)
    cube += share * smooth.up(smooth.down(cube))
    return 1 + share / 2


def _dim_one_side(rng: Generator, cube: Array) -> None:
    """Make the gas at one end of the band a far arm, of a few kelvin."""
    beyond = expit((np.arange(len(cube)) - rng.uniform(0.4, 0.6) * len(cube)) / rng.uniform(1.5, 4))
    cube *= (log_uniform(rng, 0.02, 0.2) ** beyond[:: rng.choice([-1, 1])])[:, None, None]


def _add_fast_shells(rng: Generator, cube: Array, noise_k: float) -> list[TrueShell]:
    """Old remnants; and small clouds at the same forbidden velocities, which are no shells."""
    population = Population((6, max(7, min(36, cube.shape[1] / 5))))
    places = place_shells(rng, cube, rng.poisson(cube[0].size * rng.uniform(0, 6e-4)), population, 1)
    shells = [fast for shell in places if (fast := made_fast(rng, cube, shell))]
    shells = [replace(shell, contrast=(noise_k / 3) ** 0.5 * log_uniform(rng, 0.12, 1.3)) for shell in shells]
    for shell in shells:
        paint_fast(rng, cube, shell)
    if rng.random() < 0.3:
        for centre in rng.random((rng.poisson(cube[0].size * 1e-3), 3)) * cube.shape:
            radius, width = log_uniform(rng, 1, 10), log_uniform(rng, 1, 7)
            box = box_around(centre, (4 * width, 4 * radius, 4 * radius), cube.shape)
            dv, dy, dx = np.ix_(*(np.arange(s.start, s.stop) - c for s, c in zip(box, centre, strict=True)))
            ragged = rng.uniform(0.2, 1) * fractal(rng, cube[box].shape[1:], 3)
            outline = np.exp(ragged - 0.5 * (dy**2 + dx**2) / radius**2)
            cube[box] += noise_k * log_uniform(rng, 0.3, 5) * outline * np.exp(-0.5 * ((dv + dx / radius) / width) ** 2)
    return shells


def _observed(rng: Generator, cube: Array, shells: list[TrueShell], noise_k: float, absorption: float = 1) -> Sky:
    """Add the mimics, each with the chance `absorption` at most, and a telescope. Some bands are narrow."""
    if rng.random() < 0.7 * absorption:
        skies.absorb_in_cold_clouds(rng, cube)
    if rng.random() < 0.8 * absorption:
        skies.absorb_radio_sources(rng, cube)
    if rng.random() < 0.5 * absorption:
        skies.absorb_extended_sources(rng, cube, rng.poisson(2 + cube[0].size * 5.5e-4))
    if rng.random() < 0.06:
        skies.remove_large_scales(rng, cube)
    if shells and rng.random() < 0.1:
        length = rng.integers(16, 36)
        first = int(np.clip(shells[0].channel - rng.uniform(0.3, 0.7) * length, 0, len(cube) - length))
        cube = cube[first : first + length]
        shells = [replace(shell, channel=shell.channel - first) for shell in shells]
    return Sky(_scanned(rng, cube, noise_k), shells)


def _scanned(rng: Generator, cube: Array, noise_k: float) -> Array:
    """As observed. In one sky of five, the gain and the baseline differ from one scan of the telescope to the next."""
    if rng.random() < 0.2:
        angle, width_px = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)]), log_uniform(rng, 1, 6)
        y, x = np.indices(cube.shape[1:])
        scan = ((y * np.cos(angle) + x * np.sin(angle)) // width_px).astype(int)
        gains = np.exp(rng.standard_t(4, np.ptp(scan) + 1).clip(-6, 6) * log_uniform(rng, 0.005, 0.06))
        baselines_k = fractal(rng, (len(cube), len(gains)), 3, (1, 0.02)) * noise_k * log_uniform(rng, 0.1, 1.5)
        cube = (cube * gains[scan] + baselines_k[:, scan]).astype(np.float32)
    return skies.observe(rng, cube, noise_k)
