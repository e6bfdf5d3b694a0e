"""Labelled 12-channel segments, from which the committee learns."""

import numpy as np
from numpy.random import Generator

from hishells_tui.detect.arrays import Array, Columns, concatenate, select
from hishells_tui.detect.committee import SEGMENT
from hishells_tui.detect.daigle import subtract_mean_spectrum
from hishells_tui.detect.workspace import Workspace
from hishells_tui.learn.labels import as_columns, offsets
from hishells_tui.learn.shells import Population
from hishells_tui.learn.skies import simulate_sky

# The paper's shells: plain to the eye, and expanding at about 10 km/s.
PLAIN_SHELLS = Population(radius_px=(5, 20), v_exp_channels=(4.2, 7), contrast=(0.5, 0.9))
PER_SHELL = 6
OTHERS_PER_POSITIVE = 2


def segments_at(residual_k: Array, places: Columns, is_shell: bool) -> Columns:
    """Those that lie whole inside the cube and hold no blank."""
    channel, y, x = (
        np.rint(places[name] + shift).astype(int) for name, shift in (("channel", 0.5), ("y", 0), ("x", 0))
    )
    corner = np.array([channel - SEGMENT // 2, y, x]).T
    inside = ((corner >= 0) & (np.add(corner, (SEGMENT, 1, 1)) <= residual_k.shape)).all(1)
    first, y, x = corner[inside].T[..., None]
    segments_k = residual_k[first + np.arange(SEGMENT), y, x]
    examples = {"segment_k": segments_k, "is_shell": np.full(len(first), is_shell), "weight": np.ones(len(first))}
    return select(examples, np.isfinite(segments_k).all(1))


def residual_of(cube: Array) -> Array:
    return np.asarray(subtract_mean_spectrum(cube, 128, Workspace())[0])


def through_middles(rng: Generator, shells: Columns) -> Columns:
    """Places within half a radius of each shell's centre."""
    shells = select(shells, np.arange(len(shells["x"])).repeat(PER_SHELL))
    offset = (
        0.5
        * shells["radius_px"]
        * np.sqrt(rng.random(len(shells["x"])))
        * np.exp(2j * np.pi * rng.random(len(shells["x"])))
    )
    return shells | {"y": shells["y"] + offset.imag, "x": shells["x"] + offset.real}


def elsewhere(rng: Generator, residual_k: Array, shells: Columns, count: int) -> Columns:
    """Places outside every shell, mostly in dips, which are what a network must learn to tell from a cavity."""
    depth = np.nan_to_num(-residual_k[:, ::3, ::3]).clip(0).astype(float)
    chance = (depth + 0.3 * depth.mean() + 1e-9).ravel()
    channel, y, x = np.unravel_index(rng.choice(chance.size, count, p=chance / chance.sum()), depth.shape)
    places = {"channel": channel, "y": 3 * y, "x": 3 * x}
    return select(places, (offsets(places, shells) > 1).all(1))


def label_segments(rng: Generator, cube: Array, shells: Columns) -> list[Columns]:
    residual_k, middles = residual_of(cube), through_middles(rng, shells)
    others = elsewhere(rng, residual_k, shells, OTHERS_PER_POSITIVE * len(middles["x"]))
    return [segments_at(residual_k, middles, True), segments_at(residual_k, others, False)]


def simulated_segments(seed: int, number: int, kind: str) -> Columns:
    """Those of one sky. The same arguments give the same examples."""
    rng = np.random.default_rng([seed, number])
    sky = simulate_sky(rng, kind, (64, 128, 128), 8, PLAIN_SHELLS, apart=1.2)
    examples = concatenate(label_segments(rng, sky.brightness_k, as_columns(sky.shells)))
    return examples | {"sky": np.full(len(examples["weight"]), number)}
