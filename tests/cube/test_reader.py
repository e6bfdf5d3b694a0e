import gzip
import itertools
import json
import tracemalloc
from dataclasses import asdict

import astropy.units as u
import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal

from hishells_tui.cube import resample
from hishells_tui.cube.options import ReadOptions, reading_of
from hishells_tui.cube.reader import OutsideLimits, open_cube
from hishells_tui.errors import UserError
from tests.cube.skies import CHANNEL_KMS, HI_HZ, LIGHT_KMS, SHAPE, binned, cards, header, sky, write, write_hollow

FINE = {"CDELT1": -0.005, "CDELT2": 0.005, "CDELT3": CHANNEL_KMS / 2, "BMAJ": None, "BMIN": None}  # as the CGPS


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cube.fits"


def kelvin_per_jansky(major_arcsec, minor_arcsec):
    """From astropy, for each of the channels of `cards`."""
    v_kms = -50 + CHANNEL_KMS * (np.arange(SHAPE[0]) - 11.5)
    area = np.pi / (4 * np.log(2)) * major_arcsec * minor_arcsec * u.arcsec**2
    hertz = HI_HZ * (1 - v_kms / LIGHT_KMS) * u.Hz
    return (u.Jy / area).to_value(u.K, u.brightness_temperature(hertz))[:, None, None]


def test_a_cube_with_no_beam_is_binned_as_in_the_paper(path):
    cube = open_cube(write(path, sky((32, 20, 28)), **FINE))
    assert (cube.grid.pixel_arcmin, cube.grid.channel_kms) == pytest.approx((1.2, 1.64892))
    assert_allclose(cube.read(), binned(sky((32, 20, 28)), 2, 4, 4), rtol=1e-6)
    assert any("no beam" in note for note in cube.assumptions)


def test_coarse_channels_are_interpolated(path):
    cube = open_cube(write(path, sky(), CDELT3=4.2))
    spectrum = np.interp(cube.grid.velocity(range(59)), -50 + 4.2 * (np.arange(24) - 11.5), sky()[:, 3, 5])
    assert_allclose(cube.read()[:, 3, 5], spectrum, rtol=1e-5)


@pytest.mark.parametrize("channel_kms", [0.82446, 1.1, 4.2])
def test_a_sky_has_one_grid_whichever_way_round_it_was_saved(path, channel_kms):
    data, steps = sky((35, 23, 29)), {"CDELT1": -0.007, "CDELT2": 0.01, "CDELT3": channel_kms}
    cube = open_cube(write(path, data, **steps))
    voxels = cube.read()
    other = open_cube(write(path, data[::-1, ::-1, ::-1], **{key: -step for key, step in steps.items()}))
    assert_allclose(other.read(), voxels, rtol=1e-5)
    assert other.grid.footprint() == pytest.approx(cube.grid.footprint())


def test_a_mirrored_sky_gives_the_mirrored_grid(path):
    data, changes = sky((35, 22, 30)), FINE | {"CDELT3": 1.1}
    voxels = open_cube(write(path, data, **changes)).read()
    assert_allclose(open_cube(write(path, np.flip(data), **changes)).read(), np.flip(voxels), rtol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "scale", "zero"), [("u1", 0.1, 28), ("i2", 0.01, 37), ("i4", 1e-3, 2147483), ("i8", 1e-9, 0)]
)
def test_scaled_integers_are_kelvin_and_blanks_are_left_out_of_the_mean(path, dtype, scale, zero):
    data = sky((32, 20, 28)).astype(float)
    stored = np.round((data - zero) / scale).astype(dtype)
    stored[:2, :4, :5] = blank = int(np.iinfo(dtype).min)
    expected = binned(data, 2, 4, 4)
    expected[0, 0, :2] = np.nan, data[:2, :4, 5:8].mean()
    voxels = open_cube(write(path, stored, **FINE, BSCALE=scale, BZERO=zero, BLANK=blank)).read()
    assert_allclose(voxels, expected, atol=max(scale / 2, 1e-4))


@pytest.mark.parametrize("mark", [np.nan, np.inf, -1e300, 1.23456e34, -32768, -9999])
def test_what_programs_write_for_a_blank_float_is_blank(path, mark):
    data = sky().astype(float)
    data[3, 4, 5], data[3, 4, 6] = mark, -313
    voxels = open_cube(write(path, data)).read()
    assert np.argwhere(np.isnan(voxels)).tolist() == [[3, 4, 5]]
    assert voxels[3, 4, 6] == -313


@pytest.mark.parametrize(
    "form", ["gzip", "gzip in two members", "extension", "gzipped extension", "tiles", "row tiles"]
)
def test_packing_changes_nothing(path, form):
    data = np.round(100 * sky()).astype("i2")
    data[5, 6, 7] = -32768
    values = cards(BUNIT="mK", BLANK=-32768)
    if "tiles" in form:
        hdus = [fits.CompImageHDU(data, header(values), tile_shape=(5, 7, 9) if form == "tiles" else None)]
    else:
        hdus = [fits.ImageHDU(data[0]), fits.ImageHDU(data, header(values))]
        hdus[1].header.remove("BUNIT")
    if form.endswith(("extension", "tiles")):
        fits.HDUList([fits.PrimaryHDU(header=header({"BUNIT": "mK"})), *hdus]).writeto(path)
    else:
        write(path, data, **values)
    if "gzip" in form:
        whole = path.read_bytes()
        path.write_bytes(b"".join(map(gzip.compress, [whole[:5000], whole[5000:]] if "two" in form else [whole])))
    expected, cube = np.where(data == -32768, np.nan, data / 1000), open_cube(path)
    assert_allclose(cube.read(threads=2), expected, rtol=1e-6)
    assert_allclose(cube[4:9, 3:12, 6:], expected[4:9, 3:12, 6:], rtol=1e-6)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_threads_strips_disk_and_boxes_give_the_same_in_any_axis_order(path, monkeypatch, order):
    data = sky((40, 24, 36))
    data[9:20, 5:11, 20:] = np.nan
    changes = FINE | {"CDELT1": 0.007, "CDELT2": -0.01, "CDELT3": -1.1}
    expected = open_cube(write(path, data, **changes)).read()
    number = {str(3 - axis): str(3 - place) for place, axis in enumerate(order)}
    values = {key[:-1] + number.get(key[-1], key[-1]): v for key, v in cards(data.shape, **changes).items()}
    fits.writeto(path, data.transpose(order).copy(), header(values), overwrite=True)
    monkeypatch.setattr(resample, "STRIP_VALUES", 300)
    monkeypatch.setattr(resample, "SLAB_CELLS", 100)
    cube, fractions = open_cube(path), []
    assert_allclose(cube.read(3, path.parent, fractions.append)[:], expected, rtol=1e-5)
    assert_allclose(cube[3:15, 2:9, 1:7], expected[3:15, 2:9, 1:7], rtol=1e-5)
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


@pytest.mark.parametrize("is_gzipped", [False, True])
def test_a_cube_is_read_to_disk_in_a_fraction_of_its_size(path, is_gzipped):
    shape = (256, 256, 256)
    sizes = {"SIMPLE": True, "BITPIX": 8, "NAXIS": 3, "NAXIS1": 256, "NAXIS2": 256, "NAXIS3": 256}
    write_hollow(path, header(sizes | cards(shape, BZERO=5)))
    if is_gzipped:
        path.write_bytes(gzip.compress(path.read_bytes(), 1))
    cube = open_cube(path)
    tracemalloc.start()
    voxels = cube.read(scratch=path.parent)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert voxels[200, 100, 50] == 5
    assert peak < 4 * np.prod(shape) / 3


@pytest.mark.parametrize(
    ("unit", "kelvin"),
    [
        *((unit, 1) for unit in ("K (Tb)", "KELVIN", "K(T_B)", "K [Tmb]", "K (Ta*)", "deg K")),
        *((unit, 1e-3) for unit in ("mK", "MK")),
        *((unit, kelvin_per_jansky(72, 72)) for unit in ("JY/BEAM", "Jy beam-1", "beam-1 Jy", "Jy.beam**-1")),
        ("mJy/beam", kelvin_per_jansky(72, 72) / 1000),
        ("W.U.", kelvin_per_jansky(72, 72) / 200),
        ("Jy/pixel", kelvin_per_jansky(72, 72) * np.pi / (4 * np.log(2))),
    ],
)
def test_every_spelling_of_a_unit_gives_kelvin(path, unit, kelvin):
    assert_allclose(open_cube(write(path, sky(), BUNIT=unit)).read(), sky() * kelvin, rtol=1e-5)


@pytest.mark.parametrize(
    "beam",
    [
        {"BMAJ": 80 / 3600, "BMIN": 70 / 3600},
        {"BMAJ": (80.0, "[arcsec]"), "BMIN": 70.0},
        {"BMMAJ": 80.0, "BMMIN": 70.0},
        {"BMAJ": -1.0, "HISTORY": "AIPS   CLEAN BMAJ=  2.2222E-02 BMIN=  1.9444E-02 BPA=   0.00"},
    ],
)
def test_the_beam_is_found_wherever_it_was_written(path, beam):
    cube = open_cube(write(path, sky(), **{"BUNIT": "Jy/beam", "BMAJ": None, "BMIN": None} | beam))
    assert_allclose(cube.read(), sky() * kelvin_per_jansky(80, 70), rtol=1e-4)


@pytest.mark.parametrize("name", ["cube.fits", "cube.fits.gz"])
def test_each_channel_takes_its_own_beam_from_a_table(tmp_path, name):
    major = np.linspace(70, 90, 24)
    expected = sky() * kelvin_per_jansky(major, 70)
    major[7], expected[7] = 1e-38, np.nan  # CASA's mark for a channel with no data
    columns = {"BMAJ": major, "BMIN": np.full(24, 70.0), "CHAN": np.arange(24), "POL": np.zeros(24)}
    table = fits.BinTableHDU.from_columns(
        [fits.Column(k, "E", array=v[::-1]) for k, v in columns.items()], name="BEAMS"
    )
    cube = open_cube(write(tmp_path / name, sky(), table, BUNIT="Jy/beam", BMAJ=None, BMIN=None, CASAMBM=True))
    assert_allclose(cube.read(), expected, rtol=1e-5)


def test_the_frame_and_the_beam_are_asked_for_together_and_taken_from_flags(path):
    write(path, sky(), BUNIT="Jy/beam", BMAJ=-1.0, BMIN=-1.0, SPECSYS=None)
    with pytest.raises(UserError, match=r"--frame.*--beam"):
        open_cube(path)
    options = reading_of({"reading": json.dumps(asdict(ReadOptions((80, 70), "lsr")))})
    assert options == ReadOptions((80, 70), "lsr")
    assert_allclose(open_cube(path, options).read(), sky() * kelvin_per_jansky(80, 70), rtol=1e-5)


def test_limits_give_a_part_of_the_same_grid(path):
    write(path, sky(), CRVAL1=0.0)
    cube = open_cube(path, ReadOptions(l_deg=(359.9, 0.06), b_deg=(0, 90), v_kms=(-60, -39)))
    assert_array_equal(cube.read(), sky()[6:19, 10:, 11:19])
    assert list(cube.grid.footprint().values()) == pytest.approx([359.91, 0.05, 0.01, 0.19, -59.069, -39.282], abs=1e-3)


def test_limits_on_a_tilted_map_blank_what_is_outside_them(path):
    write(path, sky(), CROTA2=30.0)
    cube = open_cube(path, ReadOptions(b_deg=(0, 0.1)))
    b_deg = cube.grid.to_galactic(*np.indices(cube.grid.shape[1:])[::-1])[1]
    assert_array_equal(np.isfinite(cube.read()[0]), (b_deg >= 0) & (b_deg <= 0.1))


@pytest.mark.parametrize("limits", [{"l_deg": (10, 20)}, {"b_deg": (5, 6)}, {"v_kms": (0, 100)}])
def test_a_cube_outside_the_limits_says_where_it_is(path, limits):
    with pytest.raises(OutsideLimits, match=r"cube.fits: .*(129.730 to 130.270|-69.0 to -31.0)"):
        open_cube(write(path, sky()), ReadOptions(**limits))


def test_a_cube_of_one_spectrum_is_read(path):
    assert_array_equal(open_cube(write(path, sky((24, 1, 1)), BMAJ=0.2, BMIN=0.2)).read(), sky((24, 1, 1)))
