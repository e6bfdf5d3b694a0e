"""Select shells, look one up with its cut-out and matches, and give physics to one that is not stored."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hishells_tui.catalog import schema
from hishells_tui.catalog.images import RegisteredImage, grouped
from hishells_tui.catalog.query.engine import Engine, Parameters, require_counts
from hishells_tui.catalog.query.filter import Filter, as_name, parsed
from hishells_tui.catalog.query.runs import find_runs
from hishells_tui.catalog.rows import Row, Rows, ShellLike, ShellRow, shell_key
from hishells_tui.catalog.storage import cutouts
from hishells_tui.errors import UserError
from hishells_tui.inputs import BUILT_IN_LIST, PLACE_FORMS, Distance, parse_place_or_name
from hishells_tui.quantities import with_limit_flags

if TYPE_CHECKING:
    import pyarrow as pa

    from hishells_tui.measure.cutout import Cutout

PLACE = ("l_deg", "b_deg", "v_lsr_kms", "radius_arcmin", "v_exp_kms")
SAME_OBJECT_ARCMIN = 3  # lists that name one object agree on its place to this
CANDIDATE_ID = re.compile(r"(probe)?[0-9a-f]{8}-\d+|added[0-9a-f]{8}")
# The shells that stand for the candidates of an id or a name, because these were merged into them or judged with them.
STANDING_FOR = """
    WITH named AS (SELECT best_candidate_id AS candidate_id FROM merged_candidates WHERE candidate_id = $1 OR name = $2)
    FROM {view} WHERE candidate_id IN (
        FROM named UNION SELECT candidate_id FROM _judged_shells
        WHERE list_contains(string_split(judged_ids, ' '), $1)
            OR list_has_any(claimed_ids, (SELECT list(candidate_id) FROM named))
    )
"""


def selection(engine: Engine, where: Filter = "", physics: bool = True) -> tuple[str, list[Any]]:
    """Return the filtered shells' `FROM ... WHERE ...` and its parameters. Without `physics` it is quicker."""
    where = parsed(where)
    engine.folder.require_lists(where.lists)
    if where.near and isinstance(where.near[0], str):
        place(engine, where.near[0])
    return where.selection([run["run_id"] for run in find_runs(engine, where.run)] if where.run else (), physics)


def shells_query(
    engine: Engine, where: Filter = "", limit: int | None = None, offset: int = 0, columns: Sequence[str] = ()
) -> tuple[str, list[Any]]:
    """Return the SELECT of the filtered shells in order, and its parameters. A value brings the flag of its limit."""
    require_counts(limit=limit, offset=offset)
    columns = with_limit_flags(columns)
    physics = schema.statements()["_with_physics"].columns
    source, parameters = selection(engine, where, not columns or any(name.lower() in physics for name in columns))
    chosen = ", ".join(map(schema.identifier, columns)) or "*"
    order = parsed(where).order(bool(engine.blind_for))
    return f"SELECT {chosen} {source} {order} LIMIT ? OFFSET ?", [*parameters, limit, offset]


def page(
    engine: Engine, where: Filter = "", limit: int | None = None, offset: int = 0, columns: Sequence[str] = ()
) -> Rows:
    """Select the filtered shells in order, with these columns or all."""
    query = shells_query(engine, where, limit, offset, columns)
    return engine.rows(*query) if columns else shell_rows(engine, *query)


def count(engine: Engine, where: Filter = "") -> tuple[int, int]:
    """Return how many shells the filter keeps, and how many of them have no verdict yet."""
    source, parameters = selection(engine, where, physics=False)
    [row] = engine.rows(f"SELECT count(*) AS shells, count(verdict) AS judged {source}", parameters)
    return row["shells"], row["shells"] - row["judged"]


def shell_rows(engine: Engine, query: str, parameters: Parameters = None) -> Rows:
    """Run a query that selects whole rows of `all_shells`, and mark them as such for `whole_row`."""
    rows = engine.rows(query, parameters)
    rows[:] = [ShellRow(row, engine.folder.path) for row in rows]
    return rows


def whole_row(engine: Engine, shell: ShellLike) -> Row:
    """Do as `find` without physics. A row that this catalog gave whole needs no query, and may therefore be dated."""
    is_whole = isinstance(shell, ShellRow) and shell.origin == (engine.folder.path, tuple(shell.values()))
    return shell if is_whole else find(engine, shell, physics=False)


def find(engine: Engine, name: ShellLike, physics: bool = True) -> Row:
    """Look up one shell, also by the start of its name. A merged candidate gives the shell that stands for it.

    Without `physics` its row lacks the columns of `with_physics`, and comes in a quarter of the time.
    """
    name = schema.as_text(shell_key(name))
    keys, view = [name, as_name(name)], "all_shells" if physics else "_bare_all_shells"
    found = shell_rows(engine, f"FROM {view} WHERE candidate_id = ? OR name = ?", keys)
    found = found or shell_rows(engine, STANDING_FOR.format(view=view), keys)
    if not found and name and not objects_named(engine, name):
        found = shell_rows(engine, f"FROM {view} WHERE starts_with(name, ?) ORDER BY name LIMIT 6", keys[1:])
        if len(found) > 1:
            names = ", ".join(row["name"] for row in found[:5]) + " and more" * (len(found) > 5)
            raise UserError(f"Several names of shells begin with {name}: {names}.")
    if not found:
        raise UserError(f"No shell is called {name!r}. `hishells query --name TEXT` finds parts of names.")
    if len(found) > 1:
        choices = (f"{row['candidate_id']} (radius {row['radius_arcmin']:.1f} arcmin)" for row in found)
        raise UserError(f"{len(found)} shells are called {name}. Give one of their ids: {', '.join(sorted(choices))}.")
    return found[0]


def objects_named(engine: Engine, name: str) -> Rows:
    """List the objects of this NAME or LIST:NAME, whatever its case and spaces."""
    return engine.rows("FROM _objects_named(?)", [schema.as_text(name)])


def place(engine: Engine, text: str) -> tuple[float, float, float | None]:
    """Return the l, b and any LSR velocity of a typed place. An object's own velocity serves if none is typed."""
    centre, v_lsr_kms = parse_place_or_name(text)
    if not isinstance(centre, str):
        return centre[0], centre[1], v_lsr_kms
    if not (found := objects_named(engine, centre)):
        raise UserError(f"No listed object is called {centre!r}. A place is {PLACE_FORMS}.")
    first, apart = found[0], "SELECT 1 FROM _objects_named(?) WHERE separation_arcmin(l_deg, b_deg, ?, ?) > ?"
    if engine.rows(apart, [schema.as_text(centre), first["l_deg"], first["b_deg"], SAME_OBJECT_ARCMIN]):
        choices = ", ".join("{list}:{name} at {l_deg:.3f},{b_deg:.3f}".format_map(row) for row in found[:5])
        raise UserError(f"Objects in different places are called {centre}. Give LIST:NAME, or L,B: {choices}.")
    return first["l_deg"], first["b_deg"], first["v_lsr_kms"] if v_lsr_kms is None else v_lsr_kms


def cutout(engine: Engine, shell: ShellLike) -> "Cutout | None":
    """Read the small cube that was kept around a shell, for its present geometry."""
    key = shell_key(shell)
    candidate_id = key if CANDIDATE_ID.fullmatch(key) else find(engine, key, physics=False)["candidate_id"]
    versions = cutouts.versions(engine.folder, candidate_id)
    if len(versions) < 2:
        return next(iter(versions), None)
    shell = whole_row(engine, shell)
    return min(versions, key=lambda version: version.misfit(shell))


def matches_at(engine: Engine, shell: Row, built_in: bool = False) -> Rows:
    """List the objects that lie inside a shell, the least likely by chance first.

    Its row has a geometry and kinematic distances, and need not be stored.
    The built-in list counts only if it is asked for, or if the shell's accepted match is from it.
    """
    names = [*PLACE, *(f"distance_{side}{part}_kpc" for side in ("near", "far") for part in ("", "_error"))]
    this = f"SELECT ? AS candidate_id, {', '.join(f'?::DOUBLE AS {name}' for name in names)}"
    left_out = "" if built_in or shell.get("accepted_list") == BUILT_IN_LIST else BUILT_IN_LIST
    return engine.rows(
        f"WITH this AS ({this}) FROM _matches('this', '_objects') WHERE list <> ? ORDER BY chance, list, entry",
        [*(shell.get(name) for name in ("candidate_id", *names)), left_out],
    )


def registered_images(engine: Engine, names: Sequence[str] | None = None) -> list[RegisteredImage]:
    """Return the images of these names, or else all of them."""
    engine.folder.require_images(names or ())
    images = grouped(engine.rows("FROM images ORDER BY path")) if engine.folder.image_names() else []
    return images if names is None else [image for name in names for image in images if image.name == name]


def with_physics(engine: Engine, candidate: Row, like: Row | None, given: Distance | None = None) -> Row:
    """Add the distance and the physics of `shells` to a candidate that is not stored.

    It takes the distance and error that are `given`, or else any that the shell or run `like` was given.
    """
    return engine.rows(*_physics_query(engine, [candidate], like or {}, given))[0]


def all_with_physics(
    engine: Engine, candidates: "pa.Table", given: Distance | None = None, like: Row | None = None
) -> "pa.Table":
    """Do as `with_physics` for a table of candidates, which keep their order."""
    return engine.arrow(*_physics_query(engine, candidates.to_pylist(), like or {}, given))


def _physics_query(engine: Engine, candidates: list[Row], like: Row, given: Distance | None) -> tuple[str, list[Any]]:
    distance, side = None, None
    source, _, chosen = (like.get("distance_source") or "").partition(" ")
    if given:
        distance = {"kpc": given[0], "error_kpc": given[1], "source": "reviewer"}
    elif source == "reviewer" and chosen:
        side = chosen
    elif source not in ("", "kinematic"):
        error_kpc = None if like["distance_error_is_assumed"] else like["distance_error_kpc"]
        distance = {"kpc": like["distance_kpc"], "error_kpc": error_kpc, "source": source}
    elif like.get("run_id"):
        query = "SELECT _of_run(distance_kpc, distance_error_kpc) AS given FROM run_distances WHERE run_id = ?"
        distance = next((row["given"] for row in engine.rows(query, [like["run_id"]])), None)
    columns = schema.sql_types("stored_candidates")
    query = f"""
        WITH placed AS (
            SELECT {", ".join(f"unnest(?::{kind}[]) AS {name}" for name, kind in columns.items())},
                ?::STRUCT(kpc DOUBLE, error_kpc DOUBLE, source VARCHAR) AS _given, ?::VARCHAR AS _side,
                ?::VARCHAR AS _object_kind
        ),
        at_distance AS (FROM _with_distances('placed'))
        FROM _with_physics('at_distance')
    """
    values = ([candidate.get(name) for candidate in candidates] for name in columns)
    return query, [*values, distance, side, "snr" if like.get("age_law") == "remnant" else None]
