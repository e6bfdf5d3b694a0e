import pytest

from hishells_tui import Catalog
from tests.detect import fields
from tests.tui.driving import sitting


@pytest.fixture
def searched(tmp_path):
    catalog = Catalog(tmp_path / "catalog")
    cube = fields.field(shells=[(20, 32, 32, 14, 7)], shape=(40, 64, 64))
    catalog.run(fields.write(tmp_path / "cube.fits", cube), jobs=1, min_score=0.9)
    return catalog


async def test_keys_move_the_ring_at_once_and_escape_leaves_the_shell_as_it_was(catalog):
    async with sitting(catalog) as app:
        before = app.panel("map")
        await app.press("e", "+", "+", "left", "]")
        assert app.panel("map") != before
        assert "14.0" in app.panel("facts") and "-93.0 km/s" in app.panel("facts") and "f fit  enter keep" in app.text
        await app.press("escape")
        assert app.panel("map") == before
    assert not catalog.rows("FROM review_log")


async def test_a_nudged_ring_is_fitted_back_and_kept_with_what_a_verdict_needs_in_view(searched):
    [found] = searched.page()
    async with sitting(searched) as app:
        await app.press("e", "up", "up", "-", "[", "[", "enter")
        assert searched.find(found)["b_deg"] > found["b_deg"] + 0.05
        await app.press("e", "f", "enter")
        assert "Kept" in app.text
        assert all(label in app.panel("facts") for label in ("radius", "v exp", "dist", "cavity"))
    kept = searched.find(found)
    assert kept["is_corrected"] and kept["b_deg"] == pytest.approx(found["b_deg"], abs=0.01)
    assert kept["swept_mass_msun"] == pytest.approx(found["swept_mass_msun"], rel=0.1)


async def test_a_fit_that_cannot_be_made_says_why_and_the_ring_stays(catalog):
    async with sitting(catalog) as app:
        await app.press("e", *"+" * 12, "f")
        assert "No searched cube holds" in app.text and "30.2" in app.panel("facts")
