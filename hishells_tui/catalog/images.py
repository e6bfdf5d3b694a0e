"""A catalog's images of other wavelengths, and the measurements of shells in them for the view `counterparts`.

The catalog keeps where an image's files are, and no copy of them. A measurement belongs to a geometry, not to a shell,
so a shell that is new or corrected has none yet. The engine makes what is missing when a query names the view.
"""

import json
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from hishells_tui.catalog.rows import Row
from hishells_tui.catalog.storage.folder import Folder, spelt_for_file, token
from hishells_tui.catalog.storage.upkeep import prepare
from hishells_tui.cube.options import ReadOptions
from hishells_tui.errors import UserError
from hishells_tui.inputs import as_list, parse_number

if TYPE_CHECKING:
    import pyarrow as pa

    from hishells_tui.cube.image import ImageFile
    from hishells_tui.measure.counterpart import Image, ImageViews
    from hishells_tui.measure.views import Views

READING = ("frame", "velocity_unit", "car")  # the fields of ReadOptions that apply to an image
NO_IMAGE = "none"  # as the value of an option that takes names of images
GONE, CHANGED = "has gone", "has changed"
BATCH_SHELLS = 2000  # are stored together, so that little is lost if the work is cut short


class RegisteredImage:
    """The rows of the view `images` that share a name: one for each file."""

    def __init__(self, rows: Sequence[Row]) -> None:
        import numpy as np  # not at the top, since the API imports this file even for `--help`

        self.rows, first = rows, rows[0]
        self.name, self.edition = first["image"], first["edition"]
        self.levels: Sequence[float] = parse_levels(first["levels"] or ())
        self._circles = np.array([[row["l_deg"], row["b_deg"], row["reach_arcmin"]] for row in rows]).T

    def near(self, l_deg: float, b_deg: float, reach_arcmin: float) -> "Image":
        """Open the files that may come that close to a place. One that cannot be read is the result's `problem`."""
        from hishells_tui.cube.sky import separation_arcmin
        from hishells_tui.measure.counterpart import Image

        is_near = separation_arcmin(l_deg, b_deg, *self._circles[:2]) <= reach_arcmin + self._circles[2]
        files, problem = [], ""
        for row in (self.rows[n] for n in is_near.nonzero()[0].tolist()):
            try:
                files.append(_open_registered(row))
            except (UserError, OSError) as error:
                problem = str(error)
        return Image(self.name, self.rows[0]["unit"] or "", self.rows[0]["kind"] == "cube", files, self.levels, problem)

    def over(self, views: "Views", pixels: int | None = None) -> "ImageViews":
        """Read the image over the field of a shell's views. If it cannot be read, the result is blank and says why."""
        from hishells_tui.measure.counterpart import PIXELS, ImageViews

        image = self.near(views.cutout.l_deg, views.cutout.b_deg, math.sqrt(2) * views.reach_arcmin)
        try:
            return ImageViews(image, views, pixels or PIXELS)
        except (UserError, OSError) as error:
            return ImageViews(replace(image, files=(), problem=str(error)), views, pixels or PIXELS)


def grouped(rows: Iterable[Row]) -> list[RegisteredImage]:
    """Gather rows of the view `images`, in the order in which the images were added."""
    editions: dict[int, list[Row]] = {}
    for row in rows:
        editions.setdefault(row["edition"], []).append(row)
    return [RegisteredImage(editions[edition]) for edition in sorted(editions)]


def unregistered(path: Path) -> RegisteredImage:
    """Return a file as an image of its own, under its file's name."""
    row = _describe(path, ReadOptions())[0]
    return RegisteredImage([row | {"image": path.name, "edition": 0, "levels": None}])


def state_of(row: Row) -> str:
    """Say whether the file of a row of `images` has gone or changed. It is empty if all is well."""
    try:
        status = Path(row["path"]).stat()
    except OSError:
        return GONE
    return "" if (status.st_size, status.st_mtime_ns) == (row["file_bytes"], row["file_mtime_ns"]) else CHANGED


def parse_levels(given: str | Iterable[float]) -> tuple[float, ...]:
    """Read contour levels, such as `5,10,20` or a list of numbers, into rising order. Only a list may be empty."""
    text = ",".join(map(str, as_list(given)))
    levels = sorted({parse_number(part) for part in text.replace(",", " ").split()})
    if not levels and isinstance(given, str):
        raise UserError(f"{text!r} is not a list of contour levels. Write them as 5,10,20.")
    return tuple(levels)


def add(
    folder: Folder,
    name: str,
    paths: Sequence[Path],
    options: ReadOptions,
    unit: str | None = None,
    levels: Sequence[float] = (),
    replace: bool = False,
) -> list[str]:
    """Register files as one image. Returns what was assumed in reading their headers."""
    spelt = spelt_for_file(name, "an image")
    if name == NO_IMAGE or "=" in name:
        raise UserError(f"An image cannot be called {NO_IMAGE!r}, or have = in its name. Choose another name.")
    if name in folder.image_names() and not replace:
        raise UserError(f"There is already an image called {name}. Choose another name, or give --replace.")
    if not paths:
        raise UserError("Give at least one FITS file.")
    rows, assumptions = zip(*(_describe(path, options) for path in dict.fromkeys(paths)), strict=True)
    for column in ("kind", "unit") if unit is None else ("kind",):
        if other := next((row for row in rows if row[column] != rows[0][column]), None):
            raise UserError(
                f"The {column} of {rows[0]['path']} is {rows[0][column]!r}, and that of {other['path']} is "
                f"{other[column]!r}. The files of one image are parts of one map or cube: add these under two names."
            )
    prepare(folder)
    earlier, edition = _files_of(folder, name), time.time_ns()
    shared = {"image": name, "edition": edition, "added_at": datetime.now(UTC)}
    shared |= {"unit": unit or rows[0]["unit"], "levels": ",".join(map(repr, levels)) or None}
    folder.store(f"image_files/{edition}-{spelt}.parquet", "stored_images", [row | shared for row in rows], earlier)
    return list(dict.fromkeys(sentence for sentences in assumptions for sentence in sentences))


def remove(folder: Folder, name: str) -> None:
    """Forget an image and its measurements. Its FITS files stay."""
    folder.require_images([name])
    prepare(folder)
    folder.delete(_files_of(folder, name))


def _files_of(folder: Folder, name: str) -> list[str]:
    """List an image's files under image_files/, and its measurements, whose names start with the same edition."""
    files = folder.files_named("image_files", name)
    editions = tuple(f"counterparts/{Path(file).name.partition('-')[0]}-" for file in files)
    return [*files, *(file for file in folder.parquet_files("counterparts") if file.startswith(editions))]


def _describe(path: Path, options: ReadOptions) -> tuple[Row, list[str]]:
    """Return a file's own columns of `stored_images`, and what was assumed."""
    from hishells_tui.cube.grid import enclosing_circle
    from hishells_tui.cube.image import open_image

    file, status = open_image(path, options), path.stat()
    l_deg, b_deg, reach_arcmin = enclosing_circle(file.projection.to_galactic, *file.shape[1:])
    velocities_kms = file.lsr_kms(l_deg, b_deg)
    return {
        "kind": "cube" if file.spectrum else "map",
        "unit": file.stored.cards.values.get("BUNIT") or None,
        "path": str(path.resolve()),
        "file_bytes": status.st_size,
        "file_mtime_ns": status.st_mtime_ns,
        "l_deg": l_deg,
        "b_deg": b_deg,
        "reach_arcmin": reach_arcmin,
        "v_min_kms": min(velocities_kms, default=math.nan),
        "v_max_kms": max(velocities_kms, default=math.nan),
        "reading": json.dumps({name: value for name in READING if (value := getattr(options, name))}),
    }, file.stored.cards.assumptions


def _open_registered(row: Row) -> "ImageFile":
    if state := state_of(row):
        raise UserError(f"{row['path']} {state}" + ". Add it again, with --replace" * (state == CHANGED))
    return _open(row["path"], row["reading"], row["file_mtime_ns"])


@lru_cache(maxsize=256)
def _open(path: str, reading: str, mtime_ns: int) -> "ImageFile":
    """The time is an argument so that a file that was replaced is opened anew."""
    from hishells_tui.cube.image import open_image

    return open_image(Path(path), ReadOptions(**json.loads(reading)))


def measured_batches(
    folder: Folder, image: RegisteredImage, geometries: Sequence[Row], check_cancelled: Callable[[], None]
) -> Iterator["pa.Table"]:
    """Yield rows of `stored_counterparts`, and store those that are final if the catalog can be written to."""
    from hishells_tui.catalog.storage.parquet import conformed

    for start in range(0, len(geometries), BATCH_SHELLS):
        rows = []
        for geometry in geometries[start : start + BATCH_SHELLS]:
            check_cancelled()
            rows.append(geometry | _measure(image, geometry))
        if final := [row for row in rows if row["is_final"]]:
            with suppress(OSError):
                folder.store(f"counterparts/{image.edition}-{token()}.parquet", "stored_counterparts", final)
        yield conformed("stored_counterparts", rows)


def _measure(registered: RegisteredImage, shell: Row) -> Row:
    from hishells_tui.measure.counterpart import ZONES_RADII, ImageViews, coverage_remark
    from hishells_tui.measure.cutout import HALF_SIDE_RADII

    reach_arcmin = HALF_SIDE_RADII * shell["radius_arcmin"] / math.sqrt(shell["axis_ratio"] or 1)
    image = registered.near(shell["l_deg"], shell["b_deg"], reach_arcmin)
    means, coverage = dict.fromkeys(ZONES_RADII, math.nan), 0.0
    if image.files and not image.problem:
        try:
            views = ImageViews.of_shell(image, shell)
        except (UserError, OSError) as error:
            image = replace(image, problem=str(error))
        else:
            means |= {zone: mean for zone, mean in views.means().items() if mean is not None}
            coverage = views.coverage
    return means | {
        "coverage": math.nan if image.problem else coverage,
        "remark": image.problem or coverage_remark(coverage) or None,
        "is_final": not image.problem,
    }
