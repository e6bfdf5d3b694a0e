import shutil
from pathlib import Path

import duckdb
import pytest

from hishells_tui import Catalog, open_catalog
from hishells_tui.catalog.storage.upkeep import check
from hishells_tui.errors import UserError
from hishells_tui.physics.distances import kinematic_distances
from tests.catalog.builders import add_objects, add_run, run_id_of

FIRST, SECOND = (f"{run_id_of('a')[:8]}-{n}" for n in (1, 2))
BY_HAND = {"l_deg": 136.0, "b_deg": 1.0, "v_lsr_kms": -45.0, "radius_arcmin": 9.0, "v_exp_kms": 8.0}


def shell_at(catalog, l_deg, b_deg, v_lsr_kms):
    add_run(catalog, "a", {"l_deg": l_deg, "b_deg": b_deg, "v_lsr_kms": v_lsr_kms, "missing_k_kms_arcmin2": 1e4})
    return catalog.find(FIRST)


def assert_follows(catalog, curve):
    shells = catalog.page()
    assert shells
    for shell in shells:
        expected = kinematic_distances(shell["l_deg"], shell["b_deg"], shell["v_lsr_kms"], curve)["kinematic_kpc"]
        assert (shell["kinematic_kpc"], shell["distance_rule"]) == (pytest.approx(expected, rel=1e-5), curve)


def test_gas_near_zero_velocity_in_the_first_quadrant_is_local_or_on_the_far_side(catalog):
    shell = shell_at(catalog, 30, 1, 1)
    assert shell["distance_is_ambiguous"]
    assert shell["distance_low_kpc"] < 0.3 and shell["distance_high_kpc"] > 14
    assert 0.2 < shell["far_probability"] < 0.8


@pytest.mark.parametrize("place", [(30.8, 0, 2), (90, 1, 5), (90, 38, -24)])
def test_a_distance_that_is_not_bounded_has_an_interval_and_no_physics(catalog, place):
    shell = shell_at(catalog, *place)
    assert 0 < shell["distance_low_kpc"] < shell["distance_kpc"] < shell["distance_high_kpc"]
    assert not shell["distance_is_bounded"]
    assert shell["radius_pc"] is shell["missing_mass_msun"] is shell["age_myr"] is shell["height_pc"] is None


def test_a_reviewer_chooses_a_side_and_the_physics_follow(catalog):
    both, reviewer = shell_at(catalog, 30, 0, 60), catalog.reviewer("reviewer-a")
    assert (both["distance_source"], both["distance_kpc"]) == ("kinematic near", both["distance_near_kpc"])
    assert both["radius_high_pc"] > 3 * both["radius_pc"]
    for side in ("far", "near"):
        reviewer.record(FIRST, side=side)
        shell = catalog.find(FIRST)
        assert (shell["distance_source"], shell["distance_kpc"]) == (f"reviewer {side}", both[f"distance_{side}_kpc"])
        assert shell["radius_high_pc"] < 1.2 * shell["radius_pc"]
        assert not shell["distance_is_ambiguous"]
    catalog.set_rotation_curve("paper")
    assert catalog.find(FIRST)["distance_kpc"] == catalog.find(FIRST)["distance_near_kpc"] != both["distance_near_kpc"]
    catalog.reviewer("reviewer-b").record(FIRST, distance_kpc=5)
    assert catalog.find(FIRST)["conflicts"] == "distance_kpc"
    reviewer.record(FIRST, side="far", settle=True)
    assert [catalog.find(FIRST)[name] for name in ("conflicts", "distance_source")] == [None, "reviewer far"]


def test_no_side_can_be_chosen_of_one_solution(catalog):
    with pytest.raises(UserError, match="only one"):
        catalog.reviewer("reviewer-a").record(shell_at(catalog, 138, 0, -50), side="far")


def test_a_star_with_no_error_is_given_one_of_a_fifth(catalog):
    add_objects(catalog, "stars", l_deg=[138.0], b_deg=[0.0], distance_kpc=[2.0])
    catalog.reviewer("reviewer-a").record(shell_at(catalog, 138, 0, -50), accept="stars 1")
    shell = catalog.find(FIRST)
    assert (shell["distance_error_kpc"], shell["distance_error_is_assumed"]) == (0.4, True)
    assert shell["radius_error_pc"] == pytest.approx(0.2 * shell["radius_pc"])


def test_a_change_of_curve_reaches_judged_corrected_added_and_orphaned_shells(catalog):
    add_run(catalog, "a", {"l_deg": [138, 139]})
    add_run(catalog, "b", {"l_deg": [135, 137]})
    reviewer = catalog.reviewer("reviewer-a")
    reviewer.record(FIRST, "shell")
    reviewer.record(SECOND, correction={"v_lsr_kms": -70})
    reviewer.record(SECOND, correction={"v_lsr_kms": -80})
    reviewer.add_shell(BY_HAND)
    catalog.remove_run(run_id_of("a"))
    assert_follows(catalog, "reid2019")
    for curve in ("paper", "flat"):
        catalog.set_rotation_curve(curve)
        assert_follows(catalog, curve)
    reviewer.undo(SECOND)
    reviewer.record(FIRST, correction={"l_deg": 138.1})
    assert_follows(catalog, "flat")
    assert {row["distance_rule"] for row in catalog.rows("FROM candidates")} == {"flat"}


def test_a_runs_distance_reaches_its_shells_those_added_in_it_and_later_searches_of_its_cube(catalog):
    add_run(catalog, "a", {"l_deg": [138, 139]})
    add_run(catalog, "elsewhere", {"l_deg": 137})
    catalog.reviewer("reviewer-a").record(FIRST, "shell")
    catalog.reviewer("reviewer-a").add_shell(BY_HAND)
    catalog.reviewer("reviewer-a").add_shell(BY_HAND | {"l_deg": 120})
    catalog.set_run_distance("a.fits", 780, 40)
    add_run(catalog, "again", {"l_deg": 139.5}, cube_path="/survey/a.fits", v_min_kms=-100)

    def given():
        return [shell["l_deg"] for shell in catalog.page("sort=l") if shell["distance_source"] == "run"]

    assert given() == [136, 138, 139, 139.5]
    shell = catalog.find(SECOND)
    assert (shell["distance_low_kpc"], shell["distance_high_kpc"], shell["height_pc"]) == (740, 820, None)
    assert shell["radius_pc"] == pytest.approx(2722.7, abs=0.1)  # 12' at 780 kpc
    catalog.remove_run(run_id_of("a"))
    assert given() == [136, 138, 139.5]
    catalog.set_run_distance("a.fits", None)
    assert 139.5 not in given()


@pytest.mark.parametrize("distance", [(0,), (-1,), (float("nan"),), (1e30,), (5, -1), ("far",), (None, 3)])
def test_a_wrong_distance_is_refused(catalog, distance):
    add_run(catalog, "a", {"l_deg": 138})
    with pytest.raises(UserError, match="distance"):
        catalog.set_run_distance("a.fits", *distance)


def test_a_merge_brings_a_runs_distance_and_keeps_this_catalogs_curve(catalog, tmp_path):
    add_run(catalog, "a", {"l_deg": 138})
    catalog.set_rotation_curve("flat")
    laptop = Catalog(tmp_path / "laptop")
    add_run(laptop, "b", {"l_deg": 139})
    laptop.set_run_distance("b.fits", 50)
    catalog.merge(laptop.path)
    assert_follows(catalog, "flat")
    assert [shell["distance_source"] for shell in catalog.page("sort=l")] == ["kinematic", "run"]


@pytest.mark.usefixtures("duckdb_file")
def test_a_catalog_of_format_1_keeps_its_distances_until_they_are_renewed_and_plain_duckdb_agrees(tmp_path):
    catalog = open_catalog(shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "copy"))
    query = "SELECT distance_rule, distance_kpc, radius_pc FROM shells ORDER BY l_deg"

    def in_plain_duckdb():
        with duckdb.connect(str(catalog.path / "catalog.duckdb"), read_only=True) as plain:
            return plain.execute(query).fetchall()

    stored = dict(
        duckdb.sql(f"SELECT name, distance_near_kpc FROM '{catalog.path}/runs/*/candidates.parquet'").fetchall()
    )
    shell = catalog.find("GSH134.72+01.01-042")
    assert (shell["distance_kpc"], shell["distance_rule"]) == (stored[shell["name"]], "stored by 0.1.0")
    assert in_plain_duckdb() == [tuple(row.values()) for row in catalog.rows(query)]
    verdicts = [row["verdict"] for row in catalog.page("sort=l")]
    catalog.set_rotation_curve("reid2019")
    assert_follows(catalog, "reid2019")
    assert [row["verdict"] for row in catalog.page("sort=l")] == verdicts
    assert in_plain_duckdb() == [tuple(row.values()) for row in catalog.rows(query)]
    assert list(check(catalog.folder)) == []
