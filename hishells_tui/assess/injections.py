"""Measures how far to trust a run, on its own cube: what share of shells it finds, and how many false ones."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from hishells_tui.arrays import Array, Table
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.query.runs import job as start_job
from hishells_tui.catalog.query.runs import located
from hishells_tui.catalog.rows import Row
from hishells_tui.catalog.storage.jobs import Cancelled
from hishells_tui.cube.reader import cube_of
from hishells_tui.errors import UserError
from hishells_tui.inputs import MORPHOLOGIES
from hishells_tui.pipeline import tables
from hishells_tui.pipeline.recipe import Recipe, read_for_search
from hishells_tui.pipeline.regions import detect_near, likely_shells, plan_injections, regions_of
from hishells_tui.pipeline.workers import Allowance
from hishells_tui.shell import CENTRE_AND_SIZE, ShellTable, best_finders
from hishells_tui.simulate.injections import Injections, injected

THRESHOLDS = np.array([0, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])

SURE_SCORE = 0.9  # next to no false candidate scores this
SURPLUS_SIGMA = 1.5  # at 1, the noise of many runs adds up to a surplus where simulations have none

BINS = 4
SHOWN_SCORES = [0.05, 0.1, 0.3, 0.5, 0.9]


def assess_runs(engine: Engine, runs: list[Row], injections: Injections, allowance: Allowance) -> dict[str, str]:
    """Assess each run, and store its `injections` and `reliability`.

    Parameters
    ----------
    engine
        Of the catalog that holds the runs.
    runs
        Rows of `runs`.
    injections
        How many shells to add to each cube, and of what kinds.
    allowance
        The cores and memory to use.

    Returns
    -------
    dict
        By run_id, why each run that failed could not be assessed.
    """
    failures = {}
    for run in runs:
        try:
            _assess_run(engine, run, injections, allowance)
        except Cancelled:
            raise
        except UserError as error:
            failures[run["run_id"]] = str(error)
    return failures


def _assess_run(engine: Engine, run: Row, injections: Injections, allowance: Allowance) -> None:
    """Publish the run's `injections` and `reliability`, unless it has those of these same injections."""
    run = located(engine, run)
    cube, recipe, run_id = cube_of(run), Recipe.of_run(run), run["run_id"]
    cube = recipe.with_margin(cube)
    grid, candidates = cube.grid, engine.rows("FROM candidates WHERE run_id = ?", [run_id])
    with start_job(engine, "assess", run["cube_path"]) as job, threadpool_limits(1):
        voxels, work = read_for_search(cube, recipe, allowance, job)
        rng = np.random.default_rng([injections.seed, zlib.crc32(run["grid_header"].encode())])  # each field its own
        batches = plan_injections(rng, cube, voxels, injections, likely_shells(engine, run, grid), work)
        if not batches:
            raise UserError(f"{cube.name}: it has no gas to put such a shell in.")
        truth = ShellTable.of([shell for batch in batches for shell in batch])
        rows = tables.shells_on_sky(truth.only(*CENTRE_AND_SIZE, "contrast", "morphology"), grid)
        if _is_stored(engine, run_id, rows):
            return

        came_back = []
        for done, batch in enumerate(batches):
            searching = replace(work, progress=lambda *_, done=done: job.progress("injecting", done / len(batches)))
            shells = ShellTable.of(batch)
            with injected(rng, voxels, batch):
                came_back.append(_as_found(shells, detect_near(shells, regions_of(cube, recipe), voxels, searching)))
        as_found, scores = Table.concatenate(came_back), np.array([row["score"] for row in candidates])
        counts = {"candidates": (scores >= THRESHOLDS[:, None]).sum(1)}
        counts["expected_false"] = expected_false(scores, as_found["score"], THRESHOLDS)
        job.write("injections", {"run_id": run_id} | rows.columns | as_found.columns)
        job.write("reliability", {"run_id": run_id, "min_score": THRESHOLDS} | counts)
        job.publish_assessment(run_id)


def _as_found(shells: ShellTable, candidates: ShellTable) -> Table:
    """Return the score and the contrast of the candidate that finds each injected shell, or NaN if none does."""
    rows = best_finders(candidates, shells)
    contrasts = candidates["contrast"] if "contrast" in candidates else np.full(len(candidates), np.nan)
    measured = {"score": candidates["score"], "found_contrast": contrasts}
    return Table({name: np.append(values, np.nan)[rows] for name, values in measured.items()})


def _is_stored(engine: Engine, run_id: str, rows: Table) -> bool:
    stored = engine.rows(f"SELECT {', '.join(rows.columns)} FROM injections WHERE run_id = ?", [run_id])
    return sorted(tuple(row.values()) for row in stored) == sorted(tuple(row.values()) for row in rows.rows())


def expected_false(scores: Array, injected_scores: Array, thresholds: Array) -> Array:
    """How many of a run's candidates are false, at or above each threshold.

    Each score is taken as the chance of a shell, which is steady but blind to mimics that the model never met. The
    injections check it: the sure candidates say how many shells there are, the injections say how many fainter ones
    must come with them on this sky, and a surplus of faint candidates beyond what chance gives is false too.
    """
    above = scores >= thresholds[:, None]
    by_scores = above @ (1 - scores)
    fainter = ((injected_scores >= thresholds[:, None]) & (injected_scores < SURE_SCORE)).sum(1)
    each = (scores >= SURE_SCORE).sum() / ((injected_scores >= SURE_SCORE).sum() + 1)  # real shells for each injection
    surplus = (above & (scores < SURE_SCORE)).sum(1) - each * fainter - by_scores
    error = np.sqrt(each * (1 + each) * (fainter + 1))
    return np.minimum.accumulate(by_scores + (surplus - SURPLUS_SIGMA * error).clip(0))


def completeness_rows(engine: Engine, run_ids: Sequence[str], least_score: float) -> list[Row]:
    """The share of injections that came back with that score, in all and by morphology, radius, speed and contrast."""
    query = "SELECT *, coalesce(score >= ?, false) AS found FROM injections WHERE run_id IN ?"
    injections = engine.arrow(query, [least_score, run_ids])
    found, morphologies = injections["found"].to_numpy(), injections["morphology"].to_numpy()
    groups: list[tuple] = [("all", None, None, found)]  # each `by`, `low` and `high`, and which of them were found
    groups += [(name, None, None, found[morphologies == name]) for name in MORPHOLOGIES]
    for name, spacing in (("radius_arcmin", np.geomspace), ("v_exp_kms", np.geomspace), ("contrast", np.linspace)):
        values = injections[name].to_numpy()
        edges = spacing(values.min(), values.max(), BINS + 1).tolist()
        bins = np.searchsorted(edges[1:-1], values)
        groups += [(name, edges[n], edges[n + 1], found[bins == n]) for n in range(BINS)]
    return [{"by": by, "low": low, "high": high} | _share(group) for by, low, high, group in groups if len(group)]


def _share(found: Array) -> Row:
    """Its error is the spread of the posterior under a flat prior, which stays honest at 0 and 100%."""
    count, back = len(found), int(found.sum())
    error = ((back + 1) * (count - back + 1) / (count + 3)) ** 0.5 / (count + 2)
    return {"injected": count, "completeness": back / count, "error": error}


def reliability_rows(engine: Engine, run_ids: Sequence[str]) -> list[Row]:
    """Sum the runs' `reliability`. A shell that several runs found counts once, in the run where it scores highest."""
    return engine.rows(
        """
        WITH found AS (
            SELECT run_id, score,
                row_number() OVER (PARTITION BY best_candidate_id ORDER BY score DESC, candidate_id) = 1 AS counts
            FROM merged_candidates WHERE run_id IN $1
        ),
        by_run AS (
            SELECT min_score, count(*) FILTER (counts) AS shells,
                expected_false * sum(1.000001 - score) FILTER (counts) / sum(1.000001 - score) AS share_of_false
            FROM reliability LEFT JOIN found ON found.run_id = reliability.run_id AND score >= min_score
            WHERE reliability.run_id IN $1 AND min_score IN $2 GROUP BY reliability.run_id, min_score, expected_false
        )
        SELECT min_score, sum(shells)::BIGINT AS candidates, coalesce(sum(share_of_false), 0) AS expected_false
        FROM by_run GROUP BY min_score ORDER BY min_score
        """,
        [run_ids, SHOWN_SCORES],
    )
