"""One shell in an image of another wavelength: the image's map, spectra and means there."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hishells_tui.cube.grid import within
from hishells_tui.cube.image import ImageFile
from hishells_tui.inputs import Range
from hishells_tui.measure.cutout import HALF_SIDE_RADII, MOST_VOXELS, cells_near, half_band_kms, sample
from hishells_tui.measure.views import (
    PROFILE_RADII,
    SURROUNDINGS_RADII,
    Views,
    colour_limits,
    mean_of_known,
    ring_means,
)

PIXELS = 64
ZONES_RADII = {"inside": (0.0, 0.7), "wall": (0.8, 1.2), "around": SURROUNDINGS_RADII}
LEAST_OF_ZONE, LEAST_OF_VELOCITIES = 0.25, 0.5  # that an image must cover for a mean, or a pixel's sum, to be given
MOST_CHANNELS = 128
CONTOUR_PERCENTILES = (0.2, 50, 99.8)  # of a map: its dip, its median and its peak
WHOLE_COVERAGE = 0.995  # which would be printed as 100%
LEAST_PEAK = 0.2  # above the median, as a share of the dip below it, for the contours to be the peak's
MOST_CONTOURS = 6


@dataclass(frozen=True)
class Image:
    """A map or a cube under one name, as far as it lies near one shell."""

    name: str
    unit: str  # of its pixels
    is_cube: bool
    files: Sequence[ImageFile]  # where they overlap, their mean is taken
    levels: Sequence[float] = ()  # of its contours, if the user chose them
    problem: str = ""  # why a file that is needed cannot be read

    @property
    def map_unit(self) -> str:
        return f"{self.unit} km/s".strip() if self.is_cube else self.unit


class ImageViews:
    """An image over the field of a shell's `Views`. A cube is summed over the shell's velocities, v_lsr ± v_exp.

    Parameters
    ----------
    image
        What is shown.
    views
        They give the field, and the shell's ellipse and velocities.
    pixels
        How many there are along a side of the map.
    with_spectra
        Whether to read a cube over all the velocities that are drawn, and not just the shell's own.
    """

    def __init__(self, image: Image, views: Views, pixels: int = PIXELS, with_spectra: bool = True) -> None:
        self.image = image
        right, up = views.cutout.offsets(pixels)
        self._radii = views.in_radii(right - views.centre[0], up - views.centre[1])
        l_deg, b_deg = views.cutout.to_galactic(right, up)

        self.summed_kms: Range = views.v_lsr_kms - views.v_exp_kms, views.v_lsr_kms + views.v_exp_kms
        self.velocities_kms, channel_kms, weights = np.zeros(1), 1.0, np.ones(1)
        if image.is_cube and image.files:
            own_kms = image.files[0].lsr_kms(l_deg[pixels // 2, pixels // 2], b_deg[pixels // 2, pixels // 2])
            reach_kms = half_band_kms(views.v_exp_kms) if with_spectra else views.v_exp_kms
            self.velocities_kms, channel_kms = _channels(own_kms, views.v_lsr_kms, reach_kms)
            edges_kms = (self.velocities_kms + channel_kms * np.array([[-0.5], [0.5]])).clip(*self.summed_kms)
            weights = edges_kms[1] - edges_kms[0]
        parts = [_resample(file, l_deg, b_deg, self.velocities_kms, channel_kms) for file in image.files]
        parts = parts or [np.full((len(weights), pixels, pixels), np.nan)]
        self._values = mean_of_known(np.array(parts), 0) if len(parts) > 1 else parts[0].astype(float)

        is_known = np.isfinite(self._values)
        known_share = np.tensordot(weights, is_known, 1) / weights.sum()
        total = np.tensordot(weights, np.where(is_known, self._values, 0), 1)
        self.map = np.where(known_share >= LEAST_OF_VELOCITIES, total, np.nan)  # [y, x], in `image.map_unit`
        self.coverage = round(float(known_share[self._radii <= HALF_SIDE_RADII].mean()), 3)

    @classmethod
    def of_shell(cls, image: Image, shell: Mapping[str, Any]) -> "ImageViews":
        """Measure a shell in an image, with no need of the shell's gas.

        Parameters
        ----------
        image
            What is measured.
        shell
            A row of `shells`.

        Returns
        -------
        ImageViews
            Over a field that holds the shell's surroundings, and only the shell's own velocities.
        """
        # The field is as wide as the surroundings are along the major axis.
        views = Views.without_gas(shell, HALF_SIDE_RADII / math.sqrt(shell["axis_ratio"] or 1))
        return cls(image, views, with_spectra=False)

    @property
    def is_blank(self) -> bool:
        return not np.isfinite(self.map).any()

    @property
    def remark(self) -> str:
        """Say what is missing, if anything is."""
        return self.image.problem or coverage_remark(self.coverage)

    def means(self) -> dict[str, float | None]:
        """Average the map in each zone.

        Returns
        -------
        dict
            For each name in ZONES_RADII the mean in `image.map_unit`, or None where too much of the zone is blank.
        """
        zones = {name: self.map[self._zone(name)] for name in ZONES_RADII}
        return {
            name: float(np.nanmean(values)) if values.size and np.isfinite(values).mean() >= LEAST_OF_ZONE else None
            for name, values in zones.items()
        }

    def spectrum(self, zone: str) -> np.ndarray:
        """Average a cube in one zone.

        Parameters
        ----------
        zone
            A name in ZONES_RADII.

        Returns
        -------
        ndarray
            [channel], in `image.unit`, at each of `velocities_kms`.
        """
        return mean_of_known(self._values[:, self._zone(zone)], 1)

    def profile(self) -> tuple[np.ndarray, np.ndarray]:
        """Average the map along ellipses of the fitted shape.

        Returns
        -------
        radii, means
            Each is [ring]: in radii of the shell, and in `image.map_unit`.
        """
        return PROFILE_RADII, ring_means(self.map, self._radii)

    def limits(self) -> Range:
        """Return the values at the two ends of the map's colours."""
        return colour_limits(self.map)

    def levels(self) -> list[float]:
        """Return the user's levels, or else round numbers from the field's median to near its peak, or its dip."""
        if self.image.levels or self.is_blank:
            return list(self.image.levels)
        dip, median, peak = np.nanpercentile(self.map, CONTOUR_PERCENTILES)
        low, high = (median, peak) if peak - median >= LEAST_PEAK * (median - dip) else (dip, median)
        if high - low <= 1e-5 * abs(high):  # flat, but for rounding
            return []
        least_step = (high - low) / MOST_CONTOURS
        power = 10.0 ** math.floor(math.log10(least_step))
        step = next(power * digit for digit in (1, 2, 2.5, 5, 10) if power * digit >= least_step)
        return [step * n for n in range(math.floor(low / step) + 1, math.floor(high / step) + 1)]

    def _zone(self, name: str) -> np.ndarray:
        inner, outer = ZONES_RADII[name]
        return (inner <= self._radii) & (self._radii <= outer)


def coverage_remark(coverage: float) -> str:
    """Say how little of a shell's field an image covers.

    Parameters
    ----------
    coverage
        The share that it covers, from 0 to 1.

    Returns
    -------
    str
        A phrase, which is empty if it covers all.
    """
    if coverage >= WHOLE_COVERAGE:
        return ""
    return f"covers {coverage:.0%} of this shell's field" if coverage else "does not cover this shell"


def _channels(own_kms: np.ndarray, middle_kms: float, reach_kms: float) -> tuple[np.ndarray, float]:
    """Return rising velocities over a band, and their step. They are the file's own, unless those are too many."""
    own_step_kms = float(np.ptp(own_kms)) / (len(own_kms) - 1)
    step_kms = max(own_step_kms, 2 * reach_kms / MOST_CHANNELS)
    nearest_kms = own_kms[np.abs(own_kms - middle_kms).argmin()]
    first, last = (round((middle_kms + side * reach_kms - nearest_kms) / step_kms) for side in (-1, 1))
    return nearest_kms + step_kms * np.arange(first, last + 1), step_kms


def _resample(
    file: ImageFile, l_deg: np.ndarray, b_deg: np.ndarray, velocities_kms: np.ndarray, channel_kms: float
) -> np.ndarray:
    """Return [channel, y, x]: a file's mean about each of these places and velocities."""
    result = np.full((len(velocities_kms), *l_deg.shape), np.nan, np.float32)
    x, y = file.projection.to_pixel(l_deg, b_deg)
    channels, depth = np.zeros(1), 1.0
    if file.spectrum:
        middle = (len(l_deg) // 2,) * 2
        channels = _channels_of(file.lsr_kms(l_deg[middle], b_deg[middle]), velocities_kms)
        depth = max(1, channel_kms / file.spectrum.channel_kms)
    on_map, in_band = within(file.shape[1:], y, x), np.isfinite(channels)
    if not (on_map.any() and in_band.any()):
        return result

    steps = np.hypot(np.diff(x, axis=0), np.diff(y, axis=0))
    size = max(1, round(np.nanmedian(steps))) if np.isfinite(steps).any() else 1  # in the file's pixels
    channels, y, x = channels[in_band], y[on_map], x[on_map]
    band, rows, columns = map(cells_near, (channels, y, x), (depth - 1, size, size), file.shape)
    # Of a very large box, only every second, third... row and column is read.
    voxels = math.prod(cut.stop - cut.start for cut in (band, rows, columns))
    stride = min(size, math.ceil(math.sqrt(voxels / MOST_VOXELS)))
    box = file.read(band, slice(rows.start, rows.stop, stride), slice(columns.start, columns.stop, stride))
    y = ((y - rows.start) / stride).clip(0, box.shape[1] - 1)
    x = ((x - columns.start) / stride).clip(0, box.shape[2] - 1)
    values = sample(box, box.shape, channels - band.start, y, x, depth, round(size / stride))
    result[in_band[:, None, None] & on_map] = values.ravel()
    return result


def _channels_of(own_kms: np.ndarray, velocities_kms: np.ndarray) -> np.ndarray:
    """Return the file's channel at each velocity, and NaN beyond the edges of its first and last."""
    order = own_kms.argsort()
    channels = np.interp(velocities_kms, own_kms[order], order)
    half_kms = np.ptp(own_kms) / (len(own_kms) - 1) / 2
    is_held = (own_kms.min() - half_kms <= velocities_kms) & (velocities_kms <= own_kms.max() + half_kms)
    return np.where(is_held, channels, np.nan)
