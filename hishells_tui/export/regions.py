"""Shells as DS9 regions."""

import math
import re
from collections.abc import Iterator

from hishells_tui.export.files import ascii_line
from hishells_tui.export.selection import Selection

COLOURS = {"shell": "green", "likely": "cyan", "unsure": "yellow", "false": "red", "disputed": "magenta"}
NEEDED = ["name", "l_deg", "b_deg", "radius_arcmin", "axis_ratio", "angle_deg", "verdict"]


def region_lines(selection: Selection) -> Iterator[str]:
    yield "# Region file format: DS9 version 4.1"
    yield from (f"# {_inert(line)}" for line in selection.provenance)
    yield "galactic"
    for shell in selection.shells.select(NEEDED).to_pylist():
        place, radius_arcsec = f"{shell['l_deg']:.5f},{shell['b_deg']:.5f}", 60 * shell["radius_arcmin"]
        if shell["axis_ratio"] and shell["angle_deg"] is not None:
            stretch = math.sqrt(shell["axis_ratio"])
            angle_deg = (shell["angle_deg"] + 90) % 180  # DS9 counts from the west, through north
            shape = f'ellipse({place},{radius_arcsec / stretch:.1f}",{radius_arcsec * stretch:.1f}",{angle_deg:.1f})'
        else:
            shape = f'circle({place},{radius_arcsec:.1f}")'
        colour, tag = COLOURS.get(shell["verdict"], "white"), shell["verdict"] or "unjudged"
        yield f"{shape} # color={colour} text={{{_inert(shell['name'])}}} tag={{{_inert(tag)}}}"


def _inert(text: str) -> str:
    """To DS9 a semicolon starts a new region, even in a comment, and a brace ends a text."""
    return re.sub("[;{}]", " ", ascii_line(text))
