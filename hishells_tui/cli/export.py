"""The command that writes tables, cut-outs and figures, and the one that counts a population of shells."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from hishells_tui.api import open_catalog
from hishells_tui.api.catalog import Row
from hishells_tui.api.publishing import FIGURE_FORMATS, TABLE_FORMATS
from hishells_tui.cli import options
from hishells_tui.cli.options import FILE, FOLDER, OLD_FILE
from hishells_tui.render.text import bar_lines, rounded

TITLES = {
    "radius_pc": "Radius (pc)",
    "v_exp_kms": "Expansion velocity (km/s)",
    "age_myr": "Age (Myr)",
    "least_age_myr": "Least age of the shells that show no expansion (Myr)",
}
TOTALS = {
    "shells": "Shells",
    "shells_per_kpc3": "Shells per kpc^3",
    "porosity": "Porosity Q",
    "covered_share": "Share of the disc",
    "slope": "Slope of dN/dR",
}


def _named_levels(context: click.Context, _: click.Parameter, given: tuple[str, ...]) -> dict[str, str] | None:
    levels = {name: values for name, _, values in (text.rpartition("=") for text in given)}
    if len(levels) < len(given):
        raise click.UsageError("--levels is given twice for one image. Write them together, as CO=5,10,20.")
    return levels or None


def _or_none(context: click.Context, _: click.Parameter, given: tuple[Any, ...]) -> tuple[Any, ...] | None:
    return given or None


def _several(flag: str, metavar: str, text: str, callback: Any = _or_none, type: Any = None) -> Any:
    """A flag that may be given several times, and is None if it is not given."""
    return click.option(flag, metavar=metavar, multiple=True, help=text, callback=callback, type=type)


PANELS_HELP = "Of a shell's figure: map, spectrum, slice, channels, images, or an image's name.  [default: the five]"
IMAGES_HELP = "The catalog's images to draw, also as contours; or none.  [default: all, and contours of the first]"
FIGURE_FLAGS = {  # by the keywords of `Catalog.figure`
    "panels": _several("--panels", "NAME,...", PANELS_HELP),
    "width": click.option("--width", type=float, metavar="INCHES", help="A journal's column is 3.5.  [default: 7.2]"),
    "field": click.option("--field", type=float, metavar="RADII", help="How much sky to each side.  [default: 2]"),
    "limits": click.option("--limits", metavar="LOW:HIGH", help="The HI's black and white, in kelvin."),
    "as_observed": click.option("--as-observed", is_flag=True, help="Do not subtract the surroundings."),
    "equatorial": click.option("--equatorial", is_flag=True, help="Draw in RA and Dec, with north up."),
    "images": _several("--images", "NAME,...", IMAGES_HELP),
    "contours": _several("--contours", "FILE", "A FITS map or cube, to draw as contours. Repeatable.", type=OLD_FILE),
    "levels": _several("--levels", "[NAME=]A,B,...", "Contour levels of an image or a file.", callback=_named_levels),
}
figure_options = options.with_flags(*FIGURE_FLAGS.values())


@click.command()
@click.argument("table", type=FILE, required=False)
@click.option("--format", type=click.Choice(list(TABLE_FORMATS)), help="The format of TABLE.  [default: from its name]")
@click.option("--columns", metavar="NAME,...", help="Columns of TABLE.  [default: all; ten in LaTeX]")
@click.option("--cutouts", type=FOLDER, help="Write a FITS cube of each shell into this folder.")
@click.option("--figures", type=FOLDER, help="Write a figure of each shell into this folder.")
@click.option("--figure-format", type=click.Choice(FIGURE_FORMATS), default="pdf")
@figure_options
@click.option("--map", type=FILE, help="Draw the survey, with its gas, shells and listed objects.")
@click.option("--completeness", type=FILE, help="Plot what `assess` measured, for the minimum --score, or 0.5.")
@click.option("--scores", type=FILE, help="Write the score cube of the run that --run names, as FITS.")
@click.option("--probes", is_flag=True, help="Write the probed objects of --list or --kind instead of the shells.")
@click.option("--overwrite", is_flag=True, help="Replace files that exist.")
@options.filter_options
@click.option("--limit", type=click.IntRange(0, 10**9), metavar="N", help="Only the first N shells.")
@options.catalog_option
def export(catalog: Path, **flags: Any) -> None:
    """Write shells as a table, cut-outs or figures; a map of the survey, its completeness, or a run's scores.

    TABLE holds the filtered shells with their verdicts and matches. Its name ends in .csv, .parquet, .fits, .vot,
    .ecsv, .mrt (a CDS machine-readable table), .tex (AASTeX, or plain with --format latex) or .reg (DS9 regions).

    \b
    Example:
      hishells export shells.fits --verdict shell,likely
      hishells export --figures figures --cutouts cubes --limit 5
      hishells export --figures figures --panels map,slice --width 3.5 --images CO
      hishells export table1.tex --map survey.pdf --verdict shell,likely
      hishells export --probes stars.tex --figures stars --list stars
      hishells export --scores scores.fits --run cube.fits
    """
    open_catalog(catalog).export(progress=options.note, **flags)


@click.command()
@click.option("--distance", "distance_kpc", metavar="A:B", help="The range, in kpc.  [default: that of the shells]")
@click.option("--radius-pc", metavar="A:B", help="The range of radii.  [default: that of the shells]")
@click.option("--height", "height_pc", type=float, metavar="PC", help="Only the Milky Way within this of the plane.")
@options.filter_options
@click.option("--figure", type=FILE, help="Draw them in this PDF, PNG or SVG.")
@click.option("--overwrite", is_flag=True, help="Replace a figure that exists.")
@options.format_option
@options.catalog_option
def population(format: str, catalog: Path, **flags: Any) -> None:
    """Sizes, speeds and ages of the shells, and the porosity Q or the share of a galaxy's disc.

    Counts every shell that has a size, if it scores at least 0.5 or reviewers accepted or added it, and says why each
    other is left out. Once the runs are assessed, figures are also corrected for completeness and reliability.

    \b
    Example:
      hishells population --distance 2:5 --radius-pc 7:20 --height 100
      hishells population --run ngc6946.fits
    """
    census = open_catalog(catalog).population(**flags)
    if format == "table":
        lines = _census_lines(options.plain_rows(census))
        click.echo("\n".join([f"{census.meta['title']}.", *lines, "", *census.meta["comparisons"]]))
    else:
        options.note(census.meta["title"].replace("\n", " ") + ".")
        options.print_rows(census, format)
    options.note(*census.meta["notes"])


def _figures(row: Row) -> str:
    corrected = "" if row["corrected"] is None else "{corrected:9.3g}  ({corrected_low:.3g} to {corrected_high:.3g})"
    return ("{raw:8.3g}" + corrected).format_map(row)


def _census_lines(rows: list[Row]) -> Iterator[str]:
    """A bar chart of each distribution, and then the totals."""
    for quantity, title in TITLES.items():
        if bins := [row for row in rows if row["quantity"] == quantity]:
            labels = [f"{rounded(row['low'], 3):>5} to {rounded(row['high'], 3):>5}" for row in bins]
            counts = [row["raw"] for row in bins], [row["corrected"] or 0 for row in bins]
            yield from ("", title, *bar_lines(labels, *counts, list(map(_figures, bins)), width=24))
    is_corrected = any(row["corrected"] is not None for row in rows)
    yield from ("", f"{'':16}{'found #':>9}" + "  corrected . (95% interval)" * is_corrected)
    yield from (f"{TOTALS[row['quantity']]:17}{_figures(row)}" for row in rows if row["quantity"] in TOTALS)
