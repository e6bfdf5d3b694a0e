from pathlib import Path
from typing import TYPE_CHECKING

import click

from hishells_tui import open_catalog
from hishells_tui.cli import options

if TYPE_CHECKING:
    from hishells_tui.catalog import ShellFilter

BRIEF = ("name", "l_deg", "b_deg", "v_lsr_kms", "radius_arcmin", "v_exp_kms", "score")
WHEN_KNOWN = ("expected_false", "verdict")


@click.command()
@options.filter_options
@click.option("--columns", metavar="NAME,...", help="Columns of `shells`.  [default: a few as a table, else all]")
@options.limit_option()
@options.format_option
@options.catalog_option
def query(where: "ShellFilter", columns: str | None, limit: int | None, format: str, catalog: Path) -> None:
    """List shells, best first.

    \b
    Example:
      hishells query --l 130:140 --v -100:-60 --score 0.8
    """
    opened, most = open_catalog(catalog), options.row_limit(limit, format)
    chosen = [name.strip() for name in columns.split(",")] if columns else []
    if format != "table":
        options.print_query(opened, *opened.shells_query(where, limit, columns=chosen), format, None)
        return
    rows = opened.page(where, most, columns=chosen or (*BRIEF, *WHEN_KNOWN, "candidate_id"))
    if not chosen:
        rows.columns = [*BRIEF, *(name for name in WHEN_KNOWN if any(row[name] is not None for row in rows))]
        rows.columns += ["candidate_id"] * (len({row["name"] for row in rows}) < len(rows))
    if rows or most == 0:
        options.print_rows(rows, format)
    else:
        options.note("No shell fits the filter." if str(where) else "The catalog has no shells yet.")
    if limit is None and len(rows) == most and (total := opened.count(where)[0]) > len(rows):
        options.note(f"The first {most} of {total:,} shells. For more, give --limit N or --format csv.")
