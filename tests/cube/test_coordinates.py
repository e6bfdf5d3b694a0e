"""Cubes whose brightness spells out where each voxel is, saved in every way that we can think of."""

import itertools
import pickle

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from hypothesis import given, settings
from hypothesis import strategies as st

from hishells_tui.cube.grid import Grid
from hishells_tui.cube.options import ReadOptions
from hishells_tui.cube.reader import open_cube
from tests.cube.skies import HI_HZ, LIGHT_KMS, cards, header, sky, write

SYSTEMS = [{}, {"RADESYS": "ICRS"}, {"EQUINOX": 2000.0}, {"EPOCH": 1950.0}, {"RADESYS": "FK5", "EQUINOX": 1975.0}]
# The Sun goes there at 20 km/s, by the definition of the LSR.
APEX = SkyCoord("18h +30d", frame="fk4", equinox="B1900").galactic


def towards_lsr_kms(places):
    return 20 * np.cos(places.separation(APEX).rad)


@st.composite
def maps(draw):
    """The celestial cards of a map, and where astropy puts its pixels."""
    system = draw(st.sampled_from(SYSTEMS))
    code = draw(st.sampled_from(["SIN", "TAN", "ARC", "ZEA", "STG", "NCP", "GLS", "SFL", "CAR", "AIT"]))
    rows, columns = draw(st.integers(14, 25)), draw(st.integers(14, 25))
    latitude = draw(st.floats(20, 75)) * draw(st.sampled_from([-1, 1]))
    steps = [draw(st.sampled_from([-0.02, 0.02, -0.01, 0.007])) for _ in "xy"]
    angle = draw(st.sampled_from([0, 0, 30, -100]))
    values = system | {"CRVAL1": draw(st.sampled_from([0.01, 179.9, 300.0, -51.0])), "CRVAL2": latitude}
    for i, name in enumerate(("RA--", "DEC-") if system else ("GLON", "GLAT"), 1):
        values |= {f"CTYPE{i}": f"{name}-{code}", f"CRPIX{i}": draw(st.integers(-40, 40)) / 2}
    if code == "CAR":
        values["LATPOLE"] = 90.0
    old = {"CDELT1": steps[0], "CDELT2": steps[1], "CROTA2": angle}
    wcs = WCS(header(values | old), fix=False)
    cd = wcs.pixel_scale_matrix
    pairs = list(itertools.product((1, 2), repeat=2))
    spelling = draw(st.sampled_from(["CROTA", "CD{}_{}", "PC{}_{}", "PC{:02}_{:02}", "PC{:03}{:03}"]))
    if spelling == "CROTA":
        values |= old
    elif spelling.startswith("CD"):
        values |= {spelling.format(i, j): cd[i - 1, j - 1] for i, j in pairs}
    else:
        values |= {spelling.format(i, j): cd[i - 1, j - 1] / steps[i - 1] for i, j in pairs} | old | {"CROTA2": None}
    places = wcs.pixel_to_world(*np.meshgrid(np.arange(columns), np.arange(rows))).galactic
    return values, SkyCoord(places.l, places.b, frame="galactic")


@st.composite
def bands(draw):
    """The cards of a spectral axis 3, its radio velocities, and whether those are barycentric."""
    step = draw(st.sampled_from([0.3, 0.82446, 1.03, 1.29, 1.65, 5.5])) * draw(st.sampled_from([-1, 1]))
    first, count = draw(st.sampled_from([-120.0, 15.0, 900.0])), int(24 / abs(step)) + draw(st.integers(2, 5))
    radio, index = first + step * np.arange(count), np.arange(count)
    optical, optical_step = first / (1 - first / LIGHT_KMS), step / (1 - first / LIGHT_KMS) ** 2
    is_barycentric = draw(st.booleans())
    suffix, specsys, velref = ("HEL", "BARYCENT", 258) if is_barycentric else ("LSR", "LSRK", 257)
    hertz = HI_HZ * np.array([1 - first / LIGHT_KMS, -step / LIGHT_KMS])
    forms = [
        ("VRAD", "km s-1", (first, step), {"SPECSYS": specsys}),
        (f"VELO-{suffix}", None, (1000 * first, 1000 * step), {"VELREF": velref}),
        ("VELOCITY", None, (first, step), {"VELDEF": f"RADI-{suffix}"}),
        ("FREQ", "Hz", hertz, {"SPECSYS": specsys}),
        (f"FREQ-{suffix}", "MHZ", hertz / 1e6, {}),
        (f"FREQ-R{suffix}", "HZ", np.add(hertz, (9e4, 0)), {"DRVAL3": first, "DUNIT3": "KM/S"}),
        (f"FELO-{suffix}", "M/S", (1000 * optical, 1000 * optical_step), {}),
        ("VOPT-F2W", "km/s", (optical, optical_step), {"SPECSYS": specsys}),
        ("VOPT", "km/s", (optical, step), {"SPECSYS": specsys}),
    ]
    kind, unit, (value, delta), more = draw(st.sampled_from(forms))
    if kind == "VOPT":
        radio = LIGHT_KMS * (1 - 1 / (1 + (optical + step * index) / LIGHT_KMS))
    return (
        {"CTYPE3": kind, "CUNIT3": unit, "CRVAL3": value, "CDELT3": delta, "CRPIX3": 1.0} | more,
        radio,
        is_barycentric,
    )


def reordered(values, order):
    """The cards with axis `order[0]` first, and so on."""
    new = {str(old): str(place) for place, old in enumerate(order, 1)}
    return {"".join(new.get(c, c) for c in key): value for key, value in values.items() if value is not None}


@settings(max_examples=60)
@given(maps(), bands(), st.permutations([1, 2, 3, 4]), st.sampled_from([0.02, 0.045]))
def test_every_voxel_is_where_astropy_says_it_is(tmp_path_factory, sky_map, band, order, beam_deg):
    (celestial, places), (spectral, radio, is_barycentric) = sky_map, band
    centre = places[7, 7]

    def brightness(places, lsr_kms):
        """1 K for each arcminute east, 2 K for each north, 3 K for each km/s."""
        east, north = centre.spherical_offsets_to(places)
        return east.arcmin + 2 * north.arcmin + 3 * (lsr_kms - radio[0])

    lsr_kms = radio[:, None, None] + is_barycentric * towards_lsr_kms(centre)
    data = np.stack([brightness(places, lsr_kms), np.zeros((len(radio), *places.shape))])
    stokes = {"CTYPE4": "STOKES", "CRVAL4": 1.0, "CDELT4": 1.0, "CRPIX4": 1.0}
    values = celestial | spectral | stokes | {"BUNIT": "K", "BMAJ": beam_deg}
    if "CD1_1" in values:
        values["CD3_3"] = values.pop("CDELT3")
    path = tmp_path_factory.mktemp("any") / "cube.fits"
    data = data.transpose([4 - axis for axis in reversed(order)])
    fits.writeto(path, np.ascontiguousarray(data), header(reordered(values, order)))

    cube = open_cube(path)
    grid, voxels = pickle.loads(pickle.dumps(cube.grid)), cube.read()
    y, x = np.indices(grid.shape[1:])
    l_deg, b_deg = grid.to_galactic(x, y)
    found = SkyCoord(l_deg, b_deg, unit="deg", frame="galactic")
    expected = brightness(found, grid.velocity(np.arange(grid.shape[0]))[:, None, None])
    np.testing.assert_allclose(voxels, expected, atol=0.7)
    np.testing.assert_allclose(grid.to_pixel(l_deg, b_deg), (x, y), atol=1e-4)
    assert grid.channel_kms == pytest.approx(1.65, rel=0.09)
    assert found[0, 0].separation(found[0, 1]).arcmin == pytest.approx(grid.pixel_arcmin, rel=0.04)
    assert found[0, 0].separation(found[1, 0]).arcmin == pytest.approx(grid.pixel_arcmin, rel=0.04)

    written = WCS(grid.header(), fix=False)
    assert written.celestial.pixel_to_world(x, y).galactic.separation(found).arcsec.max() < 0.5
    assert written.spectral.wcs_pix2world([2], 0)[0] == pytest.approx(1000 * grid.velocity(2))
    restored = Grid.from_header(grid.header().tostring())
    np.testing.assert_allclose(restored.to_pixel(l_deg, b_deg), (x, y), atol=1e-4)


@pytest.mark.parametrize(
    "card", ["EPOCH   = 1.950000000E+03", "EQUINOX = 1.95D3", "EQUINOX = 'B1950'", "RADECSYS= 'FK4'"]
)
def test_every_spelling_of_b1950_puts_the_galactic_centre_at_zero(tmp_path, card):
    centre = {"CTYPE1": "RA---SIN", "CTYPE2": "DEC--SIN", "CRVAL1": 265.6108, "CRVAL2": -28.9168}
    path = write(tmp_path / "a.fits", sky(), **centre, SPARE=0)
    path.write_bytes(path.read_bytes().replace(f"SPARE   = {0:20}".encode(), card.ljust(30).encode()))
    assert open_cube(path).grid.to_pixel(0, 0) == pytest.approx((13.5, 9.5), abs=0.05)


def test_a_wide_band_that_is_even_in_optical_velocity_becomes_even_in_radio_velocity(tmp_path):
    optical = 1000 + 3.3 * np.arange(1000)
    radio = optical / (1 + optical / LIGHT_KMS)
    cube = open_cube(write(tmp_path / "a.fits", radio[:, None, None], CTYPE3="VOPT", CRVAL3=1000, CRPIX3=1, CDELT3=3.3))
    np.testing.assert_allclose(cube.read().ravel(), cube.grid.velocity(np.arange(cube.grid.shape[0])), atol=0.01)


def test_car_with_a_reference_latitude_is_linear_unless_a_pole_is_given(tmp_path):
    changes = {"CRVAL2": 4.0, "CRPIX1": 500.0}
    oblique = WCS(header(cards(**changes)), fix=False).celestial.wcs_pix2world(0, 0, 0)
    linear = (130 + 0.02 * 499, 4 - 0.02 * 9.5)
    for more, car, corner in [
        ({}, None, linear),
        ({}, "standard", oblique),
        ({"LONPOLE": 0.0}, None, oblique),
        ({"LONPOLE": 0.0}, "linear", linear),
    ]:
        cube = open_cube(write(tmp_path / "a.fits", sky(), **changes, **more), ReadOptions(car=car))
        np.testing.assert_allclose(cube.grid.to_galactic(0, 0), corner)
        assert any("--car" in note for note in cube.assumptions)


@pytest.mark.parametrize(("centre", "ends"), [(0.1, (359.83, 0.37)), (-30, (329.73, 330.27))])
def test_a_footprint_may_cross_zero(tmp_path, centre, ends):
    footprint = open_cube(write(tmp_path / "a.fits", sky(), CRVAL1=centre)).grid.footprint()
    assert (footprint["l_min_deg"], footprint["l_max_deg"]) == pytest.approx(ends)


def test_a_map_of_the_pole_holds_every_longitude(tmp_path):
    path = write(tmp_path / "a.fits", sky(), CTYPE1="GLON-ZEA", CTYPE2="GLAT-ZEA", CRVAL2=89.9)
    footprint = open_cube(path).grid.footprint()
    assert (footprint["l_min_deg"], footprint["l_max_deg"], footprint["b_max_deg"]) == (0, 360, 90)


def test_the_far_side_of_the_sky_has_no_pixel(tmp_path):
    grid = open_cube(write(tmp_path / "a.fits", sky(), CTYPE1="GLON-SIN", CTYPE2="GLAT-SIN")).grid
    assert np.isnan(grid.to_pixel(310, 0)).all()


def all_sky(tmp_path, brightness, **changes):
    """Two-degree pixels from l = 360 down to 0, and 40 channels about 0 km/s."""
    l_deg, b_deg = np.meshgrid(359 - 2.0 * np.arange(180), -89 + 2.0 * np.arange(90))
    v_kms = 1.64892 * (np.arange(40) - 19.5)[:, None, None]
    data = np.broadcast_to(brightness(SkyCoord(l_deg, b_deg, unit="deg", frame="galactic"), v_kms), (40, 90, 180))
    values = {"CRVAL1": 359, "CRPIX1": 1, "CDELT1": -2, "CDELT2": 2, "CRVAL3": 0, "BMAJ": 2, "BMIN": 2}
    return open_cube(write(tmp_path / "a.fits", data.astype(np.float32), **values, **changes))


def test_a_round_cloud_at_high_latitude_is_round_on_an_all_sky_grid(tmp_path):
    cloud = SkyCoord(40, 60, unit="deg", frame="galactic")
    cube = all_sky(tmp_path, lambda places, _: 1.0 + (places.separation(cloud).deg < 8))
    y, x = np.nonzero(cube.read()[0] > 1.5)
    assert np.ptp(x) == pytest.approx(np.ptp(y), abs=1)
    side_deg = cube.grid.pixel_arcmin_at(*cube.grid.to_pixel(40, 60)) / 60
    assert np.sqrt(len(x) / np.pi) * side_deg == pytest.approx(8, rel=0.04)
    assert list(cube.grid.footprint().values())[:2] == [0, 360]


def test_the_step_to_the_lsr_follows_the_direction_across_a_wide_map(tmp_path):
    cube = all_sky(tmp_path, lambda places, v_kms: v_kms + towards_lsr_kms(places), SPECSYS="BARYCENT")
    voxels = cube.read()
    errors = voxels - cube.grid.velocity(np.arange(40))[:, None, None]
    assert np.isfinite(errors).mean() > 0.6
    assert np.nanmax(np.abs(errors)) < 0.05
    box = np.s_[10:20, 30:50, 100:130]
    np.testing.assert_allclose(cube[box], voxels[box], atol=1e-4)


def test_a_map_with_corners_off_the_sky_is_read_and_its_distortion_is_told(tmp_path):
    changes = {"CTYPE1": "GLON-AIT", "CTYPE2": "GLAT-AIT", "CDELT1": -4, "CDELT2": 4, "BMAJ": 4, "BMIN": 4}
    cube = open_cube(write(tmp_path / "a.fits", sky((16, 44, 84)), **changes))
    assert list(cube.grid.footprint().values())[:4] == [0, 360, -90, 90]
    assert any("round shell" in note for note in cube.assumptions)


@pytest.mark.parametrize(
    ("changes", "middle_kms"),
    [
        ({"CRVAL3": HI_HZ * (1 + 70 / LIGHT_KMS), "VELREF": 257, "ALTRVAL": -50e3, "ALTRPIX": 12.5}, -50),
        ({"CRVAL3": HI_HZ * (1 + 70 / LIGHT_KMS), "VELREF": 257, "ALTRVAL": 300e3, "ALTRPIX": 12.5}, -70),
        ({"CRVAL3": HI_HZ * (1 + 70 / LIGHT_KMS), "SPECSYS": "LSRK", "VELREF": 257, "ALTRVAL": 0, "ALTRPIX": 1}, -70),
        ({"CRVAL3": HI_HZ, "VELO-LSR": -50e3}, -50),
        ({"CRVAL3": 0.0, "VELO-LSR": -50e3}, -50),
        ({"CRVAL3": HI_HZ * (1 + 50 / LIGHT_KMS), "VELO-LSR": -50e3}, -50),
    ],
    ids=["AIPS", "AIPS, stale", "CASA", "GILDAS", "GILDAS, offsets", "GILDAS, shifted already"],
)
def test_frequencies_from_before_the_standard_take_the_velocity_given_beside_them(tmp_path, changes, middle_kms):
    axis = {"CTYPE3": "FREQ", "CUNIT3": None, "CDELT3": 7812.5, "SPECSYS": None}
    grid = open_cube(write(tmp_path / "a.fits", sky(), **axis | changes)).grid
    assert grid.velocity(11.5) == pytest.approx(middle_kms, abs=0.01)
