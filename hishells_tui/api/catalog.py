"""What can be done to a catalog without searching a cube: reviews, lists, images, distances, merges and repairs.

It also exports the types and constants that the front ends need for those.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from hishells_tui.api.queries import Queries, catalog_path
from hishells_tui.catalog import distances, images, schema
from hishells_tui.catalog.lists import CrossMatch, add_list, cross_match, remove_list
from hishells_tui.catalog.merge import MergeReport, merge
from hishells_tui.catalog.probes import ProbeFilter
from hishells_tui.catalog.query import shells
from hishells_tui.catalog.query.filter import TELLING_SORTS, Filter, ShellFilter, parsed
from hishells_tui.catalog.query.runs import find_runs, locate_cubes, refresh_index, remove_runs
from hishells_tui.catalog.review_log import disagreements, summarised
from hishells_tui.catalog.reviewer import GEOMETRY, Measurement, Reviewer, distance_arguments, with_geometry
from hishells_tui.catalog.rows import Row, Rows, to_astropy
from hishells_tui.catalog.storage import cutouts, jobs, upkeep
from hishells_tui.catalog.storage.folder import Contents
from hishells_tui.catalog.storage.jobs import COMMAND, HISHELLS, JobStatus
from hishells_tui.catalog.storage.upkeep import Finding
from hishells_tui.cube.options import CHOICES, ReadOptions
from hishells_tui.errors import UserError
from hishells_tui.inputs import PathLike, as_list, as_path, as_paths, optional_distance, require_choice
from hishells_tui.lists.columns import ROLES, SERVER, SOURCES, Choices, parse_uses

if TYPE_CHECKING:
    from astropy.table import Table

    from hishells_tui.measure.counterpart import ImageViews
    from hishells_tui.measure.views import Views

__all__ = [
    "CHOICES", "COMMAND", "GEOMETRY", "HISHELLS", "ROLES", "SERVER", "SOURCES", "TELLING_SORTS",
    "AddedList", "BaseCatalog", "Contents", "JobStatus", "Measurement", "ProbeFilter", "Row", "Rows", "ShellFilter",
    "disagreements", "distance_arguments", "public_views",
    "summarised", "with_geometry",
]  # fmt: skip


@dataclass(frozen=True)
class AddedList:
    """A list that was imported."""

    name: str
    objects: int
    columns: dict[str, str]  # for each role that was found, the file's columns and how they were read
    notes: list[str]  # on rows that need a look


def public_views() -> list[schema.Statement]:
    """List the views that are meant for users, each with its name and description."""
    return schema.public("VIEW")


class BaseCatalog(Queries):
    """The methods of `Catalog` that neither search a cube nor publish."""

    # Reviews

    def measure(self, shell: Row) -> Measurement:
        """Measure a shell at the geometry of this row, in a searched cube or else in its stored cut-out."""
        from hishells_tui.pipeline.fit import measure_as_given

        return measure_as_given(self.engine, shell)

    def reviewer(self, name: str | None = None) -> Reviewer:
        """Get the object that records verdicts under a name.

        Parameters
        ----------
        name : str, optional
            By default $HISHELLS_REVIEWER, else the login name.

        Returns
        -------
        Reviewer
        """
        return Reviewer(self.engine, self._log, self.measure, name)

    def merge(self, other: PathLike) -> MergeReport:
        """Bring in the reviews, cut-outs, runs, assessments and lists that only another copy of this catalog has.

        Parameters
        ----------
        other : str or path
            The folder of the other copy, which is only read.

        Returns
        -------
        MergeReport
            What came in, and the shells on which reviewers now disagree.
        """
        return merge(self.engine, catalog_path(other))

    # Lists

    def add_list(
        self,
        file: PathLike,
        kind: str | None = None,
        *,
        name: str | None = None,
        use: Mapping[str, str] | Iterable[str] = (),
        equinox: int | None = None,
        encoding: str = "utf-8-sig",
        distance_kpc: float | None = None,
        distance_error_kpc: float | None = None,
        replace: bool = False,
    ) -> AddedList:
        """Import a list of objects, as `hishells lists add` does.

        Parameters
        ----------
        file : path
            CSV, TSV, VOTable, FITS, ECSV, IPAC, Parquet, or a CDS table with its ReadMe beside it.
        kind : {"wr", "snr", "hii", "shell", "other"}
            What its objects are. With `replace`, it is by default that of the list that is replaced.
        name : str, optional
            By default, the file's name without its suffix.
        use : dict, optional
            The column for a role, such as ``{"radius": "R:deg"}``. An empty text leaves the role empty.
        equinox : int, optional
            The equinox of RA and Dec, such as 1950.
        encoding : str, optional
            The encoding of a text file.
        distance_kpc, distance_error_kpc : float, optional
            One distance for all objects, instead of the file's.
        replace : bool, optional
            Replace a list of the same name.

        Returns
        -------
        AddedList
            Its name, its number of objects, the columns that were used, and notes on doubtful rows.
        """
        from hishells_tui.lists.objects import read_list

        path = as_path(file, "A list")
        name = Path(path.name.removesuffix(".gz")).stem if name is None else name
        if kind is None and replace:
            kind = self.find_list(name)["kind"]
        distance = optional_distance(distance_kpc, distance_error_kpc)
        choices = Choices(kind or "", parse_uses(use), equinox, encoding, distance)
        if not path.exists():  # it may be a pipe
            raise UserError(f"There is no file {path}.")
        objects, report = read_list(path, choices)
        add_list(self.folder, name, choices.kind, objects, str(path.resolve()), replace)
        return AddedList(name, len(objects), report.columns, report.notes)

    def fetch_list(self, name: str, *, server: str = SERVER, timeout_s: float = 30, replace: bool = False) -> AddedList:
        """Download or refresh a published list from VizieR, as `hishells lists fetch` does.

        Parameters
        ----------
        name : {"green", "vanderhucht2001", "rate2020", "ehlerova2005"}
        server : str, optional
            The address of VizieR, or of a mirror.
        timeout_s : float, optional
            How long to wait for the server. A download that fails leaves the list as it was.
        replace : bool, optional
            Also replace a list of this name that came from a file.

        Returns
        -------
        AddedList
        """
        from hishells_tui.lists.formats import download
        from hishells_tui.lists.objects import parse_list

        require_choice(name, SOURCES, "a list that can be fetched")
        source = SOURCES[name]
        replace = replace or bool(self.rows("FROM lists WHERE list = ? AND starts_with(source, 'VizieR ')", [name]))
        objects, report = parse_list(download(source.table, server, timeout_s), Choices(source.kind))
        add_list(self.folder, name, source.kind, objects, f"VizieR {source.table}", replace)
        return AddedList(name, len(objects), report.columns, report.notes)

    def find_list(self, name: str) -> Row:
        """Return a list's row of the view `lists`."""
        self.folder.require_lists([name])
        return self.rows("FROM lists WHERE list = ?", [name])[0]

    def remove_list(self, name: str) -> None:
        """Remove a list and its matches."""
        remove_list(self.folder, name)

    def xmatch(
        self,
        lists: str | Iterable[str] = (),
        where: Filter = "",
        *,
        kinds: str | Iterable[str] = (),
        unmatched: bool = False,
        summary: bool = False,
        limit: int | None = None,
    ) -> "Table":
        """List the objects that lie inside shells, the least likely by chance first, as `hishells xmatch` does.

        Parameters
        ----------
        lists, kinds : str or list of str, optional
            The objects of these lists, of these kinds. By default, all.
        where : str or ShellFilter, optional
            The filter on the shells, such as ``"l=130:140 score=0.8"``.
        unmatched : bool, optional
            Instead, list the objects in the searched sky that lie in no shell.
        summary : bool, optional
            Instead, give each list's count of matches, and the count when the list is shifted in longitude.
        limit : int, optional
            The most rows to return.

        Returns
        -------
        astropy.table.Table
            `meta["notes"]` compares each list's matches with what accident would give.
        """
        chosen, where = ProbeFilter.of(lists, kinds), parsed(where)
        where = replace(where, lists=chosen.lists + where.lists, kinds=chosen.kinds + where.kinds)
        found = self.xmatch_rows(where, unmatched, summary, limit)
        table = to_astropy(found.rows, "reference_objects" if unmatched else "matches")
        table.meta["notes"] = found.notes
        return table

    def xmatch_rows(self, where: ShellFilter, unmatched: bool, summary: bool, limit: int | None) -> CrossMatch:
        """Do as `xmatch`, but return plain Python values, and how many rows there are without the limit."""
        return cross_match(self.engine, where, unmatched, summary, limit)

    # Images

    def add_image(
        self,
        name: str,
        files: PathLike | Iterable[PathLike],
        *,
        levels: str | Iterable[float] = (),
        unit: str | None = None,
        frame: str | None = None,
        velocity_unit: str | None = None,
        car: str | None = None,
        replace: bool = False,
    ) -> list[str]:
        """Register a map or a spectral cube of another wavelength, as `hishells images add` does.

        Parameters
        ----------
        name : str
            What it is called in the app, in figures and in the view `counterparts`.
        files : path or list of paths
            FITS files. Several are the parts of one image, such as a survey's mosaics.
        levels : list of float, optional
            Its contours. By default, round numbers that are chosen for each field.
        unit : str, optional
            The unit of its pixels, in the place of BUNIT. Values are never converted.
        frame, velocity_unit, car : str, optional
            As for `open_cube`.
        replace : bool, optional
            Replace the image that has this name.

        Returns
        -------
        list of str
            What was assumed in reading the headers.
        """
        reading = ReadOptions(frame=frame, velocity_unit=velocity_unit, car=car)
        paths, contours = as_paths(files, "files"), images.parse_levels(levels)
        return images.add(self.folder, name, paths, reading, unit, contours, replace)

    def remove_image(self, name: str) -> None:
        """Remove an image from the catalog. Its files are not deleted."""
        images.remove(self.folder, name)

    def image_names(self) -> list[str]:
        """List the names of the images. It needs no query."""
        return self.folder.image_names()

    def image_files(self) -> Rows:
        """List the rows of the view `images`, each with its file's `state`: ok, has gone or has changed."""
        files = self.rows("FROM images ORDER BY edition, path")
        return Rows([*files.columns, "state"], ([*file.values(), images.state_of(file) or "ok"] for file in files))

    def image_over(self, name: str, views: "Views") -> "ImageViews":
        """Read an image over the field of a shell's views. If it cannot be read, the result is blank and says why."""
        return shells.registered_images(self.engine, [name])[0].over(views)

    # Distances

    def rotation_curve(self) -> str:
        """Return the name of the curve that gives this catalog's kinematic distances."""
        return distances.curve_in_force(self.folder)

    def set_rotation_curve(self, curve: str) -> None:
        """Compute the kinematic distances of every shell anew, as `hishells distances --curve` does.

        Parameters
        ----------
        curve : {"reid2019", "paper", "flat"}
            Later runs and corrections use it too.
        """
        distances.use_curve(self.engine, curve)
        refresh_index(self.engine)

    def set_run_distance(
        self, runs: PathLike | Iterable[PathLike], distance_kpc: float | None, distance_error_kpc: float | None = None
    ) -> None:
        """Give one distance to all the shells of some runs, as `hishells distances --run` does.

        Parameters
        ----------
        runs : str, path, or a list of them
            Each is the start of a run's id, or its cube.
        distance_kpc, distance_error_kpc : float or None
            A distance of None gives them back their kinematic ones.
        """
        distances.give_distance(self.engine, self._run_ids(runs), distance_kpc, distance_error_kpc)

    def set_run_disc(
        self,
        runs: PathLike | Iterable[PathLike],
        inclination_deg: float | None = None,
        thickness_pc: float | None = None,
    ) -> None:
        """Describe the gas layer of the galaxy in some runs, for the densities of holes that are wider than it.

        Parameters
        ----------
        runs : str, path, or a list of them
            As for `set_run_distance`. They must have a distance already.
        inclination_deg, thickness_pc : float, optional
            The thickness is the column density face on, over the density in the plane. None leaves one as it is.
        """
        distances.give_disc(self.engine, self._run_ids(runs), inclination_deg, thickness_pc)

    def set_spin_temperature(self, spin_temperature_k: float | None) -> None:
        """Give the spin temperature at which every mass allows for opacity. None makes it unknown again."""
        distances.give_spin_temperature(self.engine, spin_temperature_k)

    def _run_ids(self, runs: PathLike | Iterable[PathLike]) -> list[str]:
        return [run["run_id"] for name in as_list(runs) for run in find_runs(self.engine, str(name))]

    def distance_summary(self) -> distances.Summary:
        """Describe the rule for distances, and count the shells by the source of theirs."""
        return distances.summary(self.engine)

    # Upkeep

    def remove_run(self, runs: PathLike | Iterable[PathLike]) -> list[str]:
        """Remove runs, as `hishells runs --remove` does. Verdicts, and the shells that have one, are kept.

        Parameters
        ----------
        runs : str, path, or a list of them
            Each is the start of a run's id, or its cube. The run may be damaged or superseded.

        Returns
        -------
        list of str
            What was removed, and what follows from that.
        """
        return remove_runs(self.engine, list(map(str, as_list(runs))))

    def locate_cubes(self, places: PathLike | Iterable[PathLike]) -> tuple[list[Row], list[Row]]:
        """Look for cubes that have moved, as `hishells runs --locate` does.

        Parameters
        ----------
        places : path or list of paths
            Files, or folders to search with those within them.

        Returns
        -------
        found, lost : list of dict
            The runs whose cubes were found again, and those whose cubes have changed or were not found.
        """
        return locate_cubes(self.engine, as_paths(places, "places"))

    def check(self, prune: bool = False) -> list[Finding]:
        """Verify the catalog's files, and clear stale jobs, as `hishells check` does.

        Parameters
        ----------
        prune : bool, optional
            If nothing is damaged, also delete the cut-outs of removed runs, except those of judged shells.

        Returns
        -------
        list of Finding
            Each has a `text`. It `is_fault` if it names a damaged file, and then its text gives the remedy.
        """
        findings = list(upkeep.check(self.folder))
        if any(finding.is_fault for finding in findings):
            return findings
        if prune:
            freed_bytes = cutouts.prune(self.folder, self._log.judged_ids())
            findings.append(Finding(f"Pruning freed {max(freed_bytes, 0) / 1e6:,.1f} MB."))
        [counts] = self.rows(
            "SELECT (SELECT count(*) FROM runs) AS runs, (SELECT count(*) FROM _bare_shells) AS shells, "
            "(SELECT count(*) FROM reviews) AS verdicts, (SELECT count(*) FROM lists) AS lists"
        )
        totals = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
        return [*findings, Finding(f"The catalog has no damage ({totals}).")]

    # Jobs

    def jobs(self, with_commands: bool = False) -> list[JobStatus]:
        """List live and failed jobs, oldest first; and if asked, the commands that were started in the background."""
        return [job for job in jobs.statuses(self.folder) if with_commands or job.kind != COMMAND]

    def start_command(self, arguments: Sequence[str]) -> None:
        """Run `hishells ARGUMENTS` on this catalog, as a job that outlives the caller."""
        upkeep.prepare(self.folder)
        jobs.start_command(self.folder, arguments)

    def cancel(self, job_id: str) -> None:
        """Stop a live job, or dismiss one that has ended."""
        jobs.cancel(self.folder, job_id)
