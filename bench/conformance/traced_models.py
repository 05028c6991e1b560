"""Each distinct ATen call that computes, in five models run forward and one run backward too."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
import transformers
from models import minilm, resnet18, smollm2, whisper

from .judging import Case, Recording


class Distinct(Recording):  # type: ignore[no-untyped-call]
    """Keeps each op's first call on tensors of some ranks."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[str] = set()

    def add(self, case: Case) -> None:
        tensors = [*(case.form.inputs.values() if case.form else ()), *case.results]
        key = f"{case.name} {[getattr(it, 'ndim', None) for it in tensors]} {case.form and case.form.op}"
        if key not in self.seen:
            self.seen.add(key)
            # A later op may write to any of them.
            inputs = {
                name: it if it is None else it.clone()
                for name, it in (case.form.inputs if case.form else {}).items()
            }
            form = case.form and case.form._replace(inputs=inputs)
            super().add(
                Case(case.name, form, [it.clone() for it in case.results if torch.is_tensor(it)])
            )


def vit(attention: str) -> tuple[Any, dict[str, Any]]:
    """ViT-Base with drawn weights, which runs the same ops."""
    model = transformers.ViTForImageClassification(
        transformers.ViTConfig(attn_implementation=attention)
    )
    return model, {"pixel_values": torch.randn(1, 3, 224, 224)}


def cases() -> Iterator[Case]:
    for load in (smollm2, minilm, resnet18, vit, whisper):
        for attention in ("eager", "sdpa"):
            model, inputs = load(attention)
            with Distinct() as recording, torch.set_grad_enabled(load is smollm2):
                if load is smollm2:
                    model.eval()(**inputs, labels=inputs["input_ids"]).loss.backward()
                else:
                    model.eval()(**inputs)
            yield from recording.cases
