"""catalog.duckdb: the same views and macros for the DuckDB shell and notebooks. hishells itself never reads it."""

import glob
import hashlib
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from hishells_tui.catalog import schema
from hishells_tui.catalog.folder import GLOBS, Folder
from hishells_tui.resources import shipped

NAME = "catalog.duckdb"
STAMP = ".views"  # says what catalog.duckdb was written for, so that nobody need open it to know


def can_be_globbed(path: Path) -> bool:
    """DuckDB splits a pattern at a backslash, and takes only UTF-8."""
    return not re.search(r"[\\\udc80-\udcff]", str(path))


def refresh(folder: Folder) -> None:
    """Write the file anew if the folder has moved or the schema has changed, unless somebody is changing it."""
    target, stamp = folder.path / NAME, folder.path / STAMP
    state = os.fsencode(folder.path) + schema.text().encode() + (shipped("data") / "known_shells.csv").read_bytes()
    wanted = hashlib.sha256(state).hexdigest().encode()
    with suppress(FileNotFoundError):
        if target.exists() and stamp.read_bytes() == wanted:
            return
    if Path(f"{target}.wal").exists() or not can_be_globbed(folder.path):
        return
    import duckdb

    with suppress(OSError, duckdb.Error):  # read-only or full: queries do not need the file, and `check` reports it
        with folder.writing(target) as draft:
            if target.exists():
                shutil.copyfile(target, draft)  # keeps any tables that users made in it
            _write_views(draft, folder.path)
        with folder.writing(stamp) as draft:
            draft.write_bytes(wanted)


def _write_views(database: Path, root: Path) -> None:
    from hishells_tui.catalog import sources

    with sources.connect(threads=1) as db:
        db.execute(f"ATTACH {schema.literal(str(database))} AS plain (STORAGE_VERSION 'v1.0.0', BLOCK_SIZE 262144)")
        db.execute("USE plain; BEGIN")
        for name, statement in schema.statements().items():
            if statement.kind == "TABLE":
                patterns = [f"{glob.escape(str(root))}/{GLOBS[name]}"]
                db.execute(f"CREATE OR REPLACE VIEW {name} AS {sources.select(name, patterns)}")
            else:
                db.execute(statement.sql.replace("CREATE", "CREATE OR REPLACE", 1))
        db.execute("COMMIT; CHECKPOINT plain")
