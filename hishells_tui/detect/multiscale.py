"""The default method: a matched filter on the whitened cube, a fit to each peak, and a trained judge of the fits."""

import numpy as np

from hishells_tui.cube.grid import Grid
from hishells_tui.cube.voxels import Voxels
from hishells_tui.detect.arrays import Array, Columns, box_around, concatenate, select
from hishells_tui.detect.patches import response_patches
from hishells_tui.detect.pyramid import Level, least_shape, pyramid
from hishells_tui.detect.ranker import Ranker
from hishells_tui.detect.rivals import distinct_shells
from hishells_tui.detect.search import search
from hishells_tui.detect.settings import MultiscaleSettings
from hishells_tui.detect.workspace import Detection, Workspace

OPAQUE_K = 80  # an optical depth of 1 at the usual spin temperature of 125 K
FEATURELESS = "Nothing in the cube stands out as a cavity. The search needs extended emission above the noise."


def detect(voxels: Voxels, grid: Grid, ranker: Ranker, settings: MultiscaleSettings, work: Workspace) -> Detection:
    if not (levels := pyramid(voxels, grid.channel_kms, settings, work)):
        return Detection.too_small(
            voxels.shape, "{} channels and {} pixels a side".format(*least_shape(grid.channel_kms, settings))
        )
    shells = _find_shells(levels, voxels.shape, grid.channel_kms, ranker, settings, work)
    candidates = shells and shells | _flags(shells, voxels)
    blobs, stages, searched = response_patches(levels, voxels, candidates, settings, work)
    return Detection(candidates, blobs, stages, searched, None if candidates or stages[0].pixels else FEATURELESS)


def _find_shells(
    levels: list[Level],
    shape: tuple[int, ...],
    channel_kms: float,
    ranker: Ranker,
    settings: MultiscaleSettings,
    work: Workspace,
) -> Columns:
    """The fitted shells above the floor on the score, best first."""
    judged = map(ranker.judge, search(levels, shape, settings, work))
    shells = concatenate(select(part, _wanted(part, shape, channel_kms, settings)) for part in judged)
    shells = shells and select(shells, distinct_shells(shells))
    return shells if len(shells.get("x", ())) else {}


def _wanted(shells: Columns, shape: tuple[int, ...], channel_kms: float, settings: MultiscaleSettings) -> Array:
    """A fit may end outside the ranges by twice its error, or shells at their ends would be lost half the time."""

    def reaches(value: Array, error: Array, low: float, high: float) -> Array:
        return (value + 2 * error >= low) & (value - 2 * error <= high)

    v_exp_kms, error_kms = (channel_kms * shells[name] for name in ("v_exp_channels", "v_exp_error_channels"))
    centres = np.array([shells[name] for name in ("channel", "y", "x")]).T
    return (
        (shells["score"] >= settings.min_score)
        & reaches(shells["radius_px"], shells["radius_error_px"], settings.min_radius_px, settings.max_radius_px)
        & reaches(v_exp_kms, error_kms, settings.min_v_exp_kms, settings.max_v_exp_kms)
        & ((centres > -0.5) & (centres < np.subtract(shape, 0.5))).all(1)
    )


def _flags(shells: Columns, voxels: Voxels) -> Columns:
    centres = np.array([shells[name] for name in ("channel", "y", "x")]).T
    reaches = np.array([shells[name] for name in ("v_exp_channels", "radius_px", "radius_px")]).T
    boxes = (box_around(centre, 1.2 * reach, voxels.shape) for centre, reach in zip(centres, reaches, strict=True))
    return {
        "is_cut": ((centres - reaches < -0.5) | (centres + reaches > np.subtract(voxels.shape, 0.5))).any(1),
        "near_blanks": np.array([np.isnan(voxels[box]).any() for box in boxes]),
        "is_opaque": shells["ambient_k"] > OPAQUE_K,
    }
