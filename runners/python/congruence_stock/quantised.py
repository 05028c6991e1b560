"""Quantised formats, in PyTorch's plain ops."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn import functional

from congruence._worker import Function

from . import ggml
from .rows import rms_norm

E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


def spread(grid: Any, like: Any) -> Any:
    """Give each element of a matrix the scale of its block."""
    if grid.numel() == 1:
        return grid.reshape(())
    rows, cols = like.shape[:-1].numel(), like.shape[-1]
    tall, wide = (block_length(*it) for it in zip((rows, cols), grid.shape, strict=True))
    return grid.repeat_interleave(tall, 0).repeat_interleave(wide, 1)[:rows, :cols].view(like.shape)


def block_length(length: int, count: int) -> int:
    """The last block may be short if the others have a power of two of at least 16."""
    least = -(-length // count)
    rounded = 1 << (least - 1).bit_length()
    return rounded if count > 1 and rounded >= 16 and -(-length // rounded) == count else least


def limits(dtype: str) -> Any:
    return (torch.finfo if "float" in dtype else torch.iinfo)(getattr(torch, dtype))


def quantize_linear(x: Any, scale: Any, dtype: str, zero_point: Any = None) -> Any:
    level = x.float() / spread(scale, x)
    if "int" in dtype:
        level = level.round() + (0 if zero_point is None else spread(zero_point, x))
    return level.clamp(limits(dtype).min, limits(dtype).max).to(getattr(torch, dtype))


def dequantize_linear(x: Any, scale: Any, out: Any, zero_point: Any = None) -> None:
    out.copy_((x.float() - (0 if zero_point is None else spread(zero_point, x))) * spread(scale, x))


def quantize_dynamic(x: Any, dtype: str, block_rows: int, block_cols: int) -> Any:
    rows, top = x.float().reshape(-1, x.shape[-1]), limits(dtype).max
    block = [
        min(it or whole, whole)
        for it, whole in zip((block_rows, block_cols), rows.shape, strict=True)
    ]
    scale = functional.max_pool2d(rows.abs()[None], block, ceil_mode=True)[0] / top
    step = scale.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)[
        : len(rows), : rows.shape[1]
    ]
    level = torch.where(step == 0, 0, rows / step).clamp(-top, top).view(x.shape)
    return (level.round() if dtype == "int8" else level).to(getattr(torch, dtype)), scale


def rms_norm_quantize(x: Any, weight: Any, dtype: str, eps: float) -> Any:
    return quantize_dynamic(rms_norm(x.float(), eps, weight.float()), dtype, 1, 0)


def product(a: Any, weights: Any, bias: Any) -> Any:
    return functional.linear(a.float(), weights, None if bias is None else bias.float())


def scaled_matmul(
    a: Any, b: Any, scale_a: Any, scale_b: Any, transpose_b: bool, out: Any, bias: Any = None
) -> None:
    weights = b.float() * spread(scale_b, b)
    out.copy_(product(a.float() * spread(scale_a, a), weights if transpose_b else weights.T, bias))


def matmul_integer(
    a: Any, b: Any, transpose_b: bool, a_zero_point: Any = None, b_zero_point: Any = None
) -> Any:
    # A GPU has no product of int32.
    rows = a.cpu().int() - (0 if a_zero_point is None else a_zero_point.cpu().reshape(-1, 1))
    cols = (b.T if transpose_b else b).cpu().int()
    return rows @ (cols - (0 if b_zero_point is None else b_zero_point.cpu()))


def unpacked(x: Any) -> Any:
    return torch.stack([x & 15, x >> 4], -1).flatten(-2).long()


def packed(codes: Any) -> Any:
    return (codes[..., 0::2] + 16 * codes[..., 1::2]).to(torch.uint8)


def of_groups(grid: Any, cols: int) -> Any:
    return grid.repeat_interleave(block_length(cols, grid.shape[-1]), -1)[..., :cols]


def zeros_of(zero_points: Any, signed: bool, cols: int) -> Any:
    return (0 if signed else 8) if zero_points is None else of_groups(zero_points, cols)


def quantize_int4(x: Any, scales: Any, signed: bool, zero_points: Any = None) -> Any:
    cols = x.shape[-1]
    level = (x.float() / of_groups(scales, cols).float()).round() + zeros_of(
        zero_points, signed, cols
    )
    return packed(level.clamp(-8 * signed, 15 - 8 * signed).long() & 15)


def int4(x: Any, scales: Any, signed: bool, zero_points: Any) -> Any:
    levels, cols = unpacked(x), 2 * x.shape[-1]
    levels = (levels ^ 8) - 8 if signed else levels
    return (levels - zeros_of(zero_points, signed, cols)) * of_groups(scales, cols).float()


def steps_of(scales: Any, format: str) -> Any:
    mx = format == "mxfp4"
    steps = scales.contiguous().view(torch.float8_e8m0fnu if mx else torch.float8_e4m3fn).float()
    return steps.repeat_interleave(32 if mx else 16, -1)


def fp4(x: Any, scales: Any, format: str, tensor_scale: Any) -> Any:
    sizes = torch.tensor(E2M1, device=x.device)
    values = torch.cat([sizes, -sizes])[unpacked(x)] * steps_of(scales, format)
    return values if tensor_scale is None else values * tensor_scale


def quantize_fp4(x: Any, format: str, scale_rounding: str, tensor_scale: Any = None) -> Any:
    x, whole = x.float(), 1 if tensor_scale is None else tensor_scale
    largest = x.abs().unflatten(-1, (-1, 32 if format == "mxfp4" else 16)).amax(-1)
    if format == "mxfp4":
        fraction, exponent = largest.frexp()
        raised = exponent + 124 + ((fraction > 0.75) & (scale_rounding == "ceil"))
        scales = torch.where(largest == 0, 0, raised).clamp(0, 254).to(torch.uint8)
    else:
        scales = (largest / 6 / whole).clamp(max=448).to(torch.float8_e4m3fn).view(torch.uint8)
    step = steps_of(scales, format) * whole
    size, sizes = torch.where(step == 0, 0, x.abs() / step), torch.tensor(E2M1, device=x.device)
    # Of two that are as near, the even code.
    low, high = (
        torch.bucketize(size.contiguous(), (sizes[1:] + sizes[:-1]) / 2, right=it)
        for it in (False, True)
    )
    return packed(torch.where(low % 2 == 0, low, high) + 8 * x.signbit()), scales


OPS: dict[str, Function] = {
    "quantize_linear": quantize_linear,
    "dequantize_linear": dequantize_linear,
    "quantize_dynamic": quantize_dynamic,
    "rms_norm_quantize": rms_norm_quantize,
    "scaled_matmul": scaled_matmul,
    "matmul_integer": matmul_integer,
    "quantize_int4": quantize_int4,
    "dequantize_int4": lambda x, scales, signed, zero_points=None: int4(
        x, scales, signed, zero_points
    ).to(scales.dtype),
    "matmul_int4": lambda a, b, scales, signed, zero_points=None, bias=None: product(
        a, int4(b, scales, signed, zero_points), bias
    ).to(a.dtype),
    "quantize_fp4": quantize_fp4,
    "dequantize_fp4": lambda x, scales, format, out, tensor_scale=None: out.copy_(
        fp4(x, scales, format, tensor_scale)
    ),
    "matmul_fp4": lambda a, b, scales, format, tensor_scale=None, bias=None: product(
        a, fp4(b, scales, format, tensor_scale), bias
    ).to(a.dtype),
    "quantize_ggml": lambda x, format: ggml.encoded(x.float(), format),
    "dequantize_ggml": lambda x, format, out: out.copy_(ggml.decoded(x, format)),
    "matmul_ggml": lambda a, b, format, bias=None: product(a, ggml.decoded(b, format), bias).to(
        a.dtype
    ),
}
