"""What a command writes arrives whole, or the command fails."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests import toy

PREDICT = "predict m new.csv --by city"


@pytest.fixture(autouse=True)
def model(cli):
    toy.table([20, 20]).to_csv("labelled.csv", index=False)
    cities = [f"München {number}" for number in range(40)]
    toy.table([20, 20]).assign(city=cities).to_csv("new.csv", index=False)
    cli("fit labelled.csv --model m --method prior")


def in_a_new_process(line, environment, **options):
    command = [sys.executable, "-m", "qbench", *line.split()]
    return subprocess.run(command, env=os.environ | environment, stderr=subprocess.PIPE, **options)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_short_write_is_a_failure(unbuffered):
    with Path("out.csv").open("wb") as out:
        done = in_a_new_process(
            f"{PREDICT} --format csv",
            {"PYTHONUNBUFFERED": unbuffered, "QBENCH_CACHE": "cache"},
            stdout=out,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (512, 512)),
        )
    assert done.returncode == 1 and b"Cannot write to standard output" in done.stderr


def test_csv_is_utf8_under_an_ascii_locale():
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": ""}
    done = in_a_new_process(f"{PREDICT} --format csv", locale, stdout=subprocess.PIPE)
    assert done.returncode == 0 and "München 7" in done.stdout.decode()


def test_the_name_of_the_output_gives_its_format(cli):
    cli(f"{PREDICT} --output x.CSV")
    cli(f"{PREDICT} --output x.json")
    assert len(pd.read_csv("x.CSV")) == len(json.loads(Path("x.json").read_bytes())) == 80
    assert "no .xlsx files" in cli(f"{PREDICT} --output x.xlsx", status=2).err


@pytest.mark.parametrize(
    "line", [f"{PREDICT} --output x --labels ./x", "report . --output x --plots x"]
)
def test_two_outputs_may_not_share_a_path(cli, line):
    assert "Two outputs" in cli(line, status=2).err and not Path("x").exists()
