"""Find expanding shells of neutral hydrogen in 21 cm data cubes."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hishells_tui.catalog import Catalog

__version__ = "0.1.0"

CATALOG_VARIABLE = "HISHELLS_CATALOG"
DEFAULT_CATALOG = "hishells-catalog"


def open_catalog(folder: str | os.PathLike[str] | None = None) -> "Catalog":
    """Open a catalog that exists: the one given, else $HISHELLS_CATALOG, else ./hishells-catalog."""
    from hishells_tui.catalog import Catalog

    return Catalog(folder or os.environ.get(CATALOG_VARIABLE) or DEFAULT_CATALOG).require()
