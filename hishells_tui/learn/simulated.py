"""The examples of one simulated sky. The same arguments give the same examples."""

import numpy as np

from hishells_tui.cube.grid import CHANNEL_KMS
from hishells_tui.detect.arrays import Columns, concatenate
from hishells_tui.detect.workspace import Workspace
from hishells_tui.learn.examples import Peaks
from hishells_tui.learn.labels import as_columns
from hishells_tui.learn.segments import Segments
from hishells_tui.learn.shells import Population
from hishells_tui.learn.skies import KINDS, simulate_sky, training_sky

FINDERS: dict[str, type[Peaks | Segments]] = {"multiscale": Peaks, "daigle2003": Segments}
# The paper's shells: plain to the eye, and expanding at about 10 km/s.
PLAIN_SHELLS = Population(radius_px=(5, 20), v_exp_channels=(4.2, 7.5), contrast=(0.4, 0.9))


def simulated_examples(method: str, seed: int, number: int) -> Columns:
    """Skies take turns among the kinds, by their number."""
    rng, kind = np.random.default_rng([seed, number]), KINDS[number % len(KINDS)]
    if method == "multiscale":
        sky = training_sky(rng, kind)
    else:
        sky = simulate_sky(rng, kind, (64, 128, 128), 8, PLAIN_SHELLS, apart=1.2)
    finder, shells = FINDERS[method](rng, sky.brightness_k, CHANNEL_KMS, Workspace()), as_columns(sky.shells)
    return concatenate(
        part | {"is_shell": np.full(len(part["x"]), is_shell), "sky": np.full(len(part["x"]), number)}
        for part, is_shell in ((finder.at(shells), True), (finder.elsewhere(shells), False))
        if part
    )
