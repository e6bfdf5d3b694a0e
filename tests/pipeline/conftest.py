import pytest
from click.testing import CliRunner

from hishells_tui.cli import hishells as command
from tests.detect import fields


@pytest.fixture
def hishells(tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HISHELLS_CATALOG", raising=False)

    def invoke(line, status=0):
        result = CliRunner().invoke(command, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def cube(tmp_path):
    return fields.write(tmp_path / "cube.fits", fields.field())


@pytest.fixture
def small_cube(tmp_path):
    """It has one shell, and is searched in a quarter of the time."""
    return fields.write(tmp_path / "cube.fits", fields.field(shells=[(20, 24, 24, 8, 6)], shape=(40, 48, 48)))
