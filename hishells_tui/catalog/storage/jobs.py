"""Track work in progress. Each job has a folder under jobs/, with its status and a lock that shows that it lives.

A run, an assessment or a probe keeps its files there until one rename publishes them. A command that was started in
the background keeps its log there, and stays listed after it has ended.
"""

import errno
import fcntl
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hishells_tui import __version__
from hishells_tui.catalog.storage.folder import ASSESSMENT_TABLES, RUN_TABLES, Folder, entries, token
from hishells_tui.errors import UserError

if TYPE_CHECKING:
    from hishells_tui.catalog.storage.parquet import TableFile

HEARTBEAT_S = 0.5
SILENCE_S = 900  # before a job on another host counts as dead: far more than clocks differ or file servers lag
DIED = "Its process ended without finishing. Start it again."
SAVED_FIELDS = ("job_id", "kind", "label", "host", "pid", "started_at", "stage", "fraction", "error")
UNFINISHED = "unfinished"  # the folder for the finished regions of large cubes, until their runs are published
SIZES = "sizes.json"  # in the folder of each step there: how many bytes each of its files had

COMMAND = "command"  # the kind of a job that is a whole command
HISHELLS = (sys.executable, "-P", "-u", "-X", "utf8", "-m", "hishells_tui")  # -P: no module of the user's folder
ENDED_COMMANDS_KEPT = 20
LOG_TAIL_BYTES = 2**16
FAILURE = re.compile(r"^Error: (.*)|^Traceback ", re.MULTILINE)


@dataclass(frozen=True)
class JobStatus:
    """A job as any process sees it."""

    job_id: str
    kind: str  # such as run, assess or train; or COMMAND
    label: str  # what it works on; for a command, its arguments
    host: str
    pid: int
    started_at: float  # seconds since 1970
    stage: str = "starting"
    fraction: float = 0.0
    error: str | None = None  # why it failed
    state: str = "running"  # or failed; a command may also be done or cancelled
    output: str = ""  # the end of what a command has printed
    printed_at: float = 0.0  # when it last did so
    command: "JobStatus | None" = None  # the background command that this job is a part of


class Cancelled(UserError):
    """Raised inside a job that somebody has cancelled."""


class Job:
    """A job as its own process sees it. Its methods may be called from several threads."""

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
        if table in ASSESSMENT_TABLES:
            columns = {**columns, "assessed_at": datetime.fromtimestamp(self.status.started_at, UTC)}
        with self._lock:
            self._file(table).write(columns)

    def publish_run(self, run_id: str) -> None:
        """Make the run visible, whole. If another writer was first, theirs stays."""
        self._finish(RUN_TABLES)
        if (self._folder.path / "runs" / run_id).exists() and not self._has_run(run_id):
            self._folder.remove_run(run_id)  # its cube was changed, searched, and changed back
        self._folder.publish(self._output, f"runs/{run_id}")

    def publish_assessment(self, run_id: str) -> None:
        """Make the tables written visible, each in place of the run's earlier one."""
        self._finish()
        try:
            self._folder.publish(self._output, f"runs/{run_id}/assessments/{self.status.job_id}")
        except FileNotFoundError:
            raise UserError(f"Run {run_id} was removed while it was being assessed.") from None

    def publish_probes(self, name: str) -> None:
        """Make the probes and their cut-outs visible, in a folder of this name."""
        self._finish(["cutouts"])
        self._folder.publish(self._output, f"probes/{name}")

    def _file(self, table: str) -> "TableFile":
        from hishells_tui.catalog.storage.parquet import TableFile

        if table not in self._files:
            stored = table if table == "cutouts" else f"stored_{table}"
            self._files[table] = TableFile(self._output / f"{table}.parquet", stored)
        return self._files[table]

    def _finish(self, required: Sequence[str] = ()) -> None:
        """Close the files. A table that is required gets one even if it has no rows."""
        self.progress("publishing", 1)
        for table in required:
            self._file(table)
        while self._files:
            self._files.popitem()[1].close()

    def _keep_saving_status(self, ended: threading.Event) -> None:
        while not ended.wait(HEARTBEAT_S):
            with suppress(OSError):  # a full disk is for the work itself to report
                _save_status(self._folder, self.status)

    @contextmanager
    def running(self) -> Iterator["Job"]:
        """Save the status at intervals until the block ends. Then leave nothing, or only the reason for a failure."""
        ended = threading.Event()
        heartbeat = threading.Thread(target=self._keep_saving_status, args=(ended,), daemon=True)
        failure = None
        lock = (self._path / "lock").open("wb")
        try:
            self._folder.share(self._path / "lock")
            with suppress(OSError):  # not every file system has locks; the heartbeat serves there
                fcntl.flock(lock, fcntl.LOCK_EX)
            _save_status(self._folder, self.status)
            heartbeat.start()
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
            if heartbeat.is_alive():
                heartbeat.join()
            for file in self._files.values():
                with suppress(OSError):
                    file.close()
            with lock, suppress(OSError):
                if failure is None:
                    self._folder.discard(self._path)
                else:
                    _free_space(self._path)
                    self.status = replace(self.status, error=failure)
                    _save_status(self._folder, self.status)


def start_command(folder: Folder, arguments: Sequence[str]) -> None:
    """Run `hishells ARGUMENTS` on this catalog, in a session of its own so that it outlives the caller."""
    ended = [status for status in statuses(folder) if status.kind == COMMAND and status.state != "running"]
    for status in ended[:-ENDED_COMMANDS_KEPT]:
        with suppress(PermissionError):
            folder.discard(folder.path / "jobs" / status.job_id)
    job_id = token()
    log = folder.make(f"jobs/{job_id}") / "log"
    with log.open("ab") as file:
        folder.share(log)
        fcntl.flock(file, fcntl.LOCK_EX)  # the process inherits the lock with its output
        command = [*HISHELLS, "--catalog", str(folder.path), *arguments]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True)
    host = os.uname().nodename
    _save_status(folder, JobStatus(job_id, COMMAND, shlex.join(arguments), host, process.pid, time.time()))
    threading.Thread(target=_log_fatal_signal, args=(process, log), daemon=True).start()


def statuses(folder: Folder) -> list[JobStatus]:
    """List live and failed jobs, and background commands, oldest first. A job whose process has died has failed."""
    found = []
    for job_id in entries(folder.path / "jobs"):
        with suppress(OSError, ValueError, TypeError):  # just begun, just ended, or damaged
            found.append(_current_status(folder.path / "jobs" / job_id))
    found.sort(key=lambda status: status.started_at)
    commands = {(status.host, status.pid): status for status in found if status.kind == COMMAND}
    return [job if job.kind == COMMAND else replace(job, command=commands.get((job.host, job.pid))) for job in found]


def cancel(folder: Folder, job_id: str) -> None:
    """Stop a live job, on whichever host it runs, or dismiss one that has ended. Its command goes with it."""
    status = next((status for status in statuses(folder) if status.job_id == job_id), None)
    if status is None:
        return
    jobs = folder.path / "jobs"
    command = status if status.kind == COMMAND else status.command
    with suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
        if status.state != "running":
            folder.discard(jobs / job_id)
            if command and command.state != "running":
                folder.discard(jobs / command.job_id)
        elif command and command.state == "running" and _is_ours(jobs / command.job_id, command):
            os.killpg(command.pid, signal.SIGINT)  # as ctrl+c would; its lock shows that the pid is still its own
            (jobs / command.job_id / "cancel").touch()
        elif status.kind == COMMAND:
            raise UserError(f"It runs on {status.host}, or as another user. Cancel its jobs, or stop it there.")
        else:
            (jobs / job_id / "cancel").touch()


def clear_failures(folder: Folder, kind: str, label: str) -> None:
    """Before a job starts: forget its earlier failures, and free the space that other dead jobs hold."""
    for status in statuses(folder):
        if status.error and (status.kind, status.label) == (kind, label):
            folder.discard(folder.path / "jobs" / status.job_id)
        elif status.error:
            _free_space(folder.path / "jobs" / status.job_id)


def clear_stale(folder: Folder) -> list[JobStatus]:
    """Remove failed and dead jobs, and whatever else a killed process left. Return those jobs. Logs are kept."""
    known = {status.job_id: status for status in statuses(folder)}
    stale = [status for status in known.values() if status.error and status.kind != COMMAND]
    for path in (folder.path / "jobs").glob("*"):
        with suppress(FileNotFoundError):
            is_litter = path.name not in known and (path.name.startswith(".trash") or _is_old(path))
            if is_litter or known.get(path.name) in stale:
                folder.discard(path) if path.is_dir() else path.unlink()
    return stale


def unfinished_searches(folder: Folder) -> Iterator[str]:
    """Describe each search of a large cube that has begun and not ended, with the space that it holds."""
    for name in entries(folder.path / UNFINISHED):
        kept = folder.path / UNFINISHED / name
        with suppress(OSError):  # it has just ended
            cube, size_gb = _cube_of(kept), sum(file.stat().st_size for file in kept.glob("*/*")) / 1e9
            run_id, _, version = name.partition("-")
            if version != __version__:
                outlook = f"Only hishells {version} can go on from there. If nobody will use that, delete that folder."
            elif (folder.path / "runs" / run_id).exists():
                outlook = "That search has since been finished, so delete that folder."
            elif _has_changed(cube):
                outlook = "The cube has changed or gone since. A new search starts afresh, and deletes that folder."
            else:
                damaged = ", ".join(step for step in entries(kept) if not _is_whole(kept / step))
                outlook = (
                    "The same command goes on from there"
                    + (f", and repeats the steps that are damaged: {damaged}" if damaged else "")
                    + ". If you do not want to finish it, delete that folder."
                )
            yield f"{kept} holds {size_gb:.1f} GB of an unfinished search of {cube.get('path', 'a cube')}. {outlook}"


def publish_step(folder: Folder, draft: Path, target: Path) -> None:
    """Keep the files that a step of a search has written, with a note of their sizes."""
    (draft / SIZES).write_text(json.dumps({file.name: file.stat().st_size for file in draft.iterdir()}))
    folder.make(UNFINISHED)
    folder.publish(draft, str(target))


def discard_useless_steps(folder: Folder, kept: Path, cube_path: str) -> None:
    """Before a search goes on from `kept`: delete its damaged steps, and the searches of what its cube used to be."""
    for step in entries(kept):
        if not _is_whole(kept / step):
            folder.discard(kept / step)
    for name in entries(kept.parent):
        if (cube := _cube_of(kept.parent / name)).get("path") == cube_path and _has_changed(cube):
            folder.discard(kept.parent / name)


def _is_whole(step: Path) -> bool:
    with suppress(OSError, ValueError):
        sizes = json.loads((step / SIZES).read_bytes())
        return all((step / name).stat().st_size == size for name, size in sizes.items())
    return False


def _cube_of(kept: Path) -> dict[str, Any]:
    """What the first step of a search noted of its cube. It is empty if that step is damaged."""
    with suppress(OSError, ValueError):
        return json.loads((kept / "cube" / "cube.json").read_bytes())
    return {}


def _has_changed(cube: Mapping[str, Any]) -> bool:
    if "mtime_ns" not in cube:
        return False
    with suppress(OSError):
        status = Path(cube["path"]).stat()
        return (status.st_size, status.st_mtime_ns) != (cube["size_bytes"], cube["mtime_ns"])
    return True


def _save_status(folder: Folder, status: JobStatus) -> None:
    draft = folder.path / "jobs" / status.job_id / "status.draft"
    draft.write_text(json.dumps({name: getattr(status, name) for name in SAVED_FIELDS}))
    folder.share(draft)
    draft.replace(draft.with_suffix(".json"))


def _saved_status(job: Path) -> JobStatus:
    return JobStatus(**json.loads((job / "status.json").read_bytes()))


def _current_status(job: Path) -> JobStatus:
    status = _saved_status(job)
    if status.kind == COMMAND:
        return _command_status(job, status)
    if not status.error and _is_alive(job, status):
        return status
    return replace(status, state="failed", error=_saved_status(job).error or DIED)  # it may have ended meanwhile


def _command_status(job: Path, status: JobStatus) -> JobStatus:
    """Read how a command ended from its log."""
    log = job / "log"
    is_running = _is_locked(log)
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - LOG_TAIL_BYTES))
        status = replace(status, output=file.read().decode(errors="backslashreplace"), printed_at=log.stat().st_mtime)
    if is_running:
        return status
    if (job / "cancel").exists():
        return replace(status, state="cancelled")
    if failure := FAILURE.search(status.output):
        return replace(status, state="failed", error=failure[1] or status.output.splitlines()[-1])
    return replace(status, state="done")


def _log_fatal_signal(process: subprocess.Popen[bytes], log: Path) -> None:
    """Add the reason to the log of a process that is killed, as for want of memory, since it prints nothing itself."""
    if process.wait() < 0 and log.exists():
        with log.open("a") as file:
            file.write(f"Error: {signal.strsignal(-process.returncode)}.\n")


def _free_space(job: Path) -> None:
    """Delete a dead job's files, after a rename, so that one wrongly taken for dead cannot publish half of them."""
    with suppress(OSError):
        (job / "output").rename(job / "scratch" / "output")
    shutil.rmtree(job / "scratch", ignore_errors=True)


def _is_ours(job: Path, status: JobStatus) -> bool:
    return status.host == os.uname().nodename and job.stat().st_uid == os.geteuid()


def _is_alive(job: Path, status: JobStatus) -> bool:
    """On this host its lock tells at once, even of a suspended process. Other hosts are known by their heartbeat."""
    if status.host == os.uname().nodename:
        with suppress(OSError):  # not every file system has locks
            return _is_locked(job / "lock")
    return not _is_old(job / "status.json")


def _is_locked(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _is_old(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > SILENCE_S
