"""Measures again what an earlier release measured, at the geometry that it has. No run and no review is changed.

The new values lie under measurements/, and the schema shows them in the place of the stored ones.
"""

from hishells_tui.catalog import schema
from hishells_tui.catalog.query import runs
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.reviewer import GEOMETRY, IDENTITY
from hishells_tui.catalog.rows import Row
from hishells_tui.catalog.storage.folder import token
from hishells_tui.errors import UserError
from hishells_tui.measure.cutout import Cutout
from hishells_tui.measure.masses import VERSION
from hishells_tui.pipeline.fit import WHOLE, Source, fit_in, source_for

BATCH_SHELLS = 500  # are stored together, so that little is lost if the work is cut short
FROM_CUTOUT = 0  # the `measurement_version` of values from a stored cut-out, which a cube's will replace
MOST_REASONS = 10
NO_CUBE = "Cubes are missing or have changed. `hishells runs --locate FOLDER` finds cubes that have moved."

# The judged shells come first. One that is as its run found it shares that candidate's measurement.
OUTDATED = f"""
    FROM (
        SELECT *, true AS is_of_run FROM candidates
        UNION ALL BY NAME SELECT *, false AS is_of_run FROM _judged_shells
    )
    WHERE coalesce(measurement_version, 0) < {VERSION}
    QUALIFY row_number() OVER (PARTITION BY candidate_id, {", ".join(GEOMETRY)} ORDER BY is_of_run DESC) = 1
    ORDER BY is_of_run, run_id, candidate_id
"""


def renew_measurements(engine: Engine) -> list[str]:
    """Measure each candidate and judged shell that is out of date, and say what was done. A repeat does the rest."""
    pinned, versions, reasons, source = engine.pinned(), [], [], None
    outdated = pinned.arrow(OUTDATED).select([*schema.sql_types("stored_candidates"), "is_of_run"])
    with runs.job(engine, "renew", "measurements") as job:
        for start in range(0, len(outdated), BATCH_SHELLS):
            renewed = []
            for done, shell in enumerate(outdated.slice(start, BATCH_SHELLS).to_pylist(), start):
                job.progress("measuring", done / len(outdated))
                try:
                    if not (shell["is_of_run"] and source and source.run and source.run["run_id"] == shell["run_id"]):
                        source = source_for(pinned, shell)  # which then serves the other candidates of that run
                    renewed.append({"is_of_run": shell["is_of_run"], "shell": _measured_again(source, shell)})
                except UserError as error:
                    reasons.append(str(error))
            if renewed:
                engine.folder.store(f"measurements/{token()}.parquet", "stored_measurements", renewed)
            versions += [row["shell"]["measurement_version"] for row in renewed]
    notes = [
        f"Candidates and judged shells measured again: {len(versions):,} of {len(outdated):,} that were out of date."
    ]
    if coarse := versions.count(FROM_CUTOUT):
        notes.append(
            f"Of these, {coarse:,} had no cube, and were measured in their stored cut-outs, which are coarser."
        )
    return notes + [f"Left as before: {reason}" for reason in dict.fromkeys(reasons)][:MOST_REASONS]


def _measured_again(source: Source, shell: Row) -> Row:
    """A stored cut-out is coarser than the cube, so it serves only a shell that has no usable masses."""
    in_cutout = isinstance(source.gas, Cutout)
    if in_cutout and (shell["spin_temperature_k"] or shell["measurement_version"] == FROM_CUTOUT):
        raise UserError(NO_CUBE)
    # A p-value at a place that a search or a fit has chosen would be far too small.
    kept = {name: shell[name] for name in (*IDENTITY, *GEOMETRY, "p_value")}
    return fit_in(source, shell, WHOLE).shell | kept | {"measurement_version": FROM_CUTOUT if in_cutout else VERSION}
