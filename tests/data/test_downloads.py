"""Downloads, from a loopback server that serves each source's real format."""

import hashlib
import io
import json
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
from qbench.data import uci
from tests import internals

AGNEWS = b'"3","Oil, ""up""","body"\n"2","Goal","body"\n"1","NA","body"\n"4","Chip","body"\n'
POLARITY = pd.DataFrame({"text": ["dull", "fine"], "label": [0, 1]}).to_parquet()


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.body, self.missing_bytes, self.requests = b"", 0, 0
        self.pages = {}  # by path, where they differ from the body
        self.url = f"http://127.0.0.1:{self.server_port}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        body = self.server.pages.get(self.path, self.server.body)
        self.send_response(200)
        self.send_header("Content-Length", len(body) + self.server.missing_bytes)
        self.end_headers()
        self.wfile.write(body)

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
            checksum = source.checksum and hashlib.sha256(body).hexdigest()
            return replace(source, url=f"{server.url}/{source.path}", checksum=checksum)

        server.body = body
        sources = tuple(map(served, internals.catalogue_entry(name).sources))
        internals.change_catalogue_entry(monkeypatch, name, sources=sources, rows=rows)

    return published


def test_agnews_gives_titles_and_is_downloaded_once(publish, server):
    publish("agnews", AGNEWS, (4, 4))
    internals.dataset("agnews")
    dataset = internals.dataset("agnews")
    assert dataset.train.documents.tolist() == ['Oil, "up"', "Goal", "NA", "Chip"]
    assert dataset.classes[dataset.train.labels[1]] == "Sports"
    assert dataset.note is None and server.requests == 2


@pytest.mark.parametrize("name", ["imdb", "yelp"])
def test_polarity_sets(publish, name):
    publish(name, POLARITY, (2, 2))
    dataset = internals.dataset(name)
    assert dataset.classes == ("neg", "pos") and dataset.test.labels.tolist() == [0, 1]


def test_without_a_checksum_the_rows_are_counted(publish):
    publish("yelp", POLARITY, (3, 3))
    with pytest.raises(InputError, match="2 rows where 3 were published"):
        internals.dataset("yelp")


def test_matlab_and_libsvm_sets(publish):
    savemat(matlab := io.BytesIO(), {"X": np.eye(2), "Y": [[1], [2]]})
    for name, body in [("colon", matlab.getvalue()), ("heart", b"-1 1:1\n+1 2:1\n")]:
        publish(name, body)
        assert internals.dataset(name).train.documents.tolist() == [[1, 0], [0, 1]]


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
    dataset = internals.dataset("20news")
    assert dataset.classes == ("a.b", "c.d") and set(dataset.test.documents) == {"The body"}


@pytest.mark.parametrize(("body", "missing"), [(b"tampered", 0), (AGNEWS[:20], 50)])
def test_a_bad_download_leaves_no_file_and_says_where_to_put_one(
    publish, server, tmp_path, body, missing
):
    publish("agnews", AGNEWS, (4, 4))
    server.body, server.missing_bytes = body, missing
    with pytest.raises(InputError, match=f"{server.url}/agnews/train.csv.*save it as"):
        internals.dataset("agnews")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_local_copy_comes_first_and_is_marked(publish, server, tmp_path, monkeypatch):
    publish("imdb", POLARITY, (10, 2))
    monkeypatch.setenv("QBENCH_DATA", str(tmp_path))
    (tmp_path / "imdb").mkdir()
    for split in ("train", "test"):
        (tmp_path / f"imdb/{split}.parquet").write_bytes(POLARITY)
    assert internals.dataset("imdb").note.startswith("subset: 2 training") and server.requests == 0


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
    dataset = internals.dataset(name)
    assert dataset.classes == classes and dataset.ordered == (len(classes) == 5)
    assert set(dataset.test.documents) == {'"Hi @user, NA'} and dataset.note is None
    assert dataset.train.groups[:2].tolist() == ["topic 0", "topic 1"]


def test_airline_tweets_are_split_by_day(publish):
    days = ["19"] * 4 + ["20"] * 21 + ["21"] * 19
    table = pd.DataFrame({"tweet_id": [0, *range(43)], "airline": "United", "text": "@united hi"})
    table["tweet_created"] = [f"2015-02-{day} 23:35:52 -0800" for day in days]
    table["airline_sentiment"] = ["negative", "positive"] * 22
    publish("airline-tweets", table.to_csv(index=False).encode(), (3, 21))
    dataset = internals.dataset("airline-tweets")
    assert set(dataset.test.groups) == {"United 2015-02-20"} and dataset.note is None


def test_adult_loses_its_question_marks_and_final_dots(publish):
    rows = [f"{20 + i}, {'?' if i else 'Private'}{', 1' * 12}, {'<>'[i % 2]}50K." for i in range(4)]
    publish("adult", "\n".join(["|1x3 Cross validator", *rows]).encode(), (4, 4))
    dataset = internals.dataset("adult")
    assert dataset.classes == ("<50K", ">50K") and dataset.note is None
    assert dataset.test.documents["categories"][:2, 0].tolist() == ["private", ""]


def test_bank_marketing_counts_years_from_the_order_of_months(publish):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        rows = "age;month;y\n30;may;no\n41;dec;yes\n52;mar;no\n"
        file.writestr("bank-additional/bank-additional-full.csv", rows)
    publish("bank-marketing", archive.getvalue(), (3,))
    assert internals.dataset("bank-marketing").train.groups.tolist() == [
        "2008-05",
        "2008-12",
        "2009-03",
    ]


@pytest.fixture
def repository(server, monkeypatch):
    """UCI's interface: a description of the columns, which points to a CSV file."""
    monkeypatch.setattr("ucimlrepo.fetch.API_BASE_URL", f"{server.url}/api")

    def published(number, header, rows, target):
        roles = {target: "Target", "instancename": "ID", "color": "Other"}
        variables = [{"name": n, "role": roles.get(n, "Feature")} for n in header.split(",")]
        about = {"name": "", "additional_info": None, "intro_paper": None, "variables": variables}
        answer = {"status": 200, "data": about | {"data_url": f"{server.url}/data.csv"}}
        server.body = b'{"status": 404, "message": "No such set"}'
        server.pages = {
            f"/api?id={number}": json.dumps(answer).encode(),
            "/data.csv": "\n".join([header, *rows]).encode(),
        }

    return published


@pytest.mark.parametrize(
    ("name", "number", "header", "rows", "vectors"),
    [
        ("abalone", 1, "Sex,Length,Rings", "F,0.5,9 I,0.25,10", [[0.5, 0], [0.25, 1]]),
        ("chess", 23, "king-file,king-rank,depth", "a,1,draw b,2,six", [[1, 0], [2, 1]]),
        ("connect-4", 26, "a1,a2,class", "b,x,draw o,b,win", [[0, 1], [1, 0]]),
        ("molecular", 69, "instancename,Base1,class", "P-1,A,EI Q-2,T,N", [[0], [1]]),
        ("nursery", 76, "children,class", "1,not_recom more,priority", [[0], [1]]),
        ("obesity", 544, "SMOKE,Age,NObeyesdad", "no,21,I yes,23.5,II", [[21, 0], [23.5, 1]]),
    ],
)
def test_uci_text_columns_become_indicators_and_rare_classes_go(
    repository, server, name, number, header, rows, vectors
):
    rare = rows.split()[0].rpartition(",")[0] + ",7"
    repository(number, header, rows.split() * 100 + [rare] * 99, header.split(",")[-1])
    internals.dataset(f"uci/{name}")
    dataset = internals.dataset(f"uci/{name}")
    assert dataset.classes == tuple(row.split(",")[-1] for row in rows.split())
    assert (dataset.test.documents == np.array(vectors)[dataset.test.labels]).all()
    assert len(dataset.test.labels) == 60 and server.requests == 2


@pytest.mark.parametrize(
    ("name", "number", "header", "rows", "vectors"),
    [
        ("tictactoe", 101, "top,left,class", "x,b,positive o,x,negative", [[2, 1], [0, 2]]),
        ("breast-cancer", 15, "size,nuclei,class", "8,9,4 1,2,2 3,,2", [[8, 9], [1, 2]]),
        ("wine-q-red", 186, "pH,color,class", "3,red,5 4,red,6 2,white,7", [[3], [4]]),
        ("cmc", 30, "age,children,class", "24,0,1 45,1,2 30,2,3", [[24, 0], [45, 1], [30, 2]]),
    ],
)
def test_quapy_reads_the_other_uci_layouts(repository, name, number, header, rows, vectors):
    repository(number, header, rows.split() * 100, "class")
    test = internals.dataset(f"uci/{name}").test
    assert (test.documents == np.array(vectors)[test.labels]).all()


@pytest.mark.parametrize("name", ["uci/abalone", "uci/sonar"])
def test_a_set_that_uci_refuses_is_a_clear_error(repository, name):
    repository(0, "class", [], "class")
    with pytest.raises(InputError, match=f"Cannot download {name} .No such set"):
        internals.dataset(name)


def test_german_is_columns_of_fixed_width_and_good_credit_is_positive(server, monkeypatch):
    monkeypatch.setattr(uci, "_GERMAN", replace(uci._GERMAN, url=server.url))
    good, bad = (f"{'  12' * 23}{amount:4}{label:4} \n" for amount, label in [(5, 1), (184, 2)])
    server.body = (good * 700 + bad * 300).encode()
    test = internals.dataset("uci/german").test
    assert test.documents.shape == (300, 24) and test.labels.sum() == 210
    assert (test.documents[:, -1] == np.where(test.labels, 5, 184)).all()
