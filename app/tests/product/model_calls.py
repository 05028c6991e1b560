"""Writes calls as models make them, each with a right output and a wrong one, and prints what `check` should say."""

import json

import gguf
import ml_dtypes
import numpy as np
import onnx
import safetensors.torch
import torch
from torch.nn import functional as F

torch.manual_seed(0)
randn, calls, pairs = torch.randn, [], []


def call(op, inputs, right, wrong, words, attributes="", found=None):
    name, flags = f"{op}{len(calls)}", ""
    for key, it in inputs.items():
        file = it if isinstance(it, str) else f"{name}.{key}.pt"
        if not isinstance(it, str):
            torch.save(it, file)
        flags += f" --input {key}={file}"
    torch.save(right, f"{name}.right.pt")
    torch.save(wrong, f"{name}.wrong.pt")
    flags += "".join(f" --attr {it}" for it in attributes.split())
    files = [it.partition("=")[2] for it in flags.split(" --attr")[0].split() if "=" in it]
    calls.append(
        {"op": op, "name": name, "flags": flags, "words": words, "files": files, "found": found}
    )


a, b = randn(2, 3, 17, 40), randn(3, 40, 9)
call("matmul", {"a": a, "b": b}, a @ b, a @ b[:1], "", found={})

x = randn(33, 5, 20)
call("softmax", {"x": x}, x.softmax(0), x.softmax(-1), "axis", "axis=0", {"axis": 0})
call("reduce_sum", {"x": x}, x.sum(0), x[:-1].sum(0), "last", "axis=0", {"axis": 0})
call("cumsum", {"x": x}, x.cumsum(1), x.cumsum(1) - x, "", "axis=1", {"axis": 1})

x, w = randn(2, 8, 9, 11), randn(12, 2, 3, 3)
dealt = x.unflatten(1, (2, 4)).transpose(1, 2).flatten(1, 2)
right, wrong = (F.conv2d(it, w, None, 1, 2, 2, 4) for it in (x, dealt))
found = {"groups": 4, "dilation": 2, "padding": 2}
call("conv2d", {"x": x, "weight": w}, right, wrong, "group", "groups=4 dilation=2 padding=2", found)

right, wrong = (F.avg_pool2d(x, 3, 2, 1, count_include_pad=it) for it in (True, False))
found = {"kernel": 3, "stride": 2, "padding": 1}
call(
    "avg_pool2d", {"x": x}, right, wrong, "count_include_pad", "kernel=3 stride=2 padding=1", found
)

right, wrong = (
    F.interpolate(x, (14, 20), mode="bilinear", align_corners=it) for it in (False, True)
)
found = {"mode": "bilinear", "align_corners": False}
call("interpolate", {"x": x}, right, wrong, "pixel centres", "size=14,20 mode=bilinear", found)

for dtype in (torch.float32, torch.bfloat16):
    q, k, v = (
        it.to(dtype) for it in (randn(2, 8, 5, 32), randn(2, 2, 40, 32), randn(2, 2, 40, 32))
    )
    inputs, behind = {"q": q, "k": k, "v": v}, 35 + torch.arange(5)[:, None] - torch.arange(40)

    def attended(seen, k=k, v=v, q=q):
        return F.scaled_dot_product_attention(q, k, v, seen, enable_gqa=True)

    right, in_turn = attended(behind >= 0), (it.repeat(1, 4, 1, 1) for it in (k, v))
    found = {"causal": "bottom_right"}
    call(
        "attention",
        inputs,
        right,
        attended(behind >= 0, *in_turn),
        "head",
        "causal=bottom_right",
        found,
    )
    call("attention", inputs, right, attended(behind >= 35), "diagonal", "causal=bottom_right")
    right, wrong = (attended((behind >= 0) & (behind < it)) for it in (16, 17))
    call("attention", inputs, right, wrong, "window", "causal=bottom_right window=16")

x = randn(2, 4, 9, 16)
angles = torch.arange(9.0)[:, None] / 10000 ** (torch.arange(8) / 8)
turned = torch.complex(*x.chunk(2, -1)) * torch.polar(torch.ones(()), angles)
right, wrong = torch.cat([turned.real, turned.imag], -1), torch.view_as_real(turned).flatten(-2)
call("rope", {"x": x}, right, wrong, "", found={})

x, grad, w = randn(6, 70, requires_grad=True), randn(6, 70), randn(70)
[right] = torch.autograd.grad(F.rms_norm(x, (70,), w, 1e-6), x, grad)
wrong = grad * w * (x.detach().square().mean(-1, True) + 1e-6).rsqrt()
call("rms_norm_backward", {"grad": grad, "x": x.detach(), "weight": w}, right, wrong, "")

levels, scale, zero = (
    torch.randint(256, (9, 64), dtype=torch.uint8),
    torch.rand(9),
    torch.randint(256, (9,)),
)
right, wrong = ((levels.float() - it) * scale[:, None] for it in (zero[:, None], 0))
inputs = {"x": levels, "scale": scale, "zero_point": zero}
call("dequantize_linear", inputs, right, wrong, "zero point", "dtype=uint8")

signed = torch.randint(-128, 128, (64, 12), dtype=torch.int8)
products = levels.int()[:, :, None] * signed.int()
wrong = products.unflatten(1, (-1, 2)).sum(2).clamp(-32768, 32767).sum(1).int()
inputs = {"a": levels, "b": signed}
call("matmul_integer", inputs, products.sum(1).int(), wrong, "saturat", "a_dtype=uint8")

kind, weights, a = gguf.GGMLQuantizationType.Q4_0, randn(24, 256).numpy(), randn(5, 256)
blocks = gguf.quantize(weights, kind)
writer = gguf.GGUFWriter("w.gguf", "llama")
writer.add_array("tokenizer.ggml.tokens", ["a", "b"])
writer.add_tensor("blk.0.ffn_up.weight", blocks, raw_dtype=kind)
writer.add_tensor("half", weights.astype(np.float16))
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
values = torch.from_numpy(gguf.dequantize(blocks, kind))
swapped = values.view(24, -1, 2, 16).flip(2).flatten(1)
inputs = {"a": a, "b": "w.gguf:blk.0.ffn_up.weight"}
call("matmul", inputs, a @ values.T, a @ swapped.T, "nibbles", "transpose_b=true")
q8 = gguf.GGMLQuantizationType.Q8_0
coarse = torch.from_numpy(gguf.dequantize(gguf.quantize(a.numpy(), q8), q8)) @ values.T
call("matmul", inputs, a @ values.T, coarse, "quantising", "transpose_b=true")
call("matmul", inputs, coarse, a @ swapped.T, "nibbles", "transpose_b=true activations=q8_0")


def pair(file, values):
    """A tensor of a file, and an .npy of the values that it holds."""
    np.save(f"values{len(pairs)}.npy", values)
    pairs.append([f"values{len(pairs)}.npy", file])


pair("w.gguf:blk.0.ffn_up.weight", values.numpy())
pair("w.gguf:half", weights.astype(np.float16))

torch.save(a, "n" * 21 + ".pt")
pair("n" * 21 + ".pt", a.numpy())

every = torch.arange(256, dtype=torch.uint8)
coded = {
    it: every.clone().view(getattr(torch, it))
    for it in ("float8_e8m0fnu", "float8_e4m3fnuz", "float8_e5m2fnuz")
}
wave = randn(3, 4, dtype=torch.complex64)
packed = every.clone().view(torch.float4_e2m1fn_x2)
safetensors.torch.save_file({**coded, "wave": wave, "fp4": packed}, "coded.safetensors")
for name, it in coded.items():
    pair(f"coded.safetensors:{name}", it.float().nan_to_num(torch.nan).numpy())
pair("coded.safetensors:wave", torch.view_as_real(wave).numpy())
nibbles = torch.stack([every & 15, every >> 4], -1).flatten().numpy()
pair("coded.safetensors:fp4", nibbles.view(ml_dtypes.float4_e2m1fn).astype(np.float32))

raw = onnx.numpy_helper.from_array(weights, "raw")
listed = onnx.helper.make_tensor("listed", onnx.TensorProto.INT64, [3], [-1, 0, 2**40])
fours = onnx.helper.make_tensor("fours", onnx.TensorProto.INT4, [3], [-8, 7, -1])
onnx.save(
    onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], [raw, listed, fours])), "m.onnx"
)
onnx.save_tensor(raw, "input_0.pb")
pair("input_0.pb", weights)
pair("m.onnx:raw", weights)
pair("m.onnx:listed", np.array([-1, 0, 2**40]))
pair("m.onnx:fours", np.array([-8, 7, -1], np.int8))

print(json.dumps({"calls": calls, "pairs": pairs}))
