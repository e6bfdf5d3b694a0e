"""The Python API: the only way in, for users and for both front ends. The heavy libraries load only on use."""

import os

from hishells_tui import CATALOG_VARIABLE, DEFAULT_CATALOG
from hishells_tui.api.assessing import Assessing
from hishells_tui.api.cubes import find_shells, fit_shell, open_cube, simulate
from hishells_tui.api.publishing import Publishing
from hishells_tui.inputs import PathLike

__all__ = ["Catalog", "find_shells", "fit_shell", "open_catalog", "open_cube", "simulate"]


class Catalog(Assessing, Publishing):
    """A folder of runs, verdicts and reference lists, which answers SQL.

    Nothing is created until the first write, and it reads as empty until then. Threads may share one.

    Parameters
    ----------
    folder : str or path
        Where the catalog is.
    threads : int, optional
        How many threads a query may use. By default, up to four.
    """


def open_catalog(folder: PathLike | None = None) -> Catalog:
    """Open a catalog that exists. `Catalog(folder)` also starts a new one.

    Parameters
    ----------
    folder : path, optional
        By default $HISHELLS_CATALOG, or else ./hishells-catalog.

    Returns
    -------
    Catalog

    Raises
    ------
    UserError
        If there is no catalog there.
    """
    return Catalog(folder or os.environ.get(CATALOG_VARIABLE) or DEFAULT_CATALOG).require()
