"""Circular rotation of the Galaxy: its curves, and the velocity that each gives at a distance."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hishells_tui.cube.spectral import SUN_KMS

LSR_SOLAR_MOTION_KMS = tuple(SUN_KMS.tolist())  # the (U, V, W) that defines the LSR
DISC_RADIUS_KPC = 30.0  # the HI disc lies within this


@dataclass(frozen=True)
class RotationCurve:
    reference: str
    r0_kpc: float
    theta0_kms: float
    speed_kms: Callable[[np.ndarray], np.ndarray]  # the circular speed at a distance from the Galactic centre, over R₀
    formula: str  # its form and its own constants, in ASCII
    solar_motion_kms: tuple[float, ...] = LSR_SOLAR_MOTION_KMS  # relative to a circular orbit

    def description(self) -> str:
        """Return all that a paper must state of this curve, in ASCII."""
        motion = ", ".join(f"{component:g}" for component in self.solar_motion_kms)
        return (
            f"{self.reference}: R0 = {self.r0_kpc:g} kpc, Theta0 = {self.theta0_kms:.0f} km/s, {self.formula}, "
            f"solar motion ({motion}) km/s"
        )


def _power_law_kms(radius_r0: np.ndarray) -> np.ndarray:
    """Θ = Θ₀ (a₁ (R/R₀)^a₂ + a₃), with the constants of Daigle et al. (2003)."""
    return 220 * (1.0074 * radius_r0**0.0382 + 0.00698)


def _universal_kms(radius_r0: np.ndarray) -> np.ndarray:
    """The disc and halo of Persic et al. (1996), with the two parameters that Reid et al. (2019) fit."""
    a2, a3 = 0.96, 1.62  # the optical radius over R₀, and 1.5 (L/L*)^0.2
    luminosity, rho = (a3 / 1.5) ** 5, radius_r0 / a2
    log_luminosity, fading, core = math.log10(luminosity), math.exp(-0.4 * luminosity), 2.25 * luminosity**0.4
    disc = (0.72 + 0.44 * log_luminosity) * 1.97 * rho**1.22 / (rho**2 + 0.61) ** 1.43
    halo = 1.6 * fading * rho**2 / (rho**2 + core)
    norm = 0.80 + 0.49 * log_luminosity + 0.75 * fading / (0.47 + core)
    return 200 * luminosity**0.41 * np.sqrt((disc + halo) / norm)


def _flat_kms(radius_r0: np.ndarray) -> np.ndarray:
    return np.full_like(radius_r0, 220)


UNIVERSAL = "the universal curve of Persic et al. (1996) with a2 = 0.96 and a3 = 1.62"
PAPER = RotationCurve("Daigle et al. (2003)", 8.5, 220, _power_law_kms, "Theta/Theta0 = 1.0074 (R/R0)^0.0382 + 0.00698")
CURVES = {
    "reid2019": RotationCurve("Reid et al. (2019)", 8.15, 236, _universal_kms, UNIVERSAL, (10.6, 10.7, 7.6)),
    "paper": PAPER,
    "flat": RotationCurve("A flat curve with the IAU constants", 8.5, 220, _flat_kms, "Theta = Theta0"),
}


def galactic_radius_kpc(l_deg: ArrayLike, b_deg: ArrayLike, distance_kpc: ArrayLike, r0_kpc: float) -> np.ndarray:
    """Compute the distance of places from the Galaxy's axis.

    Parameters
    ----------
    l_deg, b_deg, distance_kpc
        The places, as seen from the Sun. They broadcast.
    r0_kpc
        The Sun's distance from the Galactic centre.

    Returns
    -------
    ndarray
        In kpc.
    """
    lon, along_plane_kpc = np.radians(l_deg), np.asarray(distance_kpc) * np.cos(np.radians(b_deg))
    return np.sqrt((along_plane_kpc - r0_kpc * np.cos(lon)) ** 2 + (r0_kpc * np.sin(lon)) ** 2)


def lsr_velocity_kms(
    l_deg: ArrayLike, b_deg: ArrayLike, distance_kpc: ArrayLike, curve: RotationCurve = PAPER
) -> np.ndarray:
    """Compute the LSR velocity of gas on circular orbits.

    Parameters
    ----------
    l_deg, b_deg, distance_kpc
        The places, as seen from the Sun. They broadcast.
    curve
        One of CURVES. The difference between its solar motion and the LSR's is allowed for.

    Returns
    -------
    ndarray
        In km/s, and positive for gas that recedes.
    """
    lon, lat = np.radians(l_deg), np.radians(b_deg)
    radius_kpc = np.maximum(galactic_radius_kpc(l_deg, b_deg, distance_kpc, curve.r0_kpc), 1e-6)
    relative_kms = curve.speed_kms(radius_kpc / curve.r0_kpc) * curve.r0_kpc / radius_kpc - curve.theta0_kms
    u, v, w = (lsr - own for lsr, own in zip(LSR_SOLAR_MOTION_KMS, curve.solar_motion_kms, strict=True))
    return ((relative_kms + v) * np.sin(lon) + u * np.cos(lon)) * np.cos(lat) + w * np.sin(lat)


def paper_distance_kpc(l_deg: ArrayLike, b_deg: ArrayLike, v_lsr_kms: ArrayLike) -> np.ndarray:
    """Find the nearest distance at which the curve of Daigle et al. (2003) gives a velocity.

    Their method sizes its blobs by this. A shell's own distance comes from `distances.kinematic_distances`.

    Parameters
    ----------
    l_deg, b_deg, v_lsr_kms
        The places. They broadcast.

    Returns
    -------
    ndarray
        In kpc. It is NaN where rotation gives no distance in the disc.
    """
    blind_deg, streaming_kms, disc_height_kpc = 15, 10, 5
    lon, lat, v_kms = np.broadcast_arrays(np.radians(l_deg), np.radians(b_deg), np.asarray(v_lsr_kms, float))
    projection = np.sin(lon) * np.cos(lat)
    kms_per_spin = PAPER.theta0_kms * np.where(np.abs(projection) < np.sin(np.radians(blind_deg)), np.nan, projection)
    spin = 1 + v_kms / kms_per_spin
    radius_kpc, widest_kpc = _paper_radius_kpc(spin), _paper_radius_kpc(spin - streaming_kms / np.abs(kms_per_spin))

    tangent_radius_kpc = PAPER.r0_kpc * np.abs(np.sin(lon))
    half_chord_kpc = np.sqrt(np.maximum(radius_kpc**2 - tangent_radius_kpc**2, 0))
    near_kpc, far_kpc = ((PAPER.r0_kpc * np.cos(lon) + side * half_chord_kpc) / np.cos(lat) for side in (-1, 1))
    distance_kpc = np.where(near_kpc > 0, near_kpc, far_kpc)
    is_allowed = (distance_kpc > 0) & (widest_kpc > tangent_radius_kpc)
    in_disc = (radius_kpc <= DISC_RADIUS_KPC) & (distance_kpc * np.abs(np.sin(lat)) <= disc_height_kpc)
    return np.where(is_allowed & in_disc, distance_kpc, np.nan)


def _paper_radius_kpc(spin: np.ndarray) -> np.ndarray:
    """Return the orbit with this angular speed, in units of Θ₀/R₀. One too slow for the disc lies just outside it."""
    outside_r0 = np.array(1.01 * DISC_RADIUS_KPC / PAPER.r0_kpc)
    spin_kms = np.maximum(spin * PAPER.theta0_kms, PAPER.speed_kms(outside_r0) / outside_r0)
    radius_r0 = PAPER.theta0_kms / spin_kms
    for _ in range(8):  # each pass shrinks the error 26 times. Near a tangent point the distance magnifies it
        radius_r0 = PAPER.speed_kms(radius_r0) / spin_kms
    return radius_r0 * PAPER.r0_kpc
