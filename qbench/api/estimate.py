"""`qbench.estimate`"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import pandas as pd

from qbench.api.arguments import (
    Data,
    File,
    Names,
    asked_in,
    check_choice,
    name_of,
    names_in,
    plain,
    several,
    sources_of,
    with_column_options,
)
from qbench.api.fit import (
    Classes,
    check_sources_of_labels,
)
from qbench.api.label_use import Trainer, use_labels
from qbench.api.predict import Merges, answer, checked_outputs
from qbench.api.progress import TrainingBar, bars
from qbench.audit.own_labels import OwnLabels, own_labels
from qbench.base.notices import InputError, tell
from qbench.experiment.spec import parsed_settings
from qbench.files.columns import find
from qbench.files.dates import Grouping
from qbench.files.options import COLUMN_OPTIONS
from qbench.files.reading import read_table
from qbench.files.sources import readable
from qbench.files.tables import Frame, column_key
from qbench.methods.method import GIVEN
from qbench.model.fitting import Recipe
from qbench.model.new_data import DataFiles, open_files
from qbench.uncertainty.choosing import check_level


@with_column_options(COLUMN_OPTIONS)
def estimate(
    file: Data,
    *,
    by: str | Sequence[str] | None = None,
    chosen_by: Names = None,
    separate: bool = False,
    merge: Merges = None,
    id_column: str | None = None,
    weight_column: str | None = None,
    level: float = 0.95,
    strict: bool = False,
    format: Literal["table", "csv", "json"] | None = None,
    output: File | None = None,
    plot: File | None = None,
    labels: File | None = None,
    changes: File | None = None,
    trend: File | None = None,
    census: bool = False,
    every_row: bool = False,
    method: str | None = None,
    encoder: str | None = None,
    classes: Classes = None,
    seed: int = 0,
    set: Mapping[str, object] | Sequence[str] | None = None,
    tune: Mapping[str, Sequence[object]] | Sequence[str] | None = None,
    preset: str | None = None,
    **columns: object,
) -> pd.DataFrame:
    """Estimate the class shares in each group of one table, from the labels of a few of its rows.

    The labelled rows train a model of the other columns: a classifier's answers or scores, or texts
    and features. They then audit it, each by a fit that did not see it (cross-prediction, Zrnic and
    Candès 2024). Where they are spread unevenly over some column, they are weighted for that. Where
    no column explains how they differ from the rest, they only train the model.

    Args:
        file: a DataFrame or a table, whose label column is partly filled.
        chosen_by: the columns by which the labelled rows were drawn, if not evenly. This vouches
            that nobody chose them by their class, which the intervals otherwise allow for.
        by, separate, merge, id_column, weight_column, level, strict, format, output, plot, labels,
            changes, trend, census, every_row: as for `qbench.predict`.
        method, encoder, classes, seed, set, tune, preset: as for `qbench.fit`.
        **columns: the column options, which the decorator lists here.

    Returns:
        The table of `qbench.predict`. The first of `attrs["notes"]` says how the labels were used.
    """
    check_choice("format", format, ["table", "csv", "json"])
    sources = sources_of(file)
    if len(sources) != 1:
        raise InputError("Give one table. To compare several, join them and give --by.")
    outputs = checked_outputs(
        sources,
        sources,
        by=by,
        merge=merge,
        format=format,
        output=output,
        plot=plot,
        labels=labels,
        changes=changes,
        trend=trend,
    )
    check_level(level)
    asked = asked_in(columns)
    check_sources_of_labels(asked, method, classes)
    grid = parsed_settings(plain(tune), "--tune")
    recipe = Recipe.of(method or "auto", encoder, seed, preset, parsed_settings(set), grid)
    if recipe.method.from_bags:
        raise InputError(f"{recipe.method.name} learns from bags. Use `qbench fit`, or auto.")
    if asked.brings_classifier:
        recipe = replace(recipe, encoder=GIVEN)

    groupings = [Grouping.parse(str(name), asked.day_first) for name in several(plain(by))]
    files = DataFiles(
        readable(sources), asked, groupings, name_of(weight_column), name_of(id_column)
    )
    own = _read(files)
    guides = [find(own.table, name, "--chosen-by") for name in names_in(chosen_by)]
    title = sources[0].name
    with bars() as shown:
        recipe = replace(recipe, on_epoch=TrainingBar(shown, recipe.method.name))
        use = use_labels(Trainer(recipe, own, title, classes), groupings, guides)
    tell("warning" if use.is_doubtful else "note", use.said)
    # The table is in memory, so it is not parsed again.
    fitted, files = open_files(use.fitted, replace(files, paths=[Frame(own.table, title)]))
    return answer(
        fitted,
        files,
        use.audit,
        outputs,
        merge=merge,
        level=level,
        separate=separate,
        census=census,
        strict=strict,
        every_row=every_row,
        notes=[use.said],
        has_own_labels=True,
    )


def _read(files: DataFiles) -> OwnLabels:
    asked = files.asked
    table = read_table(files.paths, asked._replace(features=(*asked.features, *files.beside)))
    named = {"--weight-column": files.weight, "--id-column": files.id_column}
    no_features = [find(table, name, flag) for flag, name in named.items() if name]
    asked_for = list(map(column_key, asked.names))
    no_features = [name for name in no_features if column_key(name) not in asked_for]
    own = own_labels(table, files.paths[0].name, asked, files.beside)
    return own._replace(asked=own.asked._replace(ignore=(*own.asked.ignore, *no_features)))
