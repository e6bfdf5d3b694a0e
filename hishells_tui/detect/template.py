"""The model shell: a cavity and its expanding wall, an ellipsoid in position and velocity."""

from functools import cache

import numpy as np

from hishells_tui.detect.arrays import Array
from hishells_tui.detect.whiten import Filter, taper

WALL = 0.38  # its height, against a cavity of depth 1: the middle of the simulated shells' range
THICKNESS = 0.17  # σ of the wall in radii, which also allows for a shell that is not quite round
CAVITY_WIDTH = 0.8  # σ in expansion velocities of the missing gas, most of which lay near the systemic velocity
LINE_WIDTH = 0.14  # σ in expansion velocities that the gas's own motions add to the caps


def model_shell(across: Array, along: Array) -> Array:
    """The brightness at an offset from the centre, in radii across the sky and expansion velocities along the line."""
    distance = np.hypot(across, along) + 1e-9
    thickness = np.hypot(THICKNESS, LINE_WIDTH * along / distance)
    outside = (distance - 1) / thickness
    cavity = (0.5 - 0.5 * np.tanh(outside + 0.6)) * np.exp(-0.5 * (along / CAVITY_WIDTH) ** 2)
    return (WALL * np.exp(-0.5 * outside**2) - cavity).astype(np.float32)


def model_waves(radius_px: float, v_exp_channels: float, kv: Array, ky: Array, kx: Array) -> Array:
    """Its Fourier transform, which is real since the model is even along each axis."""
    channels, pixels = np.arange(int(1.5 * v_exp_channels + 5)), np.arange(int(1.6 * radius_px + 2))
    across, along = np.hypot(pixels[:, None], pixels) / radius_px, channels[:, None, None] / v_exp_channels

    def cosines(frequencies: Array, offsets: Array) -> Array:
        return (np.cos(2 * np.pi * frequencies[:, None] * offsets) * np.where(offsets, 2, 1)).astype(np.float32)

    planes = cosines(ky, pixels) @ model_shell(across, along) @ cosines(kx, pixels).T
    return np.tensordot(cosines(kv, channels), planes, 1)


def _powers(radius_px: Array, v_exp_channels: Array) -> Array:
    r, v = np.broadcast_arrays(np.log(radius_px), np.log(v_exp_channels))
    return np.stack([np.ones_like(r), r, v, r * r, r * v, v * v], -1)


FREQUENCIES = (np.arange(48) + 0.5) / 96


@cache
def _model_power() -> tuple[Array, Array]:
    """A few sizes, and the power that each model draws from a whitened cube at each frequency."""
    sizes = np.array([(r, v) for r in (3.2, 5.5, 10, 18) for v in (2.5, 4.5, 8, 15)])
    white = taper(FREQUENCIES[:, None, None], np.hypot(FREQUENCIES[:, None], FREQUENCIES)) ** 2
    power = np.array([model_waves(r, v, *[FREQUENCIES] * 3) ** 2 * white / white.sum() for r, v in sizes], np.float32)
    return sizes, power.reshape(len(sizes), -1)


class Sensitivity:
    """The significance of a unit mean product of model and data, as a smooth function of the model's size."""

    def __init__(self, whitening: Filter) -> None:
        sizes, power = _model_power()
        noise = np.sqrt(power @ whitening.on(*[FREQUENCIES] * 3).ravel() ** 2)
        volume = sizes[:, 0] ** 2 * sizes[:, 1]
        self._terms = np.linalg.lstsq(_powers(*sizes.T), np.log(volume / noise))[0]

    def __call__(self, radius_px: Array, v_exp_channels: Array) -> Array:
        return np.exp(_powers(radius_px, v_exp_channels) @ self._terms).astype(np.float32)
