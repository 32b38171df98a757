import json
import re
import shutil
import subprocess
import sys
from modulefinder import ModuleFinder
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qbench
from qbench.methods.plugins import loading
from qbench.methods.plugins.imports import user_imports
from qbench.methods.plugins.loading import source_digest
from qbench.methods.registry import METHODS
from tests import toy

DOCS = Path(__file__).parents[2] / "docs/plugins.md"
BLOCKS = re.findall(r"```python\n(.*?)```", DOCS.read_text("utf-8"), re.S)
(STUDY,) = (block for block in BLOCKS if "qbench.run(" in block)


pytestmark = pytest.mark.usefixtures("own_registry")


@pytest.fixture
def examples(cli, tmp_path):
    Path("mine.py").write_text("\n".join(block for block in BLOCKS if block != STUDY))
    toy.dataset_folder(tmp_path / "toy")
    return lambda flags: cli(f"run --plugin mine.py --dataset toy {flags}")


def errors():
    return pd.read_parquet("results/local").groupby("method")["mae"].mean()


def test_the_estimators_in_the_docs_run(examples):
    examples("--method centroids,svm-emq,quapy-pacc")
    assert len(errors()) == 3 and (errors() < 0.1).all()


def test_the_aggregator_in_the_docs_shares_the_classifier_and_takes_its_setting(examples):
    assert "in 1 training" in examples("--method mine,pacc --encoder tfidf --intervals").err
    stored = pd.read_parquet("results/local")
    assert errors()["mine"] == pytest.approx(errors()["pacc"], rel=0.05)
    assert stored["lower"].notna().all()
    examples("--method mine --encoder tfidf --set power=0.01 --out other")
    assert pd.read_parquet("other")["mae"].mean() != pytest.approx(errors()["mine"], rel=0.01)


def test_the_study_in_the_docs_takes_20_lines_and_its_table_compiles(cli):
    exec(STUDY, names := {})
    table = qbench.report(names["results"]).query("method != 'uniform'")
    assert len(STUDY.splitlines()) <= 20 and len(table) == 6 * 3 and table["coverage"].notna().all()
    wald, pcc = (table[table["method"] == m].set_index("dataset") for m in ("wald", "pcc"))
    np.testing.assert_allclose(wald["rae"], pcc["rae"], rtol=1e-4)
    assert (wald["width"] < pcc["width"]).all()
    assert all(f"\n{name} &" in Path("table.tex").read_text() for name in ("RAE", "coverage"))
    if shutil.which("pdflatex"):
        log = subprocess.check_output(["pdflatex", "-halt-on-error", "table.tex"])
        assert b"Output written" in log and b"Overfull" not in log


class Bounded:
    def __init__(self, answer):
        self.answer = answer

    def fit(self, X, y): ...

    def predict(self, X):
        return [0.5, 0.5]

    def predict_interval(self, X, level):
        return self.answer


def test_a_quantifiers_own_intervals_are_stored_if_they_are_intervals():
    qbench.register("good", Bounded(([0.5, 0.5], [-1, 0.2], [0.7, 0.9])), raw=True)
    qbench.register("bad", Bounded(([0.6, 0.6], [0.4, 0.4])), raw=True)
    with pytest.raises(RuntimeError, match="2 lower bounds") as failed:
        qbench.run("good,bad", toy.table([30, 30]), folds=2, repeats=1, intervals=True, out=None)
    stored = failed.value.results[["method", "lower", "upper"]].iloc[0]
    assert [stored["method"], *stored["lower"], *stored["upper"]] == ["good", 0, 0.2, 0.7, 0.9]


def test_the_pooling_in_the_docs_learns(examples):
    settings = " ".join(f"--set {name}={value}" for name, value in toy.TINY_DQN.items())
    examples(f"--method dqn-u-attention --encoder bag --set temperature=2 {settings}")
    assert errors()["dqn-u-attention"] < 0.1


def test_the_encoder_in_the_docs_learns_and_its_edits_make_new_cells(examples):
    flags = "--method pcc --encoder convolution --set window=2 --set steps=200 --set hidden_size=16"
    examples(flags)
    assert pd.read_parquet("results/local")["accuracy"].min() > 0.8
    Path("mine.py").write_text(Path("mine.py").read_text().replace("0.2", "0.3"))
    assert "1 to run" in examples(f"{flags} --dry-run").out


def test_an_encoder_of_numbers_serves_dqn_and_is_checked(tmp_path):
    from flax import nnx

    class Dense(nnx.Linear):
        def __init__(self, inputs, width, rngs, extra: int = 0):
            super().__init__(inputs, width + extra, rngs=rngs)

    qbench.register_encoder("dense", Dense, kind="numbers")
    small = {"encoder": "dense", "hidden_size": 8, "tuplet_size": 8, "batch_size": 64}
    training = toy.numbers([150, 150])
    fitted = qbench.quantifier("dqn-u-nn", steps=300, learning_rate=0.01, **small).fit(*training)
    np.testing.assert_allclose(fitted.predict(toy.numbers([80, 20], 1)[0]), [0.8, 0.2], atol=0.08)
    with pytest.raises(qbench.InputError, match="cannot be saved"):
        fitted.save(tmp_path / "model")
    with pytest.raises(qbench.InputError, match=r"must return \(documents, width\)"):
        qbench.quantifier("dqn-u-nn", extra=1, **small).fit(*training)
    with pytest.raises(qbench.InputError, match="built-in encoder"):
        qbench.register_encoder("lstm", Dense)


def test_a_plugin_imports_the_file_beside_it_and_its_errors_show_their_lines(cli, tmp_path):
    (tmp_path / "lab").mkdir()
    Path("lab/beside.py").write_text(
        "class Broken:\n    def fit(self, P, y):\n        return 1 / 0\n    predict = fit\n"
    )
    Path("lab/own.py").write_text(
        "import beside, qbench\nqbench.register_aggregator('b', beside.Broken)"
    )
    Path("lab/typo.py").write_text("import qbench\nqbench.registre()\n")
    toy.dataset_folder(tmp_path / "toy")
    said = cli("run --plugin lab/own.py --method b --encoder tfidf --dataset toy", status=1).err
    assert 'beside.py", line 3' in said and "return 1 / 0" in said
    said = cli("list --plugin lab/typo.py", status=2).err
    assert 'typo.py", line 2' in said and "qbench.registre()" in said


def test_a_setting_that_qbench_has_already_is_refused():
    class Clashing:
        def __init__(self, c=1.0): ...

        fit = predict = None

    with pytest.raises(qbench.InputError, match="'c' already"):
        qbench.register_aggregator("clashing", Clashing)


def test_an_entry_point_registers_its_methods(tmp_path, monkeypatch):
    (tmp_path / "theirs.py").write_text(
        "import qbench\nfrom sklearn.naive_bayes import MultinomialNB\n"
        "qbench.register('bayes', MultinomialNB())"
    )
    (info := tmp_path / "theirs-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[qbench.methods]\ntheirs = theirs\n")
    monkeypatch.syspath_prepend(tmp_path)
    loading._load_entry_points.cache_clear()
    fitted = qbench.quantifier("bayes").fit(*toy.texts([100, 100]))
    np.testing.assert_allclose(fitted.predict(toy.texts([80, 20], 1)[0]), [0.8, 0.2], atol=0.05)


def test_a_failed_cell_is_listed_and_the_grid_goes_on(cli, tmp_path):
    Path("bad.py").write_text(
        "import qbench\n"
        "class Bad:\n    def fit(self, X, y): pass\n"
        "    def predict(self, X): return [float('nan'), 1]\n"
        "qbench.register('bad', Bad(), raw=True)"
    )
    toy.dataset_folder(tmp_path / "toy")
    for _ in range(2):  # a rerun tries it again
        outcome = cli("run --plugin bad.py --method bad,prior --dataset toy", status=1)
        assert "1 cell failed" in outcome.err and "shares that sum to 1" in outcome.err
    assert set(pd.read_parquet("results/local")["method"]) == {"prior"}


def test_a_built_in_name_is_refused():
    with pytest.raises(qbench.InputError, match="built-in"):
        qbench.register("pacc", qbench.quantifier("cc"))


def test_a_fitted_classifier_is_cloned_so_that_it_cannot_leak_into_its_folds():
    from sklearn.ensemble import RandomForestClassifier

    (vectors, labels), sample = toy.numbers([500, 500], gap=1), toy.numbers([1800, 200], 1, 1)[0]
    forest = RandomForestClassifier(30, warm_start=True, random_state=0).fit(
        vectors, labels == "bees"
    )
    qbench.register("warm", forest, raw=True)
    with pytest.warns(qbench.QbenchWarning, match="fitted already.*FrozenEstimator"):
        fitted = qbench.quantifier("warm").fit(vectors, labels)
    assert fitted.predict(sample)[1] == pytest.approx(0.1, abs=0.06)


def test_a_frozen_classifier_is_kept_as_it_is(recwarn):
    from sklearn.frozen import FrozenEstimator
    from sklearn.linear_model import LogisticRegression

    fitted, sample = (
        LogisticRegression().fit(*toy.numbers([9, 3], 2, 1)),
        toy.numbers([50, 50], 1, 1)[0],
    )
    qbench.register("frozen", FrozenEstimator(fitted), aggregator="pcc", raw=True)
    shares = qbench.quantifier("frozen").fit(*toy.numbers([200, 200], gap=1)).predict(sample)
    np.testing.assert_allclose(shares, fitted.predict_proba(sample).mean(axis=0), atol=1e-5)
    assert not recwarn


@pytest.mark.parametrize("edited", ["mine.py", "lib/first.py", "lib/more/second.py"])
def test_an_edit_to_a_plugin_or_to_what_it_imports_makes_a_new_cell(
    cli, tmp_path, monkeypatch, edited
):
    Path("lib/more").mkdir(parents=True)
    Path("lib/more/second.py").write_text("from sklearn.naive_bayes import MultinomialNB\n")
    Path("lib/first.py").write_text("from more.second import MultinomialNB\n")
    Path("mine.py").write_text(
        "import first, qbench\nqbench.register('m', first.MultinomialNB())\n"
    )
    monkeypatch.syspath_prepend(tmp_path / "lib")
    toy.dataset_folder(tmp_path / "toy")
    run = "run --plugin mine.py --method m --dataset toy"
    cli(run)
    assert "0 to run" in cli(f"{run} --dry-run").out
    Path(edited).write_text(Path(edited).read_text() + "edited = True\n")
    assert "1 to run" in cli(f"{run} --dry-run").out


def test_a_classifier_takes_the_aggregator_of_any_classifier_based_method():
    from sklearn.naive_bayes import GaussianNB

    names = [method.name for method in METHODS.values() if method.family == "classifier"]
    for name in set(names) - {"mc-sq"}:  # which brings its own classifiers
        qbench.register("bayes", GaussianNB(), aggregator=name)
        assert METHODS["bayes"].aggregation is METHODS[name].aggregation


def test_a_worker_runs_the_siblings_that_came_with_the_job_also_after_an_edit(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    Path("client/kit").mkdir(parents=True)
    Path("client/mine.py").write_text(
        "import qbench, kit.names\nqbench.register(kit.names.NAME, kit.names.MultinomialNB())"
    )
    for name in ("before", "after"):
        sibling = Path("client/kit/names.py")
        sibling.write_text(f"from sklearn.naive_bayes import MultinomialNB\nNAME = {name!r}")
        sent = loading.PluginFile.read(Path("client/mine.py"))
        version = source_digest(sent.source, sent.folder)
        sibling.unlink()
        loading.load_plugins((sent.unpacked(),))
        assert METHODS[name].origin == version


def test_a_report_shows_only_the_source_that_was_run_last(cli, tmp_path):
    toy.dataset_folder(tmp_path / "toy")
    for share in (0.5, 0.0, 0.5):  # the better version, an edit, and the edit undone
        Path("mine.py").write_text(
            "import qbench\nclass Fixed:\n    def fit(self, X, y): pass\n"
            f"    def predict(self, X): return [{share}, {1 - share}]\n"
            "qbench.register('m', Fixed(), raw=True)"
        )
        cli("run --plugin mine.py --method m --dataset toy --repeats 1")
        said = cli("report --format json")
        shown = [row["mae"] for row in json.loads(said.out) if row["method"] == "m"]
        assert shown == pytest.approx([2 / 9 if share else 0.5], abs=0.005)
    assert "edited after 1 of its cells" in said.err


def test_a_raw_quantifier_of_texts_serves_predict(own_registry):
    class CountsWords:
        def fit(self, texts, labels):
            return self

        def predict(self, texts):
            ants = np.mean([text.count("ants") > text.count("bees") for text in texts])
            return np.array([ants, 1 - ants])

    qbench.register("counts-words", CountsWords(), raw=True)
    model = qbench.fit(toy.table([20, 20], clarity=1), method="counts-words")
    found = qbench.predict(model, toy.table([30, 10], seed=1, clarity=1)[["text"]])
    assert found["prevalence"].tolist() == [0.75, 0.25]


def test_libraries_outside_site_packages_are_not_compiled(tmp_path, monkeypatch):
    sources = {
        "installed/big/__init__.py": "",
        "installed/big-1.dist-info/METADATA": "",
        "checkout/large/__init__.py": "from . import deep",
        "checkout/large/deep.py": "def later():\n    import os, helper as h\n",
        "checkout/helper.py": "",
        "checkout/unused.py": "",
    }
    for name, source in sources.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    for folder in ("installed", "checkout"):
        monkeypatch.syspath_prepend(tmp_path / folder)
    compiled = []
    scan = ModuleFinder.scan_code
    monkeypatch.setattr(
        ModuleFinder, "scan_code", lambda *given: compiled.append(given[2].__name__) or scan(*given)
    )
    found = user_imports("import big, large.deep", tmp_path / "own")
    assert set(compiled) == {"__main__", "helper"}
    # An edit to a checkout still makes new cells.
    assert [path.name for path in found] == ["helper.py", "__init__.py", "deep.py"]
