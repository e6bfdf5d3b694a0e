"""The method of Daigle et al. (2003): networks score each spectrum, and the blobs that they make are tested."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from hishells_tui.detect.method import LEAST_MARGIN_PX, Method
from hishells_tui.detect.settings import Settings, setting

if TYPE_CHECKING:
    from hishells_tui.arrays import Shape
    from hishells_tui.cube.grid import Grid, Voxels
    from hishells_tui.detect.daigle2003.search import CandidateScore, Committee
    from hishells_tui.detect.model import Model
    from hishells_tui.detect.training import Trainer
    from hishells_tui.detect.workspace import Detection, Workspace


CHANNEL_PIXEL_BYTES = 160  # peak memory as measured, for each pixel of a channel
MARGIN_KMS = 80.0  # for the blobs of the widest candidate, and the spectra around them


@dataclass(frozen=True)
class DaigleSettings(Settings):
    mean_window_deg: float = setting(2.55, "The side of the square over which the mean spectrum is taken.", 0.01, 360)
    threshold: float = setting(0.8, "The lowest mean output of the networks that is kept as a pixel score.", 0.1, 1)
    positives_kept: float = setting(0.88, "The fraction of training shells that the limits on spectra keep.", 0.1, 1)
    least_radius_pc: float = setting(3.3, "The minimum radius of a blob, at its kinematic distance.", 0, 1000)
    min_blob_px: int = setting(25, "The minimum area of a blob is never set below this.", 3, 10**6)
    max_blob_px: int = setting(144, "The minimum area of a blob is never set above this.", 3, 10**6)
    no_distance_blob_px: int = setting(72, "The minimum area of a blob that has no distance.", 3, 10**6)
    max_eccentricity: float = setting(6.0, "The maximum ratio of the eigenvalues of a blob's axes.", 1, 1000)
    rising_half_axes: int = setting(4, "A blob must brighten outwards along this many of its four half-axes.", 0, 4)
    link_channels: int = setting(2, "Blobs this many channels apart may belong to one candidate.", 1, 12)
    min_score: float = setting(0.05, "Candidates above this score are kept.", 0, 1)


class Daigle2003(Method):
    name = "daigle2003"
    version = 2
    settings = DaigleSettings
    model_file = "daigle2003.npz"
    pixel_floor = ("threshold", "threshold")
    rejections: ClassVar = {
        "spectra": "the minimum or maximum of its spectrum is outside the range of known shells",
        "size": "its blob is smaller than the minimum size at that distance",
        "eccentricity": "its blob is too elongated",
        "brightness": "its blob does not brighten outwards",
        "score": "its blob is part of a candidate that scored less than min_score",
    }

    def detect(self, voxels: Voxels, grid: Grid, model: Model, settings: DaigleSettings, work: Workspace) -> Detection:
        from hishells_tui.detect.daigle2003.search import detect

        return detect(voxels, grid, *self.unpack(model), settings, work)

    def margin(self, grid: Grid, settings: DaigleSettings) -> tuple[int, float]:
        """Room for a blob, and beyond that for half the window of its mean spectrum."""
        return LEAST_MARGIN_PX + round(30 * settings.mean_window_deg / grid.pixel_arcmin), MARGIN_KMS

    def task_bytes(self, shape: Shape, settings: DaigleSettings) -> int:
        return CHANNEL_PIXEL_BYTES * max(shape[1] * shape[2], 2**18)

    def unpack(self, model: Model) -> tuple[Committee, CandidateScore]:
        from hishells_tui.detect.daigle2003.search import CandidateScore, Committee

        return Committee.from_arrays(model.arrays), CandidateScore.from_model(model)

    def trainer(self) -> Trainer:
        from hishells_tui.detect.daigle2003.train import CommitteeTrainer

        return CommitteeTrainer()
