"""Shells of each kind that papers report, and their mimics, in closed forms that no model learned from."""

import numpy as np
import pytest

from hishells_tui.detect.registry import METHODS
from hishells_tui.errors import UserError
from hishells_tui.shell import CENTRE_AND_SIZE, ShellTable, best_finders
from hishells_tui.simulate.gas import fractal
from tests.detect.fields import add_shell, detect, field, fitted, gas, grid_of


def table(*shells):
    return ShellTable(dict(zip(CENTRE_AND_SIZE, np.array(shells, float).T, strict=True)))


def finders(cube, *shells):
    """The candidate of each shell. All must be found, with a score above a half."""
    candidates = detect(cube).candidates
    rows = best_finders(candidates, table(*shells))
    assert (rows >= 0).all()
    assert (candidates["score"][rows] > 0.5).all()
    return candidates.select(rows)


def plane(noise_k=1.0, seed=0):
    """Gas in the middle of a band of 128 channels, and none at its ends."""
    rng, channel = np.random.default_rng(seed), np.arange(128)[:, None, None]
    cube = 70 * np.exp(-(((channel - 64) / 30) ** 6) + 0.25 * fractal(rng, (128, 96, 96), 3.8, (0.5, 1, 1)))
    return cube.astype(np.float32), rng.normal(0, noise_k, cube.shape).astype(np.float32)


def test_a_wall_whose_radius_changes_with_velocity_expands_and_one_that_stays_put_is_stalled():
    cube = gas()
    add_shell(cube, 32, 28, 28, 11, 7)
    add_shell(cube, 32, 66, 66, 12, 4, caps=False)
    found = finders(cube, (32, 28, 28, 11, 7), (32, 66, 66, 12, 6))
    assert found["morphology"].tolist() == ["expanding", "stalled"]
    assert found["v_exp_is_limit"].tolist() == [False, True]


def test_one_faint_cap_beyond_the_gas_is_a_fast_shell():
    cube, noise = plane()
    dv, dy, dx = np.ogrid[-80:48, -48:48, -48:48]
    cube += 2 * np.exp(-0.5 * ((np.sqrt((dv / 32) ** 2 + (dy**2 + dx**2) / 14**2) - 1) / 0.1) ** 2)
    [shell] = finders(cube + noise, (80, 48, 48, 14, 32)).rows()
    assert shell["morphology"] == "fast"
    assert shell["channel"] + shell["v_exp_channels"] == pytest.approx(112, abs=6)


def rotating_disc(holes, axis_ratio=0.8, turnover_px=10, sharpness=4):
    channel, y, x = np.ogrid[:80, -32:32, -32:32]
    radius = np.hypot(y / axis_ratio, x) + 1e-3
    centre = 40 + 20 * np.tanh(radius / turnover_px) * x / radius
    cube = 35 * np.exp(-((radius / 24) ** sharpness) - 0.5 * ((channel - centre) / 5) ** 2)
    for row, column, size in holes:
        across = np.hypot(y + 32 - row, x + 32 - column) / size
        cube *= 1 - 0.8 / (1 + (across / 0.85) ** 10) + 0.25 * np.exp(-0.5 * ((across - 1.05) / 0.2) ** 2)
    shells = [(centre[0, row, column], row, column, size, 7) for row, column, size in holes]
    return (cube + np.random.default_rng(0).normal(0, 1, cube.shape)).astype(np.float32), shells


def test_holes_of_a_few_beams_are_found_in_a_rotating_disc():
    cube, holes = rotating_disc([(32, 20, 3), (24, 38, 3.5), (40, 40, 5)])
    found = finders(cube, *holes)
    assert set(found["morphology"]) == {"stalled"}
    assert not found["near_absorber"].any()


def test_a_stalled_hole_with_a_radio_source_in_it_is_flagged_where_there_is_gas_at_other_velocities():
    cube = gas()
    add_shell(cube, 32, 48, 48, 12, 4, caps=False)
    cube[:, 50:54, 44:48] *= 0.1
    [hole] = finders(cube, (32, 48, 48, 12, 6)).rows()
    assert hole["morphology"] == "stalled" and hole["near_absorber"]


@pytest.mark.parametrize("form", [(0.8, 10, 4), (0.6, 4, 1.5), (0.9, 14, 6), (0.5, 7, 2)])
def test_rotation_and_the_edge_of_a_galaxy_are_no_shells(form):
    assert not len(fitted(detect(rotating_disc([], *form)[0]), 0.3))


def test_a_shell_in_a_far_arm_of_a_few_kelvin_is_found_beside_bright_gas():
    cube, noise = plane(0.3)
    cube *= np.interp(np.arange(128), [58, 66], [1, 0.05]).astype(np.float32)[:, None, None]
    add_shell(cube, 78, 48, 48, 12, 6)
    finders(cube + noise, (78, 48, 48, 12, 6))


@pytest.mark.parametrize("is_ring", [False, True])
@pytest.mark.parametrize("continuum_left", [0, 1])
def test_absorption_against_a_remnant_and_its_continuum_are_no_shells(is_ring, continuum_left):
    cube, noise = plane()
    across = np.hypot(*np.ogrid[-48:48, -48:48]) / 13
    source_k = 70 * (np.exp(-0.5 * ((across - 1) / 0.15) ** 2) if is_ring else across < 1)
    in_front = np.arange(128)[:, None, None] > 58
    cube += source_k * (continuum_left - in_front * cube.clip(0, 120) / 125)
    assert not len(fitted(detect(cube + noise)))


def test_candidates_lie_within_the_ranges_of_the_settings():
    ranges = "min_radius_px=6.2", "max_radius_px=13.8", "min_v_exp_kms=9", "max_v_exp_kms=11", "min_score=0"
    cube = field()
    shells = detect(cube, "multiscale", *ranges).candidates
    v_exp_kms = shells["v_exp_channels"] * grid_of(cube).channel_kms
    assert len(shells) > 1
    assert ((shells["radius_px"] >= 6.2) & (shells["radius_px"] <= 13.8) & (v_exp_kms >= 9) & (v_exp_kms <= 11)).all()


def fit(cube, guess, hold=()):
    method = METHODS["multiscale"]
    shells, [log_odds] = method.fit(cube, method.load_model(), table(guess), hold, *np.array([guess[1:3]]).T)
    return shells.rows()[0] | {"log_odds": log_odds}


def test_held_values_stay_and_the_others_are_fitted():
    shell = fit(field(), (41.5, 60, 68, 15, 5), ["radius_px"])
    assert shell["radius_px"] == 15
    np.testing.assert_allclose([shell[name] for name in ("channel", "y", "x")], (40, 62, 66), atol=0.8)


def test_a_held_geometry_is_scored_as_it_is():
    on, off = (fit(field(), guess, CENTRE_AND_SIZE) for guess in [(40, 62, 66, 14, 7), (20, 70, 25, 20, 7)])
    assert [off[name] for name in CENTRE_AND_SIZE] == [20, 70, 25, 20, 7]
    assert on["score"] > 0.5 > 0.05 > off["score"] and on["log_odds"] > 0 > off["log_odds"]


def test_a_guess_in_a_cube_without_gas_is_refused():
    with pytest.raises(UserError, match="no gas"):
        fit(np.random.default_rng(0).normal(0, 1, (40, 48, 48)).astype(np.float32), (20, 24, 24, 8, 6))
