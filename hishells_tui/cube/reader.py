"""Opens any HI cube, reads it within limits onto the search grid, and says how in words."""

import copy
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hishells_tui.arrays import Box
from hishells_tui.cube.bad_data import artefact_channels, blank_blocks, blank_zero_spectra
from hishells_tui.cube.grid import PIXEL_ARCMIN, Coverage, Grid, Voxels, allocate, within_limits, within_range
from hishells_tui.cube.image import LEAST_WEIGHT, Contents, open_weights, read_contents, weightless_pixels
from hishells_tui.cube.observed import ObservedCube
from hishells_tui.cube.options import ReadOptions, reading_of
from hishells_tui.cube.resample import (
    MERCATOR_LIMIT_DEG,
    MOST_WILD_COUNTED,
    ONLY_ZEROS,
    Binning,
    Layout,
    Sampling,
    largest_drift_kms,
    lay_out,
    remove_drift,
)
from hishells_tui.cube.storage import FileImage, Image, errors_naming, image_in_file, image_in_memory
from hishells_tui.errors import UserError

AS_THE_HEADER_SAYS = ReadOptions()
FIELDS_OF_FLAGS = {"--beam": "beam_arcsec", "--frame": "frame", "--unit": "unit", "--velocity-unit": "velocity_unit"}
EVERYTHING = (slice(None),) * 3
LEAST_ZEROS = 12  # in a spectrum or a channel that is taken for padding: rounded noise is zero now and then
CHUNK_PIXELS = 1 << 18  # that are tested against the limits at a time
MOST_ELONGATION = 1.15  # of a round shell, before the user is told


class OutsideLimits(UserError):
    """The cube is sound, but holds nothing of what was asked for. Among a survey's cubes that is no fault."""


def _silently(fraction: float) -> None:
    pass


def open_cube(source: Any, options: ReadOptions = AS_THE_HEADER_SAYS, header: Any = None) -> "Cube":
    """Open an HI cube: read its header and lay out its search grid. The data are read later.

    Parameters
    ----------
    source : str, Path, HDU, HDUList, array or SpectralCube
        A FITS file, or a cube in memory. An array may be masked or a `~astropy.units.Quantity`, and is not changed.
    options : ReadOptions, optional
        Limits, and what the header gets wrong or leaves out.
    header : `~astropy.io.fits.Header`, dict or `~astropy.wcs.WCS`, optional
        The coordinates of an array. A WCS has no unit of brightness and no beam: give those in `options`.

    Returns
    -------
    Cube

    Raises
    ------
    UserError
        If an argument is wrong or the cube cannot be searched. The message names the cause.

    Examples
    --------
    >>> cube = open_cube("cube.fits", ReadOptions(v_kms=(-100, -20)))
    >>> kelvin = cube.read()
    """
    if not isinstance(options, ReadOptions):
        raise UserError(f"options must be a ReadOptions, not a {type(options).__name__}. Give a header as header=.")
    if not isinstance(source, str | os.PathLike):
        try:
            return Cube(image_in_memory(source, header), options)
        except UserError as error:
            if names := [f"{name}=" for flag, name in FIELDS_OF_FLAGS.items() if f"{flag} " in str(error)]:
                raise type(error)(f"{error} In Python, that is {' and '.join(names)}.") from error
            raise
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib raises for a name such as ~cube.fits)
    with errors_naming(str(path)):
        if header is not None:
            raise UserError("a file has its own header. Give header= only with an array.")
        image = image_in_file(path)
    return Cube(image, options)


def cube_of(run: Mapping[str, Any], whole: bool = False) -> "Cube":
    """Open a run's cube again, if it is still what it was. `whole` lifts the run's limits in l, b and v."""
    path, reading = Path(run["cube_path"]), reading_of(run)
    if not path.is_file():
        raise UserError(
            f"{path}: the cube of run {run['run_id']} is no longer there. `hishells runs --locate PATH` finds it."
        )
    if (path.stat().st_size, path.stat().st_mtime_ns) != (run["cube_bytes"], run["cube_mtime_ns"]):
        raise UserError(f"{path} has changed since run {run['run_id']}. Run it again.")
    return open_cube(path, replace(reading, l_deg=None, b_deg=None, v_kms=None) if whole else reading)


class Cube:
    """An HI cube as it is searched: kelvin on square pixels, in channels of about 1.65 km/s. From `open_cube`.

    Attributes
    ----------
    grid : Grid
        The shape, positions and LSR velocities of the voxels. ``grid.header()`` gives them as a FITS header.
    assumptions : tuple of str
        What was assumed in reading the header and, after `read`, what was left out because of the data.
    path : Path or None
        The file, if it was opened from one.
    name : str
        The file's name, or words such as "the array", for messages.
    whole_grid : Grid
        The grid as it would be with no limits.
    coverage : Coverage
        The grid and the limits within which a search of it reports shells.
    """

    def __init__(self, image: Image, options: ReadOptions) -> None:
        self.path = image.path if isinstance(image, FileImage) else None
        self.name = self.path.name if self.path else image.label
        with errors_naming(image.label):
            self._contents = contents = read_contents(image, options)
            whole = lay_out(contents)
            usable = np.isfinite(whole.in_channels(contents.gains))
            if not usable.any():
                if options.blank_v_kms:
                    raise UserError("--blank-v leaves none of its channels. Give the velocities of the bad ones.")
                raise UserError("its header marks every channel as bad. Give a cube with usable ones.")
            self._whole, rows, columns, outside = _pixels_within(whole, contents.period, options)
            self._box = (_channels_within(whole.grid, usable, options), rows, columns)
        self._options, self._band, self.whole_grid = options, _bounding(usable), self._whole.grid
        self._weights = open_weights(Path(options.weights), contents, options.car) if options.weights else None
        self._drift_kms = largest_drift_kms(whole.grid, contents)
        self._drift_channels = round(self._drift_kms / whole.grid.channel_kms)  # less than half a channel is left alone
        self._cut(self._whole, self._box, outside)
        self.coverage = Coverage(self.grid, options)
        self.covered = tuple(slice(0, length) for length in self.grid.shape)

    def _cut(self, layout: Layout, box: Box, outside: np.ndarray | bool = False) -> None:
        """Make this cube a box of a layout, with the pixels of the layout that are `outside` left blank."""
        self._layout = layout.part(box)
        self._outside = np.broadcast_to(outside, layout.grid.shape[1:])[box[1:]]
        vars(self).pop("_left_out", None)
        self.grid = replace(self._layout.grid, reach=layout.reach(self._contents, box))
        choices = _choices(self._contents, self.grid, self._drift_kms, self._options)
        self._from_header = (*self._contents.axes.cards.assumptions, *choices)
        self.assumptions: tuple[str, ...] = self._from_header

    def with_margin(self, pixels: int, kms: float) -> "Cube":
        """The cube with what lies that far around its limits, and around the seam if it goes round the sky.

        Its `coverage` is unchanged, and its `covered` is the box of its grid that holds that.
        """
        whole, (_, height, width) = self._whole, self._whole.grid.shape
        margins = math.ceil(kms / whole.grid.channel_kms), pixels, pixels
        axes = zip(self._box, margins, (self._band, slice(0, height), slice(0, width)), strict=True)
        channels, rows, columns = (slice(max(end.start, c.start - n), min(end.stop, c.stop + n)) for c, n, end in axes)
        corner = [channels.start, rows.start, columns.start]
        if period := self._contents.period:
            margin = min(pixels, width // 2)
            around = range(self._box[2].start - margin, self._box[2].stop + margin)
            whole, columns, corner[2] = whole.round_sky(around, period), slice(0, len(around)), around.start
        wider = copy.copy(self)
        wider._cut(whole, (channels, rows, columns))
        wider.covered = tuple(slice(cut.start - at, cut.stop - at) for cut, at in zip(self._box, corner, strict=True))
        return wider

    def part(self, rows: slice, columns: slice) -> "Cube":
        """Some rows and columns of its grid, as a cube that reads no others."""
        part = copy.copy(self)
        part._cut(self._layout, (slice(None), rows, columns), self._outside)
        return part

    def turned_to(self, l_deg: float, b_deg: float) -> "Cube":
        """For pictures and fits: if its grid goes all round the sky, with the seam far from a place."""
        if not (period := self._contents.period) or self.grid.shape[2] < self.whole_grid.shape[2]:
            return self
        turned, x = copy.copy(self), float(self._whole.grid.to_pixel(l_deg, b_deg)[0])
        turned._cut(self._whole.turned_to(x, period), self._box)
        return turned

    def as_observed(self) -> ObservedCube:
        """For pictures: the file's own pixels and channels, within the limits."""
        contents, options, (depth, ys, xs) = self._contents, self._options, self._layout.samplings
        band = depth.span if options.v_kms else _bounding(np.isfinite(contents.gains))
        is_cut = options.l_deg or options.b_deg or xs.is_circle
        box = band, *(along.span if is_cut else slice(0, along.pixels) for along in (ys, xs))
        directions = -1 if contents.lsr_kms[0] > contents.lsr_kms[-1] else 1, ys.direction, xs.direction
        channels, rows, columns = (range(cut.start, cut.stop)[::way] for cut, way in zip(box, directions, strict=True))
        return ObservedCube(contents, channels, rows, columns, self._weights)

    def __repr__(self) -> str:
        return "\n".join(f"{label:14}{text}" for label, text in self.describe())

    def describe(self) -> list[tuple[str, str]]:
        """Labels and texts that say what the file holds, how it is searched and what was assumed."""
        notes = [("Assumed" if note in self._from_header else "Found", note) for note in self.assumptions]
        return _facts(self._contents, self._layout, self.grid) + notes

    def read(
        self, threads: int = 1, scratch: Path | None = None, progress: Callable[[float], None] = _silently
    ) -> Voxels:
        """Read the whole search grid, in one pass over the data.

        Parameters
        ----------
        threads : int, optional
            How many threads may read at once.
        scratch : Path, optional
            A folder in which to keep the result as a file, for a cube that is larger than memory.
        progress : callable, optional
            Called with the fraction that has been read.

        Returns
        -------
        ndarray
            [channel, y, x] in float32 kelvin, with NaN for blank. With `scratch`, an object that is sliced like one.
        """
        if not isinstance(threads, int | np.integer) or threads < 1:
            raise UserError(f"threads must be a whole number from 1, not {threads!r}.")
        if scratch is not None and not Path(scratch).is_dir():
            raise UserError(f"{scratch}: there is no such folder.")
        voxels = allocate(self.grid.shape, scratch)
        binning = self._bin(voxels, EVERYTHING, threads, progress)
        file_channel = self._contents.spectrum.channel_kms / self.grid.channel_kms
        artefacts = artefact_channels(voxels, file_channel)
        for channel in np.flatnonzero(artefacts).tolist():
            voxels[channel] = np.nan
        if artefacts.any():
            blank_zero_spectra(voxels, self._contents.source.scale * (self._contents.source.image.dtype.kind != "f"))
        depth, ys, xs = self._layout.samplings
        blocks = blank_blocks(voxels, file_channel, depth.whole != 1, (ys.whole, xs.whole) != (1, 1))
        if self._drift_channels:
            remove_drift(voxels, self.grid, self._contents)
        self.assumptions = (*self._from_header, *_findings(self._layout, binning, artefacts, blocks))
        return voxels

    def __getitem__(self, key: Box | slice) -> np.ndarray:
        """Read a part of the search grid, as in ``cube[10:20, :, 5:50]``.

        It is that part of what `read` gives, but with the artefacts that only the whole cube gives away.
        """
        cuts = key if isinstance(key, tuple) else (key,)
        if len(cuts) > 3 or not all(isinstance(cut, slice) and cut.step in (None, 1) for cut in cuts):
            raise UserError("A cube takes up to three slices with no step, as in cube[10:20, :, 5:50].")
        channels, rows, columns = *cuts, *EVERYTHING[len(cuts) :]
        wanted, margin = range(self.grid.shape[0])[channels], self._drift_channels and self._drift_channels + 1
        first = max(0, wanted.start - margin)
        box = (slice(first, wanted.stop + margin), rows, columns)
        grid = self.grid.part(*box)
        voxels = np.empty(grid.shape, np.float32)
        if voxels.size:
            self._bin(voxels, box, 1, _silently)
            if margin:
                remove_drift(voxels, grid, self._contents)
        return voxels[wanted.start - first : wanted.stop - first]

    @cached_property
    def _left_out(self) -> np.ndarray:
        """The pixels of the grid that are outside the limits, or that touch one with no weight."""
        if self._weights is None:
            return self._outside
        return self._outside | self._layout.touching(weightless_pixels(self._weights))

    def _bin(self, voxels: Voxels, box: Box, threads: int, progress: Callable[[float], None]) -> Binning:
        layout = self._layout.part(box)
        left_out = self._left_out[box[1:]]
        binning = Binning(self._contents, layout.samplings)
        with errors_naming(self._contents.source.image.label):
            binning.run(voxels, threads, progress, verify=box is EVERYTHING)
        # With a beam for each channel, the mean of the fluxes is the brightness times the mean of 1 / gain.
        gains = 1 / layout.in_channels(1 / self._contents.gains)
        if binning.in_spectra.size >= LEAST_ZEROS:
            gains[layout.in_channels(binning.in_channels == ONLY_ZEROS, cut=True) > 0] = np.nan
        if binning.in_channels.size >= LEAST_ZEROS and (padding := binning.in_spectra == ONLY_ZEROS).any():
            left_out = left_out | layout.touching(padding, cut=True)
        for channel in np.flatnonzero((gains != 1) | left_out.any()).tolist():
            voxels[channel] = np.where(left_out, np.nan, voxels[channel] * np.float32(gains[channel]))
        return binning


def _channels_within(grid: Grid, usable: np.ndarray, limits: ReadOptions) -> slice:
    """From the first to the last channel that is usable and within the limits."""
    velocities = grid.velocity(np.arange(grid.shape[0]))
    wanted = usable & within_range(velocities, limits.v_kms)
    if limits.v_kms and not wanted.any():  # the range may lie between two centres
        wanted = usable & (np.abs(velocities - np.mean(limits.v_kms)) <= grid.channel_kms / 2)
    if not wanted.any():
        first, last = velocities[usable][[0, -1]]
        raise OutsideLimits(
            f"none of its usable channels, from {first:.1f} to {last:+.1f} km/s, is in the range given with --v."
        )
    return _bounding(wanted)


def _pixels_within(layout: Layout, period: int | None, limits: ReadOptions) -> tuple[Layout, slice, slice, np.ndarray]:
    """The layout, the rows and columns of it that hold the limits, and which of its pixels are outside them.

    If the limits cross the seam of a map that goes round the sky, the layout is turned so that they do not.
    """
    _, rows, columns = layout.grid.shape
    if not limits.l_deg and not limits.b_deg:
        return layout, slice(0, rows), slice(0, columns), np.array(False)
    inside = _inside(layout.grid, limits)
    used = np.flatnonzero(inside.max(0))
    if not used.size:
        footprint = layout.grid.footprint()
        sky = f"l {_longitudes(footprint)}, b {_latitudes(footprint)}"
        raise OutsideLimits(f"it covers {sky}, with no pixel inside the limits given with --l and --b.")
    gaps = np.diff(used)
    if period and gaps.size and gaps.max() > used[0] + columns - used[-1]:
        widest = int(gaps.argmax())
        layout = layout.turned_to(((used[widest] + used[widest + 1] + columns) / 2) % columns, period)
        inside = _inside(layout.grid, limits)
    return layout, _bounding(inside.max(1)), _bounding(inside.max(0)), ~inside


def _inside(grid: Grid, limits: ReadOptions) -> np.ndarray:
    _, rows, columns = grid.shape
    inside = np.empty((rows, columns), bool)
    for y in np.array_split(np.arange(rows), min(rows, 1 + inside.size // CHUNK_PIXELS)):
        inside[y] = within_limits(limits, *grid.to_galactic(np.arange(columns), y[:, None]))
    return inside


def _bounding(wanted: np.ndarray) -> slice:
    first, last = np.flatnonzero(wanted)[[0, -1]].tolist()
    return slice(first, last + 1)


def _facts(contents: Contents, layout: Layout, grid: Grid) -> list[tuple[str, str]]:
    """What the file holds, and the grid on which it is searched."""
    image, projection, beam = contents.source.image, contents.projection, contents.beam
    channels, rows, columns = contents.shape
    sky = Grid((channels, rows, columns), 0, 0, None, 0, projection).footprint()
    width, height = projection.pixel_sides_arcmin((columns - 1) / 2, (rows - 1) / 2)
    stored = [f"{' x '.join(map(str, image.shape[::-1]))} {image.dtype.name}", *image.remarks]
    system = "Galactic" if projection.system == "GALACTIC" else f"{projection.system} {projection.equinox or ''}"
    velocities = _kms(contents.lsr_kms)
    if (usable := _kms(contents.lsr_kms[np.isfinite(contents.gains)])) != velocities:
        velocities += f", usable from {usable}"
    spectrum, gain = contents.spectrum, np.nanmedian(contents.gains)
    beam_text = beam and f"{_angles(beam.major_arcsec / 60, beam.minor_arcsec / 60)} ({beam.source})"
    searched, (depth, ys, xs) = grid.footprint(), layout.samplings
    band = _kms([searched["v_min_kms"], searched["v_max_kms"]])
    return [
        ("File", image.label),
        ("Stored as", ", ".join(stored)),
        ("Axes", f"{contents.axes.names} ({system.strip()})"),
        ("Longitude", _longitudes(sky)),
        ("Latitude", _latitudes(sky)),
        ("LSR velocity", velocities),
        ("Pixels", _angles(width, height)),
        ("Channels", f"{spectrum.channel_kms:.3f} km/s, as {spectrum.convention} in the {spectrum.frame} frame"),
        ("Beam", beam_text or "none given"),
        ("Brightness", "K" if gain == 1 else f"1 {contents.unit} is {gain:.5g} K"),
        ("Search grid", f"{grid.shape[2]} x {grid.shape[1]} pixels of {_angles(grid.pixel_arcmin)} ({_how(xs, ys)})"),
        ("", f"{grid.shape[0]} channels of {grid.channel_kms:.3f} km/s ({_how(depth)})"),
        ("", f"l {_longitudes(searched)}, b {_latitudes(searched)}, {band}"),
    ]


def _choices(contents: Contents, grid: Grid, drift_kms: float, options: ReadOptions) -> list[str]:
    """What was decided in laying out the grid."""
    notes = []
    _, rows, columns = grid.shape
    if contents.beam is None:
        notes.append(
            f"The header gives no beam: pixels finer than {PIXEL_ARCMIN} arcmin are binned to about that. "
            "Give --beam ARCSEC to search at the beam's size."
        )
    if contents.spectrum.frame != "LSR":
        left = f"which is right to {drift_kms:.2f} km/s everywhere"
        moved = f"and up to {drift_kms:.1f} km/s more or less elsewhere"
        notes.append(
            f"The velocities are taken to the LSR by adding {contents.step_kms:+.2f} km/s at the middle of the map, "
            f"{moved if round(drift_kms / grid.channel_kms) else left}."
        )
    if grid.projection.code != contents.projection.code:
        notes.append(
            "The map is redrawn in Mercator's projection, which keeps shells round, "
            f"up to {MERCATOR_LIMIT_DEG:g} degrees from its equator."
        )
    x, y = np.meshgrid(np.linspace(0, columns - 1, 9), np.linspace(0, rows - 1, 9))
    if (elongation := np.fmax.reduce(grid.projection.elongation(x, y), None)) > MOST_ELONGATION:
        notes.append(
            f"The {grid.projection.code} projection makes a round shell up to {elongation:.1f} times as long as it is "
            "wide, and such shells may be missed. Regrid the map to CAR or STG to find them."
        )
    if contents.period:
        notes.append("The map goes all round the sky: its two ends are joined.")
    if options.blank_v_kms:
        ends = np.clip(options.blank_v_kms, contents.lsr_kms.min(), contents.lsr_kms.max())
        if ranges := [_kms(run) for run in ends if run[0] < run[1]]:
            notes.append(f"The channels at {', '.join(ranges)} are left out, as --blank-v asks.")
    if options.weights:
        notes.append(f"Pixels with under {LEAST_WEIGHT:.0%} of the usual weight in {options.weights} are left out.")
    return notes


def _findings(layout: Layout, binning: Binning, artefacts: np.ndarray, blocks: np.ndarray) -> list[str]:
    """What was left out on reading the data."""
    empty = layout.in_channels(binning.in_channels <= ONLY_ZEROS, cut=True) > 0.499
    if empty.all():
        return ["Every voxel is blank or zero."]
    padded, wild = int((binning.in_spectra == ONLY_ZEROS).sum()), len(binning.wild)
    notes = [f"{padded:,} pixels are zero in every channel: they are left out as padding."] if padded else []
    if wild:
        count = f"{wild:,}" if wild < MOST_WILD_COUNTED else f"At least {MOST_WILD_COUNTED:,}"
        voxels = "1 wild voxel is" if wild == 1 else f"{count} wild voxels are"
        notes.append(f"{voxels} blanked: infinite, or too bright or too dark to be the sky.")
    for channels, what in (
        (empty, "are blank or all zero"),
        (artefacts, "hold artefacts, and are left out"),
        (blocks, "hold a block of one value, which is blanked as no data"),
    ):
        if channels.any():
            starts, stops = np.flatnonzero(np.diff(channels, prepend=False, append=False)).reshape(-1, 2).T
            runs = [_kms(layout.grid.velocity(run)) for run in zip(starts, stops - 1, strict=True)]
            notes.append(f"The channels at {', '.join(runs[:8])}{' and others' * (len(runs) > 8)} {what}.")
    return notes


def _kms(velocities: np.ndarray | list[float]) -> str:
    low, high = np.min(velocities), np.max(velocities)
    return f"{low:+.2f} km/s" if low == high else f"{low:+.2f} to {high:+.2f} km/s"


def _longitudes(footprint: dict[str, float]) -> str:
    return "{l_min_deg:.3f} to {l_max_deg:.3f} deg".format(**footprint)


def _latitudes(footprint: dict[str, float]) -> str:
    return "{b_min_deg:+.3f} to {b_max_deg:+.3f} deg".format(**footprint)


def _angles(*arcmin: float | np.ndarray) -> str:
    """The two sides of a pixel or a beam, or one if they are the same."""
    scale, unit = (1, "arcmin") if min(map(float, arcmin)) > 1.15 else (60, "arcsec")
    digits = 2 if scale == 1 else 1
    return f"{' x '.join(dict.fromkeys(f'{scale * side:.{digits}f}' for side in arcmin))} {unit}"


def _how(*samplings: Sampling) -> str:
    if all(sampling.whole == 1 for sampling in samplings):
        return "as in the file"
    if all(sampling.widths.max() == 1 for sampling in samplings):
        return "interpolated"
    return f"binned {' x '.join(f'{np.median(sampling.widths):.3g}' for sampling in samplings)} to 1"
