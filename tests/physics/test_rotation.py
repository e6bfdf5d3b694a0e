import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hishells_tui.physics.rotation import CURVES, kinematic_distances, lsr_velocity_kms


@pytest.mark.parametrize(("curve", "published_kpc"), [("flat", 16.6), ("paper", 18.0)])
def test_gsh_138_is_at_its_published_distance(curve, published_kpc):
    found = kinematic_distances(138, 0, -94.2, CURVES[curve])
    assert found["distance_near_kpc"] == pytest.approx(published_kpc, abs=0.1)
    assert np.isnan(found["distance_far_kpc"])
    assert found["no_distance_reason"].item() is None


def test_wr_134s_shell_comes_out_beyond_6_kpc():
    assert 6 < kinematic_distances(73.4, 1.55, -11.4)["distance_near_kpc"] < 7


def test_inner_galaxy_has_two_distances_about_the_tangent_point():
    # Flat curve at l = 30: v = 110 (R0/R - 1), so 55 km/s is R = 2/3 R0.
    found = kinematic_distances(30, 0, 55, CURVES["flat"])
    half_chord = 8.5 * np.sqrt(4 / 9 - 1 / 4)
    assert found["distance_near_kpc"] == pytest.approx(7.3612 - half_chord, abs=1e-3)
    assert found["distance_far_kpc"] == pytest.approx(7.3612 + half_chord, abs=1e-3)


def test_velocity_just_past_the_terminal_one_is_at_the_tangent_point():
    found = kinematic_distances(30, 0, 114, CURVES["flat"])
    assert found["distance_near_kpc"] == pytest.approx(7.3612, abs=1e-3)
    assert found["distance_near_error_kpc"] > 0.5
    assert np.isnan(found["distance_far_kpc"])


def test_error_spans_the_streaming_motions():
    slow, fast = kinematic_distances(134, 1, [-35, -55])["distance_near_kpc"]
    assert kinematic_distances(134, 1, -45)["distance_near_error_kpc"] == pytest.approx((fast - slow) / 2)


@pytest.mark.parametrize(
    ("place", "reason"),
    [
        ((0, 0, 20), "centre"),
        ((183, 0, -5), "anticentre"),
        ((90, 90, -5), "pole"),
        ((138, 0, 30), "forbidden"),
        ((30, 0, 150), "forbidden"),
        ((138, 0, -200), "outside"),
        ((126, 55, -60), "outside"),
    ],
)
def test_no_distance_has_a_reason(place, reason):
    found = kinematic_distances(*place)
    assert reason in found.pop("no_distance_reason").item()
    assert np.isnan(list(found.values())).all()


@given(
    st.floats(17, 163), st.sampled_from([-1, 1]), st.floats(-5, 5), st.floats(0.1, 20), st.sampled_from(list(CURVES))
)
def test_distance_comes_back_from_its_velocity(l_deg, side, b_deg, distance_kpc, name):
    velocity = lsr_velocity_kms(side * l_deg, b_deg, distance_kpc, CURVES[name])
    found = kinematic_distances(side * l_deg, b_deg, velocity, CURVES[name])
    assert np.nanmin(np.abs(np.array([found["distance_near_kpc"], found["distance_far_kpc"]]) - distance_kpc)) < 1e-3
