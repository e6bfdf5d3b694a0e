"""Trained models on disk, and the detector that each belongs to."""

import hashlib
import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hishells_tui.cube.grid import Grid
from hishells_tui.cube.voxels import Voxels
from hishells_tui.detect.committee import Committee
from hishells_tui.detect.ranker import Ranker
from hishells_tui.detect.settings import Settings
from hishells_tui.detect.workspace import Detection, Workspace
from hishells_tui.errors import UserError
from hishells_tui.resources import shipped

FORMAT = 1  # of the file, and of the features that its networks expect
JUDGES: dict[str, type[Ranker | Committee]] = {"multiscale": Ranker, "daigle2003": Committee}


@dataclass(frozen=True)
class Model:
    method: str
    judge: Any  # a Ranker or a Committee
    card: dict[str, Any]  # what it learned from, and how it did
    name: str = "unsaved"
    hash: str = ""

    def detect(self, voxels: Voxels, grid: Grid, settings: Settings, work: Workspace) -> Detection:
        if self.method == "multiscale":
            from hishells_tui.detect.multiscale import detect
        else:
            from hishells_tui.detect.daigle import detect  # type: ignore[assignment]
        return detect(voxels, grid, self.judge, settings, work)  # type: ignore[arg-type]

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        about = json.dumps({"format": FORMAT, "method": self.method, "card": self.card})
        np.savez_compressed(file, about=about, **self.judge.arrays())
        return file.getvalue()


def load_model(method: str, path: Path | None = None) -> Model:
    """The model in that file, or the shipped one."""
    data = (path or shipped("data") / f"{method}.npz").read_bytes()
    try:
        arrays = dict(np.load(io.BytesIO(data), allow_pickle=False))
        about = json.loads(str(arrays["about"]))
        if about["format"] > FORMAT:
            raise UserError(f"{path}: model format {about['format']} is from a newer hishells. Upgrade to use it.")
        if about["method"] != method:
            raise UserError(f"{path} is a model for {about['method']}. Add --method {about['method']}.")
        judge = JUDGES[method].from_arrays(arrays)
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        raise UserError(f"{path}: not a model that `hishells train` wrote.") from None
    name = str(path.resolve()) if path else "shipped"
    return Model(method, judge, about["card"], name, hashlib.sha256(data).hexdigest()[:16])
