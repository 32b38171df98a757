import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from qbench.base.words import words_of
from qbench.features import corpus
from qbench.features.corpus import PADDING, UNKNOWN, Tokens, tokenise
from qbench.features.tfidf import Tfidf
from tests import toy


def documents(*texts):
    return np.array(texts, dtype=object)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don’t STOP<br />now!", ["don't", "stop", "now"]),
        ("Привет, МИР", ["привет", "мир"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("很好 ok👍", ["很", "好", "ok", "👍"]),
        ("cafe\u0301", ["café"]),
    ],
)
def test_words_in_any_script(text, words):
    assert words_of(text) == words


def test_the_vocabulary_comes_from_the_given_rows_alone():
    tokens = Tokens.fit(tokenise(documents("a a b b", "c c c")), np.array([0]), 100, 100)
    assert tokens.transform(documents("b c")).tolist() == [[3, UNKNOWN, PADDING, PADDING]]


def test_a_long_text_keeps_its_start_and_its_end():
    tokens = Tokens(list("abcdef"), width=4)
    assert tokens.transform(documents("a b c d e f")).tolist() == [[2, 3, 6, 7]]


def test_tfidf_matches_scikit_learn():
    train, test = (documents(*toy.texts([40, 40], seed)[0]) for seed in (0, 1))
    ours = Tfidf.fit_transform(train, 10_000)[0].transform(test)
    peer = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), min_df=2).fit(train)
    theirs = peer.transform(test)
    np.testing.assert_allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-5)


def test_cached_tokens_are_reused_and_a_damaged_cache_is_harmless(tmp_path, monkeypatch):
    monkeypatch.setenv("QBENCH_CACHE", str(tmp_path))
    monkeypatch.setattr(corpus, "_CACHED_FROM_CHARACTERS", 0)
    texts = documents("a b", "b c")
    with corpus.cached_tokens():
        tokenise(texts)
        next(tmp_path.rglob("*.npz")).write_bytes(b"cut")
        assert tokenise(texts).ids.tolist() == [0, 1, 1, 2]
        monkeypatch.setattr(corpus, "_tokenise", None)
        assert tokenise(texts).words == ["a", "b", "c"]
