"""Several reviewers, on one catalog and on copies of it."""

import json
import random
import resource
import shutil
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

import pytest
from astropy.coordinates import SkyCoord

from hishells_tui import Catalog
from hishells_tui.catalog import review_log
from hishells_tui.catalog.query import runs
from hishells_tui.catalog.rows import ShellRow
from hishells_tui.catalog.storage import cutouts
from hishells_tui.errors import UserError
from tests.catalog.builders import add_objects, add_run, run_id_of

SEED = 1
RUN = run_id_of("a")
FIRST, SECOND, THIRD = (f"{RUN[:8]}-{n}" for n in (1, 2, 3))
UNJUDGED = {}  # their rows, by candidate_id


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    catalog = Catalog(tmp_path_factory.mktemp("teams") / "catalog")
    add_run(catalog, "a", {"l_deg": [138, 139, 140], "score": [0.8, 0.7, 0.6]}, cutouts=3)
    UNJUDGED.update((row["candidate_id"], row) for row in catalog.page())
    return catalog


@pytest.fixture
def home(original, catalog):
    shutil.copytree(original.path, catalog.path)
    return catalog


@pytest.fixture
def laptop(home, tmp_path):
    return Catalog(shutil.copytree(home.path, tmp_path / "laptop"))


@pytest.fixture
def set_clock(monkeypatch):
    def set_ahead(minutes):
        class Clock(datetime):
            @classmethod
            def now(cls, zone):
                return datetime.now(zone) + timedelta(minutes=minutes)

        monkeypatch.setattr(review_log, "datetime", Clock)

    return set_ahead


def record(catalog, reviewer, candidate_id, *verdict, **said):
    """As the app does: with the row that it read at its start, and so with no query."""
    return catalog.reviewer(reviewer).record(ShellRow(UNJUDGED[candidate_id], catalog.path), *verdict, **said)


def copy_reviews(source, target):
    shutil.copytree(source.path / "reviews", target.path / "reviews", dirs_exist_ok=True)


def shown(catalog, shell, *columns):
    row = catalog.find(shell)
    return tuple(row[column] for column in columns)


def as_format_1(catalog):
    """Rewrite the entries as 0.1.0 would have written them."""
    for file in catalog.path.glob("reviews/2*"):
        entries = [json.loads(line) for line in file.read_text().splitlines()]
        old = [{key: e[key] for key in e.keys() - {"sequence", "changed", "replaces"}} for e in entries]
        file.write_bytes(review_log.as_lines(old))


@pytest.mark.parametrize("first_is_old", [False, True])
def test_an_entry_follows_one_from_a_clock_that_is_fast(home, set_clock, first_is_old):
    set_clock(10)
    record(home, "a", FIRST, "false", note="first")
    if first_is_old:
        as_format_1(home)
    set_clock(0)
    again = Catalog(home.path).reviewer("a")
    again.record(FIRST, "shell", note="second")
    assert shown(home, FIRST, "verdict", "note") == ("shell", "second")
    assert again.undo()["verdict"] == "shell"
    assert shown(home, FIRST, "verdict", "note") == ("false", "first")


def test_one_reviewers_different_verdicts_on_two_copies_are_a_dispute_until_the_next(home, laptop):
    record(home, "a", FIRST, "shell")
    record(laptop, "a", FIRST, "false")
    copy_reviews(laptop, home)
    assert shown(home, FIRST, "verdict", "reviewers") == ("disputed", 1)
    record(home, "a", FIRST, "unsure")
    assert shown(home, FIRST, "verdict") == ("unsure",)


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("on_laptop", [False, True])
def test_each_corrected_field_stands_and_is_undone_by_itself(home, laptop, on_laptop, is_old):
    record(home, "a", FIRST, correction={"radius_arcmin": 15})
    (laptop if on_laptop else home).reviewer("b").record(FIRST, correction={"v_exp_kms": 7})
    copy_reviews(laptop, home)
    if is_old:
        as_format_1(home)
    assert shown(home, FIRST, "radius_arcmin", "v_exp_kms", "conflicts") == (15, 7, None)
    Catalog(home.path).reviewer("a").undo()
    assert shown(home, FIRST, "radius_arcmin", "v_exp_kms") == (12, 7)


def test_what_follows_from_the_centre_is_never_that_of_another_centre(home, laptop):
    record(home, "a", FIRST, correction={"l_deg": 138.3})
    record(laptop, "b", FIRST, correction={"b_deg": -1.4})
    home.merge(laptop.path)
    icrs = SkyCoord(138.3, -1.4, unit="deg", frame="galactic").icrs
    assert shown(home, FIRST, "ra_deg", "dec_deg") == pytest.approx((icrs.ra.deg, icrs.dec.deg), abs=1e-4)


def test_different_values_are_a_conflict_until_it_is_settled_and_that_stays_on_record(home, laptop):
    record(home, "a", FIRST, "shell", correction={"radius_arcmin": 15}, distance_kpc=2)
    record(home, "b", FIRST, "false", correction={"radius_arcmin": 17}, distance_kpc=3)
    assert shown(home, FIRST, "verdict", "conflicts") == ("disputed", "distance_kpc radius_arcmin")
    assert [row["candidate_id"] for row in home.page("verdict=conflict")] == [FIRST]
    lead = home.reviewer("Lead")
    for shell, said in ((SECOND, {"verdict": "shell"}), (FIRST, {"note": "no value"})):
        with pytest.raises(UserError, match="settle"):
            lead.record(shell, **said, settle=True)
    lead.record(FIRST, "likely", correction={"radius_arcmin": 16}, settle=True)
    columns = ("verdict", "radius_arcmin", "conflicts", "settled_by", "reviewers")
    assert shown(home, FIRST, *columns) == ("likely", 16, "distance_kpc", "Lead", 2)
    assert [entry["is_settlement"] for entry in home.history(FIRST)] == [False, False, True]
    assert [row["verdict"] for row in home.rows("FROM opinions ORDER BY reviewer")] == ["shell", "false"]
    record(laptop, "c", FIRST, "false")  # which the settlement did not see
    assert home.merge(laptop.path).entries == {"c": 1}
    assert shown(home, FIRST, "verdict") == ("disputed",)
    lead.undo()
    assert shown(home, FIRST, "conflicts", "settled_by") == ("distance_kpc radius_arcmin", None)


def test_shell_against_likely_is_agreement_at_likely(home):
    record(home, "a", FIRST, "shell")
    record(home, "b", FIRST, "likely")
    assert [row["verdict"] for row in home.page("verdict=shell,likely")] == ["likely"]


def test_of_two_shells_that_are_marked_as_duplicates_of_each_other_one_stays(home, laptop):
    record(home, "a", FIRST, duplicate_of=SECOND)
    record(home, "a", THIRD, duplicate_of=SECOND)
    record(laptop, "b", SECOND, duplicate_of=FIRST)
    copy_reviews(laptop, home)
    assert [(row["candidate_id"], row["verdict"]) for row in home.page()] == [(FIRST, "disputed")]
    record(home, "a", FIRST, "shell", settle=True)
    assert [(row["candidate_id"], row["verdict"]) for row in home.page()] == [(FIRST, "shell")]


def test_a_verdict_on_the_original_leaves_its_duplicate_marked(home):
    record(home, "a", SECOND, duplicate_of=FIRST)
    record(home, "a", FIRST, "shell")
    assert [row["verdict"] for row in home.page("verdict=shell,duplicate")] == ["shell", "duplicate"]


def test_a_correction_does_not_swallow_a_neighbour(home, laptop):
    with pytest.raises(UserError, match=f"same shell as .*{SECOND}"):
        record(home, "a", FIRST, correction={"l_deg": 139})
    record(home, "a", FIRST, correction={"l_deg": 139, "b_deg": 0})
    record(laptop, "b", FIRST, correction={"b_deg": -1.001})
    record(laptop, "b", FIRST, correction={"b_deg": -1.002})
    copy_reviews(laptop, home)
    assert shown(home, FIRST, "l_deg", "b_deg") == (139, -1.002)
    record(home, "b", SECOND, "false")
    assert [row["verdict"] for row in home.page()] == [None, "false", None]


def test_a_merge_names_a_shell_of_another_run_that_a_correction_now_stands_for(home, laptop):
    add_run(home, "b", {"l_deg": 137})
    record(laptop, "b", FIRST, correction={"l_deg": 137})
    assert home.merge(laptop.path).absorbed == {"GSH137.00-01.00-060": "GSH138.00-01.00-060"}


def test_a_full_disk_records_all_of_an_entry_or_nothing(home):
    reviewer = home.reviewer("a")
    reviewer.record(THIRD, "shell")
    [file] = home.path.glob("reviews/2*")
    before, limits = file.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    home.count()
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(2.5 * len(before)), limits[1]))  # room for one of its two lines
    try:
        with pytest.raises(UserError, match="not recorded"):
            reviewer.record(FIRST, duplicate_of=SECOND)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert file.read_bytes() == before


@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_shell_that_is_judged_on_a_laptop_while_its_run_is_removed_keeps_its_pictures(home, laptop, is_pruned):
    record(laptop, "b", SECOND, "shell")
    home.remove_run(RUN)
    if is_pruned:
        cutouts.prune(home.folder, [])
        assert home.merge(laptop.path).removed_runs == [RUN]
    else:
        copy_reviews(laptop, home)
    [shell] = home.page()
    assert home.cutout(shell).l_deg == 139


def test_a_shell_whose_run_was_removed_on_both_copies_brings_its_pictures_to_one_that_was_pruned(home, laptop):
    record(laptop, "b", SECOND, "shell")
    for copy in (home, laptop):
        copy.remove_run(RUN)
    cutouts.prune(home.folder, [])
    (laptop.path / "lists" / "mine.parquet").touch()  # no list, since its name has no time
    home.merge(laptop.path)
    assert home.cutout(SECOND).l_deg == 139


def test_a_merge_brings_what_is_new_once(home, laptop):
    record(home, "a", FIRST, "shell")
    record(laptop, "B", FIRST, "false")
    run_id = add_run(laptop, "b", {"l_deg": 120}, cutouts=1)
    add_objects(laptop, "stars", l_deg=[120.0], b_deg=[-1.0])
    with runs.job(laptop.engine, "assess", "a") as job:
        job.write("reliability", {"run_id": RUN, "min_score": [0.5], "expected_false": [3]})
        job.publish_assessment(RUN)
    report = home.merge(laptop.path)
    assert (report.entries, report.runs, report.lists, report.assessments) == ({"b": 1}, [run_id], ["stars"], 1)
    assert report.disagreements == ["GSH138.00-01.00-060"]
    assert home.cutout(home.page("list=stars")[0]).l_deg == 120 and shown(home, SECOND, "expected_false") == (3,)
    assert home.merge(laptop.path) == type(report)()
    copy_reviews(laptop, home)
    assert len(home.history(FIRST)) == 2
    for wrong in (home.path, home.path / "runs"):
        with pytest.raises(UserError, match="other copy"):
            home.merge(wrong)


@pytest.mark.parametrize("checksum", ["same", "other"])
def test_a_run_of_the_copy_supersedes_one_here_only_if_its_cube_differs_and_that_is_said(catalog, tmp_path, checksum):
    ours = add_run(catalog, "a", {"l_deg": 10}, cube_path="/x.fits", cube_checksum="same")
    laptop = Catalog(tmp_path / "laptop")
    add_run(laptop, "b", {"l_deg": 20}, cube_path="/x.fits", cube_checksum=checksum, cube_mtime_ns=2)
    said = catalog.merge(laptop.path).differences
    assert [f"Run {ours} is now superseded" in text for text in said] == [True] * (checksum == "other")
    assert catalog.count()[0] == (2 if checksum == "same" else 1)


def test_names_that_differ_in_case_are_one_reviewer_and_a_blank_one_is_refused(home, monkeypatch):
    record(home, "Émile", FIRST, "false")
    record(home, "éMILE", FIRST, "shell")
    record(home, "b", SECOND, "shell")
    assert shown(home, FIRST, "verdict", "reviewers") == ("shell", 1)
    monkeypatch.setenv("HISHELLS_REVIEWER", "ÉMILE")
    assert [row["candidate_id"] for row in home.page("mine=none")] == [SECOND, THIRD]
    assert home.reviewer().undo()["verdict"] == "shell"
    for blank in ("", " \t"):
        with pytest.raises(UserError, match="name"):
            home.reviewer(blank)


def test_agreement_is_cohens_kappa(catalog):
    """With 4 and 3 shells on the diagonal and 1 and 2 off it, 0.7 agree, 0.5 would by chance, and kappa is 0.4."""
    pairs = [("shell", "likely")] * 4 + [("false", "false")] * 3 + [("shell", "false")] + [("false", "shell")] * 2
    add_run(catalog, "a", {"l_deg": range(100, 110)})
    for shell, verdicts in zip(catalog.page(), pairs, strict=True):
        for name, verdict in zip("ab", verdicts, strict=True):
            catalog.reviewer(name).record(shell, verdict)
    catalog.reviewer("a").record(catalog.page("verdict=disputed")[0], "false", settle=True)
    [pair] = catalog.agreement()
    assert (pair["shells"], pair["agreement"], pair["kappa"]) == pytest.approx((10, 0.7, 0.4))
    assert [catalog.review_progress()[key] for key in ("judged_twice", "disputed", "settled")] == [10, 2, 1]


def test_a_catalog_of_format_1_becomes_format_3_only_when_it_is_written_to(catalog):
    old = Catalog(shutil.copytree(Path(__file__).with_name("format1"), catalog.path))
    shell = old.page()[0]
    assert old.folder.format() == 1
    old.reviewer("a").record(shell, "shell")
    assert old.folder.format() == 3


class Expected:
    """What one copy should show, worked out from sets: each entry, and the entries that its writer could see."""

    def __init__(self):
        self.entries, self.undone = {}, set()

    def add(self, number, reviewer, shell, field, value, settles):
        self.entries[number] = (reviewer, shell, field, value, settles, frozenset(self.entries))

    def values(self, shell, field):
        standing = {n: e for n, e in self.entries.items() if n not in self.undone and e[1:3] == (shell, field)}
        return {
            value
            for number, (reviewer, _, _, value, settles, _) in standing.items()
            if not any(
                number in seen and (other_settles or (other == reviewer and not settles))
                for other, _, _, _, other_settles, seen in standing.values()
            )
        }


def play(seed, copies, set_clock, monkeypatch):
    """Edit, undo, settle and merge at random, with clocks that are wrong at random. Return what all then hold."""
    rng, clocks, expected = random.Random(seed), random.Random(0), [Expected() for _ in copies]
    choices = {"verdict": ["shell", "likely", "false"], "radius_arcmin": [13, 14], "v_exp_kms": [8, 9]}
    choices["distance_kpc"] = [2, 3]
    numbers = count()

    def bring(source, target):
        copies[target].merge(copies[source].path)
        expected[target].entries |= expected[source].entries
        expected[target].undone |= expected[source].undone

    for _ in range(24):
        here, action, number = rng.randrange(len(copies)), rng.random(), f"{next(numbers):012}"
        set_clock(clocks.uniform(-3000, 3000))
        monkeypatch.setattr(review_log, "token", lambda number=number: number)
        reviewer, shell, field = rng.choice("ab"), rng.choice([FIRST, SECOND]), rng.choice(list(choices))
        value, settles = rng.choice(choices[field]), len(expected[here].values(shell, field) - {"likely"}) > 1
        own = [n for n, e in expected[here].entries.items() if e[0] == reviewer and n not in expected[here].undone]
        if action < 0.2:
            bring(1 - here, here)
        elif action < 0.35 and own:
            undone = copies[here].reviewer(reviewer).undo()["review_id"]
            assert undone in own and not any(undone in expected[here].entries[other][5] for other in own)
            expected[here].undone.add(undone)
        else:
            said = {field: value} if field in ("verdict", "distance_kpc") else {"correction": {field: value}}
            record(copies[here], reviewer, shell, **said, settle=settles)
            expected[here].add(number, reviewer, shell, field, value, settles)
    bring(0, 1)
    bring(1, 0)
    return expected[0]


def test_what_is_shown_follows_from_the_set_of_entries_alone(home, tmp_path, set_clock, monkeypatch):
    copies = [Catalog(shutil.copytree(home.path, tmp_path / name), threads=1) for name in "xy"]
    expected, rng = play(SEED, copies, set_clock, monkeypatch), random.Random(SEED)
    results = [copy.page() for copy in copies]
    entries = [json.loads(line) for file in copies[0].path.glob("reviews/*") for line in file.read_text().splitlines()]
    other_times = [f"{datetime(2020, 1, 1) + timedelta(days=rng.random())}" for _ in entries]
    lines = [json.dumps(entry | {"reviewed_at": time}) for entry, time in zip(entries, other_times, strict=True)] * 2
    rng.shuffle(lines)
    for n in range(3):
        (home.path / "reviews" / f"{n}.jsonl").write_text("\n".join(lines[n::3]))
    assert all(result == home.page() for result in results)
    for shell in results[0][:2]:
        verdicts = expected.values(shell["candidate_id"], "verdict")
        joint = "likely" if verdicts == {"shell", "likely"} else "disputed" if len(verdicts) > 1 else None
        assert shell["verdict"] == (joint or next(iter(verdicts), None))
        for field, automatic in (
            ("radius_arcmin", 12),
            ("v_exp_kms", 10),
            ("distance_kpc", shell["distance_near_kpc"]),
        ):
            values = expected.values(shell["candidate_id"], field)
            assert shell[field] in (values or {automatic})
            assert (field in (shell["conflicts"] or "")) == (len(values) > 1)
