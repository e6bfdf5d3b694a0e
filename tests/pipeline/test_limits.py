"""Results depend on the sky alone: not on limits, on where a map is cut open, or on what is no data."""

import json

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

from hishells_tui import find_shells, open_catalog, open_cube
from hishells_tui.assess.sample import searched_volume
from hishells_tui.catalog.query.filter import ShellFilter
from hishells_tui.cube.grid import Grid
from hishells_tui.cube.options import ReadOptions
from hishells_tui.errors import UserError
from hishells_tui.export.cubes import gas_of_each, write_cutout
from hishells_tui.measure.cutout import cut_out
from hishells_tui.pipeline.recipe import Recipe
from tests.cube import skies
from tests.detect import fields

PLACE = ("l_deg", "b_deg", "v_lsr_kms", "radius_arcmin", "v_exp_kms")


def confident(table):
    return sorted(tuple(float(row[name]) for name in PLACE) for row in table if row["score"] > 0.5)


def rows(query):
    return open_catalog().rows(query)


@pytest.mark.parametrize("method", ["multiscale", "daigle2003"])
def test_two_parts_give_the_shells_of_the_whole_once_each(cube, method):
    whole = find_shells(cube, method=method)
    for name, cut in (("l_deg", 134.7), ("v_kms", -44)):  # through the largest shell
        first, second = (find_shells(cube, method=method, **{name: ends}) for ends in ((None, cut), (cut, None)))
        assert len(first) and len(second)
        assert confident([*first, *second]) == confident(whole) != []


def test_a_cube_that_was_opened_with_limits_is_searched_with_its_margin(small_cube):
    opened = open_cube(small_cube, v_kms=(-58, -50))
    assert confident(find_shells(opened)) == confident(find_shells(small_cube, v_kms=(-58, -50))) != []


def test_a_part_of_a_long_map_gives_nearly_the_values_of_the_whole():
    sky = fields.field(shells=[(24, 24, 200, 10, 6), (24, 24, 240, 8, 6)], shape=(48, 48, 420))
    header = fields.grid_of(sky).header()
    part, whole = (find_shells(sky, header, max_radius_px=20, l_deg=limits) for limits in ((135.1, 135.3), None))
    [shell] = confident(part)
    [same] = [other for other in confident(whole) if 135.1 < other[0] < 135.3]
    assert (np.abs(np.subtract(shell, same)) < (0.01, 0.01, 1, 1, 1.5)).all()


@pytest.mark.parametrize("method", ["multiscale", "daigle2003"])
def test_a_small_cone_of_a_huge_cube_reads_a_small_part(tmp_path, method):
    shape = (3000, 4000, 4000)
    sizes = {"SIMPLE": True, "BITPIX": 8, "NAXIS": 3, "NAXIS1": 4000, "NAXIS2": 4000, "NAXIS3": 3000}
    path = skies.write_hollow(
        tmp_path / "huge.fits",
        skies.header(sizes | skies.cards(shape, CDELT1=-0.002, CDELT2=0.002, BMAJ=0.002, BMIN=0.002)),
    )
    cube = Recipe.of(method).with_margin(open_cube(path, l_deg=(130, 130.1), b_deg=(0, 0.1), v_kms=(-60, -40)))
    assert np.prod(cube.grid.shape) < 0.01 * np.prod(shape)


@pytest.mark.parametrize("method", ["multiscale", "daigle2003"])
def test_a_run_keeps_its_candidates_whole_and_all_else_within_the_limits(hishells, cube, method):
    hishells(f"run cube.fits --method {method} --l 134.55:134.7 --b 0.2: --v -46:-36")
    [run] = rows("FROM runs")
    assert [
        run[name] for name in ("l_min_deg", "l_max_deg", "b_min_deg", "b_max_deg", "v_min_kms", "v_max_kms")
    ] == pytest.approx([134.55, 134.7, 0.2, 0.95, -46, -36])
    assert Grid.from_header(run["grid_header"]).shape == open_cube(cube, **json.loads(run["reading"])).grid.shape
    outside = "NOT (l_deg BETWEEN 134.549 AND 134.701 AND b_deg > 0.199 AND v_lsr_kms BETWEEN -46 AND -36)"
    assert not rows(f"FROM candidates WHERE {outside}")
    assert not rows(f"FROM blobs WHERE {outside} AND candidate_id IS NULL")
    assert not rows(f"FROM pixel_scores WHERE {outside} AND blob_id IS NULL")
    assert not rows("FROM blobs WHERE (candidate_id IS NULL) = (rejected_by IS NULL)")
    sizes = "SELECT blob_id, count(*) AS pixels FROM pixel_scores WHERE blob_id IS NOT NULL GROUP BY 1 ORDER BY 1"
    assert rows(sizes) == rows("SELECT blob_id, pixels FROM blobs ORDER BY 1")

    hishells(f"export --scores scores.fits --run {run['run_id']}")
    assert np.count_nonzero(fits.getdata("scores.fits")) == len(rows(f"FROM pixel_scores WHERE NOT {outside}"))

    hishells(f"run cube.fits --method {method}")
    shells = "SELECT run_id, name, sum(pixels) AS pixels "
    shells += "FROM candidates JOIN blobs USING (run_id, candidate_id) GROUP BY ALL"
    own = {(row["name"], row["pixels"]) for row in rows(shells) if row["run_id"] == run["run_id"]}
    assert own
    assert own <= {(row["name"], row["pixels"]) for row in rows(shells) if row["run_id"] != run["run_id"]}


def test_injections_unmatched_objects_and_the_volume_follow_the_limits_on_a_turned_map(hishells, tmp_path):
    fields.write(tmp_path / "cube.fits", fields.gas((48, 64, 64)), CROTA2=30.0)
    hishells("run cube.fits --b 0: --v -60:-40")
    hishells("assess --injections 4")
    injected = rows("FROM injections")
    assert len(injected) >= 3
    assert all(row["b_deg"] >= 0 and -60 <= row["v_lsr_kms"] <= -40 for row in injected)

    (tmp_path / "stars.csv").write_text("name,l,b\nnorth,135.2,0.05\nsouth,135.2,-0.05\nsouth too,134.8,-0.05\n")
    hishells("lists add stars.csv --kind wr")
    unmatched = json.loads(hishells("xmatch --unmatched --list stars --score 0.9 --format json").stdout)
    assert [row["name"] for row in unmatched] == ["north"]

    hishells("run cube.fits --b :0 --v -60:-40")
    hishells("run cube.fits --v -60:-40")
    north, south, whole = rows("FROM runs ORDER BY finished_at")
    volumes = [
        searched_volume(runs, ShellFilter(), (1, 8), "reid2019").total for runs in ([north], [north, south], [whole])
    ]
    assert volumes == pytest.approx(volumes[2] * np.array([0.5, 1, 1]), rel=0.03)
    assert volumes[2] > 0


def test_a_run_that_searched_no_margin_is_not_assessed_as_if_it_had(hishells, small_cube):
    hishells("run cube.fits --method daigle2003 --v -56:-10")
    [run] = rows("FROM runs")
    assert Recipe.of_run(run).reading == ReadOptions(v_kms=(-56, -10))
    assert Recipe.of_run(run | {"reading": '{"v_kms": null}'}).reading == ReadOptions()
    with pytest.raises(UserError, match="no margin"):
        Recipe.of_run(run | {"reading": '{"v_kms": [-56, -10]}'})


def round_the_sky(path, repeated):
    """Pixels of 1.5°, with a shell of 9° on the seam at l = 180, and one at l = 0."""
    sky = fields.field(shells=[(20, 16, 60, 6, 6), (20, 16, 180, 6, 6)], shape=(40, 33, 240))
    sky = sky.take(range(60, 300 + repeated), 2, mode="wrap")
    steps = {"CDELT1": -1.5, "CDELT2": 1.5, "BMAJ": 1.5, "BMIN": 1.5}
    return skies.write(path, sky, CRVAL1=180.0, CRPIX1=1, **steps)


@pytest.mark.parametrize("repeated", [0, 1])
@pytest.mark.parametrize(("limits", "expected"), [(None, [0, 180]), ((168, 192), [180]), ((-175, 175), [0])])
def test_a_shell_on_the_seam_is_found_whole_and_once(tmp_path, repeated, limits, expected):
    shells = find_shells(round_the_sky(tmp_path / "sky.fits", repeated), l_deg=limits)
    shells = shells[shells["score"] > 0.9]
    assert sorted((np.array(shells["l_deg"]) + 90) % 360 - 90) == pytest.approx(expected, abs=1.5)
    assert np.array(shells["radius_arcmin"]) == pytest.approx(540, rel=0.15)
    assert not shells["is_cut"].any()


def test_pictures_of_a_shell_on_the_seam_show_all_of_it(hishells, tmp_path):
    round_the_sky(tmp_path / "sky.fits", 0)
    hishells("run sky.fits")
    catalog = open_catalog()
    [shell] = catalog.page("l=170:190 score=0.9")
    [(_, cube)] = gas_of_each(catalog.engine, {"seam": shell})
    write_cutout(cube, shell, tmp_path / "cut.fits")
    exported = fits.PrimaryHDU(*fits.getdata(tmp_path / "cut.fits", header=True))
    assert exported.shape[2] == pytest.approx(26, abs=4)
    assert WCS(exported.header).celestial.world_to_pixel_values(180, 0)[0] == pytest.approx(
        exported.shape[2] / 2, abs=2
    )
    for cutout in (
        catalog.cutout(shell),
        catalog.look_at(180, 0, shell["v_lsr_kms"]).cutout,
        cut_out(cube, cube.grid, *(shell[n] for n in PLACE)),
    ):
        middle = cutout.brightness_k[len(cutout.brightness_k) // 2]
        assert np.isfinite(middle[6:26]).all()  # the view of a place is higher than this map
        assert max(middle[14:18, 13:16].mean(), middle[14:18, 16:19].mean()) < 0.6 * np.nanmedian(middle)


def test_wild_voxels_and_a_block_of_zeros_change_no_shell_and_are_reported(hishells, cube, tmp_path):
    sky = fields.field()
    sky[30, 80, 10], sky[31, 5, 50], sky[26:38, 66:84, 16:34] = 1e9, -np.inf, 0
    fields.write(tmp_path / "bad.fits", sky)
    hishells("run bad.fits")
    assert np.array(confident(rows("FROM candidates"))) == pytest.approx(np.array(confident(find_shells(cube))), abs=1)
    for said in (rows("FROM runs")[0]["notes"], hishells("info bad.fits --data").stdout):
        assert "2 wild voxels are blanked" in said
        assert "block of one value" in said


def test_bad_channels_that_are_blanked_reach_no_result(hishells, tmp_path):
    for name, kelvin in (("a", 0), ("b", 300)):
        sky = fields.field(shells=[(32, 24, 24, 8, 6)], shape=(64, 48, 48))
        sky[[0, 1, 54], 14:34, 14:34] += kelvin  # at -107 to -105 and -18 km/s
        fields.write(tmp_path / f"{name}.fits", sky)
    hishells("run a.fits b.fits --jobs 1 --blank-v :-104 --blank-v -19:-17")
    first, second = (confident(rows(f"FROM candidates WHERE run_id = '{run['run_id']}'")) for run in rows("FROM runs"))
    assert first == second != []


@pytest.mark.parametrize("overlap", [0, 2])
@pytest.mark.parametrize(("axis", "border"), [(0, 27), (2, 54)])
def test_two_cubes_that_meet_within_a_shell_list_it_once_and_its_neighbour_too(
    hishells, tmp_path, axis, border, overlap
):
    sky = fields.field(shells=[(24, 22, 48, 14, 8), (26, 54, 52, 11, 7)], shape=(56, 76, 104))
    for name, cut in (("a", slice(0, border + overlap)), ("b", slice(border - overlap, None))):
        box = tuple(cut if side == axis else slice(None) for side in range(3))
        fields.write(tmp_path / f"{name}.fits", sky[box], fields.grid_of(sky).part(*box))
    hishells("run a.fits b.fits --jobs 1")
    b_deg = [row["b_deg"] for row in rows("FROM shells WHERE score > 0.5 ORDER BY b_deg")]
    assert b_deg == pytest.approx([-0.31, 0.33], abs=0.08)
