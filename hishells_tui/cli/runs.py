from pathlib import Path
from typing import TYPE_CHECKING

import click

from hishells_tui import open_catalog
from hishells_tui.cli import options
from hishells_tui.errors import UserError
from hishells_tui.render.text import printable

if TYPE_CHECKING:
    from hishells_tui.catalog import Catalog
    from hishells_tui.catalog.rows import Row

BRIEF = ["run_id", "method", "candidates", "finished_at", "state", "cube_path"]


@click.command()
@click.argument("names", metavar="[RUN]...", nargs=-1)
@click.option("--remove", is_flag=True, help="Remove these runs. Verdicts, and the shells that have one, are kept.")
@options.format_option
@options.catalog_option
def runs(names: tuple[str, ...], remove: bool, format: str, catalog: Path) -> None:
    """List runs, show one's settings and stage counts, or remove it.

    RUN is the start of a run's id, or the path or file name of its cube.

    \b
    Example:
      hishells runs
      hishells runs cube.fits
    """
    from hishells_tui.catalog import health

    opened = open_catalog(catalog)
    if remove:
        _remove(opened, names)
        return
    rows = health.list_runs(opened)
    rows.columns.remove("grid_header")
    if names:
        chosen = [run_id for name in names for run_id in _run_ids(opened, name)]
        rows[:] = [row | {"stages": _stages(opened, row)} for row in rows if row["run_id"] in chosen]
        rows.columns.append("stages")
    if format != "table":
        options.print_rows(rows, format)
    elif names:
        click.echo("\n\n".join("\n".join(_description(row)) for row in rows))
    elif rows:
        rows.columns = [name for name in BRIEF if name != "state" or any(row[name] != "current" for row in rows)]
        options.print_rows(rows, format)
    else:
        options.note("The catalog has no finished runs.")
    if any(row["state"] == "damaged" for row in rows):
        options.note("`hishells check` names the damaged files.")
    for job in () if names else opened.jobs():
        state = f"failed. {job.error}" if job.error else f"{job.stage}, {job.fraction:.0%}, on {job.host}"
        options.note(f"{job.kind} {job.label}: {state}")


def _run_ids(catalog: "Catalog", name: str) -> list[str]:
    """An id needs no query, so that a damaged or superseded run can be named too."""
    by_id = [run_id for run_id in catalog.folder.contents().runs if name and run_id.startswith(name)]
    return by_id or [run["run_id"] for run in catalog.find_runs(name)]


def _remove(catalog: "Catalog", names: tuple[str, ...]) -> None:
    if not names:
        raise click.UsageError("Say which run to remove.")
    found = {name: _run_ids(catalog, name) for name in names}
    for name, run_ids in found.items():
        if len(run_ids) > 1:
            raise UserError(f"{name!r} could be any of the runs {', '.join(run_ids)}. Nothing was removed.")
    for run_id in dict.fromkeys(run_ids[0] for run_ids in found.values()):
        catalog.remove_run(run_id)
        options.note(f"Removed run {run_id}.")


def _stages(catalog: "Catalog", run: "Row") -> list["Row"]:
    from hishells_tui.catalog.health import stages

    return [] if run["state"] == "damaged" else stages(catalog, run["run_id"])


def _description(run: "Row") -> list[str]:
    import json

    from hishells_tui.render.table import cell, table_lines

    facts = {name: run[name] for name in run if name not in ("settings", "reading", "notes", "stages", "grid_header")}
    for group in ("reading", "settings"):
        facts |= {f"{group}.{name}": value for name, value in json.loads(run[group] or "{}").items()}
    width = max(map(len, facts))
    lines = [f"{printable(name):{width}}  {cell(name, value)}" for name, value in facts.items() if value is not None]
    if run["notes"]:
        lines += ["", *map(printable, run["notes"].split("\n"))]
    return [*lines, "", *table_lines(list(run["stages"][0]), run["stages"])] if run["stages"] else lines
