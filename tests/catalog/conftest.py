import pytest

from hishells_tui import Catalog


@pytest.fixture
def catalog(tmp_path):
    return Catalog(tmp_path / "catalog")
