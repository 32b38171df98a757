"""The command `list`, which shows what qbench knows by name."""

import re
from pathlib import Path
from typing import Annotated, Literal

import typer

from qbench.cli.options import option

Topic = Literal[
    "methods", "datasets", "encoders", "protocols", "uncertainties", "suites", "settings"
]

_TUPLETS = {
    "r": "random",
    "z": "Zipf",
    "u": "uniform prevalences",
    "s": "real samples beside uniform prevalences",
}
_POOLINGS = {
    "con": "concatenated",
    "avg": "mean",
    "med": "median",
    "max": "maximum",
    "nn": "a dense layer",
    "hist": "histograms",
    "gauss": "Gaussians",
}
_DQN_NAME = re.compile(f"dqn-(doc|({'|'.join(_TUPLETS)})-({'|'.join(_POOLINGS)}))")
_DQN_FAMILY = {
    "dqn-T-P": "DQN, a network that learns shares from tuplets of documents, as in dqn-z-nn",
    "  T, the tuplets": ", ".join(f"{key} ({meaning})" for key, meaning in _TUPLETS.items()),
    "  P, the pooling": ", ".join(f"{key} ({meaning})" for key, meaning in _POOLINGS.items()),
    "  or dqn-doc": "with a loss on each document",
}


def listing(
    topic: Annotated[Topic | None, typer.Argument(help="Default: all but the settings.")] = None,
    plugin: Annotated[list[Path] | None, option("List this file's methods too.", "FILE")] = None,
) -> None:
    """Show the methods, data sets, encoders, protocols, kinds of interval, suites or settings."""
    import textwrap

    from qbench.cli.output import show, width
    from qbench.data.catalogue import BLIND_SETS, DATASETS, REAL_SUITE
    from qbench.data.uci import COLLECTIONS
    from qbench.experiment.spec import published_suites
    from qbench.methods.encoders import ENCODERS
    from qbench.methods.plugins.loading import PluginFile, load_plugins
    from qbench.methods.registry import described_settings
    from qbench.sampling.protocols import PROTOCOLS
    from qbench.uncertainty.choosing import UNCERTAINTIES

    load_plugins(tuple(map(PluginFile.read, plugin or ())))
    topics = {
        "methods": _methods(),
        "datasets": {name: entry.summary for name, entry in DATASETS.items()}
        | {"real/*": f"The {len(REAL_SUITE)} sets above that are tweets or named real/NAME"}
        | {"blind/*": f"The {len(BLIND_SETS)} sets above that had no part in any design"}
        | {
            name: f"uci/NAME for each of {', '.join(n[4:] for n in members)}"
            for name, members in COLLECTIONS.items()
        },
        "encoders": {n: f"{e.about}. For {' and '.join(e.kinds)}" for n, e in ENCODERS.items()},
        "protocols": {name: protocol.about for name, protocol in PROTOCOLS.items()},
        "uncertainties": {name: kind.about for name, kind in UNCERTAINTIES.items()},
        "suites": published_suites(),
        "settings": described_settings(),
    }
    for name in [topic] if topic else list(topics)[:-1]:
        show("" if topic else f"{name.capitalize()}\n")
        longest = max(map(len, topics[name])) + 2
        for key, text in topics[name].items():
            lines = textwrap.wrap(
                text, width(), initial_indent=key.ljust(longest), subsequent_indent=" " * longest
            )
            show("".join(f"{line}\n" for line in lines))
        show("" if topic else "\n")


def _methods() -> dict[str, str]:
    """Describe each method. DQN's names are shown as one pattern, with the values of its parts."""
    from qbench.methods.registry import METHODS

    described: dict[str, str] = {}
    for name, method in METHODS.items():
        if _DQN_NAME.fullmatch(name) and method.family == "dqn":
            described |= _DQN_FAMILY
        else:
            described[name] = method.about + " (two classes)" * method.is_binary_only
    return described
