import pytest
from click.testing import CliRunner

from hishells_tui.catalog import Catalog
from hishells_tui.cli import hishells


@pytest.fixture
def catalog(tmp_path):
    return Catalog(tmp_path / "catalog")


@pytest.fixture
def export(catalog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(
        hishells, ["export", *words, "--catalog", catalog.path], catch_exceptions=False
    )
