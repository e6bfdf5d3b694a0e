"""The census of the filtered shells: their distributions, and how much of the Milky Way or of a galaxy they fill.

Counts are of the shells that the survey could have seen. Densities weigh each shell by the inverse of the space in
which one of its size could be found, as in the 1/V method for luminosity functions, and so assume an even spread.
"""

from collections.abc import Callable
from typing import Any

import astropy.units as u
import numpy as np
from astropy.table import Table

from hishells_tui.arrays import Array
from hishells_tui.assess.correction import (
    LEAST_COMPLETENESS,
    Correction,
    Draws,
    Uncorrectable,
    assessed_search,
    perfect_search,
)
from hishells_tui.assess.sample import Bounds, Sample, choose_sample, closed_range
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.query.filter import ShellFilter
from hishells_tui.cube.grid import within_range
from hishells_tui.inputs import Range
from hishells_tui.physics.rotation import CURVES
from hishells_tui.quantities import rounded

DAIGLE_2007 = "Daigle et al. (2007) found Q = 0.007 (+0.025, -0.003) in the Perseus arm, for radii below 40 pc."
PREDICTED_SLOPE = ("Oey and Clarke (1997)", -3.0)  # of dN/dR

DRAWS = {0: 4000, 100: 1000, 1000: 400, 10_000: 100}  # from so many shells. The interval of a few has long tails
BATCH = 200_000  # shells times draws that are in memory at once
INTERVAL = (2.5, 97.5)
MOST_BINS = 6
LEAST_FOR_SLOPE, SLOPE_STEPS = 10, 64
RANGE_UNITS = {"v_exp_kms": "km / s", "age_myr": "Myr", "least_age_myr": "Myr"}  # every other row is of radii in pc
FIGURES = ("low", "high", "raw", "corrected", "corrected_low", "corrected_high")


def take_census(engine: Engine, where: ShellFilter, bounds: Bounds) -> Table:
    """Count the filtered shells, and correct the counts if their runs are assessed.

    Parameters
    ----------
    engine
        Of the catalog.
    where
        Which shells. Its limits on the sky and in velocity also bound the searched volume.
    bounds
        The distances, radii and heights that are counted.

    Returns
    -------
    astropy.table.Table
        A `quantity`, FIGURES and `range_unit`, as `Catalog.population` describes them.
    """
    sample, rng = choose_sample(engine, where, bounds), np.random.default_rng(0)
    perfect = perfect_search(sample)
    try:
        correction = assessed_search(engine, sample, rng)
    except Uncorrectable as error:
        tally, notes = Tally(sample, perfect.visible_pc), [f"Not corrected. {error}"]
        rows = tally.rows(perfect.best())
    else:
        tally, notes = Tally(sample, correction.visible_pc), _correction_notes(correction)
        count = min(draws for least, draws in DRAWS.items() if len(sample.shells) >= least)
        batch = min(count, max(1, BATCH // len(sample.shells)))
        parts = [tally.figures(correction.drawn(rng, batch)) for _ in range(0, count, batch)]
        drawn = {name: np.vstack([part[name] for part in parts]) for name in tally.edges}
        rows = tally.rows(perfect.best(), correction.best(), drawn)

    census = Table(rows=rows, names=("quantity", *FIGURES, "range_unit"), masked=True, meta=_description(sample))
    for name in FIGURES:
        census[name].mask = np.isnan(census[name])
    slope = "{} predict a slope of {:g}.".format(*PREDICTED_SLOPE)
    census.meta["comparisons"] = [DAIGLE_2007, slope] if "porosity" in tally.edges else [slope]
    census.meta["notes"] = [*sample.notes, *tally.notes, *notes]
    return census


def _description(sample: Sample) -> dict[str, Any]:
    """Return which shells were counted and where: as numbers with units, and as a `title` of two lines."""
    meta = {"distance_kpc": sample.distance_kpc * u.kpc, "radius_pc": sample.radius_pc * u.pc, "score": sample.score}
    extent, layer = sample.extent, ""
    if height_pc := sample.bounds.height_pc:
        meta["height_pc"], layer = height_pc * u.pc, f" within {height_pc:g} pc of the plane"
    if extent.is_disc:
        meta["disc_arcmin2"] = extent.area_arcmin2 * u.arcmin**2
        space = f"a disc of {rounded(extent.area_arcmin2, 3)} square arcmin"
    else:
        meta |= {"volume_kpc3": extent.total * u.kpc**3, "rotation_curve": sample.rotation_curve}
        space = f"{extent.total:.3g} kpc^3{layer}. Rotation curve: {CURVES[sample.rotation_curve].reference}"
    shells = f"Shells of {_in_words(sample.radius_pc)} pc, at {_in_words(sample.distance_kpc)} kpc"
    scores = _in_words(sample.score) if sample.score[1] < 1 else f"at least {sample.score[0]:g}"
    accepted = "" if sample.where.score else " or accepted"
    return meta | {"title": f"{shells}, with a score of {scores}{accepted},\nin {space}"}


def _in_words(ends: Range) -> str:
    return " to ".join(dict.fromkeys(rounded(end, 3) for end in ends))


def _correction_notes(correction: Correction) -> list[str]:
    sample, shells = correction.sample, correction.sample.shells
    notes = ["Corrected counts are of the shells that this survey could have seen."]
    is_counted = shells["is_found"] & within_range(shells["radius_pc"], sample.radius_pc)
    if count := np.count_nonzero(is_counted & ~correction.is_measured):
        known = _in_words((correction.radii_arcmin[0], correction.radii_arcmin[-1]))
        notes.append(
            f"Outside {known} arcmin, where completeness is known and at least {LEAST_COMPLETENESS:.0%}: {count:,}. "
            "They stand for no other shell. `assess --radius` sets the injected radii."
        )
    return notes


class Tally:
    """Works out every figure of a census, for any versions of its sample. A figure is [draw, bin].

    Attributes
    ----------
    visible_pc, dense_pc
        The radii that can be counted, and those of them that are in the sample's range. The densities and the slope
        are of the latter.
    edges
        Of the bins of each quantity that is given. There are no more bins than shells, and a total has one.
    notes
        On the densities and the slope.
    """

    def __init__(self, sample: Sample, visible_pc: Range) -> None:
        self.sample, self.visible_pc, self.edges = sample, visible_pc, dict[str, Array]()
        self.dense_pc = max(sample.radius_pc[0], visible_pc[0]), min(sample.radius_pc[1], visible_pc[1])
        is_counted = within_range(sample.shells["radius_pc"], sample.radius_pc)
        for name, values in _binned_values(sample, np.ones(1)).items():
            if (known := values[is_counted & np.isfinite(values)]).size:
                low, high = sample.radius_pc if name == "radius_pc" else closed_range(known)
                self.edges[name] = np.geomspace(low, high, min(MOST_BINS, len(known)) + 1)
        self.edges["shells"] = np.array(sample.radius_pc)
        self.notes = self._add_densities()

    def _add_densities(self) -> list[str]:
        """Add the bins of those densities that can be given, and of the slope. Return the notes on them."""
        sample, dense_pc, where, is_disc = self.sample, self.dense_pc, self.sample.where, self.sample.extent.is_disc
        space, totals = ("disc", ["covered_share"]) if is_disc else ("volume", ["shells_per_kpc3", "porosity"])
        if not (count := int(within_range(sample.shells["radius_pc"], dense_pc).sum())):
            return [f"No density is given: next to none of the {space} can show such shells. Narrow --distance."]
        notes = [
            f"Densities and the slope weigh each shell by the part of the {space} in which it could be found. They "
            f"assume an even spread through it.{'' if is_disc or sample.bounds.height_pc else ' --height bounds it.'}"
        ]
        if dense_pc != sample.radius_pc:
            notes.append(f"They are for radii of {_in_words(dense_pc)} pc: others can be counted next to nowhere.")
        if is_disc and (where.l_deg or where.b_deg or where.near or where.v_lsr_kms):
            notes.append("The filter takes only a part of the disc, so the share that the shells cover is not given.")
        else:
            self.edges["density_by_radius"] = np.geomspace(*dense_pc, min(MOST_BINS, count) + 1)
            self.edges |= dict.fromkeys(totals, np.array(dense_pc))
        if count >= LEAST_FOR_SLOPE:
            self.edges["slope"] = np.array(dense_pc)
        return notes

    def figures(self, draws: Draws) -> dict[str, Array]:
        """Return the figure of each quantity. A sum is never less than that of the shells that are known."""
        values = _binned_values(self.sample, draws.stretch)
        radius_pc = values["radius_pc"]
        known = draws.real * within_range(radius_pc, self.sample.bounds.radius_pc)
        space = draws.space_for(radius_pc) * within_range(radius_pc / draws.scale, self.visible_pc)
        known_in_space = known * draws.on_side * (space > 0)
        weighed = known_in_space * draws.is_weighed

        figures = {}
        for name, edges in self.edges.items():
            if name == "slope":
                weights = weighed * within_range(radius_pc, self.dense_pc)
                steps_pc = np.geomspace(*self.dense_pc, 2 * SLOPE_STEPS + 1)[1::2]  # their middles
                figures[name] = size_slope(radius_pc, weights, *self.dense_pc, draws.space_for(steps_pc))[:, None]
                continue
            if name in DENSITIES:
                each = DENSITIES[name](radius_pc)
                sums = each * weighed / np.where(space > 0, space, np.inf), each * known_in_space / draws.space
            else:
                sums = known * draws.stands_for, known
            figures[name] = np.maximum(*(_summed(values.get(name, radius_pc), weights, edges) for weights in sums))
        return figures

    def rows(self, found: Draws, best: Draws | None = None, drawn: dict[str, Array] | None = None) -> list[tuple]:
        """Return the rows of the census, with any `best` estimate of the corrected figures and their `drawn` values."""
        raw, rows = self.figures(found), []
        corrected, rng = self.figures(best) if best else {}, np.random.default_rng(1)
        for name, edges in self.edges.items():
            columns = [edges[:-1], edges[1:], raw[name][0], *np.full((3, len(edges) - 1), np.nan)]
            if best and drawn and np.isfinite(estimate := corrected[name][0]).all():
                more = self._one_more(name, best) * rng.exponential(size=drawn[name].shape)
                low = np.nanpercentile(drawn[name], INTERVAL[0], 0)
                high = np.nanpercentile(drawn[name] + more, INTERVAL[1], 0)
                columns[3:] = estimate, np.minimum(low, estimate), np.maximum(high, estimate)
            rows += [(name, *numbers, RANGE_UNITS.get(name, "pc")) for numbers in zip(*columns, strict=True)]
        return rows

    def _one_more(self, name: str, best: Draws) -> Array | float:
        """Return what one more shell could add to each bin. An upper end allows for it, as Poisson's does."""
        if name not in DENSITIES:
            return 0 if name == "slope" else max(1, best.stands_for.mean())
        edges = self.edges[name]
        radii_pc = np.geomspace(edges[:-1], edges[1:], SLOPE_STEPS, axis=1)
        space = best.space_for(radii_pc.ravel()).reshape(radii_pc.shape)
        return (DENSITIES[name](radii_pc) / np.where(space > 0, space, np.inf)).max(1)


# What a shell of a radius in pc adds to each density, before that is divided by the space.
DENSITIES: dict[str, Callable[[Array], Array]] = {
    "density_by_radius": np.ones_like,
    "shells_per_kpc3": np.ones_like,
    "porosity": lambda radius_pc: 4 / 3 * np.pi * (radius_pc / 1000) ** 3,
    "covered_share": lambda radius_pc: np.pi * (radius_pc / 1000) ** 2,
}


def _binned_values(sample: Sample, stretch: Array) -> dict[str, Array]:
    """A shell that shows no expansion has no speed, and only a least age. NaN leaves a shell out of a histogram."""
    shells, is_stalled = sample.shells, sample.shells["is_stalled"]
    return {
        "radius_pc": stretch * shells["radius_pc"],
        "v_exp_kms": np.where(is_stalled, np.nan, shells["v_exp_kms"]),
        "age_myr": stretch * np.where(is_stalled, np.nan, shells["age_myr"]),
        "least_age_myr": stretch * np.where(is_stalled, shells["age_myr"], np.nan),
    }


def _summed(values: Array, weights: Array, edges: Array) -> Array:
    """Return [draw, bin]: the sums of weights[draw, shell]. The outer bins also take the values beyond them."""
    draws, bins = len(weights), len(edges) - 1
    cells = np.searchsorted(edges[1:-1], values) + bins * np.arange(draws)[:, None]
    return np.bincount(cells.ravel(), (weights * np.isfinite(values)).ravel(), draws * bins).reshape(draws, bins)


def size_slope(radius_pc: Array, weights: Array, low_pc: float, high_pc: float, volumes: Array) -> Array:
    """Find the likeliest slope of a power law dN/dR: the one whose found shells have the sample's mean log radius.

    Parameters
    ----------
    radius_pc, weights
        [draw, shell]: each radius, and how many found shells it is. One outside the limits has no weight.
    low_pc, high_pc
        The limits of the power law.
    volumes
        [draw, step]: the volume in which a shell is found, in any unit, for equal steps of log radius between them.

    Returns
    -------
    ndarray
        [draw]: the exponent, from -8 to 4. It is NaN where no shell has a weight.
    """
    slopes, logs = np.linspace(-8, 4, 121), np.linspace(0, np.log(high_pc / low_pc), volumes.shape[1] + 1)
    logs = (logs[1:] + logs[:-1]) / 2
    density = np.exp((slopes + 1) * logs[:, None])  # [step, slope]
    with np.errstate(invalid="ignore"):
        expected = (volumes * logs) @ density / (volumes @ density)
        observed = (weights * np.log(radius_pc / low_pc)).sum(1) / weights.sum(1)
    return np.array([np.interp(mean, means, slopes) for mean, means in zip(observed, expected, strict=True)])
