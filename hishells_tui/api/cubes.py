"""Open, simulate or search a cube, or fit one shell in it, with no catalog."""

import math
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hishells_tui.catalog import schema
from hishells_tui.catalog.query.engine import Engine
from hishells_tui.catalog.query.shells import all_with_physics
from hishells_tui.catalog.reviewer import GEOMETRY, with_geometry
from hishells_tui.catalog.rows import to_astropy
from hishells_tui.catalog.storage.folder import Folder, token
from hishells_tui.cube.options import CHOICES as CHOICES
from hishells_tui.cube.options import ReadOptions as ReadOptions
from hishells_tui.cube.options import checked as checked
from hishells_tui.detect.registry import DEFAULT_METHOD as DEFAULT_METHOD
from hishells_tui.detect.registry import METHODS as METHODS
from hishells_tui.detect.registry import make_settings as make_settings
from hishells_tui.detect.registry import method_named
from hishells_tui.errors import UserError
from hishells_tui.inputs import (
    DEFAULT_CURVE,
    FITTED_MORPHOLOGIES,
    Distance,
    PathLike,
    as_path,
    optional_distance,
    refuse_unknown,
    require_choice,
    require_within,
)

if TYPE_CHECKING:
    from astropy.table import Row, Table

    from hishells_tui.cube.reader import Cube
    from hishells_tui.pipeline.fit import Source
    from hishells_tui.pipeline.recipe import Recipe

READING = tuple(field.name for field in fields(ReadOptions))
KINDS_OF_GAS = ("cascade", "clouds", "filaments", "blown", "perseus")


def find_shells(
    cube: Any,
    header: Any = None,
    method: str = DEFAULT_METHOD,
    *,
    model: PathLike | None = None,
    jobs: int | None = None,
    memory_gib: float | None = None,
    distance_kpc: float | None = None,
    distance_error_kpc: float | None = None,
    **settings: Any,
) -> "Table":
    """Search a cube for shells, as `hishells run` does, but with no catalog.

    Parameters
    ----------
    cube : path, HDU, array, SpectralCube or Cube
        Anything that `open_cube` takes or gives.
    header : astropy.io.fits.Header or astropy.wcs.WCS, optional
        The coordinates of an array.
    method : str
        "multiscale" or "daigle2003".
    model : path, optional
        A model that `hishells train` wrote. By default, the shipped one.
    jobs : int, optional
        Threads to use. By default, half the cores.
    memory_gib : float, optional
        Memory to use. What does not fit goes to a temporary folder.
    distance_kpc, distance_error_kpc : float or Quantity, optional
        One distance for all the shells. With it, the table also has the sizes, masses, ages and energies of `shells`.
    **settings
        The method's settings, as `hishells run --help` lists them, or `settings`, a TOML file of them. Also the
        reading options of `open_cube`.

    Returns
    -------
    astropy.table.Table
        The columns of the view `candidates`, with units, best first. `meta["notes"]` says what was assumed about the
        cube. For a path, `run_id` and `candidate_id` are those that a run would give; otherwise they are masked.

    Raises
    ------
    UserError
        If an argument is wrong, or the cube cannot be searched.

    Examples
    --------
    >>> shells = find_shells("cube.fits", v_kms=(-120, -20), min_score=0.5)
    """
    from hishells_tui.catalog.storage.parquet import conformed
    from hishells_tui.pipeline.run import search_cube
    from hishells_tui.pipeline.workers import Allowance

    recipe, allowance = as_recipe(method, model, settings), Allowance.of(jobs, memory_gib)
    distance, opened = as_distance(distance_kpc, distance_error_kpc), as_cube(cube, header, recipe)
    run_id = recipe.run_id(opened.path) if opened.path and opened is not cube else None
    candidates, notes = search_cube(opened, recipe.at(distance), allowance, run_id)
    rows = conformed("stored_candidates", {"run_id": run_id, **candidates.columns})
    if distance:
        table = to_astropy(all_with_physics(_engine_without_catalog(), rows, distance))
    else:
        table = to_astropy(rows, "candidates")
    table.meta["notes"] = notes
    return table


def fit_shell(
    cube: Any,
    l_deg: float,
    b_deg: float,
    v_lsr_kms: float | None = None,
    radius_arcmin: float | None = None,
    v_exp_kms: float | None = None,
    hold: str | Iterable[str] = (),
    *,
    axis_ratio: float | None = None,
    angle_deg: float | None = None,
    morphology: str | None = None,
    distance_kpc: float | None = None,
    distance_error_kpc: float | None = None,
    header: Any = None,
    method: str = DEFAULT_METHOD,
    model: PathLike | None = None,
    **settings: Any,
) -> "Row":
    """Fit and measure one shell from a rough guess, however low its score, as `hishells fit` does.

    Parameters
    ----------
    cube : path, HDU, array, SpectralCube or Cube
        Anything that `open_cube` takes or gives. Only the part around the guess is read.
    l_deg, b_deg, v_lsr_kms : float or Quantity
        A rough centre. Without a velocity, the whole band is searched.
    radius_arcmin, v_exp_kms : float or Quantity, optional
        A rough size.
    hold : str or list of str, optional
        What keeps the value given: "centre", "v", "radius", "v_exp", "axis_ratio", "angle" or "all". The parameters'
        names will also do.
    axis_ratio, angle_deg : float, optional
        The minor axis over the major, and the angle of the major axis from Galactic north through east, to be held.
    morphology : {"expanding", "stalled", "fast"}, optional
        The shell is measured as one of this kind. By default, the method decides.
    distance_kpc, distance_error_kpc : float or Quantity, optional
        Its distance. By default, the kinematic one.
    header, method, model, **settings
        As for `find_shells`.

    Returns
    -------
    astropy.table.Row
        The columns of the view `candidates`, with the distance, sizes, masses, ages and energies of `shells`. Their
        units are in its `table`. `p_value` is the share of control places at which the same fit does as well.
        `Catalog.figure` and a reviewer's `add_shell` take it as it is.

    Raises
    ------
    UserError
        If an argument is wrong, or the place is outside the cube, blank or without gas.

    Examples
    --------
    >>> shell = fit_shell("cube.fits", 138.0, -1.0, -94, radius_arcmin=35)
    """
    from hishells_tui.pipeline.fit import Source

    guess = as_guess({}, l_deg, b_deg, v_lsr_kms, radius_arcmin, v_exp_kms, axis_ratio, angle_deg, morphology)
    recipe, distance = as_recipe(method, model, settings), as_distance(distance_kpc, distance_error_kpc)
    source = Source(as_cube(cube, header, recipe), recipe, recipe.rotation_curve or DEFAULT_CURVE)
    return fitted_row(_engine_without_catalog(), source, guess, hold, None, distance)


def open_cube(source: Any, header: Any = None, **reading: Any) -> "Cube":
    """Open a cube as a search sees it: in kelvin, on the search grid.

    Parameters
    ----------
    source : path, HDU, array or SpectralCube
        A FITS file, or a cube in memory.
    header : astropy.io.fits.Header or astropy.wcs.WCS, optional
        The coordinates of an array.
    **reading
        What the header lacks or has wrong: `beam_arcsec`, `frame`, `unit`, `velocity_unit` and `car`. The path of a
        map of `weights`. Limits, each a pair: `l_deg`, `b_deg` and `v_kms`. Bad channels, as a pair or a list of
        pairs: `blank_v_kms`.

    Returns
    -------
    Cube
        `read()` gives float32 kelvin as [channel, y, x], `grid` its coordinates, and `assumptions` what was assumed.

    Raises
    ------
    UserError
        If an argument is wrong, or the cube cannot be searched.
    """
    from hishells_tui.cube import reader

    refuse_unknown(reading, READING)
    return reader.open_cube(source, ReadOptions(**reading), header)


def simulate(
    path: PathLike,
    kind: str = "cascade",
    *,
    shells: int = 12,
    pixels: int = 192,
    l_deg: float = 135,
    seed: int = 0,
    overwrite: bool = False,
) -> "Table":
    """Write a simulated FITS cube, and its shells as a table beside it, as `hishells simulate` does.

    Parameters
    ----------
    path : path
        The cube to write.
    kind : {"cascade", "clouds", "filaments", "blown", "perseus"}
        The kind of gas. "perseus" is the pure turbulence of Daigle et al. (2003): a fixed cube with no shells.
    shells : int
        Fewer are made if they do not fit.
    pixels : int
        The side of the map, in pixels of 1.2 arcmin.
    l_deg : float
        The longitude of the centre.
    seed : int
    overwrite : bool
        Replace files that exist.

    Returns
    -------
    astropy.table.Table
        The shells, with units. `meta["path"]` is their CSV file.
    """
    import pyarrow as pa

    from hishells_tui.export.files import check_free, writing
    from hishells_tui.pipeline.simulated import write_simulation
    from hishells_tui.render.text import csv_lines

    require_choice(kind, KINDS_OF_GAS, "a kind of gas")
    require_within("shells", shells, 0, 1000, is_whole=True)
    require_within("pixels", pixels, 32, 1024, is_whole=True)
    require_within("l_deg", l_deg, 0, 360)
    require_within("seed", seed, 0, math.inf, is_whole=True)
    cube = as_path(path, "A cube")
    beside = cube.with_name(f"{cube.name.partition('.fit')[0]}.truth.csv")
    check_free([cube, beside], overwrite)
    with writing(cube) as cube_file, writing(beside) as table_file:
        truth = write_simulation(cube_file, kind, seed, pixels, shells, l_deg)
        table_file.writelines(f"{line}\n".encode() for line in csv_lines(list(truth.columns), truth.rows()))
    table = to_astropy(pa.table(truth.columns), "candidates")
    table.meta["path"] = str(beside)
    return table


# What these share with the methods of a catalog


def fitted_row(
    engine: Engine,
    source: "Source",
    guess: Mapping[str, Any],
    hold: str | Iterable[str],
    start: dict[str, Any] | None,
    distance: Distance | None,
) -> "Row":
    """Fit a shell, and return it as a row that also carries what is needed to draw it and to keep it.

    That is its `gas`, its `measurement`, the `distance` that was given, and the shell that was its `start`.
    """
    from hishells_tui.catalog.storage.parquet import conformed
    from hishells_tui.pipeline.fit import fit_in, held_values

    measurement = fit_in(source, guess, held_values(hold) | guess["held"])
    candidate = conformed("stored_candidates", {name: [value] for name, value in measurement.shell.items()})
    row = to_astropy(all_with_physics(engine, candidate, distance, start or source.run))[0]
    row.gas, row.measurement, row.distance, row.start = source.turned_to(guess).gas, measurement, distance, start
    row.table.meta["notes"] = [note for note in (source.note, source.recipe.note) if note]
    return row


def as_recipe(method: str, model: PathLike | None, given: Mapping[str, Any], overrides: Iterable[str] = ()) -> "Recipe":
    """`given` has settings, their file and reading options, and `overrides` has more settings as `NAME=VALUE`."""
    from hishells_tui.pipeline.recipe import Recipe

    settings = [field.name for field in fields(method_named(method).settings)]
    refuse_unknown(given, [*settings, "settings", *READING])
    return Recipe.of(
        method,
        None if given.get("settings") is None else as_path(given["settings"], "settings"),
        [*overrides, *(f"{name}={given[name]}" for name in settings if name in given)],
        None if model is None else as_path(model, "model"),
        ReadOptions(**{name: given[name] for name in READING if name in given}),
    )


def as_cube(cube: Any, header: Any, recipe: "Recipe") -> "Cube":
    from hishells_tui.cube import reader

    if not isinstance(cube, reader.Cube):
        return reader.open_cube(cube, recipe.reading, header)
    if header is not None or recipe.reading != ReadOptions():
        raise UserError("That cube is open already. Give its header and reading options to open_cube.")
    return cube


def as_guess(start: Mapping[str, Any], *values: Any) -> dict[str, Any]:
    """Put a centre, a radius, a speed, an outline and a morphology in the place of a shell's own, if they are given.

    The result's `held` has what is always held if it is given.
    """

    *geometry, axis_ratio, angle_deg, morphology = values
    given = {name: _in_its_unit(name, value) for name, value in zip(GEOMETRY, geometry, strict=True)}
    needed = () if start else ("l_deg", "b_deg")
    guess = with_geometry(dict(start), {n: value for n, value in given.items() if value is not None or n in needed})
    if axis_ratio is not None:
        require_within("axis_ratio", axis_ratio, 0.2, 1)
        guess |= {"axis_ratio": float(axis_ratio), "axis_ratio_error": None}
    if (angle_deg := _in_its_unit("angle_deg", angle_deg)) is not None:
        require_within("angle_deg", angle_deg, -360, 360)
        guess |= {"angle_deg": float(angle_deg) % 180, "angle_error_deg": None}
    if morphology is not None:
        require_choice(morphology, FITTED_MORPHOLOGIES, "a morphology")
        guess |= {"morphology": morphology, "v_exp_is_limit": morphology == "stalled"}
    held = {"axis-ratio": axis_ratio, "angle": angle_deg, "morphology": morphology}
    return guess | {"held": {key for key, value in held.items() if value is not None}}


def as_distance(kpc: Any, error_kpc: Any) -> Distance | None:
    return optional_distance(_in_its_unit("distance_kpc", kpc), _in_its_unit("distance_error_kpc", error_kpc))


def _in_its_unit(column: str, value: Any) -> Any:
    """A Quantity as a number in the unit of that column. Anything else is left as it is."""
    if not hasattr(value, "to_value"):
        return value
    unit = schema.describe("shells", column, "").unit
    try:
        return value.to_value(unit)
    except ValueError:  # as astropy's UnitsError is
        raise UserError(f"{column} cannot be in {value.unit}. Give it in {unit}.") from None


@cache
def _engine_without_catalog() -> Engine:
    """An engine that has only the schema's formulas. Nothing is ever written to its folder, which does not exist."""

    return Engine(Folder(Path(tempfile.gettempdir()) / f"hishells-{token()}"), threads=1)
