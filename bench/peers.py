"""What a kernel engineer would write in Congruence's place. Each is run as a process of its own."""

import math
import os
import statistics
import sys
import time
from typing import Any

import numpy as np

# `torch.testing.assert_close`'s relative tolerances. NumPy has no bf16 or fp8, so ml_dtypes gives them.
RTOL = {
    "float64": 1e-7,
    "float32": 1.3e-6,
    "float16": 1e-3,
    "bfloat16": 1.6e-2,
    "float8_e4m3fn": 0.13,
    "float8_e5m2": 0.26,
}


def _dtype(name: str) -> Any:
    if hasattr(np, name):
        return np.dtype(name)
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name))


def _words(dtype: Any) -> Any:
    return np.dtype(f"u{dtype.itemsize}")


def make(reference: str, candidate: str, name: str, shape: str, kind: str) -> None:
    """Save normal samples, and unrelated ones, NaNs, or a copy with some a step up or down."""
    random, dtype = np.random.default_rng(0), _dtype(name)
    saved = dtype if hasattr(np, name) else _words(dtype)
    lengths = tuple(map(int, shape.split("x")))
    header = {"descr": saved.str, "fortran_order": False, "shape": lengths}

    def drawn(count: int) -> Any:
        values = random.standard_normal(count, np.float64 if dtype.itemsize == 8 else np.float32)
        return values.astype(dtype).view(_words(dtype))

    # A step is a whole rounding in fp8, where two correct kernels differ in few elements.
    one_in = 3 if dtype.itemsize > 2 else 10 if dtype.itemsize == 2 else 100
    # Written as `np.save` writes, but in parts. Linux caches a file that was written through a map
    # in smaller pages, which take longer to map again.
    with open(reference, "wb") as stock, open(candidate, "wb") as ours:
        for file in (stock, ours):
            np.lib.format.write_array_header_1_0(file, header)
        for left in range(math.prod(lengths), 0, -(1 << 22)):
            words = drawn(min(left, 1 << 22))
            dice = random.integers(0, 2 * one_in, len(words), np.uint8)
            other = words + (dice == 0) - ((dice == 1) & (words << 1 != 0))
            if kind != "near":
                other = drawn(len(words)) if kind == "far" else np.full(len(words), np.nan, dtype)
            stock.write(words.tobytes())
            ours.write(other.tobytes())
    # Otherwise they would be going to the disk while they are timed.
    os.sync()


def allclose(reference: str, candidate: str, name: str) -> None:
    stock, ours = (np.load(it).view(_dtype(name)) for it in (reference, candidate))
    try:
        np.testing.assert_allclose(ours, stock, rtol=RTOL[name], atol=max(1e-5, RTOL[name] / 32))
    except AssertionError as error:
        print(error)


def sweep(bits: str) -> None:
    """Print exp's worst error in ULP over every f32, in blocks of 2^bits."""
    np.seterr(all="ignore")
    worst, steps = 0.0, np.arange(1 << int(bits), dtype=np.uint32)
    for first in range(0, 1 << 32, len(steps)):
        x = (steps + np.uint32(first)).view(np.float32)
        truth = np.exp(x.astype(np.float64))
        error = np.abs(np.exp(x) - truth) / np.spacing(truth.astype(np.float32))
        worst = np.fmax(worst, np.fmax.reduce(error))
    print(worst)


def matmul() -> None:
    """Print the median seconds of PyTorch's 512-cubed product, on its default threads."""
    import torch

    a, b, times = torch.randn(512, 512), torch.randn(512, 512), []
    for _ in range(220):
        began = time.perf_counter()
        a @ b
        times.append(time.perf_counter() - began)
    print(statistics.median(times[20:]))


def make_product(size: str, kind: str) -> None:
    """Save two factors, NumPy's product of them, and PyTorch's or one of factors cut to f16."""
    import torch

    a, b = np.random.default_rng(0).standard_normal((2, int(size), int(size)), np.float32)
    x, y = (torch.from_numpy(it) for it in (a, b))
    ours = x.half().float() @ y.half().float() if kind == "wrong" else x @ y
    exact = (a.astype(np.float64) @ b.astype(np.float64)).astype(np.float32)
    for name, array in {"a": a, "b": b, "reference": exact, "candidate": ours.numpy()}.items():
        np.save(f"{name}.npy", array)


def product() -> None:
    """Multiply in f64, and compare both outputs with that."""
    a, b = (np.load(f"{name}.npy").astype(np.float64) for name in "ab")
    _compare(a @ b)


def make_conv2d(images: str, kind: str) -> None:
    """Save a ResNet layer, its result in f64, and PyTorch's or one of factors cut to f16."""
    import torch

    torch.manual_seed(0)
    x, weight = torch.randn(int(images), 128, 56, 56), torch.randn(128, 128, 3, 3)
    conv2d = torch.nn.functional.conv2d
    exact = conv2d(x.double(), weight.double()).float()
    ours = conv2d(x.half().float(), weight.half().float()) if kind == "wrong" else conv2d(x, weight)
    for name, array in {"x": x, "weight": weight, "reference": exact, "candidate": ours}.items():
        np.save(f"{name}.npy", array.numpy())


def conv2d() -> None:
    """Convolve in f64, and compare both outputs with that."""
    import torch

    x, weight = (torch.from_numpy(np.load(f"{name}.npy")).double() for name in ("x", "weight"))
    _compare(torch.nn.functional.conv2d(x, weight).numpy())


def make_tensor_core(size: str) -> None:
    """Save factors that fit bf16, and their product as an H100 sums it.

    Only 128 rows and columns are emulated. The rest are those times a power of two, which is exact.
    """
    random, count = np.random.default_rng(0), int(size)
    a, b = random.standard_normal((2, 128, count), np.float32)
    a, b = ((it.view(np.uint32) & 0xFFFF0000).view(np.float32).astype(float) for it in (a, b))

    def cut(x: Any, place: Any) -> Any:
        return np.trunc(x / place) * place

    def binade(x: Any) -> Any:
        return np.ldexp(np.abs(np.sign(x)), np.frexp(x)[1] - 1)

    sums = np.zeros((128, 128))
    for first in range(0, count, 16):
        x, y = a[:, None, first : first + 16], b[None, :, first : first + 16]
        place = np.maximum((binade(x) * binade(y)).max(-1), binade(sums)) * 2.0**-25
        sums = cut(sums, place) + cut(x * y, place[..., None]).sum(-1)
        sums = cut(sums, np.maximum(binade(sums), 2.0**-126) * 2.0**-23)
    scales = np.exp2(random.integers(-2, 3, (count, 1))) * random.choice([-1, 1], (count, 1))
    a, b = (np.tile(it, (count // 128, 1)) * scales for it in (a, b))
    ours = np.tile(sums, (count // 128, count // 128)) * scales * scales.T
    for name, array in {"a": a, "b": b.T, "reference": a @ b.T, "candidate": ours}.items():
        np.save(f"{name}.npy", np.ascontiguousarray(array, np.float32))


def make_attention(keys: str, kind: str) -> None:
    """Save two heads of 64, their attention in f64, and the fused one or one of another scale."""
    import torch

    torch.manual_seed(0)
    q, k, v = torch.randn(3, 1, 2, int(keys), 64)
    attention = torch.nn.functional.scaled_dot_product_attention
    exact = attention(q.double(), k.double(), v.double()).float()
    ours = attention(q, k, v, scale=1 / 64 if kind == "wrong" else None)
    for name, array in {"q": q, "k": k, "v": v, "reference": exact, "candidate": ours}.items():
        np.save(f"{name}.npy", array.numpy())


def attention() -> None:
    """Attend in f64, and compare both outputs with that."""
    import torch

    q, k, v = (torch.from_numpy(np.load(f"{name}.npy")).double() for name in "qkv")
    _compare(torch.nn.functional.scaled_dot_product_attention(q, k, v).numpy())


def _compare(truth: Any) -> None:
    for name in ("reference", "candidate"):
        output = np.load(f"{name}.npy")
        print(np.abs(output - truth).max(), np.allclose(output, truth, rtol=1e-4, atol=1e-3))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
