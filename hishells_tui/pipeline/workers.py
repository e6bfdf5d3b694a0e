"""How much of the machine a task may use, and where tasks run: here, in other processes, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, ProcessPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from hishells_tui import __version__
from hishells_tui.errors import UserError
from hishells_tui.inputs import default_jobs, require_within

MIB = 2**20
PROGRAM_BYTES = 200 * MIB  # Python and its libraries, and the reader's slabs
DEFAULT_GIB = 1.5  # for each job
POLL_S = 0.5

CONNECT_S = 10
FIRST_WORKER_S = 5
WITHOUT_WORKERS_S = 30  # once the work has begun: time for Dask to start a worker again
NAME_THE_KEY = "Put its path in DASK_DISTRIBUTED__COMM__TLS__CA_FILE and DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT."

Result = TypeVar("Result")


@dataclass(frozen=True)
class Allowance:
    """The cores and the memory that some work may use, and where."""

    jobs: int = 1  # threads and processes together
    memory_bytes: int = 2048 * MIB  # of all the processes together, or of each task on a cluster
    processes: bool = False  # whether tasks may go to other processes of this machine
    scheduler: str | None = None  # the address of a Dask cluster that is to do them

    @classmethod
    def of(
        cls, jobs: int | None, memory_gib: float | None, processes: bool = False, scheduler: str | None = None
    ) -> "Allowance":
        """Check what a user gave. By default there is memory enough for each job to search a region of its own."""
        jobs = default_jobs() if jobs is None else jobs
        require_within("jobs", jobs, 1, 1024, is_whole=True)
        memory_gib = max(2, DEFAULT_GIB * jobs) if memory_gib is None else memory_gib
        require_within("memory_gib", memory_gib, 0.25, 2**20)
        return cls(int(jobs), int(memory_gib * 1024 * MIB), processes, scheduler)

    def require(self, name: str, task_bytes: int) -> None:
        if PROGRAM_BYTES + task_bytes > self.memory_bytes:
            needed = (PROGRAM_BYTES + task_bytes) / 1024 / MIB + 0.05
            raise UserError(f"{name}: its search needs --memory {needed:.1f} or more, or narrower limits in l and b.")

    def plan(self, name: str, array_bytes: int, task_bytes: int, scratch: Path) -> tuple[int, Path | None]:
        """The threads to use, and the folder for arrays the size of the cube if they do not fit in memory."""
        self.require(name, task_bytes)
        free = self.memory_bytes - PROGRAM_BYTES
        threads = min(self.jobs, free // task_bytes)
        return threads, scratch if array_bytes + threads * task_bytes > free else None


def do_tasks(
    tasks: Sequence[Callable[[Allowance], Result]],
    task_bytes: int,
    allowance: Allowance,
    meanwhile: Callable[[], None] = lambda: None,
) -> Generator[tuple[int, Callable[[], Result]]]:
    """Do tasks that each need `task_bytes`, in as many processes as are allowed and fit. Each gets its own share.

    Yield the number of each task as it ends, with a function that returns its result or raises its error. Closing this
    stops the tasks that are left.
    """
    room = allowance.memory_bytes // (PROGRAM_BYTES + task_bytes) if allowance.processes else 1
    count, checked = min(len(tasks), allowance.jobs, room), set[str]()
    if not tasks or (count <= 1 and not allowance.scheduler):
        for number, task in enumerate(tasks):
            meanwhile()
            yield number, partial(task, Allowance(allowance.jobs, allowance.memory_bytes))
        return
    with ExitStack() as stack:
        if allowance.scheduler:
            client = stack.enter_context(cluster(allowance.scheduler, checked))
            pool, share = client.get_executor(pure=False), Allowance(1, allowance.memory_bytes)
        else:
            pool = stack.enter_context(processes(count))
            share = Allowance(allowance.jobs // count, allowance.memory_bytes // count)
        waiting = {pool.submit(task, share): number for number, task in enumerate(tasks)}
        while waiting:
            meanwhile()
            if allowance.scheduler:
                check_workers(client, checked, WITHOUT_WORKERS_S)
            for future in wait(waiting, POLL_S, FIRST_COMPLETED).done:
                yield waiting.pop(future), future.result


def do_all(
    tasks: Sequence[Callable[[Allowance], None]], task_bytes: int, allowance: Allowance, meanwhile: Callable[[], None]
) -> None:
    """Do every task as `do_tasks` does, or stop at the first error."""
    with closing(do_tasks(tasks, task_bytes, allowance, meanwhile)) as ended:
        for _, result in ended:
            result()


@contextmanager
def processes(count: int) -> Iterator[Executor]:
    """Workers that end with this block, and with this process however it ends."""
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent)
    try:
        yield pool
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    def leave(number: int, frame: object) -> None:
        raise SystemExit  # unwinds the job, so that its folder is cleared

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, leave)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def cluster(address: str, checked: set[str]) -> Iterator[Any]:
    """A client of a Dask scheduler that can do our tasks. The addresses of its workers are put in `checked`."""
    try:
        from distributed import Client, Security
    except ImportError:
        raise UserError("--scheduler needs Dask. Install it with: pip install distributed") from None
    security: Any = Security()
    is_tls = address.startswith(("tls://", "wss://"))
    if is_tls and not all(Path(file or "").is_file() for file in (security.tls_ca_file, security.tls_client_cert)):
        raise UserError(f"{address} needs the cluster's key, and Dask finds none. {NAME_THE_KEY}")
    if security.require_encryption and not is_tls:
        raise UserError(f"Dask is set to require TLS. Write the address as tls://{address.split('//')[-1]}.")
    try:
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"No Dask scheduler answers{' to this key' * is_tls} at {address}: {error}") from None
    with client:
        # The scheduler unpacks each task, so it needs hishells too.
        _require_this_version(f"The scheduler at {address}", client.run_on_scheduler(_version_reader()))
        check_workers(client, checked, FIRST_WORKER_S)
        yield client


def check_workers(client: Any, checked: set[str], patience_s: float) -> None:
    """Wait so long for a worker if there is none, and refuse any new one that has another version of hishells."""
    try:
        if not (workers := set(client.nthreads())):
            client.wait_for_workers(1, timeout=patience_s)
            workers = set(client.nthreads())
        new = sorted(workers - checked)
        versions = client.run(_version_reader(), workers=new, on_error="ignore") if new else {}
    except TimeoutError:
        raise UserError(
            "The scheduler has no workers. Start some with `dask worker`, and repeat the command."
        ) from None
    except (OSError, RuntimeError) as error:
        raise UserError(f"The scheduler no longer answers: {error}") from None
    for worker, version in versions.items():
        _require_this_version(f"The worker at {worker}", version)
        checked.add(worker)


def _version_reader() -> Callable[[], str | None]:
    """A nested function is sent as its code, so it also runs where hishells is missing or older."""

    def version() -> str | None:
        try:
            import hishells_tui
        except ImportError:
            return None
        return hishells_tui.__version__

    return version


def _require_this_version(who: str, version: str | None) -> None:
    if version != __version__:
        has = f"has hishells {version}" if version else "does not have hishells"
        raise UserError(f"{who} {has}. Install hishells {__version__} there, and start it again.")
