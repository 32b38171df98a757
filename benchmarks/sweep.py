"""Time the bare tuplet-size sweep beside the README's run: python -m benchmarks.sweep

Each starts with an empty cache.
"""

from benchmarks.measuring import as_a_new_user, command, record

LINES = ("run --method dqn-z-nn --dataset agnews", "sweep tuplet-size")

if __name__ == "__main__":
    rows = []
    for line in LINES:
        with as_a_new_user():
            taken, peak = command(*line.split())
        rows.append({"what": f"qbench {line}", "seconds": taken, "peak_gb": peak})
    record("sweep_beside_run", rows)
