import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from hishells_tui.catalog.storage import upkeep

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the command line does: the tests themselves run side by side
gc.set_threshold(50_000)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

WRITE_DUCKDB_FILE = upkeep.refresh


@pytest.fixture(scope="session", autouse=True)
def _quick_writes():
    """Catalogs get no catalog.duckdb, which hishells never reads: writing it would take most of a test's time.

    Nor do they wait for the disk after each file, which matters only if the power fails.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(upkeep, "refresh", lambda folder: None)
        patch.setattr(os, "fsync", lambda file: None)
        yield


@pytest.fixture
def duckdb_file(monkeypatch):
    """In this test, catalogs keep their catalog.duckdb as they do for users."""
    monkeypatch.setattr(upkeep, "refresh", WRITE_DUCKDB_FILE)


@pytest.fixture(scope="session")
def observed():
    """The folder of observed cubes, headers and lists. They are their owners', so they do not ship."""
    folder = Path(os.environ.get("HISHELLS_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no observed data: set HISHELLS_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def probed(tmp_path_factory):
    """Copy it before any change."""
    from tests.pipeline.probed import probed_catalog

    return probed_catalog(tmp_path_factory.mktemp("probed"))
