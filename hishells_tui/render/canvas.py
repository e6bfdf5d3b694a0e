"""A rectangle of characters to draw on."""

from itertools import groupby
from operator import itemgetter

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style

from hishells_tui.render.look import FAINT, TITLE, Look
from hishells_tui.render.text import printable

Cell = tuple[str, str]  # a character, and its ink as a Rich style
Phrase = tuple[str, str]  # a text, and its ink


class Canvas:
    """Row 0 is at the top. What falls outside is dropped, so a picture never fails for want of room."""

    def __init__(self, width: int, height: int, look: Look) -> None:
        self.width, self.height, self.look = max(0, width), max(0, height), look
        self.cells: list[list[Cell]] = [[(" ", "")] * self.width for _ in range(self.height)]

    def write(self, x: int, y: int, text: str, ink: str = "") -> int:
        """Any text, made safe. Returns the column after it."""
        for character in self.look.spell(printable(text)):
            width = 1 if character.isascii() else cell_len(character)
            if 0 <= y < self.height and 0 <= x <= self.width - width:
                row = self.cells[y]
                if width:
                    row[x : x + width] = [(character, ink), ("", ink)][:width]
                elif x:
                    row[x - 1] = (row[x - 1][0] + character, ink)
            x += width
        return x

    def phrases(self, x: int, y: int, phrases: list[Phrase]) -> int:
        for text, ink in phrases:
            x = self.write(x, y, text, ink)
        return x

    def write_right(self, end: int, y: int, text: str, ink: str = "") -> None:
        self.write(end - cell_len(self.look.spell(printable(text))), y, text, ink)

    def write_row(self, y: int, text: str, ink: str, is_selected: bool) -> None:
        """A row of a list, from edge to edge."""
        self.write(0, y, text.ljust(self.width), f"{ink} reverse" if is_selected else ink)

    def mark(self, x: int, y: int, character: str, ink: str) -> None:
        """A sign over a map, on the map's own background."""
        if self.holds(x, y):
            beneath, colours = self.cells[y][x]
            foreground, on, background = colours.partition(" on ")
            self.write(x, y, character, ink + on + (foreground if on and beneath == "█" else background))

    def holds(self, x: int, y: int) -> bool:
        return 0 <= x < self.width and 0 <= y < self.height

    def title(self, text: str, *legends: list[Phrase]) -> None:
        """A rule along the top, ending in the first of these legends that fits."""
        start = self.write(0, 0, text, TITLE) + 1
        self.write(start, 0, "─" * (self.width - start), FAINT)
        for legend in legends:
            x = self.width - sum(cell_len(self.look.spell(words)) for words, _ in legend) - 1
            if x >= start - 1:
                self.phrases(x, 0, [(" ", ""), *legend])
                return

    def paste(self, other: "Canvas", x: int, y: int) -> None:
        for row, cells in zip(self.cells[y:], other.cells, strict=False):
            row[x : x + other.width] = cells[: max(0, self.width - x)]

    def lines(self) -> list[list[Segment]]:
        return [
            [Segment("".join(map(itemgetter(0), run)), Style.parse(ink)) for ink, run in groupby(row, itemgetter(1))]
            for row in self.cells
        ]

    def __str__(self) -> str:
        return "\n".join("".join(map(itemgetter(0), row)).rstrip() for row in self.cells)
