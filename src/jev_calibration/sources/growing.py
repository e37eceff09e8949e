"""An array that grows a batch at a time."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class GrowingArray:
    """It grows in place, where a list of parts would take twice the memory to join.

    While every part is a broadcast of one value, as for a field that no row has, it takes none.
    """

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype = np.dtype(dtype)
        self._data = bytearray()
        self._constant = b""
        self._repeats = 0

    def add(self, part: NDArray[Any]) -> None:
        if not self._data and len(part) and part.strides == (0,):
            value = part[:1].astype(self._dtype).tobytes()
            if not self._repeats or value == self._constant:
                self._constant, self._repeats = value, self._repeats + len(part)
                return
        self._data += self._constant * self._repeats
        self._repeats = 0
        self._data += np.ascontiguousarray(part, self._dtype).data

    def build(self) -> NDArray[Any]:
        """Read-only, since contracts that read the same file may share it."""
        if self._repeats:
            return np.broadcast_to(np.frombuffer(self._constant, self._dtype), self._repeats)
        return np.frombuffer(memoryview(self._data).toreadonly(), self._dtype)
