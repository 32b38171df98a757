import os
import stat
from pathlib import Path

import pytest

from qbench import InputError
from qbench.base.disk import replacing
from qbench.files.outputs import check_writable, format_for

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")


def write(path):
    check_writable(path)
    with replacing(path) as partial:
        partial.write_text("new")


@posix_only
def test_a_link_is_written_through_and_a_file_keeps_its_mode(tmp_path):
    (target := tmp_path / "a.csv").touch(0o600)
    (link := tmp_path / "b.csv").symlink_to(target)
    write(link)
    assert link.is_symlink() and target.read_text() == "new"
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


@posix_only
def test_a_pipe_is_written_through(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write(pipe)
    assert pipe.is_fifo() and os.read(reader, 9) == b"new"
    os.close(reader)


@pytest.mark.parametrize("name", ["page.HTML", "a.md", "a.xlsx"])
def test_a_suffix_that_names_another_format_is_refused(name):
    with pytest.raises(InputError, match="writes no"):
        format_for(Path(name), {".csv": "csv"})
    assert format_for(Path("a.txt"), {".csv": "csv"}) == "table"
