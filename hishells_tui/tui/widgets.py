"""What the screens are built of: the state that they share, drawings, the frame of a screen, and dialogs."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, Generic, TypeVar, cast

import numpy as np
from rich.style import Style
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.geometry import Region
from textual.screen import ModalScreen, Screen
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input, Static

from hishells_tui.api import Catalog
from hishells_tui.api.catalog import COMMAND, Contents, JobStatus, Row, ShellFilter
from hishells_tui.api.viewing import Viewer
from hishells_tui.errors import UserError
from hishells_tui.render.canvas import ALERT, FAINT, FIT, TITLE, Canvas, Terminal, wrap_text
from hishells_tui.render.text import printable
from hishells_tui.tui.terminal import AsciiDriver, CompactDriver, OrderedKeysApp, Painter

Item = TypeVar("Item")
Option = tuple[str, str, Callable[[], Awaitable[object]]]  # a label, a remark at its right, and what it does

TABS = {"review": " 1 Review ", "runs": " 2 Runs ", "sky": " 3 Sky ", "sql": " 4 SQL ", "view": " 5 View "}
KEY, IN_FOCUS = "bold cyan", "bold cyan reverse"
ALWAYS = [("?", KEY), (" help ", ""), ("q", KEY), (" quit", "")]
MOST_MESSAGE_LINES, MOST_OPTIONS_SHOWN = 6, 12


class CatalogApp(OrderedKeysApp):
    """All that a screen knows of the app: the catalog, the filter in force, and the cube in the viewer."""

    def __init__(
        self, catalog: Catalog, ascii: bool | None = None, viewer: Viewer | None = None, graphics: bool = False
    ) -> None:
        vars(self)["DEFAULT_MODE"] = "view" if viewer else "review"
        super().__init__(ansi_color=True)
        self.catalog, self.where = catalog, ShellFilter()
        self.contents: Contents | None = None  # the catalog's files when it last looked, and its jobs
        self.jobs: list[JobStatus] = []
        self.viewer, self.terminal = viewer, Terminal.of(self.console, ascii)
        self._painter = Painter(self.terminal) if graphics else None
        if self._painter:
            self.terminal = replace(self.terminal, cell_pixels=self._painter.cell_pixels)
        self.driver_class = AsciiDriver if self.terminal.ascii else CompactDriver

    @property
    def frame(self) -> "Frame":
        """The open screen, beneath any dialog."""
        return cast(Frame, self.screen_stack[0])

    async def look_again(self) -> None:
        """Read the catalog's jobs and files, and have the open screen follow any change.

        The jobs come first, so that the files hold whatever has ended. A command is among the jobs only while none of
        its own is.
        """
        jobs = await asyncio.to_thread(self.catalog.jobs, with_commands=True)
        contents = await asyncio.to_thread(self.catalog.contents)
        represented = {job.command.job_id for job in jobs if job.command}
        jobs = [job for job in jobs if job.job_id not in represented]
        if self.is_running and (contents, jobs) != (self.contents, self.jobs):  # an app that is closing has no screens
            self.contents, self.jobs = contents, jobs
            self.frame.follow()

    async def run_action(self, *arguments: Any, **options: Any) -> bool:
        """The one place where what a key could not do becomes a message, on the screen or dialog in front."""
        try:
            return await super().run_action(*arguments, **options)
        except (UserError, OSError) as error:
            if self.is_running:
                cast(Page, self.screen).say(str(error))
            return True

    def _display(self, screen: Screen[Any], renderable: Any) -> None:
        """After the text, paint the pictures that it has overwritten. Under a dialog they are left as text."""
        super()._display(screen, renderable)
        if not (self._painter and self._driver and renderable and self.is_running) or self._batch_count:
            return
        covered = [child.region for child in self.screen.children] if isinstance(self.screen, Dialog) else []
        spans = getattr(renderable, "spans", None)  # a whole screen has none
        for drawing in self.frame.query(Drawing):
            for box in drawing.canvas.pictures:
                region = Region(*box).translate(drawing.region.offset)
                is_wiped = spans is None or any(region.overlaps(Region(x, y, end - x, 1)) for y, x, end in spans)
                if is_wiped and region in drawing.region and not any(map(region.overlaps, covered)):
                    self._driver.write(self._painter.codes(drawing.canvas, box, region))

    async def open_viewer(self, place: Row | None) -> None:
        """Show the cube that holds a row's place, at that place; or else the cube of its `run_id`."""
        self.viewer = await asyncio.to_thread(Viewer.of_place, self.catalog, place, self.viewer)
        if place and place.get("l_deg") is not None:
            self.viewer.go_to(place)
        await self.switch_mode("view")


class Drawing(Widget):
    """Shows a canvas, and sends only the lines of it that change."""

    app: CatalogApp

    def __init__(self, draw: Callable[[Canvas], object], id: str | None = None, focusable: bool = False) -> None:
        super().__init__(id=id)
        self._draw, self.can_focus = draw, focusable
        self._strips: list[Strip] = []
        self.canvas = Canvas(0, 0, Terminal())

    def redraw(self) -> None:
        if not self.size.area:  # it is hidden
            return
        canvas = Canvas(*self.size, self.app.terminal)
        self._draw(canvas)
        if self.has_focus:
            top = canvas.cells[0]
            end = next((x for x, (_, ink) in enumerate(top) if ink != TITLE), len(top))
            top[:end] = [(character, IN_FOCUS) for character, _ in top[:end]]
        old, self._strips = self._strips, [Strip(line, canvas.width) for line in canvas.lines()]
        changed = [Region(0, y, canvas.width, 1) for y, new in enumerate(self._strips) if old[y : y + 1] != [new]]
        before, self.canvas = self.canvas.pictures, canvas
        changed += [Region(*box) for box, rgb in before.items() if not np.array_equal(rgb, canvas.pictures.get(box, 0))]
        if changed:
            self.refresh(*changed)

    def render_line(self, y: int) -> Strip:
        return self._strips[y] if y < len(self._strips) else Strip.blank(self.size.width, Style())

    def on_resize(self) -> None:
        self.redraw()

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.redraw()


class Reading(Generic[Item]):
    """What some drawings show, read in the background so that no key waits for it.

    One read is under way at a time. What the user has passed meanwhile is never read.
    """

    def __init__(self, read: Callable[..., Item], *drawings: Drawing) -> None:
        self._read, self._drawings, self._is_busy = read, drawings, False
        self._arguments: tuple[object, ...] = ()
        self._result: Item | None = None

    def of(self, *arguments: object, stale: bool = True) -> Item | None:
        """Return the result for these arguments if it is there, and else start to read it.

        Meanwhile a `stale` result will do, if its first argument was the same.
        """
        if arguments != self._arguments and not self._is_busy:
            self._is_busy = True
            # Not one of asyncio's threads: on a slow file server it would hold up queries, and quitting.
            threading.Thread(target=self._work, args=(asyncio.get_running_loop(), arguments), daemon=True).start()
        count = 1 if stale else None
        return self._result if arguments[:count] == self._arguments[:count] else None

    def _work(self, loop: asyncio.AbstractEventLoop, arguments: tuple[object, ...]) -> None:
        result, problem = None, "It cannot be read."
        try:
            result, problem = self._read(*arguments), ""
        except (UserError, OSError) as error:
            problem = str(error)
        finally:
            with suppress(RuntimeError):  # the app has ended
                loop.call_soon_threadsafe(self._drawings[0].call_later, self._finish, arguments, result, problem)

    def _finish(self, arguments: tuple[object, ...], result: Item | None, problem: str) -> None:
        self._arguments, self._result, self._is_busy = arguments, result, False
        if problem:
            cast(Page, self._drawings[0].screen).say(problem)
        for drawing in self._drawings:
            drawing.redraw()


def following(item: Item, items: Sequence[Item]) -> Item:
    """Return the next of some items, and after the last the first."""
    return items[(items.index(item) + 1) % len(items)] if item in items else items[0]


class ScrollingText(Drawing):
    """Text that may be taller than its room. Its first line stays."""

    BINDINGS: ClassVar = [
        Binding("j,down", "slide(1)", tooltip="Scroll down"),
        Binding("k,up", "slide(-1)", tooltip="Scroll up"),
        Binding("pagedown", "slide(10)"),
        Binding("pageup", "slide(-10)"),
    ]

    def __init__(self, write: Callable[[int, Terminal], Canvas], id: str | None = None, focusable: bool = True) -> None:
        super().__init__(self._draw_part, id, focusable)
        self._write, self.top = write, 0

    def _draw_part(self, canvas: Canvas) -> None:
        whole = self._write(canvas.width, canvas.terminal)
        self.top = max(0, min(self.top, whole.height - canvas.height))
        del whole.cells[1 : 1 + self.top]
        canvas.paste(whole, 0, 0)
        if len(whole.cells) > canvas.height:
            canvas.write_right(canvas.width, 0, " more", FAINT)

    def action_slide(self, lines: int) -> None:
        self.top += lines
        self.redraw()

    def on_mouse_scroll_down(self) -> None:
        self.action_slide(2)

    def on_mouse_scroll_up(self) -> None:
        self.action_slide(-2)


class Listing(Drawing):
    """A list under a heading, with a cursor. The mouse calls its screen's `action_move`, as the keys do."""

    index = top = 0  # the row of the cursor, and the first row in view

    def move_to(self, index: int, count: int) -> None:
        self.index = max(0, min(index, count - 1))

    def rows_in_view(self, count: int) -> Iterator[tuple[int, int]]:
        """Yield the line and the index of each row in view.

        It scrolls by half a window: a list that scrolls by lines is sent whole at every key.
        """
        height = self.size.height - 1
        if not self.top <= self.index < self.top + height:
            self.top = self.index - height // 2
        self.top = max(0, min(self.top, count - height))
        return enumerate(range(self.top, min(count, self.top + height)), 1)

    async def on_click(self, event: events.Click) -> None:
        if event.y:
            await self.run_action(f"screen.move({self.top + event.y - 1 - self.index})")

    async def on_mouse_scroll_down(self) -> None:
        await self.run_action("screen.move(1)")

    async def on_mouse_scroll_up(self) -> None:
        await self.run_action("screen.move(-1)")


class Page(Screen[None], inherit_bindings=False):
    """A screen or a dialog: some widgets, over a bar with its keys or a message."""

    app: CatalogApp
    message = ""

    def __init__(self, *widgets: Widget) -> None:
        super().__init__()
        # Held here and never looked up: work may end after a closing screen has lost its widgets.
        self._widgets, self._key_bar = widgets, Drawing(self._draw_keys, "keys")

    def compose(self) -> ComposeResult:
        yield from (*self._widgets, self._key_bar)

    def say(self, message: str) -> None:
        """In place of the keys, until the next key."""
        self.message = message
        self._key_bar.styles.height = min(MOST_MESSAGE_LINES, self._wrapped_message().height)
        self._key_bar.redraw()

    def redraw(self) -> None:
        for drawing in self.query(Drawing):
            drawing.redraw()

    def on_key(self) -> None:
        if self.message:
            self.say("")

    def on_descendant_focus(self) -> None:
        self._key_bar.redraw()

    def _wrapped_message(self) -> Canvas:
        return wrap_text("", [(self.message, ALERT)], self.app.size.width, self.app.terminal)

    def _draw_keys(self, canvas: Canvas) -> None:
        if self.message:
            canvas.paste(self._wrapped_message(), 0, 0)
            return
        bindings = [active.binding for active in self.active_bindings.values()]
        shown = {binding.action: binding for binding in reversed(bindings)}
        always = ALWAYS if "help" in shown else []
        x, end = 0, canvas.width - sum(len(text) for text, _ in always)
        for binding in bindings:
            key = self.app.get_key_display(binding)
            if binding.show and shown[binding.action] is binding and x + len(key + binding.description) + 2 <= end:
                x = canvas.phrases(x, 0, [(key, KEY), (f" {binding.description}  ", "")])
        canvas.phrases(end, 0, always)


class Frame(Page):
    """One of the five screens: it has the tabs above it, and follows the catalog."""

    ALLOW_IN_MAXIMIZED_VIEW = "#tabs, #filter, #keys"
    ESCAPE_TO_MINIMIZE = False
    image, overlays = "", True  # over any maps of gas: an image of another wavelength; the shells and the objects

    def __init__(self, *widgets: Widget) -> None:
        self._tab_bar, self._catching_up = Drawing(self._draw_tabs, "tabs"), asyncio.Lock()
        super().__init__(self._tab_bar, *widgets)

    async def catch_up(self) -> None:
        """Show what has changed in the catalog. Called when it changes, and when the screen comes into view."""

    async def catch_up_or_say(self) -> None:
        """What is under way is left to finish, or a busy catalog would starve it."""
        async with self._catching_up:
            try:
                await self.catch_up()
            except (UserError, OSError) as error:
                self.say(str(error))

    def follow(self) -> None:
        """Catch up in the background, unless the screen is out of sight, is still being built, or is closing."""
        if self.is_active and self._tab_bar.is_running:
            self._tab_bar.redraw()
            self.run_worker(self.catch_up_or_say)  # type: ignore[arg-type]

    async def on_mount(self) -> None:
        await self.catch_up_or_say()

    def on_screen_resume(self) -> None:
        self.follow()

    async def action_image(self) -> None:
        """Show the catalog's next image. After the last comes none."""
        if not (names := await asyncio.to_thread(self.app.catalog.image_names)):
            self.say("There are no images. `hishells images add FILE --name NAME` adds one.")
        self.image = following(self.image, ["", *names])
        self.redraw()

    def action_overlays(self) -> None:
        self.overlays = not self.overlays
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        tabs = [tab for tab, label in TABS.items() for _ in label]  # of each column
        if event.widget is self._tab_bar and event.x < len(tabs):
            self.app.call_later(self.app.action_switch_mode, tabs[event.x])

    def _draw_tabs(self, canvas: Canvas) -> None:
        tabs = [(label, IN_FOCUS if tab == self.app.current_mode else "") for tab, label in TABS.items()]
        end, summary = canvas.phrases(0, 0, tabs), _summary(self.app.jobs)
        text = summary or f"{self.app.catalog.path.parent.name}/{self.app.catalog.path.name}"
        canvas.write_right(canvas.width, 0, text[-max(1, canvas.width - end - 1) :], FIT if summary else FAINT)


def _summary(jobs: Sequence[JobStatus]) -> str:
    """Return a few words for the corner of the screen; none if all is quiet."""
    running, failed = ([job for job in jobs if job.state == state] for state in ("running", "failed"))
    busy = f"{len(running)} running"
    if len(running) == 1 and running[0].kind != COMMAND:
        busy = f"{running[0].kind}: {running[0].stage} {running[0].fraction:.0%}"
    return ", ".join([busy] * bool(running) + [f"{len(failed)} failed"] * bool(failed))


class Line(Input):
    """One line of typing, which is still while nobody types."""

    def __init__(self, value: str = "", placeholder: str = "", id: str | None = None) -> None:
        super().__init__(printable(value), placeholder, id=id, compact=True, select_on_focus=False)
        self.cursor_blink = False
        self.cursor_position = len(self.value)

    def validate_value(self, value: str) -> str:
        return printable(value.replace("\t", " "))  # a paste can hold anything


def heading(title: str) -> Drawing:
    return Drawing(lambda canvas: canvas.title(title), "title")


class Dialog(Page, ModalScreen[None]):
    BINDINGS: ClassVar = [Binding("escape,ctrl+c", "close", "leave", key_display="esc", priority=True)]

    def action_close(self) -> None:
        if self.is_active:
            self.app.pop_screen()


class Prompt(Dialog):
    """Stays open, with the reason, while `answer` refuses the text with a UserError."""

    BINDINGS: ClassVar = [Binding("enter", "submit", "done", priority=True)]

    def __init__(self, title: str, hint: str, answer: Callable[[str], Awaitable[object]], value: str = "") -> None:
        self._answer, self._line = answer, Line(value)
        super().__init__(Vertical(heading(title), self._line, Static(hint, markup=False, id="hint")))

    async def action_submit(self) -> None:
        await self._answer(self._line.value.strip())
        self.action_close()


class Choice(Dialog):
    """A list that narrows to what holds the words typed."""

    BINDINGS: ClassVar = [
        Binding("enter", "choose", "choose", priority=True),
        Binding("down,tab,ctrl+n", "move(1)", "move", key_display="↑ ↓", priority=True),
        Binding("up,shift+tab,ctrl+p", "move(-1)", priority=True),
    ]

    def __init__(self, title: str, options: Sequence[Option]) -> None:
        self._heading, self._options, self._shown, self._list = title, options, options, Listing(self._draw_options)
        self._list.styles.height = 1 + min(len(options), MOST_OPTIONS_SHOWN)
        super().__init__(Vertical(self._list, Line(placeholder="Type to narrow the list")))

    def on_input_changed(self, event: Input.Changed) -> None:
        """First come the labels that hold the words just as they were typed, and of these those that do so earliest."""
        text = event.value.lower()
        found = [each for each in self._options if all(word in " ".join(each[:2]).lower() for word in text.split())]
        places = {label: f"{label.lower()} ".find(text) for label, _, _ in found}
        self._shown = sorted(found, key=lambda option: (places[option[0]] < 0, places[option[0]]))
        self.action_move(-len(self._options))

    def action_move(self, rows: int) -> None:
        self._list.move_to(self._list.index + rows, len(self._shown))
        self._list.redraw()

    async def action_choose(self) -> None:
        if self._shown:
            self.action_close()
            await self._shown[self._list.index][2]()

    def _draw_options(self, canvas: Canvas) -> None:
        canvas.title(self._heading)
        for y, n in self._list.rows_in_view(len(self._shown)):
            label, remark, _ = self._shown[n]
            canvas.write_row(y, label, "", n == self._list.index)
            canvas.write_right(canvas.width, y, remark, "reverse" if n == self._list.index else FAINT)
