import os

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info, threadpool_limits

import qbench
from qbench.base import threads
from qbench.base.notices import note, overhearing
from qbench.experiment.executors import Processes, executor_for
from qbench.features.vectors import Unscaled
from qbench.methods.classifiers.trees import Boosted
from qbench.solvers import mixtures
from tests import toy


def counts_of(library):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == library}


@pytest.mark.parametrize(
    ("library", "estimator", "fit"),
    [
        (
            "openmp",
            ensemble.HistGradientBoostingClassifier,
            lambda vectors, labels: Boosted.fit(Unscaled(), vectors, labels, 0),
        ),
        (
            "blas",
            LogisticRegression,
            lambda *data: qbench.quantifier("cc", encoder="linear", c=1).fit(*data),
        ),
    ],
)
def test_a_fit_has_one_spinning_thread_and_gives_the_rest_back(
    library, estimator, fit, monkeypatch
):
    seen, real = set(), estimator.fit

    def recorded(*arguments, **keywords):
        seen.update(counts_of(library))
        return real(*arguments, **keywords)

    monkeypatch.setattr(estimator, "fit", recorded)
    with threadpool_limits(2, library):
        fit(toy.numbers([30, 30], gap=3)[0], toy.labels_of([30, 30]))
        assert (seen, counts_of(library)) == ({1}, {2})


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_cores_follow_the_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert threads.cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(("workers", "share"), [(2, "4"), (3, "2"), (16, "1")])
def test_workers_divide_the_cores(workers, share, monkeypatch):
    monkeypatch.setattr(threads, "cpu_count", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert set(threads.worker_environment(workers).values()) == {share}
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    assert threads.worker_environment(workers)["OMP_NUM_THREADS"] == "5"


def test_a_worker_sees_only_its_share():
    executor = Processes(2)
    try:
        seen = executor._pools[0].submit(threads.cores).result(timeout=120)
    finally:
        executor.close()
    assert seen == max(1, threads.cores() // 2)


def test_jobs_do_not_split_a_tpu_and_workers_on_the_cpu_leave_it_alone(tmp_path, monkeypatch):
    (tmp_path / "libtpu.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    with overhearing() as heard:
        assert executor_for(2, None, None).slots == executor_for(2, None, "tpu").slots == 1
    assert "A TPU admits one process" in heard[0][1]
    executor = executor_for(2, None, "cpu")
    try:
        seen = executor._pools[1].submit(os.getenv, "JAX_PLATFORMS").result(timeout=120)
    finally:
        executor.close()
    assert seen == "cpu"


def test_work_in_threads_keeps_its_order_and_its_listener(monkeypatch):
    monkeypatch.setattr(threads, "cpu_count", lambda: 3)
    with overhearing() as heard:
        assert threads.on_all_cores(lambda n: note(str(n)) or -n, range(5)) == [0, -1, -2, -3, -4]
    assert sorted(message for _, message in heard) == list("01234")


def test_the_number_of_cores_changes_no_estimate(monkeypatch):
    (vectors, labels), found = toy.numbers([60, 50, 40], gap=1), []
    monkeypatch.setattr(mixtures, "_VALUES_AT_ONCE", 1000)
    for count in (1, 3):
        monkeypatch.setattr(threads, "cpu_count", lambda count=count: count)
        model = qbench.quantifier("emq", encoder="linear").fit(vectors, labels)
        found.append(model.predict_interval(vectors[:100]))
    np.testing.assert_array_equal(*found)
