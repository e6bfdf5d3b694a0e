import re
import threading

import astropy.units as u
import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

from hishells_tui import Catalog, open_cube
from hishells_tui.api.viewing import Viewer
from hishells_tui.cube.observed import ObservedCube
from tests.catalog.builders import add_run
from tests.catalog.test_images import sky_header
from tests.catalog.test_images import write as write_image
from tests.cube.skies import CHANNEL_KMS, noise, write
from tests.detect import fields
from tests.tui.driving import sitting

SHAPE = 24, 20, 28
EQUATORIAL = {"CTYPE1": "RA---SIN", "CTYPE2": "DEC--SIN", "CRVAL1": 308.7, "CRVAL2": 60.15, "RADESYS": "ICRS"}
BACKWARDS = {"CDELT1": 0.02, "CDELT3": -CHANNEL_KMS, "CRVAL1": 0.0}


def viewing(folder, data, catalog=None, size=(80, 24), ascii=False, **cards):
    catalog = catalog or Catalog(folder / "none")
    return sitting(catalog, size, ascii, viewer=Viewer(catalog, open_cube(write(folder / "cube.fits", data, **cards))))


async def readout(app, unit=" K"):
    """l, b, RA, Dec and the value."""
    await app.sees(unit, panel="filter")
    return [float(number) for number in re.findall(r"[-+]?\d+\.?\d*", app.panel("filter"))[:5]]


@pytest.mark.parametrize(("cards", "x"), [({}, 17), (EQUATORIAL, 17), (BACKWARDS, 10)])
async def test_the_cursor_has_the_coordinates_and_the_value_that_astropy_gives(tmp_path, cards, x):
    async with viewing(tmp_path, 40 + 10 * noise(), **cards) as app:
        await app.answer("v", "-46")
        await app.press("right", "l", "l", "k", "k", "+", "]")
        *place, kelvin = await readout(app)
        with fits.open(tmp_path / "cube.fits") as [hdu]:
            wcs = WCS(hdu.header)
            position = wcs.celestial.pixel_to_world(x, 12)
            channel = int(wcs.spectral.world_to_array_index_values((-46 + CHANNEL_KMS) * 1000))
            assert kelvin == pytest.approx(hdu.data[channel, 12, x], abs=0.006)
        expected = position.galactic.l, position.galactic.b, position.icrs.ra, position.icrs.dec
        assert place == pytest.approx([angle.deg for angle in expected], abs=1e-4)
        await app.sees(f"{wcs.spectral.pixel_to_world(channel).to_value(u.km / u.s):.1f} km/s")
    assert not (tmp_path / "none").exists()


async def test_a_range_gives_the_mean_or_the_column_and_the_mean_spectrum_can_be_taken_off(tmp_path):
    data = 40 + 10 * noise()
    async with viewing(tmp_path, data) as app:
        await app.answer("v", "-52.5:-47.5")
        assert (await readout(app))[-1] == pytest.approx(data[10:14, 10, 14].mean(), abs=0.006)
        await app.press("}", "n")
        column = 1.823e18 * CHANNEL_KMS * data[10:15].sum(0) / 1e20
        assert (await readout(app, "cm"))[-1] == pytest.approx(column[10, 14], abs=0.001)
        await app.sees("{:.3g} {:.3g} ×".format(*np.percentile(column, (1, 99))).split(" ", 1)[1], panel="channel")
        await app.press("m")
        assert (await readout(app, "cm"))[-1] == pytest.approx(column[10, 14] - column.mean(), abs=0.001)
        await app.answer("v", "0:10")
        assert "runs from -69.0 to -31.0 km/s" in app.text


async def test_a_click_on_a_bright_pixel_reads_it_and_the_axes_say_where_it_is(tmp_path):
    data = np.ones(SHAPE, np.float32)
    data[3, 14:16, 3:5] = 9  # about l 130.2, b +0.1
    async with viewing(tmp_path, data, size=(120, 36), ascii=True) as app:
        await app.answer("v", "-64")
        await app.answer("c", "1:9")
        await app.sees("-64.0 km/s")
        picture, labels = app.panel("channel").split("b^ l")
        lines = picture.splitlines()
        cells = [(x, y) for y, line in enumerate(lines) for x, sign in enumerate(line) if sign == "@"]
        x, y = (round(mean) for mean in np.mean(cells, 0))
        assert float(lines[y][:6].strip() or lines[y + 1][:6].strip() or lines[y - 1][:6]) == 0.1
        assert len(lines[-1] + "b^ l") + labels.index("130.2") + 2 == pytest.approx(x, abs=1)
        await app.pilot.click("#channel", (x, y))
        l_deg, b_deg, *_, kelvin = await readout(app)
        assert (l_deg, b_deg, kelvin) == pytest.approx((130.2, 0.1, 9), abs=0.011)


def test_a_slice_runs_through_the_cursor_at_its_angle(tmp_path):
    data = 40 + noise()
    viewer = Viewer(Catalog(tmp_path / "none"), open_cube(write(tmp_path / "cube.fits", data)))
    upright, level, slanted = (viewer.cut(viewer.view.field, 5, 8, angle_deg) for angle_deg in (0, 90, 135))
    np.testing.assert_array_equal(upright.values, data[:, :, 5].T)
    np.testing.assert_array_equal(level.values, data[:, 8, ::-1].T)  # towards the east, which is left
    np.testing.assert_array_equal(slanted.values, data[:, range(19, 2, -1), range(16, -1, -1)].T)
    assert upright.offset_limits_arcmin == pytest.approx((-8.5 * 1.2, 11.5 * 1.2))


@pytest.mark.parametrize("cards", [EQUATORIAL | {"CROTA2": 30.0}, {"CTYPE1": "GLON-TAN", "CTYPE2": "GLAT-TAN"}])
def test_a_slice_is_labelled_with_its_position_angle_on_the_sky_even_in_a_rotated_map(tmp_path, cards):
    viewer = Viewer(Catalog(tmp_path / "none"), open_cube(path := write(tmp_path / "cube.fits", noise(), **cards)))
    centre, left = WCS(fits.getheader(path)).celestial.pixel_to_world([5, 4], [8, 8])
    assert viewer.cut(viewer.view.field, 5, 8, 90).label == f"Offset, PA {centre.position_angle(left).deg:.0f}°"


async def test_keys_do_not_wait_for_the_file_and_channels_that_were_passed_are_not_read(tmp_path, monkeypatch):
    async with viewing(tmp_path, noise()) as app:
        await app.answer("v", "-69")
        await app.sees("-69.0 km/s")
        answers, asked, mean_map = threading.Event(), [], ObservedCube.mean_map

        def slowly(cube, channels, *box):
            asked.append(channels.start)
            return answers.wait() and mean_map(cube, channels, *box)

        monkeypatch.setattr(ObservedCube, "mean_map", slowly)
        for key in "]]]k":
            await app.press(key)
        assert "b +0.0300" in app.text and "-69.0 km/s" in app.text
        answers.set()
        await app.sees("-64.0 km/s")
        assert asked == [1, 3]


async def test_shells_objects_and_contours_lie_over_the_map_and_go_into_its_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    catalog = Catalog(tmp_path / "catalog")
    shell = {"l_deg": 130.0, "b_deg": 0.0, "v_lsr_kms": -50.0, "radius_arcmin": 6.0, "v_exp_kms": 5.0, "score": 0.9}
    add_run(catalog, "field", {name: [value] for name, value in shell.items()})
    (tmp_path / "stars.csv").write_text("name,l,b\nWR 0,130.2,-0.15\n")
    catalog.add_list("stars.csv", "wr")
    header = sky_header(CRVAL1=130.0, CRVAL2=0.0)
    latitudes = WCS(header).pixel_to_world(*np.indices((200, 200))[::-1]).galactic.b.deg
    catalog.add_image("dust", write_image(tmp_path / "dust.fits", latitudes.astype("f4"), header), levels=[0.1])
    async with viewing(tmp_path, np.ones(SHAPE, np.float32), catalog, (120, 36), ascii=True) as app:
        await app.answer("v", "-50")
        await app.press("i")
        for text in ("GSH130.00+00.00-050", "x WR 0", "ooo", "dust: a=0.1"):
            await app.sees(text)
        lines = app.panel("channel").splitlines()
        [contour] = [y for y, line in enumerate(lines) if "aaaa" in line]
        assert "0.1" in [line[:6].strip() for line in lines[contour : contour + 2]]
        await app.answer("w", "map.svg")
        assert all(
            words in (tmp_path / "map.svg").read_text()
            for words in ("WR 0", "dust at 0.1", "−50.8 km", "Offset", "#ff5f00")
        )
        await app.answer("w", "map.svg")
        assert "exists" in app.text
        await app.press("escape", *"]]]]]", "enter")
        await app.sees("ooo", gone=True)
        assert app.app.current_mode == "view"
        await app.press(*"[[[[[", "enter")
        assert app.shown == "GSH130.00+00.00-050"


async def test_a_shell_is_fitted_and_kept_in_a_cube_that_was_never_searched(tmp_path):
    catalog = Catalog(tmp_path / "catalog")
    cube = open_cube(fields.write(tmp_path / "c.fits", fields.field(shells=[(20, 32, 32, 14, 7)], shape=(40, 64, 64))))
    async with sitting(catalog, viewer=Viewer(catalog, cube)) as app:
        await app.answer("v", f"{cube.grid.velocity(13):.1f}:{cube.grid.velocity(27):.1f}")
        await app.press("e", "escape")
        assert app.app.current_mode == "view" and not catalog.path.exists()
        await app.press("e", "f", "enter")
        [kept] = catalog.page()
        assert f"Kept {kept['name']}, with the verdict shell" in app.text
        assert kept["radius_arcmin"] == pytest.approx(14 * cube.grid.pixel_arcmin, rel=0.15)
        await app.press("v")
        await app.sees(kept["name"], panel="filter")


async def test_review_says_why_it_cannot_show_a_cube_that_has_gone(catalog):
    async with sitting(catalog) as app:
        await app.press("v")
        assert app.app.current_mode == "review" and "cube" in app.panel("keys")
