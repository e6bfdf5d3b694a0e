"""Jobs as others see them: live, failed or dead."""

import fcntl
import json
import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from hishells_tui.catalog.folder import Folder, entries

SILENCE_S = 900  # before a job on another host counts as dead: far more than clocks differ or file servers lag
DIED = "Its process ended without finishing. Start it again."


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


def statuses(folder: Folder) -> list[JobStatus]:
    """Live and failed jobs, oldest first. One whose process has died has failed."""
    found = []
    for job_id in entries(folder.path / "jobs"):
        job = folder.path / "jobs" / job_id
        with suppress(OSError, ValueError, TypeError):  # just begun, just ended, or damaged
            status = _read_status(job)
            if not status.error and not _is_alive(job, status):
                status = replace(status, error=_read_status(job).error or DIED)  # it may have ended meanwhile
            found.append(status)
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
            free_space(folder.path / "jobs" / status.job_id)


def clear_stale(folder: Folder) -> list[JobStatus]:
    """Remove failed and dead jobs, and whatever else a killed process left. Returns those jobs."""
    known = {status.job_id: status for status in statuses(folder)}
    for path in (folder.path / "jobs").glob("*"):
        with suppress(FileNotFoundError):
            if known[path.name].error if path.name in known else path.name.startswith(".trash") or _is_old(path):
                folder.discard(path) if path.is_dir() else path.unlink()
    return [status for status in known.values() if status.error]


def free_space(job: Path) -> None:
    """By a rename first, so that a job wrongly taken for dead can never publish half of its files."""
    with suppress(OSError):
        (job / "output").rename(job / "scratch" / "output")
    shutil.rmtree(job / "scratch", ignore_errors=True)


def is_locked(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _is_old(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > SILENCE_S


def _read_status(job: Path) -> JobStatus:
    return JobStatus(**json.loads((job / "status.json").read_bytes()))


def _is_alive(job: Path, status: JobStatus) -> bool:
    """On this host its lock tells at once, even of a suspended process. Other hosts are known by their heartbeat."""
    if status.host == os.uname().nodename:
        with suppress(OSError):  # not every file system has locks
            return is_locked(job / "lock")
    return not _is_old(job / "status.json")
