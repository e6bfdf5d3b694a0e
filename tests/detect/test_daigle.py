import numpy as np
import pytest

from hishells_tui.arrays import Table
from hishells_tui.cube.grid import Grid
from hishells_tui.detect.blobs import find_blobs
from hishells_tui.detect.daigle2003 import DaigleSettings
from hishells_tui.detect.daigle2003.search import (
    WEIGHTS,
    Committee,
    extremes,
    judge_shapes,
    least_pixels,
    link_channels,
    output,
    subtract_mean_spectrum,
    within,
)
from hishells_tui.detect.registry import METHODS
from hishells_tui.detect.workspace import Workspace
from hishells_tui.simulate.gas import perseus_arm
from tests.detect.fields import detect, field, fitted

SHELL = (32, 48, 48, 14, 6)
COMMITTEE = Committee.from_arrays(METHODS["daigle2003"].load_model().arrays)
PERSEUS = Grid.galactic((3, 61, 61), 135, 0, -40)
Y, X = np.indices((61, 61)) - 30


def test_the_committee_is_four_networks_of_260_weights():
    assert COMMITTEE.networks.shape == (4, 260) == (4, WEIGHTS)


def test_a_shell_of_10_kms_is_the_best_candidate():
    found = detect(field(shells=[SHELL]), "daigle2003")
    [best] = fitted(found, found.candidates["score"].max() - 1e-9)
    np.testing.assert_allclose(best[:3], SHELL[:3], atol=SHELL[3] / 3)
    np.testing.assert_allclose(best[3:], SHELL[3:], rtol=0.3)
    fractions = [stage.pixels for stage in found.stages]
    assert fractions == sorted(fractions, reverse=True)


def test_skipping_hopeless_spectra_changes_no_score_above_the_floor():
    segments_k = np.random.default_rng(0).normal(0, 20, (12, 20_000)).astype(np.float32)
    mean = np.mean([output(weights, segments_k) for weights in COMMITTEE.networks], 0)
    quick = COMMITTEE.score(segments_k, 0.8)
    assert (mean > 0.8).any()
    np.testing.assert_allclose(quick.clip(0.8), mean.clip(0.8), atol=1e-5)


def test_the_limits_keep_88_percent_of_the_positive_examples():
    low, high = COMMITTEE.limits(0.88)
    minimum, position, maximum = (low <= COMMITTEE.positive_extremes) & (high >= COMMITTEE.positive_extremes)
    assert 0.88 <= (minimum & maximum).mean() < 0.89
    assert 0.88 <= position.mean() < 0.92


@pytest.mark.parametrize(("channel", "is_kept"), [(0, False), (5, True), (8, True), (11, False)])
def test_a_spectrum_is_rejected_if_its_minimum_is_at_an_end(channel, is_kept):
    segment_k = np.full((12, 1), 10.0)
    segment_k[channel] = -20
    assert within(extremes(segment_k), COMMITTEE.limits(0.88)).tolist() == [is_kept]


def test_a_hole_of_blanks_makes_no_candidate():
    cube = np.full((40, 61, 61), 60, np.float32)
    cube[17:23, np.hypot(Y, X) < 12] = np.nan
    assert not detect(cube, "daigle2003").candidates


def test_the_mean_spectrum_does_not_depend_on_how_a_survey_was_cut():
    cube = np.random.default_rng(0).normal(50, 10, (2, 40, 90)).astype(np.float32)
    whole, part = (subtract_mean_spectrum(a, 21, Workspace())[0] for a in (cube, cube[:, :, 30:]))
    np.testing.assert_allclose(whole[:, :, 40:], part[:, :, 10:], atol=1e-3)
    assert whole[0, 20, 45] == pytest.approx(cube[0, 20, 45] - cube[0, 10:31, 35:56].mean(), abs=1e-3)


@pytest.mark.parametrize(
    ("mask", "brightness", "verdict"),
    [
        (np.hypot(Y, X) < 10, np.hypot(Y, X), ""),
        (np.hypot(Y, X) < 2.5, np.hypot(Y, X), "size"),
        (np.hypot(Y / 4, X / 20) < 1, np.hypot(Y, X), "eccentricity"),
        (np.hypot(Y, X) < 10, 1.0 * X, "brightness"),
    ],
)
def test_a_blob_is_rejected_by_the_test_that_it_fails(mask, brightness, verdict):
    blobs = find_blobs(1, mask * 1.0, mask, mask).blobs
    assert judge_shapes(blobs, brightness, PERSEUS, DaigleSettings()).tolist() == [verdict]


@pytest.mark.parametrize(("v_kms", "pixels"), [(-20.7, 72), (-100, 25), (-3, 144), (40, 72)])
def test_the_least_blob_is_72_pixels_at_2_kpc_and_follows_distance_between_its_bounds(v_kms, pixels):
    grid = Grid.galactic((1, 1, 1), 135, 0, v_kms)
    assert least_pixels(np.zeros(1), np.zeros(1), 0, grid, DaigleSettings()) == pytest.approx(pixels, rel=0.1)


def test_blobs_link_through_nearby_channels_only():
    blobs = {"channel": np.array([1, 1, 2, 4, 9]), "x": np.array([10, 50, 11, 12, 12]), "y": np.zeros(5)}
    first, far, *others, late = link_channels(Table(blobs) | {"pixels": np.full(5, 80)}, 2)
    assert others == [first, first]
    assert len({first, far, late}) == 3


def test_in_the_turbulent_arm_of_section_6_spectra_pass_the_threshold_but_no_blob_is_large_enough():
    """As in the paper, with no limits on the spectra. Its largest blob has 18 pixels, and it accepts 72."""
    (cube, grid), method = perseus_arm(np.random.default_rng(0)), METHODS["daigle2003"]
    found = method.detect(cube, grid, method.load_model(), DaigleSettings(positives_kept=1), Workspace())
    assert len(found.blobs) > 100
    assert 9 <= found.blobs["pixels"].max() <= 36
    assert set(found.blobs["rejected_by"]) == {"size"}
    assert not found.candidates
