"""Real processes: kills, hang-ups, full disks and a cluster."""

import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from hishells_tui import Catalog
from hishells_tui.errors import UserError
from hishells_tui.pipeline import workers as pools
from tests.detect import fields

CANDIDATES = "FROM candidates ORDER BY candidate_id"


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    """Three small cubes, and the candidates of their undisturbed runs."""
    folder = tmp_path_factory.mktemp("survey")
    cubes = [
        fields.write(
            folder / f"{n}.fits",
            sky := fields.field(n, fields.SHELLS[:1], (40, 56, 56)),
            fields.grid_of(sky, 120 + 3 * n),
        )
        for n in range(3)
    ]
    Catalog(folder / "catalog").run(cubes, jobs=1)
    return cubes, Catalog(folder / "catalog").rows(CANDIDATES)


def start(cubes, catalog, *flags, **options):
    line = [sys.executable, "-m", "hishells_tui", "run", *cubes, "--catalog", catalog, *flags]
    return subprocess.Popen(line, stdout=subprocess.DEVNULL, **options)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return result


def live_jobs(folder):
    return [job for job in Catalog(folder).jobs() if not job.error]


def test_a_survey_that_is_killed_and_finished_by_two_writers_equals_an_undisturbed_one(survey, tmp_path):
    (cubes, expected), rng = survey, random.Random(0)
    for _ in range(2):
        writer = start(cubes, tmp_path, "--jobs", "1")
        wait_for(lambda writer=writer: live_jobs(tmp_path) or writer.poll() is not None)
        time.sleep(rng.uniform(0, 0.4))
        writer.kill()
        writer.wait()
        seen = Catalog(tmp_path).rows(CANDIDATES)
        assert seen == [row for row in expected if row["run_id"] in {other["run_id"] for other in seen}]
    assert [writer.wait() for writer in [start(cubes, tmp_path), start(cubes, tmp_path, "--jobs", "1")]] == [0, 0]
    assert Catalog(tmp_path).rows(CANDIDATES) == expected


def test_a_run_outlives_a_hang_up(survey, tmp_path):
    writer = start(survey[0], tmp_path, "--jobs", "1")
    wait_for(lambda: live_jobs(tmp_path))
    writer.send_signal(signal.SIGHUP)
    assert writer.wait() == 0
    assert Catalog(tmp_path).rows(CANDIDATES) == survey[1]


def test_a_failed_write_leaves_the_catalog_whole(survey, tmp_path):
    (first, second, *_), expected = survey
    Catalog(tmp_path).run(first)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    writer = start([second], tmp_path, preexec_fn=limit, stderr=subprocess.PIPE, text=True)
    assert "File too large" in writer.communicate()[1]
    assert writer.returncode == 1
    assert Catalog(tmp_path).rows(CANDIDATES) == [row for row in expected if row["l_deg"] < 121.5]


@pytest.fixture
def scheduler():
    from distributed import LocalCluster

    options = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_port=0, scheduler_kwargs=options
    ) as local:
        yield local


@contextmanager
def workers_of(scheduler, count, **options):
    """By their process ids."""
    line = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address, "--nthreads", "1"]
    line += ["--no-nanny", "--no-dashboard", "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    workers = [subprocess.Popen(line, stderr=subprocess.DEVNULL, **options) for _ in range(count)]
    try:
        scheduler.wait_for_workers(count, timeout=60)
        yield {worker.pid: worker for worker in workers}
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()


def test_a_cluster_that_loses_a_worker_equals_the_local_run(survey, scheduler, tmp_path):
    cubes = [survey[0][0], fields.write(tmp_path / "strip.fits", fields.strip())]
    local, shared = Catalog(tmp_path / "local"), tmp_path / "shared"
    local.run(cubes, jobs=1)
    with workers_of(scheduler, 2) as workers:
        writer = start(cubes, shared, "--scheduler", scheduler.scheduler_address)
        busy = wait_for(lambda: [job for job in live_jobs(shared) if ", region" in job.label])
        workers[busy[0].pid].kill()
        assert writer.wait(120) == 0
    for query in (CANDIDATES, "FROM blobs ORDER BY run_id, blob_id"):
        assert Catalog(shared).rows(query) == local.rows(query) != []


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_scheduler_with_tls_admits_only_those_who_have_its_key(tmp_path, monkeypatch):
    import dask
    from distributed import LocalCluster, Security

    def connect(address, settings):
        with dask.config.set(settings), pytest.raises(UserError) as refusal, pools.cluster(address, set()):
            pass
        return str(refusal.value)

    key = str(tmp_path / "key.pem")
    make_key = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=dask", "-keyout", key]
    subprocess.run([*make_key, "-out", key], check=True, capture_output=True)
    parts = ("ca-file", "scheduler.cert", "worker.cert", "client.cert")
    settings = {f"distributed.comm.tls.{part}": key for part in parts} | {"distributed.comm.require-encryption": True}
    monkeypatch.setattr(pools, "FIRST_WORKER_S", 0.1)
    with dask.config.set(settings):
        security = Security()
    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False}}
    with LocalCluster(n_workers=0, host="127.0.0.1", protocol="tls://", security=security, **options) as local:
        address = local.scheduler_address
        assert "has no workers" in connect(address, settings)
        assert "needs the cluster's key" in connect(address, {})
        assert f"Write the address as {address}" in connect(address.replace("tls", "tcp"), settings)


def test_a_scheduler_with_no_workers_is_reported(hishells, small_cube, scheduler, monkeypatch):
    monkeypatch.setattr(pools, "FIRST_WORKER_S", 0.1)
    assert "has no workers" in hishells(f"run cube.fits --scheduler {scheduler.scheduler_address}", status=1).output


def test_a_worker_with_another_version_is_reported_and_so_is_the_loss_of_all(scheduler, tmp_path, monkeypatch):
    (tmp_path / "hishells_tui.py").write_text("__version__ = '0.0.1'")
    with workers_of(scheduler, 1, cwd=tmp_path) as workers:
        refusal = r"The worker at tcp://\S+ has hishells 0\.0\.1\. Install"
        with pytest.raises(UserError, match=refusal), pools.cluster(scheduler.scheduler_address, set()):
            pass

        monkeypatch.setattr(pools, "_require_this_version", lambda who, version: None)
        with pools.cluster(scheduler.scheduler_address, checked := set()) as client:
            next(iter(workers.values())).kill()
            with pytest.raises(UserError, match="has no workers"):
                wait_for(lambda: pools.check_workers(client, checked, 0.01))
