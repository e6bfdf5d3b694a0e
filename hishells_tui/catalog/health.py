"""Verifying a catalog, mending what can be made again, and listing its runs whatever state they are in."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from hishells_tui.catalog import plain, status, store
from hishells_tui.catalog.catalog import Catalog
from hishells_tui.catalog.engine import Damaged, Engine
from hishells_tui.catalog.folder import GLOBS, SEED, Folder, entries
from hishells_tui.catalog.rows import Rows

RUNS = """
    SELECT * EXCLUDE (is_superseded), if(is_superseded, 'superseded', 'current') AS state
    FROM all_runs LEFT JOIN (
        SELECT run_id, count(candidate_id) AS candidates FROM runs LEFT JOIN candidates USING (run_id) GROUP BY run_id
    ) USING (run_id)
    ORDER BY finished_at, run_id
"""


@dataclass(frozen=True)
class Finding:
    text: str
    is_fault: bool = False  # it needs a person; anything else was mended, or does no harm


def list_runs(catalog: Catalog) -> Rows:
    """Every run with its number of candidates and its state: current, superseded or damaged."""
    try:
        return catalog.rows(RUNS)
    except Damaged:
        from hishells_tui.catalog.damage import damaged

        files = [file for file in _parquet_files(catalog.folder) if file.startswith("runs/")]
        broken = frozenset(file.split("/")[1] for file in damaged(catalog.folder, files))
        rows = Engine(replace(catalog.folder, without=broken)).rows(RUNS)
        rows += [dict.fromkeys(rows.columns) | {"run_id": run_id, "state": "damaged"} for run_id in sorted(broken)]
        return rows


def stages(catalog: Catalog, run_id: str) -> Rows:
    """Of any sound run, whatever state the others are in."""
    others = frozenset(catalog.folder.contents().runs) - {run_id}
    query = "SELECT stage, pixel_fraction, blobs FROM stored_stages ORDER BY step"
    return Engine(replace(catalog.folder, without=others)).rows(query)


def check(catalog: Catalog) -> Iterator[Finding]:
    """Read every file against its checksums. If the catalog can be written to, mend it first."""
    from hishells_tui.catalog.damage import damaged, torn_lines

    folder = catalog.folder
    if folder.is_writable():
        yield from _mend(folder)
    yield from (Finding(text, is_fault=True) for text in damaged(folder, _parquet_files(folder)).values())
    for file, _ in folder.contents().reviews:
        if torn := torn_lines(folder.path / file):
            lines = ", ".join(map(str, torn[:10])) + ", ..." * (len(torn) > 10)
            yield Finding(f"{folder.path / file}: passing over line {lines}, which is not whole. The rest count.")
    if not plain.can_be_globbed(folder.path):
        yield Finding(
            f"Plain DuckDB cannot search a path that has a backslash or is not UTF-8, so {plain.NAME} is not kept."
        )
    elif not plain.is_current(folder):
        yield Finding(
            f"{plain.NAME} is out of date. It is renewed when it can be written and has no .wal file beside it."
        )


def _mend(folder: Folder) -> Iterator[Finding]:
    from hishells_tui.catalog.damage import damaged

    for job in status.clear_stale(folder):
        yield Finding(f"Cleared the stale job '{job.kind} {job.label}'. {job.error}")
    seeds = [pattern.replace("*", SEED) for pattern in GLOBS.values() if pattern.endswith(".parquet")]
    for file in damaged(folder, seeds):
        (folder.path / file).unlink(missing_ok=True)
    store.seed(folder)
    if entries(folder.path / "index"):
        folder.discard(folder.path / "index")  # it has no checksums, and the next query makes it again
    views = folder.path / plain.NAME
    if views.exists() and plain.is_damaged(folder):
        views.replace(f"{views}.damaged")
        yield Finding(f"{views} was damaged. It is written anew, and the old one is kept as {plain.NAME}.damaged.")
    plain.refresh(folder)


def _parquet_files(folder: Folder) -> list[str]:
    contents = folder.contents()
    files = [file for table in GLOBS for file in contents.files(table) if file.endswith(".parquet")]
    return files + [f"cutouts/{name}" for name in entries(folder.path / "cutouts")]
