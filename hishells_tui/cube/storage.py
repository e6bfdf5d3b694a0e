"""Finds the image in a FITS file, be it plain, gzipped or tile-compressed, and reads its stored values."""

import gzip
import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hishells_tui.cube.header import Cards
from hishells_tui.errors import UserError

BLOCK = 2880
TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
MOST_HEADER_BYTES = 1 << 25
MOST_EXTENSIONS = 1000
MOST_VOXELS = 2 * 10**12  # the whole CGPS as one cube would be 3e10
MOST_ALONG_AN_AXIS = 10**6
TILE_SLAB_BYTES = 1 << 24

Box = tuple[slice, ...]  # in numpy's order, which is the reverse of the header's
Fetch = Callable[[Box], np.ndarray]


@dataclass(frozen=True)
class Image:
    path: Path
    header: Any
    extension: int
    offset: int  # of the data, in bytes
    is_gzipped: bool
    tile: tuple[int, ...] | None = None
    beams_extension: int | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return _shape(self.header)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(TYPES[int(Cards(self.header).required("BITPIX"))])

    def beams_arcsec(self, channels: int, stokes: int) -> np.ndarray | None:
        """[channel, major or minor] from the table that CASA and MIRIAD write, if it has a row for each channel."""
        if self.beams_extension is None:
            return None
        from astropy.io import fits

        with _damage_named(Exception), fits.open(self.path) as hdus:
            table = hdus[self.beams_extension].data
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
        if self.tile:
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

        with _damage_named(), _open(self.path, self.is_gzipped) as file:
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
        from astropy.io import fits

        held: list[slice] = []
        room = TILE_SLAB_BYTES // self.image.dtype.itemsize
        for cut, tile, length in reversed(list(zip(box, self.image.tile or (), self.image.shape, strict=True))):
            start, stop = (0, length) if room >= length else (cut.start, max(cut.stop, cut.start + room))
            held.insert(0, slice(start - start % tile, min(length, stop + -stop % tile)))
            room //= held[0].stop - held[0].start
        with _damage_named(Exception), fits.open(self.image.path, do_not_scale_image_data=True) as hdus:
            self.values = hdus[self.image.extension].section[tuple(held)]
        self.held = tuple(held)


def _open(path: Path, is_gzipped: bool) -> Any:
    return gzip.open(path) if is_gzipped else path.open("rb")


@contextmanager
def _damage_named(
    damage: tuple[type[Exception], ...] | type[Exception] = (zlib.error, gzip.BadGzipFile),
) -> Iterator[None]:
    """astropy's table and tile readers raise all kinds of error on a damaged file: with them, pass `Exception`."""
    try:
        yield
    except EOFError as error:
        raise UserError("the file is truncated. Copy or download it again.") from error
    except damage as error:
        raise UserError(f"the file is damaged ({error}). Copy or download it again.") from error


def find_image(path: Path) -> Image:
    """The file's first cube, or else its first image."""
    if path.is_dir():
        raise UserError("this is a folder. Give a FITS file; export a CASA or MIRIAD image to FITS first.")
    if not path.is_file():
        raise UserError("this is not a regular file." if path.exists() else "there is no such file.")
    with path.open("rb") as raw:
        is_gzipped = raw.read(2) == b"\x1f\x8b"
        raw.seek(max(0, path.stat().st_size - 4))
        unpacked_bytes = int.from_bytes(raw.read(4), "little")  # gzip's last word, modulo 2³²
    found: Image | None = None
    with _damage_named(), _open(path, is_gzipped) as file:
        for extension in range(MOST_EXTENSIONS):
            header = _next_header(file, b"XTENSION" if extension else b"SIMPLE")
            if header is None and not extension:
                raise UserError("this is not a FITS file. Give one that is plain, gzipped or tile-compressed.")
            if header is None:
                break
            cards, offset, size = Cards(header), file.tell(), _data_bytes(header)
            if not extension:
                primary = header
            is_tiled = cards.text("ZIMAGE") == "TRUE"
            if cards.text("EXTNAME") == "BEAMS" and found and found.beams_extension is None:
                found = replace(found, beams_extension=extension)
            elif size and cards.text("GROUPS") != "TRUE" and (is_tiled or cards.text("XTENSION") in ("", "IMAGE")):
                image = Image(path, header, extension, offset, is_gzipped)
                image = _untiled(image) if is_tiled else image
                if found is None or (_is_cube(image) and not _is_cube(found)):
                    found = image
            end = offset + size + -size % BLOCK
            if is_gzipped and end % 2**32 == unpacked_bytes:
                break  # nothing follows and nothing is missing, so the file need not be unpacked to see
            if size and (file.seek(offset + size - 1) < offset + size - 1 or not file.read(1)):
                raise EOFError
            file.seek(end)
    if found is None:
        raise UserError("this FITS file holds no image, only tables or headers. Give an HI cube.")
    if found.extension and not _shape(primary):
        _inherit(found.header, primary)
    return found


def _is_cube(image: Image) -> bool:
    return sum(length > 1 for length in image.shape) >= 3


def _next_header(file: Any, first_keyword: bytes) -> Any:
    from astropy.io.fits import Header

    blocks = [file.read(BLOCK)]
    if not blocks[0].startswith(first_keyword):
        return None
    while not any(blocks[-1][at : at + 8].rstrip(b" \0") == b"END" for at in range(0, BLOCK, 80)):
        if len(blocks[-1]) < BLOCK:
            raise EOFError
        if len(blocks) * BLOCK > MOST_HEADER_BYTES:
            raise UserError(f"its header does not end within {MOST_HEADER_BYTES >> 20} MiB. The file is damaged.")
        blocks.append(file.read(BLOCK))
    return Header.fromstring(b"".join(blocks).decode("latin-1").replace("\0", " "))


def _shape(header: Any, prefix: str = "") -> tuple[int, ...]:
    def count(key: str, most: float) -> int:
        number = Cards(header).number(key)
        if number is None or not 0 <= number <= most or number % 1:
            raise UserError(f"its header has no valid {key}. The file is damaged: copy or download it again.")
        return int(number)

    return tuple(count(f"{prefix}NAXIS{axis}", math.inf) for axis in range(count(f"{prefix}NAXIS", 99), 0, -1))


def _data_bytes(header: Any) -> int:
    cards, shape = Cards(header), _shape(header)
    if (bits := cards.number("BITPIX")) not in TYPES:
        raise UserError("its header has no valid BITPIX. The file is damaged: copy or download it again.")
    if cards.text("XTENSION") in ("", "IMAGE"):
        _check_size(shape)
    size = abs(bits or 0) // 8 * (math.prod(shape) + max(0, cards.number("PCOUNT") or 0)) if shape else 0
    return int(min(size, 8 * MOST_VOXELS))  # so that a damaged table's size can still be sought


def _check_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MOST_VOXELS or max(shape, default=0) > MOST_ALONG_AN_AXIS:
        raise UserError(
            f"its header claims {' x '.join(map(str, shape[::-1]))} voxels, and the limit is {MOST_VOXELS:,} "
            f"in all and {MOST_ALONG_AN_AXIS:,} along an axis. If that is its true size, cut it into parts."
        )


def _untiled(table: Image) -> Image:
    """The image that a table of compressed tiles stands for."""
    from astropy.io import fits

    _check_size(_shape(table.header, "Z"))
    with _damage_named(Exception), fits.open(table.path, do_not_scale_image_data=True) as hdus:
        hdu = hdus[table.extension]
        return replace(table, header=hdu.header.copy(), tile=tuple(map(int, hdu.tile_shape)))


def _inherit(header: Any, primary: Any) -> None:
    """Some programs leave the beam, the unit or the frame in an empty primary header."""
    for card in primary.cards:
        if card.keyword not in ("BSCALE", "BZERO", "BLANK") and (
            card.keyword == "HISTORY" or card.keyword not in header
        ):
            header.append(card)
