"""Labelled peaks, from which the ranker learns."""

import numpy as np
from numpy.random import Generator

from hishells_tui.detect.arrays import Array, Columns, concatenate, select
from hishells_tui.detect.search import pyramid, search
from hishells_tui.detect.settings import MultiscaleSettings
from hishells_tui.detect.workspace import Workspace
from hishells_tui.learn.labels import FOUND, as_columns, offsets, size_ratios
from hishells_tui.learn.skies import training_sky
from hishells_tui.learn.turbulence import CHANNEL_KMS

WELL_PLACED, WELL_SIZED = 0.4, 1.35  # the offset and ratio of radii within which a peak stands for its shell
PLAIN = 5.5  # most peaks are weaker than this significance, and nearly all of those are false
PLAIN_KEPT = 0.2  # so only this share of them is kept, with more weight


def peaks_of(cube: Array, channel_kms: float = CHANNEL_KMS) -> Columns:
    settings, work = MultiscaleSettings(), Workspace()
    return concatenate(search(pyramid(cube, channel_kms, settings, work), cube.shape, settings, work))


def label(peaks: Columns, truth: Columns) -> Columns:
    """The features of the peaks that are plainly one of these shells or plainly none, with the errors of their fits."""
    if not peaks:
        return {}
    far = {"y": -1e9, "x": -1e9}  # so that every peak has a nearest shell
    truth = {name: np.append(column, far.get(name, 1.0)) for name, column in truth.items()}
    apart, ratio = offsets(peaks, truth), size_ratios(peaks, truth)
    misfit = np.maximum(apart / WELL_PLACED, np.log(ratio) / np.log(WELL_SIZED))
    is_shell, doubtful = misfit.min(1) < 1, ((apart < FOUND) & (ratio < 1.7)).any(1)

    shell, radius, v_exp = select(truth, misfit.argmin(1)), peaks["radius_px"], peaks["v_exp_channels"]
    ellipticity = -np.log(shell["axis_ratio"]) / 2 * np.exp(2j * shell["angle_rad"])
    misses = [
        np.log(shell["radius_px"] / radius),
        np.log(shell["v_exp_channels"] / v_exp),
        (shell["channel"] - peaks["channel"]) / v_exp,
        np.hypot(shell["y"] - peaks["y"], shell["x"] - peaks["x"]) / radius,
        abs(ellipticity - peaks["stretch"] - 1j * peaks["shear"]),
    ]
    examples = {name: peaks[name] for name in ("features", "reversed_features", "significance")}
    examples |= {"is_shell": is_shell, "misses": np.array(misses, np.float32).T, "weight": np.ones(len(radius))}
    return select(examples, is_shell | ~doubtful)


def thinned(rng: Generator, examples: Columns) -> Columns:
    if not examples:
        return {}
    chance = np.where(examples["is_shell"] | (examples["significance"] > PLAIN), 1, PLAIN_KEPT)
    return select(examples | {"weight": examples["weight"] / chance}, rng.random(len(chance)) < chance)


def simulated_examples(seed: int, number: int, kind: str) -> Columns:
    """Those of one sky. The same arguments give the same examples."""
    rng = np.random.default_rng([seed, number])
    sky = training_sky(rng, kind)
    examples = thinned(rng, label(peaks_of(sky.brightness_k), as_columns(sky.shells)))
    return examples and examples | {"sky": np.full(len(examples["weight"]), number)}
