"""The column options: what a user can say about the columns of their files.

Each is declared once, as a field of `Asked` with a `ColumnOption`. The commands' flags, the Python
functions' keywords and a suite's keys are all made from `COLUMN_OPTIONS`, with their help.

`qbench --help` imports this module, so whatever needs pandas is imported where it is used.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, get_args, get_origin

from qbench.base.notices import InputError

if TYPE_CHECKING:
    import pandas as pd

    from qbench.files.dates import Grouping


class ColumnOption(NamedTuple):
    """How a field of `Asked` appears to users.

    Attributes:
        keyword: its name in Python and in a suite. With hyphens, it is the flag.
        help: what it means, for `--help` and for the docstrings.
        metavar: what stands for its value in `--help`. A switch has none.
        opposite: for a switch that can also be turned off, the flag that does so.
        is_for_new_data: whether `predict`, `changes` and `pick` take it. The commands that train
            take every option.
    """

    keyword: str
    help: str
    metavar: str | None = None
    opposite: str | None = None
    is_for_new_data: bool = False


class Asked(NamedTuple):
    """What the user said about a file. The rest is found from its content.

    An option is a text (`str | None`), a list of names (`tuple[str, ...]`) or a switch (`bool`).
    """

    text: Annotated[
        str | None,
        ColumnOption(
            "text_column",
            "The column of texts, if it is not found.",
            "COLUMN",
            is_for_new_data=True,
        ),
    ] = None
    label: Annotated[
        str | None,
        ColumnOption("label_column", "The column of labels, if it is not found.", "COLUMN"),
    ] = None
    separator: Annotated[
        str | None,
        ColumnOption(
            "label_separator",
            "What stands between a row's labels, if it may have several or none.",
            "MARK",
        ),
    ] = None
    image: Annotated[
        str | None,
        ColumnOption(
            "image_column",
            "The column of images, as bytes or as paths from the table's folder.",
            "COLUMN",
            is_for_new_data=True,
        ),
    ] = None
    features: Annotated[
        tuple[str, ...], ColumnOption("features", "The only columns to learn from.", "A,B")
    ] = ()
    ignore: Annotated[
        tuple[str, ...], ColumnOption("ignore", "Columns not to learn from.", "A,B")
    ] = ()
    scores: Annotated[
        tuple[str, ...],
        ColumnOption(
            "score_columns",
            "Correct your own classifier: its probabilities, a column a class.",
            "A,B",
        ),
    ] = ()
    prediction: Annotated[
        str | None,
        ColumnOption(
            "prediction_column", "Correct your own classifier: its answers, of any kind.", "COLUMN"
        ),
    ] = None
    keep_copies: Annotated[
        bool, ColumnOption("keep_copies", "Count rows that look like copies as separate cases.")
    ] = False
    encoding: Annotated[
        str | None,
        ColumnOption(
            "encoding",
            "The encoding of text files, such as cp1250, if it is not found.",
            "NAME",
            is_for_new_data=True,
        ),
    ] = None
    group_column: Annotated[
        str | None,
        ColumnOption(
            "group_column",
            "A column that divides the rows into groups, such as topic or date:month. The model is "
            "then tested on groups that it has not seen. Default: the column named group.",
            "COLUMN[:PERIOD]",
        ),
    ] = None
    day_first: Annotated[
        bool | None,
        ColumnOption(
            "day_first", "How to read 01/02/2024.", opposite="--month-first", is_for_new_data=True
        ),
    ] = None
    order: Annotated[
        tuple[str, ...],
        ColumnOption("ordered", "The classes in their order, if they have one.", "A,B,C"),
    ] = ()

    # `with_groups` sets these two. With no grouping, no groups are read.
    grouping: "Grouping | None" = None
    needs_groups: bool = False  # if not, a table without the grouping's column has no groups

    @classmethod
    def of(cls, by_keyword: Mapping[str, Any]) -> "Asked":
        """From the options' values, which have their fields' types, under the users' keywords."""
        return cls(**{COLUMN_OPTIONS[key].name: value for key, value in by_keyword.items()})

    def with_groups(self) -> "Asked":
        """Also read groups: from `group_column`, or else from a column `group` if there is one."""
        from qbench.files.dates import Grouping

        grouping = Grouping.parse(self.group_column or "group", self.day_first)
        return self._replace(grouping=grouping, needs_groups=bool(self.group_column))

    @property
    def brings_classifier(self) -> bool:
        """Whether the file holds another classifier's output. Options that clash are refused."""
        if self.separator is not None and (self.scores or self.prediction or self.order):
            raise InputError("--label-separator goes with neither an order nor your own scores.")
        if sum(map(bool, (self.scores, self.prediction, self.features or self.text))) > 1:
            raise InputError(
                "Give only one of --score-columns, --prediction-column, and columns to learn from."
            )
        return bool(self.scores or self.prediction)

    @property
    def names(self) -> list[str]:
        """Every column that is named."""
        group = self.grouping.column if self.grouping else None
        single = self.text, self.image, self.label, self.prediction, group
        return list(filter(None, [*single, *self.features, *self.ignore, *self.scores]))

    def matched_to(self, table: "pd.DataFrame") -> "Asked":
        """Rejoin the names of this table's columns that were split because they hold commas."""
        from qbench.files.tables import column_key
        from qbench.files.values import rejoined

        def whole(pieces: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(rejoined(pieces, table, column_key)))

        return self._replace(
            features=whole(self.features), ignore=whole(self.ignore), scores=whole(self.scores)
        )


class OptionField(NamedTuple):
    """A field of `Asked` that users can set, with its declaration."""

    name: str
    type: Any
    default: object
    option: ColumnOption

    @property
    def is_list(self) -> bool:
        return get_origin(self.type) is tuple

    @property
    def is_switch(self) -> bool:
        return self.type in (bool, bool | None)


def _option_fields() -> dict[str, OptionField]:
    fields = {}
    for name, annotation in Asked.__annotations__.items():
        if get_origin(annotation) is Annotated:
            kind, option = get_args(annotation)
            fields[option.keyword] = OptionField(name, kind, Asked._field_defaults[name], option)
    return fields


# Both are by keyword.
COLUMN_OPTIONS = _option_fields()
NEW_DATA_OPTIONS = {
    keyword: field for keyword, field in COLUMN_OPTIONS.items() if field.option.is_for_new_data
}
