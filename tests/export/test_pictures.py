"""Cut-outs, figures and score cubes, checked with astropy's WCS against a cavity at a known place."""

from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from click.testing import CliRunner
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.text import Text

from hishells_tui import Catalog
from hishells_tui.catalog.query import runs
from hishells_tui.catalog.query.filter import ShellFilter
from hishells_tui.cli import hishells
from hishells_tui.cube.reader import open_cube
from hishells_tui.cube.sky import Projection
from hishells_tui.errors import UserError
from hishells_tui.export import survey_figures
from hishells_tui.export.cubes import as_pictured, gas_of_each
from hishells_tui.export.paper import STYLE, Contours, SkyMap, Slice, sky_figure
from hishells_tui.export.shell_figure import Drawing, Panels, shell_figure
from hishells_tui.measure.cutout import cut_out
from tests.catalog.builders import add_objects, add_run, random_candidates, write_run

NAME = "GSH030.00+01.00+060"
CENTRE = SkyCoord(30, 1, unit="deg", frame="galactic")
HOLE = CENTRE.spherical_offsets_by(8 * u.arcmin, 4 * u.arcmin)  # off centre, so that a mirrored axis shows
HOLE_KMS = 64


def write_sky(path, channels):
    """Equatorial, where Galactic axes are turned by 63°, with falling velocity."""
    header = fits.Header({"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CTYPE3": "VRAD", "RADESYS": "ICRS"})
    header.update(CRVAL1=CENTRE.icrs.ra.deg, CRVAL2=CENTRE.icrs.dec.deg, CRVAL3=60.0, CUNIT3="km/s", SPECSYS="LSRK")
    header.update(CDELT1=-0.02, CDELT2=0.02, CDELT3=-2.0, CRPIX1=38, CRPIX2=42, CRPIX3=(channels + 1) / 2, BUNIT="K")
    arcmin = WCS(header).celestial.pixel_to_world(*np.indices((80, 80))[::-1]).separation(HOLE).arcmin
    v_kms = 60 - 2 * (np.arange(channels) - (channels - 1) / 2)
    hole = np.exp(-((arcmin / 4) ** 2) - ((v_kms[:, None, None] - HOLE_KMS) / 5) ** 2)
    fits.writeto(path, (50 - 40 * hole if channels > 1 else 10 * hole).astype("f4"), header)
    return path


@pytest.fixture
def cube(catalog, tmp_path):
    return add_cube(catalog, tmp_path)


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """A catalog with that cube, which no test changes."""
    folder = tmp_path_factory.mktemp("searched")
    add_cube(catalog := Catalog(folder / "catalog"), folder)
    return catalog


def add_cube(catalog, folder):
    opened = open_cube(write_sky(folder / "cube.fits", 31))
    status, shell = opened.path.stat(), {"l_deg": 30.0, "b_deg": 1.0, "v_lsr_kms": 60.0}
    run = {"cube_path": str(opened.path), "cube_bytes": status.st_size, "cube_mtime_ns": status.st_mtime_ns}
    run |= {"settings": "{}", "model": "shipped"}
    with runs.job(catalog.engine, "run", "cube") as job:
        run_id = write_run(
            job, "cube", shell, **run, **opened.grid.footprint(), grid_header=opened.grid.header().tostring()
        )
        cutout = cut_out(opened, opened.grid, *shell.values(), 12, 10)
        job.write("cutouts", {"run_id": run_id, "candidate_id": f"{run_id[:8]}-1", **cutout.pack()})
        job.write(
            "pixel_scores",
            {"run_id": run_id, "l_deg": [HOLE.l.deg], "b_deg": HOLE.b.deg, "v_lsr_kms": HOLE_KMS, "score": 0.75},
        )
        job.publish_run(run_id)
    return opened.path


def assert_at_the_hole(index, header):
    place, velocity = WCS(header).pixel_to_world(*index[::-1])
    assert place.separation(HOLE).arcmin < 0.8
    assert velocity.to_value("km/s") == pytest.approx(HOLE_KMS, abs=1.1)


@pytest.mark.parametrize("fate", ["kept", "gone", "changed"])
def test_a_cutouts_wcs_is_true_with_or_without_its_cube(export, cube, fate):
    if fate != "kept":
        cube.unlink() if fate == "gone" else fits.setval(cube, "CRVAL3", value=70.0)
    assert ("stored cut-out" in export("--cutouts", "cubes").stderr) == (fate != "kept")
    data, header = fits.getdata(f"cubes/{NAME}.fits", header=True)
    assert_at_the_hole(np.argwhere(data < 48).mean(axis=0), header)
    assert (header["OBJECT"], header["BUNIT"], np.nanmax(data)) == (NAME, "K", pytest.approx(50))


def test_a_score_is_in_its_voxel_and_the_rest_are_zero(export, cube):
    export("--scores", "scores.fits", "--run", "cube.fits")
    data, header = fits.getdata("scores.fits", header=True)
    assert_at_the_hole(np.argwhere(data)[0], header)
    assert data.sum() == 0.75


def test_a_cube_is_never_overwritten(export, cube):
    assert "one of the cubes" in export("--scores", "cube.fits", "--overwrite").stderr


def panels(figure):
    return {axes.get_label(): axes for axes in figure.axes}


def changed_figure(catalog, changes, names="map,spectrum,slice,channels"):
    shell = catalog.find(NAME) | changes
    [(_, gas)] = gas_of_each(catalog.engine, {NAME: shell})
    drawn = Panels(catalog.engine, gas, shell, Drawing(catalog.engine))
    return shell_figure(drawn, names.split(","), None)


def darkest(axes, sign=1):
    """The data coordinates of the middle of an image's deepest deficit."""
    values, (left, right, bottom, top) = sign * axes.images[0].get_array().filled(0), axes.images[0].get_extent()
    up, across = (np.argwhere(values < 0.8 * values.min()).mean(axis=0) + 0.5) / values.shape
    return left + across * (right - left), bottom + up * (top - bottom)


@pytest.mark.parametrize("has_cube", [True, False])
def test_every_panel_has_the_hole_where_its_axes_say_even_for_a_moved_shell(catalog, cube, has_cube):
    if not has_cube:
        cube.unlink()
    drawn = panels(changed_figure(catalog, {"l_deg": 30 + 5 / 60, "b_deg": 1 - 2 / 60}))
    assert darkest(drawn["channel 8"]) == pytest.approx((3, 6), abs=0.8)
    assert drawn["channel 8"].xaxis_inverted()  # east is left
    assert darkest(drawn["slice"]) == pytest.approx((HOLE_KMS, 6), abs=0.8)
    assert drawn["map"].wcs.pixel_to_world(*darkest(drawn["map"])).separation(HOLE).arcmin < 0.8
    v_kms, centre_k = drawn["spectrum"].lines[0].get_data()
    assert v_kms[centre_k.argmin()] == pytest.approx(HOLE_KMS, abs=1.1)


def test_a_figure_without_its_cube_holds_the_very_numbers_that_the_app_shows(catalog, cube):
    cube.unlink()
    shell = catalog.find(NAME)
    judged, drawn = catalog.shell_report(shell).views, panels(catalog.figure(shell))
    maps = {f"channel {n}": judged.map_k(v_kms) for n, v_kms in enumerate(judged.channel_velocities(12), 1)}
    for label, expected in (maps | {"map": judged.map_k(60), "slice": judged.slice_k()}).items():
        np.testing.assert_array_equal(drawn[label].images[0].get_array(), expected)
        assert drawn[label].images[0].get_clim() == judged.limits_k
    spectra = [line.get_ydata() for line in drawn["spectrum"].lines[:2]]
    np.testing.assert_array_equal(spectra, [judged.centre_k, judged.surroundings_k])


def test_a_figure_from_the_cube_is_what_the_app_shows_in_finer_pixels(searched):
    shell = searched.find(NAME)
    judged, drawn = searched.shell_report(shell).views, panels(searched.figure(shell, panels="map,spectrum"))
    fine_k = drawn["map"].images[0].get_array()
    coarse_k = fine_k.reshape(32, 6, 32, 6).mean(axis=(1, 3))
    assert coarse_k.min() < -15
    unclipped = coarse_k > -10  # in a sky with no noise, storing the cut-out clips the bottom of the hole
    np.testing.assert_allclose(coarse_k[unclipped], judged.map_k(60)[unclipped], atol=1)
    v_kms, centre_k = drawn["spectrum"].lines[0].get_data()
    np.testing.assert_allclose(np.interp(judged.velocities_kms, v_kms, centre_k), judged.centre_k, atol=0.3)


def test_export_saves_the_figure_that_python_returns(export, catalog, cube, monkeypatch):
    monkeypatch.setitem(STYLE, "savefig.dpi", 60)
    export(
        "--figures",
        "figures",
        "--figure-format",
        "png",
        *["--panels", "map,slice", "--width", "3.5", "--field", "3", "--limits", "-9:4"],
    )
    catalog.figure(NAME, panels=["map", "slice"], width=3.5, field=3, limits=(-9, 4)).savefig("own.png")
    assert np.array_equal(imread("own.png"), imread(f"figures/{NAME}.png"))
    assert imread("own.png").shape[1] == 3.5 * 60


def test_only_the_chosen_panels_are_drawn_with_the_chosen_field_and_limits(searched):
    drawn = panels(searched.figure(NAME, panels="map,slice", field=1.5, limits="-9:4"))
    assert list(drawn) == ["map", "slice"]
    assert [axes.images[0].get_clim() for axes in drawn.values()] == [(-9, 4)] * 2
    south, north = drawn["map"].wcs.pixel_to_world(np.mean(drawn["map"].get_xlim()), drawn["map"].get_ylim())
    assert south.separation(north).arcmin == pytest.approx(2 * 1.5 * 12, abs=0.3)
    assert drawn["slice"].get_ylim() == pytest.approx((-18, 18), abs=0.2)


def test_a_field_far_wider_than_the_cube_loses_no_detail(searched):
    assert abs(searched.panels(NAME, field=20).wcs.wcs.cdelt[0]) <= 0.02


@pytest.mark.parametrize(
    ("choice", "complaint"),
    [
        ({"panels": "map,moment"}, "no panel 'moment'"),
        ({"width": 0.5}, "width"),
        ({"field": float("nan")}, "field"),
        ({"limits": "3:3"}, "must differ"),
        ({"images": "CO"}, "CO"),
    ],
)
def test_a_wrong_choice_is_refused_before_anything_is_written(searched, tmp_path, choice, complaint):
    with pytest.raises(UserError, match=complaint):
        searched.export(tmp_path / "shells.csv", figures=tmp_path / "figures", **choice)
    assert not (tmp_path / "shells.csv").exists()


@pytest.mark.parametrize("inches", [3.5, 7.2])
def test_type_is_legible_and_within_the_figure_at_any_width(catalog, cube, tmp_path, inches):
    catalog.add_image("dust", write_sky(tmp_path / "dust.fits", 1))
    add_objects(catalog, "stars", l_deg=[HOLE.l.deg], b_deg=[HOLE.b.deg])
    figure = catalog.figure(NAME, width=inches, equatorial=True)
    figure.draw_without_rendering()
    left, bottom, right, top = figure.get_tightbbox().extents
    assert figure.get_figwidth() == inches and min(left, bottom, inches - right, figure.get_figheight() - top) > -0.01
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 7


def test_panels_go_into_a_users_own_axes(catalog, cube):
    drawn, figure = catalog.panels(NAME), Figure()
    drawn.map(on_sky := figure.add_subplot(131, projection=drawn.wcs), v_kms=HOLE_KMS)
    drawn.map(plain := figure.add_subplot(132))
    drawn.slice(cut := figure.add_subplot(133))
    assert on_sky.wcs.pixel_to_world(*darkest(on_sky)).separation(HOLE).arcmin < 0.5
    assert (*darkest(plain), *darkest(cut)) == pytest.approx((8, 4, HOLE_KMS, 4), abs=0.8)


def test_with_its_surroundings_mostly_outside_the_cube_a_shell_is_drawn_as_observed_and_cropped(searched):
    figure = changed_figure(searched, {"radius_arcmin": 50.0}, "map,spectrum,slice")
    drawn = panels(figure)
    assert [np.ma.median(drawn[name].images[0].get_array()) for name in ("map", "slice")] == pytest.approx(
        [50, 50], abs=0.1
    )
    assert "surroundings" not in texts_of(figure) and "Delta T" not in texts_of(figure)
    turned_arcmin = 96 * (np.sin(np.radians(63)) + np.cos(np.radians(63)))  # the cube's height in latitude
    assert np.ptp(drawn["slice"].get_ylim()) == pytest.approx(turned_arcmin, abs=4)


def test_an_object_without_a_shell_is_drawn_at_the_lists_size_and_velocity(catalog, cube):
    add_objects(
        catalog, "nebulae", "hii", l_deg=[HOLE.l.deg], b_deg=[HOLE.b.deg], radius_arcmin=[9.0], v_lsr_kms=[64.0]
    )
    [listed] = catalog.rows(
        "SELECT list, entry, l_deg AS object_l_deg, b_deg AS object_b_deg FROM reference_objects WHERE list = 'nebulae'"
    )
    rejected = catalog.find(NAME) | {"radius_arcmin": 84.0, "v_lsr_kms": 40.0, "p_value": 0.3, "has_shell": False}
    limits = {"contrast_limit": 0.412, "stalled_contrast_limit": 1, "fast_contrast_limit": None}
    probe = rejected | listed | limits | {"probe_id": "probe1", "object": "Sh2-1", "result": "none"}
    figure = changed_figure(catalog, as_pictured(catalog.engine, probe), "map,slice")
    drawn = panels(figure)
    assert drawn["slice"].get_ylim() == pytest.approx((-18, 18), abs=0.2)
    assert darkest(drawn["slice"]) == pytest.approx((HOLE_KMS, 0), abs=0.8)
    assert "$61.9$ to $66.1$" in texts_of(figure) and "contrast ${<}0.42$ if expanding" in texts_of(figure)
    assert not drawn["map"].patches and "v_\\mathrm{exp}" not in texts_of(figure)


def test_a_shell_that_was_added_by_hand_says_so_with_its_p_value(searched):
    added = changed_figure(searched, {"origin": "hand", "p_value": 0.25}, "slice")
    assert "added by hand, $p = 0.25" in texts_of(added)
    assert "by hand" not in texts_of(searched.figure(NAME, panels="slice"))


def test_the_figure_of_a_fit_has_the_catalogs_images_and_matches(catalog, cube, tmp_path):
    catalog.add_image("dust", write_sky(tmp_path / "dust.fits", 1))
    add_objects(catalog, "stars", l_deg=[HOLE.l.deg], b_deg=[HOLE.b.deg])
    words = f"fit --at {HOLE.l.deg},{HOLE.b.deg},64 --radius 5 --v-exp 6 --hold all --panels map --width 3.5".split()
    places = "--cube", cube, "--figure", tmp_path / "fit.svg", "--catalog", catalog.path
    CliRunner().invoke(hishells, [*words, *map(str, places)], catch_exceptions=False)
    drawn = (tmp_path / "fit.svg").read_text()
    assert 'width="252pt"' in drawn and "Contours: dust" in drawn and "stars 1" in drawn


def test_a_map_can_have_a_spectrum_a_slice_and_finer_contours():
    contours = Contours("$CO", np.pad(np.ones((8, 8)), ((8, 24), (24, 8))), [0.5], "K.km/s")
    sky = SkyMap(
        np.zeros((10, 10)),
        Projection.about(30, 1, 10, 1),
        (0, 1),
        "K",
        contours=[contours],
        objects=[("", 30, 1), ("η Car 星", 30, 1)],
    )
    cut = Slice(-np.eye(1, 12, 11).reshape(3, 4), (0, 8), (-6, 6), (-1, 0))
    figure = sky_figure(sky, "b = −1°", spectrum=(np.arange(1, 8, 2), np.ones(4), (2, 4)), cut=cut)
    drawn = panels(figure)
    ring = drawn["map"].collections[0].get_paths()[0].vertices
    assert (ring.min(axis=0) + ring.max(axis=0)) / 2 == pytest.approx((6.5, 2.5))
    assert darkest(drawn["slice"]) == pytest.approx((7, 4))
    assert (figure.get_figwidth(), drawn["spectrum"].get_xlim()) == (3.5, (0, 8))
    assert "b = −1°" in texts_of(figure) and "Marked: (2)\xa0η Car \\u661f." in texts_of(figure)
    assert "Contours: \\$CO at 0.5 K km\xa0s$^{-1}$." in texts_of(figure)


def test_a_fit_is_drawn_as_it_is_with_its_objects_and_nothing_is_stored(catalog, cube):
    add_objects(catalog, "stars", l_deg=[HOLE.l.deg], b_deg=[HOLE.b.deg])
    before = catalog.contents()
    fit = catalog.fit(HOLE.l.deg, HOLE.b.deg, HOLE_KMS, 5, 6, hold="all", distance_kpc=2, cube=cube)
    figure = catalog.figure(fit, panels="map,slice")
    assert darkest(panels(figure)["slice"]) == pytest.approx((HOLE_KMS, 0), abs=0.8)
    assert all(text in texts_of(figure) for text in ("r = 5.0", r"d = 2.0 \pm 0.4", "stars 1"))
    assert catalog.contents() == before


def test_contours_and_matches_lie_on_their_source(catalog, cube, tmp_path):
    add_objects(catalog, "$\\odd$", l_deg=[HOLE.l.deg], b_deg=[HOLE.b.deg])
    sky = panels(catalog.figure(NAME, write_sky(tmp_path / "continuum.fits", 1), panels="map"))["map"]
    for x, y in (sky.collections[0].get_paths()[0].vertices.mean(axis=0), sky.lines[0].get_xydata()[0]):
        assert sky.wcs.pixel_to_world(x, y).separation(HOLE).arcmin < 0.5


def test_the_outline_points_along_the_position_angle(searched):
    drawn = panels(changed_figure(searched, {"axis_ratio": 0.5, "angle_deg": 30}))
    for label in ("channel 4", "map"):
        on_page = drawn[label].transData.transform(drawn[label].patches[0].get_xy()[:-1])
        right, up = max(on_page - on_page.mean(axis=0), key=np.linalg.norm)
        assert np.degrees(np.arctan2(-right, up)) % 180 == pytest.approx(30, abs=1.5)
    # An ellipse with semi-axes a and b reaches ab / hypot(a sin 30°, b cos 30°) along the meridian.
    assert drawn["slice"].patches[0].get_xy()[:, 1].max() == pytest.approx(12 / 0.875**0.5, rel=0.01)


def test_a_figure_is_one_page_even_when_the_cube_has_gone(export, cube):
    cube.unlink()
    export("--figures", "figures", "--panels", "map")
    assert b"/Count 1 " in Path(f"figures/{NAME}.pdf").read_bytes()


def texts_of(figure):
    return " ".join(text.get_text() for text in figure.findobj(Text))


def test_every_file_of_contours_is_drawn_and_a_cube_is_summed(catalog, cube, tmp_path):
    figure = catalog.figure(
        NAME, [write_sky(tmp_path / "dust.fits", 1), cube], levels={"dust.fits": [2, 5]}, panels="map"
    )
    assert [list(contours.levels) for contours in panels(figure)["map"].collections[:1]] == [[2, 5]]
    assert "Contours, green: dust.fits at 2, 5 K" in texts_of(figure)
    assert "Contours, magenta: cube.fits at" in texts_of(figure)
    assert "cube.fits is summed from $50.0$ to $70.0$" in texts_of(figure)


@pytest.mark.parametrize("equatorial", [False, True])
def test_each_image_gets_panels_with_its_source_where_the_hole_is(catalog, cube, tmp_path, equatorial):
    catalog.add_image("$dust", write_sky(tmp_path / "dust.fits", 1), levels=[5])
    catalog.add_image("CO", cube)
    drawn = panels(catalog.figure(NAME, equatorial=equatorial, panels="map,images"))
    ring = drawn["map"].collections[0].get_paths()[0].vertices
    assert drawn["map"].wcs.pixel_to_world(*(ring.min(axis=0) + ring.max(axis=0)) / 2).separation(HOLE).arcmin < 0.2
    offsets = CENTRE.icrs.spherical_offsets_to(HOLE.icrs) if equatorial else CENTRE.spherical_offsets_to(HOLE)
    assert darkest(drawn["image $dust"], -1) == pytest.approx([part.arcmin for part in offsets], abs=0.2)
    v_kms, inside = drawn["spectrum CO"].lines[1].get_data()
    assert v_kms[inside.argmin()] == pytest.approx(HOLE_KMS)


def test_an_image_that_has_gone_is_named_and_stops_no_figure(export, catalog, cube, tmp_path):
    catalog.add_image("dust", write_sky(tmp_path / "dust.fits", 1))
    assert "one of the cubes or images" in export("dust.fits", "--overwrite").stderr
    assert "NAME=1,2,5: dust" in export("--figures", "figures", "--levels", "CO=1,2").stderr
    (tmp_path / "dust.fits").unlink()
    assert "dust.fits, of the image dust, has gone" in export("--figures", "figures", "--panels", "map,images").stderr
    assert Path(f"figures/{NAME}.pdf").exists()


def test_shells_that_share_a_name_get_a_file_each(export, catalog):
    add_run(catalog, "field", {"radius_arcmin": [5.0, 20.0]}, cutouts=2)
    export("--cutouts", "cubes")
    assert sorted(fits.getval(path, "SHELL_R") for path in Path("cubes").iterdir()) == [5, 20]


def test_a_shell_with_nothing_to_show_is_named(export, catalog):
    add_run(catalog, "field", {"l_deg": [138.0]})
    assert "Neither the cube nor a stored cut-out is left of GSH138.00-01.00-060" in export("--cutouts", "cubes").stderr


@pytest.mark.parametrize("has_cube", [True, False])
def test_an_equatorial_figure_has_north_up_and_the_hole_in_its_place(catalog, cube, tmp_path, has_cube):
    if not has_cube:
        (tmp_path / "cube.fits").unlink()
    figure = catalog.figure(NAME, equatorial=True, panels="map")
    [axes] = [axes for axes in figure.axes if axes.get_label() == "map"]
    shown = axes.images[0].get_array()
    y, x = np.unravel_index(shown.argmin(), shown.shape)
    assert axes.wcs.pixel_to_world(x, y).separation(HOLE).arcmin < 1.5
    assert axes.wcs.wcs.lngtyp == "RA"


def test_a_map_with_oblong_pixels_keeps_the_skys_shape():
    projection = Projection("CAR", (30, 0), (9.5, 4.5), (-1 / 60, 0, 0, 2 / 60))
    figure = sky_figure(SkyMap(np.zeros((10, 20)), projection, (0, 1), "K", beam_arcmin=4))
    figure.draw_without_rendering()
    (width, height), beam = figure.axes[0].bbox.size, figure.axes[0].patches[0].get_window_extent().size
    assert (height, *beam) == pytest.approx((width, width / 5, width / 5), rel=0.01)


def survey(catalog, where="", **choices):
    """The axes of the survey's map, and the cautions."""
    cautions = []
    figure = survey_figures.survey_map(
        catalog.engine, catalog.rows("FROM runs"), ShellFilter.parse(where), cautions.append, **choices
    )
    return [axes for axes in figure.axes if axes.get_label() == "map"], cautions


def rings_on(axes):
    coloured = [each for each in axes.collections if isinstance(each, LineCollection) and each.get_array() is not None]
    return [ring for each in coloured for ring in each.get_segments()]


def ellipses_on(axes):
    return [axes.wcs.pixel_to_world(*ring.T) for ring in rings_on(axes)]


@pytest.mark.parametrize("equatorial", [False, True])
def test_the_surveys_map_has_the_column_density_under_its_shells(searched, monkeypatch, equatorial):
    monkeypatch.setattr(survey_figures, "MOST_VOXELS", 20_000)
    [axes], cautions = survey(searched, "v=50:70", equatorial=equatorial, width=3.5)
    column = axes.images[1].get_array()
    assert np.ma.median(column) == pytest.approx(1.823e18 * 50 * 20 / 1e20, rel=0.002) and not cautions
    y, x = np.unravel_index(column.argmin(), column.shape)
    assert axes.wcs.pixel_to_world(x, y).separation(HOLE).arcmin < 1
    assert ellipses_on(axes)[0].separation(CENTRE).arcmin == pytest.approx(12, abs=0.01)
    assert axes.wcs.wcs.lngtyp == ("RA" if equatorial else "GLON")
    assert (column.mask.mean() < 0.02) == equatorial  # the cube is upright in RA and Dec


def test_the_surveys_map_crosses_zero_longitude_and_names_a_missing_cube(catalog):
    add_run(catalog, "centre", {"l_deg": [0.1, 358.0], "radius_arcmin": 30.0}, l_min_deg=357, l_max_deg=3)
    add_objects(catalog, "$stars", l_deg=[1.0, 90.0], b_deg=[0.5, 0.5])
    [axes], [caution] = survey(catalog, width=3.5)
    assert axes.wcs.pixel_to_world(axes.get_xlim(), 0).l.deg == pytest.approx((3, 357), abs=0.02)
    assert [np.ptp(ring.l.wrap_at("180d").deg) for ring in ellipses_on(axes)] == pytest.approx([1, 1], abs=0.01)
    [star] = axes.wcs.pixel_to_world(*axes.lines[0].get_data())
    assert (star.l.deg, star.b.deg) == pytest.approx((1, 0.5)) and "centre.fits" in caution
    [axes], _ = survey(catalog, "l=359:2", width=3.5)
    assert axes.wcs.pixel_to_world(axes.get_xlim(), 0).l.deg == pytest.approx((2, 359), abs=0.02)


def test_a_survey_round_the_sky_is_cut_into_strips(catalog):
    add_run(
        catalog,
        "plane",
        {"l_deg": [180.0], "radius_arcmin": 60.0},
        l_min_deg=0,
        l_max_deg=360,
        b_min_deg=-10,
        b_max_deg=10,
    )
    strips, _ = survey(catalog, width=3.5)
    middles = [axes.wcs.pixel_to_world(np.mean(axes.get_xlim()), 0).l.deg for axes in strips]
    assert middles == pytest.approx([135, 45, 315, 225], abs=0.5)
    [(ring, axes)] = [(ring, axes) for axes in strips for ring in rings_on(axes)]
    assert np.ptp(ring[:, 0]) < 0.03 * np.ptp(axes.get_xlim())  # it lies on the seam


@pytest.mark.parametrize("where", ["v=200:300", "v=:-200", "l=200:210", "b=30:40"])
def test_a_map_of_what_no_cube_covers_is_refused(catalog, cube, tmp_path, where):
    with pytest.raises(UserError, match="would be blank: no cube was searched there"):
        catalog.export(where=where, map=tmp_path / "map.png")
    assert not (tmp_path / "map.png").exists()


def test_a_map_of_blank_channels_says_why_it_has_no_gas(searched):
    runs, cautions = [run | {"blank_channels": str([*range(20)])} for run in searched.rows("FROM runs")], []
    survey_figures.survey_map(searched.engine, runs, ShellFilter.parse("v=35:45"), cautions.append, width=3.5)
    assert cautions == ["The map lacks the gas of one cube. cube.fits has no data between those velocities."]


def test_a_map_of_thousands_of_shells_is_a_small_file(catalog, tmp_path):
    add_run(catalog, "field", random_candidates(2500))
    catalog.export(map=tmp_path / "map.pdf", width=3, progress=lambda text: None)
    assert (tmp_path / "map.pdf").stat().st_size < 1.5e6  # as vectors, each shell takes about 1 kB
