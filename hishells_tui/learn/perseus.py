"""The purely turbulent Perseus arm of Daigle et al. (2003), section 6, in which no shell should be found."""

import numpy as np
from numpy.random import Generator

from hishells_tui.cube.grid import Grid
from hishells_tui.detect.arrays import Array
from hishells_tui.learn.turbulence import Gas, emission, fractal
from hishells_tui.physics.rotation import lsr_velocity_kms

BOX = (384, 128, 128)  # depth, y, x
CELL_KPC = 0.00075
DISTANCE_KPC = 2.0
L_DEG, B_DEG = 138.0, -1.4  # the middle of the paper's first test cube
KOLMOGOROV = 11 / 3
DISPERSION_KMS = 20.0
THERMAL_KMS = 0.908  # sqrt(kT/m) at 100 K
DENSITY_CM3 = 1.0  # the mean: the paper leaves its α open, and this is the usual figure for an arm
COLUMN_PER_K_KMS = 1.823e18
CM_PER_KPC = 3.086e21


def perseus_arm(rng: Generator) -> tuple[Array, Grid]:
    grid = Grid.galactic(
        (128, *BOX[1:]), L_DEG, B_DEG, float(lsr_velocity_kms(L_DEG, B_DEG, DISTANCE_KPC)), beam_arcmin=1.2
    )
    l_deg, b_deg = grid.to_galactic(np.arange(BOX[2]), np.arange(BOX[1])[:, None])
    distance_kpc = DISTANCE_KPC + CELL_KPC * (np.arange(BOX[0]) - BOX[0] / 2)
    v_kms = lsr_velocity_kms(l_deg, b_deg, distance_kpc[:, None, None])  # equations 8 to 11
    v_kms += DISPERSION_KMS * fractal(rng, BOX, KOLMOGOROV)
    density = fractal(rng, BOX, KOLMOGOROV)
    density -= density.min()
    alpha = DENSITY_CM3 / density.mean() * CELL_KPC * CM_PER_KPC / COLUMN_PER_K_KMS / grid.channel_kms
    return emission(Gas(alpha * density, grid.channel(v_kms), THERMAL_KMS / grid.channel_kms), grid.shape), grid
