import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hishells_tui.inputs import ROTATION_CURVES
from hishells_tui.physics.rotation import CURVES, lsr_velocity_kms, paper_distance_kpc


def test_every_curve_has_its_word():
    assert tuple(CURVES) == ROTATION_CURVES


def test_the_curve_of_reid_2019_has_its_published_speeds():
    speeds = CURVES["reid2019"].speed_kms(np.array([4, 8.15, 12, 16]) / 8.15)
    assert speeds == pytest.approx([222.8, 236.0, 229.7, 225.7], abs=0.06)


def test_gas_at_the_sun_moves_by_the_difference_between_the_lsr_and_reids_solar_motion():
    towards_u_v_w = lsr_velocity_kms([0, 90, 0], [0, 0, 90], 0, CURVES["reid2019"])
    assert towards_u_v_w == pytest.approx([10.27 - 10.6, 15.32 - 10.7, 7.74 - 7.6], abs=0.05)


@pytest.mark.parametrize(("curve", "published_kpc"), [("flat", 16.6), ("paper", 18.0)])
def test_gsh_138_has_its_velocity_at_its_published_distance(curve, published_kpc):
    assert lsr_velocity_kms(138, 0, published_kpc, CURVES[curve]) == pytest.approx(-94.2, abs=0.3)


def test_the_paper_puts_wr_134s_shell_beyond_6_kpc():
    assert 6 < paper_distance_kpc(73.4, 1.55, -11.4) < 7


@pytest.mark.parametrize(
    "place", [(0, 0, 20), (183, 0, -5), (138, 0, 30), (30, 0, 150), (138, 0, -200), (126, 55, -60)]
)
def test_the_paper_has_no_distance_where_rotation_gives_none(place):
    assert np.isnan(paper_distance_kpc(*place))


@given(st.floats(17, 163), st.sampled_from([-1, 1]), st.floats(-5, 5), st.floats(0.1, 20))
def test_the_papers_distance_is_the_nearest_with_that_velocity(l_deg, side, b_deg, distance_kpc):
    velocity = lsr_velocity_kms(side * l_deg, b_deg, distance_kpc)
    found_kpc = paper_distance_kpc(side * l_deg, b_deg, velocity)
    assert found_kpc < distance_kpc + 1e-3
    assert lsr_velocity_kms(side * l_deg, b_deg, found_kpc) == pytest.approx(velocity, abs=0.01)
