"""Whitens a cube, and correlates it with model shells: the matched filter.

The pits that absorption against compact radio sources leaves are filled in. Turbulence is then made to look like noise
of the same strength everywhere, so that a shell stands out of it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import fft, ndimage, sparse

from hishells_tui.arrays import Array, Blur, arcsinh, spread
from hishells_tui.measure.fit import model_shell

PIT_WINDOW_PX = 7  # wider than a compact source, and no wider than the least shell
LEAST_DIP = (4.5, 0.06)  # in σ of such dips nearby, and as a share of the brightness: a pit must pass both
FILL_REACH_PX = 4

# All of the following were chosen for their yield on simulated skies.
GAS_BLUR = (3.0, 8.0)  # σ in channels and pixels of what counts as the surrounding gas
VARIANCE_BLUR = (2.0, 3.2)  # and of the local variance
TAPER = (0.6, 0.5)  # σ of a smoothing that keeps the filter from raising what the telescope did not resolve
LOG_KNEE = 0.3  # above this share of the brightest gas, brightness counts by its logarithm
RINGS = 24  # of spatial frequency in the power spectrum
FULL_WEIGHT = 1.7  # gas fades in, up to this many times the least that could show a shell
LOUD_SPECTRUM = 1.5  # a spectrum with more than this many times the usual variance is turned down


def find_absorbers(cube: Array) -> Array:
    """[y, x]: the spectra that are darker than their neighbours across all the gas at once."""
    known = np.isfinite(cube)
    zeroed = cube if known.all() else np.where(known, cube, 0)
    spectrum = zeroed.mean((1, 2)).clip(0)
    weight = np.einsum("v,vyx->yx", spectrum, known)
    seen = weight > 0.5 * weight.max()
    if not seen.any():
        return seen
    brightness = np.tensordot(spectrum, zeroed, 1) / np.where(seen, weight, np.inf)
    nearest = ndimage.distance_transform_edt(~seen, return_distances=False, return_indices=True)
    brightness = brightness[tuple(nearest)]
    around = ndimage.median_filter(brightness, PIT_WINDOW_PX)
    dip = around - brightness
    usual = 1.25 * ndimage.uniform_filter(np.minimum(abs(dip), 5 * spread(dip[seen])), 3 * PIT_WINDOW_PX)
    pits = seen & (dip > np.maximum(LEAST_DIP[0] * usual, LEAST_DIP[1] * abs(around)))
    rims = ndimage.binary_dilation(pits, np.ones((3, 3)), 2, mask=pits | (dip > usual))
    return ndimage.binary_dilation(pits) | rims


def fill_absorbers(cube: Array, absorbed: Array) -> Array:
    """A copy, with the mean of the nearest other spectra in place of those."""
    y, x = np.nonzero(absorbed)
    dy, dx = np.mgrid[-FILL_REACH_PX : FILL_REACH_PX + 1, -FILL_REACH_PX : FILL_REACH_PX + 1].reshape(2, -1)
    squared = dy * dy + dx * dx
    rows, columns = np.clip(y[:, None] + dy, 0, cube.shape[1] - 1), np.clip(x[:, None] + dx, 0, cube.shape[2] - 1)
    pit, step = np.nonzero((squared > 0) & (squared <= FILL_REACH_PX**2) & ~absorbed[rows, columns])
    pixels, pixel = np.unique(rows[pit, step] * cube.shape[2] + columns[pit, step], return_inverse=True)
    weights = sparse.csr_array((1 / squared[step].astype(np.float32) ** 2, (pit, pixel)), (len(y), len(pixels)))
    spectra = cube.reshape(len(cube), -1).take(pixels, 1).T
    known = np.isfinite(spectra)
    total, weight = ((weights @ values).T for values in (np.where(known, spectra, 0), known.astype(np.float32)))
    cube = cube.copy()
    cube[:, y, x] = np.where(np.isfinite(cube[:, y, x]), total / np.where(weight > 0, weight, np.nan), np.nan)
    return cube


@dataclass(frozen=True)
class Filter:
    """A gain by velocity frequency and ring of spatial frequency, each evenly spaced from 0 to Nyquist's."""

    gains: Array

    @staticmethod
    def ring_shares(ky: Array, kx: Array) -> Array:
        """[frequency, ring]. The rings are closer at low frequencies, where the power changes fastest."""
        ring = (np.sqrt(np.hypot(ky[:, None], kx) / 0.5**0.5) * (RINGS - 1)).astype(np.float32)
        return np.maximum(1 - abs(ring.reshape(-1, 1) - np.arange(RINGS, dtype=np.float32)), 0)

    def on(self, kv: Array, ky: Array, kx: Array) -> Array:
        """The gain at these frequencies, in cycles a channel and a pixel."""
        row = np.minimum(np.rint(2 * abs(kv) * len(self.gains)).astype(int), len(self.gains) - 1)
        return (self.gains[row] @ self.ring_shares(ky, kx).T).reshape(len(kv), len(ky), len(kx))


@dataclass(frozen=True)
class Whitened:
    values: Array  # of unit variance, fading to zero where there are no data or no gas
    gas: Array  # the smoothed brightness, as a share of `bright_k`
    filter: Filter
    bright_k: float
    noise_k: float

    @property
    def least_gas(self) -> float:
        """The faintest gas that could show a shell, on the scale of `gas`."""
        return _least_gas(self.noise_k / self.bright_k)


def _least_gas(noise: float) -> float:
    return max(0.4 * noise, min(noise, 0.06), 0.01)


def whiten(cube: Array) -> Whitened | None:
    """None for a cube without gas."""
    known = np.isfinite(cube)
    noise_k = noise_level(cube)
    cube = cube if known.all() else fill_blanks(cube, known)
    around = Blur(cube.shape, *GAS_BLUR)
    coarse_gas = around.down(cube).clip(0)
    bright_k = float(max(np.percentile(coarse_gas, 99), coarse_gas.max() / 4))
    if bright_k <= 0.4 * noise_k or noise_k == 0:
        return None
    gas = around.up(coarse_gas / bright_k)

    values, whitening = _flatten_spectrum(arcsinh(cube / max(LOG_KNEE * bright_k, 3 * noise_k)))
    values *= known
    nearby = Blur(cube.shape, *VARIANCE_BLUR)
    variance = nearby.mean_down(values * values, known)
    values /= np.sqrt(nearby.up(variance + 1e-4 * variance.mean() + 1e-20))

    total = gas.sum(0, where=True if known.all() else known) + 1e-6
    loudness = np.einsum("vyx,vyx,vyx->yx", gas, values, values) / total
    values /= np.maximum(loudness / (LOUD_SPECTRUM * np.median(loudness[loudness > 0])), 1)
    values *= np.minimum(gas / (FULL_WEIGHT * _least_gas(noise_k / bright_k)), 1)
    return Whitened(values, gas, whitening, bright_k, noise_k)


def taper(kv: Array, k: Array) -> Array:
    """The amplitude that whitening leaves at each frequency."""
    return np.exp(-2 * np.pi**2 * ((TAPER[0] * kv) ** 2 + (TAPER[1] * k) ** 2))


def noise_level(cube: Array) -> float:
    """From differences between pixels two apart, in the quietest channels. In a cube without noise, their texture."""
    step = max(1, cube.shape[1] // 12)
    middle = (cube.shape[1] - 1) % step // 2
    differences = (cube[:, middle::step, 2:] - cube[:, middle::step, :-2]) / 2**0.5
    spreads = [spread(plane[np.isfinite(plane)]) for plane in differences]
    if any(spreads):
        return float(np.percentile([s for s in spreads if s], 10))
    return 1e-3 * float(np.nan_to_num(np.abs(differences)).max(initial=0))


def fill_blanks(cube: Array, known: Array) -> Array:
    """Continue the gas smoothly into blanks, whose edges would otherwise outshine every shell."""
    zeroed, weight = np.where(known, cube, 0), known.astype(np.float32)
    near, far = Blur(cube.shape, 1, 2.5), Blur(cube.shape, 3, 12)
    distant = far.up(far.mean_down(zeroed, weight))
    smooth = (near.down(zeroed) + 0.01 * near.down(distant)) / (near.down(weight) + 0.01)
    return np.where(known, cube, near.up(smooth))


def _flatten_spectrum(cube: Array) -> tuple[Array, Filter]:
    """Divide by the square root of the cube's own power. The cosine transform sees no step at an edge."""
    cube -= cube.mean((1, 2), keepdims=True)
    waves = fft.dctn(cube, norm="ortho", overwrite_x=True)
    kv, ky, kx = (np.arange(n) / (2 * n) for n in cube.shape)
    shares = Filter.ring_shares(ky, kx)
    shares[0] = 0  # the means were taken off
    counts = shares.sum(0)
    sums = ndimage.gaussian_filter1d(np.square(waves).reshape(len(kv), -1) @ shares, 1.5, axis=0)
    first = int(np.searchsorted(counts.cumsum(), 12))  # the innermost rings hold too few waves to stand alone
    sums[:, : first + 1], counts[: first + 1] = sums[:, : first + 1].sum(1, keepdims=True), counts[: first + 1].sum()
    power = sums / np.maximum(counts, 1e-6)
    power = np.where(counts > 0, power, np.inf) + 1e-9 * power.max() + 1e-30

    ring_k = 0.5**0.5 * np.linspace(0, 1, RINGS) ** 2
    whitening = Filter((taper(kv[:, None], ring_k) / np.sqrt(power)).astype(np.float32))
    waves *= whitening.on(kv, ky, kx)
    return fft.idctn(waves, norm="ortho", overwrite_x=True), whitening


# The matched filter

PADDING = 8  # keeps opposite edges from seeing much of each other
TYPICAL_GAS = 0.25  # a response is in units of its spread in gas that has at least this share of the brightest
FREQUENCIES = (np.arange(48) + 0.5) / 96


class MatchedFilter:
    """The whitened cube filtered a second time. Its plain product with a model is then the matched filter's."""

    def __init__(self, white: Whitened) -> None:
        self._white = white
        self._padded = [fft.next_fast_len(n + PADDING, real=True) for n in white.values.shape]
        self.frequencies = (*map(fft.fftfreq, self._padded[:2]), fft.rfftfreq(self._padded[2]))
        self._waves = fft.rfftn(white.values, self._padded)
        self._waves *= white.filter.on(*self.frequencies)

    def correlate(self, waves: Array | float = 1, in_pairs: bool = False) -> Array:
        """The correlation [channel, y, x] with the model that has these waves, or its sums over pairs of channels."""
        channels, rows, columns = self._white.values.shape
        product = fft.ifft(self._waves * waves, axis=0, overwrite_x=True)
        product = product[:channels:2] + product[1 : channels + 1 : 2] if in_pairs else product[:channels]
        product = fft.ifft(product, axis=1, overwrite_x=True)[:, :rows]
        return fft.irfft(product, self._padded[2])[:, :, :columns]

    def responses(self, sizes: Iterable[tuple[float, float]]) -> Iterator[Array]:
        """The response in σ, as [pair of channels, y, x], to a model of each (radius in pixels, speed in channels)."""
        step = 3 if self._white.values.shape[1] > 48 else 1
        gas, values = (cube[::2, ::step, ::step] for cube in (self._white.gas, self._white.values))
        is_typical = (gas > min(TYPICAL_GAS, gas.max() / 2)) & (values != 0)
        for size in sizes:
            response = self.correlate(model_waves(*size, *self.frequencies), in_pairs=True)
            yield response * np.float32(1 / (spread(response[:, ::step, ::step][is_typical]) or np.inf))


def model_waves(radius_px: float, v_exp_channels: float, kv: Array, ky: Array, kx: Array) -> Array:
    """The Fourier transform of the model shell, which is real since the model is even along each axis."""
    channels, pixels = np.arange(int(1.5 * v_exp_channels + 5)), np.arange(int(1.6 * radius_px + 2))
    across, along = np.hypot(pixels[:, None], pixels) / radius_px, channels[:, None, None] / v_exp_channels

    def cosines(frequencies: Array, offsets: Array) -> Array:
        return (np.cos(2 * np.pi * frequencies[:, None] * offsets) * np.where(offsets, 2, 1)).astype(np.float32)

    planes = cosines(ky, pixels) @ model_shell(across, along) @ cosines(kx, pixels).T
    return np.tensordot(cosines(kv, channels), planes, 1)


def _powers(radius_px: Array, v_exp_channels: Array) -> Array:
    r, v = np.broadcast_arrays(np.log(radius_px), np.log(v_exp_channels))
    return np.stack([np.ones_like(r), r, v, r * r, r * v, v * v], -1)


@cache
def _model_power() -> tuple[Array, Array]:
    """A few sizes, and the power that each model draws from a whitened cube at each frequency."""
    sizes = np.array([(r, v) for r in (3.2, 5.5, 10, 18) for v in (2.5, 4.5, 8, 15)])
    white = taper(FREQUENCIES[:, None, None], np.hypot(FREQUENCIES[:, None], FREQUENCIES)) ** 2
    power = np.array([model_waves(r, v, *[FREQUENCIES] * 3) ** 2 * white / white.sum() for r, v in sizes], np.float32)
    return sizes, power.reshape(len(sizes), -1)


class Sensitivity:
    """The significance of a unit mean product of model and data, as a smooth function of the model's size."""

    def __init__(self, whitening: Filter) -> None:
        sizes, power = _model_power()
        noise = np.sqrt(power @ whitening.on(*[FREQUENCIES] * 3).ravel() ** 2)
        volume = sizes[:, 0] ** 2 * sizes[:, 1]
        self._terms = np.linalg.lstsq(_powers(*sizes.T), np.log(volume / noise))[0]

    def __call__(self, radius_px: Array, v_exp_channels: Array) -> Array:
        return np.exp(_powers(radius_px.clip(2, 32), v_exp_channels.clip(1.5, 28)) @ self._terms).astype(np.float32)
