"""The release that wrote a model file."""

import json
import zipfile
from contextlib import suppress
from pathlib import Path

from qbench.base.disk import DAMAGE


def saved_by(path: Path) -> str | None:
    """The version of qbench that wrote it; None if it is no model."""
    with suppress(*DAMAGE, TypeError, ValueError), zipfile.ZipFile(path) as file:
        return str(json.loads(file.read("manifest.json"))["qbench_version"])
    return None
