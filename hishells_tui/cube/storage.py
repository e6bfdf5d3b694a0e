"""The stored values of an image in a FITS file, be it plain, gzipped or tile-compressed."""

import gzip
import math
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hishells_tui.cube.cards import Cards
from hishells_tui.errors import UserError

TILE_SLAB_BYTES = 1 << 24
LARGEST_VALUE = 1e12  # beyond it a float is a mark for blank, as GILDAS's 1.23456e34 is
BLANK_MARKS = (-999, -9999, -32767, -32768, -99999, -999999)  # which programs that have no NaN write among floats

Box = tuple[slice, ...]  # in numpy's order, which is the reverse of the header's
Fetch = Callable[[Box], np.ndarray]


@dataclass(frozen=True)
class Image:
    path: Path
    cards: Cards
    shape: tuple[int, ...]
    dtype: np.dtype
    extension: int
    offset: int  # of the data, in bytes
    is_gzipped: bool
    is_tiled: bool = False
    beams_extension: int | None = None

    def beams_arcsec(self, channels: int, stokes: int) -> np.ndarray | None:
        """[channel, major or minor] from the table that CASA and MIRIAD write, if it has a row for each channel."""
        if self.beams_extension is None:
            return None
        with _extension(self, self.beams_extension) as hdu:
            table = hdu.data
            names = [name.upper() for name in table.names]
            units = [(table.columns[name].unit or "").lower() for name in ("BMAJ", "BMIN")]
            beams = np.c_[table["BMAJ"], table["BMIN"]] * [{"deg": 3600.0, "arcmin": 60.0}.get(u, 1.0) for u in units]
            rows = np.argsort(table["CHAN"], kind="stable") if "CHAN" in names else np.arange(len(table))
            if "POL" in names and np.ptp(table["POL"]):
                rows = rows[table["POL"][rows] == table["POL"].min() + stokes]
        if len(rows) not in (1, channels):
            raise UserError(f"its BEAMS table has {len(rows)} rows for {channels} channels. Give --beam ARCSEC.")
        return np.broadcast_to(beams[rows], (channels, 2))

    @contextmanager
    def reading(self, to_the_end: bool = False) -> Iterator[Fetch]:
        """A function that gives a box's stored values, good until its next call. Take a gzipped file's boxes in order.

        `to_the_end` goes on to a gzipped file's checksum.
        """
        if self.is_tiled:
            yield _Tiles(self).fetch
            return
        shape, dtype = self.shape, self.dtype
        strides = [dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        buffer = np.empty(0, np.uint8)

        def fetch(box: Box) -> np.ndarray:
            nonlocal buffer
            lengths = [cut.stop - cut.start for cut in box]
            size = dtype.itemsize + sum((n - 1) * stride for n, stride in zip(lengths, strides, strict=True))
            if size > len(buffer):
                buffer = np.empty(size, np.uint8)
            file.seek(self.offset + sum(cut.start * stride for cut, stride in zip(box, strides, strict=True)))
            if file.readinto(buffer[:size].data) < size:
                raise EOFError
            return np.ndarray(lengths, dtype, buffer, strides=strides)

        with damage_named(), open_stream(self.path, self.is_gzipped) as file:
            yield fetch
            if to_the_end and self.is_gzipped:
                file.seek(0, 2)


class _Tiles:
    """Unpacks whole tiles, a slab at a time. The file is opened for each, so that its pages do not stay mapped."""

    def __init__(self, image: Image) -> None:
        self.image = image
        self.held: Box = ()
        self.values = np.empty(0)

    def fetch(self, box: Box) -> np.ndarray:
        if not self.held or any(b.start < h.start or b.stop > h.stop for b, h in zip(box, self.held, strict=True)):
            self._unpack(box)
        return self.values[
            tuple(slice(b.start - h.start, b.stop - h.start) for b, h in zip(box, self.held, strict=True))
        ]

    def _unpack(self, box: Box) -> None:
        held: list[slice] = []
        room = TILE_SLAB_BYTES // self.image.dtype.itemsize
        with _extension(self.image, self.image.extension) as hdu:
            for cut, tile, length in reversed(list(zip(box, hdu.tile_shape, hdu.shape, strict=True))):
                start, stop = (0, length) if room >= length else (cut.start, max(cut.stop, cut.start + room))
                held.insert(0, slice(start - start % tile, min(length, stop + -stop % tile)))
                room //= held[0].stop - held[0].start
            self.values = hdu.section[tuple(held)]
        self.held = tuple(held)


def decode_floats(stored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As float32, and which of them stand for blank."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = stored.astype(np.float32)
    blank = ~(np.abs(values) < LARGEST_VALUE)
    if np.fmin.reduce(values, None) <= max(BLANK_MARKS):
        blank |= np.isin(values, BLANK_MARKS)
    return values, blank


def open_stream(path: Path, is_gzipped: bool) -> Any:
    return gzip.open(path) if is_gzipped else path.open("rb")


@contextmanager
def damage_named(
    damage: tuple[type[Exception], ...] | type[Exception] = (zlib.error, gzip.BadGzipFile),
) -> Iterator[None]:
    try:
        yield
    except EOFError as error:
        raise UserError("the file is truncated. Copy or download it again.") from error
    except damage as error:
        raise UserError(f"the file is damaged ({error}). Copy or download it again.") from error


@contextmanager
def _extension(image: Image, index: int) -> Iterator[Any]:
    """From astropy, which remarks on every untidy card and raises all kinds of error on a damaged file."""
    from astropy.io import fits

    quiet = warnings.catch_warnings(action="ignore")
    with damage_named(Exception), quiet, fits.open(image.path, do_not_scale_image_data=True) as hdus:
        yield hdus[index]
