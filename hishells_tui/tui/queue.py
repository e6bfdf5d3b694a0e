"""What Review steps through, in a fixed order: the filtered shells, or the probed objects of a list.

Rows are fetched a block at a time. A method may run a query unless it says otherwise, so call it in a thread.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from typing import Self

from hishells_tui.api import Catalog
from hishells_tui.api.catalog import ProbeFilter, Row, ShellFilter
from hishells_tui.errors import UserError
from hishells_tui.quantities import quantity
from hishells_tui.render.canvas import FAINT, TITLE, VERDICT_INKS, VERDICT_MARKS, Canvas, Phrase
from hishells_tui.render.report import Report
from hishells_tui.render.text import angle
from hishells_tui.tui.widgets import KEY

REACH = 60  # rows to each side of the cursor that a list may show
MOST_REPORTS = 100

# Of the list of shells: a heading, the column, its width and its decimals.
COLUMNS = [
    ("score", "score", 6, 3),
    ("false", "expected_false", 6, 1),
    ("radius", "radius_arcmin", 7, 1),
    ("v exp", "v_exp_kms", 6, 1),
    ("kpc", "distance_kpc", 6, 1),
]
TIGHT_COLUMNS = [("score", "score", 5, 2), (" false", "expected_false", 5, 1)]
PREFIX, NAME_WIDTH, MARK_WIDTH = "GSH", 19, 2
FIGURES_WIDTH = 13  # of a probe's p-value and limit

EMPTY = """There are no shells in this catalog yet.

Press 2 for Runs, then n, to search a cube.
Its shells will appear here when the run ends.

To try a simulated field first, quit with q and type:  hishells demo
To open another catalog:  hishells --catalog FOLDER"""
NO_PROBES = """No object of this list has been probed in a searched cube yet.

If a probe is running, they will appear here as each cube ends. Press 2 to watch it, or p to go back to the shells."""


@dataclass(eq=False)
class Queue:
    """The order stays put while verdicts are given, even where the filter or the sorting depends on them.

    Its `catalog` is pinned, so that the next shell does not wait for the views to take in the last verdict. Only a
    shell that has been judged since needs the `live_catalog`.
    """

    live_catalog: Catalog
    where: ShellFilter
    ids: Sequence[str] = ()  # unless they are given, the filter chooses them

    def __post_init__(self) -> None:
        self.contents, self.catalog = self.live_catalog.contents(), self.live_catalog.pinned()
        self.ids = self.ids or self._ordered_ids()
        self.places = {key: index for index, key in enumerate(self.ids)}
        self._verdicts, done = self._judgements(self.catalog.reviewer().name)
        self.left = self.places.keys() - done  # for this reviewer to judge
        self.edits = 0  # how many entries have been noted since it was read
        self._stale: set[str] = set()  # the shells of those entries
        self._rows: dict[str, Row] = {}
        self._reports: dict[str, Report] = {}
        self._lock = threading.Lock()

    def renewed(self, where: ShellFilter) -> Self:
        """Apply a filter to the catalog as it is now."""
        return replace(self, where=where, ids=())

    def refreshed(self) -> Self:
        """The same shells in the same order, with what has been said of them since."""
        fresh = replace(self)
        fresh.contents = replace(self.contents, reviews=fresh.contents.reviews)
        return fresh

    def report(self, index: int) -> Report:
        """Also fetches the rows around it, for the list. If it is being read ahead, this waits for that."""
        key = self.ids[index]
        if key not in self._stale and not self._missing(index, REACH) and (report := self._reports.get(key)):
            return report
        with self._lock:
            if key in self._stale or len(self._reports) > MOST_REPORTS:
                self._reports.clear()
            if key in self._stale:
                self._stale.remove(key)
                self.catalog = self.live_catalog.pinned()
                self._rows.pop(key, None)
            if self._missing(index, REACH):
                self._rows |= self._whole_rows(self._missing(index, 2 * REACH))
            if key not in self._rows:
                raise UserError(f"Shell {key} has left the catalog.")
            self._reports[key] = self._reports.get(key) or self._report_on(self._rows[key])
            return self._reports[key]

    def look_ahead(self, index: int) -> None:
        """Fetch what the next key is likely to want. A problem is told only when that shell is asked for."""
        with suppress(UserError, OSError):
            self.catalog.prepare_review()
            for ahead in (index, next(self.unjudged(index), index), index + 1, index - 1):
                if 0 <= ahead < len(self.ids) and self.ids[ahead] not in self._stale:
                    self.report(ahead)

    def _missing(self, index: int, reach: int) -> list[str]:
        return [key for key in self.ids[max(0, index - reach) : index + reach] if key not in self._rows]

    # These need no query

    def unjudged(self, after: int) -> Iterator[int]:
        """Yield the shells that this reviewer has not judged, from a place on and round from the top."""
        return (n for n in chain(range(after + 1, len(self.ids)), range(after)) if self.ids[n] in self.left)

    def note_entry(self, candidate_id: str, verdict: str | None = None) -> None:
        """Note that something has been recorded of a shell."""
        self.edits += 1
        self._stale.add(candidate_id)
        if verdict:
            self._verdicts[candidate_id] = verdict
            self.left.discard(candidate_id)

    def take_back(self, entry: Row) -> int | None:
        """Note an undo, and return its shell's place; or None if it may have changed the list."""
        key = entry["candidate_id"]
        if entry["corrected"] or entry["duplicate_of"] or not self._rows.get(key, {}).get("seen_by"):
            return None
        self.edits += 1
        self._stale.discard(key)
        if entry["verdict"]:
            self._verdicts.pop(key, None)
            self.left.add(key)
        return self.places[key]

    def draw(self, canvas: Canvas, lines: Iterator[tuple[int, int]], selected: int | None) -> None:
        """Draw the list, given the line and the index of each row in view. Rows that are not fetched are left out."""
        rows = {(y, index): row for y, index in lines if (row := self._rows.get(self.ids[index]))}
        title, headings, texts = self._table(list(rows.values()), canvas.width - MARK_WIDTH)
        canvas.title(title)
        canvas.write_right(canvas.width, 0, " " + headings.ljust(canvas.width - MARK_WIDTH).lstrip(), FAINT)
        for (y, index), text in zip(rows, texts, strict=True):
            verdict = self._verdicts.get(self.ids[index], "")
            marked = f"{VERDICT_MARKS.get(verdict, ''):{MARK_WIDTH}}{text}"
            canvas.write_row(y, marked, VERDICT_INKS.get(verdict, ""), index == selected)

    # What differs for probed objects

    def caption(self) -> list[Phrase]:
        """Say what is listed, for the line above the panels."""
        unfiltered = "all shells, in a random order" if self.catalog.is_blind else "all shells, best first"
        listed = (str(self.where), "") if str(self.where) else (unfiltered, FAINT)
        return [("blind " * self.catalog.is_blind, TITLE), ("/ ", KEY), listed]

    def why_empty(self) -> str:
        return "No shell matches the filter. Press / to change it." if str(self.where) else EMPTY

    def _table(self, rows: list[Row], width: int) -> tuple[str, str, list[str]]:
        """Return the list's title, its line of headings and a line for each row, with as many columns as fit.

        The expected number of false candidates stands beside the score, even if the names must lose their prefix.
        """
        is_assessed = any(row["expected_false"] is not None for row in rows)
        columns = [column for column in COLUMNS if is_assessed or column[1] != "expected_false"]
        ends = accumulate(room for _, _, room, _ in columns)
        columns, prefix = [column for column, end in zip(columns, ends, strict=True) if NAME_WIDTH + end <= width], ""
        if is_assessed and len(columns) < len(TIGHT_COLUMNS):
            columns, prefix = TIGHT_COLUMNS, PREFIX
        headings = " " * (NAME_WIDTH - len(prefix)) + "".join(heading.rjust(room) for heading, _, room, _ in columns)
        lines = [row["name"].ljust(NAME_WIDTH).removeprefix(prefix) for row in rows]
        for _, column, room, decimals in columns:
            lines = [line + _cell(row, column, decimals).rjust(room) for line, row in zip(lines, rows, strict=True)]
        return "Shells", headings, lines

    def _ordered_ids(self) -> list[str]:
        return self.catalog.shell_ids(self.where)

    def _judgements(self, reviewer: str) -> tuple[dict[str, str], set[str]]:
        """Return each verdict, and what this reviewer need not judge."""
        verdicts = self.catalog.verdicts()
        # With verdict=none, reviewers are sharing out the work, so each passes over what the others judge.
        return verdicts, set(verdicts if self.where.verdicts == ("none",) else self.catalog.verdicts(reviewer))

    def _whole_rows(self, keys: list[str]) -> dict[str, Row]:
        return self.catalog.shells_by_id(keys)

    def _report_on(self, row: Row) -> Report:
        return self.catalog.shell_report(row)


@dataclass(eq=False)
class ProbeQueue(Queue):
    """Its ids are those of a list's probes in the searched sky, the least likely by chance first."""

    list_name: str = ""

    def caption(self) -> list[Phrase]:
        return [("p ", KEY), (f"probes of list={self.list_name}", "")]

    def why_empty(self) -> str:
        return NO_PROBES

    def _table(self, rows: list[Row], width: int) -> tuple[str, str, list[str]]:
        room = max(1, width - FIGURES_WIDTH)
        return "Objects", " " * room + "     p limit", [f"{row['object']:{room}.{room}}{_figures(row)}" for row in rows]

    def _probes(self, columns: str) -> list[Row]:
        return self.catalog.rows(*ProbeFilter((self.list_name,)).query(columns, searched_only=True))

    def _ordered_ids(self) -> list[str]:
        return [row["probe_id"] for row in self._probes("probe_id")]

    def _judgements(self, reviewer: str) -> tuple[dict[str, str], set[str]]:
        """An object that no fit holds has nothing to judge. A verdict on another in its shell is none on it."""
        rows = self._probes("probe_id, candidate_id, shell_id, verdict, list || ':' || object AS probed_object")
        query = "SELECT probed_object FROM review_log WHERE lower(reviewer) = lower(?) AND NOT is_retracted"
        own = {entry["probed_object"] for entry in self.catalog.rows(query, [reviewer])} - {None}
        own |= self.catalog.verdicts(reviewer).keys()
        judged = {row["probe_id"] for row in rows if row["verdict"] and own & {row["shell_id"], row["probed_object"]}}
        done = judged | {row["probe_id"] for row in rows if not row["candidate_id"]}
        return {row["probe_id"]: row["verdict"] for row in rows if row["verdict"]}, done

    def _whole_rows(self, keys: list[str]) -> dict[str, Row]:
        return {row["probe_id"]: row for row in self.catalog.rows("FROM probes WHERE probe_id IN ?", [keys])}

    def _report_on(self, row: Row) -> Report:
        return self.catalog.probe_report(row)


def _figures(probe: Row) -> str:
    if probe["p_value"] is None:
        return f"{probe['status'].replace(' outside', ' out'):>12}"
    limit = probe["contrast_limit"]
    return f"{probe['p_value']:6.3f}" + ("" if not limit else f"{limit:6.2f}" if limit < 1 else "  none")


def _cell(row: Row, column: str, decimals: int) -> str:
    """A distance that is ambiguous, or not bounded, has a question mark."""
    if (value := row[column]) is None:
        return ""
    if column == "radius_arcmin":
        return angle(value)
    if column == "v_exp_kms" and (speed := quantity(column).of(row)) and speed.sign:  # it shows no expansion
        return speed.text().replace(" ", "")
    is_doubtful = column == "distance_kpc" and (row["distance_is_ambiguous"] or not row["distance_is_bounded"])
    return f"{value:.{decimals if value < 99.95 else 0}f}" + "?" * is_doubtful
