"""A shell's figure: what a user chooses, the panels, which can be drawn into any axes, and the page of them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from typing import Any

import matplotlib as mpl
import numpy as np
from astropy.visualization.wcsaxes import WCSAxes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from matplotlib.transforms import Affine2D

from hishells_tui.catalog.images import NO_IMAGE, RegisteredImage, parse_levels, unregistered
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.query.shells import matches_at, registered_images
from hishells_tui.catalog.rows import Row
from hishells_tui.cube.reader import Cube
from hishells_tui.errors import UserError
from hishells_tui.export import paper
from hishells_tui.export.paper import BAR_ROOM, BOTTOM, GAP, LEFT, TOP, WALL, Cell, Page, SkyMap, literal
from hishells_tui.inputs import GIVEN_SOURCES, Range, angle_unit, as_list, as_paths, as_range, require_within
from hishells_tui.measure.counterpart import ImageViews
from hishells_tui.measure.cutout import HALF_SIDE_RADII, Cutout, cut_out_finely
from hishells_tui.measure.views import CORE_RADII, SURROUNDINGS_RADII, Views, chosen_limits
from hishells_tui.physics.rotation import CURVES
from hishells_tui.quantities import LIMIT_NOTES, Value, as_tex, remarks
from hishells_tui.render.field import Contours, Outline, Slice

PANELS = ("map", "spectrum", "slice", "channels", "images")
FIELD_RADII = (0.5, 20)  # the least and the most that can be asked for
WIDEST_FIELD_ARCMIN = 90 * 60  # to each side
MOST_MATCHES = 5
WALL_POINTS = 400
IMAGE_COLOURS = mpl.colormaps["viridis"].with_extremes(bad=paper.BLANK_COLOUR)
IMAGE_INK = "#008040"
LEGEND: dict[str, Any] = {  # in one line above the axes
    **{"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 3, "frameon": False, "fontsize": "small"},
    **{"handlelength": 1.2, "handletextpad": 0.4, "columnspacing": 0.8, "borderaxespad": 0, "borderpad": 0.2},
}
CHANNEL_MAPS = 12
LEAST_PROFILE_SHAPE = 0.75  # height over width
MEASUREMENTS = ("v_lsr_kms", "v_exp_kms", "radius_arcmin")
CONTRAST_LIMITS = {"contrast_limit": "expanding", "stalled_contrast_limit": "stalled", "fast_contrast_limit": "fast"}
DISTANCE_WORDS = {"reviewer": "adopted", "run": "adopted", "match": "of the associated object"}  # else it is kinematic


class Drawing:
    """What a user has chosen for the figures of any number of shells: the checked arguments of `Catalog.figure`."""

    def __init__(
        self,
        engine: Engine,
        contours: Any = None,
        lists: Any = (),
        equatorial: bool = False,
        images: Any = None,
        levels: Any = None,
        field: float | None = None,
        limits: Any = None,
        as_observed: bool = False,
    ) -> None:
        self.lists, self.equatorial, self.as_observed = as_list(lists), equatorial, as_observed
        engine.folder.require_lists(self.lists)
        self.field_radii = HALF_SIDE_RADII if field is None else field
        require_within("field", self.field_radii, *FIELD_RADII)
        self.limits_k = (-math.inf, math.inf) if limits is None else as_range(limits, "limits")  # infinite: not given
        if self.limits_k[0] == self.limits_k[1]:
            raise UserError("The two colour limits must differ.")

        files = [unregistered(path) for path in as_paths([] if contours is None else contours, "contours")]
        if len(files) > (most := len(paper.CONTOUR_COLOURS)):
            raise UserError(f"A map has room for the contours of {most} files. `hishells images add` takes more.")
        names = None if images is None else [name for name in _names_in(images) if name != NO_IMAGE]
        self.images = registered_images(engine, names)
        if levels is not None:
            _set_levels(files, self.images, levels if isinstance(levels, Mapping) else {"": levels})
        # Without any, the first image that has data in a shell's field is its contours.
        self.contours = [*files, *(self.images if names else ())][:most]

    def panel_names(self, given: Any) -> Sequence[str]:
        """Check the panels that a user has named, which are of PANELS or the names of images."""
        names, known = PANELS if given is None else _names_in(given), [*PANELS, *(image.name for image in self.images)]
        if wrong := [name for name in names or [""] if name not in known]:
            raise UserError(f"There is no panel {wrong[0]!r}. Choose from {', '.join(known)}.")
        return names


def _names_in(given: Any) -> list[str]:
    """Read names that are given as a list, or with commas between them."""
    return list(dict.fromkeys(name.strip() for text in as_list(given) for name in str(text).split(",")))


def _set_levels(files: list[RegisteredImage], images: list[RegisteredImage], levels: Mapping[str, Any]) -> None:
    """`levels` go by an image's name, or a file's. Where there is one image or one file, the name may be empty."""
    shown = [*files, *images]
    for name, values in levels.items():
        meant = [image for image in shown if image.name == name] if name else files or images
        if not meant or (not name and len(meant) > 1):
            choices = ", ".join(image.name for image in shown) or "there is none"
            raise UserError(f"Say which of the images that are drawn the levels are for, as NAME=1,2,5: {choices}.")
        for image in meant:
            image.levels = parse_levels(values)


class Panels:
    """The pictures of one shell, fit or probed object. `Catalog.panels` makes them.

    Each method draws into the matplotlib axes that it is given, in the style that is in force. A map has the
    coordinates of the sky in axes that were made with ``projection=panels.wcs``, and else offsets from the centre.

    Attributes
    ----------
    wcs : astropy.wcs.WCS
        Of the maps.
    aspect : float
        Their height over their width, once they are cropped to the data.
    """

    def __init__(self, engine: Engine, gas: Cube | Cutout, shell: Row, drawing: Drawing) -> None:
        self.shell, self.drawing, self._is_stored = shell, drawing, isinstance(gas, Cutout)
        is_probe = "probe_id" in shell
        cutout = _cutout(gas, shell, drawing)
        self.views = views = Views(cutout, shell, not is_probe or shell["has_shell"], drawing.as_observed)
        matches = [shell] if is_probe else matches_at(engine, shell)
        matches = [row for row in matches if not drawing.lists or row["list"] in drawing.lists][:MOST_MATCHES]
        self._objects = [(row["object"], row["object_l_deg"], row["object_b_deg"]) for row in matches]
        self._seen: dict[RegisteredImage, ImageViews] = {}

        self._unit = unit = angle_unit(views.radius_arcmin)
        centre_px = np.divide(views.centre, cutout.pixel_arcmin) + (len(views.has_gas) - 1) / 2
        reach_px = drawing.field_radii * views.radius_arcmin / cutout.pixel_arcmin
        self._crop = rows, columns = _crop(views.has_gas, centre_px, reach_px)
        corner_px, step = (columns.start, rows.start), cutout.pixel_arcmin * unit.per_arcmin
        self._to_offsets = Affine2D().translate(*corner_px - centre_px).scale(-step, step)  # east and north
        self._field = SkyMap(views.has_gas[self._crop], cutout.grid.projection.resampled(corner_px), (0, 1), "")
        self.wcs, self.aspect = self._field.wcs, self._field.aspect
        self._brightness = r"$\Delta T_\mathrm{B}$ (K)" if views.is_subtracted else paper.KELVIN
        east, north = (r"\alpha\,\cos\delta", r"\delta") if drawing.equatorial else (r"l\,\cos b", "b")
        self._east, self._north = rf"$\Delta {east}$", rf"$\Delta {north}$"

    def map(self, axes: Any, v_kms: float | None = None) -> None:
        """Draw the HI with the wall, the beam, the contours and the listed objects.

        Parameters
        ----------
        axes : matplotlib.axes.Axes
        v_kms : float, optional
            The middle of the LSR velocities that are averaged. By default, the shell's.
        """
        views, half_kms = self.views, self.views.half_band_kms
        if v_kms is None:
            v_kms = views.v_lsr_kms
        else:
            require_within("v_kms", v_kms, round(views.v_limits_kms[0], 1), round(views.v_limits_kms[1], 1))
        values_k = views.map_k(v_kms)
        sky = self._hi(values_k, v_kms, views.limits_k if v_kms == views.v_lsr_kms else views.limits_for(values_k))
        label = f"{self._brightness}, {paper.band_text((v_kms - half_kms, v_kms + half_kms))}"
        sky = replace(sky, label=label, contours=self._contours, objects=self._objects)
        self._draw(axes, replace(sky, beam_arcmin=views.cutout.beam_arcmin))

    def channels(self, axes: Iterable[Any]) -> None:
        """Draw maps at even steps from beyond one cap to beyond the other, with one colour bar.

        Parameters
        ----------
        axes : array of matplotlib.axes.Axes
            [row, column], as from `subplots`, or one row. Only the outer ones get labels.
        """
        grid, views = np.atleast_2d(np.array(axes, object)), self.views
        velocities_kms = views.channel_velocities(grid.size)
        maps_k = np.array([views.map_k(v_kms) for v_kms in velocities_kms])
        limits_k = views.limits_for(maps_k)
        for ((row, column), tile), v_kms, map_k in zip(np.ndenumerate(grid), velocities_kms, maps_k, strict=True):
            shown = self._draw(tile, self._hi(map_k, v_kms, limits_k))
            if (row, column) != (len(grid) - 1, 0):
                tile.set(xlabel="", ylabel="")
                tile.tick_params(labelleft=False, labelbottom=False, length=0)
            backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1}
            corner = {"xycoords": "axes fraction", "xytext": (3, -3), "textcoords": "offset points", "va": "top"}
            label = paper.velocity_text(v_kms) + f" {paper.KMS}" * (row == column == 0)
            tile.annotate(label, (0, 1), size="small", bbox=backing, **corner)
        paper.colour_bar(grid[0, -1], shown, self._brightness, "right", len(grid))

    def spectrum(self, axes: Any) -> None:
        """Draw the mean spectra of the centre and of the surroundings. A band marks the expansion velocity."""
        views = self.views
        band_kms = (views.v_lsr_kms - views.v_exp_kms, views.v_lsr_kms + views.v_exp_kms) if views.is_fitted else None
        inner, outer = f"within {CORE_RADII:g}$\\,r$", "surroundings, {:g}–{:g}$\\,r$".format(*SURROUNDINGS_RADII)
        paper.draw_spectrum(axes, views.velocities_kms, views.centre_k, band_kms, label=inner)
        if views.is_surrounded:
            axes.step(views.velocities_kms, views.surroundings_k, "0.55", where="mid", lw=0.9, label=outer, zorder=1)
        axes.axvline(views.v_lsr_kms, color="black", linestyle=":", linewidth=0.7)
        axes.legend(**LEGEND)

    def slice(self, axes: Any, bar: bool = True) -> None:
        """Draw the offset to the north against velocity, in a strip through the centre, and its colour `bar`."""
        views, slice_k = self.views, self.views.slice_k()[self._crop[0]]
        south, north = self._to_offsets.transform([(0, -0.5), (0, len(slice_k) - 0.5)])[:, 1] / self._unit.per_arcmin
        limits_k = chosen_limits(self.drawing.limits_k, views.limits_for(slice_k))
        cut = Slice(slice_k, views.v_limits_kms, (south, north), limits_k, self._north)
        paper.draw_slice(axes, cut, self._brightness * bar, views.radius_arcmin)
        wall = (views.slice_ring(WALL_POINTS) - (0, views.centre[1])) * (1, self._unit.per_arcmin)
        axes.add_artist(Polygon(wall, **WALL))

    def image(self, axes: Any, name: str) -> None:
        """Draw the catalog's image of this name over the same field, with the wall."""
        seen = self._named(name)
        unit = paper.unit_text(seen.image.map_unit)
        label = literal(name[: paper.LONGEST_NAME]) + f" ({unit})" * bool(unit)
        outlines = self._walls(self.views.v_lsr_kms)
        sky = replace(self._field, values=seen.map[self._crop], limits=seen.limits(), label=label, outlines=outlines)
        self._draw(axes, sky, cmap=IMAGE_COLOURS)

    def profile(self, axes: Any, name: str) -> None:
        """Draw an image's radial profile, or its spectra if it is a cube. That of the HI has its scale on the right."""
        seen, views, hi = self._named(name), self.views, axes.inset_axes((0, 0, 1, 1), sharex=axes, frameon=False)
        ink, hi_ink = {"color": IMAGE_INK, "linewidth": 1}, {"color": "black", "linewidth": 0.7, "label": "HI"}
        if seen.image.is_cube:
            for zone, style in (("wall", "-"), ("inside", ":")):
                axes.step(seen.velocities_kms, seen.spectrum(zone), where="mid", linestyle=style, label=zone, **ink)
            hi.step(views.velocities_kms, views.centre_k, where="mid", **hi_ink)
            axes.axvspan(*seen.summed_kms, color="0.9", zorder=0, linewidth=0)
            axes.set(xlim=views.v_limits_kms, xlabel=paper.V_LSR)
        else:
            radii_arcmin, hi_k = views.profile(views.v_lsr_kms)
            radii, means = seen.profile()
            wall = views.radius_arcmin * self._unit.per_arcmin
            axes.plot(radii * wall, means, label=literal(name[: paper.LONGEST_NAME]), **ink)
            hi.plot(radii_arcmin * self._unit.per_arcmin, hi_k, **hi_ink)
            if views.is_fitted:
                axes.axvline(wall, color=WALL["edgecolor"], linestyle=WALL["linestyle"], linewidth=0.7)
            axes.set(xlim=(0, HALF_SIDE_RADII * wall), xlabel=f"Radius ({self._unit.name})")
        axes.set_ylabel(paper.unit_text(seen.image.unit), color=IMAGE_INK)
        axes.set_label(f"{'spectrum' if seen.image.is_cube else 'profile'} {name}")
        axes.tick_params("y", labelcolor=IMAGE_INK)
        is_excess = views.is_subtracted and not seen.image.is_cube
        hi.set_ylabel(f"HI {self._brightness if is_excess else paper.KELVIN}")
        hi.yaxis.set(label_position="right", ticks_position="right")
        hi.xaxis.set_visible(False)
        axes.legend(handles=[*axes.get_legend_handles_labels()[0], *hi.lines], **LEGEND)

    @property
    def images(self) -> list[str]:
        """The names of the catalog's images that have data in this field."""
        return [image.name for image in self.drawing.images if not self._over(image).is_blank]

    def captions(self, with_map: bool = True) -> list[str]:
        """Say in mathtext what a reader needs to know: the numbered objects, the contours, and what is missing."""
        sentences = []
        if with_map:
            sentences += replace(self._field, contours=self._contours, objects=self._objects).captions()
            flat = [seen.image.name for seen in self._contoured if not (seen.is_blank or seen.levels())]
            sentences += [f"{literal(name)} is flat in this field." for name in flat]
        for seen in self._seen.values():
            name = literal(seen.image.name)
            if seen.is_blank or seen.image.problem:
                sentences.append(f"{name}: {literal(seen.remark)}.")
            elif seen.image.is_cube:
                sentences.append(f"{name} is summed from {paper.band_text(seen.summed_kms)}.")
        return sentences + ["Drawn from a coarse copy of the data, as the cube is missing."] * self._is_stored

    def _over(self, image: RegisteredImage) -> ImageViews:
        if image not in self._seen:
            self._seen[image] = image.over(self.views, len(self.views.has_gas))
        return self._seen[image]

    def _named(self, name: str) -> ImageViews:
        for image in self.drawing.images:
            if image.name == name:
                return self._over(image)
        raise UserError(f"{name!r} is not among the images that are drawn.")

    @cached_property
    def _contoured(self) -> list[ImageViews]:
        return [*map(self._over, self.drawing.contours)] or [*map(self._named, self.images[:1])]

    @property
    def _contours(self) -> list[Contours]:
        drawn = [seen for seen in self._contoured if not seen.is_blank and seen.levels()]
        return [Contours(seen.image.name, seen.map[self._crop], seen.levels(), seen.image.map_unit) for seen in drawn]

    def _walls(self, v_kms: float) -> list[Outline]:
        right, up = self.views.ring(v_kms, WALL_POINTS).T
        return [Outline(*self.views.cutout.to_galactic(right, up))] if right.size else []

    def _hi(self, values_k: np.ndarray, v_kms: float, limits_k: Range) -> SkyMap:
        limits_k = chosen_limits(self.drawing.limits_k, limits_k)
        return replace(self._field, values=values_k[self._crop], limits=limits_k, outlines=self._walls(v_kms))

    def _draw(self, axes: Any, sky: SkyMap, **style: Any) -> Any:
        if isinstance(axes, WCSAxes):
            return paper.draw_sky(axes, sky, **style)
        shown = paper.draw_sky(axes, sky, self._to_offsets, **style)
        axes.set(xlabel=f"{self._east} ({self._unit.name})", ylabel=f"{self._north} ({self._unit.name})")
        axes.set(xticks=paper.inner_ticks(*axes.get_xlim()), yticks=paper.inner_ticks(*axes.get_ylim()))
        return shown


def _cutout(gas: Cube | Cutout, shell: Row, drawing: Drawing) -> Cutout:
    """It holds the surroundings, however small a field is shown. A stored one is resampled only to be turned."""
    if not isinstance(gas, Cutout):
        widest_arcmin = min(WIDEST_FIELD_ARCMIN, math.hypot(*gas.grid.shape[1:]) * gas.grid.pixel_arcmin)
        radii = max(HALF_SIDE_RADII, min(drawing.field_radii, widest_arcmin / shell["radius_arcmin"]))
        return cut_out_finely(gas, gas.grid, shell, radii, drawing.equatorial)
    return cut_out_finely(gas.brightness_k, gas.grid, shell, HALF_SIDE_RADII, True) if drawing.equatorial else gas


def _crop(has_gas: np.ndarray, centre_px: np.ndarray, reach_px: float) -> tuple[slice, slice]:
    """Return the rows and the columns of the pixels with data that are within reach of the centre, or else all."""
    x, y = np.meshgrid(*map(np.arange, has_gas.shape[::-1]))
    is_near = has_gas & (abs(x - centre_px[0]) <= reach_px) & (abs(y - centre_px[1]) <= reach_px)
    y, x = (y[is_near], x[is_near]) if is_near.any() else (y, x)
    return slice(y.min(), y.max() + 1), slice(x.min(), x.max() + 1)


# The page


@mpl.rc_context(paper.STYLE)
def shell_figure(panels: Panels, names: Sequence[str], width_inches: float | None) -> Figure:
    """Lay out the named panels: in one column on a narrow figure, and two on a wide one. Channel maps take a row."""
    page, shell, views = Page(width_inches), panels.shell, panels.views
    page.write(_title(shell), ", ", points=10)
    page.write(_measurements(shell) if views.is_fitted else _no_detection(shell), ",  ", points=8)
    cells = len({"plots" if name in paper.PLOT_SHAPES else name for name in names})  # the spectrum and slice share one
    cells += len(panels.images) - 1 if "images" in names else 0
    width = page.width / 2 if cells > 1 and page.width >= paper.LEAST_WIDE_INCHES else page.width
    for is_channels, neighbours in groupby(names, lambda name: name == "channels"):
        if is_channels:
            _draw_channels(page, panels, is_alone=len(names) == 1)
        else:
            page.add(_cells(page, panels, list(neighbours), width, "map" in names), width)

    sentences = panels.captions("map" in names)
    if views.is_subtracted and set(names) & {"map", "slice", "channels", "images"}:
        inner, outer = SURROUNDINGS_RADII
        sentences.insert(0, rf"$\Delta{{T}}_\mathrm{{B}}$ is relative to the mean at {inner:g}–{outer:g}$\,r$.")
    page.write_caption(sentences + (_qualifications(shell) if views.is_fitted else []))
    return page.finished()


def _cells(page: Page, panels: Panels, names: Sequence[str], width: float, has_map: bool) -> list[Cell]:
    needs_bar = "slice" in names and not (has_map and panels.views.is_subtracted)  # else the map's serves
    both: dict[str, paper.Draw] = {"spectrum": panels.spectrum, "slice": partial(panels.slice, bar=needs_bar)}
    plots, cells = {name: draw for name, draw in both.items() if name in names}, []
    on_sky = partial(page.map_cell, width, aspect=panels.aspect, projection=panels.wcs)
    for name in names:
        if name == "map":
            cells.append(on_sky(panels.map, label="map"))
        elif name == "images":
            cells += [_image_cell(page, panels, width, image) for image in panels.images]
        elif name == next(iter(plots), None):
            cells.append(page.velocity_cell(width, plots, needs_bar))
        elif name not in plots and name in panels.images:
            cells.append(on_sky(partial(panels.image, name=name), label=f"image {name}"))
    return cells


def _image_cell(page: Page, panels: Panels, width: float, name: str) -> Cell:
    """A small map of an image, beside its radial profile or its spectra."""
    side = (width - 3 * BAR_ROOM) / 2  # the axes have as much room to each side as a colour bar
    narrow = side / max(1, panels.aspect)
    tall = max(narrow * panels.aspect, LEAST_PROFILE_SHAPE * side)

    def draw(left: float, height: float) -> None:
        box = left + BAR_ROOM, TOP + tall - narrow * panels.aspect, narrow, narrow * panels.aspect
        panels.image(page.axes(*box, label=f"image {name}"), name)
        panels.profile(page.axes(left + side + 2 * BAR_ROOM, TOP, side, tall), name)

    return Cell(TOP + tall + BOTTOM, draw)


def _draw_channels(page: Page, panels: Panels, is_alone: bool) -> None:
    columns = 3 if page.width < paper.LEAST_WIDE_INCHES else 4 if is_alone else 6
    rows, room = CHANNEL_MAPS // columns, page.width - LEFT - BAR_ROOM
    side = room / columns / max(1, panels.aspect)
    left, tall = LEFT + (room - columns * side) / 2, side * panels.aspect

    def tile(row: int, column: int) -> Any:
        label = f"channel {row * columns + column + 1}"
        return page.axes(left + column * side, GAP + row * tall, side, tall, label=label)

    panels.channels([[tile(row, column) for column in range(columns)] for row in range(rows)])
    page.filled += GAP + rows * tall + BOTTOM


# The words above and below


def _title(shell: Row) -> list[str]:
    """A shell that the search did not find by itself says so, and how often chance gives as much."""
    name = re.sub(r"(?<=\d)-(?=\d)", "−", literal(shell.get("object") or shell["name"]))
    by_hand = "added by hand" * (shell.get("origin") == "hand")
    undecided = "significance unknown" * (shell.get("result") == "undecided")
    return [name, by_hand, undecided, as_tex(shell, "p_value"), as_tex(shell, "q_value")]


def _measurements(shell: Row) -> list[str]:
    parts = [as_tex(shell, column) for column in MEASUREMENTS]
    if distance := as_tex(shell, "distance_kpc"):
        source = shell["distance_source"]
        side = "" if shell["distance_is_ambiguous"] else source.partition(" ")[2]
        parts.append(f"{distance} ({DISTANCE_WORDS.get(source, f'{side} kinematic'.strip())})")
    return parts


def _no_detection(probe: Row) -> list[str]:
    """The result, its limits, and the size and velocity for which the object is drawn."""
    limits = {kind: probe[column] for column, kind in CONTRAST_LIMITS.items() if (probe[column] or 1) < 1}
    return [
        "Its shell was rejected" if probe["result"] == "rejected" else "No shell is detected",
        *(f"contrast ${Value(limit, sign='<').tex()}$ if {kind}" for kind, limit in limits.items()),
        "drawn for " + as_tex({"radius_arcmin": probe["radius_arcmin"]}, "radius_arcmin"),
    ]


def _qualifications(shell: Row) -> list[str]:
    """What a reader must know of the measurements."""
    sentences = [LIMIT_NOTES["~"].replace("~", r"$\sim$")] * bool(shell["v_exp_is_limit"])
    sentences += [literal(remark.sentence) for remark in remarks(shell, "distance_kpc")]
    if (curve := CURVES.get(shell["distance_rule"])) and shell["distance_source"] not in (None, *GIVEN_SOURCES):
        constants = rf"$R_0={curve.r0_kpc:g}$ kpc, $\Theta_0={curve.theta0_kms:.0f}$ {paper.KMS}"
        sentences.append(f"Rotation curve: {curve.reference}, {constants}.")
    return sentences
