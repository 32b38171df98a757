"""A mixed table: python -m benchmarks.mixed_tables

It scores adult's numbers alone, and QuaPy on one-hot columns, as the `tables` suite does.
"""

import numpy as np

from benchmarks.measuring import record


def errors() -> list[dict]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    import qbench
    from benchmarks import quapy_peer
    from benchmarks.versus_quapy import cells, error
    from qbench.features.tables import TableVectors
    from qbench.sampling.samples import Samples

    (cell,) = cells(dataset="adult", protocol="upp")
    (documents, labels, _), test = cell.split.dataset.train, cell.split.dataset.test.documents
    model = qbench.quantifier().fit(documents["numbers"], labels)._fitted.model
    encoded = model.encode(test["numbers"])
    pool = np.arange(len(encoded.posteriors))

    def estimate(rows: np.ndarray) -> np.ndarray:
        return model.aggregate(encoded, Samples.of(rows))[0]

    rows = [{"method": "auto on the numbers alone", "mae": error(cell, estimate, pool)}]
    one_hot, classifier = TableVectors.fit(documents), LogisticRegression(max_iter=1000)
    vectors = one_hot.transform(documents).astype(float)
    held = cross_val_predict(classifier, vectors, labels, method="predict_proba")
    pool = classifier.fit(vectors, labels).predict_proba(one_hot.transform(test)).astype(float)
    held, pool = (own.clip(1e-9, 1 - 1e-9) for own in (held, pool))  # its BCTS fails on a 0
    for name in quapy_peer.METHODS:
        theirs = quapy_peer.aggregator(name, held, labels, remember=True)
        rows.append({"method": f"QuaPy's {name}", "mae": error(cell, theirs, pool)})
    return rows


if __name__ == "__main__":
    record("mixed_errors", errors(), "quapy")
