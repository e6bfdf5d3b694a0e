"""A probe's controls, p-value and limit, against counts and the rules of docs/probes.md."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial import KDTree

from hishells_tui.pipeline.probe_statistics import (
    Site,
    Sky,
    Target,
    Trial,
    _fitted_limits,
    answers,
    best_fit,
    evidence,
    p_value,
)
from hishells_tui.shell import Shell, ShellTable
from hishells_tui.simulate.shells import TrueShell
from tests.detect import fields
from tests.pipeline.probed import GRID

UNKNOWN = {"l_deg": 135, "b_deg": 0, "kind": "wr", "radius_arcmin": None, "v_lsr_kms": None, "distance_kpc": None}
TARGET = Target(np.ones(64))
AT_TARGET = np.array([48]), np.array([48])


def fits_at(**columns):
    usual = {"channel": 30, "y": 48, "x": 48, "radius_px": 10, "v_exp_channels": 6, "score": 0.3, "channel_error": 1}
    names = {**usual, "morphology": "expanding", **columns}
    return ShellTable(dict(zip(names, np.broadcast_arrays(*map(np.atleast_1d, names.values())), strict=True)))


def noisy_gas(shape=(16, 160, 160)):
    return 50 + np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize("unlike", ["brighter", "noisier"])
def test_controls_lie_in_gas_like_the_objects(unlike):
    cube = noisy_gas()
    cube[:, :, 130:] = cube[:, :, 130:] + 200 if unlike == "brighter" else 5 * (cube[:, :, 130:] - 40)
    _, x = Sky.of(cube).controls(80, 90, KDTree([(80, 90)]))
    assert len(x) == pytest.approx(0.7 * 40 * 40, abs=1)
    assert x.max() < 130


def test_controls_keep_clear_of_the_lists_other_objects_but_not_of_the_object_itself():
    y, x = Sky.of(noisy_gas()).controls(80, 80, KDTree([(80, 80), (80, 100)]))
    assert 8 < np.hypot(y - 80, x - 100).min() < 10
    assert np.hypot(y - 80, x - 80).min() == 0


@pytest.mark.parametrize(("own", "rank"), [(100, 1), (99, 2), (95.5, 5), (1, 100)])
def test_a_p_value_is_the_objects_rank_among_itself_and_its_controls_with_ties_against_it(own, rank):
    assert p_value(np.random.default_rng(0), own, np.arange(1, 100)) == pytest.approx(rank / 100)


@pytest.mark.parametrize(("with_evidence", "least"), [(10, 0.5), (80, 0.8)])
def test_an_object_in_no_fit_ranks_below_every_control_that_is_in_one(with_evidence, least):
    rng = np.random.default_rng(0)
    values = [p_value(rng, 0, 1.0 * (np.arange(100) < with_evidence)) for _ in range(300)]
    assert [min(values), max(values)] == pytest.approx([least, 1], abs=0.01)


def test_the_evidence_of_a_fit_is_spread_over_its_area_and_grows_with_its_odds_up_to_a_hundred():
    y, x = np.indices((96, 96)).reshape(2, -1)
    totals = [evidence(TARGET, fits_at(radius_px=30, score=odds / (1 + odds)), y, x).sum() for odds in (1, 10, 1e4)]
    inside = 0.9 * (1 - np.exp(-8)) + 0.1 * (
        1 - np.exp(-2)
    )  # of Gaussians with σ of a quarter and a half of the radius
    assert totals == pytest.approx(inside * np.array([1, 10, 100]) ** 0.7, rel=0.01)


def test_an_injected_shell_is_found_only_by_its_own_fits_and_only_with_enough_evidence():
    own, other = (fits_at(channel=channel, v_exp_channels=6) for channel in (30, 50))
    [strength] = evidence(TARGET, own, *AT_TARGET)

    def is_found(fits, needed):
        shell = TrueShell(30, 48, 48, 10, 6, contrast=0.5)
        return Trial(Site(TARGET, None, None, needed, None, 10), *AT_TARGET, shell).is_found(fits)

    assert is_found(own, 0.99 * strength)
    assert not is_found(own, 1.01 * strength)
    assert not is_found(other, 0)


@pytest.mark.parametrize("count", [100, 1500])
def test_p_values_are_uniform_among_fits_that_lie_at_random(count):
    rng, sky, found = np.random.default_rng(0), Sky.of(fields.gas((8, 200, 200))), []
    for _ in range(30):
        y, x = rng.uniform(0, 199, (2, count))
        fits = fits_at(y=y, x=x, radius_px=rng.uniform(6, 20, count), score=rng.random(count) ** 9)
        for place in (places := rng.uniform(0, 199, (5, 2))):
            controls = np.c_[place, sky.controls(*place, KDTree(places))]
            strengths = evidence(TARGET, fits, *controls)
            found.append(p_value(rng, strengths[0], strengths[1:]))
    assert stats.kstest(found, "uniform").pvalue > 0.01


def test_a_guess_at_a_random_place_ranks_uniformly_among_its_controls():
    rng, sky, found = np.random.default_rng(0), Sky.of(fields.gas((8, 112, 112))), []
    guess = ShellTable.of([Shell(30, 0, 0, np.nan, np.nan)])
    for _ in range(100):
        y, x = rng.uniform(-20, 132, (2, 300))  # so many that every place reaches one
        fits = fits_at(y=y, x=x, radius_px=rng.uniform(12, 20, 300), score=rng.uniform(0.02, 0.9, 300), channel=30)
        place = rng.uniform(48, 64, 2)
        strengths = answers(guess, (), fits, *np.c_[place, sky.controls(*place)])[1]
        found.append(np.mean(strengths >= strengths[0]))
    assert stats.kstest(found, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("known", "fits", "best"),
    [
        ({}, {"channel": [10, 55], "score": [0.3, 0.2]}, 0),
        ({"v_lsr_kms": -16}, {"channel": [10, 55], "score": [1, 0.001]}, 1),
        ({"distance_kpc": 1.2, "distance_error_kpc": 0.1}, {"channel": [10, 55], "score": [0.3, 0.2]}, 1),
        ({}, {"radius_px": [8, 20]}, 0),
        ({"kind": "snr", "radius_arcmin": 22}, {"radius_px": [8, 20]}, 1),
        ({}, {"morphology": ["expanding", "fast"]}, 0),
        ({"kind": "snr"}, {"morphology": ["expanding", "fast"]}, 1),
    ],
)
def test_what_the_list_knows_chooses_between_fits(known, fits, best):
    chosen, _ = best_fit(Target.of(UNKNOWN | known, GRID, "reid2019"), fits_at(**fits), *AT_TARGET)
    assert chosen.rows() == fits_at(**fits).select([best]).rows()


def test_a_distance_that_disagrees_leaves_a_sure_shell_more_evidence_than_a_chance_fit_that_agrees():
    target = Target.of(UNKNOWN | {"distance_kpc": 1.2, "distance_error_kpc": 0.1}, GRID, "reid2019")
    sure, chance = (evidence(target, fits_at(channel=c, score=score), *AT_TARGET) for c, score in ((5, 1), (55, 0.05)))
    assert sure > chance


def test_the_limit_is_where_nine_in_ten_injections_are_found():
    rng, target = np.random.default_rng(0), Target(np.ones(1))
    sites = [Site(target, None, None, 1e-4, None, signal_to_noise) for signal_to_noise in (10, 20)]
    trials = [
        Trial(sites[n % 2], None, None, TrueShell(0, 0, 0, 8, 6, contrast=contrast))
        for n, contrast in enumerate(np.geomspace(0.12, 1, 4000))
    ]
    odds = np.array([9 * (trial.shell.contrast * trial.site.signal_to_noise / 6) ** 4 for trial in trials])
    found = rng.random(len(trials)) < odds / (1 + odds)
    assert _fitted_limits(trials, found, sites, "expanding") == pytest.approx([0.6, 0.3], rel=0.1)
    assert np.isnan(_fitted_limits(trials, found, sites, "fast")).all()
    missed = [Trial(sites[0], None, None, TrueShell(0, 0, 0, 8, 6, contrast=0.9, morphology="stalled"))]
    assert _fitted_limits(trials + missed, np.append(found, False), sites, "stalled").tolist() == [1, 1]
