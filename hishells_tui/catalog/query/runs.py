"""Find, list, start and remove runs, and tell which file is a run's cube after it has been moved, copied or touched.

A file with the path, size and time that a run recorded is its cube. Where the path or time differs, a checksum of the
whole file decides. Runs of 0.1.0 have no checksum: their cube is a file of the same name, size and time.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from xxhash import xxh3_128

from hishells_tui.catalog.query.engine import Damaged, Engine
from hishells_tui.catalog.rows import Row, Rows
from hishells_tui.catalog.schema import as_text
from hishells_tui.catalog.storage import cutouts, jobs
from hishells_tui.catalog.storage.folder import token
from hishells_tui.catalog.storage.upkeep import prepare
from hishells_tui.errors import UserError

LEAST_INDEXED_BYTES = 2**20  # of candidates, some 5,000: fewer are merged in less time than DuckDB takes to load
RUNS = """
    SELECT * EXCLUDE (is_superseded, grid_header), if(is_superseded, 'superseded', 'current') AS state
    FROM all_runs LEFT JOIN (
        SELECT run_id, count(candidate_id) AS candidates FROM runs LEFT JOIN candidates USING (run_id) GROUP BY run_id
    ) USING (run_id)
    ORDER BY finished_at, run_id
"""


def has_run(engine: Engine, run_id: str) -> bool:
    return (engine.folder.path / "runs" / run_id).exists() and not engine.rows(
        "SELECT 1 FROM all_runs WHERE run_id = ? AND is_superseded", [run_id]
    )


def find_runs(engine: Engine, text: str) -> Rows:
    """The current run whose id starts so, or those of the cube with this path or file name."""
    found = engine.rows(
        "FROM runs WHERE starts_with(run_id, $1) OR cube_path = $2 OR ends_with(cube_path, '/' || $1) "
        "ORDER BY finished_at",
        [as_text(text), as_text(str(Path(text).resolve()))],
    )
    if not found or not text:
        raise UserError(f"No current run has the id or cube {text!r}. `hishells runs` lists them.")
    if len({run["cube_path"] for run in found}) > 1:
        raise UserError(f"{text!r} could be any of the runs {', '.join(run['run_id'] for run in found)}.")
    return found


def run_ids_of(engine: Engine, text: str) -> list[str]:
    """Do as `find_runs`, but an id needs no query, so that a damaged or superseded run can be named too."""
    by_id = [run_id for run_id in engine.folder.contents().runs if text and run_id.startswith(text)]
    return by_id or [run["run_id"] for run in find_runs(engine, text)]


def list_runs(engine: Engine) -> Rows:
    """List every run with its number of candidates and its state: current, superseded or damaged."""
    try:
        return engine.rows(RUNS)
    except Damaged:
        files = [file for file in engine.folder.all_files() if file.startswith("runs/")]
        broken = frozenset(file.split("/")[1] for file in engine.folder.damaged(files))
        rows = Engine(replace(engine.folder, without=broken)).rows(RUNS)
        rows += [dict.fromkeys(rows.columns) | {"run_id": run_id, "state": "damaged"} for run_id in sorted(broken)]
        return rows


@contextmanager
def job(engine: Engine, kind: str, label: str) -> Iterator[jobs.Job]:
    """Start a job, which others can watch and cancel. Nothing of it shows in any view until it publishes."""
    prepare(engine.folder)
    jobs.clear_failures(engine.folder, kind, label)
    with jobs.Job(engine.folder, kind, label, partial(has_run, engine)).running() as started:
        yield started


def remove_runs(engine: Engine, names: Iterable[str]) -> list[str]:
    """Remove runs, even damaged or superseded ones, and say what was done. Their judged shells and cut-outs stay."""
    found = {name: run_ids_of(engine, name) for name in names}
    for name, run_ids in found.items():
        if len(run_ids) > 1:
            raise UserError(f"{name!r} could be any of the runs {', '.join(run_ids)}. Nothing was removed.")
    superseded = {run["run_id"] for run in list_runs(engine) if run["state"] == "superseded"}
    prepare(engine.folder)
    notes = []
    for run_id in dict.fromkeys(run_ids[0] for run_ids in found.values()):
        cutouts.keep_of_run(engine.folder, run_id)
        engine.folder.remove_run(run_id)
        notes.append(f"Removed run {run_id}.")
    notes.append("Cut-outs are kept for shells that were judged on a copy. `hishells check --prune` deletes the rest.")
    refresh_index(engine)
    for run in list_runs(engine) if superseded else ():
        if run["run_id"] in superseded and run["state"] == "current":
            notes.append(
                f"Run {run['run_id']} is current again, though it searched an earlier version of {run['cube_path']}. "
                "Remove it too, or search the cube again."
            )
    return notes


def refresh_index(engine: Engine) -> None:
    """Rebuild the index after runs, assessments or removals, so that the next query need not wait for it."""
    with suppress(UserError, OSError):  # the next query names any damage
        files = engine.folder.contents().files["stored_candidates"]
        if sum((engine.folder.path / file).stat().st_size for file in files) > LEAST_INDEXED_BYTES:
            engine.rows("FROM merged_candidates LIMIT 0")


# Which file is a run's cube


@dataclass(frozen=True)
class Stamp:
    """A file as it was at one time."""

    path: str
    size_bytes: int
    mtime_ns: int

    @classmethod
    def of_file(cls, path: Path) -> "Stamp":
        status = path.stat()
        return cls(str(path.resolve()), status.st_size, status.st_mtime_ns)

    @classmethod
    def of_run(cls, run: Row) -> "Stamp":
        return cls(run["cube_path"], run["cube_bytes"], run["cube_mtime_ns"])

    def is_current(self) -> bool:
        """Whether the file is still so."""
        try:
            return Stamp.of_file(Path(self.path)) == self
        except OSError:
            return False

    def columns(self) -> Row:
        """Return it as the columns of `runs` hold it."""
        return {"cube_path": as_text(self.path), "cube_bytes": self.size_bytes, "cube_mtime_ns": self.mtime_ns}


@dataclass(frozen=True)
class KnownCube:
    """What a catalog knows of one file."""

    stamp: Stamp
    checksum: str | None = None
    runs: list[Row] = field(default_factory=list)  # of this same cube, under any path
    outdated_runs: list[Row] = field(default_factory=list)  # current runs of other contents at this path


@cache
def checksum(stamp: Stamp) -> str:
    with Path(stamp.path).open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()


def recognise(engine: Engine, paths: Iterable[Path], trust_names: bool = False) -> dict[Path, KnownCube]:
    """Find the runs of each file, and record where the cubes now are of those that have moved or been touched.

    A file that cannot be read is left out. With `trust_names`, a run that has no checksum takes any file of its cube's
    name and size.
    """
    runs: list[Row] = []
    if engine.folder.contents().runs:
        with suppress(UserError):  # a damaged run must not stop others from being made
            runs = engine.rows("SELECT * EXCLUDE (grid_header, notes) FROM all_runs")
    known, moves, by_cube = {}, {}, _RunsByCube(runs)
    for path in paths:
        with suppress(OSError):
            cube = known[path] = by_cube.compare(Stamp.of_file(path), trust_names)
            for run in cube.runs:
                if not _has_stamp(run, cube.stamp) and not Stamp.of_run(run).is_current():
                    moves[run["run_id"]] = run | {"moved_path": cube.stamp.path, "moved_mtime_ns": cube.stamp.mtime_ns}
    if moves and engine.folder.is_writable():
        prepare(engine.folder)
        number = 1 + len(engine.folder.parquet_files("moves"))
        rows = [move | {"move": number} for move in moves.values()]
        engine.folder.store(f"moves/{number}-{token()}.parquet", "stored_cube_moves", rows)
    return known


def located(engine: Engine, run: Row) -> Row:
    """Return a row of `runs` with its cube's present path and time, if the cube can be found; else as it is.

    It is looked for where it was, and then at the end of its old path from each folder around the catalog.
    """
    if Stamp.of_run(run).is_current():
        return run
    for path in _places(engine, Path(run["cube_path"])):
        with suppress(OSError):
            if path.stat().st_size != run["cube_bytes"]:
                continue
            cube = recognise(engine, [path]).get(path)
            if cube and any(other["run_id"] == run["run_id"] for other in cube.runs):
                return run | cube.stamp.columns()
    return run


def locate_cubes(engine: Engine, places: Iterable[Path]) -> tuple[list[Row], list[Row]]:
    """Look for cubes that have moved, at these files and in these folders. Return the runs found, and those not."""

    def all_runs() -> Rows:
        return engine.rows("FROM all_runs ORDER BY cube_path, run_id")

    prepare(engine.folder)
    sizes = {run["run_id"]: run["cube_bytes"] for run in all_runs() if not Stamp.of_run(run).is_current()}
    files = [file for place in places for file in (sorted(place.rglob("*")) if place.is_dir() else [place])]
    recognise(engine, [f for f in files if f.is_file() and f.stat().st_size in sizes.values()], trust_names=True)
    sought = [run for run in all_runs() if run["run_id"] in sizes]
    found = [run for run in sought if Stamp.of_run(run).is_current()]
    return found, [run for run in sought if run not in found]


def searched_stamps(engine: Engine) -> dict[str, Stamp]:
    """Return each run's cube as it was when it was searched, by run_id."""
    rows = engine.rows("SELECT run_id, cube_path, cube_bytes, cube_mtime_ns FROM stored_runs")
    return {row["run_id"]: Stamp.of_run(row) for row in rows}


class _RunsByCube:
    """A catalog's runs, arranged so that the work for one file does not grow with a survey of cubes of its size."""

    def __init__(self, runs: list[Row]) -> None:
        # A run without a checksum shares that of any other run of the same file.
        self._checksums = {Stamp.of_run(run): run["cube_checksum"] for run in runs if run["cube_checksum"]}
        self._sizes_with_checksum = {stamp.size_bytes for stamp in self._checksums}
        self._by_path: defaultdict[str, list[Row]] = defaultdict(list)
        # By the cube's checksum; or, if none is known, by its name and size.
        self._by_cube: defaultdict[object, list[Row]] = defaultdict(list)
        for run in runs:
            name_and_size = Path(run["cube_path"]).name, run["cube_bytes"]
            self._by_path[run["cube_path"]].append(run)
            self._by_cube[self._checksums.get(Stamp.of_run(run), name_and_size)].append(run)

    def compare(self, stamp: Stamp, trust_names: bool) -> KnownCube:
        """Read the file only if its own stamp is new, and the catalog has a checksum for a cube of its size."""
        path = as_text(stamp.path)
        here, digest = self._by_path[path], self._checksums.get(replace(stamp, path=path))
        if stamp.size_bytes in self._sizes_with_checksum and not any(_has_stamp(run, stamp) for run in here):
            digest = checksum(stamp)
        namesakes = self._by_cube[Path(path).name, stamp.size_bytes]
        trusted = [run for run in namesakes if trust_names or run["cube_mtime_ns"] == stamp.mtime_ns]
        same = self._by_cube[digest] + trusted
        return KnownCube(stamp, digest, same, [run for run in here if not run["is_superseded"] and run not in same])


def _has_stamp(run: Row, stamp: Stamp) -> bool:
    return stamp.columns().items() <= run.items()


def _places(engine: Engine, old_path: Path) -> Iterator[Path]:
    yield old_path
    for folder in (engine.folder.path, *engine.folder.path.parents, Path.cwd()):
        for start in range(1, len(old_path.parts)):
            yield folder.joinpath(*old_path.parts[start:])
