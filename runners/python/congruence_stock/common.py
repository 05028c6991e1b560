"""What the families share."""

from __future__ import annotations

import functools
from typing import Any

import torch

from congruence._worker import Function

NARROW = (torch.float16, torch.bfloat16)


def composite(function: Function) -> Function:
    """Run an op that takes several of PyTorch's calls in f32, with one rounding at the store."""

    @functools.wraps(function)
    def widened(**given: Any) -> Any:
        narrow = {name: it for name, it in given.items() if getattr(it, "dtype", None) in NARROW}
        result = function(**{**given, **{name: it.float() for name, it in narrow.items()}})
        return stored(result, next(iter(narrow.values())).dtype) if narrow else result

    return widened


def stored(result: Any, dtype: torch.dtype) -> Any:
    if isinstance(result, dict):
        return {name: stored(it, dtype) for name, it in result.items()}
    if isinstance(result, tuple):
        return tuple(stored(it, dtype) for it in result)
    return result.to(dtype) if result.dtype == torch.float32 else result


def wholes(value: int | str, count: int) -> list[int]:
    """Spell out an attribute that has a value for each axis. A shorter list repeats."""
    given = [int(it) for it in str(value).split(",")]
    return given * (count // len(given))
