"""A small cube around a shell, aligned with Galactic axes: all that is needed to look at it."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from hishells_tui.cube import sky
from hishells_tui.cube.grid import Grid, within
from hishells_tui.cube.sky import Pair, Projection

PIXELS, MOST_CHANNELS = 32, 24  # of a stored cut-out, which then takes at most 24 kB
FINE_PIXELS = (192, 320)  # the least and the most in a figure
MOST_FINE_CHANNELS = 64
HALF_SIDE_RADII = 2.0  # to each side on the sky
HALF_BAND_V_EXP = 2  # and in velocity
LEAST_HALF_BAND_KMS = 15.0  # so that the line of the gas around a slow shell is seen whole
LEAST_KNOWN = 0.4  # a mean is blank unless more than this share of its voxels is known
MOST_VOXELS = 2**23  # that are read at once
PLACE = ("l_deg", "b_deg", "v_lsr_kms", "pixel_arcmin", "channel_kms")


@dataclass(frozen=True, eq=False)
class Cutout:
    """[channel, y, x] with NaN for blank: velocity rises, y grows towards higher b, and x towards lower l."""

    brightness_k: np.ndarray
    l_deg: float  # of the centre, which lies between the middle pixels
    b_deg: float
    v_lsr_kms: float
    pixel_arcmin: float
    channel_kms: float
    _: KW_ONLY
    beam_arcmin: float | None = None  # it is not stored
    is_equatorial: bool = False  # for a figure: y grows towards higher Dec, and x towards lower RA

    @property
    def velocities_kms(self) -> np.ndarray:
        return self.v_lsr_kms + self.channel_kms * _centred(len(self.brightness_k))

    @property
    def reach_arcmin(self) -> float:
        """From its centre to each side."""
        return self.brightness_k.shape[1] * self.pixel_arcmin / 2

    @property
    def up_deg(self) -> float:
        """The Galactic position angle of its y axis."""
        if not self.is_equatorial:
            return 0.0
        return float(sky.position_angle_deg(self.l_deg, self.b_deg, *sky.rotate(sky.ICRS_TO_GALACTIC, 0, 90)))

    @property
    def grid(self) -> Grid:
        """Its coordinates, and through `grid.header()` its WCS."""
        channels, rows, columns = self.brightness_k.shape
        projection = Projection.about(self.l_deg, self.b_deg, columns, self.pixel_arcmin)
        if self.is_equatorial:
            ra_deg, dec_deg = map(float, sky.galactic_to_icrs(self.l_deg, self.b_deg))
            projection = replace(projection, reference_deg=(ra_deg, dec_deg), system="ICRS")
        first_kms = float(self.velocities_kms[0])
        shape = channels, rows, columns
        return Grid(shape, self.pixel_arcmin, self.channel_kms, self.beam_arcmin, first_kms, projection)

    def offsets(self, pixels: int) -> Pair:
        """Divide its field into so many pixels a side, and give their [y, x] offsets right and up, in arcmin."""
        steps = 2 * self.reach_arcmin / pixels * _centred(pixels)
        return np.broadcast_to(steps, (pixels, pixels)), np.broadcast_to(steps[:, None], (pixels, pixels))

    def to_galactic(self, right: np.ndarray, up: np.ndarray) -> Pair:
        """Return l and b in degrees of offsets from its centre, which are in arcmin."""
        cos, sin = math.cos(math.radians(self.up_deg)), math.sin(math.radians(self.up_deg))
        return sky.offset(self.l_deg, self.b_deg, up * sin - right * cos, up * cos + right * sin)

    def misfit(self, shell: Mapping[str, Any]) -> float:
        """Measure how far this is from the cut-out that `cut_out` would give for a shell.

        Parameters
        ----------
        shell
            A row of `shells`.

        Returns
        -------
        float
            The differences of centre and extent, summed in the shell's radii and half-bands. It is 0 for its own.
        """
        apart_arcmin = sky.separation_arcmin(self.l_deg, self.b_deg, shell["l_deg"], shell["b_deg"])
        across = apart_arcmin + abs(self.reach_arcmin - HALF_SIDE_RADII * shell["radius_arcmin"])
        half_kms = half_band_kms(shell["v_exp_kms"])
        along = abs(self.v_lsr_kms - shell["v_lsr_kms"]) + abs(len(self.brightness_k) * self.channel_kms / 2 - half_kms)
        return float(across / shell["radius_arcmin"] + along / half_kms)

    def pack(self) -> dict[str, Any]:
        """Make the columns of a stored cut-out.

        Returns
        -------
        dict
            Its place and shape, and `voxels` at one byte each: 0 for blank, and 1 to 255 from `low_k` to `high_k`.
        """
        known = np.sort(self.brightness_k[np.isfinite(self.brightness_k)])
        low = high = 0.0
        if known.size:
            # An absorbed radio source must not take all the levels for itself.
            faint, bright = known[known.size // 100], known[-1 - known.size // 100]
            margin = 2 * (bright - faint) or np.inf
            low, high = float(max(known[0], faint - margin)), float(min(known[-1], bright + margin))
        levels = 1.5 + (self.brightness_k.clip(low, high) - low) * (254 / (high - low or 1))
        channels, pixels, _ = self.brightness_k.shape
        voxels = np.where(np.isnan(levels), 0, levels).astype(np.uint8).tobytes()
        place = {name: getattr(self, name) for name in PLACE}
        return place | {"channels": channels, "pixels": pixels, "low_k": low, "high_k": high, "voxels": voxels}

    @classmethod
    def unpack(cls, row: Mapping[str, Any]) -> "Cutout":
        """Restore a stored cut-out.

        Parameters
        ----------
        row
            The columns that `pack` gave.

        Returns
        -------
        Cutout
            In kelvin, to the precision of its 255 levels, and with no beam.
        """
        levels = np.frombuffer(row["voxels"], np.uint8).reshape(row["channels"], row["pixels"], row["pixels"])
        kelvin = np.append(np.nan, np.linspace(row["low_k"], row["high_k"], 255)).astype(np.float32)
        return cls(kelvin[levels], *(float(row[name]) for name in PLACE))


def cut_out(
    voxels: Any, grid: Grid, l_deg: float, b_deg: float, v_lsr_kms: float, radius_arcmin: float, v_exp_kms: float
) -> Cutout:
    """Resample the gas within two radii and two expansion velocities of a place, to be stored.

    Parameters
    ----------
    voxels
        [channel, y, x] in kelvin: anything on the grid that can be sliced, such as an open `Cube`.
    grid
        Of the voxels.
    l_deg, b_deg, v_lsr_kms
        The centre.
    radius_arcmin, v_exp_kms
        The size of the shell.

    Returns
    -------
    Cutout
        Of PIXELS by PIXELS, and at most MOST_CHANNELS. It is blank beyond the cube.
    """
    band_kms = 2 * half_band_kms(v_exp_kms)
    count = min(MOST_CHANNELS, math.ceil(band_kms / grid.channel_kms))
    channel_kms = max(grid.channel_kms, band_kms / count)
    pixel_arcmin = 2 * HALF_SIDE_RADII * radius_arcmin / PIXELS
    place = map(float, (l_deg, b_deg, v_lsr_kms, pixel_arcmin, channel_kms))
    return _filled(Cutout(np.empty((count, PIXELS, PIXELS)), *place), voxels, grid)


def cut_out_finely(
    voxels: Any, grid: Grid, shell: Mapping[str, Any], half_side_radii: float, is_equatorial: bool
) -> Cutout:
    """Resample the gas around a shell with the grid's own detail, for a figure.

    Parameters
    ----------
    voxels, grid
        As for `cut_out`.
    shell
        A row of `shells`.
    half_side_radii, is_equatorial
        How far it reaches to each side, and whether its axes are RA and Dec.

    Returns
    -------
    Cutout
        With a side within FINE_PIXELS, and only the channels that lie in the cube's band.
    """
    side_arcmin = 2 * half_side_radii * shell["radius_arcmin"]
    pixels = int(np.clip(math.ceil(side_arcmin / grid.pixel_arcmin), *FINE_PIXELS))
    band_kms = 2 * half_band_kms(shell["v_exp_kms"] or 0)
    channel_kms = max(grid.channel_kms, band_kms / MOST_FINE_CHANNELS)
    # An odd count about one of the grid's channels takes each as it is, with no smoothing between them.
    count = 2 * math.ceil(band_kms / channel_kms / 2) + 1
    velocities_kms = grid.velocity(np.rint(grid.channel(shell["v_lsr_kms"]))) + channel_kms * _centred(count)
    if (in_band := within(grid.shape[:1], grid.channel(velocities_kms))).any():
        velocities_kms = velocities_kms[in_band]
    place = map(float, (shell["l_deg"], shell["b_deg"], velocities_kms.mean(), side_arcmin / pixels, channel_kms))
    empty = Cutout(np.empty((len(velocities_kms), pixels, pixels)), *place)
    return _filled(replace(empty, is_equatorial=is_equatorial), voxels, grid)


def half_band_kms(v_exp_kms: float) -> float:
    """Find how far a cut-out reaches to each side of the systemic velocity.

    Parameters
    ----------
    v_exp_kms
        The shell's expansion velocity.

    Returns
    -------
    float
        In km/s.
    """
    return max(LEAST_HALF_BAND_KMS, HALF_BAND_V_EXP * v_exp_kms)


def _filled(empty: Cutout, voxels: Any, grid: Grid) -> Cutout:
    """Return a cut-out of this place and shape, with the gas in it."""
    shape, pixels = empty.brightness_k.shape, empty.brightness_k.shape[1]
    x, y = grid.to_pixel(*empty.to_galactic(*empty.offsets(pixels)))
    channels, depth = grid.channel(empty.velocities_kms), empty.channel_kms / grid.channel_kms
    middle, below = (pixels // 2, pixels // 2), (pixels // 2 - 1, pixels // 2)
    size = round(float(np.fmax(1, np.hypot(x[middle] - x[below], y[middle] - y[below]))))  # in the grid's pixels
    area = math.prod(min(length, size * pixels) for length in grid.shape[1:])
    groups = np.array_split(channels, min(len(channels), math.ceil(area * depth * len(channels) / MOST_VOXELS)))
    brightness_k = np.vstack([sample(voxels, grid.shape, group, y.ravel(), x.ravel(), depth, size) for group in groups])
    return replace(empty, brightness_k=brightness_k.reshape(shape), beam_arcmin=grid.beam_arcmin)


def _centred(count: int) -> np.ndarray:
    return np.arange(count) - (count - 1) / 2


def sample(
    voxels: Any, shape: tuple[int, ...], channels: np.ndarray, y: np.ndarray, x: np.ndarray, depth: float, size: int
) -> np.ndarray:
    """Take the mean of a cube about each of some places and channels.

    Parameters
    ----------
    voxels, shape
        [channel, y, x]: anything that can be sliced, and its shape. Only the box around the places is read.
    channels
        [channel]: where to sample the spectra. They need not be whole.
    y, x
        [place], in pixels.
    depth, size
        Each mean is over `depth` channels, and about `size` by `size` pixels.

    Returns
    -------
    ndarray
        [channel, place], in the unit of the voxels. It is NaN where most of them are blank or off the map.
    """
    from hishells_tui.cube.resample import add_bins  # which loads scipy, and a stored cut-out needs none

    result = np.full((len(channels), len(x)), np.nan, np.float32)
    inside = within(shape[1:], y, x)
    band = cells_near(channels, depth, shape[0])
    if not inside.any() or band.start >= band.stop:
        return result
    y, x = y[inside], x[inside]
    rows, columns = cells_near(y, size, shape[1]), cells_near(x, size, shape[2])
    box = voxels[band, rows, columns]

    # Sums and counts go through the same steps. Padding makes whole bins, and a neighbour for every place.
    _, height, width = box.shape
    both = np.zeros((2, len(box), (height // size + 3) * size, (width // size + 3) * size), np.float32)
    known = np.isfinite(box)
    np.copyto(both[0, :, size : size + height, size : size + width], box, where=known)
    both[1, :, size : size + height, size : size + width] = known
    if size > 1:
        both = add_bins(add_bins(both, size, 2), size, 3)
    distance = np.abs(channels[:, None] - np.arange(band.start, band.stop))
    shares = (((depth + 1) / 2 - distance).clip(0, 1) / depth).astype(np.float32)
    both, width = shares @ both.reshape(2, len(box), -1), both.shape[3]

    # Interpolate between the four bins around each place.
    up, row = np.modf((y - rows.start + 0.5) / size + 0.5)
    right, column = np.modf((x - columns.start + 0.5) / size + 0.5)
    corner = (row * width + column).astype(int)
    corners = {0: (1 - up) * (1 - right), 1: (1 - up) * right, width: up * (1 - right), width + 1: up * right}
    total, count = reduce(np.add, (both.take(corner + step, 2) * np.float32(share) for step, share in corners.items()))
    result[:, inside] = total / np.where(count > LEAST_KNOWN * size**2, count, np.nan)
    return result


def cells_near(places: np.ndarray, margin: float, length: int) -> slice:
    """Return the part of an axis of this length that holds some places, and a margin, all in its cells."""
    return slice(max(0, math.floor(places.min() - margin)), min(length, math.ceil(places.max() + margin) + 1))
