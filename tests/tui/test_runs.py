import sys

import pytest

from hishells_tui import Catalog
from hishells_tui.catalog.query import runs
from hishells_tui.catalog.storage import jobs
from hishells_tui.errors import UserError
from hishells_tui.pipeline.simulated import write_simulation
from hishells_tui.tui.runs import complete_path, cube_paths
from tests.catalog.builders import run_id_of
from tests.tui.driving import sitting


@pytest.fixture
def stand_in(monkeypatch):
    """Commands run these lines of Python in place of hishells."""
    return lambda code: monkeypatch.setattr(jobs, "HISHELLS", (sys.executable, "-uc", f"import sys, time; {code}"))


async def test_a_run_outlives_the_app_and_its_cube_can_then_be_looked_at_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_simulation(tmp_path / "my [sky].fits", "cascade", 1, 48, 2, 135)
    catalog = Catalog(tmp_path / "catalog")
    async with sitting(catalog) as app:
        await app.press("2", "n", "m", "tab")
        await app.sees("1.20 arcmin")
        await app.press("down", "down", "down", *"min_scor=0.01", "enter")
        assert "Did you mean min_score?" in app.text
        await app.press("ctrl+u", *"min_score=0.01", "enter")
        await app.sees("running")
    async with sitting(catalog, (120, 40)) as app:
        await app.sees("Spectrum")
        await app.press("2")
        await app.sees("done")
        await app.press("j")
        await app.sees("min_score=0.01")
        await app.sees("pixel_fraction")

        await app.press("enter")
        await app.answer("g", "10 0 0")
        assert "No searched cube holds" in app.text
        await app.press("ctrl+u", *"135.4, 0.8, -50", "enter", "s")
        assert app.shown == "Place" and "-50.0 km/s" in app.panel("map") and "This is a place" in app.text
        await app.press("a", *"radius=2", "enter")
        assert app.shown == "GSH135.40+00.80-050"
    added = catalog.find("GSH135.40+00.80-050")
    assert added["verdict"] == "shell" and catalog.cutout(added["candidate_id"]).pixel_arcmin == 2 / 8


async def test_the_form_says_once_why_it_refuses_and_stays_open(catalog):
    async with sitting(catalog) as app:
        await app.press("2", "n", "down", "down")
        assert [str(label.content) for label in app.app.screen.query("Label") if label.styles.text_style.bold] == [
            "Method"
        ]
        await app.press("up", "up", *"none.fits")
        await app.sees("There is no file none.fits")
        await app.press("enter")
        assert "New run" in app.text and app.text.count("There is no file none.fits") == 1


async def test_a_failure_before_there_is_a_job_shows_its_reason_until_dismissed(catalog, tmp_path):
    (tmp_path / "notes.fits").write_text("not a cube")
    catalog.start_command(["run", str(tmp_path / "notes.fits")])
    async with sitting(catalog, (200, 50)) as app:
        await app.sees("1 failed")
        await app.press("2")
        assert f"Error: {tmp_path}/notes.fits" in app.text
        lines = app.panel("details").count("\n")
        await app.press("tab")
        await app.until(lambda: app.panel("details").count("\n") > 1.3 * lines, "The details never grew")
        await app.press("x")
        await app.sees("failed", gone=True)


async def test_anyones_job_shows_its_stage_and_can_be_cancelled(catalog):
    async with sitting(catalog) as app:
        with (
            pytest.raises(UserError, match="cancelled"),
            runs.job(catalog.engine, "run", "/survey/\x1b[2J[b].fits") as job,
        ):
            job.progress("fitting", 0.4)
            await app.press("2")
            await app.sees(r"run \x1b[2J[b].fits ■■■■······ 40% fitting")
            await app.press("k", "x")
            job.progress("fitting", 0.5)
        await app.sees("fitting", gone=True)


async def test_a_command_is_cancelled_as_by_ctrl_c(catalog, stand_in):
    stand_in("import signal; signal.signal(2, signal.default_int_handler); print('at work'); time.sleep(60)")
    async with sitting(catalog) as app:
        await app.press("2", "t", "enter")
        await app.sees(".npz at work")
        await app.press("x")
        await app.sees("cancelled")


async def test_assess_train_and_population_show_what_they_print(catalog, stand_in):
    stand_in("print('Given', *sys.argv[3:])")
    assess, train = f"assess {run_id_of('field')[:8]}", "train --from-verdicts --out model-1.npz"
    async with sitting(catalog) as app:
        await app.answer("/", "l=130:140 sort=l")
        for key, arguments in (("a", assess), ("t", train), ("p", "population --l=130:140")):
            await app.press("2", key, "enter")
            await app.sees(f"Given {arguments}")


def test_paths_complete_and_expand_as_at_a_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "my survey").mkdir()
    for name in ("cube_a.fits", "cube_b.fits.gz", "cube.txt"):
        (tmp_path / "my survey" / name).touch()
    assert complete_path("m") == r"my\ survey/"
    assert complete_path(r"x.fits my\ survey/") == r"x.fits my\ survey/cube_"
    assert cube_paths("my survey/cube_a.fits") == ["my survey/cube_a.fits"]
    assert cube_paths("~/'my survey'/*.gz") == [f"{tmp_path}/my survey/cube_b.fits.gz"]
    for text, reason in (("", "at least one"), ("none.fits", "no file"), ("my survey", "folder"), ("'a", "quotation")):
        with pytest.raises(UserError, match=reason):
            cube_paths(text)
