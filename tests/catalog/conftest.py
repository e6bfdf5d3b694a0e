import pytest

from hishells_tui.catalog import Catalog, plain


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    """With no catalog.duckdb, which hishells never reads: writing it would take most of a test's time."""
    monkeypatch.setattr(plain, "refresh", lambda folder: None)
    return Catalog(tmp_path / "catalog")
