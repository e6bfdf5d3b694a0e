import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from astropy.table import Table
from scipy import stats

from hishells_tui import Catalog, UserError, open_catalog
from hishells_tui.catalog.lists import add_list
from hishells_tui.catalog.query.runs import job
from hishells_tui.catalog.reviewer import GEOMETRY
from hishells_tui.catalog.schema import sql_types
from hishells_tui.catalog.storage.upkeep import check
from hishells_tui.cube.reader import Cube
from hishells_tui.export.cubes import as_pictured
from hishells_tui.pipeline import probe, probe_statistics
from hishells_tui.pipeline.recipe import Recipe
from tests.catalog.builders import add_objects, add_run
from tests.detect import fields
from tests.pipeline.probed import GRID, HOSTED, add_stars


def words(page):
    return " ".join(page.split())


@pytest.fixture
def catalog(probed, hishells, tmp_path):
    shutil.copytree(probed.path, tmp_path / "hishells-catalog")
    return open_catalog()


@pytest.fixture(scope="module")
def probes(probed):
    return {row["object"]: row for row in probed.rows("FROM probes")}


def test_an_off_centre_star_gets_its_shell_with_physics_at_its_own_distance(probes):
    host = probes["WR 1"]
    assert host["is_detected"] and host["contrast_limit"] is None
    assert host["v_lsr_kms"] == pytest.approx(GRID.velocity(HOSTED[0]), abs=2)
    assert host["radius_arcmin"] == pytest.approx(1.2 * HOSTED[3], rel=0.2)
    assert (host["distance_kpc"], host["distance_source"]) == (4, "match")
    assert host["radius_pc"] == pytest.approx(4000 * np.radians(host["radius_arcmin"] / 60))
    assert host["missing_mass_msun"] > 0


def test_a_bare_star_gets_a_limit_and_an_absorbed_source_no_small_p_value(probes):
    assert probes["WR 2"]["p_value"] > 0.05
    bare = probes["WR 2"]
    assert 0.12 < bare["contrast_limit"] <= 1 and bare["stalled_contrast_limit"] > 0.12
    assert bare["fast_contrast_limit"] is None
    ranges = [bare[f"limit_{end}_{name}"] for name in ("radius_arcmin", "v_exp_kms") for end in ("min", "max")]
    assert ranges == pytest.approx([1.2 * 5, 1.2 * 16, 6, 16], rel=0.01)
    assert probes["source"]["p_value"] > 0.05


def test_each_object_that_cannot_be_probed_says_why(probes):
    assert [probes[name]["status"] for name in ("edge", "hidden", "far")] == ["near an edge", "blank", "outside"]
    assert [probes[name]["p_value"] is None for name in ("edge", "hidden", "far")] == [False, True, True]


def test_q_values_are_those_of_benjamini_and_hochberg(probes):
    p, q = np.array([(row["p_value"], row["q_value"]) for row in probes.values() if row["p_value"]]).T
    assert q == pytest.approx(stats.false_discovery_control(p))
    assert probes["far"]["q_value"] is None


def test_the_same_command_again_reads_no_cube_and_sums_the_list_up(hishells, catalog, monkeypatch):
    monkeypatch.setattr(Cube, "read", None)
    result = hishells("probe --kind WR --format json")
    assert [row["object"] for row in json.loads(result.stdout)][:1] == ["WR 1"]
    assert "1 of 4 probed have a shell" in result.stderr and "chance alone gives 0.20" in result.stderr
    assert "1 outside every cube; 1 in blanks" in result.stderr
    table = hishells("probe --list stars").stdout
    assert "far" not in table
    is_fit_shown = {line[:4]: len(line) == len(table.splitlines()[0]) for line in table.splitlines()[2:]}
    assert [name for name, is_shown in is_fit_shown.items() if is_shown] == ["WR 1"]  # the only detection
    assert len(catalog.probe("stars")) == 6


def test_probes_go_with_their_edition_of_the_list_and_with_their_run(catalog):
    [run] = catalog.rows("FROM runs")
    catalog.remove_run(run["run_id"])
    assert catalog.rows("SELECT object FROM probes") == [{"object": "far"}]
    add_stars(catalog, replace=True)
    assert not catalog.rows("FROM probes")


def test_probes_are_merged_and_checked(catalog, tmp_path):
    copy = Catalog(tmp_path / "copy")
    assert copy.merge(catalog.path).probes == 2
    [host] = copy.rows("FROM probes WHERE object = 'WR 1'")
    assert copy.cutout(host["probe_id"]).l_deg == host["l_deg"]
    next(copy.path.glob("probes/probe*/cutouts.parquet")).write_bytes(b"torn")
    assert any("repeat `hishells probe`" in finding.text for finding in check(copy.folder))


def test_probes_follow_the_catalogs_rotation_curve(catalog):
    catalog.set_rotation_curve("flat")
    assert catalog.rows("SELECT distance_rule FROM probes WHERE object = 'WR 1'") == [{"distance_rule": "flat"}]


@pytest.mark.parametrize(
    ("flags", "message"),
    [("", "Say what"), ("--list none", "no list"), ("--kind star", "not a kind"), ("--kind hii", "No listed object")],
)
def test_a_wrong_choice_of_objects_is_named(hishells, catalog, flags, message):
    assert message in hishells(f"probe {flags}", 1).stderr


def test_a_cube_that_has_gone_is_named_and_nothing_of_it_is_published(cube, tmp_path):
    catalog = Catalog(tmp_path / "catalog")
    catalog.run(cube, "daigle2003", jobs=1)
    add_stars(catalog)
    cube.unlink()
    with pytest.raises(UserError, match="no longer there"):
        catalog.probe("stars")
    assert catalog.rows("SELECT status FROM probes") == [{"status": "outside"}]


def test_runs_that_were_searched_alike_share_one_copy_of_their_model(catalog, monkeypatch):
    [run], loaded, for_fits = catalog.rows("FROM runs"), [], Recipe.for_fits
    for number in range(3):
        with job(catalog.engine, "run", "copy") as started:
            started.write("runs", {name: run[name] for name in sql_types("stored_runs")} | {"run_id": f"copy{number}"})
            started.publish_run(f"copy{number}")
    monkeypatch.setattr(Recipe, "for_fits", lambda run: loaded.append(run) or for_fits(run))
    monkeypatch.setattr(probe, "share_out", lambda *_: [])
    catalog.probe("stars")
    assert len(catalog.rows("FROM runs")) == 4 and len(loaded) == 1


def test_only_the_box_around_the_objects_is_read_and_a_map_of_noise_gives_no_shell(hishells, tmp_path, monkeypatch):
    monkeypatch.setattr(probe_statistics, "MOST_SEARCHES", 1)
    noise = np.random.default_rng(0).normal(size=(24, 40, 800)).astype(np.float32)
    hishells(f"run {fields.write(tmp_path / 'noise.fits', noise).name} --jobs 1")
    l_deg, b_deg = fields.grid_of(noise).to_galactic([700], [20])
    star = pa.table({"name": ["WR 1"], "l_deg": l_deg, "b_deg": b_deg})
    add_list(open_catalog().folder, "stars", "wr", star, "made up", replace=False)
    read, widths = Cube.read, []
    monkeypatch.setattr(Cube, "read", lambda cube, *how: widths.append(cube.grid.shape[2]) or read(cube, *how))
    [row] = json.loads(hishells("probe --list stars --format json --jobs 1").stdout)
    assert widths == [pytest.approx(165, abs=5)]
    assert (row["status"], row["name"], row["contrast_limit"]) == ("probed", None, 1)
    assert row["p_value"] >= 0.5
    assert "no detection" in hishells("show wr1").stdout
    hishells("export --probes --figures plates --equatorial")
    assert (tmp_path / "plates/WR_1.pdf").exists()


def test_show_draws_an_object_or_a_position_at_its_best_velocity(hishells, catalog, probes):
    assert "a shell: p 0.0" in hishells("show wr1").stdout
    assert re.search(r"expanding \S+, stalled .* for radii of 6", words(hishells("show stars:WR2").stdout))
    assert "No searched cube contained it" in hishells("show far").stdout
    host = probes["WR 1"]
    add_stars(catalog, replace=True)
    for line in ("show wr1", f"show --at {host['l_deg']},{host['b_deg']}"):
        v_kms = float(re.search(r"v LSR +(\S+)", hishells(line).stdout)[1])
        assert v_kms == pytest.approx(host["v_lsr_kms"], abs=3)


def test_only_an_accepting_verdict_puts_a_probes_shell_in_the_catalog(hishells, catalog, probes):
    hishells("review wr2 false")
    hishells("review wr1 likely --note round")
    [shell] = catalog.rows("FROM shells")
    assert (shell["verdict"], shell["accepted_object"], shell["distance_kpc"]) == ("likely", "WR 1", 4)
    assert shell["swept_mass_msun"] == probes["WR 1"]["swept_mass_msun"]
    assert [match["object"] for match in catalog.matches(shell)] == ["WR 1"]
    judged = catalog.rows("SELECT object, verdict FROM probes WHERE verdict IS NOT NULL ORDER BY object")
    assert [tuple(row.values()) for row in judged] == [("WR 1", "likely"), ("WR 2", "false")]
    hishells("review wr1 --undo")
    assert not catalog.rows("FROM shells")
    assert "no shell to judge" in hishells("review hidden shell", 1).stderr


def test_a_verdict_goes_to_the_shell_that_the_catalog_already_has(catalog, probes):
    added = catalog.reviewer("reviewer-a").add_shell({name: probes["WR 1"][name] for name in GEOMETRY})
    catalog.reviewer("reviewer-b").judge_probe("WR 1", "shell")
    [shell] = catalog.rows("FROM shells")
    assert (shell["candidate_id"], shell["reviewers"], shell["accepted_object"]) == (added["candidate_id"], 2, "WR 1")


def test_an_object_without_a_shell_is_in_the_middle_of_its_picture(catalog, probes):
    detected = probes["WR 1"]
    assert as_pictured(catalog.engine, detected)["l_deg"] == detected["l_deg"] != detected["object_l_deg"]
    pictured = as_pictured(catalog.engine, detected | {"has_shell": False})
    assert (pictured["l_deg"], pictured["b_deg"]) == (detected["object_l_deg"], detected["object_b_deg"])


def test_export_writes_every_object_and_a_figure_of_each_with_gas(hishells, catalog, tmp_path):
    hishells("export --probes all.ecsv --list stars --figures plates --figure-format svg")
    table = Table.read(tmp_path / "all.ecsv")
    assert len(table) == 6 and table["object_l_deg"].unit == "deg"
    assert list(table["name"].mask) == list(table["radius_arcmin"].mask) == list(~table["has_shell"])
    assert sorted(file.stem for file in tmp_path.glob("plates/*")) == ["WR_1", "WR_2", "edge", "source"]
    assert "No shell is detected" in (tmp_path / "plates/WR_2.svg").read_text()
    assert "No shell is detected" not in (tmp_path / "plates/WR_1.svg").read_text()
    hishells("export --probes printed.tex")
    rows = {line.split(" &")[0]: line for line in (tmp_path / "printed.tex").read_text().splitlines()}
    assert r"\pm" in rows["WR 1"] and r"\pm" not in rows["WR 2"] and "far" not in rows
    assert "--list and --kind alone" in hishells("export --probes some.csv --score 0.5", 2).stderr


# One sky whose band is split into two cubes. Its only shell is in the lower one, at -116 km/s.

SPLIT_SHELL = (20, 50, 48, 12, 6)
SPLIT_GRID = fields.Grid.galactic((112, 96, 96), 135, 0, -57, beam_arcmin=1.2)
OBJECTS = {  # kind, y, x, radius in arcmin, velocity and distance
    "one": ("wr", 51, 49, None, None, None),
    "two": ("wr", 48, 47, None, None, None),
    "close": ("wr", 50, 47, None, None, 0.3),
    "unsearched": ("snr", 50, 48, 12, 150, None),
    "blanked": ("snr", 50, 48, 12, -70, None),
    "ruled out": ("snr", 50, 48, 12, -25, None),
    "overlapping": ("snr", 50, 102, 20, None, None),
    "clear": ("snr", 50, 120, 20, None, None),
    "huge": ("snr", 50, 48, 100, None, None),
}


@pytest.fixture(scope="module")
def split_catalog(tmp_path_factory):
    folder, cube = tmp_path_factory.mktemp("split"), fields.gas(SPLIT_GRID.shape)
    cube[:40] = fields.field(1, [SPLIT_SHELL], (40, 96, 96))
    cube[45:52] = np.nan
    cube[88:] = np.random.default_rng(0).normal(0, 1, cube[88:].shape)
    catalog, everywhere = Catalog(folder / "catalog"), (slice(None), slice(None))
    for name, band in (("lower", slice(40)), ("upper", slice(40, None))):
        catalog.run(fields.write(folder / f"{name}.fits", cube[band], SPLIT_GRID.part(band, *everywhere)), jobs=1)
    for name, kind in (("stars", "wr"), ("remnants", "snr")):
        rows = {key: row[1:] for key, row in OBJECTS.items() if row[0] == kind}
        y, x, *known = zip(*rows.values(), strict=True)
        columns = dict(zip(("l_deg", "b_deg"), SPLIT_GRID.to_galactic(x, y), strict=True))
        for column, values in zip(("radius_arcmin", "v_lsr_kms", "distance_kpc"), known, strict=True):
            columns[column] = pa.array(values, pa.float64())
        add_objects(catalog, name, kind, **columns | {"name": list(rows)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(probe_statistics, "MOST_SEARCHES", 1)
        catalog.probe("stars,remnants", jobs=1)
    return catalog


@pytest.fixture(scope="module")
def split_probes(split_catalog):
    return {row["object"]: row for row in split_catalog.rows("FROM probes")}


@pytest.fixture
def split(split_catalog, hishells, tmp_path):
    """Its probes by name, as they are at each call."""
    shutil.copytree(split_catalog.path, tmp_path / "hishells-catalog")
    catalog = open_catalog()
    return lambda: {row["object"]: row for row in catalog.rows("FROM probes")}


def test_all_the_searched_velocities_at_a_place_count_in_one_p_value(split_probes):
    star = split_probes["one"]
    assert star["result"] == "detected" and star["contrast_limit"] is None
    assert star["v_lsr_kms"] == pytest.approx(SPLIT_GRID.velocity(SPLIT_SHELL[0]), abs=3)
    assert [star["searched_min_kms"], star["searched_max_kms"]] == pytest.approx(SPLIT_GRID.velocity([0, 111]), abs=1)


def test_what_is_out_of_reach_says_so_and_has_no_p_value_or_limit(hishells, split, split_probes):
    probes = split_probes
    statuses = {
        "unsearched": "velocity outside",
        "blanked": "velocity outside",
        "overlapping": "centre outside",
        "clear": "outside",
        "huge": "too large",
    }
    assert {name: probes[name]["status"] for name in statuses} == statuses
    assert not any(probes[name][column] for name in statuses for column in ("p_value", "q_value", "contrast_limit"))
    assert probes["ruled out"]["q_value"] == probes["ruled out"]["p_value"]  # the only one of its list that counts
    assert "1 overlapping a cube" in hishells("probe --list remnants").stderr
    assert "It overlaps a searched cube" in words(hishells("show overlapping").stdout)
    assert "cover -149 to 35 km/s" in words(hishells("show unsearched").stdout)


def test_a_listed_velocity_rules_a_shell_out_and_that_shell_is_named_apart(hishells, split, split_probes):
    remnant = split_probes["ruled out"]
    assert not remnant["has_shell"] and abs((remnant["v_lsr_kms"] or -25) + 25) < 20 + (remnant["v_exp_kms"] or 0)
    assert open_catalog().find(remnant["other_shell"])["v_lsr_kms"] == pytest.approx(-116, abs=3)
    assert f"ruled out lies in {remnant['other_shell']}" in hishells("probe --list remnants").stderr
    assert remnant["fast_contrast_limit"] > 0.12
    assert remnant["limit_min_radius_arcmin"] < 1.15 * 12 < remnant["limit_max_radius_arcmin"]


def test_a_distance_never_vetoes_but_its_disagreement_is_flagged_with_both_distances(hishells, split, split_probes):
    star, other = map(split_probes.get, ("close", "one"))
    assert star["result"] == "detected" and star["distance_disagrees"] and not other["distance_disagrees"]
    assert (star["distance_kpc"], star["distance_source"]) == (0.3, "match") and star["distance_near_kpc"] > 5
    assert "listed at 0.3 kpc, but the kinematic distance" in hishells("probe --list stars").stderr
    assert "its kinematic distance is" in words(hishells("show close").stdout)
    hishells("export --probes stars.tex --list stars")
    assert "kinematic distance disagrees" in words(Path("stars.tex").read_text())


@pytest.mark.parametrize("order", [("one shell", "two false"), ("two false", "one shell")])
def test_a_verdict_on_one_object_leaves_that_on_another_in_the_same_shell(hishells, split, order):
    catalog = open_catalog()
    for said in order:
        catalog.find(hishells(f"review {said}").stderr.partition(",")[0])  # the name that is printed exists
    probes = split()
    assert [probes[name]["result"] for name in ("one", "two", "close")] == ["accepted", "rejected", "detected"]
    [shell] = catalog.page("verdict=shell")
    assert (shell["accepted_object"], shell["name"]) == ("one", probes["two"]["name"])
    if order[0] == "two false":
        return
    assert re.search(r"two +probed +rejected", hishells("probe --list stars").stdout)
    hishells("review two --undo")
    assert [row["result"] for row in map(split().get, ("one", "two"))] == ["accepted", "detected"]


def test_a_shell_whose_object_is_rejected_passes_to_another_that_was_accepted(hishells, split):
    catalog = open_catalog()
    for name, verdict in (("one", "shell"), ("close", "likely"), ("one", "false")):
        catalog.reviewer().judge_probe(name, verdict)
    assert [row["result"] for row in map(split().get, ("one", "close"))] == ["rejected", "accepted"]
    [shell] = catalog.page("verdict=shell")
    assert (shell["accepted_object"], shell["distance_kpc"]) == ("close", 0.3)


def test_a_star_in_a_shell_that_fills_the_map_is_told_so_and_shown_its_shell(hishells, tmp_path):
    cube = fields.field(shells=[(20, 48, 48, 26, 7)], shape=(40, 96, 96))
    hishells(f"run {fields.write(tmp_path / 'small.fits', cube).name} --jobs 1")
    l_deg, b_deg = fields.grid_of(cube).to_galactic([48 + 0.6 * 26], [48])
    add_objects(open_catalog(), "star", l_deg=l_deg, b_deg=b_deg)
    [star] = json.loads(hishells("probe --list star --format json --jobs 1").stdout)
    assert (star["status"], star["result"], star["contrast_limit"]) == ("map too small", "undecided", None)
    assert star["has_shell"] and star["radius_arcmin"] == pytest.approx(1.2 * 26, rel=0.2)
    assert "the map is too small to say" in words(hishells("show star1").stdout)


def test_among_two_hundred_stars_with_fair_p_values_none_has_a_shell(hishells):
    catalog = Catalog("hishells-catalog")
    run_id = add_run(catalog, "field", {})
    add_objects(catalog, "stars", l_deg=np.linspace(135, 140, 200), b_deg=np.zeros(200))
    chance = {"name": "GSH", "l_deg": 135, "b_deg": 0, "v_lsr_kms": -50, "radius_arcmin": 9, "v_exp_kms": 9}
    rows = [
        listed | {"run_id": run_id, "status": "probed", "p_value": listed["entry"] / 201, "shell": chance}
        for listed in catalog.rows("FROM reference_objects WHERE list = 'stars'")
    ]
    with job(catalog.engine, "probe", "field") as started:
        probe._publish(started, rows)
    counts = catalog.rows("SELECT result, has_shell, count(*) FROM probes GROUP BY ALL ORDER BY result")
    assert [tuple(row.values()) for row in counts] == [("hint", False, 10), ("none", False, 190)]
    summary = probe.ProbeFilter(("stars",)).summaries(catalog.engine)["stars"]
    assert summary.startswith("0 of 200 probed have a shell") and "p < 0.05: 10; chance alone gives 10.00" in summary


def test_the_built_in_list_is_matched_and_probed_only_when_it_is_named(hishells):
    catalog = Catalog("hishells-catalog")
    add_run(catalog, "field", {"l_deg": 138.0, "b_deg": -1.0})  # on GSH 138-01-094
    [shell] = catalog.page()
    assert not catalog.matches(shell) and not len(catalog.xmatch()) and not catalog.page("kind=shell")
    assert "No listed object" in hishells("probe --kind shell", 1).stderr
    assert list(catalog.xmatch("daigle2003")["object"]) == ["GSH 138-01-094"]
    hishells(f"review {shell['name']} --accept GSH138-01-094")
    assert [match["object"] for match in catalog.matches(shell["name"])] == ["GSH 138-01-094"]
