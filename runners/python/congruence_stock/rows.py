"""Reductions, scans, orders, softmax, norms and losses."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch.nn import functional

from congruence._worker import Function

from .common import composite

ALONG = {
    "reduce_sum": torch.sum,
    "reduce_mean": torch.mean,
    "reduce_max": torch.amax,
    "reduce_min": torch.amin,
    "reduce_prod": torch.prod,
    "vector_norm": lambda x, axis: torch.linalg.vector_norm(x, dim=axis),
    **{
        name: getattr(torch, name)
        for name in ["all", "any", "argmax", "argmin", "cumprod", "cumsum", "logsumexp"]
    },
}


def along(function: Any) -> Function:
    return lambda x, axis: function(x, int(axis))


def masked(name: str) -> Function:
    def plain(x: Any, axis: float, mask: Any = None) -> Any:
        if mask is None:
            return getattr(torch, name)(x, int(axis))
        return getattr(torch, name)(x.float() + mask.float(), int(axis)).to(x.dtype)

    return plain


def compensated_sum(x: Any, axis: float) -> Any:
    # PyTorch has none, and what its users write is a wider sum. Apple's GPUs have no f64.
    return (x.cpu() if x.is_mps else x).sum(int(axis), dtype=torch.float64).to(x.dtype)


@composite
def selective_scan(
    u: Any,
    delta: Any,
    a: Any,
    b: Any,
    c: Any,
    delta_softplus: bool,
    d: Any = None,
    z: Any = None,
    delta_bias: Any = None,
) -> Any:
    delta = delta if delta_bias is None else delta + delta_bias[:, None]
    delta = functional.softplus(delta) if delta_softplus else delta
    state, steps = a.new_zeros(len(u), *a.shape), []
    for at in range(u.shape[-1]):
        step = delta[..., at, None]
        state = (step * a).exp() * state + step * b[:, None, :, at] * u[..., at, None]
        steps.append((state * c[:, None, :, at]).sum(-1))
    out = torch.stack(steps, -1)
    out = out if d is None else out + u * d[:, None]
    return out if z is None else out * functional.silu(z)


@composite
def top_p(x: Any, p: float) -> Any:
    ordered = x.sort(descending=True).values
    before = functional.pad(ordered.softmax(-1).cumsum(-1)[..., :-1], (1, 0))
    kept = (before < p).sum(-1, keepdim=True).clamp(min=1)
    return x.masked_fill(x < ordered.gather(-1, kept - 1), -math.inf)


@composite
def route_experts(x: Any, k: int, scoring: str, normalize: bool) -> Any:
    indices = x.topk(k).indices
    shares = (x.softmax(-1) if scoring == "softmax" else x.sigmoid()).gather(-1, indices)
    return shares / shares.sum(-1, keepdim=True) if normalize else shares, indices


def layer_norm(x: Any, eps: float, weight: Any = None, bias: Any = None) -> Any:
    return functional.layer_norm(x, x.shape[-1:], weight, bias, eps)


def rms_norm(x: Any, eps: float, weight: Any = None, bias: Any = None) -> Any:
    if bias is None:
        return functional.rms_norm(x, x.shape[-1:], weight, eps)
    wide = functional.rms_norm(
        x.float(), x.shape[-1:], None if weight is None else weight.float(), eps
    )
    return (wide + bias.float()).to(x.dtype)


def add_rms_norm(x: Any, residual: Any, weight: Any, eps: float) -> Any:
    total = x + residual
    return rms_norm(total, eps, weight), total


def add_layer_norm(x: Any, residual: Any, weight: Any, eps: float, bias: Any = None) -> Any:
    total = x + residual
    return layer_norm(total, eps, weight, bias), total


def batch_norm(
    x: Any, running_mean: Any, running_var: Any, eps: float, weight: Any = None, bias: Any = None
) -> Any:
    return functional.batch_norm(x, running_mean, running_var, weight, bias, eps=eps)


def of_classes(loss: Function, x: Any, target: Any, ignore_index: float, **options: Any) -> Any:
    rows = x.reshape(-1, x.shape[-1])
    losses = loss(rows, target.reshape(-1).long(), ignore_index=int(ignore_index), **options)
    return losses.reshape(target.shape) if losses.dim() else losses


def cross_entropy(
    x: Any, target: Any, reduction: str, ignore_index: float, label_smoothing: float
) -> Any:
    options = {"reduction": reduction, "label_smoothing": label_smoothing}
    return of_classes(functional.cross_entropy, x, target, ignore_index, **options)


def nll_loss(x: Any, target: Any, reduction: str, ignore_index: float) -> Any:
    return of_classes(functional.nll_loss, x, target, ignore_index, reduction=reduction)


def loss(name: str) -> Function:
    return lambda x, target, reduction: getattr(functional, name)(x, target, reduction=reduction)


OPS: dict[str, Function] = {
    **{name: along(function) for name, function in ALONG.items()},
    "compensated_sum": compensated_sum,
    "var": lambda x, axis, correction: x.var(int(axis), correction=correction),
    "std": lambda x, axis, correction: x.std(int(axis), correction=correction),
    "selective_scan": selective_scan,
    "topk": lambda x, k, axis: x.topk(k, int(axis)),
    "sort": lambda x, axis, descending: x.sort(int(axis), descending),
    "top_p": top_p,
    "route_experts": route_experts,
    "softmax": masked("softmax"),
    "log_softmax": masked("log_softmax"),
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "add_rms_norm": add_rms_norm,
    "add_layer_norm": composite(add_layer_norm),
    "batch_norm": batch_norm,
    "group_norm": lambda x, groups, eps, weight=None, bias=None: functional.group_norm(
        x, groups, weight, bias, eps
    ),
    "normalize": composite(lambda x, axis, eps: functional.normalize(x, dim=int(axis), eps=eps)),
    "cross_entropy": composite(cross_entropy),
    "nll_loss": composite(nll_loss),
    **{
        name: composite(loss(name))
        for name in ["mse_loss", "l1_loss", "binary_cross_entropy_with_logits", "kl_div"]
    },
    "huber_loss": composite(
        lambda x, target, reduction, delta: functional.huber_loss(x, target, reduction, delta)
    ),
}
