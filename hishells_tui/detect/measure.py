"""Measures fitted shells: what the catalog keeps, and the features without units that the ranker judges."""

import numpy as np

from hishells_tui.detect.arrays import Array, Columns
from hishells_tui.detect.brightness import mean_within, measure_brightness
from hishells_tui.detect.polar import DISTANCE, RADII, SECTORS, SPEEDS, VOLUMES, Bins
from hishells_tui.detect.template import Sensitivity, model_shell
from hishells_tui.detect.walls import caps_seen, ring_completeness
from hishells_tui.detect.whiten import Whitened

WALL = 1.25  # where it ends, in radii
ABSORBED = 0.015  # the share of a shell's area from which absorbed sources are flagged: any large shell holds a few

MODEL = model_shell(RADII[:, None], SPEEDS)
# How the model changes with its radius and its velocity. Round the ring, these show a lumpy or a tilted wall.
_SLOPES = np.array([RADII[:, None] * np.gradient(MODEL, RADII, axis=0), np.gradient(MODEL, SPEEDS, axis=1)], np.float32)
_POLEWARD = SPEEDS / DISTANCE
_ZONES = np.array([np.maximum(1 - abs(_POLEWARD - z) / 0.5, 0) for z in np.linspace(-1, 1, 5)])
# The model in ten parts: the cavity and the wall of five zones, from the approaching cap to the receding one.
PARTS = np.concatenate([_ZONES * MODEL.clip(max=0), _ZONES * MODEL.clip(0)]).astype(np.float32)
_CAP_NOISE = np.sqrt(((_ZONES[0] * MODEL) ** 2 * VOLUMES).sum() / (MODEL**2 * VOLUMES).sum())


def _pooling(points: Array, knots: list[float] | Array) -> Array:
    """[knot, point]: the means of the points about each knot."""
    shares = np.array([np.interp(points, knots, row) for row in np.eye(len(knots))], np.float32)
    return shares / shares.sum(1, keepdims=True)


_FINE = _pooling(RADII, [0.15, 0.4, 0.6, 0.75, 0.9, 1.0, 1.1, 1.25, 1.5]), _pooling(SPEEDS, np.linspace(-1.5, 1.5, 15))
_MEDIUM = _pooling(RADII, [0.2, 0.55, 0.8, 1.0, 1.25, 1.55]), _pooling(SPEEDS, np.linspace(-1.5, 1.5, 11))
_COARSE = _pooling(RADII, [0.25, 0.7, 1.0, 1.45]), _pooling(SPEEDS, np.linspace(-1.4, 1.4, 5))


def _pool(sums: Array, pooling: tuple[Array, Array]) -> Array:
    """Fewer and larger bins, as means."""
    return pooling[0] @ sums @ pooling[1].T / (pooling[0] @ VOLUMES @ pooling[1].T)


def measure(
    filtered: Array, brightness: Array, absorbed: Array, white: Whitened, sensitivity: Sensitivity, shells: Columns
) -> Columns:
    """Adds the measurements, `features`, and `reversed_features`: those of the same shell with velocity reversed."""
    radius, v_exp = shells["radius_px"], shells["v_exp_channels"]
    bins = Bins(shells, filtered.shape)
    filtered = bins.add(bins.take(filtered)) * sensitivity(radius, v_exp)[:, None, None, None]
    parts = np.tensordot(filtered, PARTS, ((2, 3), (1, 2)))  # [shell, sector, part]

    spectra = bins.take(brightness)
    known = np.isfinite(spectra)
    coverage = bins.add(known.astype(np.float32))
    kelvin = bins.add(np.where(known, spectra, 0))
    covered, total_k = coverage.mean(1), kelvin.mean(1)
    departures_k = kelvin - coverage * (total_k / (covered + 1e-9))[:, None]
    ambient_k = mean_within(total_k, covered, (abs(SPEEDS) < 1) & (RADII[:, None] > 0.95))
    scale_k = np.maximum(ambient_k, white.least_gas * white.bright_k)[:, None, None]

    mean = filtered.mean(1)
    zones = parts.mean(1).reshape(-1, 2, 5)
    by_sector = parts.sum(2)
    significance = by_sector.mean(1)
    strength = np.hypot(significance, 4)[:, None, None]  # so that a strong shell is judged by its shape
    along_velocity = [
        _pool(mean, _FINE) / strength,
        _pool(filtered, _COARSE).std(1) / strength,
        np.arcsinh(_pool(total_k, _MEDIUM) / (_pool(covered, _MEDIUM) + 1e-3) / scale_k),
        np.arcsinh(4 * _pool(departures_k, _COARSE).std(1) / scale_k),
        _pool(covered, _COARSE)[:, ::3],
        zones / strength,
        parts.std(1).reshape(-1, 2, 5) / strength,
    ]
    absorber, absorbed_share = _absorbers_within(absorbed, shells)
    symmetric = [
        np.sort(by_sector, 1)[:, [0, 1, 3, 5, 6, 8, 10, 11]] / strength[:, 0],
        abs(np.fft.rfft(by_sector)[:, 1:5]) / SECTORS / strength[:, 0],
        abs(np.fft.rfft(np.tensordot(filtered, _SLOPES, ((2, 3), (1, 2))), axis=1)[:, 1:5]).reshape(-1, 8)
        / SECTORS
        / strength[:, 0],
        np.log([radius, v_exp, shells["response"], strength.ravel(), scale_k.ravel() / white.bright_k]).T,
        np.arcsinh([significance, significance / (by_sector.std(1) + 0.1), 10 * white.noise_k / scale_k.ravel()]).T,
        np.array([np.hypot(shells["stretch"], shells["shear"]), absorber]).T,
    ]

    def features(step: int) -> Array:
        maps = [a[..., ::step].reshape(len(radius), -1) for a in along_velocity]
        return np.concatenate([*maps, *symmetric], 1, dtype=np.float32)

    return (
        shells
        | measure_brightness(kelvin, coverage, radius**2 * v_exp)
        | {"features": features(1), "reversed_features": features(-1), "significance": significance}
        | {"ring_completeness": ring_completeness(kelvin, coverage)}
        | caps_seen(kelvin, coverage, zones.sum(1)[:, [0, 4]] / _CAP_NOISE)
        | {"near_absorber": absorbed_share > ABSORBED, "ambient_k": ambient_k}
    )


def _absorbers_within(absorbed: Array, shells: Columns) -> tuple[Array, Array]:
    """How near the centre an absorbed spectrum comes, from 0 outside the wall to 1; and the share that is absorbed."""
    y, x = np.nonzero(absorbed)
    apart = np.hypot(y - shells["y"][:, None], x - shells["x"][:, None]) / (WALL * shells["radius_px"][:, None])
    return 1 - apart.min(1, initial=1), (apart < 1).sum(1) / (np.pi * (WALL * shells["radius_px"]) ** 2)
