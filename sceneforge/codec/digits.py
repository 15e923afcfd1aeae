"""Many small numbers as the digits of one large integer, each in its own radix, so that no bit is half used."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import partial

from sceneforge.codec.container import damaged

_RARITY = 32  # A rare flag costs 5 bits where it is set, and 0.05 where it is not.
_PLACES, _WIDTHS = 16, 64


def _runs_below(length: int, bound: int) -> int:
    """How many runs of `length` digits never fall and stay below `bound`."""
    return math.comb(bound + length - 1, length)


def rounded(value: float, tolerance: float) -> float:
    """`value` on the coarsest decimal grid that keeps it within `tolerance`, so rounding again changes nothing."""
    return round(value, math.ceil(-math.log10(2 * tolerance)))


class DigitWriter:
    """Collects values in the order in which `DigitReader` gives them back."""

    def __init__(self) -> None:
        self._digits: list[tuple[int, int, int]] = []  # The first digit that may stand for it, how many may, the radix.

    def digit(self, value: int, radix: int) -> None:
        if not 0 <= value < radix:
            raise OverflowError(f"{value} is no digit in radix {radix}")
        self._digits.append((value, 1, radix))

    def rare(self, flag: bool) -> bool:
        self._digits.append((_RARITY - 1, 1, _RARITY) if flag else (0, _RARITY - 1, _RARITY))
        return flag

    def decimal(self, value: float) -> float:
        """Write and return a number from `rounded`, with as few decimal places as it has."""
        places = next((p for p in range(_PLACES) if round(value, p) == value), _PLACES - 1)
        whole = round(abs(value) * 10**places)
        self.digit(places, _PLACES)
        self.digit(value < 0, 2)
        self.digit(whole.bit_length(), _WIDTHS)
        self.digit(whole, 1 << whole.bit_length())
        return math.copysign(whole / 10**places, value)

    def rising(self, values: Sequence[int], radix: int) -> None:
        """Digits that never fall, as their rank among all such runs. That saves log2(n!) bits."""
        rank = sum(_runs_below(k, value) for k, value in enumerate(values, 1))
        self.digit(rank, _runs_below(len(values), radix))

    def finish(self) -> bytes:
        number = 1
        for first, count, radix in reversed(self._digits):
            number, rest = divmod(number, count)
            number = number * radix + first + rest
        return number.to_bytes((number.bit_length() + 7) // 8, "little")


class DigitReader:
    """Takes digits from the low end. The integer's leading 1 marks where they end."""

    def __init__(self, data: bytes | memoryview) -> None:
        self._number = int.from_bytes(data, "little")

    def digit(self, radix: int) -> int:
        self._number, value = divmod(self._number, radix)
        if not self._number:
            raise damaged("a scene ends too early")
        return value

    def rare(self) -> bool:
        number, value = divmod(self._number, _RARITY)
        flag = value == _RARITY - 1
        self._number = number if flag else number * (_RARITY - 1) + value
        return flag

    def decimal(self) -> float:
        places, sign = self.digit(_PLACES), 1 - 2 * self.digit(2)
        return sign * self.digit(1 << self.digit(_WIDTHS)) / 10**places

    def rising(self, count: int, radix: int) -> list[int]:
        rank, values = self.digit(_runs_below(count, radix)), []
        for k in range(count, 0, -1):
            value = bisect_right(range(radix), rank, key=partial(_runs_below, k)) - 1
            rank -= _runs_below(k, value)
            values.append(value)
        return values[::-1]

    def finish(self) -> None:
        if self._number != 1:
            raise damaged("a scene does not end where it should")
