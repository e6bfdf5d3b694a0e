"""DuckDB over a catalog's files. Each query sees the catalog as it was at one moment.

Blind review is applied here, so that all who read rows get it. A blind engine reads no probes, and of a shell that its
reviewer has not judged, no entry of anybody else. A row then has a verdict only once that reviewer has given one, and
the rows that have none lose HIDDEN_COLUMNS.
"""

import gc
import hashlib
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar

from hishells_tui.catalog import images, schema
from hishells_tui.catalog.rows import Result, Row, Rows, fetch_rows
from hishells_tui.catalog.storage.folder import Contents, Folder
from hishells_tui.errors import UserError

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection

T = TypeVar("T")
Parameters = Sequence[Any] | Mapping[str, Any] | None

DEFAULT_THREADS = 4  # more gains little, and the machine is shared
BATCH_ROWS = 10_000
LISTS_ALL_VIEWS = {"show", "information_schema", "duckdb_views", "duckdb_columns", "duckdb_functions"}
HIDDEN_COLUMNS = ("score", "rank", "expected_false", "significance", "p_value")
CANCELLED = "The query was cancelled."
ONLY_SELECT = "Only a SELECT can be run here. To save its rows, add --format csv and redirect the output."

# Views that are slow to compute, and change only with the runs and their assessments. The index keeps them.
INDEXED = ("all_runs", "reliability", "merged_candidates")
INDEXED_FROM = ("stored_runs", "stored_reliability", "stored_cube_moves", "stored_distances", "stored_measurements")
# Small views that much else is built on: computed once, in memory.
HELD = (
    *("_entries", "_said", "_judged", "run_distances", "_judged_shells", "_objects"),
    "stored_counterparts",  # which also takes the rows that are measured meanwhile
)
# For blind review. An entry that is hidden says nothing, but still keeps its shell in the catalog.
HIDE_ENTRIES = """
    CREATE OR REPLACE TABLE stored_reviews AS
    WITH judged AS (
        SELECT shell.candidate_id FROM stored_reviews
        ANTI JOIN (SELECT retracts AS review_id FROM stored_reviews) USING (review_id)
        WHERE lower(reviewer) = lower($1) AND verdict IS NOT NULL
    ),
    marked AS (
        SELECT *, (lower(reviewer) = lower($1) OR shell.candidate_id IN (FROM judged)) IS TRUE AS is_seen
        FROM stored_reviews
    )
    SELECT * EXCLUDE (is_seen) FROM marked WHERE is_seen
    UNION ALL BY NAME
    SELECT review_id, reviewer, reviewed_at, sequence, shell, retracts FROM marked WHERE NOT is_seen
"""


class Damaged(UserError):
    """Some of a catalog's files cannot be read. Its message names each, with the remedy."""


@dataclass
class _Query:
    """A query that a thread is running. It has no cursor while its views are being made."""

    cursor: "DuckDBPyConnection | None" = None
    is_cancelled: bool = False

    def check_cancelled(self) -> None:
        if self.is_cancelled:
            raise UserError(CANCELLED)


class Engine:
    """Runs queries on the catalog as it is now. Threads may share one. DuckDB loads at the first query."""

    def __init__(self, folder: Folder, threads: int | None = None, blind_for: str | None = None) -> None:
        self.folder, self.threads, self.blind_for = folder, threads, blind_for
        self._snapshot: Snapshot | None = None
        self._running: dict[int, _Query] = {}
        self._lock = threading.Lock()
        self._is_pinned = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.folder, self.threads, self.blind_for)

    def pinned(self) -> "Engine":
        """Return an engine that keeps to the catalog as it is now, for as long as the files that it reads are there."""
        self._current(use_index=True)
        pinned = object.__new__(Engine)
        vars(pinned).update(vars(self), _lock=threading.Lock(), _is_pinned=True)
        return pinned

    def rows(self, query: str, parameters: Parameters = None, limit: int | None = None, offset: int = 0) -> Rows:
        """Run a SELECT, and return plain Python values."""
        require_counts(limit=limit, offset=offset)

        def fetch(result: Result) -> Rows:
            for skipped in range(0, offset, BATCH_ROWS):
                result.fetchmany(min(BATCH_ROWS, offset - skipped))
            return fetch_rows(result, limit)

        return self._run(query, parameters, fetch)

    def stream(self, query: str, parameters: Parameters, consume: Callable[[list[str], Iterator[Row]], T]) -> T:
        """Hand over the columns and the rows, few at a time. If the catalog changes meanwhile, it starts again."""

        def fetch(result: Result) -> T:
            batches = iter(lambda: fetch_rows(result, BATCH_ROWS), [])
            return consume(fetch_rows(result, 0).columns, chain.from_iterable(batches))

        return self._run(query, parameters, fetch)

    def arrow(self, query: str, parameters: Parameters = None) -> "pa.Table":
        """Run a SELECT, and return an Arrow table."""
        return self._run(query, parameters, lambda relation: relation.to_arrow_table(), as_relation=True)

    def prepare(self, names: Sequence[str]) -> None:
        """Make these views and macros now, so that a later query need not wait for them."""
        self.rows(f"SELECT {schema.literal(' '.join(names))}")

    def release_memory(self) -> None:
        """Let go of the database. The next query opens another."""
        self._snapshot = None
        gc.collect()

    def interrupt(self, thread_id: int) -> None:
        """Cancel a thread's query. DuckDB misses this just as a query begins, so repeat it until the query ends."""
        import duckdb

        if running := self._running.get(thread_id):
            running.is_cancelled = True
            if cursor := running.cursor:
                with suppress(duckdb.ConnectionException):  # it has just finished
                    cursor.interrupt()

    def _run(self, query: str, parameters: Parameters, fetch: Callable[[Result], T], as_relation: bool = False) -> T:
        """Run a query with the views that it names, and fetch its result. If files went meanwhile, start again."""
        import duckdb

        if not isinstance(query, str):
            raise UserError(f"A query is the text of one SELECT, not {query!r}.")
        words = set(re.findall(r"\w+", query.lower()))
        names = [name for name in schema.statements() if name in words or words & LISTS_ALL_VIEWS]
        thread, use_index = threading.get_ident(), True
        reads_counterparts = "counterparts" in words and not query.lstrip().lower().startswith("describe")

        running = _Query()
        while True:
            self._running[thread] = running
            snapshot = self._current(use_index)
            try:
                if reads_counterparts and snapshot.contents.files["stored_images"]:
                    snapshot.measure_counterparts(running.check_cancelled)
                with snapshot.cursor(names) as cursor:
                    _require_select(cursor, query)
                    running.cursor = cursor
                    running.check_cancelled()  # while its views were being made
                    if self.blind_for or as_relation:
                        return fetch(self._visible(cursor.sql(query, params=parameters)))
                    return fetch(cursor.execute(query, parameters))  # a relation would be planned twice
            except duckdb.InterruptException:
                raise UserError(CANCELLED) from None
            except duckdb.TransactionException:  # it tried to change a table
                raise UserError(ONLY_SELECT) from None
            except RuntimeError as error:
                if "interrupted" in str(error):  # how DuckDB reports Ctrl-C
                    raise KeyboardInterrupt from None
                raise
            except (duckdb.ParserException, duckdb.CatalogException, duckdb.BinderException, duckdb.DataError) as error:
                views = ", ".join(statement.name for statement in schema.public("VIEW"))
                missing = re.match(r".*Table with name .* does not exist!", str(error))
                raise UserError(f"{missing[0]} The views are {views}." if missing else str(error)) from None
            except (duckdb.Error, OSError) as error:
                self._snapshot = None
                if snapshot.is_overtaken():
                    continue
                faults = self.folder.damaged(list(snapshot.files))
                if not (use_index and faults):
                    raise Damaged("\n".join(faults.values())) if faults else UserError(str(error)) from error
                use_index = False  # the damage may be the index's, which is then written anew
            finally:
                self._running.pop(thread, None)

    def _visible(self, rows: Result) -> Result:
        """Return a relation without the values that blind review hides."""
        verdict = "verdict" if "verdict" in rows.columns else "NULL"
        kept = [f"if({verdict} IS NULL, NULL, {name}) AS {name}" for name in HIDDEN_COLUMNS if name in rows.columns]
        return rows.select(f"* REPLACE ({', '.join(kept)})") if kept and self.blind_for else rows

    def _current(self, use_index: bool) -> "Snapshot":
        with self._lock:
            if self._is_pinned and self._snapshot and use_index:
                return self._snapshot
            contents, snapshot = self.folder.contents(), self._snapshot
            if not (snapshot and use_index and contents == snapshot.contents):
                snapshot = self._snapshot = Snapshot(self, contents, use_index)
            return snapshot


class Snapshot:
    """The catalog as it was at one moment: a database in memory, in which each view is made when it is first named."""

    def __init__(self, engine: Engine, contents: Contents, use_index: bool) -> None:
        self.contents, self._use_index = contents, use_index
        self.files: dict[str, int] = {}  # the Parquet files that it has named, with when each last changed
        self._folder, self._blind_for = engine.folder, engine.blind_for
        threads = engine.threads or min(DEFAULT_THREADS, os.cpu_count() or 1)
        self._idle = schema.connect(threads=threads)  # it only gives out cursors, so it is never busy
        self._db = self._idle.cursor()  # makes the views, with the lock held
        self._db.execute("SET lock_configuration = true")  # else a query could turn on a log, which writes a file
        self._made: set[str] = set()
        self._lock, self._measuring = threading.Lock(), threading.Lock()

    def cursor(self, names: Sequence[str]) -> "DuckDBPyConnection":
        """Return a cursor that can read these tables, views and macros, and change nothing."""
        if not self._made.issuperset(names):  # else it waits for no other query
            with self._lock:
                for name in names:
                    self._make(name)
        return self._idle.cursor().execute("BEGIN TRANSACTION READ ONLY")

    def measure_counterparts(self, check_cancelled: Callable[[], None]) -> None:
        """Measure the shells that `counterparts` lacks. Queries of other views go on meanwhile."""
        with self._measuring, self.cursor(["images", "_unmeasured"]) as cursor:
            cursor.execute("COMMIT")  # this cursor writes
            files = fetch_rows(cursor.execute("FROM images"))
            changed = [file["edition"] for file in files if images.state_of(file) == images.CHANGED]
            cursor.execute("DELETE FROM stored_counterparts WHERE NOT is_final OR edition IN ?::BIGINT[]", [changed])
            missing = fetch_rows(cursor.execute("FROM _unmeasured"))
            for image in images.grouped(files):
                geometries = [row for row in missing if row["edition"] == image.edition]
                for batch in images.measured_batches(self._folder, image, geometries, check_cancelled):
                    cursor.from_arrow(batch).insert_into("stored_counterparts")

    def is_overtaken(self) -> bool:
        """Whether a file that it named has since gone or come."""
        return self.contents != self._folder.contents() or any(
            self._identity(file) != identity for file, identity in list(self.files.items())
        )

    def _make(self, name: str) -> None:
        """Make a table, view or macro of the schema, and all that it needs."""
        import duckdb

        if name in self._made:
            return
        statement = schema.statements()[name]
        index = self._index_file("merged_candidates" if name == "candidates" else name)
        if name == "stored_reviews":
            self._db.execute(f"CREATE TABLE {name} AS {schema.entries_in_text()}", [self._review_lines()])
            if self._blind_for:
                self._db.execute(HIDE_ENTRIES, [self._blind_for])
        elif statement.kind == "TABLE":
            rows = schema.select(name, [self._named(file) for file in self._files_of(name)])
            self._db.execute(f"{_create(name, name in HELD)} AS {rows}")
        elif index and self._use_index and (path := self._named(index)) and self.files[index]:
            # The candidates are a part of the merged ones.
            columns = ", ".join(schema.statements()["stored_candidates"].columns) if name == "candidates" else "*"
            rows = f"SELECT {columns} FROM read_parquet({schema.literal(path)}, hive_partitioning = false)"
            self._db.execute(f"{_create(name, is_held=False)} AS {rows}")
        else:
            for used in statement.uses:
                self._make(used)
            self._db.execute(statement.sql.replace(f"CREATE VIEW {name}", _create(name, name in INDEXED + HELD), 1))
            if index and name in INDEXED:
                with suppress(OSError, duckdb.IOException):  # the catalog may be read-only, or its disk full
                    self._save_index(name, index)
        self._made.add(name)

    def _files_of(self, table: str) -> Sequence[str]:
        if table == "stored_counterparts":
            return self._folder.parquet_files("counterparts")
        return [] if self._blind_for and table == "stored_probes" else self.contents.files[table]

    def _review_lines(self) -> str:
        """Bytes that are not UTF-8 become an escape that JSON lacks, so their line is passed over like a torn one."""
        return self._folder.read_reviews(self.contents.reviews).decode(errors="backslashreplace")

    def _named(self, file: str) -> str:
        self.files[file] = self._identity(file)
        return self._folder.for_duckdb(file)

    def _identity(self, file: str) -> int:
        try:
            return os.stat(f"{self._folder.path}/{file}").st_ctime_ns  # noqa: PTH116 (quicker)
        except OSError:
            return 0

    def _index_file(self, name: str) -> str | None:
        if name not in INDEXED or not self.contents.runs:
            return None
        state = repr(([self.contents.files[table] for table in INDEXED_FROM], schema.text()))
        return f"index/{name}-{hashlib.sha256(state.encode()).hexdigest()[:16]}.parquet"

    def _save_index(self, name: str, index: str) -> None:
        earlier = [file for file in self._folder.parquet_files("index") if file.startswith(f"index/{name}-")]
        with self._folder.writing(index) as draft:
            target = schema.literal(self._folder.for_duckdb(f"jobs/{draft.name}"))
            self._db.execute(f"COPY {name} TO {target} (FORMAT parquet)")
        self.files.pop(index, None)
        self._folder.delete(file for file in earlier if file != index)


def _create(name: str, is_held: bool) -> str:
    """A view is checked when it is queried, and not also each time that another is built on it."""
    return f"CREATE TABLE {name}" if is_held else f"CREATE VIEW {name} WITH (DEFER_BINDING)"


def _require_select(cursor: "DuckDBPyConnection", query: str) -> None:
    """Refuse all but one SELECT, by DuckDB's own parser. Its settings keep that from changing a table or logging."""
    import duckdb

    if re.search("[\udc80-\udcff]", query):
        raise UserError("The query is not UTF-8 text. Check the terminal's encoding.")
    statements = cursor.extract_statements(query)
    if len(statements) != 1:
        raise UserError(f"Give one SELECT, not {len(statements)} statements.")
    kind = statements[0].type.name
    try:
        if kind == "MULTI":  # as a PIVOT is; then it is a query if it can stand inside one
            cursor.extract_statements(f"FROM ({query.rstrip().rstrip(';')}\n)")
        # A COPY may stand in the WITH of a SELECT, and the one setting that stops it also stops users from reading
        # their own files. Respelt, the word is as good a name or text as before, but no longer starts a statement.
        if (respelt := re.sub(r"(?i)\bcopy\b", "copy_", query)) != query:
            cursor.extract_statements(respelt)
    except duckdb.ParserException:
        raise UserError(ONLY_SELECT) from None
    if kind not in ("SELECT", "MULTI"):
        raise UserError(ONLY_SELECT)


def require_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and not (isinstance(count, Integral) and count >= 0):
            raise UserError(f"{name} must be a whole number, zero or more, not {count!r}.")
