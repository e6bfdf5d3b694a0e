import numpy as np
import pytest

from hishells_tui.cube.reader import open_cube
from tests.cube.skies import CHANNEL_KMS, clouds, noise, write

SIZE, COUNT = 64, 120
Y, X = np.indices((SIZE, SIZE))


def line(centre, sigma):
    return np.exp(-0.5 * ((np.arange(COUNT) - centre) / sigma) ** 2)[:, None, None]


def galaxy():
    """In channels of 0.82 km/s: two arms of 60 K, and 2 K of noise."""
    return 2 * noise((COUNT, SIZE, SIZE)) + 60 * (clouds(SIZE, 1) * line(50, 8) + clouds(SIZE, 2) * line(80, 5))


def opened(tmp_path, data, **changes):
    return open_cube(write(tmp_path / "a.fits", data.astype(np.float32), **{"CDELT3": CHANNEL_KMS / 2} | changes))


def blank_channels(voxels):
    return np.flatnonzero(np.isnan(voxels).all((1, 2))).tolist()


JUNK = {
    "noise": lambda n: 60 * noise((n, SIZE, SIZE), 5),
    "noise above zero": lambda n: np.random.default_rng(5).uniform(0, 300, (n, SIZE, SIZE)),
    "stripes": lambda n: 80 * np.sin(1.1 * X + 0.3 * Y) + noise((n, SIZE, SIZE), 5),
    "one bad field": lambda n: 200 * noise((n, SIZE, SIZE), 5) * (X < 20),
    "zeros": lambda n: 0,
    "constant": lambda n: 77,
    "blank": lambda n: np.nan,
}


@pytest.mark.parametrize("junk", JUNK)
def test_junk_at_the_ends_and_in_the_middle_of_the_band_is_blanked_and_spoils_nothing(tmp_path, junk):
    data = galaxy()
    for channels in (np.s_[:18], np.s_[104:106], np.s_[118:]):
        data[channels] = JUNK[junk](len(data[channels]))
    cube = opened(tmp_path, data)
    voxels = cube.read()
    assert blank_channels(voxels) == [*range(9), 52, 59]
    np.testing.assert_allclose(voxels[9:52], (data[18:104:2] + data[19:104:2]) / 2, atol=1e-4)
    assert "The channels at -98.64 to -85.45 km/s, -12.90 km/s, -1.36 km/s" in cube.assumptions[-1]


def test_broad_patches_that_end_in_a_cliff_at_the_edge_of_the_band_are_artefacts(tmp_path):
    data = galaxy()
    data[:18] += 150 * clouds(SIZE, 7)
    assert blank_channels(opened(tmp_path, data).read()) == list(range(9))


@pytest.mark.parametrize("junk", [100 * noise((SIZE, SIZE), 5), 200 * np.sin(Y / 4), np.nan])
def test_one_bad_channel_within_bright_emission_takes_only_its_own_bin(tmp_path, junk):
    data = galaxy()
    data[51] += junk
    assert blank_channels(opened(tmp_path, data).read()) == [25]


def test_no_interpolated_channel_keeps_a_share_of_an_artefact(tmp_path):
    data = galaxy()
    data[15] += 500 * noise((SIZE, SIZE), 5)
    voxels = opened(tmp_path, data, CDELT3=4.2).read()
    assert np.nanmax(np.abs(voxels[:60])) < 12
    assert len(blank_channels(voxels)) < 11


@pytest.mark.parametrize("channel_kms", [CHANNEL_KMS / 2, CHANNEL_KMS, 5.5])
@pytest.mark.parametrize(
    "real",
    [
        120 * clouds(SIZE, 3) * line(20, 0.3),
        120 * clouds(SIZE, 3) * line(2, 3),
        100 * line(20, 1) * (1 + 0.1 * noise((COUNT, SIZE, SIZE), 5)),
        100 * (clouds(SIZE, 3) - 1) * line(20, 1.5),
        -300 * line(20, 0.5) * np.exp(-((X - 30) ** 2 + (Y - 30) ** 2) / 200),
        -300 * line(50, 1) * (noise((SIZE, SIZE), 4) > 2),
    ],
    ids=["cold cloud", "at the band's edge", "noise of a hot sky", "interferometer", "remnant", "point sources"],
)
def test_narrow_emission_and_absorption_are_never_blanked(tmp_path, real, channel_kms):
    assert np.isfinite(opened(tmp_path, galaxy() + real, CDELT3=channel_kms).read()).all()


def test_channels_named_in_history_are_left_out_even_if_they_look_well(tmp_path):
    history = "Channels 1-18, 61 and 120 are contaminated by mosaicing artifacts"
    cube = opened(tmp_path, galaxy(), HISTORY=history)
    assert cube.grid.shape[0] == 50
    assert blank_channels(cube.read()) == [21]


def test_history_written_of_a_larger_cube_rules_nothing_out(tmp_path):
    assert opened(tmp_path, galaxy(), HISTORY="Channels 1-18 and 272 are contaminated").grid.shape[0] == 60


@pytest.mark.parametrize("has_artefact", [False, True])
def test_a_border_of_zeros_is_blank_and_dilutes_no_pixel(tmp_path, has_artefact):
    data = np.where(np.hypot(X - 32, Y - 32) < 27, 50 + np.round(noise((COUNT, SIZE, SIZE))), 0)
    data[4] += has_artefact * 300 * noise((SIZE, SIZE), 5)
    voxels = opened(tmp_path, data, BMAJ=0.04, BMIN=0.04).read()
    assert np.nanmin(voxels) > 47
    assert np.isfinite(voxels[10, 8:24, 8:24]).all()


def test_zeros_in_rounded_noise_and_in_a_models_cavity_are_data(tmp_path):
    assert np.isfinite(opened(tmp_path, np.round(noise((COUNT, SIZE, SIZE)))).read()).all()
    model = np.full((COUNT, SIZE, SIZE), 50.0)
    model[50:70, 10:50, 10:50] = 0
    assert np.isfinite(opened(tmp_path, model).read()).all()


@pytest.mark.parametrize("channels", [range(18), range(100, 110), range(105, 120)], ids=str)
@pytest.mark.parametrize("pattern", [np.cos(np.hypot(X - 30, Y - 30) / 2.5), clouds(SIZE, 7)], ids=["rings", "patches"])
def test_a_pattern_that_starts_and_ends_abruptly_is_blanked_in_a_band_full_of_gas(tmp_path, channels, pattern):
    data = galaxy() + 15 * clouds(SIZE, 8) + 60 * clouds(SIZE, 9) * line(34, 5)
    data[channels] += 100 * pattern
    assert blank_channels(opened(tmp_path, data).read()) == sorted({channel // 2 for channel in channels})
