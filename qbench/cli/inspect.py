"""qbench inspect"""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

import qbench
from qbench.cli.options import option


def inspect(
    model: Annotated[Path, typer.Argument(help="A model from `qbench fit`.")],
    format: Annotated[Literal["table", "json"], option("Default: table.")] = "table",
) -> None:
    """Show what a model was trained on, how well it does, and what it goes by."""
    facts = qbench.inspect(model)
    from qbench.cli.output import show, width
    from qbench.reporting.model_facts import described

    as_json = json.dumps(facts, indent=1, ensure_ascii=False)
    show(f"{as_json}\n" if format == "json" else described(facts, width()))
