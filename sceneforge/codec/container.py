"""The frame of every .sfg file: a magic number, a version and a kind, the body, and a checksum."""

import zlib
from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import chain

from sceneforge.errors import SceneforgeError

MAGIC = b"SFG"
VERSION = 1
SUFFIX = ".sfg"

_HEADER_BYTES, _CHECKSUM_BYTES = 4, 4


class Kind(IntEnum):
    SCENE = 0  # A record in CLEVR's world.
    SCENE_IN_WORLD = 1  # A world, then a record.
    PICTURE = 2  # An AVIF or WebP file.
    COLLECTION = 3  # An index, then any number of records and pictures.


def damaged(cause: object) -> SceneforgeError:
    return SceneforgeError(f"is damaged: {cause}")


def sealed(kind: Kind, body: Iterable[bytes]) -> Iterator[bytes]:
    """The parts of the whole file."""
    checksum = 0
    for part in chain([MAGIC + bytes([VERSION << 4 | kind])], body):
        checksum = zlib.crc32(part, checksum)
        yield part
    yield checksum.to_bytes(_CHECKSUM_BYTES, "little")


def unsealed(data: memoryview) -> tuple[Kind, memoryview]:
    """The kind and the body of a file that is whole."""
    if not data:
        raise SceneforgeError("is empty")
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise SceneforgeError("is not an .sfg file")
    if len(data) <= _HEADER_BYTES + _CHECKSUM_BYTES:
        raise SceneforgeError("is cut short")
    version, kind = divmod(data[len(MAGIC)], 16)
    if version > VERSION:
        raise SceneforgeError(f"has format version {version}, newer than {VERSION}; update sceneforge")
    if zlib.crc32(data[:-_CHECKSUM_BYTES]) != int.from_bytes(data[-_CHECKSUM_BYTES:], "little"):
        raise SceneforgeError("is cut short or damaged: its checksum does not match")
    if version < 1 or kind > max(Kind):
        raise damaged(f"there is no version {version} with kind {kind}")
    return Kind(kind), data[_HEADER_BYTES:-_CHECKSUM_BYTES]
