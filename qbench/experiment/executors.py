"""Where jobs run: in this process, in local processes, or on a Dask cluster."""

import logging
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from multiprocessing.managers import SyncManager
from typing import Any

import numpy as np
import psutil
from loky import BrokenProcessPool, ProcessPoolExecutor
from loky.backend import get_context

from qbench import __version__
from qbench.base.documents import are_image_files, content_of
from qbench.base.notices import InputError, missing_device, note
from qbench.base.threads import worker_environment
from qbench.data.dataset import Dataset, Labelled
from qbench.experiment.cells import Event, Job

Emit = Callable[[Event], None]

_JOBS_QUEUED_ON_A_CLUSTER = 128


class WorkerLost(Exception):
    """The process that ran a job died. The job may be tried again."""


class Executor:
    """Runs each job in the calling thread. Subclasses run `slots` jobs at a time, elsewhere."""

    slots = 1

    def run(self, slot: int, job: Job, emit: Emit) -> None:
        from qbench.experiment.work import run_job  # imports JAX

        run_job(job, emit)

    def close(self) -> None:
        pass


class Processes(Executor):
    """One long-lived process a slot, each with a GPU of its own where there are several."""

    def __init__(self, slots: int, device: str | None = None) -> None:
        self.slots = slots
        self._gpus = _visible_gpus()
        self._device = device
        warnings.filterwarnings("ignore", "A worker was restarted")  # loky frees memory that way
        # A pool a slot, because a worker's death breaks its whole pool.
        self._pools = [self._pool(slot) for slot in range(slots)]
        self._manager = SyncManager(ctx=get_context("loky"))  # carries events while a job runs
        self._manager.start(_follow, (os.getpid(),))

    def run(self, slot: int, job: Job, emit: Emit) -> None:
        events = self._manager.Queue()
        try:
            future = self._pools[slot].submit(Executor().run, 0, job, events.put)
            future.add_done_callback(lambda _: events.put(None))
            for event in iter(events.get, None):
                emit(event)
            future.result()
        except BrokenProcessPool:
            self._pools[slot] = self._pool(slot)
            raise WorkerLost from None

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(kill_workers=True)

    def _pool(self, slot: int) -> ProcessPoolExecutor:
        environment = worker_environment(self.slots) | self._device_environment(slot)
        return ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),), env=environment)

    def _device_environment(self, slot: int) -> dict[str, str]:
        if self._device == "cpu":  # JAX would still open every accelerator that it finds
            return {"JAX_PLATFORMS": "cpu"}
        if not self._gpus:
            return {}
        sharing = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} if self.slots > len(self._gpus) else {}
        return {"CUDA_VISIBLE_DEVICES": self._gpus[slot % len(self._gpus)], **sharing}


def _visible_gpus() -> list[str]:
    """Asked of the driver, because starting JAX here would take the first GPU's memory."""
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in chosen.split(",") if gpu]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return answer.stdout.split() if answer.returncode == 0 else []


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it is killed."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


class Cluster(Executor):
    """Dask distributed. Data and plugins travel to the workers, and results travel back."""

    slots = _JOBS_QUEUED_ON_A_CLUSTER

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError(
                "--cluster needs an extra. Install it with pip install '.[dask]' in the checkout."
            ) from None
        for name in ("client", "batched"):  # they log the tracebacks of lost connections
            logging.getLogger(f"distributed.{name}").setLevel(logging.CRITICAL)
        try:
            self._client = Client(address, timeout=15, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address} ({error}).") from None
        if not self._client.nthreads():
            note("The cluster has no workers yet; cells wait for them.")
        self._address = address
        self._datasets: dict[str, Any] = {}
        self._lock = threading.Lock()

    def run(self, slot: int, job: Job, emit: Emit) -> None:
        from distributed import KilledWorker

        dataset = job.cells[0].split.dataset
        bare = _with_dataset(replace(job, checkpoints=None), None)
        try:
            future = self._client.submit(
                _run_remotely, bare, self._sent(dataset), __version__, pure=False
            )
            events = future.result()
        except KilledWorker:
            raise WorkerLost from None
        except Exception as error:  # a lost connection takes many forms
            if self._client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise OSError(f"The Dask scheduler at {self._address} stopped answering") from None
        for event in events:
            emit(event)

    def close(self) -> None:
        self._client.close()

    def _sent(self, dataset: Dataset) -> Any:
        # A task, not `scatter`: the scheduler can then hand the data out again if a worker dies.
        key = f"{dataset.name} {dataset.fingerprint}"
        with self._lock, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if key not in self._datasets:
                self._datasets[key] = self._client.submit(
                    pickle.loads, pickle.dumps(_with_image_content(dataset)), pure=False
                )
            return self._datasets[key]


def _with_image_content(dataset: Dataset) -> Dataset:
    """Put each image file's bytes in the place of its path, which means nothing to a worker."""

    def with_content(rows: Labelled) -> Labelled:
        if not are_image_files(rows.documents):
            return rows
        return rows._replace(documents=np.array(list(map(content_of, rows.documents)), object))

    test = dataset.test and with_content(dataset.test)
    return replace(dataset, train=with_content(dataset.train), test=test)


def _with_dataset(job: Job, dataset: Any) -> Job:
    cells = (replace(cell, split=replace(cell.split, dataset=dataset)) for cell in job.cells)
    return replace(job, cells=tuple(cells))


def _run_remotely(job: Job, dataset: Dataset, client_version: str) -> list[Event]:
    if client_version != __version__:
        raise InputError(
            f"A worker has qbench {__version__}, not {client_version}. Install the same."
        )
    # Workers may share a GPU, and JAX would otherwise take three quarters of it for each.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    events: list[Event] = []
    job = replace(job, plugins=tuple(file.unpacked() for file in job.plugins))
    Executor().run(0, _with_dataset(job, dataset), events.append)
    return events


def check_device(platform: str | None) -> None:
    """Asked in another process, because starting JAX here would take the workers' device."""
    if platform in (None, "cpu"):
        return
    probe = [sys.executable, "-c", f"import jax; jax.devices({platform!r})"]
    if subprocess.run(probe, capture_output=True, check=False).returncode:
        raise missing_device(str(platform))


def executor_for(jobs: int, cluster: str | None, device: str | None) -> Executor:
    if cluster is not None:
        return Cluster(cluster)
    if jobs > 1 and _may_take_a_tpu(device):
        note(
            "A TPU admits one process, so the cells run one at a time. With --device cpu, --jobs "
            "runs several."
        )
        return Executor()
    return Processes(jobs, device) if jobs > 1 else Executor()


def _may_take_a_tpu(device: str | None) -> bool:
    """Judged by the TPU's library, since JAX cannot see a TPU that another process holds."""
    allowed = device or os.environ.get("JAX_PLATFORMS") or "tpu"
    return "tpu" in allowed and find_spec("libtpu") is not None
