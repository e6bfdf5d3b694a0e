import re
import shutil

import pytest

from hishells_tui import Catalog
from hishells_tui.api.catalog import ShellFilter
from hishells_tui.catalog.query import runs
from hishells_tui.catalog.query.engine import Snapshot
from tests.catalog.builders import add_objects, add_run, random_candidates, run_id_of
from tests.tui.driving import sitting


def verdicts(catalog):
    return [row["verdict"] for row in catalog.page()]


async def test_the_best_shell_comes_first_with_all_its_pictures(catalog, names):
    async with sitting(catalog) as app:
        assert app.shown == names[0]
        for word in ("Map", "Slice", "Profile", "Spectrum", "km/s", "1 of 4, 4 left", "12.0′"):
            assert word in app.text
        assert "Channels" not in app.text
        await app.pilot.resize_terminal(200, 50)
        await app.sees("Channels")
        for size in ((1, 1), (20, 6), (300, 5), (12, 60), (80, 24)):
            await app.pilot.resize_terminal(*size)
        await app.sees("Spectrum")
        await app.press("j", "j", "k")
        assert app.shown == names[1]
        await app.pilot.click("#list", (5, 4))
        await app.sees(names[3], panel="facts")


async def test_a_verdict_moves_on_to_the_next_unjudged_shell_and_can_be_undone(catalog, names, monkeypatch):
    monkeypatch.setattr("hishells_tui.tui.browser.LULL_S", 0.1)  # the dispute shows once the reviews are read again
    catalog.reviewer("reviewer-a").record(names[1], "unsure")
    catalog.reviewer("reviewer-b").record(names[1], "unsure")
    async with sitting(catalog) as app:
        await app.press("s")
        assert verdicts(catalog) == ["shell", "unsure", None, None]
        assert app.shown == names[2] and "2 left" in app.text
        await app.press("l", "f")
        assert verdicts(catalog) == ["shell", "unsure", "likely", "false"]
        assert "No shell in this list is left" in app.text
        await app.press("z", "z")
        assert verdicts(catalog) == ["shell", "unsure", None, None]
        assert app.shown == names[2]
        await app.press("k")
        assert "reviewer-b: unsure" in app.text
        await app.press("s")
        await app.sees(f"! {names[1]}")


async def test_a_note_and_an_undo_wait_for_no_query_of_the_new_reviews(catalog, names, monkeypatch):
    async with sitting(catalog) as app:
        with monkeypatch.context() as stalled:
            stalled.setattr(Snapshot, "_review_lines", lambda *_: pytest.fail("it waited"))
            stalled.setattr(app.app.frame, "follow", lambda: None)
            await app.press("n", *"lane", "enter", "s", "z")
            assert app.shown == names[0] and "4 left" in app.text and f"Undone on {names[0]}: shell" in app.text
        catalog.reviewer("b").record(names[3], "false")
        await app.sees('reviewer-a: "lane"')


async def test_a_verdict_typed_behind_a_held_key_goes_to_the_shell_that_it_stopped_at(catalog):
    async with sitting(catalog) as app:
        await app.press(*"jjjjjjkks")
        assert verdicts(catalog) == [None, "shell", None, None]


async def test_a_verdict_that_cannot_be_saved_does_not_move_on(catalog, names):
    async with sitting(catalog) as app:
        shutil.rmtree(catalog.path / "reviews")
        (catalog.path / "reviews").touch()
        await app.press("s")
        assert app.shown == names[0] and "4 left" in app.text
        await app.sees("The review was not recorded")


async def test_a_note_typed_in_one_burst_is_no_verdict_and_shows_as_text(catalog):
    async with sitting(catalog, (120, 40)) as app:
        await app.press("n", *"[red]useful flux q", "backspace", "backspace", "enter", "j", "f")
        assert [(row["note"], row["verdict"]) for row in catalog.page(limit=2)] == [
            ("[red]useful flux", None),
            (None, "false"),
        ]
        await app.press("home")
        assert "[red]useful flux" in " ".join(app.panel("facts").split())


async def test_a_correction_changes_only_what_was_typed(catalog, names):
    add_run(catalog, "other", {"l_deg": [100.123456], "score": 0.99}, cutouts=1)
    async with sitting(catalog) as app:
        await app.press("c", *"radius=-3", "enter")
        assert "cannot be -3" in app.text
        await app.press(*" radius = 15 distance=2.5, 0.2", "enter")
        [shell] = catalog.page(limit=1)
        assert (shell["radius_arcmin"], shell["auto_radius_arcmin"], shell["l_deg"]) == (15, 12, 100.123456)
        assert (shell["distance_kpc"], shell["distance_error_kpc"]) == (2.5, 0.2)
        assert "radius  15.0′" in app.text


async def test_a_duplicate_is_chosen_among_the_neighbours(catalog, names):
    async with sitting(catalog) as app:
        await app.press("j", "d", "enter")
        assert [row["name"] for row in catalog.page("verdict=duplicate")] == [names[1]]
        assert f"= {names[1]}" in app.text


async def test_filter_and_order_choose_the_shells_and_verdicts_do_not_reshuffle_them(catalog, names):
    async with sitting(catalog) as app:
        await app.answer("/", "l=137:x")
        assert "'x' is not a number" in app.text
        await app.press("escape")
        await app.answer("/", "v=-80:0 verdict=none")
        assert app.shown == names[1] and "1 of 3" in app.text
        await app.answer("o", "teach")
        assert app.shown == names[2]  # its score is the nearest to a half
        await app.press("s")
        await app.sees(f"S {names[2]}")
        assert app.shown == names[1] and "2 of 3, 2 left" in app.text
        await app.answer("/", "score=0.99")
        assert "No shell matches the filter" in app.text
        await app.press("s", " ")
        assert verdicts(catalog) == [None, None, "shell", None]


async def test_keys_step_through_velocity_and_enlarge_a_panel(catalog):
    async with sitting(catalog) as app:
        assert "-94.0 km/s" in app.panel("map") and "•" in app.panel("map")
        await app.press(*"]]]")
        assert "-89.0 km/s" in app.panel("map")  # channels of 10/6 km/s
        await app.press("r")
        assert "•" not in app.panel("map")
        await app.press("tab", "tab", "tab", "enter")
        assert "Spectrum" in app.text and "Map" not in app.text
        await app.press("?")
        assert "The spectrum panel" in app.text and "Verdict: likely" in app.text
        await app.press("escape", "escape")
        assert "Map" in app.text


async def test_a_match_is_shown_marked_found_by_name_and_accepted(catalog, names):
    add_objects(catalog, "stars", l_deg=[136.1, 10.0], b_deg=[1.1, 0.0], distance_kpc=[1.9, 1.0])
    async with sitting(catalog, (120, 40)) as app:
        await app.answer("g", "stars 2")
        assert "No searched cube holds l 10" in app.text
        await app.press("ctrl+u", *"STARS1", "enter")
        assert app.shown == names[2] and "stars 1 (stars)" in app.text
        assert any("1" in line[8:] for line in app.panel("map").splitlines()[1:10])
        await app.press("m", "enter")
        assert (catalog.find(names[2])["distance_kpc"], catalog.find(names[2])["distance_source"]) == (1.9, "match")
        await app.answer("/", "list=stars")
        assert "1 of 1" in app.text
        await app.answer("g", names[3].lower())
        assert app.shown == names[3]


async def test_going_to_a_name_that_two_places_share_or_to_ra_and_dec_in_words_is_understood(catalog):
    add_objects(catalog, "stars", name=["twin", "twin"], l_deg=[136.1, 139.5], b_deg=[1.1, 2.0])
    async with sitting(catalog) as app:
        await app.answer("g", "twin")
        assert "Objects in different places are called twin" in app.text
        await app.press("ctrl+u", *"RA 266.405 Dec -28.936", "enter")  # the Galactic centre
        assert re.search(r"No searched cube holds l (359\.99|360|0\.00|\S+e-0)", app.text)


async def test_a_filter_that_is_set_on_another_screen_is_in_force_here(catalog, names):
    async with sitting(catalog) as app:
        app.app.where = ShellFilter.parse("v=-50:0")
        await app.press("2", "1")
        await app.sees("1 of 2")
        assert app.shown == names[2]


async def test_the_expected_false_count_stands_beside_each_score(catalog):
    with runs.job(catalog.engine, "assess", "field") as job:
        job.write("reliability", {"run_id": run_id_of("field"), "min_score": [0, 0.6], "expected_false": [2.5, 0.3]})
        job.publish_assessment(run_id_of("field"))
    async with sitting(catalog) as app:
        assert [line.split()[1:] for line in app.panel("list").splitlines()[2:4]] == [["0.80", "0.3"], ["0.52", "2.5"]]


async def test_runs_come_and_go_without_moving_the_shell_in_view(catalog, names):
    async with sitting(catalog) as app:
        await app.press("j")
        run_id = add_run(catalog, "more", random_candidates(300, l_min_deg=10))
        await app.sees(f"of {catalog.count()[0]},")
        assert app.shown == names[1]
        await app.press("end")
        assert app.shown == catalog.page()[-1]["name"] and "No cut-out was kept" in " ".join(app.panel("map").split())
        catalog.remove_run(run_id)
        await app.sees("of 4,")


async def test_an_empty_catalog_says_what_to_do_and_is_not_created(tmp_path):
    async with sitting(Catalog(tmp_path / "none")) as app:
        await app.press(*"sjkzG]", "tab", "enter")
        for key, advice in zip("1234", ("Press 2 for Runs", "Press n", "Press 2, then n", "SELECT name"), strict=True):
            await app.press(key)
            await app.sees(advice)
    assert not (tmp_path / "none").exists()


async def test_a_damaged_run_is_a_message(catalog):
    shutil.rmtree(catalog.path / "index")
    (catalog.path / "runs" / run_id_of("field") / "candidates.parquet").write_bytes(b"torn")
    async with sitting(catalog, (200, 50)) as app:
        assert "candidates.parquet" in app.text
        await app.press("2")
        await app.sees("damaged")


async def test_a_shell_that_was_moved_out_of_its_cut_out_has_no_pictures(catalog):
    """The first cut-out reaches 24′ and 20 km/s to each side, and the second 40′."""
    first, second, third, _ = catalog.page()
    for shell, moved in ((first, {"b_deg": -1.39}), (second, {"b_deg": -1.68}), (third, {"v_lsr_kms": -61})):
        catalog.reviewer("b").record(shell, correction=moved)
    async with sitting(catalog) as app:
        assert "Spectrum" in app.text
        for _ in (second, third):
            await app.press("j")
            assert "moved out of" in " ".join(app.panel("map").split())
