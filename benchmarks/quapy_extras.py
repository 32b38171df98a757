"""RLLS, KDEy-HD and QuaNet beside QuaPy's: python -m benchmarks.quapy_extras

QuaPy needs cvxpy and torch for these, and qbench's tests install neither. So this also keeps some
of its answers for them, in tests/reference/quapy.json.
"""

import json
from tempfile import TemporaryDirectory

import numpy as np
import quapy
import torch
from quapy.method import aggregative
from quapy.method._quanet import QuaNetModule, QuaNetTrainer

import qbench
from benchmarks.measuring import RESULTS, record
from benchmarks.quapy_peer import Given
from qbench import metrics
from qbench.data.loading import load_dataset
from qbench.sampling.samples import Samples, shifted_samples
from tests.methods import test_quapy_extras as cases

DATASETS, SAMPLES, SIZE = ("uci/spambase", "uci/academic-success"), 50, 100
STEPS, EPOCHS = 250, 8  # 4,000 training samples on either side


class WithFeatures(Given):
    """Its input is its posteriors, and then features."""

    def predict_proba(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, : len(self.classes_)]

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.predict_proba(rows).argmax(axis=1)

    def transform(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, len(self.classes_) :]


def on_posteriors(kind: type, held: tuple[np.ndarray, np.ndarray], **settings: object) -> object:
    return kind(Given().fit(*held), fit_classifier=False, val_split=held, **settings).fit(*held)


def quanet_forward() -> list[float]:
    """QuaPy's network, with the weights of ours. Its rows have their features first."""
    weights, statistics, rows = cases.quanet_case()
    module, state = QuaNetModule(3, 2, 10, ff_layers=[8, 4]).eval(), {}
    for suffix, matrix in zip(("", "_reverse"), weights["lstm"], strict=True):
        parts = np.roll(matrix[:5], -2, axis=0).T, matrix[5:-1].T, matrix[-1], 0 * matrix[-1]
        names = (f"lstm.{n}_l0{suffix}" for n in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"))
        state |= dict(zip(names, parts, strict=True))
    for number, name in enumerate(("ff_layers.0", "ff_layers.1", "output")):
        matrix = weights[f"dense{number}"]
        state |= {f"{name}.weight": matrix[:-1].T, f"{name}.bias": matrix[-1]}
    module.load_state_dict({name: torch.tensor(values) for name, values in state.items()})
    return module(rows[:, 2:], rows[:, :2], statistics)[0].tolist()


def reference() -> dict[str, object]:
    def estimates(fitted: object) -> list[list[float]]:
        return [fitted.predict(sample).round(6).tolist() for sample in cases.SAMPLES]

    rlls = {
        a: estimates(on_posteriors(aggregative.RLLS, cases.HELD, alpha=a)) for a in cases.ALPHAS
    }
    hellinger = on_posteriors(
        aggregative.KDEyHD, cases.HELD, random_state=0, montecarlo_trials=30_000
    )
    return {"rlls": rlls, "kdey-hd": estimates(hellinger), "quanet": quanet_forward()}


def errors_on(name: str) -> list[dict[str, object]]:
    """Both sides get the posteriors and features of qbench's logistic regression."""
    data, sizes = load_dataset(name), {"quanet_steps": STEPS, "quanet_sample_size": SIZE}
    model = qbench.quantifier("quanet", "linear", **sizes).fit(*data.train[:2])._fitted.model
    classes, held = len(data.classes), model.validation
    pool = model.encode(data.test.documents)
    drawn, true = shifted_samples(
        data.test.labels, classes, SAMPLES, SIZE, np.random.default_rng(0)
    )
    plain, posteriors = (held.rows.astype(float), held.labels), pool.posteriors[drawn]
    found = {}
    for method, kind, settings in [
        ("rlls", aggregative.RLLS, {}),
        ("kdey-hd", aggregative.KDEyHD, {"random_state": 0}),
    ]:
        theirs = map(on_posteriors(kind, plain, **settings).predict, posteriors.astype(float))
        found[method] = qbench.from_posteriors(method, *plain).predict(posteriors), list(theirs)
    with TemporaryDirectory() as folder, quapy.util.temp_seed(0):
        torch.manual_seed(0)
        classifier = WithFeatures().fit(held.encoded.side_by_side(), held.labels)
        trainer = QuaNetTrainer(
            classifier, False, SIZE, EPOCHS + 1, checkpointdir=folder, device="cpu"
        )
        theirs = list(
            map(
                trainer.fit(held.encoded.side_by_side(), held.labels).predict,
                pool.side_by_side()[drawn],
            )
        )
    found["quanet"] = model.aggregate(pool, Samples.of(drawn)), theirs
    return [
        {
            **{"dataset": name, "method": method, "apart": metrics.mae(ours, theirs).mean()},
            **{"qbench": metrics.mae(true, ours).mean(), "quapy": metrics.mae(true, theirs).mean()},
        }
        for method, (ours, theirs) in found.items()
    ]


if __name__ == "__main__":
    torch.set_num_threads(1)
    (RESULTS.parent / "tests/reference/quapy.json").write_text(json.dumps(reference()) + "\n")
    record("quapy_extras", [row for name in DATASETS for row in errors_on(name)], "quapy", "torch")
