"""What is going on in a catalog, as far as can be seen without a query."""

from collections.abc import Sequence
from dataclasses import dataclass

from hishells_tui.catalog import Catalog
from hishells_tui.catalog.folder import Contents
from hishells_tui.catalog.status import JobStatus
from hishells_tui.tui.commands import Command, commands


@dataclass(frozen=True)
class Activity:
    contents: Contents | None = None
    jobs: Sequence[JobStatus] = ()
    commands: Sequence[Command] = ()

    @classmethod
    def of(cls, catalog: Catalog) -> "Activity":
        started, jobs = commands(catalog), catalog.jobs()  # in this order, so that what has ended is in the contents
        return cls(catalog.folder.contents(), jobs, started)

    def command_of(self, job: JobStatus) -> Command | None:
        return next((c for c in reversed(self.commands) if (c.host, c.pid) == (job.host, job.pid)), None)

    def lone_commands(self) -> list[Command]:
        """Those that no job stands for: not yet at work, or ended."""
        at_work = [self.command_of(job) for job in self.jobs]
        return [command for command in self.commands if command not in at_work]

    def summary(self) -> str:
        """A few words for the corner of the screen; none if all is quiet."""
        live = [job for job in self.jobs if not job.error]
        states = [command.state for command in self.lone_commands()]
        parts = []
        if len(live) == 1:
            parts.append(f"{live[0].kind}: {live[0].stage} {live[0].fraction:.0%}")
        elif running := len(live) or states.count("running"):
            parts.append(f"{running} running")
        if failed := len(self.jobs) - len(live) or states.count("failed"):
            parts.append(f"{failed} failed")
        return ", ".join(parts)
