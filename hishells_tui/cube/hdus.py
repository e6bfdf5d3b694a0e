"""Walks through a FITS file's headers to find its cube, and to see that the file is whole."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hishells_tui.cube.cards import CARD, Cards
from hishells_tui.cube.storage import Image, damage_named, open_stream
from hishells_tui.errors import UserError

BLOCK = 2880
TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
MOST_HEADER_BYTES = 1 << 25
MOST_EXTENSIONS = 1000
MOST_VOXELS = 2 * 10**12  # 7,000 CGPS mosaics
MOST_ALONG_AN_AXIS = 10**6
AS_ASCII = bytes(max(byte, 32) if byte < 127 else ord("?") for byte in range(256))  # all that a header may hold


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
    with damage_named(), open_stream(path, is_gzipped) as file:
        for extension in range(MOST_EXTENSIONS):
            if (cards := _next_header(file, b"XTENSION" if extension else b"SIMPLE")) is None:
                if not extension:
                    raise UserError("this is not a FITS file. Give one that is plain, gzipped or tile-compressed.")
                break
            hdu = Image(path, cards, _shape(cards), _dtype(cards), extension, file.tell(), is_gzipped)
            if not extension:
                primary = hdu
            if cards.text("EXTNAME") == "BEAMS" and found and found.beams_extension is None:
                found = replace(found, beams_extension=extension)
            elif (image := _as_image(hdu)) and (not found or (_is_cube(image) and not _is_cube(found))):
                found = image
            values = math.prod(hdu.shape) + max(0, int(cards.number("PCOUNT") or 0)) if hdu.shape else 0
            end = hdu.offset + hdu.dtype.itemsize * min(values, MOST_VOXELS)
            if is_gzipped and (end + -end % BLOCK) % 2**32 == unpacked_bytes:
                break  # nothing follows and nothing is missing, so the file need not be unpacked to see
            if values and (file.seek(end - 1) < end - 1 or not file.read(1)):
                raise EOFError
            file.seek(end + -end % BLOCK)
    if found is None:
        raise UserError("this FITS file holds no image, only tables or headers. Give one that does.")
    if not primary.shape:
        _inherit(found.cards, primary.cards)
    return found


def _next_header(file: Any, first_keyword: bytes) -> Cards | None:
    blocks = [file.read(BLOCK)]
    if not blocks[0].startswith(first_keyword):
        return None
    while not any(blocks[-1][at : at + 8].rstrip(b" \0") == b"END" for at in range(0, BLOCK, CARD)):
        if len(blocks[-1]) < BLOCK:
            raise EOFError
        if len(blocks) * BLOCK > MOST_HEADER_BYTES:
            raise UserError(f"its header does not end within {MOST_HEADER_BYTES >> 20} MiB. The file is damaged.")
        blocks.append(file.read(BLOCK))
    return Cards(b"".join(blocks).translate(AS_ASCII).decode())


def _invalid(key: str) -> UserError:
    return UserError(f"its header has no valid {key}. The file is damaged: copy or download it again.")


def _shape(cards: Cards, prefix: str = "") -> tuple[int, ...]:
    def count(key: str, most: float) -> int:
        if (number := cards.number(key)) is None or not 0 <= number <= most or number % 1:
            raise _invalid(key)
        return int(number)

    return tuple(count(f"{prefix}NAXIS{axis}", math.inf) for axis in range(count(f"{prefix}NAXIS", 16), 0, -1))


def _dtype(cards: Cards, key: str = "BITPIX") -> np.dtype:
    if (bits := cards.number(key)) not in TYPES:
        raise _invalid(key)
    return np.dtype(TYPES[int(bits or 0)])


def _as_image(hdu: Image) -> Image | None:
    """The image that an extension is, or that its table of compressed tiles stands for."""
    if hdu.cards.text("ZIMAGE") == "T":
        hdu = replace(hdu, shape=_shape(hdu.cards, "Z"), dtype=_dtype(hdu.cards, "ZBITPIX"), is_tiled=True)
    elif hdu.cards.text("XTENSION") not in ("", "IMAGE"):
        return None
    if math.prod(hdu.shape) > MOST_VOXELS or max(hdu.shape, default=0) > MOST_ALONG_AN_AXIS:
        raise UserError(
            f"its header claims {' x '.join(map(str, hdu.shape[::-1]))} voxels, and the limit is {MOST_VOXELS:,} "
            f"in all and {MOST_ALONG_AN_AXIS:,} along an axis. If that is its true size, cut it into parts."
        )
    return hdu if hdu.shape and all(hdu.shape) else None


def _is_cube(image: Image) -> bool:
    return sum(length > 1 for length in image.shape) >= 3


def _inherit(cards: Cards, primary: Cards) -> None:
    """Some programs leave the beam, the unit or the frame in an empty primary header."""
    cards.values = {k: v for k, v in primary.values.items() if k not in ("BSCALE", "BZERO", "BLANK")} | cards.values
    cards.comments = primary.comments | cards.comments
    cards.history = primary.history + cards.history
