"""What a detector is given to work with, and what it hands back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from hishells_tui.cube.voxels import Voxels, allocate
from hishells_tui.detect.arrays import Columns, Shape

Item, Result = TypeVar("Item"), TypeVar("Result")


@dataclass(frozen=True)
class Workspace:
    threads: int = 1
    scratch: Path | None = None  # where arrays the size of the cube go; in memory if None
    progress: Callable[[str, float], None] = lambda stage, fraction: None
    keep_pixels: Callable[[Columns], None] = lambda pixels: None  # pixel scores are too many to return

    def allocate(self, shape: Shape) -> Voxels:
        return allocate((shape[0], shape[1], shape[2]), self.scratch)

    def map(self, stage: str, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """The results in order. Only a few are ever waiting, so memory does not grow with their number."""
        self.progress(stage, 0)
        pool = ThreadPoolExecutor(self.threads)
        try:
            ahead = 2 * self.threads
            futures = [pool.submit(work, item) for item in items[:ahead]]
            for done in range(len(items)):
                result = futures.pop(0).result()
                futures += [pool.submit(work, item) for item in items[done + ahead : done + ahead + 1]]
                self.progress(stage, (done + 1) / len(items))
                yield result
        finally:
            pool.shutdown(cancel_futures=True)


@dataclass(frozen=True)
class Stage:
    """A row of the paper's Table 2."""

    name: str
    pixels: int
    blobs: int


@dataclass(frozen=True)
class Detection:
    """Positions are in pixels and channels. A blob's `candidate` is a row of `candidates`, or -1."""

    candidates: Columns = field(default_factory=dict)
    blobs: Columns = field(default_factory=dict)
    stages: Iterable[Stage] = ()
    voxels: int = 0  # that were searched, to turn the stages' pixels into fractions
    note: str | None = None  # why nothing could be found

    @classmethod
    def too_small(cls, shape: Shape, needed: str) -> "Detection":
        size = f"{shape[2]} by {shape[1]} pixels and {shape[0]} channels on the search grid"
        return cls(note=f"The cube is too small to hold a shell: {size}, where the least shell needs {needed}.")
