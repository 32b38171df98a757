"""`qbench.run`"""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from qbench.api.arguments import Data, File
from qbench.api.grid import carry_out
from qbench.experiment.spec import specs_of
from qbench.store.files import DEFAULT_RESULTS


def run(
    method: str | Sequence[str] | None = None,
    dataset: Data | list[Data] | None = None,
    *,
    out: File | None = DEFAULT_RESULTS,
    **flags: Any,
) -> pd.DataFrame:
    """Train methods, and score them on test samples under prior (label) shift or on real groups.

    Args:
        method: names or families, such as `["pacc", "dqn-*"]`; see `qbench list methods`.
        dataset: names from `qbench list datasets`, paths, or labelled DataFrames.
        out: the results folder, whose finished cells are not run again. None stores nothing.
        **flags: any other flag of `qbench run`, with a list where it repeats or takes commas:
            `protocol="upp"` (or `"app"`), `sample_size=[100, 500]`, `seeds=3`, `intervals=True`,
            `set={"epochs": 20}`, `tune={"c": [0.1, 10]}`, `jobs=2`. With `dry_run=True`, the result
            is the plan, in a column `plan`.

    Returns:
        A row for each cell and test sample, as stored in Parquet: `method`, `dataset`, `seed`, the
        `true` and `estimated` prevalences (classes,), `mae`, `rmae` (RAE), `kld` and more.

    Raises:
        RuntimeError: if some cells failed. Its `results` has the rows of the others.
    """
    return carry_out(specs_of, out, dataset, method=method, **flags)
