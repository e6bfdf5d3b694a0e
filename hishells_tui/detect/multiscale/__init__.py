"""The default method: a convolutional network proposes shells, a model shell is fitted, and a ranker joins the two."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from hishells_tui.detect.method import Method
from hishells_tui.detect.settings import Settings, setting

if TYPE_CHECKING:
    from collections.abc import Collection

    from hishells_tui.arrays import Array, Shape
    from hishells_tui.cube.grid import Grid, Voxels
    from hishells_tui.detect.model import Model
    from hishells_tui.detect.training import Trainer
    from hishells_tui.detect.workspace import Detection, Workspace
    from hishells_tui.shell import ShellTable


TILE_VOXEL_BYTES, MAP_PIXEL_BYTES = 72, 40  # peak memory as measured: searching a tile, and scoring a channel's pixels
TILE_CHANNELS = 144  # the most that a tile holds: a CGPS mosaic is one tile


@dataclass(frozen=True)
class MultiscaleSettings(Settings):
    min_radius_px: float = setting(2.0, "The minimum radius, in search pixels of about one beam.", 2, 512)
    max_radius_px: float = setting(96.0, "The maximum radius.", 3, 512)
    min_v_exp_kms: float = setting(4.0, "The minimum expansion velocity.", 3, 100)
    max_v_exp_kms: float = setting(150.0, "The maximum expansion velocity.", 5, 150)
    min_response: float = setting(4.1, "The minimum peak of the network's response. 5.75 is even odds.", 3, 100)
    min_score: float = setting(0.02, "Candidates above this score are kept.", 0, 1)
    pixel_floor: float = setting(0.5, "Pixel scores above this are stored; 0.5 is a response of 4.", 0.3, 1)
    tile_px: int = setting(320, "The maximum side of a tile, margins included.", 128, 4096)


class Multiscale(Method):
    name = "multiscale"
    version = 3
    settings = MultiscaleSettings
    model_file = "multiscale.npz"
    pixel_floor = ("response", "pixel_floor")
    rejections: ClassVar = {
        "ranker": "the search has a peak here, but no fit reached min_score, or a better shell explains it"
    }

    def detect(
        self, voxels: Voxels, grid: Grid, model: Model, settings: MultiscaleSettings, work: Workspace
    ) -> Detection:
        from hishells_tui.detect.multiscale.pyramid import least_shape
        from hishells_tui.detect.workspace import Detection

        channels, side = least_shape(grid.channel_kms, settings)
        if voxels.shape[0] < channels or min(voxels.shape[1:]) < side:
            return Detection.too_small(voxels.shape, f"{channels} channels and {side} pixels a side")
        if self.is_older(model):
            from hishells_tui.detect.multiscale.older_models.search import detect as detect_as_before

            return detect_as_before(voxels, grid, self.unpack(model), settings, work)
        from hishells_tui.detect.multiscale.search import detect

        return detect(voxels, grid, self.unpack(model), settings, work)

    def fit(
        self, voxels: Voxels, model: Model, start: ShellTable, hold: Collection[str], y: Array, x: Array
    ) -> tuple[ShellTable, Array]:
        from hishells_tui.detect.multiscale.search import fit_from

        return fit_from(voxels, self.unpack(model), start, hold, y, x)

    def all_fits(
        self, voxels: Voxels, grid: Grid, model: Model, settings: MultiscaleSettings, work: Workspace, near: ShellTable
    ) -> ShellTable:
        from hishells_tui.detect.multiscale.search import lenient_fits

        return lenient_fits(voxels, grid, self.unpack(model), settings, work, near)

    def task_bytes(self, shape: Shape, settings: MultiscaleSettings) -> int:
        channels, rows, columns = shape
        tile = min(channels, TILE_CHANNELS) * min(rows, settings.tile_px) * min(columns, settings.tile_px)
        return max(TILE_VOXEL_BYTES * tile, MAP_PIXEL_BYTES * rows * columns)

    def is_older(self, model: Model) -> bool:
        return "onnx" not in model.arrays

    def unpack(self, model: Model) -> Any:
        if self.is_older(model):
            from hishells_tui.detect.multiscale.older_models.rank import OlderRanker

            return OlderRanker.from_model(model)
        from hishells_tui.detect.multiscale.rank import Ranker

        return Ranker.from_model(model)

    def trainer(self) -> Trainer:
        from hishells_tui.detect.multiscale.train import MultiscaleTrainer

        return MultiscaleTrainer()
