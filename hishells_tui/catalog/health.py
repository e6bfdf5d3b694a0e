"""Verifying a catalog, and mending what can be made again."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from hishells_tui.catalog import plain, status, store
from hishells_tui.catalog.catalog import Catalog
from hishells_tui.catalog.damage import damaged, parquet_files, torn_lines
from hishells_tui.catalog.folder import GLOBS, SEED, Folder, entries


@dataclass(frozen=True)
class Finding:
    text: str
    is_fault: bool = False  # it needs a person; anything else was mended, or does no harm


def check(catalog: Catalog) -> Iterator[Finding]:
    """Read every file against its checksums. If the catalog can be written to, mend it first."""
    folder = catalog.folder
    if folder.is_writable():
        yield from _mend(folder)
    yield from (Finding(text, is_fault=True) for text in damaged(folder, parquet_files(folder)).values())
    for file, _ in folder.contents().reviews:
        if torn := torn_lines(folder.path / file):
            lines = textwrap.shorten(", ".join(map(str, torn)), 60, placeholder=" ...")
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
