"""Time the bare `qbench sweep tuplet-size` with an empty cache: python -m benchmarks.sweep"""

import os
import tempfile

from benchmarks.measuring import command, record

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as results:
        os.environ["QBENCH_CACHE"] = cache
        taken, peak = command("sweep", "tuplet-size", "--out", results)
    record("sweep", [{"seconds": taken, "peak_gb": peak}])
