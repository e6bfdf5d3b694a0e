"""The picture of a shell that a reviewer adds, for the app and for `hishells review`."""

from collections.abc import Mapping
from contextlib import suppress

from hishells_tui.catalog import Catalog
from hishells_tui.cube.cutout import Cutout, cut_out
from hishells_tui.cube.grid import Grid
from hishells_tui.errors import UserError
from hishells_tui.survey.recipe import cube_of


def picture_of(catalog: Catalog, shell: Mapping[str, float]) -> Cutout | None:
    """From the latest searched cube that holds the shell and is still there, if any does."""
    centre = shell["l_deg"], shell["b_deg"], shell["v_lsr_kms"]
    for run in catalog.rows("FROM runs WHERE grid_header IS NOT NULL ORDER BY finished_at DESC"):
        if Grid.from_header(run["grid_header"]).holds(*centre):
            with suppress(UserError):
                cube = cube_of(run)
                return cut_out(cube, cube.grid, *centre, shell["radius_arcmin"], shell["v_exp_kms"])
    return None
