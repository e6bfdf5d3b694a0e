"""The part of the Review screen that changes nothing in the catalog: its panels, and moving through the queue."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from textual.containers import Grid
from textual.widgets import Static

from hishells_tui.api.catalog import Row, ShellFilter
from hishells_tui.errors import UserError
from hishells_tui.render import pictures
from hishells_tui.render.canvas import TITLE, Canvas, Terminal, wrap_facts, wrap_text
from hishells_tui.render.pictures import Scene
from hishells_tui.render.report import Report
from hishells_tui.render.text import printable
from hishells_tui.tui.queue import ProbeQueue, Queue
from hishells_tui.tui.widgets import CatalogApp, Drawing, Frame, Listing, Reading, ScrollingText

PICTURES = {
    "map": pictures.draw_map,
    "slice": pictures.draw_slice,
    "channels": pictures.draw_channels,
    "profile": pictures.draw_image_curves,
    "spectrum": pictures.draw_spectrum,
}
TALL_ROWS = 38  # from which there is room for the strip of channels
LULL_S = 0.7  # in a string of verdicts, before the reviews are read again: reading would slow the next key


class Panels(Grid):
    """The list, the pictures and the facts, and how the user has chosen to see them."""

    app: CatalogApp
    screen: Frame  # type: ignore[assignment]

    def __init__(self, draw_list: Callable[[Canvas], None]) -> None:
        drawings = [Drawing(partial(self._draw_picture, name), name, focusable=True) for name in PICTURES]
        self.list, self._facts = Listing(draw_list, "list", focusable=True), ScrollingText(self._write_facts, "facts")
        super().__init__(self.list, *drawings[:2], self._facts, *drawings[2:])
        self._image = Reading(lambda views, name: self.app.catalog.image_over(name, views), *drawings)
        self.report: Report | None = None
        self.step, self.as_contours = 0, False  # channels from the systemic velocity; how an image is shown

    @property
    def ring(self) -> Row:
        """The geometry that the pictures show, at the velocity of the map. It is empty if there are no pictures."""
        if not (views := self.report and self.report.views):
            return {}
        l_deg, b_deg = map(float, views.cutout.to_galactic(*np.array(views.centre)))
        size = {"radius_arcmin": views.radius_arcmin, "v_exp_kms": views.v_exp_kms}
        return {"l_deg": l_deg, "b_deg": b_deg, "v_lsr_kms": views.velocity_at(self.step)} | size

    def show(self, report: Report | None) -> None:
        """The velocity and the scrolling are kept only while the shell is the same."""
        if not (report and self.report and report.title == self.report.title and report.shell):
            self.step = self._facts.top = 0
        self.report = report

    def step_by(self, channels: int) -> None:
        views = self.report and self.report.views
        if views and views.velocity_at(self.step + channels) != views.velocity_at(self.step):
            self.step += channels

    def _draw_picture(self, name: str, canvas: Canvas) -> None:
        image, is_enlarged = self.screen.image, self.screen.maximized is not None
        if self.report and (views := self.report.views):
            seen = self._image.of(views, image, stale=False) if image else None
            scene = Scene(views, self.report.matches, self.step, self.screen.overlays, image, seen, self.as_contours)
            is_beside = image and not self.as_contours
            if is_beside and is_enlarged and name == "map":
                pictures.draw_side_by_side(canvas, scene, (pictures.draw_map, pictures.draw_image))
            else:
                (pictures.draw_image if is_beside and name == "slice" else PICTURES[name])(canvas, scene)
        elif self.report and (is_enlarged or name == "map"):
            canvas.paste(wrap_text("Map", [(self.report.why_no_pictures, "")], canvas.width, canvas.terminal), 0, 0)

    def _write_facts(self, width: int, terminal: Terminal) -> Canvas:
        title, facts = (self.report.title, self.report.facts) if self.report else ("", [])
        return wrap_facts(title, facts, width, terminal)


async def open_review(app: CatalogApp) -> "Browser":
    """Bring the Review screen into view."""
    await app.switch_mode("review")
    return cast(Browser, app.frame)


class Browser(Frame):
    def __init__(self) -> None:
        self.panels, self._notice = Panels(self._draw_list), Static(markup=False, id="notice")
        super().__init__(Drawing(self._draw_filter, "filter"), self.panels, self._notice)
        self.cursor = self.panels.list
        self._queue: Queue | None = None

    def on_resize(self) -> None:
        self.set_class(self.app.size.height >= TALL_ROWS, "-tall")

    async def on_mount(self) -> None:
        self.on_resize()  # before the first frame, which a breakpoint would have drawn twice

    @property
    def queue(self) -> Queue:
        if not self._queue:
            raise UserError("The catalog cannot be read.")
        return self._queue

    @property
    def current_id(self) -> str:
        return self._queue.ids[self.cursor.index] if self._queue and self._queue.ids else ""

    @property
    def shell(self) -> Row:
        """The one on the screen, which is the only one that a key may judge."""
        if not (report := self.panels.report):
            raise UserError("There is no shell on the screen.")
        if report.probe and not report.shell:
            raise UserError("This object's shell is not in the catalog. Give it a verdict first.")
        if not report.shell:
            raise UserError("This is a place, not a shell. Press a to add a shell here, or esc to go back.")
        return report.shell

    async def load(self, where: ShellFilter, candidate_id: str = "") -> None:
        """Take up a filter: at this shell if it is among them, else at the first that the reviewer has not judged."""
        await self.take_up(await asyncio.to_thread(Queue, self.app.catalog, where), candidate_id)

    async def load_probes(self, list_name: str, probe_id: str = "") -> None:
        """Step through probed objects in the place of the shells, until a filter is next taken up."""
        queue = await asyncio.to_thread(ProbeQueue, self.app.catalog, self.app.where, list_name=list_name)
        await self.take_up(queue, probe_id)

    async def take_up(self, queue: Queue, *keys: str) -> None:
        """Start at the first of these ids that is in the queue, or else at the first that is left to judge."""
        self._queue, self.app.where = queue, queue.where
        places = [queue.places[key] for key in keys if key in queue.places]
        await self.select(places[0] if places else next(queue.unjudged(-1), 0))

    async def select(self, index: int) -> None:
        self.cursor.move_to(index, len(self.queue.ids))
        if not (wanted := self.current_id):
            self.display_report(None, self.queue.why_empty())
            return
        try:
            report, notice = await asyncio.to_thread(self.queue.report, self.cursor.index), ""
        except (UserError, OSError) as error:
            report, notice = None, str(error)
        if wanted == self.current_id:
            self.display_report(report, notice)
            self.call_after_refresh(self._look_ahead)

    async def jump(self, name: str) -> None:
        """To a shell, setting the filter aside if that hides it."""
        shell = await asyncio.to_thread(self.app.catalog.find, name, physics=False)
        if (key := shell["candidate_id"]) in self.queue.places:
            await self.select(self.queue.places[key])
            return
        await self.load(self.app.where, key)
        if self.current_id != key:
            await self.load(ShellFilter.parse("verdict=duplicate" if shell["verdict"] == "duplicate" else ""), key)
            self.say("The filter hid that shell, and was changed.")

    async def catch_up(self) -> None:
        """New runs and lists bring a new list of shells. New reviews only change what is said of them."""
        old, now, where = self._queue, self.app.contents, self.app.where
        if not old:
            try:
                await self.load(where)
            except (UserError, OSError) as error:
                self.display_report(None, str(error))
        elif now and (old.contents, old.where) != (now, where):
            edits = old.edits
            only_reviews_differ = (replace(old.contents, reviews=now.reviews), old.where) == (now, where)
            if only_reviews_differ and edits:
                await asyncio.sleep(LULL_S)
            if old.edits == edits:  # else the catalog has changed again, and this is called again
                await self._replace_queue(old, old.refreshed if only_reviews_differ else partial(old.renewed, where))

    async def _replace_queue(self, old: Queue, read: Callable[[], Queue]) -> None:
        """Stay at the same shell. What was read is dropped if the user has meanwhile done more than move."""
        edits, new = old.edits, await asyncio.to_thread(read)
        await asyncio.to_thread(new.look_ahead, new.places.get(self.current_id, 0))
        if self._queue is old and old.edits == edits and self.is_active:
            self.cursor.move_to(new.places.get(self.current_id, self.cursor.index), len(new.ids))
            self._queue = new
            if self.panels.report and self.panels.report.is_place:
                self.redraw()
            else:
                await self.select(self.cursor.index)

    def display_report(self, report: Report | None, notice: str = "") -> None:
        if not self.panels.children:  # the app began to close while the report was read
            return
        self.panels.show(report)
        if notice:
            self._notice.update("\n".join(map(printable, notice.split("\n"))))
            self.maximized = None
        self.set_class(bool(notice), "-notice")
        if not (notice or self.focused):
            self.set_focus(self.maximized or self.cursor)
        self.redraw()

    def _look_ahead(self) -> None:
        if self.app.waiting_keys.empty():
            self.run_worker(partial(self.queue.look_ahead, self.cursor.index), thread=True)

    def _draw_list(self, canvas: Canvas) -> None:
        if self._queue:
            selected = self.cursor.index if self.panels.report and not self.panels.report.is_place else None
            self._queue.draw(canvas, self.cursor.rows_in_view(len(self._queue.ids)), selected)

    def _draw_filter(self, canvas: Canvas) -> None:
        canvas.phrases(0, 0, self._queue.caption() if self._queue else [])
        if self.current_id:
            name = f" {self.panels.report.title} " if self.maximized and self.panels.report else ""
            count = f" {self.cursor.index + 1:,} of {len(self.queue.ids):,}, {len(self.queue.left):,} left"
            canvas.write_right(canvas.width - len(count), 0, name, TITLE)
            canvas.write_right(canvas.width, 0, count)
