"""One case from elsewhere, against the op that it is a call of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from congruence._arrays import tensor_of
from congruence._aten import Form, computes, form_of
from congruence._core import Call, Tensor, check


class Case(NamedTuple):
    name: str
    # None if no op expresses it.
    form: Form | None
    results: Sequence[Any] = ()


class Recording(TorchDispatchMode):
    """Keeps a case for each ATen call that computes."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.cases: list[Case] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not computes(func):
            return func(*args, **kwargs or {})
        is_in_place = func._schema.is_mutable and torch.is_tensor(args[0])
        form = form_of(func, (args[0].clone(), *args[1:]) if is_in_place else args, kwargs or {})
        result = func(*args, **kwargs or {})
        results = result if isinstance(result, (tuple, list)) else [result]
        self.add(Case(str(func), form, results))
        return result

    def add(self, case: Case) -> None:
        self.cases.append(case)


def fault_in(call: Call, reference: Tensor, result: torch.Tensor) -> str | None:
    result = result.detach().reshape(call.output_shape)
    # The ops hold whole numbers in int32, or compute them in floats.
    result = result if result.is_floating_point() else result.to(getattr(torch, reference.dtype))
    checked = check(reference, tensor_of(result), call=call, diagnosed=False)
    return None if checked.agrees else checked.headline


def spoiled(result: torch.Tensor) -> torch.Tensor:
    values = result.detach().float().nan_to_num(0, 0, 0)
    return (
        values == 0
        if result.dtype == torch.bool
        else values.abs() * 0.75 + (values != 1) + 2 * (values == 4)
    ).to(result.dtype)


def outcome(case: Case) -> tuple[str, str]:
    if case.form is None:
        return "not expressed", ""
    for output, result in zip(case.form.outputs, case.results, strict=False):
        if output is None:
            continue
        try:
            call = case.form.call(output)
        except (ValueError, TypeError) as refusal:
            return "refused", str(refusal)
        if torch.Size(call.output_shape).numel() != result.numel():
            return "differ", f"{call.output_shape} and {list(result.shape)} {call.attributes}"
        reference = call.reference()
        if why := fault_in(call, reference, result):
            return "differ", f"{why} {call.attributes}"
        # A case that any result would pass shows nothing.
        if not fault_in(call, reference, spoiled(result)):
            return "unbounded", call.attributes
    return "agree", ""
