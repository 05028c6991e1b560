"""Comparing, sweeping and multiplying, each in turns with its peer."""

from statistics import median

from shared import CONGRUENCE, PEER, SCRATCH, fresh, report, timed

UNARY = (
    "abs neg relu clamp scale leaky_relu sqrt exp log tanh"
    " sigmoid silu softplus mish gelu_erf gelu_tanh"
)


def check() -> None:
    files = ("reference.npy", "candidate.npy")
    for rows in (8192, 81920):
        timed(*PEER, "make", *files, rows)
        mapped = sum((SCRATCH / name).stat().st_size for name in files) / 2**20
        ours, theirs = [], []
        for _ in range(9):
            ours.append(timed(CONGRUENCE, "check", *files))
            # NumPy would need 19 GiB for the larger pair.
            if rows == 8192:
                theirs.append(timed(*PEER, "allclose", *files))
        seconds, beyond = median(it.seconds for it in ours), max(it.mib for it in ours) - mapped
        text = f"2 x {mapped / 2:.0f} MiB: {seconds:.3f} s, {beyond:.0f} MiB beyond the files"
        if theirs:
            peer = median(it.seconds for it in theirs)
            text += (
                f"; assert_allclose {peer:.2f} s, {theirs[0].mib:.0f} MiB: {peer / seconds:.1f}x"
            )
        report("check", text)
    for name in files:
        (SCRATCH / name).unlink()


def sweep() -> None:
    ours = timed(*_sweep("exp_cpu"), "--dtype", "f32")
    [cell] = ours.json()["cells"]
    text = f"exp on {cell['total_floats']:,} inputs: {ours.seconds:.1f} s, {ours.mib:.0f} MiB"
    # The loop as it is usually written, and one that is tuned to stay in the cache.
    for bits in (24, 14):
        peer = timed(*PEER, "sweep", bits).seconds
        text += f"; NumPy in blocks of 2^{bits} {peer:.1f} s: {peer / ours.seconds:.2f}x"
    report("sweep", text)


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


def _sweep(kernel: str) -> tuple[object, ...]:
    return CONGRUENCE, "sweep", "--kernel", kernel, "--json", "--ledger", fresh("sweep.db")
