from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from hishells_tui.measure.views import Views
from hishells_tui.render import pictures
from hishells_tui.render.canvas import RAMP, Canvas, Terminal, as_ascii, shaded, ticks, wrap_facts
from tests.catalog.builders import shell_cutout

SHELL = {"l_deg": 0.0, "b_deg": 0.0, "v_lsr_kms": -60.0, "radius_arcmin": 30.0, "v_exp_kms": 10.0}
DRAWINGS = [
    pictures.draw_map,
    pictures.draw_channels,
    pictures.draw_slice,
    pictures.draw_spectrum,
    pictures.draw_profile,
]


def drawn(draw, views, width=60, height=22, **view):
    canvas = Canvas(width, height, Terminal(ascii=True))
    draw(canvas, pictures.Scene(views, **view))
    return [line.ljust(width) for line in str(canvas).split("\n")]


@pytest.fixture(scope="module")
def cutout():
    """50 K, less 30 K within 0.8 radii, and a wall of 25 K at one radius."""
    return shell_cutout(**SHELL)


def test_the_spectrum_and_profile_give_back_the_shell_that_was_put_in(cutout):
    views = Views(cutout, SHELL)
    assert views.surroundings_k == pytest.approx(50, abs=0.7)
    assert views.centre_k[12] == pytest.approx(20, abs=1)
    assert abs(views.velocities_kms[views.centre_k.argmax()] + 60) == pytest.approx(10, abs=1)
    radii_arcmin, excess_k = views.profile(-60)
    assert radii_arcmin[excess_k.argmax()] == pytest.approx(30, abs=4)
    assert excess_k[0] == pytest.approx(-30, abs=2)


def test_the_caps_are_marked_where_the_axis_says_they_are(cutout):
    lines = drawn(pictures.draw_spectrum, Views(cutout, SHELL))
    marked = [x for x, character in enumerate(lines[-2]) if character == ":"]
    assert marked == [lines[-1].index("-70") + 1, lines[-1].index("-50") + 1]


def test_longitude_rises_to_the_left_and_latitude_upwards_across_zero(cutout):
    brightness_k = np.zeros_like(cutout.brightness_k)
    brightness_k[:, 22:26, 6:10] = 9  # half a degree towards higher l and higher b
    star = {"object_l_deg": 0.52, "object_b_deg": 0.52}
    views = Views(replace(cutout, brightness_k=brightness_k), SHELL)
    lines, bare = drawn(pictures.draw_map, views, matches=[star]), drawn(pictures.draw_map, views, overlays=False)
    [(y, x)] = [(y, line.index("1", 7)) for y, line in enumerate(lines[1:-1], 1) if "1" in line[7:]]
    assert bare[y][x] == "@" and y < 8 and x < 20
    assert lines[-1].split()[2:] == ["1", "0", "359"]


def test_the_ring_has_the_fitted_shape_and_closes_at_the_caps(cutout):
    views = Views(cutout, SHELL | {"axis_ratio": 0.25, "angle_deg": 45})
    ring = views.ring(-60, 400)
    right, up = ring[np.hypot(*ring.T).argmax()]
    assert abs(up) == pytest.approx(60 / 2**0.5, rel=0.01) and right == pytest.approx(-up, rel=0.01)  # east is left
    assert np.hypot(*views.ring(-54, 400).T).max() == pytest.approx(0.8 * 60, rel=0.01)
    assert views.ring(-49, 400).size == 0


@given(
    st.integers(0, 90),
    st.integers(0, 30),
    st.sampled_from(DRAWINGS),
    st.builds(Terminal, st.booleans(), st.booleans()),
    st.sampled_from([np.nan, 0, 1e-9, 1, 1e9]),
    st.sampled_from([None, SHELL, SHELL | {"l_deg": 40, "v_lsr_kms": 99, "v_exp_kms": None}]),
)
def test_any_gas_fills_any_canvas_exactly(cutout, width, height, draw, terminal, gain, shell):
    canvas = Canvas(width, height, terminal)
    draw(canvas, pictures.Scene(Views(replace(cutout, brightness_k=cutout.brightness_k * gain), shell), step=2))
    assert [sum(cell_len(segment.text) for segment in line) for line in canvas.lines()] == [width] * height
    assert str(canvas).isascii() or not terminal.ascii


def test_ticks_are_round_and_there_are_at_least_two():
    assert [label for _, label in ticks((-103, -58), 4)] == ["-100", "-80", "-60"]
    assert [label for _, label in ticks((0.29, 0.11), 0)] == ["0.15", "0.20", "0.25"]


def test_wide_and_combining_characters_keep_their_cells():
    canvas = Canvas(8, 1, Terminal(ascii=False))
    assert canvas.write(0, 0, "漢e\u0301\x1b") == 7 and str(canvas) == "漢e\u0301\\x1b"
    assert as_ascii("漢e\u0301 é─") == "??e e-"


def test_half_blocks_show_each_pixel_in_its_own_colour_whichever_way_up_they_are():
    levels = np.random.default_rng(0).integers(0, 3, (8, 30))
    canvas = shaded((levels[::-1] + 0.5) / len(RAMP), 30, 4, Terminal(ascii=False, colours=True))
    for y, row in enumerate(canvas.cells):
        for x, (character, ink) in enumerate(row):
            foreground, background = map(RAMP.index, ink.split(" on "))
            halves = [foreground if character in filled else background for filled in ("▀█", "▄█")]
            assert halves == levels[2 * y : 2 * y + 2, x].tolist()


@pytest.mark.parametrize(("true_colour", "steps"), [(False, 26), (True, 52)])
def test_gas_runs_from_black_to_white_in_even_steps(true_colour, steps):
    canvas = shaded(np.linspace(0, 1, 200)[None], 200, 1, Terminal(False, True, true_colour))
    [line] = canvas.lines()
    colours = [(style.color if text[0] == "█" else style.bgcolor).get_truecolor() for text, style, _ in line]
    greys = sorted({red for red, green, blue in colours if red == green == blue})
    assert (len(greys), greys[0], greys[-1]) == (steps, 0, 255) and np.diff(greys).max() <= 17


def test_a_bright_clump_leaves_a_third_of_the_greys_for_the_cavity(cutout):
    brightness_k = cutout.brightness_k.copy()
    brightness_k[:, 8:14, 8:14] += 1000  # 3.5% of the map, within the surroundings
    low_k, high_k = Views(replace(cutout, brightness_k=brightness_k), SHELL).limits_k
    assert high_k - low_k == pytest.approx(3 * 30, abs=6)


def test_a_space_follows_every_label():
    facts = [("score", "0.9", ""), ("conflict", "radius_arcmin", ""), ("match 10", "WR 1", "")]
    lines = str(wrap_facts("", facts, 40, Terminal(ascii=True, colours=False))).splitlines()
    assert [line.rstrip() for line in lines] == ["score   0.9", "conflict radius_arcmin", "match 10 WR 1"]


def test_a_conclusion_that_is_wider_than_its_panel_is_not_cut():
    lines = str(wrap_facts("Does not stand out from the turbulence", [("p", "0.5", "")], 28, Terminal())).splitlines()
    assert lines == ["Does not stand out from ----", "the turbulence", "p       0.5"]
