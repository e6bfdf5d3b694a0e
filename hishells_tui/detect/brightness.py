"""What a shell's cavity lacks and its wall adds, against the ring of gas around them."""

import numpy as np

from hishells_tui.detect.arrays import Array, Columns
from hishells_tui.detect.polar import DISTANCE, RADII, SPEEDS, VOLUMES

CORE, SURROUNDINGS = 0.55, 1.35  # in radii: where the one ends and the other begins
CAVITIES = np.linspace(0.6, 1, 9)[:, None, None] > DISTANCE  # a cavity ends where its deficit stops growing


def mean_within(sums: Array, covered: Array, region: Array) -> Array:
    return (sums * region).sum((-2, -1)) / ((covered * region).sum((-2, -1)) + 1e-6)


def summed_spectra(sums: Array, radii: Array, parts: int) -> Array:
    """[shell, part, speed]: over the chosen radii, in so many equal parts of the circle."""
    return sums[:, :, radii].reshape(len(sums), parts, -1, len(SPEEDS)).sum(2)


def measure_brightness(kelvin: Array, coverage: Array, volume: Array) -> Columns:
    """The contrast, and the missing and wall brightness in K × pixel² × channel, from sums in polar bins.

    Nobody knows what gas was there before. The errors are the scatter from taking each quadrant of the ring for it.
    """
    sums, counts = (summed_spectra(a, RADII > SURROUNDINGS, 4) for a in (kelvin, coverage))
    around = sums.sum(1, keepdims=True) / (counts.sum(1, keepdims=True) + 1e-9)
    quadrants = (sums + 1e-3 * around) / (counts + 1e-3)
    backgrounds = np.concatenate([around, quadrants], 1)[:, :, None]  # [shell, choice of background, 1, speed]
    covered = coverage.mean(1, keepdims=True)
    excess = kelvin.mean(1, keepdims=True) - covered * backgrounds

    def total(region: Array) -> Array:
        return mean_within(excess, covered, region) * (region * VOLUMES).sum((-2, -1)) * volume[:, None]

    cavity, core = CAVITIES[np.tensordot(excess[:, 0], CAVITIES, ((1, 2), (1, 2))).argmin(1), None], DISTANCE < CORE
    ambients = mean_within(covered * backgrounds, covered, core)
    is_gas = ambients[:, :1] > ambients[:, 1:].std(1, keepdims=True) / 2
    ambient = np.where(is_gas, ambients[:, :1], np.nan)
    values = {"missing": -total(cavity), "wall": total(~cavity & (DISTANCE < SURROUNDINGS))}
    values["contrast"] = -mean_within(excess, covered, core) / ambient
    return {name: v[:, 0] for name, v in values.items()} | {
        f"{name}_error": v[:, 1:].std(1) for name, v in values.items()
    }
