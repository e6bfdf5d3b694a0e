"""The ranker: joins what the network and the fit of the model shell say, into a score, a geometry and its errors."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from hishells_tui.arrays import Array, Table
from hishells_tui.detect.model import Model
from hishells_tui.detect.multiscale import MultiscaleSettings
from hishells_tui.detect.multiscale.features import FIT_FEATURES
from hishells_tui.detect.multiscale.maps import LINE_OF_SIGHT
from hishells_tui.detect.multiscale.propose import EMBEDDING, LOG_ODDS_PER_RESPONSE, Proposer
from hishells_tui.shell import ShellTable

DEPARTURES = ("channel", "y", "x", "radius", "v_exp")  # of one geometry from another, in sizes and in logs
BLENDS = {"centre": (0, 1, 2), "radius": (3,), "v_exp": (4,)}  # the departures that are trusted together
ERRORS = ("radius", "v_exp", "channel", "centre", "ellipticity")
LEAST_TAUGHT_RESPONSE = MultiscaleSettings.min_response  # the ranker has seen no weaker peak
LEAST_FITTED_SHARE = 0.25  # a shell that owes less of its place to the model shell has no measured outline
UNFAMILIAR_GAS = 0.35  # the network's velocities err by so much more in an outside simulator's gas than in our own

RIVALS = ("larger", "alike", "smaller")  # than a shell: its possible host, its twin, and its part
RIVAL_SIZE, RIVAL_REACH = 1.4, 1.5  # the ratio of radii between those; and how far they lie, in the larger one's size
LEAST_RIVAL_RESPONSE = 4.6  # above any useful `min_response`, so that a score does not depend on that

# A feature of the fit and its mirror image in velocity become their mean and half their difference, without its sign.
_NAMES = list(FIT_FEATURES)
_MIRRORED = np.array([_NAMES.index(name) for name in FIT_FEATURES.values()])
_IS_DIFFERENCE = np.arange(len(_NAMES)) > _MIRRORED
OWN_FEATURES = (
    *_NAMES,
    *(f"embedding_{unit}" for unit in range(EMBEDDING)),
    *LINE_OF_SIGHT,
    *("summed_chances", "response", "is_cap", "along_to_proposal", "across_to_proposal"),
    *(f"{size}_to_proposal{part}" for size in ("radius", "v_exp") for part in ("", "_size")),
)
FEATURES = (
    *OWN_FEATURES,
    *(f"{rival}_{name}" for rival in RIVALS for name in ("response", "lead", "nearness", "size", "significance")),
)


def departures(shells: Table, others: Table) -> Array:
    """[shell, DEPARTURES]: of each of the others from its shell."""
    radius, v_exp = shells["radius_px"], shells["v_exp_channels"]
    offsets = [
        (others[name] - shells[name]) / size for name, size in (("channel", v_exp), ("y", radius), ("x", radius))
    ]
    return np.array([*offsets, np.log(others["radius_px"] / radius), np.log(others["v_exp_channels"] / v_exp)]).T


def with_features(shells: ShellTable) -> ShellTable:
    """OWN_FEATURES in place of the `fit_features` and the `embedding`. None changes when an axis is reversed."""
    fit, (along, dy, dx, wider, faster) = shells["fit_features"], shells["to_proposal"].T
    even = np.where(_IS_DIFFERENCE, abs(fit - fit[:, _MIRRORED]), fit + fit[:, _MIRRORED]) / 2
    single = [
        shells["response"],
        shells["is_cap"],
        abs(along),
        np.hypot(dy, dx),
        wider,
        abs(wider),
        faster,
        abs(faster),
    ]
    features = np.column_stack([even, shells["embedding"], *single]).astype(np.float32)
    return shells.without("embedding", "fit_features") | {"features": features}


def with_rivals(shells: ShellTable) -> ShellTable:
    """With all of FEATURES: the strongest other proposal of each of RIVALS that overlaps a shell is described too.

    A pocket of a large cavity, or a ripple beside a sharp wall, looks like a shell until its host is known.
    """
    if not shells:
        return shells
    radius, v_exp, response = shells["radius_px"], shells["v_exp_channels"], shells["response"]
    places, strong = shells.centres[:, 1:], np.flatnonzero(response > LEAST_RIVAL_RESPONSE)
    within = KDTree(places).query_ball_point(places, RIVAL_REACH * radius)
    pairs = np.array([(shell, other) for shell, others in enumerate(within) for other in others if other != shell], int)
    shell, rival = np.concatenate([pairs.reshape(-1, 2), pairs.reshape(-1, 2)[:, ::-1]]).T

    extent = np.where(shells["is_cap"], v_exp / 4, v_exp)  # in velocity, of what is seen
    across = np.hypot(*(places[shell] - places[rival]).T) / np.maximum(radius[shell], radius[rival])
    along = (shells["seen_channel"][shell] - shells["seen_channel"][rival]) / np.maximum(extent[shell], extent[rival])
    nearness, size = RIVAL_REACH - np.hypot(across, along), np.log(radius[rival] / radius[shell])
    strength = response[rival] - LEAST_RIVAL_RESPONSE
    lead = np.tanh(response[rival] - response[shell]) + 1
    significance = np.maximum(shells["features"][rival, FEATURES.index("significance")] - 1, 0)
    described = np.column_stack([strength, lead, nearness, abs(size), significance])

    kinds = 1 - np.sign(size).astype(int) * (abs(size) > np.log(RIVAL_SIZE))
    rows = np.flatnonzero((nearness > 0) & np.isin(rival, strong))
    rows = rows[np.argsort((strength * np.minimum(nearness, 0.5))[rows], kind="stable")]  # the last to be written stays
    features = np.zeros((len(shells), len(RIVALS), described.shape[1]), np.float32)
    features[shell[rows], kinds[rows]] = described[rows]
    return shells | {"features": np.column_stack([shells["features"], features.reshape(len(shells), -1)])}


@dataclass(frozen=True)
class Network:
    """A perceptron as plain arrays, which scikit-learn trained: layers of rectified units, and a linear output."""

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]

    def __call__(self, values: Array) -> Array:
        for weights, biases in zip(self.weights[:-1], self.biases[:-1], strict=True):
            values = np.maximum(values @ weights + biases, 0)
        return values @ self.weights[-1] + self.biases[-1]

    def rescaled(self, scale: float = 1, offset: Array | float = 0) -> "Network":
        """The network whose output is this one's times `scale`, plus `offset`."""
        weights, biases = scale * self.weights[-1], (scale * self.biases[-1] + offset).astype(np.float32)
        return Network((*self.weights[:-1], weights), (*self.biases[:-1], biases))

    def arrays(self, name: str) -> dict[str, Array]:
        parts = {"weights": self.weights, "biases": self.biases}
        return {f"{name}_{part}_{i}": layer for part, layers in parts.items() for i, layer in enumerate(layers)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], name: str) -> "Network":
        layers = range(max(1, sum(key.startswith(f"{name}_weights_") for key in arrays)))
        return cls(*(tuple(arrays[f"{name}_{part}_{i}"] for i in layers) for part in ("weights", "biases")))


@dataclass(frozen=True)
class Ranker:
    """A whole model of the default method: the network that proposes, and the perceptrons that judge."""

    proposer: Proposer
    centre: Array  # of each of FEATURES
    scale: Array
    # These take OWN_FEATURES:
    blenders: dict[str, Network]  # for each of BLENDS, how far to go from the fitted geometry to the proposed one
    corrector: Network  # what the logs of the radius and of the expansion velocity then still lack
    # and these all of FEATURES:
    error_network: Network  # the logs of ERRORS
    stalled_network: Network  # the log odds that a shell's wall is at rest
    classifiers: tuple[Network, ...]  # the log odds that it is a shell, when they are added up

    def standardised(self, shells: Table, count: int = len(FEATURES)) -> Array:
        """[shell, feature]: the first so many."""
        values = shells["features"][:, :count].astype(np.float32)
        return np.clip((values - self.centre[:count]) / self.scale[:count], -6, 6)

    def shares_of_proposal(self, shells: Table) -> Array:
        """[shell, DEPARTURES]: 0 where the fit is believed, and 1 where the network is."""
        inputs, shares = self.standardised(shells, len(OWN_FEATURES)), np.zeros((len(shells), len(DEPARTURES)))
        for name, columns in BLENDS.items():
            shares[:, columns] = self.blenders[name](inputs).clip(0, 1)
        return shares

    def corrections(self, shells: Table) -> Array:
        """[shell, DEPARTURES]: of the believed geometry from the fitted one."""
        corrections = self.shares_of_proposal(shells) * shells["to_proposal"]
        corrections[:, 3:] += self.corrector(self.standardised(shells, len(OWN_FEATURES))).clip(-0.3, 0.3)
        return corrections

    def placed(self, shells: ShellTable) -> ShellTable:
        """The shells at the believed geometry."""
        along, dy, dx, wider, faster = self.corrections(shells).T
        radius, v_exp, is_cap = shells["radius_px"], shells["v_exp_channels"], shells["is_cap"]
        fitted_share = 1 - self.shares_of_proposal(shells)[:, DEPARTURES.index("y")]
        outline_kept = np.where(fitted_share > LEAST_FITTED_SHARE, np.minimum(1.5 * fitted_share, 1), 0)
        from_cap = shells["channel"] - shells["seen_channel"]  # the cap itself stays where it was seen
        return shells | {
            "channel": shells["channel"] + np.where(is_cap, from_cap * np.expm1(faster), along * v_exp),
            "y": shells["y"] + dy * radius,
            "x": shells["x"] + dx * radius,
            "radius_px": radius * np.exp(wider),
            "v_exp_channels": v_exp * np.exp(faster),
            "stretch": shells["stretch"] * outline_kept,
            "shear": shells["shear"] * outline_kept,
        }

    def log_odds(self, shells: Table) -> Array:
        """That each is a shell. Below the weakest peaks that it has seen, they fall as the network's do."""
        inputs, response = self.standardised(shells), shells["features"][:, FEATURES.index("response")]
        learned = np.sum([classifier(inputs) for classifier in self.classifiers], 0, float)[:, 0]
        return learned + LOG_ODDS_PER_RESPONSE * np.minimum(response - LEAST_TAUGHT_RESPONSE, 0)

    def errors(self, shells: Table) -> Array:
        """[shell, ERRORS]: one standard deviation, as a share of the size that each belongs to."""
        return np.exp(self.error_network(self.standardised(shells)))

    def scored(self, shells: ShellTable) -> ShellTable:
        """Placed shells with a score, a morphology and errors in place of their features."""
        if not shells:
            return shells
        radius_error, v_exp_error, channel_error, centre_error, ellipticity_error = self.errors(shells).T
        radius, v_exp = shells["radius_px"], shells["v_exp_channels"]
        channel_error *= 1 + UNFAMILIAR_GAS * self.shares_of_proposal(shells)[:, DEPARTURES.index("channel")]
        is_stalled = (self.stalled_network(self.standardised(shells))[:, 0] > 0) & ~shells["is_cap"]
        return shells.without("features", "to_proposal") | {
            "score": expit(self.log_odds(shells).clip(-30, 30)),
            "radius_error_px": radius * radius_error,
            "v_exp_error_channels": v_exp * v_exp_error,
            "channel_error": v_exp * channel_error,
            "centre_error_px": radius * centre_error,
            "ellipticity_error": ellipticity_error,
            "morphology": np.select([shells["is_cap"], is_stalled], ["fast", "stalled"], "expanding").astype(object),
            "v_exp_is_limit": is_stalled,
        }

    def arrays(self) -> dict[str, Array]:
        """What a model file holds."""
        networks = {f"blend-{name}": network for name, network in self.blenders.items()}
        networks |= {"corrector": self.corrector, "errors": self.error_network, "stalled": self.stalled_network}
        networks |= {f"classifier{number}": network for number, network in enumerate(self.classifiers)}
        arrays = {"onnx": np.frombuffer(self.proposer.onnx, np.uint8), "centre": self.centre, "scale": self.scale}
        return arrays | {key: array for name, part in networks.items() for key, array in part.arrays(name).items()}

    @classmethod
    def from_model(cls, model: Model) -> "Ranker":
        """Raises KeyError or ValueError if the arrays are not those of a ranker."""
        arrays = model.arrays
        if model.features != FEATURES or len(arrays["centre"]) != len(FEATURES):
            raise ValueError("The model takes other features.")
        names = sorted({key.partition("_")[0] for key in arrays if key.startswith("classifier")})
        return cls(
            Proposer(arrays["onnx"].tobytes()),
            arrays["centre"],
            arrays["scale"],
            {name: Network.from_arrays(arrays, f"blend-{name}") for name in BLENDS},
            Network.from_arrays(arrays, "corrector"),
            Network.from_arrays(arrays, "errors"),
            Network.from_arrays(arrays, "stalled"),
            tuple(Network.from_arrays(arrays, name) for name in names),
        )
