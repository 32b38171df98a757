"""JSON in the layouts that programs write a table in."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import IO

import pandas as pd

from qbench.base.notices import InputError


def json_records(file: IO[str], source: str) -> Iterator[dict]:
    def parsed(text: str, first_line: int) -> object:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            line = first_line + text[: error.pos].rstrip().count("\n")
            raise InputError(f"{source}, line {line}: not valid JSON ({error.msg}).") from None

    start = list(islice(filter(None, map(str.strip, file)), 2))
    file.seek(0)
    lines = (parsed(line, number) for number, line in enumerate(file, 1) if line.strip())
    is_lines = len(start) != 1 and all(line[0] + line[-1] == "{}" for line in start[:1])
    for record in lines if is_lines else _rows_of(parsed(file.read(), 1)):
        if not isinstance(record, dict):
            raise InputError(f'{source} must hold JSON objects, such as {{"text": "..."}}.')
        yield record


def _rows_of(whole: object) -> list:
    """Of an array; one under a key; or an object of columns, of numbered rows, or of one row."""
    if not isinstance(whole, dict):
        return whole if isinstance(whole, list) else [whole]
    lists = [value for value in whole.values() if isinstance(value, list) and value]
    if len(wrapped := [rows for rows in lists if isinstance(rows[0], dict)]) == 1:
        return wrapped[0]
    if {"columns", "data"} <= whole.keys():
        return [dict(zip(whole["columns"], row, strict=False)) for row in whole["data"]]
    if not all(isinstance(value, list | dict) for value in whole.values()):
        return [whole]
    table = pd.DataFrame({name: pd.Series(cells, dtype=object) for name, cells in whole.items()})
    return (table.T if all(map(str.isdecimal, whole)) else table).to_dict("records")
