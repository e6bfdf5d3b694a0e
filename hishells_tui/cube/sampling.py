"""Resampling along one axis: binning where the cells are wider than the pixels, interpolation where narrower."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


def _along(axis: int, index: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, index)


@dataclass(frozen=True, eq=False)
class Sampling:
    """Each cell is the mean of the pixels under a box. A box one pixel wide interpolates linearly.

    The methods that take arrays take the pixels of `span`, and give the cells in the order of those pixels.
    """

    centres: np.ndarray  # in pixels, rising or falling
    widths: np.ndarray  # in pixels, at least 1
    pixels: int  # the length of the axis

    @classmethod
    def regular(cls, pixels: int, step: float, reverse: bool = False) -> "Sampling":
        """As many cells of `step` pixels as fit, centred on the axis, so that its mirror image gives theirs."""
        width = min(max(step, 1), pixels)
        count = int((pixels - width) / step + 1e-6) + 1
        spare = pixels - width - (count - 1) * step
        first = (width - 1) / 2 + (spare // 2 if step == round(step) else spare / 2)
        centres = first + step * np.arange(count)
        return cls(pixels - 1 - centres if reverse else centres, np.full(count, float(width)), pixels)

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, cells: slice) -> "Sampling":
        return Sampling(self.centres[cells], self.widths[cells], self.pixels)

    @property
    def direction(self) -> int:
        """-1 if the cells run against the pixels."""
        return -1 if self.centres[0] > self.centres[-1] else 1

    @cached_property
    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The ends of each box in the order of the pixels, where pixel i runs from i to i + 1."""
        low, high = (np.round(self.centres + 0.5 + side * self.widths / 2, 6) for side in (-1, 1))
        return low.clip(0, self.pixels - 1)[:: self.direction], high.clip(1, self.pixels)[:: self.direction]

    @cached_property
    def span(self) -> slice:
        low, high = self.edges
        return slice(int(low.min()), int(np.ceil(high.max())))

    @cached_property
    def whole(self) -> int | None:
        """The pixels in a cell, if the cells are plain bins."""
        low, high = self.edges
        size = round(high[0] - low[0])
        starts = self.span.start + size * np.arange(len(self))
        return size if np.array_equal(low, starts) and np.array_equal(high, starts + size) else None

    @cached_property
    def taps(self) -> tuple[np.ndarray, np.ndarray]:
        """[cell, tap]: the pixels of `span` under each box, and their shares. A spare tap repeats the last pixel."""
        low, high = (edge[:, None] for edge in self.edges)
        index = np.floor(low) + np.arange((np.ceil(high) - np.floor(low)).max())
        shares = (np.minimum(high, index + 1) - np.maximum(low, index)).clip(0) / (high - low)
        return np.minimum(index, np.ceil(high) - 1).astype(int) - self.span.start, shares.astype(np.float32)

    def mean(self, values: np.ndarray, axis: int = 0) -> np.ndarray:
        """NaN spreads to every cell that touches it."""
        if self.whole == 1:
            return values
        if self.whole:
            return add_bins(values, self.whole, axis) * np.float32(1 / self.whole)
        index, shares = self.taps
        shape = (-1, *[1] * (values.ndim - axis - 1))
        total = values.take(index[:, 0], axis) * shares[:, 0].reshape(shape)
        for tap in range(1, index.shape[1]):
            total += values.take(index[:, tap], axis) * shares[:, tap].reshape(shape)
        return total

    def cells(self, values: np.ndarray, axis: int = 0) -> np.ndarray:
        """As `mean`, but in the order of the cells."""
        return self.mean(values, axis)[_along(axis, slice(None, None, self.direction))]


def add_bins(values: np.ndarray, size: int, axis: int) -> np.ndarray:
    """The float32 sums of each `size` neighbours along an axis."""
    if size == 1:
        return values.astype(np.float32, copy=False)
    first, second, *others = (values[_along(axis, slice(start, None, size))] for start in range(size))
    total = np.add(first, second, dtype=np.float32)
    for other in others:
        total += other
    return total
