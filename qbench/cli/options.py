"""The flags that several commands share, and how a command gets them."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from qbench.base.notices import InputError
from qbench.files.options import OptionField


class Command(TyperCommand):
    """Refuses a flag that is given twice, where the parser would keep the last unsaid."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for flag in given:
            is_switch = getattr(flag, "is_flag", False) and not flag.secondary_opts
            if given.count(flag) > 1 and not flag.multiple and not is_switch:
                names = "/".join(flag.opts + flag.secondary_opts)
                raise InputError(f"{names} is given twice, but takes one value. Give it once.")
        return super().parse_args(ctx, args)


def option(help: str, metavar: str | None = None, *flags: str) -> Any:
    """Declare a flag. Its help states the default in words, so Typer does not add one."""
    return typer.Option(*flags, help=help, metavar=metavar, show_default=False)


EncoderFolder = Annotated[
    Path | None, option("The files of the model's pretrained encoder, if they moved.", "FOLDER")
]
By = Annotated[
    list[str] | None,
    option(
        "Group by a column, or by its day, week, month, quarter or year: date:month. Repeats.",
        "COLUMN[:PERIOD]",
    ),
]
IdColumn = Annotated[
    str | None, option("The rows' ids. Picks then survive sorting and added rows.", "COLUMN")
]


def training_options(
    set: Annotated[
        list[str] | None,
        option("A setting, such as epochs=20; see `qbench list settings`.", "KEY=VALUE", "--set"),
    ] = None,
    tune: Annotated[
        list[str] | None, option("Choose a setting on validation samples. Repeats.", "KEY=A,B,C")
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
        list[str] | None, option("Repeat it or use commas; 'dqn-*' is a family.", "M")
    ] = None,
    dataset: Annotated[
        list[str] | None,
        option("A name, a folder with train.* and test.*, or a labelled file.", "D"),
    ] = None,
    encoder: Annotated[
        list[str] | None, option("Default: lstm for text, mlp for numbers, cnn for images.", "E")
    ] = None,
    protocol: Annotated[
        list[str] | None,
        option("paper (default), groups, upp, or another of `qbench list protocols`.", "P"),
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
    seeds: Annotated[int | None, option("Runs, seeded S, S+1, ... Default: 1.", "N")] = None,
    train_size: Annotated[
        str | None, option("A share with a decimal point (0.2), or rows (500).", "X")
    ] = None,
    label_noise: Annotated[
        str | None, option("The chance that a training label is changed to another.", "P")
    ] = None,
    hide_class: Annotated[
        list[str] | None,
        option("Leave it out of training, but not of the samples; '*' is each in turn.", "C"),
    ] = None,
    bag_size: Annotated[
        str | None, option("Documents in a training bag. Default: 16.", "N")
    ] = None,
    bags: Annotated[
        str | None, option("random (default), skewed, clustered or groups.", "KIND")
    ] = None,
    folds: Annotated[int | None, option("For data without a test split. Default: 5.", "K")] = None,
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
    jobs: Annotated[int, typer.Option(min=1, metavar="N", help="Local processes.")] = 1,
    cluster: Annotated[str | None, option("A Dask scheduler to run on.", "ADDRESS")] = None,
    dry_run: Annotated[bool, option("Print the plan and stop.", None, "--dry-run")] = False,
    force: Annotated[bool, option("Run finished cells again.", None, "--force")] = False,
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
