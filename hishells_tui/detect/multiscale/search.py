"""Takes a cube through the default method: shells are proposed and fitted tile by tile, ranked, and kept once each."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy import ndimage

from hishells_tui.arrays import Array, Shape, halve
from hishells_tui.cube.grid import Grid, Voxels
from hishells_tui.detect.multiscale import MultiscaleSettings
from hishells_tui.detect.multiscale.features import Fitter
from hishells_tui.detect.multiscale.maps import Maps, octave_maps
from hishells_tui.detect.multiscale.pixel_scores import detection
from hishells_tui.detect.multiscale.propose import CAP, CAVITY, RADII_PX, Proposer
from hishells_tui.detect.multiscale.pyramid import (
    SEAM_SLACK,
    Level,
    Tile,
    faint_bands,
    halved,
    level_tiles,
    octaves_for,
    pyramid,
    searched_box,
)
from hishells_tui.detect.multiscale.rank import Ranker, departures, with_features, with_rivals
from hishells_tui.detect.multiscale.selection import distinct_shells, flagged, within_settings
from hishells_tui.detect.multiscale.whiten import MatchedFilter, fill_absorbers, find_absorbers, whiten
from hishells_tui.detect.radio_sources import without_holes_as_absorbers
from hishells_tui.detect.workspace import Detection, Workspace, with_idle_threads
from hishells_tui.errors import UserError
from hishells_tui.shell import (
    CAP_SPEED,
    CENTRE,
    CENTRE_AND_SIZE,
    FAST_CHANNELS,
    ShellTable,
    shifted,
)

LENIENT_RESPONSE, LENIENT_SCORE = 3.8, 1e-3  # weaker fits add nothing to a probe
LEAST_RESPONSE = 0.1  # the ranker takes its log, and far from any peak it may be negative
FIT_REACH = 0.8  # in a proposal's sizes: how far its centre may move as it is fitted
FIT_ROUNDS = 3
MOST_REACH = 16  # the same in pixels and channels, for the largest of a level

Columns = dict[str, Array]


def detect(voxels: Voxels, grid: Grid, ranker: Ranker, settings: MultiscaleSettings, work: Workspace) -> Detection:
    """Find the shells of a cube in kelvin, on the search grid."""
    levels = pyramid(voxels, octaves_for(voxels.shape, settings, RADII_PX), work)
    return detection(_candidates(voxels, levels, grid, ranker, settings, work), levels, voxels, settings, work)


def lenient_fits(
    voxels: Voxels, grid: Grid, ranker: Ranker, settings: MultiscaleSettings, work: Workspace, near: ShellTable
) -> ShellTable:
    """The fits of far weaker peaks than a search tries, about the boxes of `near`, each shell once."""
    lenient = replace(settings, min_response=min(settings.min_response, LENIENT_RESPONSE), min_score=LENIENT_SCORE)
    levels = pyramid(voxels, octaves_for(voxels.shape, lenient, RADII_PX), work)
    return flagged(_candidates(voxels, levels, grid, ranker, lenient, work, near), voxels)


def _candidates(
    voxels: Voxels,
    levels: list[Level],
    grid: Grid,
    ranker: Ranker,
    settings: MultiscaleSettings,
    work: Workspace,
    near: ShellTable | None = None,
) -> ShellTable:
    fits = ranker.scored(described_peaks(levels, grid.shape, ranker.proposer, ranker, settings, work, near))
    shells = distinct_shells(within_settings(fits, grid.shape, grid.channel_kms, settings))
    return without_holes_as_absorbers(voxels, shells)


def described_peaks(
    levels: list[Level],
    shape: Shape,
    proposer: Proposer,
    ranker: Ranker | None,
    settings: MultiscaleSettings,
    work: Workspace,
    near: ShellTable | None = None,
) -> ShellTable:
    """Every proposal of every level with all the ranker's features, and fill in the levels' responses.

    Parameters
    ----------
    shape : tuple of int
        Of the cube, in whose pixels the result is.
    ranker : Ranker or None
        Places each shell. Without one, as in its own training, each stays where the model shell fitted, and faint
        bands are not searched again.
    near : ShellTable, optional
        Only shells that may end in one of its boxes are wanted. Its radius and speed are half of a box's sides.
    """

    def search_tile(task: tuple[Level, Tile]) -> ShellTable:
        level, tile = task
        boxes = None if near is None else shifted(near.halved(shape, level.number), tile.box, into_box=True)
        if boxes is not None and not _touches(tile, boxes):
            return ShellTable()
        search = TileSearch(level.voxels[tile.box], sorted(level.responses, reverse=True))

        def peaks_of(half: int) -> ShellTable:
            # The finest octave is too large to be searched both ways.
            peaks, responses = proposer.propose(search.maps[half], bool(half), settings.min_response)
            tile.keep_responses(level, half, responses)
            return peaks.unhalved(search.shape, half)

        peaks = ShellTable.concatenate(with_idle_threads(peaks_of, list(search.maps)))
        is_wanted = tile.holds([peaks[name] for name in ("seen_channel", "y", "x")], SEAM_SLACK, SEAM_SLACK)
        shells = search.described(peaks.select(is_wanted if boxes is None else is_wanted & _reach(peaks, boxes)))
        shells = search.placed(shells, ranker) if ranker else shells
        return shifted(shells, tile.box).unhalved(shape, level.number)

    tiles = level_tiles(levels, settings, searched_box(levels, shape, work))
    bands = [(level, band) for level, tile in tiles for band in faint_bands(level, tile)] if ranker else []
    return ShellTable.concatenate(
        with_rivals(ShellTable.concatenate(work.map(stage, search_tile, tasks)))
        for stage, tasks in (("searching", tiles), ("searching faint gas", bands))
        if tasks
    )


def _touches(tile: Tile, boxes: ShellTable) -> bool:
    reaches = MOST_REACH + boxes["v_exp_channels"], MOST_REACH + boxes["radius_px"]
    return bool(tile.holds([boxes[name] for name in CENTRE], *reaches).any())


def _reach(proposed: ShellTable, boxes: ShellTable) -> Array:
    """Whether each proposal may end in one of the boxes."""
    reaches = np.ones((len(proposed), len(boxes)), bool)
    for axis, size in zip(CENTRE, ("v_exp_channels", "radius_px", "radius_px"), strict=True):
        reaches &= abs(proposed[axis][:, None] - boxes[axis]) < boxes[size] + FIT_REACH * proposed[size][:, None]
    return np.asarray(reaches.any(1))


class TileSearch:
    """One tile of one level, made ready for the network and for the fit.

    Parameters
    ----------
    observed : array [channel, y, x]
        In kelvin, with NaN for a blank.
    halves : list of int
        The octaves that are wanted in `maps`: on its own pixels (0), or halved (1). One with no gas is left out.
    """

    def __init__(self, observed: Array, halves: list[int]) -> None:
        self.shape = observed.shape
        self.maps: dict[int, Maps] = {}
        absorbed = find_absorbers(observed)
        kelvin = fill_absorbers(observed, absorbed)
        if not (white := whiten(kelvin)):
            return
        matched = MatchedFilter(white)

        def maps_of(half: int) -> Maps | None:
            if not (own := whiten(halve(kelvin)) if half else white):
                return None
            return octave_maps(observed, absorbed, own, MatchedFilter(own) if half else matched, bool(half))

        self.maps = {half: maps for half, maps in zip(halves, with_idle_threads(maps_of, halves), strict=True) if maps}
        self._fitter = Fitter(kelvin, absorbed, white, matched)

    def described(self, proposed: ShellTable, start: Columns | None = None, held: Columns | None = None) -> ShellTable:
        """Fit the model shell to proposals, and give them the ranker's features. A cap is not fitted.

        For a single proposal, the fit may `start` from another geometry, and keep the columns of `held`.
        """
        if not proposed:
            return proposed
        shells = proposed | {"proposal": np.array([proposed[name] for name in CENTRE_AND_SIZE]).T} | (start or {})
        cavities, caps = shells.select(~shells["is_cap"]), shells.select(shells["is_cap"])
        for _ in range(FIT_ROUNDS):
            cavities = self._fitter.refined(cavities).without("significance")
            cavities |= held if held and cavities else {}
        shells = self._fitter.measured(ShellTable.concatenate([cavities, caps]))
        proposal = ShellTable(dict(zip(CENTRE_AND_SIZE, shells["proposal"].T, strict=True)))
        return with_features(shells.without("proposal") | {"to_proposal": departures(shells, proposal)})

    def placed(self, described: ShellTable, ranker: Ranker, held: Columns | None = None) -> ShellTable:
        """The shells at the geometry that the ranker believes, measured there. They keep their features."""
        if not described:
            return described
        shells = ranker.placed(described) | (held or {})
        return self._fitter.measured(shells).without("fit_features")


def fit_from(
    voxels: Voxels, ranker: Ranker, start: ShellTable, hold: Collection[str], y: Array, x: Array
) -> tuple[ShellTable, Array]:
    """Do as `Method.fit`. The network need have no peak at the start."""
    shape, octave = voxels.shape, max(0, int(np.ceil(np.log2(start["radius_px"][0] / RADII_PX[1][1]))))
    number, half, level = max(octave - 1, 0), min(octave, 1), voxels
    for _ in range(number):
        level = halved(level, Workspace())
    search = TileSearch(level[:], [half])
    if not search.maps:
        raise UserError("There is no gas above the noise there.")
    answers = ranker.proposer.answer(search.maps[half], both_ways=bool(half))

    kind, on_level = CAP if start["v_exp_channels"][0] > FAST_CHANNELS else CAVITY, start.halved(shape, number)
    caps = start["channel"] + (kind == CAP) * CAP_SPEED * start["v_exp_channels"] * np.array([[-1], [1]])
    places = ShellTable({"y": np.append(start["y"], y), "x": np.append(start["x"], x)})
    places = places.halved(shape, number).halved(level.shape, half)
    cells = (np.array(np.broadcast_arrays(caps, places["y"], places["x"])) - 0.5) / 2  # [axis, cap, place]
    log_odds = ndimage.map_coordinates(answers.log_odds[kind], cells, order=1, mode="nearest")
    own = np.rint(cells[:, log_odds[:, 0].argmax(), 0]).clip(0, np.subtract(answers.log_odds.shape[1:], 1))
    said = answers.at(kind, own.astype(int)[:, None]).unhalved(level.shape, half)
    said |= {"response": said["response"].clip(LEAST_RESPONSE)}

    held = on_level.only(*hold).columns
    shell = search.placed(search.described(said, on_level.columns, held), ranker, held)
    shell = ranker.scored(with_rivals(shell)).unhalved(shape, number) | start.only(*hold).columns
    return flagged(without_holes_as_absorbers(voxels, shell), voxels), log_odds.max(0)[1:]
