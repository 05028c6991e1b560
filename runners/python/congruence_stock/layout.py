"""Ops that move elements."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn import functional

from congruence._worker import Function

from .common import composite


def padded(x: Any, pad: str, mode: str, value: float) -> Any:
    ends = [int(it) for it in pad.split(",")][: 2 * x.dim()]
    if mode == "constant":
        return functional.pad(x, ends, value=value)
    # PyTorch wants one more axis than it pads.
    rank = len(ends) // 2
    out = functional.pad(x.reshape(-1, *x.shape[-rank:]), ends, mode)
    return out.reshape(*x.shape[:-rank], *out.shape[1:])


def cache_write(cache: Any, x: Any, slots: Any) -> Any:
    out = cache.clone(memory_format=torch.contiguous_format)
    out.view(-1, *x.shape[1:])[slots[slots >= 0].long()] = x[slots >= 0]
    return out


OPS: dict[str, Function] = {
    "transpose": lambda x, axis0, axis1: x.transpose(int(axis0), int(axis1)),
    "cat": lambda a, b, axis: torch.cat([a, b], int(axis)),
    "pad": padded,
    "embed": lambda table, ids: functional.embedding(ids, table),
    "gather": lambda x, index, axis: x.gather(int(axis), index.long()),
    "scatter": lambda x, index, src, axis: x.scatter(int(axis), index.long(), src),
    "scatter_add": composite(
        lambda x, index, src, axis: x.scatter_add(int(axis), index.long(), src)
    ),
    "cache_write": cache_write,
}
