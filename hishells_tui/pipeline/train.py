"""Trains a model, from simulations alone or also from a user's cubes, and tests it on what it never saw."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hishells_tui import __version__
from hishells_tui.arrays import Array, Table
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.query.runs import job as start_job
from hishells_tui.catalog.query.runs import located
from hishells_tui.catalog.rows import Row
from hishells_tui.catalog.storage.jobs import Job
from hishells_tui.cube.grid import Grid
from hishells_tui.cube.reader import cube_of
from hishells_tui.detect.model import Model
from hishells_tui.detect.registry import method_named
from hishells_tui.detect.training import Cache, Trainer, read_examples
from hishells_tui.errors import UserError
from hishells_tui.pipeline import tables
from hishells_tui.pipeline.recipe import Recipe, read_for_search
from hishells_tui.pipeline.regions import is_covered, likely_shells, plan_injections
from hishells_tui.pipeline.workers import Allowance, processes
from hishells_tui.shell import CENTRE_AND_SIZE, USUAL_SIZE, ShellTable, shifted
from hishells_tui.simulate.injections import Injections, injected

SIZED = "l_deg, b_deg, v_lsr_kms, radius_arcmin, v_exp_kms"
TEST_SKIES = 24
FIRST_TEST_SKY = 10**6  # far above the number of any training sky
SHELLS_KEPT = 0.8  # models are compared at the score that keeps this share of the shells
TESTS = {
    "verdicts": ("verdicts",),
    "known shells": ("known shells", "background"),
    "injections": ("injections", "background"),
}


@dataclass(frozen=True)
class Sources:
    """What to learn from in a user's own cubes."""

    verdicts: bool = False
    known: str | None = None  # the name of a list
    injections: int = 0  # into each cube

    def __bool__(self) -> bool:
        return bool(self.verdicts or self.known or self.injections)

    def labelled(self, engine: Engine) -> list[Row]:
        """Each judged or listed shell, with `is_shell` and its `source`."""
        return engine.rows(
            f"""
            SELECT {SIZED}, verdict <> 'false' AS is_shell, 'verdicts' AS source FROM shells
            WHERE $verdicts AND verdict IN ('shell', 'likely', 'false')
            UNION ALL SELECT {SIZED}, true, 'known shells' FROM reference_objects
            WHERE list = $known AND kind = 'shell' AND v_lsr_kms IS NOT NULL
            """,
            {"verdicts": self.verdicts, "known": self.known},
        )


def train_model(
    engine: Engine,
    old: Model,
    runs: Sequence[Row],
    sources: Sources,
    seed: int,
    skies: int | None,
    out: Path,
    allowance: Allowance,
) -> Model:
    """Its card holds the comparison with the old model. Simulated examples wait beside `out` until it is done."""
    method, rng = old.method, np.random.default_rng(seed)
    trainer, notes = method_named(method).trainer(), []
    if method_named(method).is_older(old):
        notes.append(f"{old.name} is from an older hishells, so training started from the standard model instead.")
        old = method_named(method).load_model()
    skies = skies or (trainer.skies_with_own if sources else trainer.skies)
    with (
        start_job(engine, "train", str(out.resolve())) as job,
        threadpool_limits(1),
        processes(allowance.jobs) as workers,
    ):
        prefix = f"{method}-{seed}-{skies}" + (f"-{old.hash}" if sources else "")
        cache = Cache(out.with_name(f"{out.name}.examples"), prefix, workers, allowance.jobs, job.progress)
        trainer = trainer.prepared(old, seed, 0 if sources else skies, cache)
        own = [_own_examples(rng, engine, run, method, trainer, sources, allowance, job) for run in runs]
        if sources and not any(set(part["source"]) - {"background"} for part in own):
            raise UserError("Nothing to learn from: no judged, listed or injected shell gives a peak in those cubes.")
        examples_of = partial(trainer.simulated_examples, seed)
        simulated = read_examples(cache.files("simulating", examples_of, range(skies)))
        unseen = read_examples(
            cache.files("test skies", examples_of, range(FIRST_TEST_SKY, FIRST_TEST_SKY + TEST_SKIES))
        )

        def learn(examples: Table) -> Model:
            return trainer.learn(
                np.random.default_rng(seed), old, simulated, examples, partial(job.progress, "training")
            )

        tests = _test_on_own(trainer, old, learn, runs, own) if sources else []
        new = trainer.finish(rng, learn(Table.concatenate(own)), skies, partial(job.progress, "finishing"))
        tests.append(
            _compare(
                "simulated skies", unseen | {"old": trainer.scores(old, unseen), "new": trainer.scores(new, unseen)}
            )
        )
    cache.clear()
    card = {"version": __version__, "seed": seed, "simulated_skies": skies, "sources": asdict(sources), "tests": tests}
    card |= {"cubes": [Path(run["cube_path"]).name for run in runs], "started_from": old.hash, "notes": notes}
    return replace(new, card=new.card | card)


def _own_examples(
    rng: np.random.Generator,
    engine: Engine,
    run: Row,
    method: str,
    trainer: Trainer,
    sources: Sources,
    allowance: Allowance,
    job: Job,
) -> Table:
    """The examples within a run's limits, each with its `source` and its place on the sky and on the run's grid."""
    recipe = Recipe.of(method)
    cube = recipe.with_margin(cube_of(located(engine, run)))
    grid, finder = cube.grid, trainer.finder
    rows = [
        row for row in sources.labelled(engine) if cube.coverage.holds(row["l_deg"], row["b_deg"], row["v_lsr_kms"])
    ]
    if not rows and not sources.injections:
        return Table()
    voxels, work = read_for_search(cube, recipe, allowance, job)
    work = replace(work, progress=lambda _, fraction: job.progress(f"examples of {cube.name}", fraction))

    def tagged(examples: Table, source: str, is_shell: bool, weight: float = 1) -> Table:
        tags = {"source": np.full(len(examples), source), "is_shell": np.full(len(examples), is_shell)}
        tags |= tables.on_sky(examples, grid).columns | {"weight": weight * examples["weight"]}
        return shifted(examples | tags, cube.covered, into_box=True).select(is_covered(examples, cube))

    shells = tables.on_grid(rows, grid)
    shells |= {name: np.nan_to_num(shells[name], nan=usual) for name, usual in USUAL_SIZE.items()}
    is_sized = np.array([row["radius_arcmin"] is not None for row in rows], bool)
    observed, parts = finder(rng, voxels, grid.channel_kms, work), []
    for kind in sorted({(row["source"], row["is_shell"]) for row in rows}):
        chosen = np.array([(row["source"], row["is_shell"]) == kind for row in rows])
        parts.append(tagged(observed.at(shells.select(chosen), is_sized[chosen]), *kind))

    # What the run found likely may well be real, so it is no example of what a shell is not.
    likely = likely_shells(engine, run, grid)
    if sources.known or sources.injections:
        avoided = ShellTable.concatenate(part.only(*CENTRE_AND_SIZE) for part in (shells, ShellTable.of(likely)))
        parts.append(tagged(observed.elsewhere(avoided), "background", False))
    batches = plan_injections(rng, cube, voxels, Injections(sources.injections), likely, work)
    for batch in batches:
        with injected(rng, voxels, batch):
            examples = finder(rng, voxels, grid.channel_kms, work).at(ShellTable.of(batch))
            parts.append(tagged(examples, "injections", True, 1 / len(batches)))
    return Table.concatenate(parts)


def _test_on_own(
    trainer: Trainer, old: Model, learn: Callable[[Table], Model], runs: Sequence[Row], own: list[Table]
) -> list[Row]:
    """Each half of the cubes tests a model that learned from the other half alone. One cube is cut in two."""
    cubes = [(Grid.from_header(run["grid_header"]), part) for run, part in zip(runs, own, strict=True) if part]
    if len(cubes) == 1:
        [(grid, part)] = cubes
        middle = grid.shape[2] // 2
        sides = (slice(0, middle), part["x"] < middle - 0.5), (slice(middle, None), part["x"] >= middle - 0.5)
        cubes = [(grid.part(slice(None), slice(None), columns), part.select(rows)) for columns, rows in sides]
    tested = []
    for held, others in ((cubes[::2], cubes[1::2]), (cubes[1::2], cubes[::2])):
        taught, examples = (Table.concatenate(part for _, part in half) for half in (others, held))
        for grid, _ in held:  # overlapping cubes show the same shells
            taught = taught.select(~grid.holds(taught["l_deg"], taught["b_deg"], taught["v_lsr_kms"]))
        if examples:
            new = learn(taught) if taught else old
            tested.append(examples | {"old": trainer.scores(old, examples), "new": trainer.scores(new, examples)})
    examples = Table.concatenate(tested)
    chosen = {name: examples.select(np.isin(examples["source"], sources)) for name, sources in TESTS.items()}
    return [_compare(name, part) for name, part in chosen.items() if name in part["source"]]


def _compare(name: str, examples: Table) -> dict[str, Any]:
    """Count the false examples that pass with their `old` and with their `new` scores."""
    is_shell = examples["is_shell"]

    def false_passed(scores: Array) -> int | None:
        if not is_shell.any() or np.isnan(scores).any():
            return None
        return round(
            float(examples["weight"][~is_shell] @ (scores[~is_shell] >= np.quantile(scores[is_shell], 1 - SHELLS_KEPT)))
        )

    counts = {
        "shell_examples": int(is_shell.sum()),
        "false_examples": round(float(examples["weight"][~is_shell].sum())),
    }
    passed = {"old_passes": false_passed(examples["old"]), "new_passes": false_passed(examples["new"])}
    return {"tested_on": name} | counts | passed
