"""What can be asked of a catalog: SQL, shells, reviews, probes and runs. Only `table` loads astropy."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from hishells_tui.catalog import probes, review_log, schema
from hishells_tui.catalog.query import runs, shells
from hishells_tui.catalog.query.engine import Engine, Parameters
from hishells_tui.catalog.query.filter import Filter, ShellFilter, as_name, reviewer_name
from hishells_tui.catalog.rows import Row, Rows, ShellLike, to_astropy
from hishells_tui.catalog.storage import upkeep
from hishells_tui.catalog.storage.folder import Contents, Folder
from hishells_tui.errors import UserError
from hishells_tui.inputs import ACCEPTING_VERDICTS, BUILT_IN_LIST, DETECTION_P, PathLike, as_list

if TYPE_CHECKING:
    import pyarrow as pa
    from astropy.table import Table

    from hishells_tui.measure.cutout import Cutout

MOST_NEIGHBOURS = 100
AGREEMENT = f"""
    WITH classes AS (
        SELECT *, if(verdict IN {ACCEPTING_VERDICTS}, 'accepted', verdict) AS class FROM opinions
        WHERE verdict <> 'disputed'
    ),
    pairs AS (
        SELECT one.reviewer, other.reviewer AS other_reviewer, count(*) AS shells,
            avg((one.class = other.class)::INTEGER) AS agreement,
            histogram(one.class) AS firsts, histogram(other.class) AS seconds,
            coalesce(list_sum([firsts[c] * seconds[c] FOR c IN map_keys(firsts)]), 0) / shells ** 2 AS by_chance
        FROM classes one JOIN classes other USING (candidate_id) WHERE one.reviewer < other.reviewer GROUP BY 1, 2
    )
    SELECT reviewer, other_reviewer, shells, agreement, (agreement - by_chance) / nullif(1 - by_chance, 0) AS kappa
    FROM pairs ORDER BY ALL
"""


class Queries:
    """The methods of `Catalog` that only read."""

    def __init__(self, folder: PathLike, threads: int | None = None) -> None:
        self.path = catalog_path(folder)
        self.folder = Folder(self.path)
        self.engine = Engine(self.folder, threads)
        self._log = review_log.ReviewLog(self.folder)
        if self.folder.exists():
            upkeep.refresh(self.folder)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,), {"engine": self.engine}

    def require(self) -> Self:
        """Return this catalog, if it exists: a mistyped path should not read as an empty sky."""
        if not self.folder.exists():
            raise UserError(
                f"There is no catalog at {self.path}. `hishells run CUBE` makes one, and --catalog names another."
            )
        return self

    def pinned(self) -> Self:
        """Return this catalog with its queries kept to what it holds now. They then never wait for later verdicts."""
        return self._with(self.engine.pinned())

    def blinded(self) -> Self:
        """Return this catalog for blind review: it hides a shell's score and what others said, until you judge it."""
        return self._with(Engine(self.folder, self.engine.threads, blind_for=reviewer_name()))

    @property
    def is_blind(self) -> bool:
        """Whether this catalog came from `blinded`."""
        return bool(self.engine.blind_for)

    def _with(self, engine: Engine) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), engine=engine)
        return other

    def contents(self) -> Contents:
        """List the catalog's files. It needs no query, so it is a quick way to tell whether anything has changed."""
        return self.folder.contents()

    # SQL

    def sql(self, query: str, parameters: Parameters = None) -> "pa.Table":
        """Run a query.

        Parameters
        ----------
        query : str
            One SELECT, in DuckDB's SQL.
        parameters : sequence or mapping, optional
            The values of its ``?`` or ``$name`` placeholders.

        Returns
        -------
        pyarrow.Table
        """
        return self.engine.arrow(query, parameters)

    def rows(self, query: str, parameters: Parameters = None, limit: int | None = None, offset: int = 0) -> Rows:
        """Run a query, and return plain Python values.

        Parameters
        ----------
        query : str
            One SELECT, in DuckDB's SQL.
        parameters : sequence or mapping, optional
            The values of its ``?`` or ``$name`` placeholders.
        limit, offset : int, optional
            The most rows to return, and how many to skip first.

        Returns
        -------
        list of dict
        """
        return self.engine.rows(query, parameters, limit, offset)

    def table(self, query: str, parameters: Parameters = None) -> "Table":
        """Run a query, and return a table with units.

        Parameters
        ----------
        query : str
            One SELECT, in DuckDB's SQL.
        parameters : sequence or mapping, optional
            The values of its ``?`` or ``$name`` placeholders.

        Returns
        -------
        astropy.table.Table
            NULL is masked. Columns that keep a name from the schema get its unit and description.
        """
        return to_astropy(self.sql(query, parameters))

    def interrupt(self, thread_id: int) -> None:
        """Cancel the query that a thread is running. It raises a UserError there."""
        self.engine.interrupt(thread_id)

    def columns(self, view: str) -> list[schema.Column]:
        """The name, type, unit and description of each column of a view."""
        return [schema.describe(view, row["column_name"], row["column_type"]) for row in self.rows(f"DESCRIBE {view}")]

    # Shells

    def shells(self, where: Filter = "", limit: int | None = None, columns: Sequence[str] = ()) -> "pa.Table":
        """Select shells.

        Parameters
        ----------
        where : str or ShellFilter, optional
            The filter, such as ``"l=130:140 score=0.8 sort=-radius"``. By default every shell, best first.
        limit : int, optional
            The most rows to return.
        columns : sequence of str, optional
            Columns of `shells`. By default all.

        Returns
        -------
        pyarrow.Table
        """
        return self.sql(*self.shells_query(where, limit, columns))

    def page(self, where: Filter = "", limit: int | None = None, offset: int = 0, columns: Sequence[str] = ()) -> Rows:
        """Select shells, as plain Python values.

        Parameters
        ----------
        where : str or ShellFilter, optional
            The filter, such as ``"l=130:140 score=0.8 sort=-radius"``. By default every shell, best first.
        limit : int, optional
            The most rows to return.
        offset : int, optional
            How many to skip first.
        columns : sequence of str, optional
            Columns of `shells`. By default all; a few come quicker.

        Returns
        -------
        list of dict
        """
        return shells.page(self.engine, where, limit, offset, columns)

    def shells_query(self, where: Filter, limit: int | None, columns: Sequence[str]) -> tuple[str, list[Any]]:
        """Return the SELECT that `shells` runs, and its parameters."""
        return shells.shells_query(self.engine, where, limit, 0, columns)

    def count(self, where: Filter = "") -> tuple[int, int]:
        """Return how many shells the filter keeps, and how many of them have no verdict yet."""
        return shells.count(self.engine, where)

    def find(self, name: ShellLike, physics: bool = True) -> Row:
        """Look up one shell. A candidate that was merged into another gives the shell that stands for both.

        Parameters
        ----------
        name : str or row
            A name, a candidate_id, or a row of any table that has either.
        physics : bool, optional
            Without its size, masses, age and energies, the row comes in a quarter of the time.

        Returns
        -------
        dict
            Its row of `shells`, as it is now.
        """
        return shells.find(self.engine, name, physics)

    def cutout(self, candidate_id: ShellLike) -> "Cutout | None":
        """Read the small cube that was kept around a shell, as it now is.

        Parameters
        ----------
        candidate_id : str or row
            A name, a candidate_id, or a row of any table that has either.

        Returns
        -------
        Cutout or None
            Its ``brightness_k`` is an array of channel, row and column. None if no cut-out was kept.
        """
        return shells.cutout(self.engine, candidate_id)

    def history(self, shell: ShellLike) -> Rows:
        """List what reviewers have said of a shell and not undone.

        Parameters
        ----------
        shell : str or row
            A name, a candidate_id, or a row of any table that has either.

        Returns
        -------
        list of dict
            Rows of `review_log`, oldest first.
        """
        query = """
            SELECT * EXCLUDE (author, is_anchor, place, shell_id) FROM _entries
            WHERE NOT is_anchor AND shell_id IN (SELECT shell_id FROM _entries WHERE candidate_id = ?) ORDER BY place
        """
        return self.rows(query, [shells.whole_row(self.engine, shell)["candidate_id"]])

    def matches(self, shell: ShellLike) -> Rows:
        """List the objects of the reference lists that lie inside a shell.

        Parameters
        ----------
        shell : str or row
            A name, a candidate_id, or a row of any table that has either.

        Returns
        -------
        list of dict
            Rows of `matches`, the least likely by chance first.
        """
        return shells.matches_at(self.engine, shells.whole_row(self.engine, shell))

    def shell_ids(self, where: ShellFilter) -> list[str]:
        """List the candidate_id of each filtered shell, in order."""
        selection, parameters = shells.selection(self.engine, where, physics=False)
        query = f"SELECT list(candidate_id {where.order(self.is_blind)}) AS ids {selection}"
        return self.rows(query, parameters)[0]["ids"] or []

    def shells_by_id(self, candidate_ids: Sequence[str]) -> dict[str, Row]:
        """Fetch the whole rows of these shells. One that has left the catalog is left out."""
        query = f"FROM all_shells WHERE candidate_id IN ({', '.join('?' * len(candidate_ids))})"
        return {row["candidate_id"]: row for row in shells.shell_rows(self.engine, query, candidate_ids)}

    def neighbours(self, shell: Row, reach_arcmin: float) -> Rows:
        """List the other shells within an angle of this one, the nearest in position and velocity first."""
        return self.rows(
            f"""
            SELECT name, candidate_id, radius_arcmin, separation_arcmin(l_deg, b_deg, $l_deg, $b_deg) AS apart_arcmin,
                v_lsr_kms - $v_lsr_kms AS apart_kms
            FROM _bare_shells WHERE apart_arcmin <= $reach_arcmin AND candidate_id <> $candidate_id
            ORDER BY pow(apart_arcmin / $radius_arcmin, 2) + pow(apart_kms / 10, 2) LIMIT {MOST_NEIGHBOURS}
            """,
            {name: shell[name] for name in ("candidate_id", "l_deg", "b_deg", "v_lsr_kms", "radius_arcmin")}
            | {"reach_arcmin": reach_arcmin},
        )

    def shells_holding(self, l_deg: float, b_deg: float, v_lsr_kms: float | None) -> Rows:
        """List the shells that hold a position: first those at its velocity, then those that hold it most centrally."""
        return self.rows(
            """
            SELECT candidate_id, separation_arcmin(l_deg, b_deg, $1, $2) AS apart_arcmin
            FROM _bare_shells WHERE apart_arcmin <= radius_arcmin
            ORDER BY abs(v_lsr_kms - $3::DOUBLE) > greatest(v_exp_kms, 10), apart_arcmin / radius_arcmin
            """,
            [l_deg, b_deg, v_lsr_kms],
        )

    # Reviews

    def prepare_review(self) -> None:
        """Make the views that review needs, and read the log, so that neither a shell nor a verdict waits for that."""
        self.engine.prepare(["all_shells", "_bare_shells", "opinions", "_judged", "_matches", "_objects"])
        self._log.read_new_lines()

    def verdicts(self, reviewer: str | None = None) -> dict[str, str]:
        """Return the verdict of each shell that has one, by candidate_id; or else those that one reviewer gave."""
        query = "SELECT automatic.candidate_id, verdict FROM _judged WHERE verdict IS NOT NULL"
        if reviewer:
            query = "SELECT candidate_id, verdict FROM opinions WHERE reviewer = lower(?)"
        # Two lists come into Python several times as fast as the rows.
        as_lists = f"SELECT list(candidate_id) AS ids, list(verdict) AS verdicts FROM ({query})"
        [row] = self.rows(as_lists, [reviewer] if reviewer else None)
        return dict(zip(row["ids"] or (), row["verdicts"] or (), strict=True))

    def standing_statements(self, shell: Row) -> Rows:
        """List each value that counts for a field of a shell, as text, with the reviewers who gave it."""
        return self.rows(
            "SELECT field, stated, duplicate_of, string_agg(reviewer, ', ' ORDER BY place) AS reviewers "
            "FROM _statements WHERE shell_id = ? AND counts GROUP BY ALL ORDER BY min(place)",
            [shell["candidate_id"]],
        )

    def review_progress(self) -> Row:
        """Count the shells, those with a verdict, those with several, and the open disputes and conflicts."""
        query = """
            SELECT count(*) AS shells, count(verdict) AS judged, count(*) - count(verdict) AS "left",
                count(*) FILTER (reviewers > 1) AS judged_twice, count(*) FILTER (verdict = 'disputed') AS disputed,
                count(conflicts) AS conflicts, count(settled_by) AS settled
            FROM _bare_shells
        """
        return self.rows(query)[0]

    def agreement(self) -> Rows:
        """For each two reviewers, count the shells that both judged, and give their agreement and Cohen's kappa.

        It goes by each one's own latest verdicts, and leaves out settlements. `shell` and `likely` are one class.
        Kappa is the agreement beyond that of two who judge at random, each at their own rates (Cohen 1960).
        It is None where both put every shell in the same class.
        """
        return self.rows(AGREEMENT)

    # Listed objects and their probes

    def objects_named(self, name: str) -> Rows:
        """List the objects of any list that have this name, whatever its case and spaces."""
        return shells.objects_named(self.engine, name)

    def probes_named(self, name: str) -> Rows:
        """List the probes with this id, or of an object of this name or LIST:NAME, whatever its case and spaces."""
        return probes.probes_named(self.engine, name)

    def probe_named(self, name: str) -> Row | None:
        """Return the row of `probes` that a name means. None if it means a shell of the catalog, or nothing."""
        found = self.probes_named(name)
        if not found or self.rows("SELECT 1 FROM _bare_all_shells WHERE name = ?", [as_name(schema.as_text(name))]):
            return None
        return probes.only_probe(found, name)

    def probe_counts(self) -> Rows:
        """For each list, count its objects, those that were probed, and the detections."""
        return self.rows(
            "SELECT list, objects, count(p_value) AS probed, count(*) FILTER (p_value < ?) AS detected "
            "FROM lists LEFT JOIN _latest_probes USING (list) GROUP BY list, objects ORDER BY list = ?, list",
            [DETECTION_P, BUILT_IN_LIST],
        )

    # Runs

    def list_runs(self, names: Iterable[str] = ()) -> Rows:
        """List the runs, each with its number of candidates and its state: current, superseded or damaged.

        Parameters
        ----------
        names : list of str, optional
            Only these, each by the start of its id or by its cube. They then also have their `stages`.

        Returns
        -------
        list of dict
        """
        rows = runs.list_runs(self.engine)
        if chosen := [run_id for name in as_list(names) for run_id in runs.run_ids_of(self.engine, str(name))]:
            rows[:] = [row for row in rows if row["run_id"] in chosen]
            for row in rows:
                row["stages"] = [] if row["state"] == "damaged" else self.stages(row["run_id"])
            rows.columns.append("stages")
        return rows

    def stages(self, run_id: str) -> Rows:
        """List the stages of one run, even if other runs are damaged."""
        alone = replace(self.folder, without=frozenset(self.contents().runs) - {run_id})
        return Engine(alone).rows("SELECT stage, pixel_fraction, blobs FROM stored_stages ORDER BY step")


def catalog_path(folder: PathLike) -> Path:
    if not isinstance(folder, str | os.PathLike):
        raise UserError(f"A catalog is named by the path of its folder, not by {folder!r}.")
    return Path(folder).expanduser().resolve()
