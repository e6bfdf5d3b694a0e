"""The list, the pictures and the facts, laid out, with one of them enlarged on request."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Grid

from hishells_tui.render import pictures
from hishells_tui.render.canvas import Canvas
from hishells_tui.render.dossier import Dossier
from hishells_tui.render.look import Look
from hishells_tui.render.sheets import fact_sheet
from hishells_tui.tui.drawing import Drawing, Sheet

ORDER = ("list", "map", "slice", "spectrum", "profile", "channels", "facts")  # of the tab key


class Panels(Grid):
    PICTURES: ClassVar = {
        "map": pictures.draw_map,
        "slice": pictures.draw_slice,
        "channels": pictures.draw_strip,
        "profile": pictures.draw_profile,
        "spectrum": pictures.draw_spectrum,
    }

    def __init__(self, draw_list: Callable[[Canvas], None]) -> None:
        super().__init__()
        self.dossier: Dossier | None = None
        self.step, self.overlays, self.enlarged = 0, True, ""
        self.list, self._facts = Drawing(draw_list, "list", focusable=True), Sheet(self._write_facts, "facts")

    def compose(self) -> ComposeResult:
        yield self.list
        for name in self.PICTURES:
            if name == "channels":
                yield self._facts
            yield Drawing(partial(self._draw_picture, name), name, focusable=True)

    def show(self, dossier: Dossier | None) -> None:
        """The velocity and the scrolling are kept only while the shell is the same."""
        if not (dossier and self.dossier and dossier.title == self.dossier.title and dossier.shell):
            self.step = self._facts.top = 0
        self.dossier = dossier

    def step_by(self, channels: int) -> None:
        portrait = self.dossier and self.dossier.portrait
        if portrait and portrait.velocity_at(self.step + channels) != portrait.velocity_at(self.step):
            self.step += channels

    def enlarge(self, name: str) -> None:
        """One panel, or none for all of them."""
        self.enlarged = name
        self.set_class(bool(name), "-enlarged")
        for panel in self.children:
            panel.set_class(panel.id == name, "-chosen")
        self.screen.set_focus(self.get_child_by_id(name or "list"))

    def focus_next(self, direction: int) -> None:
        names = [name for name in ORDER if self.enlarged or self.get_child_by_id(name).display]
        now = self.screen.focused.id if self.screen.focused else None
        name = names[(names.index(now) + direction) % len(names)] if now in names else "list"
        if self.enlarged:
            self.enlarge(name)
        else:
            self.screen.set_focus(self.get_child_by_id(name))

    def _draw_picture(self, name: str, canvas: Canvas) -> None:
        if self.dossier and self.dossier.portrait:
            self.PICTURES[name](canvas, pictures.View(self.dossier.portrait, self.step, self.overlays))
        elif self.dossier and name in ("map", self.enlarged):
            canvas.paste(
                fact_sheet("Map", [("none", self.dossier.why_no_pictures, "")], canvas.width, canvas.look), 0, 0
            )

    def _write_facts(self, width: int, look: Look) -> Canvas:
        return fact_sheet(self.dossier.title, self.dossier.facts, width, look) if self.dossier else Canvas(0, 0, look)
