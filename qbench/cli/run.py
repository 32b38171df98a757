"""qbench run"""

from typing import Any

import qbench
from qbench.cli.options import with_grid_options


@with_grid_options
def run(**flags: Any) -> None:
    """Train methods and score them on shifted test samples."""
    from qbench.cli.grid import show_results

    show_results(lambda: qbench.run(**flags))
