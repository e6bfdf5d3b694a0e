import json
import re
import shlex
import shutil

import duckdb
import pytest
from click.testing import CliRunner

from hishells_tui import Catalog
from hishells_tui.cli import hishells
from hishells_tui.cube.grid import Grid
from tests.catalog.builders import add_objects, add_run

NAME = "GSH138.00-01.00-060"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    catalog = Catalog(tmp_path_factory.mktemp("teams") / "catalog")
    add_run(catalog, "a", {"l_deg": [138, 139]}, cutouts=1)
    catalog.reviewer("b").record(NAME, "false")
    return catalog


@pytest.fixture
def catalog(original, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HISHELLS_REVIEWER", "a")
    monkeypatch.delenv("HISHELLS_CATALOG", raising=False)
    return Catalog(shutil.copytree(original.path, "hishells-catalog"))


def run(line):
    return CliRunner().invoke(hishells, shlex.split(line))


def test_a_copy_is_judged_blind_merged_and_settled(catalog):
    shutil.copytree(catalog.path, "laptop")
    assert "b: false" in run(f"show {NAME}").output
    blind = run(f"show {NAME} --blind --catalog laptop").output
    assert NAME in blind and "b: false" not in blind and "0.900" not in blind
    assert "disagree on: verdict" in run(f"review {NAME} shell --catalog laptop").output
    assert f"Entries by a: 1.\nReviewers now disagree on {NAME}." in run("merge laptop").output
    assert run("merge laptop").output == "Nothing new came in.\n"
    assert "settled: unsure (lead)" in run(f"review {NAME} unsure --settle --reviewer lead").output
    [pair] = json.loads(run("review --agreement --format json").stdout)
    assert pair == {"reviewer": "a", "other_reviewer": "b", "shells": 1, "agreement": 0, "kappa": 0}


def test_a_blind_reviewer_sees_the_same_whatever_the_score_is_and_whatever_others_said(tmp_path, monkeypatch):
    monkeypatch.setenv("HISHELLS_REVIEWER", "a")
    grid = Grid.galactic((100, 100, 100), 138, -1, -60)
    places, pages = (NAME, "'stars 1'", "--at 138,-1,-60", "--at 138,-1"), []
    first = {"l_deg": [138, 138.4], "score": [0.97, 0.5], "significance": 21.0}
    second = {"l_deg": [138.4, 138], "score": [0.99, 0.12], "significance": 4.0}
    for columns in (first, second):
        catalog = Catalog(tmp_path / str(len(pages)))
        add_run(catalog, "a", columns, grid_header=grid.header_text())
        add_objects(catalog, "stars", l_deg=[138.0], b_deg=[-1.0], distance_kpc=[3.3])
        if columns is second:
            catalog.reviewer("b").record(NAME, "shell", note="fine", accept="stars 1", correction={"radius_arcmin": 14})
        pages.append([run(f"show --blind {place} --catalog {catalog.path}").output for place in places])
    assert pages[0] == pages[1] and all(NAME in page for page in pages[0])

    blind = catalog.blinded()
    assert blind.shells(columns=["score", "significance"]).to_pylist() == [{"score": None, "significance": None}] * 2
    assert not blind.rows("FROM reviews") and not blind.history(NAME)
    for shell in blind.page():
        blind.reviewer().record(shell, "false")
    assert blind.page("sort=l") == catalog.page("sort=l") and blind.find(NAME)["accepted_object"] == "stars 1"
    assert blind.shells("sort=l")["score"].to_pylist() == [0.12, 0.99]
    blind.reviewer().undo(NAME)
    assert [blind.find(NAME)[name] for name in ("verdict", "score", "radius_arcmin")] == [None, None, 12]


def test_nothing_but_the_catalog_writes_into_it(catalog, monkeypatch, tmp_path):
    [file] = catalog.path.glob("reviews/2*")
    (tmp_path / "link.csv").symlink_to(file)
    verdicts = file.read_bytes()
    for line in ("export link.csv", "export hishells-catalog/new.csv", f"simulate {file}", f"train --out {file}"):
        assert "is inside the catalog" in run(f"{line} --overwrite").output, line
    monkeypatch.chdir(catalog.path)
    assert "is inside the catalog" in run("export reviews/shells.csv --catalog .").output
    assert run("export shells.csv --catalog .").exit_code == 0
    assert file.read_bytes() == verdicts


def test_a_removal_that_brings_back_a_superseded_run_says_so(catalog):
    old = add_run(catalog, "old", {}, cube_path="/x.fits")
    new = add_run(catalog, "new", {}, cube_path="/x.fits", cube_bytes=2)
    assert f"Run {old} is current again" in run(f"runs --remove {new}").output


def test_whatever_differs_on_a_copy_comes_in_or_is_named_with_a_command_that_takes_it(catalog):
    second, third = add_run(catalog, "second", {"l_deg": 120}), add_run(catalog, "third", {"l_deg": 110})
    add_objects(catalog, "my stars", l_deg=[138.0], b_deg=[-1.0])
    catalog.set_run_distance("a.fits", 40)
    laptop = Catalog(shutil.copytree(catalog.path, "laptop"))
    laptop.set_run_distance("a.fits", 7720.125, 320)
    laptop.set_run_disc("a.fits", 0, 400)
    laptop.set_spin_temperature(140)
    laptop.set_run_distance(second, 50)
    laptop.set_rotation_curve("flat")
    laptop.remove_run(third)
    add_objects(laptop, "my stars", replace=True, l_deg=[139.0], b_deg=[-1.0])

    said = run("merge laptop").output
    assert f"Distances of runs: {second}." in said and "a later edition of the list my stars" in said
    assert catalog.find(NAME)["distance_kpc"] == 40 and "Nothing new" not in run("merge laptop").output
    for command in re.findall("`hishells (.*?)`", said):
        assert run(command).exit_code == 0
    assert run("merge laptop").output == "Lists: my stars.\n"
    for view in ("shells", "reference_objects", "runs"):
        assert catalog.rows(f"FROM {view} ORDER BY ALL") == laptop.rows(f"FROM {view} ORDER BY ALL")
    assert catalog.rotation_curve() == "flat" and run("merge laptop").output == "Nothing new came in.\n"


@pytest.mark.usefixtures("duckdb_file")
def test_reviews_are_read_with_a_byte_order_mark_and_in_a_folder_within_reviews(catalog):
    [file] = catalog.path.glob("reviews/2*")
    (file.parent / "reviews").mkdir()
    (file.parent / "reviews" / file.name).write_text(file.read_text(), "utf-8-sig", newline="\r\n")
    file.unlink()
    assert catalog.find(NAME)["verdict"] == "false" and "no damage" in run("check").output
    with duckdb.connect(catalog.path / "catalog.duckdb", read_only=True) as plain:
        assert plain.sql("SELECT verdict FROM reviews").fetchall() == [("false",)]
    assert Catalog("other").merge(catalog.path).entries == {"b": 1}
    Catalog(catalog.path).reviewer("b").record(NAME, "shell")
    assert catalog.find(NAME)["verdict"] == "shell"


@pytest.mark.parametrize(
    ("name", "spoil", "said"),
    [
        ("reviews/b.jsonl", lambda text: text.encode("utf-16"), "line 1, 2 cannot be read"),
        ("reviews/b.jsonl", lambda text: json.dumps(json.loads(text), indent=1).encode(), "cannot be read"),
        ("reviews/b.jsonl.txt", str.encode, "End its name with .jsonl"),
        ("runs/runs/file", str.encode, "Move its files up"),
    ],
)
def test_check_and_merge_name_what_is_not_read(catalog, name, spoil, said):
    [file] = catalog.path.glob("reviews/2*")
    (catalog.path / name).parent.mkdir(exist_ok=True)
    (catalog.path / name).write_bytes(spoil(file.read_text()))
    file.write_text(file.read_text()[:100])  # as a killed writer leaves it, which is no fault
    result = run("check")
    assert result.exit_code == 1 and said in result.output and "cannot be read: 1." in result.output
    assert said in Catalog("other").merge(catalog.path).differences[0]
