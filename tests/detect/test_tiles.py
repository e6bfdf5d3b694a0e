import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hishells_tui.arrays import halve, unhalve
from hishells_tui.detect.multiscale import propose
from hishells_tui.detect.multiscale.pyramid import tiles
from hishells_tui.detect.multiscale.search import TileSearch
from hishells_tui.detect.registry import METHODS
from hishells_tui.detect.workspace import Workspace, with_idle_threads
from hishells_tui.shell import CENTRE_AND_SIZE
from tests.detect.fields import field


@given(st.integers(1, 3000), st.integers(128, 600))
def test_cores_fill_an_axis_once_and_keep_their_margins(length, longest):
    covered = np.zeros(length, int)
    for tile in tiles((length,), (longest,), (32,)):
        (box,), (core,) = tile.box, tile.core
        covered[core] += 1
        assert box.stop - box.start <= longest + 2
        assert (box.start, box.stop) == (max(0, core.start - 32), min(length, core.stop + 32))
    assert (covered == 1).all()


@given(st.integers(24, 200))
def test_halved_pixels_lie_where_unhalve_says(length):
    ramp = np.broadcast_to(np.arange(length, dtype=np.float32), (1, 4, length))
    twice = halve(halve(ramp))[0, 0]
    np.testing.assert_allclose(twice[1:-1], unhalve(np.arange(len(twice)), length, 2)[1:-1])


def test_a_finished_inner_loop_holds_no_array_while_other_tiles_wait():
    def tile(_):
        def inner_loop():
            array = np.ones(3)
            assert with_idle_threads(lambda i: array[i] + i, range(3)) == [1, 2, 3]
            return weakref.ref(array)

        return inner_loop()() is None

    assert all(Workspace(threads=1).map("searching", tile, range(3)))


@pytest.fixture(scope="module")
def maps():
    return TileSearch(field(shells=[(29, 41, 48, 5, 6)]), [0]).maps[0]


def only_peak(maps, both_ways):
    method = METHODS["multiscale"]
    peaks, _ = method.unpack(method.load_model()).proposer.propose(maps, both_ways, 5.75)
    [peak] = peaks.only(*CENTRE_AND_SIZE, "response").rows()
    return peak


def test_the_mean_with_the_mirror_image_puts_a_shell_where_it_is(maps):
    peak = only_peak(maps, both_ways=True)
    assert [peak[name] for name in CENTRE_AND_SIZE[:4]] == pytest.approx([29, 41, 48, 5], abs=0.4)


def test_the_network_answers_alike_at_the_seam_of_its_blocks(maps, monkeypatch):
    whole = only_peak(maps, both_ways=False)
    monkeypatch.setattr(propose, "BLOCK_CELLS", 40)
    assert only_peak(maps, both_ways=False) == pytest.approx(whole, abs=0.1)
