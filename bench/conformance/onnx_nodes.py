"""ONNX's cases of single nodes, with the outputs that it expects."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
import torch

from congruence._aten import Form, NoFormError, along, form, require

from .judging import Case

UNARY = "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor HardSwish IsNaN Log Mish Neg Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh"
BINARY = {"Add": "add", "Sub": "sub", "Mul": "mul", "Div": "div", "Pow": "pow", "MatMul": "matmul"}
REDUCTIONS = {f"Reduce{it}": f"reduce_{it.lower()}" for it in ("Sum", "Mean", "Max", "Min", "Prod")}
REDUCTIONS |= {"ReduceL2": "vector_norm", "ReduceLogSumExp": "logsumexp"}

Rule = Callable[..., Form]


def unary(op: str) -> Rule:
    return lambda x: form(op, {"x": x})


def binary(op: str) -> Rule:
    return lambda a, b: form(op, {"a": a, "b": b})


def reduction(op: str) -> Rule:
    def of(x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Form:
        require(not noop_with_empty_axes)
        x, axis = along(x, None if axes is None else axes.tolist())
        return form(op, {"x": x}, axis=axis)

    return of


def window(auto_pad: str = "NOTSET", storage_order: int = 0, **given: Any) -> dict[str, Any]:
    require(auto_pad == "NOTSET" and "output_shape" not in given)
    names = {
        "kernel_shape": "kernel",
        "strides": "stride",
        "pads": "padding",
        "dilations": "dilation",
        "group": "groups",
    }
    switches = ("ceil_mode", "count_include_pad")
    return {"stride": 1} | {
        names.get(name, name): bool(it) if name in switches else it for name, it in given.items()
    }


def convolution(op: str) -> Rule:
    def of(x: Any, weight: Any, bias: Any = None, kernel_shape: Any = None, **given: Any) -> Form:
        return Form(
            f"{op}{x.dim() - 2}d", {"x": x, "weight": weight, "bias": bias}, window(**given)
        )

    return of


def pool(op: str, **defaults: Any) -> Rule:
    return lambda x, **given: Form(
        f"{op}{x.dim() - 2}d", {"x": x}, window(**defaults | given), ("", None)
    )


def resize(
    x: Any,
    roi: Any,
    scales: Any,
    sizes: Any = None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "",
    **others: Any,
) -> Form:
    wanted = sizes if sizes is not None or "axes" in others else torch.tensor(x.shape) * scales
    place = coordinate_transformation_mode
    require(
        not others
        and (wanted % 1 == 0).all()
        and place in ("half_pixel", "align_corners", "asymmetric")
    )
    require(mode != "nearest" or (place, nearest_mode) == ("asymmetric", "floor"))
    name = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    return form(
        "interpolate",
        {"x": x},
        size=wanted[2:].int().tolist(),
        mode=name,
        align_corners=place == "align_corners",
        asymmetric=place == "asymmetric",
    )


def grid_sample(
    x: Any, grid: Any, mode: str = "linear", align_corners: int = 0, **edge: str
) -> Form:
    name = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    return form(
        "grid_sample", {"x": x, "grid": grid}, mode=name, align_corners=bool(align_corners), **edge
    )


def attention(
    q: Any, k: Any, v: Any, mask: Any = None, *cache: Any, is_causal: int = 0, **given: Any
) -> Form:
    require(q.dim() == 4 and all(it is None for it in cache))
    attributes: dict[str, Any] = {
        name: given.pop(name) for name in ("scale", "softcap") if name in given
    }
    if given.get("left_window_size", -1) >= 0 and (
        is_causal or given.pop("right_window_size", -1) == 0
    ):
        attributes["window"] = given.pop("left_window_size") + 1
    require(given.keys() <= {"qk_matmul_output_mode", "softmax_precision"})
    return form(
        "attention",
        {"q": q, "k": k, "v": v, "mask": mask},
        "out",
        None,
        None,
        None,
        causal=bool(is_causal),
        **attributes,
    )


def rotary(
    x: Any,
    cosines: Any,
    sines: Any,
    positions: Any = None,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Form:
    inputs = {
        "x": x.unflatten(-1, (num_heads, -1)) if x.dim() == 3 else x,
        "cosines": cosines,
        "sines": sines,
        "positions": positions,
    }
    return form(
        "apply_rotary",
        inputs,
        layout="interleaved" if interleaved else "half",
        heads_first=x.dim() == 4,
    )


def linear(op: str) -> Rule:
    def of(
        x: Any,
        scale: Any,
        zero_point: Any = None,
        axis: int = 1,
        block_size: int = 0,
        saturate: int = 1,
        output_dtype: int = 0,
    ) -> Form:
        require(saturate and not output_dtype and scale.dtype == torch.float32)
        stored = x if op.startswith("de") else zero_point
        dtype = "uint8" if stored is None else str(stored.dtype).removeprefix("torch.")
        if scale.numel() > 1 and not block_size:
            scale, zero_point = (
                it.view(-1, *[1] * (x.dim() - 1 - axis)) for it in (scale, zero_point)
            )
        inputs = {
            "x": x,
            "scale": scale,
            "zero_point": None if "float" in dtype or zero_point is None else zero_point.int(),
        }
        return form(op, inputs, dtype=dtype)

    return of


def grouped(a: Any, b: Any, ids: Any, *more: Any, **given: int) -> Form:
    require(not more)
    inputs = {"a": a.repeat_interleave(ids.shape[-1], 0), "b": b, "ids": ids.flatten()}
    return form("grouped_matmul", inputs, transpose_b=bool(given.get("transB")))


def swiglu(gate: Any, up: Any, alpha: float = 1) -> Form:
    require(alpha == 1)
    return form("swiglu", {"gate": gate, "up": up})


def norm(op: str) -> Rule:
    def of(x: Any, weight: Any, bias: Any = None, axis: int = -1, epsilon: float = 1e-5) -> Form:
        inputs = {
            "x": x.flatten(axis),
            "weight": weight.flatten(),
            "bias": None if bias is None else bias.flatten(),
        }
        return form(op, inputs, "", None, None, eps=epsilon)

    return of


def cross_entropy(x: Any, target: Any, weight: Any = None, **options: Any) -> Form:
    require(weight is None and (x.dim() == 2 or options.get("reduction") != "none"))
    return form("cross_entropy", {"x": x.movedim(1, -1), "target": target}, "", None, **options)


def first_extreme(op: str) -> Rule:
    def of(x: Any, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Form:
        require(not select_last_index)
        return form(op, {"x": x}, axis=axis)

    return of


RULES: dict[str, Rule] = {
    **{name: unary(name.lower()) for name in UNARY.split()},
    **{name: binary(op) for name, op in BINARY.items()},
    **{name: reduction(op) for name, op in REDUCTIONS.items()},
    "ArgMax": first_extreme("argmax"),
    "ArgMin": first_extreme("argmin"),
    "Softmax": lambda x, axis=-1: form("softmax", {"x": x}, axis=axis),
    "LogSoftmax": lambda x, axis=-1: form("log_softmax", {"x": x}, axis=axis),
    "LayerNormalization": norm("layer_norm"),
    "RMSNormalization": norm("rms_norm"),
    "SoftmaxCrossEntropyLoss": cross_entropy,
    "Conv": convolution("conv"),
    "ConvTranspose": convolution("conv_transpose"),
    "MaxPool": pool("max_pool"),
    "AveragePool": pool("avg_pool", count_include_pad=0),
    "Resize": resize,
    "GridSample": grid_sample,
    "Attention": attention,
    "RotaryEmbedding": rotary,
    "QuantizeLinear": linear("quantize_linear"),
    "DequantizeLinear": linear("dequantize_linear"),
    "MatMulInteger": lambda a, b, of_a, of_b: form(
        "matmul_integer",
        {"a": a, "b": b, "a_zero_point": of_a.int(), "b_zero_point": of_b.int()},
        a_dtype="uint8",
        b_dtype="uint8",
    ),
    "GroupedMatMul": grouped,
    "SwiGLU": swiglu,
    "GeGLU": lambda gate, up, **given: form("geglu", {"gate": gate, "up": up}, **given),
}


def as_torch(x: Any) -> torch.Tensor:
    array = np.array(onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x)
    dtype = getattr(torch, array.dtype.name, None)
    require(
        dtype and array.size and "int4" not in array.dtype.name and "int2" not in array.dtype.name
    )
    return torch.from_numpy(array.reshape(-1).view(np.uint8)).view(dtype).reshape(array.shape)  # type: ignore[arg-type]


def cases() -> Iterator[Case]:
    from onnx.backend.test.case.node import collect_testcases

    warnings.simplefilter("ignore")
    tests: list[Any] = collect_testcases(None)
    for test in tests:
        node, *others = test.model.graph.node
        if others or node.op_type not in RULES:
            continue
        values = {it.name: onnx.helper.get_attribute_value(it) for it in node.attribute}
        attributes = {
            name: it.decode() if isinstance(it, bytes) else it for name, it in values.items()
        }
        given, expected = test.data_sets[0]
        try:
            tensors = map(as_torch, given)
            inputs: list[Any] = [next(tensors) if name else None for name in node.input]
            require(
                inputs[0].dtype != torch.float64
                and (
                    inputs[0].is_floating_point()
                    or "Linear" in node.op_type
                    or "Integer" in node.op_type
                )
            )
            yield Case(
                node.op_type,
                RULES[node.op_type](*inputs, **attributes),
                [as_torch(it) for it in expected],
            )
        except NoFormError:
            yield Case(node.op_type, None)
