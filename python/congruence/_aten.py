"""Which op of the catalogue a call of one of PyTorch's ATen ops is."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ._arrays import tensor_of
from ._core import Call

# They make, copy or pick elements, and compute none.
MOVES = """
    _local_scalar_dense _unsafe_view alias arange clone copy detach empty empty_like fill full full_like
    index index_select lift_fresh lift_fresh_copy new_empty new_empty_strided new_full new_ones new_zeros
    ones ones_like repeat scalar_tensor select_backward slice_backward stack zero zeros zeros_like"""

OF_X = """
    abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh erf erfc exp exp2 expm1 floor hardsigmoid
    hardswish isinf isnan log log10 log1p log2 mish neg reciprocal relu round rsqrt sigmoid sign silu sin sinh
    sqrt tan tanh trunc"""
OF_A_AND_B = "atan2 copysign eq floor_divide fmod ge gt le lt maximum minimum ne remainder"
REDUCTIONS = {
    "sum": "reduce_sum",
    "mean": "reduce_mean",
    "amax": "reduce_max",
    "amin": "reduce_min",
}
REDUCTIONS |= {
    "prod": "reduce_prod",
    "logsumexp": "logsumexp",
    "argmax": "argmax",
    "argmin": "argmin",
}
LOSSES = ("none", "mean", "sum")


class Form(NamedTuple):
    """A call of an op. `outputs` has its name for each of ATen's results, or None where it has none."""

    op: str
    inputs: dict[str, Any]
    attributes: dict[str, Any]
    outputs: tuple[str | None, ...] = ("",)

    def call(self, output: str = "") -> Call:
        """Raises ValueError, with what the op does take."""
        given = {name: it for name, it in self.inputs.items() if it is not None}
        tensors = {name: tensor_of(it) for name, it in given.items()}
        attributes = {
            name: ",".join(map(str, it)) if isinstance(it, (list, tuple)) else it
            for name, it in self.attributes.items()
        }
        call = Call(self.op, tensors, json.dumps(attributes))
        return call.for_output(output) if output else call


class NoFormError(Exception):
    """The call has an option that its op lacks."""


Rule = Callable[..., Form]
RULES: dict[str, Rule] = {}


def name_of(op: Any) -> str:
    name: str = op.overloadpacket.__name__
    return name.removesuffix("_")


def computes(op: Any) -> bool:
    return not op.is_view and name_of(op) not in MOVES.split()


def form_of(op: Any, args: Any, kwargs: dict[str, Any]) -> Form | None:
    rule, schema = RULES.get(name_of(op)), op._schema.arguments
    named = {it.name: it.default_value for it in schema if it.has_default_value()}
    named |= dict(zip((it.name for it in schema), args, strict=False)) | kwargs
    named = {"x" if name in ("self", "input") else name: it for name, it in named.items()}
    try:
        return rule(op=name_of(op), **named) if rule else None
    except NoFormError:
        return None


def rule(names: str) -> Callable[[Rule], Rule]:
    """A rule gets `op` and each of ATen's arguments by name, with `x` for `self` and `input`."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def require(condition: object) -> None:
    if not condition:
        raise NoFormError


def form(op: str, inputs: dict[str, Any], *outputs: str | None, **attributes: Any) -> Form:
    return Form(op, inputs, attributes, outputs or ("",))


def reals(*values: Any) -> list[torch.Tensor]:
    """Numbers, and integers that f32 holds, as floats of one shape."""
    tensors = [torch.as_tensor(it) for it in values]
    require(all(it.is_floating_point() or (it.float() == it.double()).all() for it in tensors))
    floats = (it if it.dtype in (torch.float16, torch.bfloat16) else it.float() for it in tensors)
    return list(torch.broadcast_tensors(*floats))  # type: ignore[no-untyped-call]


def pair(op: str, a: Any, b: Any) -> Form:
    return form(op, dict(zip("ab", reals(a, b), strict=True)))


def along(x: torch.Tensor, dim: Any) -> tuple[torch.Tensor, int]:
    """Several axes become a last one. None, or no axes, means all."""
    x, dims = torch.atleast_1d(x), [dim] if isinstance(dim, int) else dim  # type: ignore[no-untyped-call]
    if dims and len(dims) == 1:
        return x, dims[0]
    dims = dims or range(x.dim())
    return x.movedim(tuple(dims), tuple(range(-len(dims), 0))).flatten(-len(dims)), -1


@rule(OF_X)
def _unary(op: str, x: Any, decimals: int = 0) -> Form:
    require(not decimals)
    return form(
        "logical_not" if x.dtype == torch.bool and "not" in op else op,
        {"x": x if "not" in op else reals(x)[0]},
    )


@rule(OF_A_AND_B)
def _binary(op: str, x: Any, other: Any) -> Form:
    return pair(op, x, other)


@rule("logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor")
def _logic(op: str, x: Any, other: Any = None) -> Form:
    op = op.replace("bitwise", "logical") if x.dtype == torch.bool else op
    given = [torch.as_tensor(it) for it in (x, other) if it is not None]
    given = [it.bool() if "logical" in op else it for it in torch.broadcast_tensors(*given)]  # type: ignore[no-untyped-call]
    return form(op, dict(zip("x" if other is None else "ab", given, strict=True)))


@rule("add sub rsub")
def _sum(op: str, x: Any, other: Any, alpha: float) -> Form:
    require(alpha == 1)
    return pair("sub", other, x) if op == "rsub" else pair(op, x, other)


@rule("mul")
def _product(op: str, x: Any, other: Any) -> Form:
    if isinstance(other, float) and math.isfinite(other):
        return form("scale", {"x": reals(x)[0]}, factor=other)
    return pair(op, x, other)


@rule("div")
def _quotient(op: str, x: Any, other: Any, rounding_mode: str | None = None) -> Form:
    return pair(f"{rounding_mode}_divide" if rounding_mode else op, x, other)


@rule("pow")
def _power(op: str, x: Any, exponent: Any) -> Form:
    is_square = not torch.is_tensor(exponent) and exponent == 2
    return form("square", {"x": reals(x)[0]}) if is_square else pair(op, x, exponent)


@rule("where masked_fill")
def _choice(op: str, x: Any, **given: Any) -> Form:
    a, b = reals(x, given["other"]) if op == "where" else reals(given["value"], x)
    chosen = torch.broadcast_tensors(given.get("condition", given.get("mask")), a, b)  # type: ignore[no-untyped-call]
    return form("where", dict(zip(("condition", "a", "b"), chosen, strict=True)))


@rule("_to_copy")
def _cast(x: Any, dtype: Any, **_: Any) -> Form:
    name = str(dtype or x.dtype).removeprefix("torch.").replace("int64", "int32")
    return form("cast", {"x": reals(x)[0]}, dtype=name)


@rule("clamp clamp_min clamp_max hardtanh")
def _clamp(op: str, x: Any, **limits: Any) -> Form:
    require(not any(map(torch.is_tensor, limits.values())))
    return Form(
        "clamp", {"x": reals(x)[0]}, {name[:3]: it for name, it in limits.items() if it is not None}
    )


@rule("gelu gelu_backward")
def _gelu(op: str, x: Any, approximate: str, grad_output: Any = None) -> Form:
    name = op.replace("gelu", "gelu_tanh" if approximate == "tanh" else "gelu_erf")
    return form(name, {"x": x, "grad": grad_output})


@rule("silu_backward mish_backward")
def _slope(op: str, x: Any, grad_output: Any) -> Form:
    return form(op, {"x": x, "grad": grad_output})


@rule("threshold_backward")
def _relu_slope(op: str, x: Any, grad_output: Any, threshold: float) -> Form:
    require(threshold == 0)
    return form("relu_backward", {"x": x, "grad": grad_output})


@rule("leaky_relu")
def _leaky_relu(op: str, x: Any, negative_slope: float) -> Form:
    return form(op, {"x": x}, slope=negative_slope)


@rule("elu")
def _elu(op: str, x: Any, alpha: float, scale: float, input_scale: float) -> Form:
    require(scale == input_scale == 1)
    return form(op, {"x": x}, alpha=alpha)


@rule("softplus")
def _softplus(op: str, x: Any, beta: float, threshold: float) -> Form:
    require(beta == 1 and threshold >= 20)
    return form(op, {"x": x})


@rule("log_sigmoid_forward")
def _log_sigmoid(op: str, x: Any) -> Form:
    return form("log_sigmoid", {"x": x}, "", None)


@rule(" ".join(REDUCTIONS) + " any all var std linalg_vector_norm")
def _reduction(op: str, x: Any, dim: Any = None, **options: Any) -> Form:
    require(options.get("ord", 2) == 2 and options.get("dtype") is None)
    x, axis = along(x.bool() if op in ("any", "all") else reals(x)[0], dim)
    spread = {} if options.get("correction") is None else {"correction": options["correction"]}
    return form(REDUCTIONS.get(op, op.removeprefix("linalg_")), {"x": x}, axis=axis, **spread)


@rule("max min")
def _extreme(op: str, x: Any, dim: int | None = None, other: Any = None, **_: Any) -> Form:
    require(other is None)
    x, axis = along(reals(x)[0], dim)
    return form(f"reduce_{op}", {"x": x}, "", None, axis=axis)


@rule("cumsum cumprod glu _softmax _safe_softmax _log_softmax")
def _of_rows(op: str, x: Any, dim: int, **_: Any) -> Form:
    x, axis = along(reals(x)[0], dim)
    return form(op.removeprefix("_safe").lstrip("_"), {"x": x}, axis=axis)


@rule("_softmax_backward_data _log_softmax_backward_data")
def _softmax_slope(op: str, grad_output: Any, output: Any, dim: int, **_: Any) -> Form:
    # ATen keeps the result, whose logarithms are logits that give it again.
    x = output if "log" in op else output.float().log()
    return form(op[1:].removesuffix("_data"), {"grad": grad_output, "x": x}, axis=dim)


@rule("topk")
def _topk(op: str, x: Any, k: int, dim: int, largest: bool, sorted: bool) -> Form:
    require(largest and sorted)
    return form(op, {"x": x}, "values", "indices", k=k, axis=dim)


@rule("sort")
def _sort(op: str, x: Any, dim: int, descending: bool, **_: Any) -> Form:
    return form(op, {"x": x}, "values", "indices", axis=dim, descending=descending)


@rule("native_layer_norm _fused_rms_norm")
def _norm(op: str, x: Any, normalized_shape: Any, eps: float | None, **affine: Any) -> Form:
    flat = {name: it.flatten() for name, it in affine.items() if it is not None}
    inputs = {"x": x.flatten(-len(normalized_shape)), **flat}
    eps = torch.finfo(x.dtype).eps if eps is None else eps
    return form("layer_norm" if "layer" in op else "rms_norm", inputs, "", None, None, eps=eps)


@rule("native_group_norm")
def _group_norm(x: Any, weight: Any, bias: Any, group: int, eps: float, **_: Any) -> Form:
    inputs = {"x": x, "weight": weight, "bias": bias}
    return form("group_norm", inputs, "", None, None, groups=group, eps=eps)


@rule("native_batch_norm _native_batch_norm_legit_no_training")
def _batch_norm(
    op: str, eps: float, momentum: float, training: bool = False, **inputs: Any
) -> Form:
    require(not training)
    return form("batch_norm", inputs, "", None, None, eps=eps)


@rule("nll_loss_forward nll_loss_backward")
def _nll_loss(
    op: str,
    x: Any,
    target: Any,
    weight: Any,
    reduction: int,
    ignore_index: int,
    grad_output: Any = None,
    **_: Any,
) -> Form:
    require(weight is None)
    inputs = {"x": x, "target": target, "grad": grad_output}
    return form(
        op.removesuffix("_forward"),
        inputs,
        "",
        None,
        reduction=LOSSES[reduction],
        ignore_index=ignore_index,
    )


@rule("mse_loss huber_loss binary_cross_entropy_with_logits")
def _loss(
    op: str,
    x: Any,
    target: Any,
    reduction: int,
    weight: Any = None,
    pos_weight: Any = None,
    **delta: float,
) -> Form:
    require(weight is None and pos_weight is None)
    return form(op, {"x": x, "target": target}, reduction=LOSSES[reduction], **delta)


@rule("mm bmm")
def _matmul(op: str, x: Any, mat2: Any) -> Form:
    return form("matmul", {"a": x, "b": mat2})


@rule("mv")
def _vecmat(op: str, x: Any, vec: Any) -> Form:
    return form("vecmat", {"a": vec, "b": x.T})


@rule("addmm _addmm_activation")
def _affine(
    op: str, x: Any, mat1: Any, mat2: Any, beta: float, alpha: float, use_gelu: bool = False
) -> Form:
    require(beta == alpha == 1 and x.shape == mat2.shape[1:] and not use_gelu)
    return form(
        "matmul" if op == "addmm" else "fused_matmul_bias_relu", {"a": mat1, "b": mat2, "bias": x}
    )


@rule("convolution")
def _convolution(
    op: str, x: Any, weight: Any, bias: Any, transposed: bool, output_padding: Any, **window: Any
) -> Form:
    name = f"conv{'_transpose' * transposed}{x.dim() - 2}d"
    window |= {"output_padding": output_padding} if transposed else {}
    return Form(name, {"x": x, "weight": weight, "bias": bias}, window)


@rule("max_pool2d_with_indices max_pool3d_with_indices avg_pool2d avg_pool3d")
def _pool(
    op: str,
    x: Any,
    kernel_size: Any,
    stride: Any,
    divisor_override: int | None = None,
    **window: Any,
) -> Form:
    require(divisor_override is None)
    name = op.removesuffix("_with_indices")
    x = x if x.dim() == int(name[-2]) + 2 else x[None]
    return form(
        name, {"x": x}, "", None, kernel=kernel_size, stride=stride or kernel_size, **window
    )


@rule("_adaptive_avg_pool2d adaptive_max_pool2d")
def _adaptive_pool(op: str, x: Any, output_size: Any) -> Form:
    return form(
        op.lstrip("_"), {"x": x.reshape(-1, *x.shape[-3:])}, "", None, output_size=output_size
    )


@rule("upsample_nearest2d _upsample_nearest_exact2d upsample_bilinear2d upsample_bicubic2d")
def _resize(op: str, x: Any, output_size: Any, align_corners: bool = False, **scales: Any) -> Form:
    given = zip(scales.values(), x.shape[2:], output_size, strict=True)
    require(align_corners or all(scale in (None, to / had) for scale, had, to in given))
    mode = op.partition("upsample_")[2].removesuffix("2d").replace("_", "-")
    return form("interpolate", {"x": x}, size=output_size, mode=mode, align_corners=align_corners)


@rule("grid_sampler_2d")
def _grid_sample(
    op: str, x: Any, grid: Any, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Form:
    mode = ("bilinear", "nearest", "bicubic")[interpolation_mode]
    edge = ("zeros", "border", "reflection")[padding_mode]
    return form(
        "grid_sample",
        {"x": x, "grid": grid},
        mode=mode,
        padding_mode=edge,
        align_corners=align_corners,
    )


@rule(
    "constant_pad_nd reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d"
)
def _pad(op: str, x: Any, pad: Any = None, padding: Any = None, value: float = 0) -> Form:
    mode = {"con": "constant", "ref": "reflect", "rep": "replicate"}[op[:3]]
    return form("pad", {"x": reals(x)[0]}, pad=pad or padding or (0, 0), mode=mode, value=value)


@rule("cat")
def _cat(op: str, tensors: Any, dim: int) -> Form:
    parts = [reals(it)[0] for it in tensors if it.numel()]
    require(parts)
    if len(parts) == 1:
        return _cast(parts[0], None)
    return form(op, {"a": torch.cat(parts[:-1], dim), "b": parts[-1]}, axis=dim)


@rule("gather scatter scatter_add")
def _indexed(op: str, x: Any, dim: int, index: Any, src: Any = None, **options: Any) -> Form:
    require("reduce" not in options and "value" not in options)
    return form(op, {"x": reals(x)[0], "index": index, "src": src}, axis=dim)


@rule("index_copy")
def _cache_write(op: str, x: Any, dim: int, index: Any, source: Any) -> Form:
    require(dim == 0)
    return form("cache_write", {"cache": x, "x": source, "slots": index})


@rule("embedding")
def _embed(weight: Any, indices: Any, **_: Any) -> Form:
    return form("embed", {"table": weight, "ids": indices})


@rule("embedding_dense_backward")
def _embed_slope(
    op: str,
    grad_output: Any,
    indices: Any,
    num_weights: int,
    padding_idx: int,
    scale_grad_by_freq: bool,
) -> Form:
    require(not scale_grad_by_freq)
    grad = grad_output.masked_fill((indices == padding_idx)[..., None], 0)
    table = grad.new_zeros(num_weights, grad.shape[-1])
    return form("embed_backward", {"grad": grad, "table": table, "ids": indices})


@rule(
    "_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention_for_cpu_backward"
)
def _attention(
    query: Any,
    key: Any,
    value: Any,
    dropout_p: float,
    is_causal: bool,
    attn_mask: Any,
    scale: float | None,
    grad_out: Any = None,
    **_: Any,
) -> Form:
    require(not dropout_p)
    inputs = {"q": query, "k": key, "v": value, "mask": attn_mask, "grad": grad_out}
    attributes = {"causal": is_causal, "scale": query.shape[-1] ** -0.5 if scale is None else scale}
    if grad_out is None:
        return Form("attention", inputs, attributes, ("out", None))
    return Form("attention_backward", inputs, attributes, ("grad_q", "grad_k", "grad_v"))
