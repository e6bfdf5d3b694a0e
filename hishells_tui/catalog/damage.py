"""Finding damaged files, and saying what to do about each."""

import json
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from hishells_tui.catalog.folder import GLOBS, Folder, entries
from hishells_tui.catalog.store import list_of


def parquet_files(folder: Folder) -> list[str]:
    contents = folder.contents()
    files = [file for table in GLOBS for file in contents.files(table) if file.endswith(".parquet")]
    return files + [f"cutouts/{name}" for name in entries(folder.path / "cutouts")]


def damaged(folder: Folder, files: Iterable[str]) -> dict[str, str]:
    """Those of these Parquet files that cannot be read whole, each with a message that gives the remedy."""
    found = {}
    for file in files:
        path = folder.path / file
        try:
            with path.open("rb") as stream:
                for _ in pq.ParquetFile(stream, page_checksum_verification=True).iter_batches(4096, use_threads=False):
                    pass
        except PermissionError:
            found[file] = f"{path} is not readable by you. Ask its owner to share it."
        except FileNotFoundError:
            if file.startswith("runs/") and path.parent.exists():  # else it was only removed meanwhile
                found[file] = f"{path} is missing. {_remedy(file)}"
        except (OSError, ValueError, pa.ArrowException):
            found[file] = f"{path} is damaged. {_remedy(file)}"
    return found


def torn_lines(path: Path) -> list[int]:
    """The numbers of the lines of a review file that are not whole."""
    torn = []
    for number, line in enumerate(path.read_bytes().split(b"\n"), 1):
        try:
            json.loads(line.strip() or b"{}")
        except ValueError:
            torn.append(number)
    return torn


def _remedy(file: str) -> str:
    match file.split("/"):
        case ["runs", run_id, "assessments", *_]:
            return f"Delete it, and repeat `hishells assess {run_id}`."
        case ["runs", run_id, _]:
            return f"Restore it, or `hishells runs --remove {run_id}` and search the cube again; verdicts are kept."
        case ["lists", name]:
            return f"Add the list {list_of(name)} again with --replace, or remove it."
        case _:
            return "Restore it, or delete it."
