"""The commands for what shells are compared with and scaled by: lists, xmatch, images and distances."""

import textwrap
from pathlib import Path
from typing import Any

import click

from hishells_tui.api import Catalog, open_catalog
from hishells_tui.api.catalog import CHOICES, ROLES, SERVER, SOURCES, AddedList, ShellFilter
from hishells_tui.cli import options
from hishells_tui.errors import UserError
from hishells_tui.inputs import OBJECT_KINDS, ROTATION_CURVES, parse_distance, parse_number
from hishells_tui.render.text import printable

OBJECT_COLUMNS = "name, l_deg, b_deg, radius_arcmin, distance_kpc, distance_error_kpc, v_lsr_kms, v_exp_kms"
MATCH_COLUMNS = ["name", "score", "list", "object", "separation_radii", "chance", "distance_agrees", "velocity_agrees"]
USE_HELP = f"Use this column for a role. ROLE= leaves the role empty. The roles are {', '.join(ROLES)}."
IMAGE_COLUMNS = ("image", "kind", "unit", "v_min_kms", "v_max_kms", "levels")


@click.group(invoke_without_command=True)
@options.format_option
@options.catalog_option
@click.pass_context
def lists(context: click.Context, format: str, catalog: Path) -> None:
    """Import and manage lists of stars, remnants and known shells.

    With no command, it shows the catalog's lists.

    \b
    Example:
      hishells lists add green.csv --name green --kind snr
    """
    if not context.invoked_subcommand:
        context.invoke(show, format=format, catalog=catalog)


file_options = options.with_flags(
    click.argument("file", type=options.OLD_FILE),
    click.option("--name", help="What to call the list.  [default: the file's name]"),
    click.option("--use", multiple=True, metavar="ROLE=COLUMN[:UNIT]", help=USE_HELP),
    click.option("--equinox", type=int, metavar="YEAR", help="The equinox of RA and Dec, such as 1950."),
    options.distance_option("One distance for all objects, instead of the file's."),
    click.option("--encoding", default="utf-8-sig", metavar="NAME", help="The encoding of a text file."),
)


@lists.command()
@click.option("--kind", type=click.Choice(OBJECT_KINDS, case_sensitive=False), required=True, help="Of its objects.")
@file_options
@click.option("--replace", is_flag=True, help="Replace a list of the same name.")
@options.catalog_option
def add(catalog: Path, **given: Any) -> None:
    """Import a list, and show which columns were used.

    FILE is CSV, TSV, VOTable, FITS, ECSV, IPAC, Parquet, DS9 regions, or a CDS table with its ReadMe beside it.

    \b
    Example:
      hishells lists add snrs.dat --name green --kind snr
      hishells lists add mine.csv --kind shell --use radius=R:deg
      hishells lists add m31_holes.csv --kind shell --distance 780,40
    """
    _print_added(Catalog(catalog).add_list(**given))


@lists.command()
@file_options
@options.catalog_option
@click.pass_context
def replace(context: click.Context, /, **given: Any) -> None:
    """Import a new edition of a list, of the same kind.

    \b
    Example:
      hishells lists replace snrs2024.dat --name green
    """
    context.invoke(add, kind=None, replace=True, **given)


@lists.command()
@click.argument("name", required=False)
@options.limit_option()
@options.format_option
@options.catalog_option
def show(name: str | None, limit: int | None, format: str, catalog: Path) -> None:
    """Print the objects of a list. Without NAME, print the lists.

    \b
    Example:
      hishells lists show daigle2003
    """
    opened = Catalog(catalog)
    if name is None:
        options.print_rows(opened.rows("FROM lists ORDER BY list", limit=limit), format)
        return
    total = opened.find_list(name)["objects"]
    columns = OBJECT_COLUMNS if format == "table" else f"kind, {OBJECT_COLUMNS}, original"
    query = f"SELECT {columns} FROM reference_objects WHERE list = ? ORDER BY entry"
    rows = opened.rows(query, [name], options.row_limit(limit, format))
    options.print_rows(rows, format)
    if limit is None and len(rows) < total:
        options.note_cut(len(rows), f"of {total:,} objects")


@lists.command()
@click.argument("name")
@options.catalog_option
def remove(name: str, catalog: Path) -> None:
    """Remove a list and its matches.

    \b
    Example:
      hishells lists remove green
    """
    open_catalog(catalog).remove_list(name)
    options.note(f"Removed the list {name}.")


@lists.command(epilog="\b\n" + "\n".join(f"{name:17}{source.title}" for name, source in SOURCES.items()))
@click.argument("names", nargs=-1, type=click.Choice(list(SOURCES)), metavar="[NAME]...")
@click.option("--server", default=SERVER, envvar="HISHELLS_VIZIER", show_envvar=True, help="VizieR, or a mirror.")
@click.option("--timeout", type=click.FloatRange(0.01, 3600), default=30, help="Seconds to wait for the server.")
@click.option("--replace", is_flag=True, help="Also replace a list of the same name that came from a file.")
@options.catalog_option
def fetch(names: tuple[str, ...], server: str, timeout: float, replace: bool, catalog: Path) -> None:
    """Download or refresh published lists from VizieR: all, unless some are named.

    A download that fails leaves the list as it was.

    \b
    Example:
      hishells lists fetch green rate2020
    """
    opened, failed = Catalog(catalog), []
    for name in names or SOURCES:
        try:
            _print_added(opened.fetch_list(name, server=server, timeout_s=timeout, replace=replace))
        except UserError as error:
            options.note(f"{name} ({SOURCES[name].table}): {error}")
            failed.append(name)
    if failed:
        raise UserError(
            f"Not fetched, and left as before: {', '.join(failed)}. "
            "Try again, name a mirror with --server, or import a downloaded copy with `hishells lists add`."
        )


def _print_added(added: AddedList) -> None:
    click.echo(f"{printable(added.name)}: {added.objects:,} object{'s' * (added.objects != 1)}")
    for role in ("name", "position", "size", "distance", "distance_error", "v_lsr", "v_exp"):
        if role in added.columns or role in ("size", "distance", "v_lsr"):
            click.echo(f"  {role:16}{printable(added.columns.get(role, '(none)'))}")
    options.note(*added.notes)


@click.command()
@options.filter_options
@click.option("--unmatched", is_flag=True, help="List the objects in the searched sky that lie in no shell.")
@click.option("--summary", is_flag=True, help="Give only each list's count of matches, as rows.")
@options.limit_option()
@options.format_option
@options.catalog_option
def xmatch(where: ShellFilter, unmatched: bool, summary: bool, limit: int | None, format: str, catalog: Path) -> None:
    """List the objects that lie inside shells, least likely by chance first.

    It also shifts each list in longitude and counts again. This gives the number of matches expected by accident.

    \b
    Example:
      hishells xmatch --kind wr,snr --score 0.8
    """
    rows, total, notes = open_catalog(catalog).xmatch_rows(where, unmatched, summary, options.row_limit(limit, format))
    if format == "table" and not (unmatched or summary):
        rows.columns = MATCH_COLUMNS
    if rows or summary or format != "table":
        options.print_rows(rows, format)
    if limit is None and total > len(rows):
        options.note_cut(len(rows), f"of {total:,}")
    options.note(*notes)


@click.group(invoke_without_command=True)
@options.format_option
@options.catalog_option
@click.pass_context
def images(context: click.Context, format: str, catalog: Path) -> None:
    """Add maps and cubes at other wavelengths, to compare with the HI.

    With no command, it lists their files, and says which are missing or changed. The app and the figures show them.
    The view `counterparts` has their means inside each shell, on its wall and around it.

    \b
    Example:
      hishells images add co.fits --name CO
    """
    if context.invoked_subcommand:
        return
    files = open_catalog(catalog).image_files()
    shown = [name for name in IMAGE_COLUMNS if format != "table" or any(file[name] is not None for file in files)]
    files.columns = [*shown, "state", "path"]
    if files or format != "table":
        options.print_rows(files, format)
    if not files:
        options.note("There are no images. `hishells images add FILE --name NAME` adds one.")


@images.command("add")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--name", required=True, help="What the image is called in the app, in figures and in SQL.")
@click.option("--levels", metavar="A,B,...", help="Its contours.  [default: round numbers, chosen for each field]")
@click.option("--unit", metavar="TEXT", help="The unit of its pixels. Values are never converted.  [default: BUNIT]")
@click.option("--frame", type=click.Choice(CHOICES["frame"], False), help="The frame of a cube's velocities.")
@click.option("--velocity-unit", type=click.Choice(CHOICES["velocity_unit"]), help="The unit of a cube's velocities.")
@click.option("--car", type=click.Choice(CHOICES["car"]), help="Read CAR as a plain grid, or as the standard does.")
@click.option("--replace", is_flag=True, help="Replace the image that has this name.")
@options.catalog_option
def add_image(files: tuple[Path, ...], name: str, levels: str | None, catalog: Path, **given: Any) -> None:
    """Register a FITS map or spectral cube. Several FILES are the parts of one, such as a survey's mosaics.

    The files stay where they are. A cube is summed over each shell's own velocities, and the levels apply to that sum.

    \b
    Example:
      hishells images add CGPS_*_1420_MHz_I_image.fits --name 1420 --levels 7,8,10
    """
    opened = Catalog(catalog)
    for sentence in opened.add_image(name, files, levels=() if levels is None else levels, **given):
        options.note(f"Assumed: {sentence}")
    rows = opened.rows("FROM images WHERE image = ?", [name])
    unit = f"in {rows[0]['unit']}" if rows[0]["unit"] else "with no unit (--unit gives one)"
    options.note(f"Added {name}: a {rows[0]['kind']} {unit}" + f", of {len(rows)} files" * (len(rows) > 1) + ".")


@images.command("remove")
@click.argument("name")
@options.catalog_option
def remove_image(name: str, catalog: Path) -> None:
    """Remove an image from the catalog. Its files are not deleted.

    \b
    Example:
      hishells images remove CO
    """
    open_catalog(catalog).remove_image(name)
    options.note(f"Removed {name}.")


@click.command()
@click.option("--curve", type=click.Choice(ROTATION_CURVES), help="Give every shell the distances of this curve.")
@click.option("--renew", is_flag=True, help="Compute them again. Use this for a catalog of 0.1.0.")
@click.option("--run", "runs", metavar="RUN", multiple=True, help="The start of a run's id, or its cube.")
@click.option("--distance", metavar="KPC[,ERROR]", help="One distance for that run's shells; `kinematic` undoes that.")
@click.option("--inclination", type=float, metavar="DEG", help="Of the galaxy in that run.  [default: 0, face on]")
@click.option("--thickness", type=float, metavar="PC", help="Of that galaxy's gas layer.  [default: 350]")
@click.option("--spin-temperature", metavar="K", help="Of all the gas, for the masses; `unknown` undoes that.")
@options.format_option
@options.catalog_option
def distances(runs: tuple[str, ...], distance: str | None, format: str, catalog: Path, **given: Any) -> None:
    """Show or change how the shells get their distances, and what their masses assume.

    A change applies to every shell, judged or not, and needs no new search. A reviewer's distance, or that of an
    accepted match, overrides both the curve and a run's distance.

    \b
    Example:
      hishells distances --curve paper
      hishells distances --run ngc6946.fits --distance 7720,320 --inclination 33
      hishells distances --spin-temperature 140
    """
    disc, spin = (given["inclination"], given["thickness"]), given["spin_temperature"]
    has_disc = disc != (None, None)
    if bool(runs) != (distance is not None or has_disc):
        raise click.UsageError(
            "--run and --distance, --inclination or --thickness go together, as in: --run cube.fits --distance 7720,320"
        )
    opened = open_catalog(catalog)
    if distance is not None:
        kpc = (None, None) if distance.strip().lower() == "kinematic" else parse_distance(distance)
        opened.set_run_distance(runs, *kpc)
    if has_disc:
        opened.set_run_disc(runs, *disc)
    if spin is not None:
        opened.set_spin_temperature(None if spin.lower() == "unknown" else parse_number(spin))
    if given["curve"] or given["renew"]:
        opened.set_rotation_curve(given["curve"] or opened.rotation_curve())

    summary = opened.distance_summary()
    if format == "table":
        for label, text in (("Curve", summary.curve), ("Method", summary.method)):
            click.echo(textwrap.fill(text, 79, initial_indent=f"{label:8}", subsequent_indent=" " * 8))
        click.echo()
        if summary.runs:
            options.print_rows(summary.runs, format)
            click.echo()
    options.print_rows(summary.counts, format)
    options.note(*summary.notes)
