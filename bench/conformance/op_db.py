"""PyTorch's own samples of its ops, and of their gradients by autograd."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn import functional

from congruence._aten import RULES, Form, NoFormError, form, require

from .judging import Case, Recording

# The entries that are an ATen op under another name.
RENAMED = """adaptive_avg_pool2d adaptive_max_pool2d batch_norm conv1d conv2d conv3d conv_transpose1d
    conv_transpose2d conv_transpose3d embedding grid_sample group_norm interpolate layer_norm linear
    log_softmax logsigmoid max_pool2d max_pool3d nll_loss pad softmax square vector_norm float half bfloat16"""

BACKWARD = {
    "x": """cross_entropy elu gelu_erf gelu_tanh leaky_relu log_softmax mish nll_loss relu sigmoid silu
        softmax softplus tanh""",
    "x weight bias": "conv1d conv2d group_norm layer_norm rms_norm",
    "a b bias": "matmul",
    "table": "embed",
    "q k v": "attention",
}


def cross_entropy(x: Any, target: Any, weight: Any = None, **options: Any) -> Form:
    require(weight is None and not target.is_floating_point() and x.dim() == 2)
    return Form("cross_entropy", {"x": x, "target": target}, options)


def rms_norm(x: Any, shape: Any, weight: Any = None, eps: float | None = None) -> Form:
    return RULES["_fused_rms_norm"]("rms", x, shape, eps, weight=weight)


def normalize(x: Any, p: float = 2, dim: int = 1, eps: float = 1e-12) -> Form:
    require(p == 2)
    return form("normalize", {"x": x}, axis=dim, eps=eps)


def pool(name: str) -> Callable[..., Form]:
    def of(
        x: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, *rest: Any, **named: Any
    ) -> Form:
        named |= dict(zip(("ceil_mode", "count_include_pad"), rest, strict=False))
        named.pop("return_indices", None)
        inputs = {"x": x.reshape(-1, *x.shape[-2:])}
        return form(
            name,
            inputs,
            "",
            None,
            kernel=kernel_size,
            stride=stride or kernel_size,
            padding=padding,
            **named,
        )

    return of


def attention(
    q: Any,
    k: Any,
    v: Any,
    attn_mask: Any = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    enable_gqa: bool = False,
) -> Form:
    require(not dropout_p)
    return form("attention", {"q": q, "k": k, "v": v, "mask": attn_mask}, causal=is_causal)


def circular(x: Any, pad: Any, mode: str) -> Form:
    return form("pad", {"x": x}, pad=pad, mode=mode)


def loss(name: str) -> Callable[..., Form]:
    def of(x: Any, target: Any, reduction: str = "mean", log_target: bool = False) -> Form:
        require(not log_target and reduction != "batchmean")
        return form(name, {"x": x, "target": target}, reduction=reduction)

    return of


# The entries that are several ATen calls, or none.
COMPOSED: dict[str, Callable[..., Form]] = {
    "cross_entropy": cross_entropy,
    "rms_norm": rms_norm,
    "normalize": normalize,
    "softsign": lambda x: form("softsign", {"x": x}),
    "max_pool1d": pool("max_pool1d"),
    "avg_pool1d": pool("avg_pool1d"),
    "l1_loss": loss("l1_loss"),
    "kl_div": loss("kl_div"),
    "matmul": lambda a, b: form("matmul", {"a": a, "b": b}),
    "scaled_dot_product_attention": attention,
    "transpose": lambda x, first, second: form("transpose", {"x": x}, axis0=first, axis1=second),
    "pad.circular": circular,
}


def gradients(name: str, forward: Form, leaves: list[Any], out: Any) -> Iterator[Case]:
    names = next((names for names, ops in BACKWARD.items() if forward.op in ops.split()), "")
    by = {
        f"grad_{input}": leaf
        for input, it in forward.inputs.items()
        for leaf in leaves
        if input in names.split() and it is not None
        if (it.data_ptr(), it.numel()) == (leaf.data_ptr(), leaf.numel())
        if it.stride() == leaf.stride() or (it.is_contiguous() and leaf.is_contiguous())
    }
    if by and out.requires_grad:
        grad = torch.randn_like(out)
        found = torch.autograd.grad(out, list(by.values()), grad)
        with contextlib.suppress(ValueError, RuntimeError):
            grad = grad.reshape(forward.call().output_shape)
        inputs = {**forward.inputs, "grad": grad}
        yield Case(
            f"{name} backward",
            Form(f"{forward.op}_backward", inputs, forward.attributes, tuple(by)),
            found,
        )


def of_sample(name: str, entry: Any, sample: Any) -> Iterator[Case]:
    args = (sample.input, *sample.args)
    with Recording() as recording:
        result = entry.op(*args, **sample.kwargs)
    results = result if isinstance(result, tuple) else [result]
    case = recording.cases[0] if len(recording.cases) == 1 else Case(name, None)
    if composed := COMPOSED.get(name):
        try:
            case = Case(name, composed(*args, **sample.kwargs), results)
        except NoFormError:
            case = Case(name, None)
    if not results[0].numel():
        case = Case(name, None)
    yield case._replace(name=name)
    if case.form and not name.startswith("_"):
        leaves = [
            it for it in (*args, *sample.kwargs.values()) if getattr(it, "requires_grad", False)
        ]
        yield from gradients(name, case.form, leaves, results[0])
    if case.form and case.form.op == "reduce_sum":
        yield Case(
            name,
            case.form._replace(op="compensated_sum"),
            [entry.op(sample.input.double(), *sample.args, **sample.kwargs).to(results[0].dtype)],
        )


def fused() -> Iterator[Case]:
    """Ops that are two of PyTorch's, on the samples of the one that has more to it."""
    for x in (torch.randn(shape) for shape in [(5, 5), (3, 7, 33), (2, 3, 4, 130)]):
        other, weight, bias = torch.randn_like(x), *torch.randn(2, x.shape[-1])
        inputs, total = {"x": x, "residual": other, "weight": weight}, x + other
        norm = functional.rms_norm(total, weight.shape, weight, 1e-6)
        yield Case("add_rms_norm", form("add_rms_norm", inputs, "out", "sum"), [norm, total])
        norm = functional.layer_norm(total, weight.shape, weight, bias)
        yield Case(
            "add_layer_norm",
            form("add_layer_norm", {**inputs, "bias": bias}, "out", "sum"),
            [norm, total],
        )
        yield Case("reglu", form("reglu", {"gate": x, "up": other}), [x.relu() * other])
        leaves = [it.clone().requires_grad_() for it in (x, other)]
        found = torch.autograd.grad(functional.silu(leaves[0]) * leaves[1], leaves, total)
        yield Case(
            "swiglu backward",
            form(
                "swiglu_backward", {"grad": total, "gate": x, "up": other}, "grad_gate", "grad_up"
            ),
            found,
        )
        # All of op_db's samples of softplus have another beta.
        found = torch.autograd.grad(functional.softplus(leaves[0]), leaves[0], total)
        yield Case("softplus backward", form("softplus_backward", {"grad": total, "x": x}), found)
        seen = torch.ones(x.shape[-2:], dtype=torch.bool).tril()
        yield Case("causal_mask", form("causal_mask", {"x": x}), [x.where(seen, -torch.inf)])
        rows, matrix = x.flatten(0, -2), torch.randn(x.shape[-1], x.shape[-1])
        yield Case(
            "addmm_activation",
            form("fused_matmul_bias_relu", {"a": rows, "b": matrix, "bias": bias}),
            [torch._addmm_activation(bias, rows, matrix)],
        )
        image = x.reshape(1, -1, *x.shape[-2:])
        yield Case(
            "upsample",
            form("upsample", {"x": image}, factor=3),
            [functional.interpolate(image, scale_factor=3)],
        )
        yield Case("scale", form("scale", {"x": x}, factor=0.3), [x * 0.3])


def cases(real: torch.dtype = torch.float32) -> Iterator[Case]:
    from torch.testing._internal.common_methods_invocations import op_db

    warnings.simplefilter("ignore")
    entry: Any
    for entry in op_db:
        name = entry.name.rpartition(".")[2]
        name = f"{name}.circular" if entry.variant_test_name == "circular" else name
        is_ours = name in RULES or name in COMPOSED or name in RENAMED.split()
        if (
            is_ours
            and not entry.name.startswith(("masked.", "special."))
            and entry.variant_test_name != "decomposed"
        ):
            dtype = torch.int32 if name.startswith("bitwise") else real
            if real != torch.float32 and real not in entry.supported_dtypes("cpu"):
                continue
            has_gradient = dtype.is_floating_point and entry.supports_autograd
            for sample in entry.sample_inputs("cpu", dtype, requires_grad=has_gradient):
                yield from of_sample(name, entry, sample)
    if real == torch.float32:
        yield from fused()


def narrow_cases() -> Iterator[Case]:
    yield from cases(torch.float16)
    yield from cases(torch.bfloat16)
