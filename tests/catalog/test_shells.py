import numpy as np
import pytest
from astropy.coordinates import angular_separation

from hishells_tui.catalog.query import runs
from hishells_tui.errors import UserError
from tests.catalog.builders import add_objects, add_run, random_candidates


def test_a_shell_in_two_runs_is_one_row_and_a_small_one_inside_it_is_another(catalog):
    first = add_run(catalog, "a", {"l_deg": 359.98, "radius_arcmin": [20, 5], "score": [0.7, 0.6]})
    second = add_run(catalog, "b", {"l_deg": 0.03, "radius_arcmin": 25, "v_lsr_kms": -57, "score": 0.8})
    assert [(row["radius_arcmin"], set(row["seen_by"].split())) for row in catalog.page()] == [
        (25, {first, second}),
        (5, {first}),
    ]
    assert catalog.find(f"{first[:8]}-1")["radius_arcmin"] == 25
    assert catalog.count(f"run={first[:4]}")[0] == 2
    assert catalog.count("run=b.fits")[0] == 1


def test_an_uncut_candidate_is_preferred_then_a_fitted_one_then_the_higher_score(catalog):
    fitted = {"radius_error_arcmin": 1.0}
    add_run(catalog, "a", {"l_deg": [10, 20, 30], "is_cut": [True, False, False], "score": [0.9, 0.5, 0.6]} | fitted)
    add_run(catalog, "b", {"l_deg": [10, 20], "score": [0.2, 0.99]}, method="daigle2003")
    add_run(catalog, "c", {"l_deg": 30, "score": 0.7} | fitted)
    assert [row["score"] for row in catalog.page("sort=l")] == [0.2, 0.5, 0.7]


@pytest.mark.parametrize(("l_deg", "b_deg"), [((-1, 1), (-1, 1)), ((0, 360), (89, 90))], ids=["zero", "pole"])
def test_merging_equals_a_greedy_search_of_all_pairs(catalog, l_deg, b_deg):
    rng, n = np.random.default_rng(0), 1500
    lon, lat, v = rng.uniform(*l_deg, n), rng.uniform(*b_deg, n), rng.uniform(-20, 0, n)
    radius, v_exp, score = 3 * 30 ** rng.random(n), rng.uniform(5, 15, n), np.linspace(1, 0, n)
    add_run(
        catalog,
        "a",
        {"l_deg": lon, "b_deg": lat, "v_lsr_kms": v, "radius_arcmin": radius, "v_exp_kms": v_exp, "score": score},
    )
    arcmin = 60 * np.degrees(angular_separation(*map(np.radians, (lon, lat, lon[:, None], lat[:, None]))))
    smaller, larger = np.minimum.outer(radius, radius), np.maximum.outer(radius, radius)
    same = (
        (arcmin <= smaller / 2)
        & (larger <= 1.5 * smaller)
        & (abs(v - v[:, None]) <= np.maximum.outer(v_exp, v_exp) / 2)
    )
    kept = []
    for i in range(n):
        if not same[i, kept].any():
            kept.append(i)
    assert len(kept) < 0.8 * n
    assert [row["score"] for row in catalog.page(columns=["score"])] == list(score[kept])


def test_a_name_is_found_as_people_type_it_and_one_that_two_share_lists_their_ids(catalog):
    run_id = add_run(catalog, "a", {"l_deg": [138.12, 138.12, 20], "radius_arcmin": [30, 5, 9]})
    assert catalog.find(" gsh 020.00−01.00−060")["radius_arcmin"] == 9
    with pytest.raises(UserError, match=f"{run_id[:8]}-1 .*{run_id[:8]}-2 "):
        catalog.find("GSH138.12-01.00-060")
    with pytest.raises(UserError, match="No shell"):
        catalog.find("x' OR true --\udcff")


def test_the_index_is_disposable(catalog):
    add_run(catalog, "a", {"l_deg": [10, 10.01, 20]})
    rows = catalog.page()
    [index] = catalog.path.glob("index/merged*")
    index.write_bytes(b"rubbish")
    assert type(catalog)(catalog.path).page() == rows
    assert index.read_bytes().startswith(b"PAR1")
    add_run(catalog, "b", {"l_deg": 30})
    assert catalog.count() == (3, 3)
    assert not index.exists()


def test_the_index_is_made_ahead_of_the_first_query_only_for_a_large_catalog(catalog):
    add_run(catalog, "few", random_candidates(100))
    runs.refresh_index(catalog.engine)
    assert not list(catalog.path.glob("index/*"))
    add_run(catalog, "many", random_candidates(6000))
    runs.refresh_index(catalog.engine)
    made = {path: path.stat().st_mtime_ns for path in catalog.path.glob("index/*")}
    type(catalog)(catalog.path).page(limit=1)
    assert made == {path: path.stat().st_mtime_ns for path in catalog.path.glob("index/*")} != {}


def test_a_shell_is_named_by_a_row_of_any_table_and_a_partial_row_makes_no_phantom(catalog):
    add_run(catalog, "a", {"l_deg": [138, 139], "score": [0.9, 0.5]}, cutouts=2)
    add_objects(catalog, "stars", l_deg=[138.0], b_deg=[-1.0])
    reviewer, shell, emptied = catalog.reviewer("reviewer-a"), catalog.page()[0], catalog.page()[0]
    reviewer.record(shell, "likely")
    del emptied["l_deg"]
    ways = [
        shell["name"],
        catalog.shells()["candidate_id"][0],
        {"name": shell["name"], "is_corrected": False},
        shell | {"l_deg": None},
        emptied,
        catalog.table("FROM candidates ORDER BY score DESC")[0],
        catalog.table("SELECT name FROM reviews")[:1],
        catalog.sql("FROM matches").slice(0, 1),
        catalog.shells().to_struct_array()[0],
    ]
    pinned = catalog.pinned()  # so that its views are made once, and not after each verdict
    for way in ways:
        pinned.reviewer("reviewer-a").record(way, "shell")
        assert pinned.find(way)["l_deg"] == pinned.cutout(way).l_deg == 138
        assert "stars 1" in [match["object"] for match in pinned.matches(way)]
        assert [entry["verdict"] for entry in pinned.history(way)] == ["likely"]
        assert pinned.reviewer("reviewer-a").undo(way)["verdict"] == "shell"
    assert catalog.rows("SELECT l_deg, count(*) AS n FROM reviews GROUP BY ALL") == [{"l_deg": 138, "n": len(ways) + 1}]


def test_wrong_arguments_are_refused(catalog):
    add_run(catalog, "a", {"l_deg": [138, 139]})
    calls = (catalog.find, catalog.cutout, catalog.matches, catalog.history, catalog.shells, catalog.sql)
    for wrong in (3, None, {"score": 0.9}, {"candidate_id": "nothing"}, catalog.shells(), catalog.table("FROM shells")):
        for call in calls:
            with pytest.raises(UserError):
                call(wrong)
    with pytest.raises(UserError, match="limit"):
        catalog.page(limit="ten")
