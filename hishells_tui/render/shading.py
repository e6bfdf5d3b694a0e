"""Images as characters: half blocks in 256 colours, or shades of one."""

from collections.abc import Iterator

import numpy as np

from hishells_tui.render.canvas import Canvas, Cell
from hishells_tui.render.look import Look

# Of the 256 colours, a path from black through purple and orange to white along which lightness only rises.
RAMP = [f"color({n})" for n in (16, 17, 53, 54, 90, 126, 162, 167, 173, 209, 215, 221, 222, 229, 231)]
COLOURS = [*RAMP, "color(240)"]  # and grey for blank
INKS = [[f"{foreground} on {background}" for background in COLOURS] for foreground in COLOURS]
SHADES, ASCII_SHADES, BLANK = " ░▒▓█", "  .:+*#%@", "/"


def shaded(image: np.ndarray, width: int, height: int, look: Look) -> Canvas:
    """`image` runs from 0 for dark to 1 for bright, with its first row at the bottom and NaN for blank."""
    canvas = Canvas(width, height, look)
    if not (canvas.width and canvas.height):
        return canvas
    if look.colours and not look.ascii:
        levels = _levels(image, 2 * height, width, len(RAMP))
        canvas.cells = [list(_half_blocks(*rows)) for rows in zip(levels[::2], levels[1::2], strict=True)]
        return canvas
    if look.colours:  # with characters too, so that the map can be pasted into a message
        shades = [ASCII_SHADES[n * len(ASCII_SHADES) // len(RAMP)] for n in range(len(RAMP))]
        inks = [INKS[n // 5 * 5 + 2][n] for n in range(len(RAMP))]
        steps = [*zip(shades, inks, strict=True), (BLANK, "")]
    else:
        steps = [(shade, "") for shade in (ASCII_SHADES if look.ascii else SHADES) + BLANK]
    canvas.cells = [[steps[level] for level in row] for row in _levels(image, height, width, len(steps) - 1)]
    return canvas


def _half_blocks(uppers: list[int], lowers: list[int]) -> Iterator[Cell]:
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
        yield character, INKS[foreground][background]


def _levels(image: np.ndarray, rows: int, columns: int, count: int) -> list[list[int]]:
    """From the top down: 0 to count - 1, and `count` for blank."""
    down, across = _weights(rows, image.shape[0])[::-1], _weights(columns, image.shape[1]).T
    known = np.isfinite(image)
    total, share = down @ np.where(known, image, 0) @ across, down @ known @ across
    levels = (count * total / np.maximum(share, 0.5)).clip(0, count - 1)
    return np.where(share < 0.5, count, levels).astype(int).tolist()


def _weights(new: int, old: int) -> np.ndarray:
    """[new, old]: interpolates where it enlarges, and averages where it shrinks."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    weights = (1 - np.abs(centres[:, None] - np.arange(old)) / max(1, old / new)).clip(0)
    return weights / weights.sum(1, keepdims=True)
