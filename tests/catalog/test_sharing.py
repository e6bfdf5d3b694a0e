import os
import random
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest

from hishells_tui import Catalog, open_catalog
from hishells_tui.catalog import schema
from hishells_tui.catalog.query import runs
from hishells_tui.catalog.storage.upkeep import check
from hishells_tui.errors import UserError
from tests.catalog import writer
from tests.catalog.builders import add_objects, add_run, synthetic_catalog

WHOLE_RUNS = """
    SELECT (SELECT count(*) FROM runs) AS runs, (SELECT count(*) FROM candidates) AS candidates,
        (SELECT count(*) FROM stages) AS stages, (SELECT count(*) FROM shells) AS shells
"""


@pytest.fixture
def complete(tmp_path, duckdb_file):
    """A catalog with its catalog.duckdb."""
    return Catalog(tmp_path / "catalog")


def start(folder, mode):
    command = [sys.executable, "-m", "tests.catalog.writer", str(folder), mode]
    return subprocess.Popen(
        command, cwd=Path(__file__).parents[2], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def assert_whole(catalog):
    [row] = catalog.rows(WHOLE_RUNS)
    assert (row["candidates"], row["stages"]) == (writer.CANDIDATES * row["runs"], 2 * row["runs"])
    return row["runs"]


def plain(folder, query):
    with duckdb.connect(str(folder / "catalog.duckdb"), read_only=True) as db:
        return db.sql(query).fetchall()


def faults(catalog):
    return [finding.text for finding in check(catalog.folder) if finding.is_fault]


def test_a_survey_that_is_killed_and_then_finished_by_two_writers_equals_an_undisturbed_one(catalog, tmp_path):
    delays = random.Random(0)
    for reached in (0, 3, 6):
        with start(catalog.path, "survey") as process:
            while int(process.stdout.readline()) < reached:
                pass
            time.sleep(delays.uniform(0, 0.02))
            process.kill()
        assert_whole(catalog)
    with start(catalog.path, "survey") as one, start(catalog.path, "survey") as other:
        assert (one.wait(), other.wait()) == (0, 0)
    undisturbed = Catalog(tmp_path / "undisturbed")
    writer.survey(undisturbed)
    assert catalog.page() == undisturbed.page()
    assert faults(catalog) == catalog.jobs() == []


def test_a_reader_sees_only_whole_runs_while_they_come_and_go(catalog):
    with start(catalog.path, "churn") as process:
        process.stdout.readline()
        seen = {assert_whole(catalog)}
        process.stdin.close()
        while process.poll() is None:
            seen.add(assert_whole(catalog))
    assert process.returncode == 0
    assert max(seen) > assert_whole(catalog) == 0


def test_a_failed_write_says_so_and_leaves_the_catalog_whole(catalog):
    add_run(catalog, "a", {"l_deg": [10, 20]})
    with start(catalog.path, "full-disk") as process:
        assert ["File too large" in line for line in process.stdout] == [True] * 3
    assert catalog.count() == (2, 2)
    assert faults(catalog) == []


@pytest.mark.usefixtures("duckdb_file")
def test_plain_duckdb_gives_the_same_rows_and_an_open_shell_blocks_nobody_and_sees_new_work(tmp_path):
    catalog = synthetic_catalog(tmp_path, 200, runs=2, cutouts=1)
    with duckdb.connect(str(tmp_path / "catalog.duckdb")) as shell:
        run_id = add_run(catalog, "later", {"l_deg": 10})
        add_objects(catalog, "stars", l_deg=[10.0], b_deg=[-1.0])
        catalog.reviewer("reviewer-a").record(f"{run_id[:8]}-1", "shell", accept="stars 1")
        assert faults(catalog) == []
        for view in schema.public("VIEW"):
            query = f"FROM {view.name} ORDER BY ALL"
            assert shell.sql(query).fetchall() == [tuple(row.values()) for row in catalog.rows(query)], view.name


@pytest.mark.parametrize("name", ["it's [a]*? run_id=7 {é,\n}", "back\\slash [\udcff]"])
def test_a_moved_catalog_works_where_it_lands(complete, tmp_path, name):
    run_id = add_run(complete, "a", {"l_deg": 10}, cutouts=1)
    with duckdb.connect(str(complete.path / "catalog.duckdb")) as db:
        db.execute("CREATE TABLE mine AS SELECT 42")
    moved = open_catalog(complete.path.rename(tmp_path / name))
    add_run(moved, "b", {"l_deg": 20})
    moved.reviewer("reviewer-a").record(f"{run_id[:8]}-1", "shell")
    assert moved.count() == (2, 1)
    assert moved.cutout(f"{run_id[:8]}-1").l_deg == 10
    assert faults(moved) == []
    if "\\" not in name:
        assert plain(moved.path, "SELECT count(*), count(verdict), (FROM mine) FROM shells") == [(2, 1, 42)]


def test_a_group_writable_catalog_stays_so_under_a_private_umask(complete):
    complete.path.mkdir()
    complete.path.chmod(0o2770)
    umask = os.umask(0o077)
    try:
        run_id = add_run(complete, "a", {"l_deg": 10}, cutouts=1)
        add_objects(complete, "stars", l_deg=[10.0], b_deg=[-1.0])
        complete.reviewer("reviewer-a").record(f"{run_id[:8]}-1", "shell")
        with runs.job(complete.engine, "assess", "a") as job:
            job.write("injections", {"run_id": run_id})
            job.publish_assessment(run_id)
            modes = {
                stat.filemode(path.stat().st_mode) for path in complete.path.rglob("*") if "draft" not in path.name
            }
    finally:
        os.umask(umask)
    assert modes == {"drwxrws---", "-rw-rw----"}


@contextmanager
def unprivileged():
    """Permissions mean nothing to root."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


def test_a_read_only_copy_can_be_browsed_and_refuses_a_verdict(catalog):
    run_id = add_run(catalog, "a", {"l_deg": [10, 10.01, 20]}, cutouts=1)
    expected = catalog.page()
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(catalog.path, f"{scratch}/copy", ignore=shutil.ignore_patterns("index")))
        for path in [Path(scratch), *Path(scratch).rglob("*")]:
            path.chmod(0o555)
        with unprivileged():
            opened = open_catalog(copy)
            assert opened.page() == expected
            assert opened.cutout(f"{run_id[:8]}-1").l_deg == 10
            with pytest.raises(UserError, match="read-only"):
                opened.reviewer("reviewer-a").record(expected[0], "shell")
        assert not (copy / "index").exists()


@pytest.mark.parametrize(("table", "kept_bytes"), [("candidates", 500), ("runs", 0), ("candidates", None)])
def test_a_damaged_file_is_named_and_its_run_can_be_listed_and_removed(catalog, table, kept_bytes):
    broken = add_run(catalog, "a", {"l_deg": [10, 20]})
    catalog.reviewer("reviewer-a").record(f"{broken[:8]}-1", "shell")
    sound = add_run(catalog, "b", {"l_deg": 30})
    file = catalog.path / "runs" / broken / f"{table}.parquet"
    file.unlink() if kept_bytes is None else os.truncate(file, kept_bytes)
    with pytest.raises(UserError, match=f"{file} is .*--remove {broken}"):
        catalog.page()
    assert [str(file) in text for text in faults(catalog)] == [True]
    assert {row["run_id"]: row["state"] for row in catalog.list_runs()} == {broken: "damaged", sound: "current"}
    catalog.remove_run(broken)
    assert [(row["l_deg"], row["verdict"]) for row in catalog.page("sort=l")] == [(10, "shell"), (30, None)]


def test_check_finds_one_changed_byte_and_mends_what_can_be_made_again(complete):
    run_id = add_run(complete, "a", {"l_deg": 10}, cutouts=1)
    file = complete.path / "runs" / run_id / "cutouts.parquet"
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)
    (complete.path / "catalog.duckdb").write_bytes(b"rubbish")
    shutil.rmtree(complete.path / "lists")
    assert [str(file) in text for text in faults(complete)] == [True]
    assert plain(complete.path, "SELECT count(*) FROM shells, lists") == [(1,)]


def test_a_newer_format_is_refused_by_name(catalog):
    add_run(catalog, "a", {})
    (catalog.path / "FORMAT").write_text("99\n")
    with pytest.raises(UserError, match=r"format 99.*Upgrade"):
        Catalog(catalog.path)


def test_a_folder_with_a_users_own_jobs_is_not_made_a_catalog(tmp_path):
    (tmp_path / "jobs").mkdir()
    with pytest.raises(UserError, match="already holds 'jobs'"):
        add_run(Catalog(tmp_path), "a", {})
    assert [path.name for path in tmp_path.iterdir()] == ["jobs"]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.usefixtures("duckdb_file")
def test_even_a_first_job_that_fails_leaves_a_catalog_for_plain_duckdb(tmp_path, threads):
    with pytest.raises(UserError, match="no gas"), runs.job(Catalog(tmp_path, threads).engine, "run", "a"):
        raise UserError("no gas")
    assert plain(tmp_path, "SELECT count(*) FROM shells") == [(0,)]


def test_the_schema_has_no_if_function_which_older_duckdb_cannot_read_from_a_file():
    assert "if(" not in schema.text().lower().replace("nullif(", "")
