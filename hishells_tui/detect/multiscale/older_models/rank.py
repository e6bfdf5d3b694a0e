"""Scores measured peaks: how likely each is a shell, what its fit tends to get wrong, and by how much."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from hishells_tui.arrays import Array, Table
from hishells_tui.detect.model import Model, feature_columns
from hishells_tui.detect.multiscale.features import FIT_FEATURES, feature_names
from hishells_tui.detect.multiscale.older_models import texture
from hishells_tui.detect.multiscale.older_models.scan import REVERSAL, Scanner
from hishells_tui.detect.multiscale.rank import Network
from hishells_tui.shell import ShellTable, with_odds_times

REVERSED_FEATURES = FIT_FEATURES | feature_names(texture.MAPS, texture.SUMMARIES | {"scan_log_odds": (), "is_cap": ()})
FEATURES = tuple(REVERSED_FEATURES)
ERROR_SCALE = 0.88  # errors were learned from every fitted shell, and those that score well enough are fitted better
# An outline at rest through more than one cloud's line is a radio source's shadow, unless that line holds all the gas,
# as in a galaxy. The half-extent is 20 km/s: twice the dispersion of the warmest neutral gas.
WIDEST_LINE_CHANNELS, WHOLE_LINE, SHADOW_ODDS = 12.2, 0.85, 0.03


@dataclass(frozen=True)
class OlderRanker:
    """Every network sees a shell as it is and reversed in velocity, so that both get the same answer."""

    features: tuple[str, ...]  # the names of those that it takes
    centre: Array  # of each of them
    scale: Array
    classifiers: tuple[Network, ...]  # the log of the odds
    corrector: Network  # the logs of the radius and expansion velocity; the systemic velocity over the latter
    error_network: Network  # the logs of the errors of those three, the centre over the radius, and the ellipticity
    scanner: Scanner | None = None  # a model of format 1 has neither of these
    stalled_network: Network | None = None  # the log of the odds that a shell's wall is at rest

    @cached_property
    def _columns(self) -> Array:
        """[as it is or reversed, feature]: where each is among the measured ones."""
        mirrored = [REVERSED_FEATURES[name] for name in self.features]
        return np.array([feature_columns(names, FEATURES) for names in (self.features, mirrored)])

    def standardised(self, features: Array, is_reversed: bool) -> Array:
        values = features.take(self._columns[int(is_reversed)], 1).astype(np.float32)
        return np.clip((values - self.centre) / self.scale, -6, 6)

    def inputs(self, shells: Table) -> Array:
        """[as it is or reversed, shell, feature]"""
        return np.stack([self.standardised(shells["features"], is_reversed) for is_reversed in (False, True)])

    def log_odds(self, shells: Table) -> Array:
        inputs = self.inputs(shells)
        return np.mean([classifier(inputs) for classifier in self.classifiers], (0, 1), float)[:, 0]

    def corrections(self, shells: Table) -> Array:
        forward, backward = self.corrector(self.inputs(shells))
        return (forward + REVERSAL * backward) / 2

    def errors(self, shells: Table) -> Array:
        return np.exp(self.error_network(self.inputs(shells)).mean(0))

    def score(self, shells: ShellTable) -> ShellTable:
        """The shells with a score, corrected sizes and errors in place of their features."""
        wider, faster, shifted = self.corrections(shells).T
        radius_error, v_exp_error, channel_error, centre_error, ellipticity_error = ERROR_SCALE * self.errors(shells).T
        radius, v_exp = shells["radius_px"] * np.exp(wider), shells["v_exp_channels"] * np.exp(faster)
        scored = shells.without("features") | {
            "score": expit(self.log_odds(shells).clip(-30, 30)),
            "channel": shells["channel"] + shifted * shells["v_exp_channels"],
            "radius_px": radius,
            "v_exp_channels": v_exp,
            "radius_error_px": radius * radius_error,
            "v_exp_error_channels": v_exp * v_exp_error,
            "channel_error": v_exp * channel_error,
            "centre_error_px": radius * centre_error,
            "ellipticity_error": ellipticity_error,
        }
        if self.stalled_network is None:
            return scored
        is_stalled = (self.stalled_network(self.inputs(shells)).mean(0)[:, 0] > 0) & ~shells["is_cap"]
        has_other_gas = shells["features"][:, FEATURES.index("gas_share_0")] < WHOLE_LINE
        is_shadow = is_stalled & (v_exp > WIDEST_LINE_CHANNELS) & has_other_gas
        return scored | {
            "morphology": np.select([shells["is_cap"], is_stalled], ["fast", "stalled"], "expanding").astype(object),
            "v_exp_is_limit": is_stalled,
            "score": with_odds_times(scored["score"], np.where(is_shadow, SHADOW_ODDS, 1)),
            "near_absorber": is_shadow
            | (shells["near_absorber"] & (has_other_gas | ~is_stalled)),  # not a galaxy's hole
        }

    @classmethod
    def from_model(cls, model: Model) -> "OlderRanker":
        arrays, features = model.arrays, tuple(FIT_FEATURES) if model.features is None else model.features
        if len(feature_columns(features, FEATURES)) != len(arrays["centre"]):
            raise ValueError("The model's arrays do not match its features.")
        names = sorted({key.partition("_")[0] for key in arrays if key.startswith("judge")})
        classifiers = tuple(Network.from_arrays(arrays, name) for name in names)
        corrector, error_network = (Network.from_arrays(arrays, name) for name in ("corrector", "doubter"))
        stalled_network = Network.from_arrays(arrays, "stalled") if "stalled_weights_0" in arrays else None
        networks = classifiers, corrector, error_network, Scanner.from_arrays(arrays), stalled_network
        return cls(features, arrays["centre"], arrays["scale"], *networks)
