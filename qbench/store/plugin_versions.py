"""Which source of each plugin a results folder last ran, so that reports can leave out others."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock

from qbench.base.disk import save
from qbench.base.notices import InputError, listed, warn

_RECORD = "_plugins.json"


def record_sources(folder: Path, sources: Mapping[str, str]) -> None:
    """From method to digest, or to "" if it is built in.

    The files' times would not do: after an edit is undone, the older cells are the current ones.
    """
    if any(_recorded(folder).get(method, "") != source for method, source in sources.items()):
        (folder / "_locks").mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "_locks" / "plugins"):
            merged = _recorded(folder) | dict(sources)
            save(folder / _RECORD, json.dumps({k: v for k, v in merged.items() if v}).encode())


def without_old_sources(table: pa.Table, folder: Path) -> pa.Table:
    for method, source in _recorded(folder).items():
        version = rf'"version": "[^"]*\+{re.escape(source)}[+"]'
        is_old = (pc.field("method") == method) & ~pc.match_substring_regex(
            pc.field("params"), version
        )
        if cells := len(table.filter(is_old)["cell_id"].unique()):
            warn(
                f"{listed([method])} was edited after {cells:,} of its cells in {folder} ran, so "
                "those are left out. To compare two versions, give them two names or folders."
            )
            table = table.filter(~is_old)
    return table


def _recorded(folder: Path) -> dict[str, str]:
    if not (path := folder / _RECORD).is_file():
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError):
        raise InputError(
            f"{path} is damaged, so results of a plugin's older source cannot be told from the "
            "current ones. Delete it, and repeat the `qbench run` of each plugin."
        ) from None
