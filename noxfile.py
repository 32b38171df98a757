import nox

nox.options.sessions = ["lint", "types", "tests"]
nox.options.default_venv_backend = "none"  # they run in the environment that has '.[test]'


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
    """Install the lowest declared versions, and run the README's first command."""
    session.install("--resolution", "lowest-direct", ".[dask,pretrained]")
    session.chdir(session.create_tmp())
    session.run("qbench", "--help", silent=True)
    session.run("qbench", "run", "--method", "dqn-z-nn", "--dataset", "digits", "--force")
    session.run("qbench", "report", "--output", "report.html")


@nox.session
def docs(session: nox.Session) -> None:
    """Write every table and plot of the README and docs/ again, from results/."""
    session.run("python", "-m", "benchmarks.figures")
