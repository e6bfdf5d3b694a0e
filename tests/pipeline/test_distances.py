import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

from hishells_tui import find_shells, open_catalog
from hishells_tui.catalog.query.shells import PLACE
from hishells_tui.cube.grid import Grid
from tests.detect import fields


def rules():
    return {shell["distance_rule"] for shell in open_catalog().page()}


def test_a_run_with_a_curve_sets_the_catalogs_rule_without_a_new_search(hishells, small_cube, tmp_path):
    hishells("run cube.fits")
    assert rules() == {"reid2019"}
    said = hishells("run cube.fits --set rotation_curve=flat")
    assert "curve is now flat" in said.stderr and "skipped" in said.stdout
    assert rules() == {"flat"}
    fields.write(tmp_path / "other.fits", sky := fits.getdata(small_cube), fields.grid_of(sky, 125))
    hishells("run other.fits")
    assert rules() == {"flat"}
    assert "R0 = 8.5 kpc" in hishells("distances --curve paper").stdout
    assert rules() == {"paper"}
    alone = find_shells(small_cube, rotation_curve="paper")[0]
    assert alone["kinematic_kpc"] == pytest.approx(open_catalog().find(alone)["distance_kpc"])


def test_a_run_names_the_galaxy_in_its_cube_and_takes_the_distance_that_it_suggests(hishells, small_cube, tmp_path):
    sky = fits.getdata(small_cube)
    fields.write(tmp_path / "galaxy.fits", sky, Grid.galactic(sky.shape, 121.2, -21.6, -60, beam_arcmin=1.2))
    assert "--distance 783,25" in hishells("run galaxy.fits").stderr
    [count] = json.loads(hishells("distances --format json").stdout)
    assert "M31" in count["distance"] and count["with_sizes"] == 0
    hishells("run galaxy.fits --distance 783,25")
    for shell in open_catalog().page():
        assert shell["radius_pc"] == pytest.approx(783_000 * np.radians(shell["radius_arcmin"] / 60))
    assert "150 K" in hishells("distances --run galaxy.fits --inclination 77 --spin-temperature 150").stderr
    assert "from 0 to 85" in hishells("distances --run galaxy.fits --inclination 90", status=1).stderr
    shell = open_catalog().page()[0]
    assert (shell["name"][:6], shell["inclination_deg"], shell["spin_temperature_is_given"]) == ("HISJ00", 77, True)
    hishells("distances --run galaxy.fits --distance kinematic")
    assert json.loads(hishells("distances --format json").stdout) == [count]


def test_a_run_at_another_galaxys_distance_names_its_shells_in_ra_and_dec(hishells, small_cube):
    hishells("run cube.fits --distance 3600")
    found = open_catalog().page()[0] | {"radius_arcmin": 30.0}
    added = open_catalog().reviewer("reviewer-a").add_shell({name: found[name] for name in PLACE})
    assert {shell["name"][:4] for shell in [added, *open_catalog().page()]} == {"HISJ"}


def test_a_run_measures_the_disc_of_gas_with_its_holes(hishells, tmp_path):
    y, x = np.indices((100, 100)) - 49.5
    is_gas = (np.hypot(x, y) < 30) & (np.hypot(x - 10, y) > 8)
    line_k = 5 * np.exp(-0.5 * (np.arange(-20, 20) / 6) ** 2)  # twice the column at the edge of a disc
    sky = line_k[:, None, None] * is_gas + np.random.default_rng(0).normal(0, 3, (40, 100, 100))
    fields.write(tmp_path / "disc.fits", sky.astype("f4"), Grid.galactic(sky.shape, 100, 30, 600, beam_arcmin=1.2))
    hishells("run disc.fits")
    assert open_catalog().rows("FROM runs")[0]["gas_fraction"] == pytest.approx(np.pi * 0.3**2, rel=0.05)


@pytest.mark.parametrize("distance", ["0", "-3", "7.7Mpc", "1,2,3", "5,-1"])
def test_a_wrong_distance_stops_a_run_before_it_starts(hishells, tmp_path, distance):
    assert "distance" in hishells(f"run cube.fits --distance={distance}", status=1).stderr
    assert not list(tmp_path.iterdir())


def test_a_catalog_of_format_1_names_the_command_that_renews_its_distances(hishells, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "catalog" / "format1", tmp_path / "hishells-catalog")
    assert "distances --renew" in hishells("distances").stderr
    assert not hishells("distances --renew").stderr
    assert rules() == {"reid2019"}
