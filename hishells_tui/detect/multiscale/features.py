"""Fits the model shell to proposals, and measures them: what the catalog keeps, and the features that are ranked."""

from collections.abc import Callable

import numpy as np

from hishells_tui.arrays import Array
from hishells_tui.detect.multiscale.whiten import MatchedFilter, Sensitivity, Whitened
from hishells_tui.detect.workspace import with_idle_threads
from hishells_tui.measure.fit import (
    DISTANCE,
    RADII,
    SECTORS,
    SPEEDS,
    VOLUMES,
    Bins,
    as_spectra,
    mean_within,
    measure_contrast,
    model_shell,
    pooling,
    refine,
    ring_completeness,
)
from hishells_tui.shell import ShellTable

BATCH = 4000  # about the sum of the squared radii of the shells fitted at once, so that they stay in the cache
WALL_END = 1.25  # in radii
ABSORBED_SHARE = 0.015  # of a shell's area, from which absorbed sources are flagged: any large shell holds a few

# Each group of features, with its shape. The last axis of a map runs along velocity, and the first outwards.
MAPS: dict[str, tuple[int, ...]] = {
    "filtered": (9, 15),  # the filtered cube, averaged round the ring
    "filtered_scatter": (4, 5),  # and its scatter round the ring
    "brightness": (6, 11),  # over that of the gas around
    "brightness_scatter": (4, 5),
    "coverage": (2, 5),  # the share that is not blank, at the centre and outside the wall
    "zone": (2, 5),  # the significance of the cavity and of the wall, from cap to cap
    "zone_scatter": (2, 5),
}
SUMMARIES: dict[str, tuple[int, ...]] = {  # which stay the same when the velocity axis is reversed
    "sector_quantile": (8,),  # of the significance round the ring
    "sector_harmonic": (4,),
    "slope_harmonic": (4, 2),  # how the wall's radius and velocity vary round the ring
    **dict.fromkeys(("log_radius", "log_v_exp", "log_response", "log_strength", "log_ambient"), ()),
    **dict.fromkeys(("significance", "evenness", "noise", "ellipticity", "absorber_nearness"), ()),
}


def feature_names(maps: dict[str, tuple[int, ...]], summaries: dict[str, tuple[int, ...]]) -> dict[str, str]:
    """The name of each feature, such as filtered_3_7, with the one whose value it takes if velocities are reversed."""

    def name(group: str, index: tuple[int, ...]) -> str:
        return "_".join([group, *map(str, index)])

    return {
        name(group, index): name(group, (*index[:-1], shape[-1] - 1 - index[-1]) if group in maps else index)
        for group, shape in (maps | summaries).items()
        for index in np.ndindex(shape)
    }


FIT_FEATURES = feature_names(MAPS, SUMMARIES)  # in the order of the column `fit_features`

MODEL = model_shell(RADII[:, None], SPEEDS)
# How the model changes with its radius and its velocity. Round the ring, these show a lumpy or a tilted wall.
_SLOPES = np.array([RADII[:, None] * np.gradient(MODEL, RADII, axis=0), np.gradient(MODEL, SPEEDS, axis=1)], np.float32)
_POLEWARD = SPEEDS / DISTANCE
_ZONES = np.array([np.maximum(1 - abs(_POLEWARD - z) / 0.5, 0) for z in np.linspace(-1, 1, 5)])
# The model in ten parts: the cavity and the wall of five zones, from the approaching cap to the receding one.
PARTS = np.concatenate([_ZONES * MODEL.clip(max=0), _ZONES * MODEL.clip(0)]).astype(np.float32)

_FINE = pooling(RADII, [0.15, 0.4, 0.6, 0.75, 0.9, 1.0, 1.1, 1.25, 1.5]), pooling(SPEEDS, np.linspace(-1.5, 1.5, 15))
_MEDIUM = pooling(RADII, [0.2, 0.55, 0.8, 1.0, 1.25, 1.55]), pooling(SPEEDS, np.linspace(-1.5, 1.5, 11))
_COARSE = pooling(RADII, [0.25, 0.7, 1.0, 1.45]), pooling(SPEEDS, np.linspace(-1.4, 1.4, 5))


def _pool(sums: Array, knots: tuple[Array, Array]) -> Array:
    """Fewer and larger bins, as means."""
    return knots[0] @ sums @ knots[1].T / (knots[0] @ VOLUMES @ knots[1].T)


class Fitter:
    """A cube that is made ready for fitting shells in it, in its own pixels.

    Parameters
    ----------
    kelvin : array [channel, y, x]
        With its absorbed spectra filled in.
    absorbed : bool array [y, x]
        Where those were.
    white, matched
        The whitened cube, and its matched filter.
    """

    def __init__(self, kelvin: Array, absorbed: Array, white: Whitened, matched: MatchedFilter) -> None:
        self._filtered, self._brightness = as_spectra(matched.correlate()), as_spectra(kelvin)
        self._absorbed, self._sensitivity = absorbed, Sensitivity(white.filter)
        self._bright_k, self._noise_k, self._least_k = white.bright_k, white.noise_k, white.least_gas * white.bright_k

    def refined(self, shells: ShellTable) -> ShellTable:
        """The shells after one more round of fitting the model shell, in any order."""
        return in_batches(lambda batch: refine(self._filtered, self._sensitivity, batch), shells)

    def measured(self, shells: ShellTable) -> ShellTable:
        """The shells, in any order, with what the catalog keeps and with FIT_FEATURES as their `fit_features`."""
        return in_batches(self._measured, shells)

    def _measured(self, shells: ShellTable) -> ShellTable:
        radius, v_exp = shells["radius_px"], shells["v_exp_channels"]
        bins = Bins(shells, self._filtered.shape)
        filtered = bins.add(bins.take(self._filtered)) * self._sensitivity(radius, v_exp)[:, None, None, None]
        parts = np.tensordot(filtered, PARTS, ((2, 3), (1, 2)))  # [shell, sector, part]

        spectra = bins.take(self._brightness)
        known = np.isfinite(spectra)
        coverage = bins.add(known.astype(np.float32))
        kelvin = bins.add(spectra if known.all() else np.where(known, spectra, 0))
        covered, total_k = coverage.mean(1), kelvin.mean(1)
        departures_k = kelvin - coverage * (total_k / (covered + 1e-9))[:, None]
        ambient_k = mean_within(total_k, covered, (abs(SPEEDS) < 1) & (RADII[:, None] > 0.95))
        scale_k = np.maximum(ambient_k, self._least_k)[:, None, None]

        mean = filtered.mean(1)
        zones = parts.mean(1).reshape(-1, 2, 5)
        by_sector = parts.sum(2)
        significance = by_sector.mean(1)
        strength = np.hypot(significance, 4)[:, None, None]  # so that a strong shell is judged by its shape
        maps = {
            "filtered": _pool(mean, _FINE) / strength,
            "filtered_scatter": _pool(filtered, _COARSE).std(1) / strength,
            "brightness": np.arcsinh(_pool(total_k, _MEDIUM) / (_pool(covered, _MEDIUM) + 1e-3) / scale_k),
            "brightness_scatter": np.arcsinh(4 * _pool(departures_k, _COARSE).std(1) / scale_k),
            "coverage": _pool(covered, _COARSE)[:, ::3],
            "zone": zones / strength,
            "zone_scatter": parts.std(1).reshape(-1, 2, 5) / strength,
        }
        absorber_nearness, absorbed_share = _absorbers_within(self._absorbed, shells)
        slopes = np.tensordot(filtered, _SLOPES, ((2, 3), (1, 2)))
        summaries = {
            "sector_quantile": np.sort(by_sector, 1)[:, [0, 1, 3, 5, 6, 8, 10, 11]] / strength[:, 0],
            "sector_harmonic": abs(np.fft.rfft(by_sector)[:, 1:5]) / SECTORS / strength[:, 0],
            "slope_harmonic": abs(np.fft.rfft(slopes, axis=1)[:, 1:5]) / SECTORS / strength,
            "log_radius": np.log(radius),
            "log_v_exp": np.log(v_exp),
            "log_response": np.log(shells["response"].astype(float)),
            "log_strength": np.log(strength.astype(float)),
            "log_ambient": np.log((scale_k / self._bright_k).astype(float)),
            "significance": np.arcsinh(significance),
            "evenness": np.arcsinh(significance / (by_sector.std(1) + 0.1)),
            "noise": np.arcsinh(10 * self._noise_k / scale_k),
            "ellipticity": shells.geometry.ellipticity,
            "absorber_nearness": absorber_nearness,
        }
        groups = maps | summaries

        features = np.concatenate(
            [groups[name].reshape(len(shells), -1) for name in MAPS | SUMMARIES], 1, dtype=np.float32
        )
        return (
            shells
            | measure_contrast(kelvin, coverage)
            | {"fit_features": features, "significance": significance}
            | {"ring_completeness": ring_completeness(kelvin, coverage)}
            | {"near_absorber": absorbed_share > ABSORBED_SHARE, "ambient_k": ambient_k}
        )


def _absorbers_within(absorbed: Array, shells: ShellTable) -> tuple[Array, Array]:
    """How near the centre an absorbed spectrum comes, from 0 outside the wall to 1; and the share that is absorbed."""
    y, x = np.nonzero(absorbed)
    apart = np.hypot(y - shells["y"][:, None], x - shells["x"][:, None]) / (WALL_END * shells["radius_px"][:, None])
    return 1 - apart.min(1, initial=1), (apart < 1).sum(1) / (np.pi * (WALL_END * shells["radius_px"]) ** 2)


def in_batches(work: Callable[[ShellTable], ShellTable], shells: ShellTable) -> ShellTable:
    """Work on shells in batches of similar size and speed, since a batch is padded to its largest and fastest."""
    size_class = np.rint(2 * np.log2(shells["radius_px"]))
    batches = []
    for size in np.unique(size_class):
        rows = np.flatnonzero(size_class == size)
        rows = rows[np.argsort(shells["v_exp_channels"][rows], kind="stable")]
        batches += np.array_split(rows, min(len(rows), 1 + int(len(rows) * (2**size + 40) / BATCH)))
    return ShellTable.concatenate(with_idle_threads(lambda rows: work(shells.select(rows)), batches))
