"""What goes to the terminal: as few bytes as will do, and only ASCII if that was asked for."""

import re
from codecs import getincrementaldecoder
from functools import cache, partial

from textual.drivers import linux_driver

from hishells_tui.render.look import as_ascii

RESET = "\x1b[0m"
RUN = re.compile(r"\x1b\[([\d;]+)m([^\x1b]*)\x1b\[0m|([^\x1b]+|\x1b)")  # styled text, or anything else
IDLE_MOVES = re.compile(r"(?:\x1b\[\d+;\d+H|\n)+(?=\x1b\[\d+;\d+H)")  # of the cursor, before another
CODE = re.compile(r"[34]8;5;\d+|[34]8;2;\d+;\d+;\d+|\d+")
PLAIN = ("", "39", "49")


class Wire(linux_driver.LinuxDriver):
    def write(self, data: str) -> None:
        super().write(squeezed(data))

    def start_application_mode(self) -> None:
        # Textual would end the app at a key that is not UTF-8, such as a Latin-1 terminal's é.
        vars(linux_driver)["getincrementaldecoder"] = lambda name: partial(getincrementaldecoder(name), "replace")
        super().start_application_mode()


class AsciiWire(Wire):
    def write(self, data: str) -> None:
        super().write(as_ascii(data))


def squeezed(data: str) -> str:
    """Textual sets both colours before each run of text and resets them after it. Send only what changes."""
    parts, pen = [], PLAIN
    for codes, text, other in RUN.findall(IDLE_MOVES.sub("", data)):
        wanted = _pen(codes)
        if text.isspace() and not (wanted[0] or pen[0]):
            wanted = ("", pen[1], wanted[2])  # a space shows no foreground
        if wanted != pen:
            if wanted[0] != pen[0] or wanted == PLAIN:
                changes = ["0", *(code for code, plain in zip(wanted, PLAIN, strict=True) if code != plain)]
            else:
                changes = [code for code, held in zip(wanted, pen, strict=True) if code != held]
            parts.append(f"\x1b[{';'.join(changes)}m")
        parts.append(text or other)
        pen = wanted
    return "".join(parts) + RESET * (pen != PLAIN)


@cache
def _pen(codes: str) -> tuple[str, str, str]:
    """The attributes, foreground and background that these codes set."""
    attributes, (_, foreground, background) = [], PLAIN
    for code in CODE.findall(codes):
        if len(code) > 1 and code[0] in "39":
            foreground = code
        elif len(code) > 1 and code.startswith(("4", "10")):
            background = code
        else:
            attributes.append(code)
    return ";".join(attributes), foreground, background
