from dataclasses import replace

import astropy.units as u
import numpy as np
import pytest

from hishells_tui.cube.options import ReadOptions, reading_of
from hishells_tui.cube.sky import within_longitudes
from hishells_tui.errors import UserError


@pytest.mark.parametrize(
    ("name", "given", "stored"),
    [
        ("beam_arcsec", 60, (60, 60)),
        ("beam_arcsec", [1, 2] * u.arcmin, (120, 60)),
        ("frame", "LSR", "lsr"),
        ("unit", u.Jy / u.beam, "Jy/beam"),
        ("l_deg", (-2, 2), (358, 2)),
        ("b_deg", np.array([-np.inf, 1]), (-90, 1)),
        ("b_deg", (0, None), (0, 90)),
        ("v_kms", (-1e5 * u.m / u.s, -20), (-100, -20)),
        ("v_kms", "-100:-20", (-100, -20)),
    ],
)
def test_python_values_are_stored_as_the_flags_store_them(name, given, stored):
    assert getattr(ReadOptions(**{name: given}), name) == stored


@pytest.mark.parametrize(
    ("name", "given"),
    [
        *(("beam_arcsec", beam) for beam in (0, (1, 2, 3), (), 5 * u.K, np.nan)),
        *(("v_kms", band) for band in ((-20, -100), 5, (np.nan, 5), ("a", "b"), (np.inf, 5))),
        ("l_deg", (140, 130)),
        ("frame", "galactic"),
        ("unit", "MJy/beam"),
        ("car", True),
        ("weights", np.ones(3)),
    ],
)
def test_a_wrong_value_is_refused_by_the_options_name(name, given):
    with pytest.raises(UserError, match=f"^{name}: "):
        ReadOptions(**{name: given})


def test_a_wide_arc_through_zero_survives_a_copy_and_a_catalog_of_0_1_0():
    options = ReadOptions(l_deg="-100:100")
    assert options == replace(options) == reading_of({"reading": '{"l_deg": [260.0, 100.0]}'})
    assert within_longitudes([259, 261, 99, 101], *options.l_deg).tolist() == [False, True, True, False]
