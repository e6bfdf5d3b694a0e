"""How crowded a list is around each of its objects, which sets the chance of an accidental match."""

import numpy as np
from scipy.spatial import KDTree

NEIGHBOURS = 24  # gives a density to about 20%
FLATTENINGS = (1, 4, 16)  # Galactic lists hug the plane: a round patch would take in empty sky above and below
SMALLEST_PATCH = np.radians(1 / 60)  # so that repeated positions have a finite density
SKY_DEG2 = 4 * np.pi * np.degrees(1) ** 2


def local_density_per_deg2(l_deg: np.ndarray, b_deg: np.ndarray) -> np.ndarray:
    """From the patch that holds an object's nearest neighbours: round, or flattened in latitude if that is denser."""
    count = len(l_deg)
    if count < 3:
        return np.full(count, count / SKY_DEG2)
    neighbours = min(NEIGHBOURS, count - 1)
    lon, lat = np.radians(l_deg), np.radians(b_deg)
    directions = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    areas = []
    for flattening in FLATTENINGS:
        points = directions * (1, 1, flattening)
        reach = np.maximum(KDTree(points).query(points, k=[neighbours + 1])[0][:, 0], SMALLEST_PATCH)
        area = np.pi * reach**2 / np.hypot(flattening * np.cos(lat), np.sin(lat))
        areas.append(np.minimum(area, 4 * np.pi))
    return (neighbours - 1) / (np.min(areas, axis=0) * np.degrees(1) ** 2)
