"""Proposes the shells that no model shell resembles: ragged cavities, small holes, and the caps of fast shells.

A small network looks at the means of the texture in rings about a place, through 23 bins of velocity. It looks at a
coarse lattice of places first, and then closely around each that it favours.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import softmax

from hishells_tui.arrays import Array, local_maxima
from hishells_tui.detect.multiscale.older_models.texture import COVERAGE, FLOOR, LOG, ROUGHNESS, SCATTER, Texture
from hishells_tui.detect.multiscale.rank import Network
from hishells_tui.detect.multiscale.selection import distinct_peaks
from hishells_tui.detect.workspace import with_idle_threads
from hishells_tui.shell import CAP_SPEED, ShellTable

REVERSAL = np.array([1, 1, -1], np.float32)  # what reversing the velocity axis does to a radius, a speed and an offset
CAVITY, CAP = 0, 1  # what the network looks for
RADII_PX = ((2, 6), (3, 6))  # that it finds in a texture's pixels, by the texture's halvings
RING_RADIUS_PX = 4.3
NEAR_BINS, FAR_BINS = np.arange(-3, 4), np.array([5, 8, 11])  # what it sees: single bins, and means of three
AROUND_DIP_BINS = np.array([-6, -3, 0, 3, 6])  # in a galaxy, a dip is often deepest in a wing of the line
LEAST_DIP = 1.1  # in the local scatter: where a small hole is looked for
LEAST_LOG_ODDS = ((-0.7, 1.0), (0.8, 2.2))  # for a cavity and for a cap: to look closely, and to propose
USUAL_V_EXP_CHANNELS = (7, 30)  # of a cavity and of a cap, from which the network gives the departure
PLACES_AT_ONCE = 384  # so that their spectra stay in the cache
NEIGHBOURS = np.array(list(np.ndindex(3, 3, 3))) - 1


def windows(texture: Texture, places: Array) -> Array:
    """[place, velocity, profile]: what the network sees at each (bin, y, x)."""
    columns = texture.maps.shape[2]
    pixels, pixel = np.unique(places[:, 1] * columns + places[:, 2], return_inverse=True)
    rings = texture.pixel_ring_spectra(*np.divmod(pixels, columns), RING_RADIUS_PX)
    seen = (rings[COVERAGE] > 0.01) * (rings[COVERAGE, :, -1:] > 0.01)
    contrast, floor, roughness = ((rings[m] - rings[m, :, -1:]) * seen for m in (LOG, FLOOR, ROUGHNESS))
    scatter = rings[SCATTER, :, -2:-1]
    profiles = [contrast[:, :-1], contrast[:, :-1] * np.exp(-scatter), floor[:, 1:5], roughness[:, 1:5], scatter]
    profiles += [rings[LOG, :, -1:], rings[FLOOR, :, -1:], rings[ROUGHNESS, :, -1:], rings[COVERAGE, :, 2::4]]

    margin = FAR_BINS[-1] + 1
    by_bin = np.concatenate(profiles, 1).transpose(0, 2, 1)
    first_mean = by_bin.shape[1] + 2 * margin - 1
    both = np.zeros((len(pixels), 2 * first_mean, by_bin.shape[2]), np.float32)
    single, means = both[:, : first_mean + 1], both[:, first_mean + 1 :]
    single[:, margin:-margin] = by_bin
    np.add(single[:, :-2], single[:, 1:-1], out=means)
    means += single[:, 2:]
    means /= 3
    steps = margin + np.concatenate([first_mean - FAR_BINS[::-1], NEAR_BINS, first_mean + FAR_BINS])
    return both.reshape(-1, both.shape[2]).take((pixel * both.shape[1] + places[:, 0])[:, None] + steps, 0)


def first_places(texture: Texture) -> Array:
    """[place, (bin, y, x)], in the order of the pixels.

    On a cube's own pixels a lattice would cost too much, so there the places are at and near each dip in the gas.
    """
    _, rows, columns, bins = texture.maps.shape
    if texture.halvings:
        y, x, bin = np.mgrid[:rows:2, :columns:2, :bins:2].reshape(3, -1)
        return np.array([bin, y, x]).T
    dips = np.array(local_maxima(ndimage.uniform_filter1d(texture.dips, 5, axis=0), LEAST_DIP)).T
    places = dips[np.argsort(dips[:, 1] * columns + dips[:, 2], kind="stable")].repeat(len(AROUND_DIP_BINS), 0)
    places[:, 0] = (places[:, 0] + np.tile(AROUND_DIP_BINS, len(dips))).clip(0, bins - 1)
    return places


def _favoured(texture: Texture, places: Array, log_odds: Array, least: float) -> Array:
    """Those of the first places that are better than `least` and than their neighbours."""
    if not texture.halvings:
        by_dip = log_odds.reshape(-1, len(AROUND_DIP_BINS))
        best = by_dip.argmax(1) + len(AROUND_DIP_BINS) * np.arange(len(by_dip))
        return places[best[log_odds[best] > least]]
    lattice = np.empty(places[-1] // 2 + 1, np.float32)
    lattice[tuple(places.T // 2)] = log_odds
    return 2 * np.array(local_maxima(lattice, least)).T


@dataclass(frozen=True)
class Scanner:
    classifier: Network  # the log of the odds of a cavity's centre, and of a cap
    sizers: tuple[
        Network, Network
    ]  # for each: the logs of the radius and speed, and the offset of the systemic velocity

    def log_odds(self, texture: Texture, places: Array, both_ways: bool = False) -> Array:
        """[place, cavity or cap]. `both_ways` gives the mean with the velocity axis reversed."""

        def of_batch(batch: Array) -> Array:
            seen = windows(texture, batch)
            ways = (seen, seen[:, ::-1]) if both_ways else (seen,)
            return np.mean([self.classifier(way.reshape(len(batch), -1)) for way in ways], 0)

        starts = np.flatnonzero(np.diff(places[:, 1:], axis=0).any(1))[PLACES_AT_ONCE::PLACES_AT_ONCE] + 1
        return np.concatenate(with_idle_threads(of_batch, np.split(places, starts)))

    def judge(self, texture: Texture, shells: ShellTable) -> ShellTable:
        """Adds `scan_log_odds` to shells that were proposed in another way."""
        _, rows, columns, bins = texture.maps.shape
        places = np.rint(texture.from_cube(*shells.centres.T)).astype(int).T.clip(0, (bins - 1, rows - 1, columns - 1))
        return shells | {"scan_log_odds": self.log_odds(texture, places, both_ways=True)[:, CAVITY]}

    def propose(self, texture: Texture, lenience: float) -> ShellTable:
        """Round shells in the pixels of the texture's cube, each with the `seen_channel` at which it was noticed.

        `lenience` lowers the least log of the odds.
        """
        places = first_places(texture)
        if not len(places):
            return ShellTable()
        log_odds, found = self.log_odds(texture, places), []
        for target in (CAVITY, CAP) if texture.halvings else (CAVITY,):
            to_look, to_propose = np.subtract(LEAST_LOG_ODDS[target], lenience)
            favoured = _favoured(texture, places, log_odds[:, target], to_look)
            if len(favoured):
                found.append(self._look_closely(texture, target, favoured, to_propose))
        return ShellTable.concatenate(found)

    def _look_closely(self, texture: Texture, target: int, places: Array, least: float) -> ShellTable:
        _, rows, columns, bins = texture.maps.shape
        around = np.clip(places[:, None] + NEIGHBOURS[:, [2, 0, 1]], 0, (bins - 1, rows - 1, columns - 1))
        log_odds = self.log_odds(texture, around.reshape(-1, 3), both_ways=True)[:, target].reshape(len(places), -1)
        kept = log_odds.max(1) > least
        if not kept.any():
            return ShellTable()
        around, log_odds = around[kept], log_odds[kept]
        best = around[np.arange(len(around)), log_odds.argmax(1)]
        _, y, x = np.einsum("pn,pna->ap", softmax(log_odds, 1), around)

        seen = windows(texture, best)
        forward, backward = (self.sizers[target](way.reshape(len(seen), -1)) for way in (seen, seen[:, ::-1]))
        log_radius, log_v_exp, offset = ((forward + backward * REVERSAL.astype(float)) / 2).T
        centres = texture.to_cube(best[:, 0].astype(float), y, x)
        v_exp = USUAL_V_EXP_CHANNELS[target] * np.exp(log_v_exp.clip(-1, 1.1))
        if target == CAP:  # the network is only asked on which side the rest of the shell lies
            offset = CAP_SPEED * np.sign(offset)
        shells = ShellTable(centres) | {
            "seen_channel": centres["channel"],
            "channel": centres["channel"] + offset.clip(-1, 1) * v_exp,
            "radius_px": RING_RADIUS_PX * 2**texture.halvings * np.exp(log_radius.clip(-0.85, 0.6)),
            "v_exp_channels": v_exp,
            "scan_log_odds": log_odds.max(1),
            "is_cap": np.full(len(best), target == CAP),
        }
        return shells.select(distinct_peaks(shells, shells["scan_log_odds"], 0.4))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Scanner | None":
        """None for a model that has no scan, and so takes only what the matched filter proposes."""
        if "scan_weights_0" not in arrays:
            return None
        classifier, *sizers = (Network.from_arrays(arrays, name) for name in ("scan", "cavity", "cap"))
        return cls(classifier, (sizers[CAVITY], sizers[CAP]))
