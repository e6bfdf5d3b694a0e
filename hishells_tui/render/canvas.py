"""A rectangle of characters to write and plot on: text, axes, curves in Braille dots, and images in half blocks."""

import math
import os
import re
import sys
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import numpy as np
from numpy.typing import ArrayLike
from rich.cells import cell_len
from rich.color import Color
from rich.console import Console
from rich.segment import Segment
from rich.style import Style

from hishells_tui.inputs import Range
from hishells_tui.render.text import printable

# The terminal's own sixteen colours, so that light and dark backgrounds both work.
FAINT = "dim"
TITLE = "bold"
FIT = "cyan"
MATCH = "bold green"
ALERT = "yellow"
VERDICT_INKS = {"shell": "green", "likely": "cyan", "unsure": "yellow", "false": "red", "disputed": "magenta"}
# Of an outline on gas, where the terminal's own colours would be lost, and green is taken by contours.
VERDICT_COLOURS = {
    "shell": "#0087ff",
    "likely": "#00ffff",
    "unsure": "#ffd700",
    "false": "#d70000",
    "disputed": "#af5fff",
}
VERDICT_MARKS = {"shell": "S", "likely": "L", "unsure": "U", "false": "F", "disputed": "!", "duplicate": "="}

SPELLINGS = str.maketrans({"±": "+-", "≥": ">=", "°": "", "☉": "sun", "²": "2", "³": "3", "⁰": "0", "⁻": "-"})
SIGN_PAIRS = "─- −- –- —- ┊: ·. …. ■# •* ×x ′' ‘' ’' ″\" “\" ”\" ▲^ ↑^ ↓v ←< →> ▶>"  # each with its nearest in ASCII
LOOKALIKES = {pair[0]: pair[1] for pair in SIGN_PAIRS.split()}

Box = tuple[int, int, int, int]  # the left, top, width and height, in cells
Phrase = tuple[str, str]  # a text or one cell's character, and its ink as a Rich style
Fact = tuple[str, str, str]  # a label, a text and its ink

LABEL_WIDTH, RULE_WIDTH = 8, 5
LABEL = re.compile(r".{,24}? {2,}(?=\S)(?!.*\S  )")  # of a line in two columns

BRAILLE = 0x2800
BRAILLE_DOTS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])  # [row, column] of a cell
CURVE_SAMPLES = 18  # in each column of cells, so that the steep parts of a curve are joined

# Gas runs from black to white, here and in the figures. Grey is the only even ramp among a terminal's 256 colours, it
# prints well, and it leaves every hue for what is drawn over it. These two hues are among the 256 too.
BLANK_COLOUR, WALL_COLOUR = "#5f5f87", "#ff5f00"
RING = f"bold {WALL_COLOUR}"
RAMP = [f"color({n})" for n in (16, *range(232, 256), 231)]
TRUE_RAMP = [f"#{grey:02x}{grey:02x}{grey:02x}" for grey in range(0, 256, 5)]  # finer steps only cost bytes
SHADES, ASCII_SHADES, BLANK = " ░▒▓█", "  .:+*#%@", "/"


@dataclass(frozen=True)
class Terminal:
    """What a terminal can show."""

    ascii: bool = True
    colours: bool = False  # 256 or more: with fewer, maps are shaded with characters
    true_colour: bool = False
    cell_pixels: tuple[int, int] | None = None  # down and across, if maps are also drawn in real pixels

    @classmethod
    def of(cls, console: Console, ascii: bool | None = None) -> "Terminal":
        """For this console. Unless told, ASCII where the locale is not UTF-8."""
        colours = console.color_system in ("256", "truecolor") and "NO_COLOR" not in os.environ
        return cls(not _is_utf8_locale() if ascii is None else ascii, colours, console.color_system == "truecolor")

    def spell(self, text: str) -> str:
        """The text in characters that this terminal has."""
        return as_ascii(text.translate(SPELLINGS)) if self.ascii else text


def as_ascii(text: str) -> str:
    """The nearest ASCII that fills as many cells."""
    return text if text.isascii() else "".join(c if c.isascii() else _lookalike(c) for c in text)


def _lookalike(character: str) -> str:
    base = LOOKALIKES.get(character) or unicodedata.normalize("NFD", character)[0]
    width = cell_len(character)
    return (base if base.isascii() else "?" * width).ljust(width)[:width]


def _is_utf8_locale() -> bool:
    """By its name, since a host often lacks the locale that SSH forwards. Python itself replaces C by C.UTF-8."""
    names = [os.environ.get(variable) for variable in ("LC_ALL", "LC_CTYPE", "LANG")]
    if sys.flags.utf8_mode and names[1] == "C.UTF-8":
        del names[1]
    return "UTF" in next(filter(None, names), "C").upper()


class Canvas:
    """Row 0 is at the top. What falls outside is dropped, so a picture never fails for want of room."""

    def __init__(self, width: int, height: int, terminal: Terminal) -> None:
        self.width, self.height, self.terminal = max(0, width), max(0, height), terminal
        self.cells: list[list[Phrase]] = [[(" ", "")] * self.width for _ in range(self.height)]
        self.pictures: dict[Box, np.ndarray] = {}  # [row, column, RGB] in real pixels, to lay over the maps' cells

    def write(self, x: int, y: int, text: str, ink: str = "") -> int:
        """Any text, made safe. Returns the column after it."""
        for character in self.terminal.spell(printable(text)):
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
        self.write(end - cell_len(self.terminal.spell(printable(text))), y, text, ink)

    def write_row(self, y: int, text: str, ink: str, is_selected: bool) -> None:
        """A row of a list, from edge to edge."""
        self.write(0, y, text.ljust(self.width), f"{ink} reverse" if is_selected else ink)

    def mark(self, x: int, y: int, character: str, ink: str) -> None:
        """A sign over a map, on the map's own background."""
        if self.holds(x, y):
            beneath, colours = self.cells[y][x]
            foreground, on, background = colours.partition(" on ")
            ink += on + (foreground if on and beneath == "█" else background)
            self.cells[y][x] = self.terminal.spell(character), ink

    def holds(self, x: int, y: int) -> bool:
        return 0 <= x < self.width and 0 <= y < self.height

    def title(self, text: str, *legends: list[Phrase]) -> None:
        """A rule along the top, ending in the first of these legends that fits."""
        start = self.write(0, 0, text, TITLE) + 1
        self.write(start, 0, "─" * (self.width - start), FAINT)
        for legend in legends:
            x = self.width - sum(cell_len(self.terminal.spell(words)) for words, _ in legend) - 1
            if x >= start - 1:
                self.phrases(x, 0, [(" ", ""), *legend])
                return

    def paste(self, other: "Canvas", x: int, y: int) -> None:
        for row, cells in zip(self.cells[y:], other.cells, strict=False):
            row[x : x + other.width] = cells[: max(0, self.width - x)]
        self.pictures |= {(left + x, top + y, *size): rgb for (left, top, *size), rgb in other.pictures.items()}  # type: ignore[misc]

    def lines(self) -> list[list[Segment]]:
        return [
            [Segment("".join(map(itemgetter(0), run)), Style.parse(ink)) for ink, run in groupby(row, itemgetter(1))]
            for row in self.cells
        ]

    def __str__(self) -> str:
        return "\n".join("".join(map(itemgetter(0), row)).rstrip() for row in self.cells)


def wrap_facts(title: str, facts: Iterable[Fact], width: int, terminal: Terminal) -> Canvas:
    """Labels beside their wrapped texts, on a canvas as tall as they need."""
    lines = []
    for label, text, ink in facts:
        gap = " " if len(label) >= LABEL_WIDTH else ""
        wrapped = textwrap.wrap(terminal.spell(printable(text)), max(8, width - LABEL_WIDTH), initial_indent=gap)
        lines += [[(f"{label * (n == 0):{LABEL_WIDTH}}", FAINT), (line, ink)] for n, line in enumerate(wrapped)]
    return _titled(title, lines, width, terminal)


def wrap_text(title: str, paragraphs: Iterable[Phrase], width: int, terminal: Terminal) -> Canvas:
    """Paragraphs on a canvas as tall as they need. A line in two columns wraps within its second."""
    lines = []
    for text, ink in paragraphs:
        text = terminal.spell(printable(text))
        indent = " " * min(len(label[0]), width // 2) if (label := LABEL.match(text)) else ""
        lines += [[(line, ink)] for line in textwrap.wrap(text, max(8, width), subsequent_indent=indent) or [""]]
    return _titled(title, lines, width, terminal)


def _titled(title: str, lines: list[list[Phrase]], width: int, terminal: Terminal) -> Canvas:
    """A long title goes on in the next lines, and leaves room for a word at the end of its rule."""
    titles = textwrap.wrap(printable(title), max(8, width - RULE_WIDTH))
    canvas = Canvas(width, len(titles) + len(lines), terminal)
    for y, line in enumerate([*([(text, TITLE)] for text in titles), *lines]):
        canvas.phrases(0, y, line)
    if titles:
        canvas.title(titles[0])
    return canvas


# Plots


def ticks(limits: Range, most: float) -> list[tuple[float, str]]:
    """Round values between the limits, with their labels: about so many, and never fewer than two."""
    low, high = sorted(limits)
    power = math.floor(math.log10((high - low) / max(most, 2))) + 1
    best: list[tuple[float, str]] = []
    for exponent, digit in ((e, d) for e in (power, power - 1, power - 2) for d in (5, 2, 1)):
        step = digit * 10.0**exponent
        values = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
        if len(values) > most and len(best) >= 2:
            break
        best = [(value, f"{value:.{max(0, -exponent)}f}") for value in values]
    return best


def _placed_ticks(along: Range | np.ndarray, cells: int, most: float) -> list[tuple[int, float, str]]:
    """The cell, value and label of each tick of an edge, whose values are given at even steps and may be NaN."""
    values, places = np.array(along), np.linspace(0, cells, len(along))
    order = values.argsort()[: np.isfinite(values).sum()]
    if cells < 1 or not order.size or values[order[0]] == values[order[-1]]:
        return []
    found = ticks((values[order[0]], values[order[-1]]), most)
    return [(min(cells - 1, int(np.interp(at, values[order], places[order]))), at, label) for at, label in found]


@dataclass(frozen=True)
class Axes:
    """A box of a canvas, and the values at its edges: left then right, bottom then top."""

    canvas: Canvas
    left: int
    top: int
    width: int
    height: int
    x_limits: Range
    y_limits: Range

    @property
    def picture(self) -> np.ndarray | None:
        """The real pixels of the map that fills the box, if it has any."""
        return self.canvas.pictures.get((self.left, self.top, self.width, self.height))

    def shade(self, image: np.ndarray) -> None:
        """Fill the box with a map, as `shaded` does."""
        terminal = self.canvas.terminal
        self.canvas.paste(shaded(image, self.width, self.height, terminal), self.left, self.top)
        if terminal.cell_pixels and self.width > 0 and self.height > 0:
            shape = self.height * terminal.cell_pixels[0], self.width * terminal.cell_pixels[1]
            colours = np.array([Color.parse(colour).triplet for colour in (*TRUE_RAMP, BLANK_COLOUR)], np.uint8)
            rgb = colours[_levels(image, *shape, len(TRUE_RAMP))]
            self.canvas.pictures[self.left, self.top, self.width, self.height] = rgb

    def shares(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """How far across the box a point is, and how far down."""
        (left, right), (bottom, top) = self.x_limits, self.y_limits
        return np.subtract(x, left) / (right - left), np.subtract(top, y) / (top - bottom)

    def bins(self, x: ArrayLike, y: ArrayLike, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Divide the box into so many rows and columns. Return which points are in it, and their rows and columns."""
        shares = np.reshape(self.shares(x, y), (2, -1))[::-1]  # [(down, across), point]
        inside = np.flatnonzero(((shares >= 0) & (shares <= 1)).all(0))
        rows, columns = np.minimum(shares[:, inside].T * shape, np.subtract(shape, 1)).astype(int).T
        return inside, rows, columns

    def cell(self, x: float, y: float) -> tuple[int, int] | None:
        """The column and row of the canvas that hold a point, if it is in the box."""
        inside, rows, columns = self.bins(x, y, (self.height, self.width))
        return (self.left + int(columns[0]), self.top + int(rows[0])) if inside.size else None

    def place(self, column: int, row: int) -> tuple[float, float]:
        """The values at the middle of a cell."""
        across, down = (column + 0.5 - self.left) / self.width, (row + 0.5 - self.top) / self.height
        return float(np.interp(across, (0, 1), self.x_limits)), float(np.interp(down, (0, 1), self.y_limits[::-1]))

    def mark(self, x: float, y: float, character: str, ink: str) -> None:
        if cell := self.cell(x, y):
            self.canvas.mark(*cell, character, ink)

    def badge(self, x: float, y: float, text: str, ink: str) -> None:
        """Text that starts at a point, and stands out from any gas."""
        if cell := self.cell(x, y):
            self.canvas.write(*cell, text[: self.left + self.width - cell[0]], f"{ink} reverse")

    def guide(self, x: float, ink: str) -> None:
        """An upright line, behind whatever is drawn."""
        if cell := self.cell(x, self.y_limits[0]):
            for row in range(self.top, self.top + self.height):
                if self.canvas.holds(cell[0], row) and self.canvas.cells[row][cell[0]][0] == " ":
                    self.canvas.write(cell[0], row, "┊", ink)

    def label_x(self, unit: str, is_longitude: bool = False, along: np.ndarray | None = None) -> None:
        """Numbers in the row under the box, and the unit at its left.

        They are the box's own values, or else those `along` it at even steps from edge to edge.
        """
        row = self.top + self.height
        free = self.canvas.write(max(0, self.left - len(unit) - 1), row, unit, FAINT) + 1
        most = self.width / (9 if is_longitude else 5 + self.width / 60)
        for column, value, label in sorted(_placed_ticks(self.x_limits if along is None else along, self.width, most)):
            if is_longitude:
                label = f"{round(value, 6) % 360:.{len(label.partition('.')[2])}f}"
            if (start := min(self.left + column - len(label) // 2, self.canvas.width - len(label))) >= free:
                free = self.canvas.write(start, row, label, FAINT) + 1

    def label_y(self, along: np.ndarray | None = None) -> None:
        """Numbers at the left of the box."""
        most = min(self.height / 1.6, 2 + self.height / 4)
        for row, value, label in _placed_ticks((self.y_limits if along is None else along)[::-1], self.height, most):
            label = label if len(label) < self.left else f"{value:g}".replace("0.", ".", abs(value) < 1)
            if len(label) <= self.left:
                self.canvas.write_right(max(self.left - 1, len(label)), self.top + row, label, FAINT)

    def curve(self, x: np.ndarray, y: np.ndarray, ink: str, dotted: bool = False) -> None:
        """Through points of rising x, with gaps where y is NaN."""
        count = self.width * (1 if dotted else CURVE_SAMPLES)
        places = np.interp((np.arange(count) + 0.25) / count, (0, 1), self.x_limits)
        self.trace(places, np.interp(places, x, y, np.nan, np.nan).clip(*self.y_limits), ink, "." if dotted else "*")

    def trace(self, x: np.ndarray, y: np.ndarray, ink: str, sign: str) -> None:
        """A fine dot at each of these points. In ASCII it is the `sign`."""
        dots = np.zeros(self._dots_shape, bool)
        dots[self.bins(x, y, dots.shape)[1:]] = True
        self._stipple(dots, ink, lambda *_: sign)

    def contours(self, image: np.ndarray, levels: Sequence[float], ink: str) -> None:
        """Over a map that fills the box. In ASCII the lowest level is drawn with a, the next with b, and so on."""
        values = _resized(image, *self._dots_shape)
        passed = np.where(np.isnan(values), np.nan, np.searchsorted(levels, values, side="right"))
        around = np.pad(passed, 1, mode="edge")
        neighbours = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
        dots = np.any([passed > neighbour for neighbour in neighbours], axis=0)
        self._stipple(dots, ink, lambda row, column: contour_letter(int(passed[row, column]) - 1))

    @property
    def _dots_shape(self) -> tuple[int, int]:
        tall, wide = (1, 1) if self.canvas.terminal.ascii else BRAILLE_DOTS.shape
        return (self.height * tall, self.width * wide) if self.picture is None else self.picture.shape[:2]

    def _stipple(self, dots: np.ndarray, ink: str, ascii_sign: Callable[[int, int], str]) -> None:
        if self.picture is not None:
            self.picture[dots] = (Style.parse(ink).color or Color.default()).get_truecolor()
        elif dots.any():
            cells = dots.reshape(self.height, len(dots) // self.height, self.width, -1)
            codes = np.einsum("rics,is->rc", cells, BRAILLE_DOTS[: cells.shape[1], : cells.shape[3]])
            for row, column in np.argwhere(codes).tolist():
                sign = ascii_sign(row, column) if self.canvas.terminal.ascii else chr(BRAILLE + codes[row, column])
                self.canvas.mark(self.left + column, self.top + row, sign, ink)


def contour_letter(level: int) -> str:
    return chr(ord("a") + min(level, 25))


def shaded(image: np.ndarray, width: int, height: int, terminal: Terminal) -> Canvas:
    """`image` runs from 0 for dark to 1 for bright, with its first row at the bottom and NaN for blank."""
    canvas = Canvas(width, height, terminal)
    if not (canvas.width and canvas.height):
        return canvas
    if terminal.colours and not terminal.ascii:
        ramp = TRUE_RAMP if terminal.true_colour else RAMP
        levels, colours = _levels(image, 2 * height, width, len(ramp)).tolist(), [*ramp, BLANK_COLOUR]
        canvas.cells = [list(_half_blocks(*rows, colours)) for rows in zip(levels[::2], levels[1::2], strict=True)]
        return canvas
    if terminal.colours:  # with characters too, so that the map can be pasted into a message
        shades = [ASCII_SHADES[n * len(ASCII_SHADES) // len(RAMP)] for n in range(len(RAMP))]
        inks = [f"{RAMP[max(0, n - 2)]} on {RAMP[n]}" for n in range(len(RAMP))]
        steps = [*zip(shades, inks, strict=True), (BLANK, "")]
    else:
        steps = [(shade, "") for shade in (ASCII_SHADES if terminal.ascii else SHADES) + BLANK]
    canvas.cells = [[steps[level] for level in row] for row in _levels(image, height, width, len(steps) - 1)]
    return canvas


def _half_blocks(uppers: list[int], lowers: list[int], colours: list[str]) -> Iterator[Phrase]:
    """Each is drawn whichever way up keeps most of the last cell's colours, since a change costs ten bytes."""
    foreground = background = 0
    for upper, lower in zip(uppers, lowers, strict=True):
        if upper == lower == foreground != background:
            character = "█"
        elif upper == lower:
            character, background = " ", lower
        elif lower == foreground or upper == background:
            character, foreground, background = "▄", lower, upper
        else:
            character, foreground, background = "▀", upper, lower
        yield character, f"{colours[foreground]} on {colours[background]}"


def _levels(image: np.ndarray, rows: int, columns: int, count: int) -> np.ndarray:
    """From the top down: 0 to count - 1, and `count` for blank."""
    levels = (count * _resized(image, rows, columns)).clip(0, count - 1)
    return np.where(np.isnan(levels), count, levels).astype(int)


def _resized(image: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """From the top down, with NaN where most is blank."""
    down, across = _weights(rows, image.shape[0])[::-1], _weights(columns, image.shape[1]).T
    known = np.isfinite(image)
    total, share = down @ np.where(known, image, 0) @ across, down @ known @ across
    return total / np.where(share < 0.5, np.nan, share)


def _weights(new: int, old: int) -> np.ndarray:
    """[new, old]: interpolates where it enlarges, and averages where it shrinks."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    weights = (1 - np.abs(centres[:, None] - np.arange(old)) / max(1, old / new)).clip(0)
    return weights / weights.sum(1, keepdims=True)
