"""Collecting, and what a long ledger costs to fill, serve, export and verify."""

import asyncio
import contextlib
import os
import random
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median, quantiles

from shared import CONGRUENCE, SCRATCH, TARGET, fresh, report, timed

VIEWERS = 50
# A page asks for itself again so often while cells are arriving.
REFRESH_SECONDS = 2
# So many runs of 5,000 cells are pushed while they watch, one every five seconds.
PUSHES, PUSH_SECONDS = 8, 5


def profiles() -> None:
    for profile, ledger in (("quick", "quick.db"), ("nightly", "seed.db")):
        took = timed(
            *(CONGRUENCE, "collect", "--profile", profile, "--ledger", fresh(ledger)),
            env={"MESA_SHADER_CACHE_DISABLE": "true"},
        )
        report("collect", f"{profile}: {took.seconds:.0f} s")


def serve(sizes: Sequence[int] = (200_000, 2_000_000)) -> None:
    for cells in sizes:
        kept, ledger = _history(cells), fresh("served.db")
        for suffix in ("", ".key"):
            shutil.copy(SCRATCH / f"{kept}{suffix}", SCRATCH / f"{ledger}{suffix}")
        token = timed(
            *(CONGRUENCE, "token", "create", f"t{time.time_ns()}", "--ledger", ledger),
            *("--collector", socket.gethostname()),
        )
        secret = {"CONGRUENCE_TOKEN": token.output.strip()}
        queues = [_copies(fresh(f"queue-{nth}.db"), 5_000, "queued") for nth in range(PUSHES + 3)]
        os.sync()
        with _server(ledger) as (port, pid):
            pushes = [
                (CONGRUENCE, "push", f"http://127.0.0.1:{port}", "--ledger", it) for it in queues
            ]
            alone = median(timed(*push, env=secret).seconds for push in pushes[:3])
            times = asyncio.run(_watch(port, pushes[3:], secret))
            status = Path(f"/proc/{pid}/status").read_text()
        size = (SCRATCH / kept).stat().st_size / cells
        report("ingest", f"{cells:,} cells, {size:.0f} bytes each: 5,000 more in {alone:.2f} s")
        for name, seconds in times.items():
            middle = median(seconds) * 1e3
            p99 = quantiles(seconds, n=100, method="inclusive")[98] * 1e3
            text = f"{name}: median {middle:.1f} ms, p99 {p99:.1f} ms, of {len(seconds)}"
            report("serve", f"{cells:,} cells, {text}")
        peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024
        report("serve", f"{cells:,} cells: at most {peak:.0f} MiB")


def audit() -> None:
    for cells in (20_000, 100_000):
        ledger = _history(cells)
        steps = {
            "export": timed(CONGRUENCE, "export", "--ledger", ledger, "--output", "audit.json"),
            "verify of it": timed(CONGRUENCE, "verify", "audit.json"),
            "verify of the ledger": timed(CONGRUENCE, "verify", "--ledger", ledger),
        }
        (SCRATCH / "audit.json").unlink()
        text = (f"{name} {it.seconds:.1f} s, {it.mib:.0f} MiB" for name, it in steps.items())
        report("audit", f"{cells:,} cells: {'; '.join(text)}")


def _history(cells: int) -> str:
    """A ledger of so many cells, which is kept for the next time."""
    name = f"history-{cells}.db"
    if not (SCRATCH / f"{name}.done").exists():
        _copies(fresh(name), cells)
        (SCRATCH / f"{name}.done").touch()
    return name


def _copies(ledger: str, cells: int, *more: str) -> str:
    if not (SCRATCH / "seed.db").exists():
        profiles()
    timed(TARGET / "release" / "congruence-history", "seed.db", ledger, cells, *more)
    return ledger


@contextlib.contextmanager
def _server(ledger: str) -> Iterator[tuple[int, int]]:
    """Its port and its process id."""
    command = [str(CONGRUENCE), "serve", "--ledger", ledger, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, cwd=SCRATCH, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = server.stdout.readline() if server.stdout else ""
            yield int(re.findall(r":(\d+)", line)[0]), server.pid
        finally:
            server.terminate()


async def _watch(
    port: int, pushes: Sequence[tuple[object, ...]], secret: dict[str, str]
) -> dict[str, list[float]]:
    """Each viewer opens a cell of its own, and watches it, the wall and the matrix during pushes."""
    connection = await asyncio.open_connection("127.0.0.1", port)
    ids = sorted(set(re.findall(r"/cell/\w+", (await _get(connection, "/wall")).decode())))
    dice, opening = random.Random(0), []
    cells = dice.sample(ids, VIEWERS)
    for cell in cells:
        asked = time.perf_counter()
        await _get(connection, cell)
        opening.append(time.perf_counter() - asked)
    connection[1].close()
    times: dict[str, list[float]] = {"/wall": [], "/api/v1/matrix": [], "a cell's page": []}
    began = time.perf_counter()

    async def view(path: str, into: list[float]) -> None:
        connection = await asyncio.open_connection("127.0.0.1", port)
        for nth in range(PUSHES * PUSH_SECONDS // REFRESH_SECONDS):
            # It is timed from when it was due, so that a stall delays no request unseen.
            due = began + REFRESH_SECONDS * (nth + dice.random())
            await asyncio.sleep(due - time.perf_counter())
            await _get(connection, path)
            into.append(time.perf_counter() - due)
        connection[1].close()

    async def push() -> None:
        for nth, command in enumerate(pushes):
            await asyncio.sleep(began + nth * PUSH_SECONDS - time.perf_counter())
            await asyncio.to_thread(timed, *command, env=secret)

    viewers = [
        view(name if name.startswith("/") else cell, into)
        for cell in cells
        for name, into in times.items()
    ]
    await asyncio.gather(push(), *viewers)
    return times | {"a cell's page, first opened": opening}


async def _get(connection: tuple[asyncio.StreamReader, asyncio.StreamWriter], path: str) -> bytes:
    reader, writer = connection
    writer.write(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
    head = (await reader.readuntil(b"\r\n\r\n")).decode()
    if not head.startswith("HTTP/1.1 200"):
        raise RuntimeError(f"{path} answered {head}")
    return await reader.readexactly(int(re.findall(r"content-length: (\d+)", head)[0]))
