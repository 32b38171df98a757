"""The command line. Each command parses, calls and prints; heavy imports wait until it runs."""

import atexit
import gc
import os
import sys
from functools import partial

import typer

from qbench import __version__
from qbench.base.notices import InputError, TrainingError, listening
from qbench.cli import benchmarking, estimating, listing
from qbench.cli.commands import Command, Commands
from qbench.cli.options import grid_options, training_options, with_options
from qbench.files.options import COLUMN_OPTIONS, NEW_DATA_OPTIONS

_INTERRUPTED = 130  # the exit status after Ctrl-C

app = typer.Typer(
    cls=Commands,
    help="Estimate what share of a set of documents belongs to each class, and benchmark the "
    "methods that do so.",
    epilog="`qbench COMMAND --help` shows a command's examples and options. `qbench run` needs no "
    "options and no download, and is a good start.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_command = partial(app.command, cls=Command)
_command()(with_options(benchmarking.run, grid_options, training_options, columns=COLUMN_OPTIONS))
_command()(with_options(benchmarking.sweep, grid_options, training_options, columns=COLUMN_OPTIONS))
_command()(benchmarking.report)
_command("list")(listing.listing)
_command()(with_options(estimating.estimate, training_options, columns=COLUMN_OPTIONS))
_command()(with_options(estimating.fit, training_options, columns=COLUMN_OPTIONS))
_command()(with_options(estimating.predict, columns=NEW_DATA_OPTIONS))
_command()(with_options(estimating.pick, columns=NEW_DATA_OPTIONS))
_command()(estimating.inspect)
_command()(benchmarking.score)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _common(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version and exit."
    ),
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0; 2 for bad usage or input; 1 when a cell, a training or a write failed."""
    atexit.register(gc.freeze)  # or the exit would spend half a second collecting garbage
    said: set[str] = set()

    def say(level: str, message: str) -> None:
        from qbench.base.console import to_stderr

        if message not in said:
            said.add(message)
            to_stderr(message, level)

    try:
        with listening(say):
            app(arguments, prog_name="qbench")
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            # JAX's threads may still be computing, and would crash in the interpreter's teardown.
            sys.stderr.flush()
            os._exit(_INTERRUPTED)
        raise
    except BrokenPipeError:  # as with `qbench report | head`
        pass
    except (InputError, TrainingError, OSError) as error:
        say("error", str(error))
        sys.exit(2 if isinstance(error, InputError) else 1)
