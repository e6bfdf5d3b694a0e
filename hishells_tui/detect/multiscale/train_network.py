"""The convolutional network, and its training on simulated skies. This is the only module that needs PyTorch.

A search runs the trained network with onnxruntime (`propose.py`).
"""

import logging
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hishells_tui.detect.multiscale.crops import CROP, Batch, CropPool
from hishells_tui.detect.multiscale.maps import CELL_MAPS, SIDE_MULTIPLE, STEPS_PER_UNIT, VOXEL_MAPS
from hishells_tui.detect.multiscale.propose import ANSWERS, EMBEDDING, GEOMETRY, KINDS

FINE_WIDTH, COARSE_WIDTH, COARSE_BLOCKS = 32, 64, 4  # the coarse cells are an eighth as many, so they can be wide
BATCH, STEPS_PER_ROUND, SKIES_PER_ROUND = 8, 400, 320  # a round has its skies in memory, and ends with a checkpoint
LEARNING_RATE, WEIGHT_DECAY, WARMING_STEPS = 3e-3, 0.05, 150
FIRST_LOG_ODDS = -6.0  # about the share of the cells that lie in a shell's centre
EASY_WEIGHT = 0.03  # of a cell that is already right, against one that is quite wrong
GEOMETRY_WEIGHT = 0.12  # of the errors of place and size, against those of the log odds
LEAST_GEOMETRY_HEAT = 0.25  # the cells that learn a shell's geometry are those where its target is at least this


class Block(nn.Module):
    """Three by three cells on the sky and then three in velocity, added to its input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        last = nn.BatchNorm3d(width)
        nn.init.constant_(last.weight, 0.3)  # each block begins as a small change
        self.change = nn.Sequential(
            *_normalised(nn.Conv3d(width, width, (1, 3, 3), padding=(0, 1, 1), bias=False)),
            nn.Conv3d(width, width, (3, 1, 1), padding=(1, 0, 0), bias=False),
            last,
        )

    def forward(self, values: Tensor) -> Tensor:
        return values + self.change(values)


def _normalised(convolution: nn.Conv3d) -> list[nn.Module]:
    return [convolution, nn.BatchNorm3d(convolution.out_channels), nn.ReLU(inplace=True)]


class ShellNetwork(nn.Module):
    """A small U-net (Ronneberger et al. 2015). Each answer depends on the maps within 23 voxels along each axis."""

    def __init__(self) -> None:
        super().__init__()
        self.from_voxels = nn.Conv3d(len(VOXEL_MAPS), FINE_WIDTH, 4, stride=2, padding=1, bias=False)
        self.from_cells = nn.Conv3d(len(CELL_MAPS), FINE_WIDTH, 1, bias=False)
        self.fine = nn.Sequential(nn.BatchNorm3d(FINE_WIDTH), nn.ReLU(inplace=True), Block(FINE_WIDTH))
        self.coarse = nn.Sequential(
            *_normalised(nn.Conv3d(FINE_WIDTH, COARSE_WIDTH, 2, stride=2, bias=False)),
            *(Block(COARSE_WIDTH) for _ in range(COARSE_BLOCKS)),
            nn.ConvTranspose3d(COARSE_WIDTH, FINE_WIDTH, 2, stride=2, bias=False),
        )
        self.joined = nn.Sequential(Block(FINE_WIDTH), *_normalised(nn.Conv3d(FINE_WIDTH, EMBEDDING, 1, bias=False)))
        self.answer = nn.Conv3d(EMBEDDING, ANSWERS, 1)
        with torch.no_grad():
            self.answer.weight *= 0.3
            self.answer.bias[: len(KINDS)] = FIRST_LOG_ODDS

    def forward(self, voxels: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        """From the bytes of `Maps` to each cell's answers, as `propose.py` lays them out, and its last hidden layer."""
        fine = self.fine(self.from_voxels(voxels / STEPS_PER_UNIT) + self.from_cells(cells / STEPS_PER_UNIT))
        embedding = self.joined(fine + self.coarse(fine))
        return self.answer(embedding), embedding


def train_network(
    seed: Sequence[int],
    skies: Sequence[Path],
    later_skies: Sequence[Path],
    steps: int,
    checkpoint: Path,
    threads: int,
    progress: Callable[[float], None],
) -> bytes:
    """Train the network from nothing, or go on from the checkpoint, and return it as an ONNX file.

    Parameters
    ----------
    seed : sequence of int
    skies, later_skies : sequence of path
        Files of what `crops.sky_arrays` gives. The later ones join for the second half of the steps.
    steps : int
        The number of batches. The rate of learning falls to zero over them.
    checkpoint : path
        Where the state is kept after each round.
    """
    torch.set_num_threads(threads)
    torch.manual_seed(int(np.random.default_rng(seed).integers(2**31)))
    network = ShellNetwork().to(memory_format=torch.channels_last_3d)
    optimiser, done = _Optimiser(network), 0
    if checkpoint.exists():
        done, *states = torch.load(checkpoint, weights_only=True)
        for part, state in zip((network, *optimiser.parts), states, strict=True):
            part.load_state_dict(state)
    has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16", False)  # it is then three times as fast

    for first in range(done, steps, STEPS_PER_ROUND):
        rng = np.random.default_rng([*seed, first + 1])
        paths = [*skies, *later_skies] if 2 * first >= steps else skies
        pool = CropPool([paths[number] for number in rng.permutation(len(paths))[:SKIES_PER_ROUND]])
        for step in range(first, last := min(first + STEPS_PER_ROUND, steps)):
            progress(step / steps)
            batch = pool.batch(rng, BATCH)
            with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16):
                answers, _ = network(*map(_channels_last, (batch.voxels, batch.cells)))
            loss(answers.float(), batch).backward()
            optimiser.step(LEARNING_RATE * min((step + 1) / WARMING_STEPS, 1 - step / steps))
        del pool
        draft = checkpoint.with_suffix(".draft")
        torch.save([last, *(part.state_dict() for part in (network, *optimiser.parts))], draft)
        draft.replace(checkpoint)
    return to_onnx(network)


def _channels_last(maps: np.ndarray) -> Tensor:
    return torch.from_numpy(maps).contiguous(memory_format=torch.channels_last_3d)


def loss(answers: Tensor, batch: Batch) -> Tensor:
    """Cross-entropy against a heat that peaks at each shell, with most weight where it is most wrong (Li et al. 2020);
    and the errors of the geometry near each peak."""
    heat, weight, geometry = map(torch.from_numpy, (batch.heat, batch.weight, batch.geometry))
    log_odds = answers[:, : len(KINDS)]
    entropy = functional.binary_cross_entropy_with_logits(log_odds, heat, reduction="none")
    total = (entropy * weight * ((log_odds.sigmoid() - heat).abs() + EASY_WEIGHT)).sum()

    crop, kind, *cell = near = torch.nonzero(heat > LEAST_GEOMETRY_HEAT, as_tuple=True)
    guessed = answers[:, len(KINDS) :].unflatten(1, (len(KINDS), len(GEOMETRY)))[crop, kind, :, *cell]
    errors = functional.smooth_l1_loss(guessed, geometry[near], reduction="none", beta=0.3).sum(1)
    return (total + GEOMETRY_WEIGHT * (errors * heat[near]).sum()) / len(heat)


class _Optimiser:
    """Muon for the inner convolutions, which then learn in far fewer steps, and AdamW for the rest."""

    def __init__(self, network: ShellNetwork) -> None:
        self._network = network
        inner = (*network.fine.parameters(), *network.coarse.parameters(), *network.joined.parameters())
        self._kernels = [network.from_voxels.weight, *(weight for weight in inner if weight.dim() > 1)]
        self._matrices = [_as_matrix(kernel.detach()) for kernel in self._kernels]  # Muon takes only these
        others = [weight for weight in network.parameters() if all(weight is not kernel for kernel in self._kernels)]
        self.parts = (
            torch.optim.Muon(self._matrices, weight_decay=WEIGHT_DECAY, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0, fused=True),
        )

    def step(self, rate: float) -> None:
        nn.utils.clip_grad_norm_(self._network.parameters(), 20)
        for matrix, kernel in zip(self._matrices, self._kernels, strict=True):
            matrix.grad = _as_matrix(kernel.grad)
        for part in self.parts:
            part.param_groups[0]["lr"] = rate
            part.step()
        self._network.zero_grad()


def _as_matrix(kernel: Tensor) -> Tensor:
    """A view, of a kernel that is stored with its channels last."""
    return kernel.permute(0, 2, 3, 4, 1).view(len(kernel), -1)


def to_onnx(network: ShellNetwork) -> bytes:
    """The network for maps of any size."""
    network = network.eval().to(memory_format=torch.contiguous_format)
    shapes = (len(VOXEL_MAPS), *CROP), (len(CELL_MAPS), *(length // 2 for length in CROP))
    examples = tuple(torch.zeros(1, *shape, dtype=torch.int8) for shape in shapes)
    lengths = dict(enumerate((torch.export.Dim(axis) for axis in "vyx"), 2))
    sizes = [{axis: SIDE_MULTIPLE // step * length for axis, length in lengths.items()} for step in (1, 2)]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network, examples, input_names=["voxels", "cells"], dynamic_shapes=sizes, opset_version=18, verbose=False
        )
    model = program.model_proto
    for part in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input, *model.graph.output):
        del part.metadata_props[:]  # they hold the paths of this computer's source files
    return bytes(model.SerializeToString())
