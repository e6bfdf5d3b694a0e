"""What the network is taught: the targets must stay on the shell, however a crop is cut, mirrored and turned."""

import numpy as np
import pytest

from hishells_tui.detect.multiscale.crops import CropPool, sky_arrays
from hishells_tui.detect.multiscale.maps import VOXEL_MAPS
from hishells_tui.detect.multiscale.propose import CAVITY, EMBEDDING, Answers
from hishells_tui.simulate.shells import TrueShell
from hishells_tui.simulate.skies import Sky
from tests.detect.fields import field


def crops(tmp_path, shell, contrast):
    rng = np.random.default_rng(0)
    sky = Sky(field(0, [(*shell, 0.9)], (56, 60, 60)), [TrueShell(*shell, contrast=contrast)])
    np.savez(tmp_path / "sky.npz", **sky_arrays(rng, sky))
    return CropPool([tmp_path / "sky.npz"]).batch(rng, 24)


@pytest.mark.parametrize(("radius_px", "in_its_octave"), [(4.5, 4.5), (11, 5.5)])
def test_the_right_answer_gives_back_the_shell_at_the_dark_place_of_the_crop(tmp_path, radius_px, in_its_octave):
    batch = crops(tmp_path, (22, 34, 27, radius_px, 6), contrast=0.9)
    whole = np.flatnonzero(batch.heat.max((1, 2, 3, 4)) == 1)
    assert len(whole) > 8
    for crop in whole:
        heat = batch.heat[crop].clip(1e-6, 0.99)
        embedding = np.zeros((EMBEDDING, *heat.shape[1:]))
        answers = Answers(np.log(heat / (1 - heat)), np.moveaxis(batch.geometry[crop], -1, 1), embedding, embedding[:4])
        [shell] = answers.peaks(6).rows()
        assert (shell["radius_px"], shell["v_exp_channels"]) == pytest.approx((in_its_octave, 6), rel=0.01)
        voxel = np.rint([shell["channel"], shell["y"], shell["x"]]).astype(int).clip(0, np.subtract((48, 40, 40), 1))
        assert batch.voxels[crop, VOXEL_MAPS.index("contrast"), *voxel] < -30


def test_a_bubble_that_cannot_be_seen_is_neither_asked_for_nor_held_against_the_network(tmp_path):
    seen, unseen = (crops(tmp_path, (22, 34, 27, 4.5, 6), contrast) for contrast in (0.9, 0.05))
    assert not unseen.heat.any()
    for batch, is_left_out in ((seen, False), (unseen, True)):
        is_finest = batch.cells[:, 1].max((1, 2, 3)) > 0
        has_data = batch.cells[is_finest, 0] > 0
        assert (batch.weight[is_finest, CAVITY][has_data] == 0).any() == is_left_out
