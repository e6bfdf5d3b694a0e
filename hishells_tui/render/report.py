"""A dossier as one page, for printing."""

import sys

from rich.console import Console
from rich.segment import Segment, Segments

from hishells_tui.render import pictures
from hishells_tui.render.canvas import Canvas
from hishells_tui.render.dossier import Dossier
from hishells_tui.render.look import Look
from hishells_tui.render.sheets import fact_sheet

WIDTHS = (48, 100)  # the least that is legible, and the most that is worth having
GAP = 2
PLOT_HEIGHT = 14


def report(dossier: Dossier, width: int, look: Look, brief: bool = False) -> list[Canvas]:
    """From the top down. A brief one has only the spectrum and the map."""
    page = [] if brief else [fact_sheet(dossier.title, dossier.facts, width, look)]
    if not dossier.portrait:
        return [*page, fact_sheet("Pictures", [("none", dossier.why_no_pictures, "")], width, look)]
    half = (width - GAP) // 2
    map_height = (half - pictures.SKY_MARGIN) // 2 + 2
    rows = [
        (PLOT_HEIGHT, [pictures.draw_spectrum]),
        (map_height, [pictures.draw_map, pictures.draw_slice]),
        ((width - 6) // 14 + 2, [pictures.draw_strip]),
        (PLOT_HEIGHT - 4, [pictures.draw_profile]),
    ]
    if brief:
        rows = [(map_height, [pictures.draw_map, pictures.draw_spectrum])]
    for height, drawings in rows:
        page.append(Canvas(width, height, look))
        for n, draw in enumerate(drawings):
            panel = Canvas(width if len(drawings) == 1 else half, height, look)
            draw(panel, pictures.View(dossier.portrait))
            page[-1].paste(panel, n * (half + GAP), 0)
    return page


def print_report(dossier: Dossier, ascii: bool | None = None, brief: bool = False) -> None:
    """Print a `shell_dossier(catalog, shell)` or a `place_dossier`. A file or a pipe gets plain ASCII."""
    console = Console(file=sys.stdout)
    look = Look.of(console, ascii if console.is_terminal else True)
    page = report(dossier, min(max(console.width, WIDTHS[0]), WIDTHS[1]), look, brief)
    if not console.is_terminal:
        print("\n\n".join(map(str, page)))
        return
    for n, canvas in enumerate(page):
        console.line(n > 0)
        console.print(Segments(segment for line in canvas.lines() for segment in (*line, Segment.line())), crop=False)
