"""Lossless packing of text that is mostly decimal numbers, as scene files and a collection's index are.

Long decimals leave the text for a table of binary floats, and bzip2 takes the text and the table.
"""

import bz2
import re
from array import array
from collections.abc import Iterable

import numpy as np

from sceneforge.codec.container import damaged

_LITERAL, _REPEAT, _SINGLE, _DOUBLE = b"\xfc", b"\xfd", b"\xfe", b"\xff"  # UTF-8 has none of these.
_TOKENS = re.compile(rb"(?<![\d.])\d{1,16}\.\d{9,24}|[\xfc-\xff]")
_MARKS = re.compile(rb"\xfc(.)|\xfd(-?\d{1,12});|[\xfe\xff]", re.DOTALL)
_MOST_REPEATS = 2  # A number that comes more often is a constant, which bzip2 stores for less than a reference.
_COUNT_BYTES = 8
_TYPES = ("<f4", "<f8")

# What a packed block may grow to. It bounds the memory that a small file can claim.
_ALLOWANCE, _RATIO = 2**20, 64


def pack(texts: Iterable[bytes]) -> bytes:
    """The texts, one after another, as one block."""
    template, singles, doubles = bytearray(), array("f"), array("d")
    numbers: dict[bytes, int] = {}  # Each tabled decimal's place in the order of first appearance.
    repeats, last = bytearray(), 0
    for text in texts:
        end = 0
        for match in _TOKENS.finditer(text):
            if (number := numbers.get(token := match[0])) is not None:
                if repeats[number] == _MOST_REPEATS:
                    continue
                repeats[number] += 1
                mark, last = b"%s%d;" % (_REPEAT, number - last), number
            elif len(token) == 1:
                mark = _LITERAL + token
            elif repr(value := float(token)).encode() == token:
                numbers[token] = len(numbers)
                repeats.append(0)
                mark, table = (_SINGLE, singles) if array("f", [value])[0] == value else (_DOUBLE, doubles)
                table.append(value)
            else:
                continue
            template += text[end : match.start()] + mark
            end = match.end()
        template += text[end:]
    tables = [np.array(table, kind) for table, kind in zip((singles, doubles), _TYPES, strict=True)]
    parts = [len(table).to_bytes(_COUNT_BYTES, "little") for table in tables]
    parts += [table.view(np.uint8).reshape(-1, table.itemsize).T.tobytes() for table in tables]
    plain = b"".join([*parts, template])
    return bz2.compress(plain).ljust((len(plain) - _ALLOWANCE) // _RATIO + 1, b"\0")


def unpack(block: memoryview) -> bytes:
    """The inverse of `pack`."""
    inflater = bz2.BZ2Decompressor()
    try:
        plain = memoryview(inflater.decompress(block, _ALLOWANCE + _RATIO * len(block)))
    except OSError:
        raise damaged("its index is no bzip2 stream") from None
    if not inflater.eof:
        raise damaged(f"its index has no end, or grows more than {_RATIO} times")
    tables, start = {}, len(_TYPES) * _COUNT_BYTES
    for index, (mark, kind) in enumerate(zip((_SINGLE, _DOUBLE), map(np.dtype, _TYPES), strict=True)):
        count = int.from_bytes(plain[index * _COUNT_BYTES : (index + 1) * _COUNT_BYTES], "little")
        if (stop := start + count * kind.itemsize) > len(plain):
            raise damaged("its table of numbers is cut short")
        planes = np.frombuffer(plain[start:stop], np.uint8).reshape(kind.itemsize, count)
        tables[mark], start = iter(planes.T.copy().view(kind).ravel()), stop
    template, text, numbers, last, end = plain[start:], bytearray(), array("d"), 0, 0
    for match in _MARKS.finditer(template):
        text += template[end : match.start()]
        end = match.end()
        if match[1] is not None:
            text += match[1]
        elif match[2] is not None:
            if not 0 <= (last := last + int(match[2])) < len(numbers):
                raise damaged("it repeats a number that it does not hold")
            text += repr(numbers[last]).encode()
        elif (value := next(tables[match[0]], None)) is not None:
            numbers.append(value)
            text += repr(numbers[-1]).encode()
        else:
            raise damaged("its table of numbers runs out")
    text += template[end:]
    return bytes(text)
