"""The views over one state of a catalog, and the disposable index that makes them quick."""

import hashlib
import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import duckdb

from hishells_tui.catalog import schema, sources
from hishells_tui.catalog.folder import Contents, Folder, entries
from hishells_tui.catalog.schema import literal

# Views that are slow to compute, and change only with the runs and their assessments. The index keeps them.
INDEXED = ("all_runs", "reliability", "merged_candidates")
# Small views that much else is built on: computed once, in memory.
HELD = ("stored_reviews", "_judged", "_claiming")


class Snapshot:
    """A database in memory, in which each view is made when it is first named."""

    def __init__(self, folder: Folder, root: str, contents: Contents, threads: int, use_index: bool) -> None:
        self.contents = contents
        self.files: dict[str, int] = {}  # that it has named, from the catalog's folder, with when each last changed
        self._folder, self._root, self._use_index = folder, root, use_index
        self._db = sources.connect(threads=threads)
        self._made: set[str] = set()
        self._lock = threading.Lock()

    def cursor(self, names: Iterable[str]) -> duckdb.DuckDBPyConnection:
        with self._lock:
            for name in names:
                self._make(name)
            return self._db.cursor()

    def is_overtaken(self) -> bool:
        """Whether a file that it named has since gone or come."""
        return self.contents != self._folder.contents() or any(
            self._identity(file) != identity for file, identity in list(self.files.items())
        )

    def _make(self, name: str) -> None:
        if name in self._made:
            return
        statement = schema.statements()[name]
        index = self._index_file("merged_candidates" if name == "candidates" else name)
        create = "CREATE TABLE" if name in (*INDEXED, *HELD) else "CREATE VIEW"
        if statement.kind == "TABLE":
            paths = [self._named(file) for file in self.contents.files(name)]
            self._db.execute(f"{create} {name} AS {sources.select(name, paths)}")
        elif index and self._use_index and (path := self._named(index)) and self.files[index]:
            columns = ", ".join(schema.statements()["stored_candidates"].columns) if name == "candidates" else "*"
            source = f"read_parquet({literal(path)}, hive_partitioning = false)"
            self._db.execute(f"CREATE VIEW {name} AS SELECT {columns} FROM {source}")
        else:
            for used in statement.uses:
                self._make(used)
            self._db.execute(statement.sql.replace("CREATE VIEW", create, 1))
            if index and name in INDEXED:
                with suppress(OSError, duckdb.IOException):  # the catalog may be read-only, or its disk full
                    self._save_index(name, index)
        self._made.add(name)

    def _named(self, file: str) -> str:
        self.files[file] = self._identity(file)
        return f"{self._root}/{file}"

    def _identity(self, file: str) -> int:
        try:
            return os.stat(f"{self._root}/{file}").st_ctime_ns  # noqa: PTH116 (quicker)
        except OSError:
            return 0

    def _index_file(self, name: str) -> str | None:
        if name not in INDEXED or not self.contents.runs:
            return None
        state = repr((self.contents.runs, self.contents.assessments, schema.text()))
        return f"index/{name}-{hashlib.sha256(state.encode()).hexdigest()[:16]}.parquet"

    def _save_index(self, name: str, index: str) -> None:
        folder = self._folder.make("index")
        earlier = [file for file in entries(folder) if file.startswith(f"{name}-") and file != Path(index).name]
        with self._folder.writing(self._folder.path / index) as draft:
            target = literal(f"{self._root}/{draft.relative_to(self._folder.path)}")
            self._db.execute(f"COPY {name} TO {target} (FORMAT parquet)")
        self.files.pop(index, None)
        for file in earlier:
            (folder / file).unlink(missing_ok=True)
