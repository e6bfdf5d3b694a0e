"""Puts shells into an observed cube for as long as it takes to search it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from numpy.random import Generator

from hishells_tui.cube.voxels import Voxels
from hishells_tui.learn.shells import Population, Shell, paint, place

APART = 1.4  # in the sum of two shells' sizes: neither then lies in the other's surroundings
VOXELS_PER_SHELL = 300_000  # so that a batch changes the cube's power spectrum by little


def plan_batches(
    rng: Generator, voxels: Voxels, count: int, population: Population, known: Sequence[Shell]
) -> list[list[Shell]]:
    """About `count` shells in all, clear of the known ones, in batches too sparse to disturb one another."""
    size = max(1, voxels.shape[0] * voxels.shape[1] * voxels.shape[2] // VOXELS_PER_SHELL)
    sizes = [min(size, count - done) for done in range(0, count, size)]
    return [batch for size in sizes if (batch := place(rng, voxels, size, population, APART, known))]


@contextmanager
def injected(rng: Generator, voxels: Voxels, shells: Sequence[Shell]) -> Iterator[None]:
    before = [(box := shell.box(voxels.shape), voxels[box].copy()) for shell in shells]
    try:
        for shell in shells:
            paint(rng, voxels, shell)
        yield
    finally:
        for box, part in before:
            voxels[box] = part
