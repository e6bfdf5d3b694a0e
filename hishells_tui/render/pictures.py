"""A shell's pictures, each drawn to fill a canvas of any size."""

import math
from dataclasses import dataclass

import numpy as np

from hishells_tui.ranges import Range
from hishells_tui.render.axes import Axes
from hishells_tui.render.canvas import Canvas
from hishells_tui.render.facts import figures
from hishells_tui.render.look import ALERT, FAINT, FIT, MATCH, TITLE
from hishells_tui.render.portrait import Portrait, circle
from hishells_tui.render.shading import shaded

MARGIN = 5  # columns for the numbers of an upright axis, and for "km/s" beneath them
SKY_MARGIN = 7  # the same for latitudes
LEAST_WIDTH_WITH_AXES = 36  # a narrower map gives all its room to the gas
STRIP_REACH = 1.2  # expansion velocities to each side, so that the strip passes the caps
LEAST_STRIP_MAPS, LEAST_STRIP_HEIGHT = 7, 3
RING = "bright_cyan"


@dataclass(frozen=True)
class View:
    portrait: Portrait
    step: int = 0  # channels from the systemic velocity
    overlays: bool = True

    @property
    def v_kms(self) -> float:
        return self.portrait.velocity_at(self.step)


def draw_map(canvas: Canvas, view: View) -> None:
    """The channel map, with the fitted ring and the matched objects."""
    portrait, cutout = view.portrait, view.portrait.cutout
    velocity = f"{view.v_kms:.1f} km/s", ALERT if view.step else ""
    canvas.title("Map", [(f"±{figures(portrait.scale_k, 2)} K, ", FAINT), velocity], [velocity])
    left = SKY_MARGIN if min(canvas.width, 2 * canvas.height) >= LEAST_WIDTH_WITH_AXES else 0
    height = max(0, min(canvas.height - 2, (canvas.width - left) // 2))
    _draw_channel(canvas, view, view.v_kms, left, 2 * height, height)
    if left:
        b_reach = portrait.reach_arcmin / 60
        l_reach = b_reach / max(math.cos(math.radians(cutout.b_deg)), 0.01)
        limits = (cutout.l_deg + l_reach, cutout.l_deg - l_reach), (cutout.b_deg - b_reach, cutout.b_deg + b_reach)
        axes = Axes(canvas, left, 1, 2 * height, height, *limits)
        axes.label_y()
        axes.label_x("b↑ l°", is_longitude=True)
    else:
        canvas.write(0, height + 1, f"←l b↑ {2 * portrait.reach_arcmin:.3g}′ wide".center(2 * height), FAINT)


def draw_strip(canvas: Canvas, view: View) -> None:
    """Maps from one cap to the other, as large as lets enough of them fit."""
    portrait = view.portrait
    canvas.title("Channels", [("km/s", FAINT)])
    for height in range(max(canvas.height - 2, LEAST_STRIP_HEIGHT), LEAST_STRIP_HEIGHT - 1, -1):
        rows, columns = max(1, (canvas.height - 1) // (height + 1)), max(1, (canvas.width + 1) // (2 * height + 1))
        if rows * columns >= LEAST_STRIP_MAPS:
            break
    if rows == 1 and columns % 2 == 0:
        columns -= 1  # so that one is at the systemic velocity
    count = rows * columns
    velocities_kms = portrait.v_lsr_kms + portrait.v_exp_kms * STRIP_REACH * np.linspace(-1, 1, count) * (count > 1)
    nearest = np.abs(velocities_kms - view.v_kms).argmin()
    for n, v_kms in enumerate(velocities_kms):
        tile = Canvas(2 * height, height + 2, canvas.look)
        _draw_channel(tile, View(portrait, overlays=False), v_kms, 0, 2 * height, height)
        tile.write(0, height + 1, f"{v_kms:.1f}".center(2 * height), TITLE if n == nearest else FAINT)
        del tile.cells[0]
        canvas.paste(tile, n % columns * ((canvas.width + 1) // columns), 1 + n // columns * (height + 1))


def draw_slice(canvas: Canvas, view: View) -> None:
    """Latitude against velocity, where an expanding shell is a hollow ellipse."""
    portrait, reach = view.portrait, view.portrait.reach_arcmin
    canvas.title("Slice", [("b offset (arcmin) against velocity", FAINT)], [("b offset (′), v", FAINT)])
    axes = _plot_axes(canvas, portrait.v_limits_kms, (-reach, reach), "km/s")
    canvas.paste(shaded(_brightness(portrait.slice_k(), portrait), axes.width, axes.height, canvas.look), MARGIN, 1)
    if view.overlays and portrait.is_fitted:
        for x, y in circle(_ring_points(axes)).T:
            _dot(axes, portrait.v_lsr_kms + portrait.v_exp_kms * x, portrait.centre[1] + portrait.radius_arcmin * y)
    if view.step:
        axes.mark(view.v_kms, -reach, "▲", RING)


def draw_spectrum(canvas: Canvas, view: View) -> None:
    """The centre beside its surroundings: a shell is a dip between its two caps."""
    portrait = view.portrait
    solid, dotted = ("*", ".") if canvas.look.ascii else ("⠒", "⠂")
    legend = [(f"{solid}centre ", TITLE), (f"{dotted}around", ALERT)]
    caps = [(" ┊caps", FIT)] if portrait.is_fitted else []
    canvas.title("Spectrum", [("K  ", FAINT), *legend, *caps], [("K ", FAINT), *legend], legend)
    axes = _plot_axes(canvas, portrait.v_limits_kms, _limits(portrait.centre_k, portrait.surroundings_k), "km/s")
    axes.curve(portrait.velocities_kms, portrait.surroundings_k, ALERT, dotted=True)
    axes.curve(portrait.velocities_kms, portrait.centre_k, TITLE)
    for side in (-1, 1) if portrait.is_fitted else (0,):
        axes.guide(portrait.v_lsr_kms + side * portrait.v_exp_kms, FIT)
    if view.step:
        axes.mark(view.v_kms, axes.y_limits[0], "▲", RING)


def draw_profile(canvas: Canvas, view: View) -> None:
    """The map's mean at each radius: a shell is low inside, and peaks at its wall."""
    portrait = view.portrait
    wall = [(" ┊wall", FIT)] if portrait.is_fitted else []
    canvas.title("Profile", [("K above the surroundings", FAINT), *wall], [("K", FAINT), *wall])
    radii_arcmin, excess_k = portrait.profile(view.v_kms)
    limits_k = _limits(excess_k, portrait.profile(portrait.v_lsr_kms)[1], np.zeros(1))
    axes = _plot_axes(canvas, (0, radii_arcmin[-1]), limits_k, "r(′)")
    axes.curve(radii_arcmin, 0 * radii_arcmin, ALERT, dotted=True)
    axes.curve(radii_arcmin, excess_k, TITLE)
    if share := portrait.ring_share(view.v_kms):
        axes.guide(share * portrait.radius_arcmin, FIT)


def _draw_channel(canvas: Canvas, view: View, v_kms: float, left: int, width: int, height: int) -> None:
    portrait, reach = view.portrait, view.portrait.reach_arcmin
    canvas.paste(shaded(_brightness(portrait.map_k(v_kms), portrait), width, height, canvas.look), left, 1)
    if view.overlays and height:
        axes = Axes(canvas, left, 1, width, height, (-reach, reach), (-reach, reach))
        for right, up in portrait.ring(v_kms, _ring_points(axes)):
            _dot(axes, right, up)
        if not portrait.is_fitted:
            axes.mark(0, 0, "x", RING)
        for number, (right, up) in reversed(list(enumerate(portrait.objects[:9], 1))):
            if cell := axes.cell(right, up):
                canvas.write(*cell, str(number), f"{MATCH} reverse")


def _ring_points(axes: Axes) -> int:
    """Few, or the eye would see the drawn ring and not the gas. Without colours, each hides its cell."""
    return 4 * max(2, round(axes.height / (4 if axes.canvas.look.colours else 6)))


def _dot(axes: Axes, x: float, y: float) -> None:
    axes.mark(x, y, "o" if axes.canvas.look.ascii else "•", RING)


def _brightness(excess_k: np.ndarray, portrait: Portrait) -> np.ndarray:
    return 0.5 + excess_k / (2 * portrait.scale_k)


def _plot_axes(canvas: Canvas, x_limits: Range, y_limits: Range, unit: str) -> Axes:
    axes = Axes(canvas, MARGIN, 1, max(1, canvas.width - MARGIN), max(1, canvas.height - 2), x_limits, y_limits)
    axes.label_x(unit)
    axes.label_y()
    return axes


def _limits(*curves: np.ndarray) -> Range:
    values = np.concatenate(curves)
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    return (low, high) if high - low > 1e-6 * max(abs(high), 1e-6) else (low - 1, high + 1)
