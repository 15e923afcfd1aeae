"""An append-only file of records that a crash can only shorten. Each is a length and a checksummed zlib stream."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from isal import isal_zlib

_LENGTH_BYTES = 4


def frames(records: Iterable[bytes]) -> bytes:
    """The bytes to append for `records`. Workers make them, so the job's own process only copies."""
    packed = (isal_zlib.compress(record, 1) for record in records)
    return b"".join(len(body).to_bytes(_LENGTH_BYTES) + body for body in packed)


def _scan(path: Path) -> Iterator[tuple[bytes, int]]:
    """Each record and the offset of its end, up to the first damaged one."""
    size = path.stat().st_size
    with path.open("rb") as stream:
        while 0 < (length := int.from_bytes(stream.read(_LENGTH_BYTES))) <= size - stream.tell():
            try:
                record = isal_zlib.decompress(stream.read(length))
            except isal_zlib.error:  # type: ignore[misc]
                return
            yield record, stream.tell()


def records(path: Path) -> Iterator[bytes]:
    return (record for record, _ in _scan(path))


def repair(path: Path, keep: int | None = None) -> int:
    """Cut the file after its last whole record, or after `keep` records, and return how many it holds."""
    path.touch()
    count = end = 0
    for _, end in islice(_scan(path), keep):  # noqa: B007
        count += 1
    os.truncate(path, end)
    return count
