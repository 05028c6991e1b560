"""Functions of one element of each input."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch.nn import functional

from congruence._worker import Function

from .common import composite

GREATEST = float.fromhex("0x1.fffffep127")

OF_X = """abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh erf erfc exp exp2 expm1 floor
    isinf isnan log log10 log1p log2 logical_not neg reciprocal relu round rsqrt sigmoid sign sin sinh
    sqrt square tan tanh trunc"""
OF_A_AND_B = """add atan2 bitwise_and bitwise_or bitwise_xor copysign div eq fmod ge gt le logical_and
    logical_or logical_xor lt maximum minimum mul ne pow remainder sub"""
ACTIVATIONS = "hardsigmoid hardswish mish silu softplus softsign"


def unary(function: Function) -> Function:
    return lambda x: function(x)


def binary(function: Function) -> Function:
    return lambda a, b: function(a, b)


def clamp(x: Any, min: float, max: float) -> Any:
    # The ends of the range stand for no limit.
    return torch.clamp(
        x, -math.inf if min == -GREATEST else min, math.inf if max == GREATEST else max
    )


OPS: dict[str, Function] = {
    **{name: unary(getattr(torch, name)) for name in OF_X.split()},
    **{name: binary(getattr(torch, name)) for name in OF_A_AND_B.split()},
    **{name: unary(getattr(functional, name)) for name in ACTIVATIONS.split()},
    "floor_divide": composite(lambda a, b: torch.div(a, b, rounding_mode="floor")),
    "trunc_divide": composite(lambda a, b: torch.div(a, b, rounding_mode="trunc")),
    "where": lambda condition, a, b: torch.where(condition, a, b),
    "cast": lambda x, dtype: x.to(getattr(torch, dtype)),
    "scale": lambda x, factor: x * factor,
    "clamp": clamp,
    "gelu_erf": lambda x: functional.gelu(x),
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "leaky_relu": lambda x, slope: functional.leaky_relu(x, slope),
    "elu": lambda x, alpha: functional.elu(x, alpha),
    "log_sigmoid": unary(functional.logsigmoid),
    "swiglu": lambda gate, up: functional.silu(gate) * up,
    "geglu": lambda gate, up, approximate: functional.gelu(gate, approximate=approximate) * up,
    "reglu": lambda gate, up: gate.relu() * up,
    "glu": lambda x, axis: functional.glu(x, int(axis)),
}
