"""Build the release binary, and run the benchmarks beside their peers, on Linux.

    python3 bench/run.py [NAME...]

CONGRUENCE_PYTHON names a Python with NumPy and PyTorch. docs/performance.md has the methods.
"""

import subprocess
import sys

import compute
import ledgers
from shared import ROOT, SCRATCH

BENCHMARKS = {
    "check": compute.check,
    "growth": compute.growth,
    "truth": compute.truth,
    "tensor_core": compute.tensor_core,
    "nightly": compute.nightly,
    "sweep": compute.sweep,
    "matmul": compute.matmul,
    "profiles": ledgers.profiles,
    "serve": ledgers.serve,
    "ingest": ledgers.ingest,
    "audit": ledgers.audit,
}

# This takes as long as all the others, and its results do not depend on the machine.
ON_REQUEST = {"exhaustive": compute.exhaustive}


def main() -> None:
    known, names = BENCHMARKS | ON_REQUEST, sys.argv[1:] or list(BENCHMARKS)
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"error: there is no benchmark {unknown[0]}\nhelp: choose from {', '.join(known)}")
    subprocess.run(["cargo", "build", "--release", "--workspace"], cwd=ROOT, check=True)
    SCRATCH.mkdir(exist_ok=True)
    for name in names:
        known[name]()


if __name__ == "__main__":
    main()
