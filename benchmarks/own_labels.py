"""`qbench.estimate` beside ppi_py and glide-py: python -m benchmarks.own_labels [PART ...]

The parts are `sites`, `arms` and `uneven`. Every tool gets the same 150 labels, and `estimate` has
its default settings. It needs `glide-py`.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from glide.estimators import PPIMeanEstimator
from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

import qbench
from benchmarks.measuring import record
from qbench.base.notices import InputError, muted
from qbench.data.downloads import local_copy
from qbench.sampling.samples import generator

LABELS = 150
DRAWS = {"sites": 150, "arms": 240, "uneven": 50}
ARM_ROWS = 2000
# Each arm's rate of bad rows, and the judge's true and false positive rates there. The judge calls
# 22% of both arms bad.
ARM_A = (0.30, 0.70, 0.015)
ARM_B = (0.15, 0.95, 0.09)

Answer = tuple[float, float, float]  # an estimate and its bounds


def ppi_py(is_member: np.ndarray, proxy: np.ndarray, is_labelled: np.ndarray) -> Answer:
    given = is_member[is_labelled], proxy[is_labelled], proxy[~is_labelled]
    if np.ptp(proxy) == 0:  # its λ would be 0 / 0
        return given[0].mean(), *np.ravel(ppi_mean_ci(*given, alpha=0.05, lam=0))
    return ppi_mean_pointestimate(*given).item(), *np.ravel(ppi_mean_ci(*given, alpha=0.05))


def glide_py(is_member: np.ndarray, proxy: np.ndarray, is_labelled: np.ndarray) -> Answer:
    if np.ptp(is_member[is_labelled]) == 0 or np.ptp(proxy) == 0:  # which it refuses
        return ppi_py(is_member, np.zeros_like(proxy), is_labelled)
    found = PPIMeanEstimator().estimate(np.where(is_labelled, is_member, np.nan), proxy)
    return found.mean, found.confidence_interval.lower_bound, found.confidence_interval.upper_bound


PEERS = {"ppi_py": ppi_py, "glide-py": glide_py}


def scored(answer: Answer, true: float, least: float = 0.0) -> dict[str, float]:
    estimate, lower, upper = np.clip(answer, least, 1)
    is_covered = lower - 1e-9 <= true <= upper + 1e-9
    return {"mae": abs(estimate - true), "width": upper - lower, "coverage": float(is_covered)}


def marked(rows: np.ndarray, n_rows: int) -> np.ndarray:
    return np.bincount(rows, minlength=n_rows) > 0


def estimate(table: pd.DataFrame, is_labelled: np.ndarray, **keywords: object) -> pd.DataFrame:
    with muted():
        return qbench.estimate(table.assign(label=table["label"].where(is_labelled)), **keywords)


def cross_fitted(answers: np.ndarray, is_member: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return P(class | answer) for every row, out of fold where it has a label."""

    def rates(known: np.ndarray) -> np.ndarray:
        hits = np.bincount(answers[known], is_member[known], answers.max() + 1)
        counts = np.bincount(answers[known], minlength=answers.max() + 1)
        return (hits + is_member[rows].mean()) / (counts + 1)

    proxy = rates(rows)[answers]
    for held in np.array_split(rows, 5):
        proxy[held] = rates(np.setdiff1d(rows, held))[answers[held]]
    return proxy


def phmrc() -> pd.DataFrame:
    table = pd.read_parquet(local_copy("scores/phmrc-predictions.parquet"))
    return table.rename(columns={"group": "site"})[["site", "gpt4", "label"]]


def sites() -> Iterator[dict]:
    """Five causes of death at six sites."""
    table = phmrc()
    true = pd.crosstab(table["site"], table["label"], normalize="index")
    answers = pd.factorize(table["gpt4"])[0]
    at_site = {site: (table["site"] == site).to_numpy() for site in true.index}
    for draw in range(DRAWS["sites"]):
        rows = generator(draw, "own labels by site").choice(len(table), LABELS, replace=False)
        is_labelled = marked(rows, len(table))
        found = estimate(table, is_labelled, prediction_column="gpt4", by="site")
        answered = found.set_index(["group", "class"])[["prevalence", "lower", "upper"]]
        for cell, share in true.stack().items():
            # A class that no label shows is not in the table, which counts as a share of 0.
            answer = tuple(answered.loc[cell]) if cell in answered.index else (0, 0, 0)
            yield {"tool": "qbench estimate", "draw": draw, **scored(answer, share)}
        for cause in true:
            is_member = (table["label"] == cause).to_numpy(float)
            proxies = {
                "answers": (table["gpt4"] == cause).to_numpy(float),
                "cross-fitted": cross_fitted(answers, is_member, rows),
            }
            for site, at in at_site.items():
                for name, peer in PEERS.items():
                    for kind, proxy in proxies.items():
                        answer = (proxy[at].mean(), 0.0, 1.0)
                        if is_labelled[at].sum() > 1:
                            answer = peer(is_member[at], proxy[at], is_labelled[at])
                        share = true.loc[site, cause]
                        yield {"tool": f"{name}, {kind}", "draw": draw, **scored(answer, share)}


def trial(arms: list[tuple[float, float, float]], rng: np.random.Generator) -> pd.DataFrame:
    rate, hit_rate, false_alarm_rate = np.repeat(arms, 2 * ARM_ROWS // len(arms), axis=0).T
    is_bad = rng.random(len(rate)) < rate
    says_bad = rng.random(len(rate)) < np.where(is_bad, hit_rate, false_alarm_rate)
    return pd.DataFrame(
        {
            "arm": np.repeat(list("ABCDE"[: len(arms)]), len(rate) // len(arms)),
            "llm": np.where(says_bad, "bad", "ok"),
            "label": np.where(is_bad, "bad", "ok"),
        }
    )


def arms() -> Iterator[dict]:
    """Arm A's rate less the others'. From four arms on, `estimate` pools them."""
    true = ARM_A[0] - ARM_B[0]
    for count in (2, 4):
        for draw in range(DRAWS["arms"] * 2 // count):
            rng = generator(draw, "own labels by arm", count)
            table = trial([ARM_A] + [ARM_B] * (count - 1), rng)
            is_labelled = marked(rng.choice(len(table), LABELS, replace=False), len(table))
            with TemporaryDirectory() as folder:
                path = Path(folder, "changes.csv")
                estimate(table, is_labelled, prediction_column="llm", by="arm", changes=path)
                change = pd.read_csv(path).query("group == 'A' and `class` == 'bad'").iloc[0]
            answers = {"qbench estimate": tuple(change[["change", "lower", "upper"]])}
            is_bad, says_bad = ((table[name] == "bad").to_numpy(float) for name in ("label", "llm"))
            in_a = (table["arm"] == "A").to_numpy()
            for name, peer in PEERS.items():
                a, b = (peer(is_bad[at], says_bad[at], is_labelled[at]) for at in (in_a, ~in_a))
                half_width = np.hypot(a[2] - a[1], b[2] - b[1]) / 2
                answers[name] = (a[0] - b[0], a[0] - b[0] - half_width, a[0] - b[0] + half_width)
            for tool, answer in answers.items():
                figures = scored(answer, true, least=-1) | {"found": float(answer[1] > 0)}
                yield {"arms": count, "tool": tool, "draw": draw, **figures}


Design = Callable[[np.random.Generator], np.ndarray]


def in_proportion(chances: pd.Series) -> Design:
    shares = chances.to_numpy(float) / chances.sum()
    return lambda rng: rng.choice(len(shares), LABELS, replace=False, p=shares)


def quota(of: pd.Series) -> Design:
    return lambda rng: of.groupby(of).sample(LABELS // of.nunique(), random_state=rng).index


def uneven() -> Iterator[dict]:
    """One class's share of the whole table. ppi_py takes the labels for a random sample."""
    deaths = phmrc()
    is_chronic = deaths["label"] == "non-communicable"
    says_chronic = deaths["gpt4"] == "non-communicable"
    deaths = deaths.assign(label=np.where(is_chronic, "yes", "no"))
    images = pd.read_parquet(local_copy("scores/cifar10-posteriors.parquet"))
    score = images["p_3"].astype(float)
    cats = pd.DataFrame({"p_yes": score, "label": np.where(images["label"] == 3, "yes", "no")})
    on_deaths = deaths, says_chronic, {"prediction_column": "gpt4"}
    declared = deaths, says_chronic, {"prediction_column": "gpt4", "chosen_by": "gpt4"}
    on_cats = cats, score, {"score_columns": "p_yes"}
    in_mexico = deaths["site"] == "Mexico"
    designs = {
        "at random": (on_deaths, in_proportion(1 + 0 * in_mexico)),
        "one site 8 times as often": (on_deaths, in_proportion(1 + 7 * in_mexico)),
        "one site alone": (on_deaths, in_proportion(in_mexico)),
        "one answer 4 times as often": (on_deaths, in_proportion(1 + 3 * says_chronic)),
        "the same, with --chosen-by": (declared, in_proportion(1 + 3 * says_chronic)),
        "one answer alone": (on_deaths, in_proportion(says_chronic)),
        "one class 4 times as often": (on_deaths, in_proportion(1 + 3 * is_chronic)),
        "one class twice as often": (on_deaths, in_proportion(1 + is_chronic)),
        "doubtful scores more often": (on_cats, in_proportion(0.02 + score * (1 - score))),
        "75 cats and 75 others": (on_cats, quota(cats["label"])),
        "cats 4 times as often": (on_cats, in_proportion(1 + 3 * (cats["label"] == "yes"))),
    }
    for design, ((table, proxy, keywords), choose) in designs.items():
        is_member = (table["label"] == "yes").to_numpy(float)
        for draw in range(DRAWS["uneven"]):
            is_labelled = marked(choose(generator(draw, design)), len(table))
            try:
                found = estimate(table, is_labelled, **keywords)
            except InputError:
                yield {"design": design, "draw": draw, "refused": 1.0}
                continue
            answer = found.set_index("class").loc["yes", ["prevalence", "lower", "upper"]]
            theirs = ppi_py(is_member, proxy.to_numpy(float), is_labelled)
            yield {
                "design": design,
                "draw": draw,
                "refused": 0.0,
                "noticed": float("look like a random sample" not in found.attrs["notes"][0]),
                **scored(tuple(answer), is_member.mean()),
                "coverage_as_random": scored(theirs, is_member.mean())["coverage"],
            }


PARTS = {
    "sites": (sites, ["tool"]),
    "arms": (arms, ["arms", "tool"]),
    "uneven": (uneven, ["design"]),
}


def main(names: list[str]) -> None:
    for name in names or PARTS:
        part, keys = PARTS[name]
        by_draw = pd.DataFrame(part()).groupby([*keys, "draw"], sort=False).mean()
        by_key = by_draw.groupby(keys, sort=False)
        means = by_key.mean().join(by_key.sem().add_suffix("_se")).assign(draws=by_key.size())
        rows = means.round(6).reset_index().to_dict("records")
        record(f"own_labels_{name}", rows, "ppi-python", "glide-py")


if __name__ == "__main__":
    main(sys.argv[1:])
