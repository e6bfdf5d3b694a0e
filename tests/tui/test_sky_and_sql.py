import asyncio
import threading

import numpy as np
from textual import events

from hishells_tui.render.canvas import Canvas, Terminal
from hishells_tui.tui.sky import Sky
from hishells_tui.tui.sql import fetch
from tests.tui.driving import sitting


async def test_the_sky_leads_to_the_shell_that_lies_in_the_direction_of_the_key(catalog, names):
    async with sitting(catalog) as app:
        await app.press("3")
        assert names[0] in app.text and "shells: 4, runs: 1" in app.text
        await app.press("right", "+", "-")  # longitude falls to the right
        assert names[2] in app.text
        await app.press("tab", "up", "enter")  # and velocity rises upwards
        assert app.shown == names[3]


def test_a_field_across_zero_longitude_is_drawn_in_one_piece():
    run = {"l_min_deg": 358, "l_max_deg": 2, "b_min_deg": -1, "b_max_deg": 1}
    shells = {"l_deg": [1.0, 359.0], "b_deg": [0.0, 0.0], "score": [0.9, 0.1], "verdict": ["shell", None]}
    canvas = Canvas(47, 7, Terminal(ascii=True))
    Sky([run], {name: np.array(values) for name, values in shells.items()}).draw(canvas, "b_deg", 0)
    assert str(canvas).split("\n")[3][7:] == "." * 10 + "S" + "." * 18 + "o" + "." * 10


async def test_a_row_of_a_query_leads_to_its_shell_even_past_the_filter(catalog, names):
    async with sitting(catalog) as app:
        await app.answer("/", "score=0.9")
        await app.press("4")
        await app.app.on_event(events.Paste("SELECT name, '[b]' || chr(27) AS text\r\nFROM shells ORDER BY score"))
        await app.press("enter")
        await app.sees("rows 1 to 4 of 4")
        await app.sees(r"[b]\x1b")  # the table is drawn after the count
        await app.press("j", "enter")
        assert app.shown == names[2]


async def test_rows_come_a_page_at_a_time_however_many_there_are(catalog, monkeypatch):
    monkeypatch.setattr("hishells_tui.tui.sql.BLOCK", 200)
    async with sitting(catalog) as app:
        await app.press("4", *"FROM range(7000, 9000000000000)", "enter")
        await app.sees("rows 1 to 100 of over 200")
        await app.press("n", "n")
        await app.sees("rows 201 to 300")
        assert "7200" in app.text and "7199" not in app.text
        await app.press("enter")
        assert "This row names no shell" in app.text
        await app.press("k")
        await app.sees("rows 101 to 200")
        await app.press("e", "ctrl+u", *"SELECT repeat('a', 999), repeat('b', 999), 7 AS last", "enter")
        await app.sees("a" * 59 + "… bbb")
        assert "last" not in app.panel("rows")
        await app.press("right", "l", "l")
        assert [line[-4:] for line in app.panel("rows").splitlines()[:2]] == ["last", "   7"]


async def test_a_slow_query_is_cancelled_and_one_that_writes_is_refused(catalog, tmp_path):
    async with sitting(catalog) as app:
        await app.press("4", *"SELECT sum(range) FROM range(9000000000000)", "enter")
        assert "running" in app.text
        await app.press("escape", "ctrl+u")
        assert "cancelled" in app.text
        await app.app.on_event(events.Paste(f"COPY shells TO '{tmp_path}/out.csv'"))
        await app.press("enter")
        await app.sees("Only a SELECT")
        await app.press("ctrl+r")
        assert "sum(range)" in app.text
    assert not (tmp_path / "out.csv").exists()


async def test_a_query_that_is_cancelled_twice_before_it_begins_still_stops(catalog, monkeypatch):
    waiting, may_begin, ended, rows = threading.Event(), threading.Event(), threading.Event(), catalog.rows
    threads = []

    def late_rows(*arguments, **options):
        threads.append(threading.get_ident())
        waiting.set()
        may_begin.wait()
        try:
            return rows(*arguments, **options)
        finally:
            ended.set()

    monkeypatch.setattr(catalog, "rows", late_rows)
    task = asyncio.create_task(fetch(catalog, "SELECT sum(range) FROM range(9000000000000)", 0))
    await asyncio.to_thread(waiting.wait)
    for _ in range(2):
        task.cancel()
        await asyncio.sleep(0.01)
    may_begin.set()
    has_stopped = await asyncio.to_thread(ended.wait, 20)
    catalog.interrupt(*threads)  # or a failure would leave it running
    assert has_stopped


async def test_the_palette_reaches_the_commands_of_other_screens(catalog):
    async with sitting(catalog) as app:
        await app.press("4", "ctrl+p", *"new run", "enter")
        assert "Cubes" in app.text and "multiscale" in app.text
        await app.press("escape", ":", *"verdict false", "enter")
        assert catalog.page(limit=1)[0]["verdict"] == "false"
