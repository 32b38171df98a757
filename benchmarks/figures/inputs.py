"""Class names, unfamiliar rows, other languages, several labels a row, and images."""

import pandas as pd

from benchmarks.figures.common import measured, published, table
from qbench.reporting.table import figure


def class_names() -> str:
    lines = [
        [
            *(r.data, f"{r.accuracy:.0%}", *map("{:.3f}".format, (r.guess, r.mae, r.afresh))),
            *(f"{r.coverage:.1%}", f"{r.width:.3f}", f"{r.width_alone:.3f}"),
        ]
        for r in measured("class_names")[0].itertuples()
    ]
    header = ["data", "accuracy", "equal shares' MAE", "MAE", "MAE, fitted on the sample"]
    return table([*header, "coverage", "width", "width from labels alone"], lines)


def hidden_classes() -> str:
    rows = measured("unfamiliar")[0]

    def line(name: str, hidden: str, own: pd.DataFrame) -> list[str]:
        flagged = own["flagged"].sum()
        estimated = (own["estimated"] * own["flagged"]).sum() / flagged if flagged else None
        found = "" if estimated is None else f"{estimated:.0%}"
        shares = own[["share", "flagged", "coverage"]].mean().map("{:.0%}".format)
        return [name, hidden, shares["share"], shares["flagged"], found, shares["coverage"]]

    lines = []
    for name, own in rows.groupby("data", sort=False):
        without, having = own.query("share == 0"), own.query("share > 0")
        lines.append(line(str(name), "none", without.query("hidden == ''")))
        lines.append(line(str(name), "each in turn", without.query("hidden != ''")))
        lines.append(line(str(name), "each in turn", having))
        lines += [line("", str(hidden), one) for hidden, one in having.groupby("hidden")]
    header = ["data", "hidden class", "its share", "groups flagged", "estimated share"]
    return table([*header, "coverage"], lines)


def unfamiliar_real_groups() -> str:
    rows = measured("unfamiliar_real")[0].set_index("data")
    rows.loc["all"] = rows.sum()
    lines = [
        [name, str(groups), str(flagged), f"{flagged / groups:.0%}"]
        for name, groups, flagged in rows.itertuples()
    ]
    return table(["data", "test groups", "flagged", "share"], lines)


def languages() -> str:
    cells, lines = published("inputs").cells.query("train_request == '300'"), []
    forms = cells["method"].mask(cells["changed"].str.contains("pretrained"), "tfidf")
    for name, errors in (
        cells.groupby(["dataset", forms])["mae"].agg(["mean", "std"]).groupby("dataset")
    ):
        errors = errors.loc[name]
        shown = [figure(*errors.loc[form], digits=3) for form in ("prior", "tfidf", "auto")]
        lines.append([name, *shown, f"{errors['mean']['auto'] / errors['mean']['tfidf']:.2f}"])
    return table(["MAE", "prior", "auto on TF-IDF alone", "auto", "ratio"], lines)


def labels_and_images() -> str:
    cells = published("inputs").cells.query("train_request == ''")
    sets = cells.groupby([cells["dataset"].str.partition(": ")[0], "method"])
    errors = sets["mae"].mean().unstack().rename(columns={"pcc-stack": "pcc"})
    shown: pd.DataFrame = errors[["prior", "pcc", "auto"]].map("{:.3f}".format)
    shown["auto over prior"] = (errors["auto"] / errors["prior"]).map("{:.2f}".format)
    return table(["MAE", *shown], shown.itertuples())


def texts_cost() -> str:
    rows, where = measured("texts_cost")
    r = rows.iloc[0]
    return (
        f"On {r['texts']:.0f} tweets, all-MiniLM-L6-v2 takes {r['flax'] / r['onnx']:.2f} times "
        f"as long in Flax as in ONNX Runtime, and their embeddings differ by at most "
        f"{r['largest_difference']:.0e}. {where}\n"
    )


def images_cost() -> str:
    rows, where = measured("images_cost")
    images, seconds, peak = rows.iloc[0][["images", "seconds", "peak_gb"]]
    return f"{images:,.0f} images take {seconds / 60:.1f} minutes and {peak:.2f} GB. {where}\n"


TABLES = [
    class_names,
    hidden_classes,
    unfamiliar_real_groups,
    languages,
    labels_and_images,
    texts_cost,
    images_cost,
]
