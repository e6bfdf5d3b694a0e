import numpy as np
import pytest

from hishells_tui.physics.porosity import cone_kpc3, size_slope, sphere_kpc3


def test_a_cone_over_the_whole_sky_is_a_sphere():
    assert cone_kpc3(41252.96 * 3600, 0, 2) == pytest.approx(sphere_kpc3(2000), rel=1e-6)


def test_the_slope_of_oey_and_clarke_comes_back():
    share = (np.arange(2000) + 0.5) / 2000
    radius_pc = (5**-2 + share * (40**-2 - 5**-2)) ** -0.5
    assert size_slope(radius_pc, np.ones((1, 2000)), 5, 40) == pytest.approx(-3, abs=0.02)
