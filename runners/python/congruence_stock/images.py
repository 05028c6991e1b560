"""Convolutions, pools and resampling."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch.nn import functional

from congruence._worker import Function

from .common import composite, wholes

# A number for each axis, such as 2 or "2,1".
Each = int | str


def ends(padding: Each, rank: int) -> tuple[list[int], list[int]]:
    both = wholes(padding, 2 * rank)
    return both[:rank], both[rank:]


def padded(x: Any, before: list[int], after: list[int], value: float = 0) -> Any:
    pairs = reversed(list(zip(before, after, strict=True)))
    return functional.pad(x, [it for pair in pairs for it in pair], value=value)


def convolution(rank: int) -> Function:
    def convolve(
        x: Any,
        weight: Any,
        stride: Each,
        padding: Each,
        dilation: Each,
        groups: int,
        bias: Any = None,
    ) -> Any:
        before, after = ends(padding, rank)
        if before != after:
            x, before = padded(x, before, after), [0] * rank
        return getattr(functional, f"conv{rank}d")(
            x, weight, bias, wholes(stride, rank), before, wholes(dilation, rank), groups
        )

    return convolve


def transposed(rank: int) -> Function:
    def convolve(
        x: Any,
        weight: Any,
        stride: Each,
        padding: Each,
        dilation: Each,
        groups: int,
        output_padding: Each,
        bias: Any = None,
    ) -> Any:
        before, after = ends(padding, rank)
        out = getattr(functional, f"conv_transpose{rank}d")(
            x,
            weight,
            bias,
            wholes(stride, rank),
            before if before == after else 0,
            wholes(output_padding, rank),
            groups,
            wholes(dilation, rank),
        )
        return (
            out if before == after else padded(out, [-it for it in before], [-it for it in after])
        )

    return convolve


def max_pool(rank: int) -> Function:
    def pool(
        x: Any, kernel: Each, stride: Each, padding: Each, dilation: Each, ceil_mode: bool
    ) -> Any:
        before, after = ends(padding, rank)
        if before != after:
            x, before = padded(x, before, after, -math.inf), [0] * rank
        return getattr(functional, f"max_pool{rank}d")(
            x, wholes(kernel, rank), wholes(stride, rank), before, wholes(dilation, rank), ceil_mode
        )

    return pool


def avg_pool(rank: int) -> Function:
    def pool(
        x: Any,
        kernel: Each,
        stride: Each,
        padding: Each,
        dilation: Each,
        ceil_mode: bool,
        count_include_pad: bool,
    ) -> Any:
        (before, after), taps, steps = (
            ends(padding, rank),
            wholes(kernel, rank),
            wholes(stride, rank),
        )
        if before == after and dilation == 1:
            average = getattr(functional, f"avg_pool{rank}d")
            return average(x, taps, steps, before, ceil_mode, count_include_pad)
        # PyTorch's pools take neither uneven padding nor dilation, and its convolutions do.
        spare = [(it - 1) * ceil_mode for it in steps]

        def sums(planes: Any, value: float) -> Any:
            whole = padded(
                padded(planes.flatten(0, 1)[:, None], before, after, value), [0] * rank, spare
            )
            convolve = getattr(functional, f"conv{rank}d")
            return convolve(
                whole, whole.new_ones(1, 1, *taps), None, steps, 0, wholes(dilation, rank)
            )

        means = (sums(x.float(), 0) / sums(torch.ones_like(x).float(), count_include_pad)).to(
            x.dtype
        )
        starts = zip(x.shape[2:], before, steps, strict=True)
        kept = [
            slice(-(-(size + pad) // step) if ceil_mode else None) for size, pad, step in starts
        ]
        return means[(..., *kept)].unflatten(0, x.shape[:2])[:, :, 0]

    # The CPU has no 16-bit pool of volumes.
    return composite(pool) if rank == 3 else pool


@composite
def interpolate(x: Any, size: Each, mode: str, align_corners: bool, asymmetric: bool) -> Any:
    lengths = wholes(size, 2)
    if mode.startswith("nearest"):
        return functional.interpolate(x, lengths, mode="nearest" if asymmetric else mode)
    if not asymmetric:
        return functional.interpolate(x, lengths, mode=mode, align_corners=align_corners)
    places = [
        (2 * torch.arange(to, device=x.device) * (had / to) + 1) / had - 1
        for had, to in zip(x.shape[2:], lengths, strict=True)
    ]
    grid = torch.stack(torch.meshgrid(*places, indexing="ij")[::-1], -1).expand(len(x), -1, -1, -1)
    return functional.grid_sample(x, grid, mode, "border", align_corners=False)


OPS: dict[str, Function] = {
    **{f"conv{rank}d": convolution(rank) for rank in (1, 2, 3)},
    **{f"conv_transpose{rank}d": transposed(rank) for rank in (1, 2, 3)},
    **{f"max_pool{rank}d": max_pool(rank) for rank in (1, 2, 3)},
    **{f"avg_pool{rank}d": avg_pool(rank) for rank in (1, 2, 3)},
    "adaptive_avg_pool2d": lambda x, output_size: functional.adaptive_avg_pool2d(
        x, wholes(output_size, 2)
    ),
    "adaptive_max_pool2d": lambda x, output_size: functional.adaptive_max_pool2d(
        x, wholes(output_size, 2)
    ),
    "interpolate": interpolate,
    "grid_sample": composite(
        lambda x, grid, mode, padding_mode, align_corners: functional.grid_sample(
            x, grid, mode, padding_mode, align_corners
        )
    ),
    "upsample": lambda x, factor: functional.interpolate(x, scale_factor=factor),
}
