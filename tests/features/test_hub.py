"""Models from a hub, which a server on this machine stands in for."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import constants

import qbench
from qbench.features import hub, pretrained
from tests import tiny_resnet, toy
from tests.features.test_images import cells
from tests.features.test_language import FOREIGN, PROSE
from tests.features.test_pretrained import TABLE, write_encoder
from tests.internals import forget_encoders

pytestmark = pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")

FIRST, SECOND = "a" * 40, "b" * 40
SAMPLE = toy.texts([16, 4], 1)[0]


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        revision, _, name = self.path.partition("/resolve/")[2].partition("/")
        commit = self.server.main if revision == "main" else revision
        path = self.server.folder / commit / name.removeprefix("onnx/")
        if name.startswith("onnx/") != name.endswith(".onnx") or not path.is_file():
            status, content = 404, b""
        else:
            status, content = 200, path.read_bytes()
        self.send_response(self.server.failing.get(name, status))
        if not self.server.is_mirror and status == 404 and name not in self.server.failing:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Serves the folder `hub/COMMIT` under any model's name."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    vars(server).update(folder=tmp_path / "hub", main=FIRST, failing={}, is_mirror=False)
    server.folder.mkdir()
    address = f"http://127.0.0.1:{server.server_port}"
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "downloads"))
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the client's tries
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("QBENCH_CACHE", str(tmp_path / "cache"))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    forget_encoders()
    yield server
    server.shutdown()
    server.server_close()
    forget_encoders()


def fitted_on_texts(model):
    return qbench.quantifier("pcc", "pretrained", model=model, c=1).fit(*toy.texts([30, 30]))


@pytest.mark.usefixtures("default_encoders")
@pytest.mark.parametrize(
    ("documents", "model"),
    [
        (PROSE * 10, hub.DEFAULT_MODEL),
        (FOREIGN["Korean"] * 10, hub.MULTILINGUAL_MODEL),
        (list(cells([10, 10])["image"]), hub.DEFAULT_IMAGE_MODEL),
    ],
)
def test_fit_and_run_stop_if_the_hub_is_out_of_reach(cli, documents, model):
    if isinstance(documents[0], str):
        documents = [f"{text} {'!' * row}" for row, text in enumerate(documents)]
    column = "text" if isinstance(documents[0], str) else "image"
    pd.DataFrame({column: documents, "label": ["a", "b"] * 10}).to_parquet("train.parquet")
    for line in ("fit train.parquet --model m", "run --dataset train.parquet --method auto"):
        said = cli(line, status=2).err
        assert model in said and "out of reach" in said and "--set pretrained=no" in said
    assert not Path("m").exists()


@pytest.mark.usefixtures("default_encoders")
def test_without_the_extra_auto_says_so_unless_an_encoder_is_named(cli, monkeypatch):
    monkeypatch.setattr(pretrained, "installed", lambda: False)
    toy.dataset_folder(Path("toy"))
    assert "without a pretrained encoder" in cli("fit toy/train.csv --model m").err
    assert "are an extra" in cli("fit toy/train.csv --model n --set model=mine", status=2).err


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("onnx/model.onnx", 500),
        ("1_Pooling/config.json", 503),
        ("config_sentence_transformers.json", 500),
        ("modules.json", 403),
        ("sentence_bert_config.json", 429),
    ],
)
def test_a_server_error_is_not_a_missing_file(served, name, status):
    write_encoder(served.folder / FIRST)
    served.failing[name] = status
    with pytest.raises(qbench.InputError, match=f"{name} of lab/words .* status {status}"):
        fitted_on_texts("lab/words")


@pytest.mark.parametrize("is_mirror", [False, True])
def test_a_cached_model_needs_no_hub(served, monkeypatch, is_mirror):
    write_encoder(served.folder / FIRST)
    served.is_mirror = is_mirror
    online = fitted_on_texts("lab/words").predict(SAMPLE)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    forget_encoders()
    assert (fitted_on_texts("lab/words").predict(SAMPLE) == online).all()


@pytest.mark.parametrize("kind", ["text", "images"])
def test_a_stored_model_fetches_its_own_commit(served, tmp_path, kind):
    if kind == "text":
        write_encoder(served.folder / FIRST)
        write_encoder(served.folder / SECOND, table=TABLE[::-1].copy())
        fitted = fitted_on_texts("lab/words")
        sample = SAMPLE
    else:
        tiny_resnet.write(served.folder / FIRST)
        tiny_resnet.write(served.folder / SECOND, "bottleneck")
        train = cells([10, 10])
        fitted = qbench.quantifier("pcc", "pretrained", image_model="lab/cells", c=1)
        fitted.fit(train["image"], train["label"])
        sample = train["image"][:13]
    answer = fitted.predict(sample)
    fitted.save(tmp_path / "model")
    served.main = SECOND
    shutil.rmtree(tmp_path / "downloads")
    forget_encoders()
    assert (qbench.load(tmp_path / "model").predict(sample) == answer).all()
    new = pd.DataFrame({"text" if kind == "text" else "image": sample})
    in_folder = qbench.predict(tmp_path / "model", new, encoder_folder=served.folder / FIRST)
    assert (in_folder["prevalence"] == answer).all()
    with pytest.raises(qbench.InputError, match="holds other weights"):
        qbench.predict(tmp_path / "model", new, encoder_folder=served.folder / SECOND)


@pytest.mark.parametrize("kind", ["auto", "several labels", "fewer columns", "images"])
def test_a_moved_encoder_folder_can_be_named(cli, tmp_path, kind):
    texts, labels = toy.texts([30, 30])
    table = pd.DataFrame({"text": texts, "label": labels})
    flags = "--method pcc --encoder pretrained --set c=1 --set model=here"
    if kind == "auto":
        flags = "--set model=here --set validation_folds=2"
    elif kind == "several labels":
        table["label"] += np.where(np.arange(60) % 3, "", "|third")
        flags += " --label-separator |"
    elif kind == "fewer columns":
        table["size"] = np.random.default_rng(0).normal(size=60)
    else:
        table = cells([10, 10])
        flags = flags.replace("model=", "image_model=")
    (tiny_resnet.write if kind == "images" else write_encoder)(tmp_path / "here")
    table.to_parquet("train.parquet")
    cli(f"fit train.parquet --model m {flags}")
    documents = table.drop(columns="label")[5:18]

    # A table that lacks some of the columns is estimated by a model of its own.
    tables = [documents]
    if kind == "fewer columns":
        tables += [documents[["text"]]]

    def answers(**flags):
        return [qbench.predict("m", new, **flags)["prevalence"].tolist() for new in tables]

    before = answers()
    assert len(set(map(tuple, before))) == len(tables)
    Path("here").rename("there")
    forget_encoders()
    said = cli("predict m train.parquet", status=2).err
    assert "no encoder folder" in said and "--encoder-folder FOLDER" in said
    assert answers(encoder_folder="there") == before
    Path("empty").mkdir()
    with pytest.raises(qbench.InputError, match=r"empty has no .* --encoder-folder"):
        answers(encoder_folder="empty")


def test_a_damaged_optional_file_is_not_a_missing_one(tmp_path):
    folder = write_encoder(tmp_path / "encoder")
    Path(folder, "modules.json").write_text(json.dumps([{"type": "Pooling"}])[:-3])
    with pytest.raises(qbench.InputError, match=r"modules\.json of .* is damaged"):
        fitted_on_texts(folder)
