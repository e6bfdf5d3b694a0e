"""The frame that a header's velocities are in."""

import numpy as np

from hishells_tui.cube.cards import Cards
from hishells_tui.errors import UserError

# The velocity of each frame through the kinematic LSR, as (U, V, W) in km/s.
SUN_KMS = np.array([10.27, 15.32, 7.74])
MOTIONS_KMS = {"LSR": np.zeros(3), "dynamical LSR": SUN_KMS - (9, 12, 7), "barycentric": SUN_KMS}
FRAMES = {"LSRD": "dynamical LSR", "LSD": "dynamical LSR", "LSR": "LSR", "HEL": "barycentric", "BAR": "barycentric"}
FRAMES |= {"TOP": "topocentric", "OBS": "topocentric", "GEO": "geocentric", "GAL": "galactocentric"}
FRAMES |= {"SOU": "source", "CMB": "CMB", "LOCALGRP": "Local Group"}
VELREF_FRAMES = dict(enumerate(("LSR", "HEL", "OBS", "LSD", "GEO", "SOU", "GAL"), 1))


def read_frame(cards: Cards, axis: int, given: str | None) -> str:
    def named(*texts: str) -> list[str]:
        return [frame for text in texts if (frame := next((f for word, f in FRAMES.items() if word in text), None))]

    ask = "Give it with --frame lsr or --frame barycentric."
    stated = named(cards.text("SPECSYS"), cards.text(f"CTYPE{axis}"))
    if given:
        frame = named(given.upper())[0]
        against = f", though the header says {stated[0]}" if stated and stated[0] != frame else ""
        cards.assume(f"The velocity frame is {frame}, from --frame{against}.")
        return frame
    if len(set(stated)) > 1 and set(stated) != {"LSR", "dynamical LSR"}:
        raise UserError(f"SPECSYS says that the frame is {stated[0]}, and CTYPE{axis} that it is {stated[1]}. {ask}")
    stated += named(VELREF_FRAMES.get(int(cards.number("VELREF") or 0) % 256, ""))
    stated += named(*map(cards.text, ("VELDEF", "VELFRAME", "VFRAME")))
    stated += named(*(key for key in ("VELO-LSR", "VELO-HEL") if cards.text(key)))  # GILDAS
    if not stated:
        cards.questions.append(f"the header gives no velocity frame. {ask}")
        return "LSR"
    if stated[0] not in MOTIONS_KMS:
        raise UserError(
            f"its velocities are in the {stated[0]} frame. Regrid it to the LSR, "
            "or give --frame lsr or --frame barycentric if the header is wrong."
        )
    return stated[0]
