"""The SQL screen: an editor, and the rows of its query a page at a time."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.widgets import DataTable, TextArea

from hishells_tui.api import Catalog
from hishells_tui.api.catalog import Row, Rows, public_views
from hishells_tui.errors import UserError
from hishells_tui.render.canvas import FAINT, Canvas, Terminal, wrap_text
from hishells_tui.render.text import cell, printable
from hishells_tui.tui.browser import open_review
from hishells_tui.tui.widgets import Drawing, Frame, ScrollingText

PAGE = 100
BLOCK = 5000  # rows fetched at once, so that paging seldom runs the query again
WIDEST_CELL = 60
RUNNING = "running; esc cancels"
EXAMPLE = "SELECT name, score, radius_pc FROM shells ORDER BY score DESC"


class Editor(TextArea):
    BINDINGS: ClassVar = [
        Binding("enter", "screen.run", "run", priority=True, tooltip="Run the query"),
        Binding("ctrl+j", "new_line", "new line", tooltip="A new line"),
        Binding("ctrl+r", "screen.recall", "earlier", tooltip="The query before"),
    ]

    def action_new_line(self) -> None:
        self.insert("\n")

    def on_paste(self, event: events.Paste) -> None:
        event.text = "\n".join(map(printable, event.text.expandtabs(4).splitlines()))


class Results(DataTable[Text]):
    BINDINGS: ClassVar = [
        Binding("enter", "screen.jump", "review it", tooltip="Review this row's shell"),
        Binding("j", "cursor_down", tooltip="Next row"),
        Binding("k", "cursor_up", tooltip="Previous row"),
        Binding("h", "page_left", tooltip="Columns to the left"),
        Binding("l", "page_right", tooltip="Columns to the right"),
    ]

    async def action_cursor_down(self) -> None:  # type: ignore[override]
        if self.cursor_row < self.row_count - 1:
            super().action_cursor_down()
        else:
            await self.run_action("screen.turn(1)")


async def fetch(catalog: Catalog, query: str, offset: int) -> Rows:
    """Fetch a block of a query's rows, and one more. Cancelling this stops the query, even before it has begun."""

    def stop() -> None:
        while not fetching.done():
            catalog.interrupt(thread_id)
            wait([fetching], timeout=0.05)

    pool = ThreadPoolExecutor(1)
    thread_id = pool.submit(threading.get_ident).result()
    fetching = pool.submit(catalog.rows, query, limit=BLOCK + 1, offset=offset)
    pool.shutdown(wait=False)
    try:
        return await asyncio.wrap_future(fetching)
    except asyncio.CancelledError:
        threading.Thread(target=stop).start()  # a coroutine could be cancelled again
        raise


class SqlScreen(Frame):
    BINDINGS: ClassVar = [
        Binding("escape", "cancel", "cancel, leave", tooltip="Cancel the query, or move on"),
        Binding("n", "turn(1)", "next page", tooltip="Next page of rows"),
        Binding("p", "turn(-1)", "previous", tooltip="Previous page of rows"),
        Binding("e,i", "edit", "edit", tooltip="Edit the query"),
        Binding("tab,shift+tab", "app.focus_next", tooltip="Between query and rows"),
        Binding("v", "views", "views", tooltip="List the views"),
    ]

    def __init__(self) -> None:
        self._editor = Editor(placeholder=EXAMPLE, compact=True, highlight_cursor_line=False, id="query")
        self._table, self._views = Results(cursor_type="row", id="rows"), ScrollingText(self._write_views, "views")
        status = Drawing(lambda canvas: canvas.write_right(canvas.width, 0, self._status, FAINT), "title")
        super().__init__(self._editor, status, self._table, self._views)
        self._editor.cursor_blink = self._table.display = False
        self._history: list[str] = []
        self._query, self._block, self._first = "", Rows(()), 0  # of the page that is shown
        self._status = self._error = ""

    def action_run(self) -> None:
        if self.app.catalog.is_blind:
            raise UserError("SQL can rank the shells by their scores. Start the app again without --blind.")
        if query := self._editor.text.strip():
            self._history = [*(earlier for earlier in self._history if earlier != query), query]
            self._start(query, 0)

    def action_recall(self) -> None:
        text = self._editor.text.strip()
        if self._history:
            self._editor.text = self._history[self._history.index(text) - 1 if text in self._history else -1]
            self._editor.move_cursor(self._editor.document.end)

    def action_cancel(self) -> None:
        if self._status == RUNNING:
            self.workers.cancel_group(self, "query")
            self._report("cancelled")
        else:
            self.focus_next()

    def action_edit(self) -> None:
        self.set_focus(self._editor)

    def action_views(self) -> None:
        self._error = ""
        self._show(self._views)

    def action_turn(self, pages: int) -> None:
        first = self._first + pages * PAGE
        if first >= 0 and self._first % BLOCK + pages * PAGE < len(self._block):
            if first // BLOCK == self._first // BLOCK:
                self._show_page(first)
            else:
                self._start(self._query, first)

    async def action_jump(self) -> None:
        page = self._page()
        shell = await asyncio.to_thread(self.app.catalog.find, page[self._table.cursor_row] if page else {})
        await (await open_review(self.app)).jump(shell["candidate_id"])

    def _start(self, query: str, first: int) -> None:
        self._report(RUNNING)
        self.run_worker(self._run_query(query, first), group="query", exclusive=True)

    async def _run_query(self, query: str, first: int) -> None:
        start = time.perf_counter()
        try:
            self._query, self._block = query, await fetch(self.app.catalog, query, first // BLOCK * BLOCK)
        except (UserError, OSError) as error:
            self._error = str(error)
            self._show(self._views)
            self._report("failed")
            self.action_edit()
        else:
            self._show_page(first, f", {time.perf_counter() - start:.2f} s")

    def _page(self) -> list[Row]:
        return self._block[self._first % BLOCK :][:PAGE]

    def _show_page(self, first: int, duration: str = "") -> None:
        self._first = first
        page = self._page()
        self._table.clear(columns=True)
        self._table.add_columns(*(Text(printable(column)) for column in self._block.columns))
        self._table.add_rows([_text(column, value) for column, value in row.items()] for row in page)
        total = "over " * (len(self._block) > BLOCK) + f"{first // BLOCK * BLOCK + min(len(self._block), BLOCK):,}"
        self._show(self._table)
        self._report((f"rows {first + 1:,} to {first + len(page):,} of {total}" if page else "no rows") + duration)

    def _show(self, panel: Results | ScrollingText) -> None:
        self._table.display, self._views.display = panel is self._table, panel is self._views
        if not self._editor.has_focus or [self._editor.text.strip()] == self._history[-1:]:  # not from under typing
            self.set_focus(panel)
        self._views.top = 0

    def _report(self, status: str) -> None:
        self._status = status
        self.redraw()

    def _write_views(self, width: int, terminal: Terminal) -> Canvas:
        if self._error:
            return wrap_text("Error", [(line, "red") for line in self._error.splitlines()], width, terminal)
        views = sorted(public_views(), key=lambda view: view.name != "shells")
        lines = [(f"{view.name:18}  {view.description.split('. ')[0].rstrip('.')}", "") for view in views]
        return wrap_text("Views; DESCRIBE shells lists the columns of one", lines, width, terminal)


def _text(column: str, value: object) -> Text:
    text = cell(column, value[: WIDEST_CELL + 1] if isinstance(value, str) else value)
    short = text if len(text) <= WIDEST_CELL else f"{text[: WIDEST_CELL - 1]}…"
    return Text(short, justify="left" if isinstance(value, str) else "right")
