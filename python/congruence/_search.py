"""Cases from a function that makes inputs: ragged sizes, special values, and the smallest that fails."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ._arrays import arrays_in, dtype_name, is_float, is_jax, is_torch, mapped
from ._function import copied
from ._noise import FORMATS

# Beside the usual widths of vectors, warps and blocks.
RAGGED = (1, 3, 17, 33, 257)
SMALL = sorted({*range(1, 10), *(2**power + off for power in range(4, 24) for off in (-1, 0, 1))})
MAX_SHRINKS = 200

SPECIAL = {
    "zeros": (0.0, -0.0),
    "subnormals": (1.0, -1.0),
    "large values": (100.0, -100.0),
    "infinities": (-math.inf, math.inf),
    "a NaN": (math.nan,),
}


@dataclass(frozen=True)
class Trial:
    sizes: dict[str, int]
    # The kind of special value, and the input that gets it.
    special: tuple[str, str] | None = None

    def __str__(self) -> str:
        parts = [f"{name}={size}" for name, size in self.sizes.items()]
        return ", ".join(parts + ([" in ".join(self.special)] if self.special else []))

    def planted(self, inputs: Any) -> Any:
        if not self.special:
            return inputs
        kind, target = self.special
        return mapped(inputs, lambda name, x: _with(x, kind) if name == target else x, "inputs")


def _with(x: Any, kind: str) -> Any:
    """A copy with special values as its first and last elements, which seldom share a row."""
    scale = FORMATS.get(dtype_name(x), FORMATS["float32"])[1] / 4 if kind == "subnormals" else 1.0
    needs_grad = is_torch(x) and x.requires_grad
    x = x.detach().clone() if is_torch(x) else copied(x)
    for value, end in zip(SPECIAL[kind], (0, -1), strict=False):
        if is_jax(x):
            x = x.at[(end,) * x.ndim].set(value * scale)
        else:
            x[(end,) * x.ndim] = value * scale
    return x.requires_grad_() if needs_grad else x


def sizes_of(make: Callable[..., Any], given: Mapping[str, int] | None) -> dict[str, int]:
    """Those that are given, and else the function's parameters whose defaults are whole numbers."""
    parameters = inspect.signature(make).parameters.values()
    if given is None:
        given = {it.name: it.default for it in parameters if type(it.default) is int}
    if not isinstance(given, Mapping) or not all(
        type(it) is int and it > 0 for it in given.values()
    ):
        raise ValueError(f"sizes must be a dict of positive whole numbers, and is {given!r}")
    try:
        inspect.signature(make).bind(**given)
    except TypeError as error:
        raise TypeError(f"sizes does not fit the parameters of inputs: {error}") from error
    return dict(given)


def trials(sizes: dict[str, int], inputs: Any, special: bool) -> Iterator[Trial]:
    """Those beyond the first, whose sizes and inputs are given."""
    for name, size in sizes.items():
        for other in sorted({*(it for it in RAGGED if it < size), size - 1, size + 1} - {0}):
            yield Trial(sizes | {name: other})
    for name, x in arrays_in(inputs, "inputs") if special else ():
        if is_float(x) and not isinstance(x, np.generic) and math.prod(x.shape):
            yield from (Trial(sizes, (kind, name)) for kind in SPECIAL)


def shrunk(trial: Trial, fails: Callable[[Trial], bool]) -> Trial:
    """Lowers one size at a time, for as long as the case still fails."""
    tried: set[str] = set()
    while True:
        smaller = (
            replace(trial, sizes=trial.sizes | {name: other})
            for name, size in trial.sizes.items()
            for other in SMALL
            if other < size
        )
        for other in smaller:
            if str(other) not in tried and len(tried) < MAX_SHRINKS:
                tried.add(str(other))
                if fails(other):
                    trial = other
                    break
        else:
            return trial
