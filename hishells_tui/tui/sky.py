"""The Sky screen: the footprints of the runs, and the shells, in l-b and in l-v."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar

import numpy as np
from textual import events
from textual.binding import Binding

from hishells_tui.api import Catalog
from hishells_tui.api.catalog import Row, ShellFilter
from hishells_tui.inputs import LIKELY_SCORE, Range
from hishells_tui.render.canvas import FAINT, TITLE, VERDICT_INKS, VERDICT_MARKS, Axes, Canvas
from hishells_tui.render.pictures import SKY_MARGIN
from hishells_tui.render.text import angle
from hishells_tui.tui.browser import open_review
from hishells_tui.tui.widgets import IN_FOCUS, Drawing, Frame

PANELS = {"l-b": "b_deg", "l-v": "v_lsr_kms"}  # the column that runs upwards in each
AXES = {  # the title, a run's limits, and the least span that is drawn
    "l_deg": ("l(deg)", "l_min_deg", "l_max_deg", 0.1),
    "b_deg": ("Latitude (deg)", "b_min_deg", "b_max_deg", 0.1),
    "v_lsr_kms": ("Velocity (km/s)", "v_min_kms", "v_max_kms", 10.0),
}
COLUMNS = ("candidate_id", "name", *AXES, "radius_arcmin", "score", "verdict")
LEGEND = [(f"· searched  o shell  O score ≥ {LIKELY_SCORE}  S L U F verdicts", FAINT)]
MOST_ZOOM = 10
SIDEWAYS_COST = 2.5  # of a step across the direction of a key, against one along it


class Sky:
    """Rows of `runs`, and the COLUMNS of some shells, best first.

    Longitudes are unwrapped in the widest gap, so that a field across l = 0 is in one piece.
    """

    def __init__(self, runs: Sequence[Row], shells: Mapping[str, np.ndarray]) -> None:
        widths = [(run["l_max_deg"] - run["l_min_deg"]) % 360 or 360 for run in runs]
        covered = [run["l_min_deg"] + np.linspace(0, width, 360) for run, width in zip(runs, widths, strict=True)]
        taken = np.sort(np.concatenate([shells["l_deg"], *covered, []]) % 360)
        gaps = np.diff(taken, append=taken[:1] + 360)
        cut = (taken + gaps / 2)[gaps.argmax()] if gaps.size and 360 not in widths else 0
        spans = zip(runs, [(run["l_min_deg"] - cut) % 360 + cut for run in runs], widths, strict=True)
        self.runs = [run | {"l_min_deg": start, "l_max_deg": start + width} for run, start, width in spans]
        self.shells = {**shells, "l_deg": (shells["l_deg"] - cut) % 360 + cut}
        self.selected = 0

    @property
    def shell(self) -> Row:
        """The selected one, which is empty if there are none."""
        return {name: values[self.selected] for name, values in self.shells.items() if values.size}

    def limits(self, column: str, zoom: int) -> Range:
        """All of it; or, zoomed, the part that the selected shell is in, which moves only when the shell leaves it."""
        _, *ends, least = AXES[column]
        values = np.append(self.shells[column], [run[end] for run in self.runs for end in ends])
        margin = max(0.02 * np.ptp(values), least / 2)
        low, span = values.min() - margin, (np.ptp(values) + 2 * margin) / 2**zoom
        if zoom and self.shell:
            half_spans = round((self.shell[column] - low) / span * 2) - 1
            low += span / 2 * np.clip(half_spans, 0, 2 ** (zoom + 1) - 2)
        return float(low), float(low + span)

    def draw(self, canvas: Canvas, column: str, zoom: int) -> dict[int, tuple[int, int]]:
        """Each cell shows its best shell. Return the column and row of each shell that is shown."""
        title, low, high, _ = AXES[column]
        canvas.title(title, LEGEND if column == "b_deg" else [])
        limits = self.limits("l_deg", zoom)[::-1], self.limits(column, zoom)
        axes = Axes(canvas, SKY_MARGIN, 1, max(1, canvas.width - SKY_MARGIN), max(1, canvas.height - 2), *limits)
        axes.label_x(AXES["l_deg"][0], is_longitude=True)
        axes.label_y()
        for run in self.runs:
            across, down = axes.shares([run["l_max_deg"], run["l_min_deg"]], [run[high], run[low]])
            width = _span(across, axes.width)
            for y in _span(down, axes.height):
                canvas.write(axes.left + width.start, axes.top + y, "·" * len(width), FAINT)
        seen, rows, columns = axes.bins(self.shells["l_deg"], self.shells[column], (axes.height, axes.width))
        _, bests = np.unique(rows * axes.width + columns, return_index=True)
        drawn = np.append(bests, np.flatnonzero(seen == self.selected))  # the last in a cell is the one that shows
        cells = {(axes.left + int(columns[n]), axes.top + int(rows[n])): int(seen[n]) for n in drawn}
        for cell, shell in cells.items():
            verdict, is_good = self.shells["verdict"][shell], self.shells["score"][shell] >= LIKELY_SCORE
            ink = IN_FOCUS if shell == self.selected else VERDICT_INKS.get(verdict, TITLE if is_good else "")
            canvas.write(*cell, VERDICT_MARKS.get(verdict, "O" if is_good else "o"), ink)
        return {shell: cell for cell, shell in cells.items()}


def _span(shares: np.ndarray, cells: int) -> range:
    first, last = np.floor(shares * cells).astype(int).tolist()
    return range(max(0, first), min(cells, last + 1))


def _read_sky(catalog: Catalog, where: ShellFilter) -> Sky:
    table = catalog.shells(where, columns=COLUMNS)
    best_first = np.argsort(-table["score"].fill_null(np.inf).to_numpy(), kind="stable")  # an added shell has none
    footprints = catalog.rows("SELECT l_min_deg, l_max_deg, b_min_deg, b_max_deg, v_min_kms, v_max_kms FROM runs")
    return Sky(footprints, {name: table[name].to_numpy()[best_first] for name in COLUMNS})


class SkyScreen(Frame):
    BINDINGS: ClassVar = [
        Binding("enter", "review", "review it", tooltip="Review the marked shell"),
        Binding("v", "view", "view", tooltip="View the cube at this shell"),
        Binding("h,left", "move(-1, 0)", "move", key_display="hjkl", tooltip="Move among shells; also arrows"),
        Binding("l,right", "move(1, 0)"),
        Binding("k,up", "move(0, -1)"),
        Binding("j,down", "move(0, 1)"),
        Binding("plus,equals_sign", "zoom(1)", "zoom in", tooltip="Zoom in on the sky"),
        Binding("minus", "zoom(-1)", "out", tooltip="Zoom out"),
        Binding("tab", "app.focus_next", "other map", tooltip="Between l-b and l-v"),
    ]

    def __init__(self) -> None:
        planes = [Drawing(partial(self._draw_plane, name), name, focusable=True) for name in PANELS]
        super().__init__(Drawing(self._draw_caption, "filter"), *planes)
        self._sky, self._zoom = Sky([], dict.fromkeys(COLUMNS, np.zeros(0))), 0
        self._seen: object = None
        self._cells: dict[str | None, dict[int, tuple[int, int]]] = {}  # of the shells that each panel shows

    async def catch_up(self) -> None:
        if (state := (self.app.contents, self.app.where)) != self._seen:
            sky = await asyncio.to_thread(_read_sky, self.app.catalog, self.app.where)
            same = np.flatnonzero(sky.shells["candidate_id"] == self._sky.shell.get("candidate_id"))
            self._sky, self._seen, sky.selected = sky, state, int(same[0]) if same.size else 0
            self.redraw()

    def action_move(self, right: int, down: int) -> None:
        """To the nearest shell that way. A cell is twice as tall as it is wide."""
        cells = self._cells.get(self.focused.id if self.focused else None, {})
        if start := cells.get(self._sky.selected):
            steps = {shell: (x - start[0], 2 * (y - start[1])) for shell, (x, y) in cells.items()}
            costs = {
                shell: along + SIDEWAYS_COST * abs(dx * down + dy * right)
                for shell, (dx, dy) in steps.items()
                if (along := dx * right + dy * down) > 0
            }
            self._sky.selected = min(costs, key=costs.__getitem__, default=self._sky.selected)
        self.redraw()

    def action_zoom(self, steps: int) -> None:
        self._zoom = min(max(0, self._zoom + steps), MOST_ZOOM)
        self.redraw()

    async def action_review(self) -> None:
        if shell := self._sky.shell:
            await (await open_review(self.app)).jump(shell["candidate_id"])

    async def action_view(self) -> None:
        shell = self._sky.shell
        await self.app.open_viewer(shell and await asyncio.to_thread(self.app.catalog.find, shell["candidate_id"]))

    def on_click(self, event: events.Click) -> None:
        if cells := self._cells.get(event.widget.id if event.widget else None):
            self._sky.selected = min(cells, key=lambda n: np.hypot(cells[n][0] - event.x, 2 * (cells[n][1] - event.y)))
            self.redraw()

    def _draw_plane(self, name: str, canvas: Canvas) -> None:
        if self._sky.runs or self._sky.shell:
            self._cells[name] = self._sky.draw(canvas, PANELS[name], self._zoom)
        elif name == "l-b" and self._seen:
            canvas.write(2, 1, "Nothing has been searched yet. Press 2, then n.", FAINT)

    def _draw_caption(self, canvas: Canvas) -> None:
        shells = "filtered shells" if str(self.app.where) else "shells"
        counts = f"{shells}: {self._sky.shells['name'].size:,}, runs: {len(self._sky.runs):,}"
        canvas.write_right(canvas.width, 0, counts, FAINT)
        if shell := self._sky.shell:
            score = f"  score {shell['score']:.2f}" if np.isfinite(shell["score"]) else ""
            canvas.phrases(0, 0, [(shell["name"], TITLE), (f"{score}  radius {angle(shell['radius_arcmin'])}  ", "")])
