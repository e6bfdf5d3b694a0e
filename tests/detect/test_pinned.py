"""What the shipped ranker relies on, and what it achieves, on seeded skies."""

import numpy as np
import pytest

from hishells_tui.detect.multiscale.search import TileSearch
from hishells_tui.detect.registry import METHODS
from hishells_tui.shell import ShellTable, best_finders
from hishells_tui.simulate.shells import Population
from hishells_tui.simulate.skies import KINDS, simulate_sky
from tests.detect.fields import detect, field

PINNED = __file__.replace("test_pinned.py", "features.txt")  # as the shipped model learned them, in its order
ERRORS = {"radius_px": "radius_error_px", "v_exp_channels": "v_exp_error_channels", "channel": "channel_error"}


def features_of_a_fixed_shell():
    """The network's last layer is among them, so they change if any of its maps does."""
    method = METHODS["multiscale"]
    search = TileSearch(field(shells=[(30, 46, 50, 10, 6, 0.6, 0.8, 30)]), [1])
    peaks = method.unpack(method.load_model()).proposer.propose(search.maps[1], True, 5)[0].unhalved((64, 96, 96), 1)
    return search.described(peaks.select([peaks["response"].argmax()]))["features"][0]


def test_a_fixed_shell_has_the_features_that_the_shipped_model_learned():
    np.testing.assert_allclose(features_of_a_fixed_shell(), np.loadtxt(PINNED), atol=0.02, rtol=0.01)


@pytest.fixture(scope="module")
def skies():
    """The candidates, the true shells and the candidate of each, for one sky of each kind."""
    results = []
    for seed, kind in enumerate(KINDS):
        population = Population((4, 14), (4, 9), (0.4, 0.9))
        sky = simulate_sky(np.random.default_rng([77, seed]), kind, (64, 112, 112), 8, population, apart=1)
        found, truth = detect(sky.brightness_k).candidates, ShellTable.of(sky.shells)
        results.append((found, truth, best_finders(found, truth)))
    return results


def test_most_simulated_shells_are_found_and_few_confident_candidates_are_false(skies):
    true = sum((found["score"][rows[rows >= 0]] > 0.5).sum() for found, _, rows in skies)
    assert true >= 0.55 * sum(len(rows) for *_, rows in skies)
    assert sum((found["score"] > 0.5).sum() for found, *_ in skies) - true <= 3


@pytest.mark.parametrize("name", ERRORS)
def test_errors_cover_the_truth_about_two_times_in_three(skies, name):
    covered = [
        abs(found[name][row] - true) < found[ERRORS[name]][row]
        for found, truth, rows in skies
        for row, true in zip(rows, truth[name], strict=True)
        if row >= 0
    ]
    assert 0.45 < np.mean(covered) < 0.92
