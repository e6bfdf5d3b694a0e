"""The only writer: stores runs, answers SQL and keeps verdicts."""

from hishells_tui.catalog.catalog import Catalog
from hishells_tui.catalog.filter import ShellFilter

__all__ = ["Catalog", "ShellFilter"]
