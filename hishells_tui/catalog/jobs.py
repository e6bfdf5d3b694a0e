"""Work in progress: a folder under jobs/ that holds its status and its files, until one rename publishes them."""

import errno
import json
import os
import shutil
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hishells_tui.catalog.folder import ASSESSMENT_TABLES, RUN_TABLES, Folder, entries, token
from hishells_tui.errors import UserError

if TYPE_CHECKING:
    from hishells_tui.catalog.parquet import TableFile

HEARTBEAT_S = 0.5
SILENCE_S = 900  # before a job on another host counts as dead: far more than clocks differ or file servers lag
DIED = "Its process ended without finishing. Start it again."


class Cancelled(UserError):
    """Raised inside a job that somebody has cancelled."""


@dataclass(frozen=True)
class JobStatus:
    job_id: str
    kind: str
    label: str
    host: str
    pid: int
    started_at: float  # seconds since 1970
    stage: str = "starting"
    fraction: float = 0.0
    error: str | None = None  # None while it runs


class Job:
    """Its methods may be called from several threads."""

    def __init__(self, folder: Folder, kind: str, label: str) -> None:
        self._folder = folder
        self.status = JobStatus(token(), kind, label, os.uname().nodename, os.getpid(), time.time())
        self._path = folder.make(f"jobs/{self.status.job_id}")
        self._output = folder.make(f"jobs/{self.status.job_id}/output")
        self.scratch = folder.make(f"jobs/{self.status.job_id}/scratch")
        self._files: dict[str, TableFile] = {}
        self._lock = threading.Lock()

    def progress(self, stage: str, fraction: float) -> None:
        """Say how far the work is. This is also where a cancelled job stops."""
        self.status = replace(self.status, stage=stage, fraction=float(fraction))
        if (self._path / "cancel").exists():
            raise Cancelled(f"{self.status.label}: cancelled.")

    def write(self, table: str, columns: Mapping[str, Any]) -> None:
        """Add rows to a table. `run_id` must be among the columns; a single value stands for a whole column."""
        if "run_id" not in columns:
            raise ValueError(f"rows of {table} need a run_id")
        if table in ASSESSMENT_TABLES:
            columns = {**columns, "assessed_at": datetime.fromtimestamp(self.status.started_at, UTC)}
        with self._lock:
            self._file(table).write(columns)

    def publish_run(self, run_id: str) -> None:
        """Make the run visible, whole. If another writer was first, theirs stays."""
        if "runs" not in self._files:
            raise ValueError("a run needs its row in runs")
        for table in RUN_TABLES:
            self._file(table)
        self._finish()
        target = self._folder.path / "runs" / run_id
        if is_outdated(self._folder, run_id):  # its cube was changed, searched, and changed back
            self._folder.discard(target)
            self._folder.discard(self._folder.path / "index")
        try:
            self._output.rename(target)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise

    def publish_assessment(self, run_id: str) -> None:
        """Make the tables written visible, each in place of the run's earlier one."""
        self._finish()
        try:
            assessments = self._folder.path / "runs" / run_id / "assessments"
            with suppress(FileExistsError):
                assessments.mkdir()
                self._folder.share(assessments)
            self._output.rename(assessments / self.status.job_id)
        except FileNotFoundError:
            raise UserError(f"Run {run_id} was removed while it was being assessed.") from None

    def _file(self, table: str) -> "TableFile":
        from hishells_tui.catalog.parquet import TableFile

        if table not in self._files:
            stored = table if table == "cutouts" else f"stored_{table}"
            self._files[table] = TableFile(self._output / f"{table}.parquet", stored)
        return self._files[table]

    def _finish(self) -> None:
        self.progress("publishing", 1)
        while self._files:
            table, file = self._files.popitem()
            file.close()
            self._folder.seal(self._output / f"{table}.parquet")

    def _save_status(self) -> None:
        draft = self._path / "status.draft"
        draft.write_text(json.dumps(asdict(self.status)))
        self._folder.share(draft)
        draft.replace(self._path / "status.json")

    def _beat(self, ended: threading.Event) -> None:
        while not ended.wait(HEARTBEAT_S):
            with suppress(OSError):  # a full disk is for the work itself to report
                self._save_status()

    @contextmanager
    def running(self) -> Iterator["Job"]:
        """Beat until the block ends. Then leave nothing, or only the reason for a failure."""
        ended = threading.Event()
        heart = threading.Thread(target=self._beat, args=(ended,), daemon=True)
        heart.start()
        failure = None
        try:
            self._save_status()
            yield self
        except Cancelled:
            raise
        except Exception as error:
            failure = str(error) if isinstance(error, UserError | OSError) else f"{type(error).__name__}: {error}"
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                failure = f"{self._folder.path}: {os.strerror(error.errno)}. Make room there, and start again."
                raise UserError(failure) from error
            raise
        finally:
            ended.set()
            heart.join()
            for file in self._files.values():
                with suppress(OSError):
                    file.close()
            with suppress(OSError):
                if failure is None:
                    self._folder.discard(self._path)
                else:
                    _free_space(self._path)
                    self.status = replace(self.status, error=failure)
                    self._save_status()


def is_outdated(folder: Folder, run_id: str) -> bool:
    """Whether this run is published but superseded."""
    from hishells_tui.catalog.engine import Engine

    if not (folder.path / "runs" / run_id).exists():
        return False
    return bool(Engine(folder).rows("SELECT 1 FROM all_runs WHERE run_id = ? AND is_superseded", [run_id]))


def statuses(folder: Folder) -> list[JobStatus]:
    """Live and failed jobs, oldest first. One whose process has died has failed."""
    found = []
    for job_id in entries(folder.path / "jobs"):
        path = folder.path / "jobs" / job_id / "status.json"
        with suppress(OSError, ValueError, TypeError):  # just begun, just ended, or damaged
            status = JobStatus(**json.loads(path.read_bytes()))
            alive = _process_exists(status.pid) if status.host == os.uname().nodename else not _is_old(path)
            found.append(status if alive or status.error else replace(status, error=DIED))
    return sorted(found, key=lambda status: status.started_at)


def cancel(folder: Folder, job_id: str) -> None:
    """Ask a live job to stop, on whichever host it runs, or dismiss a failed one."""
    for status in statuses(folder):
        if status.job_id == job_id and status.error:
            folder.discard(folder.path / "jobs" / job_id)
        elif status.job_id == job_id:
            with suppress(FileNotFoundError):
                (folder.path / "jobs" / job_id / "cancel").touch()


def make_way(folder: Folder, kind: str, label: str) -> None:
    """Before a job: forget its earlier failures, and free the space that dead jobs hold."""
    for status in statuses(folder):
        if status.error and (status.kind, status.label) == (kind, label):
            folder.discard(folder.path / "jobs" / status.job_id)
        elif status.error:
            _free_space(folder.path / "jobs" / status.job_id)


def clear_stale(folder: Folder) -> list[JobStatus]:
    """Remove failed and dead jobs, and whatever else a killed process left. Returns those jobs."""
    known = {status.job_id: status for status in statuses(folder)}
    for path in (folder.path / "jobs").glob("*"):
        with suppress(FileNotFoundError):
            if known[path.name].error if path.name in known else _is_old(path):
                folder.discard(path) if path.is_dir() else path.unlink()
    return [status for status in known.values() if status.error]


def _free_space(job: Path) -> None:
    """By a rename first, so that a job wrongly taken for dead can never publish half of its files."""
    with suppress(OSError):
        (job / "output").rename(job / "scratch" / "output")
    shutil.rmtree(job / "scratch", ignore_errors=True)


def _is_old(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > SILENCE_S


def _process_exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)  # then it is somebody else's
    return True
