"""The methods of a catalog that read cubes: runs, fits and probes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hishells_tui.api import cubes as cube_api
from hishells_tui.api.catalog import BaseCatalog, Measurement, ProbeFilter
from hishells_tui.catalog.query import runs as stored_runs
from hishells_tui.catalog.query import shells as stored_shells
from hishells_tui.catalog.rows import Row, ShellLike, to_astropy
from hishells_tui.catalog.storage.jobs import unfinished_searches
from hishells_tui.detect.registry import DEFAULT_METHOD
from hishells_tui.errors import UserError
from hishells_tui.inputs import (
    PathLike,
    as_list,
    as_paths,
    refuse_unknown,
)

if TYPE_CHECKING:
    from astropy.table import Row as TableRow
    from astropy.table import Table

    from hishells_tui.pipeline.explain import Place
    from hishells_tui.pipeline.run import Outcome as Outcome

Progress = Callable[["Outcome"], None]
Runs = PathLike | Iterable[PathLike | Row]  # each is the start of a run's id, its cube, or its row of `runs`


class CubesFailed(UserError):
    """Some cubes could not be read or searched. The work on the others is done and stored."""

    def __init__(self, reasons: Iterable[str], run_ids: Iterable[str] = ()) -> None:
        super().__init__("\n".join(reasons))
        self.run_ids = set(run_ids)  # of those cubes, where they have runs


@dataclass(frozen=True)
class Survey:
    outcomes: list["Outcome"]  # in the order of the cubes
    notes: list[str]  # what was done about distances

    def require_success(self) -> None:
        if failures := [outcome.notes[0] for outcome in self.outcomes if outcome.status == "failed"]:
            count = [f"{len(failures)} of {len(self.outcomes)} cubes failed."] if len(self.outcomes) > 1 else []
            raise CubesFailed([*count, *failures])
        if not any(outcome.run_id for outcome in self.outcomes):
            raise UserError("No cube lies within those limits." if self.outcomes else "No cube was given.")


class Searching(BaseCatalog):
    # Runs

    def run(self, cubes: PathLike | Iterable[PathLike], method: str = DEFAULT_METHOD, **options: Any) -> "Table":
        """Search cubes into this catalog, as `hishells run` does. A run that it already holds is not made again.

        Parameters
        ----------
        cubes : path or list of paths
            FITS files.
        method : str
            "multiscale" or "daigle2003".
        **options
            The keywords of `find_shells`: `model`, `jobs`, `memory_gib`, `distance_kpc`, `distance_error_kpc`,
            settings and reading options. Also `processes`, `scheduler` and `progress`, as for `run_cubes`.
            A `rotation_curve` becomes that of the whole catalog.

        Returns
        -------
        astropy.table.Table
            The candidates of those runs, best first. `meta["notes"]` says what was assumed about the cubes.

        Raises
        ------
        UserError
            If an argument is wrong; or if a cube cannot be searched, once the others have been.
        """
        survey = self.run_cubes(cubes, method, **options)
        survey.require_success()
        ids = [outcome.run_id for outcome in survey.outcomes if outcome.run_id]
        table = self.table("FROM candidates WHERE run_id IN ? ORDER BY score DESC, candidate_id", [ids])
        runs = self.rows("SELECT notes FROM runs WHERE run_id IN ? AND notes IS NOT NULL ORDER BY cube_path", [ids])
        assumed = dict.fromkeys(note for run in runs for note in run["notes"].splitlines())
        table.meta["notes"] = [*assumed, *survey.notes]
        return table

    def run_cubes(
        self,
        cubes: PathLike | Iterable[PathLike],
        method: str = DEFAULT_METHOD,
        *,
        model: PathLike | None = None,
        overrides: Iterable[str] = (),
        jobs: int | None = None,
        memory_gib: float | None = None,
        distance_kpc: float | None = None,
        distance_error_kpc: float | None = None,
        processes: bool = False,
        scheduler: str | None = None,
        progress: Progress = lambda outcome: None,
        **settings: Any,
    ) -> Survey:
        """Do the work of `run`, but return what became of each cube, and raise no error for a bad one.

        Parameters
        ----------
        cubes, method, model, jobs, memory_gib, distance_kpc, distance_error_kpc, **settings
            As for `run`.
        overrides : list of str, optional
            Settings as `--set` takes them, such as "min_score=0.5".
        processes : bool, optional
            Share the cubes among worker processes, as the command does. A script must then keep its work under
            ``if __name__ == "__main__":``. By default they are searched in turn, by the threads of this process.
        scheduler : str, optional
            The address of a Dask scheduler, whose workers then search them.
        progress : callable, optional
            Is given each cube's outcome as it comes.

        Returns
        -------
        Survey
            Each of its `outcomes` has the `path`, `status`, `run_id`, number of `candidates` and `notes` of a cube.
        """
        from hishells_tui.pipeline.run import apply_rule, run_survey
        from hishells_tui.pipeline.workers import Allowance

        recipe = cube_api.as_recipe(method, model, settings, overrides)
        allowance = Allowance.of(jobs, memory_gib, processes, scheduler)
        distance = cube_api.as_distance(distance_kpc, distance_error_kpc)
        paths, outcomes = as_paths(cubes, "A cube that goes into a catalog"), []
        for outcome in run_survey(self.engine, paths, recipe.at(distance), allowance):
            outcomes.append(outcome)
            progress(outcome)
        outcomes.sort(key=lambda outcome: paths.index(outcome.path))
        notes = apply_rule(self.engine, [o.run_id for o in outcomes if o.run_id], recipe.rotation_curve, distance)
        stored_runs.refresh_index(self.engine)
        return Survey(outcomes, notes)

    def unfinished_searches(self) -> list[str]:
        """Describe each search of a large cube that has begun and not ended."""
        return list(unfinished_searches(self.folder))

    def chosen_runs(self, runs: Runs = ()) -> list[Row]:
        """Return the rows of `runs` that are named, each by the start of its id or by its cube. By default, all."""
        named: list[Row] = []
        for one in as_list(runs):
            named += [one] if isinstance(one, dict) else stored_runs.find_runs(self.engine, str(one))
        if not (chosen := named or self.rows("FROM runs ORDER BY finished_at")):
            raise UserError("The catalog has no runs yet. `hishells run CUBE` makes one.")
        return list({run["run_id"]: run for run in chosen}.values())

    def demo(self, cube: Path, stars: Path) -> tuple[list[Row], int, int]:
        """Write a simulated cube and a list of its stars, and search the cube, as `hishells demo` does.

        Return the candidates, each beside the shell that it found; how many shells there are; and how many were found.
        """
        from hishells_tui.pipeline.simulated import beside_truth, write_demo

        truth = write_demo(cube, stars)
        survey = self.run_cubes(cube)
        survey.require_success()
        rows, found = beside_truth(self.engine, survey.outcomes[0].run_id or "", truth)
        return rows, len(truth), found

    def place(self, text: str) -> tuple[float, float, float | None]:
        """Read a typed place: L,B, an RA and Dec, or a listed object's name, each with an optional `,V`.

        Return its l_deg, b_deg and v_lsr_kms. The last is the object's own if none is typed, or else None.
        """
        return stored_shells.place(self.engine, text)

    def look_at(self, l_deg: float, b_deg: float, v_lsr_kms: float | None = None) -> "Place":
        """Say what the runs made of a place, as `hishells show --at` does.

        Returns
        -------
        Place
            Its `centre`, at the likeliest velocity if none was given; a `cutout` of its gas, if the cube is still
            there; and `fates`, with each run's id, its method, and the candidate or the stage at which the place ended.
        """
        from hishells_tui.pipeline.explain import look_at

        return look_at(self.engine, l_deg, b_deg, v_lsr_kms)

    # Fits

    def fit(
        self,
        l_deg: float | None = None,
        b_deg: float | None = None,
        v_lsr_kms: float | None = None,
        radius_arcmin: float | None = None,
        v_exp_kms: float | None = None,
        hold: str | Iterable[str] = (),
        *,
        shell: ShellLike | None = None,
        axis_ratio: float | None = None,
        angle_deg: float | None = None,
        morphology: str | None = None,
        distance_kpc: float | None = None,
        distance_error_kpc: float | None = None,
        cube: Any = None,
        **reading: Any,
    ) -> "TableRow":
        """Fit and measure one shell, however low its score, as `hishells fit` does. Nothing is stored.

        Parameters
        ----------
        l_deg, b_deg, v_lsr_kms, radius_arcmin, v_exp_kms, hold, axis_ratio, angle_deg, morphology
            A rough guess and what to keep of it, as for `fit_shell`.
        shell : str or row, optional
            Start from this shell of the catalog. Any values that are given replace its own.
        distance_kpc, distance_error_kpc : float or Quantity, optional
            By default, the distance that the shell or its run was given, or else the kinematic one.
        cube : path or Cube, optional
            Fit in this cube. By default, in a searched cube that holds the place, or in the shell's stored cut-out.
            A cube that was searched is read as its run read it, even if it has moved.
        **reading
            How to read `cube`, as for `open_cube`.

        Returns
        -------
        astropy.table.Row
            As from `fit_shell`. `figure` draws it, and a reviewer's `add_shell` stores it. Its
            `table.meta["notes"]` says what was used in the place of the run's cube or model, if anything was.

        Raises
        ------
        UserError
            If an argument is wrong, or the place is outside the cubes, blank or without gas.
        """
        from hishells_tui.pipeline.fit import source_for, source_in

        if shell is None and (l_deg is None or b_deg is None):
            raise UserError("Give l_deg, b_deg and v_lsr_kms, or a shell to start from.")
        refuse_unknown(reading, cube_api.READING)
        flags, distance = cube_api.ReadOptions(**reading), cube_api.as_distance(distance_kpc, distance_error_kpc)
        if cube is None and flags != cube_api.ReadOptions():
            raise UserError("A searched cube is read as its run read it. Options for reading need a cube.")
        start = None if shell is None else self.find(shell)
        shape = axis_ratio, angle_deg, morphology
        guess = cube_api.as_guess(start or {}, l_deg, b_deg, v_lsr_kms, radius_arcmin, v_exp_kms, *shape)
        source = source_for(self.engine, guess) if cube is None else source_in(self.engine, cube, flags, guess)
        return cube_api.fitted_row(self.engine, source, guess, hold, start, distance)

    def fit_ring(self, ring: Row, shell: Row | None) -> tuple[Measurement, Row]:
        """Fit from a geometry that a reviewer made of `shell`, or of nothing. Return it, and its row with physics."""
        from hishells_tui.pipeline.fit import fit_in, source_for

        source = source_for(self.engine, ring)
        fitted = fit_in(source, ring)
        return fitted, stored_shells.with_physics(self.engine, fitted.shell, shell or source.run)

    # Probes

    def probe(
        self,
        lists: str | Iterable[str] = (),
        kinds: str | Iterable[str] = (),
        *,
        jobs: int | None = None,
        memory_gib: float | None = None,
        processes: bool = False,
        scheduler: str | None = None,
        progress: Progress = lambda outcome: None,
    ) -> "Table":
        """Look for a shell around each listed object, as `hishells probe` does. What was probed before is kept.

        Parameters
        ----------
        lists, kinds : str or list of str
            The objects of these lists, of these kinds. Give either or both.
        jobs, memory_gib, processes, scheduler, progress
            As for `run_cubes`.

        Returns
        -------
        astropy.table.Table
            Their rows of the view `probes`, the least likely by chance first. `meta["notes"]` sums up each list.

        Raises
        ------
        UserError
            If an argument is wrong; or if a cube cannot be read, once the others have been probed.
        """
        from hishells_tui.pipeline.probe import probe_lists
        from hishells_tui.pipeline.workers import Allowance

        chosen, failures = ProbeFilter.of(lists, kinds), list[str]()
        for outcome in probe_lists(self.engine, chosen, Allowance.of(jobs, memory_gib, processes, scheduler)):
            progress(outcome)
            if outcome.status == "failed":
                failures += outcome.notes
        if failures:
            raise CubesFailed(failures)
        table = to_astropy(self.sql(*chosen.table_query(self.engine)), "probes")
        table.meta["notes"] = [f"{name}: {summary}" for name, summary in chosen.summaries(self.engine).items()]
        return table

    def renew(self, *, jobs: int | None = None, memory_gib: float | None = None, processes: bool = False) -> list[str]:
        """Measure again what an earlier release measured, as `hishells renew` does: shells, distances and probes.

        Parameters
        ----------
        jobs, memory_gib, processes
            For the probes, as in `probe`.

        Returns
        -------
        list of str
            What was renewed, and what could not be, with the reason.
        """
        from hishells_tui.pipeline.renew import renew_measurements

        notes = renew_measurements(self.require().engine)
        self.set_rotation_curve(self.rotation_curve())
        notes.append(f"All distances are those of the curve {self.rotation_curve()}.")
        if lists := [row["list"] for row in self.rows("SELECT DISTINCT list FROM _latest_probes ORDER BY list")]:
            try:
                self.probe(lists, jobs=jobs, memory_gib=memory_gib, processes=processes)
                notes.append(f"The probes of {', '.join(lists)} are up to date.")
            except CubesFailed as error:
                notes += [f"Not probed again: {reason}" for reason in str(error).splitlines()]
        return notes
