"""Scores `congruence.bisect` on four public models: their healthy ports, and ports with one planted fault.

It needs the package, PyTorch, transformers, onnx and onnxruntime, and downloads the models by name.
Give parts of names to run only some: `python bench/models.py minilm/onnx smollm2/bf16`.
"""

from __future__ import annotations

import copy
import functools
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

import congruence

Plant = Callable[[Any], object]
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}
TEXT = (
    "A kernel that is ported to another device should give the same answer as before, and when it does"
    " not, somebody has to find the first layer that went wrong. That takes days by hand, because every"
    " later layer carries the error too, and rounding looks much like a small mistake. A tool that holds"
    " each layer to its own inputs needs only one run."
)


@dataclass
class Fault:
    module: str
    port: str
    story: str
    plant: Plant


def setting(**values: Any) -> Plant:
    def plant(module: Any) -> None:
        for name, value in values.items():
            setattr(module, name, value)

    return plant


def scaled(name: str, factor: float) -> Plant:
    return lambda module: setattr(module, name, getattr(module, name) * factor)


def computing(function: Callable[..., Any]) -> Plant:
    return lambda module: setattr(module, "forward", functools.partial(function, module))


def after(change: Callable[[Tensor], Tensor]) -> Plant:
    return lambda module: module.register_forward_hook(lambda _, __, out: change(out))


def before(change: Callable[[Tensor], Tensor]) -> Plant:
    return lambda module: module.register_forward_pre_hook(
        lambda _, args: (change(args[0]), *args[1:])
    )


def weight(name: str, change: Callable[[Tensor], Tensor]) -> Plant:
    return lambda module: getattr(module, name).data.copy_(
        change(getattr(module, name).data.clone())
    )


def via(dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    return lambda x: x.to(dtype).to(x.dtype)


def last_zeroed(x: Tensor) -> Tensor:
    return functional.pad(x[..., :-1], (0, 1))


def narrow_sums(module: Any, x: Tensor) -> Tensor:
    parts = [
        functional.linear(a, b)
        for a, b in zip(torch.split(x, 64, -1), module.weight.split(64, -1), strict=True)
    ]
    total: Tensor = functools.reduce(torch.add, parts)
    return total if module.bias is None else total + module.bias


def unbiased_norm(module: Any, x: Tensor) -> Tensor:
    variance, mean = torch.var_mean(x.float(), -1, keepdim=True)
    normal: Tensor = (x - mean) * (variance + module.eps).rsqrt() * module.weight + module.bias
    return normal.to(x.dtype)


def truncating_linear(module: Any, x: Tensor) -> Tensor:
    wide = functional.linear(x.float(), module.weight.float())
    return (wide.view(torch.int32) & -65536).view(torch.float32).to(x.dtype)


def gelu_tanh(_: Any, x: Tensor) -> Tensor:
    return functional.gelu(x, approximate="tanh")


def quick_gelu(_: Any, x: Tensor) -> Tensor:
    return x * (1.702 * x).sigmoid()


def smollm2(attention: str) -> tuple[Any, dict[str, Any]]:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation=attention
    )
    return model, {
        "input_ids": tokenizer(TEXT, return_tensors="pt").input_ids[:, :64],
        "use_cache": False,
    }


def minilm(attention: str) -> tuple[Any, dict[str, Any]]:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name, attn_implementation=attention)
    return model, dict(tokenizer([TEXT, TEXT[:90]], padding=True, return_tensors="pt"))


def resnet18(_: str) -> tuple[Any, dict[str, Any]]:
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-18")
    coarse = torch.randn(1, 3, 28, 28, generator=torch.Generator().manual_seed(0))
    return model, {"pixel_values": functional.interpolate(coarse, size=224, mode="bicubic")}


def whisper(attention: str) -> tuple[Any, dict[str, Any]]:
    name = "openai/whisper-tiny"
    model = transformers.WhisperForConditionalGeneration.from_pretrained(
        name, attn_implementation=attention
    )
    seconds = torch.arange(16000 * 6) / 16000
    chirp = (seconds * (600 + 900 * seconds)).sin() * (seconds * 9).sin()
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    features = extractor(chirp.numpy(), sampling_rate=16000, return_tensors="pt").input_features
    ids = torch.tensor([[50258, 50259, 50359, 50363, 440, 1702, 307, 1270]])
    return model, {"input_features": features, "decoder_input_ids": ids, "use_cache": False}


MODELS = {"smollm2": smollm2, "minilm": minilm, "resnet18": resnet18, "whisper": whisper}

L, B, R = "model.layers.", "encoder.layer.", "resnet.encoder.stages."
E, D = "model.encoder.layers.", "model.decoder.layers."
FAULTS = {
    "smollm2": [
        Fault(
            L + "12.mlp.act_fn", "bf16", "gelu for silu", computing(lambda _, x: functional.gelu(x))
        ),
        Fault(L + "5.self_attn", "bf16", "the scale is 5% too large", scaled("scaling", 1.05)),
        Fault(L + "20.mlp.down_proj", "bf16", "1% too large", after(lambda x: x * 1.01)),
        Fault(L + "0.input_layernorm", "bf16", "eps 1e-3", setting(variance_epsilon=1e-3)),
        Fault(L + "7.mlp.up_proj", "bf16", "a bf16 accumulator", computing(narrow_sums)),
        Fault(
            L + "25.self_attn.k_proj", "bf16", "the store truncates", computing(truncating_linear)
        ),
        Fault(L + "9.self_attn.o_proj", "f16", "the last term is lost", before(last_zeroed)),
        Fault(
            L + "16.mlp",
            "f16",
            "gate and up are swapped",
            computing(lambda m, x: m.down_proj(m.act_fn(m.up_proj(x)) * m.gate_proj(x))),
        ),
        Fault(
            "model.rotary_emb",
            "f32",
            "frequencies in bf16",
            weight("inv_freq", via(torch.bfloat16)),
        ),
        Fault(L + "2.post_attention_layernorm", "f32", "eps 1e-6", setting(variance_epsilon=1e-6)),
        Fault(L + "28.mlp.gate_proj", "f32", "inputs through f16", before(via(torch.float16))),
        Fault(L + "14.self_attn", "sdpa", "not causal", setting(is_causal=False)),
    ],
    "minilm": [
        Fault(
            B + "2.intermediate.intermediate_act_fn",
            "f32",
            "the tanh form of gelu",
            computing(gelu_tanh),
        ),
        Fault(
            B + "3.intermediate.intermediate_act_fn",
            "bf16",
            "the tanh form of gelu",
            computing(gelu_tanh),
        ),
        Fault(B + "1.intermediate.intermediate_act_fn", "f16", "quick gelu", computing(quick_gelu)),
        Fault("embeddings.LayerNorm", "f32", "eps 1e-5", setting(eps=1e-5)),
        Fault(
            B + "4.output.LayerNorm",
            "f16",
            "the variance divides by n - 1",
            computing(unbiased_norm),
        ),
        Fault(
            B + "0.attention.output.LayerNorm",
            "bf16",
            "the variance divides by n - 1",
            computing(unbiased_norm),
        ),
        Fault(
            B + "5.attention.self", "sdpa", "the scale is 0.1% too large", scaled("scaling", 1.001)
        ),
        Fault(B + "2.attention.self.value", "bf16", "no bias", weight("bias", torch.zeros_like)),
        Fault(
            B + "1.attention.self.query",
            "f16",
            "transposed weights",
            weight("weight", lambda w: w.T),
        ),
        Fault(
            B + "3.output",
            "bf16",
            "no residual",
            computing(lambda m, x, _: m.LayerNorm(m.dense(x))),
        ),
        Fault(
            "embeddings.position_embeddings",
            "bf16",
            "positions count from 1",
            before(lambda x: x + 1),
        ),
        Fault(
            B + "2.intermediate.intermediate_act_fn",
            "onnx",
            "the tanh form of gelu",
            computing(gelu_tanh),
        ),
        Fault(B + "4.attention.output.LayerNorm", "onnx", "eps 1e-3", setting(eps=1e-3)),
        Fault(B + "1.attention.self", "onnx", "the scale is 1% too large", scaled("scaling", 1.01)),
    ],
    "resnet18": [
        Fault(R + "1.layers.0.layer.0.normalization", "f32", "eps 1e-3", setting(eps=1e-3)),
        Fault(
            R + "2.layers.1.layer.1.convolution",
            "bf16",
            "a flipped kernel",
            weight("weight", lambda w: w.flip(-1)),
        ),
        Fault(
            R + "0.layers.1.layer.0.convolution",
            "f16",
            "replicated padding",
            setting(padding_mode="replicate"),
        ),
        Fault(
            R + "3.layers.0.layer.0.activation",
            "bf16",
            "a leaky relu",
            computing(lambda _, x: functional.leaky_relu(x, 0.001)),
        ),
        Fault(
            "resnet.embedder.pooler",
            "f32",
            "average for maximum",
            computing(lambda _, x: functional.avg_pool2d(x, 3, 2, 1)),
        ),
        Fault("resnet.pooler", "bf16", "divided by 48, not 49", after(lambda x: x * (49 / 48))),
        Fault(
            R + "2.layers.0.shortcut.normalization",
            "f16",
            "the batch's own statistics",
            setting(training=True),
        ),
        Fault(
            R + "1.layers.1.layer.1.convolution",
            "f32",
            "weights through f16",
            weight("weight", via(torch.float16)),
        ),
        Fault(
            R + "2.layers.0.layer.0.convolution",
            "onnx",
            "weights 0.1% too large",
            weight("weight", lambda w: w * 1.001),
        ),
        Fault("classifier.1", "onnx", "no bias", weight("bias", torch.zeros_like)),
    ],
    "whisper": [
        Fault("model.encoder.conv2", "bf16", "reflected padding", setting(padding_mode="reflect")),
        Fault(E + "1.activation_fn", "f16", "the tanh form of gelu", computing(gelu_tanh)),
        Fault(E + "2.self_attn", "sdpa", "the scale is 1% too large", scaled("scaling", 1.01)),
        Fault(D + "1.encoder_attn.v_proj", "bf16", "no bias", weight("bias", torch.zeros_like)),
        Fault(
            D + "3.final_layer_norm",
            "f32",
            "the variance divides by n - 1",
            computing(unbiased_norm),
        ),
        Fault(D + "0.fc2", "f16", "an f16 accumulator", computing(narrow_sums)),
        Fault(D + "2.self_attn", "bf16", "the scale is 10% too large", scaled("scaling", 1.1)),
        Fault("proj_out", "bf16", "the last logit is never written", after(last_zeroed)),
    ],
}


class Exported(nn.Module):
    """Takes its tensors in order, and gives a tuple."""

    def __init__(self, model: Any, inputs: dict[str, Any]) -> None:
        super().__init__()
        self.inner, self.inputs = model, inputs
        self.names = [name for name, it in inputs.items() if isinstance(it, Tensor)]

    def forward(self, *tensors: Tensor) -> Any:
        return self.inner(**self.inputs | dict(zip(self.names, tensors, strict=True))).to_tuple()


def ported(
    name: str, reference: Any, inputs: dict[str, Any], port: str, fault: Fault | None, folder: str
) -> Any:
    """A 16-bit port uses SDPA too, as most do."""
    model = copy.deepcopy(reference) if port in ("f32", "onnx") else MODELS[name]("sdpa")[0]
    model = model.to(DTYPES.get(port, torch.float32)).eval()
    if fault:
        fault.plant(model.get_submodule(fault.module))
    if port != "onnx":
        return model
    wrapper, path = Exported(model, inputs).eval(), Path(folder, "model.onnx")
    tensors = tuple(inputs[it] for it in wrapper.names)
    # Both exporters are in use, and they name their nodes differently.
    is_new = name in ("smollm2", "whisper")
    torch.onnx.export(
        wrapper, tensors, path, input_names=wrapper.names, dynamo=is_new, verbose=False
    )
    return path


def trials(name: str) -> Iterator[tuple[str, str, Fault | None]]:
    for port in ("bf16", "f16", "sdpa", "onnx"):
        if (name, port) != ("resnet18", "sdpa"):
            yield f"{name}/{port}/healthy", port, None
    for fault in FAULTS[name]:
        yield f"{name}/{fault.port}/fault {fault.module}: {fault.story}", fault.port, fault


def main() -> None:
    results: dict[bool, list[bool]] = {False: [], True: []}
    for name, load in MODELS.items():
        chosen = [it for it in trials(name) if any(part in it[0] for part in sys.argv[1:] or [""])]
        if not chosen:
            continue
        reference, inputs = load("eager")
        for label, port, fault in chosen:
            with tempfile.TemporaryDirectory() as folder:
                model = ported(name, reference, inputs, port, fault, folder)
                start, used = time.monotonic(), time.process_time()
                report = congruence.bisect(reference, model, inputs)
            times = f"{time.monotonic() - start:.0f} s, {time.process_time() - used:.0f} s of CPU"
            is_right = (
                report.agrees
                if not fault
                else bool(report.first and report.first.module == fault.module)
            )
            results[fault is not None].append(is_right)
            print(
                "right" if is_right else "WRONG",
                label,
                f"({times})",
                report.first or "",
                f"{len(report.faults)} wrong",
                flush=True,
            )
            if not is_right:
                print(report, flush=True)
    for is_faulty, found in results.items():
        print(
            f"{'faults placed' if is_faulty else 'healthy ports passed'}: {sum(found)} of {len(found)}"
        )


if __name__ == "__main__":
    main()
