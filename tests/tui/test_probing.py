import shutil

import pytest

from hishells_tui import Catalog
from tests.tui.driving import sitting


@pytest.fixture
def catalog(probed, tmp_path):
    return Catalog(shutil.copytree(probed.path, tmp_path / "catalog"))


async def test_a_lists_objects_are_judged_one_after_another(catalog):
    async with sitting(catalog) as app:
        await app.press("p", "enter")
        assert app.panel("facts").startswith("WR 1") and "1 of 5" in app.text
        await app.press("s")
        assert "no detection" in app.panel("facts")
        assert [row["accepted_object"] for row in catalog.rows("FROM shells")] == ["WR 1"]
        await app.press("z")
        assert app.panel("facts").startswith("WR 1") and not catalog.rows("FROM shells")


async def test_going_to_an_object_shows_its_probe(catalog):
    async with sitting(catalog) as app:
        await app.answer("g", "wr 2")
        assert app.panel("facts").startswith("WR 2") and "probes of list=stars" in app.text
        await app.press("n")
        await app.sees("Give it a verdict first")
        await app.press("p", "enter")
        assert "all shells" in app.text


async def test_a_probe_starts_from_the_app(catalog, monkeypatch):
    started = []
    monkeypatch.setattr(catalog, "start_command", started.append)
    async with sitting(catalog) as app:
        await app.press("p", *"probe daigle", "enter")
        await app.sees("No object of this list has been probed")
    assert started == [["probe", "--list=daigle2003"]]
