from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from qbench import QbenchWarning
from qbench.experiment.store import SCHEMA, is_finished, read_results, result_files, write_table

KEPT = Path(__file__).parents[1] / "formats/results-1"


@pytest.mark.parametrize("version", [1, 2])
def test_each_format_opens_whole(version):
    folder = KEPT.with_name(f"results-{version}")
    stored, read = pq.read_table(folder), read_results(result_files(folder))
    assert read.schema == SCHEMA and len(read) > 0
    assert (
        read.select(stored.schema.names[1:]).to_pylist()
        == stored.drop("schema_version").to_pylist()
    )


def test_damaged_foreign_and_newer_files_are_named_and_the_rest_is_read(tmp_path):
    good = result_files(KEPT)[0]
    (tmp_path / "good.parquet").write_bytes(good.read_bytes())
    (tmp_path / "cut.parquet").write_bytes(good.read_bytes()[:-40])
    (tmp_path / "notes.txt").write_text("mine")
    pd.DataFrame({"a": [1]}).to_parquet(tmp_path / "foreign.parquet")
    pd.read_parquet(good).assign(schema_version=99).to_parquet(tmp_path / "newer.parquet")
    with pytest.warns(QbenchWarning) as said:
        assert read_results(result_files(tmp_path)) == read_results([good])
    names = ["cut.parquet", "foreign.parquet", "newer.parquet", "notes.txt"]
    assert all(name in str(warning.message) for name, warning in zip(names, said, strict=True))
    assert not is_finished(tmp_path / "cut.parquet")


def test_a_full_disk_leaves_no_partial_file(tmp_path, monkeypatch):
    def half_write(table, path, **options):
        path.write_bytes(b"PAR1")
        raise OSError("No space left on device")

    monkeypatch.setattr(pq, "write_table", half_write)
    with pytest.raises(OSError, match="No space"):
        write_table(SCHEMA.empty_table(), tmp_path / "cell.parquet")
    assert not list(tmp_path.iterdir())
