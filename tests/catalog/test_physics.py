import astropy.constants as const
import astropy.units as u
import numpy as np
import pytest

from hishells_tui.errors import UserError
from tests.catalog.builders import add_objects, add_run

SHELL = {"b_deg": -2, "radius_arcmin": 30, "v_exp_kms": 10, "missing_k_kms_arcmin2": 4e5, "wall_k_kms_arcmin2": 3e5}
ERRORS = {
    "radius_arcmin": "radius_error_arcmin",
    "v_exp_kms": "v_exp_error_kms",
    "missing_k_kms_arcmin2": "missing_error_k_kms_arcmin2",
    "wall_k_kms_arcmin2": "wall_error_k_kms_arcmin2",
}


@pytest.mark.parametrize(
    ("expression", "published"),
    [
        ("age_myr(180, 11.8, 2 / 7)", 4.3),  # GSH 138-01-94: Stil & Irwin (2001)
        ("age_myr(260, 7, 1)", 36),  # a hole in NGC 628: Bagetakos et al. (2011)
        ("explosion_energy_erg(pow(10, -1.1), 260, 7)", 1.6e51),
    ],
)
def test_published_values_come_back(catalog, expression, published):
    assert catalog.rows(f"SELECT {expression} AS x")[0]["x"] == pytest.approx(published, rel=0.04)


def test_sizes_masses_and_energies_follow_from_the_constants_of_nature(catalog):
    add_run(catalog, "a", SHELL)
    shell = physics_at(catalog, 2, 0.1)
    arcmin = 2 * u.kpc * u.arcmin.to(u.rad)
    mass_per_k_kms = 1.823e18 / u.cm**2 * arcmin**2 * (const.m_p + const.m_e)
    expected = {
        "radius_pc": (30 * arcmin).to_value(u.pc),
        "height_pc": -69.8,
        "missing_mass_msun": (4e5 * mass_per_k_kms).to_value(u.Msun),
        "swept_mass_msun": (3e5 * mass_per_k_kms).to_value(u.Msun),
        "ambient_density_cm3": (4e5 * 1.823e18 / u.cm**2 / (4 / 3 * np.pi * 30**3 * arcmin)).to_value(u.cm**-3),
        "kinetic_energy_erg": (3e5 * mass_per_k_kms * (10 * u.km / u.s) ** 2 / 2).to_value(u.erg),
        "age_myr": (0.6 * 30 * arcmin / (10 * u.km / u.s)).to_value(u.Myr),
    }
    assert {name: shell[name] for name in expected} == pytest.approx(expected, rel=0.002)


def test_what_cannot_be_derived_is_null(catalog):
    add_run(catalog, "a", {"l_deg": [130, 180], "v_exp_kms": 0.0, "missing_k_kms_arcmin2": -5.0})
    hollow, anticentre = catalog.page("sort=l")
    assert hollow["radius_pc"] > 0
    assert hollow["age_myr"] is hollow["missing_mass_msun"] is hollow["explosion_energy_erg"] is None
    assert anticentre["distance_kpc"] is anticentre["distance_source"] is anticentre["radius_pc"] is None
    assert "anticentre" in anticentre["no_distance_reason"]


QUANTITIES = ("radius_pc", "missing_mass_msun", "swept_mass_msun", "ambient_density_cm3", "age_myr")
QUANTITIES += ("kinetic_energy_erg", "explosion_energy_erg")


def physics_at(catalog, kpc, error_kpc):
    at = "SELECT *, ?::DOUBLE AS distance_kpc, ?::DOUBLE AS distance_error_kpc FROM candidates"
    return catalog.rows(f"WITH placed AS ({at}) FROM with_physics('placed')", [kpc, error_kpc])[0]


def test_with_physics_keeps_the_columns_that_it_is_given(catalog):
    add_run(catalog, "a", SHELL)
    at = "SELECT *, 2.0 AS distance_kpc, 0.1 AS distance_error_kpc, 7 AS _r FROM candidates"
    assert catalog.rows(f"WITH placed AS ({at}) SELECT _r FROM with_physics('placed')") == [{"_r": 7}]


def part(shell, name, which):
    return shell[f"_{which}_".join(name.rsplit("_", 1))]


def test_the_physics_at_the_ends_of_the_distances_interval_are_the_ends_of_their_own(catalog):
    add_run(catalog, "a", SHELL)
    shell, nearest, furthest = physics_at(catalog, 2, 1.2), physics_at(catalog, 0.8, 0), physics_at(catalog, 3.2, 0)
    for name in QUANTITIES:
        ends = sorted([nearest[name], furthest[name]])
        assert [part(shell, name, "low"), part(shell, name, "high")] == pytest.approx(ends)


@pytest.mark.parametrize("error_kpc", [None, 0.1, 1.5, 2, 50])
def test_no_interval_reaches_below_zero(catalog, error_kpc):
    add_run(catalog, "a", SHELL | {error: 3 * SHELL[name] for name, error in ERRORS.items()})
    shell = physics_at(catalog, 2, error_kpc)
    for name in QUANTITIES:
        assert 0 < part(shell, name, "low") < shell[name] < part(shell, name, "high")
        assert 2 * part(shell, name, "error") == pytest.approx(part(shell, name, "high") - part(shell, name, "low"))


def test_a_shell_in_another_galaxy_has_a_size_but_no_height(catalog):
    add_run(catalog, "a", SHELL)
    shell = physics_at(catalog, 50, 1)
    assert shell["radius_pc"] == pytest.approx(436.3, abs=0.1)
    assert shell["height_pc"] is shell["height_error_pc"] is None


WEIGHED = SHELL | {"missing_error_k_kms_arcmin2": 1e5, "wall_error_k_kms_arcmin2": 5e4, "dispersion_kms": 5.0}
WEIGHED |= {"cavity_is_detected": True, "wall_is_detected": True, "spin_temperature_k": 125.0}


def limits(shell):
    return {name.removesuffix("_is_limit") for name, value in shell.items() if name.endswith("_is_limit") and value}


def test_the_wall_and_the_wind_follow_from_the_constants_of_nature(catalog):
    add_run(catalog, "a", WEIGHED | {"wall_corrected_k_kms_arcmin2": 4.5e5, "wall_thickness_arcmin": 6.0})
    shell = physics_at(catalog, 2, 0)
    radius, age = shell["radius_pc"] * u.pc, shell["age_myr"] * u.Myr
    density = 1.36 * shell["ambient_density_cm3"] * (const.m_p + const.m_e) / u.cm**3
    weaver = (
        250 / 308 / np.pi * shell["wind_luminosity_erg_s"] * u.erg / u.s * age**3 / density
    ) ** 0.2  # their eq. 21
    assert weaver.to_value(u.pc) == pytest.approx(shell["radius_pc"], rel=0.002)
    atoms = shell["swept_mass_msun"] * u.Msun / (const.m_p + const.m_e)
    assert shell["wall_column_cm2"] == pytest.approx((atoms / (4 * np.pi * radius**2)).to_value(u.cm**-2), rel=0.002)
    assert shell["wall_thickness_pc"] == pytest.approx(shell["radius_pc"] / 5)
    assert shell["swept_mass_with_helium_msun"] == pytest.approx(1.36 * shell["swept_mass_msun"])
    assert not limits(shell)
    assert shell["masses_are_too_low"] is False


def test_a_mass_that_is_not_detected_is_an_upper_limit_with_no_error(catalog):
    add_run(
        catalog,
        "a",
        WEIGHED | {"missing_k_kms_arcmin2": -2e4, "missing_error_k_kms_arcmin2": 7e4, "cavity_is_detected": False},
    )
    shell = physics_at(catalog, 2, 0.5)
    at_the_limit = physics_at(catalog, 2 + 1.645 * 0.5, 0)["swept_mass_msun"] * 5 * 7e4 / 3e5
    assert shell["missing_mass_msun"] == pytest.approx(at_the_limit, rel=0.05)
    assert limits(shell) == {"missing_mass", "ambient_density", "explosion_energy", "wind_luminosity"}
    for name in ("missing_mass_msun", "ambient_density_cm3", "explosion_energy_erg"):
        assert part(shell, name, "error") is part(shell, name, "low") is part(shell, name, "high") is None


def test_a_shell_at_rest_has_no_kinetic_energy_and_limits_from_the_dispersion(catalog):
    add_run(catalog, "a", WEIGHED | {"v_exp_is_limit": True})
    shell = physics_at(catalog, 2, 0.5)
    assert shell["kinetic_energy_erg"] is shell["age_error_myr"] is None
    nearest_pc = physics_at(catalog, 2 - 1.645 * 0.5, 0)["radius_pc"]
    assert shell["age_myr"] == pytest.approx(0.978 * 0.6 * nearest_pc / 5, rel=0.07)
    assert limits(shell) == {"v_exp", "age", "explosion_energy", "wind_luminosity"}


@pytest.mark.parametrize("far_probability", [0.1, 0.5])
def test_a_limit_holds_on_the_far_side_where_that_is_possible(catalog, far_probability):
    place = {"l_deg": 330, "b_deg": 0, "v_lsr_kms": -60, "far_probability": far_probability}
    add_run(catalog, "a", WEIGHED | place | {"wall_is_detected": False})
    [shell] = catalog.page()
    assert shell["distance_kpc"] < 5 and shell["distance_far_kpc"] > 9
    assert 1 < shell["swept_mass_msun"] / physics_at(catalog, shell["distance_far_kpc"], 0)["swept_mass_msun"] < 1.3


def test_the_masses_allow_for_opacity_and_take_a_given_spin_temperature(catalog):
    # Even gas of 75 K holds 1 / (1 - 75 / Ts) times what thin gas does: 2.5 at 125 K, and 4 at 100 K.
    opaque = {"missing_corrected_k_kms_arcmin2": 2.5 * 4e5, "wall_corrected_k_kms_arcmin2": 2.5 * 3e5}
    add_run(catalog, "a", WEIGHED | opaque)
    shell = physics_at(catalog, 2, 0)
    thin, cold = shell["swept_mass_thin_msun"], shell["swept_mass_corrected_msun"]
    assert (
        shell["swept_mass_low_msun"]
        < thin
        < 0.65 * cold
        < shell["swept_mass_msun"]
        < cold
        < shell["swept_mass_high_msun"]
    )
    assert shell["kinetic_energy_erg"] == pytest.approx(9.94e42 * shell["swept_mass_msun"] * 10**2)
    assert shell["ambient_density_cm3"] == pytest.approx(shell["missing_mass_msun"] / 0.1035 / shell["radius_pc"] ** 3)
    for spin_k, factor in [(125, 2.5), (100, 4), (30, 5), (None, shell["swept_mass_msun"] / thin)]:
        catalog.set_spin_temperature(spin_k)  # 30 K is too cold for such gas, and is raised
        given = physics_at(catalog, 2, 0)
        assert given["swept_mass_msun"] == pytest.approx(factor * thin)
        assert given["spin_temperature_is_given"] is bool(spin_k)


def test_a_fast_shell_and_a_remnants_shell_have_the_age_of_a_remnant(catalog):
    run_id = add_run(catalog, "a", SHELL | {"l_deg": [130, 134, 138], "morphology": ["expanding", "fast", "expanding"]})
    add_objects(catalog, "green", "snr", l_deg=[138.0], b_deg=[-2.0])
    catalog.reviewer("reviewer-a").record(f"{run_id[:8]}-3", accept="green 1")
    shells = catalog.page("sort=l")
    assert [shell["age_law"] for shell in shells] == ["wind", "remnant", "remnant"]
    assert [shell["age_myr"] / 0.0978 / shell["radius_pc"] for shell in shells] == pytest.approx([0.6, 2 / 7, 2 / 7])


def test_a_hole_wider_than_its_galaxys_layer_has_the_density_of_a_cylinder(catalog):
    run_id = add_run(catalog, "a", WEIGHED | {"l_deg": [136, 137, 138], "radius_arcmin": [0.1, 1, 25]})
    with pytest.raises(UserError, match="another galaxy"):
        catalog.set_run_disc(run_id, 60, None)
    catalog.set_run_distance(run_id, 3600)
    small, wide, arc = catalog.page("sort=l")
    assert (small["cavity_shape"], wide["cavity_shape"], wide["layer_thickness_pc"]) == ("sphere", "cylinder", 350)
    assert [shell["is_implausible"] for shell in (small, wide, arc)] == [False, False, True]
    assert wide["distance_error_is_assumed"] and wide["radius_error_pc"] == pytest.approx(0.2 * wide["radius_pc"])

    catalog.set_run_disc(run_id, 60, None)
    catalog.set_run_disc(run_id, None, 200)
    catalog.set_run_distance(run_id, 3600, 100)
    column = 1.823e18 / u.cm**2 * 4e5 / np.pi  # through the hole of 1 arcmin, where the path is 200 pc / cos 60
    assert catalog.page("sort=l")[1]["ambient_density_cm3"] == pytest.approx((column / (400 * u.pc)).cgs.value, 0.002)


def test_a_fast_shells_density_is_that_of_its_swept_mass(catalog):
    add_run(catalog, "a", WEIGHED | {"missing_k_kms_arcmin2": np.nan, "cavity_is_detected": [None]})
    shell = physics_at(catalog, 2, 0.5)
    assert shell["ambient_density_cm3"] == pytest.approx(shell["swept_mass_msun"] / 0.1035 / shell["radius_pc"] ** 3)


def test_a_shell_of_0_1_0_keeps_its_values_and_is_flagged(catalog):
    add_run(catalog, "a", SHELL | {"v_exp_is_limit": True})
    shell = physics_at(catalog, 2, 0.5)
    assert shell["age_myr"] == pytest.approx(0.978 * 0.6 * shell["radius_pc"] / 10)
    assert shell["kinetic_energy_erg"] > 0
    assert shell["masses_are_too_low"]
