"""Trains a model of the default method: its network, then its ranker. Also adapts a ranker to a user's sky."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor

from hishells_tui.arrays import Array, Table
from hishells_tui.cube.grid import Voxels
from hishells_tui.detect.model import Model
from hishells_tui.detect.multiscale import MultiscaleSettings
from hishells_tui.detect.multiscale.crops import sky_arrays
from hishells_tui.detect.multiscale.features import FIT_FEATURES
from hishells_tui.detect.multiscale.propose import RADII_PX, Proposer
from hishells_tui.detect.multiscale.pyramid import octaves_for, pyramid
from hishells_tui.detect.multiscale.rank import BLENDS, FEATURES, OWN_FEATURES, Network, Ranker, departures
from hishells_tui.detect.multiscale.search import described_peaks
from hishells_tui.detect.training import Cache, Progress, Trainer
from hishells_tui.detect.workspace import Workspace
from hishells_tui.errors import UserError
from hishells_tui.shell import CENTRE, FAST_CHANNELS, FOUND_OFFSET, FOUND_SIZE_RATIO, ShellTable, offsets, size_ratios
from hishells_tui.simulate.skies import Sky
from hishells_tui.simulate.training_skies import training_sky

FIRST_TURNS = (  # of the kinds of sky that the network begins with
    *("crowded", "moving", "milky way", "crowded", "moving", "milky way"),
    *("galaxy", "moving", "crowded", "milky way", "moving", "moving disc"),
)
LATER_TURNS = ("plane", "moving", "moving disc", "moving", "plane", "moving")  # the hardest, which join halfway
TURNS = (  # of the ranker's skies
    *("crowded", "moving", "milky way", "plane", "moving", "milky way", "galaxy", "moving", "plane", "milky way"),
    *("moving", "moving disc", "smooth galaxy", "moving", "shadowed", "plane", "moving", "milky way", "galaxy"),
    *("moving", "plane", "shadowed", "moving", "moving disc"),
)
LEAST_SKIES_FOR_NETWORK = 200
NETWORK_SKIES, NETWORK_STEPS, SKIES_PER_BOX = 2, 18, 35  # the first two for each of the ranker's skies
RANKER_BOXES = 0.2  # the share of the boxes that the network never sees, so that the ranker learns how far to trust it
BOX_STREAM, SKY_STREAM, NETWORK_STREAM = 1, 3, 5  # keep their random numbers apart from those of the ranker's skies

WELL_PLACED, WELL_SIZED = 0.45, 1.5  # the offset and ratio of radii within which a peak stands for its shell

CLASSIFIERS, HIDDEN, BATCH = 8, (96, 32), 128
RATES = (1e-3,) * 6 + (3e-4,) * 3 + (1e-4,) * 2  # of learning, by epoch: a falling one ends steadier than stopping does
# Noise in σ of each feature keeps a perceptron from leaning on a simulator's fine print. The fit's repeat one another.
FEATURE_NOISE = np.where(np.arange(len(FEATURES)) < len(FIT_FEATURES), 0.55, 0.3).astype(np.float32)
STEADY_FEATURES = (
    "significance",
    "log_strength",
    "evenness",
    "summed_chances",
)  # which a shift of the pixels moves least
FEATURE_NOISE[[FEATURES.index(name) for name in STEADY_FEATURES]] = 0.1
# How many times more shells a training sky holds than a real one of its kind. A real mosaic is taken to have twenty.
CROWDING = {"crowded": 8, "milky way": 4, "plane": 5, "shadowed": 4, "moving": 3.5}
CROWDING |= {"galaxy": 1, "moving disc": 1, "smooth galaxy": 4}
# The sizes of ragged bubbles scatter most. A disc's layer cuts them at any height, so that its holes look too small.
GEOMETRY_WEIGHTS = {"moving": 0.25, "moving disc": 0.001}
MISS_SCALE = 10  # misses are about a tenth, and the solver likes targets of about one
LONGEST_BLEND = 0.3  # a fit and a proposal that are further apart than this count for no more in a blend's training
ONE_SIGMA = np.array([68.3, 68.3, 68.3, 39.3, 39.3])  # percentiles; the last two errors are lengths in a plane

PRIOR_VARIANCE = 0.04  # of each weight of what a user's examples add to the log odds
SIMULATED_WEIGHT = 0.2  # the weight of a simulated example against one of the user's
FREE_SCALE = 100  # an input that is this many times as large has next to no prior


@dataclass(frozen=True)
class MultiscaleTrainer(Trainer):
    skies, skies_with_own = 1680, 40

    proposer: Proposer | None = None
    boxes: tuple[Path, ...] = ()  # of moving gas

    def prepared(self, old: Model, seed: int, skies: int, cache: Cache) -> "MultiscaleTrainer":
        """A short training keeps the old model's network, and does without moving gas."""
        if skies < LEAST_SKIES_FOR_NETWORK:
            return MultiscaleTrainer(Ranker.from_model(old).proposer)
        if missing := [name for name in ("torch", "onnxscript", "numba") if not find_spec(name)]:
            raise UserError(
                f"Training the network needs {', '.join(missing)}. Install hishells with its extra `train`."
            )
        boxes = cache.files("moving gas", partial(_box, seed), range(skies // SKIES_PER_BOX))
        spared = max(1, int(RANKER_BOXES * len(boxes)))
        count, maps_of = NETWORK_SKIES * skies, partial(_sky_maps, seed, boxes[:-spared])
        first = cache.files("skies", partial(maps_of, FIRST_TURNS), range(count))
        later = cache.files("harder skies", partial(maps_of, LATER_TURNS), range(count, count + count // 2))

        from hishells_tui.detect.multiscale.train_network import train_network

        progress, checkpoint = partial(cache.progress, "training the network"), cache.path("network", ".pt")
        steps = NETWORK_STEPS * skies
        onnx = train_network([seed, NETWORK_STREAM], first, later, steps, checkpoint, cache.jobs, progress)
        return MultiscaleTrainer(Proposer(onnx), tuple(boxes[-spared:]))

    def kind_of(self, number: int) -> str:
        turns = TURNS if self.boxes else [kind for kind in TURNS if not kind.startswith("moving")]
        return turns[number % len(turns)]

    def simulate(self, rng: Generator, number: int) -> Sky:
        return training_sky(rng, self.kind_of(number), self.boxes)

    def finder(self, rng: Generator, voxels: Voxels, channel_kms: float, work: Workspace) -> "Peaks":
        assert self.proposer
        settings = MultiscaleSettings()
        levels = pyramid(voxels, octaves_for(voxels.shape, settings, RADII_PX), work)
        return Peaks(described_peaks(levels, voxels.shape, self.proposer, None, settings, work))

    def learn(self, rng: Generator, old: Model, simulated: Table, own: Table, progress: Progress) -> Model:
        assert self.proposer
        progress(0)
        if own:
            ranker = adapt_ranker(Ranker.from_model(old), own, simulated)
        else:
            kinds = [self.kind_of(number) for number in simulated["sky"]]
            simulated |= {"weight": np.where(simulated["is_shell"], 1, [CROWDING[kind] for kind in kinds])}
            simulated |= {"geometry_weight": np.array([GEOMETRY_WEIGHTS.get(kind, 1) for kind in kinds])}
            ranker = train_ranker(rng, self.proposer, simulated, progress)
        return Model(old.method, ranker.arrays(), FEATURES)

    def scores(self, model: Model, examples: Table) -> Array:
        """NaN from a model with another network, whose ranker would not know these examples' features."""
        ranker = Ranker.from_model(model)
        return ranker.log_odds(examples) if ranker.proposer == self.proposer else np.full(len(examples), np.nan)


def _box(seed: int, number: int) -> dict[str, Array]:
    from hishells_tui.simulate.bubbles import box_arrays

    return box_arrays(np.random.default_rng([seed, BOX_STREAM, number]))


def _sky_maps(seed: int, boxes: Sequence[Path], turns: Sequence[str], number: int) -> dict[str, Array]:
    rng = np.random.default_rng([seed, SKY_STREAM, number + 1])
    return sky_arrays(rng, training_sky(rng, turns[number % len(turns)], boxes))


class Peaks:
    """The described peaks of a cube, as examples of shells or of other things."""

    def __init__(self, peaks: ShellTable) -> None:
        self._peaks = self._proposed = peaks
        if peaks:
            along, dy, dx, wider, faster = peaks["to_proposal"].T
            radius, v_exp = peaks["radius_px"], peaks["v_exp_channels"]
            self._proposed = peaks | {"y": peaks["y"] + dy * radius, "x": peaks["x"] + dx * radius}
            self._proposed |= {"channel": peaks["channel"] + along * v_exp, "radius_px": radius * np.exp(wider)}
            self._proposed |= {"v_exp_channels": v_exp * np.exp(faster)}

    def at(self, shells: ShellTable, is_sized: Array | bool = True) -> Table:
        """The peaks that stand for these shells, with what each one's fit missed."""
        if not self._peaks or not shells:
            return Table()
        misfit = self._misfit(shells, WELL_PLACED, WELL_SIZED, is_sized)
        rows = misfit.min(1) < 1
        fits, found = self._peaks.select(rows), shells.select(misfit.argmin(1)[rows])
        true = found.geometry
        outline = np.hypot(true.stretch - fits["stretch"], true.shear - fits["shear"])
        is_stalled = found["morphology"] == "stalled" if "morphology" in found else np.zeros(len(found), bool)
        misses = np.column_stack([departures(fits, found), outline]).astype(np.float32)
        return self._examples(rows) | {"misses": misses, "is_stalled": is_stalled}

    def elsewhere(self, shells: ShellTable) -> Table:
        """Peaks that are plainly none of these shells."""
        if not self._peaks:
            return Table()
        rows = self._misfit(shells, FOUND_OFFSET, FOUND_SIZE_RATIO, True).min(1, initial=1) >= 1
        labels = {"misses": np.zeros((rows.sum(), 6), np.float32), "is_stalled": np.zeros(rows.sum(), bool)}
        return self._examples(rows) | labels

    def _misfit(self, shells: ShellTable, offset: float, ratio: float, is_sized: Array | bool) -> Array:
        """[peak, shell]: under 1 if the peak, as fitted or as proposed, is within this offset and ratio of radii."""
        is_fast = shells["morphology"] == "fast" if "morphology" in shells else shells["v_exp_channels"] > FAST_CHANNELS
        misfits = [
            np.maximum(offsets(peaks, shells) / offset, np.log(size_ratios(peaks, shells)) / np.log(ratio) * is_sized)
            for peaks in (self._peaks, self._proposed)
        ]
        return np.minimum(*misfits) + (self._peaks["is_cap"][:, None] != is_fast)  # a cap stands only for a fast shell

    def _examples(self, rows: Array) -> Table:
        return Table(self._peaks.select(rows).only(*CENTRE, "features", "to_proposal").columns) | {
            "weight": np.ones(rows.sum())
        }


def _fit(
    rng: Generator,
    learner: MLPClassifier | MLPRegressor,
    inputs: Array,
    targets: Array,
    weights: Array,
    passes: int = 1,
) -> Network:
    """So many epochs at each of RATES, each with new noise."""
    batch, seed = min(BATCH, len(inputs)), int(rng.integers(2**31))
    learner.set_params(warm_start=True, max_iter=1, shuffle=False, batch_size=batch, random_state=seed)
    weights = (weights / weights.mean()).astype(np.float32)
    mean = np.average(targets, 0, weights) if isinstance(learner, MLPRegressor) else 0  # which it would learn slowly
    for rate in np.repeat(RATES, passes).tolist():
        order = rng.permutation(len(inputs))
        noisy = inputs[order] + FEATURE_NOISE[: inputs.shape[1]] * rng.standard_normal(inputs.shape, np.float32)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # one pass is all that is asked
            learner.set_params(learning_rate_init=rate).fit(noisy, targets[order] - mean, weights[order])
    return Network(tuple(learner.coefs_), tuple(learner.intercepts_)).rescaled(offset=mean)


def train_ranker(
    rng: Generator, proposer: Proposer, examples: Table, progress: Progress = lambda fraction: None
) -> Ranker:
    """Train every perceptron, on the examples of simulated skies that `Peaks` gives."""
    features, untrained = examples["features"], Network((), ())
    scale = features.std(0) + np.float32(1e-3)
    ranker = Ranker(proposer, features.mean(0), scale, {}, untrained, untrained, untrained, ())
    inputs, classifiers = ranker.standardised(examples), []
    for done in range(CLASSIFIERS):
        progress(done / (CLASSIFIERS + 1))
        classifier = _fit(rng, MLPClassifier(HIDDEN, alpha=0.03), inputs, examples["is_shell"], examples["weight"])
        classifiers.append(classifier.rescaled(1 / CLASSIFIERS))
    ranker = replace(ranker, classifiers=tuple(classifiers))

    shells = examples.select(examples["is_shell"])
    shells |= {"weight": 0.05 + expit(ranker.log_odds(shells))}  # those that would be candidates matter most
    learner = MLPClassifier((48,), alpha=0.1)
    stalled_network = _fit(rng, learner, ranker.standardised(shells), shells["is_stalled"], shells["weight"])
    is_spared = shells["sky"] % 5 == 0  # of every kind of sky, since there are 24 turns
    ranker = _with_geometry(rng, replace(ranker, stalled_network=stalled_network), shells.select(~is_spared))
    return _with_errors(rng, ranker, shells.select(is_spared))


def _with_geometry(rng: Generator, ranker: Ranker, shells: Table) -> Ranker:
    """Each blender learns where the truth lies between the fit and the proposal, and the corrector what is left."""
    inputs, blenders = ranker.standardised(shells, len(OWN_FEATURES)), {}
    shells |= {"weight": shells["weight"] * shells["geometry_weight"]}
    for name, columns in BLENDS.items():
        missed, proposed = shells["misses"][:, columns], shells["to_proposal"][:, columns]
        squared = (proposed**2).sum(1) + 1e-6
        shares = ((missed * proposed).sum(1) / squared).clip(-2, 3)
        weights = shells["weight"] * np.minimum(squared, LONGEST_BLEND**2) ** 0.75
        blenders[name] = _fit(rng, MLPRegressor(hidden_layer_sizes=(32,), alpha=0.03), inputs, shares, weights, 4)
    ranker = replace(ranker, blenders=blenders)
    left = (shells["misses"][:, :5] - ranker.shares_of_proposal(shells) * shells["to_proposal"])[:, 3:]
    learner = MLPRegressor(hidden_layer_sizes=HIDDEN, alpha=0.03)
    corrector = _fit(rng, learner, inputs, MISS_SCALE * left.clip(-0.3, 0.3), shells["weight"], 4)
    return replace(ranker, corrector=corrector.rescaled(1 / MISS_SCALE))


def _with_errors(rng: Generator, ranker: Ranker, shells: Table) -> Ranker:
    """From shells that the geometry did not learn from."""
    along, dy, dx, wider, faster = abs(shells["misses"][:, :5] - ranker.corrections(shells)).T
    left = np.column_stack([wider, faster, along, np.hypot(dy, dx), shells["misses"][:, 5]])  # as in ERRORS
    logs = np.log(left + 0.3 * np.median(left, 0))
    learner = MLPRegressor(hidden_layer_sizes=(16,), alpha=1)
    error_network = _fit(rng, learner, ranker.standardised(shells), logs, shells["weight"], 3)
    ratios = left / replace(ranker, error_network=error_network).errors(shells)
    one_sigma = np.percentile(ratios, ONE_SIGMA, 0, method="inverted_cdf", weights=shells["weight"]).diagonal()
    return replace(ranker, error_network=error_network.rescaled(offset=np.log(one_sigma)))


def adapt_ranker(ranker: Ranker, own: Table, simulated: Table) -> Ranker:
    """Add to the log odds whatever linear term in the features fits the user's examples, and changes little else.

    The network's last layer is among the features. Each simulated example counts as a shell and as none, in the
    proportion of its present score, so with few labels the change is next to none.
    """
    examples = Table.concatenate(part.only("features") for part in (own, simulated, simulated))
    scores = expit(ranker.log_odds(simulated))
    is_shell = np.r_[own["is_shell"], np.ones(len(simulated), bool), np.zeros(len(simulated), bool)]
    weights = np.r_[own["weight"], SIMULATED_WEIGHT * scores, SIMULATED_WEIGHT * (1 - scores)]
    inputs = np.column_stack([ranker.log_odds(examples), np.ones(len(examples)), ranker.standardised(examples)])
    inputs[:, 0] *= FREE_SCALE
    learner = LogisticRegression(C=PRIOR_VARIANCE, fit_intercept=False, solver="newton-cholesky")
    [[slope, bias, *terms]] = learner.fit(inputs, is_shell, weights).coef_
    added = Network((np.array(terms, np.float32)[:, None],), (np.array([bias], np.float32),))
    return replace(ranker, classifiers=(*(old.rescaled(FREE_SCALE * slope) for old in ranker.classifiers), added))
