"""How crowded a list is around each of its objects, which sets the chance of an accidental match."""

import numpy as np
from scipy.spatial import KDTree

NEIGHBOURS = 16  # with simulated lists, thin or thick, 4.0 to 4.6% of shells then get a chance under 0.05
SMALLEST_AXIS = np.radians(1 / 60)  # so that repeated positions have a finite density
SKY_DEG2 = 4 * np.pi * np.degrees(1) ** 2


def local_density_per_deg2(l_deg: np.ndarray, b_deg: np.ndarray) -> np.ndarray:
    """From the circle that holds an object's nearest neighbours, or the ellipse that they fill if that is smaller.

    The circle alone would take in empty sky beside the Galactic plane and beyond a list's edge.
    """
    count = len(l_deg)
    if count < 4:
        return np.full(count, count / SKY_DEG2)
    neighbours = min(NEIGHBOURS, count - 1)
    lon, lat = np.radians(l_deg), np.radians(b_deg)
    points = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    chords, nearest = KDTree(points).query(points, neighbours + 1)
    offsets = points[nearest] - points[nearest].mean(axis=1, keepdims=True)
    variances = np.linalg.eigvalsh(offsets.transpose(0, 2, 1) @ offsets / neighbours)[:, 1:]
    semi_axes = np.sqrt(np.maximum(4 * variances, SMALLEST_AXIS**2))
    area = np.pi * np.minimum(np.maximum(chords[:, -1], SMALLEST_AXIS) ** 2, semi_axes.prod(axis=1))
    return (neighbours + 1) / (area * np.degrees(1) ** 2)
