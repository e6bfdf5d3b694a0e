"""Work in progress: a folder under jobs/ that holds its status and its files, until one rename publishes them."""

import errno
import fcntl
import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from hishells_tui.catalog.folder import ASSESSMENT_TABLES, RUN_TABLES, Folder, token
from hishells_tui.catalog.status import JobStatus, free_space
from hishells_tui.errors import UserError

if TYPE_CHECKING:
    from hishells_tui.catalog.parquet import TableFile

HEARTBEAT_S = 0.5


class Cancelled(UserError):
    """Raised inside a job that somebody has cancelled."""


class Job:
    """Its methods may be called from several threads."""

    def __init__(self, folder: Folder, kind: str, label: str, has_run: Callable[[str], bool]) -> None:
        self._folder, self._has_run = folder, has_run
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
        if target.exists() and not self._has_run(run_id):  # its cube was changed, searched, and changed back
            self._folder.remove_run(run_id)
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
        failure = None
        lock = (self._path / "lock").open("wb")
        try:
            self._folder.share(self._path / "lock")
            with suppress(OSError):  # not every file system has locks; the heartbeat serves there
                fcntl.flock(lock, fcntl.LOCK_EX)
            self._save_status()
            heart.start()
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
            if heart.is_alive():
                heart.join()
            for file in self._files.values():
                with suppress(OSError):
                    file.close()
            with lock, suppress(OSError):
                if failure is None:
                    self._folder.discard(self._path)
                else:
                    free_space(self._path)
                    self.status = replace(self.status, error=failure)
                    self._save_status()
