from qbench.data import published, real
from qbench.data.catalogue import DATASETS


def test_each_set_with_files_to_parse_names_a_reader_of_its_kind():
    by_kind = {"text": published.TEXT_READERS, "table": published.TABLE_READERS}
    for name, entry in DATASETS.items():
        if entry.sources and entry.kind in by_kind:
            assert entry.reader in (real.READERS if entry.draw else by_kind[entry.kind]), name
