"""WebDataset shards: tar files, the same byte for byte however many workers made their samples."""

import os
import tarfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sceneforge.files import atomic_path

_END_OF_ARCHIVE = bytes(2 * tarfile.BLOCKSIZE)


def tar_members(key: str, files: Mapping[str, bytes]) -> bytes:
    """One sample as a stretch of a tar file. WebDataset ends a key at its first dot, so `key` must have none."""
    parts = []
    for extension, data in files.items():
        header = tarfile.TarInfo(f"{key}.{extension}")
        header.size = len(data)
        parts += [header.tobuf(), data, bytes(-len(data) % tarfile.BLOCKSIZE)]
    return b"".join(parts)


def sample_ends(shard: Path) -> list[int]:
    """The offset at which each of a shard's samples ends; empty if the shard is absent or damaged."""
    try:
        with tarfile.open(shard, "r:") as archive:
            ends = {m.name.partition(".")[0]: m.offset_data + m.size + -m.size % tarfile.BLOCKSIZE for m in archive}
    except (FileNotFoundError, tarfile.TarError):
        return []
    offsets = list(ends.values())
    return offsets if offsets and shard.stat().st_size == offsets[-1] + len(_END_OF_ARCHIVE) else []


def pack_shard(shard: Path, parts: list[str]) -> None:
    """Make `shard` hold the samples whose `tar_members` wait in the files `parts`, and remove those files.

    The samples that it holds already are the first of `parts`, and are kept: their files may be gone.
    """
    held = sample_ends(shard)[: len(parts)]
    with atomic_path(shard) as partial, partial.open("wb") as stream:
        if held:
            with shard.open("rb") as earlier:
                for start, end in zip([0, *held], held, strict=False):
                    stream.write(earlier.read(end - start))
        for part in parts[len(held) :]:
            with open(part, "rb") as sample:  # noqa: PTH123
                stream.write(sample.read())
        stream.write(_END_OF_ARCHIVE)
    for part in parts:
        with suppress(FileNotFoundError):
            os.unlink(part)  # noqa: PTH108
