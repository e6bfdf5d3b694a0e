"""What goes into a paper or onto a screen: tables, cut-outs, figures, the census, and the report on a shell.

astropy, matplotlib and numpy load in the method that needs them.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hishells_tui.api.catalog import BaseCatalog
from hishells_tui.catalog.images import state_of
from hishells_tui.catalog.probes import ProbeFilter
from hishells_tui.catalog.query.engine import require_counts
from hishells_tui.catalog.query.filter import Filter, ShellFilter, parsed
from hishells_tui.catalog.query.runs import find_runs
from hishells_tui.catalog.review_log import summarised
from hishells_tui.catalog.rows import Row, ShellLike, as_dict
from hishells_tui.catalog.storage.cutouts import versions as stored_cutouts
from hishells_tui.errors import CombinationError, UserError, require_matplotlib
from hishells_tui.export.files import FIGURE_FORMATS as FIGURE_FORMATS
from hishells_tui.export.files import TABLE_FORMATS as TABLE_FORMATS
from hishells_tui.export.files import check_figure_path as check_figure_path
from hishells_tui.export.files import check_free, table_format
from hishells_tui.export.files import save_figure as save_figure
from hishells_tui.inputs import (
    LIKELY_SCORE,
    PathLike,
    Range,
    as_list,
    as_path,
    as_range,
    refuse_unknown,
    require_choice,
)

if TYPE_CHECKING:
    from astropy.table import Table
    from matplotlib.figure import Figure

    from hishells_tui.export.shell_figure import Panels
    from hishells_tui.render.report import Report

Names = str | Iterable[str]
Say = Callable[[str], None]
DRAWING = ("contours", "images", "levels", "field", "limits", "as_observed")  # arguments of `panels`, for `export`
LARGE_TABLE_BYTES = 2**24  # after its query, DuckDB keeps twice what a table takes


class Publishing(BaseCatalog):
    """The part of `Catalog` that writes files for other programs, draws and counts."""

    def export(
        self,
        table: PathLike | None = None,
        where: Filter = "",
        *,
        format: str | None = None,
        columns: Names | None = None,
        cutouts: PathLike | None = None,
        figures: PathLike | None = None,
        figure_format: str = "pdf",
        panels: Names | None = None,
        width: float | None = None,
        equatorial: bool = False,
        map: PathLike | None = None,
        completeness: PathLike | None = None,
        scores: PathLike | None = None,
        probes: bool = False,
        limit: int | None = None,
        overwrite: bool = False,
        progress: Say | None = None,
        **drawing: Any,
    ) -> list[Path]:
        """Write tables, cut-outs and figures, as `hishells export` does. Every name is checked before any is written.

        Parameters
        ----------
        table : path, optional
            A table of the shells. Its name ends in .csv, .parquet, .fits, .vot, .ecsv, .mrt, .tex or .reg.
        where : str or ShellFilter, optional
            The filter, such as ``"verdict=shell score=0.8"``. By default every shell, best first.
        format : str, optional
            The table's format, in the place of the one that its name gives.
        columns : str or list of str, optional
            The table's columns. By default all, or ten in LaTeX.
        cutouts, figures : path, optional
            Folders that get a FITS cube, and a figure, of each shell.
        figure_format : {"pdf", "png", "svg"}, optional
        panels, width, equatorial, **drawing : optional
            For those figures, as in `figure` and `panels`. `width` and `equatorial` are also for the survey's figures.
        map, completeness : path, optional
            A figure of the survey, and one of what `assess` measured. Each name ends in .pdf, .png or .svg.
        scores : path, optional
            The score cube, as FITS, of the one run that the filter names.
        probes : bool, optional
            Write the probed objects of the filter's `list` or `kind`, and not the shells.
        limit : int, optional
            Only the first so many. More than 200 cut-outs or figures need it.
        overwrite : bool, optional
            Replace files that exist. The catalog's cubes and images are never replaced.
        progress : callable, optional
            It is given a line of text for each file, and each caution. Without it, cautions are warnings.

        Returns
        -------
        list of pathlib.Path
            The files that were written.

        Raises
        ------
        UserError
            If an argument is wrong, or a file exists; or if a shell has no gas left, once the others are written.
        """
        from hishells_tui.export import cubes, selection, tables
        from hishells_tui.measure.cutout import Cutout

        outputs = table, cutouts, figures, map, completeness, scores
        table, cutouts, figures, map, completeness, scores = (_output(path) for path in outputs)
        refuse_unknown(drawing, DRAWING)
        where = parsed(where)
        columns = [] if columns is None else _words(columns)
        say, caution = progress or (lambda text: None), progress or _warn
        if not any(outputs):
            flags = "--cutouts, --figures, --map, --completeness or --scores"
            raise CombinationError(f"Say what to write: a TABLE such as shells.csv, {flags}.")
        format = _checked_format(table, format, columns)
        for name, value in (drawing | {"panels": panels}).items():
            if value is not None and value is not False and not figures:
                raise CombinationError(f"--{name.replace('_', '-')} is for figures. Give --figures FOLDER too.")
        if width is not None and not (figures or map or completeness):
            raise CombinationError("--width is for --figures, --map and --completeness.")
        if probes and (scores or map or completeness or format == "ds9"):
            raise CombinationError("--probes writes a TABLE other than DS9 regions, --figures and --cutouts.")
        require_counts(limit=limit)
        require_choice(figure_format, FIGURE_FORMATS, "a figure_format")

        chosen = self._probed(where) if probes else where
        runs = find_runs(self.engine, where.run) if where.run else self.rows("FROM runs")
        if scores and not runs:
            raise UserError("The catalog has no run, and so no scores. `hishells run CUBE` makes one.")
        if scores and len(runs) > 1:
            raise UserError(f"--scores is for one run, not {len(runs)}. Give --run with an id from `hishells runs`.")
        shells = cubes.pictured(self.engine, chosen, limit) if cutouts or figures else {}
        read = [row["path"] for row in self.rows("SELECT path FROM images UNION SELECT cube_path FROM all_runs")]
        if figures or map or completeness:
            require_matplotlib()
            from hishells_tui.export import paper, survey_figures
            from hishells_tui.export.shell_figure import Drawing, Panels, shell_figure

            width = paper.checked_width(width)
        if figures:
            drawn = Drawing(self.engine, lists=where.lists, equatorial=equatorial, **drawing)
            names = drawn.panel_names(panels)
            read += [file["path"] for image in drawn.contours for file in image.rows]
            for file in (file for image in drawn.images for file in image.rows if state_of(file)):
                caution(f"{file['path']}, of the image {file['image']}, {state_of(file)}. It is left out.")

        cutout_paths = {stem: cutouts / f"{stem}.fits" for stem in shells if cutouts}
        figure_paths = {stem: figures / f"{stem}.{figure_format}" for stem in shells if figures}
        paths = list(filter(None, [table, scores, map, completeness, *cutout_paths.values(), *figure_paths.values()]))
        check_free(paths, overwrite, (Path(path) for path in read))
        for path in filter(None, (map, completeness)):
            check_figure_path(path, overwrite)

        surveys = {}  # either may be refused, so both are drawn before anything is written
        if map:
            surveys[map] = survey_figures.survey_map(self.engine, runs, where, caution, limit, equatorial, width)
        if completeness:
            surveys[completeness] = survey_figures.completeness_figure(*self._completeness(runs, where, caution), width)
        for path, figure in surveys.items():
            save_figure(figure, path)
            say(f"Wrote {path}.")
        if table:
            selected = selection.select(self.engine, chosen, limit, columns, format)
            if selected.shells.nbytes > LARGE_TABLE_BYTES:
                self.engine.release_memory()
            tables.write_table(selected, table, format)
            count = len(selected.shells)
            say(f"Wrote {count:,} {'object' if probes else 'shell'}{'s' * (count != 1)} to {table}.")
            for text in selected.cautions:
                caution(text)
        if scores:
            cubes.write_score_cube(self.engine, runs[0], scores)
            say(f"Wrote the scores of run {runs[0]['run_id']} to {scores}.")
        if (cutouts or figures) and not shells:
            caution("No shell matches the filter.")
        for stem, gas in cubes.gas_of_each(self.engine, shells):
            if cutouts:
                cubes.write_cutout(gas, shells[stem], cutout_paths[stem])
            if figures:
                figure = shell_figure(Panels(self.engine, gas, shells[stem], drawn), names, width)
                save_figure(figure, figure_paths[stem])
            for path in filter(None, (cutout_paths.get(stem), figure_paths.get(stem))):
                if isinstance(gas, Cutout):
                    caution(f"Wrote {path}, from the stored cut-out: its cube is missing or has changed.")
                else:
                    say(f"Wrote {path}.")
        return paths

    def figure(
        self, shell: ShellLike, *args: Any, panels: Names | None = None, width: float | None = None, **drawing: Any
    ) -> "Figure":
        """Draw a shell as `hishells export` does, to restyle or save.

        Parameters
        ----------
        shell, *args, **drawing
            As for the method `panels`: `contours`, `lists`, `equatorial`, `images`, `levels`, `field`, `limits` and
            `as_observed`.
        panels : str or list of str, optional
            Which to draw, in this order: "map", "spectrum", "slice", "channels", "images", or the name of an image.
            By default, the first five.
        width : float, optional
            In inches. By default 7.2, a journal's page; a column is 3.5.

        Returns
        -------
        matplotlib.figure.Figure
            Its axes have the labels "map", "spectrum", "slice", and "channel 1" to "channel 12". Those of an image are
            "image NAME", and "spectrum NAME" or "profile NAME".

        Raises
        ------
        UserError
            If an argument is wrong, or matplotlib is not installed.
        """
        drawn = self.panels(shell, *args, **drawing)
        from hishells_tui.export.shell_figure import shell_figure

        return shell_figure(drawn, drawn.drawing.panel_names(panels), width)

    def panels(self, shell: ShellLike, *args: Any, **drawing: Any) -> "Panels":
        """Read the gas around a shell, to draw the panels of its figure into your own axes.

        Parameters
        ----------
        shell : str, row or fit
            A name, a candidate_id, or a row of any table that has either; or a probed object's name or row. What `fit`
            or `fit_shell` gave is drawn as it is, and need not be in the catalog.
        contours : path or list of paths, optional
            FITS maps or cubes to draw as contours on the map.
        lists : str or list of str, optional
            The reference lists whose objects are marked. By default, all.
        equatorial : bool, optional
            Draw it in RA and Dec, with north up.
        images : str or list of str, optional
            The catalog's images, which are also contours on the map; or "none". By default, all can be drawn as
            panels, and the first is the contours.
        levels : dict or list of float, optional
            Contour levels, by the name of an image or a file. A plain list serves where there is only one.
        field : float, optional
            How much sky to each side, in radii. By default, 2.
        limits : (float, float) or str, optional
            The HI's black and white in kelvin, such as ``(-20, 15)`` or ``"-20:15"``.
        as_observed : bool, optional
            Do not subtract the surroundings.

        Returns
        -------
        Panels
            Its methods `map`, `channels`, `spectrum`, `slice`, `image` and `profile` each take matplotlib axes.

        Raises
        ------
        UserError
            If an argument is wrong, or matplotlib is not installed.

        Examples
        --------
        >>> panels = catalog.panels("GSH138.12-01.04-094", images="CO")
        >>> panels.map(figure.add_subplot(121, projection=panels.wcs))
        >>> panels.slice(figure.add_subplot(122))
        """
        refuse_unknown(drawing, [*DRAWING, "lists", "equatorial"])
        require_matplotlib()
        from hishells_tui.export.cubes import as_pictured, gas_of_each
        from hishells_tui.export.shell_figure import Drawing, Panels

        drawn = Drawing(self.engine, *args, **drawing)
        if gas := getattr(shell, "gas", None):
            return Panels(self.engine, gas, as_dict(shell), drawn)
        key = shell if isinstance(shell, str) else as_dict(shell).get("probe_id")
        probe = self.probe_named(key) if key else None
        row = as_pictured(self.engine, probe) if probe and probe["shell_id"] != key else self.find(shell)
        [(_, gas)] = gas_of_each(self.engine, {row["name"]: row})
        return Panels(self.engine, gas, row, drawn)

    def population(
        self,
        where: Filter = "",
        *,
        distance_kpc: Range | str | None = None,
        radius_pc: Range | str | None = None,
        height_pc: float | None = None,
        figure: PathLike | None = None,
        overwrite: bool = False,
    ) -> "Table":
        """Count shells by size, speed and age, and give the porosity, as `hishells population` does.

        Parameters
        ----------
        where : str or ShellFilter, optional
            The filter. Unless it has a `score`, the shells that score at least 0.5, or that reviewers accepted.
        distance_kpc, radius_pc : (float, float) or str, optional
            The ranges that are counted, such as ``(2, 5)`` or ``"2:5"``. By default, those of the shells.
        height_pc : float, optional
            Count only the Milky Way within this height above and below the plane.
        figure : path, optional
            Also draw the distributions in this PDF, PNG or SVG.
        overwrite : bool, optional
            Replace a figure that exists.

        Returns
        -------
        astropy.table.Table
            A row for each bin of a `quantity`, from `low` to `high` in `range_unit`; then one for each figure of the
            whole sample, of which `shells` is the count. `raw` is what was found. `corrected`, with its 95% interval,
            allows for missed and false shells, and is masked until the runs are assessed. `meta` has the ranges and
            the searched space, with units; a `title`, the `notes`, and published figures as `comparisons`.

        Raises
        ------
        UserError
            If an argument is wrong, or no shell with a size lies in the ranges.
        """
        from hishells_tui.assess.census import PREDICTED_SLOPE, take_census
        from hishells_tui.assess.sample import Bounds

        if path := _output(figure):
            check_figure_path(path, overwrite)
        distances = None if distance_kpc is None else as_range(distance_kpc, "distance_kpc")
        radii = None if radius_pc is None else as_range(radius_pc, "radius_pc")
        census = take_census(self.engine, parsed(where), Bounds(distances, radii, height_pc))
        if path:
            from hishells_tui.export.survey_figures import census_figure

            save_figure(census_figure(census, PREDICTED_SLOPE), path)
        return census

    def shell_report(self, shell: Row) -> "Report":
        """Gather what `hishells show` and the app show of a row of `shells`. No cube is needed."""
        from hishells_tui.render.report import shell_report

        return shell_report(shell, self.cutout(shell), self.matches(shell), self._reviews(shell))

    def probe_report(self, probe: Row) -> "Report":
        """Do as `shell_report`, for a row of `probes`."""
        from hishells_tui.render.report import probe_report

        shell = self.find(probe["shell_id"]) if probe["shell_id"] else None
        cutout = next(iter(stored_cutouts(self.folder, probe["probe_id"])), None)
        return probe_report(probe, cutout, shell, self._reviews(shell) if shell else [])

    def _reviews(self, shell: Row) -> list[Row]:
        return [entry | {"summary": summarised(entry)} for entry in self.history(shell)] if shell["judged_ids"] else []

    def _probed(self, where: ShellFilter) -> ProbeFilter:
        if where != ShellFilter(lists=where.lists, kinds=where.kinds):
            raise CombinationError("--probes are chosen by --list and --kind alone.")
        self.folder.require_lists(where.lists)
        if not (chosen := ProbeFilter(where.lists, where.kinds)).summaries(self.engine):
            raise UserError("No such object has been probed. `hishells probe --list NAME` probes a list.")
        return chosen

    def _completeness(self, runs: Sequence[Row], where: ShellFilter, caution: Say) -> tuple[dict[str, Any], float]:
        """Return the completeness of each method's assessed runs, and the least score that counts as found."""
        from hishells_tui.assess.injections import completeness_rows

        assessed = {row["run_id"] for row in self.rows("SELECT DISTINCT run_id FROM injections")}
        ids_by_method: dict[str, list[str]] = {}
        for run in runs:
            if run["run_id"] in assessed:
                ids_by_method.setdefault(run["method"], []).append(run["run_id"])
        if not ids_by_method:
            raise UserError("There is no completeness to plot. `hishells assess` measures it.")
        if left_out := sum(run["run_id"] not in assessed for run in runs):
            caution(f"The completeness leaves out {left_out} of the {len(runs)} runs, which are not assessed.")
        score = max(0, where.score[0]) if where.score else LIKELY_SCORE
        return {method: completeness_rows(self.engine, ids, score) for method, ids in ids_by_method.items()}, score


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=3)


def _words(names: Names) -> list[str]:
    return [word for text in as_list(names) for word in str(text).replace(",", " ").split()]


def _output(path: PathLike | None) -> Path | None:
    return None if path is None else as_path(path, "An output")


def _checked_format(table: Path | None, format: str | None, columns: Sequence[str]) -> str:
    """Return the table's format, which is empty if there is no table."""
    if not table:
        if format or columns:
            raise CombinationError("--format and --columns describe a TABLE. Name one, such as shells.csv.")
        return ""
    if str(table) == "-":
        raise CombinationError("TABLE is a file. To print the shells, use `hishells query --format csv`.")
    format = format or table_format(table)
    require_choice(format, TABLE_FORMATS, "a format")
    if columns and format == "ds9":
        raise CombinationError("DS9 regions have no columns to choose.")
    return format
