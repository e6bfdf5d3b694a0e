"""The Review screen's keys, and the questions that they ask. `browser.py` has what it shows."""

import asyncio
import math
import re
import shlex
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from textual.binding import Binding

from hishells_tui.api import catalog as api
from hishells_tui.api.catalog import GEOMETRY, Measurement, Row, ShellFilter, distance_arguments, summarised
from hishells_tui.errors import UserError
from hishells_tui.inputs import DETECTION_P, EQUATORIAL_WORDS, VERDICTS, parse_number
from hishells_tui.render.report import Report, fit_report, guess_report, match_summary, place_report
from hishells_tui.render.text import angle
from hishells_tui.tui.browser import Browser
from hishells_tui.tui.queue import ProbeQueue
from hishells_tui.tui.widgets import Choice, Dialog, Option, Prompt, following

FAR = 10**9  # rows: more than any list has
# The actions whose keys are off while the panels are empty.
LOOKING = ("step", "enlarge", "overlays", "image", "contours", "panel")
JUDGING = ("judge", "note", "correct", "duplicate", "accept", "settle", "adjust")
TAB_ORDER = ("list", "map", "slice", "spectrum", "profile", "channels", "facts")
# As it is typed: the column, and the decimals worth showing.
MEASURES = {
    "l": ("l_deg", 3),
    "b": ("b_deg", 3),
    "v": ("v_lsr_kms", 1),
    "radius": ("radius_arcmin", 1),
    "vexp": ("v_exp_kms", 1),
}
UNITS = "l and b in degrees, v and vexp in km/s, radius in arcmin."
NEIGHBOUR_RADII = 3  # how far to look for the shell that a duplicate repeats
PLACE_LIKE = re.compile(rf"[,:]|^[-+−\d.]+[\sh]|^{EQUATORIAL_WORDS.pattern}", re.IGNORECASE)  # as no shell's name is
GO_TO_HINT = "L,B or L,B,V (138,-0.5,-7), RA and Dec (02:51 +58:50), a shell's name or id, or an object (WR 134)."
FILTER_HINT = """l=130:140  b=-1:1  v=-100:-60  near=138,-1,30  score=0.8  radius=10:  run=CUBE
verdict=none  mine=none  kind=wr  list=NAME  sort=-radius  or part of a name"""
ORDERS = {
    "score": "Best score first",
    "teach": "Most useful for training: unjudged, with a score near 0.5",
    "-radius": "Largest radius first",
    "radius": "Smallest radius first",
    "-vexp": "Fastest expansion first",
    "l": "Longitude",
    "b": "Latitude",
    "v": "Velocity",
    "distance": "Nearest first",
    "verdict": "Verdict",
    "name": "Name",
    "random": "At random, the same every time",
}
CENTRE_STEP_RADII, SIZE_STEP = 1 / 8, 1.08  # a pixel of a cut-out; and a factor
V_STEP_KMS = 1.0


class ReviewScreen(Browser):
    BINDINGS: ClassVar = [
        Binding("s", "judge('shell')", "shell", tooltip="Verdict: shell"),
        Binding("l", "judge('likely')", "likely", tooltip="Verdict: likely"),
        Binding("u", "judge('unsure')", "unsure", tooltip="Verdict: unsure"),
        Binding("f", "judge('false')", "false", tooltip="Verdict: false"),
        Binding("z", "undo", "undo", tooltip="Undo your last entry"),
        Binding("right,]", "step(1)", "channel", key_display="[ ]", tooltip="Step in velocity; also ← →"),
        Binding("left,[", "step(-1)"),
        Binding("enter", "enlarge", "enlarge", tooltip="Enlarge the panel, or go back"),
        Binding("v", "view", "view", tooltip="View the cube here"),
        Binding("i", "image", "image", tooltip="Next image: CO, dust, radio..."),
        Binding("I", "contours", tooltip="Image as contours, or beside"),
        Binding("n", "note", "note", tooltip="Write a note"),
        Binding("e", "adjust", "adjust", tooltip="Move the ring by keys, and fit"),
        Binding("c", "correct", "correct", tooltip="Correct the fit or distance"),
        Binding("d", "duplicate", "duplicate", tooltip="Mark as a duplicate"),
        Binding("m", "accept", "match", tooltip="Accept a match"),
        Binding("x", "settle", tooltip="Settle a dispute or conflict"),
        Binding("a", "add", "add", tooltip="Add a missed shell"),
        Binding("g", "go_to", "go to", tooltip="Go to a place, shell or object"),
        Binding("p", "probes", "probes", tooltip="Probe a list, and judge it"),
        Binding("slash", "filter", "filter", tooltip="Filter the shells"),
        Binding("o", "order", "order", tooltip="Order (sort) the shells"),
        Binding("r", "overlays", "ring", tooltip="Hide or show ring and matches"),
        Binding("j,down", "move(1)", tooltip="Next shell"),
        Binding("k,up", "move(-1)", tooltip="Previous shell"),
        Binding("space", "next_unjudged", tooltip="Next shell left to judge"),
        Binding("pagedown", "page(1)", tooltip="A page down"),
        Binding("pageup", "page(-1)", tooltip="A page up"),
        Binding("home", f"move({-FAR})", tooltip="First shell"),
        Binding("end,G", f"move({FAR})", tooltip="Last shell"),
        Binding("tab", "panel(1)", tooltip="Next panel"),
        Binding("shift+tab", "panel(-1)", tooltip="Previous panel"),
        Binding("escape", "back", tooltip="Back to the list"),
    ]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool(self.panels.report) or action not in LOOKING + JUDGING

    # Moving and looking

    async def action_move(self, rows: int) -> None:
        if self.app.is_key_repeated:
            self.cursor.move_to(self.cursor.index + rows, len(self.queue.ids))
        else:
            await self.select(self.cursor.index + rows)

    async def action_page(self, pages: int) -> None:
        await self.action_move(pages * max(1, self.cursor.size.height - 1))

    async def action_next_unjudged(self) -> None:
        await self.select(next(self.queue.unjudged(self.cursor.index), self.cursor.index))
        if self.queue.ids and not self.queue.left:
            self.say("No shell in this list is left for you to judge.")

    def action_step(self, channels: int) -> None:
        self.panels.step_by(channels)
        self.redraw()

    async def action_contours(self) -> None:
        self.panels.as_contours = not (self.image and self.panels.as_contours)
        if not self.image:
            await self.action_image()
        self.redraw()

    async def action_view(self) -> None:
        """At the shell or place on the screen, and at the velocity of its map."""
        report = self.panels.report
        await self.app.open_viewer((report.shell or report.probe or {}) | self.panels.ring if report else None)

    def action_panel(self, direction: int) -> None:
        panels = [self.panels.get_child_by_id(name) for name in TAB_ORDER[::direction]]
        panel = following(self.focused, [panel for panel in panels if self.maximized or panel.display])
        self._focus_on(panel, enlarged=bool(self.maximized))

    def action_enlarge(self) -> None:
        """From the list, it is the map that is wanted."""
        panel = self.panels.get_child_by_id("map") if self.focused is self.cursor else self.focused
        self._focus_on(self.cursor if self.maximized else panel, enlarged=not self.maximized)

    async def action_back(self) -> None:
        if not self.maximized:
            await self.select(self.cursor.index)
        self._focus_on(self.cursor, enlarged=False)

    def _focus_on(self, panel: Any, enlarged: bool) -> None:
        self.maximized = panel if enlarged else None
        self.set_focus(panel)
        self.redraw()

    # Which shells are listed

    async def action_filter(self) -> None:
        typed = f"{self.app.where} ".lstrip()
        prompt = Prompt("Filter", FILTER_HINT, lambda text: self.load(ShellFilter.parse(text)), typed)
        await self.app.push_screen(prompt)

    async def action_order(self) -> None:
        async def sort(key: str) -> None:
            terms = [term for term in shlex.split(str(self.app.where)) if not term.startswith("sort=")]
            await self.load(ShellFilter.parse(shlex.join(terms if key == "score" else [*terms, f"sort={key}"])))

        keys = [key for key in ORDERS if not (self.app.catalog.is_blind and key in api.TELLING_SORTS)]
        await self.app.push_screen(Choice("Order", [(ORDERS[key], f"sort={key}", partial(sort, key)) for key in keys]))

    async def action_probes(self) -> None:
        async def start(name: str) -> None:
            await asyncio.to_thread(self.app.catalog.start_command, ["probe", f"--list={name}"])
            await self.load_probes(name)

        if self.app.catalog.is_blind:
            raise UserError("Probes show their p-values and all verdicts. Start the app again without --blind.")
        back: Option = "Back to the shells", "", partial(self.load, self.app.where)
        options = [back] if isinstance(self.queue, ProbeQueue) else []
        for row in await asyncio.to_thread(self.app.catalog.probe_counts):
            if row["probed"]:
                remark = f"{row['detected']:,} of {row['probed']:,} have p < {DETECTION_P:g}"
                options.append((f"Step through {row['list']}", remark, partial(self.load_probes, row["list"])))
            remark = "only what is missing" if row["probed"] else f"{row['objects']:,} objects"
            options.append((f"Probe {row['list']}", remark, partial(start, row["list"])))
        await self.app.push_screen(Choice("Is there a shell around each object of a list?", options))

    async def action_go_to(self) -> None:
        await self.app.push_screen(Prompt("Go to", GO_TO_HINT, self._go_to))

    async def _go_to(self, text: str) -> None:
        catalog = self.app.catalog
        named = await asyncio.to_thread(catalog.probes_named, text)
        if probes := [probe for probe in named if probe["status"] != "outside"]:
            await self.load_probes(probes[0]["list"], probes[0]["probe_id"])
        elif objects := await asyncio.to_thread(catalog.objects_named, text):
            await self._go_to_object(objects[0]["name"], await asyncio.to_thread(catalog.place, text))
        elif PLACE_LIKE.search(text):
            await self._look_at("Place", await asyncio.to_thread(catalog.place, text))
        elif text:
            await self.jump(text)

    async def _go_to_object(self, name: str, place: tuple[float, float, float | None]) -> None:
        """List the shells around it, at the one that holds it nearest its centre. If none does, show its gas."""
        if not (holders := await asyncio.to_thread(self.app.catalog.shells_holding, *place)):
            await self._look_at(name, place)
            self.say(f"No shell contains {name}. This is its place. Press p to probe its list.")
            return
        reach = 1 + int(max(row["apart_arcmin"] for row in holders))
        await self.load(ShellFilter.parse(f"near={place[0]:.3f},{place[1]:.3f},{reach}"), holders[0]["candidate_id"])
        self.say(f"{name} lies inside {len(holders)} of these shells.")

    async def _look_at(self, title: str, place: tuple[float, float, float | None]) -> None:
        seen = await asyncio.to_thread(self.app.catalog.look_at, *place)
        self.display_report(place_report(seen.centre, seen.cutout, seen.fates, title))

    # What is said of the shell on the screen

    async def action_judge(self, verdict: str) -> None:
        probe = self.panels.report and self.panels.report.probe
        shell = probe or self.shell
        # A probe's shell is looked for among those that are judged by now.
        reviewer = (self.app.catalog if probe else self.queue.catalog).reviewer()
        await asyncio.to_thread(reviewer.judge_probe if probe else reviewer.record, shell, verdict)
        self.queue.note_entry(shell["candidate_id"], verdict)
        await self.action_next_unjudged()

    async def action_undo(self) -> None:
        entry = await asyncio.to_thread(self.app.catalog.reviewer().undo)
        if (index := self.queue.take_back(entry)) is not None:
            await self.select(index)  # `catch_up` brings the rest
        else:
            queue = await asyncio.to_thread(self.queue.renewed, self.app.where)
            await self.take_up(queue, entry["candidate_id"], self.current_id)
        self.say(f"Undone on {entry['name']}: {summarised(entry)}")

    async def action_note(self) -> None:
        async def answer(text: str) -> None:
            if text:  # it changes nothing else, so the screen need not wait for the catalog
                entry = await asyncio.to_thread(self.queue.catalog.reviewer().record, shell, note=text)
                self.queue.note_entry(self.current_id)
                self.say(f"{shell['name']}: {summarised(entry)}")

        shell = self.shell
        await self.app.push_screen(Prompt(f"Note on {shell['name']}", "It is kept beside your earlier notes.", answer))

    async def action_correct(self) -> None:
        async def answer(text: str) -> None:
            terms = _terms(text, "distance")
            distance = distance_arguments(given) if (given := terms.pop("distance", "")) else {}
            changes = _measures({key: value for key, value in terms.items() if value != _terms(typed).get(key)})
            if changes or distance:
                await self._record(shell, correction=changes, **distance)

        shell, typed = self.shell, _typed(self.shell)
        hint = f"{UNITS} The last value is used, so you can add radius=12. Also distance=KPC[,ERROR], near or far."
        await self.app.push_screen(Prompt(f"Correct {shell['name']}", hint, answer, typed))

    async def action_duplicate(self) -> None:
        shell = self.shell
        others = await asyncio.to_thread(self.app.catalog.neighbours, shell, NEIGHBOUR_RADII * shell["radius_arcmin"])
        if not others:
            raise UserError(f"No other shell lies within {NEIGHBOUR_RADII} radii of {shell['name']}.")
        options: list[Option] = []
        for row in others:
            apart = f"{angle(row['apart_arcmin'])} and {row['apart_kms']:+.1f} km/s away"
            mark = partial(self._record, shell, duplicate_of=row["candidate_id"])
            options.append((row["name"], f"radius {angle(row['radius_arcmin'])}, {apart}", mark))
        await self.app.push_screen(Choice(f"{shell['name']} is a duplicate of", options))

    async def action_accept(self) -> None:
        shell = self.shell
        if not (matches := await asyncio.to_thread(self.app.catalog.matches, shell)):
            raise UserError(f"No object of any list lies inside {shell['name']}. `hishells lists add` imports a list.")
        options = [(match_summary(match), "", partial(self._record, shell, accept=match)) for match in matches]
        await self.app.push_screen(Choice("Accept a match, and take its distance", options))

    async def action_settle(self) -> None:
        shell = self.shell
        if not (fields := api.disagreements(shell)):
            raise UserError(f"{shell['name']} has no dispute or conflict to settle.")
        statements = await asyncio.to_thread(self.app.catalog.standing_statements, shell)
        rows = [row for row in statements if row["field"] in fields]
        if "verdict" in fields:
            given = {row["stated"] for row in rows}
            rows += [{"field": "verdict", "stated": word, "reviewers": ""} for word in VERDICTS if word not in given]
        keep = partial(self._record, shell, settle=True)
        options = [(f"{row['field']} {row['stated']}", row["reviewers"], partial(keep, **_said(row))) for row in rows]
        await self.app.push_screen(Choice(f"Settle {shell['name']}, under your name", options))

    async def _record(self, shell: Row, **said: Any) -> None:
        entry = await asyncio.to_thread(self.app.catalog.reviewer().record, shell, **said)
        self.queue.note_entry(self.current_id, entry.get("verdict"))
        await self.select(self.cursor.index)
        self.say(f"{shell['name']}: {summarised(entry)}")

    async def action_add(self) -> None:
        async def answer(text: str) -> None:
            shell = await asyncio.to_thread(self.app.catalog.reviewer().add_shell, _measures(_terms(text)))
            await self.jump(shell["candidate_id"])
            self.say(f"Added {shell['name']}, with the verdict shell.")

        hint = f"Give l= b= v= radius= vexp=, with {UNITS} The last value is used."
        await self.app.push_screen(Prompt("Add a shell that no run found", hint, answer, _typed(self.panels.ring)))

    async def action_adjust(self) -> None:
        await self.app.push_screen(Adjust(self))


def _said(statement: Row) -> dict[str, Any]:
    """Return the arguments of `Reviewer.record` that make this statement again."""
    field, text = statement["field"], statement["stated"]
    if field == "verdict":
        return {"duplicate_of": statement["duplicate_of"]} if text == "duplicate" else {"verdict": text}
    if field == "distance_kpc":
        return distance_arguments(text)
    if field == "accepted_object":
        return {"accept": text}
    return {"correction": {field: float(text)}}


def _typed(shell: Row) -> str:
    """Return a geometry as it would be typed."""
    return "".join(f"{key}={shell[name]:.{n}f} " for key, (name, n) in MEASURES.items() if shell.get(name) is not None)


def _terms(text: str, *more: str) -> dict[str, str]:
    terms = {}
    for word in re.sub(r"\s*([=,])\s*", r"\1", text.lower()).split():
        key, _, terms[key] = word.partition("=")
        if key not in (*MEASURES, *more) or not terms[key]:
            raise UserError(f"{word!r} is not KEY=NUMBER, with a key among {', '.join((*MEASURES, *more))}.")
    return terms


def _measures(terms: dict[str, str]) -> dict[str, float]:
    return {MEASURES[key][0]: parse_number(value) for key, value in terms.items()}


class Adjust(Dialog):
    """Moves a ring by keys, fits from there, and keeps the result. It draws in the Review screen's panels."""

    BINDINGS: ClassVar = [
        Binding("left,h", "move(1, 0)", "move", key_display="arrows"),
        Binding("right,l", "move(-1, 0)"),
        Binding("up,k", "move(0, 1)"),
        Binding("down,j", "move(0, -1)"),
        Binding("plus,equals_sign", "scale('radius_arcmin', 1)", "radius", key_display="- +"),
        Binding("minus", "scale('radius_arcmin', -1)"),
        Binding("]", "shift(1)", "v LSR", key_display="[ ]"),
        Binding("[", "shift(-1)"),
        Binding(">,full_stop", "scale('v_exp_kms', 1)", "v exp", key_display="< >"),
        Binding("<,comma", "scale('v_exp_kms', -1)"),
        Binding("f", "fit", "fit"),
        Binding("enter", "keep", "keep"),
    ]

    def __init__(self, review: Browser) -> None:
        super().__init__()
        if not (report := review.panels.report) or not report.views:
            raise UserError("There is no picture to adjust it on. Press c to type its values.")
        self._review, self._before, self._cutout = review, report, report.views.cutout
        self._ring: Row = report.shell or review.panels.ring
        self._fitted: Measurement | None = None  # while the ring is where a fit put it

    def on_mount(self) -> None:
        self._review.overlays = True
        if self._before.shell:
            self._show(self._before)
        else:
            self._nudge()

    def action_move(self, east: int, north: int) -> None:
        step_deg, b_deg = CENTRE_STEP_RADII * self._ring["radius_arcmin"] / 60, self._ring["b_deg"]
        if east:
            self._nudge(l_deg=(self._ring["l_deg"] + east * step_deg / math.cos(math.radians(b_deg))) % 360)
        else:
            self._nudge(b_deg=b_deg + north * step_deg)

    def action_scale(self, column: str, steps: int) -> None:
        self._nudge(**{column: self._ring[column] * SIZE_STEP**steps})

    def action_shift(self, steps: int) -> None:
        self._nudge(v_lsr_kms=self._ring["v_lsr_kms"] + steps * V_STEP_KMS)

    async def action_fit(self) -> None:
        self.say("Fitting...")
        self._fitted, shown = await asyncio.to_thread(self._fit)
        self._cutout = self._cutout if self._fitted.is_from_cutout else self._fitted.cutout
        self._ring = self._ring | {name: shown[name] for name in (*GEOMETRY, "axis_ratio", "angle_deg")}
        self._show(fit_report(shown, self._cutout))

    async def action_keep(self) -> None:
        self.say("Measuring...")
        kept = await asyncio.to_thread(self._keep)
        self.action_close()
        if kept:
            self._review.queue.note_entry(kept["candidate_id"])
            await self._review.jump(kept["candidate_id"])
            verdict = f", with the verdict {kept['verdict']}" if kept["verdict"] else ""
            self._review.say(f"Kept {kept['name']}{verdict}. Press z to undo that.")

    def action_close(self) -> None:
        self._review.display_report(self._before)
        super().action_close()

    def _fit(self) -> tuple[Measurement, Row]:
        return self.app.catalog.fit_ring(self._ring, self._before.shell)

    def _keep(self) -> Row | None:
        reviewer, shell = self.app.catalog.reviewer(), self._before.shell
        if self._fitted:
            return reviewer.keep_fit(self._fitted, shell)
        geometry = {name: self._ring[name] for name in GEOMETRY}
        if not shell:
            return reviewer.add_shell(geometry)
        if changes := {name: value for name, value in geometry.items() if not math.isclose(value, shell[name])}:
            reviewer.record(shell, correction=changes)
            return shell
        return None

    def _nudge(self, **changes: float) -> None:
        self._ring, self._fitted = api.with_geometry(self._ring, changes), None
        self._show(guess_report(self._before.title, self._ring, self._cutout))

    def _show(self, report: Report) -> None:
        self._review.panels.step = 0
        self._review.display_report(replace(report, matches=self._before.matches))
        self.say("")
