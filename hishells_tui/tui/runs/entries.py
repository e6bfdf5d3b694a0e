"""Jobs, commands and finished runs, as the rows of one list."""

import json
import re
import shlex
import time
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path

from hishells_tui.catalog.rows import Row, Rows
from hishells_tui.catalog.status import JobStatus
from hishells_tui.render.look import FAINT, FIT
from hishells_tui.render.table import table_lines
from hishells_tui.tui.activity import Activity
from hishells_tui.tui.commands import Command

INKS = {"running": FIT, "failed": "red", "damaged": "red", "cancelled": FAINT, "superseded": FAINT}
BAR_WIDTH = 10


@dataclass(frozen=True)
class Entry:
    key: str
    state: str
    what: str
    outcome: str
    time: float
    job: JobStatus | None = None
    command: Command | None = None
    run: Row | None = None


def entries(activity: Activity, runs: list[Row]) -> list[Entry]:
    """What is running, then the rest from the newest."""
    found = [_job(job, activity.command_of(job)) for job in activity.jobs]
    found += [*map(_command, activity.lone_commands()), *map(_run, runs)]
    return sorted(found, key=lambda entry: (entry.state != "running", -entry.time))


def details(entry: Entry, stages: Rows | None) -> list[tuple[str, str]]:
    """Lines, each with its ink."""
    lines = []
    if job := entry.job:
        doing = job.error or f"{job.stage}, {job.fraction:.0%}. It goes on if you quit or lose the connection."
        lines += [(line, INKS[entry.state]) for line in doing.split("\n")]
        lines += [(f"{job.kind} {job.label}, started {time.ctime(job.started_at)} on {job.host}", "")]
    if command := entry.command:
        lines += [(f"$ hishells {shlex.join(command.arguments)}", FAINT)]
        lines += [(line, "red" if line.startswith("Error: ") else "") for line in command.output.splitlines()]
    if run := entry.run:
        if run["state"] == "damaged":
            return [("`hishells check` names the damaged files, and says what to do.", INKS["damaged"])]
        lines += [(line, "") for line in (table_lines(stages.columns, stages) if stages else ())]
        lines += [("", ""), (run["cube_path"], ""), (_footprint(run), "")]
        lines += [(line, "") for line in (run["notes"] or "").splitlines()]
        settings = json.loads(run["settings"] or "{}") | {"model": run["model"]}
        lines += [(" ".join(f"{name}={value}" for name, value in settings.items()), FAINT)]
    return lines


def _job(job: JobStatus, command: Command | None) -> Entry:
    bar = ("■" * round(BAR_WIDTH * job.fraction)).ljust(BAR_WIDTH, "·")
    state, outcome = ("failed", job.error) if job.error else ("running", f"{bar} {job.fraction:4.0%} {job.stage}")
    label = Path(job.label).name if job.label.startswith("/") else job.label
    return Entry(job.job_id, state, f"{job.kind} {label}", outcome, job.started_at, job, command)


def _command(command: Command) -> Entry:
    words = [Path(word).name or word for word in command.arguments]
    lines = command.output.splitlines() or [""]
    latest = lines[-1] if command.state in ("running", "failed") else ""
    outcome = next((line for line in lines if line.startswith("Error: ")), latest)
    outcome = re.sub(r"^Error: (\S+: )?", "", outcome)  # the row already names the file
    return Entry(command.log.stem, command.state, f"$ {' '.join(words)}", outcome, command.ended_at, command=command)


def _run(run: Row) -> Entry:
    if run["state"] == "damaged":
        return Entry(run["run_id"], "damaged", run["run_id"], "", 0, run=run)
    state = "finished" if run["state"] == "current" else run["state"]
    outcome = f"{run['candidates'] or 0:,} candidates, {run['method']}, {run['run_id'][:8]}"
    finished = run["finished_at"].replace(tzinfo=UTC).timestamp()
    return Entry(run["run_id"], state, Path(run["cube_path"]).name, outcome, finished, run=run)


def _footprint(run: Row) -> str:
    sky = "l {l_min_deg:.2f} to {l_max_deg:.2f}, b {b_min_deg:.2f} to {b_max_deg:.2f}"
    return (sky + ", v {v_min_kms:.0f} to {v_max_kms:.0f} km/s; {finished_at:%Y-%m-%d %H:%M} UTC").format_map(run)
