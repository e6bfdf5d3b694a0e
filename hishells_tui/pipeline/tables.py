"""Turns a method's pixels and channels into the catalog's rows, on the sky and with units, and back."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from hishells_tui.arrays import Array, Table, spread
from hishells_tui.cube.grid import Grid, Voxels, footprint_within, within_limits
from hishells_tui.cube.reader import Cube
from hishells_tui.cube.sky import galactic_to_icrs, offset, position_angle_deg
from hishells_tui.measure import masses
from hishells_tui.physics.distances import kinematic_distances, shell_names
from hishells_tui.shell import COLUMNS, ShellTable, stretch_and_shear

MOST_SAMPLES = (8, 256, 256)  # channels, rows and columns, to tell how much of a map is blank
DISC_EDGE_K_KMS = 1 / 0.01460  # one solar mass of HI per square pc, the usual edge of a galaxy's disc
DISC_SMOOTHING = 5  # samples along a side


def on_sky(places: Table, grid: Grid) -> Table:
    """Turn the columns channel, y and x into l_deg, b_deg and v_lsr_kms."""
    l_deg, b_deg = grid.to_galactic(places["x"], places["y"])
    return Table({"l_deg": l_deg, "b_deg": b_deg, "v_lsr_kms": grid.velocity(places["channel"])})


def on_grid(rows: Sequence[Mapping[str, Any]], grid: Grid) -> ShellTable:
    """The centres, sizes and scores of rows of the catalog. What is NULL or absent there is NaN here."""
    names = ("l_deg", "b_deg", "v_lsr_kms", "radius_arcmin", "v_exp_kms", "score")
    l_deg, b_deg, v_kms, radius_arcmin, v_exp_kms, score = (
        np.array([row.get(name) for row in rows], float) for name in names
    )
    x, y = grid.to_pixel(l_deg, b_deg)
    sizes = {"radius_px": radius_arcmin / grid.pixel_arcmin_at(x, y), "v_exp_channels": v_exp_kms / grid.channel_kms}
    return ShellTable({"channel": grid.channel(v_kms), "y": y, "x": x, "score": score} | sizes)


def shells_on_sky(shells: ShellTable, grid: Grid) -> Table:
    """Each column under its name in the catalog and in its unit there, as shell.COLUMNS declares."""
    scaled = shells.scaled(grid.pixel_arcmin_at(shells["x"], shells["y"]), grid.channel_kms)
    stored = {stored_as: column for name, column in scaled.items() if (stored_as := COLUMNS[name].stored_as)}
    rows = on_sky(shells, grid) | stored
    return rows | _outline_on_sky(shells, rows, grid) if "stretch" in shells else rows


def _outline_on_sky(shells: ShellTable, centres: Table, grid: Grid) -> dict[str, Array]:
    shell = shells.geometry
    along_major_axis = grid.to_galactic(shell.x + np.cos(shell.angle_rad), shell.y + np.sin(shell.angle_rad))
    angle_deg = position_angle_deg(centres["l_deg"], centres["b_deg"], *along_major_axis) % 180
    columns = {"axis_ratio": shell.axis_ratio, "angle_deg": angle_deg}
    if "ellipticity_error" in shells:
        columns["axis_ratio_error"] = 2 * shells["ellipticity_error"] * shell.axis_ratio
        columns["angle_error_deg"] = np.degrees(np.arctan2(shells["ellipticity_error"], shell.ellipticity)) / 2
        is_fitted = shell.ellipticity > 0  # an exact circle was assumed, not measured
        columns = {name: np.where(is_fitted, column, np.nan) for name, column in columns.items()}
    return columns


def outline_on_grid(shell: Mapping[str, Any], grid: Grid) -> dict[str, Array]:
    """The stretch and shear of a row of the catalog, as the columns of one shell."""
    l_deg, b_deg, angle = shell["l_deg"], shell["b_deg"], np.radians(shell["angle_deg"] or 0)
    along_major_axis = offset(l_deg, b_deg, grid.pixel_arcmin * np.sin(angle), grid.pixel_arcmin * np.cos(angle))
    dx, dy = np.subtract(grid.to_pixel(*along_major_axis), grid.to_pixel(l_deg, b_deg))
    stretch, shear = stretch_and_shear(shell["axis_ratio"], np.arctan2(dy, dx))
    return {"stretch": np.array([stretch]), "shear": np.array([shear])}


def candidate_rows(shells: ShellTable, grid: Grid, rotation_curve: str, is_extragalactic: bool = False) -> Table:
    """The columns of `candidates` that the method gave, with names and distances."""
    rows = shells_on_sky(shells, grid)
    l_deg, b_deg, v_kms = rows["l_deg"], rows["b_deg"], rows["v_lsr_kms"]
    ra_deg, dec_deg = galactic_to_icrs(l_deg, b_deg)
    names = shell_names(l_deg, b_deg, v_kms, is_extragalactic)
    distances = kinematic_distances(l_deg, b_deg, v_kms, rotation_curve)
    versions = np.full(len(rows), masses.VERSION)
    return rows | {"name": names, "ra_deg": ra_deg, "dec_deg": dec_deg, "measurement_version": versions} | distances


def coverage_columns(cube: Cube, voxels: Voxels) -> dict[str, object]:
    """The columns of `runs` that say where a run reports shells."""
    grid, limits = cube.coverage.grid, cube.coverage.limits
    channels, y, x = (range(n)[:: 1 + n // most] for n, most in zip(grid.shape, MOST_SAMPLES, strict=True))
    band, rows, columns = (
        slice(cut.start, cut.stop, picked.step) for cut, picked in zip(cube.covered, (channels, y, x), strict=True)
    )
    has_data = np.asarray(np.isfinite(voxels[band, rows, columns]).any(0))
    if limits.l_deg or limits.b_deg:
        has_data &= within_limits(limits, *grid.to_galactic(x, np.array(y)[:, None]))
    column_k_kms, blank_channels = np.zeros(has_data.shape), []
    for channel in range(grid.shape[0]):
        plane_k = voxels[band.start + channel, rows, columns]
        column_k_kms += grid.channel_kms * np.nan_to_num(plane_k)
        if np.isnan(plane_k).all():
            blank_channels.append(channel)
    shares = {"sky_fraction": float(has_data.mean()), "gas_fraction": float(_disc(column_k_kms, has_data).mean())}
    # A limit lies between the last centre within it and the next.
    footprint = footprint_within(cube.with_margin(1, grid.channel_kms).grid.footprint(), limits)
    return {"grid_header": grid.header_text(), "blank_channels": json.dumps(blank_channels), **shares, **footprint}


def _disc(column_k_kms: Array, has_data: Array) -> Array:
    """Mark the part of a map that lies inside the edge of the gas, with its holes."""
    steps = np.diff(column_k_kms)[has_data[:, 1:] & has_data[:, :-1]]
    noise_k_kms = spread(steps) / 2**0.5 / DISC_SMOOTHING
    is_gas = ndimage.uniform_filter(column_k_kms, DISC_SMOOTHING) > max(DISC_EDGE_K_KMS, 3 * noise_k_kms)
    return ndimage.binary_fill_holes(is_gas) & has_data
