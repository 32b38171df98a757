"""What a result records of the code and the machine that computed it."""

import json
import platform
import re
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution, version
from pathlib import Path

_LIBRARIES = ("jax", "flax", "optax", "numpy", "scipy", "scikit-learn")
_PACKAGE = Path(__file__).parents[1]


@cache
def provenance() -> dict[str, str | None]:
    """The result columns `libraries`, `commit` and `processor`."""
    libraries = json.dumps({name: version(name) for name in _LIBRARIES})
    return {"libraries": libraries, "commit": _commit(), "processor": _processor()}


def _commit() -> str | None:
    """That of a clone, or the one that pip installed from. A wheel has only its version."""
    with suppress(OSError, subprocess.CalledProcessError, PackageNotFoundError):
        if (_PACKAGE.parent / ".git").exists():
            is_edited = _git("status", "--porcelain", "--", ".")
            return _git("rev-parse", "HEAD") + ("+edited" if is_edited else "")
        source = distribution("qbench-quantification").read_text("direct_url.json")  # PEP 610
        return json.loads(source or "{}").get("vcs_info", {}).get("commit_id")
    return None


def _git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", *arguments]
    done = subprocess.run(command, cwd=_PACKAGE, capture_output=True, text=True, check=True)
    return done.stdout.strip()


def _processor() -> str:
    with suppress(OSError):  # on Linux, `platform` gives only the architecture
        if model := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return model[1]
    return platform.processor() or platform.machine()
