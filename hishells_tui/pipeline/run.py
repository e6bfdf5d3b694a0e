"""Takes cubes from their files to published runs: here, in worker processes or on a cluster.

`run_survey` shares out the cubes, `run_cube` takes one to its run, and `regions.search_regions` searches it.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from hishells_tui import __version__
from hishells_tui.arrays import Table
from hishells_tui.catalog import distances
from hishells_tui.catalog.query import runs
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.query.runs import KnownCube, Stamp
from hishells_tui.catalog.rows import Row
from hishells_tui.catalog.storage.folder import entries
from hishells_tui.catalog.storage.jobs import UNFINISHED, Job, discard_useless_steps, publish_step
from hishells_tui.cube.grid import DiskArray, Voxels
from hishells_tui.cube.reader import Cube, OutsideLimits
from hishells_tui.detect.workspace import Workspace
from hishells_tui.errors import UserError
from hishells_tui.inputs import DEFAULT_CURVE, Distance
from hishells_tui.physics.rotation import CURVES
from hishells_tui.pipeline.explain import galaxy_notes
from hishells_tui.pipeline.recipe import Recipe, read_for_search
from hishells_tui.pipeline.regions import Region, joined_tables, regions_of, search_regions, task_bytes
from hishells_tui.pipeline.tables import coverage_columns
from hishells_tui.pipeline.workers import Allowance, do_all, do_tasks

ALREADY_SEARCHED = "Already searched with these settings."
NOT_SHARED = "{}: the workers see another folder at {}. Put the catalog on a disk that they share with this machine."
READING_PIXEL_BYTES = 32  # for each pixel of a channel: artefacts are looked for in whole channels


@dataclass(frozen=True)
class Outcome:
    """What became of one cube. If it failed, its first note says why."""

    path: Path
    status: Literal["done", "skipped", "failed"]
    run_id: str | None = None
    candidates: int | None = None
    notes: tuple[str, ...] = ()


# Many cubes


def run_survey(engine: Engine, paths: Iterable[Path], recipe: Recipe, allowance: Allowance) -> Iterator[Outcome]:
    """Search the cubes that have no such run yet, and yield what became of each. One bad cube stops no other."""
    paths = list({path.resolve(): path for path in paths}.values())
    known, stamps = runs.recognise(engine, paths), cache(partial(runs.searched_stamps, engine))
    region_counts, most_bytes, searches = {}, 0, {}
    for path in paths:
        try:
            if path in known and (earlier := _earlier_run(path, recipe, known[path], stamps)):
                yield earlier
                continue
            regions = regions_of(recipe.open(path), recipe)
            region_counts[path], most_bytes = len(regions), max(most_bytes, task_bytes(regions))
        except Exception as error:
            yield _not_done(path, error)
        else:
            searches[path] = partial(run_cube, engine, path.absolute(), recipe, known.get(path))

    # A worker takes a whole cube, unless that cube has enough regions to keep more workers busy than the cubes would.
    whole = [(path, search) for path, search in searches.items() if region_counts[path] <= len(searches)]
    for outcome in share_out(whole, most_bytes, allowance):
        if allowance.scheduler and outcome.run_id and not (engine.folder.path / "runs" / outcome.run_id).exists():
            outcome = _not_done(outcome.path, UserError(NOT_SHARED.format(outcome.path, engine.folder.path)))
        yield outcome
    for path, search in searches.items():
        if region_counts[path] > len(searches):
            yield _outcome(path, partial(search, allowance))


def share_out(
    work: Sequence[tuple[Path, Callable[[Allowance], Outcome]]], most_bytes: int, allowance: Allowance
) -> Iterator[Outcome]:
    """Do the work on each cube, and yield each outcome as it comes."""
    with closing(do_tasks([task for _, task in work], most_bytes, allowance)) as ended:
        for number, result in ended:
            yield _outcome(work[number][0], result)


def _outcome(path: Path, run: Callable[[], Outcome]) -> Outcome:
    try:
        return replace(run(), path=path)
    except Exception as error:
        return _not_done(path, error)


def _not_done(path: Path, error: Exception) -> Outcome:
    reason = str(error) if isinstance(error, UserError) else f"{path}: {type(error).__name__}: {error}"
    return Outcome(path, "skipped" if isinstance(error, OutsideLimits) else "failed", notes=(reason,))


def _earlier_run(
    path: Path, recipe: Recipe, known: KnownCube, stamps: Callable[[], dict[str, Stamp]]
) -> Outcome | None:
    """Return the outcome for a cube that was already searched in this way, under any path or time."""
    with suppress(OSError):  # of the weights, which opening the cube reports
        for run_id in [run["run_id"] for run in known.runs if not run["is_superseded"]]:
            if recipe.run_id(known.stamp) == run_id:
                return Outcome(path, "skipped", run_id, notes=(ALREADY_SEARCHED,))
            if recipe.run_id(stamp := stamps()[run_id]) == run_id:
                note = f"Already searched with these settings, as {stamp.path}."
                return Outcome(path, "skipped", run_id, notes=(note,))
    return None


def apply_rule(engine: Engine, run_ids: list[str], curve: str | None, distance: Distance | None) -> list[str]:
    """Give runs that have just ended their distance and its error, and the catalog their curve. Say what was done."""
    notes = []
    if run_ids and distance:
        distances.give_distance(engine, run_ids, *distance)
        kpc = " +/- ".join(f"{number:g}" for number in distance if number)
        notes.append(f"The shells of {'these runs' if run_ids[1:] else 'this run'} are put at {kpc} kpc.")
    if run_ids and curve:
        if distances.curve_in_force(engine.folder) != curve or distances.rules_in_use(engine) - {curve}:
            distances.use_curve(engine, curve)
        notes.append(f"The catalog's rotation curve is now {curve}, for every shell. {CURVES[curve].description()}.")
    return notes


# One cube


def run_cube(engine: Engine, path: Path, recipe: Recipe, known: KnownCube | None, allowance: Allowance) -> Outcome:
    """Search a cube and publish its run. Nothing shows in any view until all of it does.

    `known` is what the catalog knows of that file.
    """
    cube, stamp = recipe.open(path), Stamp.of_file(path)
    run = Run(engine, stamp, recipe, recipe.run_id(stamp), known.checksum if known and known.stamp == stamp else None)
    if runs.has_run(engine, run.run_id):  # another command may have made it meanwhile
        return Outcome(path, "skipped", run.run_id, notes=(ALREADY_SEARCHED,))
    search = run.search_in_one_job if len(regions_of(cube, recipe)) == 1 else run.search_in_steps
    with runs.job(engine, "run", stamp.path) as job, threadpool_limits(1):
        outcome = search(cube, allowance, job)
    return replace(outcome, notes=(*outcome.notes, *_superseding_notes(path, known)))


def search_cube(cube: Cube, recipe: Recipe, allowance: Allowance, run_id: str | None) -> tuple[Table, list[str]]:
    """Return the rows of `candidates` that a run would give, best first, and its notes. Nothing is stored."""
    cube, curve = recipe.with_margin(cube), recipe.rotation_curve or DEFAULT_CURVE
    with TemporaryDirectory(prefix="hishells-") as name, threadpool_limits(1):
        work = Workspace(*allowance.plan(cube.name, *recipe.memory_bytes(cube.grid), Path(name)))
        voxels, regions = cube.read(work.threads, work.scratch), regions_of(cube, recipe, Path(name))
        search_regions(regions, lambda region, _: region.search(voxels, work, candidates_only=True), Allowance())
        joined = joined_tables(regions, run_id or "", curve, work.progress)
        parts = [rows for table, rows in joined if table == "candidates"]
        notes = _notes(cube, cube.assumptions, regions)
    rows = Table.concatenate(parts) or parts[0]  # which has the columns, if there are no rows
    rows = rows.select(np.argsort(-rows["score"], kind="stable"))
    return rows if run_id else rows.without("candidate_id"), notes


@dataclass(frozen=True)
class Run:
    """A run that is being made. It pickles, so that any worker can take one of its steps."""

    engine: Engine
    stamp: Stamp  # of its cube
    recipe: Recipe
    run_id: str
    known_checksum: str | None

    def search_in_one_job(self, cube: Cube, allowance: Allowance, job: Job) -> Outcome:
        voxels, work = read_for_search(cube, self.recipe, allowance, job)
        columns, regions = self._columns_from_data(cube, voxels, job), regions_of(cube, self.recipe, job.scratch)
        search_regions(regions, lambda region, _: region.search(voxels, work), Allowance())
        return self._publish(cube, regions, columns, job)

    def search_in_steps(self, cube: Cube, allowance: Allowance, job: Job) -> Outcome:
        """Search a large cube in steps that a kill does not undo.

        The first reads it onto its search grid, and each of the others searches a region. A step works in its own
        job's folder, and one rename moves its result into unfinished/, which is deleted when the run is published.
        """
        folder, kept, regions = self.engine.folder, self._kept, regions_of(cube, self.recipe, self._kept)
        allowance.require(cube.name, task_bytes(regions))
        discard_useless_steps(folder, kept, self.stamp.path)
        done = sum(name != "cube" for name in entries(kept))
        try:
            if "cube" not in entries(kept):
                do_all([self._read], task_bytes(regions), allowance, partial(job.progress, "reading", 0))
            columns = json.loads((kept / "cube" / "cube.json").read_bytes())["columns"]
            search_regions(regions, self._search, allowance, job.progress)
            outcome = self._publish(cube, regions, columns, job)
        except FileNotFoundError:
            if not runs.has_run(self.engine, self.run_id):
                if allowance.scheduler and "cube" not in entries(kept):
                    raise UserError(NOT_SHARED.format(self.stamp.path, folder.path)) from None
                raise
            outcome = Outcome(Path(self.stamp.path), "skipped", self.run_id, notes=(ALREADY_SEARCHED,))  # by another
        folder.discard(kept)
        resumed = f"An earlier search had finished {done} of the {len(regions)} regions."
        return replace(outcome, notes=(*outcome.notes, resumed)) if done else outcome

    def _columns_from_data(self, cube: Cube, voxels: Voxels, job: Job) -> Row:
        """Those of `runs` that need the cube to have been read. Its `notes` are a list so far."""
        job.progress("checksum", 0)
        checksum = self.known_checksum or runs.checksum(self.stamp)
        if not self.stamp.is_current():
            raise UserError(f"{self.stamp.path} changed while it was read. Run it again.")
        return {"cube_checksum": checksum, "notes": cube.assumptions} | coverage_columns(cube, voxels)

    def _publish(self, cube: Cube, regions: Sequence[Region], columns: Row, job: Job) -> Outcome:
        run_id, recipe, curve = self.run_id, self.recipe, distances.curve_in_force(self.engine.folder)
        candidates, notes = 0, _notes(cube, columns["notes"], regions)
        for table, rows in joined_tables(regions, run_id, curve, job.progress):
            if rows:
                job.write(table, {"run_id": run_id, **rows.columns})
            candidates += len(rows) if table == "candidates" else 0
        job.write(
            "runs",
            (columns | self.stamp.columns())
            | {"run_id": run_id, "version": __version__, "notes": "\n".join(notes) or None}
            | {"method": recipe.method.name, "model": recipe.model.name, "model_hash": recipe.model.hash}
            | {"settings": json.dumps(asdict(recipe.settings)), "reading": json.dumps(asdict(recipe.reading))}
            | {"started_at": datetime.fromtimestamp(job.status.started_at, UTC), "finished_at": datetime.now(UTC)}
            | {name: getattr(cube.coverage.grid, name) for name in ("pixel_arcmin", "channel_kms", "beam_arcmin")},
        )
        job.publish_run(run_id)
        if distances.curve_in_force(self.engine.folder) != curve:  # somebody changed it meanwhile
            distances.keep_to_rule(self.engine)
        return Outcome(Path(self.stamp.path), "done", run_id, candidates, tuple(notes))

    # The steps of a large cube

    @property
    def _kept(self) -> Path:
        """The folder of the steps that are done."""
        return self.engine.folder.path / UNFINISHED / f"{self.run_id}-{__version__}"

    def _read(self, allowance: Allowance) -> None:
        with self._step("all regions", self._kept / "cube") as (job, draft):
            cube = self.recipe.open(Path(self.stamp.path))
            allowance.require(cube.name, READING_PIXEL_BYTES * math.prod(cube.grid.shape[1:]))
            voxels = cube.read(allowance.jobs, draft, partial(job.progress, "reading"))
            saved = {"columns": self._columns_from_data(cube, voxels, job)} | asdict(self.stamp)
            next(draft.iterdir()).rename(draft / "voxels.f32")
            (draft / "cube.json").write_text(json.dumps(saved))

    def _search(self, region: Region, allowance: Allowance) -> None:
        if region.folder.exists():  # by another command, or by a worker that died before it could say so
            return
        with self._step(region.name, region.folder) as (job, draft):
            work = Workspace(*allowance.plan(job.status.label, *region.memory_bytes(), job.scratch), job.progress)
            voxels = DiskArray(self._kept / "cube" / "voxels.f32", region.grid.shape)
            replace(region, folder=draft).search(voxels, work)

    @contextmanager
    def _step(self, name: str, target: Path) -> Iterator[tuple[Job, Path]]:
        """A job, and a folder that becomes `target` if the block ends well. If another was first, theirs stays."""
        folder = self.engine.folder
        with runs.job(self.engine, "run", f"{self.stamp.path}, {name}") as job, threadpool_limits(1):
            draft = job.scratch / "draft"
            draft.mkdir()
            folder.share(draft)
            yield job, draft
            publish_step(folder, draft, target)


def _notes(cube: Cube, assumptions: Sequence[str], regions: Sequence[Region]) -> list[str]:
    """What was assumed, the galaxies in the cube, and why it can hold no shell if no region can."""
    reasons = [region.counts()["note"] for region in regions]
    return [*assumptions, *galaxy_notes(cube.coverage.grid), *(reasons[:1] if all(reasons) else [])]


def _superseding_notes(path: Path, known: KnownCube | None) -> Iterator[str]:
    if known and known.outdated_runs:
        run_ids = ", ".join(run["run_id"] for run in known.outdated_runs)
        yield f"{path} has changed, so its earlier runs are superseded, and their unjudged shells hidden: {run_ids}."
        if any(not run["cube_checksum"] and run["cube_bytes"] == known.stamp.size_bytes for run in known.outdated_runs):
            yield f"0.1.0 kept no checksum. If only its time changed, `hishells runs --locate {path}` undoes that."
