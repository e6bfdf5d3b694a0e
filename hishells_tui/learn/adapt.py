"""Adapts a ranker to a user's sky."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from hishells_tui.detect.arrays import Array, Columns
from hishells_tui.detect.network import Network
from hishells_tui.detect.ranker import Ranker

STIFFNESS = 25.0  # the prior's inverse variance for each weight of the change
ANCHOR = 0.02  # the weight of a simulated example against one of the user's


def _basis(ranker: Ranker, examples: Columns) -> Array:
    """What the change is linear in: a constant, the features, and each judge's last hidden layer."""
    inputs = ranker.inputs(examples)
    hidden = [judge.hidden(inputs) for judge in ranker.judges]
    return np.concatenate([np.ones_like(inputs[..., :1]), inputs, *hidden], -1).mean(0, float)


def adapt_ranker(ranker: Ranker, own: Columns, simulated: Columns) -> Ranker:
    """Add to the log of the odds whatever linear term fits the user's examples, while it changes little else.

    The simulated examples keep the scores that they have, so with few labels the change is next to none.
    """
    basis = np.vstack([_basis(ranker, own), _basis(ranker, simulated)])
    before = np.concatenate([ranker.log_odds(own), ranker.log_odds(simulated)])
    targets = np.concatenate([own["is_shell"], expit(before[len(own["weight"]) :])])
    weights = np.concatenate([own["weight"], ANCHOR * simulated["weight"]])

    def loss(change: Array) -> tuple[float, Array]:
        after = before + basis @ change
        misfit = weights @ (np.logaddexp(0, after) - targets * after) + STIFFNESS * change @ change / 2
        return misfit, (weights * (expit(after) - targets)) @ basis + STIFFNESS * change

    change = minimize(loss, np.zeros(basis.shape[1]), jac=True, method="L-BFGS-B").x.astype(np.float32)[:, None]
    # The judges are averaged, so each carries its share of the change times their number.
    count, first = len(ranker.judges) + 1, 1 + len(ranker.centre)
    judges = [Network((count * change[1:first],), (count * change[0],))]
    for judge in ranker.judges:
        weights, biases = (part[-1] * count / (count - 1) for part in (judge.weights, judge.biases))
        weights, first = weights + count * change[first : first + len(weights)], first + len(weights)
        judges.append(Network((*judge.weights[:-1], weights), (*judge.biases[:-1], biases)))
    return replace(ranker, judges=tuple(judges))
