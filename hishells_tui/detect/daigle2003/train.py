"""Trains the committee as the paper does, by Levenberg-Marquardt until the error on a validation set rises.

The score of a candidate is then fitted to what that committee finds in further simulated skies.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.optimize import least_squares
from sklearn.linear_model import LogisticRegression

from hishells_tui.arrays import Array, Table
from hishells_tui.cube.grid import Grid, Voxels
from hishells_tui.detect.daigle2003 import DaigleSettings
from hishells_tui.detect.daigle2003.search import (
    FEATURES,
    INPUT_SCALE_K,
    SEGMENT,
    WEIGHTS,
    CandidateScore,
    Committee,
    activations,
    detect,
    extremes,
    layers_of,
    output,
    subtract_mean_spectrum,
)
from hishells_tui.detect.model import Model
from hishells_tui.detect.training import Progress, Trainer
from hishells_tui.detect.workspace import Workspace
from hishells_tui.shell import CENTRE, ShellTable, finds, offsets
from hishells_tui.simulate.shells import Population
from hishells_tui.simulate.skies import KINDS, PERSEUS_FIELD, Sky, simulate_sky

# The paper's shells: plain to the eye, and expanding at about 10 km/s.
PLAIN_SHELLS = Population(radius_px=(5, 20), v_exp_channels=(4.2, 7.5), contrast=(0.4, 0.9))
# The score also meets fainter, slower and faster shells, and fewer of them, as a search does.
SCORED_SHELLS, SHELLS_PER_SCORED_SKY = Population(radius_px=(4, 24), v_exp_channels=(3.6, 9.7), contrast=(0.3, 0.9)), 4
SKY_SHAPE, SHELLS_PER_SKY = (64, 128, 128), 8
APART = 1.2  # in the sum of two plain shells' sizes, so that no spectrum passes through both

WINDOW_PX = 128  # the paper's test cubes
PER_SHELL, INNER_RADII = 6, 0.5  # so many positive examples are taken from each shell, within this of its centre
OTHERS = 56  # from each cube: about one for each positive example of a simulated sky
LEAST_CHANCE = 0.3  # of being a negative example outside a dip, over the mean depth of the dips

MEMBERS = 4
VALIDATION_EVERY = 7  # one sky in so many is held out: about the paper's share
FIRST_WEIGHTS_SIGMA = 0.3
SOLVER_STEPS = 8  # of the solver between looks at the validation set
PATIENCE, MOST_LOOKS = 3, 25  # looks without a better error, and in all
DECAY = 0.3  # each weight times this counts as one more error, which keeps the units from saturating


class CommitteeTrainer(Trainer):
    skies = skies_with_own = 120

    def simulate(self, rng: Generator, number: int) -> Sky:
        return simulate_sky(rng, KINDS[number % len(KINDS)], SKY_SHAPE, SHELLS_PER_SKY, PLAIN_SHELLS, apart=APART)

    def finder(self, rng: Generator, voxels: Voxels, channel_kms: float, work: Workspace) -> "Segments":
        return Segments(rng, voxels, work)

    def learn(self, rng: Generator, old: Model, simulated: Table, own: Table, progress: Progress) -> Model:
        own |= {"sky": np.ones(len(own), int)}  # none may fall in the validation set, which is every seventh sky
        examples = Table.concatenate([simulated, own.only(*simulated.columns)])
        committee, error = train_committee(rng, examples, progress)
        return Model(old.method, old.arrays | committee.arrays(), old.features, {"validation_mse": round(error, 4)})

    def scores(self, model: Model, examples: Table) -> Array:
        return Committee.from_arrays(model.arrays).score(examples["segment_k"].T)

    def finish(self, rng: Generator, model: Model, skies: int, progress: Progress) -> Model:
        """Fit the candidates' score, by whether each finds a simulated shell."""
        committee, score = Committee.from_arrays(model.arrays), CandidateScore.from_model(model)
        grid, settings = Grid.galactic(SKY_SHAPE, *PERSEUS_FIELD, beam_arcmin=1.2), DaigleSettings(min_score=0)
        labelled = []
        for number in range(skies):
            progress(number / skies)
            sky = simulate_sky(rng, KINDS[number % len(KINDS)], SKY_SHAPE, SHELLS_PER_SCORED_SKY, SCORED_SHELLS)
            found = detect(sky.brightness_k, grid, committee, score, settings, Workspace()).candidates
            is_shell = np.any(finds(found, ShellTable.of(sky.shells)), axis=1)
            labelled.append(Table({"features": found["features"], "is_shell": is_shell}))
        candidates = Table.concatenate(labelled)
        fit = LogisticRegression(max_iter=1000).fit(candidates["features"], candidates["is_shell"])
        weights = np.append(fit.coef_, fit.intercept_)
        return replace(model, arrays=model.arrays | {"score_weights": weights}, features=FEATURES)


class Segments:
    """The spectra of a cube less their mean, as examples of shells or of other things."""

    def __init__(self, rng: Generator, voxels: Voxels, work: Workspace) -> None:
        self._rng, self._residual_k = rng, subtract_mean_spectrum(voxels, WINDOW_PX, work)[0]

    def at(self, shells: ShellTable, is_sized: Array | bool = True) -> Table:
        """Within half a radius of each shell's centre."""
        shells = shells.select(np.arange(len(shells)).repeat(PER_SHELL))
        area, turn = self._rng.random((2, len(shells)))
        offset = INNER_RADII * shells["radius_px"] * np.sqrt(area) * np.exp(2j * np.pi * turn)
        return self._examples(shells | {"y": shells["y"] + offset.imag, "x": shells["x"] + offset.real})

    def elsewhere(self, shells: ShellTable) -> Table:
        """Outside every shell, and mostly in dips, which are what a network must learn to tell from a cavity."""
        step = max(3, max(self._residual_k.shape[1:]) // 128)
        depth = np.nan_to_num(-self._residual_k[:, ::step, ::step]).clip(0).astype(float)
        chance = (depth + LEAST_CHANCE * depth.mean() + 1e-9).ravel()
        channel, y, x = np.unravel_index(self._rng.choice(chance.size, OTHERS, p=chance / chance.sum()), depth.shape)
        places = Table({"channel": channel, "y": step * y, "x": step * x})
        return self._examples(places.select((offsets(places, shells) > 1).all(1)))

    def _examples(self, places: Table) -> Table:
        """Those that lie whole inside the cube and hold no blank."""
        corners = np.rint([places["channel"] + 0.5 - SEGMENT // 2, places["y"], places["x"]]).astype(int).T
        inside = ((corners >= 0) & (np.add(corners, (SEGMENT, 1, 1)) <= self._residual_k.shape)).all(1)
        segments_k = np.array(
            [self._residual_k[c : c + SEGMENT, y, x] for c, y, x in corners[inside].tolist()], np.float32
        )
        examples = Table({name: places[name][inside] for name in CENTRE})
        examples |= {"segment_k": segments_k.reshape(-1, SEGMENT), "weight": np.ones(inside.sum())}
        return examples.select(np.isfinite(examples["segment_k"]).all(1))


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


def _train_network(rng: Generator, taught: Table, validation: Table) -> Array:
    segments_k, root = taught["segment_k"].T.astype(float), np.sqrt(taught["weight"])

    def errors(weights: Array) -> Array:
        return np.append(root * (output(weights, segments_k) - taught["is_shell"]), DECAY * weights)

    def derivatives(weights: Array) -> Array:
        return np.vstack([root[:, None] * jacobian(weights, segments_k), DECAY * np.eye(WEIGHTS)])

    best = weights = rng.normal(0, FIRST_WEIGHTS_SIGMA, WEIGHTS)
    least_error, worse = np.inf, 0
    for _ in range(MOST_LOOKS):
        weights = least_squares(errors, weights, derivatives, method="lm", x_scale=1, max_nfev=SOLVER_STEPS).x
        error = np.mean((output(weights, validation["segment_k"].T) - validation["is_shell"]) ** 2)
        best, least_error, worse = (weights, error, 0) if error < least_error else (best, least_error, worse + 1)
        if worse == PATIENCE:
            break
    return best


def train_committee(
    rng: Generator, examples: Table, progress: Progress = lambda fraction: None
) -> tuple[Committee, float]:
    """Train the four networks.

    Parameters
    ----------
    rng
        It draws their first weights.
    examples
        With `segment_k` as [example, SEGMENT] in kelvin, `is_shell`, `weight`, and the number of each one's `sky`.
    progress
        It is told the share that is done.

    Returns
    -------
    committee, error
        The committee, and its mean squared error on the validation set.
    """
    held = examples["sky"] % VALIDATION_EVERY == 0
    taught, validation = examples.select(~held), examples.select(held)
    networks = []
    for done in range(MEMBERS):
        progress(done / MEMBERS)
        networks.append(_train_network(rng, taught, validation))
    committee = Committee(np.array(networks, np.float32), extremes(taught["segment_k"][taught["is_shell"]].T))
    return committee, float(np.mean((committee.score(validation["segment_k"].T) - validation["is_shell"]) ** 2))
