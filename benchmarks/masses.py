"""How well the masses of the shells that a search finds agree with the truth.

python -m benchmarks.masses [PATH...]

With no PATH, shells of known mass are simulated in thin gas and in opaque gas, and two boxes of moving gas are evolved,
which needs numba. Noise alone is weighed too, and the caps of other shells are named.
A PATH is an .npz file of `simulate.bubbles.box_arrays`, or a folder of
cubes with a masses.csv that gives each shell's cube, geometry and mass_msun at 2 kpc.
"""

import csv
import sys
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from hishells_tui.arrays import Array
from hishells_tui.cube.grid import Grid
from hishells_tui.cube.reader import open_cube
from hishells_tui.detect.workspace import Workspace
from hishells_tui.measure.masses import CAPS, SPIN_TEMPERATURE_K, weigh
from hishells_tui.pipeline.recipe import Recipe
from hishells_tui.pipeline.tables import on_grid
from hishells_tui.shell import CENTRE_AND_SIZE, Shell, ShellTable, best_finders
from hishells_tui.simulate.shells import Population, place_shells
from tests.measure.swept import MSUN_AT_2_KPC, accuracy, as_published, sweep_at_random, turbulence

FIRST_SEED, SKIES, SHAPE = 2000, 6, (96, 160, 160)
THIN = np.array([1e-3, 0, 0, 0, 1e-2], np.float32)  # the density, velocity and pressure of optically thin gas at rest

Sky = tuple[Array, Grid, ShellTable, Array]  # with its shells, and their masses in K pixel² channel


def observed(rng: np.random.Generator, cube: Array) -> tuple[Array, Grid]:
    seen = ndimage.gaussian_filter(cube, (0, 0.42, 0.42)) + rng.normal(0, 1.5, cube.shape)
    return seen.astype(np.float32), Grid.galactic(cube.shape, 100, 0, 0, beam_arcmin=1.2)


def swept_skies(is_opaque: bool) -> Iterator[Sky]:
    """Opaque gas has the spin temperature that the correction assumes, and peaks at an optical depth of 1.6."""
    for seed in range(FIRST_SEED, FIRST_SEED + SKIES):
        rng = np.random.default_rng(seed)
        cube = turbulence(rng, SHAPE, 200 if is_opaque else 80)
        shells = place_shells(rng, cube, 10, Population((4, 20), (4, 10), (0.5, 0.95)), 1.1)
        masses = [sweep_at_random(rng, cube, shell) for shell in shells]
        cube = -SPIN_TEMPERATURE_K * np.expm1(-cube / SPIN_TEMPERATURE_K) if is_opaque else cube
        yield *observed(rng, cube), ShellTable.of(shells).only(*CENTRE_AND_SIZE), np.array(masses)


def moving_skies(files: list[Path]) -> Iterator[Sky]:
    """A bubble's mass is that of the gas that filled its sphere before it was blown."""
    from hishells_tui.simulate.bubbles import RIDGE, Snapshot, box_arrays, view

    boxes = map(np.load, files) if files else (box_arrays(np.random.default_rng(FIRST_SEED + n)) for n in range(2))
    for seed, arrays in enumerate(boxes, FIRST_SEED):
        before = arrays["gas_0"][..., 0].astype(np.float32)
        for number, shear_kms in enumerate((0.15, 0.3, 0.3, 0.15), 1):
            box = Snapshot(
                **{field.name: np.asarray(arrays[f"{field.name}_{number}"])[()] for field in fields(Snapshot)}
            )
            side = len(before)
            cube, shells = view(np.random.default_rng([seed, number]), box, side, 1, shear_kms)
            # With no shear, a bubble's contrast is its share of the depth. So even gas gives the brightness of a cell.
            even_gas = replace(box, gas=np.broadcast_to(THIN, box.gas.shape))
            even, unsheared = view(np.random.default_rng([seed, number]), even_gas, side, 1, 0)
            cell_share = np.median([shell.contrast * RIDGE / (2 * shell.radius_px) for shell in unsheared])
            brightness_of_gas = cell_share * np.median(even.sum(0)) / THIN[0]
            shells, masses = [shell for shell in shells if shell.is_visible], []
            for shell in shells:
                bubble = abs(RIDGE * box.radii - shell.radius_px).argmin()
                offsets = np.ix_(*((np.arange(side) - at + side / 2) % side - side / 2 for at in box.centres[bubble]))
                is_inside = sum(offset**2 for offset in offsets) < box.radii[bubble] ** 2
                masses.append(brightness_of_gas * before[is_inside].sum())
            truth = ShellTable.of(shells).only(*CENTRE_AND_SIZE)
            yield *observed(np.random.default_rng(seed), cube), truth, np.array(masses)


def listed_skies(folder: Path) -> Iterator[Sky]:
    with (folder / "masses.csv").open() as file:
        rows = list(csv.DictReader(file))
    for name in dict.fromkeys(row["cube"] for row in rows):
        cube, own = open_cube(folder / name), [row for row in rows if row["cube"] == name]
        voxel_msun = MSUN_AT_2_KPC * cube.grid.pixel_arcmin**2 * cube.grid.channel_kms
        yield (
            cube.read(),
            cube.grid,
            on_grid(own, cube.grid),
            np.array([row["mass_msun"] for row in own], float) / voxel_msun,
        )


def found_and_weighed(cube: Array, grid: Grid, truth: ShellTable) -> tuple[ShellTable, Array]:
    """The shells that a search finds, and which of the true ones it finds."""
    found = Recipe.of().detect(cube, grid, Workspace()).candidates
    rows = best_finders(found, truth)
    return weigh(cube, grid, found.select(rows[rows >= 0])), rows >= 0


def report(title: str, skies: Iterable[Sky]) -> None:
    shells, count = [], 0
    for cube, grid, truth, masses in skies:
        weighed, is_found = found_and_weighed(cube, grid, truth)
        shells += as_published(weighed, grid, masses[is_found])
        count += len(truth)
    print(f"{title}: {len(shells)} of {count} shells found")
    for part in ("missing", "swept"):
        for kind in ("", "_thin", "_corrected"):
            median, covered, limits, holding = accuracy(shells, f"{part}_mass{kind}")
            print(f"  {part + kind:18} median {median:.2f}, covered {covered:.0%}; {holding} of {limits} limits hold")


def report_caps() -> None:
    """Each shell has both caps, one or none. Half of those with none are stalled."""
    pairs = []
    for seed in range(FIRST_SEED, FIRST_SEED + SKIES + 2):
        rng = np.random.default_rng(seed)
        cube = turbulence(rng, SHAPE, 80)
        shells = place_shells(rng, cube, 12, Population((4, 20), (4, 10), (0.3, 0.95)), 1.1)
        true_caps = rng.choice(CAPS, len(shells))
        for shell, caps in zip(shells, true_caps, strict=True):
            sweep_at_random(rng, cube, shell, is_stalled=caps == "none" and rng.random() < 0.5, caps=caps)
        weighed, is_found = found_and_weighed(*observed(rng, cube), ShellTable.of(shells).only(*CENTRE_AND_SIZE))
        pairs += zip(map(CAPS.index, true_caps[is_found]), map(CAPS.index, weighed["caps"]), strict=True)
    true, named = np.array(pairs).T
    is_there, is_seen = (np.array([caps & 1, caps & 2], bool) for caps in (true, named))
    print(f"caps: right for {np.mean(true == named):.0%} of {len(true)} shells")
    print(f"  {is_seen[is_there].mean():.0%} of caps are seen, and {is_seen[~is_there].mean():.0%} of absent ones")


def report_noise(count: int = 300) -> None:
    """Weigh a place with no shell in white noise, where the whole of it is in the cube and where it is cut."""
    shell = ShellTable.of([Shell(32, 48, 48, 12, 7)])
    for title, rows, columns in (("whole", 96, 96), ("at an edge", 96, 49), ("in a corner", 51, 51)):
        grid = Grid.galactic((64, rows, columns), 100, 0, 0)
        noises = (np.random.default_rng(seed).standard_normal(grid.shape, np.float32) for seed in range(count))
        found = ShellTable.concatenate(weigh(noise, grid, shell) for noise in noises)
        for name, flag in (("missing", "cavity_is_detected"), ("wall", "wall_is_detected")):
            ratio = np.sqrt(np.mean(found[name] ** 2)) / found[f"{name}_error"].mean()
            print(f"noise, {title}: {name} scatters by {ratio:.1f} errors, and is detected in {found[flag].mean():.0%}")


if __name__ == "__main__":
    paths = [Path(name) for name in sys.argv[1:]]
    for folder in filter(Path.is_dir, paths):
        report(folder.name, listed_skies(folder))
    if not paths:
        report("thin gas", swept_skies(is_opaque=False))
        report("opaque gas", swept_skies(is_opaque=True))
        report_noise()
        report_caps()
    if (boxes := [path for path in paths if not path.is_dir()]) or not paths:
        report("moving gas", moving_skies(boxes))
