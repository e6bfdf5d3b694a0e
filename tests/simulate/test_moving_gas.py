import numpy as np
import pytest

from hishells_tui.simulate import bubbles, euler
from hishells_tui.simulate.gas import fractal
from hishells_tui.simulate.skies import Sky
from hishells_tui.simulate.training_skies import _as_seen


def box(shape, density, pressure):
    gas = np.zeros((*shape, 5), np.float32)
    gas[..., euler.DENSITY], gas[..., euler.PRESSURE] = density, pressure
    return gas


@pytest.mark.parametrize("axis", [0, 2])
def test_a_shock_tube_has_the_exact_solution(axis):
    """Sod's problem for a ratio of specific heats of 5/3, in cells so small that the gas has no time to cool."""
    left = (np.arange(240) < 120).reshape([240 if a == axis else 1 for a in range(3)])
    gas = box([240 if a == axis else 2 for a in range(3)], np.where(left, 1, 0.125), np.where(left, 100, 10))
    bubbles.evolve(gas, 1e-6, (0, 2.4e-6 + 1e-6))
    row = np.moveaxis(gas, axis, 0)[:, 0, 0]
    np.testing.assert_allclose(row[125, [0, 1 + axis, 4]], [0.4797, 8.412, 29.39], rtol=0.02)
    assert row[152, 0] == pytest.approx(0.2298, rel=0.03)  # between the contact and the shock
    assert row[:, 0].mean() == pytest.approx(0.5625, rel=1e-5)


@pytest.mark.parametrize(("density_cm3", "low_k", "high_k"), [(0.3, 6000, 8000), (50, 50, 90)])
def test_gas_settles_into_the_warm_or_the_cold_phase(density_cm3, low_k, high_k):
    gas = box((2, 2, 2), density_cm3, density_cm3 * 1000 / euler.KELVIN_PER_KMS2)
    bubbles.evolve(gas, 10, (0, 20))
    assert low_k < euler.KELVIN_PER_KMS2 * gas[0, 0, 0, euler.PRESSURE] / density_cm3 < high_k


def uniform_gas_with_a_bubble():
    gas, centre = box((48, 48, 48), 1, 2), np.array([10, 22, 35])
    offsets = np.moveaxis(np.indices(gas.shape[:3]), 0, -1) - centre
    gas[..., 1:4] = velocity_kms = (3, -2, 1)
    gas[np.linalg.norm(offsets, axis=-1) < 7] *= np.float32([1e-3, 1, 1, 1, 1e-3])
    return bubbles.Snapshot(gas, 2, centre[None], np.array([7]), np.array([velocity_kms]), np.array([0]))


def whole_bubbles(seed, side_px, zoom, shear_kms):
    cube, shells = bubbles.view(np.random.default_rng(seed), uniform_gas_with_a_bubble(), side_px, zoom, shear_kms)
    return cube, [s for s in shells if s.is_visible and min(s.y, s.x) > 0 and max(s.y, s.x) < side_px - 1]


@pytest.mark.parametrize(("seed", "zoom"), [(0, 1), (1, 0.7), (2, 0.45)])
def test_a_view_from_any_side_shows_each_bubble_where_it_says_that_it_is(seed, zoom):
    cube, shells = whole_bubbles(seed, round(120 * zoom), zoom, shear_kms=1)
    assert shells
    for shell in shells:
        channel = cube[round(shell.channel)]
        assert channel[round(shell.y), round(shell.x)] < 0.05 * np.median(channel)
        assert (shell.radius_px, shell.morphology) == (pytest.approx(1.1 * 7 * zoom), "stalled")


def test_a_view_names_every_hole_that_it_shows():
    cube, shells = bubbles.view(np.random.default_rng(3), uniform_gas_with_a_bubble(), 150, 1, shear_kms=0)
    column = cube.sum(0)
    y, x = np.nonzero(column < 0.9 * np.median(column))
    assert len(y) and (np.min([np.hypot(y - s.y, x - s.x) / s.radius_px for s in shells], 0) < 1).all()


def test_a_bubble_displaces_its_share_of_the_depth_unless_shear_sorts_the_gas_by_velocity():
    def shares(shear_kms):
        return [shell.contrast for shell in whole_bubbles(0, 100, 0.6, shear_kms)[1]]

    assert 14 / (1.4 * 48) < np.median(shares(0)) < 14 / (0.8 * 48)  # a view is 0.8 to 1.4 boxes deep
    assert np.median(shares(3)) == pytest.approx(1, abs=0.01)


def test_an_opaque_line_is_as_bright_as_its_spin_temperature():
    cells = np.ones((1, 1, 50), np.float32)
    first = np.zeros(cells.shape, np.int32)
    lines = np.array([[1, 1e-6]], np.float32)
    np.testing.assert_allclose(
        euler.transfer(30 * cells, 80 * cells, first, first, lines, 2)[0, 0], [80, 1.5e-3], rtol=1e-3
    )


def test_a_bubble_that_noise_or_other_gas_hides_is_not_asked_for():
    cube, shells = whole_bubbles(0, 100, 0.6, shear_kms=1)
    rng = np.random.default_rng(0)

    def share_asked_for(observed, noise_k):
        return np.mean([shell.is_visible for shell in _as_seen(Sky(observed, shells), len(shells), noise_k).shells])

    assert share_asked_for(cube, 0.1) == 1
    assert share_asked_for(cube + rng.normal(0, 50 * cube.max(), cube.shape), 50 * cube.max()) == 0
    assert share_asked_for(cube + 30 * cube.max() * np.exp(fractal(rng, cube.shape, 3.5)), 0.1) < 0.5
