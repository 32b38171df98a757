"""Use a model as a user does: in a process that has fitted nothing."""

import json
import multiprocessing
import warnings

# Each child starts with the slow libraries imported, but with none of qbench.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "jax",
        "flax.nnx",
        "optax",
        "pandas",
        "pyarrow.parquet",
        "pydantic.main",
        "clevercsv",
        "sklearn.ensemble",
    ]
)


def _predicted(path, sample):
    import qbench

    with warnings.catch_warnings(action="ignore"):
        return qbench.load(path).predict(json.loads(sample))


def _audited(model, data, picks, by):
    import qbench

    return qbench.predict(model, data, audit=picks, by=by)


def _in_a_new_process(function, *arguments, **keywords):
    with _CONTEXT.Pool(1) as pool:
        return pool.apply_async(function, arguments, keywords).get(timeout=300)


def predicted_in_a_new_process(path, sample):
    return _in_a_new_process(_predicted, path, json.dumps(sample))


def audited_in_a_new_process(model, data, picks, by=None):
    return _in_a_new_process(_audited, model, data, picks, by=by)
