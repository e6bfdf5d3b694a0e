"""Simulated surveys of a population that is known in parsecs, made as the rows of a catalog.

A formula stands in for the search. Shells stream, so their kinematic distances are wrong as real ones are. They have
other contrasts than the injections, and are harder or easier to find for a reason that nothing measures.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from hishells_tui import Catalog
from hishells_tui.catalog.query.runs import job
from hishells_tui.catalog.rows import as_dict
from hishells_tui.cube.grid import Grid
from hishells_tui.physics.rotation import CURVES, lsr_velocity_kms
from tests.catalog.builders import add_run

WIDTH_DEG, HEIGHT_DEG, FURTHEST_KPC, LAYER_PC = 10, 4, 14, 150
RADII_PC = (4, 100)
FALSE_SHARE = 0.08


def run_on(grid):
    return {"grid_header": grid.header_text(), "sky_fraction": 1.0, "blank_channels": "[]"}


def rows_of(census, quantity):
    return [as_dict(row) for row in census if row["quantity"] == quantity]


def add_assessment(catalog, run_id, injections, expected_false=0):
    with job(catalog.engine, "assess", run_id) as started:
        started.write("injections", {"run_id": run_id} | injections)
        started.write("reliability", {"run_id": run_id, "min_score": 0.5, "expected_false": expected_false})
        started.publish_assessment(run_id)


@dataclass
class Survey:
    catalog: Catalog
    slope: float
    per_kpc3: float

    def true_porosity(self, low_pc, high_pc):
        def integral(power, low, high):
            return (high ** (power + 1) - low ** (power + 1)) / (power + 1)

        cubed_pc3 = integral(self.slope + 3, max(low_pc, RADII_PC[0]), min(high_pc, RADII_PC[1]))
        return self.per_kpc3 * 4 / 3 * np.pi * 1e-9 * cubed_pc3 / integral(self.slope, *RADII_PC)

    def compare(self, **bounds):
        """Return any corrected rows of the porosity and the slope, with the `truth` and whether each `holds` it."""
        census = self.catalog.population(height_pc=LAYER_PC, **bounds)
        if census["corrected"].mask.all() or not rows_of(census, "slope"):
            return None
        [porosity], [slope] = rows_of(census, "porosity"), rows_of(census, "slope")
        pairs = (porosity, self.true_porosity(porosity["low"], porosity["high"])), (slope, self.slope)
        return [row | {"truth": x, "holds": row["corrected_low"] <= x <= row["corrected_high"]} for row, x in pairs]


def searched(rng, radius_arcmin, contrast, log_odds=0):
    """Return the score of each shell, or NaN, and the contrast that is measured for it."""
    log_odds += 7 * (contrast - 0.5) - 3 * np.log1p((5 / radius_arcmin) ** 4) - 3 * np.log1p((radius_arcmin / 90) ** 4)
    score = np.where(rng.random(len(contrast)) < expit(log_odds), rng.uniform(0.8, 1, len(contrast)), np.nan)
    return score, 0.9 * contrast + rng.normal(0, 0.1, len(contrast))


def simulate_survey(folder, seed, per_kpc3=150):
    """Of 10° by 4°, in the inner Galaxy for one seed in four. About 100 shells are found at the default density."""
    rng = np.random.default_rng(seed)
    centre_deg, slope = rng.uniform(*((25, 50) if seed % 4 == 3 else (95, 145))), rng.uniform(-3.2, -2.2)
    count = rng.poisson(per_kpc3 * np.radians(WIDTH_DEG) * np.radians(HEIGHT_DEG) * FURTHEST_KPC**3 / 3)
    kpc, b_deg = FURTHEST_KPC * rng.random(count) ** (1 / 3), HEIGHT_DEG * (rng.random(count) - 0.5)
    l_deg = centre_deg + WIDTH_DEG * (rng.random(count) - 0.5)
    radius_pc = rng.uniform(*sorted(np.power(RADII_PC, slope + 1)), count) ** (1 / (slope + 1))
    arms_kms = 9 * np.sin(2 * np.pi * (kpc / 5 + rng.random()))
    v_kms = lsr_velocity_kms(l_deg, b_deg, kpc, CURVES["reid2019"]) + arms_kms + rng.normal(0, 6, count)
    radius_arcmin = 60 * np.degrees(radius_pc / 1000 / kpc)

    contrast = rng.uniform(0.4, 0.85) + rng.uniform(-0.15, 0.15, count)
    score, measured = searched(rng, radius_arcmin, contrast, rng.normal(0, 0.5))
    found = np.flatnonzero(np.isfinite(score) & (1000 * kpc * abs(np.sin(np.radians(b_deg))) < LAYER_PC))
    false = rng.choice(found, rng.poisson(FALSE_SHARE * len(found)))  # they are like the real ones, but elsewhere
    shells = {"l_deg": l_deg, "b_deg": b_deg, "v_lsr_kms": v_kms, "score": score, "contrast": measured}
    shells |= {"radius_arcmin": radius_arcmin * rng.lognormal(0, 0.08, count), "v_exp_kms": rng.uniform(6, 16, count)}
    shells = {name: values[np.append(found, false)] for name, values in shells.items()}
    shells["l_deg"][len(found) :] = rng.choice(l_deg, len(false))

    catalog, grid = Catalog(folder), Grid.galactic((220, 50 * HEIGHT_DEG, 50 * WIDTH_DEG), centre_deg, 0, 0)
    run_id = add_run(catalog, "survey", shells, **run_on(grid))
    injections = {"radius_arcmin": 4.8 * 8 ** rng.random(200), "contrast": rng.uniform(0.25, 1, 200)}
    injections["score"], injections["found_contrast"] = searched(rng, *injections.values())
    add_assessment(catalog, run_id, injections, FALSE_SHARE * len(found))
    return Survey(catalog, slope, per_kpc3)
