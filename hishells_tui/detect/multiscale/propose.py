"""Runs the convolutional network over the maps of one octave, and proposes a shell at each peak of its answer."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from hishells_tui.arrays import Array, local_maxima
from hishells_tui.detect.multiscale.maps import CELL_MAPS, LINE_OF_SIGHT, STEPS_PER_UNIT, Maps
from hishells_tui.detect.multiscale.pyramid import SEAM_SLACK, Tile, tiles
from hishells_tui.detect.multiscale.selection import distinct_peaks
from hishells_tui.detect.workspace import with_idle_threads
from hishells_tui.errors import UserError
from hishells_tui.shell import CAP_SPEED, ShellTable, shifted

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or onnxruntime reports to its makers, from when it is imported

# The network answers for each cell with the log odds of each of KINDS, and then the GEOMETRY of each.
CAVITY, CAP = KINDS = (0, 1)  # the centre of a shell; and the cap of a fast one, beyond the other gas
GEOMETRY = ("channel", "y", "x", "radius", "v_exp", "side")  # the last is +1 if a cap's shell is at higher channels
ANSWERS, EMBEDDING = len(KINDS) * (1 + len(GEOMETRY)), 32  # the second is the width of its last hidden layer
RADII_PX = ((1.5, 7.1), (3.1, 7.1))  # that it looks for, in the pixels of the finest octave and of each other one
USUAL_RADIUS_PX, USUAL_V_EXP_CHANNELS = 4.5, (8, 30)  # from which it gives departures; the speed is by kind
OFFSET_UNITS, LOG_UNIT = (4, 2, 2), 1 / 3  # in channels and pixels, and in the log of a size: each error is about 0.3

NO_DATA = -30  # the log odds of a blank cell
NEIGHBOURS = np.array(list(np.ndindex(3, 3, 3))).T - 1
# The *response* is the log odds on the scale of `min_response`. At its default, a mosaic has some hundred peaks.
EVEN_ODDS_RESPONSE, LOG_ODDS_PER_RESPONSE = 5.75, 1.5

MIRROR = np.s_[:, ::-1, ::-1, ::-1]
_GEOMETRY_SIGNS = [1 if name in ("radius", "v_exp") else -1 for name in GEOMETRY]
MIRRORED_SIGNS = np.array([1] * len(KINDS) + _GEOMETRY_SIGNS * len(KINDS), np.int8)[:, None, None, None]

BLOCK_CELLS = 68  # the longest side of what the network is given at once. It takes 0.7 kB for each cell
BLOCK_MARGIN_CELLS = 6  # what lies further off hardly changes an answer
SAME_PEAK = 0.15  # in radii and expansion velocities: two blocks may each give a peak that lies on their seam


def response_of(log_odds: Array) -> Array:
    return EVEN_ODDS_RESPONSE + log_odds / LOG_ODDS_PER_RESPONSE


def encoded(kind: int, offsets: list[Array], radius_px: float, v_exp_channels: float, side: float) -> Array:
    """[cell, GEOMETRY]: the right answers of cells from which a shell is seen at these offsets in channel, y and x."""
    offsets = [offset / unit for offset, unit in zip(offsets, OFFSET_UNITS, strict=True)]
    sizes = np.log([radius_px / USUAL_RADIUS_PX, v_exp_channels / USUAL_V_EXP_CHANNELS[kind]]) / LOG_UNIT
    return np.stack(np.broadcast_arrays(*offsets, *sizes, side), -1)


@dataclass(frozen=True)
class Answers:
    """What the network makes of one octave. Each array ends with the axes [channel / 2, y / 2, x / 2]."""

    log_odds: Array  # [kind, ...]: very low where there are no data
    geometry: Array  # [kind, GEOMETRY, ...]
    embedding: Array  # [EMBEDDING, ...]
    line_of_sight: Array  # [LINE_OF_SIGHT, ...]: those maps, as bytes

    def peaks(self, least_response: float) -> ShellTable:
        """A shell for each cell whose response is above this and above its neighbours'."""
        cells = [np.array(local_maxima(response_of(self.log_odds[kind]), least_response)) for kind in KINDS]
        return ShellTable.concatenate(self.at(kind, cells[kind]) for kind in KINDS)

    def at(self, kind: int, cells: Array) -> ShellTable:
        """The round shells of one kind that some cells, given as [axis, cell], speak of, in the pixels of the maps.

        Each is the mean of what the cell and its neighbours say, weighted by their odds. It then depends little on
        where the shell lies in its cell.
        """
        around = cells[..., None] + NEIGHBOURS[:, None]  # [axis, cell, neighbour]
        inside = around.clip(0, np.subtract(self.log_odds.shape[1:], 1)[:, None, None])
        log_odds = np.where((around == inside).all(0), self.log_odds[kind][*inside], NO_DATA).astype(float)
        chances = expit(log_odds)
        shares = chances**2 / (chances**2).sum(1, keepdims=True)
        geometry = self.geometry[kind][:, *inside].astype(float)
        geometry[:3] = 2 * inside + 0.5 + geometry[:3].clip(-1.5, 1.5) * np.array(OFFSET_UNITS)[:, None, None]
        seen_channel, y, x, radius, v_exp, side = (geometry * shares).sum(2)
        v_exp = USUAL_V_EXP_CHANNELS[kind] * np.exp(np.clip(LOG_UNIT * v_exp, -1.2, 1.2))
        units = np.concatenate([self.embedding[:, *inside], self.line_of_sight[:, *inside] / STEPS_PER_UNIT])
        embedding = [*((units * chances).sum(2) / chances.sum(1)), np.log(chances.sum(1))]
        return ShellTable(
            {
                "channel": seen_channel + (kind == CAP) * np.sign(side) * CAP_SPEED * v_exp,
                "seen_channel": seen_channel,
                "y": y,
                "x": x,
                "radius_px": USUAL_RADIUS_PX * np.exp(np.clip(LOG_UNIT * radius, -1.1, 0.7)),
                "v_exp_channels": v_exp,
                "stretch": np.zeros(len(y)),
                "shear": np.zeros(len(y)),
                "is_cap": np.full(len(y), kind == CAP),
                "response": response_of(log_odds.max(1)),
                "embedding": np.array(embedding, np.float32).T,
            }
        )


@dataclass(frozen=True)
class Proposer:
    """The trained network, which `train_network.py` defines."""

    onnx: bytes

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return Proposer, (self.onnx,)  # a session cannot be sent to another process

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep memory for each shape of block
        try:
            return onnxruntime.InferenceSession(self.onnx, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its errors have no other class in common
            raise UserError(f"The model's network cannot be loaded: {error}") from None

    def answer(self, maps: Maps, both_ways: bool) -> Answers:
        """Run the network. `both_ways` gives the mean with its answer for the mirror image, which is steadier."""

        def outputs(voxels: Array, cells: Array) -> list[Array]:
            inputs = {"voxels": voxels[None].copy(), "cells": cells[None].copy()}
            return [output[0] for output in self._session.run(None, inputs)]

        answers, embedding = outputs(maps.voxels, maps.cells)
        if both_ways:
            # The margin of one cell also changes which cells the network joins into its coarse ones.
            voxels, cells = (np.pad(a, [(0, 0), *[(n, n)] * 3]) for a, n in ((maps.voxels, 2), (maps.cells, 1)))
            mirrored = [output[:, -2:0:-1, -2:0:-1, -2:0:-1] for output in outputs(voxels[MIRROR], cells[MIRROR])]
            answers, embedding = (answers + MIRRORED_SIGNS * mirrored[0]) / 2, (embedding + mirrored[1]) / 2
        return Answers(
            np.where(maps.has_data, answers[: len(KINDS)], np.float32(NO_DATA)),
            answers[len(KINDS) :].reshape(len(KINDS), len(GEOMETRY), *answers.shape[1:]),
            embedding,
            maps.cells[[CELL_MAPS.index(name) for name in LINE_OF_SIGHT]],
        )

    def propose(self, maps: Maps, both_ways: bool, least_response: float) -> tuple[ShellTable, Array]:
        """A shell for each peak above this response, and the response at each voxel, of the likelier kind.

        Large maps are given to the network in overlapping blocks.
        """
        by_cell = np.empty(maps.has_data.shape, np.float32)

        def peaks_in(block: Tile) -> ShellTable:
            box = tuple(slice(2 * side.start, 2 * side.stop) for side in block.box)
            answers = self.answer(Maps(maps.voxels[:, *box], maps.cells[:, *block.box]), both_ways)
            by_cell[block.core] = response_of(answers.log_odds[:, *block.core_in_box].max(0)).clip(0)
            peaks = answers.peaks(least_response)
            cells = [peaks[name] / 2 for name in ("seen_channel", "y", "x")]
            return shifted(peaks.select(block.holds(cells, SEAM_SLACK, SEAM_SLACK)), box)

        blocks = tiles(by_cell.shape, (BLOCK_CELLS,) * 3, (BLOCK_MARGIN_CELLS,) * 3)
        peaks = ShellTable.concatenate(with_idle_threads(peaks_in, blocks))
        peaks = peaks.select(distinct_peaks(peaks, peaks["response"], SAME_PEAK))
        return peaks, by_cell.repeat(2, 2).repeat(2, 1).repeat(2, 0)
