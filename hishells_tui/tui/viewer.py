"""The View screen: a cube as it was observed, with a cursor. All is read in the background, so no key waits."""

import asyncio
import math
from functools import partial
from itertools import count
from pathlib import Path
from typing import ClassVar

from textual import events
from textual.binding import Binding
from textual.containers import Grid

from hishells_tui.api.catalog import Measurement, Row, ShellFilter
from hishells_tui.api.viewing import Viewer
from hishells_tui.errors import UserError
from hishells_tui.inputs import parse_number, parse_range
from hishells_tui.render import field as pictures
from hishells_tui.render.canvas import FAINT, TITLE, VERDICT_INKS, Axes, Canvas
from hishells_tui.render.pictures import SKY_MARGIN
from hishells_tui.render.report import guess_report
from hishells_tui.render.text import rounded
from hishells_tui.tui.browser import Browser, open_review
from hishells_tui.tui.review import FILTER_HINT, GO_TO_HINT, PLACE_LIKE, Adjust
from hishells_tui.tui.widgets import Drawing, Frame, Prompt, Reading, following

PANELS = ("channel", "line", "cut")  # the map, the spectrum and the slice
QUESTIONS = {  # the title and the hint of each
    "go_to": ("Go to", GO_TO_HINT),
    "band": ("Velocity", "One velocity in km/s, or a range such as 13:19."),
    "limits": ("Black and white", "LOW:HIGH in the map's unit. An end that is left out follows each map."),
    "angle": ("Angle of the slice", "In degrees, from up through left."),
    "filter": ("Filter", FILTER_HINT),
    "save": ("Save as a figure", "A new .pdf, .png or .svg. For the map alone, first enlarge it with tab."),
}


class ViewerScreen(Frame):
    BINDINGS: ClassVar = [
        Binding("]", "view('step', [1])", "channel", key_display="[ ]", tooltip="Step in velocity"),
        Binding("[", "view('step', [-1])"),
        Binding("v", "ask('band')", "range", tooltip="Type a velocity, or a range"),
        Binding("plus,equals_sign", "view('zoom', [1])", "zoom", key_display="+ -", tooltip="Zoom; also the wheel"),
        Binding("minus", "view('zoom', [-1])"),
        Binding("i", "image", "image", tooltip="Next image, as contours"),
        Binding("e", "fit", "fit", tooltip="Fit a shell from the cursor"),
        Binding("w", "ask('save')", "save", tooltip="Save what is shown as a figure"),
        Binding("g", "ask('go_to')", "go to", tooltip="Go to a place, shell or object"),
        Binding("enter", "review", "review", tooltip="Review the shell at the cursor"),
        Binding("tab", "enlarge", "enlarge", tooltip="Enlarge each panel in turn"),
        Binding("}", "view('step', [0, 1])", "wider", key_display="{ }", tooltip="Fewer or more channels"),
        Binding("{", "view('step', [0, -1])"),
        Binding("n", "switch('is_column')", "column", tooltip="Column density, or the mean"),
        Binding("m", "switch('is_subtracted')", "less mean", tooltip="Take off the mean spectrum"),
        Binding("s", "stretch", "stretch", tooltip="Stretch: linear, root, square"),
        Binding("c", "ask('limits')", "limits", tooltip="Type the colour limits"),
        Binding(">,full_stop", "view('turn', [15])", "slice", key_display="< >", tooltip="Turn the slice"),
        Binding("<,comma", "view('turn', [-15])"),
        Binding("a", "ask('angle')", tooltip="Type the angle of the slice"),
        Binding("r", "overlays", "outlines", tooltip="Hide or show shells, objects"),
        Binding("slash", "ask('filter')", tooltip="Filter the shells"),
        Binding("0", "view('zoom', [-99])", tooltip="Show the whole cube"),
        Binding("pageup", "view('step', [10])", tooltip="Ten channels up; pgdn: down"),
        Binding("pagedown", "view('step', [-10])"),
        Binding("h,left", "view('move', [-1, 0])", key_display="hjkl", tooltip="Move the cursor; also arrows"),
        Binding("l,right", "view('move', [1, 0])"),
        Binding("k,up", "view('move', [0, 1])"),
        Binding("j,down", "view('move', [0, -1])"),
        Binding("H,shift+left", "view('pan', [-1, 0])", key_display="HJKL", tooltip="Pan; also shift-arrows"),
        Binding("L,shift+right", "view('pan', [1, 0])"),
        Binding("K,shift+up", "view('pan', [0, 1])"),
        Binding("J,shift+down", "view('pan', [0, -1])"),
    ]

    def __init__(self) -> None:
        readout = Drawing(self._draw_readout, "filter")
        gas, line, cut = self._panels = [Drawing(partial(self._draw_panel, name), name) for name in PANELS]
        super().__init__(readout, Grid(*self._panels, id="views-of-cube"))
        self._notice = "Opening the cube..."
        self._axes: dict[str | None, Axes] = {}
        self._map = Reading(Viewer.map, gas)
        self._contours = Reading(lambda _sky, *arguments: Viewer.contours(*arguments), gas)  # stale only in velocity
        self._marks, self._cut = Reading(Viewer.marks, gas, readout), Reading(Viewer.cut, cut)
        self._spectrum = Reading(Viewer.spectrum, line, readout)

    @property
    def viewer(self) -> Viewer:
        if not self.app.viewer:
            raise UserError(self._notice)
        return self.app.viewer

    async def catch_up(self) -> None:
        if not self.app.viewer:
            try:
                self.app.viewer = await asyncio.to_thread(Viewer.of_place, self.app.catalog, None, None)
            except UserError as error:
                self._notice = str(error)
        self.redraw()

    # Keys

    def action_view(self, method: str, arguments: list[int]) -> None:
        """Call a method of `View`."""
        getattr(self.viewer.view, method)(*arguments)
        if not self.app.is_key_repeated:
            self.redraw()

    def action_switch(self, name: str) -> None:
        """Limits that were typed for one quantity do not suit another."""
        view = self.viewer.view
        vars(view).update({name: not getattr(view, name), "limits": (-math.inf, math.inf)})
        self.redraw()

    def action_stretch(self) -> None:
        self.viewer.view.stretch = following(self.viewer.view.stretch, list(pictures.STRETCHES))
        self.redraw()

    def action_enlarge(self) -> None:
        self.maximized = following(self.maximized, [None, *self._panels])

    async def action_review(self) -> None:
        crossed, _ = await asyncio.to_thread(self.viewer.marks, self.viewer.view.field, self.app.where)
        if not (shell := self.viewer.shell_under_cursor(crossed)):
            raise UserError("No shell holds the cursor at this velocity. Press e to fit one here.")
        await (await open_review(self.app)).jump(shell["candidate_id"])

    async def action_fit(self) -> None:
        ring, cutout = await asyncio.to_thread(self.viewer.ring)
        review = await open_review(self.app)
        review.display_report(guess_report("New shell", ring, cutout))
        await self.app.push_screen(AdjustInCube(review, self.viewer))

    async def action_ask(self, question: str) -> None:
        stem = self.viewer.name.partition(".fit")[0]
        unused = next(name for n in count(1) if not Path(name := f"{stem}-{n}.pdf").exists())
        typed = {"save": unused, "filter": f"{self.app.where} ".lstrip()}.get(question, "")
        await self.app.push_screen(Prompt(*QUESTIONS[question], partial(self._answer, question), typed))

    async def _answer(self, question: str, text: str) -> None:
        match question:
            case "go_to":
                await self.app.open_viewer(await asyncio.to_thread(self._find, text))
            case "band":
                self.viewer.choose_band(parse_range(text if ":" in text else f"{text}:{text}"))
            case "limits":
                if len(set(limits := parse_range(text or ":"))) == 1:
                    raise UserError("The two limits must differ.")
                self.viewer.view.limits = limits
            case "angle":
                self.viewer.view.angle_deg = parse_number(text) % 180
            case "filter":
                await asyncio.to_thread(self.app.catalog.count, where := ShellFilter.parse(text))  # which checks it
                self.app.where = where
            case "save":
                shown = self.app.where if self.overlays else None, self.image, self.maximized is not self._panels[0]
                await asyncio.to_thread(self.viewer.save, Path(text).expanduser(), *shown)
                self.say(f"Saved {text}.")
        self.redraw()

    def _find(self, text: str) -> Row:
        """A place or a listed object, or else a shell."""
        catalog = self.app.catalog
        if PLACE_LIKE.search(text) or catalog.objects_named(text):
            return dict(zip(("l_deg", "b_deg", "v_lsr_kms"), catalog.place(text), strict=True))
        return catalog.find(text)

    # The mouse

    def on_mouse_down(self, event: events.MouseEvent) -> None:
        """In the map it moves the cursor, and in the spectrum or the slice it chooses the velocity."""
        if event.button and event.widget and (axes := self._axes.get(event.widget.id)):
            x, y = axes.place(event.x, event.y)
            if event.widget.id == "channel":
                self.viewer.view.point_at(x, y)
            else:
                self.viewer.step_to(x)
            self.redraw()

    on_mouse_move = on_mouse_down

    def on_mouse_scroll_up(self, event: events.MouseEvent) -> None:
        if event.widget and event.widget.id in self._axes:
            steps = 1 if isinstance(event, events.MouseScrollUp) else -1
            self.action_view("zoom" if event.widget.id == "channel" else "step", [steps])

    on_mouse_scroll_down = on_mouse_scroll_up

    # Drawing

    def _draw_readout(self, canvas: Canvas) -> None:
        if not (viewer := self.app.viewer):
            canvas.write(0, 0, self._notice, FAINT)
            return
        view, field = viewer.view, viewer.view.field
        end = canvas.write(0, 0, pictures.position_text(view)) + 2
        if (spectrum_k := self._spectrum.of(viewer, _every_channel(field), *view.cursor, stale=False)) is not None:
            value = viewer.value(field, spectrum_k)
            end = canvas.write(end, 0, "blank" if math.isnan(value) else f"{rounded(value, 4)} {field.unit}", TITLE)
        shell = viewer.shell_under_cursor(self._shown_marks(viewer)[0])
        text, ink = (shell["name"], VERDICT_INKS.get(shell["verdict"], "")) if shell else (viewer.name, FAINT)
        canvas.write(max(end + 2, canvas.width - len(text)), 0, text, ink)

    def _draw_panel(self, name: str, canvas: Canvas) -> None:
        if not (viewer := self.app.viewer):
            return
        view = viewer.view
        if name == "channel":
            view.room = max(1, canvas.width - SKY_MARGIN), 2 * max(1, canvas.height - 4)
            self._draw_map(canvas, viewer)
        elif name == "line":
            if (kelvin := self._spectrum.of(viewer, _every_channel(view.field), *view.cursor)) is not None:
                self._axes[name] = pictures.draw_spectrum(canvas, view, viewer.velocities_kms(), kelvin)
        elif cut := self._cut.of(viewer, _every_channel(view.field), *view.cursor, view.angle_deg):
            self._axes[name] = pictures.draw_slice(canvas, view, viewer.velocities_kms(), cut)

    def _draw_map(self, canvas: Canvas, viewer: Viewer) -> None:
        if not (shown := self._map.of(viewer, viewer.view.field)):
            canvas.write(2, 1, "Reading...", FAINT)
            return
        contours = self._contours.of((viewer, shown.edges), viewer, shown, self.image) if self.image else None
        axes = self._axes["channel"] = pictures.draw_map(canvas, viewer.view, shown, contours)
        pictures.draw_marks(axes, viewer.grid, *self._shown_marks(viewer))
        pictures.draw_cursor(axes, viewer.view)

    def _shown_marks(self, viewer: Viewer) -> tuple[list[Row], list[Row]]:
        marks = self.overlays and self._marks.of(viewer, viewer.view.field, self.app.where, self.app.contents)
        return marks or ([], [])


class AdjustInCube(Adjust):
    """Fits in the viewer's cube, which no run need have searched. Leaving it goes back to the viewer."""

    BINDINGS: ClassVar = [Binding("escape,ctrl+c", "leave", "leave", key_display="esc", priority=True)]

    def __init__(self, review: Browser, viewer: Viewer) -> None:
        super().__init__(review)
        self._viewer = viewer

    async def action_leave(self) -> None:
        self.action_close()
        await self._review.select(self._review.cursor.index)
        await self.app.switch_mode("view")

    def _fit(self) -> tuple[Measurement, Row]:
        return self._viewer.fit(self._ring)

    def _keep(self) -> Row | None:
        return self.app.catalog.reviewer().keep_fit(self._fitted or self._viewer.fit(self._ring, is_held=True)[0])


def _every_channel(field: pictures.Field) -> pictures.Field:
    """So that a step in velocity reads neither the spectrum nor the slice again."""
    return field._replace(channels=range(0), is_column=False)
