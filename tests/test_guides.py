"""Follow each tutorial and guide as a reader would, in a folder with the example files.

A `text` block straight after a block of code shows that code's output. With QBENCH_WRITE_GUIDES
set, as by `nox -s docs`, these tests write those blocks.
"""

import os
import re
import runpy
import shlex
import textwrap
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qbench
from tests import tiny_resnet, toy
from tests.features.test_pretrained import write_encoder

DOCS = Path(__file__).parents[1] / "docs"
EXAMPLES = runpy.run_path(str(DOCS / "examples.py"))
BLOCK = re.compile(r"```(sh|python|toml)\n(.*?)```\n(?:\n```text\n(.*?)```\n)?", re.DOTALL)
TINY = "--set steps=10 --set hidden_size=8 --set embedding_size=8"
IS_WRITING = "QBENCH_WRITE_GUIDES" in os.environ
# A command that holds one of these keys would download something, or train for long.
ADDED_FLAGS = {
    "--class ": "--set model=encoders/words",
    "--encoder pretrained": "--set model=encoders/words",
    "fit photos/": "--set image_model=encoders/resnet18",
    "dqn-z-attention": f"{TINY} --folds 2 --repeats 1",
    "--bag-size 16": "--train-size 400 --repeats 1",
    "sweep tuplet-size": f"{TINY} --method dqn-z-nn --dataset toy --values 2 --repeats 1",
}
if not IS_WRITING:  # the output that a page shows is that of the command as typed
    ADDED_FLAGS["--bag-column"] = "--method llp-count --set c=100"


def wrapped(output):
    lines = (textwrap.fill(line, 100, subsequent_indent="    ") for line in output.splitlines())
    return "".join(f"{line}\n" for line in lines)


def resembles(shown, printed):
    """Figures are left out, and a few words may differ, since another processor rounds its way."""
    words = [re.findall(r"[A-Za-z]+", text) for text in (shown, printed)]
    return SequenceMatcher(None, *words, autojunk=False).ratio() > 0.8


@pytest.fixture
def follow(cli, capsys, own_registry):
    """Run a page's code, check the outputs that it shows, and return its Python variables."""
    names = {}

    def run_command(line):
        program, *arguments = shlex.split(line, comments=True)
        assert program == "qbench"
        added = " ".join(flags for key, flags in ADDED_FLAGS.items() if key in line)
        outcome = cli("", *arguments, *added.split())
        return outcome.err + outcome.out

    def output_of(kind, code):
        if kind == "sh":
            return "".join(map(run_command, code.splitlines()))
        if file := re.match(r"# (\S+\.(py|toml))\n", code):
            Path(file[1]).write_text(code)
            return ""
        capsys.readouterr()
        exec(code, names)
        return capsys.readouterr().out

    def follow(page, edited=str):
        def with_fresh_output(block):
            kind, code, shown = block.groups()
            printed = wrapped(output_of(kind, edited(code)))
            if shown is None:
                return block[0]
            assert IS_WRITING or resembles(shown, printed), f"Run: nox -s docs\n{printed}"
            return f"```{kind}\n{code}```\n\n```text\n{printed}```\n"

        fresh = BLOCK.sub(with_fresh_output, (DOCS / page).read_text("utf-8"))
        if IS_WRITING:
            (DOCS / page).write_text(fresh, "utf-8")
        return names

    return follow


@pytest.fixture
def tickets(cli, monkeypatch):
    """Work among the example files, and return the true share of angry tickets in each month."""
    (command,) = BLOCK.findall((DOCS / "index.md").read_text("utf-8"))
    _, script, folder = command[1].split()
    monkeypatch.setattr("sys.argv", [script, folder])
    runpy.run_path(str(DOCS.parent / script), run_name="__main__")
    monkeypatch.chdir(folder)
    return by_month(pd.read_csv("answers.csv"), "angry")


def by_month(answers, name):
    return (answers["label"] == name).groupby(answers["date"].str[:7]).mean().to_numpy()


def shares_in(path, name="angry"):
    table = pd.read_csv(path)
    return table.loc[table["class"] == name, "prevalence"].to_numpy()


def test_every_guide_is_followed():
    navigation = (DOCS.parent / "mkdocs.yml").read_text("utf-8")
    guides = re.findall(r"\S+\.md", re.search(r"Tutorials:.*Reference:", navigation, re.S)[0])
    followed = re.findall(r'follow\("(\S+\.md)"', Path(__file__).read_text("utf-8"))
    assert sorted(guides) == sorted(followed)


def test_the_analysts_tutorial_finds_the_monthly_shares(follow):
    follow("first-estimate.md")
    true = by_month(pd.read_csv("answers.csv"), "malignant")
    assert set(pd.read_csv("shares.csv")["source"]) == {"audit"}
    assert abs(shares_in("shares.csv", "malignant") - true).max() < 0.07
    assert "2024-06" in Path("shares.html").read_text("utf-8")


def test_the_researchers_tutorial_puts_a_plugin_on_a_leaderboard(follow):
    follow("first-comparison.md")
    assert len(Path("halfway.py").read_text().splitlines()) <= 25
    assert set(pd.read_parquet("results/local")["method"]) == {"halfway"}
    errors = qbench.report(against="published").set_index("method")["mae"]
    assert errors["pacc"] < errors["halfway"] < errors["pcc"]  # since it is half way between them
    table = Path("table.tex").read_text()
    assert table.count(r"\begin{tabular}") == 1 and "halfway" in table and "kdey" in table
    assert "Your halfway is in place" in Path("leaderboard.html").read_text("utf-8")


def test_own_files(tickets, follow):
    follow("own-files.md")
    assert abs(shares_in("months.csv") - tickets).max() < 0.07
    assert len(pd.read_csv("rows.csv")) == len(pd.read_csv("new.csv"))


def test_one_file(tickets, follow):
    follow("one-file.md")
    assert len(pd.read_excel("picks.xlsx")) == 150


def test_large_files(tickets, follow):
    qbench.fit("labelled.csv").save("model.qbench")
    Path("new.csv").rename("year.csv")
    follow("large-files.md")  # these few rows are read in full, so only the commands are checked


def test_starting_points(tickets, follow):
    moods = [words.split() for words in EXAMPLES["MOODS"].values()]
    words = ["[UNK]", *np.concatenate(moods)]
    states = np.random.default_rng(0).normal(0, 0.1, (len(words), 24)).astype(np.float32)
    states[1:] += np.eye(24)[: len(moods)].repeat(len(moods[0]), axis=0)  # a mood's words lie close
    Path("encoders").mkdir()
    write_encoder(Path("encoders/words"), states, words)
    tiny_resnet.write(Path("encoders/resnet18"))
    follow("starting-points.md")
    corrected = qbench.predict("scores.qbench", "new-scored.csv").set_index("class")["prevalence"]
    assert corrected["angry"] == pytest.approx(tickets.mean(), abs=0.04)


def test_groups_and_drift(tickets, follow):
    follow("real-shift.md")
    assert {"drift", "correction"} < set(pd.read_csv("months.csv"))
    assert abs(shares_in("months.csv") - tickets).max() < 0.07


def test_checking_by_hand(tickets, follow):
    follow("checking.md")
    assert (pd.read_excel("second.xlsx")["date"].astype(str) >= "2024-04").all()
    assert "2024-06" in Path("page.html").read_text("utf-8")


def test_changes_finds_the_step_in_april(tickets, follow):
    changes = follow("changes.md")["changes"]
    assert changes.query("`class` == 'angry' and changed")["group"].tolist() == ["2024-04"]
    assert pd.read_csv("trend.csv").query("`class` == 'angry'")["change_point"].sum() == 1


def test_label_proportions(tickets, follow):
    follow("label-proportions.md")
    assert (pd.read_csv("rows.csv")["label"] == pd.read_csv("answers.csv")["label"]).mean() > 0.7


def write_lequa_task(folder):
    def vectors(counts, seed):
        features, labels = toy.numbers(counts, seed)
        return pd.DataFrame(features), 1 * (labels == "bees")

    (folder / "dev_samples").mkdir(parents=True)
    features, labels = vectors([100, 100], 0)
    features.insert(0, "label", labels)
    features.to_csv(folder / "training_data.txt", index=False)
    counts = np.array([[50, 200], [125, 125], [200, 50]])
    for number, own in enumerate(counts):
        vectors(own, number + 1)[0].to_csv(folder / f"dev_samples/{number}.txt", index=False)
    pd.DataFrame(counts / 250).to_csv(folder / "dev_prevalences.txt", index_label="id")
    return counts / 250


def test_benchmarking(follow):
    from distributed import LocalCluster

    true = write_lequa_task(Path("T1/public"))
    toy.dataset_folder(Path("toy"))
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **loopback) as cluster:
        address = cluster.scheduler_address
        follow("benchmarking.md", lambda code: code.replace("tcp://127.0.0.1:8786", address))
    errors = qbench.report("upp").set_index("method")["mae"]
    assert errors["pacc"] < errors["uniform"] / 2
    assert set(pd.read_parquet("remote")["method"]) == {"cc", "pacc"}
    np.testing.assert_allclose(pd.read_csv("submission.txt", index_col="id"), true, atol=0.05)


def test_plugins(tickets, follow):
    # The whole study is run in tests/methods/test_plugins.py.
    follow("plugins.md", lambda code: "" if "qbench.run(" in code else code)
    ran = set(pd.read_parquet("results/local")["method"])
    assert {"centroids", "mine", "svm-emq", "quapy-pacc", "dqn-z-attention"} < ran


def test_python(follow):
    names = follow("python.md")
    true = names["later"].groupby(names["later"]["date"].dt.month)["target"].mean()
    assert abs(names["shares"]["prevalence"][1::2] - true.to_numpy()).max() < 0.08
    assert {"SLD"} < set(names["table"]["variant"].str.split().str[0])
    assert names["pooled"].shape == (50, 10) and abs(names["one"] - names["true"]).max() < 0.05
