"""Corrects a census for missed and false shells, and draws the versions of it that its doubts allow.

The doubts are those of counting, of each distance, of the injections' own counts, and of how like the real shells the
injections are. An interval is the spread of a figure over the draws.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from hishells_tui.arrays import Array, Table
from hishells_tui.assess.sample import PC_PER_ARCMIN_KPC, Extent, Sample
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.cube.grid import within_range
from hishells_tui.inputs import Range
from hishells_tui.simulate.injections import USUAL_RADIUS_PX

# Completeness by angular radius.
LEAST_COMPLETENESS = 0.2  # below it, the correction would be most of the answer
LEAST_INJECTIONS = 5  # of about a radius, to tell its completeness
MOST_INJECTIONS = 5000  # more would be slower, and narrow no interval
LOG_RADIUS_WIDTH = 0.25  # σ of the kernel within which injections are of about the same radius
RADIUS_MARGIN = 1.2  # how far above the injected radii it is still trusted. Below them it falls too steeply
KNOTS, CURVES = 48, 400  # the radii at which it is worked out, and how many versions of it are drawn

# How the real shells may differ from the injections. Their contrasts have one of these Gaussian distributions, whose
# means and widths are in standard deviations of the injected contrasts. The prior of the mean has a σ of 1.
MEANS, WIDTHS = (grid.reshape(-1, 1) for grid in np.meshgrid(np.linspace(-2.5, 2.5, 21), [0.4, 0.7, 1.2, 2.5]))
CONTRAST_BIAS = 0.03  # σ of the difference in measured contrast between real and injected shells of one true contrast
# σ of the log odds of being found, below and above, for all that contrast does not explain. Simulated wind bubbles were
# easier to find than the injections by 2.1 and 2.3, with two detectors.
LOG_ODDS_DOUBT = (0.6, 1.2)

# Distances.
SHARED_VARIANCE = 0.5  # this share of the errors is common to all shells: an arm streams as one. In a disc, all is
MOST_SIGMA, MOST_FACTOR = 2.5, 3  # how far a distance is drawn from the adopted one; and the most that one σ can be
CROWDING = 0.4  # σ of the power of distance by which streaming crowds shells towards one end of a volume
LEAST_VISIBLE = 0.01  # of the searched space, in which shells of a size must be countable to stand for the rest
SIZE_KNOTS = 200


class Uncorrectable(Exception):
    """Its message says why, and what to do."""


@dataclass(frozen=True)
class Draws:
    """Versions of a sample. An array is [draw, shell] unless it says otherwise, and an axis may have one element."""

    stretch: Array  # each shell's distance, over the adopted one
    real: Array  # how many real shells it is: its chance of being real, times its weight in the resampling
    stands_for: Array  # how many the survey could have seen for each of those, with those that the search missed
    on_side: Array  # its weight in densities: the chance that it is on the adopted side of the tangent point
    is_weighed: Array  # whether it stands for others in the densities
    scale: Array  # [draw, 1]: the part of `stretch` that all shells share, and with them the searched space
    extent: Extent
    visible_pc: Range  # the radii that can be counted, at a `scale` of 1
    found_shares: Array  # [draw, knot]: the share of the space's shells that is found, at even steps in log radius

    @property
    def space(self) -> Array:
        """[draw, 1]: the searched volume or area."""
        return self.extent.total * self.scale ** (2 if self.extent.is_disc else 3)

    def space_for(self, radius_pc: Array) -> Array:
        """Return [draw, radius]: the space in which a shell of each radius could be found, times the completeness.

        It is zero for radii that cannot be counted.
        """
        (low, high), last = self.visible_pc, self.found_shares.shape[1] - 1
        places = last * np.log(radius_pc / self.scale / low) / np.log(high / low)
        shares = np.take_along_axis(self.found_shares, np.rint(places).clip(0, last).astype(int), 1)
        return self.space * shares * within_range(places, (0, last))


class Correction:
    """What is known of the search that gave a sample.

    Parameters
    ----------
    sample
        The shells.
    chances
        [shell]: of being real.
    radii_arcmin
        [knot]: where the completeness is known, and not too low.
    completeness
        [curve, knot]. The first curve is the best estimate.
    """

    def __init__(self, sample: Sample, chances: Array, radii_arcmin: Array, completeness: Array) -> None:
        self.sample, self.chances, self.radii_arcmin, self.completeness = sample, chances, radii_arcmin, completeness
        self.is_measured = within_range(sample.shells["radius_arcmin"], (radii_arcmin[0], radii_arcmin[-1]))  # [shell]
        self.visible_pc, self.found_shares = _found_shares(radii_arcmin, completeness, sample.extent)  # as in `Draws`

    def best(self) -> Draws:
        """Return the one version that is the best estimate."""
        shells, one = self.sample.shells, np.ones((1, 1))
        return self._draws([0], one, one, self.chances[None], 1 - shells["other_side_chance"][None])

    def drawn(self, rng: Generator, count: int) -> Draws:
        """Return so many versions at random. Each shell gets an exponential weight, as in a Bayesian bootstrap."""
        shells, size = self.sample.shells, (count, len(self.sample.shells))
        kpc = shells["distance_kpc"]
        sigma_down = -np.log((shells["low_kpc"] / kpc).clip(1 / MOST_FACTOR, 1))
        sigma_up = np.log((shells["high_kpc"] / kpc).clip(1, MOST_FACTOR))

        def factor(deviations: Array, down: Array, up: Array) -> Array:
            return np.exp(deviations.clip(-MOST_SIGMA, MOST_SIGMA) * np.where(deviations < 0, down, up))

        shared = 1 if self.sample.extent.is_disc else SHARED_VARIANCE
        common, own = shared**0.5 * rng.normal(size=(count, 1)), (1 - shared) ** 0.5 * rng.normal(size=size)
        scale = factor(common, np.median(sigma_down), np.median(sigma_up))
        on_side = rng.random(size) >= shells["other_side_chance"]
        stretch = np.where(on_side, factor(common + own, sigma_down, sigma_up), shells["other_side_kpc"] / kpc)
        curves = rng.integers(1, CURVES + 1, count).tolist()
        crowding = 1 if self.sample.extent.is_disc else (kpc / np.median(kpc)) ** rng.normal(0, CROWDING, (count, 1))
        return self._draws(curves, scale, stretch, self.chances * rng.exponential(size=size), on_side * crowding)

    def _draws(self, curves: list[int], scale: Array, stretch: Array, real: Array, on_side: Array) -> Draws:
        """A shell that the search missed stands for no other, and one of unknown completeness for itself alone."""
        shells, is_measured = self.sample.shells, self.is_measured
        knots = np.rint(np.interp(shells["radius_arcmin"], self.radii_arcmin, np.arange(len(self.radii_arcmin))))
        stands_for = shells["is_found"] / np.where(is_measured, self.completeness[curves][:, knots.astype(int)], 1)
        is_weighed, shares = (shells["is_found"] & is_measured)[None], self.found_shares[curves]
        return Draws(stretch, real, stands_for, on_side, is_weighed, scale, self.sample.extent, self.visible_pc, shares)


def assessed_search(engine: Engine, sample: Sample, rng: Generator) -> Correction:
    """Raise `Uncorrectable` unless the runs are assessed, and found enough injections of the sample's sizes."""
    shells, chances = sample.shells, _chances_of_being_real(engine, sample.shells, sample.score[0])
    found = (shells | {"chance": chances}).select(shells["is_found"])
    radii_arcmin, completeness = _completeness(rng, _injections(engine, sample, rng), found, sample)
    correction = Correction(sample, chances, radii_arcmin, completeness)
    is_counted = shells["is_found"] & within_range(shells["radius_pc"], sample.radius_pc)
    if 2 * correction.is_measured[is_counted].sum() < is_counted.sum():
        raise Uncorrectable(
            f"Completeness is known, and at least {LEAST_COMPLETENESS:.0%}, only at radii of "
            f"{radii_arcmin[0]:.3g}' to {radii_arcmin[-1]:.3g}', and most shells are outside them. "
            "Choose those with --radius, or give `assess` more --injections or another --radius."
        )
    return correction


def perfect_search(sample: Sample) -> Correction:
    """Take every shell for real, and none for missed, at the angular radii that a search usually covers."""
    pixels_arcmin, found_arcmin = [run["pixel_arcmin"] for run in sample.runs], sample.shells["radius_arcmin"]
    searched = np.append(np.outer(pixels_arcmin, USUAL_RADIUS_PX), found_arcmin)
    radii_arcmin = np.clip([searched.min(), searched.max()], *(sample.where.radius_arcmin or (0, np.inf)))
    radii_arcmin *= (0.999, 1.001)  # so that the two differ
    all_found = replace(sample, shells=sample.shells | {"is_found": np.ones(len(found_arcmin), bool)})
    return Correction(all_found, np.ones(len(found_arcmin)), radii_arcmin, np.ones((1, 2)))


def _chances_of_being_real(engine: Engine, shells: Table, least_score: float) -> Array:
    """A verdict settles it. A run's expected false count is shared among its other shells by how far each is from 1."""
    query = """
        WITH expected AS (
            SELECT run_id, arg_max(expected_false, min_score) AS expected, max(min_score) AS threshold
            FROM reliability WHERE min_score <= ? GROUP BY run_id
        )
        SELECT run_id, any_value(expected) / greatest(sum(1 - score), 1e-9) AS scale
        FROM expected JOIN candidates USING (run_id) WHERE score >= threshold GROUP BY run_id
    """
    by_run = {row["run_id"]: row["scale"] for row in engine.rows(query, [least_score])}
    scales = np.array([by_run.get(run_id, 1) for run_id in shells["run_id"]])
    return np.where(shells["is_accepted"], 1, (1 - scales * (1 - np.nan_to_num(shells["score"]))).clip(0))


def _injections(engine: Engine, sample: Sample, rng: Generator) -> Table:
    """Return those of the sample's runs, each with `is_found`."""
    ids = [run["run_id"] for run in sample.runs]
    rows = engine.arrow(
        "SELECT run_id, radius_arcmin, coalesce(contrast, 0) AS contrast, found_contrast, "
        "(score BETWEEN ? AND ?) IS TRUE AS is_found FROM injections WHERE run_id IN ? ORDER BY ALL",
        [*sample.score, ids],
    )
    if missing := set(ids) - set(rows["run_id"].unique().to_pylist()):
        raise Uncorrectable(f"{len(missing)} of the {len(ids)} runs are not assessed. Run `hishells assess` first.")
    injections = Table({name: rows[name].to_numpy() for name in rows.column_names[1:]})
    return injections.select(rng.permutation(len(injections))[:MOST_INJECTIONS])


def _closeness(radii_arcmin: Array, knots_arcmin: Array) -> Array:
    """Return [radius, knot]: 1 where the two are equal, and less as they differ."""
    return np.exp(-0.5 * (np.log(radii_arcmin[:, None] / knots_arcmin) / LOG_RADIUS_WIDTH) ** 2)


def _completeness(rng: Generator, injections: Table, found: Table, sample: Sample) -> tuple[Array, Array]:
    """Return `radii_arcmin` and `completeness` of a `Correction`, for shells like those that were `found`."""
    injected, is_found = injections["radius_arcmin"], injections["is_found"]
    ends = np.clip([injected.min(), injected.max() * RADIUS_MARGIN], *(sample.where.radius_arcmin or (0, np.inf)))
    radii_arcmin = np.geomspace(ends[0], ends[1], KNOTS)
    kernel = _closeness(injected, radii_arcmin)
    is_known = kernel.sum(0) >= LEAST_INJECTIONS
    if is_known.sum() < 2 or ends[0] == ends[1]:
        raise Uncorrectable("There are too few injections of these radii. Raise `assess --injections`.")

    contrasts = injections["contrast"]
    sigmas = (contrasts - contrasts.mean()) / (contrasts.std() + 1e-9)
    weights = np.exp(-0.5 * ((sigmas - MEANS) / WIDTHS) ** 2)
    weights /= weights.mean(1, keepdims=True)
    chances = _chances_of_distributions(injections, weights, found, radii_arcmin)
    weights = np.vstack([chances @ weights, rng.choice(weights, CURVES, p=chances)])
    weights[1:] *= rng.exponential(size=weights[1:].shape)
    deviations = np.append(0, rng.normal(size=CURVES))[:, None]
    odds_factors = np.exp(deviations * np.where(deviations < 0, *LOG_ODDS_DOUBT))
    came_back, missed = odds_factors * ((weights * is_found) @ kernel), (weights * ~is_found) @ kernel
    shares = came_back / (came_back + missed + 1e-300)

    usable = np.flatnonzero(is_known & (shares[0] >= LEAST_COMPLETENESS))
    longest = max(np.split(usable, np.flatnonzero(np.diff(usable) > 1) + 1), key=len)
    if len(longest) < 2:
        raise Uncorrectable(f"Completeness is too low to correct: at most {shares[0, is_known].max():.0%}.")
    return radii_arcmin[longest], shares[:, longest].clip(LEAST_COMPLETENESS / 4)


def _chances_of_distributions(injections: Table, weights: Array, found: Table, knots_arcmin: Array) -> Array:
    """Return the probability of each distribution of contrast, given as `weights` [distribution, injection].

    With the right one, the measured contrasts of the injections that came back have the mean and the spread of those of
    the shells that were found, at like radii. Without measured contrasts the prior stands, and widens the intervals.
    """
    log_chances = -0.5 * MEANS[:, 0] ** 2
    has_contrast = injections["is_found"] & np.isfinite(injections["found_contrast"])
    came_back = injections.select(has_contrast)
    found = found.select(np.isfinite(found["contrast"]) & (found["chance"] > 0))
    if len(came_back) >= LEAST_INJECTIONS and found:
        kernel, contrasts = _closeness(came_back["radius_arcmin"], knots_arcmin), came_back["found_contrast"].clip(0, 1)
        shells_per_injection = found["chance"] @ _closeness(found["radius_arcmin"], knots_arcmin) / (kernel.sum(0) + 1)
        weights = weights[:, has_contrast] * (kernel @ shells_per_injection / kernel.sum(1) + 1e-9)
        weights /= weights.sum(1, keepdims=True)
        real = _mean_and_spread(found["contrast"].clip(0, 1), found["chance"][None] / found["chance"].sum())
        variances = contrasts.var() * ((weights**2).sum(1) + 1 / found["chance"].sum()) + CONTRAST_BIAS**2
        log_chances -= 0.5 * ((_mean_and_spread(contrasts, weights) - real) ** 2 / variances + np.log(variances)).sum(0)
    chances = np.exp(log_chances - log_chances.max())
    return chances / chances.sum()


def _mean_and_spread(values: Array, weights: Array) -> Array:
    """Return [2, row] for weights[row, value], each row of which sums to 1."""
    means = weights @ values
    return np.array([means, np.sqrt(abs(weights @ values**2 - means**2))])


def _found_shares(radii_arcmin: Array, completeness: Array, extent: Extent) -> tuple[Range, Array]:
    """Return `visible_pc` and `found_shares` of a `Correction`, for shells that are spread evenly through the space."""
    has_space = extent.sizes > 0
    pc_per_arcmin, parts = extent.distances_kpc[has_space] * PC_PER_ARCMIN_KPC, extent.sizes[has_space] / extent.total

    def by_knot(low_pc: float, high_pc: float) -> tuple[Array, Array]:
        """Return radii, and [knot, radius]: the share of the space where a radius spans the angle of a knot."""
        radii_pc = np.geomspace(low_pc, high_pc, SIZE_KNOTS)
        arcmin = radii_pc[:, None] / pc_per_arcmin
        knots = np.rint(np.interp(arcmin, radii_arcmin, np.arange(len(radii_arcmin)))).astype(int)
        shares = np.zeros((len(radii_arcmin), SIZE_KNOTS))
        is_countable = within_range(arcmin, (radii_arcmin[0], radii_arcmin[-1]))
        np.add.at(shares, (knots, np.arange(SIZE_KNOTS)[:, None]), parts * is_countable)
        return radii_pc, shares

    radii_pc, shares = by_knot(radii_arcmin[0] * pc_per_arcmin.min(), radii_arcmin[-1] * pc_per_arcmin.max())
    low_pc, high_pc = radii_pc[shares.sum(0) >= min(LEAST_VISIBLE, shares.sum(0).max())][[0, -1]].tolist()
    return (low_pc, high_pc), completeness @ by_knot(low_pc, high_pc)[1]
