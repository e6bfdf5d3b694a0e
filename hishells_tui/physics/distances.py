"""Kinematic distances as probabilities: how much gas lies at each distance, times how well its velocity fits.

There is no factor for the volume, which grows with distance, because far shells are harder to see. The gas of
the nearby galaxies in data/galaxies.csv gets no kinematic distance: it must not be taken for the Milky Way's.
Shells outside the Milky Way are also named differently.
"""

import csv
import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hishells_tui.cube.sky import galactic_to_icrs, unit_vector
from hishells_tui.inputs import DEFAULT_CURVE, RENEW_ADVICE, shipped
from hishells_tui.physics.rotation import CURVES, DISC_RADIUS_KPC, RotationCurve, galactic_radius_kpc, lsr_velocity_kms

# Departures from circular rotation follow Student's t. With these, two thirds are under 10 km/s and 3% are over 30.
STREAMING_SCALE_KMS, STREAMING_DEGREES_OF_FREEDOM = 9.0, 4
FORBIDDEN_KMS = 35.0  # gas that departs by more does not follow the disc's rotation, so the tails end there
LEAST_ROTATING_SHARE = 0.2  # if the ends of the tails held all but this, the gas is more likely a high-velocity cloud
BLIND_DEG = 10.0  # this near the centre, the anticentre or a pole, rotation is nearly all across the line of sight
LEAST_PROBABILITY = 0.01  # of the near or the far side, for it to be given as a solution
QUANTILES = (0.16, 0.5, 0.84)  # the median, and the points that are one σ from it in a Gaussian
FAR_ADOPTED = 2 / 3  # the probability above which the far side is adopted; either side then lies within the interval
BOUNDED_ERROR = 2 / 3  # a distance with a larger relative error reaches the Sun: one spread evenly from zero has 0.68

# The HI disc. Its density and thickness fall and grow with radius as in Kalberla and Dedes (2008), and are constant
# inside the radii that they fit. Its vertical profile is that of Dickey and Lockman (1990), and its warp that of Yao et
# al. (2017).
DENSITY_SCALE_KPC, DENSITY_FROM_KPC = 3.15, 7.0
FLARE_SCALE_KPC, FLARE_FROM_KPC = 9.8, 5.0
GAUSSIAN_LAYERS = ((0.395, 0.212), (0.107, 0.530))  # density in cm⁻³, and full width at half maximum in kpc
EXPONENTIAL_LAYER = (0.064, 0.403)  # density in cm⁻³, and scale height in kpc
WARP_SLOPE, WARP_FROM_KPC = 0.14, 8.4
DISC_HEIGHT_KPC = 3.0  # from the warped plane; beyond it, gas belongs to the halo

EDGES_KPC = 40 * np.linspace(0, 1, 201, dtype=np.float32) ** 2  # steps of 0.06 kpc at 1 kpc, and 0.2 at 10
MIDDLES_KPC = (EDGES_KPC[1:] + EDGES_KPC[:-1]) / 2
FASTEST_GALACTIC_KMS = 500.0  # no high-velocity cloud is faster
BATCH = 512  # lines of sight, whose arrays then fit in the processor's cache


def kinematic_distances(
    l_deg: ArrayLike, b_deg: ArrayLike, v_lsr_kms: ArrayLike, curve: str = DEFAULT_CURVE
) -> dict[str, np.ndarray]:
    """Compute the distance columns of `candidates`, as schema/1_tables.sql describes them.

    Parameters
    ----------
    l_deg, b_deg, v_lsr_kms : array_like
        The places. They broadcast.
    curve : str
        A name in CURVES.

    Returns
    -------
    dict of arrays
        Each has the shape of the places. An absent number is NaN, and an absent flag or reason is None.
    """
    places = np.broadcast_arrays(l_deg, b_deg, v_lsr_kms)
    flat = np.array([place.ravel() for place in places], float).clip(-1e6, 1e6).astype(np.float32)
    batches = [_solve(flat[:, i : i + BATCH], CURVES[curve]) for i in range(0, max(flat.shape[1], 1), BATCH)]
    columns = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}

    reasons, galaxies = columns.pop("no_distance_reason"), galaxy_at(*flat)
    in_galaxy = galaxies.astype(bool)
    reasons[in_galaxy] = [f"at the position and velocity of {name}" for name in galaxies[in_galaxy]]
    columns = {name: np.where(reasons.astype(bool), np.nan, values) for name, values in columns.items()}
    is_bounded = columns["distance_near_error_kpc"] < BOUNDED_ERROR * columns["distance_near_kpc"]
    columns["near_is_bounded"] = np.where(reasons.astype(bool), np.array(None), is_bounded)
    columns |= {"no_distance_reason": reasons, "distance_rule": np.full(len(reasons), curve, object)}
    return {name: values.reshape(places[0].shape) for name, values in columns.items()}


def method_description() -> str:
    """Say in ASCII how a curve becomes a distance."""
    return (
        "The median, 16% and 84% points of a probability over distance: the density of the flared and warped HI disc, "
        f"times Student's t for streaming motions (scale {STREAMING_SCALE_KMS:g} km/s, "
        f"{STREAMING_DEGREES_OF_FREEDOM} degrees of freedom)."
    )


def rule_description(rule: str) -> str:
    """Say how stored distances were computed.

    Parameters
    ----------
    rule
        A value of the column `distance_rule`.

    Returns
    -------
    str
        Its curve's constants and reference, in ASCII.
    """
    if rule in CURVES:
        return f"{rule}. {CURVES[rule].description()}."
    own = "; ".join(f"{name} is {CURVES[name].description()}" for name in ("paper", "flat"))
    return f"{rule}, on the rotation_curve in the settings of each run: {own}. {RENEW_ADVICE}"


def gas_density(l_deg: np.ndarray, b_deg: np.ndarray, distance_kpc: np.ndarray, r0_kpc: float) -> np.ndarray:
    """Compute the mean density of HI in the flared and warped disc.

    Parameters
    ----------
    l_deg, b_deg, distance_kpc
        The places, as seen from the Sun. They broadcast.
    r0_kpc
        The Sun's distance from the Galactic centre.

    Returns
    -------
    ndarray
        The density, to a constant factor. It is zero outside the disc.
    """
    lon, lat = np.radians(l_deg), np.radians(b_deg)
    radius_kpc = galactic_radius_kpc(l_deg, b_deg, distance_kpc, r0_kpc)
    sin_azimuth = distance_kpc * (np.cos(lat) * np.sin(lon)) / np.maximum(radius_kpc, WARP_FROM_KPC)
    warp_kpc = WARP_SLOPE * np.maximum(radius_kpc - WARP_FROM_KPC, 0) * sin_azimuth
    height_kpc = np.abs(distance_kpc * np.sin(lat) - warp_kpc)

    unflared_kpc = height_kpc * np.exp((r0_kpc - np.maximum(radius_kpc, FLARE_FROM_KPC)) / FLARE_SCALE_KPC)
    vertical = EXPONENTIAL_LAYER[0] * np.exp(-np.minimum(unflared_kpc / EXPONENTIAL_LAYER[1], 30))
    for density, width_kpc in GAUSSIAN_LAYERS:  # the limits keep out numbers so small that arithmetic on them is slow
        vertical += density * np.exp(-np.minimum(4 * math.log(2) * (unflared_kpc / width_kpc) ** 2, 30))
    radial = np.exp((DENSITY_FROM_KPC - np.maximum(radius_kpc, DENSITY_FROM_KPC)) / DENSITY_SCALE_KPC)
    return radial * vertical * ((radius_kpc <= DISC_RADIUS_KPC) & (height_kpc <= DISC_HEIGHT_KPC))


def velocity_likelihood(departure_kms: np.ndarray) -> np.ndarray:
    """Compute how often gas departs by so much from circular rotation.

    Parameters
    ----------
    departure_kms
        The observed velocity less that of the rotation curve, of any shape.

    Returns
    -------
    ndarray
        The probability density, over that of no departure.
    """
    freedom = STREAMING_DEGREES_OF_FREEDOM
    return (1 + (departure_kms / STREAMING_SCALE_KMS) ** 2 / freedom) ** (-(freedom + 1) / 2)


def _solve(places: np.ndarray, curve: RotationCurve) -> dict[str, np.ndarray]:
    """Summarise the probability over distance of each column of places[l b v, place]."""
    directions, direction_of = np.unique(places[0] + 1j * places[1], return_inverse=True)  # a census repeats each
    l_deg, b_deg, v_kms = directions.real[:, None], directions.imag[:, None], places[2, :, None]
    departure_kms = np.abs(v_kms - lsr_velocity_kms(l_deg, b_deg, MIDDLES_KPC, curve)[direction_of])
    density = gas_density(l_deg, b_deg, MIDDLES_KPC, curve.r0_kpc)[direction_of]
    with_tails = density * velocity_likelihood(departure_kms)
    least_departure_kms = departure_kms.min(1, keepdims=True)
    probability = with_tails * (departure_kms <= least_departure_kms + FORBIDDEN_KMS)
    cumulative = np.zeros((len(v_kms), len(EDGES_KPC)))
    np.cumsum(probability * np.diff(EDGES_KPC), axis=1, out=cumulative[:, 1:])
    is_stray = cumulative[:, -1] <= LEAST_ROTATING_SHARE * (with_tails @ np.diff(EDGES_KPC))
    cumulative /= np.maximum(cumulative[:, -1:], 1e-300)

    # In the inner Galaxy, the tangent point parts the probability into a near side and a far one.
    l_deg, b_deg, v_kms = places.astype(float)
    lon, lat = np.radians(l_deg), np.radians(b_deg)
    tangent_kpc = curve.r0_kpc * np.cos(lon) / np.cos(lat)
    near_share = np.where(np.cos(lon) > 1e-9, _share_within(cumulative, tangent_kpc), 1)
    below_terminal_kms = (lsr_velocity_kms(l_deg, b_deg, tangent_kpc, curve) - v_kms) * np.sign(np.sin(lon))
    has_both = (below_terminal_kms > STREAMING_SCALE_KMS) & (np.minimum(near_share, 1 - near_share) > LEAST_PROBABILITY)

    def quantiles_kpc(start: np.ndarray | float, end: np.ndarray) -> list[np.ndarray]:
        """Return the 16%, 50% and 84% points of the part of the probability between two cumulative shares."""
        return [_distance_holding(cumulative, start + share * (end - start)) for share in QUANTILES]

    everything = np.ones(len(v_kms))
    low, _, high = quantiles_kpc(0, everything)
    near_low, near, near_high = quantiles_kpc(0, np.where(has_both, near_share, 1))
    far_low, far, far_high = np.where(has_both, quantiles_kpc(near_share, everything), np.nan)

    likeliest_departure_kms = departure_kms[np.arange(len(v_kms)), probability.argmax(1)]
    is_blind = np.abs(np.sin(lon) * np.cos(lat)) < np.sin(np.radians(BLIND_DEG))
    reasons = {
        "too near the Galactic centre, anticentre or pole": is_blind,
        "forbidden velocity": ~(least_departure_kms[:, 0] <= FORBIDDEN_KMS),
        "outside the Galactic disc": is_stray | (likeliest_departure_kms > FORBIDDEN_KMS),
    }
    return {
        "distance_near_kpc": near,
        "distance_near_error_kpc": (near_high - near_low) / 2,
        "distance_far_kpc": far,
        "distance_far_error_kpc": (far_high - far_low) / 2,
        "kinematic_kpc": np.where(has_both & (1 - near_share > FAR_ADOPTED), far, near),
        "kinematic_low_kpc": low,
        "kinematic_high_kpc": high,
        "far_probability": (1 - near_share).clip(0, 1),
        "no_distance_reason": np.select(list(reasons.values()), list(reasons), np.array(None)),
    }


def _share_within(cumulative: np.ndarray, distance_kpc: np.ndarray) -> np.ndarray:
    """Interpolate each row of cumulative[place, edge] at its own distance."""
    position = np.interp(np.nan_to_num(distance_kpc), EDGES_KPC, np.arange(len(EDGES_KPC)))
    rows, step = np.arange(len(cumulative)), np.minimum(position.astype(int), len(MIDDLES_KPC) - 1)
    before, after = cumulative[rows, step], cumulative[rows, step + 1]
    return before + (position - step) * (after - before)


def _distance_holding(cumulative: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Invert `_share_within`."""
    rows, step = np.arange(len(cumulative)), (cumulative[:, 1:] >= share[:, None]).argmax(1)
    before, after = cumulative[rows, step], cumulative[rows, step + 1]
    return EDGES_KPC[step] + np.diff(EDGES_KPC)[step] * (share - before) / np.maximum(after - before, 1e-300)


class Galaxy(NamedTuple):
    name: str
    l_deg: float
    b_deg: float
    radius_arcmin: float  # this circle and these LSR velocities hold its HI, with a margin
    v_min_kms: float
    v_max_kms: float
    distance: str  # KPC or KPC,ERROR, as --distance takes it
    reference: str  # for the distance


@cache
def nearby_galaxies() -> list[Galaxy]:
    """List the galaxies, the largest on the sky first."""
    _, *rows = csv.reader((shipped("data") / "galaxies.csv").read_text(encoding="utf-8").splitlines())
    galaxies = [Galaxy._make([name, *map(float, extent), distance, source]) for name, *extent, distance, source in rows]
    return sorted(galaxies, key=lambda galaxy: -galaxy.radius_arcmin)


def galaxy_at(l_deg: ArrayLike, b_deg: ArrayLike, v_lsr_kms: ArrayLike) -> np.ndarray:
    """Name the nearby galaxy whose gas lies at each place.

    Parameters
    ----------
    l_deg, b_deg, v_lsr_kms
        The places, all of one shape.

    Returns
    -------
    ndarray
        Of that shape: a name, or None. Where two galaxies overlap, it is the smaller.
    """
    directions, v_kms = unit_vector(np.asarray(l_deg, float), np.asarray(b_deg, float)), np.asarray(v_lsr_kms)
    names = np.full(v_kms.shape, None, object)
    for galaxy in nearby_galaxies():
        inside = directions @ unit_vector(galaxy.l_deg, galaxy.b_deg) >= np.cos(np.radians(galaxy.radius_arcmin / 60))
        names[inside & (galaxy.v_min_kms <= v_kms) & (v_kms <= galaxy.v_max_kms)] = galaxy.name
    return names


def shell_names(l_deg: ArrayLike, b_deg: ArrayLike, v_lsr_kms: ArrayLike, is_extragalactic: bool = False) -> np.ndarray:
    """Name shells after their places.

    Parameters
    ----------
    l_deg, b_deg, v_lsr_kms
        [shell]: their centres.
    is_extragalactic
        All are in another galaxy. Otherwise those of a nearby galaxy are, and those too fast for the Milky Way.

    Returns
    -------
    ndarray
        [shell]: as in GSH138.12-01.04-094, or outside the Milky Way HISJ203452.3+600914, cut short as the IAU asks.
    """
    l_deg, b_deg, v_kms = (np.asarray(values, float) for values in (l_deg, b_deg, v_lsr_kms))
    is_outside = is_extragalactic | galaxy_at(l_deg, b_deg, v_kms).astype(bool) | (abs(v_kms) > FASTEST_GALACTIC_KMS)
    names = np.array([*map(_galactic_name, l_deg.tolist(), b_deg.tolist(), v_kms.tolist())], object)
    names[is_outside] = [*map(_equatorial_name, *galactic_to_icrs(l_deg[is_outside], b_deg[is_outside]))]
    return names


def _galactic_name(l_deg: float, b_deg: float, v_lsr_kms: float) -> str:
    return f"GSH{round(l_deg, 2) % 360:06.2f}{b_deg:+z06.2f}{round(v_lsr_kms):+04d}"


def _equatorial_name(ra_deg: float, dec_deg: float) -> str:
    tenths, arcsec = int(ra_deg * 2400), int(abs(dec_deg) * 3600)  # of a second of time
    ra = f"{tenths // 36000:02}{tenths // 600 % 60:02}{tenths % 600 / 10:04.1f}"
    return f"HISJ{ra}{'-' if dec_deg < 0 else '+'}{arcsec // 3600:02}{arcsec // 60 % 60:02}{arcsec % 60:02}"
