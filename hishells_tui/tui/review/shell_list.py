"""The list of shells, with as many columns as there is room for."""

from collections.abc import Mapping, Sequence

from hishells_tui.catalog.rows import Row
from hishells_tui.render.canvas import Canvas
from hishells_tui.render.look import FAINT, VERDICT_INKS, VERDICT_MARKS

NAME_WIDTH = 19
# A heading, which sets the width, the column and its format.
COLUMNS = (
    ("score", "score", ".2f"),
    ("false", "expected_false", ".1f"),
    ("radius", "radius_arcmin", ".1f"),
    ("v exp", "v_exp_kms", ".1f"),
    ("  kpc", "distance_kpc", ".1f"),
)


def draw_shells(canvas: Canvas, rows: Sequence[Row | None], selected: int, verdicts: Mapping[str, str]) -> None:
    is_assessed = any(row and row["expected_false"] is not None for row in rows)
    columns, end = [], 2 + NAME_WIDTH
    for heading, column, form in COLUMNS:
        if (is_assessed or column != "expected_false") and end + len(heading) + 1 <= canvas.width:
            columns.append((len(heading) + 1, column, form))
            end += len(heading) + 1
    headings = " ".join(heading for heading, column, _ in COLUMNS if any(column == shown[1] for shown in columns))
    canvas.title("Shells")
    canvas.write(2 + NAME_WIDTH, 0, f" {headings}".ljust(canvas.width), FAINT)
    for y, row in enumerate(rows, 1):
        if row:
            verdict = verdicts.get(row["candidate_id"], "")
            ink = VERDICT_INKS.get(verdict, "")
            numbers = "".join(
                ("" if row[name] is None else f"{row[name]:{form}}").rjust(n) for n, name, form in columns
            )
            text = f"{VERDICT_MARKS.get(verdict, ' ')} {row['name']:{NAME_WIDTH}}{numbers}"
            canvas.write(0, y, text.ljust(canvas.width), f"{ink} reverse" if y - 1 == selected else ink)
