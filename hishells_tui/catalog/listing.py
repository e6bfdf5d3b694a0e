"""Listing a catalog's runs and their stages, even when some of its files are damaged."""

from dataclasses import replace

from hishells_tui.catalog.catalog import Catalog
from hishells_tui.catalog.engine import Damaged, Engine
from hishells_tui.catalog.rows import Rows

RUNS = """
    SELECT * EXCLUDE (is_superseded, grid_header), if(is_superseded, 'superseded', 'current') AS state
    FROM all_runs LEFT JOIN (
        SELECT run_id, count(candidate_id) AS candidates FROM runs LEFT JOIN candidates USING (run_id) GROUP BY run_id
    ) USING (run_id)
    ORDER BY finished_at, run_id
"""


def list_runs(catalog: Catalog) -> Rows:
    """Every run with its number of candidates and its state: current, superseded or damaged."""
    try:
        return catalog.rows(RUNS)
    except Damaged:
        from hishells_tui.catalog.damage import damaged, parquet_files

        files = [file for file in parquet_files(catalog.folder) if file.startswith("runs/")]
        broken = frozenset(file.split("/")[1] for file in damaged(catalog.folder, files))
        rows = Engine(replace(catalog.folder, without=broken)).rows(RUNS)
        rows += [dict.fromkeys(rows.columns) | {"run_id": run_id, "state": "damaged"} for run_id in sorted(broken)]
        return rows


def stages(catalog: Catalog, run_id: str) -> Rows:
    """Of any sound run, whatever state the others are in."""
    others = frozenset(catalog.folder.contents().runs) - {run_id}
    query = "SELECT stage, pixel_fraction, blobs FROM stored_stages ORDER BY step"
    return Engine(replace(catalog.folder, without=others)).rows(query)
