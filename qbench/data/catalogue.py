"""The data sets known by name. Metadata only: `published.py` reads them."""

from dataclasses import dataclass
from posixpath import basename

from qbench.data.downloads import Source


@dataclass(frozen=True)
class Entry:
    summary: str
    kind: str
    reader: str = ""  # of its files: a function of `published`, or of `published_tables`
    sources: tuple[Source, ...] = ()
    rows: tuple[int, ...] = ()  # of the published training and test splits
    order: tuple[str, ...] = ()  # of its classes, if they have one


_GITHUB = "https://raw.githubusercontent.com"
_HUB = "https://huggingface.co/datasets/{}/resolve/{}/plain_text/{{}}-00000-of-00001.parquet"
_YELP = _HUB.format("fancyzhx/yelp_polarity", "bbf1c97a1f0cf005e5aded43839fd814654a1557")
_SEMEVAL = "cbaziotis/datastories-semeval2017-task4/faeee5fd1c2cf38e32179a4676dff53ae01adfa8"
_FEATURE_SELECTION = (
    f"{_GITHUB}/jundongl/scikit-feature/48cffad4e88ff4b9d2f1c7baffb314d1b3303792/skfeature/data"
)


def _files(folder: str, url: str, **checksums: str | None) -> tuple[Source, ...]:
    """One for each keyword, which takes the place of {} in the address."""
    urls = {url.format(part): checksum for part, checksum in checksums.items()}
    return tuple(Source(url, f"{folder}/{basename(url)}", urls[url]) for url in urls)


def _numbers(summary: str, file: str, sha256: str, url: str = "") -> Entry:
    source = Source(url or f"{_FEATURE_SELECTION}/{file}", f"llp/{file}", sha256)
    return Entry(summary, "numbers", sources=(source,))


DATASETS = {
    "agnews": Entry(
        "AG News titles, 4 topics",
        "text",
        "agnews",
        _files(
            "agnews",
            _GITHUB + "/mhjabreel/CharCnn_Keras/master/data/ag_news_csv/{}.csv",
            train="md5:b1a00f826fdfbd249f79597b59e1dc12",
            test="md5:d52ea96a97a2d943681189a97654912d",
        ),
        (120_000, 7_600),
    ),
    "imdb": Entry(
        "Film reviews, 2 sentiments",
        "text",
        "polarity",
        _files(
            "imdb",
            _HUB.format("stanfordnlp/imdb", "e6281661ce1c48d982bc483cf8a173c1bbeb5d31"),
            train="db47d16b5c297cc0dd625e519c81319c24c9149e70e8496de5475f6fa928342c",
            test="b52e26e2f872d282ffac460bf9770b25ac6f102cda0e6ca7158df98c94e8b3da",
        ),
        (25_000, 25_000),
    ),
    "yelp": Entry(
        "Yelp Polarity reviews, 2 sentiments",
        "text",
        "polarity",
        _files("yelp", _YELP, train=None, test=None),
        (560_000, 38_000),
    ),
    "20news": Entry("Usenet posts without headers, 20 groups", "text", rows=(11_314, 7_532)),
    "semeval2016-d": Entry(
        "Tweets in 100 + 100 topics, 2 sentiments",
        "text",
        "semeval",
        _files(
            "semeval2016",
            f"{_GITHUB}/{_SEMEVAL}/dataset/Subtask_BD/downloaded/twitter-2016{{}}-BD.tsv",
            train="4286d90fbcc6e4cf8efb94792f472a67be247e974a3c79ed85b840ccce4fed31",
            dev="f0db5205bf091a6aee956b6aee400c46f44873e006dc9d3c288892887fac7cb0",
            devtest="987b2ddbc7cf0b6d041902bcccba9ba2ba65abd133d253509488f84b2a73ce6e",
            test="b4ace78c1fd62cbcbccb0296fe4fbca3e74956b6398d8c83794ce540477a51b4",
        ),
        (7_088, 10_551),
    ),
    "semeval2016-e": Entry(
        "Tweets in 100 + 100 topics, 5 ordered sentiments",
        "text",
        "semeval",
        _files(
            "semeval2016",
            f"{_GITHUB}/{_SEMEVAL}/dataset/Subtask_CE/downloaded/twitter-2016{{}}-CE.tsv",
            train="64ceee30a7906a1a76bad12afc4946d6b06c0f8b325a47b7f3a49aa08e54cfad",
            dev="4526f6eacaf4c2f2fb3c0a4db8749abfa28867075cbe1c2e4bc175ad414de9ae",
            devtest="20670c6fb07a49a2e766cc0ec146f5312dee72422b0ead100f87f4fb442a4c5e",
            test="4bc16a90eddda891f52b4ff605bf802f54674a6fae4dae2e346b248b1a9a56fa",
        ),
        (10_000, 20_632),
        ("-2", "-1", "0", "1", "2"),
    ),
    "airline-tweets": Entry(
        "Tweets in 19 + 28 airline-days, 3 sentiments",
        "text",
        "airlines",
        _files(
            "airline-tweets",
            f"{_GITHUB}/ruchitgandhi/Twitter-Airline-Sentiment-Analysis/"
            "5df62f6635eb24008e26dc31a006fea6d89101ba/{}.csv",
            Tweets="ea94b23f41892b290dec3330bb8cf9cb6b8bc669eaae5f3a84c40f7b0de8f15e",
        ),
        (4_132, 10_351),
    ),
    "adult": Entry(
        "Census rows of numbers and categories, 2 incomes",
        "table",
        "adult",
        _files(
            "adult",
            _GITHUB + "/jbrownlee/Datasets/d20fcb6402ae34e653d4513b00f39257bb37ed7f/adult-{}.csv",
            train="5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d",
            test="72567b94f5c1a6f8501377dd80f93892c3848ff071cf91ba47e00b0785a28074",
        ),
        (32_561, 16_281),
    ),
    "bank-marketing": Entry(
        "Sales calls in 26 months, 2 outcomes",
        "table",
        "bank",
        _files(
            "bank-marketing",
            f"{_GITHUB}/jamjewel/Customer-Subscription/"
            "de9b5b6384b599c5b00de2116b08be2bc740188c/bank-{}.zip",
            additional="e689f38cc6bd689f64f031e7a1fbe0849aabb7ad57544fc75068e30129bbd514",
        ),
        (41_188,),
    ),
    "phmrc-adult": Entry(
        "Verbal autopsies at 6 sites, 34 causes; needs a local copy", "table", rows=(7_841,)
    ),
    "digits": Entry("8×8 handwritten digits, 10 classes; no download", "images"),
    "basehock": _numbers(
        "Word counts, baseball or hockey: 1,993 × 4,862",
        "BASEHOCK.mat",
        "e0452e0f3c0fefdc5cb6352165e4ba4a25c3a2a7b5a5b4d44e103742d6317aa0",
    ),
    "pcmac": _numbers(
        "Word counts, PC or Mac: 1,943 × 3,289",
        "PCMAC.mat",
        "9999dfccf97ab88f87127dd3457da436acb75cda9f0af4750e7cae5fe1a31b25",
    ),
    "arcene": _numbers(
        "Mass spectra, 2 classes: 200 × 10,000",
        "arcene.mat",
        "779d678207b9a8c0ba8f2f5ecdb2216d9f98bf475ab040e806797efd36331bc5",
    ),
    "prostate": _numbers(
        "Gene expression, 2 classes: 102 × 5,966",
        "Prostate-GE.mat",
        "050b598534dbc662f23e30f39b41354b61d02ab8567837bcf9b1091c1c636ab4",
    ),
    "leukemia": _numbers(
        "Gene expression, 2 classes: 72 × 7,070",
        "leukemia.mat",
        "eb92382fb77c968864cb0a92a2c77acde7f88ba7fe5fd5a64b98184e3a05269d",
    ),
    "colon": _numbers(
        "Gene expression, 2 classes: 62 × 2,000",
        "colon.mat",
        "ffcdeba03eb67cec403fa1dc9f827c22a6e2c57786bf3e01dfe1b4b3e25e0a2f",
    ),
    "heart": _numbers(
        "Heart disease, 2 classes: 270 × 13",
        "heart_scale",
        "5defa0a4c4c5bdaf3f55ae3828310252e8565c13ee37ce279e0b86d82e7f4ce9",
        f"{_GITHUB}/cjlin1/libsvm/6b907139084abf2da4d6d3cb10dc3b7eaffa2fbb/heart_scale",
    ),
    "dna": _numbers(
        "Splice junctions, 3 classes: 2,000 × 180",
        "dna.scale",
        "f74937ccb8908628058ae1819d4d46c960ce64383f622c994d4f2e6e21026494",
        f"{_GITHUB}/zpli0320/dataset/9d76c73bdf96dd61c1a47ebbcde19131fc1b574c/dna.scale",
    ),
    "vote": _numbers(
        "Congressional votes, 2 parties: 435 × 16",
        "vote.mat",
        "d7460aba09d59ddcbaf4176214bea22833428762c9ded03cd1f1376076fdc754",
        f"{_GITHUB}/liujiabin008/LLP_ELM/4d4eeb59284b8a08ba79eaf40d1d40f62045e32e/data/"
        "vote%28%23435%2316%29.mat",
    ),
}
