"""Where the files that ship with the package are."""

from importlib.resources import files
from pathlib import Path
from typing import Literal


def shipped(folder: Literal["schema", "data"]) -> Path:
    """A wheel carries these folders inside the package; a checkout keeps them beside it."""
    package = Path(str(files("hishells_tui")))
    return package / folder if (package / folder).is_dir() else package.parent / folder
