"""One tile of one level: its shells are proposed, fitted and measured there, in the tile's own pixels."""

from functools import cached_property

import numpy as np

from hishells_tui.arrays import Array, halve
from hishells_tui.detect.multiscale.features import Fitter
from hishells_tui.detect.multiscale.maps import octave_maps
from hishells_tui.detect.multiscale.matched_filter import MatchedFilter
from hishells_tui.detect.multiscale.propose import Answers, Proposer
from hishells_tui.detect.multiscale.rank import Ranker, departures, with_features
from hishells_tui.detect.multiscale.whiten import Whitened, fill_absorbers, find_absorbers, whiten
from hishells_tui.shell import CENTRE_AND_SIZE, ShellTable

Columns = dict[str, Array]

FIT_ROUNDS = 3


class TileSearch:
    """The search of one array [channel, y, x] in kelvin, which may have blanks."""

    def __init__(self, observed: Array, proposer: Proposer) -> None:
        self._observed, self._proposer = observed, proposer
        self._absorbed = find_absorbers(observed)
        self._kelvin = fill_absorbers(observed, self._absorbed)
        self._white = whiten(self._kelvin)
        self._matched = MatchedFilter(self._white) if self._white else None

    def answers(self, half: int) -> Answers | None:
        """What the network makes of the tile, on its own pixels (0) or halved (1). None where there is no gas."""
        white: Whitened | None = whiten(halve(self._kelvin)) if half and self._white else self._white
        if not white or not self._matched:
            return None
        matched = MatchedFilter(white) if half else self._matched
        maps = octave_maps(self._observed, self._absorbed, white, matched, bool(half))
        return self._proposer.answer(maps, both_ways=bool(half))  # the finest octave is too large to be done twice

    @cached_property
    def _fitter(self) -> Fitter:
        assert self._white and self._matched
        return Fitter(self._kelvin, self._absorbed, self._white, self._matched)

    def described(self, proposed: ShellTable, start: Columns | None = None, held: Columns | None = None) -> ShellTable:
        """Fit the model shell to proposals, and give them the ranker's features. A cap is not fitted.

        For a single proposal, the fit may `start` from another geometry, and keep the columns of `held`.
        """
        if not proposed:
            return proposed
        shells = proposed | {"proposal": np.array([proposed[name] for name in CENTRE_AND_SIZE]).T} | (start or {})
        cavities, caps = shells.select(~shells["is_cap"]), shells.select(shells["is_cap"])
        for _ in range(FIT_ROUNDS):
            cavities = self._fitter.refined(cavities).without("significance")
            cavities |= held if held and cavities else {}
        shells = self._fitter.measured(ShellTable.concatenate([cavities, caps]))
        proposal = ShellTable(dict(zip(CENTRE_AND_SIZE, shells["proposal"].T, strict=True)))
        return with_features(shells.without("proposal") | {"to_proposal": departures(shells, proposal)})

    def placed(self, described: ShellTable, ranker: Ranker, held: Columns | None = None) -> ShellTable:
        """The shells at the geometry that the ranker believes, measured there. They keep their features."""
        if not described:
            return described
        shells = ranker.placed(described) | (held or {})
        return self._fitter.measured(shells).without("fit_features")
