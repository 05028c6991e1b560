"""What gguf, transformers and PyTorch's own functions give for the ops that neither set of cases has."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import gguf
import numpy as np
import torch
import transformers
from torch.nn import functional

from congruence._aten import form

from .judging import Case

SIMPLE = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0"]
# Where each block has its f16 scales.
K_QUANTS = {"q2_k": (80, 82), "q3_k": (108,), "q4_k": (0, 2), "q5_k": (0, 2), "q6_k": (208,)}


def of_gguf(rows: int) -> Iterator[Case]:
    x, a = torch.randn(rows, 512), torch.randn(3, 512)
    for name in [*SIMPLE, *K_QUANTS, "mxfp4"]:
        kind = gguf.GGMLQuantizationType[name.upper()]
        if name in K_QUANTS:
            # gguf cannot quantise to these, and any bytes with finite scales are blocks.
            blocks = torch.randint(
                256, (2 * rows, gguf.GGML_QUANT_SIZES[kind][1]), dtype=torch.uint8
            )
            for at in K_QUANTS[name]:
                blocks[:, at : at + 2] = (torch.randn(2 * rows, 1) / 64).half().view(torch.uint8)
            blocks = blocks.view(rows, -1)
        else:
            blocks = torch.from_numpy(gguf.quantize(x.numpy(), kind))
        if name in SIMPLE:
            yield Case(f"gguf {name}", form("quantize_ggml", {"x": x}, format=name), [blocks])
        values = torch.from_numpy(np.ascontiguousarray(gguf.dequantize(blocks.numpy(), kind)))
        yield Case(f"gguf {name}", form("dequantize_ggml", {"x": blocks}, format=name), [values])
        yield Case(
            f"gguf {name}", form("matmul_ggml", {"a": a, "b": blocks}, format=name), [a @ values.T]
        )
        inputs = {"a": a, "b": blocks, "bias": x[:, 0]}
        yield Case(
            f"gguf {name}", form("matmul_ggml", inputs, format=name), [a @ values.T + x[:, 0]]
        )


def of_quantisers(rows: int) -> Iterator[Case]:
    from torch.ao.quantization.fx import _decomposed as stock
    from torch.testing._internal.common_quantized import to_mxfp
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    x, a, weight = torch.randn(rows, 128), torch.randn(16, 128), torch.randn(128)
    normed = functional.rms_norm(x, (128,), weight, 1e-6)
    for op, inputs, given in [
        ("quantize_dynamic", {"x": x}, x),
        ("rms_norm_quantize", {"x": x, "weight": weight}, normed),
    ]:
        scale, zero = stock.choose_qparams_per_token(given, torch.int8)
        levels = stock.quantize_per_token(given, scale, zero, -127, 127, torch.int8)
        yield Case(op, form(op, inputs, "out", "scale"), [levels, scale])

    scales, zeros = torch.rand(rows, 4) / 4 + 0.1, torch.randint(16, (rows, 4), dtype=torch.int32)
    levels = stock.quantize_per_channel_group(x, scales, zeros, 0, 15, torch.uint8, 32)
    values = stock.dequantize_per_channel_group(levels, scales, zeros, 0, 15, torch.uint8, 32)
    packed, groups = (
        levels[:, 0::2] + 16 * levels[:, 1::2],
        {"scales": scales, "zero_points": zeros},
    )
    yield Case("int4", form("quantize_int4", {"x": x, **groups}), [packed])
    yield Case("int4", form("dequantize_int4", {"x": packed, **groups}), [values])
    yield Case("int4", form("matmul_int4", {"a": a, "b": packed, **groups}), [a @ values.T])

    # PyTorch's quantiser rounds to bf16 on its way.
    x = x.bfloat16().float()
    steps, packed = (it.view(torch.uint8) for it in to_mxfp(x, 32, "mxfp4"))
    yield Case(
        "mxfp4",
        form("quantize_fp4", {"x": x}, "out", "scales", scale_rounding="ceil"),
        [packed, steps],
    )
    values = convert_moe_packed_tensors(
        packed.view(1, rows, 4, 16), steps[None], dtype=torch.float32
    )[0].T
    yield Case("mxfp4", form("dequantize_fp4", {"x": packed, "scales": steps}), [values])
    yield Case("mxfp4", form("matmul_fp4", {"a": a, "b": packed, "scales": steps}), [a @ values.T])

    left, right = a.to(torch.float8_e4m3fn), torch.randn(32, 128).to(torch.float8_e4m3fn).T
    of_a, of_b = torch.rand(1), torch.rand(1)
    inputs = {"a": left, "b": right, "scale_a": of_a, "scale_b": of_b}
    yield Case(
        "_scaled_mm",
        form("scaled_matmul", inputs),
        [torch._scaled_mm(left, right, of_a, of_b, out_dtype=torch.float32)],
    )


def of_transformers(length: int) -> Iterator[Case]:
    from transformers.models.llama import modeling_llama as llama
    from transformers.models.mamba.modeling_mamba import mamba_selective_scan
    from transformers.models.mixtral.modeling_mixtral import MixtralTopKRouter

    x, positions = torch.randn(2, 3, length, 16), torch.randint(4096, (2, length))
    scaled = {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 512,
    }
    rope: Any
    for rope in [
        {"rope_type": "default"},
        {"rope_type": "linear", "factor": 4.0},
        scaled,
        {"rope_type": "yarn", "factor": 4.0},
    ]:
        config: Any = transformers.LlamaConfig(
            head_dim=16, rope_parameters={"rope_theta": 1e4, **rope}
        )
        tables = llama.LlamaRotaryEmbedding(config)
        out, _ = llama.apply_rotary_pos_emb(x, x, *tables(x, positions))
        is_plain = rope["rope_type"] in ("default", "linear")
        inputs = {
            "x": x,
            "positions": positions,
            "frequencies": None if is_plain else tables.inv_freq,
        }
        factor = rope.get("factor", 1) if is_plain else 1
        yield Case(
            "rope",
            form("rope", inputs, factor=factor, attention_factor=tables.attention_scaling),
            [out],
        )

    logits = 3 * torch.randn(length, 200)
    kept = transformers.TopPLogitsWarper(0.9)(torch.zeros(()), logits)
    yield Case("top_p", form("top_p", {"x": logits}, p=0.9), [kept])

    router = MixtralTopKRouter(transformers.MixtralConfig(hidden_size=16))
    torch.nn.init.normal_(router.weight, std=0.3)
    logits, *chosen = router(x)
    yield Case(
        "route_experts", form("route_experts", {"x": logits}, "weights", "indices", k=2), chosen
    )

    (u, delta, z), (b, c) = torch.randn(3, 2, 6, length), torch.randn(2, 2, 4, length)
    inputs = {
        "u": u,
        "delta": delta,
        "a": -torch.rand(6, 4),
        "b": b,
        "c": c,
        "d": torch.randn(6),
        "z": z,
        "delta_bias": torch.randn(6),
    }
    out = mamba_selective_scan(*inputs.values(), delta_softplus=True)
    yield Case(
        "selective_scan",
        form("selective_scan", inputs, delta_softplus=True),
        [out[0] if isinstance(out, tuple) else out],
    )


def of_torch(length: int) -> Iterator[Case]:
    from torch.nn.attention.bias import causal_lower_right

    param = torch.randn(length, 9, requires_grad=True)
    optimiser = torch.optim.AdamW([param])
    moments = [torch.zeros_like(param)] * 2
    for step in (1, 2, 3):
        param.grad = torch.randn_like(param)
        inputs = {
            "param": param.detach().clone(),
            "grad": param.grad,
            "exp_avg": moments[0],
            "exp_avg_sq": moments[1],
        }
        optimiser.step()
        moments = [optimiser.state[param][name].clone() for name in ("exp_avg", "exp_avg_sq")]
        yield Case(
            "adamw",
            form("adamw", inputs, "new_param", "new_exp_avg", "new_exp_avg_sq", step=step),
            [param, *moments],
        )

    def attended(q: Any, k: Any, v: Any) -> Any:
        query, keys, values = (it.transpose(0, 1)[None] for it in (q, k, v))
        out = functional.scaled_dot_product_attention(
            query, keys, values, causal_lower_right(len(q), len(k)), enable_gqa=True
        )
        return out[0].transpose(0, 1)

    q, (k, v) = torch.randn(length + 2, 4, 16), torch.randn(2, 8 * length, 2, 16)
    of_q, of_k = [0, 2, length + 2], [0, 5, 8 * length]
    spans = zip(itertools.pairwise(of_q), itertools.pairwise(of_k), strict=True)
    out = torch.cat(
        [attended(q[slice(*own)], k[slice(*seen)], v[slice(*seen)]) for own, seen in spans]
    )
    inputs = {
        "q": q,
        "k": k,
        "v": v,
        "cu_seqlens_q": torch.tensor(of_q),
        "cu_seqlens_k": torch.tensor(of_k),
    }
    yield Case("varlen_attention", form("varlen_attention", inputs, causal=True), [out])

    table, lengths = torch.randperm(8).view(2, 4), torch.tensor([length + 1, 4 * length])
    k, v = (it.view(8, length, 2, 16) for it in (k, v))
    out = torch.cat(
        [
            attended(q[at : at + 1], *(it[table[at]].flatten(0, 1)[: lengths[at]] for it in (k, v)))
            for at in (0, 1)
        ]
    )
    inputs = {"q": q[:2], "k": k, "v": v, "block_table": table, "lengths": lengths}
    yield Case("paged_attention", form("paged_attention", inputs), [out])


def cases() -> Iterator[Case]:
    torch.manual_seed(0)
    for size, source in itertools.product(
        (1, 7, 33), (of_gguf, of_quantisers, of_transformers, of_torch)
    ):
        yield from source(size)
