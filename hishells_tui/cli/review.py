"""The commands for verdicts: review, and merge for those that were given on a copy."""

from pathlib import Path
from typing import Any

import click

from hishells_tui.api import Catalog, open_catalog
from hishells_tui.api.catalog import GEOMETRY, Row, disagreements, distance_arguments, summarised
from hishells_tui.cli import options
from hishells_tui.errors import UserError
from hishells_tui.inputs import VERDICTS, parse_number, parse_place_or_name
from hishells_tui.render.text import printable

MOST_NAMES_SHOWN = 5


@click.command()
@click.argument("name", required=False)
@click.argument("verdict", required=False, metavar="[VERDICT]", type=click.Choice(VERDICTS, case_sensitive=False))
@click.option("--note", metavar="TEXT", help="A remark.")
@click.option("--centre", metavar="L,B", help="Correct the centre: in degrees, as RA and Dec, or to a listed object.")
@click.option("--v", "v_lsr_kms", type=parse_number, metavar="KMS", help="Correct the systemic LSR velocity.")
@click.option("--radius", "radius_arcmin", type=parse_number, metavar="ARCMIN", help="Correct the radius.")
@click.option("--v-exp", "v_exp_kms", type=parse_number, metavar="KMS", help="Correct the expansion velocity.")
@click.option("--distance", metavar="KPC[,ERROR]|near|far", help="A distance, which overrides any other.")
@click.option("--accept", metavar="[LIST:]OBJECT", help="Accept one of its matches, and take that object's distance.")
@click.option("--duplicate-of", metavar="NAME", help="Mark it as a duplicate of another shell.")
@click.option("--settle", is_flag=True, help="Settle a disagreement: your values replace those of all reviewers.")
@click.option("--agreement", is_flag=True, help="List how well each pair of reviewers agrees.")
@click.option("--add", is_flag=True, help="Add a shell that no run found, from --centre, --v, --radius and --v-exp.")
@click.option("--undo", is_flag=True, help="Undo your latest entry, on NAME or on any shell.")
@click.option("--reviewer", metavar="WHO", help="[default: $HISHELLS_REVIEWER, or your login name]")
@options.format_option
@options.catalog_option
def review(name: str | None, verdict: str | None, format: str, catalog: Path, **given: Any) -> None:
    """Record a verdict on a shell: shell, likely, unsure or false.

    NAME is a shell's name or candidate_id, or a probed object. With only NAME, it prints the reviews of that shell.
    With no argument, it counts the shells that are left to judge. No entry is ever overwritten, and
    corrections are kept beside the automatic values.

    \b
    Example:
      hishells review GSH138.12-01.04-094 shell --note "both caps" --radius 37
      hishells review GSH138.12-01.04-094 likely --settle
      hishells review --add likely --centre 138,-0.5 --v -7 --radius 9 --v-exp 8
    """
    opened = open_catalog(catalog)
    settle, agreement, add, undo = (given.pop(flag) for flag in ("settle", "agreement", "add", "undo"))
    author = opened.reviewer(given.pop("reviewer"))
    said = {key: value for key, value in given.items() if value is not None}
    if agreement and (name or said or settle or add or undo):
        raise click.UsageError("--agreement takes no NAME, and records nothing.")
    if settle and (undo or add or not (verdict or said)):
        raise click.UsageError("--settle needs a NAME, and the verdict or the values to keep.")
    probe = opened.probe_named(name) if name and not add else None
    if probe:
        if verdict and not (undo or settle or said.keys() - {"note"}):
            entry = author.judge_probe(probe, verdict, said.get("note"))
            shell = opened.find(entry, physics=False)
            options.note(f"{shell['name']}, around {probe['object']}: {summarised(entry)} ({author.name}).")
            return
        if not (name := probe["shell_id"]):
            raise UserError(f"The shell of {probe['object']} has no verdict yet. Give that first, with only a --note.")
    if undo:
        if verdict or add or said:
            raise click.UsageError("--undo takes only a NAME.")
        undone = author.undo(probe or name)
        options.note(f"Undone on {undone['name']}: {summarised(undone)}.")
    elif add:
        place = _place(opened, said)
        if len(place) < 5 or verdict or said.keys() & {"distance", "accept", "duplicate_of"}:
            raise click.UsageError(
                "--add needs --centre, --v, --radius and --v-exp, and may have a VERDICT and --note."
            )
        shell = author.add_shell(place, (name or "shell").lower(), said.get("note"))
        options.print_rows([{key: shell[key] for key in ("name", "candidate_id", "verdict")}], format)
        _note_no_measurement(shell)
    elif not name:
        if said:
            raise click.UsageError("Say which shell, by its NAME.")
        _print_progress(opened, agreement, format)
    elif verdict or said:
        shell = opened.find(name, physics=False)
        keywords: Row = {key: said.get(key) for key in ("note", "duplicate_of", "accept")}
        keywords |= distance_arguments(said["distance"]) if "distance" in said else {}
        entry = author.record(shell, verdict, correction=_place(opened, said), settle=settle, **keywords)
        options.note(f"{shell['name']}: {summarised(entry)} ({author.name}).")
        _note_no_measurement(entry.get("corrected", {}))
        if shell["judged_ids"]:  # a first entry disagrees with none, and then need not wait for the views again
            _note_disagreement(opened.find(shell, physics=False))
    else:
        shell = opened.find(name, physics=False)
        rows = opened.history(shell)
        if format == "table":
            rows[:] = [row | {"said": summarised(row)} for row in rows]
            rows.columns = ["reviewed_at", "reviewer", "said"]
        options.print_rows(rows, format)
        _note_disagreement(shell)


def _print_progress(catalog: Catalog, only_agreement: bool, format: str) -> None:
    pairs = catalog.agreement()
    if only_agreement:
        options.print_rows(pairs, format)
        return
    options.print_rows([catalog.review_progress()], format)
    if pairs and format == "table":
        click.echo()
        options.print_rows(pairs, format)


def _note_no_measurement(shell: Row) -> None:
    if reason := shell.get("no_measurement_reason"):
        options.note(f"It could not be measured there, so it has no masses. {reason}")


def _note_disagreement(shell: Row) -> None:
    if fields := disagreements(shell):
        options.note(f"Its reviewers disagree on: {', '.join(fields)}. To settle that, give the value with --settle.")


def _place(catalog: Catalog, said: Row) -> dict[str, float]:
    place = {name: said[name] for name in GEOMETRY if name in said}
    if "centre" in said:
        if parse_place_or_name(said["centre"])[1] is not None:
            raise UserError(f"{said['centre']!r} is not of the form L,B. Give the velocity with --v.")
        place["l_deg"], place["b_deg"], _ = catalog.place(said["centre"])
    return place


@click.command()
@click.argument("other", type=options.PATH)
@options.catalog_option
def merge(other: Path, catalog: Path) -> None:
    """Merge the additions of another copy of the catalog.

    OTHER is the folder of that copy, which is not changed. What only it has is added to this catalog. Nothing is
    overwritten: whatever else differs is named, with the command that takes it. It is safe to merge twice.

    \b
    Example:
      hishells merge /media/laptop/hishells-catalog
    """
    report = open_catalog(catalog).merge(other)
    lines = [f"Entries by {reviewer}: {count:,}." for reviewer, count in sorted(report.entries.items())]
    came_in = {
        "Runs": _listed(report.runs),
        "Assessments": report.assessments,
        "Probes": report.probes,
        "Lists": _listed(report.lists),
        "Images": _listed(report.images),
        "Distances of runs": _listed(report.run_distances),
        "Measurements": "those of `hishells renew`" * report.has_measurements,
    }
    lines += [f"{what}: {which}." for what, which in came_in.items() if which]
    if report.removed_runs:
        left_out = f"Runs that were left out, since they were removed here: {_listed(report.removed_runs)}."
        lines.append(f"{left_out} `hishells run` makes them again.")
    lines = [*lines, *report.differences] or ["Nothing new came in."]
    lines += [f"{name} is now a part of {owner}, which was corrected." for name, owner in report.absorbed.items()]
    if report.disagreements:
        lines.append(f"Reviewers now disagree on {_listed(report.disagreements)}.")
        lines.append("`hishells query --verdict disputed,conflict` lists all that is left to settle.")
    click.echo("\n".join(map(printable, lines)))


def _listed(names: list[str]) -> str:
    rest = len(names) - MOST_NAMES_SHOWN
    return ", ".join(names[:MOST_NAMES_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")
