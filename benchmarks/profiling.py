"""Two profilers, which give the seconds of each named part of a call."""

import re
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable
from pathlib import Path

REST = "the rest"
_XLA_PARTS = {
    "matrix products": "ynn_fusion|dot",
    "copying and clearing arrays": "copy|transpose|slice|concatenate|gather|scatter|ed_broadcast",
}


def _part(parts: dict[str, str], text: str) -> str:
    return next((name for name, pattern in parts.items() if re.search(pattern, text)), REST)


def by_stack(call: Callable[[], object], parts: dict[str, str]) -> Counter:
    """Sample this thread. A part is a pattern for the `file:function` names; the first one wins."""
    seconds, watched, is_done = Counter(), threading.get_ident(), threading.Event()

    def sample() -> None:
        last = time.perf_counter()
        while not is_done.wait(0.005):
            frames = traceback.walk_stack(sys._current_frames()[watched])
            stack = " ".join(f"{f.f_code.co_filename}:{f.f_code.co_name}" for f, _ in frames)
            seconds[_part(parts, stack)] -= last - (last := time.perf_counter())

    (sampler := threading.Thread(target=sample)).start()
    try:
        call()
    finally:
        is_done.set()
        sampler.join()
    return seconds


def by_operation(call: Callable[[], object]) -> Counter:
    """From XLA's trace on a CPU. Loops are left out, as they hold the other operations."""
    import jax

    call()  # compiles
    seconds = Counter()
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            call()
        trace = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    for event in (e for plane in trace.planes for line in plane.lines for e in line.events):
        if "hlo_op" in dict(event.stats) and not event.name.startswith("while"):
            seconds[_part(_XLA_PARTS, event.name)] += event.duration_ns / 1e9
    return seconds
