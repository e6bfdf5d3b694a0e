"""A shell's maps, spectra, slice and radial profile. The app, `show` and the figures all draw these."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hishells_tui.cube.sky import position_angle_deg, separation_arcmin
from hishells_tui.inputs import Range
from hishells_tui.measure.cutout import HALF_SIDE_RADII, Cutout

CORE_RADII = 0.5  # the radius of the spectrum's aperture, and half the width of the slice
SURROUNDINGS_RADII = (1.4, 2.0)  # clear of the wall
LEAST_OF_SURROUNDINGS = 0.5  # with data: a smaller part has gas of its own, which would stripe the slice
HALF_BAND_V_EXP = 0.35  # averaged to each side of a map's velocity: the ring shrinks by 6% within it
CHANNEL_MAPS_REACH_V_EXP = 1.2  # to each side, so that the channel maps pass the caps
DEFAULT_V_EXP_KMS = 6.0  # sets those two for a place with no fit
COLUMN_PER_K_KMS = 1.823e-2  # in 1e20 atoms per square cm, for optically thin gas
PROFILE_RADII = np.linspace(0, 2, 17)
PROFILE_REACH = 1.5  # in steps of those radii: a pixel counts in the rings within this of it
COLOUR_PERCENTILES = (1.0, 99.0)  # so that a few absorbed or bright pixels do not set the colours
MOST_BRIGHT_DEPTHS = 2  # white is at most this many times as far above a shell's median as black is below it


class Views:
    """What is drawn of one cut-out, at whatever resolution it has.

    Offsets are in arcmin from the cut-out's centre, to the right (falling l) and up (rising b). Apertures follow the
    fitted ellipse. Maps, the slice and the profile are less the mean of the surroundings in each channel, unless
    most of those are missing. `is_subtracted` says which.

    Parameters
    ----------
    cutout
        The gas. A corrected shell need not be at its centre.
    shell
        A row of `shells`. With none, this is a plain place on the sky, at the cut-out's centre.
    is_fitted
        If not, the row's geometry only frames the gas, and has no wall.
    as_observed
        Subtract nothing.
    """

    def __init__(
        self, cutout: Cutout, shell: Mapping[str, Any] | None = None, is_fitted: bool = True, as_observed: bool = False
    ) -> None:
        self.cutout, self.is_fitted = cutout, is_fitted and shell is not None
        brightness_k, self.reach_arcmin = cutout.brightness_k, cutout.reach_arcmin
        self.velocities_kms = cutout.velocities_kms
        half_kms = cutout.channel_kms / 2
        self.v_limits_kms: Range = self.velocities_kms[0] - half_kms, self.velocities_kms[-1] + half_kms

        fit = shell or vars(cutout)
        self.centre = self.offset_of(fit["l_deg"], fit["b_deg"])
        self.v_lsr_kms: float = fit["v_lsr_kms"]
        self.radius_arcmin: float = fit.get("radius_arcmin") or self.reach_arcmin / 2
        self.v_exp_kms: float = fit.get("v_exp_kms") or DEFAULT_V_EXP_KMS
        self.is_stalled = self.is_fitted and fit.get("morphology") == "stalled"  # its rim stays put in velocity
        self.half_band_kms = max(HALF_BAND_V_EXP * self.v_exp_kms, half_kms)
        angle_deg = (fit.get("angle_deg") or 0) - cutout.up_deg
        self._semi_axes = self.radius_arcmin * _unit_ellipse(fit.get("axis_ratio") or 1, angle_deg)

        right, up = np.subtract(cutout.offsets(brightness_k.shape[1]), np.reshape(self.centre, (2, 1, 1)))
        self._radii = self.in_radii(right, up)
        self._in_slice = np.abs(right[0]) <= CORE_RADII * self.radius_arcmin
        is_around = (SURROUNDINGS_RADII[0] <= self._radii) & (self._radii <= SURROUNDINGS_RADII[1])

        self.centre_k = mean_of_known(brightness_k[:, self._radii <= CORE_RADII], 1)
        self.surroundings_k = mean_of_known(brightness_k[:, is_around], 1)
        self.has_gas = np.isfinite(brightness_k).any(0)  # [y, x]
        self.is_surrounded = bool(self.has_gas[is_around].sum() > LEAST_OF_SURROUNDINGS * is_around.sum())
        self.is_subtracted = self.is_surrounded and not as_observed
        self._excess_k = brightness_k - self.surroundings_k[:, None, None] if self.is_subtracted else brightness_k
        self.limits_k = _cavity_limits(self.map_k(self.v_lsr_kms))  # black and white in the map

    @classmethod
    def without_gas(cls, shell: Mapping[str, Any], half_side_radii: float = HALF_SIDE_RADII) -> "Views":
        """Give only the geometry of a row of `shells`: its wall, in a field of so many radii to each side."""
        place = shell["l_deg"], shell["b_deg"], shell["v_lsr_kms"]
        return cls(Cutout(np.zeros((1, 2, 2)), *place, half_side_radii * shell["radius_arcmin"], 1), shell)

    def limits_for(self, values_k: np.ndarray) -> Range:
        """Choose black and white for a slice or for channel maps: the map's, unless they hold the whole line."""
        return self.limits_k if self.is_subtracted else colour_limits(values_k)

    @property
    def holds_centre(self) -> bool:
        """Whether the shell's centre lies in the cut-out, as it may not after a correction."""
        is_in_band = self.v_limits_kms[0] <= self.v_lsr_kms <= self.v_limits_kms[1]
        return is_in_band and max(map(abs, self.centre)) <= self.reach_arcmin

    def velocity_at(self, step: int) -> float:
        """Step through the channels.

        Parameters
        ----------
        step
            How many of the cut-out's channels to go from the systemic velocity.

        Returns
        -------
        float
            The LSR velocity there in km/s, held within the cut-out.
        """
        return float(np.clip(self.v_lsr_kms + step * self.cutout.channel_kms, *self.velocities_kms[[0, -1]]))

    def channel_velocities(self, count: int) -> np.ndarray:
        """Choose the velocities of channel maps.

        Parameters
        ----------
        count
            How many maps there are.

        Returns
        -------
        ndarray
            [count], in km/s: even steps from beyond one cap to beyond the other, as far as the band reaches.
        """
        ends_kms = self.v_lsr_kms + CHANNEL_MAPS_REACH_V_EXP * self.v_exp_kms * np.array([-1, 1])
        if (known_kms := self.velocities_kms[np.isfinite(self.cutout.brightness_k).any((1, 2))]).size:
            ends_kms = ends_kms.clip(known_kms[0], known_kms[-1])
        return np.linspace(ends_kms[0], ends_kms[1], count) if count > 1 else np.array([self.v_lsr_kms])

    def map_k(self, v_kms: float) -> np.ndarray:
        """Make the map at a velocity.

        Parameters
        ----------
        v_kms
            The LSR velocity. The channels within `half_band_kms` of it are averaged.

        Returns
        -------
        ndarray
            [y, x], in kelvin above the surroundings.
        """
        inside_kms = self.half_band_kms - np.abs(self.velocities_kms - v_kms)
        weights = (inside_kms / self.cutout.channel_kms + 0.5).clip(0, 1)
        used = weights > 0
        return mean_of_known(self._excess_k[used], 0, weights[used, None, None])

    def slice_k(self) -> np.ndarray:
        """Make the slice of latitude against velocity, along the meridian through the centre.

        Returns
        -------
        ndarray
            [y, channel], in kelvin above the surroundings.
        """
        return mean_of_known(self._excess_k[:, :, self._in_slice], 2).T

    def profile(self, v_kms: float) -> tuple[np.ndarray, np.ndarray]:
        """Average a map along ellipses of the fitted shape.

        Parameters
        ----------
        v_kms
            The LSR velocity of the map.

        Returns
        -------
        radii_arcmin, excess_k
            Each is [ring].
        """
        return PROFILE_RADII * self.radius_arcmin, ring_means(self.map_k(v_kms), self._radii)

    def ring_share(self, v_kms: float) -> float:
        """Compute the radius of the fitted wall in a map.

        Parameters
        ----------
        v_kms
            The LSR velocity of the map.

        Returns
        -------
        float
            As a share of the shell's radius. It is 0 beyond the caps.
        """
        depth = (v_kms - self.v_lsr_kms) / self.v_exp_kms
        if self.is_stalled:
            return float(abs(depth) <= 1)
        return math.sqrt(max(0, 1 - depth**2)) if self.is_fitted else 0

    def ring(self, v_kms: float, points: int) -> np.ndarray:
        """Trace the fitted wall in a map.

        Parameters
        ----------
        v_kms
            The LSR velocity of the map.
        points
            How many the widest ring has. A smaller ring has fewer, and there are none beyond the caps.

        Returns
        -------
        ndarray
            [point, (right, up)], in arcmin.
        """
        share = self.ring_share(v_kms)
        return (share * self._semi_axes @ _circle(4 * math.ceil(points * share / 4))).T + self.centre

    def slice_ring(self, points: int) -> np.ndarray:
        """Trace the fitted wall in the slice.

        Parameters
        ----------
        points
            How many to give. A place with no fit has none.

        Returns
        -------
        ndarray
            [point, (velocity, up)], in km/s and arcmin.
        """
        along_meridian_arcmin = 1 / float(self.in_radii(0.0, 1.0))
        circle = _circle(points if self.is_fitted else 0).T
        if self.is_stalled:
            circle /= np.abs(circle).max(1, keepdims=True)  # a square
        return circle * (self.v_exp_kms, along_meridian_arcmin) + (self.v_lsr_kms, self.centre[1])

    def offset_of(self, l_deg: float, b_deg: float) -> tuple[float, float]:
        """Return (right, up) of a Galactic position, in arcmin from the cut-out's centre."""
        ends = self.cutout.l_deg, self.cutout.b_deg, l_deg, b_deg
        apart, bearing = float(separation_arcmin(*ends)), math.radians(position_angle_deg(*ends) - self.cutout.up_deg)
        return -apart * math.sin(bearing), apart * math.cos(bearing)

    def offsets_of(self, matches: Sequence[Mapping[str, Any]]) -> list[tuple[float, float]]:
        """Place matched objects in the maps.

        Parameters
        ----------
        matches
            Rows of the view `matches`.

        Returns
        -------
        list
            (right, up) of each object, in arcmin from the cut-out's centre.
        """
        return [self.offset_of(match["object_l_deg"], match["object_b_deg"]) for match in matches]

    def in_radii(self, right: np.ndarray | float, up: np.ndarray | float) -> np.ndarray:
        """Measure how far out offsets from the shell's centre are.

        Parameters
        ----------
        right, up
            In arcmin, and of one shape.

        Returns
        -------
        ndarray
            Of that shape. The fitted wall is at 1.
        """
        return np.hypot(*np.tensordot(np.linalg.inv(self._semi_axes), np.array([right, up]), 1))


def _unit_ellipse(axis_ratio: float, angle_deg: float) -> np.ndarray:
    """[(right, up), (major, minor)]: the semi-axes of an ellipse with the area of a unit circle."""
    angle, stretch = math.radians(angle_deg), axis_ratio**-0.5
    major, minor = (-math.sin(angle), math.cos(angle)), (math.cos(angle), math.sin(angle))
    return np.array([major, minor]).T * (stretch, 1 / stretch)


def _circle(points: int) -> np.ndarray:
    """[(x, y), point], none of them on an axis, where it would fall between two cells of a terminal."""
    turns = (np.arange(points) + 0.5) * 2 * np.pi / max(1, points)
    return np.array([np.cos(turns), np.sin(turns)])


def mean_of_known(values: np.ndarray, axis: int | tuple[int, ...], weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Average the values that are not blank.

    Parameters
    ----------
    values
        Of any shape and unit, with NaN for a blank.
    axis
        The axes to average over.
    weights
        They broadcast against the values.

    Returns
    -------
    ndarray
        The weighted means, and NaN where all is blank.
    """
    known = np.isfinite(values)
    total, count = (np.where(known, values, 0) * weights).sum(axis), (known * weights).sum(axis)
    return total / np.where(count > 0, count, np.nan)


def ring_means(values: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Average a map[y, x] about each of PROFILE_RADII. `radii` says how far out each pixel is, in the shell's radii."""
    apart = np.abs(radii - PROFILE_RADII[:, None, None])
    return mean_of_known(values, (1, 2), (1 - apart / (PROFILE_RADII[1] * PROFILE_REACH)).clip(0))


def colour_limits(image: np.ndarray) -> Range:
    """Choose the values that are drawn black and white.

    Parameters
    ----------
    image
        Of any shape and unit, with NaN for a blank.

    Returns
    -------
    low, high
        In the image's unit. They differ, even if it is flat or blank.
    """
    known = image[np.isfinite(image)]
    low, high = map(float, np.percentile(known, COLOUR_PERCENTILES)) if known.size else (0.0, 0.0)
    return low, high if high > low else low + (abs(low) or 1)


def chosen_limits(given: Range, own: Range) -> Range:
    """Return a user's colour limits. An infinite one is the image's own, which moves if it would pass the other."""
    (low, high), span = given, own[1] - own[0]
    if math.isinf(low):
        low = own[0] if own[0] < high else high - span
    if math.isinf(high):
        high = own[1] if own[1] > low else low + span
    return low, high


def _cavity_limits(map_k: np.ndarray) -> Range:
    """As `colour_limits`, but a bright clump saturates, and leaves a third of the greys for the cavity."""
    low, high = colour_limits(map_k)
    depth = np.nanmedian(map_k) - low if np.isfinite(map_k).any() else 0
    return low, min(high, float(low + (1 + MOST_BRIGHT_DEPTHS) * depth)) if depth > 0 else high
