import json
import os
import time

import numpy as np
import pytest

from hishells_tui import Catalog
from hishells_tui.catalog.query import runs
from hishells_tui.catalog.storage.jobs import Cancelled
from hishells_tui.catalog.storage.upkeep import check
from hishells_tui.errors import UserError
from tests.catalog.builders import add_run, write_run


def column(catalog, query):
    return [next(iter(row.values())) for row in catalog.rows(query)]


def test_a_catalog_that_is_only_read_is_empty_and_is_not_made(catalog):
    assert catalog.count() == (0, 0)
    assert not runs.has_run(catalog.engine, "0123456789abcdef")
    assert not catalog.path.exists()


def test_a_run_shows_only_once_it_is_published(catalog):
    with runs.job(catalog.engine, "run", "a") as job:
        run_id = write_run(job, "a", {"l_deg": [10, 20]})
        assert catalog.count() == (0, 0)
        job.publish_run(run_id)
    assert runs.has_run(catalog.engine, run_id)
    assert column(catalog, "SELECT l_deg FROM candidates JOIN runs USING (run_id) ORDER BY 1") == [10, 20]
    assert not list((catalog.path / "jobs").iterdir())


def test_pieces_are_joined_and_what_is_not_a_number_is_null(catalog):
    with runs.job(catalog.engine, "run", "a") as job:
        run_id = write_run(job, "a", {"contrast": [np.nan, np.inf, 0.5], "l_deg": [-1e-20, -1, 360]})
        job.write("pixel_scores", {"run_id": run_id, "l_deg": [359.9999999], "blob_id": np.array([np.nan])})
        job.write("pixel_scores", {"run_id": run_id, "l_deg": [1, 2], "blob_id": np.ma.array([7, 8], mask=[0, 1])})
        job.write("pixel_scores", {"run_id": run_id, "l_deg": np.array([]), "blob_id": np.array([])})
        job.publish_run(run_id)
    assert column(catalog, "SELECT (contrast, l_deg) FROM candidates ORDER BY candidate_id") == [
        (None, 0),
        (None, 359),
        (0.5, 0),
    ]
    assert column(catalog, "SELECT (l_deg, blob_id) FROM pixel_scores ORDER BY 1") == [(0, None), (1, 7), (2, None)]


def test_a_failure_leaves_its_reason_and_no_rows_until_the_job_is_started_again(catalog):
    with pytest.raises(UserError), runs.job(catalog.engine, "run", "a") as job:
        write_run(job, "a", {"l_deg": 10})
        raise UserError("no beam")
    assert [(job.label, job.error) for job in catalog.jobs()] == [("a", "no beam")]
    assert catalog.count() == (0, 0)
    assert not list(catalog.path.glob("jobs/**/*.parquet"))
    add_run(catalog, "a", {"l_deg": 10})
    assert catalog.jobs() == []


@pytest.mark.usefixtures("duckdb_file")
def test_another_process_can_watch_and_cancel_a_job_that_check_leaves_alone(tmp_path):
    catalog = Catalog(tmp_path, threads=1)
    with pytest.raises(Cancelled), runs.job(catalog.engine, "run", "a") as job:
        watcher = Catalog(catalog.path)
        job.progress("scoring", 0.25)
        while watcher.jobs()[0].stage != "scoring":
            time.sleep(0.05)
        assert list(check(watcher.folder)) == []
        [status] = watcher.jobs()
        assert (status.fraction, status.error) == (0.25, None)
        watcher.cancel(status.job_id)
        job.progress("scoring", 0.5)
    assert catalog.jobs() == []


@pytest.mark.usefixtures("duckdb_file")
def test_a_job_on_another_host_is_stale_only_after_a_long_silence(tmp_path):
    catalog = Catalog(tmp_path)
    add_run(catalog, "a", {})
    status = catalog.folder.make("jobs/far") / "status.json"
    status.write_text(
        json.dumps({"job_id": "far", "kind": "run", "label": "b", "host": "?", "pid": 1, "started_at": 0})
    )
    assert catalog.jobs()[0].error is None
    os.utime(status, (0, time.time() - 3600))
    assert ["stale job 'run b'" in finding.text for finding in check(catalog.folder)] == [True]
    assert not status.parent.exists()


def test_publishing_a_run_twice_changes_nothing(catalog):
    add_run(catalog, "a", {"l_deg": 10})
    before = catalog.rows("FROM runs JOIN candidates USING (run_id)")
    add_run(catalog, "a", {"l_deg": 10})
    assert catalog.rows("FROM runs JOIN candidates USING (run_id)") == before


def test_a_changed_cube_supersedes_its_old_runs_until_it_is_changed_back(catalog):
    old = add_run(catalog, "old", {"l_deg": 10}, cube_path="/x.fits")
    add_run(catalog, "other method", {"l_deg": 20}, cube_path="/x.fits", method="daigle2003")
    assert catalog.count()[0] == 2
    new = add_run(catalog, "new", {"l_deg": 30}, cube_path="/x.fits", cube_mtime_ns=2)
    assert column(catalog, "SELECT l_deg FROM shells") == [30]
    assert column(catalog, "SELECT DISTINCT run_id FROM stages") == [new]
    assert not runs.has_run(catalog.engine, old)
    add_run(catalog, "old", {"l_deg": 10}, cube_path="/x.fits")
    assert column(catalog, "SELECT l_deg FROM shells ORDER BY 1") == [10, 20]


def test_a_later_assessment_replaces_the_earlier_one_and_shows_beside_each_score(catalog):
    run_id = add_run(catalog, "a", {"l_deg": [10, 20, 30, 40], "score": [0.1, 0.5, 0.7, 1.0]})
    for expected in ([9, 8], [3, 1]):
        with runs.job(catalog.engine, "assess", "a") as job:
            job.write("reliability", {"run_id": run_id, "min_score": [0.5, 0.9], "expected_false": expected})
            job.write("injections", {"run_id": run_id, "score": [expected[0] / 10, np.nan]})
            job.publish_assessment(run_id)
        assert column(catalog, "SELECT expected_false FROM reliability ORDER BY min_score") == expected
    assert column(catalog, "SELECT score FROM injections ORDER BY 1") == [0.3, None]
    catalog.reviewer("reviewer-a").record(f"{run_id[:8]}-4", "shell")
    assert column(catalog, "SELECT expected_false FROM shells ORDER BY score") == [None, 3, 3, 1]


def test_assessing_a_run_that_was_removed_does_not_bring_it_back(catalog):
    run_id = add_run(catalog, "a", {})
    with pytest.raises(UserError, match="was removed"), runs.job(catalog.engine, "assess", "a") as job:
        catalog.remove_run(run_id)
        job.publish_assessment(run_id)
    assert catalog.rows("FROM all_runs") == []
