"""Trains the committee as the paper does: by Levenberg-Marquardt, until the error on a validation set rises."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.optimize import least_squares

from hishells_tui.detect.arrays import Array, Columns, select
from hishells_tui.detect.committee import INPUT_SCALE_K, WEIGHTS, Committee, activations, extremes, layers_of, output

MEMBERS = 4
STEPS = 8  # of the solver between looks at the validation set
PATIENCE, MOST_LOOKS = 3, 25  # looks without a better error, and in all
DECAY = 0.3  # each weight times this counts as one more error, which keeps the units from saturating


def jacobian(weights: Array, segments_k: Array) -> Array:
    """[example, weight]: the derivatives of a network's output, by back-propagation (the paper's equations 6 and 7)."""
    outputs = activations(weights, segments_k)
    gradient, blocks = np.full_like(outputs[-1], 0.5), []
    inputs = [segments_k / INPUT_SCALE_K, *outputs[:-1]]
    for (matrix, _), seen, given in reversed(list(zip(layers_of(weights), inputs, outputs, strict=True))):
        gradient = gradient * (1 - given**2)
        blocks.append((gradient[:, None] * np.vstack([seen, np.ones(seen.shape[1])])).reshape(-1, seen.shape[1]))
        gradient = matrix.T @ gradient
    return np.vstack(blocks[::-1]).T


def _train_network(rng: Generator, taught: Columns, validation: Columns) -> Array:
    segments_k, root = taught["segment_k"].T.astype(float), np.sqrt(taught["weight"])

    def errors(weights: Array) -> Array:
        return np.append(root * (output(weights, segments_k) - taught["is_shell"]), DECAY * weights)

    def derivatives(weights: Array) -> Array:
        return np.vstack([root[:, None] * jacobian(weights, segments_k), DECAY * np.eye(WEIGHTS)])

    best = weights = rng.normal(0, 0.3, WEIGHTS)
    least_error, worse = np.inf, 0
    for _ in range(MOST_LOOKS):
        weights = least_squares(errors, weights, derivatives, method="lm", x_scale=1, max_nfev=STEPS).x
        error = np.mean((output(weights, validation["segment_k"].T) - validation["is_shell"]) ** 2)
        best, least_error, worse = (weights, error, 0) if error < least_error else (best, least_error, worse + 1)
        if worse == PATIENCE:
            break
    return best


def train_committee(
    rng: Generator, examples: Columns, progress: Callable[[float], None] = lambda fraction: None
) -> tuple[Committee, float]:
    """The committee and its mean squared error on the validation set: every seventh sky, about the paper's share."""
    held = examples["sky"] % 7 == 0
    taught, validation = select(examples, ~held), select(examples, held)
    networks = []
    for done in range(MEMBERS):
        progress(done / MEMBERS)
        networks.append(_train_network(rng, taught, validation))
    committee = Committee(np.array(networks, np.float32), extremes(taught["segment_k"][taught["is_shell"]].T))
    return committee, float(np.mean((committee.score(validation["segment_k"].T) - validation["is_shell"]) ** 2))
