"""A shell's figure: its name and measurements, the chosen panels laid out for a given width, and a caption."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from hishells_tui.catalog.rows import Row
from hishells_tui.export import paper
from hishells_tui.export.panels import Panels
from hishells_tui.export.paper import BAR_ROOM, BOTTOM, GAP, LEFT, TOP, Cell, Page, literal
from hishells_tui.inputs import GIVEN_SOURCES
from hishells_tui.measure.views import SURROUNDINGS_RADII
from hishells_tui.physics.rotation import CURVES
from hishells_tui.quantities import LIMIT_NOTES, Value, as_tex, remarks

CHANNEL_MAPS = 12
LEAST_PROFILE_SHAPE = 0.75  # height over width
MEASUREMENTS = ("v_lsr_kms", "v_exp_kms", "radius_arcmin")
CONTRAST_LIMITS = {"contrast_limit": "expanding", "stalled_contrast_limit": "stalled", "fast_contrast_limit": "fast"}
DISTANCE_WORDS = {"reviewer": "adopted", "run": "adopted", "match": "of the associated object"}  # else it is kinematic


@mpl.rc_context(paper.STYLE)
def shell_figure(panels: Panels, names: Sequence[str], width_inches: float | None) -> Figure:
    """Lay out the named panels: in one column on a narrow figure, and two on a wide one. Channel maps take a row."""
    page, shell, views = Page(width_inches), panels.shell, panels.views
    page.write(_title(shell), ", ", points=10)
    page.write(_measurements(shell) if views.is_fitted else _no_detection(shell), ",  ", points=8)
    cells = len({"plots" if name in paper.PLOT_SHAPES else name for name in names})  # the spectrum and slice share one
    cells += len(panels.images) - 1 if "images" in names else 0
    width = page.width / 2 if cells > 1 and page.width >= paper.LEAST_WIDE_INCHES else page.width
    for is_channels, neighbours in groupby(names, lambda name: name == "channels"):
        if is_channels:
            _draw_channels(page, panels, is_alone=len(names) == 1)
        else:
            page.add(_cells(page, panels, list(neighbours), width, "map" in names), width)

    sentences = panels.captions("map" in names)
    if views.is_subtracted and set(names) & {"map", "slice", "channels", "images"}:
        inner, outer = SURROUNDINGS_RADII
        sentences.insert(0, rf"$\Delta{{T}}_\mathrm{{B}}$ is relative to the mean at {inner:g}–{outer:g}$\,r$.")
    page.write_caption(sentences + (_qualifications(shell) if views.is_fitted else []))
    return page.finished()


def _cells(page: Page, panels: Panels, names: Sequence[str], width: float, has_map: bool) -> list[Cell]:
    needs_bar = "slice" in names and not (has_map and panels.views.is_subtracted)  # else the map's serves
    both: dict[str, paper.Draw] = {"spectrum": panels.spectrum, "slice": partial(panels.slice, bar=needs_bar)}
    plots, cells = {name: draw for name, draw in both.items() if name in names}, []
    on_sky = partial(page.map_cell, width, aspect=panels.aspect, projection=panels.wcs)
    for name in names:
        if name == "map":
            cells.append(on_sky(panels.map, label="map"))
        elif name == "images":
            cells += [_image_cell(page, panels, width, image) for image in panels.images]
        elif name == next(iter(plots), None):
            cells.append(page.velocity_cell(width, plots, needs_bar))
        elif name not in plots and name in panels.images:
            cells.append(on_sky(partial(panels.image, name=name), label=f"image {name}"))
    return cells


def _image_cell(page: Page, panels: Panels, width: float, name: str) -> Cell:
    """A small map of an image, beside its radial profile or its spectra."""
    side = (width - 3 * BAR_ROOM) / 2  # the axes have as much room to each side as a colour bar
    narrow = side / max(1, panels.aspect)
    tall = max(narrow * panels.aspect, LEAST_PROFILE_SHAPE * side)

    def draw(left: float, height: float) -> None:
        box = left + BAR_ROOM, TOP + tall - narrow * panels.aspect, narrow, narrow * panels.aspect
        panels.image(page.axes(*box, label=f"image {name}"), name)
        panels.profile(page.axes(left + side + 2 * BAR_ROOM, TOP, side, tall), name)

    return Cell(TOP + tall + BOTTOM, draw)


def _draw_channels(page: Page, panels: Panels, is_alone: bool) -> None:
    columns = 3 if page.width < paper.LEAST_WIDE_INCHES else 4 if is_alone else 6
    rows, room = CHANNEL_MAPS // columns, page.width - LEFT - BAR_ROOM
    side = room / columns / max(1, panels.aspect)
    left, tall = LEFT + (room - columns * side) / 2, side * panels.aspect

    def tile(row: int, column: int) -> Any:
        label = f"channel {row * columns + column + 1}"
        return page.axes(left + column * side, GAP + row * tall, side, tall, label=label)

    panels.channels([[tile(row, column) for column in range(columns)] for row in range(rows)])
    page.filled += GAP + rows * tall + BOTTOM


# The words above and below


def _title(shell: Row) -> list[str]:
    """A shell that the search did not find by itself says so, and how often chance gives as much."""
    name = re.sub(r"(?<=\d)-(?=\d)", "−", literal(shell.get("object") or shell["name"]))
    by_hand = "added by hand" * (shell.get("origin") == "hand")
    undecided = "significance unknown" * (shell.get("result") == "undecided")
    return [name, by_hand, undecided, as_tex(shell, "p_value"), as_tex(shell, "q_value")]


def _measurements(shell: Row) -> list[str]:
    parts = [as_tex(shell, column) for column in MEASUREMENTS]
    if distance := as_tex(shell, "distance_kpc"):
        source = shell["distance_source"]
        side = "" if shell["distance_is_ambiguous"] else source.partition(" ")[2]
        parts.append(f"{distance} ({DISTANCE_WORDS.get(source, f'{side} kinematic'.strip())})")
    return parts


def _no_detection(probe: Row) -> list[str]:
    """The result, its limits, and the size and velocity for which the object is drawn."""
    limits = {kind: probe[column] for column, kind in CONTRAST_LIMITS.items() if (probe[column] or 1) < 1}
    return [
        "Its shell was rejected" if probe["result"] == "rejected" else "No shell is detected",
        *(f"contrast ${Value(limit, sign='<').tex()}$ if {kind}" for kind, limit in limits.items()),
        "drawn for " + as_tex({"radius_arcmin": probe["radius_arcmin"]}, "radius_arcmin"),
    ]


def _qualifications(shell: Row) -> list[str]:
    """What a reader must know of the measurements."""
    sentences = [LIMIT_NOTES["~"].replace("~", r"$\sim$")] * bool(shell["v_exp_is_limit"])
    sentences += [literal(remark.sentence) for remark in remarks(shell, "distance_kpc")]
    if (curve := CURVES.get(shell["distance_rule"])) and shell["distance_source"] not in (None, *GIVEN_SOURCES):
        constants = rf"$R_0={curve.r0_kpc:g}$ kpc, $\Theta_0={curve.theta0_kms:.0f}$ {paper.KMS}"
        sentences.append(f"Rotation curve: {curve.reference}, {constants}.")
    return sentences
