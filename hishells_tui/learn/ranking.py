"""Trains the ranker of the default method on labelled peaks."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.neural_network import MLPClassifier, MLPRegressor

from hishells_tui.detect.arrays import Array, Columns, select
from hishells_tui.detect.network import Network
from hishells_tui.detect.ranker import REVERSAL, Ranker

JUDGES = 4
HIDDEN = (128, 32)
# Learning rates by epoch. A falling rate ends steadier than stopping early does.
SCHEDULE = (1e-3,) * 8 + (3e-4,) * 3 + (1e-4,) * 2
INPUT_NOISE = 0.3  # in σ of each feature: keeps a judge from leaning on any one simulator's fine print
BOLDNESS = 1.25  # multiplies the log of the odds: that noise leaves a judge too unsure of clean features
# Training skies are crowded. This brings the odds to a field with a shell in every 500,000 voxels or so.
PRIOR_LOG_ODDS = -0.75
MISS_SCALE = 10  # misses are about a tenth, and the solver likes targets of about one
ONE_SIGMA = np.array([68.3, 68.3, 68.3, 39.3, 39.3])  # percentiles; the last two misses are lengths in a plane


def _fit(
    rng: Generator,
    learner: Any,
    inputs: Array,
    targets: Array,
    weights: Array,
    schedule: tuple[float, ...],
    noise: float,
) -> Network:
    """inputs[view, example, feature] and targets[view, example]: each epoch shows one view of each example."""
    rows = np.arange(inputs.shape[1])
    classes = {"classes": [False, True]} if isinstance(learner, MLPClassifier) else {}
    for rate in schedule:
        view = rng.integers(2, size=len(rows))
        seen = inputs[view, rows] + noise * rng.standard_normal(inputs.shape[1:], np.float32)
        vars(learner).pop("_optimizer", None)  # scikit-learn reads the rate only when it makes its optimiser
        learner.set_params(learning_rate_init=rate, batch_size=min(256, len(rows)))
        learner.partial_fit(seen, targets[view, rows], weights / weights.mean(), **classes)
    return Network(tuple(learner.coefs_), tuple(learner.intercepts_))


def _shifted(network: Network, scale: float = 1, offset: Array | float = 0) -> Network:
    weights, biases = scale * network.weights[-1], (scale * network.biases[-1] + offset).astype(np.float32)
    return Network((*network.weights[:-1], weights), (*network.biases[:-1], biases))


def _state(rng: Generator) -> np.random.RandomState:
    return np.random.RandomState(rng.integers(2**31))


def train_ranker(
    rng: Generator, examples: Columns, progress: Callable[[float], None] = lambda fraction: None
) -> Ranker:
    both = np.concatenate([examples["features"][::5], examples["reversed_features"][::5]])
    untrained = Network((), ())
    ranker = Ranker(both.mean(0), both.std(0) + np.float32(1e-3), (), untrained, untrained)
    inputs, is_shell = ranker.inputs(examples), np.stack([examples["is_shell"]] * 2)
    judges = []
    for done in range(JUDGES):
        progress(done / (JUDGES + 1))
        learner = MLPClassifier(HIDDEN, alpha=0.02, random_state=_state(rng))
        judges.append(
            _shifted(
                _fit(rng, learner, inputs, is_shell, examples["weight"], SCHEDULE, INPUT_NOISE),
                BOLDNESS,
                PRIOR_LOG_ODDS,
            )
        )
    return _with_corrections(rng, replace(ranker, judges=tuple(judges)), select(examples, examples["is_shell"]))


def _with_corrections(rng: Generator, ranker: Ranker, shells: Columns) -> Ranker:
    """The corrector learns from three quarters of the shells, and the doubter from its misses on the rest."""
    schedule, spare = tuple(np.repeat(SCHEDULE, 4)), shells["sky"] // 8 % 4 == 0
    taught, tested = select(shells, ~spare), select(shells, spare)
    misses = MISS_SCALE * np.stack([taught["misses"][:, :3], taught["misses"][:, :3] * REVERSAL])
    learner = MLPRegressor(hidden_layer_sizes=HIDDEN, alpha=0.3, random_state=_state(rng))
    corrector = _fit(rng, learner, ranker.inputs(taught), misses, taught["weight"], schedule, INPUT_NOISE)
    ranker = replace(ranker, corrector=_shifted(corrector, 1 / MISS_SCALE))

    left = abs(tested["misses"] - np.pad(ranker.corrections(tested), ((0, 0), (0, 2))))
    logs = np.log(left + 0.5 * np.median(left, 0))
    learner = MLPRegressor(hidden_layer_sizes=(16,), alpha=1, random_state=_state(rng))
    doubter = _fit(
        rng, learner, ranker.inputs(tested), np.stack([logs - logs.mean(0)] * 2), tested["weight"], schedule, 1
    )
    ratios = left / replace(ranker, doubter=doubter).errors(tested)
    return replace(ranker, doubter=_shifted(doubter, offset=np.log(np.percentile(ratios, ONE_SIGMA, 0).diagonal())))
