"""Store reference lists, match shells against them both ways, and tell what accident alone would give."""

import math
import time
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

from hishells_tui.catalog.query.engine import Engine, require_counts
from hishells_tui.catalog.query.filter import ShellFilter
from hishells_tui.catalog.query.runs import find_runs
from hishells_tui.catalog.query.shells import selection
from hishells_tui.catalog.rows import Row, Rows
from hishells_tui.catalog.storage.folder import Folder, spelt_for_file
from hishells_tui.catalog.storage.upkeep import prepare
from hishells_tui.errors import CombinationError, UserError
from hishells_tui.inputs import BUILT_IN_LIST

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

NEIGHBOURS = 16  # with simulated lists, thin or thick, 4.0 to 4.6% of shells then get a chance under 0.05
SMALLEST_AXIS = math.radians(1 / 60)  # so that repeated positions have a finite density
SKY_DEG2 = 4 * math.pi * math.degrees(1) ** 2

SHIFTS = [-2, -1, 1, 2]  # steps in longitude, each wider than nine shells in ten
SMALLEST_STEP_DEG = 0.5


def add_list(folder: Folder, name: str, kind: str, objects: "pa.Table", source: str, replace: bool) -> None:
    """Store a list. With `replace`, the new edition hides the old one as soon as it appears."""
    spelt = spelt_for_file(name, "a list")
    if name == BUILT_IN_LIST:
        raise UserError(f"{name} is the built-in list. Choose another name.")
    if name in folder.list_names() and not replace:
        raise UserError(f"There is already a list called {name}. Choose another name, or give --replace.")
    if not len(objects):
        raise UserError(f"{source} holds no objects, so the list was not added.")
    prepare(folder)
    columns = {column: objects[column] for column in objects.column_names} | {
        "list": name,
        "kind": kind,
        "source": source,
        "added_at": datetime.now(UTC),
        "entry": range(1, len(objects) + 1),
        "density_per_deg2": local_density_per_deg2(objects["l_deg"].to_numpy(), objects["b_deg"].to_numpy()),
    }
    earlier = folder.files_named("lists", name)
    folder.store(f"lists/{time.time_ns()}-{spelt}.parquet", "stored_objects", columns, earlier)


def remove_list(folder: Folder, name: str) -> None:
    if name == BUILT_IN_LIST:
        raise UserError(f"{name} is built in, and cannot be removed.")
    folder.require_lists([name])
    prepare(folder)
    folder.delete(folder.files_named("lists", name))


def local_density_per_deg2(l_deg: "np.ndarray", b_deg: "np.ndarray") -> "np.ndarray":
    """Return how crowded a list is around each of its objects, which sets the chance of an accidental match.

    The area is the circle that holds an object's nearest neighbours, or the ellipse that they fill if that is smaller.
    The circle alone would take in empty sky beside the Galactic plane and beyond a list's edge.
    """
    import numpy as np
    from scipy.spatial import KDTree

    from hishells_tui.cube.sky import unit_vector

    count = len(l_deg)
    if count < 4:
        return np.full(count, count / SKY_DEG2)
    neighbours = min(NEIGHBOURS, count - 1)
    points = unit_vector(l_deg, b_deg)
    # A tree is slow among equal points, so each place enters it once, and counts for as many objects as are there.
    places, place_of, repeats = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    chords, nearest = KDTree(places).query(places, range(1, min(neighbours + 1, len(places)) + 1))
    nearer = repeats[nearest].cumsum(axis=1) - repeats[nearest]
    weights = (neighbours + 1 - nearer).clip(0, repeats[nearest])[..., None]
    offsets = places[nearest] - (weights * places[nearest]).sum(axis=1, keepdims=True) / (neighbours + 1)
    variances = np.linalg.eigvalsh((weights * offsets).transpose(0, 2, 1) @ offsets / neighbours)[:, 1:]
    farthest = np.where(weights[..., 0] > 0, chords, 0).max(axis=1)
    semi_axes = np.sqrt(np.maximum(4 * variances, SMALLEST_AXIS**2))
    area = np.pi * np.minimum(np.maximum(farthest, SMALLEST_AXIS) ** 2, semi_axes.prod(axis=1))
    return (neighbours + 1) / (area[place_of.ravel()] * np.degrees(1) ** 2)


class CrossMatch(NamedTuple):
    rows: Rows
    total: int  # without the limit
    notes: list[str]


def cross_match(
    engine: Engine, where: ShellFilter, only_unmatched: bool, only_summary: bool, limit: int | None
) -> CrossMatch:
    """Return the matches, or the objects that have none, or each list's count of matches."""
    require_counts(limit=limit)
    if only_unmatched and only_summary:
        raise CombinationError("Give --unmatched or --summary, not both.")
    if only_unmatched:
        rows = unmatched(engine, where)
        total = len(rows)
        rows[:] = rows[:limit]
        return CrossMatch(rows, total, [f"Objects in the searched sky with no shell: {total:,}."])
    counts = summary(engine, where)
    if only_summary:
        return CrossMatch(counts, len(counts), [])
    total, notes = sum(row["matches"] for row in counts), list(map(_described, counts))
    if not total and {row["list"] for row in counts} <= {BUILT_IN_LIST}:
        notes.append("`hishells lists add FILE` and `hishells lists fetch` add lists to match with.")
    return CrossMatch(matched(engine, where, limit), total, notes)


def matched(engine: Engine, where: ShellFilter, limit: int | None = None) -> Rows:
    """The filtered shells with the objects inside them: the least likely by chance first, unless the filter sorts."""
    tables, parameters = _tables(engine, where)
    order = where.order() if where.sort else "ORDER BY chance, score DESC, candidate_id"
    query = f"""{tables}
        SELECT name, score, verdict, found.* FROM _matches('chosen', 'objects') found JOIN chosen USING (candidate_id)
        {order}, chance, list, entry LIMIT ?
    """
    return engine.rows(query, [*parameters, limit])


def unmatched(engine: Engine, where: ShellFilter) -> Rows:
    """The objects in the searched sky that lie inside none of the filtered shells."""
    tables, parameters = _tables(engine, where)
    place, place_parameters = where.place_condition()
    query = f"""{tables}
        SELECT list, kind, name, entry, l_deg, b_deg, radius_arcmin, distance_kpc, v_lsr_kms,
            list(run_id ORDER BY run_id) AS run_ids
        FROM objects JOIN searched ON in_footprint(l_deg, b_deg, searched)
        ANTI JOIN (SELECT object.list, object.entry FROM _inside('chosen', 'objects')) USING (list, entry)
        WHERE {place} GROUP BY ALL ORDER BY list, entry
    """
    rows = engine.rows(query, [*parameters, *place_parameters])
    _keep_on_grid(engine, rows)
    return rows


def summary(engine: Engine, where: ShellFilter) -> Rows:
    """For each list: its objects within the runs' limits, the matches, and the matches when it is shifted in longitude.

    Shifts move objects into the searched sky and out of it, so their matches are scaled to the number there.
    """
    tables, parameters = _tables(engine, where)
    place, place_parameters = where.place_condition()
    query = f"""{tables},
        step AS (SELECT greatest(2 * quantile_cont(radius_arcmin, 0.9) / 60, {SMALLEST_STEP_DEG}) AS deg FROM chosen),
        moved AS MATERIALIZED (
            SELECT list, steps <> 0 AS is_shifted, b_deg,
                fmod(l_deg + steps * step.deg / greatest(cos(radians(b_deg)), 0.05), 360) AS l_deg
            FROM objects, step, unnest({[0, *SHIFTS]}) shifts(steps)
        ),
        circles_only AS (SELECT candidate_id, l_deg, b_deg, radius_arcmin FROM chosen),
        inside AS (
            SELECT object.list, count(*) FILTER (NOT object.is_shifted) AS seen,
                count(DISTINCT candidate_id) FILTER (NOT object.is_shifted) AS holders,
                count(*) FILTER (object.is_shifted) AS shifted
            FROM _inside('circles_only', 'moved') GROUP BY ALL
        ),
        in_sky AS (
            SELECT list, count(*) FILTER (NOT is_shifted) AS here, count(*) FILTER (is_shifted) AS here_shifted
            FROM moved SEMI JOIN searched ON in_footprint(l_deg, b_deg, searched) WHERE {place} GROUP BY list
        )
        SELECT list, coalesce(here, 0) AS objects_searched, coalesce(seen, 0) AS matches,
            coalesce(holders, 0) AS shells,
            coalesce(shifted, 0) * CASE
                WHEN here > 0 THEN here / nullif(here_shifted, 0)
                WHEN seen > 0 THEN 1 / {len(SHIFTS)}  -- in shells that reach beyond the searched sky
                ELSE 0
            END AS shifted_matches
        FROM (SELECT DISTINCT list FROM objects) LEFT JOIN inside USING (list) LEFT JOIN in_sky USING (list)
        ORDER BY list
    """
    return engine.rows(query, [*parameters, *place_parameters])


def _described(count: Row) -> str:
    if not count["objects_searched"] and not count["matches"]:
        return f"{count['list']}: no object in the searched sky."
    shifted = "{shifted_matches:,.1f} on average when shifted in longitude"
    if count["shifted_matches"] is None:
        shifted = "no shifted object lies in the searched sky"
    text = "{list}: {matches:,} seen; " + shifted + " (objects in the searched sky: {objects_searched:,})."
    return text.format_map(count)


def _tables(engine: Engine, where: ShellFilter) -> tuple[str, list[Any]]:
    """The start of a query with the tables `chosen`, `objects` and `searched`.

    Here the filter's lists and kinds choose objects. To choose shells by them too would bias the shifted count.
    """
    engine.folder.require_lists(where.lists)
    shells, shell_parameters = selection(engine, replace(where, lists=(), kinds=()), physics=False)
    objects, object_parameters = where.object_condition()
    run_ids = [run["run_id"] for run in find_runs(engine, where.run)] if where.run else None
    tables = f"""
        WITH chosen AS (SELECT * {shells}),
        objects AS (FROM _objects WHERE {objects}),
        searched AS (
            SELECT run_id, l_min_deg, l_max_deg, b_min_deg, b_max_deg FROM runs
            WHERE list_contains(?::VARCHAR[], run_id) IS NOT FALSE
        )"""
    return tables, [*shell_parameters, *object_parameters, run_ids]


def _keep_on_grid(engine: Engine, objects: Rows) -> None:
    """A cube that is turned or curved against the Galactic axes does not fill its limits in l and b."""
    from hishells_tui.cube.grid import Grid

    by_run = defaultdict(list)
    for row in objects:
        for run_id in row["run_ids"]:
            by_run[run_id].append(row)
    query = "SELECT run_id, grid_header FROM runs WHERE list_contains(?::VARCHAR[], run_id) AND grid_header IS NOT NULL"
    for run in engine.rows(query, [list(by_run)]):
        rows = by_run[run["run_id"]]
        places = [row["l_deg"] for row in rows], [row["b_deg"] for row in rows]
        for row in compress(rows, ~Grid.from_header(run["grid_header"]).holds(*places)):
            row["run_ids"].remove(run["run_id"])
    objects[:] = [row | {"run_ids": " ".join(row["run_ids"])} for row in objects if row["run_ids"]]
