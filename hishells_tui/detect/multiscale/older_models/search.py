"""A matched filter and, from 0.2.0, a scan propose shells tile by tile. They are ranked, and kept once each."""

from dataclasses import replace

import numpy as np

from hishells_tui.arrays import Array, Shape, halve, local_maxima, spread
from hishells_tui.cube.grid import Grid, Voxels
from hishells_tui.detect.multiscale import MultiscaleSettings
from hishells_tui.detect.multiscale.features import Fitter, in_batches
from hishells_tui.detect.multiscale.older_models.rank import OlderRanker
from hishells_tui.detect.multiscale.older_models.scan import RADII_PX, Scanner
from hishells_tui.detect.multiscale.older_models.texture import MAPS, SUMMARIES, Texture, texture_features, textures
from hishells_tui.detect.multiscale.pixel_scores import detection
from hishells_tui.detect.multiscale.pyramid import (
    LEAST_EXTENT,
    OCTAVES,
    SEAM_SLACK,
    SIZE_REACH,
    Level,
    Tile,
    faint_bands,
    level_tiles,
    octaves_for,
    pyramid,
    searched_box,
)
from hishells_tui.detect.multiscale.selection import (
    SAME_SHELL,
    SAME_SIZE,
    distinct_peaks,
    twins_of,
    unexplained,
    within_settings,
)
from hishells_tui.detect.multiscale.whiten import (
    TYPICAL_GAS,
    MatchedFilter,
    Whitened,
    fill_absorbers,
    find_absorbers,
    model_waves,
    whiten,
)
from hishells_tui.detect.workspace import Detection, Workspace
from hishells_tui.shell import CAP_SPEED, ShellTable, shifted, with_odds_times

Sizes = list[tuple[float, float]]  # of model shells: the radius in pixels, and the expansion velocity in channels

MODEL_RADII_PX = ((4.4, 6.2), (4.3, 5.4, 6.8))  # in the first octave, and in each of the others
MODEL_SPEEDS = (4.0, 6.0, 9.0, 13.5)
SAME_PEAK = 0.7  # the distance within which a weaker peak is dropped, in radii and expansion velocities
FINE_TEXTURE_PX = 6.5  # a smaller shell is measured on the texture that was not halved
THRESHOLD_OFFSET_SIGMA = (0, 0.55, 1.1)  # below min_response, by octave: large models have fewer chances
LEAST_SIGNIFICANCE = (3.8, 4.5, 4.8)  # to go on after each round of the fit
# A peak is fitted if its response, plus this weight times the scan's log of the odds, passes min_response by this
# much. On simulated skies that drops two thirds of the peaks, and with them one shell in fifty.
SCAN_WEIGHT, RESPONSE_MARGIN = 0.2, 0.15
# The scan has its own thresholds at this min_response, and follows it at this rate, so that both propose more alike.
SCAN_RESPONSE, LOG_ODDS_PER_SIGMA = 4.1, 3.0


def detect(voxels: Voxels, grid: Grid, ranker: OlderRanker, settings: MultiscaleSettings, work: Workspace) -> Detection:
    """Search a cube as the release that trained this ranker did."""
    models = {octave: _model_sizes(voxels.shape, grid.channel_kms, settings, octave) for octave in range(OCTAVES)}
    scanned = octaves_for(voxels.shape, settings, RADII_PX)
    levels = pyramid(voxels, {*scanned, *(octave for octave in models if models[octave])}, work)
    tiles = level_tiles(levels, settings, searched_box(levels, grid.shape, work))
    tasks = [(level, tile, False) for level, tile in tiles]
    tasks += [(level, band, True) for level, tile in tiles for band in faint_bands(level, tile)]

    def search_tile(task: tuple[Level, Tile, bool]) -> ShellTable:
        level, tile, is_band = task
        sizes = {half: models[level.number + half] for half in level.responses if models[level.number + half]}
        scans = [half for half in level.responses if level.number + half in scanned and not is_band]
        level = replace(level, responses={}) if is_band else level
        shells = _measured_peaks(level, tile, sizes, scans, ranker.scanner, settings.min_response)
        return shifted(shells, tile.box).unhalved(grid.shape, level.number)

    scored = map(ranker.score, filter(None, work.map("searching", search_tile, tasks)))
    shells = ShellTable.concatenate(within_settings(part, grid.shape, grid.channel_kms, settings) for part in scored)
    return detection(distinct_shells(shells), levels, voxels, settings, work)


def _model_sizes(shape: Shape, channel_kms: float, settings: MultiscaleSettings, octave: int) -> Sizes:
    def wanted(size: float, low: float, high: float) -> bool:
        return low / SIZE_REACH <= size <= high * SIZE_REACH and low <= high

    largest_px = min(settings.max_radius_px, min(shape[1:]) / LEAST_EXTENT)
    fastest = min(settings.max_v_exp_kms / channel_kms, shape[0] / LEAST_EXTENT)
    radii = [r for r in MODEL_RADII_PX[min(octave, 1)] if wanted(r * 2**octave, settings.min_radius_px, largest_px)]
    return [(r, v) for r in radii for v in MODEL_SPEEDS if wanted(v, settings.min_v_exp_kms / channel_kms, fastest)]


def _measured_peaks(
    level: Level, tile: Tile, sizes: dict[int, Sizes], scans: list[int], scanner: Scanner | None, least_response: float
) -> ShellTable:
    """The proposals of one tile, in its own pixels. `sizes` and `scans` are by how often it is halved for them."""
    observed = level.voxels[tile.box]
    absorbed = find_absorbers(observed)
    kelvin = fill_absorbers(observed, absorbed)
    if not (white := whiten(kelvin)):
        return ShellTable()
    matched, maps = MatchedFilter(white), textures(observed, white, [1] if level.number else [0, 1])
    fitter, peaks = Fitter(kelvin, absorbed, white, matched), []
    for half, models in sizes.items():
        if coarse := whiten(halve(kelvin)) if half else white:
            least = least_response - THRESHOLD_OFFSET_SIGMA[min(level.number + half, 2)]
            best, found = _respond(coarse, MatchedFilter(coarse) if half else matched, models, least)
            peaks.append(found.unhalved(kelvin.shape, half))
            if half in level.responses:
                tile.keep_responses(level, half, best)

    shells = _in_core(tile, ShellTable.concatenate(peaks), "channel")
    shells |= {"scan_log_odds": np.zeros(len(shells)), "is_cap": np.zeros(len(shells), bool)}
    if scanner:
        shells = ShellTable.concatenate(scanner.judge(*part) for part in _by_texture(maps, shells))
        promise = shells["response"] + SCAN_WEIGHT * shells["scan_log_odds"]
        shells = shells.select(promise > least_response + RESPONSE_MARGIN)
    for least in LEAST_SIGNIFICANCE:
        shells = fitter.refined(shells)
        shells = shells.select(shells["significance"] > least).without("significance")

    if scanner:  # its proposals keep its geometry, which assumes no model shell
        lenience = LOG_ODDS_PER_SIGMA * (SCAN_RESPONSE - least_response)
        scanned = ShellTable.concatenate(scanner.propose(each, lenience) for each in maps if each.halvings in scans)
        scanned = _in_core(tile, scanned, "seen_channel").without("seen_channel")
        shells = ShellTable.concatenate([shells, scanned | {"response": np.ones(len(scanned))}])
    return ShellTable.concatenate(
        _with_texture(each, fitter.measured(part)) for each, part in _by_texture(maps, shells)
    )


def _respond(white: Whitened, matched: MatchedFilter, sizes: Sizes, least: float) -> tuple[Array, ShellTable]:
    """The best response of these models at each voxel, in σ, and its peaks above `least`."""
    shape = white.values.shape
    sample = tuple(slice((n - 1) % 3 // 2, None, 3 if n > 48 else 1) for n in shape)
    typical = (white.gas[sample] > min(TYPICAL_GAS, white.gas[sample].max() / 2)) & (white.values[sample] != 0)
    best, model = np.zeros(shape, np.float32), np.zeros(shape, np.uint8)
    for index, size in enumerate(sizes):
        response = matched.correlate(model_waves(*size, *matched.frequencies))
        response *= 1 / (spread(response[sample][typical]) or np.inf)
        np.copyto(model, index, where=(response > least) & (response > best))
        np.maximum(best, response, out=best)
    best *= (white.gas > white.least_gas) & (white.values != 0)

    channel, y, x = places = local_maxima(best, least)
    radius_px, v_exp_channels = np.array(sizes)[model[places]].T
    sized = {"channel": channel, "y": y, "x": x, "radius_px": radius_px, "v_exp_channels": v_exp_channels}
    peaks = ShellTable({name: column.astype(float) for name, column in sized.items()}) | {"response": best[places]}
    return best, peaks.select(distinct_peaks(peaks, peaks["response"], SAME_PEAK))


def _in_core(tile: Tile, proposed: ShellTable, channel: str) -> ShellTable:
    """Those that a tile answers for, as circles."""
    shells = proposed.select(tile.holds([proposed[name] for name in (channel, "y", "x")], SEAM_SLACK, SEAM_SLACK))
    return shells | {"stretch": np.zeros(len(shells)), "shear": np.zeros(len(shells))}


def _by_texture(maps: list[Texture], shells: ShellTable) -> list[tuple[Texture, ShellTable]]:
    """Each texture that suits the size of some of the shells, with those."""
    halvings = np.maximum(shells["radius_px"] >= FINE_TEXTURE_PX, maps[0].halvings)
    return [(texture, part) for texture in maps if (part := shells.select(halvings == texture.halvings))]


def _with_texture(texture: Texture, shells: ShellTable) -> ShellTable:
    """With the rest of the ranker's features after those of the fit."""

    def of_batch(batch: ShellTable) -> ShellTable:
        groups = texture_features(texture, batch)
        textured = (groups[name].reshape(len(batch), -1) for name in MAPS | SUMMARIES)
        features = np.column_stack([batch["fit_features"], *textured, batch["scan_log_odds"], batch["is_cap"]])
        return batch.without("fit_features") | {"features": features.astype(np.float32)}

    return in_batches(of_batch, shells)


# Each shell once. Distances are between centres, in the larger one's radius and expansion velocity.
SCAN_ERROR_FACTOR = 1.6  # a fit of the model shell also has an outline and caps, so the scan's must be clearly better
PART_REACH, PART_SIZE = 1.2, 1.3  # a part lies within this distance, and is smaller by this ratio
LEAST_HOST_SCORE = 0.05
PART_ODDS = 0.1  # within a sure shell, the odds of another are this much lower
ON_WALL = (0.6, 1.35)  # a sharp wall rings in the whitened cube, and small models fit the ripples
RIPPLE = 0.7  # at no more than this share of the shell's significance


def distinct_shells(shells: ShellTable) -> ShellTable:
    """Best first. Of several fits to one shell, the most precise stands for it, with the highest of their scores."""

    def explains(best: int, others: Array, distance: Array) -> Array:
        ratio = shells["radius_px"][best] / shells["radius_px"][others]
        same = (distance < SAME_SHELL) & (ratio < SAME_SIZE) & (ratio > 1 / SAME_SIZE)
        weak = shells["significance"][others] < RIPPLE * shells["significance"][best]
        is_ripple = weak & (ratio > 1) & (ON_WALL[0] < distance) & (distance < ON_WALL[1])
        return (same | is_ripple) & (shells["is_cap"][others] == shells["is_cap"][best])

    best = unexplained(shells, shells["score"], ON_WALL[1], explains)
    precise = np.array([_most_precise_twin(shells, row) for row in best], int)
    distinct = shells.select(precise) | {"score": shells["score"][best]}
    distinct |= {"score": _scores_less_parts(distinct)}
    return distinct.select(np.argsort(-distinct["score"], kind="stable"))


def _scores_less_parts(shells: ShellTable) -> Array:
    """Lower the odds of each shell that may be only a part of a larger one: a pocket of its cavity, or its cap.

    The ranker judges each shell alone, and a ragged bubble holds several places that look like shells.
    """
    score, radius, is_cap = shells["score"], shells["radius_px"], shells["is_cap"].astype(bool)
    odds_factor = np.ones(len(shells))
    for row in np.flatnonzero((score > LEAST_HOST_SCORE) & ~is_cap):
        near = np.flatnonzero(abs(shells["x"] - shells["x"][row]) < PART_REACH * radius[row])
        across = np.hypot(shells["x"][near] - shells["x"][row], shells["y"][near] - shells["y"][row]) / radius[row]
        apart = abs(shells["channel"][near] - shells["channel"][row])
        to_nearer_cap = abs(apart - CAP_SPEED * shells["v_exp_channels"][near]) - shells["v_exp_channels"][row]
        along = np.where(is_cap[near], to_nearer_cap.clip(0), apart) / shells["v_exp_channels"][row]
        is_part = (np.hypot(across, along) < PART_REACH) & (is_cap[near] | (radius[near] < radius[row] / PART_SIZE))
        odds_factor[near[is_part]] *= 1 - score[row] * (1 - PART_ODDS)
    return with_odds_times(score, odds_factor)


def _most_precise_twin(shells: ShellTable, row: int) -> int:
    twins = twins_of(shells, row)
    errors = (shells["centre_error_px"][twins] + shells["radius_error_px"][twins]) / shells["radius_px"][twins]
    return twins[(errors * np.where(shells["response"][twins] > 1, 1, SCAN_ERROR_FACTOR)).argmin()]
