import json
import shutil

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord

from hishells_tui import Catalog, UserError, fit_shell, open_catalog, open_cube
from hishells_tui.catalog import schema
from hishells_tui.catalog.query.runs import job
from hishells_tui.cube.reader import Cube
from hishells_tui.cube.sky import separation_arcmin
from hishells_tui.detect.multiscale import propose
from hishells_tui.detect.registry import METHODS
from hishells_tui.pipeline.recipe import Recipe
from tests.catalog.builders import add_objects
from tests.detect import fields

GEOMETRY = ("l_deg", "b_deg", "v_lsr_kms", "radius_arcmin", "v_exp_kms")
LARGEST = "radius=14:20 score=0.5"


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("searched")
    Catalog(folder / "catalog").run(fields.write(folder / "cube.fits", fields.field()), jobs=1)
    return folder


@pytest.fixture
def catalog(searched, hishells, tmp_path):
    shutil.copytree(searched / "catalog", tmp_path / "hishells-catalog")
    return open_catalog()


@pytest.fixture
def without_cube(searched):
    cube = searched / "cube.fits"
    moved = cube.rename(searched / "elsewhere.fits")
    yield
    moved.rename(cube)


@pytest.fixture
def shell(catalog):
    return catalog.page(LARGEST)[0]


def at(shell, radii=0.0, kms=0.0):
    return f"{shell['l_deg'] + radii * shell['radius_arcmin'] / 60},{shell['b_deg']},{shell['v_lsr_kms'] + kms}"


def test_a_rough_guess_ends_at_the_blind_searchs_fit(hishells, shell):
    [fitted] = json.loads(hishells(f"fit --at {at(shell, 1 / 3, 4)} --format json").stdout)
    assert list(fitted) == list(schema.statements()["stored_candidates"].columns)
    assert separation_arcmin(fitted["l_deg"], fitted["b_deg"], shell["l_deg"], shell["b_deg"]) < 0.6
    assert fitted["v_lsr_kms"] == pytest.approx(shell["v_lsr_kms"], abs=0.5)
    for name in ("radius_arcmin", "v_exp_kms", "wall_k_kms_arcmin2"):
        assert fitted[name] == pytest.approx(shell[name], rel=0.1)


def test_a_cube_needs_no_catalog_and_gives_physics_pictures_and_a_figure(hishells, cube, tmp_path):
    page = hishells("fit --cube cube.fits --at 134.63,0.29,-41 --distance 2 --figure shell.png").stdout
    assert all(word in page for word in ("score", "Msun", "20% assumed", "Spectrum", "Map"))
    assert "sigma" not in page
    assert "above zero" in hishells("fit --cube cube.fits --at 134.63,0.29,-41 --distance -1", 1).stderr
    assert {path.name for path in tmp_path.iterdir()} == {"cube.fits", "shell.png"}


def test_held_values_stay_as_they_were_given(cube):
    fitted = fit_shell(cube, 134.6, 0.29, -41, 0.3 * u.deg, 10, hold=("radius_arcmin", "v"))
    assert (fitted["radius_arcmin"], fitted["v_lsr_kms"]) == (18, -41)
    assert fitted["radius_error_arcmin"] is np.ma.masked
    assert fitted["l_deg"] == pytest.approx(134.63, abs=0.02)


def test_only_the_neighbourhood_is_read(tmp_path, monkeypatch):
    sky = fields.field(shape=(64, 96, 600))
    cube, widths, read_box = open_cube(fields.write(tmp_path / "wide.fits", sky)), [], Cube.__getitem__
    monkeypatch.setattr(Cube, "__getitem__", lambda *box: widths.append((part := read_box(*box)).shape[2]) or part)
    fitted = fit_shell(cube, *cube.grid.to_galactic(66, 62), -41)
    assert fitted["radius_arcmin"] == pytest.approx(16.8, rel=0.1)
    assert 0 < max(widths) < 150


@pytest.mark.parametrize(
    ("guess", "message"),
    [
        ({"l_deg": 10}, "outside the array, which covers l 134"),
        ({"v_lsr_kms": 300}, "outside the array"),
        ({"b_deg": 100}, "from -90 to 90"),
        ({"l_deg": None}, "plain number"),
        ({"l_deg": 135.7}, "is blank"),
        ({"l_deg": 134.4}, "no gas above the noise"),
        ({"radius_arcmin": 0.1}, "cannot be measured"),
        ({"radius_arcmin": 3 * u.pc}, "cannot be in pc"),
        ({"hold": "radius"}, "Give the radius"),
        ({"hold": "mass"}, "cannot be held"),
        ({"axis_ratio": 1.5}, "from 0.2 to 1"),
        ({"morphology": "round"}, "not a morphology"),
        ({"method": "daigle2003"}, "cannot fit"),
    ],
)
def test_a_place_that_cannot_be_fitted_says_why(guess, message):
    sky = fields.gas()
    sky[:, :, :32], sky[:, :, 52:] = np.nan, np.random.default_rng(0).normal(0, 1, (64, 96, 44))
    with pytest.raises(UserError, match=message):
        fit_shell(sky, **{"l_deg": 135.1, "b_deg": 0, "v_lsr_kms": -55} | guess, header=fields.grid_of(sky).header())


def test_a_place_that_the_network_all_but_rules_out_is_still_fitted(monkeypatch):
    monkeypatch.setattr(propose, "EVEN_ODDS_RESPONSE", -50)  # so that every response is negative
    sky = fields.gas((40, 48, 48))
    fitted = fit_shell(sky, 135, 0, -55, header=fields.grid_of(sky).header())
    assert fitted["score"] < 0.01 and fitted["radius_arcmin"] > 0


def test_a_place_outside_every_searched_cube_says_so(hishells, catalog):
    assert "No searched cube holds" in hishells("fit --at 10,0,0", 1).stderr


def test_a_saved_fit_is_added_once_with_its_masses_and_picture(hishells, cube):
    for verdict in ("likely", "shell"):
        hishells(f"fit --cube cube.fits --at 134.63,0.29,-41 --save {verdict}")
        [shell] = open_catalog().page()
        assert shell["verdict"] == verdict and shell["swept_mass_msun"] > 0
    assert open_catalog().cutout(shell).l_deg == shell["l_deg"]


def test_a_corrected_shell_is_measured_anew_and_its_picture_follows_it_and_the_undo(catalog, shell):
    reviewer = catalog.reviewer("a")
    reviewer.record(shell, correction={"l_deg": shell["l_deg"] + 0.8})
    moved = catalog.find(shell)
    assert shell["contrast"] > 0.5 > 2 * moved["contrast"]
    assert moved["missing_k_kms_arcmin2"] < 0.3 * shell["missing_k_kms_arcmin2"]
    assert catalog.cutout(moved["candidate_id"]).l_deg == moved["l_deg"]
    reviewer.undo()
    assert catalog.find(shell)["contrast"] == shell["contrast"]
    assert catalog.cutout(shell).l_deg == shell["l_deg"]


def test_an_added_shell_is_measured(hishells, catalog):
    hishells("review --add --centre 135.5,0.6 --v -55 --radius 9 --v-exp 8")
    [added] = catalog.page("verdict=shell")
    assert added["wall_error_k_kms_arcmin2"] > 0 and added["score"] is None
    assert catalog.cutout(added).l_deg == 135.5


def test_an_added_shell_that_cannot_be_measured_says_why_and_still_has_its_picture(hishells, catalog):
    assert "cannot be measured" in hishells("review --add --centre 135.5,0.6 --v -55 --radius 1 --v-exp 8").stderr
    [added] = catalog.page("verdict=shell")
    assert added["contrast"] is None and added["ra_deg"] and catalog.cutout(added).l_deg == 135.5


def test_without_the_cube_the_cutout_serves_as_far_as_it_reaches(hishells, catalog, shell, without_cube):
    hishells(f"review {shell['name']} --radius {1.03 * shell['radius_arcmin']}")
    nudged = catalog.find(shell)["missing_k_kms_arcmin2"]
    assert nudged == pytest.approx(shell["missing_k_kms_arcmin2"], rel=0.3) and nudged != shell["missing_k_kms_arcmin2"]
    assert "stored cut-out" in hishells(f"fit {shell['name']}").stderr

    assert "no longer there" in hishells(f"review {shell['name']} --radius {2 * shell['radius_arcmin']}").stderr
    doubled = catalog.find(shell)
    assert doubled["missing_mass_msun"] is doubled["contrast"] is doubled["ambient_density_cm3"] is None
    assert "does not reach" in " ".join(hishells(f"show {shell['name']}").stdout.split())


def test_corrections_from_two_copies_leave_no_mass_until_the_whole_is_measured(hishells, catalog, shell, tmp_path):
    other = Catalog(shutil.copytree(catalog.path, tmp_path / "other"))
    catalog.reviewer("a").record(shell["name"], correction={"radius_arcmin": 18})
    other.reviewer("b").record(shell["name"], correction={"v_exp_kms": 11})
    hishells("merge other")
    assert catalog.find(shell)["missing_mass_msun"] is None
    hishells(f"fit {shell['name']} --hold all --save")
    assert catalog.find(shell)["missing_mass_msun"] > 0


def test_renew_measures_the_shells_of_0_1_0_in_their_cutouts_and_corrects_none(hishells, tmp_path, request):
    shutil.copytree(request.config.rootpath / "tests/catalog/format1", tmp_path / "hishells-catalog")
    catalog = open_catalog()
    old, entries = catalog.page("sort=l"), catalog.rows("FROM review_log ORDER BY review_id")
    assert "`hishells renew` corrects them" in " ".join(hishells(f"show {old[1]['name']}").stdout.split())
    assert "Masses are too low" in hishells("export shells.ecsv").stderr
    assert "Masses are too low" in (tmp_path / "shells.ecsv").read_text()
    assert old[-1]["origin"] == "hand" and old[-1]["missing_k_kms_arcmin2"] is None
    other = Catalog(shutil.copytree(catalog.path, tmp_path / "other"))

    assert "stored cut-outs" in hishells("renew").stdout
    kept = (*GEOMETRY, "candidate_id", "verdict", "score", "radius_error_arcmin", "is_corrected")
    for before, after in zip(old, catalog.page("sort=l"), strict=True):
        assert [after[name] for name in kept] == [before[name] for name in kept]
        assert not after["masses_are_too_low"] and after["spin_temperature_k"] >= 125
        assert after["distance_rule"] == "reid2019"
    assert catalog.rows("FROM review_log ORDER BY review_id") == entries
    assert "measured again: 0 of" in hishells("renew").stdout
    assert other.merge(catalog.path).has_measurements and not other.rows("FROM shells WHERE masses_are_too_low")


def test_renew_gives_an_earlier_measurement_the_masses_of_a_new_run(searched, tmp_path):
    [new] = Catalog(searched / "catalog").rows("FROM candidates WHERE radius_arcmin > 14 ORDER BY score DESC LIMIT 1")
    [run] = Catalog(searched / "catalog").rows("SELECT * EXCLUDE (run_id) FROM runs")
    halved = new | {"missing_k_kms_arcmin2": new["missing_k_kms_arcmin2"] / 2, "measurement_version": None}
    catalog = Catalog(tmp_path / "old")
    with job(catalog.engine, "run", "old") as started:
        started.write("candidates", halved)
        started.write("runs", run | {"run_id": new["run_id"]})
        started.publish_run(new["run_id"])
    catalog.reviewer("a").record(new, "shell")
    assert "measured again: 1 of 1" in catalog.renew()[0]
    for view in ("candidates", "shells"):
        [renewed] = catalog.rows(f"FROM {view}")
        assert renewed["missing_k_kms_arcmin2"] == pytest.approx(new["missing_k_kms_arcmin2"], rel=0.02)
        assert renewed["p_value"] is None
    catalog.reviewer("a").record(new, correction={"radius_arcmin": 1.3 * new["radius_arcmin"]})
    assert catalog.find(new)["missing_k_kms_arcmin2"] != renewed["missing_k_kms_arcmin2"]


def fit_row(hishells, line):
    return json.loads(hishells(f"fit {line} --format json").stdout)[0]


def test_the_first_line_says_whether_a_fit_stands_out_and_a_saved_one_keeps_its_p_value(hishells, catalog, shell):
    assert hishells(f"fit --at {at(shell, 0.2, 2)}").stdout.startswith("Stands out from the turbulence")
    assert hishells("fit --at 135.5,0.5,-60 --save").stdout.startswith("Does not stand out from the turbulence")
    [added] = catalog.page("verdict=shell")
    assert added["origin"] == "hand" and added["p_value"] > 0.05
    assert f"added by hand, p {added['p_value']:.2g}" in hishells(f"show {added['name']}").stdout
    # Its place is now that of a chance peak, which must not pass for one that was chosen beforehand.
    assert fit_row(hishells, added["name"])["p_value"] >= added["p_value"]
    hishells(f"review {added['name']} --radius {1.05 * added['radius_arcmin']}")
    assert catalog.find(added)["p_value"] >= added["p_value"]


def test_holding_all_changes_nothing_of_a_shell_that_was_just_found(hishells, tmp_path):
    cube = fields.gas((40, 96, 96))
    fields.add_shell(cube, 20, 30, 30, 9, 3, caps=False, axis_ratio=0.7)
    fields.add_shell(cube, 20, 64, 64, 11, 6)
    hishells(f"run {fields.write(tmp_path / 'two.fits', cube).name} --jobs 1")
    kept = (*GEOMETRY, "score", "morphology", "v_exp_is_limit", "axis_ratio", "angle_deg")
    for shell in open_catalog().page("radius=8: score=0.5", limit=2):
        measured = fit_row(hishells, f"{shell['candidate_id']} --hold all")
        assert [measured[name] for name in kept] == [shell[name] for name in kept]
        assert measured["wall_k_kms_arcmin2"] == pytest.approx(shell["wall_k_kms_arcmin2"], rel=0.01)


def test_a_morphology_or_a_speed_that_is_given_is_kept(hishells, catalog, shell):
    stalled = fit_row(hishells, f"{shell['name']} --hold all --morphology stalled --save")
    assert (stalled["morphology"], stalled["v_exp_is_limit"]) == ("stalled", True)
    assert stalled["wall_k_kms_arcmin2"] != pytest.approx(shell["wall_k_kms_arcmin2"], rel=0.02)
    hishells(f"review {shell['name']} --radius 17")
    assert catalog.find(shell)["morphology"] == "stalled"
    hishells(f"review {shell['name']} --v-exp 9")
    again = catalog.find(shell)
    assert (again["morphology"], again["v_exp_is_limit"], again["v_exp_kms"]) == ("expanding", False, 9)


def test_an_axis_ratio_or_an_angle_is_held_and_the_other_is_fitted():
    sky = fields.gas((40, 96, 96))
    fields.add_shell(sky, 20, 48, 48, 13, 6, axis_ratio=0.6, angle_deg=60)  # from west through north, so 150 degrees
    guess = {"l_deg": 135, "b_deg": 0, "v_lsr_kms": -54, "header": fields.grid_of(sky).header()}
    fitted = fit_shell(sky, **guess, axis_ratio=0.65)
    assert fitted["axis_ratio"] == 0.65 and fitted["angle_deg"] == pytest.approx(150, abs=10)
    whole = fit_shell(sky, **guess, radius_arcmin=15, v_exp_kms=10, axis_ratio=0.6, angle_deg=-30, hold="all")
    assert (whole["axis_ratio"], whole["angle_deg"]) == (0.6, 150)


def test_a_moved_cube_is_read_as_its_run_read_it_and_another_is_refused(hishells, tmp_path):
    sky = fields.field(shells=[(20, 32, 32, 10, 6)], shape=(40, 64, 64))
    cube = fields.write(tmp_path / "milli.fits", 1000 * sky)
    hishells("run milli.fits --unit mK --jobs 1")
    catalog = open_catalog()
    [shell] = catalog.page(limit=1)
    cube.rename(tmp_path / "moved.fits")
    fields.write(tmp_path / "other.fits", 999 * sky)
    assert "not the cube in which" in hishells(f"fit {shell['name']} --cube other.fits --save", 1).stderr
    hishells(f"fit {shell['name']} --cube moved.fits --hold all --save")
    assert catalog.find(shell)["swept_mass_msun"] == pytest.approx(shell["swept_mass_msun"], rel=0.01)
    assert "with another unit" in hishells(f"fit {shell['name']} --cube moved.fits --hold all --unit K").stderr


@pytest.mark.parametrize(
    ("run", "said"),
    [
        ({"model": "/gone/perseus.npz", "model_hash": "0"}, "/gone/perseus.npz, has gone"),
        ({"model": "shipped", "model_hash": "0"}, "has changed"),
    ],
)
def test_without_the_runs_model_its_settings_are_kept_and_the_model_that_is_used_is_named(catalog, run, said):
    [stored] = catalog.rows("FROM runs")
    recipe = Recipe.for_fits(stored | {"settings": '{"max_radius_px": 20}'} | run)
    note = recipe.note
    assert recipe.settings.max_radius_px == 20 and said in note and METHODS["multiscale"].load_model().hash in note
    assert Recipe.for_fits(stored).note is None


def test_a_place_may_be_an_ra_and_dec_or_an_object_and_a_shell_the_start_of_its_name(hishells, catalog, shell):
    add_objects(catalog, "star", l_deg=[shell["l_deg"]], b_deg=[shell["b_deg"]])
    icrs = SkyCoord(shell["l_deg"], shell["b_deg"], unit="deg", frame="galactic").icrs
    for place in (icrs.to_string("hmsdms", sep=":").replace(" ", ","), "star1"):
        assert [row["name"] for row in catalog.page(f"near={place},1 score=0.5")] == [shell["name"]]
        assert catalog.place(f"{place},-41") == pytest.approx((shell["l_deg"], shell["b_deg"], -41), abs=1e-3)
    assert fit_row(hishells, "star1")["v_lsr_kms"] == pytest.approx(shell["v_lsr_kms"], abs=1)  # the list gives none
    assert catalog.find(shell["name"][:-1].lower())["candidate_id"] == shell["candidate_id"]
    assert "Several names" in hishells("show GSH13", 1).stderr
    assert "No listed object is called 'star2'" in hishells("query --near star2,5", 1).stderr


def test_a_shell_that_is_held_whole_is_compared_where_it_stands_with_no_search(monkeypatch):
    monkeypatch.setattr(type(METHODS["multiscale"]), "all_fits", None)
    sky = fields.field(shells=[(20, 30, 30, 9, 6)], shape=(40, 96, 96))
    cube = open_cube(sky, fields.grid_of(sky).header())
    on, off = (fit_shell(cube, *cube.grid.to_galactic(at, at), -54, 11, 10, "all")["p_value"] for at in (30, 62))
    assert on < 0.01 and off > 0.05


def test_a_run_of_an_older_model_is_fitted_and_probed_with_the_current_one_and_says_so(hishells, tmp_path, request):
    sky = fields.field(shells=[(20, 32, 32, 10, 6)], shape=(40, 64, 64))
    older = request.config.rootpath / "tests/detect/model_format2.npz"
    catalog = Catalog("hishells-catalog")
    catalog.run(fields.write(tmp_path / "sky.fits", sky), model=older, jobs=1)
    assert "The standard model" in hishells("fit --at 135,0,-54 --save").stderr
    add_objects(catalog, "star", l_deg=[135.0], b_deg=[0.0])
    probes = catalog.probe("star", jobs=1)
    for said in (catalog.page("verdict=none", 1)[0]["model_note"], probes["model_note"][0], probes.meta["notes"][0]):
        assert "model_format2.npz, is of a design that can only search" in said
