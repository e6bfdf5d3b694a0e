"""Bring what another copy of a catalog holds into this one. The other copy is only read."""

import shlex
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from hishells_tui.catalog import distances
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.query.runs import refresh_index
from hishells_tui.catalog.review_log import as_lines, candidate_of
from hishells_tui.catalog.rows import Row
from hishells_tui.catalog.storage import cutouts, jobs
from hishells_tui.catalog.storage.folder import Folder, name_in, parse_entries, token
from hishells_tui.catalog.storage.upkeep import prepare, unread
from hishells_tui.errors import UserError
from hishells_tui.inputs import RENEW_ADVICE, STORED_RULE

IS_OPEN = "verdict = 'disputed' OR conflicts IS NOT NULL"
# The unjudged candidates whose place a corrected shell takes.
ABSORBED = """
    WITH claims AS (SELECT name AS owner, unnest(claimed_ids) AS candidate_id FROM _judged_shells WHERE is_corrected)
    SELECT candidate_id, name, owner FROM claims JOIN merged_candidates USING (candidate_id)
    ANTI JOIN _judged_shells USING (candidate_id) ORDER BY name, owner
"""


@dataclass
class MergeReport:
    """What came in, and what it changed."""

    entries: Counter[str] = field(default_factory=Counter)  # how many, by reviewer
    runs: list[str] = field(default_factory=list)
    assessments: int = 0
    probes: int = 0  # jobs, each of one cube
    has_measurements: bool = False  # that `renew` made
    lists: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    run_distances: list[str] = field(default_factory=list)  # the runs whose one distance came in
    # Each thing that did not come in, with the way to take it; and each run here that is now superseded.
    differences: list[str] = field(default_factory=list)
    removed_runs: list[str] = field(default_factory=list)  # left out, since they were removed here
    disagreements: list[str] = field(default_factory=list)  # the shells that now have a dispute or conflict
    absorbed: dict[str, str] = field(default_factory=dict)  # each shell that a corrected one now stands for, with that


def merge(engine: Engine, other_folder: Path) -> MergeReport:
    """Copy what this catalog lacks. Overwrite nothing: where the two differ, say how to take the copy's side.

    Each file or run appears whole, and the reviews come last. A merge that was cut short is finished by repeating it.
    """
    other = Folder(other_folder)
    if not other.exists():
        raise UserError(f"There is no catalog at {other.path}. Give the folder of the other copy.")
    if other.path == engine.folder.path:
        raise UserError(f"{other.path} is this catalog. Give the folder of the other copy.")
    folder, report = engine.folder, MergeReport()
    parts = _missing_parts(folder, other, report)
    if faults := other.damaged([*chain(*parts.values()), *other.parquet_files("run_distances")]):
        raise UserError("\n".join([*faults.values(), "Nothing was merged."]))
    prepare(folder)
    current = engine.rows("SELECT run_id FROM runs") if report.runs else []
    for part, files in parts.items():
        _copy(folder, other, part, files)
    new_entries = _missing_entries(folder, other)
    _keep_pictures(folder, other, new_entries)
    if new_entries:
        _add_entries(engine, new_entries, report)
    report.run_distances, other_distances = distances.adopt_run_distances(engine, other)
    report.differences = [*_other_files(folder, other), *_other_distances(engine, other, other_distances)]
    report.differences += _superseded(engine, [run["run_id"] for run in current])
    distances.keep_to_rule(engine)
    refresh_index(engine)
    return report


def _other_files(folder: Folder, other: Folder) -> Iterator[str]:
    """Describe the files of the copy that are still not here, and the runs that only it has removed."""
    for command, subfolder, what in (("lists", "lists", "list"), ("images", "image_files", "image")):
        ours, theirs = ({name_in(file): file for file in side.parquet_files(subfolder)} for side in (folder, other))
        for name in (name for name in theirs if name and ours[name] != theirs[name]):
            age = "a later" if theirs[name] > ours[name] else "an earlier"  # a file's name starts with its time
            yield (
                f"The copy has {age} edition of the {what} {name}. To take it{', with its probes' * (what == 'list')}: "
                f"`hishells {command} remove {shlex.quote(name)}`, and merge again."
            )
    for run_id in sorted(_removed_runs(other).intersection(folder.contents().runs)):
        yield f"Run {run_id} was removed on the copy. To do the same here: `hishells runs --remove {run_id}`."
    yield from (finding.text for finding in unread(other) if finding.is_fault)
    yield from jobs.unfinished_searches(other)


def _superseded(engine: Engine, run_ids: list[str]) -> Iterator[str]:
    """Name those of this catalog's runs that one of the copy's has superseded."""
    for run in engine.rows("FROM all_runs WHERE is_superseded AND run_id IN ?::VARCHAR[]", [run_ids]):
        yield "Run {run_id} is now superseded: the copy searched another version of {cube_path}.".format_map(run)


def _other_distances(engine: Engine, other: Folder, flags: list[str]) -> Iterator[str]:
    """Describe the choices of distance that were made on the copy, and differ from this catalog's."""
    yield from (f"The copy assumes another value. To take it: `hishells distances {given}`." for given in flags)
    if other.parquet_files("distances"):
        if (curve := distances.curve_in_force(other)) != distances.curve_in_force(engine.folder):
            yield f"The copy uses the rotation curve {curve}. To take it: `hishells distances --curve {curve}`."
        elif STORED_RULE in distances.rules_in_use(engine):
            yield f"The copy has renewed the distances that 0.1.0 stored. {RENEW_ADVICE}"


def _missing_parts(folder: Folder, other: Folder, report: MergeReport) -> dict[str, list[str]]:
    """Return what to copy, each with its files, and note it in the report.

    A part is the folder of a run, an assessment or a probe, or else one file. A run comes before its assessments.
    """
    new_runs, removed = {*other.contents().runs} - {*folder.contents().runs}, _removed_runs(folder)
    report.runs, report.removed_runs = sorted(new_runs - removed), sorted(new_runs & removed)
    report.lists = sorted({*other.list_names()} - {*folder.list_names()})
    report.images = sorted({*other.image_names()} - {*folder.image_names()})
    new_names = {"lists": report.lists, "image_files": report.images}
    parts: dict[str, list[str]] = {}
    for file in {*other.all_files()} - {*folder.all_files()}:
        kind, name, *_ = file.split("/")
        if kind == "probes" or (kind == "runs" and name not in removed):
            parts.setdefault(file.rpartition("/")[0], []).append(file)
        elif kind in ("cutouts", "measurements") or name_in(file) in new_names.get(kind, ()):
            parts[file] = [file]
    report.assessments = sum("/assessments/" in part for part in parts if part.startswith("runs/"))
    report.probes = sum(part.startswith("probes/") for part in parts)
    report.has_measurements = any(part.startswith("measurements/") for part in parts)
    return dict(sorted(parts.items()))


def _removed_runs(folder: Folder) -> set[str]:
    """Return the ids of the runs that have gone from a catalog. Each left a file of cut-outs."""
    return {Path(file).name.partition("-")[0] for file in folder.parquet_files("cutouts")} - {*folder.contents().runs}


def _copy(folder: Folder, other: Folder, part: str, files: list[str]) -> None:
    with folder.writing(part) as draft:
        if files != [part]:
            folder.make(f"jobs/{draft.name}")
        for file in files:
            shutil.copyfile(other.path / file, draft / Path(file).relative_to(part))


def _missing_entries(folder: Folder, other: Folder) -> list[Row]:
    """Only the lines that the two copies do not share are parsed. One entry may still be spelt in two ways."""
    ours, theirs = (side.read_reviews(side.review_files()).split(b"\n") for side in (folder, other))
    shared = set(ours).intersection(theirs)
    new = {_identity(entry): entry for entry in parse_entries(line for line in theirs if line not in shared)}
    known = {_identity(entry) for entry in parse_entries(line for line in ours if line not in shared)} if new else ()
    return [entry for identity, entry in new.items() if identity not in known]


def _identity(entry: Row) -> tuple[str, str | None]:
    return entry["review_id"], candidate_of(entry)


def _keep_pictures(folder: Folder, other: Folder, new_entries: list[Row]) -> None:
    """Keep the cut-outs of shells that were judged there, of runs that were removed here and may have been pruned."""
    judged_ids = {candidate_id for entry in new_entries if (candidate_id := candidate_of(entry))}
    for run_id in _removed_runs(folder) & {*other.contents().runs, *_removed_runs(other)}:
        is_there = (other.path / "runs" / run_id).exists()
        file = f"runs/{run_id}/cutouts.parquet" if is_there else f"cutouts/{run_id}{cutouts.REMOVED}"
        if (other.path / file).exists():
            wanted = [candidate_id for candidate_id in judged_ids if run_id.startswith(candidate_id.partition("-")[0])]
            if wanted and not other.damaged([file]):
                cutouts.keep(folder, run_id, cutouts.read(other, file, wanted))


def _add_entries(engine: Engine, entries: list[Row], report: MergeReport) -> None:
    """Write entries to a file of their own, and note what has then become of the shells that there were before."""
    lists = f"SELECT list(candidate_id) AS ids, list(candidate_id) FILTER ({IS_OPEN}) AS open FROM _bare_all_shells"
    shell_ids, open_ids = (set(ids or ()) for ids in engine.rows(lists)[0].values())
    with engine.folder.writing(f"reviews/{datetime.now(UTC):%Y-%m-%d}-merged-{token()}.jsonl") as draft:
        draft.write_bytes(as_lines(entries))
    reviewers = {entry["review_id"]: str(entry.get("reviewer")).lower() for entry in entries}
    report.entries.update(reviewers.values())
    now_open = engine.rows(f"SELECT candidate_id, name FROM _judged_shells WHERE {IS_OPEN}")
    report.disagreements = sorted(row["name"] for row in now_open if row["candidate_id"] not in open_ids)
    report.absorbed = {row["name"]: row["owner"] for row in engine.rows(ABSORBED) if row["candidate_id"] in shell_ids}
