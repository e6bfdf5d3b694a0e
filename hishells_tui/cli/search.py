"""The commands that read cubes: demo, info, view, run, fit, probe, assess, train and simulate."""

import shutil
import sys
import textwrap
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from hishells_tui.api import Catalog, open_catalog
from hishells_tui.api import cubes as cube_api
from hishells_tui.api.catalog import ProbeFilter
from hishells_tui.api.publishing import check_figure_path, save_figure
from hishells_tui.api.searching import CubesFailed
from hishells_tui.cli import options
from hishells_tui.cli.export import FIGURE_FLAGS, figure_options
from hishells_tui.cli.options import FILE, OLD_FILE, PATH
from hishells_tui.errors import UserError
from hishells_tui.inputs import FITTED_MORPHOLOGIES, MORPHOLOGIES, OBJECT_KINDS, VERDICTS, parse_number
from hishells_tui.render.text import printable

if TYPE_CHECKING:
    from hishells_tui.api.searching import Outcome

FITTED, INJECTED = (click.Choice(names, case_sensitive=False) for names in (FITTED_MORPHOLOGIES, MORPHOLOGIES))
LABEL_WIDTH = 14  # in `info`
UNCHANGED = "unchanged"  # `fit --save` with no verdict
PAPER_MSE = 0.014  # of the networks of Daigle et al. (2003)

DEMO_FOLDER = Path("hishells-demo")
DEMO_ROWS = 10
AFTER_DEMO = """
To review these candidates:
  {hishells} --catalog {catalog}
To look for a shell around each star of a list:
  {hishells} lists add {stars} --kind wr --catalog {catalog}
  {hishells} probe --list stars --catalog {catalog}
To search a cube of your own:
  {hishells} run YOUR_CUBE.fits"""

# Without a shell the best fit is most likely turbulence, so the table of `probe` omits its values.
PROBE_COLUMNS = "object, status, result, p_value, q_value, contrast_limit, " + ", ".join(
    f"CASE WHEN has_shell THEN {column} END AS {column}" for column in ("v_lsr_kms", "radius_arcmin", "v_exp_kms")
)


@click.command()
@click.option("--app", is_flag=True, help="Then open the app, if this is a terminal.")
def demo(app: bool) -> None:
    """Simulate a field, search it, and show what was found.

    It writes the cube field.fits, the list stars.csv and a catalog into ./hishells-demo. It changes no other catalog.

    \b
    Example:
      hishells demo
    """
    from hishells_tui.render.report import print_report

    folder, stars = DEMO_FOLDER / "catalog", DEMO_FOLDER / "stars.csv"
    catalog = Catalog(folder)
    options.note("Simulating a field of the Perseus arm, and searching it.")
    with options.progress_line(catalog):
        rows, simulated, found = catalog.demo(DEMO_FOLDER / "field.fits", stars)
    click.echo(f"\nOf the {simulated} simulated shells, {found} were found. The best candidates:\n")
    options.print_rows(rows[:DEMO_ROWS], "table")
    click.echo()
    print_report(catalog.shell_report(catalog.page(limit=1)[0]), brief=True)

    command = "hishells" if shutil.which("hishells") else sys.argv[0]
    click.echo(AFTER_DEMO.format(catalog=folder, stars=stars, hishells=command))
    if app and sys.stdin.isatty() and sys.stdout.isatty():
        from hishells_tui.tui import run_app

        click.pause("\nPress a key to open the app.")
        run_app(catalog.path)


@click.command()
@click.argument("cubes", nargs=-1, required=True, type=PATH, metavar="CUBE...")
@click.option("--data", is_flag=True, help="Read the data too, and report blanks, impossible values and artefacts.")
@options.read_options
def info(cubes: tuple[Path, ...], data: bool, **reading: Any) -> None:
    """Show how a cube will be read, and what was assumed.

    \b
    Examples:
      hishells info cube.fits
      hishells info cube.fits --beam 23,16 --frame barycentric --v -100:-60
    """
    refusals, gap = [], ""
    for path in cubes:
        try:
            cube = cube_api.open_cube(path, **reading)
            if data:
                with TemporaryDirectory() as scratch:
                    cube.read(scratch=Path(scratch))
        except UserError as error:
            refusals.append(str(error))
            continue
        click.echo(gap + "\n".join(_labelled(label, printable(text)) for label, text in cube.describe()))
        gap = "\n"
    if refusals:
        raise UserError("\n".join(refusals))


@click.command()
@click.argument("cube", type=PATH)
@options.ascii_option
@options.blind_option
@options.graphics_option
@options.read_options
@options.catalog_option
def view(cube: Path, ascii: bool | None, blind: bool, graphics: bool, catalog: Path, **reading: Any) -> None:
    """Look at a cube's channels, spectra and slices. It needs no run and no catalog.

    \b
    Examples:
      hishells view cube.fits
      hishells view cube.fits --v -100:-60 --graphics
    """
    from hishells_tui.tui import run_app

    run_app(catalog, ascii, blind, graphics, cube_api.open_cube(cube, **reading))


def _labelled(label: str, text: str) -> str:
    """Wrapped on a terminal; whole in a pipe, for grep."""
    if sys.stdout.isatty():
        width = max(30, shutil.get_terminal_size().columns - LABEL_WIDTH)
        lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
        text = f"\n{' ' * LABEL_WIDTH}".join(lines)
    return click.style(label.ljust(LABEL_WIDTH), bold=True) + text


@click.command(cls=options.WithSettings)
@click.argument("cubes", metavar="CUBE...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@options.method_option
@click.option("--set", "overrides", metavar="NAME=VALUE", multiple=True, help="Change one of the settings below.")
@click.option("--settings", type=OLD_FILE, help="A TOML file of settings.")
@click.option("--model", type=OLD_FILE, help="A model that `hishells train` wrote.")
@options.distance_option("One distance for all the shells, as in another galaxy.")
@options.read_options
@options.machine_options
@click.option("--scheduler", metavar="ADDRESS", help="Search on the workers of this Dask cluster.")
@options.format_option
@options.catalog_option
def run(cubes: tuple[Path, ...], format: str, catalog: Path, **keywords: Any) -> None:
    """Search cubes for shells.

    A cube that was already searched with the same settings is skipped, so you can repeat an interrupted command.

    \b
    Example:
      hishells run survey/*.fits --v -120:-20 --set max_radius_px=40
      hishells run ngc6946.fits --distance 7720,320
    """
    opened, ended, said = Catalog(catalog, keywords["jobs"]), [], set()

    def report(outcome: "Outcome") -> None:
        ended.append(outcome)
        options.erase_progress()
        if len(cubes) > 1:
            options.note(f"[{len(ended)}/{len(cubes)}] {outcome.path}: {outcome.status}")
        if outcome.status != "failed":
            for text in [text for text in outcome.notes if text not in said]:
                options.note(f"  {text}" if len(cubes) > 1 else text)
                said.add(text)

    try:
        with options.progress_line(opened):
            survey = opened.run_cubes(cubes, processes=True, progress=report, **keywords)
    except KeyboardInterrupt:
        options.note(*opened.unfinished_searches())
        raise
    options.note(*survey.notes)
    if len(ended) > 1 or ended[0].status != "failed":
        rows = [
            {"cube": str(o.path), "status": o.status, "run_id": o.run_id, "candidates": o.candidates}
            for o in survey.outcomes
        ]
        options.print_rows(rows, format)
    survey.require_success()


@click.command()
@click.argument("name", required=False)
@click.option("--at", metavar="L,B[,V]", help="A rough centre: in degrees and km/s, as RA and Dec, or an object.")
@click.option("--radius", "radius_arcmin", type=parse_number, metavar="ARCMIN", help="A rough radius.")
@click.option("--v-exp", "v_exp_kms", type=parse_number, metavar="KMS", help="A rough expansion velocity.")
@click.option("--axis-ratio", type=parse_number, metavar="RATIO", help="Hold minor over major axis; 1 is round.")
@click.option(
    "--angle",
    "angle_deg",
    type=parse_number,
    metavar="DEG",
    help="Hold the major axis at this angle, from Galactic north through east.",
)
@click.option("--morphology", type=FITTED, help="Measure it as this kind.")
@click.option(
    "--hold", metavar="WHAT,...", multiple=True, help="Keep fixed: centre, v, radius, v-exp, axis-ratio, angle or all."
)
@options.distance_option("Give sizes and masses at this distance.")
@click.option(
    "--save",
    metavar="[VERDICT]",
    type=click.Choice([*VERDICTS, UNCHANGED], case_sensitive=False),
    is_flag=False,
    flag_value=UNCHANGED,
    help=f"Keep it in the catalog, with a verdict: {', '.join(VERDICTS)}. Without one, the verdict does not change.",
)
@click.option("--figure", type=FILE, help="Draw it in this PDF, PNG or SVG.")
@figure_options
@click.option("--overwrite", is_flag=True, help="Replace a figure that exists.")
@options.ascii_option
@click.option("--cube", type=FILE, help="Fit in this cube, without a catalog. The next flags say how to read it.")
@options.header_options
@options.format_option
@options.catalog_option
def fit(name: str | None, at: str | None, save: str | None, format: str, catalog: Path, **keywords: Any) -> None:
    """Fit and measure one shell, and say whether it stands out from the turbulence.

    It starts from a rough guess, from a listed object, or from the shell NAME, whose values the flags then replace.
    p_value is the fraction of control places nearby at which the same fit does as well. As csv or json, it prints one
    row with the columns of `candidates`.

    \b
    Example:
      hishells fit --at 138,-1,-94 --radius 35
      hishells fit --at 206.3,-2.1,15 --cube rosette.fits --distance 1.6 --figure rosette.pdf
      hishells fit GSH138.12-01.04-094 --v-exp 12 --hold v-exp --save likely
    """
    from hishells_tui.render.report import fit_report, print_report

    if name is None and at is None:
        raise click.UsageError("Give a shell's NAME or --at L,B,V.")
    figure, overwrite, ascii = (keywords.pop(flag) for flag in ("figure", "overwrite", "ascii"))
    drawing, cube = {flag: keywords.pop(flag) for flag in FIGURE_FLAGS}, keywords["cube"]
    if any(drawing.values()) and not figure:
        raise click.UsageError("Flags for drawing need --figure FILE.")
    if figure:
        check_figure_path(figure, overwrite, [cube] if cube else [])
    opened = Catalog(catalog) if cube and name is None else open_catalog(catalog)
    if name and at is None and opened.objects_named(name):
        name, at = None, name
    if at is not None:
        keywords |= zip(("l_deg", "b_deg", "v_lsr_kms"), opened.place(at), strict=True)
    fitted = opened.fit(shell=name, **keywords)
    row = fitted.measurement.shell
    options.note(*(fitted.gas.assumptions if cube else ()), *fitted.table.meta["notes"])

    if figure:
        save_figure(opened.figure(fitted, **drawing), figure)
    if save:
        verdict = None if save == UNCHANGED else save
        kept = opened.reviewer().keep_fit(fitted.measurement, fitted.start, verdict, *fitted.distance or ())
        row = row | {key: kept[key] for key in ("run_id", "candidate_id", "name")}
        options.note(f"Saved as {kept['name']} ({kept['candidate_id']}), with the verdict {kept['verdict'] or 'none'}.")
    if format == "table":
        print_report(fit_report(options.plain_rows(fitted.table)[0], fitted.measurement.cutout), ascii)
    else:
        options.print_rows([row], format)


@click.command()
@click.option("--list", "lists", metavar="NAME,...", multiple=True, help="Probe the objects of these lists.")
@click.option("--kind", "kinds", metavar="KIND,...", multiple=True, help=f"Or of kinds: {', '.join(OBJECT_KINDS)}.")
@options.machine_options
@click.option("--scheduler", metavar="ADDRESS", help="Probe the cubes on this Dask cluster.")
@options.limit_option()
@options.format_option
@options.catalog_option
def probe(
    lists: tuple[str, ...], kinds: tuple[str, ...], limit: int | None, format: str, catalog: Path, **keywords: Any
) -> None:
    """Look for a shell around each object of a list, in the searched cubes.

    p_value is the fraction of control places nearby that show as much evidence for a shell, and q_value is the
    false-discovery rate over the list. A detection has a p_value under 0.05 and a q_value of at most 0.1. With only the
    first, it is a hint. Otherwise contrast_limit is the contrast of the weakest shell that would have been found.

    The results are stored in the view `probes`. If you repeat the command, it skips the work that is done.

    \b
    Example:
      hishells probe --list stars
      hishells probe --kind wr,snr --format csv
    """

    def report(outcome: "Outcome") -> None:
        options.erase_progress()
        options.note(f"{outcome.path.name}: {'already probed' if outcome.status == 'skipped' else outcome.status}")

    opened, chosen, failure = Catalog(catalog, keywords["jobs"]).require(), ProbeFilter.of(lists, kinds), None
    try:
        with options.progress_line(opened):
            opened.probe(lists, kinds, processes=True, progress=report, **keywords)
    except CubesFailed as error:
        failure = error  # the probes in the other cubes are still shown

    summaries = chosen.summaries(opened.engine)
    if format == "table":
        rows = opened.rows(*chosen.query("list, " * (len(summaries) > 1) + PROBE_COLUMNS, searched_only=True))
        count = len(rows)
        rows[:] = rows[: options.row_limit(limit, format)]
        if rows:
            options.print_rows(rows, format)
        if len(rows) < count:
            options.note_cut(len(rows), f"of {count:,} objects")
        options.note(*chosen.remarks(opened.engine, len(rows)))
    else:
        options.print_query(opened, *chosen.table_query(opened.engine), format, limit)
    options.note(*(f"{name}: {summary}" for name, summary in summaries.items()))
    if failure:
        raise failure


@click.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@click.option("--known", metavar="LIST", help="Instead, report whether each shell of this list was found.")
@click.option("--injections", default=100, help="The number of shells to add to each cube.")
@click.option("--radius", "radius_arcmin", metavar="A:B", help="Their radii, in arcmin.  [default: from the run]")
@click.option("--v-exp", "v_exp_kms", metavar="A:B", help="Their speeds, in km/s.  [default: 6:16; 30:80 if fast]")
@click.option("--contrast", metavar="A:B", help="The fraction of the gas that they lack.  [default: 0.25:1]")
@click.option("--morphology", "morphologies", type=INJECTED, multiple=True, help="Inject only these. Repeatable.")
@click.option("--score", default=0.5, help="The score at which a shell is found.")
@options.seed_option
@options.machine_options
@options.format_option
@options.catalog_option
def assess(runs: tuple[str, ...], known: str | None, score: float, format: str, catalog: Path, **keywords: Any) -> None:
    """Measure completeness and reliability on a run's own cube.

    RUN is the start of a run's id, or its cube; with none, all runs are assessed. The results are kept in the views
    `injections` and `reliability`. If you repeat the command, it skips the runs that are done.

    \b
    Example:
      hishells assess cube.fits --injections 200
      hishells assess --known daigle2003
    """
    opened, failure = Catalog(catalog, keywords["jobs"]).require(), None
    if known:
        table = opened.assess(runs, known=known)
        options.print_rows(table, format)
        found = {row["known"] for row in table if row["found"]}
        options.note(f"Found: {len(found)} of the {len(set(table['known']))} of {known} that lie in the searched sky.")
        return

    try:
        with options.progress_line(opened):
            opened.assess(runs, score=score, **keywords)
    except CubesFailed as error:
        failure = error  # the other runs are still shown
    done = [run for run in opened.chosen_runs(runs) if not (failure and run["run_id"] in failure.run_ids)]
    if format == "table":
        for method in dict.fromkeys(run["method"] for run in done):
            its_runs = [run for run in done if run["method"] == method]
            click.echo(f"Completeness of {method} at a score of {score:g}\n")
            options.print_rows(opened.completeness(its_runs, score), format)
            click.echo(f"\nReliability of {method}\n")
            options.print_rows(opened.reliability(its_runs), format)
    elif done:
        options.print_rows(opened.completeness(done, score), format)
    if failure:
        raise failure


@click.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@click.option("--out", type=FILE, help="The new model.  [default: ./METHOD.npz]")
@options.method_option
@click.option("--from-verdicts", is_flag=True, help="Learn from the shells judged shell, likely or false.")
@click.option("--from-list", metavar="LIST", help="Learn from the shells of this list that have a velocity.")
@click.option("--inject", default=0, metavar="N", help="Learn from N shells put in each cube.")
@click.option("--model", type=OLD_FILE, help="The model to start from.  [default: the standard one]")
@click.option("--skies", type=int, metavar="N", help="The number of simulated cubes to learn from.")
@options.seed_option
@click.option("--overwrite", is_flag=True, help="Replace a file that exists.")
@options.machine_options
@options.format_option
@options.catalog_option
def train(format: str, catalog: Path, **keywords: Any) -> None:
    """Train a model, for `run --model` to use.

    With --from-verdicts, --from-list or --inject it learns from the cubes of these runs, or of all, as well as from
    simulations. With none of them it rebuilds the standard model.

    \b
    Example:
      hishells train --from-verdicts --inject 50 --out perseus.npz
    """
    opened = Catalog(catalog, keywords["jobs"])
    with options.progress_line(opened):
        tests = opened.train(**keywords)
    kept, card = tests.meta["shells_kept"], tests.meta["card"]
    heading = f"False examples that pass the score which keeps {kept:.0%} of the shells, on data not used in training:"
    options.note(*card["notes"], heading)
    options.print_rows(tests, format)
    if "validation_mse" in card:
        options.note(f"Validation MSE: {card['validation_mse']:.3f}. The paper's is {PAPER_MSE}.")
    options.note(f"Use it with: hishells run CUBE --method {keywords['method']} --model {tests.meta['path']}")


@click.command()
@click.argument("cube", type=FILE)
@click.option("--kind", type=click.Choice(cube_api.KINDS_OF_GAS), default="cascade", help="The kind of gas.")
@click.option("--shells", default=12, help="Fewer are made if they do not fit.")
@click.option("--pixels", default=192, help="The side of the map, in pixels of 1.2'.")
@click.option("--l", "l_deg", default=135.0, help="The longitude of the centre.")
@options.seed_option
@click.option("--overwrite", is_flag=True, help="Replace files that exist.")
def simulate(cube: Path, **keywords: Any) -> None:
    """Write a simulated FITS cube, and its shells as a table beside it.

    The kind perseus is the pure turbulence of Daigle et al. (2003): a fixed cube with no shells.

    \b
    Example:
      hishells simulate sky.fits --kind filaments --seed 3
    """
    shells = cube_api.simulate(cube, **keywords)
    options.note(f"Wrote {cube}, and its {len(shells)} shells to {shells.meta['path']}.")
