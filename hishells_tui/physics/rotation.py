"""Circular rotation of the Galaxy: the velocity at a distance, and the distances of a velocity."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

STREAMING_KMS = 10.0  # typical departure of spiral-arm gas from circular rotation
BLIND_DEG = 15.0  # this near the centre, the anticentre or a pole, rotation is nearly all across the line of sight
DISC_RADIUS_KPC = 30.0  # the HI disc, with its warp, lies within these two
DISC_HEIGHT_KPC = 5.0


@dataclass(frozen=True)
class RotationCurve:
    """Θ = Θ₀ (a₁ (R/R₀)^a₂ + a₃), the form used by Daigle et al. (2003)."""

    a1: float
    a2: float
    a3: float
    r0_kpc: float = 8.5
    theta0_kms: float = 220.0

    def spin(self, radius_kpc: np.ndarray) -> np.ndarray:
        """The angular speed, in units of the Sun's."""
        x = radius_kpc / self.r0_kpc
        return (self.a1 * x**self.a2 + self.a3) / x

    def radius_kpc(self, spin: np.ndarray) -> np.ndarray:
        """The inverse of `spin`. A spin too slow for the disc gives a radius just outside it."""
        spin = np.maximum(spin, self.spin(np.array(1.01 * DISC_RADIUS_KPC)))
        x = 1 / spin
        for _ in range(8):  # each pass shrinks the error by a₂, which is small for any nearly flat curve
            x = (self.a1 * x**self.a2 + self.a3) / spin
        return x * self.r0_kpc


CURVES = {"paper": RotationCurve(1.0074, 0.0382, 0.00698), "flat": RotationCurve(1.0, 0.0, 0.0)}


def lsr_velocity_kms(
    l_deg: ArrayLike, b_deg: ArrayLike, distance_kpc: ArrayLike, curve: RotationCurve = CURVES["paper"]
) -> np.ndarray:
    """The LSR velocity of gas on a circular orbit."""
    lon, lat = np.radians(l_deg), np.radians(b_deg)
    along_plane_kpc = np.asarray(distance_kpc) * np.cos(lat)
    radius_kpc = np.hypot(curve.r0_kpc - along_plane_kpc * np.cos(lon), along_plane_kpc * np.sin(lon))
    return curve.theta0_kms * np.sin(lon) * np.cos(lat) * (curve.spin(np.maximum(radius_kpc, 1e-6)) - 1)


def kinematic_distances(
    l_deg: ArrayLike, b_deg: ArrayLike, v_lsr_kms: ArrayLike, curve: RotationCurve = CURVES["paper"]
) -> dict[str, np.ndarray]:
    """Near and far distances with their errors, NaN where absent, and the reason where there is neither.

    A single solution is given as the near one. An error is half the span of the distances of v ± STREAMING_KMS.
    A velocity that passes the tangent point's by less than that is put at the tangent point.
    """
    lon, lat, v_kms = np.broadcast_arrays(np.radians(l_deg), np.radians(b_deg), np.asarray(v_lsr_kms, float))
    projection = np.sin(lon) * np.cos(lat)
    blind = np.abs(projection) < np.sin(np.radians(BLIND_DEG))
    kms_per_spin = curve.theta0_kms * np.where(blind, np.nan, projection)
    spin, streaming = 1 + v_kms / kms_per_spin, STREAMING_KMS / np.abs(kms_per_spin)
    inner_kpc, radius_kpc, outer_kpc = (curve.radius_kpc(spin + step) for step in (streaming, 0, -streaming))
    tangent_radius_kpc = curve.r0_kpc * np.abs(np.sin(lon))

    def crossings_kpc(orbit_kpc: np.ndarray) -> np.ndarray:
        """Where the line of sight enters and leaves an orbit; zero if behind the Sun."""
        half_chord = np.sqrt(np.maximum(orbit_kpc**2 - tangent_radius_kpc**2, 0))
        return np.maximum(curve.r0_kpc * np.cos(lon) + np.stack([-half_chord, half_chord]), 0) / np.cos(lat)

    distances, inner, outer = map(crossings_kpc, (radius_kpc, inner_kpc, outer_kpc))
    errors = np.abs(outer - inner) / 2
    at_tangent = radius_kpc <= tangent_radius_kpc
    errors = np.where(at_tangent, (outer[1] - outer[0]) / 2, errors)
    allowed = (distances > 0) & (outer_kpc > tangent_radius_kpc)
    in_disc = allowed & (radius_kpc <= DISC_RADIUS_KPC) & (distances * np.abs(np.sin(lat)) <= DISC_HEIGHT_KPC)
    (near, far), (near_error, far_error) = np.where(in_disc, distances, np.nan), np.where(in_disc, errors, np.nan)
    both = in_disc[0] & in_disc[1] & ~at_tangent
    reasons = {
        "too near the Galactic centre, anticentre or pole": blind,
        "forbidden velocity": ~allowed.any(axis=0),
        "outside the Galactic disc": ~in_disc.any(axis=0),
    }
    return {
        "distance_near_kpc": np.where(in_disc[0], near, far),
        "distance_near_error_kpc": np.where(in_disc[0], near_error, far_error),
        "distance_far_kpc": np.where(both, far, np.nan),
        "distance_far_error_kpc": np.where(both, far_error, np.nan),
        "no_distance_reason": np.select(list(reasons.values()), list(reasons), np.array(None)),
    }
