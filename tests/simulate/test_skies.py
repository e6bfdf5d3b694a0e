import numpy as np
import pytest

from hishells_tui.shell import Shell
from hishells_tui.simulate.gas import Gas, emission, fractal, perseus_arm
from hishells_tui.simulate.injections import Injections, injected
from hishells_tui.simulate.shells import Population, TrueShell, blow, paint_expanding, paint_ragged, paint_stalled
from hishells_tui.simulate.skies import KINDS, simulate_sky
from hishells_tui.simulate.training_skies import training_sky
from tests.detect.fields import gas, grid_of


def test_a_fractal_has_the_slope_asked_for():
    power = abs(np.fft.rfft(fractal(np.random.default_rng(0), (2**14,), 11 / 3).astype(float))) ** 2
    assert np.polyfit(np.log(np.arange(5, 500)), np.log(power[5:500]), 1)[0] == pytest.approx(-11 / 3, abs=0.2)


def test_the_perseus_arm_holds_the_column_of_its_gas_at_the_velocity_of_2_kpc():
    cube, grid = perseus_arm(np.random.default_rng(0))
    spectrum, v_kms = cube.mean((1, 2)), grid.velocity(np.arange(128))
    assert cube.shape == (128, 128, 128)
    assert 1.823e18 * spectrum.sum() * grid.channel_kms == pytest.approx(4 * 288 * 3.086e18, rel=0.01)  # 288 pc deep
    assert np.sqrt(np.cov(v_kms, aweights=spectrum)) == pytest.approx(20, abs=3)
    assert np.average(v_kms, weights=spectrum) == pytest.approx(-22, abs=4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_seed_gives_one_sky(kind):
    one, other = (simulate_sky(np.random.default_rng(5), kind, (48, 40, 40), 2, Population((4, 6))) for _ in "12")
    np.testing.assert_array_equal(one.brightness_k, other.brightness_k)
    assert one.shells == other.shells
    assert np.nanmax(one.brightness_k) > 20


def test_a_painted_cavity_lacks_its_contrast():
    cube = np.full((40, 64, 64), 50, np.float32)
    paint_expanding(np.random.default_rng(0), cube, TrueShell(20, 32, 32, 15, 9, contrast=0.6))
    assert cube[20, 32, 32] == pytest.approx(20, abs=2)
    assert cube.max() > 50


def test_a_blown_shell_moves_gas_from_its_centre_to_its_caps():
    depth = np.linspace(0, 60, 90, dtype=np.float32)[:, None, None] + np.zeros((64, 64), np.float32)
    still = Gas(np.ones_like(depth), depth, 1)
    cube = emission(still, (60, 64, 64))
    before = cube[:, 29:36, 29:36].mean((1, 2))
    blow(np.random.default_rng(0), cube, still, TrueShell(30, 32, 32, 14, 9, contrast=0.6))
    change = cube[:, 29:36, 29:36].mean((1, 2)) - before
    assert abs(change.argmin() - 30) <= 3
    assert abs(abs(change.argmax() - 30) - 9) <= 2


def test_injections_keep_clear_of_known_shells_and_leave_the_cube_as_it_was():
    rng, cube, known = np.random.default_rng(0), gas(), Shell(32, 48, 48, 20, 8)
    batches = Injections(6, (5, 12)).plan_batches(rng, cube, grid_of(cube), [known])
    assert sum(map(len, batches)) == 6
    assert min(shell.apart(known) for batch in batches for shell in batch) > 1
    with injected(rng, cube, batches[0]):
        assert (cube != gas()).any()
    np.testing.assert_array_equal(cube, gas())


def test_a_stalled_hole_has_one_radius_at_every_velocity_and_no_caps():
    cube = np.full((40, 64, 64), 50, np.float32)
    paint_stalled(np.random.default_rng(0), cube, TrueShell(20, 32, 32, 15, 8, contrast=0.6))
    assert cube[20, 32, 32] == pytest.approx(20, abs=2)
    np.testing.assert_array_equal(cube[20] < 49.9, cube[23] < 49.92)
    assert cube[:, 32, 32].max() <= 50


@pytest.mark.parametrize("seed", range(3))
def test_a_ragged_bubble_lacks_its_contrast_and_has_about_its_radius(seed):
    cube = np.full((40, 64, 64), 50, np.float32)
    paint_ragged(np.random.default_rng(seed), cube, TrueShell(20, 32, 32, 14, 9, contrast=0.6))
    assert cube[20, 32, 32] == pytest.approx(20, abs=3)
    assert np.sqrt((cube[20] < 40).sum() / np.pi) == pytest.approx(0.8 * 14, rel=0.3)


@pytest.mark.parametrize("kind", ["crowded", "shadowed", "milky way", "plane", "galaxy"])
def test_a_seed_gives_one_training_sky(kind):
    one, other = (training_sky(np.random.default_rng(3), kind, []) for _ in "12")
    np.testing.assert_array_equal(one.brightness_k, other.brightness_k)
    assert one.shells == other.shells != []


def test_fast_shells_are_injected_with_a_cap_beyond_the_gas_and_only_where_the_band_has_room():
    cube, fast = np.zeros((128, 96, 96), np.float32), Injections(12, morphologies=("fast",))
    cube[32:96] = 50
    batches = fast.plan_batches(np.random.default_rng(0), cube, grid_of(cube), [])
    shells = [shell for batch in batches for shell in batch]
    assert len(shells) >= 9
    assert all(abs(shell.channel - 63.5) < 33 < abs(shell.channel - 63.5) + shell.v_exp_channels for shell in shells)
    assert not fast.plan_batches(np.random.default_rng(0), cube[32:96], grid_of(cube[32:96]), [])
