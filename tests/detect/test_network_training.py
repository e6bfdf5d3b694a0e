"""The only tests that need PyTorch. `make test-train` installs it and runs them."""

import numpy as np
import pytest

from hishells_tui.detect.multiscale.crops import CropPool, sky_arrays
from hishells_tui.detect.multiscale.maps import Maps
from hishells_tui.detect.multiscale.propose import CAVITY, KINDS, Proposer
from hishells_tui.detect.multiscale.search import TileSearch
from hishells_tui.simulate.shells import TrueShell
from hishells_tui.simulate.skies import Sky
from tests.detect.fields import field

torch = pytest.importorskip("torch")
from hishells_tui.detect.multiscale import train_network as training  # noqa: E402

SHAPE = (48, 40, 40)


@pytest.fixture(scope="module")
def skies(tmp_path_factory):
    rng, paths = np.random.default_rng(0), []
    for seed in range(8):
        shell = (*rng.uniform(12, 28, 3), rng.uniform(4, 6), 6)
        sky = Sky(field(seed, [shell], SHAPE), [TrueShell(*shell, contrast=0.7)])
        np.savez(path := tmp_path_factory.mktemp("skies") / "sky.npz", **sky_arrays(rng, sky))
        paths.append(path)
    return paths


@pytest.fixture
def short_rounds(monkeypatch):
    for name, value in (("STEPS_PER_ROUND", 3), ("BATCH", 2), ("WARMING_STEPS", 5)):
        monkeypatch.setattr(training, name, value)


def test_a_short_training_finds_a_plain_shell_that_it_never_saw(skies, tmp_path, short_rounds):
    onnx = training.train_network([0], skies[:5], skies[5:], 90, tmp_path / "state.pt", 1, lambda fraction: None)
    peaks = Proposer(onnx).answer(TileSearch(field(99, [(30, 14, 25, 5, 6)], SHAPE), [0]).maps[0], False).peaks(0)
    np.testing.assert_allclose(peaks.centres[peaks["response"].argmax()], (30, 14, 25), atol=2.5)


def test_an_interrupted_training_ends_with_the_same_weights(skies, tmp_path, short_rounds, monkeypatch):
    monkeypatch.setattr(training, "to_onnx", lambda network: network.state_dict())
    done = []

    def interrupt(fraction):
        if fraction > 0.7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        training.train_network([0], skies[:5], skies[5:], 6, tmp_path / "cut.pt", 1, interrupt)
    resumed = training.train_network([0], skies[:5], skies[5:], 6, tmp_path / "cut.pt", 1, done.append)
    whole = training.train_network([0], skies[:5], skies[5:], 6, tmp_path / "whole.pt", 1, lambda fraction: None)
    assert done[0] == 0.5
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


def test_a_search_runs_the_very_network_that_is_trained_on_maps_of_another_size(skies):
    network, batch = training.ShellNetwork().eval(), CropPool(skies).batch(np.random.default_rng(0), 1)
    maps = Maps(batch.voxels[0, :, :32, :24].copy(), batch.cells[0, :, :16, :12].copy())
    with torch.no_grad():
        [expected], _ = network(torch.from_numpy(maps.voxels[None]), torch.from_numpy(maps.cells[None]))
    onnx = training.to_onnx(network)
    answers = Proposer(onnx).answer(maps, both_ways=False)
    np.testing.assert_allclose(answers.log_odds[CAVITY][maps.has_data], expected[CAVITY][maps.has_data], atol=0.01)
    np.testing.assert_allclose(answers.geometry[CAVITY, 0], expected[len(KINDS)], atol=0.01)
    assert training.__file__.encode() not in onnx
