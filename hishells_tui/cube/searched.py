"""The cube that a run searched, from the run's row."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hishells_tui.cube.options import ReadOptions
from hishells_tui.cube.reader import Cube, open_cube
from hishells_tui.errors import UserError


def reading_of(run: Mapping[str, Any]) -> ReadOptions:
    return ReadOptions.from_dict(json.loads(run["reading"] or "{}"))


def cube_of(run: Mapping[str, Any], whole: bool = False) -> Cube:
    """Refused unless it is still what it was. `whole` lifts the run's limits in l, b and v."""
    path, reading = Path(run["cube_path"]), reading_of(run)
    if not path.is_file():
        raise UserError(f"{path}: the cube of run {run['run_id']} is no longer there.")
    if (path.stat().st_size, path.stat().st_mtime_ns) != (run["cube_bytes"], run["cube_mtime_ns"]):
        raise UserError(f"{path} has changed since run {run['run_id']}. Run it again.")
    return open_cube(path, replace(reading, l_deg=None, b_deg=None, v_kms=None) if whole else reading)
