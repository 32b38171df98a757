"""Short hashes that are the same in every process and release."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np

BITS = 48


def hashed(values: Iterable[str | bytes]) -> np.ndarray:
    encoded = (v.encode("utf-8", "surrogatepass") if isinstance(v, str) else v for v in values)
    digests = (blake2b(value, digest_size=BITS // 8).digest() for value in encoded)
    return np.fromiter(map(int.from_bytes, digests), np.uint64)
