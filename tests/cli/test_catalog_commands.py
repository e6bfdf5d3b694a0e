import csv
import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from hishells_tui import Catalog
from hishells_tui.catalog.query import filter, runs
from hishells_tui.cli import hishells, options
from tests.catalog.builders import add_objects, add_run, run_id_of

NAME, RUN = "GSH359.00-01.00-060", run_id_of("a")


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    monkeypatch.setenv("HISHELLS_CATALOG", str(tmp_path))
    monkeypatch.setenv("HISHELLS_REVIEWER", "reviewer-a")
    catalog = Catalog(tmp_path)
    add_run(
        catalog, "a", {"l_deg": [359, 1, *range(10, 58)], "score": [0.9, 0.8] + [0.5] * 48}, l_min_deg=358, l_max_deg=60
    )
    return catalog


def call(*words, status=0):
    result = CliRunner().invoke(hishells, words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def rows(*words):
    return json.loads(call(*words, "--format", "json").stdout)


def test_the_flags_are_those_of_the_filter():
    assert list(options.FILTERS) == list(filter.TERMS)


def test_query_crosses_zero_longitude_and_takes_negative_ranges(catalog):
    assert [row["l_deg"] for row in rows("query", "--l", "358:2", "--v", "-100:-50", "--sort", "-score")] == [1, 359]
    assert "reversed" in call("query", "--v", "-50:-100", status=1).stderr


def test_a_table_is_cut_with_a_note_and_csv_is_whole(catalog):
    table = call("query")
    assert len(table.stdout.splitlines()) == 2 + 40
    assert max(map(len, table.stdout.splitlines())) <= 80
    assert "first 40 of 50" in table.stderr
    assert len(list(csv.DictReader(call("query", "--format", "csv").stdout.splitlines()))) == 50
    assert call("query", "--score", "1", "--format", "csv", "--columns", "name,score").stdout == "name,score\n"


def test_a_mistyped_column_is_named_with_its_likes(catalog):
    assert "Did you mean radius_arcmin or" in call("query", "--columns", "name,radius", status=1).stderr
    assert list(rows("query", "--columns", "Name, l_deg,")[0]) == ["name", "l_deg"]


def test_query_loads_neither_numpy_nor_arrow(catalog):
    script = "import sys; from hishells_tui.cli import hishells; hishells(['query'], standalone_mode=False); "
    script += "sys.exit(bool({'numpy', 'pyarrow'} & set(sys.modules)))"
    assert NAME in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout


def test_sql_reads_stdin_and_reports_a_mistake(catalog):
    result = CliRunner().invoke(hishells, ["sql", "-", "--format", "csv"], input="SELECT count(*) AS n\nFROM shells;\n")
    assert result.stdout == "n\n50\n"
    assert "radius_arcmin" in call("sql", "SELECT radius_arcmn FROM shells", status=1).stderr


def test_runs_lists_shows_and_removes(catalog):
    assert [(row["run_id"], row["candidates"]) for row in rows("runs")] == [(RUN, 50)]
    assert "358.0:60.0  -2.5:2.5  -150:20" in call("runs").stdout
    shown = call("runs", "a.fits").stdout
    assert "settings.threshold" in shown
    assert shown.splitlines()[-1].split() == ["shapes", "50"]
    call("runs", "--remove", RUN[:6], "zzz", status=1)
    assert runs.has_run(catalog.engine, RUN)
    call("runs", "--remove", RUN[:6])
    assert rows("runs") == []


def test_review_records_shows_and_undoes(catalog):
    call("review", NAME, "Likely", "--note", "=open\x1b", "--v", "-55", "--distance", "2,0.3")
    [shell] = rows("query", "--verdict", "likely")
    assert (shell["v_lsr_kms"], shell["distance_error_kpc"], shell["note"]) == (-55, 0.3, "=open\x1b")
    assert "reviewer-a  likely; corrected" in call("review", NAME).stdout
    [added] = rows("review", "--add", "--centre", "-0.5,1", "--v", "-7", "--radius", "9", "--v-exp", "8")
    assert (added["name"], added["verdict"]) == ("GSH359.50+01.00-007", "shell")
    assert [(row["shells"], row["judged"], row["left"]) for row in rows("review")] == [(51, 2, 49)]
    call("review", "--undo", NAME)
    assert rows("review")[0].items() >= {"shells": 51, "judged": 1, "left": 50}.items()
    call("review", NAME, "maybe", status=2)


def test_xmatch_asks_both_ways_and_prints_its_control(catalog):
    add_objects(catalog, "stars", l_deg=[359.05, 5], b_deg=[-1.0, 0])
    assert [(row["name"], row["object"]) for row in rows("xmatch")] == [(NAME, "stars 1")]
    assert "stars: 1 seen; 0.0 on average when shifted" in call("xmatch", "--kind", "wr").stderr
    assert [row["name"] for row in rows("xmatch", "--unmatched")] == ["stars 2"]
    assert rows("xmatch", "--summary", "--list", "stars", "--score", ":0.6")[0]["matches"] == 0


def test_check_fails_only_for_damage(catalog):
    assert "no damage" in call("check").stdout
    (catalog.path / "runs" / RUN / "blobs.parquet").write_bytes(b"")
    assert "blobs.parquet is damaged" in call("check", status=1).stdout


@pytest.mark.parametrize("words", [["query"], ["runs"], ["sql", "FROM runs"], ["review"], ["xmatch"], ["check"]])
def test_a_wrong_path_is_named_and_nothing_is_made(tmp_path, words):
    (tmp_path / "file").touch()
    assert "no catalog at" in call(*words, "--catalog", str(tmp_path / "missing"), status=1).stderr
    assert "is a file" in call(*words, "--catalog", str(tmp_path / "file"), status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
