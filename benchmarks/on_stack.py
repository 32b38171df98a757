"""A plugin that gives each baseline `auto`'s classifier: `pcc-stack` is `pcc` on that stack."""

from dataclasses import replace

from qbench.methods.registry import METHODS

for baseline in ("cc", "pcc", "pacc", "emq-bcts", "kdey"):
    METHODS[f"{baseline}-stack"] = replace(
        METHODS["auto"],
        name=f"{baseline}-stack",
        family="plugin",
        about=f"{baseline} on auto's stack",
        aggregation=METHODS[baseline].aggregation,
    )
