"""Each group's share of each of several labels, from the labels' own two-class estimates."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from qbench.estimation.estimates import Estimates
from qbench.estimation.several_labels import APART, SeveralLabels, naming_labels


class LabelEstimates(Estimates):
    fitted: SeveralLabels

    @cached_property
    def _by_label(self) -> list[Estimates]:
        encoded, found = self.encoded, []
        parts = zip(*map(self.fitted.apart, (encoded.rows, encoded.binned)), strict=True)
        for bit, ((fitted, rows), (_, binned)) in enumerate(parts):
            checked = self.checked and self.checked._replace(labels=self.checked.labels >> bit & 1)
            seen, asked = replace(encoded, rows=rows, binned=binned), (self.level, checked)
            fitted = replace(fitted, columns=self.fitted.columns, lacking=self.fitted.lacking)
            found.append(Estimates(fitted, seen, *asked, self.separate, {}, self.with_intervals))
        return found

    @property
    def is_pooled(self) -> bool:
        return self._by_label[0].is_pooled

    @cached_property
    def shares(self) -> np.ndarray:
        return np.stack([each.shares[..., 1] for each in self._by_label], axis=-1)

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.stack([each.bounds[..., 1] for each in self._by_label], axis=-1)

    @cached_property
    def margins(self) -> np.ndarray:
        drawn = [each.margins[..., 1] for each in self._by_label]
        return np.stack([each[: min(map(len, drawn))] for each in drawn], axis=-1)

    def table(self) -> pd.DataFrame:
        tables = []
        with naming_labels(self.fitted.classes) as speaking_of:
            for name, each in zip(self.fitted.classes, self._by_label, strict=True):
                with speaking_of(name):
                    tables.append(each.table()[1::2])
        return pd.concat(tables).sort_index(kind="stable", ignore_index=True)

    def caveats(self) -> list[str]:
        """Those of every label; the table has each one's drift."""
        first, *others = (each.caveats() for each in self._by_label)
        return [APART, *(said for said in first if all(said in other for other in others))]
