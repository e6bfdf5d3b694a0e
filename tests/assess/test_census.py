import json

import astropy.units as u
import numpy as np
import pytest
from scipy import stats

from hishells_tui import Catalog
from hishells_tui.api.catalog import ShellFilter
from hishells_tui.assess.census import DRAWS, PREDICTED_SLOPE, size_slope
from hishells_tui.assess.sample import searched_volume
from hishells_tui.cube.grid import Grid
from hishells_tui.errors import UserError
from hishells_tui.export.survey_figures import census_figure
from tests.assess.surveys import add_assessment, rows_of, run_on, simulate_survey
from tests.catalog.builders import add_objects, add_run

TWO_DEGREES = Grid.galactic((100, 100, 100), 135, 0, -70)
CONE_KPC3 = np.radians(2) ** 2 * (4**3 - 2**3) / 3  # from 2 to 4 kpc
INJECTED_ARCMIN = np.geomspace(5, 30, 1000)


# The searched space


def searched_kpc3(runs, where, distance_kpc, height_pc=None):
    return searched_volume(runs, where, distance_kpc, "reid2019", height_pc).total


def test_the_searched_volume_is_a_cone_and_counts_an_overlap_once():
    shifted = Grid.galactic(TWO_DEGREES.shape, 136, 0, -70)
    volumes = [
        searched_kpc3(list(map(run_on, grids)), ShellFilter(), (2, 4))
        for grids in ([TWO_DEGREES], [TWO_DEGREES, shifted])
    ]
    assert volumes == pytest.approx([CONE_KPC3, 1.5 * CONE_KPC3], rel=0.01)
    assert searched_kpc3([run_on(TWO_DEGREES)], ShellFilter.parse("b=0:"), (2, 4)) == pytest.approx(
        CONE_KPC3 / 2, rel=0.01
    )


def test_the_far_side_of_the_inner_galaxy_and_the_local_gas_are_no_part_of_the_volume():
    inner = [run_on(Grid.galactic((200, 100, 100), 30, 0, 0))]
    assert searched_kpc3(inner, ShellFilter(), (2, 4)) == pytest.approx(CONE_KPC3, rel=0.01)
    assert searched_kpc3(inner, ShellFilter(), (10, 12)) == searched_kpc3(inner, ShellFilter(), (0.1, 0.5)) == 0


def test_blank_channels_are_no_part_of_the_volume():
    blanked = run_on(TWO_DEGREES) | {"blank_channels": json.dumps(list(range(70)))}
    edge_kms = -70 + TWO_DEGREES.channel_kms * (69.5 - 49.5)
    rest = searched_kpc3([run_on(TWO_DEGREES)], ShellFilter.parse(f"v={edge_kms}:"), (2, 4))
    assert searched_kpc3([blanked], ShellFilter(), (2, 4)) == pytest.approx(rest, rel=0.01)
    assert 0 < rest < 0.8 * CONE_KPC3


def test_a_height_cuts_the_cone_to_a_wedge():
    wedge_kpc3 = np.radians(2) * (4**2 - 2**2) / 2 * 0.04
    assert searched_kpc3([run_on(TWO_DEGREES)], ShellFilter(), (2, 4), 20) == pytest.approx(wedge_kpc3, rel=0.02)


# Which shells are counted, and the correction


def at_3_kpc(error_kpc=0.0):
    ends = {"kinematic_low_kpc": 3 - error_kpc, "kinematic_high_kpc": 3 + error_kpc}
    return {"distance_near_kpc": 3.0, "kinematic_kpc": 3.0, "distance_near_error_kpc": error_kpc, **ends}


def shells_of_10_pc(folder, found_share=None, false=0, count=20, injections=None, **columns):
    """A catalog of so many, at 3 kpc. It is assessed if the share of the injections that are found is given."""
    catalog = Catalog(folder)
    shells = {"l_deg": np.linspace(134.1, 135.9, count), "b_deg": np.arange(count) % 5 * 0.3 - 0.6, "score": 0.8}
    shells |= {"radius_arcmin": 60 * np.degrees(10 / 3000)} | at_3_kpc() | columns
    run_id = add_run(catalog, "field", shells, **run_on(TWO_DEGREES))
    if found_share:
        add_assessment(catalog, run_id, found_evenly(found_share) | (injections or {}), false)
    return catalog


def found_evenly(share):
    return {"radius_arcmin": INJECTED_ARCMIN, "score": np.where(np.arange(1000) % 10 < 10 * share, 0.9, np.nan)}


@pytest.fixture(scope="module")
def half_found(tmp_path_factory):
    """No test changes it."""
    return shells_of_10_pc(tmp_path_factory.mktemp("half-found"), 0.5)


def figures(census, quantity, names=("raw", "corrected")):
    return [rows_of(census, quantity)[0][name] for name in names]


def test_by_default_every_shell_with_a_size_is_counted_and_each_other_is_accounted_for(tmp_path):
    catalog = Catalog(tmp_path)
    v_kms, score = [-20, -30, -45, -60, -80, -100, -50, -50, -50, 0], [0.9] * 6 + [0.2, 0.2, 0.9, 0.9]
    shells = {"l_deg": np.linspace(134.1, 135.9, 10), "b_deg": 0.0, "v_lsr_kms": v_kms, "score": score}
    run_id = add_run(catalog, "field", shells | {"radius_arcmin": 5.0}, **run_on(TWO_DEGREES))
    for number, verdict in ((7, "shell"), (9, "false")):
        catalog.reviewer("reviewer-a").record(f"{run_id[:8]}-{number}", verdict)

    census = catalog.population()
    assert figures(census, "shells") == [7, None]
    assert sum(row["raw"] for row in rows_of(census, "radius_pc")) == 7
    left_out = [note for note in census.meta["notes"] if note.startswith("Left out")]
    for note, reason in zip(left_out, ("judged false", "score under 0.5", "not bounded"), strict=True):
        assert reason in note and note.endswith(": 1.")

    accepted = catalog.population("verdict=shell")  # it scores 0.2
    [only_bin] = rows_of(accepted, "radius_pc")
    assert only_bin["raw"] == 1 and only_bin["high"] > 1.4 * only_bin["low"]


@pytest.mark.parametrize(("false", "judged", "factor"), [(0, False, 2), (5, False, 1.5), (5, True, 2)])
def test_porosity_is_corrected_for_completeness_and_once_for_reliability(tmp_path, false, judged, factor):
    catalog = shells_of_10_pc(tmp_path, 0.5, false)
    reviewer = catalog.reviewer("reviewer-a")
    for shell in catalog.page() if judged else ():
        reviewer.record(shell, "shell")
    [q] = rows_of(catalog.population(distance_kpc=(2, 4), radius_pc=(8, 12)), "porosity")
    raw = 20 * 4 / 3 * np.pi * 0.01**3 / CONE_KPC3
    assert (q["raw"], q["corrected"]) == pytest.approx((raw, factor * raw), rel=0.02)
    assert 0.3 * q["corrected"] < q["corrected_low"] < q["corrected"] < q["corrected_high"] < 3 * q["corrected"]


def test_a_wider_range_of_distance_adds_no_shell_and_only_the_volume_in_which_they_could_be_found(half_found):
    census = half_found.population(distance_kpc=(2, 12), radius_pc=(8, 12))
    assert figures(census, "shells") == pytest.approx([20, 40], rel=0.02)
    furthest_kpc = 10 / 1000 / np.radians(np.array([4.8, 5]) / 60)  # where 10 pc is 4 pixels, and the least injection
    volumes_kpc3 = np.radians(2) ** 2 * (furthest_kpc**3 - 2**3) / 3
    assert figures(census, "shells_per_kpc3") == pytest.approx(
        [20, 40] / volumes_kpc3, rel=0.07
    )  # the sums go in steps


@pytest.mark.parametrize(("found_share", "corrected"), [(0.5, 40), (1, 22)])
def test_added_shells_are_counted_among_those_that_the_search_missed(tmp_path, found_share, corrected):
    reviewer = shells_of_10_pc(tmp_path, found_share).reviewer("reviewer-a")
    for l_deg in (134.5, 135.5, 120):  # the last is outside the cube
        place = {"l_deg": l_deg, "b_deg": 0.9, "v_lsr_kms": -35, "radius_arcmin": 11, "v_exp_kms": 8}
        reviewer.record(reviewer.add_shell(place), distance_kpc=3)
    census = Catalog(tmp_path).population(distance_kpc=(2, 4), radius_pc=(8, 12))
    assert figures(census, "shells") == pytest.approx([22, corrected], rel=0.02)
    assert any(note.startswith("Added by reviewers") and ": 2." in note for note in census.meta["notes"])


def test_the_injections_are_matched_to_the_contrast_of_the_shells_that_were_found(tmp_path):
    """Injections are found only above a contrast of 0.7, which is 40% of them. All the real shells are nearly empty."""
    contrast = 0.25 + 0.75 * (np.arange(1000) * 0.618 % 1)
    injections = {"contrast": contrast, "found_contrast": contrast, "score": np.where(contrast > 0.7, 0.9, np.nan)}
    catalog = shells_of_10_pc(tmp_path, 1, 0, 40, injections, contrast=0.95, radius_arcmin=5.5)
    corrected, low = figures(catalog.population(), "shells", ("corrected", "corrected_low"))
    assert low < 40 <= corrected < 55  # and not 100


def test_a_galaxys_census_has_the_share_of_its_disc_and_no_volume(tmp_path):
    catalog = Catalog(tmp_path)
    holes = {"l_deg": [134.5, 135, 135.5], "b_deg": 0.0, "radius_arcmin": [6, 8, 10]}
    run_id = add_run(catalog, "galaxy", holes, **run_on(TWO_DEGREES), gas_fraction=0.25)
    add_assessment(catalog, run_id, found_evenly(0.5))
    add_run(catalog, "milky way", {"l_deg": 100}, **run_on(Grid.galactic(TWO_DEGREES.shape, 100, 0, -70)))
    catalog.set_run_distance("galaxy.fits", 50)
    census, raw = catalog.population(), np.pi * (6**2 + 8**2 + 10**2) / (120**2 / 4)
    assert figures(census, "covered_share") == pytest.approx([raw, 2 * raw], rel=0.02)
    assert not rows_of(census, "porosity")
    assert "in the Milky Way, which --run or --distance chooses: 1" in census.meta["notes"][0]


def test_a_cone_around_a_listed_object_bounds_the_volume(tmp_path):
    add_objects(catalog := shells_of_10_pc(tmp_path), "stars", l_deg=[135.0], b_deg=[0.0])
    table = catalog.population("near='stars 1,30'", distance_kpc=(2, 4))
    assert table.meta["volume_kpc3"].value == pytest.approx(CONE_KPC3 * np.pi / 16, rel=0.03)


def test_nothing_is_corrected_where_completeness_is_too_low(tmp_path):
    table = shells_of_10_pc(tmp_path, 0.1).population()
    assert table["corrected"].mask.all() and table.meta["notes"][-1].startswith(
        "Not corrected. Completeness is too low"
    )


def test_nothing_is_corrected_if_most_shells_are_unlike_the_injections_in_size(tmp_path):
    census = shells_of_10_pc(tmp_path, 0.5, count=3, radius_arcmin=[10, 2, 2.5]).population()
    assert figures(census, "shells") == [3, None] and "most shells are outside" in census.meta["notes"][-1]


# Intervals


@pytest.fixture(scope="module")
def complete(tmp_path_factory):
    """The census of eight sure shells at exact distances, by a search that misses none. Three show no expansion."""
    stalled = {"v_exp_is_limit": np.arange(8) < 3, "dispersion_kms": 5.0, "spin_temperature_k": 125.0}
    catalog = shells_of_10_pc(tmp_path_factory.mktemp("complete"), 1, 0, 8, **stalled)
    return catalog.population(distance_kpc=(2, 4), radius_pc=(8, 12))


def test_a_complete_count_has_the_exact_95_percent_interval_of_poisson(complete):
    garwood = stats.chi2.ppf([0.025, 0.975], [2 * 8, 2 * 8 + 2]) / 2  # 3.45 and 15.76
    counts = figures(complete, "shells", ("corrected", "corrected_low", "corrected_high"))
    assert counts == pytest.approx([8, *garwood], rel=0.04)


def test_an_empty_bin_has_the_upper_limit_of_poisson(complete):
    counts = figures(complete, "radius_pc", ("raw", "corrected_low", "corrected_high"))
    assert counts == pytest.approx([0, 0, -np.log(0.025)], rel=0.06)


def test_limits_are_counted_apart_from_measured_ages_and_speeds(complete):
    counts = [sum(row["raw"] for row in rows_of(complete, name)) for name in ("age_myr", "v_exp_kms", "least_age_myr")]
    assert counts == [5, 5, 3]


def test_the_interval_of_a_density_holds_the_error_of_the_distances(tmp_path):
    """An error of 20%, half of whose variance is shared, moves the volume by a factor of 2.3 at 95%."""
    census = shells_of_10_pc(tmp_path, 1, 0, 20, **at_3_kpc(0.6)).population(distance_kpc=(2, 4))
    best, low = figures(census, "shells_per_kpc3", ("corrected", "corrected_low"))
    assert 2.1 < best / low < 3.2  # counting alone gives 1.64


def test_intervals_hold_the_porosity_and_the_slope_of_eight_in_ten_surveys(tmp_path, monkeypatch):
    monkeypatch.setattr("hishells_tui.assess.census.DRAWS", dict.fromkeys(DRAWS, 400))
    porosities, slopes = zip(
        *(simulate_survey(tmp_path / str(seed), seed).compare() for seed in range(10)), strict=True
    )
    assert sum(row["holds"] for row in porosities) >= 8 and sum(row["holds"] for row in slopes) >= 8
    assert np.median([row["corrected_high"] / row["corrected_low"] for row in porosities]) < 15
    assert np.median([row["corrected_high"] - row["corrected_low"] for row in slopes]) < 1.5


def test_the_slope_allows_for_a_volume_that_grows_with_the_radius():
    """In a volume that goes as R³, a slope of -3 is found as an even spread of radii."""
    radius_pc, volumes = np.linspace(5, 40, 2001), np.geomspace(5, 40, 64)[None] ** (3 * 63 / 64)
    assert size_slope(radius_pc, np.ones((1, 2001)), 5, 40, volumes) == pytest.approx(-3, abs=0.02)


# What users get


def test_python_gets_the_census_as_a_table_with_units(half_found, tmp_path):
    catalog = half_found
    table = catalog.population(distance_kpc=(2, 4), radius_pc="8:12")
    [count] = table[table["quantity"] == "shells"]
    assert (count["raw"], count["corrected"]) == pytest.approx((20, 40), rel=0.02)
    assert (count["low"], count["high"], count["range_unit"]) == (8, 12, "pc")
    assert set(table[table["quantity"] == "v_exp_kms"]["range_unit"]) == {"km / s"}
    assert table.meta["volume_kpc3"].to_value("kpc3") == pytest.approx(CONE_KPC3, rel=0.01)
    table.write(tmp_path / "census.ecsv")

    for wrong in (3, (4, 2), (1, 2, 3), (2, 4) * u.pc):
        with pytest.raises(UserError):
            catalog.population(distance_kpc=wrong)
    for keywords in ({"radius_pc": (10, 10)}, {"height_pc": 0}, {"height_pc": "100"}, {"height_pc": np.nan}):
        with pytest.raises(UserError):
            catalog.population(**keywords)


def test_population_draws_its_figure_and_overwrites_none(hishells, half_found, tmp_path, monkeypatch):
    monkeypatch.setenv("HISHELLS_CATALOG", str(half_found.path))
    printed = hishells("population --height 20 --figure q.png")
    assert "Porosity Q" in printed.stdout and "(+0.025, -0.003) in the Perseus arm" in printed.stdout
    assert "beyond --height: 8." in printed.stderr and "even spread" in printed.stderr
    assert (tmp_path / "q.png").read_bytes().startswith(b"\x89PNG")
    assert hishells("population --format csv").stdout.splitlines()[0].endswith(",range_unit")
    assert "exists" in hishells("population --figure q.png", status=1).stderr


def test_the_power_law_has_logarithmic_axes_and_the_curve_has_its_authors(complete):
    figure = census_figure(complete, PREDICTED_SLOPE)
    [axes] = [axes for axes in figure.axes if axes.get_legend()]
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
    assert figure.get_suptitle().endswith("Reid et al. (2019)")
