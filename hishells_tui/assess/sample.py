"""Which shells a census counts, in what space, and why it leaves out each of the others."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from hishells_tui.arrays import Array, Table
from hishells_tui.catalog.distances import curve_in_force
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.query.filter import ShellFilter
from hishells_tui.catalog.query.runs import find_runs
from hishells_tui.catalog.query.shells import place, selection
from hishells_tui.catalog.rows import Row
from hishells_tui.cube.grid import Coverage, Grid, enclosing_circle, within_range
from hishells_tui.cube.sky import separation_arcmin, within_longitudes
from hishells_tui.detect.registry import METHODS
from hishells_tui.errors import UserError
from hishells_tui.inputs import ACCEPTING_VERDICTS, LIKELY_SCORE, RENEW_ADVICE, STORED_RULE, Range
from hishells_tui.physics.distances import EDGES_KPC, kinematic_distances
from hishells_tui.physics.rotation import CURVES, lsr_velocity_kms

LEAST_SPAN = 1.5  # values that lie within this factor get a range that is this wide, so that it is never hair-thin

SIGHT_LINES, STEPS = 48, 64  # along each side of a map, and along each of those lines
LATTICE_DEG = 4  # which distances a shell can be given is worked out for directions this far apart
PC_PER_ARCMIN_KPC = 1000 * math.radians(1 / 60)

# Where there are two kinematic distances, `low_kpc` and `high_kpc` are those of the adopted side alone.
SHELLS = """
    SELECT run_id, seen_by, score, l_deg, b_deg, v_lsr_kms, radius_arcmin, contrast, v_exp_kms, age_myr,
        radius_pc, height_pc, distance_kpc,
        origin != 'search' AS is_added,
        coalesce(verdict IN ?, false) AS is_accepted,
        verdict IS NOT DISTINCT FROM 'false' AS is_false,
        age_is_limit IS TRUE AS is_stalled,
        distance_is_ambiguous IS TRUE AS is_ambiguous,
        coalesce(distance_rule = ? AND starts_with(distance_source, 'kinematic'), false) AS has_old_distance,
        CASE distance_source WHEN 'kinematic near' THEN distance_far_kpc WHEN 'kinematic far' THEN distance_near_kpc END
            AS other_side_kpc,
        coalesce(CASE distance_source WHEN 'kinematic near' THEN far_probability
            WHEN 'kinematic far' THEN 1 - far_probability END, 0) AS other_side_chance,
        CASE distance_source WHEN 'kinematic near' THEN distance_near_error_kpc
            WHEN 'kinematic far' THEN distance_far_error_kpc END AS side_error_kpc,
        coalesce(distance_kpc - side_error_kpc, distance_low_kpc, distance_kpc) AS low_kpc,
        coalesce(distance_kpc + side_error_kpc, distance_high_kpc, distance_kpc) AS high_kpc
    FROM (SELECT * {source}) WHERE is_added = ? ORDER BY candidate_id
"""


@dataclass(frozen=True)
class Bounds:
    """The limits of a census. An end that is zero or infinite is open, and so is all that is None."""

    distance_kpc: Range | None = None
    radius_pc: Range | None = None
    height_pc: float | None = None  # above and below the plane b = 0

    def __post_init__(self) -> None:
        for _, high in filter(None, (self.distance_kpc, self.radius_pc)):
            if high <= 0:
                raise UserError(f"Distances and radii are above zero, so {high:g} cannot end their range.")
        if self.radius_pc and self.radius_pc[0] == self.radius_pc[1]:
            raise UserError("The range of radii needs two different ends.")
        if self.height_pc is not None and not (isinstance(self.height_pc, Real) and 0 < self.height_pc < math.inf):
            raise UserError(f"The height is a number of parsecs above zero, not {self.height_pc!r}.")


@dataclass(frozen=True)
class Extent:
    """The searched space, in parts that each have one distance."""

    distances_kpc: Array
    sizes: Array  # volumes in kpc³, or areas in kpc² in the plane of the sky
    is_disc: bool = False  # if they are areas

    @property
    def total(self) -> float:
        return float(self.sizes.sum())

    @property
    def area_arcmin2(self) -> float:
        """Of a disc."""
        return float((self.sizes / (self.distances_kpc * PC_PER_ARCMIN_KPC / 1000) ** 2).sum())


@dataclass(frozen=True)
class Sample:
    """The shells of a census. They are all in the volume of the Milky Way, or all in discs."""

    shells: Table  # of any radius, since an error of distance can carry one into the range. See SHELLS and `is_found`
    bounds: Bounds
    where: ShellFilter
    score: Range  # at which the search counts as having found a shell
    distance_kpc: Range  # this and the next are the bounds, with their open ends closed
    radius_pc: Range
    runs: list[Row]
    extent: Extent
    rotation_curve: str
    notes: list[str]


def choose_sample(engine: Engine, where: ShellFilter, bounds: Bounds) -> Sample:
    """Take every filtered shell that has a size and lies within the bounds, and count those that are left out.

    Raises
    ------
    UserError
        If no shell is left, or if no space was searched within the bounds.
    """
    if where.near and isinstance(name := where.near[0], str):
        where = replace(where, near=(*place(engine, name)[:2], where.near[-1]))
    runs, curve = _runs(engine, where), curve_in_force(engine.folder)
    score = (max(0, where.score[0]), where.score[1]) if where.score else (LIKELY_SCORE, 1)
    given_kpc = {row["run_id"]: row["distance_kpc"] for row in engine.rows("FROM run_distances")}
    shells, left_out = _filtered_shells(engine, where, runs, score), []
    if not shells:
        raise UserError("No shell matches the filter.")

    def keeping(shells: Table, is_kept: Array, reason: str) -> Table:
        if not is_kept.all():
            left_out.append(f"Left out because {reason}: {np.count_nonzero(~is_kept):,}.")
        if not is_kept.any():
            raise UserError(" ".join(["No shell is left to count.", *left_out]))
        return shells.select(is_kept)

    shells = keeping(shells, ~shells["is_false"], "they were judged false")
    is_wanted = shells["is_found"] | shells["is_accepted"] | shells["is_added"]
    shells = keeping(shells, is_wanted, f"they score under {score[0]:g} and are not accepted")
    shells = keeping(shells, shells["is_in_runs"], "they are in none of the counted runs, which --run chooses")
    shells = keeping(shells, shells["radius_pc"] > 0, "their distance is not bounded (`hishells distances` says why)")
    shells = keeping(shells, within_range(shells["distance_kpc"], bounds.distance_kpc), "they are outside --distance")

    # A cube that has one distance spans no volume, wherever it is.
    is_in_disc = np.isnan(shells["height_pc"]) | np.array([run_id in given_kpc for run_id in shells["run_id"]])
    is_disc = bounds.height_pc is None and 2 * is_in_disc.sum() > len(shells)
    other_kind = "in the Milky Way" if is_disc else "in other galaxies or in cubes with one distance"
    shells = keeping(shells, is_in_disc == is_disc, f"they are {other_kind}, which --run or --distance chooses")
    near, far = distance_kpc = closed_range(shells["distance_kpc"], bounds.distance_kpc, 1 if is_disc else LEAST_SPAN)
    if bounds.height_pc is not None:
        shells = keeping(shells, abs(shells["height_pc"]) <= bounds.height_pc, "they are beyond --height")
    counted = keeping(shells, within_range(shells["radius_pc"], bounds.radius_pc), "they are outside --radius-pc")

    if is_disc:
        # A run is at its given distance, or else at that of one of its shells.
        kpc = dict(zip(shells["run_id"], shells["distance_kpc"], strict=True))
        kpc |= {run_id: distance for run_id, distance in given_kpc.items() if near <= distance <= far}
        runs = [run for run in runs if run["run_id"] in kpc] or runs
        extent = searched_disc(runs, [kpc.get(run["run_id"], near) for run in runs])
    else:
        runs = [run for run in runs if run["run_id"] not in given_kpc]
        extent = searched_volume(runs, where, distance_kpc, curve, bounds.height_pc)
    if not extent.total:
        where_not = "holds a disc of gas" if is_disc else f"has a kinematic distance of {near:.3g} to {far:.3g} kpc"
        raise UserError(f"No searched velocity {where_not}.")
    radius_pc = closed_range(counted["radius_pc"], bounds.radius_pc)
    notes = [*left_out, *_cautions(counted, runs, is_disc)]
    return Sample(shells, bounds, where, score, distance_kpc, radius_pc, runs, extent, curve, notes)


def closed_range(values: Array, given: Range | None = None, least_span: float = LEAST_SPAN) -> Range:
    """Return a range with each open end put at the furthest of these positive values."""
    low, high = given or (0, math.inf)
    least, most = float(values.min()), float(values.max())
    margin = max(1, least_span * least / most) ** 0.5
    return low if low > 0 else least / margin, high if math.isfinite(high) else most * margin


def _runs(engine: Engine, where: ShellFilter) -> list[Row]:
    """Those of one method, since each has its own scale of scores: the earliest in the registry that ran."""
    runs = find_runs(engine, where.run) if where.run else engine.rows("FROM runs ORDER BY finished_at")
    by_method = ([run for run in runs if run["method"] == method] for method in METHODS)
    return next(filter(None, by_method), runs)


def _filtered_shells(engine: Engine, where: ShellFilter, runs: list[Row], score: Range) -> Table:
    """Return the shells with `is_found`, if they have that score, and `is_in_runs`.

    One that a reviewer added has no score or run to be filtered by. It gets the `run_id` of the last run that holds it.
    """

    def selected(where: ShellFilter, is_added: bool) -> Table:
        source, parameters = selection(engine, where)
        rows = engine.arrow(SHELLS.format(source=source), [[*ACCEPTING_VERDICTS], STORED_RULE, *parameters, is_added])
        return Table({name: rows[name].to_numpy() for name in rows.column_names})

    searched, ids = selected(where, False), {run["run_id"] for run in runs}
    is_in_runs = np.array([not ids.isdisjoint((seen_by or "").split()) for seen_by in searched["seen_by"]], bool)
    searched |= {"is_in_runs": is_in_runs, "is_found": within_range(searched["score"], score)}

    added = selected(replace(where, score=None, run=None), True)
    run_ids = np.full(len(added), "", object)
    for run in runs if added else ():
        run_ids[Coverage.of_run(run).holds(added["l_deg"], added["b_deg"], added["v_lsr_kms"])] = run["run_id"]
    added |= {"run_id": run_ids, "is_in_runs": run_ids != "", "is_found": np.zeros(len(added), bool)}
    return Table.concatenate([searched, added])


def _cautions(counted: Table, runs: list[Row], is_disc: bool) -> list[str]:
    """Say what the reader must know of the shells and the runs that are counted."""
    missed = (
        "Each counts once in the uncorrected result. They are among the shells that the search missed, so they raise "
        "the corrected result only if there are more of them than it predicts."
    )
    counts = {
        f"Added by reviewers, or accepted with a lower score: {{:,}}. {missed}": sum(~counted["is_found"]),
        "Near or far unknown: {:,}. They are counted at the adopted distance.": sum(counted["is_ambiguous"]),
        f"At distances that 0.1.0 stored: {{:,}}. {RENEW_ADVICE}": sum(counted["has_old_distance"]),
    }
    if is_disc:
        text = "Runs of 0.1.0, which did not record where their gas is: {:,}. All of each map is taken for the disc."
        counts[text] = sum(run["gas_fraction"] is None for run in runs)
    else:
        text = "Runs from before blank channels were recorded: {:,}. All of each band is taken for the volume."
        counts[text] = sum(run["blank_channels"] is None for run in runs)
    return [text.format(count) for text, count in counts.items() if count]


# The searched space: a volume of the Milky Way, or the disc of another galaxy


def searched_volume(
    runs: Sequence[Row], where: ShellFilter, distance_kpc: Range, curve: str, height_pc: float | None = None
) -> Extent:
    """Measure the Milky Way within the filter's limits on the sky and in velocity, and within a height of the plane.

    A place counts if circular rotation puts it in a channel that has data, and a shell there would be given a size at
    about that distance. So the far side of the inner Galaxy, whose shells are put at the near distance, is left out.
    Overlaps are counted once.
    """
    near, far = np.minimum(distance_kpc, float(EDGES_KPC[-1])).tolist()
    edges = np.linspace(near**0.5, far**0.5, STEPS + 1) ** 2  # finer nearby
    middles = (edges[1:] + edges[:-1]) / 2
    areas_by_node: dict[complex, Array] = {}  # in arcmin², at each step
    for run, (coverage, earlier) in zip(runs, _with_neighbours(runs), strict=True):
        l_deg, b_deg, area_arcmin2 = _sight_lines(coverage)
        l32, b32, kpc32 = (part.astype(np.float32) for part in (l_deg[:, None], b_deg[:, None], middles))  # for speed
        v_kms = lsr_velocity_kms(l32, b32, kpc32, CURVES[curve])  # [sight line, distance]
        counted = _has_data(run, coverage.grid, v_kms) & within_range(v_kms, where.v_lsr_kms)
        counted &= _kept(where, l_deg, b_deg)[:, None]
        if height_pc is not None:
            counted &= 1000 * middles * abs(np.sin(np.radians(b_deg)))[:, None] <= height_pc
        for other_run, other in earlier:
            shared = other.holds(l_deg, b_deg)
            counted[shared] &= ~_has_data(other_run, other.grid, v_kms[shared])
        nearest = np.round((l_deg + 1j * b_deg) / LATTICE_DEG) * LATTICE_DEG
        nodes = np.unique(nearest[area_arcmin2 > 0])
        areas = ((nodes[:, None] == nearest) * area_arcmin2) @ counted * run["sky_fraction"]
        for node, area in zip(nodes.tolist(), areas, strict=True):
            areas_by_node[node] = areas_by_node.get(node, 0) + area

    nodes, areas = np.array(list(areas_by_node)), np.reshape(list(areas_by_node.values()), (-1, STEPS))
    node, step = np.nonzero(areas)
    areas[node, step] *= _is_measurable(nodes[node].real, nodes[node].imag, middles[step], curve)
    return Extent(middles, areas.sum(0) * math.radians(1 / 60) ** 2 * np.diff(edges**3) / 3)


def searched_disc(runs: Sequence[Row], distances_kpc: Sequence[float]) -> Extent:
    """Measure the gas on the sky of runs that each have one distance. Overlaps are counted once.

    A run of 0.1.0 did not record where its gas is, so all of its map counts.
    """
    areas = []
    for run, (coverage, earlier) in zip(runs, _with_neighbours(runs), strict=True):
        l_deg, b_deg, area_arcmin2 = _sight_lines(coverage)
        for _, other in earlier:
            area_arcmin2 = area_arcmin2 * ~other.holds(l_deg, b_deg, (run["v_min_kms"] + run["v_max_kms"]) / 2)
        areas.append(area_arcmin2.sum() * (run["sky_fraction"] if run["gas_fraction"] is None else run["gas_fraction"]))
    kpc = np.array(distances_kpc)
    return Extent(kpc, np.array(areas) * (kpc * PC_PER_ARCMIN_KPC / 1000) ** 2, is_disc=True)


def _with_neighbours(runs: Sequence[Row]) -> Iterator[tuple[Coverage, list[tuple[Row, Coverage]]]]:
    """Yield each run's coverage, with the earlier runs that may overlap it and theirs."""
    coverages = [Coverage.of_run(run) for run in runs]
    circles = [enclosing_circle(coverage.grid.to_galactic, *coverage.grid.shape[1:]) for coverage in coverages]
    l_deg, b_deg, reach_arcmin = np.reshape(circles, (-1, 3)).T
    for number, coverage in enumerate(coverages):
        apart_arcmin = separation_arcmin(l_deg[number], b_deg[number], l_deg[:number], b_deg[:number])
        near = np.flatnonzero(apart_arcmin < reach_arcmin[number] + reach_arcmin[:number])
        yield coverage, [(runs[earlier], coverages[earlier]) for earlier in near.tolist()]


def _sight_lines(coverage: Coverage) -> tuple[Array, Array, Array]:
    """Return l and b of an even sample of a run's map, and areas in arcmin² that sum to that of the whole map.

    A line that is off the sky, or outside the run's limits, has no area.
    """
    grid, (_, rows, columns) = coverage.grid, coverage.grid.shape
    shares = (np.arange(SIGHT_LINES) + 0.5) / SIGHT_LINES
    x, y = np.reshape(np.meshgrid(shares * columns - 0.5, shares * rows - 0.5), (2, -1))
    l_deg, b_deg = grid.to_galactic(x, y)
    held = coverage.holds(l_deg, b_deg)
    return l_deg, b_deg, np.where(held, grid.pixel_arcmin_at(x, y) ** 2 * rows * columns / max(1, held.sum()), 0)


def _has_data(run: Row, grid: Grid, v_kms: Array) -> Array:
    """Return whether each velocity is in the run's band, and not in a blank channel."""
    has_data = np.ones(grid.shape[0] + 2, bool)  # with a channel beyond each end
    has_data[[0, -1, *(channel + 1 for channel in json.loads(run["blank_channels"] or "[]"))]] = False
    return has_data.take(np.nan_to_num(grid.channel(v_kms) + 1.5, copy=False).astype(int), mode="clip")


def _is_measurable(l_deg: Array, b_deg: Array, distance_kpc: Array, curve: str) -> Array:
    """Return whether a shell on a circular orbit at each place would be given a size, on its own side."""
    found = kinematic_distances(l_deg, b_deg, lsr_velocity_kms(l_deg, b_deg, distance_kpc, CURVES[curve]), curve)
    near_kpc, far_kpc = found["distance_near_kpc"], found["distance_far_kpc"]
    is_far, is_put_far = abs(distance_kpc - far_kpc) < abs(distance_kpc - near_kpc), found["kinematic_kpc"] == far_kpc
    has_size = found["near_is_bounded"].astype(bool) | (found["kinematic_low_kpc"] > (near_kpc + far_kpc) / 2)
    return has_size & (is_far == is_put_far)


def _kept(where: ShellFilter, l_deg: Array, b_deg: Array) -> Array:
    """Return whether each place is within the filter's limits on the sky."""
    kept = within_range(b_deg, where.b_deg) & within_longitudes(l_deg, *where.l_deg or (0, 360))
    if where.near:
        centre_l_deg, centre_b_deg, radius_arcmin = np.array(where.near, float)
        kept &= separation_arcmin(l_deg, b_deg, centre_l_deg, centre_b_deg) <= radius_arcmin
    return kept
