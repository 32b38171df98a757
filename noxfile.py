import json
from pathlib import Path
from tempfile import TemporaryDirectory

import nox

nox.options.sessions = ["lint", "types", "tests"]
nox.options.default_venv_backend = "none"  # they run in the environment that has '.[test]'

TINY_RUNS = ("--method dqn-z-nn --set steps=10", "--method auto --set c=1 --train-size 200")
GPU_TESTS = ("tests/solvers", "tests/nets")


@nox.session
def lint(session: nox.Session) -> None:
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session
def types(session: nox.Session) -> None:
    session.run("mypy")


@nox.session
def tests(session: nox.Session) -> None:
    session.run(
        "pytest", "-n", "auto", "--maxprocesses", "4", "--dist", "loadgroup", *session.posargs
    )


@nox.session(venv_backend="uv")
def lowest(session: nox.Session) -> None:
    """Install the lowest declared versions, and train DQN."""
    session.install("--resolution", "lowest-direct", ".[dask,pretrained]")
    session.chdir(session.create_tmp())
    session.run("qbench", "--help", silent=True)
    session.run("qbench", "run", "--method", "dqn-z-nn", "--dataset", "digits", "--force")
    session.run("qbench", "report", "--output", "report.html")


@nox.session
def newest(session: nox.Session) -> None:
    """Install the wheel with no constraints on the newest Python at hand, and make two runs."""
    listed = session.run(
        *("uv", "python", "list", "--only-installed", "--output-format=json", "cpython>=3.11"),
        silent=True,
        stderr=None,
    )
    python = json.loads(str(listed))[0]  # the newest comes first
    session.log(f"Python {python['version']}")
    with TemporaryDirectory() as folder:
        session.run("uv", "build", "--quiet", "--wheel", "--out-dir", folder)
        (wheel,) = Path(folder).glob("*.whl")
        uv = ("uv", "run", "--no-project", "--isolated", "-p", python["path"], "--with", wheel)
        strict = {"QBENCH_CACHE": folder, "PYTHONWARNINGS": "error::FutureWarning"}
        with session.chdir(folder):
            for flags in TINY_RUNS:
                session.run(*uv, "qbench", "run", "--dataset", "digits", *flags.split(), env=strict)


@nox.session
def gpu(session: nox.Session) -> None:
    """Train, time and test on a GPU, and write the figures into docs/speed.md.

    `nox -s gpu -- --rehearse` takes the same steps on any device, in their smallest form. It needs
    no PyTorch and no data, only prints the figures, and only collects the tests.
    """
    # The tests' processes and PyTorch share the card with JAX.
    session.env["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if "--rehearse" in session.posargs:
        with TemporaryDirectory() as folder:
            # A tiny network takes far longer to compile than to run.
            tiny = {"QBENCH_MEASUREMENTS": folder, "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
            session.run("python", "-m", "benchmarks.gpu", "--rehearse", env=tiny)
        session.run("pytest", "--quiet", "--collect-only", "--quiet", *GPU_TESTS)
        return
    session.run("python", "-m", "benchmarks.gpu")
    session.run("python", "-m", "benchmarks.figures")
    session.run("pytest", "-n", "auto", "--maxprocesses", "8", *GPU_TESTS)


@nox.session
def docs(session: nox.Session) -> None:
    """Write the generated parts of the README and docs/: figures, the reference and outputs."""
    session.run("python", "-m", "benchmarks.figures")
    session.run("python", "-m", "benchmarks.reference")
    session.run("pytest", "--quiet", "tests/test_guides.py", env={"QBENCH_WRITE_GUIDES": "1"})


@nox.session
def site(session: nox.Session) -> None:
    """Build the manual into build/site, and fail on a broken link. It needs '.[docs]'."""
    session.run("python", "-m", "mkdocs", "build")
