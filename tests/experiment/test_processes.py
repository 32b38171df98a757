"""Kills, local processes and a real Dask cluster all give the estimates of a plain run."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import qbench
from qbench.experiment.executors import Cluster
from tests import toy
from tests.features.test_images import as_folders, cells

pytestmark = pytest.mark.xdist_group("processes")

# A method that kills its own process with SIGKILL, once, if the marker file exists.
PLUGIN = """
import os, pathlib, qbench
from lab.words import WORD

class Fragile:
    def fit(self, X, y):
        try:
            pathlib.Path({marker!r}).unlink()
        except FileNotFoundError:
            return
        os.kill(os.getpid(), 9)

    def predict(self, X):
        share = sum(WORD in text for text in X) / len(X)
        return [share, 1 - share]

qbench.register("fragile", Fragile(), raw=True)
"""

# Tracing a network takes seconds in each process, and locks and resuming treat all cells alike.
NO_NETWORK = "--method", "prior,fragile,cc,pacc"


class Grid:
    def __init__(self, folder):
        self.folder, self.marker = folder, folder / "die"
        toy.dataset_folder(folder / "toy")
        (folder / "lab").mkdir()
        (folder / "lab/words.py").write_text("WORD = 'ants'\n")
        (folder / "fragile.py").write_text(PLUGIN.format(marker=str(self.marker)))
        settings = "\n".join(f"{name} = {value}" for name, value in toy.TINY_DQN.items())
        (folder / "suite.toml").write_text(
            'dataset = "toy"\nseeds = 2\nplugin = "fragile.py"\n'
            '[[run]]\nmethod = "prior,fragile,cc,pacc"\nencoder = "tfidf"\n'
            f'[[run]]\nmethod = "dqn-z-nn"\nencoder = "bag"\n[run.set]\n{settings}\n'
        )

    def start(self, out, *flags):
        command = [sys.executable, "-m", "qbench", "run", "--config", "suite.toml", "--out", out]
        return subprocess.Popen(
            [*command, *flags],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            # A shell ignores Ctrl-C in what it starts in the background.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def finish(self, process):
        try:
            said = process.communicate(timeout=400)[1]
        finally:
            process.kill()
        assert process.returncode == 0, said
        return said

    def estimates(self, out, without=""):
        stored = pd.read_parquet(self.folder / out).sort_values(["cell_id", "sample"])
        stored = stored[stored["method"] != without]
        return [
            (cell, *own) for cell, own in zip(stored["cell_id"], stored["estimated"], strict=True)
        ]


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    grid = Grid(tmp_path_factory.mktemp("grid"))
    grid.finish(grid.start("plain"))
    assert len(grid.estimates("plain")) == 10 * 90
    return grid


def test_a_killed_grid_resumes_and_repeats_no_cell(grid):
    grid.marker.touch()
    killed = grid.start("killed", *NO_NETWORK)
    killed.communicate(timeout=400)
    assert killed.returncode == -9
    written = {path: path.stat().st_mtime_ns for path in (grid.folder / "killed").glob("*.parquet")}
    assert 0 < len(written) < 8
    assert f"{len(written)} finished" in grid.finish(grid.start("killed", *NO_NETWORK))
    assert all(path.stat().st_mtime_ns == then for path, then in written.items())
    assert grid.estimates("killed") == grid.estimates("plain", without="dqn-z-nn")


def test_two_runs_share_a_folder_and_split_the_work(grid):
    both = [grid.start("shared", *NO_NETWORK), grid.start("shared", *NO_NETWORK)]
    assert sum(grid.finish(process).count(": MAE") for process in both) == 8
    assert grid.estimates("shared") == grid.estimates("plain", without="dqn-z-nn")


def test_local_processes_agree_also_when_one_is_killed(grid):
    grid.marker.touch()
    assert "A worker died" in grid.finish(grid.start("jobs", "--jobs", "2"))
    assert grid.estimates("jobs") == grid.estimates("plain")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_local_processes_end_with_their_run(grid, stop):
    run = grid.start(stop.name, "--jobs", "2", "--seeds", "9")
    wait_for(run, ": MAE")
    assert len(psutil.Process(run.pid).children()) >= 2
    run.send_signal(stop)
    run.wait(timeout=60)
    said = run.communicate(timeout=60)[1]  # the pipe stays open while any worker lives
    if stop == signal.SIGINT:
        assert run.returncode == 130 and said.rstrip().endswith("carries on."), said


@pytest.fixture
def cluster(tmp_path):
    """(address, scheduler, workers), in a folder where the grid's relative paths mean nothing."""
    from distributed import Client

    def dask(*arguments):
        common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [Path(sys.executable).with_name("dask"), *arguments, *common]
        return subprocess.Popen(
            [*command, "--scheduler-file", "at.json"], cwd=tmp_path, stderr=subprocess.DEVNULL
        )

    started = [dask("scheduler", "--port", "0")]
    started += [dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
    try:
        with Client(scheduler_file=os.fspath(tmp_path / "at.json"), timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, started[0], started[1:]
    finally:
        for process in started:
            process.kill()
            process.wait()


def test_a_dask_cluster_agrees_also_when_a_worker_is_killed(grid, cluster):
    address, _, workers = cluster
    grid.marker.touch()
    grid.finish(grid.start("dask", "--cluster", address))
    assert sorted(worker.poll() or 0 for worker in workers) == [-9, 0]
    assert grid.estimates("dask") == grid.estimates("plain")


@pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
def test_image_files_reach_workers_that_cannot_see_them(tmp_path, cluster, monkeypatch):
    here, away = tmp_path / "images", tmp_path / "away"
    as_folders(cells([15, 15]), here)
    flags = {"encoder": "linear", "set": {"c": 1}, "folds": 2, "repeats": 1, "out": None}
    local = qbench.run("pcc", str(here), **flags)
    send = Cluster._sent

    def send_and_hide(self, dataset):
        """The files are gone before a worker gets a job."""
        with hiding:
            sent = send(self, dataset)
            if here.exists():
                here.rename(away)
        return sent

    hiding = threading.Lock()
    monkeypatch.setattr(Cluster, "_sent", send_and_hide)
    remote = qbench.run("pcc", str(here), cluster=cluster[0], **flags)
    local, remote = (each.sort_values(["cell_id", "sample"]) for each in (local, remote))
    assert away.exists() and len(remote) == len(local)
    np.testing.assert_allclose(
        np.stack(remote["estimated"]), np.stack(local["estimated"]), atol=1e-6
    )


def wait_for(process, words):
    assert any(words in line for line in process.stderr)


def test_a_scheduler_that_stops_ends_the_run_with_a_message(grid, cluster):
    run = grid.start("stopped", "--cluster", cluster[0], "--seeds", "9")
    wait_for(run, ": MAE")
    cluster[1].kill()
    said = run.communicate(timeout=200)[1]
    assert run.returncode == 1 and "stopped answering" in said and "Traceback" not in said, said


def test_ctrl_c_during_training_ends_without_a_teardown(grid):
    # An exit handler stands for the teardown in which JAX's threads would crash.
    script = (
        "import atexit, signal; from qbench.api import progress; from qbench.cli import main;"
        "atexit.register(print, 'down');"
        "progress.TrainingBar.__call__ = lambda *_: signal.raise_signal(signal.SIGINT);"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "main('fit toy/train.csv --model m --method pacc --encoder bag'.split())"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=grid.folder, capture_output=True)
    assert (done.returncode, done.stdout) == (130, b"") and not (grid.folder / "m").exists()
