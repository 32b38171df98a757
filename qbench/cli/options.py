"""The flags that several commands share, and how a command gets them."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from qbench.files.options import OptionField


def option(help: str, metavar: str | None = None, *flags: str) -> Any:
    """Declare a flag. Its help states the default in words, so Typer does not add one."""
    return typer.Option(*flags, help=help, metavar=metavar, show_default=False)


EncoderFolder = Annotated[
    Path | None, option("The files of the model's pretrained encoder, if they moved.", "FOLDER")
]
By = Annotated[
    list[str] | None,
    option(
        "Group the rows by a column, or by its day, week, month, quarter or year, as in "
        "date:month. Can be repeated.",
        "COLUMN[:PERIOD]",
    ),
]
IdColumn = Annotated[
    str | None,
    option("The rows' ids, by which picked rows are found even after the file changes.", "COLUMN"),
]


def training_options(
    set: Annotated[
        list[str] | None,
        option(
            "Change a setting, as in epochs=20; see `qbench list settings`.", "KEY=VALUE", "--set"
        ),
    ] = None,
    tune: Annotated[
        list[str] | None,
        option("Try these values of a setting, and keep the best. Can be repeated.", "KEY=A,B,C"),
    ] = None,
    preset: Annotated[
        str | None,
        option(
            "paper: the paper's literal settings. quick: a small, real run. "
            "histnetq, gmnet: their published sizes.",
            "NAME",
        ),
    ] = None,
) -> None:
    """The options of every command that trains."""


def grid_options(
    method: Annotated[
        list[str] | None,
        option("Names from `qbench list methods`, with commas; 'dqn-*' is a family.", "M"),
    ] = None,
    dataset: Annotated[
        list[str] | None,
        option(
            "A name from `qbench list datasets`, a folder with train.* and test.*, or a labelled "
            "file.",
            "D",
        ),
    ] = None,
    encoder: Annotated[
        list[str] | None,
        option(
            "What turns a document into features. Default: lstm for text, mlp for numbers, cnn "
            "for images.",
            "E",
        ),
    ] = None,
    protocol: Annotated[
        list[str] | None,
        option(
            "How test samples are drawn: paper (default), groups, upp, or another of "
            "`qbench list protocols`.",
            "P",
        ),
    ] = None,
    sample_size: Annotated[
        str | None, option("Documents in a test sample. Default: 1000, or what fits.", "N")
    ] = None,
    repeats: Annotated[
        int | None, option("Samples at each shift level; for upp and npp, in all.", "N")
    ] = None,
    replace: Annotated[
        bool | None,
        option("Draw rows again where the test set cannot fill a sample.", None, "--replace"),
    ] = None,
    seed: Annotated[int | None, option("The first seed. Default: 0.", "S")] = None,
    seeds: Annotated[
        int | None, option("How many runs, each with the next seed. Default: 1.", "N")
    ] = None,
    train_size: Annotated[
        str | None,
        option("Train on a part: a share with a decimal point (0.2), or rows (500).", "X"),
    ] = None,
    label_noise: Annotated[
        str | None, option("The chance that a training label is changed to another.", "P")
    ] = None,
    hide_class: Annotated[
        list[str] | None,
        option(
            "Leave this class out of training, but not of the samples; '*' is each in turn.", "C"
        ),
    ] = None,
    bag_size: Annotated[
        str | None, option("Documents in a training bag. Default: 16.", "N")
    ] = None,
    bags: Annotated[
        str | None,
        option("How bags are made: random (default), skewed, clustered or groups.", "KIND"),
    ] = None,
    folds: Annotated[
        int | None, option("Folds, for data without a test split. Default: 5.", "K")
    ] = None,
    config: Annotated[
        Path | None,
        option("A TOML file, or a name from `qbench list suites`. Flags override it.", "SUITE"),
    ] = None,
    plugin: Annotated[
        list[str] | None, option("A Python file that calls qbench.register.", "FILE")
    ] = None,
    intervals: Annotated[bool | None, option("Record 95% intervals.", None, "--intervals")] = None,
    uncertainty: Annotated[
        list[str] | None,
        option(
            "Record these intervals: bootstrap, conformal, bayes, bayes-kdey or plugin.", "NAME"
        ),
    ] = None,
    tune_for: Annotated[
        str | None, option("What --tune lowers: mae, rae, kld, nmd or macro-nmd.", "METRIC")
    ] = None,
    out: Annotated[
        Path | None, option("The results folder. Default: results/local.", "DIR")
    ] = None,
    device: Annotated[
        Literal["cpu", "gpu", "tpu"] | None, option("Default: the best there is.")
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, metavar="N", help="Processes to run at once.")] = 1,
    cluster: Annotated[str | None, option("A Dask scheduler to run on.", "ADDRESS")] = None,
    dry_run: Annotated[bool, option("Print the plan and stop.", None, "--dry-run")] = False,
    force: Annotated[bool, option("Run again what already has a result.", None, "--force")] = False,
) -> None:
    """The options of `run` and `sweep`."""


def with_options(
    command: Callable[..., None],
    *shared: Callable[..., None],
    columns: Mapping[str, OptionField],
) -> Callable[..., None]:
    """Give a command more flags, in the place of its `**flags`.

    Args:
        command: it receives only the flags that have a value.
        shared: functions whose parameters declare flags, such as `training_options`.
        columns: the column options that it takes.
    """
    parameters = [
        parameter
        for function in (command, *shared)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind != parameter.VAR_KEYWORD
    ]
    parameters += map(_column_flag, columns.values())

    @wraps(command)
    def called(**values: Any) -> None:
        command(**{name: value for name, value in values.items() if value is not None})

    # Typer reads both.
    called.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    called.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return called


def _column_flag(field: OptionField) -> inspect.Parameter:
    """Its default is None, so that a flag which is left out does not override a suite."""
    declared = field.option
    flag = "--" + declared.keyword.replace("_", "-")
    if declared.opposite:
        flag = f"{flag}/{declared.opposite}"
    kind = bool if field.is_switch else str  # a list is one text, with commas
    annotation = Annotated[kind | None, option(declared.help, declared.metavar, flag)]  # type: ignore[valid-type]
    return inspect.Parameter(
        declared.keyword, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
