"""Room for arrays that wait to be used, in a temporary file once they are many."""

from __future__ import annotations

import mmap
import tempfile
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from ._arrays import Values

IN_MEMORY = 64 << 20


class Spill:
    def __init__(self) -> None:
        self._held = 0
        self._file: IO[bytes] | None = None

    def keep(self, array: Values) -> Callable[[], Values]:
        """Copy an array, and give a way to get it. What is in the file is mapped only while it is used."""
        if self._held + array.nbytes <= IN_MEMORY or array.nbytes < mmap.ALLOCATIONGRANULARITY:
            self._held += array.nbytes
            copy = array.copy()
            return lambda: copy
        # The file has no name, and goes with the last function that reads it.
        file = self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        start = file.seek(0, 2)
        start = file.seek(start + -start % mmap.ALLOCATIONGRANULARITY)
        file.write(np.ascontiguousarray(array).data)
        file.flush()
        dtype, shape = array.dtype, array.shape
        return lambda: self._mapped(dtype, start, shape)

    def _mapped(self, dtype: Any, start: int, shape: tuple[int, ...]) -> Values:
        assert self._file
        return np.asarray(np.memmap(self._file, dtype, "c", start, shape))

    def __del__(self) -> None:
        if self._file:
            self._file.close()
