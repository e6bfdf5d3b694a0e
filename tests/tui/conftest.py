import shutil

import pytest

from hishells_tui import Catalog
from tests.catalog.builders import add_run

FOUR = {
    "l_deg": [138.0, 138.1, 136.0, 139.5],
    "b_deg": [-1.0, -1.0, 1.0, 2.0],
    "v_lsr_kms": [-94.0, -70.0, -40.0, -20.0],
    "radius_arcmin": [12.0, 20.0, 30.0, 6.0],
    "score": [0.95, 0.8, 0.52, 0.1],
}


@pytest.fixture(autouse=True)
def reviewer(monkeypatch):
    monkeypatch.setenv("HISHELLS_REVIEWER", "reviewer-a")


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    catalog = Catalog(tmp_path_factory.mktemp("four") / "catalog")
    add_run(catalog, "field", FOUR, cutouts=4)
    catalog.count()
    return catalog


@pytest.fixture
def catalog(original, tmp_path):
    """Four shells, in a copy that has no cube beside it."""
    return Catalog(shutil.copytree(original.path, tmp_path / "catalog"))


@pytest.fixture
def names():
    return ["GSH138.00-01.00-094", "GSH138.10-01.00-070", "GSH136.00+01.00-040", "GSH139.50+02.00-020"]
