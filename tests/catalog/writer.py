"""A process that writes to a catalog, for the tests of sharing one: `python -m tests.catalog.writer FOLDER MODE`."""

import resource
import sys
import time

from hishells_tui import Catalog
from hishells_tui.catalog.query import runs
from hishells_tui.catalog.storage import upkeep
from hishells_tui.errors import UserError
from tests.catalog.builders import add_run, random_candidates, run_id_of

RUNS, CANDIDATES = 12, 50


def survey(catalog):
    for n in range(RUNS):
        if not runs.has_run(catalog.engine, run_id_of(f"field{n}")):
            add_run(catalog, f"field{n}", random_candidates(CANDIDATES, seed=n), cutouts=2)
        print(n, flush=True)


def churn(catalog):
    survey(catalog)
    sys.stdin.readline()  # until the reader has seen some runs: on a busy machine one query may outlast them all
    for n in range(RUNS):
        catalog.remove_run(run_id_of(f"field{n}"))
        time.sleep(0.02 * n)  # from far quicker than a query to slower


def full_disk(catalog):
    shell = catalog.page(limit=1)[0]
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
    for write in (
        lambda: add_run(catalog, "large", random_candidates(500), cutouts=70),
        lambda: add_run(catalog, "small", random_candidates(5)),
        lambda: catalog.reviewer("reviewer-a").record(shell, "false", note="x" * 5000),
    ):
        try:
            write()
        except UserError as error:
            print(error)


if __name__ == "__main__":
    upkeep.refresh = lambda folder: None  # as in the tests themselves
    {"survey": survey, "churn": churn, "full-disk": full_disk}[sys.argv[2]](Catalog(sys.argv[1]))
