"""Wild voxels, blocks of one value and bad channels are blanked, and the sky is not."""

import json
from dataclasses import asdict

import astropy.units as u
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from hishells_tui.cube.options import ReadOptions, reading_of
from hishells_tui.cube.reader import open_cube
from hishells_tui.errors import UserError
from tests.cube.skies import CHANNEL_KMS, binned, cards, clouds, noise, sky, write

FINE = {"CDELT1": -0.005, "CDELT2": 0.005, "CDELT3": CHANNEL_KMS / 2}  # binned 2 x 4 x 4
SHAPE = (26, 64, 64)


def read(data, options=None, **changes):
    cube = open_cube(data, options or ReadOptions(), cards(data.shape, **changes))
    return cube.read(), " ".join(cube.assumptions)


def line():
    """Clouds in a line that fades into noise of 1 K at both ends of the band."""
    maps = ndimage.gaussian_filter1d(np.array([clouds(64, seed) for seed in range(26)]), 1.5, 0) ** 3
    return (40 * maps * np.exp(-(((np.arange(26) - 12) / 5) ** 2))[:, None, None] + noise(SHAPE)).astype(np.float32)


@pytest.mark.parametrize("kelvin", [1e9, -1e9, 3e3, -1e4, np.inf, -np.inf, 1e30])
@pytest.mark.parametrize("where", [np.s_[5, 6, 7], np.s_[5:8, 0, 63], np.s_[9:11, 30:33, 20:24], np.s_[4, 20, :]])
def test_wild_voxels_are_blanked_and_counted(kelvin, where):
    data, expected = sky(SHAPE), sky(SHAPE)
    data[where], expected[where] = kelvin, np.nan
    voxels, notes = read(data)
    assert_array_equal(voxels, expected)
    assert f"{np.isnan(expected).sum()} wild voxel" in notes


def test_a_burst_of_both_signs_is_blanked():
    data = sky(SHAPE)
    data[7, 10:14, 10:14] = 2e4 * (1 + noise((4, 4)) ** 2) * np.sign(noise((4, 4), 1))
    assert_array_equal(np.isnan(read(data)[0]), np.abs(data) > 1e3)


@pytest.mark.parametrize("unit", ["K", "mK", "Jy/beam"])
def test_a_wild_voxel_is_left_out_before_binning_can_hide_it(unit):
    per_kelvin = {"K": 1, "mK": 1000, "Jy/beam": 72**2 / 605_700}[unit]
    data = sky(SHAPE)
    data[5, 6, 7] = 5000
    voxels, notes = read(data * per_kelvin, BUNIT=unit, **FINE)
    assert_allclose(voxels, binned(sky(SHAPE), 2, 4, 4), atol=0.3)
    assert "1 wild voxel is blanked" in notes


def test_a_wild_integer_is_blanked_whatever_its_scale_and_threads(tmp_path):
    stored = np.round((sky(SHAPE) - 20_000) / 0.01).astype("i4")
    stored[3, 4, 5], stored[12, 0, 0] = 2**31 - 1, -(2**31)
    cube = open_cube(write(tmp_path / "a.fits", stored, BSCALE=0.01, BZERO=20_000, BLANK=-(2**31)))
    assert np.argwhere(np.isnan(cube.read(threads=2))).tolist() == [[3, 4, 5], [12, 0, 0]]
    assert "1 wild voxel is" in cube.assumptions[-1]


@pytest.mark.parametrize(("peak_k", "beam_px"), [(-313, 0.1), (900, 0.1), (5e3, 1.0), (-3e4, 2.0), (8e4, 3.5)])
@pytest.mark.parametrize("channels", [np.s_[7], np.s_[5:15]])
def test_absorbed_sources_and_masers_are_kept(peak_k, beam_px, channels):
    y, x = np.ogrid[:64, :64]
    data = sky(SHAPE)
    data[channels] += peak_k * 0.5 ** (4 * ((y - 30) ** 2 + (x - 21) ** 2) / beam_px**2)
    assert_array_equal(read(data)[0], data)


def test_the_noise_and_quasars_of_a_fine_beam_are_kept():
    data = 600 * noise(SHAPE)  # 1 mJy in a beam of 1"
    data[10:14, 20, 20] = -2e4
    arcsec = 1 / 3600
    assert_array_equal(read(data, CDELT1=-arcsec, CDELT2=arcsec, BMAJ=arcsec, BMIN=arcsec)[0], data)


def disc(radius):
    y, x = np.ogrid[:64, :64]
    return np.hypot(y - 30, x - 25) < radius


@pytest.mark.parametrize("value", [0, 25.0, -1])
@pytest.mark.parametrize(
    "where",
    [np.s_[8:16, 20:34, 10:30], np.s_[1:, 5:9, 5:9], np.s_[12, 40:, 50:], np.s_[2:20, disc(9)], np.s_[9:14, ~disc(20)]],
)
def test_a_block_of_one_value_is_blanked(value, where):
    data, expected = line(), line()
    data[where], expected[where] = value, np.nan
    voxels, notes = read(data)
    assert_array_equal(voxels, expected)
    assert "block of one value" in notes


@pytest.mark.parametrize("changes", [FINE, {"CDELT3": 4.2}, {"CDELT3": 1.1, "CDELT1": -0.013, "BUNIT": "mK"}])
@pytest.mark.parametrize("value", [0, 7.3])
def test_nothing_that_a_block_touches_is_left_on_a_resampled_grid(changes, value):
    data = sky(SHAPE)
    clean, _ = read(data, **changes)
    data[7:17, 13:43, 18:47] = value
    voxels, _ = read(data, **changes)
    kept = np.isfinite(voxels)
    assert_array_equal(voxels[kept], clean[kept])
    assert kept.mean() > 0.8


def test_a_block_in_rounded_data_is_blanked():
    data = np.round(line())
    data[9:15, 20:34, 10:30] = 0
    blank = np.isnan(read(data)[0])
    assert blank[9:15, 20:34, 10:30].sum() == blank.sum() == 6 * 14 * 20


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: np.round(data / 8) * 8,
        lambda data: data.clip(0),
        lambda data: data.clip(None, 30),
        lambda data: data * (data > 3),
        lambda data: data * (data > 25),
        lambda data: data * ndimage.binary_dilation(ndimage.gaussian_filter(data, 1.5) > 20, iterations=2),
        lambda data: data[:, ::8, ::8].repeat(8, 1).repeat(8, 2),
    ],
    ids=["rounded", "clipped", "saturated", "masked", "masked high", "smooth mask", "enlarged"],
)
def test_rounded_clipped_and_masked_data_hold_no_block(spoil):
    assert "block" not in read(spoil(line()))[1]


def test_the_observed_cubes_lose_nothing(observed):
    for path in (observed / "cubes").iterdir():
        cube = open_cube(path, ReadOptions(30, "barycentric") if "wein" in path.name else ReadOptions())
        cube.read()
        assert not [note for note in cube.assumptions if "wild" in note or "block" in note]


def test_bad_channels_are_blanked_within_the_band_and_cut_off_its_ends():
    data = sky()  # channels 0 to 23 are at -69.0 to -31.0 km/s
    data[0] = 1e9
    expected = data[2:].copy()
    expected[8:10] = np.nan
    voxels, notes = read(data, ReadOptions(blank_v_kms=[(-53, -50), (None, -67)]))
    assert_array_equal(voxels, expected)
    assert "-53.00 to -50.00 km/s are left out" in notes
    assert "wild" not in notes


def test_bad_channels_are_one_range_or_several_in_any_form():
    one, two = ReadOptions(blank_v_kms=(-5, 5)), ReadOptions(blank_v_kms=("20:30", [-5000, 5000] * u.m / u.s))
    assert (one.blank_v_kms, two.blank_v_kms) == (((-5, 5),), ((-5, 5), (20, 30)))
    assert reading_of({"reading": json.dumps(asdict(two))}) == two
    assert ReadOptions(blank_v_kms=()) == ReadOptions()
    for wrong in (5, (5, -5), [(1, 2, 3)]):
        with pytest.raises(UserError, match="blank_v_kms"):
            ReadOptions(blank_v_kms=wrong)
    with pytest.raises(UserError, match="--blank-v leaves none"):
        read(sky(), ReadOptions(blank_v_kms=(-100, 0)))
