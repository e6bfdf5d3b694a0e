"""The Runs screen, which lists jobs and finished runs, and the form that starts a run."""

# ruff: noqa: PTH110, PTH111, PTH207 (a Path would respell what was typed, and raise on a name that is too long)

import asyncio
import glob
import json
import os
import re
import shlex
import subprocess
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, fields
from datetime import UTC
from itertools import count
from pathlib import Path
from typing import ClassVar

from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Label

from hishells_tui.api.catalog import COMMAND, HISHELLS, Contents, JobStatus, Row, Rows, ShellFilter
from hishells_tui.api.cubes import METHODS, make_settings
from hishells_tui.errors import UserError
from hishells_tui.render.canvas import FAINT, FIT, Canvas, Phrase, Terminal, wrap_text
from hishells_tui.render.text import table_lines
from hishells_tui.tui import widgets
from hishells_tui.tui.browser import open_review
from hishells_tui.tui.widgets import Dialog, Drawing, Frame, Line, Listing, Prompt, Reading, ScrollingText

STATE_WIDTH, BAR_WIDTH = 11, 10
HINTS = {
    "assess": "Injects shells and counts false ones, in the runs with these ids or cubes. Also --known LIST.",
    "train": "Learns from this catalog's verdicts. A run uses the new model only if you give it as its Model.",
    "population": "Sizes, ages and porosity. Takes the filter's flags, --distance A:B, --radius-pc A:B, --height PC.",
}
INKS = {"running": FIT, "failed": "red", "damaged": "red", "cancelled": FAINT, "superseded": FAINT}

FIELDS = {
    "cubes": "paths or patterns; tab completes",
    "reading": "if needed: --beam ARCSEC --frame lsr --v -100:-60",
    "method": "",
    "settings": "NAME=VALUE ..., or a TOML file",
    "model": "the standard one, or a file from train",
    "jobs": "how many cores to use",
}
LAST_WORD = re.compile(r"(?:\\.|[^\s\\])*$")
CUBE_NAME = re.compile(r"\.(fits?|fts|fz)(\.\w+)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    """A row of the list: a job or a finished run."""

    key: str
    state: str
    what: str
    outcome: str
    time: float
    job: JobStatus | None = None
    run: Row | None = None

    @property
    def command(self) -> JobStatus | None:
        """The background command that it is, or is a part of."""
        return self.job and (self.job if self.job.kind == COMMAND else self.job.command)


class RunsScreen(Frame):
    BINDINGS: ClassVar = [
        Binding("n", "new", "new run", tooltip="Start a new run on cubes"),
        Binding("enter", "shells", "shells", tooltip="Review this run's shells"),
        Binding("v", "view", "view", tooltip="View this run's cube"),
        Binding("x", "cancel", "cancel", tooltip="Cancel a job, or dismiss it"),
        Binding("a", "ask('assess')", "assess", tooltip="Assess a run"),
        Binding("t", "ask('train')", "train", tooltip="Train a model on the verdicts"),
        Binding("p", "ask('population')", "population", tooltip="Population and porosity"),
        Binding("j,down", "move(1)", tooltip="Next job or run"),
        Binding("k,up", "move(-1)", tooltip="Previous job or run"),
        Binding("pagedown", "move(10)"),
        Binding("pageup", "move(-10)"),
        Binding("tab", "app.focus_next", tooltip="Between the list and details"),
    ]

    def __init__(self) -> None:
        self._list = Listing(self._draw_entries, "work", focusable=True)
        self._details = ScrollingText(self._describe, "details")
        super().__init__(self._list, self._details)
        self._stages = Reading(lambda run_id: self.app.catalog.stages(run_id), self._details)
        self.entries: list[Entry] = []
        self._runs: list[Row] = []
        self._seen: Contents | None = None  # when those were read
        self._typed: dict[str, str] = {}

    @property
    def entry(self) -> Entry | None:
        return self.entries[self._list.index] if self.entries else None

    async def catch_up(self) -> None:
        """The cursor stays with its entry, and follows a command into its jobs and on to its result."""
        contents, jobs = self.app.contents, self.app.jobs
        if contents and (not self._seen or contents.runs != self._seen.runs):
            self._runs, self._seen = await asyncio.to_thread(self.app.catalog.list_runs), contents
        before, self.entries = self.entry, list_entries(jobs, self._runs)
        same = [n for n, entry in enumerate(self.entries) if before and entry.key == before.key]
        command_id = before and before.command and before.command.job_id
        same += [n for n, entry in enumerate(self.entries) if entry.command and entry.command.job_id == command_id]
        self._list.move_to(same[0] if same else self._list.index, len(self.entries))
        self.redraw()

    async def start(self, arguments: list[str]) -> None:
        await asyncio.to_thread(self.app.catalog.start_command, arguments)
        await self.app.look_again()
        self.entries, self._list.index = [], 0  # so that the cursor is on the newest

    async def action_new(self) -> None:
        await self.app.push_screen(RunForm(self.start, self._typed))

    async def action_ask(self, command: str) -> None:
        async def answer(text: str) -> None:
            await self.start([command, *split_words(text)])

        if command == "assess":
            chosen = [self.entry.run] if self.entry and self.entry.run else self._runs[-1:]
            usual = [run["run_id"][:8] for run in chosen]
        elif command == "train":
            unused = next(name for n in count(1) if not Path(name := f"model-{n}.npz").exists())
            usual = ["--from-verdicts", "--out", unused]
        else:
            usual = [f"--{term}" for term in shlex.split(str(self.app.where)) if not term.startswith("sort=")]
        typed = f"{shlex.join(usual)} ".lstrip()
        await self.app.push_screen(Prompt(f"hishells {command}", HINTS[command], answer, typed))

    async def action_shells(self) -> None:
        run = self.entry and self.entry.run
        await (await open_review(self.app)).load(ShellFilter.parse(f"run={run['run_id'][:8]}" if run else ""))

    async def action_view(self) -> None:
        await self.app.open_viewer({"run_id": self.entry.key} if self.entry and self.entry.run else None)

    async def action_cancel(self) -> None:
        if not (entry := self.entry) or not entry.job:
            raise UserError("Only a job can be cancelled. `hishells runs --remove RUN` removes a finished run.")
        await asyncio.to_thread(self.app.catalog.cancel, entry.job.job_id)
        self.say(f"Cancelling {entry.what}." if entry.state == "running" else "")
        await self.app.look_again()

    def action_move(self, rows: int) -> None:
        self._list.move_to(self._list.index + rows, len(self.entries))
        self._details.top = 0
        self.redraw()

    def _draw_entries(self, canvas: Canvas) -> None:
        canvas.title("Jobs and runs")
        if not self.entries:
            canvas.write(2, 2, "Nothing has been searched yet. Press n to pick a cube.", FAINT)
        width = min(max((len(entry.what) for entry in self.entries), default=0), canvas.width * 3 // 8)
        for y, n in self._list.rows_in_view(len(self.entries)):
            entry = self.entries[n]
            what = entry.what if len(entry.what) <= width else f"{entry.what[: width - 1]}…"
            text = f"{entry.state:{STATE_WIDTH}}{what:{width}}  {entry.outcome}"
            canvas.write_row(y, text, INKS.get(entry.state, ""), n == self._list.index)

    def _describe(self, width: int, terminal: Terminal) -> Canvas:
        entry = self.entry
        stages = self._stages.of(entry.key) if entry and entry.run and entry.state != "damaged" else None
        return wrap_text("Details", _details(entry, stages) if entry else [], width, terminal)


def list_entries(jobs: Sequence[JobStatus], runs: list[Row]) -> list[Entry]:
    """List what is running, then the rest from the newest."""
    found = [_command_entry(job) if job.kind == COMMAND else _job_entry(job) for job in jobs]
    found += map(_run_entry, runs)
    return sorted(found, key=lambda entry: (entry.state != "running", -entry.time))


def _details(entry: Entry, stages: Rows | None) -> list[Phrase]:
    """Describe an entry, as lines that each have an ink."""
    lines = []
    if (job := entry.job) and job.kind != COMMAND:
        doing = job.error or f"{job.stage}, {job.fraction:.0%}. It goes on if you quit or lose the connection."
        lines += [(line, INKS[entry.state]) for line in doing.split("\n")]
        lines += [(f"{job.kind} {job.label}, started {time.ctime(job.started_at)} on {job.host}", "")]
    if command := entry.command:
        lines += [(f"$ hishells {command.label}", FAINT)]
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


def _job_entry(job: JobStatus) -> Entry:
    bar = ("■" * round(BAR_WIDTH * job.fraction)).ljust(BAR_WIDTH, "·")
    outcome = job.error or f"{bar} {job.fraction:4.0%} {job.stage}"
    label = Path(job.label).name if job.label.startswith("/") else job.label
    return Entry(job.job_id, job.state, f"{job.kind} {label}", outcome, job.started_at, job)


def _command_entry(command: JobStatus) -> Entry:
    arguments = " ".join(Path(word).name or word for word in shlex.split(command.label))
    if command.error:
        outcome = re.sub(r"^\S+: ", "", command.error)  # the row already names the file
    else:
        outcome = "".join(command.output.splitlines()[-1:]) if command.state == "running" else ""
    return Entry(command.job_id, command.state, f"$ {arguments}", outcome, command.printed_at, command)


def _run_entry(run: Row) -> Entry:
    if run["state"] == "damaged":
        return Entry(run["run_id"], "damaged", run["run_id"], "", 0, run=run)
    state = "finished" if run["state"] == "current" else run["state"]
    outcome = f"{run['candidates'] or 0:,} candidates, {run['method']}, {run['run_id'][:8]}"
    finished = run["finished_at"].replace(tzinfo=UTC).timestamp()
    return Entry(run["run_id"], state, Path(run["cube_path"]).name, outcome, finished, run=run)


def _footprint(run: Row) -> str:
    sky = "l {l_min_deg:.2f} to {l_max_deg:.2f}, b {b_min_deg:.2f} to {b_max_deg:.2f}"
    return (sky + ", v {v_min_kms:.0f} to {v_max_kms:.0f} km/s; {finished_at:%Y-%m-%d %H:%M} UTC").format_map(run)


class RunForm(Dialog):
    """The form that starts a run. Beneath it is what helps with the field in focus."""

    BINDINGS: ClassVar = [
        Binding("enter", "start", "start", priority=True),
        Binding("tab", "complete", "complete, next", priority=True),
        Binding("down", "app.focus_next", "field", key_display="↑ ↓", priority=True),
        Binding("up", "app.focus_previous", priority=True),
        Binding("left,right,space", "method", "change it", key_display="← →"),
        Binding("pagedown", "slide(1)", "read on", priority=True),
        Binding("pageup", "slide(-1)", priority=True),
    ]

    def __init__(self, start: Callable[[list[str]], Awaitable[None]], typed: dict[str, str]) -> None:
        """`typed` keeps the fields from one form to the next, so that a refused run is quickly mended."""
        self._start, self._typed, self._method = start, typed, typed.get("method", next(iter(METHODS)))
        self._lines = {name: Line(typed.get(name, ""), hint, name) for name, hint in FIELDS.items() if hint}
        methods = Drawing(self._draw_methods, "method", focusable=True)
        rows = [Horizontal(Label(name.capitalize()), self._lines.get(name, methods)) for name in FIELDS]
        self._preview = ScrollingText(self._write_preview, "preview", focusable=False)
        self._about = Reading(lambda _form, cubes, reading: _about_cubes(cubes, reading), self._preview)
        super().__init__(widgets.heading("New run"), *rows, self._preview)

    def say(self, message: str) -> None:
        super().say(message)
        self._preview.redraw()

    def on_input_changed(self) -> None:
        self.say("")

    def on_descendant_focus(self) -> None:
        self._preview.top = 0
        self._preview.redraw()

    def action_complete(self) -> None:
        line = self._lines["cubes"]
        if line.has_focus and (longer := complete_path(line.value)) != line.value:
            line.value, line.cursor_position = longer, len(longer)
        elif not (line.has_focus and line.value.strip() == line.value and len(path_completions(line.value)) > 1):
            self.focus_next()

    def action_method(self) -> None:
        self._method = widgets.following(self._method, list(METHODS))
        self.redraw()

    def action_slide(self, pages: int) -> None:
        self._preview.action_slide(pages * max(1, self._preview.size.height - 2))

    async def action_start(self) -> None:
        await self._start(self._arguments())
        self._typed |= {"method": self._method} | {name: line.value for name, line in self._lines.items()}
        self.action_close()

    def _arguments(self) -> list[str]:
        cubes, typed = cube_paths(self._lines["cubes"].value), split_words(self._lines["settings"].value)
        files = [word for word in typed if word.endswith(".toml")][:1]
        overrides = [word for word in typed if word not in files]
        make_settings(self._method, Path(files[0]) if files else None, overrides)
        flags = [f"--method={self._method}", *(f"--settings={file}" for file in files)]
        flags += [f"--set={override}" for override in overrides]
        flags += [f"--{name}={word}" for name in ("model", "jobs") for word in split_words(self._lines[name].value)]
        return ["run", *cubes, *flags, *split_words(self._lines["reading"].value)]

    def _draw_methods(self, canvas: Canvas) -> None:
        canvas.write(0, 0, "  ".join(f"({'*' if name == self._method else ' '}) {name}" for name in METHODS))

    def _write_preview(self, width: int, terminal: Terminal) -> Canvas:
        title, lines = self._about.of(self, self._lines["cubes"].value, self._lines["reading"].value) or ("", [])
        if self.focused and self.focused.id in ("method", "settings"):
            title, known = f"The settings of {self._method}", fields(METHODS[self._method].settings)
            settings = {f"{field.name}={field.default}": field.metadata["help"] for field in known}
            lines = [(f"{name:{max(map(len, settings))}}  {text}", "") for name, text in settings.items()]
        return wrap_text(title, [line for line in lines if line[0] != self.message], width, terminal)


def _about_cubes(typed: str, flags: str) -> tuple[str, list[Phrase]]:
    """Return a title and its lines: how the typed cubes will be read, or else what the last word could become.

    It runs `hishells info` itself, so that the flags mean just what they do there.
    """
    try:
        cubes, reading = cube_paths(typed), split_words(flags)
    except UserError as error:
        names = [Path(path).name + "/" * path.endswith("/") for path in path_completions(typed)]
        return "Files", [("  ".join(names), "")] if names else [(str(error), FAINT)]
    info = subprocess.run([*HISHELLS, "info", cubes[0], *reading], input=b"", capture_output=True)
    lines = (info.stdout + info.stderr).decode(errors="backslashreplace").splitlines()
    title = "How it will be read" if len(cubes) == 1 else f"How the first of {len(cubes)} cubes will be read"
    return title, [(line, "red" if info.returncode else "") for line in lines]


def split_words(text: str) -> list[str]:
    """Split a line as a shell would, with quotes and ~."""
    try:
        return [os.path.expanduser(word) for word in shlex.split(text)]
    except ValueError as error:
        raise UserError(f"{text!r} cannot be read: {str(error).lower()}.") from None


def cube_paths(text: str) -> list[str]:
    """Expand the typed paths and wildcards. A path with spaces needs no quotes if it is the only one."""
    found = []
    for word in [text.strip()] if os.path.exists(text.strip()) else split_words(text):
        matches = [word] if os.path.exists(word) else sorted(glob.glob(word))
        if not matches:
            raise UserError(f"There is no file {word}.")
        for match in matches:
            if Path(match).is_dir():
                raise UserError(f"{match} is a folder. For all of its cubes, write {Path(match) / '*.fits'}.")
        found += [f"./{match}" if match.startswith("-") else match for match in matches]  # or it would be a flag
    if not found:
        raise UserError("Give at least one cube.")
    return list(dict.fromkeys(found))


def path_completions(text: str) -> list[str]:
    """List the folders and cubes that the last word could become; any file if there are none."""
    start = re.sub(r"\\(.)", r"\1", LAST_WORD.findall(text)[0])
    found = sorted(glob.glob(glob.escape(os.path.expanduser(start)) + "*"))
    found = [path + "/" * Path(path).is_dir() for path in found]
    return [path for path in found if path.endswith("/") or CUBE_NAME.search(path)] or found


def complete_path(text: str) -> str:
    """Lengthen the last word as far as its completions agree."""
    if not (found := path_completions(text)):
        return text
    shared = os.path.commonprefix(found)  # noqa: RUF071 (letter by letter is what is wanted)
    return text.removesuffix(LAST_WORD.findall(text)[0]) + re.sub(r"""([\s'"\\])""", r"\\\1", shared)
