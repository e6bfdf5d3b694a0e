"""What share of the shells the default method finds, by kind of sky and of shell, on skies that it did not learn from.

python -m benchmarks.kinds [MODEL.npz]
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from hishells_tui.arrays import Table
from hishells_tui.cube.grid import Grid, within
from hishells_tui.detect.registry import METHODS
from hishells_tui.detect.workspace import Workspace
from hishells_tui.inputs import MORPHOLOGIES
from hishells_tui.shell import ShellTable, best_finders
from hishells_tui.simulate.bubbles import box_arrays
from hishells_tui.simulate.shells import LEAST_VISIBLE_CONTRAST
from hishells_tui.simulate.skies import PERSEUS_FIELD
from hishells_tui.simulate.training_skies import training_sky

SEED, BOXES, SKIES = 1000, 4, 60  # the shipped model learned from seed 0
SKY_KINDS = ("milky way", "plane", "moving", "galaxy", "moving disc")
CONTRASTS = (0, LEAST_VISIBLE_CONTRAST, 0.35, 0.5, 1.01)
MOSAIC_VOXELS = 136 * 256 * 256


def save_box(folder: str, number: int) -> Path:
    np.savez(path := Path(folder, f"{number}.npz"), **box_arrays(np.random.default_rng([SEED, 1, number])))
    return path


def search(model: Path | None, boxes: list[Path], kind: str, number: int) -> tuple[Table, np.ndarray, int]:
    """The true shells with the score and morphology that each came back with; the false scores; the sky's size."""
    rng, method = np.random.default_rng([SEED, 2 + SKY_KINDS.index(kind), number]), METHODS["multiscale"]
    sky = training_sky(rng, kind, boxes)
    cube = sky.brightness_k
    grid = Grid.galactic(cube.shape, *PERSEUS_FIELD)
    found = method.detect(cube, grid, method.load_model(model), method.settings(), Workspace()).candidates
    truth = ShellTable.of(sky.shells)
    rows = best_finders(found, truth)
    named = found["morphology"] if "morphology" in found else np.full(len(found), "")
    shells = Table({"morphology": truth["morphology"], "contrast": truth["contrast"]})
    shells |= {"score": np.append(found["score"], -1)[rows], "named": np.append(named, "")[rows]}
    in_cube = within(cube.shape, *truth.centres.T)
    return shells.select(in_cube), found["score"][~np.isin(np.arange(len(found)), rows)], cube.size


def report(kind: str, results: list[tuple[Table, np.ndarray, int]]) -> None:
    shells, false = Table.concatenate(r[0] for r in results), np.concatenate([r[1] for r in results])
    mosaics, sure = sum(r[2] for r in results) / MOSAIC_VOXELS, shells["score"] > 0.5
    print(f"{kind}: {len(results)} skies, the volume of {mosaics:.1f} mosaics")
    print(f"  above 0.5: {(false > 0.5).sum()} false, and {sure.sum() / (sure.sum() + (false > 0.5).sum()):.0%} real")
    thresholds = [np.append(np.sort(false)[::-1], 0)[min(round(n * mosaics), len(false))] for n in (1, 5)]
    groups = {name: shells["morphology"] == name for name in MORPHOLOGIES}
    for low, high in pairwise(CONTRASTS):
        groups[f"of contrast {low} to {high:.2g}"] = (shells["contrast"] >= low) & (shells["contrast"] < high)
        groups[f"of contrast {low} to {high:.2g}"] &= ~groups["fast"]
    for name, rows in groups.items():
        if own := shells.select(rows):
            at_1, at_5, kept, above = ((own["score"] > least).mean() for least in (*thresholds, 0, 0.5))
            sure = own.select(own["score"] > 0.5)
            named = f", {(sure['named'] == sure['morphology']).mean():.0%} of them named rightly" if sure else ""
            print(
                f"  {len(own)} {name}: {at_1:.0%} at 1 false candidate a mosaic, {at_5:.0%} at 5; "
                f"{kept:.0%} kept; {above:.0%} above 0.5{named}"
            )


def main() -> None:
    model = Path(sys.argv[1]) if sys.argv[1:] else None
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(2, None, threadpool_limits, (1,)) as pool:
        boxes = list(pool.map(partial(save_box, folder), range(BOXES)))
        for kind in SKY_KINDS:
            report(kind, list(pool.map(partial(search, model, boxes, kind), range(SKIES))))


if __name__ == "__main__":
    main()
