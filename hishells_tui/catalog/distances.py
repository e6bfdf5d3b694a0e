"""The catalog's rule for distances: its rotation curve, and the runs that were given one distance. Beside them is
what else the physics assume: a galaxy's gas layer, and the spin temperature.

A file under distances/ is named for a curve, and holds that curve's distances for every place that the catalog knew
when it was written. The latest is in force. schema/3_distances.sql puts its values in the place of the stored ones.
"""

import time
from collections.abc import Iterable
from typing import NamedTuple

from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.rows import Row, Rows
from hishells_tui.catalog.storage.folder import Folder, token
from hishells_tui.catalog.storage.upkeep import prepare
from hishells_tui.errors import UserError
from hishells_tui.inputs import (
    DEFAULT_CURVE,
    GIVEN_SOURCES,
    RENEW_ADVICE,
    ROTATION_CURVES,
    STORED_RULE,
    optional_distance,
    require_choice,
    require_within,
)
from hishells_tui.quantities import OTHER_GALAXY_KPC

GIVEN_TO_RUNS = """
    SELECT run_id, cube_path, l_min_deg, l_max_deg, b_min_deg, b_max_deg, v_min_kms, v_max_kms, given.* EXCLUDE (run_id)
    FROM all_runs LEFT JOIN run_distances given USING (run_id) WHERE run_id IN ?
"""

# Undone entries and superseded runs are among them, since either can come back.
PLACES = """
    SELECT l_deg, b_deg, v_lsr_kms FROM stored_candidates
    UNION
    SELECT shell.l_deg, shell.b_deg, shell.v_lsr_kms FROM stored_probes WHERE shell.l_deg IS NOT NULL
    UNION
    SELECT place.l_deg, place.b_deg, place.v_lsr_kms FROM (
        SELECT unnest([shell, corrected]) AS place FROM stored_reviews UNION ALL SELECT corrected FROM _judged
    ) WHERE place.l_deg IS NOT NULL
"""


COUNTS = f"""
    SELECT coalesce(distance_source, 'none: ' || coalesce(no_distance_reason, 'unknown')) AS distance,
        CASE WHEN distance_source IS NULL OR distance_source NOT IN {GIVEN_SOURCES} THEN distance_rule END
            AS rule,
        count(*) AS shells, count(*) FILTER (distance_is_ambiguous) AS ambiguous, count(radius_pc) AS with_sizes
    FROM shells GROUP BY distance, rule ORDER BY starts_with(distance, 'none'), distance, rule
"""


class Summary(NamedTuple):
    """How a catalog's shells get their distances."""

    curve: str  # in words, as is the next
    method: str
    runs: Rows  # that were given one distance
    counts: Rows  # of the shells, by the source of their distance
    notes: list[str]


def summary(engine: Engine) -> Summary:
    from hishells_tui.physics.distances import method_description, rule_description

    curve, counts, notes = curve_in_force(engine.folder), engine.rows(COUNTS), []
    runs = engine.rows(
        "SELECT run_id, parse_filename(cube_path) AS cube, given.* EXCLUDE (run_id) "
        "FROM run_distances given JOIN runs USING (run_id) ORDER BY cube_path, run_id"
    )
    runs.columns = [name for name in runs.columns if any(run[name] is not None for run in runs)]
    if spin_k := engine.rows("FROM _assumptions")[0]["_given_spin_k"]:
        notes.append(f"The masses allow for opacity at a spin temperature of {spin_k:g} K.")
    if rules := {row["rule"] for row in counts} - {None, curve}:
        whose = "that hishells 0.1.0 stored" if rules == {STORED_RULE} else "of another rule"
        shells = sum(row["shells"] for row in counts if row["rule"] in rules)
        notes.append(f"The distances {whose} are still shown for {shells:,} of the shells. {RENEW_ADVICE}")
    return Summary(rule_description(curve), method_description(), runs, counts, notes)


def curve_in_force(folder: Folder) -> str:
    """Return the name of the catalog's rotation curve. It needs no query."""
    for file in folder.parquet_files("distances")[-1:]:
        name = file.removesuffix(".parquet").partition("-")[2]
        if name not in ROTATION_CURVES:
            raise UserError(
                f"{folder.path / file} names no rotation curve. Choose one with `hishells distances --curve`."
            )
        return name
    return DEFAULT_CURVE


def use_curve(engine: Engine, curve: str) -> None:
    """Make a curve the catalog's, and compute every shell's kinematic distances with it. One rename shows them all."""
    from hishells_tui.physics.distances import kinematic_distances

    require_choice(curve, ROTATION_CURVES, "a rotation curve")
    folder = engine.folder
    prepare(folder)
    earlier = folder.parquet_files("distances")
    edition = _next_number(earlier)
    found = engine.arrow(PLACES)
    places = {name: found[name].to_numpy() for name in found.column_names}
    columns = {"edition": edition, **places, **kinematic_distances(**places, curve=curve)}
    folder.store(f"distances/{edition}-{curve}.parquet", "stored_distances", columns, earlier)


def rules_in_use(engine: Engine) -> set[str]:
    """Return each `distance_rule` that a candidate or a shell has."""
    query = "SELECT distance_rule FROM candidates UNION SELECT distance_rule FROM _judged_shells"
    return {row["distance_rule"] for row in engine.rows(query)}


def keep_to_rule(engine: Engine) -> None:
    """Renew the distances if shells have come in with those of another curve. Those of 0.1.0 alone are left."""
    curve = curve_in_force(engine.folder)
    if rules_in_use(engine) - {curve, STORED_RULE}:
        use_curve(engine, curve)


def give_distance(engine: Engine, run_ids: Iterable[str], kpc: float | None, error_kpc: float | None) -> None:
    """Give one distance to all the shells of these runs. None gives them back their kinematic ones."""
    kpc, error_kpc = optional_distance(kpc, error_kpc) or (None, None)
    given = {"distance_kpc": kpc, "distance_error_kpc": error_kpc}
    _give(engine, [run | given for run in engine.rows(GIVEN_TO_RUNS, [[*run_ids]])])


def give_disc(
    engine: Engine, run_ids: Iterable[str], inclination_deg: float | None, thickness_pc: float | None
) -> None:
    """Give the galaxy of these runs the inclination or the thickness of its gas layer. None leaves one as it is."""
    given = {}
    if inclination_deg is not None:
        require_within("The inclination in degrees", inclination_deg, 0, 85)
        given["inclination_deg"] = inclination_deg
    if thickness_pc is not None:
        require_within("The layer's thickness in pc", thickness_pc, 10, 10_000)
        given["layer_thickness_pc"] = thickness_pc
    runs = engine.rows(GIVEN_TO_RUNS, [[*run_ids]])
    if any((run["distance_kpc"] or 0) < OTHER_GALAXY_KPC for run in runs):
        raise UserError(
            f"A gas layer is for another galaxy. Give the run a distance of {OTHER_GALAXY_KPC} kpc or more."
        )
    _give(engine, [run | given for run in runs])


def give_spin_temperature(engine: Engine, spin_k: float | None) -> None:
    """Give all the catalog's gas one spin temperature, or take it back with None."""
    if spin_k is not None:
        require_within("The spin temperature in K", spin_k, 20, 10_000)
    _give(engine, [{"run_id": None, "spin_temperature_k": spin_k}])


def adopt_run_distances(engine: Engine, other: Folder) -> tuple[list[str], list[str]]:
    """Take from another copy of the catalog the distances of those runs that have none here.

    Return the ids of those runs, and the flags of `hishells distances` that give whatever else differs on the copy.
    """
    ours, theirs = _in_force(engine), _in_force(Engine(other))
    new = {run_id: row for run_id, row in theirs.items() if run_id and run_id not in ours}
    if new:
        _give(engine, list(new.values()))
    here = {flag for row in [ours.get("", {}), *ours.values(), *new.values()] for flag in _as_flags(row)}
    return list(new), [flag for row in theirs.values() for flag in _as_flags(row) if flag not in here]


def _as_flags(row: Row) -> list[str]:
    """Return the flags that give each value in a row of `stored_run_distances`."""
    given = {name: f"{value:.15g}" for name, value in row.items() if isinstance(value, float)}
    if not row.get("run_id"):
        return [f"--spin-temperature {given.get('spin_temperature_k', 'unknown')}"]
    distance = ",".join(given[name] for name in ("distance_kpc", "distance_error_kpc") if name in given)
    flags = {"distance": distance or "kinematic", "inclination": given.get("inclination_deg")}
    flags["thickness"] = given.get("layer_thickness_pc")
    return [f"--run {row['run_id']} --{flag} {value}" for flag, value in flags.items() if value]


def _in_force(engine: Engine) -> dict[str, Row]:
    """Return the latest row of `stored_run_distances` for each run, by its id; or "" for the catalog."""
    return {row["run_id"] or "": row for row in engine.rows("FROM stored_run_distances ORDER BY sequence")}


def _give(engine: Engine, rows: list[Row]) -> None:
    """Store rows of `stored_run_distances` in one file with the earlier ones, so that a query reads only one.

    A row that comes from another copy keeps its `sequence`, and so overrides nothing that was given here since.
    """
    prepare(engine.folder)
    earlier = engine.folder.parquet_files("run_distances")
    sequence = max([_next_number(earlier), *(row.get("sequence", 0) for row in rows)])
    latest = _in_force(engine) | {row["run_id"] or "": {"sequence": sequence} | row for row in rows}
    file = f"run_distances/{sequence}-{token()}.parquet"
    engine.folder.store(file, "stored_run_distances", list(latest.values()), earlier)


def _next_number(files: Iterable[str]) -> int:
    """Return the time in ns, or more if another host's clock has numbered one of these files higher."""
    numbers = (file.partition("/")[2].partition("-")[0] for file in files)
    return max([time.time_ns(), *(int(number) + 1 for number in numbers if number.isdecimal())])
