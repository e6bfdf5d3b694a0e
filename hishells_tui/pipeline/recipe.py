"""How a cube is read and searched: the method, its model and settings, and the memory that they need."""

import hashlib
import json
import math
from collections.abc import Iterable
from dataclasses import asdict, astuple, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from hishells_tui.catalog.query.runs import Stamp
from hishells_tui.catalog.rows import Row
from hishells_tui.catalog.storage.jobs import Job
from hishells_tui.cube.grid import Grid, Voxels
from hishells_tui.cube.options import ReadOptions, reading_of
from hishells_tui.cube.reader import Cube, open_cube
from hishells_tui.detect.method import Method
from hishells_tui.detect.model import Model
from hishells_tui.detect.radio_sources import CONTINUUM_REJECTION, is_continuum
from hishells_tui.detect.registry import DEFAULT_METHOD, make_settings, method_named
from hishells_tui.detect.settings import KEEP_CURVE
from hishells_tui.detect.workspace import Detection, Workspace
from hishells_tui.errors import UserError
from hishells_tui.inputs import Distance
from hishells_tui.measure import masses
from hishells_tui.pipeline.workers import Allowance
from hishells_tui.quantities import OTHER_GALAXY_KPC

CUBE_COPIES = 3  # the cube, its residual or its responses, and the halvings of both
RESULT_BYTES = 0.5  # of blobs and candidates, for each voxel of a region. It suits daigle2003, which has the most
REGION_SIDE_PX = 512  # at most: two tiles of the default method, and one of its second level
MOST_CHANNELS = 1024  # with more, a region is half as wide, so that it is still searched in minutes


def region_side_px(channels: int) -> int:
    return REGION_SIDE_PX if channels <= MOST_CHANNELS else REGION_SIDE_PX // 2


@dataclass(frozen=True)
class Recipe:
    """How a cube is read and searched."""

    method: Method
    model: Model
    settings: Any
    reading: ReadOptions
    is_extragalactic: bool = False  # its shells are then named in RA and Dec. It is no part of a run's id
    note: str | None = None  # which model is used and why, if that is not the model of the run that it stands for

    @classmethod
    def of(
        cls,
        method: str = DEFAULT_METHOD,
        settings_file: Path | None = None,
        overrides: Iterable[str] = (),
        model_file: Path | None = None,
        reading: ReadOptions | None = None,
    ) -> "Recipe":
        chosen, settings = method_named(method), make_settings(method, settings_file, overrides)
        return cls(chosen, chosen.load_model(model_file), settings, reading or ReadOptions())

    @classmethod
    def of_run(cls, run: Row) -> "Recipe":
        method = method_named(run["method"])
        model = method.load_model(None if run["model"] == "shipped" else Path(run["model"]))
        if model.hash != run["model_hash"]:
            raise UserError(
                f"Run {run['run_id']} cannot be repeated, because its model ({run['model']}) has changed. "
                f"Run its cube again, and remove this run with `hishells runs --remove {run['run_id']}`."
            )
        if reading_of(run).has_limits and "blank_v_kms" not in json.loads(run["reading"]):  # as 0.1.0 wrote it
            raise UserError(
                f"Run {run['run_id']} is from hishells 0.1.0, which searched no margin around the limits. "
                "Remove it, and run its cube again."
            )
        return cls(method, model, method.settings(**json.loads(run["settings"])), reading_of(run))

    @classmethod
    def for_fits(cls, run: Row) -> "Recipe":
        """How to fit or probe in a run's cube: with its settings and model, as far as that can be done."""
        recipe = cls.of()
        method, instead = recipe.method, f"The standard model ({recipe.model.hash}) is used"
        if run["method"] != method.name:
            return replace(recipe, note=f"{instead} with the default settings, since {run['method']} cannot fit.")
        recipe = replace(recipe, settings=method.settings(**json.loads(run["settings"])))
        try:
            model = recipe.model if run["model"] == "shipped" else method.load_model(Path(run["model"]))
        except UserError:
            fault = "has gone or cannot be read"
        else:
            if model.hash == run["model_hash"] and not method.is_older(model):
                return replace(recipe, model=model)
            fault = "is of a design that can only search" if model.hash == run["model_hash"] else "has changed"
        return replace(recipe, note=f"{instead}, since the run's model, {run['model']}, {fault}.")

    @property
    def rotation_curve(self) -> str | None:
        """The curve that the user asked for, if any."""
        return None if self.settings.rotation_curve == KEEP_CURVE else self.settings.rotation_curve

    def at(self, distance: Distance | None) -> "Recipe":
        """The same, for a cube that was given this distance."""
        return replace(self, is_extragalactic=distance is not None and distance[0] >= OTHER_GALAXY_KPC)

    def run_id(self, cube: Path | Stamp) -> str:
        files = [cube, *([Path(self.reading.weights)] if self.reading.weights else [])]
        stamps = [astuple(file if isinstance(file, Stamp) else Stamp.of_file(file)) for file in files]
        method = [self.method.name, self.method.version, self.model.hash, masses.VERSION]
        searching = replace(self.settings, rotation_curve=KEEP_CURVE)  # the curve is the catalog's, not the search's
        text = json.dumps([stamps, method, asdict(searching), asdict(self.reading)], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def open(self, path: Path) -> Cube:
        return self.with_margin(open_cube(path, self.reading))

    def with_margin(self, cube: Cube) -> Cube:
        """All of a cube that is searched: its limits, and what the method needs around them."""
        return cube.with_margin(*self.method.margin(cube.whole_grid, self.settings))

    def memory_bytes(self, grid: Grid) -> tuple[int, int]:
        """What the arrays the size of the grid take; and beside them, what a thread and one region's results take."""
        channels, rows, columns = grid.shape
        results = int(RESULT_BYTES * channels * min(rows * columns, region_side_px(channels) ** 2))
        return 4 * CUBE_COPIES * math.prod(grid.shape), self.method.task_bytes(grid.shape, self.settings) + results

    def detect(self, voxels: Voxels, grid: Grid, work: Workspace) -> Detection:
        found = self.method.detect(voxels, grid, self.model, self.settings, work)
        return found.without(is_continuum(voxels, found.candidates), CONTINUUM_REJECTION)


def read_for_search(
    cube: Cube, recipe: Recipe, allowance: Allowance, job: Job, cubes: int = 1
) -> tuple[Voxels, Workspace]:
    """The cube on its search grid, and a workspace that keeps so many such `cubes` together within the allowance."""
    array_bytes, task_bytes = recipe.memory_bytes(cube.grid)
    threads, scratch = allowance.plan(cube.name, cubes * array_bytes, task_bytes, job.scratch)
    return cube.read(threads, scratch, partial(job.progress, "reading")), Workspace(threads, scratch, job.progress)
