"""Judges measured peaks: how likely each is a shell, what its fit tends to get wrong, and by how much."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hishells_tui.detect.arrays import Array, Columns
from hishells_tui.detect.network import Network

REVERSAL = np.array([1, 1, -1], np.float32)  # what reversing the velocity axis does to each correction
KEPT_ERRORS = 0.88  # the doubter learned from every fitted shell, and those that score well enough are fitted better


@dataclass(frozen=True)
class Ranker:
    """Every network sees a shell as it is and reversed in velocity, so that both get the same answer."""

    centre: Array  # of each feature
    scale: Array
    judges: tuple[Network, ...]  # the log of the odds
    corrector: Network  # the logs of the radius and expansion velocity; the systemic velocity over the latter
    doubter: Network  # the logs of the errors of those three, of the centre over the radius, and of the ellipticity

    def inputs(self, shells: Columns) -> Array:
        """[as it is or reversed, shell, feature]"""
        features = np.stack([shells["features"], shells["reversed_features"]])
        return np.clip((features - self.centre) / self.scale, -6, 6)

    def log_odds(self, shells: Columns) -> Array:
        inputs = self.inputs(shells)
        return np.mean([judge(inputs) for judge in self.judges], (0, 1), float)[:, 0]

    def corrections(self, shells: Columns) -> Array:
        forward, backward = self.corrector(self.inputs(shells))
        return (forward + REVERSAL * backward) / 2

    def errors(self, shells: Columns) -> Array:
        return np.exp(self.doubter(self.inputs(shells)).mean(0))

    def judge(self, shells: Columns) -> Columns:
        """The shells with a score, corrected sizes and errors in place of their features."""
        wider, faster, shifted = self.corrections(shells).T
        radius_error, v_exp_error, channel_error, centre_error, ellipticity_error = KEPT_ERRORS * self.errors(shells).T
        radius, v_exp = shells["radius_px"] * np.exp(wider), shells["v_exp_channels"] * np.exp(faster)
        return {name: column for name, column in shells.items() if column.ndim == 1} | {
            "score": 1 / (1 + np.exp(-self.log_odds(shells).clip(-30, 30))),
            "channel": shells["channel"] + shifted * shells["v_exp_channels"],
            "radius_px": radius,
            "v_exp_channels": v_exp,
            "radius_error_px": radius * radius_error,
            "v_exp_error_channels": v_exp * v_exp_error,
            "channel_error": v_exp * channel_error,
            "centre_error_px": radius * centre_error,
            "ellipticity_error": ellipticity_error,
        }

    def arrays(self) -> dict[str, Array]:
        networks = {f"judge{i}": judge for i, judge in enumerate(self.judges)}
        arrays = {"centre": self.centre, "scale": self.scale}
        for name, network in (networks | {"corrector": self.corrector, "doubter": self.doubter}).items():
            arrays |= network.arrays(name)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Ranker":
        judges = sorted({key.partition("_")[0] for key in arrays if key.startswith("judge")})
        corrector, doubter, *networks = (
            Network.from_arrays(arrays, name) for name in ("corrector", "doubter", *judges)
        )
        return cls(arrays["centre"], arrays["scale"], tuple(networks), corrector, doubter)
