"""Labelled axes around a picture, and curves inside them."""

import math
from dataclasses import dataclass

import numpy as np

from hishells_tui.ranges import Range
from hishells_tui.render.canvas import Canvas
from hishells_tui.render.look import FAINT

BRAILLE = 0x2800
BRAILLE_DOTS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])  # [row, column] of a cell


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

    def shares(self, x: float | np.ndarray, y: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far across the box a point is, and how far down."""
        (left, right), (bottom, top) = self.x_limits, self.y_limits
        return np.subtract(x, left) / (right - left), np.subtract(top, y) / (top - bottom)

    def cell(self, x: float, y: float) -> tuple[int, int] | None:
        across, down = self.shares(x, y)
        if not (0 <= across <= 1 and 0 <= down <= 1):
            return None
        column, row = min(int(across * self.width), self.width - 1), min(int(down * self.height), self.height - 1)
        return self.left + column, self.top + row

    def mark(self, x: float, y: float, character: str, ink: str) -> None:
        if cell := self.cell(x, y):
            self.canvas.mark(*cell, character, ink)

    def guide(self, x: float, ink: str) -> None:
        """An upright line, behind whatever is drawn."""
        if cell := self.cell(x, self.y_limits[0]):
            for row in range(self.top, self.top + self.height):
                if self.canvas.holds(cell[0], row) and self.canvas.cells[row][cell[0]][0] == " ":
                    self.canvas.write(cell[0], row, "┊", ink)

    def label_x(self, unit: str, is_longitude: bool = False) -> None:
        """Numbers in the row under the box, and the unit at its left."""
        row = self.top + self.height
        free = self.canvas.write(max(0, self.left - len(unit) - 1), row, unit, FAINT) + 1
        found = ticks(self.x_limits, self.width / (9 if is_longitude else 5 + self.width / 60))
        for value, label in found if self.x_limits[0] < self.x_limits[1] else found[::-1]:
            if is_longitude:
                label = f"{round(value, 6) % 360:.{len(label.partition('.')[2])}f}"
            if cell := self.cell(value, self.y_limits[0]):
                start = min(cell[0] - len(label) // 2, self.canvas.width - len(label))
                if start >= free:
                    free = self.canvas.write(start, row, label, FAINT) + 1

    def label_y(self) -> None:
        """Numbers at the left of the box."""
        for value, label in ticks(self.y_limits, min(self.height / 1.6, 2 + self.height / 4)):
            if cell := self.cell(self.x_limits[0], value):
                label = label if len(label) < self.left else f"{value:g}".replace("0.", ".", abs(value) < 1)
                if len(label) <= self.left:
                    self.canvas.write_right(max(self.left - 1, len(label)), cell[1], label, FAINT)

    def curve(self, x: np.ndarray, y: np.ndarray, ink: str, dotted: bool = False) -> None:
        """Through points of rising x, with gaps where y is NaN."""
        tall, wide = (1, 1) if self.canvas.look.ascii else BRAILLE_DOTS.shape
        rows, columns = self.height * tall, self.width * wide
        if rows <= 0 or columns <= 0:
            return
        across, down = self.shares(x, y)
        steps = 1 if dotted else 9  # samples in each column of dots, so that steep parts are joined
        places = (np.arange(columns * steps) + 0.5)[:: wide if dotted else 1] / (columns * steps)
        downs = np.interp(places, across, down, np.nan, np.nan)
        known = np.isfinite(downs)
        dots = np.zeros((rows, columns), bool)
        dots[(downs[known] * rows).astype(int).clip(0, rows - 1), (places[known] * columns).astype(int)] = True
        codes = np.einsum("rics,is->rc", dots.reshape(self.height, tall, self.width, wide), BRAILLE_DOTS[:tall, :wide])
        for row, column in np.argwhere(codes).tolist():
            sign = "*."[dotted] if self.canvas.look.ascii else chr(BRAILLE + codes[row, column])
            if self.canvas.holds(self.left + column, self.top + row):
                self.canvas.cells[self.top + row][self.left + column] = (sign, ink)
