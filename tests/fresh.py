"""Use a model as a user does: in a process that has fitted nothing."""

import io
import json
import multiprocessing
import os
import sys
import warnings
from importlib.metadata import entry_points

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


def _command(arguments, folder):
    os.chdir(folder)
    sys.argv, sys.stdout, sys.stderr = ["qbench", *arguments], io.StringIO(), io.StringIO()
    try:
        entry_points(group="console_scripts")["qbench"].load()()
    except SystemExit as stop:
        return stop.code, sys.stdout.getvalue(), sys.stderr.getvalue()


def _in_a_new_process(function, *arguments, **keywords):
    with _CONTEXT.Pool(1) as pool:
        return pool.apply_async(function, arguments, keywords).get(timeout=300)


def predicted_in_a_new_process(path, sample):
    return _in_a_new_process(_predicted, path, json.dumps(sample))


def audited_in_a_new_process(model, data, picks, by=None):
    return _in_a_new_process(_audited, model, data, picks, by=by)


def command_in_a_new_process(arguments, folder):
    """What the installed `qbench` runs, without its wait for the libraries: (status, out, err)."""
    return _in_a_new_process(_command, arguments, folder)
