"""Downloads, from a loopback server that serves each source's real format."""

import hashlib
import io
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from qbench import InputError
from qbench.data.catalogue import DATASETS
from qbench.data.loading import load_dataset

AGNEWS = b'"3","Oil, ""up""","body"\n"2","Goal","body"\n"1","NA","body"\n"4","Chip","body"\n'
POLARITY = pd.DataFrame({"text": ["dull", "fine"], "label": [0, 1]}).to_parquet()


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.body, self.missing_bytes, self.requests = b"", 0, 0
        self.url = f"http://127.0.0.1:{self.server_port}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(200)
        self.send_header("Content-Length", len(self.server.body) + self.server.missing_bytes)
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("QBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server() as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def publish(server, monkeypatch):
    def published(name, body, rows=()):
        def served(source):
            kind = (source.checksum or "").partition(":")[0]
            checksum = f"{kind}:{hashlib.new(kind, body).hexdigest()}" if kind else None
            return replace(source, url=f"{server.url}/{source.path}", checksum=checksum)

        server.body, entry = body, DATASETS[name]
        sources = tuple(map(served, entry.sources))
        monkeypatch.setitem(DATASETS, name, replace(entry, sources=sources, rows=rows))

    return published


def test_agnews_gives_titles_and_is_downloaded_once(publish, server):
    publish("agnews", AGNEWS, (4, 4))
    load_dataset("agnews")
    dataset = load_dataset("agnews")
    assert dataset.train.documents.tolist() == ['Oil, "up"', "Goal", "NA", "Chip"]
    assert dataset.classes[dataset.train.labels[1]] == "Sports"
    assert dataset.note is None and server.requests == 2


@pytest.mark.parametrize("name", ["imdb", "yelp"])
def test_polarity_sets(publish, name):
    publish(name, POLARITY, (2, 2))
    dataset = load_dataset(name)
    assert dataset.classes == ("neg", "pos") and dataset.test.labels.tolist() == [0, 1]


def test_without_a_checksum_the_rows_are_counted(publish):
    publish("yelp", POLARITY, (3, 3))
    with pytest.raises(InputError, match="2 rows where 3 were published"):
        load_dataset("yelp")


def test_matlab_and_libsvm_sets(publish):
    savemat(matlab := io.BytesIO(), {"X": np.eye(2), "Y": [[1], [2]]})
    for name, body in [("colon", matlab.getvalue()), ("heart", b"-1 1:1\n+1 2:1\n")]:
        publish(name, body)
        assert load_dataset(name).train.documents.tolist() == [[1, 0], [0, 1]]


def test_newsgroups_lose_their_headers(server, monkeypatch):
    from sklearn.datasets import _twenty_newsgroups as source

    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        for name in [f"20news-bydate-{s}/{g}/1" for s in ("train", "test") for g in ("a.b", "c.d")]:
            post, entry = b"Newsgroups: secret\n\nThe body", tarfile.TarInfo(name)
            entry.size = len(post)
            tar.addfile(entry, io.BytesIO(post))
    server.body = archive.getvalue()
    checksum = hashlib.sha256(server.body).hexdigest()
    monkeypatch.setattr(
        source, "ARCHIVE", source.ARCHIVE._replace(url=server.url, checksum=checksum)
    )
    dataset = load_dataset("20news")
    assert dataset.classes == ("a.b", "c.d") and set(dataset.test.documents) == {"The body"}


@pytest.mark.parametrize(("body", "missing"), [(b"tampered", 0), (AGNEWS[:20], 50)])
def test_a_bad_download_leaves_no_file_and_says_where_to_put_one(
    publish, server, tmp_path, body, missing
):
    publish("agnews", AGNEWS, (4, 4))
    server.body, server.missing_bytes = body, missing
    with pytest.raises(InputError, match=f"{server.url}/agnews/train.csv.*save it as"):
        load_dataset("agnews")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_local_copy_comes_first_and_is_marked(publish, server, tmp_path, monkeypatch):
    publish("imdb", POLARITY, (10, 2))
    monkeypatch.setenv("QBENCH_DATA", str(tmp_path))
    (tmp_path / "imdb").mkdir()
    for split in ("train", "test"):
        (tmp_path / f"imdb/{split}.parquet").write_bytes(POLARITY)
    assert load_dataset("imdb").note.startswith("subset: 2 training") and server.requests == 0


@pytest.mark.parametrize(
    ("name", "labels", "classes"),
    [
        ("semeval2016-d", ["positive", "negative", "neutral"], ("negative", "positive")),
        ("semeval2016-e", ["2", "-1", "-2", "0", "1"], ("-2", "-1", "0", "1", "2")),
    ],
)
def test_semeval_joins_three_files_for_training_and_keeps_its_topics(
    publish, name, labels, classes
):
    rows = [
        f'{i}\ttopic {i % 2}\t{own}\t"Hi @some_one, NA' + "\t" * i for i, own in enumerate(labels)
    ]
    publish(name, "\n".join(rows).encode(), (3 * len(classes), len(classes)))
    dataset = load_dataset(name)
    assert dataset.classes == classes and dataset.ordered == (len(classes) == 5)
    assert set(dataset.test.documents) == {'"Hi @user, NA'} and dataset.note is None
    assert dataset.train.groups[:2].tolist() == ["topic 0", "topic 1"]


def test_airline_tweets_are_split_by_day(publish):
    days = ["19"] * 4 + ["20"] * 21 + ["21"] * 19
    table = pd.DataFrame({"tweet_id": [0, *range(43)], "airline": "United", "text": "@united hi"})
    table["tweet_created"] = [f"2015-02-{day} 23:35:52 -0800" for day in days]
    table["airline_sentiment"] = ["negative", "positive"] * 22
    publish("airline-tweets", table.to_csv(index=False).encode(), (3, 21))
    dataset = load_dataset("airline-tweets")
    assert set(dataset.test.groups) == {"United 2015-02-20"} and dataset.note is None


def test_adult_loses_its_question_marks_and_final_dots(publish):
    rows = [f"{20 + i}, {'?' if i else 'Private'}{', 1' * 12}, {'<>'[i % 2]}50K." for i in range(4)]
    publish("adult", "\n".join(["|1x3 Cross validator", *rows]).encode(), (4, 4))
    dataset = load_dataset("adult")
    assert dataset.classes == ("<50K", ">50K") and dataset.note is None
    assert dataset.test.documents["categories"][:2, 0].tolist() == ["private", ""]


def test_bank_marketing_counts_years_from_the_order_of_months(publish):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        rows = "age;month;y\n30;may;no\n41;dec;yes\n52;mar;no\n"
        file.writestr("bank-additional/bank-additional-full.csv", rows)
    publish("bank-marketing", archive.getvalue(), (3,))
    assert load_dataset("bank-marketing").train.groups.tolist() == ["2008-05", "2008-12", "2009-03"]
