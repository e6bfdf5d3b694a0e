"""A shell's pictures, and the axes that the viewer shares with them. Each is drawn to fill a canvas of any size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hishells_tui.catalog.rows import Row
from hishells_tui.cube.sky import Pair, galactic_to_icrs
from hishells_tui.inputs import Range, angle_unit
from hishells_tui.measure.views import Views
from hishells_tui.render.canvas import ALERT, FAINT, FIT, MATCH, RING, TITLE, Axes, Canvas, contour_letter, wrap_text
from hishells_tui.render.text import angle, rounded

if TYPE_CHECKING:
    from hishells_tui.measure.counterpart import ImageViews

MARGIN = 5  # columns for the numbers of an upright axis, and for "km/s" beneath them
SKY_MARGIN = 7  # the same for latitudes
GAP = 2  # columns between two pictures
EDGE_POINTS = 65  # along a side of a map, at which its coordinates are computed
LEAST_WIDTH_WITH_AXES = 36  # a narrower map gives all its room to the gas
LEAST_CHANNEL_MAPS, LEAST_CHANNEL_HEIGHT = 7, 3
CONTOUR = "bold #00d700"
PIXEL_WALL_POINTS, DASH_POINTS = 1200, 25
LEAST_HEIGHT_FOR_ALL_CONTOURS = 25  # a smaller map gets every second level, unless the user chose them


@dataclass(frozen=True)
class Scene:
    """A shell's views, and how the user has chosen to see them."""

    views: Views
    matches: Sequence[Row] = ()
    step: int = 0  # channels from the systemic velocity
    overlays: bool = True
    image_name: str = ""  # of another wavelength
    image: "ImageViews | None" = None  # None while it is being read
    as_contours: bool = False  # the image is on the HI map, and not beside it

    @property
    def v_kms(self) -> float:
        return self.views.velocity_at(self.step)


def draw_side_by_side(canvas: Canvas, scene: Scene, drawings: Sequence[Callable[[Canvas, Scene], None]]) -> None:
    """Give each picture an equal share of the width."""
    step = (canvas.width + GAP) // len(drawings)
    for n, draw in enumerate(drawings):
        draw(part := Canvas(step - GAP, canvas.height, canvas.terminal), scene)
        canvas.paste(part, n * step, 0)


def draw_map(canvas: Canvas, scene: Scene) -> None:
    """The channel map, with any contours, the fitted ring and the matched objects."""
    views, seen = scene.views, scene.image
    axes = _draw_field(canvas, views, between(views.map_k(scene.v_kms), views.limits_k))
    velocity = f"{scene.v_kms:.1f} km/s", ALERT if scene.step else ""
    legends = [[(f"{limits_text(views.limits_k, 'K')}, ", FAINT), velocity], [velocity]]
    if scene.as_contours and seen:
        levels = seen.levels()[:: 1 if seen.image.levels or canvas.height >= LEAST_HEIGHT_FOR_ALL_CONTOURS else 2]
        axes.contours(seen.map, levels, CONTOUR)
        name = f"{scene.image_name} ", CONTOUR
        full, brief = ((levels_text(canvas, levels, seen.map, unit), CONTOUR) for unit in (seen.image.map_unit, ""))
        legends = [[name, full, (", ", FAINT), velocity], [name, full], [name, brief], [name]]
    canvas.title("Map", *legends)
    _draw_overlays(axes, scene, scene.v_kms)
    if scene.as_contours and scene.image_name:
        _say_what_is_missing(canvas, scene)


def draw_image(canvas: Canvas, scene: Scene) -> None:
    """Another wavelength, over the same field as the map."""
    canvas.title(scene.image_name)
    if (seen := scene.image) and not seen.is_blank:
        scale = limits_text(seen.limits(), seen.image.map_unit), FAINT
        summed = [(", {:.0f} to {:.0f} km/s".format(*seen.summed_kms), "")] if seen.image.is_cube else []
        canvas.title(scene.image_name, [scale, *summed], [scale])
        axes = _draw_field(canvas, scene.views, between(seen.map, seen.limits()))
        _draw_overlays(axes, scene, scene.views.v_lsr_kms)
    _say_what_is_missing(canvas, scene)


def _say_what_is_missing(canvas: Canvas, scene: Scene) -> None:
    """At the foot: why the image shows nothing, or lacks one of its files."""
    seen = scene.image
    if not seen or seen.is_blank or seen.image.problem:
        remark = f"{scene.image_name}: {seen.remark if seen else 'reading...'}"
        note = wrap_text("", [(remark, ALERT)], canvas.width, canvas.terminal)
        canvas.paste(note, 0, max(1, canvas.height - note.height))


def draw_image_curves(canvas: Canvas, scene: Scene) -> None:
    """A cube's spectra over the velocities of the HI's, or a map's radial profile. Without either, the HI's profile."""
    if not (seen := scene.image) or seen.is_blank:
        draw_profile(canvas, scene)
        return
    views, unit = scene.views, (f"{seen.image.unit} ".lstrip(), FAINT)
    if seen.image.is_cube:
        solid, dotted = _line_samples(canvas)
        legend = [(f"{solid}wall ", CONTOUR), (f"{dotted}inside", ALERT)]
        canvas.title(f"{scene.image_name} spectrum", [unit, *legend], legend)
        wall, inside = seen.spectrum("wall"), seen.spectrum("inside")
        axes = plot_axes(canvas, views.v_limits_kms, value_limits(wall, inside), "km/s")
        axes.curve(seen.velocities_kms, inside, ALERT, dotted=True)
        axes.curve(seen.velocities_kms, wall, CONTOUR)
        guides = list(seen.summed_kms)
    else:
        canvas.title(f"{scene.image_name} profile", [unit, ("┊wall", FIT)], [("┊wall", FIT)])
        radii, means = seen.profile()
        size = angle_unit(views.radius_arcmin)
        guides = [views.radius_arcmin * size.per_arcmin]
        axes = plot_axes(canvas, (0, 2 * guides[0]), value_limits(means), f"r({size.symbol})")
        axes.curve(radii * guides[0], means, CONTOUR)
    for place in guides:
        axes.guide(place, FIT)


def _draw_field(canvas: Canvas, views: Views, brightness: np.ndarray) -> Axes:
    """A map of the whole cut-out, with its coordinates. It returns axes in arcmin from the centre."""
    left = SKY_MARGIN if min(canvas.width, 2 * canvas.height) >= LEAST_WIDTH_WITH_AXES else 0
    height = max(1, min(canvas.height - 2, (canvas.width - left) // 2))
    edges = -views.reach_arcmin, views.reach_arcmin
    axes = Axes(canvas, left, 1, 2 * height, height, edges, edges)
    axes.shade(brightness)
    if left:
        label_sky(axes, views.cutout.to_galactic)
    else:
        canvas.write(0, height + 1, f"←l b↑ {angle(2 * views.reach_arcmin)} wide".center(2 * height), FAINT)
    return axes


def draw_channels(canvas: Canvas, scene: Scene) -> None:
    """Maps from one cap to the other, as large as lets enough of them fit."""
    views = scene.views
    canvas.title("Channels", [("km/s", FAINT)])
    for height in range(max(canvas.height - 2, LEAST_CHANNEL_HEIGHT), LEAST_CHANNEL_HEIGHT - 1, -1):
        rows, columns = max(1, (canvas.height - 1) // (height + 1)), max(1, (canvas.width + 1) // (2 * height + 1))
        if rows * columns >= LEAST_CHANNEL_MAPS:
            break
    if rows == 1 and columns % 2 == 0:
        columns -= 1  # so that one is at the systemic velocity
    velocities_kms = views.channel_velocities(rows * columns)
    nearest = np.abs(velocities_kms - scene.v_kms).argmin()
    maps_k = np.array([views.map_k(v_kms) for v_kms in velocities_kms])
    greys = between(maps_k, views.limits_for(maps_k))
    for n, v_kms in enumerate(velocities_kms):
        left, top = n % columns * ((canvas.width + 1) // columns), 1 + n // columns * (height + 1)
        Axes(canvas, left, top, 2 * height, height, (0, 1), (0, 1)).shade(greys[n])
        canvas.write(left, top + height, f"{v_kms:.1f}".center(2 * height), TITLE if n == nearest else FAINT)


def draw_slice(canvas: Canvas, scene: Scene) -> None:
    """Latitude against velocity, where an expanding shell is a hollow ellipse."""
    views, unit = scene.views, angle_unit(scene.views.radius_arcmin)
    reach = views.reach_arcmin * unit.per_arcmin
    titles = f"b offset ({unit.name}) against velocity", f"b offset ({unit.symbol}), v"
    canvas.title("Slice", *([(title, FAINT)] for title in titles))
    axes = plot_axes(canvas, views.v_limits_kms, (-reach, reach), "km/s")
    slice_k = views.slice_k()
    axes.shade(between(slice_k, views.limits_for(slice_k)))
    if scene.overlays:
        _draw_wall(axes, lambda points: views.slice_ring(points) * (1, unit.per_arcmin))
    if scene.step:
        axes.mark(scene.v_kms, -reach, "▲", RING)


def draw_spectrum(canvas: Canvas, scene: Scene) -> None:
    """The centre beside its surroundings: a shell is a dip between its two caps."""
    views = scene.views
    solid, dotted = _line_samples(canvas)
    legend = [(f"{solid}centre ", TITLE), (f"{dotted}around", ALERT)]
    caps = [(" ┊caps", FIT)] if views.is_fitted else []
    canvas.title("Spectrum", [("K  ", FAINT), *legend, *caps], [("K ", FAINT), *legend], legend)
    axes = plot_axes(canvas, views.v_limits_kms, value_limits(views.centre_k, views.surroundings_k), "km/s")
    axes.curve(views.velocities_kms, views.surroundings_k, ALERT, dotted=True)
    axes.curve(views.velocities_kms, views.centre_k, TITLE)
    for side in (-1, 1) if views.is_fitted else (0,):
        axes.guide(views.v_lsr_kms + side * views.v_exp_kms, FIT)
    if scene.step:
        axes.mark(scene.v_kms, axes.y_limits[0], "▲", RING)


def draw_profile(canvas: Canvas, scene: Scene) -> None:
    """The map's mean at each radius: a shell is low inside, and peaks at its wall."""
    views = scene.views
    wall = [(" ┊wall", FIT)] if views.is_fitted else []
    unit_k = "K above the surroundings" if views.is_subtracted else "K as observed"
    canvas.title("Profile", [(unit_k, FAINT), *wall], [("K", FAINT), *wall])
    radii_arcmin, excess_k = views.profile(scene.v_kms)
    unit = angle_unit(views.radius_arcmin)
    radii = radii_arcmin * unit.per_arcmin
    limits_k = value_limits(excess_k, views.profile(views.v_lsr_kms)[1], np.zeros(1))
    axes = plot_axes(canvas, (0, radii[-1]), limits_k, f"r({unit.symbol})")
    axes.curve(radii, 0 * radii, ALERT, dotted=True)
    axes.curve(radii, excess_k, TITLE)
    if share := views.ring_share(scene.v_kms):
        axes.guide(share * views.radius_arcmin * unit.per_arcmin, FIT)


def _line_samples(canvas: Canvas) -> tuple[str, str]:
    """For a legend: a solid curve, and a dotted one."""
    return ("*", ".") if canvas.terminal.ascii else ("⠒", "⠂")


def _draw_overlays(axes: Axes, scene: Scene, v_kms: float) -> None:
    """The fitted ring at a velocity, or else the centre; and the matched objects."""
    if not scene.overlays:
        return
    _draw_wall(axes, partial(scene.views.ring, v_kms))
    if not scene.views.is_fitted:
        axes.mark(0, 0, "x", RING)
    for number, (right, up) in reversed(list(enumerate(scene.views.offsets_of(scene.matches[:9]), 1))):
        axes.badge(right, up, str(number), MATCH)


def _draw_wall(axes: Axes, trace: Callable[[int], np.ndarray]) -> None:
    """With few dots, or the eye would see the drawn ring and not the gas. Without colours, each hides its cell."""
    terminal = axes.canvas.terminal
    if terminal.cell_pixels:
        x, y = trace(PIXEL_WALL_POINTS).T
        is_dash = np.arange(len(x)) // DASH_POINTS % 2 == 0
        axes.trace(x[is_dash], y[is_dash], RING, "o")
        return
    for x, y in trace(4 * max(2, round(axes.height / (4 if terminal.colours else 6)))):
        axes.mark(x, y, "o" if terminal.ascii else "•", RING)


def between(values: np.ndarray, limits: Range) -> np.ndarray:
    """0 at the lower limit, and 1 at the upper."""
    return (values - limits[0]) / (limits[1] - limits[0])


def levels_text(canvas: Canvas, levels: Sequence[float], values: np.ndarray, unit: str = "") -> str:
    """The levels of a map's contours, or why it has none. In ASCII, each has the letter that it is drawn in."""
    if not np.isfinite(values).any():
        return "no data"
    texts = [f"{contour_letter(n)}=" * canvas.terminal.ascii + rounded(level, 3) for n, level in enumerate(levels)]
    return " ".join([*texts, unit]).strip() if texts else "flat here"


def label_sky(axes: Axes, to_galactic: Callable[..., Pair], is_equatorial: bool = False) -> None:
    """Write the coordinates along the lower and the left edge, or through the middle if a corner is off the sky."""
    x, y = np.linspace(*axes.x_limits, EDGE_POINTS), np.linspace(*axes.y_limits, EDGE_POINTS)
    at = 0 if np.isfinite(to_galactic(x[[0, 0, -1]], y[[0, -1, 0]])).all() else EDGE_POINTS // 2
    across, up, names = to_galactic(x, y[at]), to_galactic(x[at], y), "b↑ l°"
    if is_equatorial:
        across, up, names = galactic_to_icrs(*across), galactic_to_icrs(*up), "Dec↑RA"
    longitudes = np.array(across[0])
    longitudes[np.isfinite(longitudes)] = np.unwrap(longitudes[np.isfinite(longitudes)], period=360)
    axes.label_x(names, is_longitude=True, along=longitudes)
    axes.label_y(up[1])


def limits_text(limits: Range, unit: str) -> str:
    return f"{rounded(limits[0], 2)} to {rounded(limits[1], 2)} {unit}".strip()


def plot_axes(canvas: Canvas, x_limits: Range, y_limits: Range, unit: str) -> Axes:
    axes = Axes(canvas, MARGIN, 1, max(1, canvas.width - MARGIN), max(1, canvas.height - 2), x_limits, y_limits)
    axes.label_x(unit)
    axes.label_y()
    return axes


def value_limits(*curves: np.ndarray) -> Range:
    values = np.concatenate(curves)
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    return (low, high) if high - low > 1e-6 * max(abs(high), 1e-6) else (low - 1, high + 1)
