"""Where the benchmarks find their programs and keep their files, and how they time a process."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
SCRATCH = TARGET / "bench"
CONGRUENCE = TARGET / "release" / "congruence"
PEER = (os.environ.get("CONGRUENCE_PYTHON", sys.executable), ROOT / "bench" / "peers.py")


@dataclass
class Took:
    seconds: float
    # The most that it, or any child of it, had resident.
    mib: float
    output: str

    def json(self) -> Any:
        return json.loads(self.output)


def timed(*command: object, env: dict[str, str] | None = None, code: int = 0) -> Took:
    """Run a whole process, which must exit with that code."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        child = subprocess.Popen(
            words, cwd=SCRATCH, stdout=out, stderr=log, env={**os.environ, **(env or {})}
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        log.seek(0)
        if child.returncode != code:
            sys.exit(f"{' '.join(words)} failed:\n{log.read()}{out.read(2000)}")
        return Took(seconds, usage.ru_maxrss / 1024, out.read())


def fresh(name: str) -> str:
    """The name of a ledger that does not exist."""
    for old in SCRATCH.glob(f"{name}*"):
        old.unlink()
    return name


def report(name: str, text: str) -> None:
    print(f"{name:<9}{text}", flush=True)
