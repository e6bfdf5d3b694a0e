"""Keep a catalog's folder in order: prepare it for writing, keep its catalog.duckdb, and find and mend damage.

catalog.duckdb holds the schema's views and macros for the DuckDB shell and notebooks. hishells itself never reads it.
"""

import glob
import hashlib
import os
import re
import shutil
import tempfile
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hishells_tui.catalog import schema
from hishells_tui.catalog.storage import jobs
from hishells_tui.catalog.storage.folder import DUCKDB_FILE, GLOBS, OWN_NAMES, SEED, Folder, entries, parse_entries
from hishells_tui.inputs import shipped

STAMP = ".views"  # says what catalog.duckdb was written for, so that nobody need open it to know
READ_PARQUET = "read_parquet(files, hive_partitioning := false, union_by_name := true)"  # as `schema.select` calls it
COLUMNS_OF_VIEW = "SELECT column_name, data_type FROM duckdb_columns() WHERE database_name = 'views' AND table_name = ?"
ENTRY_START = b'{"review_id"'


def prepare(folder: Folder) -> None:
    """Before a write: make the catalog if there is none. Any number of processes may do so at once."""
    folder.claim()
    if not is_current(folder):
        seed(folder)
        refresh(folder)


def can_be_globbed(path: Path) -> bool:
    """Whether DuckDB can search this path: it splits a pattern at a backslash, and takes only UTF-8."""
    return not re.search(r"[\\\udc80-\udcff]", str(path))


def is_current(folder: Folder) -> bool:
    with suppress(OSError):
        return (folder.path / DUCKDB_FILE).exists() and (folder.path / STAMP).read_bytes() == _stamp(folder)
    return False


def refresh(folder: Folder) -> None:
    """Write the file anew if the folder has moved or the schema has changed, unless somebody is changing it."""
    is_in_use = (folder.path / f"{DUCKDB_FILE}.wal").exists()
    if is_current(folder) or is_in_use or not (folder.is_writable() and can_be_globbed(folder.path)):
        return
    import duckdb

    with suppress(OSError, duckdb.Error):  # queries do not need the file, and `check` reports it
        seed(folder)  # a catalog of 0.1.0 lacks the newer tables
        with folder.writing(DUCKDB_FILE) as draft, _scratch_copy(folder) as copy:  # which keeps users' own tables
            _write_views(copy, folder.path)
            shutil.copyfile(copy, draft)
        with folder.writing(STAMP) as draft:
            draft.write_bytes(_stamp(folder))


def seed(folder: Folder) -> None:
    """Write a file with no rows for each table that lacks one."""
    for table, pattern in GLOBS.items():
        file = pattern.replace("*", SEED)
        if (folder.path / file).exists():
            continue
        folder.make(file.rpartition("/")[0])
        if file.endswith(".parquet"):
            folder.store(file, table, [])
        else:
            with folder.writing(file) as draft:
                draft.touch()


def _is_damaged(folder: Folder) -> bool:
    import duckdb

    try:
        with _scratch_copy(folder) as copy, schema.connect(copy) as db:
            db.execute("FROM duckdb_views()").fetchall()
    except duckdb.Error:
        return True
    return False


@contextmanager
def _scratch_copy(folder: Folder) -> Iterator[str]:
    """Yield a copy to work on: a user may have the file open, and DuckDB cannot write to a path with a `?`."""
    with tempfile.TemporaryDirectory() as scratch:
        with suppress(FileNotFoundError):
            shutil.copyfile(folder.path / DUCKDB_FILE, f"{scratch}/{DUCKDB_FILE}")
        yield f"{scratch}/{DUCKDB_FILE}"


def _stamp(folder: Folder) -> bytes:
    state = os.fsencode(folder.path) + schema.text().encode() + (shipped("data") / "known_shells.csv").read_bytes()
    return hashlib.sha256(state).hexdigest().encode()


def _write_views(database: str, root: Path) -> None:
    """DuckDB checks a new view through all that lies under it, down to every file. Empty stand-ins spare it that.

    They are temporary, so each hides the thing of its name only while the file is written.
    """
    with schema.connect(threads=1) as db:
        db.execute(f"ATTACH {schema.literal(database)} AS views (STORAGE_VERSION 'v1.0.0'); USE views; BEGIN")
        used = {name for statement in schema.statements().values() for name in statement.uses}
        for name, statement in schema.statements().items():
            if statement.kind == "TABLE":
                pattern = GLOBS[name].replace("reviews/", "reviews/**/")  # at any depth, as hishells reads them
                patterns = [f"{glob.escape(str(root))}/{pattern}"]
                db.execute(f"CREATE TEMP TABLE {name} ({schema.declared(name)})")
                db.execute(f"CREATE OR REPLACE TEMP MACRO {READ_PARQUET} AS TABLE FROM temp.{name}")
                db.execute(f"CREATE OR REPLACE VIEW {name} AS {schema.select(name, patterns)}")
            else:
                db.execute(statement.sql.replace("CREATE", "CREATE OR REPLACE", 1))
            if statement.kind == "VIEW" and name in used:
                found = db.execute(COLUMNS_OF_VIEW, [name]).fetchall()
                columns = ", ".join(f"{schema.identifier(column)} {kind}" for column, kind in found)
                db.execute(f"CREATE TEMP TABLE {name} ({columns})")
        db.execute("COMMIT; CHECKPOINT views")


# Damage


@dataclass(frozen=True)
class Finding:
    text: str
    is_fault: bool = False  # it needs a person; anything else was mended, or does no harm


def check(folder: Folder) -> Iterator[Finding]:
    """Read every file against its checksums. If the catalog can be written to, mend it first."""
    if folder.is_writable():
        yield from _repair(folder)
    yield from (Finding(text, is_fault=True) for text in folder.damaged(folder.all_files()).values())
    yield from unread(folder)
    yield from map(Finding, jobs.unfinished_searches(folder))
    if not can_be_globbed(folder.path):
        yield Finding(f"{DUCKDB_FILE} is not kept: DuckDB cannot search a path that has a backslash or is not UTF-8.")
    elif not is_current(folder):
        yield Finding(f"{DUCKDB_FILE} is out of date. It is renewed once it can be written and has no .wal file.")


def unread(folder: Folder) -> Iterator[Finding]:
    """Name what lies in a catalog and is passed over: misplaced copies, and lines of reviews that cannot be read."""
    for name in OWN_NAMES:
        if name != "reviews" and (nested := folder.path / name / name).is_dir():
            yield Finding(f"{nested} is not read. Move its files up into {nested.parent}.", is_fault=True)
    for marker in sorted(folder.path.glob("*/FORMAT")):
        yield Finding(f"{marker.parent} is another catalog. If it is a copy, `hishells merge` brings in what it holds.")
    others = [folder.path / file for file in folder.files_under("reviews") if not file.endswith(".jsonl")]
    known_ids = set()
    for file, _ in folder.review_files():
        torn, spoilt = [], []
        for number, line in enumerate((folder.path / file).read_bytes().split(b"\n"), 1):
            if entry := next(parse_entries([line]), None):
                known_ids.add(entry["review_id"])
            elif _is_cut_off(line):
                torn.append(number)
            elif line.strip():
                spoilt.append(number)
        if torn:
            skipped = f"skipping line {_listed(torn)}, which is incomplete"
            yield Finding(f"{folder.path / file}: {skipped}. The other lines are used.")
        if spoilt:
            remedy = "Restore the file, or mend it: each line is one JSON object, in UTF-8."
            yield Finding(f"{folder.path / file}: line {_listed(spoilt)} cannot be read. {remedy}", is_fault=True)
    for path in others:
        if any(entry["review_id"] not in known_ids for entry in parse_entries(path.read_bytes().split(b"\n"))):
            yield Finding(f"{path} holds reviews that are not read. End its name with .jsonl.", is_fault=True)


def _repair(folder: Folder) -> Iterator[Finding]:
    for job in jobs.clear_stale(folder):
        yield Finding(f"Cleared the stale job '{job.kind} {job.label}'. {job.error}")
    seeds = [pattern.replace("*", SEED) for pattern in GLOBS.values() if pattern.endswith(".parquet")]
    folder.delete(folder.damaged(seeds))
    seed(folder)
    if entries(folder.path / "index"):
        folder.discard(folder.path / "index")  # it has no checksums, and the next query makes it again
    views = folder.path / DUCKDB_FILE
    if views.exists() and _is_damaged(folder):
        views.replace(f"{views}.damaged")
        yield Finding(f"{views} was damaged. It is written again, and the old one is kept as {DUCKDB_FILE}.damaged.")
    refresh(folder)


def _is_cut_off(line: bytes) -> bool:
    """Whether this is the start of an entry whose writer was killed, and so never said that it was recorded."""
    return ENTRY_START.startswith(line[: len(ENTRY_START)]) and line.count(b"{") > line.count(b"}")


def _listed(numbers: list[int]) -> str:
    return textwrap.shorten(", ".join(map(str, numbers)), 60, placeholder=" ...")
