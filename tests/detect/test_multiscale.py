import numpy as np
import pytest

from hishells_tui.cube.reader import open_cube
from hishells_tui.detect.workspace import Workspace
from hishells_tui.pipeline.recipe import Recipe
from hishells_tui.shell import Shell, ShellTable, best_finders
from hishells_tui.simulate.gas import perseus_arm
from tests.detect.fields import SHELLS, add_shell, detect, field, fitted, gas

TRUTH = np.array(sorted(SHELLS, key=lambda shell: shell[3]), float)


@pytest.fixture(scope="module")
def found():
    return detect(field())


def test_shells_come_back_with_their_place_size_and_speed(found):
    np.testing.assert_allclose(fitted(found)[:, :3], TRUTH[:, :3], atol=0.6)
    np.testing.assert_allclose(fitted(found)[:, 3], TRUTH[:, 3], rtol=0.08)
    np.testing.assert_allclose(fitted(found)[:, 4], TRUTH[:, 4], rtol=0.2)


def test_a_closed_shell_has_its_contrast_and_a_whole_ring(found):
    best = found.candidates.select(slice(3))
    np.testing.assert_allclose(best["contrast"], 0.7, atol=0.1)
    assert (best["ring_completeness"] > 0.9).all()
    assert not (best["is_cut"] | best["near_blanks"] | best["near_absorber"] | best["is_opaque"]).any()


def test_a_faint_sky_gives_the_same_shells(found):
    faint = detect(np.float32(0.03) * field())
    np.testing.assert_allclose(fitted(faint, 0.05), fitted(found, 0.05), atol=0.02)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("shape", [(64, 96, 96), (63, 95, 93)])
def test_a_mirrored_or_reversed_cube_gives_the_same_shells(axis, shape):
    cube = field(shape=shape)
    mirrored = fitted(detect(np.flip(cube, axis).copy()))
    mirrored[:, axis] = shape[axis] - 1 - mirrored[:, axis]
    np.testing.assert_allclose(mirrored[:, :3], fitted(detect(cube))[:, :3], atol=0.4)
    np.testing.assert_allclose(mirrored[:, 3:], fitted(detect(cube))[:, 3:], rtol=0.05)  # the network is not quite even


@pytest.mark.parametrize("cut", [(1, 0, 0), (0, 1, 3), (3, 5, 2)])
def test_cropping_a_cube_hardly_moves_a_score(cut):
    cube = field(5, [(*shell, depth) for shell, depth in zip(SHELLS, (0.4, 0.3, 0.25), strict=True)])
    truth = ShellTable.of([Shell(*shell) for shell in SHELLS])

    def scores(start):
        found = detect(cube[*(slice(first, None) for first in start)]).candidates
        moved = truth | {name: truth[name] - first for name, first in zip(("channel", "y", "x"), start, strict=True)}
        return np.append(found["score"], 0)[best_finders(found, moved)]

    np.testing.assert_allclose(scores(cut), scores((0, 0, 0)), atol=0.15)


def test_tiles_lose_and_double_no_shell_at_a_seam():
    shells = [(32, 96, 96, 7, 6), (20, 96, 40, 13, 6), (44, 150, 95, 10, 5), (30, 40, 150, 22, 7)]
    cube = field(1, shells, (64, 192, 192))
    tiled = fitted(detect(cube, "multiscale", "tile_px=128", work=Workspace(threads=2)))
    assert len(tiled) == len(shells)
    np.testing.assert_allclose(tiled, fitted(detect(cube)), atol=0.5)


def test_a_shell_of_64_beams_and_25_kms_is_found():
    cube = gas((64, 224, 224))
    add_shell(cube, 32, 112, 112, 64, 15)
    np.testing.assert_allclose(fitted(detect(cube)), [(32, 112, 112, 64, 15)], rtol=0.15)


def test_a_small_shell_inside_a_large_one_is_its_own():
    cube = field(2, [(32, 48, 48, 28, 10, 0.4), (32, 42, 54, 6, 5)])
    np.testing.assert_allclose(fitted(detect(cube))[:, 3], [6, 28], rtol=0.1)


def test_the_range_of_radius_is_a_setting():
    np.testing.assert_allclose(
        fitted(detect(field(), "multiscale", "min_radius_px=8", "max_radius_px=11"))[:, 3], [10], rtol=0.1
    )


def test_shells_at_an_edge_by_blanks_or_on_an_absorbed_source_are_found_and_flagged():
    cube = field(3, [(32, 50, 5, 9, 6), (32, 25, 60, 12, 6), (32, 70, 60, 15, 6)])
    cube[:, 12:17, 58:63] = np.nan
    cube[:, 73:76, 61:64] *= -1
    shells = detect(cube).candidates
    order = np.argsort(shells["radius_px"][:3])
    flags = [shells[name][order] for name in ("is_cut", "near_blanks", "near_absorber")]
    np.testing.assert_array_equal(flags, np.eye(3, dtype=bool))


def test_absorbed_sources_and_self_absorption_are_no_shells():
    cube = gas(seed=4)
    y, x = np.indices(cube.shape[1:])
    for place in ((20, 20), (70, 30), (40, 75)):
        cube *= 1 - 3 * np.exp(-((y - place[0]) ** 2 + (x - place[1]) ** 2) / 2, dtype=np.float32)
    cube[30:32] *= 1 - 0.5 * (np.hypot(y - 50, x - 45) < 12)
    assert not len(fitted(detect(cube)))


@pytest.mark.parametrize("level", [0, 50])
def test_noise_gives_no_shell(level):
    assert not len(fitted(detect(np.random.default_rng(0).normal(level, 1, (64, 96, 96)).astype(np.float32))))


@pytest.mark.parametrize("method", ["multiscale", "daigle2003"])
@pytest.mark.parametrize("value", [0, 5, np.nan])
def test_a_flat_or_blank_cube_gives_no_candidate(method, value):
    assert not detect(np.full((40, 48, 48), value, np.float32), method).candidates


def test_the_turbulent_arm_of_section_6_gives_no_shell():
    assert not len(fitted(detect(perseus_arm(np.random.default_rng(0))[0])))


def observed_shells(cube, voxels):
    return Recipe.of().detect(voxels, cube.grid, Workspace())


def test_a_galaxy_too_coarse_to_show_a_hole_gives_no_shell(observed):
    cube = open_cube(observed / "cubes" / "wsrt_ngc6946.fits")
    assert not len(fitted(observed_shells(cube, cube.read())))


def test_a_shell_put_into_observed_high_latitude_gas_comes_back_on_top(observed):
    cube = open_cube(observed / "cubes" / "ghigls_dfn.fits")
    voxels = cube.read()
    shell = (int(np.nanmean(voxels, (1, 2)).argmax()), 8, 8, 30 / cube.grid.pixel_arcmin, 6)
    add_shell(voxels, *shell)
    np.testing.assert_allclose(fitted(observed_shells(cube, voxels)), [shell], atol=1.5)


@pytest.mark.parametrize(("bare", "ring"), [(np.s_[36:], 1), (np.s_[:], 0)], ids=["one cap", "no wall"])
def test_the_ring_is_seen_only_where_there_is_a_wall(bare, ring):
    cube = field(shells=[(32, 48, 48, 8, 7)])
    cube[bare] = np.minimum(cube, gas())[bare]
    shell = detect(cube).candidates.rows()[0]
    assert shell["ring_completeness"] == pytest.approx(ring, abs=0.2)


def test_a_stalled_shell_is_found_as_a_ring_without_caps():
    cube = gas()
    add_shell(cube, 32, 48, 48, 12, 4, caps=False)
    shell = detect(cube).candidates.rows()[0]
    assert shell["score"] > 0.9
    assert shell["radius_px"] == pytest.approx(12, rel=0.07)
