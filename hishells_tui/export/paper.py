"""What all figures are made of: one style, a page that is laid out in inches, and a map, a spectrum and a slice."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from astropy.visualization.wcsaxes import WCSAxes
from astropy.wcs import WCS
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.patches import Ellipse, Polygon
from matplotlib.patheffects import withStroke
from matplotlib.textpath import text_to_path
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Affine2D

from hishells_tui.cube.sky import Projection
from hishells_tui.export.files import ascii_line
from hishells_tui.inputs import Range, angle_unit, require_within
from hishells_tui.quantities import Value, rounded
from hishells_tui.render.canvas import BLANK_COLOUR, WALL_COLOUR
from hishells_tui.render.field import Contours, Outline, Slice

COLUMN_INCHES = 3.5  # of a journal
PAGE_INCHES = 7.2  # two such columns
WIDTHS_INCHES = (3, 20)  # the least and the most that can be asked for
LEAST_WIDE_INCHES = 6  # from this width up, panels stand side by side
LEFT, TOP, RIGHT, BOTTOM = 0.62, 0.5, 0.2, 0.42  # a panel's margins, in inches. The top one holds a colour bar
BAR_ROOM, LEGEND_ROOM, GAP = 0.6, 0.22, 0.08  # right of a panel, above one, and above one with no legend
LABEL_INCHES = 0.34  # from a plot to the name of its axis, so that those of two plots are in line
PLOT_SHAPES = {"spectrum": 0.34, "slice": 0.5}  # height over width, unless a map beside them is taller
BAR_INCHES, BAR_GAP_INCHES = 0.08, 0.04
TEXT_MARGIN_INCHES = 0.08
CAPTION_POINTS = 7
STYLE: Any = {
    "font.family": "STIXGeneral",
    "mathtext.fontset": "stix",
    "font.size": 9,
    "axes.linewidth": 0.6,
    "axes.titlesize": 9,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "savefig.dpi": 300,
    **{f"{axis}tick.labelsize": 8 for axis in "xy"},
    **{f"{axis}tick.major.{name}": points for axis in "xy" for name, points in (("size", 2.5), ("pad", 2))},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    "axes.labelpad": 2,
}
KMS = "km\u00a0s$^{-1}$"
V_LSR = rf"$v_\mathrm{{LSR}}$ ({KMS})"
KELVIN = r"$T_\mathrm{B}$ (K)"
GAS = mpl.colormaps["gray"].with_extremes(bad=BLANK_COLOUR)  # as in the app
WALL: dict[str, Any] = {"fill": False, "edgecolor": WALL_COLOUR, "linestyle": (0, (4, 3)), "linewidth": 0.9}
LIGHT_HALO = [withStroke(linewidth=1.6, foreground="white")]
DARK_HALO = [withStroke(linewidth=1.6, foreground="black")]
CONTOUR_COLOURS = {"green": "#00d060", "magenta": "#ff40d0", "blue": "#20a0ff", "yellow": "#f0d000"}
LARGEST_BEAM = 1 / 3  # of a map's side: a larger one would hide the gas
TICK_INCHES = 0.7  # between the labels of coordinates
LONG_NAME_INCHES = 1.3  # the least side that has room for a coordinate's name, and not just its symbol
LONGEST_NAME = 24  # characters of the name of an object, a list or an image
LABEL_SIDES = 5  # objects are labelled on so many sides in turn, since neighbours would cover each other
AS_PIXELS = Affine2D()


# The page


class JournalFigure(Figure):
    """Saves itself in `STYLE`, part of which matplotlib reads only then."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with mpl.rc_context(STYLE):
            super().savefig(*args, **kwargs)


Draw = Callable[[Any], Any]  # draws a panel into the axes that it is given


class Cell(NamedTuple):
    """One or more panels that take a column of the page."""

    height: float  # the least that it needs, in inches, with its margins
    draw: Callable[[float, float], None]  # is given its left edge, and the height of its row


class Page:
    """A figure of a given width that is filled from the top down, and then cut to its length.

    Sizes are in inches, so type and margins are the same at any width. Use it within `STYLE`.
    """

    def __init__(self, width_inches: float | None) -> None:
        self.width = checked_width(width_inches)
        self._figure = JournalFigure((self.width, 1))  # until it is finished, so its heights are in inches
        self.filled = TEXT_MARGIN_INCHES / 2

    def axes(self, left: float, top: float, width: float, height: float, **keywords: Any) -> Any:
        """Add axes, `top` below what is filled."""
        box = left / self.width, -(self.filled + top + height), width / self.width, height
        return self._figure.add_axes(box, **keywords)

    def add(self, cells: Sequence[Cell], width: float) -> None:
        """Draw cells of this width in rows. A short row is centred."""
        columns = round(self.width / width)
        for first in range(0, len(cells), columns):
            row = cells[first : first + columns]
            height = max(cell.height for cell in row)
            for column, cell in enumerate(row):
                cell.draw((column + (columns - len(row)) / 2) * width, height)
            self.filled += height

    def map_cell(self, width: float, panel: Draw, aspect: float, top: float = TOP, **keywords: Any) -> Cell:
        """A map whose height is `aspect` times its width. The keywords are for its axes."""
        room = width - LEFT - RIGHT
        side = room / max(1, aspect)
        tall = side * aspect

        def draw(left: float, height: float) -> None:
            spare = height - top - tall - BOTTOM
            panel(self.axes(left + LEFT + (room - side) / 2, top + spare / 2, side, tall, **keywords))

        return Cell(top + tall + BOTTOM, draw)

    def velocity_cell(self, width: float, panels: Mapping[str, Draw], has_bar: bool) -> Cell:
        """A "spectrum", a "slice", or both on one axis of velocity."""
        side = width - LEFT - (BAR_ROOM if has_bar else RIGHT)
        top = LEGEND_ROOM if "spectrum" in panels else GAP
        shape = sum(PLOT_SHAPES[name] for name in panels)
        least = top + shape * side + BOTTOM

        def draw(left: float, height: float) -> None:
            below, above = top if height <= least else TOP, None
            room = height - below - BOTTOM
            for name, panel in panels.items():
                tall = room * PLOT_SHAPES[name] / shape
                panel(axes := self.axes(left + LEFT, below, side, tall, label=name, sharex=above))
                axes.yaxis.set_label_coords(-LABEL_INCHES / side, 0.5)
                if above:
                    above.xaxis.set_visible(False)
                    above.set_yticks(inner_ticks(*above.get_ylim()))
                below, above = below + tall, axes

        return Cell(least, draw)

    def write(self, parts: Iterable[str], between: str = " ", points: float = 9, is_centred: bool = True) -> None:
        """Add lines of mathtext. They are broken only between the parts."""
        lines, room_points = list[str](), 0.0
        for part in filter(None, parts):
            room_points -= _width_points(f"i{between}{part}", points) - _width_points("i", points)
            if room_points >= 0:
                lines[-1] += between + part
            else:
                lines.append(part)
                room_points = 72 * (self.width - 2 * TEXT_MARGIN_INCHES) - _width_points(part, points)
        left, side = (self.width / 2, "center") if is_centred else (TEXT_MARGIN_INCHES, "left")
        for line in lines:
            self._figure.text(left / self.width, -(self.filled + points / 72), line, size=points, ha=side)
            self.filled += 1.35 * points / 72

    def write_caption(self, sentences: Iterable[str]) -> None:
        """Add a paragraph of mathtext in small type. It is broken at spaces, so its maths must hold none."""
        self.write(" ".join(sentences).split(" "), points=CAPTION_POINTS, is_centred=False)

    def finished(self) -> Figure:
        height = self.filled + TEXT_MARGIN_INCHES / 2
        self._figure.set_figheight(height)
        for axes in self._figure.axes:
            left, bottom, width, tall = axes.get_position(original=True).bounds
            axes.set_position((left, 1 + bottom / height, width, tall / height))
        for text in self._figure.texts:
            text.set_y(1 + text.get_position()[1] / height)
        return self._figure


def _width_points(text: str, points: float) -> float:
    is_math = text.count("$") > text.count(r"\$")
    return float(text_to_path.get_text_width_height_descent(text, FontProperties(size=points), is_math)[0])


def checked_width(inches: float | None) -> float:
    """Return the width that a user gave for a figure, or else that of a page."""
    require_within("width", inches := PAGE_INCHES if inches is None else inches, *WIDTHS_INCHES)
    return inches


# Labels and colour bars


def literal(text: str) -> str:
    """Spell a user's text so that it is not read as mathtext, and has only characters that the font has."""
    font = get_font(findfont(STYLE["font.family"]))
    spelt = (each if each.isprintable() and font.get_char_index(ord(each)) else ascii_line(each) for each in text)
    return "".join(spelt).replace("$", r"\$")


def velocity_text(v_kms: float) -> str:
    """Write a velocity as mathtext, without its unit."""
    return f"${Value(round(v_kms, 1), decimals=1).tex()}$"


def band_text(band_kms: Range) -> str:
    """Write a range of velocities as mathtext."""
    return f"{velocity_text(band_kms[0])} to {velocity_text(band_kms[1])} {KMS}"


def colour_bar(axes: Any, shown: Any, label: str, side: str, rows: int = 1) -> None:
    """Put a bar at the "top" or the "right" of axes. One at the right reaches down so many rows of them."""
    axes.apply_aspect()
    width, height = axes.bbox.size / axes.figure.dpi
    if side == "top":
        box = 0.0, 1 + BAR_GAP_INCHES / height, 1.0, BAR_INCHES / height
    else:
        box = 1 + BAR_GAP_INCHES / width, 1 - rows, BAR_INCHES / width, rows
    fill_bar(axes.inset_axes(box), shown, label, side, width if side == "top" else rows * height)


def fill_bar(axes: Any, shown: Any, label: str, side: str, inches: float) -> None:
    """Make axes of this length a colour bar, labelled on one side."""
    ticks = MaxNLocator(max(3, round(2 * inches)), steps=[1, 2, 5])
    axes.figure.colorbar(shown, axes, location=side, label=label, ticks=ticks)


def inner_ticks(start: float, end: float) -> list[float]:
    """Return round values clear of an axis's ends, where the labels of touching panels would overlap."""
    middle, reach = (start + end) / 2, 0.44 * abs(end - start)
    ticks = MaxNLocator(4, steps=[1, 2, 5]).tick_values(middle - reach, middle + reach)
    return [tick for tick in ticks if abs(tick - middle) <= reach]


def label_plainly(axes: Any, low: float, high: float) -> None:
    """Put a few round numbers on a logarithmic axis, written out: 20 and 1000, not 2×10¹ and 1e+03."""
    multiples = (1, 2, 5) if high < 100 * low else (1,)
    locator = MaxNLocator(4, steps=[1, 2, 5]) if high < 5 * low else LogLocator(subs=multiples)
    ticks = [tick for tick in locator.tick_values(low, high) if low <= tick <= high]
    axes.set_xticks(ticks, [np.format_float_positional(tick, 6, fractional=False, trim="-") for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())


# Maps, spectra and slices


@dataclass(frozen=True)
class SkyMap:
    values: np.ndarray  # [y, x], with NaN for blank
    projection: Projection  # of those pixels
    limits: Range  # the values at the dark and the bright end of the colours
    label: str  # of the colour bar, in matplotlib's mathtext. With none, there is no bar
    beam_arcmin: float | None = None
    outlines: Sequence[Outline] = ()
    contours: Sequence[Contours] = ()  # at most as many as CONTOUR_COLOURS
    objects: Sequence[tuple[str, float, float]] = ()  # a name, l_deg and b_deg. Those with a name get a number
    power: float = 1.0  # the colour follows this power of a value's share of the limits

    @property
    def wcs(self) -> WCS:
        return WCS(self.projection.cards())

    @property
    def pixel_arcmin(self) -> np.ndarray:
        """The width and the height, on the sky, of the pixel in its middle. They are NaN if it is off the sky."""
        rows, columns = self.values.shape
        return np.array(self.projection.pixel_sides_arcmin((columns - 1) / 2, (rows - 1) / 2))

    @property
    def aspect(self) -> float:
        """Its height over its width."""
        (rows, columns), (width, height) = self.values.shape, self.pixel_arcmin
        return rows / columns * (round(float(height / width), 4) if width > 0 else 1)

    def captions(self) -> list[str]:
        """Say in mathtext what the numbered objects are, and each set of contours with its levels."""
        named = [(number, name) for number, (name, *_) in enumerate(self.objects, 1) if name]
        names = ", ".join(f"({number})\u00a0{literal(name[:LONGEST_NAME])}" for number, name in named)
        captions = [f"Marked: {names}."] if names else []
        for (name, values, levels, unit), colour in zip(self.contours, CONTOUR_COLOURS, strict=False):
            kind = f"Contours, {colour}" if len(self.contours) > 1 else "Contours"
            at = f"{', '.join(rounded(level, 4).replace('-', '−') for level in levels)} {unit_text(unit)}".strip()
            edge = "; dotted where its data end" * bool(np.isnan(values).any())
            captions.append(f"{kind}: {literal(name)} at {at}{edge}.")
        return captions


def unit_text(unit: str) -> str:
    """Spell a file's unit as mathtext. FITS multiplies with a dot, as in K.km/s."""
    return literal(re.sub(r"(?<=\w)\.(?=[A-Za-z])", " ", unit)).replace("km/s", KMS)


def draw_sky(axes: Any, sky: SkyMap, to_data: Affine2D = AS_PIXELS, **image_style: Any) -> Any:
    """Draw a map into axes.

    Parameters
    ----------
    axes
        Made with ``projection=sky.wcs``, they get the coordinates of the sky.
    sky
        What is drawn.
    to_data
        For other axes: from the map's pixels to their data coordinates.
    **image_style
        For `imshow`.

    Returns
    -------
    matplotlib.image.AxesImage
    """
    rows, columns = sky.values.shape
    extent = to_data.transform([(-0.5, -0.5), (columns - 0.5, rows - 0.5)]).T.ravel()
    style = {"cmap": GAS, "interpolation": "nearest", "aspect": sky.aspect * columns / rows} | image_style
    shown = axes.imshow(sky.values, norm=PowerNorm(sky.power, *sky.limits), extent=extent, origin="lower", **style)
    axes.set(xlim=extent[:2], ylim=extent[2:], autoscale_on=False)

    def on_axes(l_deg: Any, b_deg: Any) -> np.ndarray:
        return to_data.transform(np.column_stack(sky.projection.to_pixel(l_deg, b_deg)))

    ink: dict[str, Any]
    for contours, colour in zip(sky.contours, CONTOUR_COLOURS.values(), strict=False):
        ink = {"extent": extent, "origin": "lower", "colors": colour, "linewidths": 0.6, "zorder": 1}
        axes.contour(contours.values, contours.levels, **ink)
        if np.isnan(contours.values).any():
            axes.contour(np.isfinite(contours.values), [0.5], linestyles="dotted", **ink)
    for l_deg, b_deg, colour, is_dashed in sky.outlines:
        ink = WALL | {"edgecolor": colour} | ({} if is_dashed else {"linestyle": "solid"})
        axes.add_patch(Polygon(on_axes(l_deg, b_deg), **ink))
    for number, (name, *galactic) in enumerate(sky.objects, 1):
        [place], turn = on_axes(*galactic), number * 2 * math.pi / LABEL_SIDES
        axes.plot(*place, "w+", markersize=5, markeredgewidth=0.7, path_effects=DARK_HALO)
        beside = {"xytext": (4 * math.cos(turn), 4 * math.sin(turn)), "textcoords": "offset points"}
        sides = {"ha": "left" if math.cos(turn) > 0 else "right", "va": "bottom" if math.sin(turn) > 0 else "top"}
        axes.annotate(str(number) if name else "", place, size="small", path_effects=LIGHT_HALO, **beside, **sides)
    if sky.beam_arcmin:
        _draw_beam(axes, sky, sky.beam_arcmin, to_data)
    if isinstance(axes, WCSAxes):
        _label_sky(axes, sky.projection)
    if sky.label:
        colour_bar(axes, shown, sky.label, "top")
    return shown


def _draw_beam(axes: Any, sky: SkyMap, beam_arcmin: float, to_data: Affine2D) -> None:
    """In the lower left corner."""
    side_arcmin = (sky.pixel_arcmin * sky.values.shape[::-1]).min()
    if beam_arcmin < LARGEST_BEAM * side_arcmin:
        ink: Any = {"facecolor": "white", "edgecolor": "black", "linewidth": 0.5, "zorder": 3}
        centre = (0.04 * side_arcmin + beam_arcmin / 2) / sky.pixel_arcmin - 0.5
        axes.add_patch(Ellipse(centre, *beam_arcmin / sky.pixel_arcmin, transform=to_data + axes.transData, **ink))


def _label_sky(axes: WCSAxes, projection: Projection) -> None:
    """Give axes their names, and as many coordinates as there is room for."""
    system, is_galactic = projection.system, projection.system == "GALACTIC"
    if projection.equinox and system in ("FK4", "FK5"):
        system = f"{'B' if system == 'FK4' else 'J'}{projection.equinox:g}"
    names = [("Galactic longitude", "$l$"), ("Galactic latitude", "$b$")]
    if not is_galactic:
        names = [(f"Right ascension ({system})", "RA"), (f"Declination ({system})", "Dec")]
    sides_inches = axes.bbox.size / axes.figure.dpi
    for coordinate, (name, symbol), side, inches in zip(axes.coords, names, "bl", sides_inches, strict=True):
        if is_galactic:
            coordinate.set_format_unit("deg", decimal=True)
        coordinate.set_ticks(number=max(3, round(inches / TICK_INCHES)))
        coordinate.set_ticks_position(side)
        coordinate.set_ticklabel(exclude_overlapping=True)
        coordinate.set_ticklabel_position(side)
        coordinate.set_axislabel_position(side)
        coordinate.set_axislabel(name if inches > LONG_NAME_INCHES else symbol, minpad=0.7)


Spectrum = tuple[np.ndarray, np.ndarray, Range | None]  # the arguments of `draw_spectrum`


def draw_spectrum(axes: Any, v_kms: np.ndarray, kelvin: np.ndarray, band_kms: Range | None, **style: Any) -> None:
    """Draw [channel] as steps, over a shaded band of velocities. `style` is for the line."""
    axes.step(v_kms, kelvin, "k", where="mid", linewidth=0.9, **style)
    axes.set(xlabel=V_LSR, ylabel=KELVIN, xlim=(min(v_kms), max(v_kms)) if len(v_kms) > 1 else None)
    if band_kms:
        axes.axvspan(*band_kms, color="0.9", zorder=0, linewidth=0)


def draw_slice(axes: Any, cut: Slice, bar: str = KELVIN, radius_arcmin: float | None = None) -> None:
    """Draw a slice, and a colour bar if `bar` labels one. The offsets get the unit that suits a radius, or them."""
    unit = angle_unit(radius_arcmin or np.ptp(cut.offset_limits_arcmin) / 4)
    (low, high), (bottom, top) = cut.limits_k, np.multiply(cut.offset_limits_arcmin, unit.per_arcmin)
    style = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    shown = axes.imshow(cut.values, GAS, vmin=low, vmax=high, extent=(*cut.v_limits_kms, bottom, top), **style)
    axes.set(xlabel=V_LSR, xlim=cut.v_limits_kms, ylabel=f"{cut.label} ({unit.name})", yticks=inner_ticks(bottom, top))
    if bar:
        colour_bar(axes, shown, bar, "right")


@mpl.rc_context(STYLE)
def sky_figure(sky: SkyMap, title: str = "", spectrum: Spectrum | None = None, cut: Slice | None = None) -> Figure:
    """Draw a map as a figure one column wide, under a line of plain text."""
    page, plots = Page(COLUMN_INCHES), dict[str, Draw]()
    page.write(map(literal, title.split()))
    if spectrum:
        plots["spectrum"] = lambda axes: draw_spectrum(axes, *spectrum)
    if cut:
        plots["slice"] = partial(draw_slice, cut=cut)
    cells = [page.map_cell(page.width, partial(draw_sky, sky=sky), sky.aspect, projection=sky.wcs, label="map")]
    page.add([*cells, page.velocity_cell(page.width, plots, has_bar=bool(cut))] if plots else cells, page.width)
    page.write_caption(sky.captions())
    return page.finished()
