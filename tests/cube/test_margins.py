"""What is read around limits, and across the seam of a map that goes round the sky."""

import gzip

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal

from hishells_tui.cube.grid import footprint_within
from hishells_tui.cube.options import ReadOptions
from hishells_tui.cube.reader import open_cube
from tests.cube.skies import cards, header, sky, write

ROUND = {"CRVAL1": 180.0, "CRPIX1": 1, "CDELT1": -2.0, "CDELT2": 2.0, "BMAJ": 2.0, "BMIN": 2.0}


def test_a_margin_reaches_as_far_as_asked_or_as_the_cube_goes(tmp_path):
    cube = open_cube(
        write(tmp_path / "a.fits", sky()), ReadOptions(l_deg=(130, 130.1), b_deg=(0.1, 1), v_kms=(-50, -45))
    )
    wider = cube.with_margin(4, 8)
    assert_array_equal(wider.read(), sky()[7:20, 11:, 5:18])
    assert_array_equal(wider.read()[wider.covered], cube.read())
    assert wider.coverage.grid == cube.grid


def test_a_range_between_two_channels_is_not_outside_the_cube(tmp_path):
    assert open_cube(write(tmp_path / "a.fits", sky()), ReadOptions(v_kms=(-50.1, -49.5))).grid.shape[0] == 1


@pytest.mark.parametrize("repeated", [0, 1, 3])
@pytest.mark.parametrize("form", ["plain", "gzip", "rising", "longitude slowest"])
def test_limits_and_margins_run_across_the_seam(tmp_path, repeated, form):
    once = sky((16, 10, 180))
    data, path = once.take(range(180 + repeated), 2, mode="wrap"), tmp_path / "a.fits"
    write(path, data, **ROUND)
    if form == "gzip":
        path.write_bytes(gzip.compress(path.read_bytes()))
    elif form == "rising":
        write(path, data[:, :, ::-1], **ROUND | {"CRPIX1": 180 + repeated, "CDELT1": 2.0})
    elif form == "longitude slowest":
        swapped = {
            key[:-1] + {"1": "3", "3": "1"}.get(key[-1], key[-1]): v for key, v in cards(data.shape, **ROUND).items()
        }
        fits.writeto(path, data.T.copy(), header(swapped), overwrite=True)
    cube = open_cube(path, ReadOptions(l_deg=(170, 190)))
    assert_array_equal(cube.read(), once[:, :, np.arange(-5, 6)])
    assert cube.grid.to_galactic([0, 10], 0)[0] == pytest.approx([190, 170])
    assert cube.grid.to_pixel([190, 170], 0)[0] == pytest.approx([0, 10])
    assert_array_equal(cube.with_margin(7, 0).read(), once[:, :, np.arange(-12, 13)])
    assert_array_equal(open_cube(path).with_margin(7, 0).read(), once[:, :, np.arange(-7, 187 + repeated) % 180])


@pytest.mark.parametrize(("limits", "place"), [((170, 190), 186), ((100, 130), 110), (None, 178)])
def test_a_map_that_is_turned_to_a_place_keeps_its_limits_and_holds_that_place(tmp_path, limits, place):
    data = sky((16, 10, 180))
    cube = open_cube(write(tmp_path / "a.fits", data, **ROUND), ReadOptions(l_deg=limits)).turned_to(place, 0)
    x = round(float(cube.grid.to_pixel(place, 0)[0]))
    assert cube.grid.holds(place, 0) and (limits or 80 < x < 100)
    assert_array_equal(cube.read()[:, :, x], data[:, :, (180 - place) // 2])


def test_bins_that_do_not_fit_the_circle_go_on_round_it(tmp_path):
    l_deg = 180 - 0.5 * np.arange(720)
    data = np.broadcast_to(50 + 10 * np.sin(np.radians(3 * l_deg)), (16, 14, 720)).astype(np.float32)
    path = write(tmp_path / "a.fits", data, **ROUND | {"CDELT1": -0.5, "CDELT2": 0.5, "BMAJ": 3.5, "BMIN": 3.5})
    cube = open_cube(path).with_margin(20, 0)
    assert cube.grid.shape[2] == 720 // 7 + 40
    l_deg = cube.grid.to_galactic(np.arange(cube.grid.shape[2]), 0)[0]
    assert_allclose(cube.read()[0, 0], 50 + 10 * np.sin(np.radians(3 * l_deg)), atol=0.02)


@pytest.mark.parametrize(
    ("own", "limits", "expected"),
    [
        ((130, 140), (135, 150), (135, 140)),
        ((355, 5), (358, 2), (358, 2)),
        ((355, 5), (1, 90), (1, 5)),
        ((0, 360), (-170, 10), (190, 10)),
        ((130, 140), (0, 360), (130, 140)),
        ((130, 140), (-222, 132), (130, 140)),
    ],
)
def test_a_footprint_is_cut_down_to_the_limits(own, limits, expected):
    footprint = {"l_min_deg": own[0], "l_max_deg": own[1], "b_min_deg": -2, "b_max_deg": 2}
    cut = footprint_within(footprint, ReadOptions(l_deg=limits, b_deg=(1, None)))
    assert list(cut.values()) == [*expected, 1, 2]
