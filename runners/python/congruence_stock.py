"""The catalogue's ops as stock PyTorch computes them, and NumPy's sums and products."""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from typing import Any

from congruence._worker import Function, serve

# `serve` says how to get it.
with contextlib.suppress(ImportError):
    if sys.argv[1:2] != ["numpy"]:
        import torch
        from torch.nn import functional

GREATEST = float.fromhex("0x1.fffffep127")


def composite(function: Function) -> Function:
    """Run an op that takes several of PyTorch's calls in f32, with one rounding at the store."""

    @functools.wraps(function)
    def widened(**given: Any) -> Any:
        tensors = {name: it for name, it in given.items() if torch.is_tensor(it)}
        wide = {name: it.float() for name, it in tensors.items()}
        return function(**{**given, **wide}).to(next(iter(tensors.values())).dtype)

    return widened


def masked(name: str) -> Function:
    def plain(x: Any, mask: Any = None) -> Any:
        if mask is None:
            return getattr(torch, name)(x, -1)
        return getattr(torch, name)(x.float() + mask.float(), -1).to(x.dtype)

    return plain


def clamp(x: Any, min: float, max: float) -> Any:
    # The ends of the range stand for no limit.
    return torch.clamp(
        x, -math.inf if min == -GREATEST else min, math.inf if max == GREATEST else max
    )


def compensated_sum(x: Any) -> Any:
    # PyTorch has none, and what its users write is a wider sum. Apple's GPUs have no f64.
    return (x.cpu() if x.is_mps else x).sum(-1, dtype=torch.float64).to(x.dtype)


def causal_mask(x: Any) -> Any:
    future = torch.ones(x.shape[-2:], dtype=torch.bool, device=x.device).triu(1)
    return x.masked_fill(future, -math.inf)


def rms_norm(x: Any, eps: float, weight: Any = None, bias: Any = None) -> Any:
    if bias is None:
        return functional.rms_norm(x, x.shape[-1:], weight, eps)
    wide = functional.rms_norm(
        x.float(), x.shape[-1:], None if weight is None else weight.float(), eps
    )
    return (wide + bias.float()).to(x.dtype)


def matmul(a: Any, b: Any, transpose_b: bool, bias: Any = None) -> Any:
    if transpose_b:
        return functional.linear(a, b, bias)
    return a @ b if bias is None else torch.addmm(bias, a, b)


def convolution(name: str) -> Function:
    return lambda x, weight, stride, padding, bias=None: getattr(functional, name)(
        x, weight, bias, stride, padding
    )


@composite
def rope(x: Any, base: float, layout: str, offset: int) -> Any:
    seq, _, dim = x.shape
    frequencies = 1 / base ** (torch.arange(0, dim, 2, device=x.device).float() / dim)
    angles = torch.outer(torch.arange(offset, offset + seq, device=x.device).float(), frequencies)
    cos, sin = angles.cos()[:, None], angles.sin()[:, None]
    first, second = x.chunk(2, -1) if layout == "half" else (x[..., 0::2], x[..., 1::2])
    turned = [first * cos - second * sin, first * sin + second * cos]
    return torch.cat(turned, -1) if layout == "half" else torch.stack(turned, -1).flatten(-2)


def attention(q: Any, k: Any, v: Any, causal: bool, scale: float, mask: Any = None) -> Any:
    # PyTorch takes one or the other.
    if causal and mask is not None:
        mask, causal = causal_mask(mask.expand(*q.shape[:-1], k.shape[-2])), False
    return functional.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=scale)


def add_rms_norm(x: Any, residual: Any, weight: Any, eps: float) -> Any:
    total = x + residual
    return rms_norm(total, eps, weight), total


@composite
def softmax_backward(grad: Any, x: Any, mask: Any = None) -> Any:
    x = x.detach().requires_grad_()
    return torch.autograd.grad(masked("softmax")(x, mask), x, grad)[0]


TORCH: dict[str, Function] = {
    "abs": lambda x: x.abs(),
    "neg": lambda x: -x,
    "exp": lambda x: x.exp(),
    "log": lambda x: x.log(),
    "sqrt": lambda x: x.sqrt(),
    "relu": lambda x: x.relu(),
    "sigmoid": lambda x: x.sigmoid(),
    "tanh": lambda x: x.tanh(),
    "silu": lambda x: functional.silu(x),
    "mish": lambda x: functional.mish(x),
    "gelu_erf": lambda x: functional.gelu(x),
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "softplus": lambda x: functional.softplus(x),
    "leaky_relu": lambda x, slope: functional.leaky_relu(x, slope),
    "elu": lambda x, alpha: functional.elu(x, alpha),
    "swiglu": lambda gate, up: functional.silu(gate) * up,
    "scale": lambda x, factor: x * factor,
    "clamp": clamp,
    "add": lambda a, b: a + b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "reduce_sum": lambda x: x.sum(-1),
    "reduce_mean": lambda x: x.mean(-1),
    "reduce_max": lambda x: x.amax(-1),
    "compensated_sum": compensated_sum,
    "topk": lambda x, k: x.topk(k),
    "softmax_backward": softmax_backward,
    "softmax": masked("softmax"),
    "log_softmax": masked("log_softmax"),
    "causal_mask": causal_mask,
    "layer_norm": lambda x, eps, weight=None, bias=None: functional.layer_norm(
        x, x.shape[-1:], weight, bias, eps
    ),
    "rms_norm": rms_norm,
    "add_rms_norm": add_rms_norm,
    "group_norm": lambda x, groups, eps, weight=None, bias=None: functional.group_norm(
        x, groups, weight, bias, eps
    ),
    "matmul": matmul,
    "vecmat": lambda a, b: a @ b,
    "fused_matmul_bias_relu": lambda a, b, bias: torch.addmm(bias, a, b).relu(),
    "conv2d": convolution("conv2d"),
    "conv3d": convolution("conv3d"),
    "conv_transpose2d": convolution("conv_transpose2d"),
    "max_pool2d": lambda x, kernel, stride, padding: functional.max_pool2d(
        x, kernel, stride, padding
    ),
    "upsample": lambda x, factor: functional.interpolate(x, scale_factor=factor),
    "embed": lambda table, ids: functional.embedding(ids, table),
    "rope": rope,
    "attention": attention,
}

NUMPY: dict[str, Function] = {
    "reduce_sum": lambda x: x.sum(-1),
    "matmul": lambda a, b: a @ b,
    "vecmat": lambda a, b: a @ b,
}


def main() -> None:
    """Serve `numpy` or `torch:DEVICE`, on so many threads."""
    arrays, threads = sys.argv[1:]
    if arrays != "numpy" and "torch.nn.functional" in sys.modules:
        torch.set_num_threads(int(threads))
    # A tensor among canaries is a view, and stock PyTorch should get what its users give it.
    serve(NUMPY if arrays == "numpy" else TORCH, arrays, canaries=False)
