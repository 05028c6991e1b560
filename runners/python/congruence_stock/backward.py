"""Gradients, by autograd, and an optimiser's step."""

from __future__ import annotations

import inspect
from typing import Any

import torch

from congruence._worker import Function

from . import attention, elementwise, images, layout, products, rows
from .common import composite

# The inputs that have a gradient, for each op that has a backward form.
BY = {
    "x": """cross_entropy elu gelu_erf gelu_tanh leaky_relu log_softmax mish nll_loss relu sigmoid silu
        softmax softplus tanh""",
    "x weight bias": "conv1d conv2d group_norm layer_norm rms_norm",
    "gate up": "swiglu",
    "a b bias": "matmul",
    "table": "embed",
    "q k v": "attention",
}


def backward(forward: Function, names: list[str]) -> Function:
    def gradients(grad: Any, **given: Any) -> Any:
        leaves = {name: given[name].detach().requires_grad_() for name in names if name in given}
        out = forward(**{**given, **leaves, **fixed})
        found = torch.autograd.grad(out, list(leaves.values()), grad.reshape(out.shape))
        named = {f"grad_{name}": it for name, it in zip(leaves, found, strict=True)}
        return named if len(names) > 1 else found[0]

    taken = inspect.signature(forward).parameters
    fixed = {"return_lse": False} if "return_lse" in taken else {}
    first = inspect.Parameter("grad", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    signature = inspect.Signature([first, *(it for it in taken.values() if it.name not in fixed)])
    vars(gradients)["__signature__"] = signature
    return composite(gradients)


@composite
def adamw(
    param: Any,
    grad: Any,
    exp_avg: Any,
    exp_avg_sq: Any,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    step: int,
) -> Any:
    param = param.clone()
    param.grad = grad.clone()
    optimiser = torch.optim.AdamW([param], lr, (beta1, beta2), eps, weight_decay)
    moments = {"exp_avg": exp_avg.clone(), "exp_avg_sq": exp_avg_sq.clone()}
    optimiser.state[param] = {"step": torch.tensor(step - 1.0), **moments}
    optimiser.step()
    return param, *moments.values()


FORWARD = attention.OPS | elementwise.OPS | images.OPS | layout.OPS | products.OPS | rows.OPS

OPS: dict[str, Function] = {
    **{
        f"{op}_backward": backward(FORWARD[op], names.split())
        for names, ops in BY.items()
        for op in ops.split()
    },
    "adamw": adamw,
}
