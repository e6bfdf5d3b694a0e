"""The expected footprints were worked out from the headers apart from this program."""

import numpy as np
import pytest
from astropy.io import fits

from hishells_tui.cube.options import ReadOptions
from hishells_tui.cube.reader import open_cube
from hishells_tui.errors import UserError
from tests.cube.skies import write_hollow


def cgps(observed, tmp_path, name):
    made = fits.Header.fromtextfile(observed / "headers" / f"CGPS_{name}.hdr")
    return write_hollow(tmp_path / f"{name}.fits", made)


@pytest.mark.parametrize(
    ("name", "sky", "velocities", "beam_arcmin"),
    [
        ("gass_295_-41.fits.gz", (294.364, 295.636, -41.480, -40.520), (-494.7, 494.7), 14.4),
        ("ghigls_dfn.fits", (124.046, 127.812, 53.734, 55.903), (-289.4, 214.5), 8.70),
        ("meerkat_c2.fits", (357.387, 357.738, 5.387, 5.737), (236.2, 291.3), np.sqrt(26.1 * 21.5) / 60),
        ("wsrt_ngc6946.fits", (95.212, 96.222, 11.173, 12.161), (-139.4, 280.5), np.sqrt(65.6 * 63.6) / 60),
    ],
)
def test_an_observed_cube_is_where_it_should_be_and_loses_no_channel(observed, name, sky, velocities, beam_arcmin):
    cube = open_cube(observed / "cubes" / name)
    footprint = list(cube.grid.footprint().values())
    assert footprint[:4] == pytest.approx(sky, abs=0.001)
    assert footprint[4:] == pytest.approx(velocities, abs=0.06)
    assert cube.grid.beam_arcmin == pytest.approx(beam_arcmin, rel=0.002)
    assert np.isfinite(cube.read()).all()


def test_wein069_asks_for_its_frame_and_beam(observed):
    path = observed / "cubes" / "wsrt_wein069.fits"
    with pytest.raises(UserError, match=r"--frame.*--beam"):
        open_cube(path)
    cube = open_cube(path, ReadOptions(beam_arcsec=(23, 16), frame="barycentric"))
    assert list(cube.grid.footprint().values())[:4] == pytest.approx((163.352, 163.582, 1.077, 1.321), abs=0.001)
    assert np.isfinite(cube.read()).all()


@pytest.mark.parametrize(
    ("mosaic", "sky"), [("MA1", (126.195, 131.310, -3.560, 1.555)), ("MC2", (118.195, 123.310, 0.440, 5.555))]
)
def test_a_cgps_mosaic_is_linear_and_loses_its_end_channels(observed, tmp_path, mosaic, sky):
    cube = open_cube(cgps(observed, tmp_path, f"{mosaic}_HI_line_image"))
    assert list(cube.grid.footprint().values())[:4] == pytest.approx(sky, abs=0.001)
    assert cube.grid.shape == (126, 256, 256)
    assert dict(cube.describe())["LSR velocity"] == "-164.71 to +58.72 km/s, usable from -163.88 to +43.88 km/s"
    assert list(cube.grid.footprint().values())[4:] == pytest.approx((-163.88, 43.88), abs=0.01)


@pytest.mark.parametrize(
    ("name", "cause"), [("CO_line_image", "CO cube"), ("HI_line_wght", "weight map"), ("1420_MHz_I_image", "continuum")]
)
def test_the_cgpss_other_products_are_refused(observed, tmp_path, name, cause):
    with pytest.raises(UserError, match=cause):
        open_cube(cgps(observed, tmp_path, f"MC2_{name}"))


def test_a_cgps_weight_map_fits_its_own_mosaic_only(observed, tmp_path):
    options = ReadOptions(weights=str(cgps(observed, tmp_path, "MC2_HI_line_wght")))
    assert "usual weight" in open_cube(cgps(observed, tmp_path, "MC2_HI_line_image"), options).assumptions[-1]
    with pytest.raises(UserError, match="same places"):
        open_cube(cgps(observed, tmp_path, "MA1_HI_line_image"), options)
