import pytest
from click.testing import CliRunner

from hishells_tui import Catalog
from hishells_tui.cli import hishells
from hishells_tui.pipeline.simulated import write_simulation
from tests.catalog.builders import add_run


def show(folder, *arguments):
    return CliRunner().invoke(hishells, ["--catalog", str(folder), "show", *arguments])


def test_show_prints_the_measurements_and_every_picture_in_ascii(tmp_path):
    add_run(Catalog(tmp_path), "field", {"v_lsr_kms": [-94.0], "radius_arcmin": 37.0}, cutouts=1)
    Catalog(tmp_path).reviewer("reviewer-a").record("GSH138.00-01.00-094", "shell", note="\x1b[2J")
    output = show(tmp_path, "gsh138.00-01.00-094").stdout
    assert output.isascii() and "\x1b" not in output and max(map(len, output.splitlines())) <= 80
    for text in ("radius  37.0'", "reviewer-a: shell", "Spectrum", "km/s", "Map", "Slice", "Channels", "Profile"):
        assert text in output


def test_show_warns_of_a_bright_centre_and_of_physics_from_a_stored_distance_within_its_error(tmp_path):
    stored = dict.fromkeys(("distance_rule", "near_is_bounded", "kinematic_low_kpc", "kinematic_high_kpc"))
    stored |= {"distance_near_kpc": 0.1, "distance_near_error_kpc": 0.7}  # as 0.1.0 wrote it
    add_run(Catalog(tmp_path), "field", {"contrast": [-0.2], **stored})
    output = show(tmp_path, "GSH138.00-01.00-060").stdout
    assert "20% brighter" in output and "smaller than its error" in output and "distances --renew" in output


def test_show_gives_both_sides_of_an_ambiguous_distance_and_angles_in_their_own_unit(tmp_path):
    add_run(Catalog(tmp_path), "field", {"l_deg": 30, "b_deg": 1, "v_lsr_kms": [1, 60], "radius_arcmin": [0.4, 150]})
    local, inner = (show(tmp_path, f"GSH030.00+01.00+{v:03}").stdout for v in (1, 60))
    for text in ('24.0"', "to 14) kpc", "ambiguous", "not bounded", "reid2019"):
        assert text in local
    assert "2.5deg" in inner and "chance" in inner and "not bounded" not in inner


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [([], "either"), (["a", "--at", "1,2,3"], "either"), (["--at", "1"], "L,B,V"), (["nobody"], "No shell")],
)
def test_show_says_what_is_wrong(tmp_path, arguments, reason):
    add_run(Catalog(tmp_path), "field", {"score": [0.9]})
    result = show(tmp_path, *arguments)
    assert result.exit_code and reason in result.stderr


def test_show_at_says_where_a_place_dropped_out_even_once_the_cube_has_gone(tmp_path):
    cube, folder = tmp_path / "sky.fits", tmp_path / "catalog"
    write_simulation(cube, "cascade", 1, 48, 0, 135)
    CliRunner().invoke(hishells, ["run", str(cube), "--catalog", str(folder), "--set", "min_score=1"])
    output = show(folder, "--at", "135,0.5,-50").stdout
    assert "dropped at" in output and "Spectrum" in output
    added = ["review", "--add", "--centre", "135,0.5", "--v", "-50", "--radius", "5", "--v-exp", "8"]
    CliRunner().invoke(hishells, [*added, "--catalog", str(folder)])
    cube.unlink()
    assert "Spectrum" in show(folder, "GSH135.00+00.50-050").stdout
    output = show(folder, "--at", "135,0.5,-50").stdout
    assert "dropped at" in output and "The cube has moved" in output
    assert "No searched cube holds" in show(folder, "--at", "10,0,0").stderr
