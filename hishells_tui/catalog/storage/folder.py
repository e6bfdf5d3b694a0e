"""Where things are in a catalog's folder. What readers can see never changes: it comes and goes by a rename."""

import errno
import json
import os
import re
import shutil
import stat
import tempfile
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from hishells_tui import __version__
from hishells_tui.errors import UserError
from hishells_tui.inputs import BUILT_IN_LIST

FORMAT = 3  # earlier ones are read as they are, with NULL in the columns that they lack, and take this at a write
SEED = "_empty"  # a run, a list and a review file with no rows, because DuckDB refuses a glob that matches nothing
RUN_TABLES = ("runs", "stages", "pixel_scores", "blobs", "candidates", "cutouts")
ASSESSMENT_TABLES = ("injections", "reliability")

DUCKDB_FILE = "catalog.duckdb"
LONGEST_NAME = 200  # bytes, of a list's or an image's name as it is spelt in a file's name

# The files that hold each table of the schema.
GLOBS = {
    **{f"stored_{table}": f"runs/*/{table}.parquet" for table in RUN_TABLES if table != "cutouts"},
    **{f"stored_{table}": f"runs/*/assessments/*/{table}.parquet" for table in ASSESSMENT_TABLES},
    "cutouts": "runs/*/cutouts.parquet",
    "stored_cube_moves": "moves/*.parquet",
    "stored_objects": "lists/*.parquet",
    "stored_distances": "distances/*.parquet",
    "stored_measurements": "measurements/*.parquet",
    "stored_run_distances": "run_distances/*.parquet",
    "stored_images": "image_files/*.parquet",
    "stored_counterparts": "counterparts/*.parquet",
    "stored_probes": "probes/*/probes.parquet",
    "stored_reviews": "reviews/*.jsonl",
}
OWN_NAMES = sorted({"jobs", "index", "cutouts", DUCKDB_FILE, *(glob.partition("/")[0] for glob in GLOBS.values())})
REMEDIES = {  # for a damaged file, by its folder
    "assessments": "Delete it, and repeat `hishells assess {run_id}`.",
    "runs": "Restore it, or `hishells runs --remove {run_id}` and search the cube again; verdicts are kept.",
    "probes": "Restore it, or delete its folder and repeat `hishells probe`; verdicts are kept.",
    "lists": "Add the list {name} again with --replace, or remove it.",
    "image_files": "Add the image {name} again with --replace, or remove it.",
    "counterparts": "Delete it: its shells are then measured again.",
    "measurements": "Delete it, and repeat `hishells renew`.",
    "distances": "Delete it, and give the curve in its name to `hishells distances --curve`.",
    "run_distances": "Restore it, or delete it and give the runs their distances again with `hishells distances`.",
}


def token() -> str:
    return os.urandom(6).hex()


def entries(folder: Path | str) -> list[str]:
    """The names in a folder, less hidden ones. A folder that is not there has none."""
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))  # noqa: PTH208 (quicker)
    except (FileNotFoundError, NotADirectoryError):
        return []


def parse_entries(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """Yield the entries in lines of a review file, passing over those that are not whole."""
    for line in lines:
        with suppress(ValueError):
            entry = json.loads(line.replace(BOM_UTF8, b"").decode())  # some editors put that mark first
            if isinstance(entry, dict) and isinstance(entry.get("review_id"), str):
                yield entry


def spelt_for_file(name: str, what: str) -> str:
    """The name of a list or an image, as it stands in the name of its file."""
    spelt = quote(str(name), safe="", errors="replace")
    if unquote(spelt) != name or not name.strip() or "," in name or len(spelt) > LONGEST_NAME:
        raise UserError(f"{name!r} cannot name {what}. Choose a short name with no comma.")
    return spelt


def name_in(file: str) -> str:
    """The name of the list, or the image, that a file under lists/ or image_files/ holds."""
    return unquote(file.removesuffix(".parquet").partition("-")[2])


@cache
def _linked(path: Path) -> tempfile.TemporaryDirectory[str]:
    """Return a folder with a link, `catalog`, to this path. It lasts as long as the process."""
    links = tempfile.TemporaryDirectory()
    Path(links.name, "catalog").symlink_to(path)
    return links


@dataclass(frozen=True)
class Contents:
    """What a catalog held at one moment."""

    runs: tuple[str, ...]
    runs_changed_ns: int  # since a run may have gone and come back
    files: dict[str, list[str]]  # of each table in Parquet, as paths from the catalog's folder
    reviews: tuple[tuple[str, int], ...]  # with each file's size, since these grow


@dataclass(frozen=True)
class Folder:
    """The folder of a catalog, which need not exist yet. Its methods take and give files as paths from it."""

    path: Path
    without: frozenset[str] = frozenset()  # runs to pass over

    def exists(self) -> bool:
        """Whether there is a catalog here. One that this version cannot read is refused."""
        return self.format() is not None

    def format(self) -> int | None:
        """Read the number of the catalog's format; None if there is no catalog here."""
        marker = self.path / "FORMAT"
        try:
            version = marker.read_bytes().strip()
        except FileNotFoundError:
            return None
        except NotADirectoryError:
            raise UserError(f"{self.path} is a file, but a catalog is a folder. Give the folder's path.") from None
        if not version.isdigit():
            raise UserError(f"{marker} is damaged. It should hold the number of the format, such as {FORMAT}.")
        if int(version) > FORMAT:
            raise UserError(
                f"{self.path} is a catalog of format {int(version)}, and hishells {__version__} reads up to format "
                f"{FORMAT}. Upgrade hishells."
            )
        return int(version)

    def for_duckdb(self, file: str) -> str:
        """Return the path by which DuckDB can open a file. It takes some characters for a pattern, and only UTF-8."""
        is_special = re.search(r"[*?[\\\udc80-\udcff]", str(self.path))
        return f"{_linked(self.path).name}/catalog/{file}" if is_special else f"{self.path}/{file}"

    def is_writable(self) -> bool:
        return os.access(self.path, os.W_OK, effective_ids=True)

    def contents(self) -> Contents:
        changed_ns = (self.path / "runs").stat().st_mtime_ns if (self.path / "runs").exists() else 0
        runs = [name for name in self._names("runs") if name.isalnum() and name not in self.without]
        assessments = [
            file
            for run_id in runs
            for assessment in self._names(f"runs/{run_id}/assessments")
            for file in self.parquet_files(f"runs/{run_id}/assessments/{assessment}")
        ]
        files = {}
        for table, glob in GLOBS.items():
            match glob.split("/"):
                case ["runs", _, "assessments", _, name]:
                    files[table] = [file for file in assessments if file.endswith(f"/{name}")]
                case [folder, _, name]:
                    parts = runs if folder == "runs" else self._names(folder)
                    files[table] = [f"{folder}/{part}/{name}" for part in parts]
                case [folder, "*.parquet"] if folder != "counterparts":  # they follow from the rest
                    files[table] = [*self.parquet_files(folder)]
        return Contents(tuple(runs), changed_ns, files, self.review_files())

    def parquet_files(self, folder: str) -> tuple[str, ...]:
        """List a folder's Parquet files in the order of their names."""
        return tuple(f"{folder}/{name}" for name in self._names(folder, ".parquet"))

    def all_files(self) -> list[str]:
        """List the Parquet files that there should be, but for the index."""
        of_tables = [file for files in self.contents().files.values() for file in files]
        of_probes = [f"probes/{name}/cutouts.parquet" for name in self._names("probes")]
        return [*of_tables, *of_probes, *self.parquet_files("cutouts"), *self.parquet_files("counterparts")]

    def damaged(self, files: Iterable[str]) -> dict[str, str]:
        """Return those of these Parquet files that cannot be read whole, each with a message that gives the remedy."""
        from hishells_tui.catalog.storage.parquet import verify

        found = {}
        for file in files:
            path, (kind, name, *_) = self.path / file, file.split("/")
            remedy = REMEDIES.get("assessments" if "/assessments/" in file else kind, "Restore it, or delete it.")
            remedy = remedy.format(run_id=name, name=name_in(name))
            try:
                verify(path)
            except PermissionError:
                found[file] = f"{path} is not readable by you. Ask its owner to share it."
            except FileNotFoundError:
                if kind in ("runs", "probes") and path.parent.exists():  # else it was only removed meanwhile
                    found[file] = f"{path} is missing. {remedy}"
            except Exception:  # Arrow fails on a damaged file in many ways
                found[file] = f"{path} is damaged. {remedy}"
        return found

    def review_files(self) -> tuple[tuple[str, int], ...]:
        """List the files of reviews, at any depth, each with its size."""
        files = (file for file in self.files_under("reviews") if file.endswith(".jsonl"))
        return tuple((file, os.stat(f"{self.path}/{file}").st_size) for file in files)  # noqa: PTH116 (quicker)

    def read_reviews(self, files: Iterable[tuple[str, int]]) -> bytes:
        """Join the lines that these files of reviews held when they had these sizes."""
        return b"\n".join((self.path / file).read_bytes()[:size] for file, size in files).replace(BOM_UTF8, b"")

    def files_under(self, folder: str) -> Iterator[str]:
        """Yield the files in a folder and in those within it."""
        for name in entries(f"{self.path}/{folder}"):
            if not name.endswith(".jsonl") and (self.path / folder / name).is_dir():
                yield from self.files_under(f"{folder}/{name}")
            elif not name.startswith(SEED):
                yield f"{folder}/{name}"

    def files_named(self, folder: str, name: str) -> list[str]:
        """List the editions of one list under lists/, or of one image under image_files/."""
        return [file for file in self.parquet_files(folder) if name_in(file) == name]

    def list_names(self) -> list[str]:
        return sorted({BUILT_IN_LIST, *filter(None, map(name_in, self.parquet_files("lists")))})

    def image_names(self) -> list[str]:
        """List the images in the order in which they were added."""
        return list(dict.fromkeys(filter(None, map(name_in, self.parquet_files("image_files")))))

    def require_lists(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.list_names():
                raise UserError(f"There is no list {name!r}. Choose from {', '.join(self.list_names())}.")

    def require_images(self, names: Iterable[str]) -> None:
        known = self.image_names()
        for name in names:
            if name not in known:
                remedy = f"Choose from {', '.join(known)}" if known else "`hishells images add` adds one"
                raise UserError(f"There is no image {name!r}. {remedy}.")

    def _names(self, folder: str, suffix: str = "") -> list[str]:
        names = entries(f"{self.path}/{folder}")  # every query lists each run's folders, and pathlib would triple that
        return [name for name in names if name.endswith(suffix) and not name.startswith(SEED) and name != folder]

    def claim(self) -> None:
        """Make this a catalog of today's format, unless it holds others' files under a catalog's own names."""
        self.path.mkdir(parents=True, exist_ok=True)
        if not self.is_writable():
            raise UserError(f"{self.path} is read-only for you. Ask its owner for the right to write, or use a copy.")
        if self.format() == FORMAT:
            return
        taken = [name for name in OWN_NAMES if (self.path / name).exists()]
        if taken and not self.exists() and not (self.path / "runs" / SEED).exists():
            raise UserError(f"{self.path} is not a catalog, but already holds {taken[0]!r}. Choose a new folder.")
        draft = self.path / f".FORMAT-{token()}"
        draft.write_text(f"{FORMAT}\n")
        self.publish(draft, "FORMAT")

    def share(self, path: Path) -> None:
        """Give others the rights that they have in the catalog's folder, whatever this user's umask and group."""
        root, own = self.path.stat(), path.stat()
        rights = root.st_mode & (0o2077 if stat.S_ISDIR(own.st_mode) else 0o066)
        with suppress(PermissionError):
            os.chown(path, -1, root.st_gid)
        with suppress(PermissionError):
            path.chmod(stat.S_IMODE(own.st_mode) | rights)

    def make(self, relative: str) -> Path:
        """Make a shared folder inside the catalog, with its parents."""
        path = self.path
        for name in Path(relative).parts:
            self._make_one(path := path / name)
        return path

    def _make_one(self, folder: Path) -> None:
        with suppress(FileExistsError):
            folder.mkdir()
            self.share(folder)

    def store(
        self, file: str, table: str, values: Mapping[str, Any] | Sequence[dict[str, Any]], earlier: Iterable[str] = ()
    ) -> None:
        """Write a whole Parquet file of a table, from its columns or rows. Then delete the files that it replaces."""
        from hishells_tui.catalog.storage.parquet import TableFile

        with self.writing(file) as draft, closing(TableFile(draft, table)) as written:
            written.write(values)
        self.delete(earlier)

    @contextmanager
    def writing(self, file: str) -> Iterator[Path]:
        """Yield the path of a draft, which becomes this file or folder if the block ends well."""
        draft = self.make("jobs") / f".draft-{token()}"
        try:
            yield draft
            self.publish(draft, file)
        finally:
            shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)

    def publish(self, draft: Path, target: str) -> None:
        """Put a finished file, or a folder of files, in its place by one rename. A folder that was there first stays.

        Only the folder that holds the target is made, so that an assessment cannot bring back a run that was removed.
        """
        for file in draft.iterdir() if draft.is_dir() else [draft]:
            self.seal(file)
        self._make_one((self.path / target).parent)
        try:
            draft.replace(self.path / target)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise

    def seal(self, path: Path) -> None:
        """Share a finished file, and see that it is on the disk."""
        self.share(path)
        with path.open("rb") as file:
            os.fsync(file.fileno())

    def remove_run(self, run_id: str) -> None:
        self.discard(self.path / "runs" / run_id)
        # The index is named for the runs' ids, and this one may come back with other times. Its folders are not.
        self.delete(self.parquet_files("index"))

    def delete(self, files: Iterable[str]) -> None:
        for file in files:
            (self.path / file).unlink(missing_ok=True)

    def discard(self, folder: Path) -> None:
        """Take a folder out of sight at once, then delete it."""
        hidden = self.make("jobs") / f".trash-{token()}"
        with suppress(FileNotFoundError):
            folder.rename(hidden)
        shutil.rmtree(hidden, ignore_errors=True)
