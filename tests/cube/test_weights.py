import numpy as np
import pytest

from hishells_tui.cube.options import ReadOptions
from hishells_tui.cube.reader import open_cube
from hishells_tui.errors import UserError
from tests.cube.skies import sky, write


def weighed(tmp_path, weights, **changes):
    options = ReadOptions(weights=str(write(tmp_path / "wght.fits", weights, BUNIT="Undefined", **changes)))
    return open_cube(write(tmp_path / "cube.fits", sky(), BMAJ=0.04, BMIN=0.04), options)


def test_only_pixels_with_next_to_no_weight_are_blanked(tmp_path):
    weights = np.ones((1, 20, 28))
    weights[0, :3], weights[0, 10, 10], weights[0, 16:] = 0.01, np.nan, 0.2
    expected = np.zeros((24, 10, 14), bool)
    expected[:, :2] = expected[:, 5, 5] = True
    np.testing.assert_array_equal(np.isnan(weighed(tmp_path, weights).read()), expected)


@pytest.mark.parametrize(
    ("weights", "changes", "cause"),
    [
        (np.ones((20, 20)), {}, "20 x 20 pixels"),
        (np.ones((20, 28)), {"CRVAL1": 130.1}, "same places"),
        (sky(), {}, "this is a cube"),
        (np.zeros((20, 28)), {}, "no pixel has any weight"),
    ],
)
def test_a_map_that_is_not_the_cubes_own_is_refused(tmp_path, weights, changes, cause):
    with pytest.raises(UserError, match=f"wght.fits: .*{cause}"):
        weighed(tmp_path, weights, **changes).read()
