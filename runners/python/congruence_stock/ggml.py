"""ggml's blocks, in PyTorch's plain ops."""

from __future__ import annotations

from typing import Any

import torch

# The bytes of each part of a block, in order.
PARTS = {
    "q4_0": {"scale": 2, "low": 16},
    "q4_1": {"scale": 2, "least": 2, "low": 16},
    "q5_0": {"scale": 2, "high": 4, "low": 16},
    "q5_1": {"scale": 2, "least": 2, "high": 4, "low": 16},
    "q8_0": {"scale": 2, "low": 32},
    "q2_k": {"subs": 16, "low": 64, "scale": 2, "least": 2},
    "q3_k": {"high": 32, "low": 64, "subs": 12, "scale": 2},
    "q4_k": {"scale": 2, "least": 2, "subs": 12, "low": 128},
    "q5_k": {"scale": 2, "least": 2, "subs": 12, "high": 32, "low": 128},
    "q6_k": {"low": 128, "high": 64, "subs": 16, "scale": 2},
    "mxfp4": {"scale": 1, "low": 16},
}


def fields(data: Any, bits: int, run: int) -> Any:
    """Unpack runs of bytes: the lowest field of each byte of a run comes first, and then the next."""
    runs = data.long().unflatten(-1, (-1, 1, run))
    shifts = torch.arange(0, 8, bits, device=data.device)[:, None]
    return ((runs >> shifts) % (1 << bits)).flatten(-3)


def decoded(x: Any, format: str) -> Any:
    lengths = PARTS[format]
    blocks = x.reshape(-1, sum(lengths.values())).split(list(lengths.values()), -1)
    parts = {
        name: it.clone(memory_format=torch.contiguous_format)
        for name, it in zip(lengths, blocks, strict=True)
    }
    for name in parts.keys() & {"scale", "least"} if format != "mxfp4" else ():
        parts[name] = parts[name].view(torch.float16).float()
    values = of_256(parts, format) if format.endswith("k") else of_32(parts, format)
    return values.reshape(*x.shape[:-1], -1)


def of_32(parts: dict[str, Any], format: str) -> Any:
    if format == "q8_0":
        return parts["low"].view(torch.int8) * parts["scale"]
    levels = fields(parts["low"], 4, 16)
    if format == "mxfp4":
        doubled = torch.tensor([0, 1, 2, 3, 4, 6, 8, 12], device=levels.device)
        return torch.cat([doubled, -doubled])[levels] * (parts["scale"].float() - 128).exp2()
    if "high" in parts:
        levels += 16 * fields(parts["high"], 1, 1)
    if "least" in parts:
        return levels * parts["scale"] + parts["least"]
    return (levels - (16 if "high" in parts else 8)) * parts["scale"]


def of_256(parts: dict[str, Any], format: str) -> Any:
    low, subs, floors = parts["low"], parts["subs"].long(), None
    if format == "q2_k":
        levels, scales, floors = fields(low, 2, 32), subs % 16, subs >> 4
    elif format == "q3_k":
        levels = fields(low, 2, 32) + 4 * fields(parts["high"], 1, 32) - 4
        scales = fields(subs[:, :8], 4, 8) + 16 * fields(subs[:, 8:], 2, 4) - 32
    elif format == "q6_k":
        levels = fields(low, 4, 64) + 16 * fields(parts["high"], 2, 32) - 32
        scales = parts["subs"].view(torch.int8)
    else:
        levels = fields(low, 4, 32) + (16 * fields(parts["high"], 1, 32) if "high" in parts else 0)
        first, second, shared = subs.chunk(3, -1)
        scales = torch.cat([first % 64, shared % 16 + (first >> 6) * 16], -1)
        floors = torch.cat([second % 64, (shared >> 4) + (second >> 6) * 16], -1)
    values = (parts["scale"] * scales)[..., None] * levels.unflatten(-1, (scales.shape[-1], -1))
    return values if floors is None else values - (parts["least"] * floors)[..., None]


def encoded(x: Any, format: str) -> Any:
    blocks, names = x.reshape(-1, 32), PARTS[format]
    top, least = (31 if "high" in names else 15), blocks.amin(-1, keepdim=True)
    if format == "q8_0":
        scale, zero = blocks.abs().amax(-1, keepdim=True) / 127, 0
    elif "least" in names:
        scale, zero, blocks = (blocks.amax(-1, keepdim=True) - least) / top, 0, blocks - least
    else:
        zero = (top + 1) // 2
        scale = blocks.gather(-1, blocks.abs().argmax(-1, keepdim=True)) / -zero
    scaled = blocks * torch.where(scale == 0, 0, 1 / scale)
    parts = {"scale": scale.half().view(torch.uint8), "least": least.half().view(torch.uint8)}
    if format == "q8_0":
        # Halves round away from zero.
        parts["low"] = (scaled.trunc() + (2 * scaled.frac()).trunc()).long() % 256
    else:
        levels = (scaled + (zero + 0.5)).long().clamp(max=top)
        parts["low"] = levels[:, :16] % 16 + levels[:, 16:] % 16 * 16
        parts["high"] = ((levels >> 4).view(-1, 4, 8) << torch.arange(8, device=x.device)).sum(-1)
    return torch.cat([parts[name].to(torch.uint8) for name in names], -1).reshape(*x.shape[:-1], -1)
