"""Where a shell's wall is seen: as gas brighter than what lies just beyond it, and not only as the cavity's edge."""

import numpy as np

from hishells_tui.detect.arrays import Array, Columns
from hishells_tui.detect.brightness import CORE, SURROUNDINGS, mean_within, summed_spectra
from hishells_tui.detect.polar import RADII, SPEEDS

# Heights in σ of the same measure in the gas around. They are low because the fit has already said where to look.
RING_SEEN, CAP_SEEN = 1.0, 2.0
CLOSED = 2.5  # the significance with which a cavity must end in velocity, for a cap to be looked for there
BEYOND = 2  # steps of SPEEDS from a cap to the gas that it is compared with


def ring_completeness(kelvin: Array, coverage: Array) -> Array:
    """From sums in polar bins."""

    def step(*radii: float) -> Array:
        """[shell, sector]: how much brighter one ring is than another; zero where either is off the map."""
        rings = [(abs(SPEEDS) < 0.5) & (abs(RADII[:, None] - radius) < 0.1) for radius in radii]
        seen = np.all([(coverage * ring).sum((2, 3)) > 0 for ring in rings], 0)
        return seen * np.subtract(*(mean_within(kelvin, coverage, ring) for ring in rings))

    ridge, usual = step(1.05, 1.35), np.sqrt(np.mean(step(1.25, 1.55) ** 2, 1, keepdims=True))
    return ((np.roll(ridge, 1, 1) + 2 * ridge + np.roll(ridge, -1, 1)) / 4 > RING_SEEN * usual).mean(1)


def caps_seen(kelvin: Array, coverage: Array, closures: Array) -> Columns:
    """`closures` is [shell, approaching or receding]: the significance of the cavity's ending there."""

    def spectra(zone: Array, parts: int) -> Array:
        return summed_spectra(kelvin, zone, parts) / (summed_spectra(coverage, zone, parts) + 1e-9)

    around = spectra(RADII > SURROUNDINGS, 1)
    centre, quadrants = (spectra(RADII < CORE, 1) - around)[:, 0], spectra(RADII > SURROUNDINGS, 4) - around
    usual = np.sqrt(np.median((quadrants[..., BEYOND:] - quadrants[..., :-BEYOND]) ** 2, (1, 2))) * 1.48
    places = np.flatnonzero(abs(SPEEDS - 1) < 0.3)
    lines = {"approaching_cap": centre[:, ::-1], "receding_cap": centre}
    return {
        name: (closure > CLOSED) & ((line[:, places] - line[:, places + BEYOND]).max(1) > CAP_SEEN * usual)
        for (name, line), closure in zip(lines.items(), closures.T, strict=True)
    }
