from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from hishells_tui.arrays import Table
from hishells_tui.detect.daigle2003.search import WEIGHTS, output
from hishells_tui.detect.daigle2003.train import jacobian, train_committee
from hishells_tui.detect.multiscale.propose import Proposer
from hishells_tui.detect.multiscale.rank import DEPARTURES, ERRORS, FEATURES, Ranker
from hishells_tui.detect.multiscale.train import adapt_ranker, train_ranker
from hishells_tui.detect.registry import METHODS
from hishells_tui.detect.workspace import Workspace
from hishells_tui.shell import ShellTable
from tests.detect.fields import field, grid_of


def test_back_propagation_gives_the_numerical_derivatives():
    rng = np.random.default_rng(0)
    weights, segments_k = rng.normal(0, 0.3, WEIGHTS), rng.normal(0, 20, (12, 5))
    np.testing.assert_allclose(
        jacobian(weights, segments_k), approx_fprime(weights, output, 1e-7, segments_k), atol=1e-5
    )


def test_the_committee_reaches_the_papers_error_on_plain_double_peaks():
    rng, is_shell = np.random.default_rng(0), np.arange(280) % 2 == 0
    profile = -20 * np.cos(np.linspace(-np.pi, np.pi, 12))
    examples = {"segment_k": rng.normal(0, 6, (280, 12)) + is_shell[:, None] * profile, "is_shell": is_shell}
    _, error = train_committee(rng, Table(examples) | {"weight": np.ones(280), "sky": np.arange(280)})
    assert error < 0.014


def made_up(rng, count):
    features = rng.normal(size=(count, len(FEATURES))).astype(np.float32)
    return Table({"features": features, "weight": np.ones(count), "sky": np.arange(count)})


def test_the_ranker_learns_a_rule_whom_to_believe_a_bias_and_errors_that_cover_two_thirds():
    """The network's centre is right and the fit's is not. The fit's radius is right, but for a bias."""
    rng, radius = np.random.default_rng(0), DEPARTURES.index("radius")
    taught, unseen = made_up(rng, 3000), made_up(rng, 1000)
    for examples in (taught, unseen):
        examples["features"][:, : FEATURES.index("response")] = 0
        examples["features"][:, FEATURES.index("response")] += 8
        telling = examples["features"][:, FEATURES.index("larger_lead")]
        to_proposal = rng.normal(0, 0.2, (len(examples), 5))
        misses = rng.normal(0, 0.05, (len(examples), 6)) + np.c_[to_proposal[:, :3], np.zeros((len(examples), 3))]
        misses[:, radius] += 0.1
        misses[:, 5] = abs(misses[:, 5])
        examples.columns |= {"is_shell": telling > 0, "is_stalled": telling > 1}
        examples.columns |= {"to_proposal": to_proposal, "misses": misses.astype("f4")}
        examples.columns |= {"geometry_weight": np.ones(len(examples))}
    ranker, shells = train_ranker(rng, Proposer(b""), taught), unseen.select(unseen["is_shell"])
    assert ((ranker.log_odds(unseen) > np.median(ranker.log_odds(unseen))) == unseen["is_shell"]).mean() > 0.9
    shares = ranker.shares_of_proposal(shells).mean(0)
    assert shares[:3].min() > 0.6 > 0.2 > shares[3:].max()
    left = shells["misses"][:, radius] - ranker.corrections(shells)[:, radius]
    assert left.mean() == pytest.approx(0, abs=0.02)
    assert 0.55 < (abs(left) < ranker.errors(shells)[:, ERRORS.index("radius")]).mean() < 0.8

    ones, flags = np.ones(len(shells)), np.zeros(len(shells), bool)
    placed = {"features": shells["features"], "radius_px": ones, "v_exp_channels": ones, "is_cap": flags}
    stated = ranker.scored(ShellTable(placed))
    missed = abs(shells["misses"][:, :5] - ranker.corrections(shells))
    assert 0.55 < (missed[:, radius] < stated["radius_error_px"]).mean() < 0.74
    assert 0.74 < (missed[:, 0] < stated["channel_error"]).mean() < 0.88  # wider, since the network gave the centre


@pytest.mark.parametrize(("labels", "least", "most"), [(0, 0, 0.01), (400, 1, 99)])
def test_adapting_lowers_what_users_call_false_and_nothing_without_labels(labels, least, most):
    rng, ranker = np.random.default_rng(0), Ranker.from_model(METHODS["multiscale"].load_model())

    def examples(count, mark=0):
        made = made_up(rng, count)
        made["features"][:] *= ranker.scale
        made["features"][:] += ranker.centre + mark * ranker.scale * (np.arange(len(ranker.centre)) < 20)
        return made

    ranker = adapt_ranker(ranker, examples(500) | {"is_shell": np.arange(500) % 2 == 0}, examples(0))  # undecided
    adapted = adapt_ranker(ranker, examples(labels, 1) | {"is_shell": np.zeros(labels, bool)}, examples(2000))
    marked = examples(200, 1)
    assert least <= abs((adapted.log_odds(marked) - ranker.log_odds(marked)).clip(max=0).mean()) < most


def test_the_score_of_daigles_candidates_is_fitted_and_ranks_a_plain_shell_first():
    method = METHODS["daigle2003"]
    shipped = method.load_model()
    blank = replace(shipped, arrays=shipped.arrays | {"score_weights": np.zeros(8)})
    model = method.trainer().finish(np.random.default_rng(0), blank, 4, lambda fraction: None)
    cube = field(shells=[(32, 48, 48, 14, 6)])
    found = method.detect(cube, grid_of(cube), model, method.settings(min_score=0), Workspace()).candidates
    assert len(set(found["score"])) == len(found) > 1
    np.testing.assert_allclose(found.centres[found["score"].argmax()], (32, 48, 48), atol=0.6 * 6)
