"""Where the time of the speed benchmarks goes: python -m benchmarks.profiles

Embed the real suite's texts beforehand, as a first run does. Libraries are imported late here,
so that a command's new process pays for its own.
"""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from io import StringIO
from pathlib import Path

from benchmarks.measuring import in_new_process, record, tfidf_posteriors
from benchmarks.profiling import by_operation, by_stack

COMMAND_PARTS = {
    "importing libraries": "_find_and_load",
    "trees": r"forest\.py|boosting\.py",
    "encoders and features": r"qbench/features/|sentences\.py",
    "reading the file": "qbench/files/",
    "linear models": r"linear\.py",
    "aggregation, drift and intervals": r"aggregators/|uncertainty/|drift\.py",
}
EM_PARTS = {
    "passes over the rows": r"mixtures\.py:at",
    "Newton's systems": "linalg",
    "curvature and steps": ":_solved",
    "gathering the rows": ":of_block",
}


def of_command(*arguments: str) -> Counter:
    def run() -> None:
        from qbench.cli import main

        with suppress(SystemExit), redirect_stdout(StringIO()):
            main(list(arguments))

    return by_stack(run, COMMAND_PARTS)


def of_em() -> Counter:
    import qbench
    from qbench.data.loading import load_dataset
    from qbench.sampling.samples import generator, shifted_samples

    os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # only one thread is sampled
    held, pool = tfidf_posteriors(dataset := load_dataset("20news"))
    drawn, _ = shifted_samples(dataset.test.labels, 20, 10_000, 1000, generator(0, "benchmark"))
    model = qbench.from_posteriors("emq", *held)
    return by_stack(lambda: model.predict(pool, drawn), EM_PARTS)


def of_lstm(name: str) -> Counter:
    from benchmarks.training_step import own_calls, prepared

    untrained, batches = prepared(name)
    return by_operation(own_calls(untrained, batches, untrained.inputs)[0])


def of_transformer() -> Counter:
    from benchmarks.transformer_step import own_steps, prepared

    return by_operation(own_steps(*prepared()))


def of_auto(folder: Path) -> Iterator[tuple[str, Counter]]:
    from benchmarks.against_release import real_sets, write_set
    from benchmarks.mixed_tables import write_adult

    def profiled(command: str) -> Counter:
        return in_new_process(of_command, *command.format(folder).split())

    fit, predict = Counter(), Counter()
    for name in real_sets():
        write_set(name, folder)
        fit += profiled("fit {0}/train.parquet --model {0}/m")
        predict += profiled("predict {0}/m {0}/test.parquet --by group")
    yield from {"auto: fit on the real suite": fit, "auto: predict on it": predict}.items()
    for size in (5000, 1_000_000):
        write_adult(folder / f"{size}.csv", size, 1)
    profiled("fit {0}/5000.csv --model {0}/m")
    yield "auto: predict on a million rows", profiled("predict {0}/m {0}/1000000.csv")


if __name__ == "__main__":
    profiles = {f"LSTM step, {name}": in_new_process(of_lstm, name) for name in ("agnews", "imdb")}
    profiles |= {"transformer step": in_new_process(of_transformer), "emq": in_new_process(of_em)}
    with tempfile.TemporaryDirectory() as scratch:
        profiles |= of_auto(Path(scratch))
    record(
        "profiles",
        [
            {"what": what, "part": part, "share": seconds / parts.total()}
            for what, parts in profiles.items()
            for part, seconds in parts.most_common()
        ],
    )
