"""`qbench.sweep`"""

from pathlib import Path
from typing import Any

import pandas as pd

from qbench.api.arguments import File, Names, names_in
from qbench.api.grid import CellsFailed, carry_out
from qbench.base.disk import save
from qbench.base.notices import note, warn
from qbench.experiment.spec import Spec
from qbench.experiment.sweeps import SWEEPS, sweep_specs, without_lstm
from qbench.reporting.curves import curves_along
from qbench.reporting.results import Results
from qbench.store.files import DEFAULT_RESULTS, as_results


def sweep(
    name: str, *, values: Names = None, out: File | None = DEFAULT_RESULTS, **flags: Any
) -> pd.DataFrame:
    """Run a benchmark at several values of one size, or of label noise.

    Args:
        name: `tuplet-size`, `train-size`, `sample-size`, `bag-size` or `label-noise`.
        values: the sizes to try, in place of the usual ones.
        out: the results folder, which also gets a plot under `_plots`. None stores nothing.
        **flags: as for `qbench.run`. They override the sweep's methods and data sets.

    Returns:
        The rows that `qbench.run` returns.
    """

    def specs_of(given: dict[str, object], suite: Path | None) -> list[Spec]:
        specs = sweep_specs(name, ",".join(names_in(values)) or None, given, suite)
        if name == "tuplet-size" and not flags.get("cluster"):
            from qbench.base.runtime import platform

            is_cpu = (flags.get("device") or platform()) == "cpu"
            return list(map(without_lstm, specs)) if is_cpu else specs
        if specs[0].preset != "quick":
            note(
                "A full sweep can take hours on a CPU. The cheapest cells run first, and you can "
                "stop and resume. --preset quick ends within about ten minutes."
            )
        return specs

    try:
        return _plotted(name, carry_out(specs_of, out, **flags), out)
    except CellsFailed as failed:
        _plotted(name, failed.results, out)
        raise


def _plotted(name: str, results: pd.DataFrame, out: File | None) -> pd.DataFrame:
    if out is not None and "mae" in results and len(results):
        from qbench.reporting.plots import curve_plot  # Matplotlib is slow to import

        stem = "-".join([name, *results["preset"].dropna()[:1]])
        if curves := curves_along(Results.of(as_results(results)), SWEEPS[name].axis, "mae", 1):
            save(Path(out, "_plots", f"{stem}.png"), curve_plot(curves))
        else:
            warn(f"None of these methods has a {name.replace('-', ' ')}; see `qbench report`.")
    return results
