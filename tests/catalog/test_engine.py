import threading
import time
from concurrent.futures import ThreadPoolExecutor

import astropy.units as u
import pytest

from hishells_tui import open_catalog
from hishells_tui.errors import UserError
from tests.catalog.builders import add_run


@pytest.mark.parametrize(
    "query",
    [
        "COPY (SELECT 1) TO '{}'",
        "SELECT 1; COPY (SELECT 1) TO '{}'",
        "WITH saved AS (COPY (SELECT 1) TO '{}') FROM saved",
        "WITH saved AS (COPY (SELECT 1) TO '{}') FROM saved; -- a comment",
        "WITH saved AS (COPY (SELECT 1) TO '{}') PIVOT (SELECT 1 AS a) ON a",
        "WITH gone AS (DELETE FROM stored_reviews RETURNING *) FROM gone",
        "COPY (PIVOT (SELECT 1 AS a) ON a) TO '{}'",
        "CREATE TABLE t AS PIVOT (SELECT 1 AS a) ON a",
        "ATTACH '{}'",
        "DROP VIEW runs",
        "",
    ],
)
def test_only_a_select_is_run(catalog, tmp_path, query):
    with pytest.raises(UserError, match="SELECT"):
        catalog.rows(query.format(tmp_path / "written"))
    assert not (tmp_path / "written").exists()


@pytest.mark.parametrize(
    "call", ["enable_logging(storage = 'file', storage_path = '{}')", "enable_profiling(save_location = '{}')"]
)
def test_a_select_cannot_turn_on_what_writes_a_file(catalog, tmp_path, call):
    with pytest.raises(UserError, match="locked"):
        catalog.rows("FROM " + call.format(tmp_path / "written.csv"))
    catalog.count()
    assert not (tmp_path / "written.csv").exists()


def test_every_kind_of_select_is_run(catalog, tmp_path):
    assert catalog.rows("SELECT 'é;' AS copy, ? AS update; -- done", [2]) == [{"copy": "é;", "update": 2}]
    assert catalog.rows("DESCRIBE SELECT name AS copy FROM shells")[0]["column_name"] == "copy"
    (tmp_path / "copy.csv").write_text("a\n5\n")
    assert catalog.rows(f"FROM '{tmp_path}/copy.csv'") == [{"a": 5}]
    assert catalog.rows("PIVOT (SELECT 'é' AS a, 2 AS b) ON a USING sum(b);") == [{"é": 2}]
    assert catalog.rows("SELECT 'é copy' AS a, 2 AS a -- update") == [{"a": "é copy", "a_1": 2}]
    assert {"shells", "matches"} <= {row["name"] for row in catalog.rows("SHOW TABLES")}
    assert catalog.rows("FROM range(30000) t(n)", limit=2, offset=25_000) == [{"n": 25_000}, {"n": 25_001}]
    assert catalog.rows('FROM "Runs"').columns[0] == "run_id"


def test_a_mistyped_view_lists_the_views(catalog):
    with pytest.raises(UserError, match=r"shels does not exist.*shells"):
        catalog.rows("FROM shels")


def test_a_slow_query_can_be_cancelled_from_another_thread(catalog):
    with ThreadPoolExecutor(1) as pool:
        thread_id = pool.submit(threading.get_ident).result()
        slow = pool.submit(catalog.rows, "SELECT sum(sin(n)) FROM range(3000000000) t(n)")
        while not slow.done():
            time.sleep(0.1)
            catalog.interrupt(thread_id)
        with pytest.raises(UserError, match="cancelled"):
            slow.result()
        assert pool.submit(catalog.rows, "SELECT 1 AS n").result() == [{"n": 1}]


def test_a_query_that_was_cancelled_just_as_it_began_can_be_cancelled_again(catalog, monkeypatch):
    thread_id, interrupts = threading.get_ident(), []

    def work(cursor):
        monkeypatch.setattr(type(cursor), "interrupt", lambda cursor: interrupts.append(cursor))
        catalog.interrupt(thread_id)
        catalog.interrupt(thread_id)

    catalog.engine._run("SELECT 1", None, work)
    assert len(interrupts) == 2


def test_python_gets_arrow_and_astropy_tables_with_units_and_masks(catalog, monkeypatch):
    with pytest.raises(UserError, match="no catalog"):
        open_catalog(catalog.path)
    add_run(catalog, "a", {"l_deg": [130, 180], "score": [0.9, 0.8]})
    monkeypatch.setenv("HISHELLS_CATALOG", str(catalog.path))
    assert open_catalog().shells("l=170:190")["l_deg"].to_pylist() == [180]
    table = open_catalog().table("FROM shells JOIN runs USING (run_id) ORDER BY l_deg")
    assert (table["radius_pc"].unit, table["v_lsr_kms"].unit) == (u.pc, u.km / u.s)
    assert list(table["radius_pc"].mask) == [False, True]
    assert list(table["distance_source"].filled("-")) == ["kinematic", "-"]
