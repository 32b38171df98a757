"""What the program says of itself: its help, its list of methods, and its summaries."""

import re
import shlex
from itertools import product

import pytest
import typer

import qbench
from qbench.cli import app
from qbench.cli.help import FLAG_PANELS
from tests import internals, toy
from tests.reporting.test_guessing import store

PROGRAM = typer.main.get_command(app)


@pytest.mark.parametrize("name", PROGRAM.commands)
def test_help_has_every_flag_in_a_panel_and_examples_that_parse(cli, name):
    assert re.search(rf"^  {name}  +[A-Z]", cli("--help").out, re.M)
    page = cli(f"{name} --help").out
    examples = [shlex.split(line)[1:] for line in re.findall(r"^  (qbench .*)", page, re.M)]
    assert name in [example[0] for example in examples]
    for command, *arguments in examples:
        PROGRAM.commands[command].make_context(command, arguments)
    flags = [each for each in PROGRAM.commands[name].params if each.param_type_name == "option"]
    assert all(re.search(rf"^  {flag.opts[0]}\s", page, re.M) for flag in flags)
    if len(flags) > 3:
        assert re.findall(r"--[a-z-]+", page.partition("\nOptions:\n")[2]) == ["--help"]


def test_the_panels_name_only_real_flags():
    real = {each.opts[0] for command in PROGRAM.commands.values() for each in command.params}
    named = " ".join(flags for panels in FLAG_PANELS.values() for flags in panels.values())
    assert set(named.split()) <= real


def test_the_pattern_of_dqns_names_gives_exactly_its_methods(cli):
    page = cli("list methods").out
    tuplets, poolings = re.search(r"the tuplets(.*)the pooling(.*)or dqn-doc", page, re.S).groups()
    parts = [re.findall(r"(\w+)\s+\(", text) for text in (tuplets, poolings)]
    spelled = {f"dqn-{tuplet}-{pooling}" for tuplet, pooling in product(*parts)} | {"dqn-doc"}
    shown = set(re.findall(r"^\S+", page, re.M))
    assert not spelled & shown
    assert spelled | shown - {"dqn-T-P"} == set(internals.methods())


def test_fit_says_what_the_model_reads_how_good_it_is_and_what_to_do_next(cli):
    toy.table([60, 60]).to_csv("rows.csv", index=False)
    said = cli("fit rows.csv --set pretrained=no --model", "my model")
    facts = qbench.inspect("my model")
    assert "reads the column 'text'" in said.out
    assert "120 rows" in said.out and f"{facts['held_out']['accuracy']:.1%}" in said.out
    assert "qbench predict 'my model' FILE" in said.out
    assert "stacked" in facts["chosen"] and "stacked" not in said.out + said.err


def test_fit_gives_each_of_several_labels_its_own_error(cli):
    rows = toy.table([60, 60])
    rows["label"] += ["|coin", ""] * 60
    rows.to_csv("rows.csv", index=False)
    said = cli("fit rows.csv --label-separator | --method pacc --encoder tfidf --model m").out
    errors = dict(re.findall(r"^'(\w+)': .*? off by about ([\d.]+)", said, re.M))
    coin = float(errors.pop("coin"))
    assert len(errors) == 2 and all(float(error) < coin / 2 for error in errors.values())


@pytest.mark.parametrize(
    ("errors", "doubt"),
    [
        ((0.011, 0.04), "(there are too few data sets for a useful interval)."),
        ((0.2, 0.25), "(95% interval over 2 data sets: at least 5.42)."),
    ],
)
def test_a_vast_interval_is_not_printed(cli, errors, doubt):
    store("pacc", {"a": 0.01, "b": 0.01})
    store("cc", dict(zip("ab", errors, strict=True)))
    page = " ".join(cli("report").out.split())
    assert doubt in page and "9999" not in page
