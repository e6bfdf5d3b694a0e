"""Text, under a title if it has one, wrapped on a canvas as tall as it needs."""

import re
import textwrap
from collections.abc import Iterable

from hishells_tui.render.canvas import Canvas, Phrase
from hishells_tui.render.facts import Fact
from hishells_tui.render.look import FAINT, Look
from hishells_tui.render.text import printable

LABEL_WIDTH = 8
LABEL = re.compile(r".{,24}? {2,}(?=\S)(?!.*\S  )")  # of a line in two columns


def fact_sheet(title: str, facts: Iterable[Fact], width: int, look: Look) -> Canvas:
    lines = [
        [(f"{label * (n == 0):{LABEL_WIDTH}}", FAINT), (line, ink)]
        for label, text, ink in facts
        for n, line in enumerate(textwrap.wrap(look.spell(printable(text)), max(8, width - LABEL_WIDTH)))
    ]
    return _sheet(title, lines, width, look)


def text_sheet(title: str, paragraphs: Iterable[Phrase], width: int, look: Look) -> Canvas:
    """A line in two columns wraps within its second."""
    lines = []
    for text, ink in paragraphs:
        text = look.spell(printable(text))
        indent = " " * min(len(label[0]), width // 2) if (label := LABEL.match(text)) else ""
        lines += [[(line, ink)] for line in textwrap.wrap(text, max(8, width), subsequent_indent=indent) or [""]]
    return _sheet(title, lines, width, look)


def _sheet(title: str, lines: list[list[Phrase]], width: int, look: Look) -> Canvas:
    canvas = Canvas(width, bool(title) + len(lines), look)
    if title:
        canvas.title(title)
    for y, line in enumerate(lines, bool(title)):
        canvas.phrases(0, y, line)
    return canvas
