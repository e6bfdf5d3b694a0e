"""Read and keep cut-outs. They lie beside their run or probe, or in cutouts/ if that has gone or there was none.

A removed run leaves all of its cut-outs, since a shell may have been judged on a copy that has yet to be merged.
DuckDB reads them, and not Arrow, so that `show` and the app start sooner.
"""

import shutil
from collections.abc import Collection
from functools import cache
from typing import TYPE_CHECKING

from hishells_tui.catalog import schema
from hishells_tui.catalog.rows import Row, fetch_rows
from hishells_tui.catalog.storage.folder import Folder, entries, token
from hishells_tui.errors import UserError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from hishells_tui.measure.cutout import Cutout

REMOVED = "-removed.parquet"  # after a run_id: what that run left in cutouts/, which also shows that it was removed


def versions(folder: Folder, candidate_id: str) -> list["Cutout"]:
    """Read a candidate's own cut-out, and those of each geometry that a reviewer has given it."""
    import duckdb

    from hishells_tui.measure.cutout import Cutout

    prefix, path = candidate_id.partition("-")[0], folder.path
    files = [f"runs/{name}/cutouts.parquet" for name in entries(path / "runs") if name.startswith(prefix)]
    files += [f"probes/{prefix}/cutouts.parquet"] if prefix in entries(path / "probes") else []
    for name in entries(path / "cutouts"):
        is_of_run = name.startswith(prefix) and not name.startswith(f"{prefix}-")
        if is_of_run or name.startswith(f"{candidate_id}-"):
            files.append(f"cutouts/{name}")
    try:
        return [Cutout.unpack(row) for file in files for row in read(folder, file, [candidate_id])]
    except duckdb.Error as error:
        if not all((path / file).parent.exists() for file in files):  # its run was removed just now
            return versions(folder, candidate_id)
        raise UserError("\n".join(folder.damaged(files).values()) or str(error)) from error


def read(folder: Folder, file: str, candidate_ids: Collection[str]) -> list[Row]:
    """Read the rows of a file of cut-outs, for these candidates alone."""
    source = f"read_parquet({schema.literal(folder.for_duckdb(file))}, hive_partitioning = false)"
    with _database().cursor() as cursor:
        cursor.execute(f"FROM {source} WHERE candidate_id IN (SELECT unnest(?::VARCHAR[]))", [list(candidate_ids)])
        return fetch_rows(cursor)


@cache
def _database() -> "DuckDBPyConnection":
    return schema.connect(threads=1).execute("SET GLOBAL parquet_metadata_cache = true")


def keep(folder: Folder, prefix: str, rows: list[Row]) -> None:
    """Store cut-outs under cutouts/, in a file whose name starts with their candidate's or their run's id."""
    folder.store(f"cutouts/{prefix}-{token()}.parquet", "cutouts", rows)


def keep_of_run(folder: Folder, run_id: str) -> None:
    """Keep the cut-outs of a run that is about to be removed. A damaged file must not stand in the way of that."""
    file, kept = f"runs/{run_id}/cutouts.parquet", f"cutouts/{run_id}{REMOVED}"
    if not folder.damaged([file]):
        with folder.writing(kept) as draft:
            try:
                draft.hardlink_to(folder.path / file)  # needs no room, which a removal is often meant to make
            except OSError:  # another user's file, or a file system without links
                shutil.copyfile(folder.path / file, draft)
    elif not (folder.path / kept).exists():
        folder.store(kept, "cutouts", [])


def prune(folder: Folder, judged_ids: Collection[str]) -> int:
    """Delete the cut-outs of removed runs, but for those of these candidates. Return the bytes that this frees."""
    files = [file for file in folder.parquet_files("cutouts") if file.endswith(REMOVED)]
    size_before = sum((folder.path / file).stat().st_size for file in files)
    for file in files:
        folder.store(file, "cutouts", read(folder, file, judged_ids))
    return size_before - sum((folder.path / file).stat().st_size for file in files)
