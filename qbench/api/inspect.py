"""`qbench.inspect`"""

from pathlib import Path

from qbench import __version__
from qbench.api.arguments import File
from qbench.model.fitted import read_fitted
from qbench.model.inspection import Facts, facts_of
from qbench.model.model_file import saved_by
from qbench.model.quantifier import Quantifier


def inspect(model: Quantifier | File) -> Facts:
    """What a model was trained on, what it chose, how well it does, and what it goes by.

    Args:
        model: what `qbench.fit` or `qbench.load` returned, or a model file.

    Returns:
        Plain values, as `--format json` prints them. What a model lacks is None or empty.

        - `method`, `encoder`, `seed`, `settings`, and `chosen`: what training chose, in words.
        - `training`: its `files`, `rows`, `groups` (or bags) and `picks` among the rows.
        - `columns`: each column's role. `ordered`: whether the classes are.
        - `classes`: by class, its training `rows`, and `precision` and `recall` on held-out rows.
        - `held_out`: their number of `rows`, `accuracy`, and the `expected` error of a share.
        - `words`: by class, those that point to it most.
        - `influence`: by column, how much of a row's posterior moves with it.
        - `versions`: of qbench and the libraries that trained it.
    """
    if isinstance(model, Quantifier):
        return facts_of(model._fitted, __version__)
    return facts_of(read_fitted(Path(model)), saved_by(Path(model)) or __version__)
