"""qbench run"""

from typing import Any

import qbench


def run(**flags: Any) -> None:
    """Train methods and score them on shifted test samples."""
    from qbench.cli.grid import show_results

    show_results(lambda: qbench.run(**flags))
