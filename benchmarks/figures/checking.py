"""The tables of docs/checking.md."""

from benchmarks.figures.common import measured, table


def audits() -> str:
    lines = [
        [
            *(r.data, r.labels, f"{r.coverage:.1%}", f"{r.width:.3f}", f"{r.width_alone:.3f}"),
            f"{r.labels_alone - r.labels:.0f}",
        ]
        for r in measured("audits")[0].itertuples()
    ]
    header = ["data", "labels a group", "coverage", "width", "width from labels alone"]
    return table([*header, "labels saved"], lines)


def uneven_audits() -> str:
    lines = [
        [r.data, r.design, f"{r.coverage:.1%}", f"{r.width:.3f}"]
        for r in measured("uneven_audits")[0].itertuples()
    ]
    return table(["data", "design", "coverage", "width"], lines)


def changes() -> str:
    lines = [
        [r.data, r.gap, f"{r.pairs:,}", f"{r.changes:.1%}", f"{r.no_overlap:.1%}"]
        for r in measured("changes")[0].itertuples()
    ]
    return table(
        ["data", "true difference", "pairs", "--changes reports it", "intervals do not overlap"],
        lines,
    )


TABLES = [audits, uneven_audits, changes]
