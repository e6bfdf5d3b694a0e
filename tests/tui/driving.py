"""The app without a terminal: keys go in, and the text of the screen comes out."""

import asyncio
from contextlib import asynccontextmanager

from textual import events
from textual.keys import _character_to_key, key_to_character

from hishells_tui.tui.app import Hishells


class Sitting:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    def panel(self, name):
        widget = next(found for screen in reversed(self.app.screen_stack) for found in screen.query(f"#{name}"))
        return "\n".join(widget.render_line(y).text for y in range(widget.size.height))

    @property
    def shown(self):
        """The name above the facts."""
        return self.panel("facts").split()[0]

    async def press(self, *keys):
        """All at once, as they come over a slow link."""
        for key in keys:
            name = _character_to_key(key) if len(key) == 1 else key
            await self.app.on_event(events.Key(name, key if len(key) == 1 else key_to_character(key)))
        await asyncio.wait_for(self.app.waiting_keys.join(), 30)
        await self.pilot.pause(0)
        await asyncio.wait_for(self.app.screen.wait_for_refresh(), 30)  # which lays it out, if a key has changed that
        await self.pilot.pause(0)  # a widget draws itself when it hears of its new size

    async def answer(self, key, text):
        await self.press(key, "ctrl+u", *text, "enter")

    async def sees(self, text, gone=False, panel=None):
        def is_as_wanted():
            return (text in " ".join((self.panel(panel) if panel else self.text).split())) != gone

        await self.until(is_as_wanted, f"{text!r} never {'went' if gone else 'came'}")

    async def until(self, is_done, complaint):
        for attempt in range(300):
            if is_done():
                return
            await self.app.look_again()
            await asyncio.sleep(min(0.3, 0.02 * attempt))
        raise AssertionError(f"{complaint}:\n{self.text}")


@asynccontextmanager
async def sitting(catalog, size=(80, 24), ascii=False, blind=False, viewer=None):
    app = Hishells(catalog.blinded() if blind else catalog, ascii, viewer)
    async with app.run_test(size=size) as pilot:
        opened = Sitting(app, pilot)
        await opened.press()
        yield opened
