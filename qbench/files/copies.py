"""Labelled rows that are copies of other rows, and so must count only once.

A model that is validated on a copy of a row that it trained on looks better than it is, and copies
make the labelled data look larger than it is. Both narrow the intervals. So copies are left out
before any row is dealt to a fold.

Equal rows need not be copies. Many people answer "ok", and a table of three categories has only so
many different rows. Such *ties* recur in new data too, so leaving them out would bias the estimate.
The two are told apart by the *rare* documents, which chance would hardly produce twice. If those
are repeated, the data holds copies, and their repeats show how many.
"""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from qbench.base.documents import (
    Documents,
    are_image_files,
    content_of,
    flattened,
    is_mixed,
    is_sparse,
    kind_of,
    text_of,
)
from qbench.base.notices import warn
from qbench.base.words import words_of

# With fewer different documents than this, they are categories, such as a model's answers.
FEWEST_DOCUMENTS = 20
# A document is rare if chance would give it this many twins or fewer.
_RARE = 0.01
# Correlated columns and set phrases tie more often than independent values would. In the published
# sets, they do not bring a document that is this rare by independence to tie.
_BEYOND_DOUBT = 1e-12
# Longer texts that differ in one word are two versions of one text, and no work of chance.
_MOST_WORDS_OF_A_TIE = 20
# Where no class has more than this share of copies, validation does not notice them. That leaves
# the standard text sets, which have under 1%, as they were published.
_NEGLIGIBLE_SHARE = 0.02
# Copies have one label. Where more than this share of the repeated rows of a table have several,
# they are different cases with equal values.
_MOST_DISAGREEMENT = 0.25
# Rows do not agree by chance in this many columns, each with this many different values.
_FEWEST_MEASUREMENTS = 4
_FEWEST_MEASURED_VALUES = 50
# Times the repeats of a typical text. Set by hand.
_REPEATS_OF_A_FORM_LETTER = 5

_LINKS_AND_MENTIONS = re.compile(r"https?://\S+|^rt (?=@)|(?<!\w)@\w+")
# Every ASCII character but letters and digits.
_SPACING_AND_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum())


def rows_without_copies(documents: Documents, labels: np.ndarray) -> np.ndarray:
    """Return the rows to keep, in their order, and tell the user of any that are left out.

    Texts are equal if they differ only in letter case, spacing, punctuation, links or mentions.

    Args:
        documents: the n labelled documents.
        labels: (n,) whole numbers from 0, which are equal where the rows' labels are.
    """
    kept = np.arange(len(labels))
    if is_mixed(documents) and kind_of(documents) == "text":
        # One text may stand beside other values, as when it was posted twice.
        kept = _originals(text_of(documents), labels, may_disagree=False)
    elif kind_of(documents) == "numbers" and (measured := _measurements(documents)) is not None:
        # One case may have been exported twice, with another batch number or time.
        kept = _originals(measured, labels, may_disagree=False)
    # Several people may have labelled one text or image, each in a row of their own.
    may_disagree = kind_of(documents) != "numbers"
    remaining = documents if len(kept) == len(labels) else documents[kept]
    kept = kept[_originals(remaining, labels[kept], may_disagree)]
    if len(kept) < len(labels):
        warn(
            f"{len(labels) - len(kept):,} of {len(labels):,} labelled rows are copies of other "
            "rows, so they are left out. If they are separate cases, give --keep-copies."
        )
    return kept


def form_letters(texts: np.ndarray) -> list[str]:
    """Return the digests of the texts that are repeated far more often than the rest.

    Like any copies they count once. But they may recur in new data, of which validation then says
    nothing, so a model looks out for them there.
    """
    counts = pd.Series(text_digests(texts)).value_counts()
    return counts.index[counts >= _REPEATS_OF_A_FORM_LETTER * counts.median()].tolist()


def text_digests(texts: np.ndarray) -> list[str]:
    """Return a short hash of each text, which its copies share."""
    return [_text_key(text)[:6].hex() for text in texts]


def disagreement(documents: Documents, labels: np.ndarray) -> float:
    """Return the share of the repeated documents that have more than one label.

    It is 0 where the repeats are negligible, or may be ties.
    """
    identities = _identities(documents)
    is_repeat = pd.Series(identities).duplicated().to_numpy()
    if identities.max() + 1 < FEWEST_DOCUMENTS or not _is_noticeable(is_repeat, labels):
        return 0.0
    is_rare = _rarity(documents, identities)[0][identities]
    if not _is_noticeable(is_repeat[is_rare], labels[is_rare]):
        return 0.0
    return _disagreement(identities[is_rare], labels[is_rare])


def copies_of_known(known: Documents, new: Documents) -> np.ndarray:
    """Mark the `new` documents that are rare and stand among the `known` ones too."""
    both = sparse.vstack([known, new], "csr") if is_sparse(known) else np.concatenate([known, new])
    identities = _identities(both)
    n_known = known.shape[0]
    is_known = np.isin(identities[n_known:], identities[:n_known])
    if is_known.mean() <= _NEGLIGIBLE_SHARE or identities.max() + 1 < FEWEST_DOCUMENTS:
        return np.zeros_like(is_known)
    is_rare, is_witness = (marks[identities[n_known:]] for marks in _rarity(both, identities))
    has_copies = _is_noticeable(is_known[is_witness], np.zeros(is_witness.sum(), int))
    return is_known & is_rare & has_copies


def _measurements(documents: Documents) -> np.ndarray | None:
    """Return a table's finely measured columns, less any one in which its copies differ.

    Rows that agree in several such columns are one case. None if there are too few of them.
    """
    if is_sparse(documents):
        return None
    numbers = documents["numbers"] if is_mixed(documents) else documents
    cells = numbers.astype(np.float32)  # one export may have been in single precision
    counts = np.array([len(pd.unique(column)) for column in cells.T], int)
    cells = cells[:, counts >= max(_FEWEST_MEASURED_VALUES, len(cells) / 10)]
    if cells.shape[1] <= _FEWEST_MEASUREMENTS:
        return None
    repeats = [pd.Series(rest).duplicated().sum() for rest in _hashes_without_each_column([cells])]
    return np.delete(cells, np.argmax(repeats), axis=1)


def _originals(documents: Documents, labels: np.ndarray, may_disagree: bool) -> np.ndarray:
    identities = _identities(documents)
    kept = _without_whole_repeats(identities, labels)
    if len(kept) < len(labels):
        return kept[_originals(documents[kept], labels[kept], may_disagree)]
    is_repeat = pd.Series(identities).duplicated().to_numpy()
    if identities.max() + 1 < FEWEST_DOCUMENTS or not _is_noticeable(is_repeat, labels):
        return kept
    if not may_disagree and _disagreement(identities, labels) > _MOST_DISAGREEMENT:
        return kept
    is_rare, is_witness = (marks[identities] for marks in _rarity(documents, identities))
    if not _is_noticeable(is_repeat[is_witness], labels[is_witness]):
        return kept
    is_kept = is_rare & _one_row_of_each(identities, labels)
    # The common documents were copied as often as the rare ones. Thinning them at that rate keeps
    # the balance between the two within each class.
    for label in np.unique(labels[~is_rare]):
        rare_rows = is_rare & (labels == label)
        rare_rows = rare_rows if is_kept[rare_rows].any() else is_rare
        common_rows = np.flatnonzero(~is_rare & (labels == label))
        common_rows = common_rows[np.argsort(identities[common_rows], kind="stable")]
        count = max(1, round(len(common_rows) * is_kept[rare_rows].mean()))
        is_kept[common_rows[np.arange(count) * len(common_rows) // count]] = True
    return np.flatnonzero(is_kept)


def _without_whole_repeats(identities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Keep one row in k where every count is a multiple of k, however common the documents are.

    Chance gives 20 counts a common factor once in a million files.
    """
    alike = pd.Series(labels).groupby([identities, labels])
    counts = alike.size()
    factor = np.gcd.reduce(counts) if len(counts) >= FEWEST_DOCUMENTS else 1
    return np.flatnonzero(alike.cumcount() < alike.transform("size") // factor)


def _one_row_of_each(identities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Mark a row of each document. Of different labels, each is kept as often as it was given."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    drawn = shuffled[np.unique(identities[shuffled], return_index=True)[1]]
    agreeing = np.flatnonzero(labels == labels[drawn][identities])
    is_chosen = np.zeros(len(labels), bool)
    is_chosen[agreeing[np.unique(identities[agreeing], return_index=True)[1]]] = True
    return is_chosen


def _is_noticeable(is_repeat: np.ndarray, labels: np.ndarray) -> bool:
    """Tell whether the repeats are more than a negligible part of the data, or of some class."""
    repeats = np.bincount(labels, is_repeat)
    sizes = np.bincount(labels)
    # In a small class, a tie or two is already over the share.
    in_a_class = (repeats > _NEGLIGIBLE_SHARE * sizes + 2).any()
    return bool(in_a_class or repeats.sum() > _NEGLIGIBLE_SHARE * sizes.sum() + 2)


def _disagreement(identities: np.ndarray, labels: np.ndarray) -> float:
    """Return the share of the repeated documents that have more than one label."""
    by_document = pd.Series(labels).groupby(identities)
    return float((by_document.nunique() > 1)[by_document.size() > 1].mean())


def _rarity(documents: Documents, identities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mark, among the different documents, the rare ones and the witnesses.

    The witnesses decide whether there are copies at all. Ties fall on the most typical documents,
    whereas copies fall on any, so the witnesses are the rare documents in the less typical half.
    """
    firsts = np.unique(identities, return_index=True)[1]
    log_twins = np.log(len(identities)) + _log_chances(documents)[firsts]
    is_rare = (log_twins < np.log(_RARE)) & ~_has_near_twin(documents[firsts])
    # Each document counts once here, or being repeated would itself make it typical.
    typicality = _log_chances(documents[firsts])
    is_untypical = typicality <= np.median(typicality) + 1e-9
    return is_rare, is_rare & (is_untypical | (log_twins < np.log(_BEYOND_DOUBT)))


def _has_near_twin(documents: Documents) -> np.ndarray:
    """Mark the documents that equal another but for one value or word, which chance can match too.

    This holds however the columns correlate, as the answers to a survey do, and however few the
    words are, as in texts from a template. The documents all differ.
    """
    has_twin = np.zeros(documents.shape[0], bool)
    if kind_of(documents) == "text":
        return _text_has_near_twin(text_of(documents))
    if is_sparse(documents) or kind_of(documents) != "numbers":
        return has_twin
    blocks = [documents["numbers"], documents["categories"]] if is_mixed(documents) else [documents]
    for hashes in _hashes_without_each_column(blocks):
        has_twin |= pd.Series(hashes).duplicated(keep=False).to_numpy()
    return has_twin


def _hashes_without_each_column(blocks: list[np.ndarray]) -> Iterator[np.ndarray]:
    """For each column of some blocks (rows, columns), yield a hash of every row's other cells."""
    rng = np.random.default_rng(0)
    # A row's hash is the sum of its cells' hashes, so a column is left out by subtracting it.
    hashes = [
        pd.util.hash_array(column) * (rng.integers(2**64, dtype=np.uint64) | np.uint64(1))
        for block in blocks
        for column in block.T
    ]
    of_rows = np.sum(hashes, axis=0)
    return (of_rows - of_column for of_column in hashes)


def _text_has_near_twin(texts: np.ndarray) -> np.ndarray:
    owners: list[int] = []
    shortened: list[int] = []
    for number, text in enumerate(texts):
        words = tuple(words_of(text))
        if len(words) <= _MOST_WORDS_OF_A_TIE:
            variants = {hash(words[:at] + words[at + 1 :]) for at in range(len(words) + 1)}
            owners += [number] * len(variants)
            shortened += variants
    is_shared = pd.Series(shortened, dtype=np.int64).duplicated(keep=False).to_numpy()
    return np.isin(np.arange(len(texts)), np.array(owners, int)[is_shared])


def _log_chances(documents: Documents) -> np.ndarray:
    """Return each document's log probability, were its words or values drawn independently."""
    n_rows = documents.shape[0]
    if is_sparse(documents):
        cells = documents.tocoo()
        alike = pd.Series(cells.data).groupby([cells.col, cells.data]).transform("size")
        return np.bincount(cells.row, np.log(alike / n_rows), n_rows)
    if is_mixed(documents):
        return np.sum([_log_chances(documents[name]) for name in documents.dtype.names or ()], 0)
    if documents.ndim > 1:
        log_chances = np.zeros(n_rows)
        for column in flattened(documents).T:
            codes = pd.factorize(column, use_na_sentinel=False)[0]
            log_chances += np.log(np.bincount(codes)[codes] / n_rows)
        return log_chances
    if are_image_files(documents):
        return np.full(n_rows, -np.inf)
    texts = [words_of(text) for text in documents]
    counts = Counter(word for words in texts for word in words)
    total = counts.total()
    log_chance = {word: np.log(count / total) for word, count in counts.items()}
    return np.array([sum(log_chance[word] for word in words) for words in texts], float)


def _identities(documents: Documents) -> np.ndarray:
    """Number the documents from 0, so that equal ones share a number."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in _keys(documents)])


def _keys(documents: Documents) -> Iterable[Hashable]:
    if is_sparse(documents):
        rows = documents.sorted_indices()
        indices = np.split(rows.indices, rows.indptr[1:-1])
        values = np.split(rows.data, rows.indptr[1:-1])
        return zip(map(_digest, indices), map(_digest, values), strict=True)
    if is_mixed(documents):
        return zip(*(_keys(documents[field]) for field in documents.dtype.names or ()), strict=True)
    if documents.dtype != object:
        return (_digest(row + 0.0) for row in documents)  # adding zero turns -0.0 into 0.0
    if documents.ndim > 1:
        return map(tuple, documents)
    if are_image_files(documents):
        return (hashlib.sha256(content_of(file)).digest() for file in documents)
    return map(_text_key, documents)


def _digest(values: np.ndarray) -> bytes:
    return hashlib.sha256(values.tobytes()).digest()


def _text_key(text: str) -> bytes:
    folded = unicodedata.normalize("NFKC", text).casefold()
    bare = _LINKS_AND_MENTIONS.sub("", folded).encode("utf-8", "surrogatepass")
    letters = bare.translate(None, _SPACING_AND_PUNCTUATION)
    return hashlib.sha256(letters or folded.encode("utf-8", "surrogatepass")).digest()
