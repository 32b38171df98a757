"""`qbench.fit`"""

import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from qbench.api.arguments import (
    Data,
    File,
    asked_in,
    name_of,
    path_of,
    plain,
    several,
    sources_of,
    with_column_options,
)
from qbench.api.progress import TrainingBar, bars
from qbench.audit.pick_files import for_training, with_origin
from qbench.base.documents import Documents
from qbench.base.notices import InputError, listed, muted, note
from qbench.data.loading import given_samples
from qbench.experiment.spec import parsed_settings
from qbench.features import pretrained
from qbench.files.classifier_output import lacks_labels, output_columns
from qbench.files.labels import FEWEST_ROWS, label_key, number_labels, order_of, typed
from qbench.files.options import COLUMN_OPTIONS, Asked
from qbench.files.outputs import check_writable
from qbench.files.reading import (
    Read,
    checked_descriptions,
    labelled_table,
    read_bagged,
    read_described,
    read_labelled,
    read_table,
    title_of,
)
from qbench.files.screening import without_share_giveaways
from qbench.files.shares import read_shares
from qbench.files.sources import check_training_size, is_table, task_folder
from qbench.files.tables import Source
from qbench.files.values import rejoined
from qbench.methods.dqn.variants import SampleDqn
from qbench.methods.method import GIVEN
from qbench.model.fitted import Fitted
from qbench.model.fitting import Recipe, fit_described, fit_unchecked, numbered_bags
from qbench.model.loading import quantifier_of
from qbench.model.model_file import check_replaceable, write_model
from qbench.model.quantifier import Quantifier
from qbench.model.several_labels import fit_several

Classes = Mapping[object, str] | Sequence[object] | None


@with_column_options(COLUMN_OPTIONS)
def fit(
    files: Data | Sequence[Data],
    *,
    model: File | None = None,
    method: str | None = None,
    encoder: str | None = None,
    classes: Classes = None,
    bag_column: str | None = None,
    shares: Data | None = None,
    seed: int = 0,
    set: Mapping[str, object] | Sequence[str] | None = None,
    tune: Mapping[str, Sequence[object]] | Sequence[str] | None = None,
    preset: str | None = None,
    **columns: object,
) -> Quantifier:
    """Train a quantifier on labelled rows, to estimate class prevalence under prior (label) shift.

    Args:
        files: a DataFrame, a table, a folder of one folder a class, or several tables. A table
            may be labelled rows from `qbench.pick`, as they are.
        model: a file to save it in.
        method: see `qbench list methods`. Default: `auto`, or `llp-auto` for bags.
        encoder: see `qbench list encoders`.
        classes: `--class`: for texts with few labels or none, each class's description, as
            `{"sport": "sports news"}` or `["sport=sports news", "weather"]`.
        bag_column, shares: to learn from label proportions, the column that names each row's bag,
            and a table with a row for each bag and a column for each class.
        seed: of all that is random.
        set: settings, such as `{"epochs": 20}`; see `qbench list settings`.
        tune: values to choose among on validation samples, such as `{"c": [0.1, 10]}`.
        preset: `paper` or `quick`.
        **columns: the column options, which the decorator lists here.

    A column that is an ordered Categorical needs no `ordered`. With `prediction_column` or
    `score_columns` and no labels, the model is unchecked: it counts the classifier's answers.

    Returns:
        A fitted `Quantifier`, for `qbench.predict`. `save(path)` stores it.
    """
    bag_column = name_of(bag_column)
    if (bag_column is None) != (shares is None):
        raise InputError("--bag-column and --shares go together. Give both.")
    asked = asked_in(columns)
    if not bag_column:
        asked = asked.with_groups()
    if bag_column and (asked.group_column or asked.order or asked.brings_classifier):
        raise InputError("Groups, an order and a classifier's output need labelled rows, not bags.")
    check_sources_of_labels(asked, method, classes, bag_column)
    sources = sources_of(files)
    settings = parsed_settings(set)
    if model := path_of(model):
        check_writable(model, *sources, shares)
        check_replaceable(model)
    method = method or ("llp-auto" if bag_column else "auto")
    grid = parsed_settings(plain(tune), "--tune")
    recipe = Recipe.of(method, encoder, seed, preset, settings, grid)
    inputs = [*sources, *sources_of(shares, "shares")]
    check_training_size(sources)
    sources, picks = for_training(sources, asked)
    with bars() as shown:
        recipe = replace(recipe, on_epoch=TrainingBar(shown, recipe.method.name))
        if bag_column:
            fitted = _on_bags(recipe, sources, asked, bag_column, sources_of(shares, "shares")[0])
        elif classes:
            fitted = on_descriptions(recipe, sources, asked, classes)
        else:
            fitted = _on_labels(recipe, sources, asked)
    fitted = with_origin(fitted, sources, picks)
    if model:
        write_model(fitted, Path(model), made_from=inputs)
        note(f"Wrote {model}")
    return quantifier_of(fitted)


def check_sources_of_labels(
    asked: Asked, method: str | None, classes: Classes, bag_column: str | None = None
) -> None:
    """Refuse ways of learning that do not go together."""
    if classes and (bag_column or asked.brings_classifier or method not in (None, "auto")):
        raise InputError("--class works with the method auto, on texts that are not in bags.")
    if asked.separator is not None and (bag_column or classes):
        raise InputError("--label-separator needs labelled rows, not bags or --class.")


def _on_labels(recipe: Recipe, sources: list[Source], asked: Asked) -> Fitted:
    if recipe.method.from_bags:
        raise InputError(f"{recipe.method.name} learns from bags. Give --bag-column and --shares.")
    if asked.brings_classifier:
        recipe = replace(recipe, encoder=GIVEN)
    if asked.brings_classifier and all(map(is_table, sources)):
        table = read_table(sources, asked)
        if lacks_labels(table, asked):
            return counting_model(recipe, table, title_of(sources), asked)
        read = labelled_table(table, title_of(sources), asked, None)
    else:
        read = read_labelled(sources, asked)
    reads_samples = recipe.tune or issubclass(recipe.method.learners[0], SampleDqn)
    if reads_samples and isinstance(path := sources[0], Path) and task_folder(path).is_dir():
        with muted():
            classes = tuple(number_labels(read.labels, order_of(read.labels, asked.order))[0])
        recipe = replace(recipe, development=given_samples(task_folder(path), "dev", read, classes))
    if read.groups is None:
        note(
            "If the rows come from several months, sites or topics, give "
            f"--group-column {shlex.quote(read.possible_grouping() or 'COLUMN')}. The model is "
            "then tested on groups that it has not seen."
        )
    return _on_columns(recipe, read, fitter_of(read, asked))


def fitter_of(read: Read, asked: Asked) -> Callable[[Recipe, Documents], Fitted]:
    """Return the function that fits a recipe to these rows' labels, given their documents."""
    if asked.separator is not None:
        cells = pd.Series(read.labels)
        return partial(fit_several, cells=cells, groups=read.groups, separator=asked.separator)
    labels = read.labels if read.table is None else typed(read.labels, read.table)

    def fit_labels(how: Recipe, documents: Documents) -> Fitted:
        task, classes = how.labelled_task(documents, labels, read.groups, asked.order)
        return how.fit(task, classes)

    return fit_labels


def counting_model(
    recipe: Recipe, table: pd.DataFrame, title: str, asked: Asked, known: Sequence[object] = ()
) -> Fitted:
    """Return the unchecked model of a classifier's output. `known` are classes that labels show."""
    if recipe.method.name != "auto" or recipe.tune or asked.order:
        raise InputError(
            f"--method, --tune and --ordered need {FEWEST_ROWS} labelled rows of each class. "
            "Leave them out, or name the labels with --label-column."
        )
    columns, classes = output_columns(table, asked, known)
    note(f"{title}: {len(table):,} rows of {table.shape[1]:,} columns.\n{columns}")
    note(f"The classes are {listed(classes, 20)}.")
    fitted = fit_unchecked(recipe, columns.documents(table, title), classes)
    return replace(fitted, columns=columns)


def on_descriptions(recipe: Recipe, sources: list[Source], asked: Asked, given: Classes) -> Fitted:
    pretrained.require()
    pairs = list(given.items()) if isinstance(given, Mapping) else []
    for item in () if pairs else several(plain(given)):
        name, _, description = str(item).partition("=")
        pairs.append((name.strip(), description))
    described = checked_descriptions([(name, str(text or "")) for name, text in pairs])
    order = rejoined(asked.order, described, label_key)
    if order and [*map(label_key, order)] != [*map(label_key, described)]:
        raise InputError("--ordered must name the classes of --class, in the same order.")
    read = read_described(sources, asked, list(described))
    labels, ordered = np.asarray(read.labels), bool(asked.order)
    fitted = fit_described(recipe, read.documents, described, labels, read.groups, ordered)
    return replace(fitted, columns=read.columns)


def _on_bags(recipe: Recipe, sources: list[Source], asked: Asked, bag: str, of: Source) -> Fitted:
    read = read_bagged(sources, asked, bag)
    bags = numbered_bags(read.labels, read_shares(of, bag, asked.encoding))
    assert read.columns is not None
    columns = without_share_giveaways(read.columns, read.documents, *bags[:2], asked)
    read = read.in_columns(columns, sources[0].name)

    def fit_bags(how: Recipe, documents: Documents) -> Fitted:
        bag_of_row, shares, classes = bags
        return how.fit(how.bag_task(documents, bag_of_row, shares), classes, holds_bags_out=True)

    return _on_columns(recipe, read, fit_bags)


def _on_columns(recipe: Recipe, read: Read, fit: Callable[[Recipe, Documents], Fitted]) -> Fitted:
    """Labelled files often have columns that new ones lack, so the plain parts are fitted too."""
    whole, fewer = fit(recipe, read.documents), []
    for part in read.columns.plain_parts() if read.columns else ():
        if part.text and whole.model.view:  # it reads only the text as it is
            fewer.append(replace(whole, model=replace(whole.model, view=None), columns=part))
            continue
        encoder = "linear" if whole.encoder == "tfidf" and not part.text else whole.encoder
        with muted(), suppress(InputError):  # as where the encoder cannot read that part
            simpler = replace(recipe, encoder=encoder, development=None)
            fewer.append(replace(fit(simpler, part.documents(read.table, "")), columns=part))
    return replace(whole, columns=read.columns, on_fewer_columns=fewer)
