"""Commands that the app starts. They outlive it, and what they print is kept in the catalog's commands/ folder."""

import fcntl
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hishells_tui.catalog import Catalog, store
from hishells_tui.catalog.folder import entries, token
from hishells_tui.catalog.status import is_locked

HISHELLS = (sys.executable, "-P", "-u", "-X", "utf8", "-m", "hishells_tui")  # -P: no module of the user's folder
FOLDER = "commands"
KEPT = 20  # ended commands
TAIL_BYTES = 2**16
FAILURE = re.compile(r"^(Error: |Traceback )", re.MULTILINE)


@dataclass(frozen=True)
class Command:
    log: Path
    arguments: list[str]
    host: str
    pid: int
    started_at: float
    ended_at: float  # or when it last printed
    output: str
    is_live: bool

    @property
    def state(self) -> str:
        if self.is_live:
            return "running"
        if self.log.with_suffix(".cancel").exists():
            return "cancelled"
        return "failed" if FAILURE.search(self.output) else "done"

    @property
    def can_be_stopped(self) -> bool:
        return self.host == os.uname().nodename and self.log.stat().st_uid == os.geteuid()

    def stop(self) -> None:
        """As ctrl+c would. Its lock shows that the pid is still its own."""
        if is_locked(self.log):
            os.killpg(self.pid, signal.SIGINT)
            self.log.with_suffix(".cancel").touch()

    def forget(self) -> None:
        for suffix in (".json", ".log", ".cancel"):
            self.log.with_suffix(suffix).unlink(missing_ok=True)


def start(catalog: Catalog, arguments: Sequence[str]) -> None:
    """Run `hishells ARGUMENTS` on this catalog, in a session of its own. It holds a lock on its log while it lives."""
    store.prepare(catalog.folder)
    for old in [command for command in commands(catalog) if not command.is_live][:-KEPT]:
        with suppress(PermissionError):
            old.forget()
    log = catalog.folder.make(FOLDER) / f"{token()}.log"
    with log.open("ab") as file:
        catalog.folder.share(log)
        fcntl.flock(file, fcntl.LOCK_EX)
        process = subprocess.Popen(
            [*HISHELLS, "--catalog", catalog.path, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    facts = {"arguments": arguments, "host": os.uname().nodename, "pid": process.pid, "started_at": time.time()}
    with catalog.folder.writing(log.with_suffix(".json")) as draft:
        draft.write_text(json.dumps(facts))
    threading.Thread(target=_note_death, args=(process, log), daemon=True).start()


def commands(catalog: Catalog) -> list[Command]:
    """Oldest first."""
    found = []
    for name in entries(catalog.path / FOLDER):
        log = catalog.path / FOLDER / name
        if log.suffix == ".log":
            with suppress(OSError, ValueError, TypeError):  # just begun, just forgotten, or damaged
                facts = json.loads(log.with_suffix(".json").read_bytes())
                found.append(
                    Command(log, is_live=is_locked(log), output=_tail(log), ended_at=log.stat().st_mtime, **facts)
                )
    return sorted(found, key=lambda command: command.started_at)


def _tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - TAIL_BYTES))
        return file.read().decode(errors="backslashreplace")


def _note_death(process: subprocess.Popen[bytes], log: Path) -> None:
    """A process that is killed, as for want of memory, prints nothing itself."""
    if process.wait() < 0 and log.exists():
        with log.open("a") as file:
            file.write(f"Error: {signal.strsignal(-process.returncode)}.\n")
