"""What a job says while it runs. Events cross process boundaries, so they hold plain data."""

from typing import NamedTuple

import pyarrow as pa


class Epoch(NamedTuple):
    job_id: str
    done: int
    total: int
    validation_error: float


class Notice(NamedTuple):
    level: str
    message: str


class Finished(NamedTuple):
    cell_id: str
    table: pa.Table


class Failed(NamedTuple):
    cell_id: str
    cause: str
    is_bad_input: bool


Event = Epoch | Notice | Finished | Failed
