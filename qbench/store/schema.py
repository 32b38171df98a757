"""The columns of a result file: one row a test sample."""

import pyarrow as pa

SCHEMA_VERSION = 2

_SHARES = pa.list_(pa.float64())
SCHEMA = pa.schema(
    [
        ("schema_version", pa.int32()),
        ("cell_id", pa.string()),
        ("method", pa.string()),
        ("encoder", pa.string()),
        ("params", pa.string()),
        ("preset", pa.string()),
        ("dataset", pa.string()),
        ("dataset_fingerprint", pa.string()),
        ("data_note", pa.string()),
        ("train_size", pa.int64()),
        ("protocol", pa.string()),
        ("seed", pa.int64()),
        ("fold", pa.int32()),
        ("sample", pa.int32()),
        ("shift", pa.float64()),
        ("sample_size", pa.int64()),
        ("classes", pa.list_(pa.string())),
        ("true", _SHARES),
        ("estimated", _SHARES),
        ("lower", _SHARES),
        ("upper", _SHARES),
        ("mae", pa.float64()),
        ("rmae", pa.float64()),
        ("kld", pa.float64()),
        ("accuracy", pa.float64()),
        ("bag_size", pa.int64()),
        ("tuplet_size", pa.int64()),
        ("fit_seconds", pa.float64()),
        ("predict_seconds", pa.float64()),
        ("device", pa.string()),
        ("qbench_version", pa.string()),
        ("group", pa.string()),
        ("nmd", pa.float64()),
        ("tuned", pa.string()),
        ("libraries", pa.string()),
        ("origin", pa.string()),
    ]
)
ADDED_IN_2 = ("group", "nmd", "tuned", "libraries", "origin")
