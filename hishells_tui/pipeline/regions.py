"""Searches a cube region by region, and joins what the regions found.

Most cubes are one region. The regions depend only on the cube and the settings, so a search gives the same shells
wherever they are searched. Each saves its results to a folder, so that only one region's blobs and candidates are in
memory at a time, and a few numbers for each candidate of the others.
"""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import astuple, dataclass, replace
from functools import partial
from itertools import compress, count, pairwise, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from hishells_tui.arrays import Array, Box, Table, is_in_box, renumbered
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.rows import Row
from hishells_tui.cube.grid import Grid, Voxels, part_of, within_limits
from hishells_tui.cube.options import ReadOptions
from hishells_tui.cube.reader import Cube
from hishells_tui.detect.workspace import Detection, Workspace
from hishells_tui.inputs import LIKELY_SCORE
from hishells_tui.measure import masses
from hishells_tui.measure.cutout import cut_out
from hishells_tui.pipeline import tables
from hishells_tui.pipeline.recipe import Recipe, region_side_px
from hishells_tui.pipeline.workers import Allowance, do_all
from hishells_tui.shell import CENTRE_AND_SIZE, FOUND_OFFSET, Shell, ShellTable, finds, shifted
from hishells_tui.simulate.injections import Injections
from hishells_tui.simulate.shells import TrueShell

ALIGNMENT_PX = 16  # of borders, so that a region that is halved four times still ends between two pixels
OTHER_REGION = "region"  # `rejected_by` of a blob whose candidate lies in another region. It is never stored
OUTSIDE = "limits"  # `rejected_by` of a blob within the limits whose candidate is centred outside them
CUTOUT_BATCH, WEIGHING_BATCH = 32, 8  # shells in one task of a thread


# One region


@dataclass(frozen=True)
class Region:
    """Some rows and columns of a cube that are searched together. All that it finds is placed on the whole `grid`."""

    name: str  # such as "region 2 of 6"
    box: Box  # all that is searched
    core: Box  # the part that this region answers for. The cores cover the sky of the grid once
    grid: Grid
    limits: ReadOptions
    recipe: Recipe
    folder: Path  # for its results, each table of which is in numbered pieces

    def memory_bytes(self) -> tuple[int, int]:
        return self.recipe.memory_bytes(self.grid.part(slice(None), *self.box))

    def holds(self, places: Table, slack_px: Array | float = 0) -> Array:
        return is_in_box(self.core, (places["y"], places["x"]), slack_px)

    def detect(self, voxels: Voxels, work: Workspace) -> Detection:
        """Search its part of the voxels. Some of the blobs and pixels may lie outside the core.

        Candidates just outside the core are kept too, since two regions may each place a shell on the other's side.
        """
        core = tuple(slice(c.start - b.start, c.stop - b.start) for c, b in zip(self.core, self.box, strict=True))
        in_box = replace(work, core=core, keep_pixels=lambda pixels: work.keep_pixels(shifted(pixels, self.box)))
        # The arrays of one region leave the disk before the next begins.
        with TemporaryDirectory(dir=work.scratch, ignore_cleanup_errors=True) if work.scratch else nullcontext() as own:
            in_box = replace(in_box, scratch=Path(own) if own else None)
            found = self.recipe.detect(part_of(voxels, *self.box), self.grid.part(slice(None), *self.box), in_box)
        candidates, blobs = shifted(found.candidates, self.box), shifted(found.blobs, self.box)
        is_near = self.holds(candidates, FOUND_OFFSET * candidates["radius_px"])
        is_near |= np.isin(np.arange(len(candidates)), blobs["candidate"][self.holds(blobs)])
        return replace(found, candidates=candidates, blobs=blobs).without(~is_near, OTHER_REGION)

    def search(self, voxels: Voxels, work: Workspace, candidates_only: bool = False) -> None:
        """Fill the folder. Only candidates that are centred within the limits are measured and kept."""
        numbers = count()
        self.folder.mkdir(exist_ok=True)

        def save(name: str, table: Table) -> None:
            if table:
                batch = pa.record_batch(table.columns)
                path = self.folder / f"{name}-{next(numbers):06}.arrow"
                with path.open("wb") as file, pa.ipc.new_stream(file, batch.schema) as stream:
                    stream.write(batch)

        keeping = work if candidates_only else replace(work, keep_pixels=partial(save, "pixels"))
        found = self.detect(voxels, keeping)
        found = found.without(~is_within(self.limits, found.candidates, self.grid), OUTSIDE)
        shells = found.candidates.without("features")
        weighed = work.map("weighing", partial(masses.weigh, voxels, self.grid), _batches(shells, WEIGHING_BATCH))
        save("candidates", ShellTable.concatenate(weighed))
        if not candidates_only:
            save("blobs", found.blobs)
            for cutouts in work.map("cut-outs", partial(_cutouts, voxels, self.grid), _batches(shells, CUTOUT_BATCH)):
                save("cutouts", cutouts)
        counts = {"stages": list(map(astuple, found.stages)), "voxels": found.voxels, "note": found.note}
        (self.folder / "counts.json").write_text(json.dumps(counts, default=int))

    def pieces(self, name: str) -> Iterator[Table]:
        for path in sorted(self.folder.glob(f"{name}-*.arrow")):
            with path.open("rb") as file:
                table = pa.ipc.open_stream(file).read_all()
            yield Table({column: table[column].to_numpy() for column in table.column_names})

    def candidates(self) -> ShellTable:
        return ShellTable.concatenate(self.pieces("candidates"))

    def counts(self) -> dict[str, Any]:
        """Its `stages`, the number of `voxels` searched, and a `note` if it could hold no shell."""
        return json.loads((self.folder / "counts.json").read_bytes())


def _batches(shells: ShellTable, size: int) -> list[ShellTable]:
    return [shells.select(slice(first, first + size)) for first in range(0, len(shells), size)]


def _cutouts(voxels: Voxels, grid: Grid, shells: ShellTable) -> Table:
    places = tables.shells_on_sky(shells.only(*CENTRE_AND_SIZE), grid).rows()
    # A grid that goes round the sky shows some places twice: each is cut out where it was found.
    grids = (replace(grid, projection=grid.projection.centred(x, 0)) for x in shells["x"])
    packed = [cut_out(voxels, near, **place).pack() for near, place in zip(grids, places, strict=True)]
    return Table({name: np.array([row[name] for row in packed], object) for name in packed[0]})


# Where shells are reported


def regions_of(cube: Cube, recipe: Recipe, folder: Path = Path()) -> list[Region]:
    """Divide what lies within a cube's limits evenly. The outermost regions also take the margin around the limits.

    The cube has its margin. Each region will keep any results in a folder of its own, within `folder`.
    """
    channels, rows, columns = cube.grid.shape
    side = region_side_px(channels)
    margin = ALIGNMENT_PX * math.ceil(recipe.method.margin(cube.whole_grid, recipe.settings)[0] / ALIGNMENT_PX)

    def spans(covered: slice, whole: slice, length: int) -> list[tuple[slice, slice]]:
        width = covered.stop - covered.start
        parts = math.ceil(width / side)
        inner = (covered.start + ALIGNMENT_PX * round(i * width / parts / ALIGNMENT_PX) for i in range(1, parts))
        cores = pairwise([whole.start, *inner, whole.stop])
        return [(slice(max(0, a - margin), min(length, b + margin)), slice(a, b)) for a, b in cores]

    sides = spans(cube.covered[1], slice(0, rows), rows), spans(cube.covered[2], once_round_the_sky(cube.grid), columns)
    parts, shared = [tuple(zip(*pair, strict=True)) for pair in product(*sides)], (cube.grid, cube.coverage.limits)
    return [
        Region(f"region {number} of {len(parts)}", box, core, *shared, recipe, folder / f"region{number}")
        for number, (box, core) in enumerate(parts, 1)
    ]


def is_within(limits: ReadOptions, places: Table, grid: Grid) -> Array:
    """Whether each channel, y and x of a grid is within the limits."""
    if not limits.has_limits:
        return np.ones(len(places), bool)
    return within_limits(limits, *tables.on_sky(places, grid).columns.values())


def is_covered(places: Table, cube: Cube) -> Array:
    """Whether each channel, y and x is within the limits, and not where the margin repeats the sky."""
    in_first_turn = is_in_box((once_round_the_sky(cube.grid),), (places["x"],))
    return in_first_turn & is_within(cube.coverage.limits, places, cube.grid)


def once_round_the_sky(grid: Grid) -> slice:
    """The columns of a grid, less those at each end that show the sky a second time."""
    columns = grid.shape[2]
    repeated = max(0, columns - round(grid.projection.columns_round_sky or columns))
    return slice(repeated // 2, repeated // 2 + columns - repeated)


def plan_injections(
    rng: Generator, cube: Cube, voxels: Voxels, injections: Injections, known: Sequence[Shell], work: Workspace
) -> list[list[TrueShell]]:
    """Batches of shells that are centred within the limits. They and the `known` ones are on the cube's own grid."""
    if not cube.coverage.limits.has_limits and cube.grid.shape == cube.coverage.grid.shape:  # it has no margin
        return injections.plan_batches(rng, voxels, cube.grid, known)
    grid, (channels, rows, columns) = cube.coverage.grid, cube.covered
    y, x = np.indices(grid.shape[1:], sparse=True)
    inside, part = within_limits(cube.coverage.limits, *grid.to_galactic(x, y)), work.allocate(grid.shape)
    for channel in range(grid.shape[0]):
        part[channel] = np.where(inside, voxels[channels.start + channel, rows, columns], np.nan)

    known, batches = [shifted(shell, cube.covered, into_box=True) for shell in known], []
    for batch in injections.plan_batches(rng, part, cube.grid, known):
        is_kept = is_within(cube.coverage.limits, ShellTable.of(batch), grid)
        batches.append([shifted(shell, cube.covered) for shell in compress(batch, is_kept)])
    return list(filter(None, batches))


def likely_shells(engine: Engine, run: Row, grid: Grid) -> list[Shell]:
    """Return the candidates of a run on which no shell is to be injected, since they would pass for it."""
    rows = engine.rows("FROM candidates WHERE run_id = ? AND score > ?", [run["run_id"], LIKELY_SCORE])
    return tables.on_grid(rows, grid).each()


# All the regions


def search_regions(
    regions: Sequence[Region],
    search: Callable[[Region, Allowance], None],
    allowance: Allowance,
    progress: Callable[[str, float], None] = lambda stage, fraction: None,
) -> None:
    """Search each region that has no results yet. Every run and `find_shells` go through this loop.

    Parameters
    ----------
    search
        Fills the folder of one region, within an allowance. It must pickle if `allowance` lets it leave this process.
    progress
        Is told what share of the regions is done.
    """

    def report() -> None:
        progress(f"{len(regions)} regions", sum(region.folder.exists() for region in regions) / len(regions))

    tasks = [partial(search, region) for region in regions if not region.folder.exists()]
    do_all(tasks, task_bytes(regions), allowance, report)


def task_bytes(regions: Sequence[Region]) -> int:
    """The memory that one thread needs in the largest region."""
    return max(region.memory_bytes()[1] for region in regions)


def detect_near(shells: ShellTable, regions: Sequence[Region], voxels: Voxels, work: Workspace) -> ShellTable:
    """Search the regions that hold some injected shells, and return their candidates, unweighed."""
    parts = [r.detect(voxels, work).candidates for r in regions if r.holds(shells, shells["radius_px"]).any()]
    chosen = representatives(parts, regions[0].grid)
    return ShellTable.concatenate(parts).select(chosen == np.arange(len(chosen)))


def representatives(parts: Sequence[ShellTable], grid: Grid) -> Array:
    """For each candidate of the regions, in order, the number of the one that stands for it: mostly its own.

    A shell on a border is found by both regions, and one on the seam of a map that goes round the sky is found at both
    ends. The fit with the higher score stands for the other.
    """
    shells = ShellTable.concatenate(part.only(*CENTRE_AND_SIZE, "score") for part in parts)
    chosen, turn = np.arange(len(shells)), grid.projection.columns_round_sky
    if not shells or (len(parts) == 1 and grid.shape[2] <= (turn or math.inf)):
        return chosen
    from scipy.spatial import KDTree  # slow to load, and most cubes are one region

    region, x = np.repeat(np.arange(len(parts)), [len(part) for part in parts]), shells["x"]
    period = turn or 4 * sum(grid.shape)  # for any other map, too long to join its ends
    tree = KDTree(np.column_stack([shells["y"], x % period]), boxsize=[0, period])
    is_settled = np.zeros(len(shells), bool)
    for best in np.argsort(-shells["score"], kind="stable").tolist():
        if is_settled[best]:
            continue
        is_settled[best] = True
        near = np.array(tree.query_ball_point(tree.data[best], shells["radius_px"][best]), int)
        turns = np.rint((x[near] - x[best]) / period)
        is_other_view = ~is_settled[near] & ((region[near] != region[best]) | (turns != 0))
        if is_other_view.any():
            this, others = shells.select([best]), shells.select(near) | {"x": x[near] - turns * period}
            twins = near[is_other_view & (finds(others, this)[:, 0] | finds(this, others)[0])]
            chosen[twins], is_settled[twins] = best, True
    return chosen


def joined_tables(
    regions: Sequence[Region], run_id: str, curve: str, progress: Callable[[str, float], None]
) -> Iterator[tuple[str, Table]]:
    """Yield the rows of every table of a run but `runs`, piece by piece, each with its table's name.

    `curve` is the rotation curve that gives the candidates their distances.
    """
    parts = [region.candidates().only(*CENTRE_AND_SIZE, "score") for region in regions]
    chosen = representatives(parts, regions[0].grid)
    is_chosen = chosen == np.arange(len(chosen))
    scores = np.where(is_chosen, ShellTable.concatenate(parts)["score"], -1)
    ranks = 1 + np.argsort(-scores, kind="stable").argsort()[chosen]

    first, blobs_so_far = 0, 0
    for done, (region, part) in enumerate(zip(regions, parts, strict=True)):
        progress("joining", done / len(regions))
        rows, first = slice(first, first + len(part)), first + len(part)
        ids, is_kept = np.array([f"{run_id[:8]}-{rank}" for rank in ranks[rows]], object), is_chosen[rows]
        shells = region.candidates().select(is_kept)
        candidates = tables.candidate_rows(shells, region.grid, curve, region.recipe.is_extragalactic)
        yield "candidates", candidates | {"candidate_id": ids[is_kept]}
        for start, cutouts in zip(count(0, CUTOUT_BATCH), region.pieces("cutouts")):
            batch = slice(start, start + CUTOUT_BATCH)
            yield "cutouts", (cutouts | {"candidate_id": ids[batch]}).select(is_kept[batch])

        blobs, blob_ids = _blob_rows(region, ids, blobs_so_far)
        yield "blobs", blobs
        for pixels in region.pieces("pixels"):
            yield "pixel_scores", _pixel_rows(region, pixels, blob_ids)
        blobs_so_far += len(blobs)

    yield "stages", _stage_rows(regions)


def _blob_rows(region: Region, candidate_ids: Array, first_id: int) -> tuple[Table, Array]:
    """The blobs of the core that lie within the limits or belong to a candidate; and for each blob its id, or -1."""
    blobs = Table.concatenate(region.pieces("blobs"))
    has_candidate = blobs["candidate"] >= 0
    is_kept = region.holds(blobs) & (has_candidate | is_within(region.limits, blobs, region.grid))
    numbers = renumbered(is_kept)
    ids = np.where(numbers < 0, -1, numbers + first_id)
    rows = tables.on_sky(blobs, region.grid) | blobs.only("pixels", "eccentricity", "score").columns
    rows |= {"blob_id": ids[:-1], "candidate_id": np.append(candidate_ids, [None])[blobs["candidate"]]}
    rows |= {"rejected_by": np.where(has_candidate, np.array(None), blobs["rejected_by"])}
    return rows.select(is_kept), ids


def _pixel_rows(region: Region, pixels: Table, blob_ids: Array) -> Table:
    """All the pixels of a reported blob, and those in no blob that lie in the core and within the limits."""
    ids, rows = blob_ids[pixels["blob"]], tables.on_sky(pixels, region.grid)
    is_here = region.holds(pixels) & within_limits(region.limits, *rows.columns.values())
    rows |= {"score": pixels["score"], "blob_id": np.ma.masked_less(ids, 0)}
    return rows.select(np.where(pixels["blob"] < 0, is_here, ids >= 0))


def _stage_rows(regions: Sequence[Region]) -> Table:
    """The sums over the regions."""
    counts, totals = [region.counts() for region in regions], dict[str, Array]()
    for name, *pixels_and_blobs in (stage for own in counts for stage in own["stages"]):
        totals[name] = np.add(totals.get(name, 0), pixels_and_blobs)
    pixels, blobs = np.reshape([*totals.values()], (-1, 2)).T
    steps, fractions = np.arange(len(totals)) + 1, pixels / max(1, sum(own["voxels"] for own in counts))
    return Table({"step": steps, "stage": np.array([*totals], object), "pixel_fraction": fractions, "blobs": blobs})
