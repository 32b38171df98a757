"""qbench fit"""

from pathlib import Path
from typing import Annotated

import typer

from qbench.base.notices import InputError
from qbench.cli.options import (
    DayFirst,
    Encoding,
    Features,
    GroupColumn,
    Ignore,
    LabelColumn,
    Ordered,
    PredictionColumn,
    Preset,
    ScoreColumns,
    Settings,
    TextColumn,
    Tune,
    names_in,
    option,
)


def fit(
    files: Annotated[list[Path], typer.Argument(help="Labelled documents: files or a folder.")],
    model: Annotated[Path, option("Where to save the model.", "PATH")],
    method: Annotated[str | None, option("Default: auto, or llp-auto for bags.", "M")] = None,
    encoder: Annotated[str | None, option("See `qbench list encoders`.", "E")] = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    features: Features = None,
    ignore: Ignore = None,
    score_columns: ScoreColumns = None,
    prediction_column: PredictionColumn = None,
    encoding: Encoding = None,
    group_column: GroupColumn = None,
    day_first: DayFirst = None,
    ordered: Ordered = None,
    bag_column: Annotated[
        str | None, option("Learn from bags: the column that names them.", "COLUMN")
    ] = None,
    shares: Annotated[Path | None, option("A table of each bag's class shares.", "FILE")] = None,
    seed: Annotated[int, option("Default: 0.", "S")] = 0,
    set: Settings = None,
    tune: Tune = None,
    preset: Preset = None,
) -> None:
    """Train on your own labelled documents, and save a model."""
    from qbench.cli.output import show, to_stderr
    from qbench.cli.progress import TrainingBar, bars, validation_measure
    from qbench.estimation.file_fit import fit_bagged_file, fit_labelled_file
    from qbench.estimation.fitted import Recipe
    from qbench.estimation.model_file import check_replaceable, write_model
    from qbench.experiment.spec import parsed_settings
    from qbench.files.groups import Grouping
    from qbench.files.outputs import check_writable
    from qbench.files.roles import Asked

    if (bag_column is None) != (shares is None):
        raise InputError("--bag-column and --shares go together. Give both.")
    if shares and (group_column or ordered or score_columns or prediction_column):
        raise InputError("Groups, an order and a classifier's output need labelled rows, not bags.")
    check_writable(model, *files, *filter(None, [shares]))
    check_replaceable(model)
    settings = parsed_settings(set)
    recipe = Recipe.of(
        method or (_default_method(shares is not None, settings)),
        encoder,
        seed,
        preset,
        settings,
        parsed_settings(tune, "--tune"),
    )
    grouping = None if shares else Grouping.parse(group_column or "group", day_first)
    asked = Asked(
        text_column,
        label_column,
        grouping,
        needs_groups=bool(group_column),
        features=names_in(features),
        ignore=names_in(ignore),
        encoding=encoding,
        day_first=day_first,
        order=names_in(ordered),
        scores=names_in(score_columns),
        prediction=prediction_column,
    )
    with bars() as shown:
        bar = TrainingBar(shown, recipe.method.name, validation_measure(recipe.method.name))
        if bag_column and shares:
            fitted, expected_error = fit_bagged_file(recipe, files, asked, bag_column, shares, bar)
        else:
            fitted, expected_error = fit_labelled_file(recipe, files, asked, bar)
    write_model(fitted, model)
    to_stderr(f"Wrote {model}: {fitted.method}, {len(fitted.classes)} classes.")
    show(expected_error() + "\n")


def _default_method(has_bags: bool, settings: dict[str, object]) -> str:
    """Settings that only the forest has ask for it."""
    from qbench.methods.registry import METHODS

    if not has_bags:
        return "auto"
    taken = METHODS["llp-auto"].parts(None, {}).settings
    return "llp-auto" if settings.keys() <= taken.keys() else "llp-rf-warm"
