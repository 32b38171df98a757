"""Write the package's summary of the published results: python -m benchmarks.summary"""

import hashlib

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measuring import RESULTS
from qbench.base.disk import replacing
from qbench.experiment.published import SUMMARY
from qbench.experiment.spec import published_suites
from qbench.experiment.store import read_results, result_files
from qbench.reporting.results import Results


def suites_that_ran() -> list[str]:
    return [name for name in published_suites() if (RESULTS / name).exists()]


def digest_of_results() -> bytes:
    """A hash of every file that the summary is made from. It tells when the summary is stale."""
    digest = hashlib.sha256()
    for name in suites_that_ran():
        digest.update(name.encode())
        for file in result_files(RESULTS / name):
            digest.update(file.read_bytes())
    return digest.hexdigest().encode()


def write_summary() -> None:
    by_suite = (
        Results.of(read_results(result_files(RESULTS / name))).means().assign(published=name)
        for name in suites_that_ran()
    )
    means = pd.concat(by_suite, ignore_index=True)
    # Seven digits are more than any report shows, and take half the room.
    means = means.astype(dict.fromkeys(means.select_dtypes("float"), "float32"))
    table = pa.Table.from_pandas(means, preserve_index=False)
    table = table.replace_schema_metadata({b"digest": digest_of_results()})
    with replacing(SUMMARY) as partial:
        pq.write_table(table, partial, compression="zstd", compression_level=19)


if __name__ == "__main__":
    write_summary()
    print(f"{SUMMARY}: {SUMMARY.stat().st_size:,} bytes")
