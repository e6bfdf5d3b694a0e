"""The methods of a catalog that test the detector on the runs' own cubes, and that train it."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from hishells_tui.api.searching import CubesFailed, Runs, Searching
from hishells_tui.catalog.query import runs as stored_runs
from hishells_tui.catalog.rows import Row, Rows, to_astropy
from hishells_tui.detect.registry import DEFAULT_METHOD, method_named
from hishells_tui.errors import CombinationError, UserError
from hishells_tui.inputs import (
    MORPHOLOGIES,
    PathLike,
    Range,
    as_list,
    as_path,
    as_range,
    require_choice,
    require_within,
)

if TYPE_CHECKING:
    from astropy.table import Table

INJECTED_RANGES = {"radius_arcmin": (0.01, 5400), "v_exp_kms": (1, 150), "contrast": (0, 1)}  # the widest allowed


class Assessing(Searching):
    def assess(
        self,
        runs: Runs = (),
        *,
        known: str | None = None,
        injections: int = 100,
        radius_arcmin: Range | None = None,
        v_exp_kms: Range | None = None,
        contrast: Range | None = None,
        morphologies: str | Iterable[str] = (),
        score: float = 0.5,
        seed: int = 0,
        jobs: int | None = None,
        memory_gib: float | None = None,
    ) -> "Table":
        """Measure completeness and reliability on the runs' own cubes, as `hishells assess` does.

        The results are kept in the views `injections` and `reliability`. A run that has them is skipped.

        Parameters
        ----------
        runs : str, path, or a list of them, optional
            Each is the start of a run's id, or its cube. By default, all.
        known : str, optional
            Inject nothing, and return whether each run found each shell of this list that it covers.
        injections : int
            The number of shells to add to each cube.
        radius_arcmin, v_exp_kms, contrast : pair of float, optional
            Their ranges. By default 4 to 32 pixels, and the radii of the run's shells; 6 to 16 km/s, or 30 to 80 if
            fast; and 0.25 to 1.
        morphologies : str or list of str, optional
            Any of "expanding", "ragged", "stalled" and "fast". By default, all.
        score : float
            The score at which a shell counts as found.
        seed : int
        jobs, memory_gib
            As for `find_shells`.

        Returns
        -------
        astropy.table.Table
            That of `completeness`.

        Raises
        ------
        UserError
            If an argument is wrong; or if a run cannot be assessed, once the others have been.
        """
        from hishells_tui.assess.injections import assess_runs
        from hishells_tui.pipeline.explain import known_rows
        from hishells_tui.pipeline.workers import Allowance
        from hishells_tui.simulate.injections import Injections

        chosen = self.chosen_runs(runs)
        if known:
            return to_astropy(known_rows(self.engine, chosen, known))
        require_within("injections", injections, 1, 10**5, is_whole=True)
        require_within("score", score, 0, 1)
        require_within("seed", seed, 0, math.inf, is_whole=True)
        ranges = zip(INJECTED_RANGES, (radius_arcmin, v_exp_kms, contrast), strict=True)
        given: dict[str, Any] = {name: _injected_range(name, ends) for name, ends in ranges if ends is not None}
        wanted = Injections(injections, morphologies=_morphologies(morphologies), seed=seed, **given)
        failures = assess_runs(self.engine, chosen, wanted, Allowance.of(jobs, memory_gib))
        stored_runs.refresh_index(self.engine)
        if failures:
            raise CubesFailed(dict.fromkeys(failures.values()), failures)
        return self.completeness(chosen, score)

    def completeness(self, runs: Runs = (), score: float = 0.5) -> "Table":
        """Return the share of the injected shells that assessed runs found with this score.

        Returns
        -------
        astropy.table.Table
            One row for all, one for each morphology, and some for bins of radius, speed and contrast. `by` says
            which, and `low` and `high` are the ends of a bin.
        """
        from hishells_tui.assess.injections import completeness_rows

        require_within("score", score, 0, 1)
        return _as_table(completeness_rows(self.engine, self._assessed(runs), score))

    def reliability(self, runs: Runs = ()) -> "Table":
        """Return how many `candidates` assessed runs have above each `min_score`, and how many are `expected_false`."""
        from hishells_tui.assess.injections import reliability_rows

        return _as_table(reliability_rows(self.engine, self._assessed(runs)))

    def _assessed(self, runs: Runs) -> list[str]:
        ids = [run["run_id"] for run in self.chosen_runs(runs)]
        if not self.rows("SELECT 1 FROM injections WHERE run_id IN ? LIMIT 1", [ids]):
            raise UserError("None of those runs has been assessed. `assess` does that.")
        return ids

    def train(
        self,
        runs: Runs = (),
        *,
        out: PathLike | None = None,
        method: str = DEFAULT_METHOD,
        from_verdicts: bool = False,
        from_list: str | None = None,
        inject: int = 0,
        model: PathLike | None = None,
        skies: int | None = None,
        seed: int = 0,
        overwrite: bool = False,
        jobs: int | None = None,
        memory_gib: float | None = None,
    ) -> "Table":
        """Train a model for `run(model=...)`, as `hishells train` does.

        It starts worker processes, so a script must keep its work under ``if __name__ == "__main__":``.

        Parameters
        ----------
        runs : str, path, or a list of them, optional
            The runs whose cubes it learns from. By default, all.
        out : path, optional
            The new model. By default ./METHOD.npz.
        method : str
        from_verdicts : bool
            Learn from the shells judged shell, likely or false.
        from_list : str, optional
            Learn from the shells of this list that have a velocity.
        inject : int
            Learn from so many shells put in each cube. With none of these three, it rebuilds the standard model.
        model : path, optional
            The model to start from. By default, the standard one.
        skies : int, optional
            The number of simulated cubes to learn from.
        seed : int
        overwrite : bool
            Replace a file that exists.
        jobs, memory_gib
            As for `find_shells`.

        Returns
        -------
        astropy.table.Table
            How many false examples pass with the old and the new model, at the score that keeps the share
            `meta["shells_kept"]` of the shells. `meta["path"]` is the new model, and `meta["card"]` how it was made.
        """
        from hishells_tui.export.files import check_free, writing
        from hishells_tui.pipeline.train import SHELLS_KEPT, Sources, train_model
        from hishells_tui.pipeline.workers import Allowance

        require_within("inject", inject, 0, 10**4, is_whole=True)
        require_within("seed", seed, 0, math.inf, is_whole=True)
        if skies is not None:
            require_within("skies", skies, 16, 10**4, is_whole=True)
        sources, allowance = Sources(from_verdicts, from_list, inject), Allowance.of(jobs, memory_gib)
        if as_list(runs) and not sources:
            raise CombinationError("Say what to learn from those runs: --from-verdicts, --from-list or --inject.")
        path = as_path(out or f"{method}.npz", "out")
        check_free([path], overwrite)
        by_cube = {run["cube_path"]: run for run in self.require().chosen_runs(runs)} if sources else {}
        self.folder.require_lists([from_list] if from_list else [])
        old = method_named(method).load_model(None if model is None else as_path(model, "model"))
        new = train_model(self.engine, old, [*by_cube.values()], sources, seed, skies, path, allowance)
        with writing(path) as file:
            file.write(new.to_bytes())
        table = _as_table(new.card["tests"])
        table.meta.update(path=str(path), shells_kept=SHELLS_KEPT, card=new.card)
        return table


def _as_table(rows: list[Row]) -> "Table":
    return to_astropy(Rows(rows[0] if rows else [], (row.values() for row in rows)))


def _injected_range(name: str, ends: Any) -> Range:
    least, most = INJECTED_RANGES[name]
    low, high = as_range(ends, name)
    if not least <= low <= high <= most:
        raise UserError(f"{name} needs both ends, between {least:g} and {most:g}.")
    return low, high


def _morphologies(names: str | Iterable[str]) -> tuple[str, ...]:
    given = as_list(names) or list(MORPHOLOGIES)
    for name in given:
        require_choice(name, MORPHOLOGIES, "a morphology")
    return tuple(name for name in MORPHOLOGIES if name in given)
