import os
import stat
from pathlib import Path

import pytest

import qbench
from qbench import InputError
from qbench.files.outputs import format_for
from tests import toy

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")


@pytest.fixture(scope="module")
def write():
    """Writes estimates to a path."""
    rows = toy.table([10, 10])
    model = qbench.fit(rows, method="pcc", encoder="tfidf", set={"c": 1})
    return lambda path: qbench.predict(model, rows, output=path)


@posix_only
def test_a_link_is_written_through_and_a_file_keeps_its_mode(write, tmp_path):
    (target := tmp_path / "a.csv").touch(0o600)
    (link := tmp_path / "b.csv").symlink_to(target)
    write(link)
    write(plain := tmp_path / "plain.csv")
    assert link.is_symlink() and target.read_text() == plain.read_text() != ""
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


@posix_only
def test_a_pipe_is_written_through(write, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    write(plain := tmp_path / "plain")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write(pipe)
    assert pipe.is_fifo() and os.read(reader, 2**16) == plain.read_bytes() != b""
    os.close(reader)


@pytest.mark.parametrize("name", ["page.HTML", "a.md", "a.xlsx"])
def test_a_suffix_that_names_another_format_is_refused(name):
    with pytest.raises(InputError, match="writes no"):
        format_for(Path(name), {".csv": "csv"})
    assert format_for(Path("a.txt"), {".csv": "csv"}) == "table"
