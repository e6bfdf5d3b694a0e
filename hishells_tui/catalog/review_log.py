"""The log of reviews: its files, and what an entry says in words.

The files under reviews/ are JSON Lines that are only ever appended to, one line an entry.
"""

import fcntl
import hashlib
import json
import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from hishells_tui.catalog.rows import Row
from hishells_tui.catalog.storage.folder import Folder, parse_entries, token
from hishells_tui.catalog.storage.upkeep import prepare
from hishells_tui.errors import UserError

CORRECTION_TEXTS = {
    "l_deg": "l {:.3f}",
    "b_deg": "b {:.3f}",
    "v_lsr_kms": "v {:.1f} km/s",
    "radius_arcmin": "radius {:.1f} arcmin",
    "v_exp_kms": "expansion {:.1f} km/s",
}
ANCHOR = ("review_id", "reviewer", "reviewed_at", "sequence", "name", "candidate_id")  # an anchor has only these


def candidate_of(entry: Row) -> str | None:
    """Return the candidate_id that an entry is about. An undo has none."""
    return entry["shell"].get("candidate_id") if isinstance(entry.get("shell"), dict) else None


def _is_by(reviewer: str, entry: Row) -> bool:
    return str(entry.get("reviewer")).lower() == reviewer.lower()


def as_lines(entries: Sequence[Row]) -> bytes:
    return "".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in entries).encode()


class ReviewLog:
    """Appends entries so that each follows all that can be seen here. It needs no view, and reads each line once."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._bytes_read: dict[str, int] = {}
        self._highest_sequence = 0
        # The entries on each candidate, by review_id. Of their copy of the shell they keep its name and id.
        self._entries: defaultdict[str, dict[str, Row]] = defaultdict(dict)
        self._undone_ids: set[str] = set()
        self._lock = threading.RLock()

    def read_new_lines(self) -> None:
        """Take in what was added since the last call. `append` does so itself; an earlier call makes that quicker."""
        with self._lock:
            for file, size in self._folder.review_files():
                start = self._bytes_read.get(file, 0)
                if size == start:
                    continue
                start = start if size > start else 0  # an older copy has taken its place
                with (self._folder.path / file).open("rb") as stream:
                    stream.seek(start)
                    lines = stream.read()
                self._bytes_read[file] = start + lines.rfind(b"\n") + 1
                for entry in parse_entries(lines.split(b"\n")):
                    if isinstance(entry.get("sequence"), int):
                        self._highest_sequence = max(self._highest_sequence, entry["sequence"])
                    if candidate_id := candidate_of(entry):
                        named = {"name": entry.pop("shell").get("name"), "candidate_id": candidate_id}
                        self._entries[candidate_id][entry["review_id"]] = named | entry
                    elif isinstance(entry.get("retracts"), str):
                        self._undone_ids.add(entry["retracts"])

    def judged_ids(self) -> set[str]:
        """Return the id of each candidate that has ever had an entry, even one that was undone."""
        self.read_new_lines()
        return {candidate_id for candidate_id, entries in self._entries.items() if entries}

    def standing(self, reviewer: str) -> list[Row]:
        """List a reviewer's entries that have not been undone, oldest first."""

        def order(entry: Row) -> tuple[int, str, str]:
            if isinstance(entry.get("sequence"), int):
                return entry["sequence"], "", entry["review_id"]
            return 0, str(entry.get("reviewed_at")), entry["review_id"]  # of format 1

        with self._lock:
            self.read_new_lines()
            own = [entry for entries in self._entries.values() for entry in entries.values() if _is_by(reviewer, entry)]
        said = (entry for entry in own if any(entry[key] is not None for key in entry.keys() - ANCHOR))
        return sorted((entry for entry in said if entry["review_id"] not in self._undone_ids), key=order)

    def append(self, reviewer: str, entry: Row, judged_ids: Sequence[str] = (), anchor: Row | None = None) -> None:
        """Write one entry, wholly or not at all. It is on the disk when this returns.

        It replaces the reviewer's earlier entries on the candidates `judged_ids`; a settlement replaces everybody's.
        `anchor` is another shell for the entry to keep in the catalog.
        """
        now = datetime.now(UTC).replace(tzinfo=None)
        path = self._own_file(reviewer, now)
        try:
            with self._lock:
                prepare(self._folder)
                self.read_new_lines()
                stamp = {
                    "review_id": token(),
                    "reviewer": reviewer,
                    "reviewed_at": now.isoformat(" ", "microseconds"),
                    "sequence": self._highest_sequence + 1,
                }
                replaced = {
                    review_id
                    for candidate_id in judged_ids
                    for review_id, earlier in self._entries[candidate_id].items()
                    if entry.get("is_settlement") or (_is_by(reviewer, earlier) and not earlier.get("is_settlement"))
                }
                entries = [stamp | entry | ({"replaces": sorted(replaced)} if replaced else {})]
                if anchor:  # first, since it says nothing by itself if the process is killed between the two
                    entries.insert(0, stamp | {"shell": anchor})
                self._write(path, as_lines(entries))
        except OSError as error:
            raise UserError(f"{error.filename or path}: {error.strerror}. The review was not recorded.") from error

    def _own_file(self, reviewer: str, now: datetime) -> Path:
        """One file serves a reviewer's login session for a day, so no two hosts ever append to the same one."""
        sitting = repr((reviewer, os.uname().nodename, os.getuid(), os.getsid(0), self._folder.path)).encode()
        login = "".join(filter(str.isalnum, reviewer))[:32]
        name = f"{now:%Y-%m-%d}-{login}-{hashlib.sha256(sitting).hexdigest()[:10]}.jsonl"
        return self._folder.path / "reviews" / name

    def _write(self, path: Path, lines: bytes) -> None:
        self._folder.make("reviews")
        with path.open("a+b", buffering=0) as file:
            with suppress(OSError):  # not every file system has locks
                fcntl.flock(file, fcntl.LOCK_EX)
            size = file.seek(0, os.SEEK_END)
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":  # a killed writer left half a line
                lines = b"\n" + lines
            try:
                while lines:
                    lines = lines[file.write(lines) :]
                self._folder.seal(path)
            except OSError:
                file.truncate(size)
                raise


def summarised(entry: Row) -> str:
    """Say in one line what an entry of `review_log` holds."""
    changed = [name for name in CORRECTION_TEXTS if name in (entry.get("changed") or CORRECTION_TEXTS)]
    corrected = entry.get("corrected") or {}
    values = [CORRECTION_TEXTS[name].format(corrected[name]) for name in changed if corrected.get(name) is not None]
    parts = {
        "verdict": "{verdict} of {duplicate_of}" if entry.get("duplicate_of") else "{verdict}",
        "object_verdict": "{object_verdict}, for {probed_object} alone",
        "corrected": f"corrected to {', '.join(values)}",
        "distance_kpc": "distance {distance_kpc:g} kpc",
        "distance_side": "the {distance_side} distance",
        "accepted_object": "accepted {accepted_object} of {accepted_list}",
        "note": '"{note}"',
    }
    if entry.get("changed") == []:
        parts["corrected"] = "measured again"
    said = "; ".join(text.format_map(entry) for key, text in parts.items() if entry.get(key))
    return f"settled: {said}" if entry.get("is_settlement") else said


def disagreements(shell: Row) -> list[str]:
    """List the fields of a row of `shells` on which its reviewers disagree."""
    return ["verdict"] * (shell["verdict"] == "disputed") + (shell["conflicts"] or "").split()
