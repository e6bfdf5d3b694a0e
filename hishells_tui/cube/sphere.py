"""Geometry on the sky. Angles are in degrees unless a name says otherwise, and every function takes arrays."""

import numpy as np
from numpy.typing import ArrayLike

# The rotation of the Hipparcos catalogue (ESA 1997, volume 1, equation 1.5.11).
ICRS_TO_GALACTIC = np.array(
    [
        [-0.0548755604, -0.8734370902, -0.4838350155],
        [+0.4941094279, -0.4448296300, +0.7469822445],
        [-0.8676661490, -0.1980763734, +0.4559837762],
    ]
)

Pair = tuple[np.ndarray, np.ndarray]


def unit_vector(lon: ArrayLike, lat: ArrayLike) -> np.ndarray:
    """The direction of a position, along a new last axis."""
    lon, lat = np.broadcast_arrays(np.radians(lon), np.radians(lat))
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def wrap(lon: ArrayLike) -> np.ndarray:
    """A longitude in [0, 360)."""
    return np.mod(lon, 360.0) % 360  # the first leaves 360 for a tiny negative angle


def rotate(matrix: np.ndarray, lon: ArrayLike, lat: ArrayLike) -> Pair:
    x, y, z = np.moveaxis(unit_vector(lon, lat) @ matrix.T, -1, 0)
    return wrap(np.degrees(np.arctan2(y, x))), np.degrees(np.arctan2(z, np.hypot(x, y)))


def galactic_to_icrs(l_deg: ArrayLike, b_deg: ArrayLike) -> Pair:
    return rotate(ICRS_TO_GALACTIC.T, l_deg, b_deg)


def _seen_from(l1: ArrayLike, b1: ArrayLike, l2: ArrayLike, b2: ArrayLike) -> tuple[np.ndarray, ...]:
    """The second direction's components east of, north of and along the first."""
    dl, b1, b2 = np.radians(np.subtract(l2, l1)), np.radians(b1), np.radians(b2)
    north = np.cos(b1) * np.sin(b2) - np.sin(b1) * np.cos(b2) * np.cos(dl)
    along = np.sin(b1) * np.sin(b2) + np.cos(b1) * np.cos(b2) * np.cos(dl)
    return np.cos(b2) * np.sin(dl), north, along


def separation_arcmin(l1: ArrayLike, b1: ArrayLike, l2: ArrayLike, b2: ArrayLike) -> np.ndarray:
    east, north, along = _seen_from(l1, b1, l2, b2)
    return 60 * np.degrees(np.arctan2(np.hypot(east, north), along))


def position_angle_deg(l1: ArrayLike, b1: ArrayLike, l2: ArrayLike, b2: ArrayLike) -> np.ndarray:
    """The bearing of the second position from the first: from north through east (rising l), in [0, 360)."""
    east, north, _ = _seen_from(l1, b1, l2, b2)
    return wrap(np.degrees(np.arctan2(east, north)))


def offset(l_deg: ArrayLike, b_deg: ArrayLike, east_arcmin: ArrayLike, north_arcmin: ArrayLike) -> Pair:
    """The position reached along a great circle, as far away as the offset is long. East is towards rising l."""
    east, north, b = np.radians(east_arcmin) / 60, np.radians(north_arcmin) / 60, np.radians(b_deg)
    distance = np.hypot(east, north)
    shrink = np.sinc(distance / np.pi)
    x = np.cos(b) * np.cos(distance) - np.sin(b) * north * shrink
    y = east * shrink
    z = np.sin(b) * np.cos(distance) + np.cos(b) * north * shrink
    return wrap(np.add(l_deg, np.degrees(np.arctan2(y, x)))), np.degrees(np.arctan2(z, np.hypot(x, y)))


def within_longitudes(l_deg: ArrayLike, start: float, end: float) -> np.ndarray:
    """Whether each longitude is on the arc east from `start` to `end`, which crosses zero where start > end."""
    return wrap(np.subtract(l_deg, start)) <= (end - start if end >= start else end - start + 360)
