"""Trained networks as plain arrays: scikit-learn or scipy trains them, numpy applies them, and no file is a pickle."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hishells_tui.detect.arrays import Array


@dataclass(frozen=True)
class Network:
    """Layers of rectified linear units, and a linear output."""

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]

    def hidden(self, values: Array) -> Array:
        """What the output layer sees."""
        for weights, biases in zip(self.weights[:-1], self.biases[:-1], strict=True):
            values = np.maximum(values @ weights + biases, 0)
        return values

    def __call__(self, values: Array) -> Array:
        return self.hidden(values) @ self.weights[-1] + self.biases[-1]

    def arrays(self, name: str) -> dict[str, Array]:
        parts = {"weights": self.weights, "biases": self.biases}
        return {f"{name}_{part}_{i}": layer for part, layers in parts.items() for i, layer in enumerate(layers)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], name: str) -> "Network":
        layers = range(max(1, sum(key.startswith(f"{name}_weights_") for key in arrays)))
        return cls(*(tuple(arrays[f"{name}_{part}_{i}"] for i in layers) for part in ("weights", "biases")))
