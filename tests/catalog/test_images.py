"""Images of a ring whose values are known, placed on the sky by astropy's WCS."""

import os
import shutil

import duckdb
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from click.testing import CliRunner

from hishells_tui import Catalog
from hishells_tui.cli import hishells
from hishells_tui.errors import UserError
from tests.catalog.builders import add_run

CENTRE = SkyCoord(138, -1, unit="deg", frame="galactic")  # of a shell at -60 km/s, with 12' and 10 km/s
RING = pytest.approx((1, 5, 2), rel=0.03)
CO_HZ, LIGHT_KMS = 115.2712018e9, 299792.458
SIP = {"A_ORDER": 2, "B_ORDER": 2, "A_2_0": 2e-3, "B_0_2": -2e-3}
SCAMP = {"CD1_1": -0.005, "CD2_2": 0.005, "PV1_1": 1.0, "PV2_1": 1.0, "PV1_4": 0.3, "PV2_4": 0.3, "PV1_5": 0.2}


def sky_header(axes="GLON-TAN GLAT-TAN", **cards):
    middle = CENTRE.spherical if axes[0] == "G" else CENTRE.icrs.spherical
    header = fits.Header(dict(zip(("CTYPE1", "CTYPE2"), axes.split(), strict=True)))
    header.update(CRVAL1=middle.lon.deg, CRVAL2=middle.lat.deg, CRPIX1=95, CRPIX2=104, CDELT1=-0.005, CDELT2=0.005)
    header.update(BUNIT="K", **cards)
    return header


def plate_header():
    """A scanned plate of 18" pixels, as the Digitized Sky Survey describes one: with no CTYPE, CRVAL or CDELT."""
    header = fits.Header({f"AMD{axis}{term}": 60.0 * (term == 1) for axis in "XY" for term in range(1, 21)})
    header.update({f"PPO{term}": 150000.0 * (term % 3 == 0) for term in range(1, 7)})
    header.update(zip(("PLTRAH", "PLTRAM", "PLTRAS"), CENTRE.fk5.ra.hms, strict=True), PLTDECSN="+")
    header.update(zip(("PLTDECD", "PLTDECM", "PLTDECS"), CENTRE.fk5.dec.dms, strict=True), EQUINOX=2000.0)
    header.update(XPIXELSZ=300.0, YPIXELSZ=300.0, CNPIX1=390, CNPIX2=405, PLTSCALE=60.0, EPOCH=1954.7)
    return header


def ring(header):
    """1 inside the shell, 5 on its wall and 2 around it."""
    radii = WCS(header).pixel_to_world(*np.indices((200, 200))[::-1]).separation(CENTRE).arcmin / 12
    return np.select([radii < 0.75, radii < 1.3], [1, 5], 2).astype("f4")


def write(path, values, header):
    fits.writeto(path, values, header, overwrite=True)
    return path


def means(catalog):
    [row] = catalog.rows("SELECT inside, wall, around FROM counterparts")
    return tuple(row.values())


@pytest.fixture
def catalog(catalog):
    add_run(catalog, "field", {"l_deg": 138.0})
    return Catalog(catalog.path)


@pytest.fixture
def dust(tmp_path):
    return write(tmp_path / "dust.fits", ring(sky_header()), sky_header())


@pytest.mark.parametrize(
    "header",
    [
        sky_header("RA---SIN DEC--SIN", CROTA2=30.0),
        sky_header("GLON-AIT GLAT-AIT"),
        sky_header("RA---TAN-SIP DEC--TAN-SIP", **SIP),
        sky_header("RA---TAN DEC--TAN", **SIP),
        sky_header("RA---TPV DEC--TPV", **SCAMP),
        sky_header("RA---TAN DEC--TAN", **SCAMP),
        sky_header("RA---TAN-SIP DEC--TAN-SIP", **SIP, **SCAMP),
        plate_header(),
    ],
    ids=lambda header: header.get("CTYPE1", "plate"),
)
@pytest.mark.filterwarnings("ignore:Removed redundant")
def test_a_ring_has_its_values_in_any_projection(catalog, tmp_path, header):
    catalog.add_image("dust", write(tmp_path / "dust.fits.gz", ring(header), header))
    assert means(catalog) == RING


@pytest.mark.parametrize("distortion", [{}, SIP])
def test_an_unusual_equinox_is_named_with_the_way_to_give_another(catalog, tmp_path, distortion):
    values = ring(sky_header("RA---TAN DEC--TAN", **distortion))
    path = write(tmp_path / "plate.fits", values, sky_header("RA---TAN DEC--TAN", EPOCH=1962.41, **distortion))
    [said] = catalog.add_image("red", path)
    assert "equinox 1962.41, as EPOCH says, which is unusual" in said and "setval(FILE, 'EQUINOX'" in said
    fits.setval(path, "EQUINOX", value=2000.0)
    assert catalog.add_image("red", path, replace=True) == []
    assert means(catalog) == RING


def test_column_densities_on_fcrao_axes_are_read_and_marks_for_blank_are_not(catalog, tmp_path):
    values = 1e21 * ring(sky_header())
    values[100, 90:92] = 1.23456e34, -999
    catalog.add_image("N", write(tmp_path / "n.fits", values, sky_header("GAL--LON GAL--LAT")))
    assert tuple(mean / 1e21 for mean in means(catalog)) == RING


@pytest.mark.parametrize("axis", ["VELO-LSR", "FREQ"])
def test_a_cube_is_summed_over_the_shells_own_velocities(catalog, tmp_path, axis):
    v_kms = -30 - 1.5 * np.arange(40)
    line = np.exp(-0.5 * ((v_kms + 57) / 2) ** 2) + 9 * np.exp(-0.5 * ((v_kms + 38) / 2) ** 2)
    first, step = (-30e3, -1500) if axis != "FREQ" else (CO_HZ * (1 + 30 / LIGHT_KMS), CO_HZ * 1.5 / LIGHT_KMS)
    header = sky_header(CTYPE3=axis, CRVAL3=first, CDELT3=step, CRPIX3=1, RESTFRQ=CO_HZ, SPECSYS="LSRK")
    catalog.add_image("CO", write(tmp_path / "co.fits", line[:, None, None] * ring(sky_header()), header))
    assert tuple(mean / (2 * np.sqrt(2 * np.pi)) for mean in means(catalog)) == RING
    catalog.reviewer("reviewer-a").record(catalog.page()[0], correction={"v_lsr_kms": -120})
    [row] = catalog.rows("FROM counterparts")
    assert (row["wall"], row["unit"], row["remark"]) == (None, "K km/s", "does not cover this shell")


def test_mosaics_join_and_half_of_one_is_said_to_be_so(catalog, tmp_path):
    values = ring(sky_header())
    south = write(tmp_path / "south.fits", values[:104], sky_header())
    north = write(tmp_path / "north.fits", values[104:], sky_header(CRPIX2=0))
    catalog.add_image("dust", north)
    assert catalog.rows("FROM counterparts")[0]["remark"] == "covers 50% of this shell's field"
    catalog.add_image("dust", [south, north], replace=True)
    assert means(catalog) == RING
    assert catalog.rows("FROM counterparts")[0]["remark"] is None


def test_shells_that_come_or_are_corrected_later_are_measured_and_only_once(catalog, dust, monkeypatch):
    catalog.add_image("dust", dust)
    assert means(catalog) == RING
    catalog.reviewer("reviewer-a").record(catalog.page()[0], correction={"radius_arcmin": 4})
    add_run(catalog, "later", {"v_lsr_kms": -20.0})
    query = "SELECT wall FROM counterparts JOIN shells USING (candidate_id) ORDER BY radius_arcmin"
    assert [row["wall"] for row in catalog.rows(query)] == pytest.approx([1, 5], rel=0.03)
    monkeypatch.setattr("hishells_tui.catalog.images._measure", None)
    assert Catalog(catalog.path).rows(query) == catalog.rows(query)


def test_no_other_query_measures_anything(catalog, dust):
    catalog.add_image("dust", dust)
    for query in ("FROM shells", "FROM images", "DESCRIBE counterparts", "SHOW TABLES"):
        assert catalog.rows(query)
    assert not catalog.folder.parquet_files("counterparts")


def test_a_file_that_has_gone_or_changed_is_said_to_be_so(catalog, dust):
    catalog.add_image("dust", dust)
    away = dust.rename(dust.with_name("away.fits"))
    assert catalog.rows("SELECT wall, remark FROM counterparts") == [{"wall": None, "remark": f"{dust} has gone"}]
    assert "has gone" in CliRunner().invoke(hishells, ["images", "--catalog", catalog.path]).stdout
    away.rename(dust)
    assert means(catalog) == RING
    os.utime(dust, (1, 1))
    assert "has changed" in catalog.rows("FROM counterparts WHERE wall IS NULL")[0]["remark"]


def test_a_catalog_that_cannot_be_written_to_still_has_counterparts(catalog, dust, monkeypatch):
    def refuse(*_):
        raise PermissionError

    catalog.add_image("dust", dust)
    monkeypatch.setattr(type(catalog.folder), "make", refuse)
    assert means(catalog) == RING


@pytest.mark.usefixtures("duckdb_file")
def test_plain_duckdb_has_what_was_measured_and_says_what_was_not(catalog, dust):
    def plain():
        with duckdb.connect(str(catalog.path / "catalog.duckdb"), read_only=True) as database:
            return database.execute("SELECT round(wall), remark FROM counterparts").fetchone()

    catalog.add_image("dust", dust)
    assert plain()[1].startswith("not measured yet")
    means(catalog)
    assert plain() == (5, None)


def test_images_come_in_with_a_merge_and_go_with_their_measurements(catalog, dust, tmp_path):
    other = Catalog(shutil.copytree(catalog.path, tmp_path / "other"))
    other.add_image("dust", dust)
    assert catalog.merge(other.path).images == ["dust"]
    assert means(catalog) == RING
    catalog.remove_image("dust")
    assert not catalog.rows("FROM counterparts") and not catalog.folder.parquet_files("counterparts") and dust.exists()


def test_what_cannot_be_one_image_is_refused(catalog, dust, tmp_path):
    catalog.add_image("dust", dust)
    with pytest.raises(UserError, match="give --replace"):
        catalog.add_image("dust", dust)
    fits.setval(radio := shutil.copy(dust, tmp_path / "radio.fits"), "BUNIT", value="Jy/beam")
    with pytest.raises(UserError, match="under two names"):
        catalog.add_image("both", [dust, radio])
    header = sky_header(CTYPE3="VRAD", CUNIT3="km/s", CRVAL3=0, CDELT3=1, CRPIX3=1)
    with pytest.raises(UserError, match="--frame lsr"):
        catalog.add_image("CO", write(tmp_path / "co.fits", np.ones((3, 4, 4), "f4"), header))


@pytest.mark.parametrize(("name", "wall"), [("CO_line", 20 * 5.9721), ("1420_MHz_I", 0)])
def test_the_cgps_headers_are_read_as_they_are(catalog, observed, tmp_path, name, wall):
    header = fits.Header.fromtextfile(observed / "headers" / f"CGPS_MC2_{name}_image.hdr")
    with (tmp_path / "image.fits").open("wb") as file:  # all stored values are zero
        file.write(header.tostring().encode())
        file.truncate(file.tell() + 2880 * (header["NAXIS3"] * 2**20 * abs(header["BITPIX"]) // 8 // 2880 + 1))
    catalog.reviewer("reviewer-a").record(catalog.page()[0], correction={"l_deg": 122.5, "b_deg": 5})
    catalog.add_image(name, tmp_path / "image.fits")
    assert means(catalog) == pytest.approx([wall] * 3, rel=1e-4)
