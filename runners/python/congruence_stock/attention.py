"""Attention, and the rotations that go before it."""

from __future__ import annotations

import itertools
import math
from typing import Any

import torch
from torch.nn import functional

from congruence._worker import Function

from .common import composite


def causal_mask(x: Any) -> Any:
    future = torch.ones(x.shape[-2:], dtype=torch.bool, device=x.device).triu(1)
    return x.masked_fill(future, -math.inf)


def turned(x: Any, cos: Any, sin: Any, layout: str, heads_first: bool) -> Any:
    """`cos` and `sin` end in an axis of tokens and one of pairs."""
    cos, sin = (it.unsqueeze(-3 if heads_first else -2) for it in (cos, sin))
    x, rest = x.tensor_split([2 * cos.shape[-1]], -1)
    first, second = x.chunk(2, -1) if layout == "half" else (x[..., 0::2], x[..., 1::2])
    halves = [first * cos - second * sin, first * sin + second * cos]
    out = torch.cat(halves, -1) if layout == "half" else torch.stack(halves, -1).flatten(-2)
    return torch.cat([out, rest], -1)


def places(x: Any, positions: Any, heads_first: bool) -> Any:
    seq = x.shape[-2 if heads_first else -3]
    return torch.arange(seq, device=x.device) if positions is None else positions.long()


@composite
def rope(
    x: Any,
    base: float,
    layout: str,
    offset: int,
    heads_first: bool,
    rotary_dim: int,
    factor: float,
    attention_factor: float,
    positions: Any = None,
    frequencies: Any = None,
) -> Any:
    dim = rotary_dim or x.shape[-1]
    if frequencies is None:
        frequencies = 1 / base ** (torch.arange(0, dim, 2, device=x.device).float() / dim)
    angles = (places(x, positions, heads_first) + offset).float()[..., None] * (
        frequencies / factor
    )
    cos, sin = angles.cos() * attention_factor, angles.sin() * attention_factor
    return turned(x, cos, sin, layout, heads_first)


@composite
def apply_rotary(
    x: Any, cosines: Any, sines: Any, layout: str, heads_first: bool, positions: Any = None
) -> Any:
    if cosines.dim() == 2:
        cosines, sines = (it[places(x, positions, heads_first)] for it in (cosines, sines))
    return turned(x, cosines, sines, layout, heads_first)


def attention(
    q: Any,
    k: Any,
    v: Any,
    causal: bool | str,
    scale: float,
    window: int,
    softcap: float,
    return_lse: bool,
    mask: Any = None,
    sinks: Any = None,
    alibi_slopes: Any = None,
) -> Any:
    is_shared, (seq_q, seq_k) = q.shape[:-2] != k.shape[:-2], (q.shape[-2], k.shape[-2])
    ahead = torch.arange(seq_k, device=q.device) - torch.arange(seq_q, device=q.device)[:, None]
    own = ahead - (seq_k - seq_q) * (causal == "bottom_right")
    hidden = ((own > 0) & bool(causal or window)) | ((own <= -window) & bool(window))
    if not (softcap or return_lse or sinks is not None or alibi_slopes is not None):
        # PyTorch takes a mask or its own diagonal, and not both.
        if window or causal == "bottom_right" or (causal and mask is not None):
            mask = q.new_zeros(()) if mask is None else mask
            mask, causal = mask.expand(*q.shape[:-1], seq_k).masked_fill(hidden, -math.inf), False
        return functional.scaled_dot_product_attention(
            q, k, v, mask, is_causal=bool(causal), scale=scale, enable_gqa=is_shared
        )
    if is_shared:
        k, v = (it.repeat_interleave(q.shape[-3] // it.shape[-3], -3) for it in (k, v))
    scores = q.float() @ k.float().mT * scale
    scores = softcap * (scores / softcap).tanh() if softcap else scores
    scores = scores if mask is None else scores + mask
    if alibi_slopes is not None:
        distance = (ahead - (seq_k - seq_q) * (causal is not True)).abs()
        scores = scores - alibi_slopes[:, None, None] * distance
    scores = scores.masked_fill(hidden, -math.inf)
    if sinks is not None:
        scores = torch.cat([scores, sinks[:, None, None].expand(*scores.shape[:-1], 1)], -1)
    is_blind = (scores == -math.inf).all(-1, keepdim=True)
    weights = scores.masked_fill(is_blind, 0).softmax(-1).masked_fill(is_blind, 0)
    out = (weights[..., :seq_k] @ v.float()).to(q.dtype)
    return {"out": out, "lse": scores.logsumexp(-1)} if return_lse else out


def of_tokens(q: Any, k: Any, v: Any, causal: bool, *options: Any) -> Any:
    """One sequence, as [tokens, heads, dim]. Its last query sees every key."""
    if not len(q) or not len(k):
        return q.new_zeros(*q.shape[:-1], v.shape[-1])
    q, k, v = (it.transpose(0, 1) for it in (q, k, v))
    scale, window, softcap = options
    diagonal = "bottom_right" if causal or window else False
    return attention(q, k, v, diagonal, scale, window, softcap, return_lse=False).transpose(0, 1)


def varlen_attention(
    q: Any,
    k: Any,
    v: Any,
    cu_seqlens_q: Any,
    cu_seqlens_k: Any,
    causal: bool,
    scale: float,
    window: int,
    softcap: float,
) -> Any:
    queries, keys = (
        itertools.starmap(slice, itertools.pairwise(it.tolist()))
        for it in (cu_seqlens_q, cu_seqlens_k)
    )
    pairs = zip(queries, keys, strict=True)
    return torch.cat(
        [of_tokens(q[own], k[seen], v[seen], causal, scale, window, softcap) for own, seen in pairs]
    )


def paged_attention(
    q: Any,
    k: Any,
    v: Any,
    block_table: Any,
    lengths: Any,
    scale: float,
    window: int,
    softcap: float,
) -> Any:
    outs = []
    for query, pages, length in zip(q, block_table.long(), lengths.tolist(), strict=True):
        keys, values = (
            it[pages[: -(-length // k.shape[1])]].flatten(0, 1)[:length] for it in (k, v)
        )
        outs.append(of_tokens(query[None], keys, values, False, scale, window, softcap))
    return torch.cat(outs)


OPS: dict[str, Function] = {
    "causal_mask": causal_mask,
    "rope": rope,
    "apply_rotary": apply_rotary,
    "attention": attention,
    "varlen_attention": varlen_attention,
    "paged_attention": paged_attention,
}
