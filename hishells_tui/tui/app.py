"""The app: five screens over one catalog, the list of keys, and the command palette."""

import asyncio
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import ClassVar

from textual.binding import Binding
from textual.theme import Theme

from hishells_tui.render.canvas import Canvas, Terminal, wrap_text
from hishells_tui.tui.review import ReviewScreen
from hishells_tui.tui.runs import RunsScreen
from hishells_tui.tui.sky import SkyScreen
from hishells_tui.tui.sql import SqlScreen
from hishells_tui.tui.viewer import ViewerScreen
from hishells_tui.tui.widgets import KEY, TABS, CatalogApp, Choice, Dialog, ScrollingText

SCREENS = {"review": ReviewScreen, "runs": RunsScreen, "sky": SkyScreen, "sql": SqlScreen, "view": ViewerScreen}
WATCH_S = 0.5
KEY_NAMES = {"enter": "enter", "escape": "esc", "pagedown": "pgdn", "pageup": "pgup", "shift+tab": "S-tab"}
OWN_COLOURS = Theme(  # the terminal's own, be it light or dark, with 16 colours or none
    "terminal",
    primary="ansi_cyan",
    foreground="ansi_default",
    background="ansi_default",
    ansi=True,
    variables={"ansi-background": "ansi_default", "ansi-foreground": "ansi_default"},
)
KEYS_WIDTH, COLUMN_WIDTH = 9, 40  # in the list of keys
ABOUT = {
    "list": "The filtered shells. A true one has a round, sharp-edged cavity in the map, closed on both sides in the "
    "slice. Where a run is assessed, `false` is how many of its candidates at that score or above should be false.",
    "map": "Brightness minus that of the surroundings, averaged over a third of the expansion velocity to each side. "
    "Dark is a lack of gas. Dots are the fitted wall at this velocity, and digits are the matches.",
    "slice": "Latitude against velocity through the centre, minus the surroundings. An expanding shell is a dark "
    "ellipse inside the dots, with a bright cap at its left or right. A cavity that continues in velocity is "
    "probably false.",
    "spectrum": "The mean within half a radius of the centre, and that of the surroundings, from 1.4 to 2 radii. A "
    "shell lies below its surroundings between the marked caps, and above them at the caps.",
    "profile": "The map's mean along the fitted ellipse of each radius. A shell is low inside, and peaks at its wall.",
    "channels": "Maps from beyond one cap to beyond the other. An expanding shell opens and closes again.",
    "view": "The cube as observed, with the spectrum at the cursor and a slice along the marked line. Outlines are the "
    "shells at this velocity: orange unjudged, blue shell, cyan likely, yellow unsure, red false. Click or drag to "
    "move the cursor, or to choose a velocity.",
    "facts": "The score, what reviewers said, the fit, the matches, and the physics at the adopted distance.",
}


class Hishells(CatalogApp):
    """Only the bindings that have a tooltip are in the list of keys and in the palette."""

    TITLE = "hishells"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = ALLOW_SELECT = False
    MODES: ClassVar = dict(SCREENS)
    BINDINGS: ClassVar = [
        Binding("1,f1", "switch_mode('review')", tooltip="Open Review"),
        Binding("2,f2", "switch_mode('runs')", tooltip="Open Runs"),
        Binding("3,f3", "switch_mode('sky')", tooltip="Open Sky"),
        Binding("4,f4", "switch_mode('sql')", tooltip="Open SQL"),
        Binding("5,f5", "switch_mode('view')", tooltip="Open View"),
        Binding("colon,ctrl+p", "palette", tooltip="Command palette"),
        Binding("question_mark", "help", tooltip="List the keys"),
        Binding("q,ctrl+c", "quit", tooltip="Quit; runs go on"),
        Binding("ctrl+z", "suspend_process"),
        Binding("ctrl+q", "quit", priority=True, tooltip="Quit; runs go on"),
    ]

    def on_load(self) -> None:
        self.animation_level = "none"
        self.register_theme(OWN_COLOURS)
        self.theme = OWN_COLOURS.name

    def on_ready(self) -> None:
        self.run_worker(self._watch())

    async def action_help(self) -> None:
        keys = self._described(active.binding for active in self.screen.active_bindings.values())
        await self.push_screen(Help((self.focused and self.focused.id) or self.current_mode, keys))

    async def action_palette(self) -> None:
        """Offer every command: the app's, this screen's, then those of the others."""

        async def run(tab: str, action: str) -> None:
            await self.switch_mode(tab)
            await self.run_action(action, self.screen)

        options = [
            (binding.tooltip, keys, partial(run, self.current_mode, f"app.{binding.action}"))
            for binding, keys in self._described(Binding.make_bindings(self.BINDINGS))
        ]
        for tab in sorted(SCREENS, key=lambda tab: tab != self.current_mode):
            for binding, keys in self._described(Binding.make_bindings(SCREENS[tab].BINDINGS)):
                options.append((binding.tooltip, f"{TABS[tab][3:]} {keys:>8}", partial(run, tab, binding.action)))
        await self.push_screen(Choice("Commands", options))

    def get_key_display(self, binding: Binding) -> str:
        return binding.key_display or KEY_NAMES.get(binding.key) or super().get_key_display(binding)

    def _described(self, bindings: Iterable[Binding]) -> list[tuple[Binding, str]]:
        """Return each action once, with its keys."""
        groups: dict[str, list[Binding]] = {}
        for binding in bindings:
            if binding.tooltip:
                groups.setdefault(binding.tooltip, []).append(binding)
        return [(group[0], " ".join(dict.fromkeys(map(self.get_key_display, group)))) for group in groups.values()]

    async def _watch(self) -> None:
        while self.is_headless or sys.stdin.isatty():
            with suppress(OSError):  # a file server may be away for a moment
                await self.look_again()
            await asyncio.sleep(WATCH_S)
        signal.raise_signal(signal.SIGHUP)  # the terminal has gone, and nobody said so


class Help(Dialog):
    BINDINGS: ClassVar = [Binding("q,question_mark", "close")]

    def __init__(self, panel: str, keys: list[tuple[Binding, str]]) -> None:
        super().__init__(ScrollingText(self._write))
        self._panel, self._keys = panel, keys

    def _write(self, width: int, terminal: Terminal) -> Canvas:
        columns = max(1, min(3, width // COLUMN_WIDTH))
        rows = -(-len(self._keys) // columns)
        about = wrap_text(f"The {self._panel} panel, and its keys", [(ABOUT.get(self._panel, ""), "")], width, terminal)
        canvas = Canvas(width, about.height + 1 + rows, terminal)
        canvas.paste(about, 0, 0)
        for n, (binding, keys) in enumerate(self._keys):
            x, y = n // rows * (width // columns), about.height + 1 + n % rows
            canvas.write(max(x + KEYS_WIDTH, canvas.write(x, y, keys, KEY) + 1), y, binding.tooltip)
        return canvas
