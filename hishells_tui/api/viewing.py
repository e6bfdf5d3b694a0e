"""Look at a cube as observed, with a catalog's shells, objects and images over it. Only what is shown is read."""

import math
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hishells_tui.api import Catalog
from hishells_tui.api.catalog import Contents, Measurement, Row, ShellFilter
from hishells_tui.catalog.query import runs, shells
from hishells_tui.cube.sky import galactic_to_icrs, position_angle_deg, separation_arcmin
from hishells_tui.errors import UserError
from hishells_tui.inputs import BUILT_IN_LIST, Range
from hishells_tui.measure.cutout import HALF_SIDE_RADII, Cutout, cut_out, sample
from hishells_tui.measure.views import (
    COLUMN_PER_K_KMS,
    DEFAULT_V_EXP_KMS,
    Views,
    chosen_limits,
    colour_limits,
    mean_of_known,
)
from hishells_tui.render.canvas import VERDICT_COLOURS, WALL_COLOUR
from hishells_tui.render.field import STRETCHES, Contours, Field, FieldMap, Outline, Slice, View, band_text, outer_edges

if TYPE_CHECKING:
    from hishells_tui.cube.reader import Cube

MOST_BINS = 600  # along a side of a map
SLICE_POINTS, CONTOUR_PIXELS, WALL_POINTS = 100, 192, 1200
MEAN_VOXELS = 2**24  # read for a mean spectrum: beyond that, only evenly spaced rows are
MOST_OUTLINES, MOST_NAMED = 50, 12  # shells and objects in a field; more objects get only their signs
LEAST_RING_PX = 3  # of the search grid, for a ring that is to be fitted
SHELL_COLUMNS = (*shells.PLACE, "candidate_id", "name", "verdict", "axis_ratio", "angle_deg", "morphology")


class Viewer:
    """A cube that is open for the app's viewer. Any of its methods may read the file, so call them in a thread.

    Parameters
    ----------
    catalog
        It may be empty, or not exist.
    cube
        From `open_cube`.

    Attributes
    ----------
    view : View
        Where the user looks: at first, at the whole cube in a bright channel.
    """

    def __init__(self, catalog: Catalog, cube: "Cube") -> None:
        self._catalog, self._cube, self._gas = catalog, cube, cube.as_observed()
        self.name, self.grid, self._path = cube.name, self._gas.grid, cube.path and cube.path.resolve()
        self._mean_spectrum = lru_cache(1)(self._read_mean_spectrum)
        self._rows: tuple[object, list[Row], list[Row]] = None, [], []  # what they were read for, shells, objects
        _, rows, columns = self.grid.shape
        mean_k = self._read_mean_spectrum(range(rows // 8, rows, math.ceil(rows / 4)), range(columns))
        brightest = int(np.nan_to_num(mean_k, nan=-np.inf).argmax())
        self.view = View(self.grid, self._gas.pixel_aspect, range(brightest, brightest + 1))
        self.view.point_at(columns // 2, rows // 2, recentre=True)

    @classmethod
    def of_place(cls, catalog: Catalog, place: Row | None, current: "Viewer | None") -> "Viewer":
        """Open the searched cube that holds a place, that of its `run_id` first; or with no place, the latest one.

        The `current` viewer is kept if it has that cube, or if it holds a place that has no run of its own.
        """
        from hishells_tui.cube.reader import cube_of
        from hishells_tui.pipeline.explain import runs_holding

        run_id = place and place.get("run_id")
        if place and place.get("l_deg") is not None:
            centre = place["l_deg"], place["b_deg"], place["v_lsr_kms"]
            if current and not run_id and current.grid.holds(*centre):
                return current
            if not (found := runs_holding(catalog.engine, *centre)):
                raise UserError("That place is outside the cubes. `hishells view CUBE` opens any other.")
        elif not (found := catalog.rows("FROM runs ORDER BY finished_at DESC")):
            raise UserError("No cube has been searched yet. `hishells view CUBE` opens any cube.")
        run = runs.located(catalog.engine, min(found, key=lambda run: run["run_id"] != run_id))
        cube = cube_of(run, whole=True)
        return current if current and current._path == cube.path else cls(catalog, cube)

    def go_to(self, place: Row) -> None:
        """Put the cursor on `l_deg` and `b_deg`, at any `v_lsr_kms`, and frame any `radius_arcmin`."""
        x, y = self.grid.to_pixel(place["l_deg"], place["b_deg"])
        self.view.point_at(float(x), float(y), recentre=True)
        if place["v_lsr_kms"] is not None:
            self.step_to(place["v_lsr_kms"])
        if place.get("radius_arcmin"):
            self.view.span_px = 4 * HALF_SIDE_RADII * place["radius_arcmin"] / self.grid.pixel_arcmin

    def velocities_kms(self) -> np.ndarray:
        """Return the LSR velocity of each channel at the cursor."""
        return self._gas.velocities_kms(*self.view.cursor)

    def step_to(self, v_kms: float) -> None:
        """Move the middle of the range of channels to a velocity."""
        nearest = int(np.abs(self.velocities_kms() - v_kms).argmin())
        self.view.step(nearest - self.view.channels[len(self.view.channels) // 2])

    def choose_band(self, band_kms: Range) -> None:
        """Show the channels from the nearest to one velocity to the nearest to another."""
        velocities_kms = self.velocities_kms()
        low, high = outer_edges(velocities_kms, self.grid.channel_kms)
        if band_kms[1] < low or band_kms[0] > high:
            raise UserError(f"This cube runs from {band_text((velocities_kms[0], velocities_kms[-1]))} km/s.")
        first, last = (int(np.abs(velocities_kms - v_kms).argmin()) for v_kms in np.clip(band_kms, low, high))
        self.view.channels = range(first, last + 1)

    # The gas

    def map(self, field: Field) -> FieldMap:
        """Make the map of a field, in bins if it is wider than MOST_BINS."""
        channels, rows, columns = field[:3]
        step = math.ceil(max(len(rows), len(columns)) / MOST_BINS)
        mean_k = self._gas.mean_map(channels, rows, columns, step)
        values = self._in_unit(mean_k - mean_of_known(self._background_k(field)[channels], 0), field)
        left, bottom, (height, width) = columns.start - 0.5, rows.start - 0.5, step * np.array(values.shape)
        edges = (left, left + width), (bottom, bottom + height)
        grid, band_kms = self._gas.binned_grid(rows, columns, step), self._band_kms(field)
        return FieldMap(field, values, grid, edges, band_kms, colour_limits(values))

    def spectrum(self, field: Field, x: int, y: int) -> np.ndarray:
        """Read [channel] in kelvin, at one of the file's pixels."""
        return self._gas.spectra(np.array([x]), np.array([y]))[0] - self._background_k(field)

    def value(self, field: Field, spectrum_k: np.ndarray) -> float:
        """Return what the field's map has for a pixel with this spectrum, in `field.unit`. It reads nothing."""
        return float(self._in_unit(mean_of_known(spectrum_k[field.channels], 0), field))

    def cut(self, field: Field, x: int, y: int, angle_deg: float) -> Slice:
        """Read the pixels nearest a line that crosses the field through a pixel, at an angle from up through left."""
        sides_arcmin = np.nan_to_num(self.grid.projection.pixel_sides_arcmin(x, y), nan=self.grid.pixel_arcmin)
        sizes, turn = np.array([len(field.columns), len(field.rows)]), math.radians(angle_deg)
        per_arcmin = np.array([-math.sin(turn), math.cos(turn)]) / sides_arcmin
        step_arcmin = max(1, sizes.max() / SLICE_POINTS) / np.abs(per_arcmin).max()
        offsets = step_arcmin * np.arange(-SLICE_POINTS, SLICE_POINTS + 1)
        xs, ys = np.rint([[x], [y]] + per_arcmin[:, None] * offsets).astype(int)
        inside = np.isin(xs, field.columns) & np.isin(ys, field.rows)
        values_k = self._gas.spectra(xs[inside], ys[inside]) - self._background_k(field)
        ends = offsets[inside][0] - step_arcmin / 2, offsets[inside][-1] + step_arcmin / 2
        edges_kms = outer_edges(self._gas.velocities_kms(x, y), self.grid.channel_kms)
        start, end = (self.grid.to_galactic(*([x, y] + arcmin * per_arcmin)) for arcmin in (0, step_arcmin / 100))
        if self.grid.projection.system != "GALACTIC":
            start, end = galactic_to_icrs(*start), galactic_to_icrs(*end)
        bearing_deg = np.rint(position_angle_deg(*start, *end)) % 360  # from north, which need not be up
        return Slice(values_k, edges_kms, ends, colour_limits(values_k), f"Offset, PA {bearing_deg:g}°")

    def _band_kms(self, field: Field) -> Range:
        velocities_kms = self._gas.velocities_kms(float(np.mean(field.columns)), float(np.mean(field.rows)))
        return float(velocities_kms[field.channels[0]]), float(velocities_kms[field.channels[-1]])

    def _in_unit(self, mean_k: np.ndarray, field: Field) -> np.ndarray:
        return mean_k * len(field.channels) * self.grid.channel_kms * COLUMN_PER_K_KMS if field.is_column else mean_k

    def _background_k(self, field: Field) -> np.ndarray:
        return self._mean_spectrum(field.rows, field.columns) if field.is_subtracted else np.zeros(self.grid.shape[0])

    def _read_mean_spectrum(self, rows: range, columns: range) -> np.ndarray:
        channels = range(self.grid.shape[0])
        stride = min(math.ceil(len(channels) * len(rows) * len(columns) / MEAN_VOXELS), len(rows))
        read_rows = rows[stride // 2 :: stride]
        return np.array([mean_of_known(self._gas.read([n], read_rows, columns), (0, 1, 2)) for n in channels])

    # The catalog

    def marks(self, field: Field, where: ShellFilter, contents: Contents | None = None) -> tuple[list[Row], list[Row]]:
        """List the filtered shells that a map crosses, judged and best first, and the objects in its field.

        A shell also has its `views`, without gas, and its `wall` at the map's velocity. An object has a `label`.
        """
        if self._rows[0] != (state := (where, contents or self._catalog.contents())):
            self._rows = state, *self._read_rows(where)
        _, found, objects = self._rows
        low, high = outer_edges(self._band_kms(field), self.grid.channel_kms)
        crossed: list[Row] = []
        for shell in found:
            v_kms = min(max(shell["v_lsr_kms"], low), high)
            is_crossed = abs(v_kms - shell["v_lsr_kms"]) < (shell["v_exp_kms"] or DEFAULT_V_EXP_KMS)
            if is_crossed and len(crossed) < MOST_OUTLINES and self._reaches(shell, field):
                views, colour = Views.without_gas(shell), VERDICT_COLOURS.get(shell["verdict"], WALL_COLOUR)
                wall = Outline(*views.cutout.to_galactic(*views.ring(v_kms, WALL_POINTS).T), colour)
                crossed.append(shell | {"views": views, "wall": wall})
        objects = [row for row in objects if self._reaches(row, field)]
        return crossed, [row | {"label": (row["name"] or "") * (len(objects) <= MOST_NAMED)} for row in objects]

    def shell_under_cursor(self, crossed: list[Row]) -> Row | None:
        """Return the smallest of the shells from `marks` that holds the cursor. It reads nothing."""
        place = self.view.place
        holders = [shell for shell in crossed if shell["views"].in_radii(*shell["views"].offset_of(*place)) <= 1]
        return min(holders, key=lambda shell: shell["radius_arcmin"], default=None)

    def contours(self, shown: FieldMap, name: str) -> Contours:
        """Read one of the catalog's images over a map. A cube is summed over the map's channels."""
        grid, (rows, columns) = shown.grid, shown.values.shape
        across = (np.arange(CONTOUR_PIXELS) + 0.5) / CONTOUR_PIXELS
        l_deg, b_deg = grid.to_galactic(across * columns - 0.5, across[:, None] * rows - 0.5)
        if not (on_sky := np.isfinite(l_deg)).any():
            raise UserError("This part of the map is off the sky.")
        nearest = np.where(on_sky, np.hypot(across - 0.5, across[:, None] - 0.5), np.inf).argmin()
        middle = {"l_deg": l_deg.flat[nearest], "b_deg": b_deg.flat[nearest]}
        reach_arcmin = np.nanmax(separation_arcmin(middle["l_deg"], middle["b_deg"], l_deg, b_deg))
        band = {"v_lsr_kms": np.mean(shown.band_kms), "v_exp_kms": (np.ptp(shown.band_kms) + grid.channel_kms) / 2}
        views = Views.without_gas(middle | band | {"radius_arcmin": reach_arcmin / HALF_SIDE_RADII})
        seen = shells.registered_images(self._catalog.engine, [name])[0].over(views, CONTOUR_PIXELS)
        if seen.image.problem:
            raise UserError(f"{name}: {seen.image.problem}")
        x, y = (np.array(views.cutout.grid.to_pixel(l_deg.ravel(), b_deg.ravel())) + 0.5) * CONTOUR_PIXELS / 2 - 0.5
        values = sample(seen.map[None], (1, *seen.map.shape), np.zeros(1), y, x, 1, 1).reshape(l_deg.shape)
        levels = seen.levels()[:: 1 if seen.image.levels else 2]  # all of them would hide the gas
        return Contours(name, values, levels, seen.image.map_unit)

    def _read_rows(self, where: ShellFilter) -> tuple[list[Row], list[Row]]:
        """Return the shells and the objects that are on this cube's map, each with its `x` and `y`."""
        if not self._catalog.folder.exists():
            return [], []
        placed = []
        objects = self._catalog.sql("SELECT name, l_deg, b_deg FROM reference_objects WHERE list <> ?", [BUILT_IN_LIST])
        for table in (self._catalog.shells(where, columns=SHELL_COLUMNS), objects):
            place = table["l_deg"].to_numpy(), table["b_deg"].to_numpy()
            x, y = self.grid.to_pixel(*place)
            placed.append(table.append_column("x", [x]).append_column("y", [y]).filter(self.grid.holds(*place)))
        return sorted(placed[0].to_pylist(), key=lambda shell: not shell["verdict"]), placed[1].to_pylist()

    def _reaches(self, row: Row, field: Field) -> bool:
        """Whether a shell may come into a box, however elongated it is; or whether an object lies in it."""
        reach_px = HALF_SIDE_RADII * row.get("radius_arcmin", 0) / self.grid.pixel_arcmin
        sides = (row["x"], field.columns), (row["y"], field.rows)
        return all(along.start - reach_px <= at + 0.5 <= along.stop + reach_px for at, along in sides)

    # Fits and figures

    def ring(self) -> tuple[Row, Cutout]:
        """Make a ring to fit from, and its cut-out: at the cursor, half as wide as the map, and over its channels."""
        field, band_kms = self.view.field, self.velocities_kms()[self.view.channels]
        if not self._cube.grid.holds(*self.view.place):
            raise UserError("No shell can be fitted at the cursor, which is outside the part that can be searched.")
        side_arcmin = min(len(field.rows), len(field.columns)) * self.grid.pixel_arcmin
        ring: dict[str, Any] = dict(zip(shells.PLACE, (*self.view.place, float(band_kms.mean())), strict=False))
        ring["radius_arcmin"] = max(side_arcmin / 4, LEAST_RING_PX * self._cube.grid.pixel_arcmin)
        ring["v_exp_kms"] = max(float(np.ptp(band_kms)) / 2, DEFAULT_V_EXP_KMS, 2 * self.grid.channel_kms)
        cube = self._cube.turned_to(*self.view.place)
        return ring, cut_out(cube, cube.grid, **ring)

    def fit(self, ring: Row, is_held: bool = False) -> tuple[Measurement, Row]:
        """Do as `Catalog.fit_ring` in this cube, searched or not. A ring that is held is only measured."""
        from hishells_tui.pipeline.fit import WHOLE, fit_in, source_in

        source = source_in(self._catalog.engine, self._cube, self._cube.coverage.limits, ring)
        fitted = fit_in(source, ring, WHOLE if is_held else ())
        return fitted, shells.with_physics(self._catalog.engine, fitted.shell, source.run)

    def save(self, path: Path, where: ShellFilter | None, image: str, with_plots: bool) -> None:
        """Write what is shown as a figure, one column wide.

        Parameters
        ----------
        path
            A new file, whose name ends in .pdf, .png or .svg.
        where
            The shells to outline. With None, neither shells nor objects are drawn.
        image
            The name of the image to draw as contours, if any.
        with_plots
            Whether the spectrum and the slice go under the map.
        """
        from hishells_tui.export.files import check_figure_path, save_figure

        check_figure_path(path, overwrite=True)
        if path.exists():
            raise UserError(f"{path} exists. Choose another name.")
        from hishells_tui.export import paper

        view, field = self.view, self.view.field
        shown = self.map(field)
        crossed, objects = ([], []) if where is None else self.marks(field, where)
        name, unit = (r"$N_\mathrm{HI}$", "$10^{20}$ cm$^{-2}$") if field.is_column else (r"$T_\mathrm{B}$", "K")
        band = band_text(shown.band_kms).replace("-", "−")
        contours = [self.contours(shown, image)] if image else []
        sky = paper.SkyMap(
            shown.values,
            shown.grid.projection,
            chosen_limits(view.limits, shown.limits),
            f"{name}{' minus the mean' * field.is_subtracted} ({unit}), {band} {paper.KMS}",
            self.grid.beam_arcmin,
            [shell["wall"] for shell in crossed],
            [each for each in contours if each.levels],
            [(row["label"], row["l_deg"], row["b_deg"]) for row in objects] + [("", *view.place)] * with_plots,
            STRETCHES[view.stretch],
        )
        if not with_plots:
            save_figure(paper.sky_figure(sky), path)
            return
        v_kms = self.velocities_kms()
        spectrum = v_kms, self.spectrum(field, *view.cursor), outer_edges(v_kms[field.channels], self.grid.channel_kms)
        title = "Spectrum and slice at l = {:.3f}°, b = {:.3f}°".format(*view.place).replace("-", "−")
        cut = self.cut(field, *view.cursor, view.angle_deg)
        save_figure(paper.sky_figure(sky, title, spectrum=spectrum, cut=cut), path)
