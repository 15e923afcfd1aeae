"""What the server remembers between requests. The page can send all of it again."""

import hashlib
from collections.abc import Callable
from typing import Generic, TypeVar

from cachetools import LRUCache

MAX_UPLOAD_BYTES = 64 * 2**20

State = TypeVar("State")


class Forgotten(Exception):
    """The page must upload the file again."""


class Uploads:
    """The latest files, in memory, each under the hash of its content."""

    def __init__(self) -> None:
        self._files: LRUCache[str, bytes] = LRUCache(4 * MAX_UPLOAD_BYTES, getsizeof=lambda data: len(data) + 1024)

    def add(self, data: bytes) -> str:
        self._files[key := hashlib.sha256(data).hexdigest()] = data
        return key

    def __getitem__(self, key: str) -> bytes:
        if key not in self._files:
            raise Forgotten
        return self._files[key]


class Replay(Generic[State]):
    """The state after any list of steps. It goes on from the longest beginning of the list that it remembers."""

    def __init__(self, start: State, apply: Callable[[State, str], State], capacity: int) -> None:
        self.start, self._apply = start, apply
        self._states: LRUCache[tuple[str, ...], State] = LRUCache(capacity)

    def after(self, steps: tuple[str, ...]) -> State:
        done = next((count for count in range(len(steps), 0, -1) if steps[:count] in self._states), 0)
        state = self._states[steps[:done]] if done else self.start
        for count in range(done, len(steps)):
            state = self._states[steps[: count + 1]] = self._apply(state, steps[count])
        return state
