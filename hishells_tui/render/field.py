"""The viewer's pictures: a field of a cube as observed, the spectrum at its cursor, and a slice through that.

The figures draw the same outlines, contours and slices.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hishells_tui.catalog.rows import Row
from hishells_tui.cube.grid import Grid
from hishells_tui.cube.sky import galactic_to_icrs
from hishells_tui.inputs import Range, angle_unit
from hishells_tui.measure.views import chosen_limits
from hishells_tui.render import pictures
from hishells_tui.render.canvas import ALERT, FAINT, FIT, MATCH, TITLE, VERDICT_MARKS, WALL_COLOUR, Axes, Canvas
from hishells_tui.render.text import angle, rounded

STRETCHES = {"linear": 1.0, "square root": 0.5, "square": 2.0}  # grey follows this power of the brightness
ZOOM_STEP, LEAST_SPAN_PX = 1.5, 8
CURSOR = "bold #ff5fff"
BAR_WIDTH = 12
LARGEST_BEAM = 1 / 4  # of the map's side: the outline of a larger one would hide the gas


class Field(NamedTuple):
    """A box of a cube, and how its channels are made into a map."""

    channels: range
    rows: range
    columns: range
    is_column: bool = False  # the column density, and not the mean brightness
    is_subtracted: bool = False  # less the mean spectrum of these rows and columns

    @property
    def unit(self) -> str:
        return "× 10²⁰ cm⁻²" if self.is_column else "K"


@dataclass(frozen=True, eq=False)
class FieldMap:
    field: Field
    values: np.ndarray  # [y, x] in `field.unit`, in bins if the field is wide
    grid: Grid  # of those bins
    edges: tuple[Range, Range]  # of the bins, in the cube's x and y
    band_kms: Range  # the velocities of the first and the last channel, at the middle of the field
    limits: Range  # its percentiles


class Outline(NamedTuple):
    """A closed curve on the sky, such as a shell's wall."""

    l_deg: np.ndarray
    b_deg: np.ndarray
    colour: str = WALL_COLOUR
    is_dashed: bool = True


class Contours(NamedTuple):
    """Another wavelength, over the same field as the map. Its pixels may be finer, unless the map has a `box`."""

    name: str
    values: np.ndarray
    levels: Sequence[float]
    unit: str = ""


class Slice(NamedTuple):
    """Position against velocity."""

    values: np.ndarray  # [offset, channel], in kelvin
    v_limits_kms: Range  # the outer edges of the channels
    offset_limits_arcmin: Range  # and of the offsets
    limits_k: Range  # black and white
    label: str = "Offset"  # in mathtext, without the unit


@dataclass
class View:
    """Where the user looks in a cube, and how. Places are indices of the file's own pixels and channels."""

    grid: Grid
    pixel_aspect: float  # a pixel's height on the sky over its width
    channels: range
    x: int = 0  # of the cursor
    y: int = 0
    centre: tuple[int, int] = (0, 0)  # of the map, unless that would show what is beyond the cube
    span_px: float = math.inf  # across the shorter side of the map's room
    room: tuple[int, int] = (40, 40)  # for the map, in columns and half rows, which are about square
    is_column: bool = False
    is_subtracted: bool = False
    stretch: str = "linear"
    limits: Range = (-math.inf, math.inf)  # black and white; an infinite one comes from the map
    angle_deg: float = 0  # of the slice, from up through left

    @property
    def scale(self) -> float:
        """Pixels to a column of the screen."""
        _, rows, columns = self.grid.shape
        whole = max(columns / self.room[0], rows * self.pixel_aspect / self.room[1])
        return min(whole, self.span_px / min(self.room))

    @property
    def field(self) -> Field:
        """What is in sight, which always holds the cursor."""
        wanted = self.room[0] * self.scale, self.room[1] * self.scale / self.pixel_aspect
        windows = []
        for size, middle, cursor, length in zip(wanted, self.centre, self.cursor, self.grid.shape[:0:-1], strict=True):
            size = min(length, max(1, round(size)))
            start = min(max(middle - size // 2, cursor - size + 1, 0), cursor, length - size)
            windows.append(range(start, start + size))
        return Field(self.channels, windows[1], windows[0], self.is_column, self.is_subtracted)

    @property
    def cursor(self) -> tuple[int, int]:
        return self.x, self.y

    @property
    def place(self) -> tuple[float, float]:
        """The cursor's l and b in degrees."""
        l_deg, b_deg = self.grid.to_galactic(self.x, self.y)
        return float(l_deg), float(b_deg)

    def point_at(self, x: float, y: float, recentre: bool = False) -> None:
        """Move the cursor. If it leaves the map, the map is centred on it."""
        field, (_, rows, columns) = self.field, self.grid.shape
        self.x, self.y = min(max(round(x), 0), columns - 1), min(max(round(y), 0), rows - 1)
        if recentre or self.x not in field.columns or self.y not in field.rows:
            self.centre = self.cursor

    def move(self, right: int, up: int) -> None:
        """By a column or half a row of the screen, or a pixel if that is larger."""
        across, along = max(1, round(self.scale)), max(1, round(self.scale / self.pixel_aspect))
        self.point_at(self.x + right * across, self.y + up * along)

    def pan(self, right: int, up: int) -> None:
        """By a quarter of the map, with the cursor."""
        self.point_at(self.x + right * len(self.field.columns) / 4, self.y + up * len(self.field.rows) / 4, True)

    def turn(self, degrees: float) -> None:
        self.angle_deg = (self.angle_deg + degrees) % 180

    def zoom(self, steps: int) -> None:
        self.span_px, self.centre = max(LEAST_SPAN_PX, self.scale * min(self.room) / ZOOM_STEP**steps), self.cursor

    def step(self, channels: int, wider: int = 0) -> None:
        """Shift the range of channels, or give it so many more at its upper end."""
        count = min(max(1, len(self.channels) + wider), self.grid.shape[0])
        first = min(max(0, self.channels.start + channels), self.grid.shape[0] - count)
        self.channels = range(first, first + count)

    def greys(self, values: np.ndarray, limits: Range) -> np.ndarray:
        return pictures.between(values, limits).clip(0, 1) ** STRETCHES[self.stretch]


def band_text(band_kms: Range) -> str:
    return " to ".join(dict.fromkeys(f"{v_kms:.1f}" for v_kms in band_kms))


def draw_map(canvas: Canvas, view: View, shown: FieldMap, contours: Contours | None) -> Axes:
    """The gas, with its axes, colour bar, beam and contours. It returns axes in the cube's pixels."""
    field, (x_edges, y_edges) = shown.field, shown.edges
    kind = "Column density" if field.is_column else "Mean" if len(field.channels) > 1 else "Channel"
    titled = [(f"{band_text(shown.band_kms)} km/s", TITLE), (", less the mean" * field.is_subtracted, ALERT)]
    canvas.title(kind, titled, titled[:1])
    sides = np.ptp(x_edges), np.ptp(y_edges) * view.pixel_aspect
    scale = max(sides[0] / view.room[0], sides[1] / view.room[1])
    width, height = max(1, round(sides[0] / scale)), max(1, round(sides[1] / scale / 2))
    axes = Axes(canvas, pictures.SKY_MARGIN, 1, width, height, x_edges, y_edges)
    limits = chosen_limits(view.limits, shown.limits)
    repeats = math.ceil(width * (canvas.terminal.cell_pixels or (1, 1))[1] / shown.values.shape[1])
    axes.shade(view.greys(shown.values, limits).repeat(repeats, 0).repeat(repeats, 1))  # so that pixels stay squares
    pictures.label_sky(axes, view.grid.to_galactic, is_equatorial=view.grid.projection.system != "GALACTIC")

    row = height + 2
    bar = Axes(canvas, canvas.write(0, row, rounded(limits[0], 3)) + 1, row, BAR_WIDTH, 1, limits, (0, 1))
    bar.shade(view.greys(np.linspace(*limits, 100)[None], limits))
    end = canvas.write(bar.left + BAR_WIDTH + 1, row, f"{rounded(limits[1], 3)} {field.unit}  ")
    beam = f"beam {angle(view.grid.beam_arcmin)}" if view.grid.beam_arcmin else "no beam given"
    canvas.write(end, row, beam + f"  {view.stretch}" * (view.stretch != "linear"), FAINT)
    radius = (view.grid.beam_arcmin or 0) / view.grid.pixel_arcmin / 2
    if scale < radius < LARGEST_BEAM * min(sides) / 2:
        turns, inset = np.linspace(0, 2 * np.pi, 400), radius + scale
        x, y = x_edges[0] + inset + radius * np.cos(turns), y_edges[0] + inset + radius * np.sin(turns)
        axes.trace(x, y, FIT, "B")
    if contours:
        levels = pictures.levels_text(canvas, contours.levels, contours.values, contours.unit)
        canvas.write(0, row + 1, f"{contours.name}: {levels}", pictures.CONTOUR)
        axes.contours(contours.values, contours.levels, pictures.CONTOUR)
    return axes


def draw_marks(axes: Axes, grid: Grid, shells: Sequence[Row], objects: Sequence[Row]) -> None:
    """A catalog's shells and listed objects over a map, as `Viewer.marks` gives them."""
    for shell in reversed(shells):
        l_deg, b_deg, colour, _ = shell["wall"]
        axes.trace(*grid.to_pixel(l_deg, b_deg), f"bold {colour}", VERDICT_MARKS.get(shell["verdict"], "o"))
    for row in objects:
        axes.badge(row["x"], row["y"], f"x {row['label']}".strip(), MATCH)


def draw_cursor(axes: Axes, view: View) -> None:
    """The cursor, and the outer parts of the line of its slice."""
    turn, reach = math.radians(view.angle_deg), min(np.ptp(axes.x_limits), np.ptp(axes.y_limits))
    steps = np.outer((-1, 1), np.linspace(0.25, 0.35, 100) * reach)
    axes.trace(view.x - steps * math.sin(turn), view.y + steps * math.cos(turn) / view.pixel_aspect, CURSOR, ":")
    axes.badge(view.x, view.y, "+", CURSOR)


def draw_spectrum(canvas: Canvas, view: View, velocities_kms: np.ndarray, kelvin: np.ndarray) -> Axes:
    """The spectrum of the cursor's pixel, with the map's channels marked."""
    canvas.title("Spectrum", [("K" + " less the mean" * view.is_subtracted, FAINT)])
    edges_kms = outer_edges(velocities_kms, view.grid.channel_kms)
    axes = pictures.plot_axes(canvas, edges_kms, pictures.value_limits(kelvin), "km/s")
    axes.curve(velocities_kms, kelvin, TITLE)
    for channel in (view.channels[0], view.channels[-1]):
        axes.guide(velocities_kms[channel], CURSOR)
    return axes


def draw_slice(canvas: Canvas, view: View, velocities_kms: np.ndarray, cut: Slice) -> Axes:
    """The offset along the line against velocity. Arrows mark the cursor, and the map's channels."""
    unit = angle_unit(np.ptp(cut.offset_limits_arcmin) / 4)
    offset, scale = (f"offset ({unit.symbol})", FAINT), (f", {pictures.limits_text(cut.limits_k, 'K')}", FAINT)
    canvas.title(f"Slice at {view.angle_deg:g}°", [offset, scale], [offset])
    low, high = np.multiply(cut.offset_limits_arcmin, unit.per_arcmin)
    axes = pictures.plot_axes(canvas, cut.v_limits_kms, (low, high), "km/s")
    axes.shade(view.greys(cut.values, cut.limits_k))
    axes.mark(axes.x_limits[0], 0, "▶", CURSOR)
    for channel in (view.channels[0], view.channels[-1]):
        axes.mark(velocities_kms[channel], low, "▲", CURSOR)
    return axes


def outer_edges(velocities_kms: Range | np.ndarray, channel_kms: float) -> Range:
    return float(velocities_kms[0] - channel_kms / 2), float(velocities_kms[-1] + channel_kms / 2)


def position_text(view: View) -> str:
    l_deg, b_deg = view.place
    ra_deg, dec_deg = galactic_to_icrs(l_deg, b_deg)
    text = f"l {l_deg:.4f} b {b_deg:+.4f}  RA {ra_deg:.4f} Dec {dec_deg:+.4f}"
    return text if math.isfinite(l_deg) else "off the sky"
