"""The sets real/NAME, from made-up files in each source's layout."""

import gzip
import hashlib
import io
import json
import zipfile
from dataclasses import replace

import pandas as pd
import pytest

from qbench import InputError
from qbench.data import real
from qbench.data.catalogue import DATASETS, Draw
from qbench.data.loading import expanded
from tests import internals
from tests.data.test_downloads import server  # noqa: F401


def csv(header, *rows):
    """Each row is repeated to fill a group, with {} as its number."""
    lines = [row.format(number) for row in rows for number in range(60)]
    return "\n".join([header, *lines]).strip().encode()


def table(header, *rows):
    return pd.read_csv(io.BytesIO(csv(header, *rows)))


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, body in files.items():
            archive.writestr(name, body)
    return content.getvalue()


def sheet(*rows):
    table("index,sentence,year,label", *rows).to_excel(content := io.BytesIO(), index=False)
    return content.getvalue()


def film(name):
    reviews = [
        {"review": "a &amp;  b", "rating": rating, "review_id": f"{name} {i}", "movie_id": name}
        for i, rating in enumerate(["4", "5", "8", "9"] * 30)
    ]
    return json.dumps(reviews * 2)


def in_groups(groups, *rows):
    return [row.replace("GROUP", str(group)) for group in groups for row in rows]


FILES = {
    "nsmc-films": lambda: [zipped({"raw/": "", "raw/1.json": film("1"), "raw/2.json": film("2")})],
    "hatebr-posts": lambda: [
        csv(
            "comentario,label_final,links_post",
            *in_groups("zy", "oi @a.b_c,0,GROUP", "a@b,1,GROUP"),
        )
    ],
    "nyt-halfyears": lambda: [
        gzip.compress(
            csv(
                "Date;Title;Topic.Code",
                *in_groups(["1-Jul", "30-Jun"], "GROUP-96;a;3", "GROUP-96;b;27"),
            )
        )
    ],
    "fomc-years": lambda: [
        sheet(*in_groups([2001, 1999], "{},Fedâ€™s,GROUP,0", "0,up {},GROUP,1")),
        sheet("1,up {},1999,1"),
    ],
    "mrda-speakers": lambda: [
        csv("", "me1|is 3.5 so-so?|Q|qy|qy"),
        csv("", *in_groups(["me1", "fe2"], "GROUP|i wa- ==|D|%|%", "GROUP|.|S|s|s")),
        csv("", "fe2|is 3.5 so-so?|Q|qy|qy"),
    ],
    "flights-days": lambda: [
        zipped(
            {
                "flights.csv": csv(
                    "year,month,day,arr_delay,carrier,origin,dest,distance,sched_dep_time,"
                    "sched_arr_time,time_hour",
                    *in_groups(
                        [10, 9],
                        *(
                            f"2013,1,GROUP,{late},UA,EWR,IAH,{{}},5,8,T{hour}"
                            for late, hour in [(15, 0), (16, 0), ("NA", 0), (99, "x")]
                        ),
                    ),
                )
            }
        ),
        csv(
            "origin,year,month,day,temp,dewp,humid,wind_dir,wind_speed,wind_gust,precip,pressure,"
            "visib,time_hour",
            "EWR,2013,1,1,39,26,59,270,10.357,NA,0,1012,10,T{}",
        ),
    ],
    "forested-counties": lambda: [
        csv(
            "forested,year,elevation,lon,lat,county",
            *in_groups("AB", '"Yes",2005,{},1,2,"GROUP"', '"No",2005,{},1,2,"GROUP"'),
        )
    ],
    "cces-states": lambda: [
        table(
            "uid,state,votetrump,age,racerare,lrelig",
            *in_groups("AB", *(f"{{0}},GROUP,{vote},{{0}},1,2" for vote in (0, 1, ""))),
        ).to_parquet()
    ],
    "chem97-schools": lambda: [
        csv(
            "school,score,gender,age,gcsescore,gcsecnt",
            *in_groups([7, 12], "GROUP,10,F,{},6.5,0", "GROUP,0,M,{},5.5,0"),
        )
    ],
    "beijing-months": lambda: [
        csv(
            "No,year,month,day,hour,pm2.5,DEWP,cbwd",
            *in_groups([10, 9], *(f"1,2010,GROUP,1,0,{pm},{{}},NW" for pm in (35, 36, "NA"))),
        )
    ],
}


@pytest.fixture
def published(server, tmp_path, monkeypatch):  # noqa: F811
    """Serves a set's files, or saves them where they cannot be downloaded."""
    monkeypatch.setenv("QBENCH_DATA", str(tmp_path))

    def publish(name):
        entry = internals.catalogue_entry(f"real/{name}")
        sources = []
        for source, body in zip(entry.sources, FILES[name](), strict=True):
            server.pages[f"/{source.path}"] = body
            url, checksum = f"{server.url}/{source.path}", hashlib.sha256(body).hexdigest()
            sources.append(replace(source, url=url, checksum=checksum))
            if source.recipe:
                with pytest.raises(InputError, match=f"(?s)needs a local copy.*as {source.path}"):
                    internals.dataset(f"real/{name}")
                (tmp_path / source.path).parent.mkdir(parents=True)
                (tmp_path / source.path).write_bytes(body)
        return internals.change_catalogue_entry(monkeypatch, f"real/{name}", sources=sources)

    return publish


@pytest.mark.parametrize(
    ("name", "groups", "size", "content"),
    [
        ("nsmc-films", "film-2 film-1", 60, {"negative": "a & b", "positive": "a & b"}),
        ("hatebr-posts", "post-02 post-01", 120, {"not offensive": "oi @user", "offensive": "a@b"}),
        ("nyt-halfyears", "1996-01 1996-07", 120, {"Health": "a", "Other": "b"}),
        ("fomc-years", "1999 2001", 61, {"dovish": "Fed’s", "hawkish": "up 0"}),
        ("mrda-speakers", "me1 fe2", 120, {"disruption": "i wa ==", "question": "is 3.5 so-so"}),
    ],
)
def test_texts(published, name, groups, size, content):
    published(name)
    train, test = (dataset := internals.dataset(f"real/{name}")).train, dataset.test
    assert [*set(train.groups), *set(test.groups)] == groups.split() and len(train.labels) == size
    firsts = {c: min(train.documents[train.labels == i]) for i, c in enumerate(dataset.classes)}
    assert firsts == content and dataset.note.startswith("stand-in")


@pytest.mark.filterwarnings("ignore:No training row has", "ignore:Column .* alone")
@pytest.mark.parametrize(
    ("name", "groups", "classes", "features"),
    [
        ("flights-days", "2013-01-09 2013-01-10", ("delayed", "on time"), 15),
        ("forested-counties", "B A", ("forested", "not forested"), 1),
        ("cces-states", "B A", ("other", "Trump"), 2),
        ("chem97-schools", "school-0012 school-0007", ("F", "A"), 3),
        ("beijing-months", "2010-09 2010-10", ("excellent", "good"), 3),
    ],
)
def test_tables_and_their_local_copies(published, tmp_path, name, groups, classes, features):
    entry = published(name)
    train, test = (dataset := internals.dataset(f"real/{name}")).train, dataset.test
    assert [*set(train.groups), *set(test.groups)] == groups.split()
    assert dataset.classes == classes and sorted(train.labels) == [0] * 60 + [1] * 60
    assert dataset.ordered == (name in ("chem97-schools", "beijing-months"))
    (tmp_path / "real" / name).mkdir(parents=True, exist_ok=True)
    for split, rows in zip(("test", "train"), real.prepared_halves(entry, entry.draw), strict=True):
        assert rows.shape[1] == features + 2
        rows.to_parquet(tmp_path / f"real/{name}/{split}.parquet", index=False)
    assert set(internals.dataset(f"real/{name}").train.groups) == set(test.groups)


def test_a_damaged_archive_is_a_clear_error(published, tmp_path):
    (tmp_path / published("nsmc-films").sources[0].path).write_text("cut short")
    with pytest.raises(InputError, match=r"Cannot read .*raw\.zip"):
        internals.dataset("real/nsmc-films")


def test_the_draw_keeps_its_limits_and_is_blind_to_labels():
    rows = pd.DataFrame({"group": [*"a" * 2, *"b" * 3, *"cde" * 9], "label": "x", "row": range(32)})
    assert set(real.drawn(rows, Draw(fewest_rows=3))["group"]) == set("bcde")
    kept = real.drawn(rows, draw := Draw(fewest_rows=4, most_rows=5, most_groups=2))
    assert kept["group"].value_counts().tolist() == [5, 5]
    assert real.drawn(rows.assign(label=rows["row"] % 2), draw)["row"].equals(kept["row"])


def test_patterns_and_aliases():
    assert len(set(expanded("real/*"))) == 13 and set(expanded("real/*")) <= set(DATASETS)
    assert expanded("Real/semeval*") == ["semeval2016-d", "semeval2016-e"]
    assert expanded("real/airline-tweets") == ["airline-tweets"]
    assert expanded("real/other") == ["real/other"] and expanded("*") == ["*"]


def test_the_blind_sets_are_a_fixed_list_outside_the_real_suite():
    names = "bank-months phmrc-sites electricity-weeks weather-seasons stance-topics"
    assert expanded("blind/*") == [f"blind/{name}" for name in names.split()]
    assert not set(expanded("blind/*")) & set(expanded("real/*"))


@pytest.mark.filterwarnings("ignore:No training row has", "ignore:Column .* alone")
def test_the_blind_sets_from_their_files(tmp_path, monkeypatch):
    monkeypatch.setenv("QBENCH_DATA", str(tmp_path))
    days = pd.DataFrame({"reading": [i * 37 % 101 / 7 for i in range(672)], "class": [0, 1] * 336})
    bodies = {"elec.csv": days.to_csv(index=False)}
    bodies["weather.csv"] = days[:182].rename(columns={"class": "target"}).to_csv(index=False)
    for name in expanded("blind/*"):
        for source in DATASETS[name].sources:
            path = tmp_path / source.path
            path.parent.mkdir(parents=True, exist_ok=True)
            tweets = "".join(f"{source.path} {'no' if i % 2 else 'ok'} {i}\n" for i in range(20))
            path.write_text(bodies.get(path.name, tweets if "text" in path.name else "2\n1\n" * 10))
    for name, groups, size in [
        ("electricity-weeks", ["week-001", "week-002"], 150),
        ("weather-seasons", ["season-001", "season-002"], 91),
    ]:
        found = internals.dataset(f"blind/{name}")
        assert [*set(found.train.groups), *set(found.test.groups)] == groups
        assert len(found.train.labels) == size
    stances = internals.dataset("blind/stance-topics")
    assert (len(set(stances.train.groups)), len(set(stances.test.groups))) == (2, 3)
    for text, label in zip(stances.test.documents, stances.test.labels, strict=True):
        assert stances.classes[label] == ("against" if " no " in text else "favor")

    with pytest.raises(InputError, match="phmrc-adult is not downloaded"):
        internals.dataset("blind/phmrc-sites")
    (tmp_path / "bank-marketing").mkdir()
    calls = table(
        "group,label,age", *in_groups(["2009", "2008"], "GROUP,no,{}.5", "GROUP,yes,{}.5")
    )
    telling = dict.fromkeys(DATASETS["blind/bank-months"].dropped, calls.index)
    calls.assign(**telling).to_parquet(tmp_path / "bank-marketing/data.parquet")
    months = internals.dataset("blind/bank-months")
    assert set(months.train.groups) == {"2008"} and months.train.documents.shape == (120, 1)
