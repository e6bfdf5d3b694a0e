"""Catalogs as releases wrote them: format 1 by 0.1.0, format 2 by 0.2.0, and format 3 by 0.3.0.

Never write these folders again. A new format gets a folder of its own.
"""

import shutil
from pathlib import Path

import duckdb
import pytest

from hishells_tui import open_catalog
from hishells_tui.catalog import schema
from hishells_tui.catalog.storage.upkeep import check
from hishells_tui.errors import UserError


@pytest.mark.usefixtures("duckdb_file")
def test_a_catalog_of_format_1_opens_with_its_verdicts(tmp_path):
    catalog = open_catalog(shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "copy"))
    shells = catalog.page("sort=l")
    kept = [(row["name"], row["verdict"], round(row["radius_arcmin"], 1), row["distance_source"]) for row in shells]
    assert kept == [
        ("GSH134.64+00.04-039", "disputed", 7.0, "match"),  # corrected
        ("GSH134.68+00.30-045", "shell", 6.0, "reviewer"),  # its run was removed
        ("GSH134.72+01.01-042", None, 5.8, "kinematic"),
        ("GSH135.15+00.79-064", None, 8.6, "kinematic"),  # its verdict was undone
        ("GSH135.18+00.26-037", None, 4.9, "kinematic"),  # found by daigle2003
        ("GSH135.30+00.20-020", "likely", 9.0, "kinematic"),  # added by a reviewer
    ]
    assert [round(row["expected_false"] or 0, 4) for row in shells] == [0.0037, 0, 0.0037, 0.0037, 0, 0]
    assert [catalog.cutout(row["candidate_id"]).brightness_k.shape[1:] for row in shells] == [(32, 32)] * 6
    runs = catalog.rows("SELECT method, round(sky_fraction::DOUBLE, 2) FROM runs ORDER BY method")
    assert [tuple(run.values()) for run in runs] == [("daigle2003", 0.94), ("multiscale", 0.94)]
    assert all(
        catalog.rows(f"FROM {view.name} LIMIT 1")
        for view in schema.public("VIEW")
        if view.name not in ("run_distances", "probes", "images", "counterparts")
    )
    assert [row["object"] for row in catalog.rows("FROM matches WHERE list = 'stars'")] == ["star 1"]
    assert list(check(catalog.folder)) == []


def test_a_catalog_of_format_2_opens_with_its_verdicts_probes_distances_and_images(tmp_path):
    catalog = open_catalog(shutil.copytree(Path(__file__).with_name("format2"), tmp_path / "copy"))
    shells = catalog.page("sort=l")
    kept = [(row["name"], row["verdict"], round(row["radius_arcmin"], 1), row["distance_source"]) for row in shells]
    assert kept == [
        ("GSH134.75+00.17-044", "shell", 11.6, "match"),
        ("GSH135.23-00.23-067", "disputed", 7.5, "kinematic"),  # corrected
        ("GSH135.30+00.30-050", "shell", 6.0, "kinematic"),  # added by a reviewer
        ("GSH139.99+00.01-054", None, 8.2, "run"),  # its verdict was undone
        ("GSH149.99+00.01-054", "shell", 8.2, "kinematic"),  # its run was removed
    ]
    assert [row["distance_kpc"] for row in shells] == pytest.approx([2.5, 6.58, 4.46, 7720, 6.8], abs=0.006)
    assert pytest.approx([1963, 3719, 7.361e9, 5709], rel=1e-3) == [
        row["missing_mass_thin_msun"] for row in shells if not row["missing_mass_is_limit"]
    ]
    assert [catalog.cutout(row["candidate_id"]).brightness_k.shape[1:] for row in shells] == [(32, 32)] * 5
    runs = catalog.rows("SELECT cube_path FROM runs ORDER BY 1")
    assert [run["cube_path"] for run in runs] == ["/data/survey/far.fits", "/data/survey/field.fits"]  # one was moved
    probes = catalog.rows("SELECT object, round(p_value::DOUBLE, 4) FROM probes ORDER BY object")
    assert [tuple(probe.values()) for probe in probes] == [("star 1", 0.0117), ("star 2", 0.7524), ("star 3", None)]
    assert catalog.rows("SELECT round(wall) AS k FROM counterparts WHERE candidate_id = '19eb841a-1'") == [{"k": 59}]
    assert all(catalog.rows(f"FROM {view.name} LIMIT 1") for view in schema.public("VIEW"))
    assert not [finding for finding in check(catalog.folder) if finding.is_fault]


def test_a_catalog_of_format_3_opens_with_its_fits_probes_and_assumptions(tmp_path):
    catalog = open_catalog(shutil.copytree(Path(__file__).with_name("format3"), tmp_path / "copy"))
    shells = catalog.page("sort=l")
    assert [(row["name"], row["verdict"], row["origin"], round(row["radius_arcmin"], 1)) for row in shells] == [
        ("GSH134.75+00.25-048", "shell", "search", 7.1),
        ("GSH135.19-00.19-054", None, "search", 9.3),
        ("GSH135.30+00.30-050", "shell", "hand", 6.0),
    ]
    assert shells[2]["p_value"] == pytest.approx(0.156, abs=0.001)
    assert {(row["distance_error_is_assumed"], row["adopted_spin_temperature_k"]) for row in shells} == {(True, 150)}
    assert [row["missing_mass_msun"] for row in shells] == pytest.approx([429.6, 1008, 705.3], rel=1e-3)
    assert [probe["result"] for probe in catalog.rows("FROM probes ORDER BY object")] == ["detected", "none"]
    assert len(catalog.rows("FROM injections")) == 2
    assert not [finding for finding in check(catalog.folder) if finding.is_fault]


@pytest.mark.parametrize("format", [1, 2])
@pytest.mark.usefixtures("duckdb_file")
def test_an_earlier_format_becomes_format_3_at_a_write_and_loses_nothing(tmp_path, format):
    catalog = open_catalog(shutil.copytree(Path(__file__).with_name(f"format{format}"), tmp_path / "copy"))
    stored = {path: path.read_bytes() for name in ("runs", "reviews") for path in (catalog.path / name).rglob("*.*")}
    before = catalog.page("sort=l")
    assert catalog.folder.format() == format
    catalog.set_spin_temperature(150)
    catalog.set_spin_temperature(None)
    assert catalog.folder.format() == 3
    assert catalog.page("sort=l") == before
    assert len(stored) > 20 and all(path.read_bytes() == content for path, content in stored.items())
    with duckdb.connect(catalog.path / "catalog.duckdb", read_only=True) as plain:
        masses = plain.execute("SELECT swept_mass_msun FROM shells ORDER BY l_deg").fetchall()
    assert [mass for (mass,) in masses] == [shell["swept_mass_msun"] for shell in before]


@pytest.mark.parametrize("format", [1, 2, 3])
def test_a_catalog_of_any_format_merges_whole_into_a_new_one(catalog, tmp_path, format):
    old = open_catalog(shutil.copytree(Path(__file__).with_name(f"format{format}"), tmp_path / "copy"))
    catalog.merge(old.path)
    shells = "SELECT candidate_id, verdict, radius_arcmin, distance_source, expected_false FROM shells ORDER BY ALL"
    assert catalog.rows(shells) == old.rows(shells)
    assert all(catalog.cutout(shell["candidate_id"]) for shell in old.rows(shells))


def test_a_probe_that_has_lost_a_file_is_named_by_check_and_by_a_merge(catalog, tmp_path):
    old = open_catalog(shutil.copytree(Path(__file__).with_name("format3"), tmp_path / "copy"))
    lost = next(old.path.glob("probes/probe*/cutouts.parquet"))
    lost.unlink()
    assert [f"{lost} is missing" in finding.text for finding in check(old.folder) if finding.is_fault] == [True]
    with pytest.raises(UserError, match="Nothing was merged"):
        catalog.merge(old.path)


def test_a_verdict_on_a_probe_is_undone_by_its_row_of_a_table(tmp_path):
    catalog = open_catalog(shutil.copytree(Path(__file__).with_name("format3"), tmp_path / "copy"))
    reviewer = catalog.reviewer("reviewer-c")
    reviewer.judge_probe(catalog.table("FROM probes WHERE is_detected")[0], "likely")
    [probe] = catalog.table("FROM probes WHERE is_detected")
    assert probe["shell_id"] != probe["candidate_id"]  # the verdict went to the shell that a run had found
    assert reviewer.undo(probe)["verdict"] == "likely"
