"""Comparing, sweeping and multiplying, each in turns with its peer."""

import math
import os
from collections.abc import Callable
from statistics import median

from shared import CONGRUENCE, PEER, Took, fresh, report, timed

FILES = ("reference.npy", "candidate.npy")
DTYPES = ("float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")
SHAPES = ("8192x8192", "67108864", "4194304x16", "16x4194304", "16x32x1024x128")

# Each op that is timed with its truth, and then its inputs.
OPS = {"product": "matmul a b", "conv2d": "conv2d x weight", "attention": "attention q k v"}

# NumPy's own switch. Without it, both sides use the widest instructions that there are.
AVX2 = {"CONGRUENCE_SIMD": "avx2", "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR"}

UNARY = (
    "abs neg relu clamp scale leaky_relu sqrt exp log tanh"
    " sigmoid silu softplus mish gelu_erf gelu_tanh"
)


# The ops of the first release of format 5.
FIRST_OPS = (
    f"{UNARY} add mul div reduce_sum reduce_mean reduce_max compensated_sum softmax log_softmax"
    " layer_norm rms_norm group_norm matmul vecmat fused_matmul_bias_relu conv2d conv3d"
    " conv_transpose2d max_pool2d upsample embed causal_mask rope attention"
)


def check() -> None:
    """Every dtype as a square, and every shape in 32 and in 16 bits."""
    pairs = [(dtype, SHAPES[0]) for dtype in DTYPES]
    pairs += [(dtype, shape) for dtype in ("float32", "bfloat16") for shape in SHAPES[1:]]
    for dtype, shape in pairs:
        _check(dtype, shape, "near")
    for dtype in DTYPES[:4]:
        _check(dtype, SHAPES[0], "far")
    _check("float32", SHAPES[0], "nan")


def growth() -> None:
    """The same work at about a tenth of its size, and `check` at ten times."""
    for kind in ("near", "far"):
        for rows in (819, 8192, 81920):
            timed(*PEER, "make", *FILES, "float32", f"{rows}x8192", kind)
            took = [timed(CONGRUENCE, "check", *FILES, code=kind == "far") for _ in range(6)]
            beyond = max(it.mib for it in took) - rows * 8192 * 8 / 2**20
            seconds = min(it.seconds for it in took)
            report("growth", f"check {kind} {rows}x8192: {seconds:.3f} s, {beyond:.0f} MiB more")
    _with_truth("product", 950, "right")
    _with_truth("conv2d", 1, "right")
    _with_truth("attention", 2590, "right")


def truth() -> None:
    for name, size in (("product", 2048), ("conv2d", 10), ("attention", 8192)):
        for kind in ("right", "wrong"):
            _with_truth(name, size, kind)


def tensor_core() -> None:
    """A product with an H100's bits. Emulation is slow, so its rows and columns repeat."""
    timed(*PEER, "make_tensor_core", 4096)
    took = timed(CONGRUENCE, "check", *FILES, *_op("product"), "--json")
    cell, cause = took.json(), took.json()["causes"][0]
    verdict = f"{cell['status']}, {cause['cause']} ({cause['confidence']})"
    report("truth", f"4096 cubed in bf16: {took.seconds:.1f} s, {took.mib:.0f} MiB, {verdict}")


def sweep() -> None:
    for name, env in (("widest", {}), ("AVX2", AVX2)):
        ours = timed(*_sweep("exp_cpu"), "--dtype", "f32", env=env)
        [cell] = ours.json()["cells"]
        # In blocks that stay in the cache.
        peer = timed(*PEER, "sweep", 14, env=env).seconds
        text = f"{name}: {ours.seconds:.1f} s, {ours.mib:.0f} MiB, {cell['output_sha256'][:12]}"
        report("sweep", f"{text}; NumPy {peer:.1f} s: {peer / ours.seconds:.2f}x")


def nightly() -> None:
    """Beside the binary that CONGRUENCE_EARLIER names, if it names one."""
    ops = ",".join(FIRST_OPS.split())
    collect = ("collect", "--profile", "nightly", "--backend", "cpu", "--axis", "runtime")
    ours = timed(CONGRUENCE, *collect, "--op", ops, "--ledger", fresh("nightly.db")).seconds
    text = f"40 ops on the CPU: {ours:.1f} s"
    if earlier := os.environ.get("CONGRUENCE_EARLIER"):
        peer = timed(earlier, *collect, "--ledger", fresh("nightly.db")).seconds
        text += f"; earlier {peer:.1f} s: {peer / ours:.2f}x"
    report("nightly", text)


def matmul() -> None:
    ours, theirs = [], []
    for _ in range(5):
        command = ("collect", "--kernel", "matmul_cpu", "--timing", "--fail-on", "open", "--json")
        cells = timed(CONGRUENCE, *command, "--ledger", fresh("matmul.db")).json()["cells"]
        [cell] = (it for it in cells if it["shape"] == "512x512x512")
        ours.append(2 * 512**3 / cell["timing"]["kernel"]["median_ns"])
        theirs.append(2 * 512**3 / 1e9 / float(timed(*PEER, "matmul").output))
    rate, peer = median(ours), median(theirs)
    report("matmul", f"512 cubed: {rate:.0f} GFLOP/s; PyTorch {peer:.0f}: {rate / peer:.2f}x")


def exhaustive() -> None:
    """The worst case of every strict unary kernel on the CPU, and of exp on WebGPU."""
    for kernel in [f"{op}_cpu" for op in UNARY.split()] + ["k_exp_strict"]:
        backend = "cpu" if kernel.endswith("_cpu") else "webgpu"
        took = timed(*_sweep(kernel), "--backend", backend, "--fail-on", "open")
        for cell in took.json()["cells"]:
            worst = [it["input"] for it in cell["sweep"]["worst_inputs"][:1]]
            report(
                "worst",
                f"{kernel} {cell['dtype']} {cell['status']} {cell['sweep']['max_error_ulp']:.4f} ULP"
                f" at {worst}, {cell['correctly_rounded_ours']:,} of {cell['total_floats']:,}"
                f" correctly rounded, output {cell['output_sha256'][:12]}, {took.seconds:.0f} s",
            )


def _check(dtype: str, shape: str, kind: str) -> None:
    timed(*PEER, "make", *FILES, dtype, shape, kind)
    ours, peer = _in_turns(
        lambda: timed(CONGRUENCE, "check", *FILES, "--dtype", dtype, code=kind != "near"),
        lambda: timed(*PEER, "allclose", *FILES, dtype),
    )
    report("check", f"{kind} {dtype} {shape}: {ours:.3f} s; NumPy {peer:.2f} s: {peer / ours:.1f}x")


def _with_truth(name: str, size: int, kind: str) -> None:
    timed(*PEER, f"make_{name}", size, kind)
    peak = 0.0

    def run() -> Took:
        nonlocal peak
        took = timed(CONGRUENCE, "check", *FILES, *_op(name), code=kind == "wrong")
        peak = max(peak, took.mib)
        return took

    ours, peer = _in_turns(run, lambda: timed(*PEER, name))
    text = f"{kind} {name} {size}: {ours:.2f} s, {peak:.0f} MiB"
    report("truth", f"{text}; in f64 {peer:.2f} s: {peer / ours:.2f}x")


def _op(name: str) -> list[str]:
    op, *inputs = OPS[name].split()
    return ["--op", op, *(f"--input={it}.npy" for it in inputs)]


def _in_turns(ours: Callable[[], Took], peer: Callable[[], Took]) -> tuple[float, float]:
    """The least seconds of each. Whatever else a machine does can only add to them."""
    best = (math.inf, math.inf)
    for _ in range(3):
        best = (min(best[0], ours().seconds, ours().seconds), min(best[1], peer().seconds))
    return best


def _sweep(kernel: str) -> tuple[object, ...]:
    return CONGRUENCE, "sweep", "--kernel", kernel, "--json", "--ledger", fresh("sweep.db")
