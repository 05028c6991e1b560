"""Matrix products."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn import functional

from congruence._worker import Function


def matmul(a: Any, b: Any, transpose_b: bool, bias: Any = None) -> Any:
    if transpose_b and b.dim() == 2:
        return functional.linear(a, b, bias)
    b = b.mT if transpose_b else b
    if bias is None:
        return a @ b
    return torch.addmm(bias, a, b) if a.dim() == b.dim() == 2 else a @ b + bias


def grouped_matmul(a: Any, b: Any, ids: Any, transpose_b: bool) -> Any:
    b = b.mT if transpose_b else b
    out = a.new_zeros(len(a), b.shape[-1])
    for expert, matrix in enumerate(b):
        out[ids == expert] = a[ids == expert] @ matrix
    return out


OPS: dict[str, Function] = {
    "matmul": matmul,
    "vecmat": lambda a, b: a @ b,
    "fused_matmul_bias_relu": lambda a, b, bias: torch.addmm(bias, a, b).relu(),
    "grouped_matmul": grouped_matmul,
}
