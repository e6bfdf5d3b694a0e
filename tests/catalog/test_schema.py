import re

import astropy.units as u
import duckdb
import numpy as np
import pyarrow as pa
import pytest

from hishells_tui.catalog import schema
from hishells_tui.catalog.query import runs
from tests.catalog import columns_page
from tests.catalog.builders import add_objects, random_candidates, synthetic_catalog, write_run

UNITS = {"deg": u.deg, "arcmin": u.arcmin, "kms": u.km / u.s, "kpc": u.kpc, "pc": u.pc, "msun": u.Msun, "k": u.K}
UNITS |= {"myr": u.Myr, "erg": u.erg, "cm3": u.cm**-3, "deg2": u.deg**-2, "arcmin2": u.K * u.km / u.s * u.arcmin**2}


def test_the_page_of_columns_is_current(catalog):
    assert set(columns_page.VIEWS) == {view.name for view in schema.public("VIEW")}
    assert columns_page.PAGE.read_text(encoding="utf-8") == columns_page.page(catalog), columns_page.__doc__


def test_every_column_is_described_and_has_the_unit_that_its_name_ends_in(catalog):
    for view in schema.public("VIEW"):
        for column in catalog.columns(view.name):
            assert column.description, (view.name, column.name)
            assert u.Unit(column.unit) == UNITS.get(column.name.rpartition("_")[2], column.unit), column


def test_candidates_and_runs_share_only_the_run_id(catalog):
    assert set(catalog.rows("FROM candidates").columns) & set(catalog.rows("FROM runs").columns) == {"run_id"}


@pytest.mark.usefixtures("duckdb_file")
def test_every_recipe_gives_rows_here_and_in_plain_duckdb(tmp_path):
    catalog = synthetic_catalog(tmp_path, 300, runs=2, cutouts=0)
    shells = random_candidates(150)
    with runs.job(catalog.engine, "run", "daigle2003") as job:
        run_id = write_run(
            job, "daigle2003", shells | {"l_deg": shells["l_deg"] + np.arange(150) % 2}, method="daigle2003"
        )
        job.write("blobs", {"run_id": run_id, "blob_id": 1, "rejected_by": "size", "l_deg": 138, "b_deg": -1})
        job.publish_run(run_id)
    with runs.job(catalog.engine, "assess", "daigle2003") as job:
        job.write("injections", {"run_id": run_id, "radius_arcmin": [5, 20], "score": [np.nan, 0.9]})
        job.write(
            "reliability",
            {"run_id": run_id, "min_score": [0.5, 0.9], "candidates": [70, 15], "expected_false": [30, 1]},
        )
        job.publish_assessment(run_id)
    original = pa.array([[("SpType", "WN6")]] * 150, pa.map_(pa.string(), pa.string()))
    add_objects(
        catalog, "wr", l_deg=shells["l_deg"], b_deg=shells["b_deg"], distance_kpc=[2.0] * 150, original=original
    )
    first, second = catalog.page("radius=10: v=-60:-30", limit=2)
    catalog.reviewer("reviewer-a").record(first, "shell", correction={"radius_arcmin": 11})
    catalog.reviewer("reviewer-a").record(second, "likely")
    catalog.reviewer("reviewer-b").record(second, "false")
    recipes = re.findall(
        r"```sql\n(.*?)```", columns_page.PAGE.with_name("catalog.md").read_text(encoding="utf-8"), re.DOTALL
    )
    assert len(recipes) >= 12
    with duckdb.connect(str(tmp_path / "catalog.duckdb"), read_only=True) as plain:
        for recipe in recipes:
            assert len(catalog.rows(recipe)) == len(plain.execute(recipe).fetchall()) > 0, recipe
