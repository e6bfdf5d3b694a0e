"""A map of several regions gives each shell, blob and pixel once, and a search that was stopped goes on."""

import os
import shutil

import numpy as np
import pytest

from hishells_tui import Catalog, find_shells, open_catalog, open_cube
from hishells_tui.cube.grid import Grid
from hishells_tui.pipeline import recipe
from hishells_tui.pipeline.recipe import Recipe
from hishells_tui.pipeline.regions import Region, regions_of, representatives, task_bytes
from hishells_tui.pipeline.workers import MIB
from hishells_tui.shell import ShellTable
from tests.cube import skies
from tests.detect import fields

CANDIDATES = "SELECT * EXCLUDE (run_id) FROM candidates ORDER BY score DESC"


@pytest.fixture(scope="module")
def strip(tmp_path_factory):
    return fields.write(tmp_path_factory.mktemp("strip") / "strip.fits", fields.strip())


@pytest.fixture(scope="module")
def searched(strip):
    catalog = Catalog(strip.parent / "catalog")
    catalog.run(strip, jobs=1)
    return catalog


def hollow(path, shape, **cards):
    sizes = {"SIMPLE": True, "BITPIX": 8, "NAXIS": 3} | {f"NAXIS{3 - axis}": shape[axis] for axis in (2, 1, 0)}
    return skies.write_hollow(path, skies.header(sizes | skies.cards(shape, **cards)))


@pytest.mark.parametrize(
    ("shape", "pixel_deg", "limits", "count", "columns"),
    [
        ((100, 512, 300), 0.002, {}, 1, 300),
        ((100, 513, 1500), 0.002, {}, 6, 1500),
        ((2000, 512, 300), 0.002, {}, 4, 300),
        ((100, 100, 1441), 0.25, {}, 3, 1440),  # round the sky, with its first column again at the end
        ((100, 2000, 2000), 0.002, {"l_deg": (129.9, 130.1), "b_deg": (0, 0.2)}, 1, None),
    ],
)
def test_the_cores_of_the_regions_cover_the_sky_once(tmp_path, shape, pixel_deg, limits, count, columns):
    steps = {"CDELT1": -pixel_deg, "CDELT2": pixel_deg, "BMAJ": pixel_deg, "BMIN": pixel_deg}
    cube = Recipe.of().with_margin(open_cube(hollow(tmp_path / "cube.fits", shape, **steps), **limits))
    regions, times = regions_of(cube, Recipe.of()), np.zeros(cube.grid.shape[1:], int)
    for region in regions:
        times[region.core] += 1
        for box, core, length in zip(region.box, region.core, times.shape, strict=True):
            assert box.start <= max(0, core.start - 100) and box.stop >= min(length, core.stop + 100)
    assert len(regions) == count
    assert times.max() == 1
    assert times.sum() == len(times) * (columns or times.shape[1])


def test_of_two_views_of_a_shell_the_better_stands_for_both():
    def shells(*rows):
        return ShellTable(
            dict(zip(("channel", "y", "x", "radius_px", "v_exp_channels", "score"), np.array(rows).T, strict=True))
        )

    round_the_sky = Grid.galactic((50, 50, 460), 0, 0, 0, pixel_arcmin=60)
    first = shells(
        (20, 20, 49, 10, 5, 0.6), (20, 20, 229, 10, 5, 0.9), (20, 21, 230, 10, 5, 0.3), (40, 20, 229, 10, 5, 0.5)
    )
    second = shells((21, 22, 231, 11, 5, 0.8), (20, 20, 230, 3, 5, 0.4), (20, 20, 410, 10, 5, 0.7))
    assert representatives([first, ShellTable(), second], round_the_sky).tolist() == [6, 1, 2, 3, 1, 5, 6]


def test_shells_on_borders_are_found_whole_and_once(strip, searched):
    cube = Recipe.of().with_margin(open_cube(strip))
    assert [region.core[1].start for region in regions_of(cube, Recipe.of())] == [0, 352, 688]
    rows = searched.rows("FROM candidates WHERE score > 0.5 ORDER BY l_deg DESC")
    x, _ = cube.grid.to_pixel(*np.array([(row["l_deg"], row["b_deg"]) for row in rows]).T)
    assert x == pytest.approx([shell[2] for shell in fields.STRIP_SHELLS], abs=1)
    radii_px = [row["radius_arcmin"] / cube.grid.pixel_arcmin for row in rows]
    assert radii_px == pytest.approx([shell[3] for shell in fields.STRIP_SHELLS], rel=0.2)
    assert not any(row["is_cut"] for row in rows)
    assert all(np.isfinite(searched.cutout(row).brightness_k[6, 12:20]).all() for row in rows)
    assert [searched.cutout(row).l_deg for row in rows] == [row["l_deg"] for row in rows]


def test_the_tables_of_the_regions_make_one_run(searched):
    ids = [row["candidate_id"].partition("-")[2] for row in searched.rows(CANDIDATES)]
    assert ids == [str(rank + 1) for rank in range(len(ids))]
    assert not searched.rows("SELECT l_deg, b_deg, v_lsr_kms FROM pixel_scores GROUP BY ALL HAVING count(*) > 1")
    blobs = searched.rows("SELECT blob_id, pixels FROM blobs ORDER BY 1")
    assert blobs == searched.rows("SELECT blob_id, count(*) AS pixels FROM pixel_scores GROUP BY 1 ORDER BY 1")
    assert searched.rows("SELECT blobs FROM stages WHERE step = 1") == [{"blobs": len(blobs)}]
    assert not searched.rows("FROM blobs ANTI JOIN candidates USING (candidate_id) WHERE rejected_by IS NULL")
    assert not searched.rows(
        "FROM blobs b JOIN candidates c USING (candidate_id) WHERE abs(b.l_deg - c.l_deg) > radius_arcmin / 60"
    )
    assert not any((searched.path / "unfinished").iterdir())


def test_python_finds_the_shells_of_the_run(strip, searched):
    table, rows = find_shells(strip), searched.rows(CANDIDATES)
    for name in ("candidate_id", "l_deg", "score", "wall_k_kms_arcmin2"):
        assert np.ma.array(table[name]).tolist() == [row[name] for row in rows]


def test_the_2003_method_gives_the_same_in_regions_as_on_the_whole_map(strip, tmp_path, monkeypatch):
    def tables(name):
        catalog = Catalog(tmp_path / name)
        catalog.run(strip, "daigle2003", jobs=1)
        queries = (
            "SELECT name, round(score, 3) FROM candidates",
            "SELECT pixels, rejected_by, round(l_deg, 2), v_lsr_kms FROM blobs",
            "SELECT l_deg, b_deg, v_lsr_kms FROM pixel_scores",
            "SELECT stage, pixel_fraction, blobs FROM stages",
        )
        return [catalog.rows(f"{query} ORDER BY ALL") for query in queries]

    in_regions = tables("regions")
    monkeypatch.setattr(recipe, "REGION_SIDE_PX", 2048)
    assert in_regions == tables("whole")
    assert all(in_regions)


def test_a_search_that_was_stopped_repeats_no_finished_region(hishells, strip, searched, monkeypatch):
    search, begun = Region.search, []

    def stop_in_the_third(self, *arguments):
        begun.append(self.core[1].start)
        if len(begun) == 3:
            raise KeyboardInterrupt
        search(self, *arguments)

    monkeypatch.setattr(Region, "search", stop_in_the_third)
    assert "The same command goes on" in hishells(f"run {strip} --jobs 1", status=1).output
    assert not open_catalog().rows("FROM runs")
    assert "unfinished search of" in hishells("check").output

    monkeypatch.setattr("hishells_tui.cube.reader.Cube.read", None)
    assert "had finished 2 of the 3 regions" in hishells(f"run {strip} --jobs 1 --memory 0.35").output
    assert begun == [0, 352, 688, 688]
    assert open_catalog().rows(CANDIDATES) == searched.rows(CANDIDATES)
    assert "unfinished" not in hishells("check").output


def test_a_step_that_was_cut_off_is_done_again_and_those_of_a_changed_cube_are_dropped(hishells, strip, monkeypatch):
    cube, begun = shutil.copy(strip, "strip.fits"), []

    def stop_in_the_third(self, *arguments):
        begun.append(self.name)
        if self.name == "region 3 of 3":
            raise KeyboardInterrupt
        self.folder.joinpath("counts.json").write_text("{}")

    monkeypatch.setattr(Region, "search", stop_in_the_third)
    hishells(f"run {cube} --jobs 1", status=1)
    [kept] = open_catalog().path.glob("unfinished/*")
    whole_bytes = (kept / "cube/voxels.f32").stat().st_size
    for file in ("cube/voxels.f32", "region2/counts.json"):
        os.truncate(kept / file, 1)
    assert "steps that are damaged: cube, region2." in hishells("check").output
    hishells(f"run {cube} --jobs 1", status=1)
    assert [name[7] for name in begun] == [*"12323"] and (kept / "cube/voxels.f32").stat().st_size == whole_bytes

    os.utime(cube, (1, 1))
    assert "has changed or gone" in (said := hishells("check").output) and "goes on" not in said
    hishells(f"run {cube} --jobs 1", status=1)
    assert [name[7] for name in begun[5:]] == [*"123"] and not kept.exists()


def test_the_memory_that_a_search_asks_for_does_not_grow_with_the_map(tmp_path):
    def asked(side):
        steps = {"CDELT1": -0.002, "CDELT2": 0.002, "BMAJ": 0.002, "BMIN": 0.002}
        cube = open_cube(hollow(tmp_path / f"{side}.fits", (200, side, side), **steps))
        return task_bytes(regions_of(cube, Recipe.of()))

    assert asked(1536) == asked(3072) < 1300 * MIB
