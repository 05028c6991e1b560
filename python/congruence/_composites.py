"""PyTorch's fused ops as the steps that a kernel may round between."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions

aten = torch.ops.aten

DECOMPOSED = """
    _fused_rms_norm _fused_rms_norm_backward _log_softmax _log_softmax_backward_data
    _native_batch_norm_legit_no_training _softmax _softmax_backward_data addcdiv addcmul addmv binary_cross_entropy_with_logits
    elu elu_backward gelu gelu_backward glu hardsigmoid hardswish leaky_relu leaky_relu_backward lerp
    log_sigmoid_forward logaddexp logsumexp mish mish_backward mse_loss mse_loss_backward native_batch_norm
    native_batch_norm_backward native_group_norm native_group_norm_backward native_layer_norm
    native_layer_norm_backward nll_loss_forward sigmoid_backward silu silu_backward softplus softplus_backward
    tanh_backward"""


def _plus(product: Any, added: Any, beta: float = 1, alpha: float = 1) -> Any:
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + (added if beta == 1 else added * beta)


def _convolution(x: Any, weight: Any, bias: Any, *rest: Any) -> Any:
    if bias is None:
        return NotImplemented
    return aten.convolution(x, weight, None, *rest) + bias.view(-1, *[1] * (x.dim() - 2))


def _var_mean(x: Any, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    dims = list(dim or range(x.dim()))
    count = math.prod(x.shape[it] for it in dims) - (1 if correction is None else correction)
    mean = x.mean(dims, keepdim=True)
    centred = x - mean
    variance = (centred * centred).sum(dims, keepdim=keepdim) / count
    return variance, mean.view(variance.shape)


def _vector_norm(
    x: Any, order: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    if order != 2 or x.is_complex():
        return NotImplemented
    return (x * x).sum(dim, keepdim=keepdim).sqrt()


def _safe_softmax(x: Any, dim: int, dtype: Any = None) -> Any:
    return torch.where((x == -math.inf).all(dim, keepdim=True), 0, x.softmax(dim))


def _grouped_mm(a: Any, b: Any, offs: Any = None, bias: Any = None, out_dtype: Any = None) -> Any:
    """`offs` has the end of each group along the axis that the matrices of two axes share or lack."""
    if offs is None:
        return a.bmm(b)
    groups = [slice(*it) for it in itertools.pairwise([0, *offs.tolist()])]
    if a.dim() == b.dim():
        return torch.stack([a[:, it].mm(b[it]) for it in groups])
    if a.dim() == 3:
        return _grouped_mm(b.mT, a.mT, offs).mT
    rest = a.new_zeros(len(a) - groups[-1].stop, b.shape[-1])
    return torch.cat([*(a[it].mm(matrix) for it, matrix in zip(groups, b, strict=True)), rest])


def _scaled_mm(a: Any, b: Any, scale_a: Any, scale_b: Any, bias: Any = None, *_: Any) -> Any:
    """With one scale for each tensor, or for each row and column."""
    product = a.double().mm(b.double()) * scale_a * scale_b
    return product if bias is None else product + bias


@functools.cache
def stand_ins() -> dict[Any, Callable[..., Any]]:
    """For the products that PyTorch does not have in f64."""
    named: dict[str, Callable[..., Any]] = {"_grouped_mm": _grouped_mm, "_scaled_mm": _scaled_mm}
    return {getattr(aten, name).default: it for name, it in named.items() if hasattr(aten, name)}


@functools.cache
def composites() -> dict[Any, Callable[..., Any]]:
    """Each gives NotImplemented where it has nothing to take apart."""
    listed = [getattr(aten, name) for name in DECOMPOSED.split() if hasattr(aten, name)]
    return {
        **get_decompositions(listed),
        **stand_ins(),
        aten.addmm.default: lambda added, a, b, **scales: _plus(a.mm(b), added, **scales),
        aten.baddbmm.default: lambda added, a, b, **scales: _plus(a.bmm(b), added, **scales),
        aten.convolution.default: _convolution,
        aten.var_mean.correction: _var_mean,
        aten.var.correction: lambda *args, **kwargs: _var_mean(*args, **kwargs)[0],
        aten.std.correction: lambda *args, **kwargs: _var_mean(*args, **kwargs)[0].sqrt(),
        aten.linalg_vector_norm.default: _vector_norm,
        aten._safe_softmax.default: _safe_softmax,
    }
