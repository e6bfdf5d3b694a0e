import json
import os

import duckdb
import numpy as np
import pytest

from hishells_tui import Catalog, open_catalog
from hishells_tui.cube.grid import Grid
from hishells_tui.cube.reader import Cube
from hishells_tui.pipeline import regions, workers
from hishells_tui.pipeline.recipe import Recipe
from hishells_tui.pipeline.run import run_survey
from hishells_tui.pipeline.workers import Allowance
from tests.detect import fields

VIEWS = ("runs", "stages", "pixel_scores", "blobs", "candidates", "shells")


def count(view):
    return open_catalog().rows(f"SELECT count(*) AS n FROM {view}")[0]["n"]


@pytest.mark.parametrize("method", ["multiscale", "daigle2003"])
@pytest.mark.usefixtures("duckdb_file")
def test_a_run_fills_every_view_of_a_catalog_that_plain_duckdb_opens(hishells, cube, method):
    hishells(f"run cube.fits --method {method}")
    with duckdb.connect("hishells-catalog/catalog.duckdb", read_only=True) as plain:
        assert all(plain.sql(f"FROM {view} LIMIT 1").fetchall() for view in VIEWS)
        largest = "SELECT l_deg, b_deg, v_lsr_kms FROM candidates WHERE score > 0.3 ORDER BY radius_arcmin DESC"
        # 18.5 pixels of 1.2' to the west of the centre, 14.5 north, and 8.5 channels of 1.649 km/s above.
        assert plain.sql(largest).fetchall()[0] == (
            pytest.approx(134.63, abs=0.03),
            pytest.approx(0.29, abs=0.03),
            pytest.approx(-41, abs=2),
        )
        assert not plain.sql("FROM blobs WHERE (candidate_id IS NULL) = (rejected_by IS NULL)").fetchall()
        sizes = "SELECT blob_id, count(*) FROM pixel_scores WHERE blob_id IS NOT NULL GROUP BY 1 ORDER BY 1"
        assert plain.sql(sizes).fetchall() == plain.sql("SELECT blob_id, pixels FROM blobs ORDER BY 1").fetchall()


@pytest.mark.parametrize("unit", ["K", "Jy/beam"])
def test_an_elliptical_shell_has_its_shape_and_missing_brightness(hishells, tmp_path, unit):
    sky = fields.gas(roughness=0.1)
    removed = fields.add_shell(sky, 32, 48, 48, 14, 7, axis_ratio=0.7, angle_deg=30) * 1.2**2 * 1.649
    jansky_per_kelvin = 72**2 / 605_700  # for a beam of 72" at 21 cm
    fields.write(tmp_path / "cube.fits", sky * np.float32(1 if unit == "K" else jansky_per_kelvin), BUNIT=unit)
    hishells("run cube.fits")
    [shell] = open_catalog().page(limit=1)
    assert shell["missing_k_kms_arcmin2"] == pytest.approx(removed, rel=0.3)
    assert shell["axis_ratio"] == pytest.approx(0.7, abs=0.06)
    assert shell["angle_deg"] == pytest.approx(120, abs=6)  # +x is west, so 30° north of it is 120° east of north
    assert shell["caps"] == "both"
    assert not shell["v_exp_is_limit"]


def test_a_finished_run_is_skipped_and_a_changed_setting_is_not(hishells, small_cube):
    lines = ("run cube.fits", "run ./cube.fits", "run cube.fits --set min_score=0.5")
    assert [json.loads(hishells(f"{line} --format json").stdout)[0]["status"] for line in lines] == [
        "done",
        "skipped",
        "done",
    ]
    assert count("runs") == 2
    assert open_catalog().count("score=0.5")[0] == 1


def test_a_shell_in_two_overlapping_cubes_is_one_row(hishells, tmp_path):
    sky = fields.field(shells=[(20, 28, 48, 10, 6)], shape=(40, 56, 96))
    for name, columns in (("a", slice(0, 72)), ("b", slice(24, 96))):
        fields.write(
            tmp_path / f"{name}.fits", sky[:, :, columns], fields.grid_of(sky).part(slice(None), slice(None), columns)
        )
    hishells("run a.fits b.fits --jobs 1")
    assert (count("candidates WHERE score > 0.5"), count("shells WHERE score > 0.5")) == (2, 1)


def test_a_bad_cube_stops_no_other_and_is_named(hishells, small_cube, tmp_path):
    (tmp_path / "empty.fits").touch()
    said = hishells("run empty.fits cube.fits gone.fits", status=1).stderr
    assert "2 of 3 cubes failed" in said
    assert "empty.fits:" in said.partition("Error")[2]
    assert count("runs") == 1


@pytest.mark.parametrize("method", ["multiscale", "daigle2003"])
def test_a_cube_too_small_for_a_shell_completes_and_says_why(hishells, tmp_path, method):
    fields.write(tmp_path / "small.fits", fields.gas((64, 4, 4)))
    assert "too small to hold a shell" in hishells(f"run small.fits --method {method}").stderr
    assert (count("runs"), count("candidates")) == (1, 0)


def test_limits_in_velocity_leave_the_other_shells_out(hishells, cube):
    hishells("run cube.fits --v -56:-10")
    assert [round(shell["v_lsr_kms"]) for shell in open_catalog().page("score=0.5")] == [-41]


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, MemoryError])
def test_an_interrupted_run_leaves_no_row(hishells, small_cube, monkeypatch, interruption):
    def interrupt(*arguments):
        raise interruption

    monkeypatch.setattr(regions, "cut_out", interrupt)
    hishells("run cube.fits", status=1)
    assert [count(view) for view in VIEWS] == [0] * len(VIEWS)


def test_a_cube_that_changes_while_it_is_read_gives_no_run(hishells, small_cube, monkeypatch):
    read = Cube.read
    monkeypatch.setattr(Cube, "read", lambda *arguments: os.utime(small_cube, (1, 1)) or read(*arguments))
    assert "changed while it was read" in hishells("run cube.fits", status=1).stderr
    assert count("runs") == 0


@pytest.mark.parametrize("method", ["multiscale", "daigle2003"])
def test_a_cube_kept_on_disk_gives_the_same_candidates(tmp_path, cube, method):
    recipe, found = Recipe.of(method), []
    arrays, task = recipe.memory_bytes(Grid.galactic((64, 96, 96), 0, 0, 0))
    tight = Allowance(2, workers.PROGRAM_BYTES + task + arrays // 2)
    assert tight.plan("cube", arrays, task, tmp_path) == (1, tmp_path)
    for name, allowance in (("roomy", Allowance(2)), ("tight", tight)):
        catalog = Catalog(tmp_path / name)
        list(run_survey(catalog.engine, [cube], recipe, allowance))
        found.append(catalog.rows("FROM candidates ORDER BY candidate_id"))
    assert found[0] == found[1] != []


def test_show_at_says_where_a_place_dropped_out(hishells, cube):
    hishells("run cube.fits --method daigle2003")
    [blob] = open_catalog().rows(
        "FROM blobs WHERE rejected_by = 'size' ORDER BY abs(v_lsr_kms + 55) DESC, pixels DESC LIMIT 1"
    )
    assert "dropped at `size`" in hishells("show --at {l_deg},{b_deg},{v_lsr_kms}".format_map(blob)).stdout
    assert "dropped at `threshold`" in hishells("show --at 135,0,-107").stdout
    assert " in GSH134.6" in hishells("show --at 134.63,0.29,-41").stdout
    assert "No searched cube" in hishells("show --at 10,0,-41", status=1).stderr


def test_every_observed_cube_runs_once_it_is_given_what_it_lacks(hishells, observed):
    cubes = list(map(str, (observed / "cubes").iterdir()))
    said = hishells(f"run {' '.join(cubes)} --jobs 1", status=1).stderr.partition("Error")[2]
    assert all(words in said for words in (f"1 of {len(cubes)}", "wsrt_wein069", "--beam", "--frame"))
    hishells(f"run {observed}/cubes/wsrt_wein069.fits --beam 30 --frame barycentric")
    assert count("runs") == len(cubes)


def test_the_demo_finds_its_shells_in_a_catalog_of_its_own(hishells, tmp_path):
    said = hishells("demo").stdout
    assert said.count("nothing") <= 2
    assert "Spectrum" in said
    assert [path.name for path in tmp_path.iterdir()] == ["hishells-demo"]
    assert hishells("demo").stdout == said
    hishells("lists add hishells-demo/stars.csv --kind wr --catalog hishells-demo/catalog")
    matches = hishells("xmatch --score 0.5 --list stars --format json --catalog hishells-demo/catalog").stdout
    assert {row["object"] for row in json.loads(matches)} == {"star 1", "star 2", "star 3", "star 4"}
