"""The one pass over a file: its stored values, a cache-sized strip at a time, become means on the search grid."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from threading import Event, Lock

import numpy as np

from hishells_tui.cube.contents import Source
from hishells_tui.cube.sampling import Sampling, add_bins
from hishells_tui.cube.storage import Fetch, decode_floats
from hishells_tui.cube.voxels import Voxels

STRIP_VALUES = 1 << 17  # with their float32 copy they stay in a core's cache
SLAB_CELLS = 1 << 20  # of the result, held by one thread at a time
NOTHING, ONLY_ZEROS, DATA = range(3)

Sums = tuple[np.ndarray, np.ndarray | None]  # means with blanks as zero, and the share that is blank if any is


class Binning:
    """Works in the file's own order of axes, called planes, rows and columns here, whatever they mean.

    It also notes what each of the file's channels and spectra holds: NOTHING, ONLY_ZEROS or DATA.
    """

    def __init__(self, source: Source, samplings: tuple[Sampling, ...]) -> None:
        self.source = source
        self.order = np.argsort(source.axes).tolist()
        self.samplings = [samplings[axis] for axis in self.order]
        channels, rows, columns = (s.span.stop - s.span.start for s in samplings)
        self.in_channels, self.in_spectra = np.zeros(channels, np.uint8), np.zeros((rows, columns), np.uint8)
        self._notes = [seen.transpose(self.order) for seen in (self.in_channels[:, None, None], self.in_spectra[None])]
        dtype = source.image.dtype
        self._stored_zero = -source.zero / source.scale if dtype.kind == "f" else round(-source.zero / source.scale)
        # float32 cannot hold wide integers, so those are counted from the one that means zero.
        self._origin = float(self._stored_zero) if dtype.kind != "f" and dtype.itemsize > 2 else 0.0
        self._lock, self._stop, self._done = Lock(), Event(), 0

    def run(self, voxels: Voxels, threads: int, progress: Callable[[float], None], verify: bool) -> None:
        planes, rows, columns = map(len, self.samplings)
        image = self.source.image
        in_order = image.is_gzipped or image.is_tiled
        band = rows if in_order else max(1, SLAB_CELLS // columns)
        share = planes if in_order else -(-planes // threads)
        jobs = list(product(_cuts(planes, share), _cuts(rows, band)))

        def work(job: tuple[slice, slice]) -> None:
            with image.reading(to_the_end=verify) as fetch:
                for cells in self._fill(voxels, fetch, *job):
                    with self._lock:
                        self._done += cells
                        progress(self._done / (planes * rows))
                    if self._stop.is_set():
                        return

        if threads == 1 or len(jobs) == 1:
            for job in jobs:
                work(job)
            return
        with ThreadPoolExecutor(threads) as pool:
            try:
                list(pool.map(work, jobs))
            finally:
                self._stop.set()  # so that an error or Ctrl-C does not wait for the other threads' whole share

    def _fill(self, voxels: Voxels, fetch: Fetch, plane_cut: slice, row_cut: slice) -> Iterator[int]:
        """Write a box of the result, slab by slab, and give the number of rows in each."""
        every_plane, every_row, columns = self.samplings
        planes, rows = every_plane[plane_cut], every_row[row_cut]
        means = self._means(fetch, planes, rows)
        flips = tuple(slice(None, None, s.direction) for s in (planes, rows, columns))
        for cut in _cuts(len(planes), max(1, SLAB_CELLS // (len(rows) * len(columns))))[:: planes.direction]:
            slab = np.empty((cut.stop - cut.start, len(rows), len(columns)), np.float32)
            for plane in slab:
                plane[:] = next(means)
            box = (slice(plane_cut.start + cut.start, plane_cut.start + cut.stop), row_cut, slice(None))
            back = np.argsort(self.order).tolist()
            voxels[tuple(box[axis] for axis in back)] = slab[flips].transpose(back)
            yield len(slab) * len(rows)

    def _means(self, fetch: Fetch, planes: Sampling, rows: Sampling) -> Iterator[np.ndarray]:
        """Each plane of cells, in the file's order. A cell is blank unless more than half of it has values."""
        held: dict[int, Sums] = {}
        for indices, shares in zip(*(taps.tolist() for taps in planes.taps), strict=True):
            total, known = np.zeros((len(rows), len(self.samplings[2])), np.float32), np.ones((), np.float32)
            for index, share in zip(indices, shares, strict=True):
                if index not in held:
                    held = {index - 1: held[index - 1]} if index - 1 in held else {}
                    held[index] = self._plane(fetch, planes.span.start + index, rows)
                mean, blank = held[index]
                total += share * mean
                if blank is not None:
                    known = known - share * blank
            total *= self.source.scale / np.where(known > 0.501, known, np.float32(np.nan))
            total += self.source.zero + self.source.scale * self._origin
            yield total

    def _plane(self, fetch: Fetch, index: int, rows: Sampling) -> Sums:
        columns, size = self.samplings[2], rows.whole or 1
        span, width = rows.span, self.source.image.shape[max(self.source.axes)]
        mean = np.empty(((span.stop - span.start) // size, len(columns)), np.float32)
        blanks = None
        for cut in _cuts(len(mean), max(1, STRIP_VALUES // (size * width))):
            place = (
                slice(index, index + 1),
                slice(span.start + size * cut.start, span.start + size * cut.stop),
                columns.span,
            )
            box = [slice(at, at + 1) for at in self.source.corner]
            for axis, part in zip(sorted(self.source.axes), place, strict=True):
                box[axis] = part
            values, blank = self._decode(fetch(tuple(box)).reshape(-1, columns.span.stop - columns.span.start))
            self._note(place, values, blank)
            if blank is not None:
                np.copyto(values, 0, where=blank)
                blanks = np.zeros_like(mean) if blanks is None else blanks
                blanks[cut] = columns.mean(add_bins(blank, size, 0), 1) / size
            mean[cut] = columns.mean(add_bins(values, size, 0), 1) / size
        if rows.whole:
            return mean, blanks
        return rows.mean(mean), None if blanks is None else rows.mean(blanks)

    def _decode(self, stored: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Values in this machine's byte order, and where the blanks are if there are any."""
        if stored.dtype.kind == "f":
            values, blank = decode_floats(stored)
            return values, blank if blank.any() else None
        values = stored.astype(stored.dtype.newbyteorder("="))
        blank = np.array(False) if self.source.blank is None else values == int(self.source.blank)
        if self._origin:
            values = values - self._origin
        return values, blank if blank.any() else None

    def _note(self, place: tuple[slice, ...], values: np.ndarray, blank: np.ndarray | None) -> None:
        kinds = None
        for notes in self._notes:
            flat = tuple(axis for axis, length in enumerate(notes.shape) if length == 1)
            cuts = (
                slice(cut.start - s.span.start, cut.stop - s.span.start)
                for cut, s in zip(place, self.samplings, strict=True)
            )
            seen = notes[tuple(slice(None) if axis in flat else cut for axis, cut in enumerate(cuts))]
            if seen.min() == DATA:
                continue
            if kinds is None:
                kinds = (values != self._stored_zero - int(self._origin)).view(np.uint8) + np.uint8(ONLY_ZEROS)
                kinds = (kinds if blank is None else kinds * ~blank)[None]
            with self._lock:
                np.maximum(seen, kinds.max(flat, keepdims=True), out=seen)


def _cuts(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
