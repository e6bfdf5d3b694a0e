"""Times whole commands, beside a plain implementation of the 2003 recipe.

python -m benchmarks.speed [--mosaic CGPS.fits] [--baseline SCRIPT.py] [--large]

The baseline is called as `python SCRIPT.py run OUT.csv CUBE`. Without a mosaic, one is simulated.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from astropy.io import fits

from hishells_tui import Catalog
from hishells_tui.cube.grid import Grid
from hishells_tui.simulate.shells import Population
from hishells_tui.simulate.skies import simulate_sky
from tests.catalog.builders import add_objects, synthetic_catalog

HISHELLS = Path(sys.executable).with_name("hishells")


def timed(label: str, *line: object, fresh: Path | None = None, repeats: int = 5) -> float:
    """The median seconds. The memory is the peak resident size of the largest process, as GNU time reports it."""
    seconds = []
    with tempfile.NamedTemporaryFile("r") as usage:
        for _ in range(repeats):
            if fresh:
                shutil.rmtree(fresh, ignore_errors=True)
            began = time.perf_counter()
            subprocess.run(["time", "-f", "%M", "-o", usage.name, *map(str, line)], capture_output=True, check=True)
            seconds.append(time.perf_counter() - began)
        print(f"{label:46}{statistics.median(seconds):7.2f} s {int(usage.read()) / 1024:6.0f} MiB", flush=True)
    return statistics.median(seconds)


def simulate_mosaic(path: Path) -> None:
    """With the size and the storage of a CGPS mosaic."""
    sky = simulate_sky(np.random.default_rng(0), "cascade", (136, 256, 256), 24, Population((4, 32))).brightness_k
    stored = (
        np.nan_to_num(sky * 100, nan=-32768).clip(-32768, 32767).astype(np.int16).repeat(2, 0).repeat(4, 1).repeat(4, 2)
    )
    hdu = fits.PrimaryHDU(stored, Grid.galactic(stored.shape, 130, 1, -55, 0.3, 0.82446).header())
    hdu.header.update(BSCALE=0.01, BLANK=-32768)
    hdu.writeto(path)


def tile_ten(mosaic: Path, path: Path) -> None:
    with fits.open(mosaic, do_not_scale_image_data=True) as file:
        header = file[0].header.copy()
        header["NAXIS1"], header["NAXIS2"] = 5 * header["NAXIS1"], 2 * header["NAXIS2"]
        with fits.StreamingHDU(os.fspath(path), header) as stream:
            for plane in file[0].data.squeeze():
                stream.write(np.tile(plane, (2, 5)))


def add_stars(catalog: Path, name: str, count: int) -> None:
    """At random places in the catalog's one cube."""
    [run], rng = Catalog(catalog).rows("FROM runs"), np.random.default_rng(count)
    grid = Grid.from_header(run["grid_header"])
    l_deg, b_deg = grid.to_galactic(*(rng.uniform(0, length - 1, count) for length in grid.shape[:0:-1]))
    add_objects(Catalog(catalog), name, l_deg=l_deg, b_deg=b_deg)


def on_a_searched_cube(cube: Path, catalog: Path, stars: tuple[int, ...]) -> None:
    [best] = Catalog(catalog).page(limit=1)
    place = f"{best['l_deg']},{best['b_deg']},{best['v_lsr_kms']}"
    timed("  info", HISHELLS, "info", cube)
    timed("  fit", HISHELLS, "fit", "--at", place, "--catalog", catalog)
    timed("  Python: fit_shell", sys.executable, "-c", f"import hishells_tui as h; h.fit_shell({str(cube)!r}, {place})")
    for count in stars:
        add_stars(catalog, name := f"stars{count}", count)
        timed(f"  probe of {count}", HISHELLS, "probe", "--list", name, "--catalog", catalog, repeats=1)
    timed("  assess, 100 injections", HISHELLS, "assess", "--catalog", catalog, repeats=1)
    figures = "export", "--figures", catalog.with_name(f"figures-of-{cube.stem}"), "--limit", 5
    timed("  export of 5 figures", HISHELLS, *figures, "--catalog", catalog, repeats=1)


def runs(folder: Path, mosaic: Path, baseline: Path | None) -> None:
    catalog = folder / "catalog"
    lines = {"baseline": (sys.executable, "-B", baseline, "run", folder / "baseline.csv", mosaic)} if baseline else {}
    for method in ("daigle2003", "multiscale"):
        lines[f"run --method {method}"] = HISHELLS, "run", mosaic, "--method", method, "--catalog", catalog
    for _ in range(5):  # in turn, since a shared machine's speed drifts
        for label, line in lines.items():
            timed(label, *line, fresh=catalog, repeats=1)
    size = sum(path.stat().st_size for path in catalog.rglob("*") if path.is_file())
    print(f"  its catalog is {size / mosaic.stat().st_size:.2%} of the cube")
    timed("Python: find_shells", sys.executable, "-c", f"import hishells_tui as h; h.find_shells({str(mosaic)!r})")
    on_a_searched_cube(mosaic, catalog, stars=(1, 200))


def large_runs(folder: Path, mosaic: Path) -> None:
    catalog, copies = folder / "catalog", [shutil.copy(mosaic, folder / f"copy{n}.fits") for n in range(10)]
    for jobs in (1, 2):
        line = HISHELLS, "run", *copies, "--jobs", jobs, "--catalog", catalog
        timed(f"ten mosaics, --jobs {jobs}", *line, fresh=catalog, repeats=1)
    tile_ten(mosaic, ten := folder / "ten.fits")
    for method in ("daigle2003", "multiscale"):
        line = HISHELLS, "run", ten, "--method", method, "--catalog", catalog
        timed(f"one cube of ten mosaics, {method}", *line, fresh=catalog, repeats=1)
    on_a_searched_cube(ten, catalog, stars=(1,))


def queries(folder: Path) -> None:
    catalog, rng = synthetic_catalog(folder / "large", 100_000, runs=40), np.random.default_rng(0)
    add_objects(catalog, "stars", l_deg=rng.uniform(135, 225, 10_000), b_deg=rng.uniform(-2.5, 7, 10_000))
    [best] = Catalog(catalog.path).page(limit=1)
    timed("--help", HISHELLS, "--help")
    commands = [("query",), ("show", best["candidate_id"]), ("sql", "SELECT avg(score) FROM shells"), ("xmatch",)]
    commands += [("export", folder / f"all.{ending}", "--overwrite") for ending in ("parquet", "csv", "fits", "vot")]
    commands += [("export", "--map", folder / "map.pdf", "--overwrite")]
    commands += [("distances", "--renew"), ("query", "--sort", "distance")]  # the query then reads renewed distances
    for command in commands:
        label = " ".join(getattr(word, "suffix", word) for word in command[:2])
        timed(f"{label} with 100,000 candidates", HISHELLS, *command, "--catalog", catalog.path, repeats=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mosaic", type=Path)
    parser.add_argument("--baseline", type=Path)
    parser.add_argument("--large", action="store_true", help="also ten mosaics, which need 12 GB of temporary space")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not given.mosaic:
            simulate_mosaic(Path(scratch, "mosaic.fits"))
        mosaic = given.mosaic or Path(scratch, "mosaic.fits")
        runs(Path(scratch), mosaic, given.baseline)
        if given.large:
            large_runs(Path(scratch), mosaic)
        queries(Path(scratch))


if __name__ == "__main__":
    main()
