"""The SQL screen: an editor, and the rows of its query a page at a time."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from typing import ClassVar

from textual import events
from textual.binding import Binding
from textual.widgets import TextArea

from hishells_tui.api import Catalog
from hishells_tui.api.catalog import Row, Rows, public_views
from hishells_tui.errors import UserError
from hishells_tui.render.canvas import FAINT, FIT, Canvas, Terminal, wrap_text
from hishells_tui.render.text import printable, table_lines
from hishells_tui.tui.browser import open_review
from hishells_tui.tui.widgets import Drawing, Frame, Listing, ScrollingText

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


class Results(Listing):
    """A page of rows, as the lines of a table that may be wider than the screen."""

    BINDINGS: ClassVar = [
        Binding("enter", "screen.jump", "review it", tooltip="Review this row's shell"),
        Binding("j,down", "screen.move(1)", tooltip="Next row"),
        Binding("k,up", "screen.move(-1)", tooltip="Previous row"),
        Binding("n,pagedown", f"screen.move({PAGE})", "next page", tooltip="Next page of rows"),
        Binding("p,pageup", f"screen.move({-PAGE})", "previous", tooltip="Previous page of rows"),
        Binding("l,right", "slide(1)", "columns", key_display="← →", tooltip="More columns; also h l"),
        Binding("h,left", "slide(-1)"),
    ]

    def __init__(self) -> None:
        super().__init__(self._draw_rows, "rows", focusable=True)
        self.heading, self.rule, self.lines, self.left = "", "", [""], 0

    def action_slide(self, halves: int) -> None:
        self.left = max(0, min(self.left + halves * (self.size.width // 2), len(self.rule) - self.size.width))
        self.redraw()

    def _draw_rows(self, canvas: Canvas) -> None:
        in_view = slice(self.left, self.left + canvas.width)
        canvas.write(0, 0, self.heading[in_view], FIT)
        for y, n in self.rows_in_view(len(self.lines)):
            canvas.write_row(y, self.lines[n][in_view], "", self.has_focus and n == self.index)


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
        Binding("e,i", "edit", "edit", tooltip="Edit the query"),
        Binding("tab,shift+tab", "app.focus_next", tooltip="Between query and rows"),
        Binding("v", "views", "views", tooltip="List the views"),
    ]

    def __init__(self) -> None:
        self._editor = Editor(placeholder=EXAMPLE, compact=True, highlight_cursor_line=False, id="query")
        self._table, self._views = Results(), ScrollingText(self._write_views, "views")
        status = Drawing(lambda canvas: canvas.write_right(canvas.width, 0, self._status, FAINT), "title")
        super().__init__(self._editor, status, self._table, self._views)
        self._editor.cursor_blink = self._table.display = False
        self._history: list[str] = []
        self._query, self._row = "", 0  # the cursor's, among all of the query's
        self._block = Rows(())  # the rows around that one
        self._status = self._error = ""

    def action_run(self) -> None:
        if self.app.catalog.is_blind:
            raise UserError("SQL can rank the shells by their scores. Start the app again without --blind.")
        if query := self._editor.text.strip():
            self._history = [*(earlier for earlier in self._history if earlier != query), query]
            self._table.left = 0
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

    def action_move(self, rows: int) -> None:
        row = max(0, min(self._row + rows, self._row // BLOCK * BLOCK + len(self._block) - 1))
        if row // BLOCK != self._row // BLOCK:
            self._start(self._query, row)
        elif row // PAGE != self._row // PAGE:
            self._show_page(row)
        else:
            self._row, self._table.index = row, row % PAGE
            self._table.redraw()

    async def action_jump(self) -> None:
        shell = await asyncio.to_thread(self.app.catalog.find, self._block[self._row % BLOCK] if self._block else {})
        await (await open_review(self.app)).jump(shell["candidate_id"])

    def _start(self, query: str, row: int) -> None:
        self._report(RUNNING)
        self.run_worker(self._run_query(query, row), group="query", exclusive=True)

    async def _run_query(self, query: str, row: int) -> None:
        start = time.perf_counter()
        try:
            self._query, self._block = query, await fetch(self.app.catalog, query, row // BLOCK * BLOCK)
        except (UserError, OSError) as error:
            self._error = str(error)
            self._show(self._views)
            self._report("failed")
            self.action_edit()
        else:
            self._show_page(row, f", {time.perf_counter() - start:.2f} s")

    def _show_page(self, row: int, duration: str = "") -> None:
        row = min(row, row // BLOCK * BLOCK + max(0, len(self._block) - 1))  # the query may now give fewer
        first = row // PAGE * PAGE
        page = list(map(_shortened, self._block[first % BLOCK :][:PAGE]))
        self._table.heading, self._table.rule, *self._table.lines = table_lines(self._block.columns, page)
        self._row, self._table.index = row, row % PAGE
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


def _shortened(row: Row) -> Row:
    texts = {column: str(value) for column, value in row.items() if isinstance(value, str | list | dict)}
    return row | {column: f"{text[: WIDEST_CELL - 1]}…" for column, text in texts.items() if len(text) > WIDEST_CELL}
