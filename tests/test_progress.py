import numpy as np

import qbench
from qbench.base import console
from qbench.base.notices import overhearing
from tests import toy


def test_a_log_gets_an_occasional_line_with_the_time_left(monkeypatch):
    monkeypatch.setattr(console, "monotonic", iter([0, 10, 60, 70, 600]).__next__)
    with overhearing() as heard, console.counting("Embedding texts", 5000) as advance:
        for count in (100, 400, 100, 4400):
            advance(count)
    assert heard == [("note", "Embedding texts: 500 of 5,000, about 9 min left.")]


def test_a_network_reports_its_progress_over_many_rows(monkeypatch):
    numbers, labels = toy.numbers([40, 40])
    model = qbench.quantifier("pcc", encoder="mlp", epochs=1).fit(numbers, labels)
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_LINES", -1)
    with overhearing() as heard:
        model.predict(np.tile(numbers, (125, 1)))
    assert any(message.startswith("Encoding rows: 8,192 of 10,000") for _, message in heard)
