"""Collecting, and what a fleet's ledger costs to fill, serve, export and verify."""

import asyncio
import contextlib
import os
import random
import re
import shutil
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median, quantiles

from shared import CONGRUENCE, SCRATCH, TARGET, fresh, report, timed

VIEWERS = 50
# A page asks for itself again so often while cells are arriving.
REFRESH_SECONDS = 2
# So many whole runs are pushed while they watch, one every five seconds.
PUSHES, PUSH_SECONDS = 8, 5
# The cells of a host's night, and of a small push.
CELLS, SMALL = 10_000, 20
# Hosts and nights: one host, about a tenth of the fleet, the fleet, and a long history.
FLEETS = ((1, 3), (12, 3), (100, 3), (1, 200))


@dataclass
class Served:
    """A server on a copy of a fleet's ledger."""

    name: str
    port: int
    pid: int
    # One for each host.
    tokens: list[str]
    # From its start until it had answered for the wall.
    start_seconds: float

    def get(self, path: str) -> str:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.port}{path}") as answer:
            return str(answer.read().decode())

    def push(self, host: int, queue: str) -> float:
        command = (CONGRUENCE, "push", f"http://127.0.0.1:{self.port}", "--ledger", queue)
        return timed(*command, env={"CONGRUENCE_TOKEN": self.tokens[host]}).seconds

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024

    def processor_seconds(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().split()[13:15]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def profiles() -> None:
    for profile, ledger in (("quick", "quick.db"), ("nightly", "seed.db")):
        took = timed(
            *(CONGRUENCE, "collect", "--profile", profile, "--ledger", fresh(ledger)),
            env={"MESA_SHADER_CACHE_DISABLE": "true"},
        )
        report("collect", f"{profile}: {took.seconds:.0f} s")


def serve(fleets: Sequence[tuple[int, int]] = FLEETS) -> None:
    for hosts, nights in fleets:
        with _served(hosts, nights) as server:
            name = server.name
            report("serve", f"{name}: the wall {server.start_seconds:.2f} s after the start")
            small = median(_until_shown(server) for _ in range(9))
            report("serve", f"{name}: a push of {SMALL} cells is on the wall in {small:.3f} s")
            queues = _queues([nth % hosts for nth in range(PUSHES)], CELLS)
            for page, seconds in asyncio.run(_watch(server, queues)).items():
                middle = median(seconds) * 1e3
                p99 = quantiles(seconds, n=100, method="inclusive")[98] * 1e3
                text = f"{page}: median {middle:.1f} ms, p99 {p99:.1f} ms, of {len(seconds)}"
                report("serve", f"{name}, {text}")
            report("serve", f"{name}: at most {server.peak_mib():.0f} MiB")
            for path in ("/?q=relu", "/op/relu", "/collectors", "/metrics"):
                began = time.perf_counter()
                server.get(path)
                report("serve", f"{name}, {path}: {time.perf_counter() - began:.3f} s")


def ingest(fleets: Sequence[tuple[int, int]] = FLEETS) -> None:
    for hosts, nights in fleets:
        with _served(hosts, nights) as server:
            queues = _queues([nth % hosts for nth in range(3)], CELLS)
            alone = median(server.push(*queue) for queue in queues)
            report("ingest", f"{server.name}: one push, {CELLS / alone:,.0f} cells a second")
            if hosts > 1:
                _all_at_once(server, hosts)
        size = (SCRATCH / _history(hosts, nights)).stat().st_size / (hosts * nights * CELLS)
        report("ingest", f"{server.name}: {size:.0f} bytes a cell")


def audit() -> None:
    for nights in (2, 10):
        ledger, cells = _history(1, nights), nights * CELLS
        steps = {
            "export": timed(CONGRUENCE, "export", "--ledger", ledger, "--output", "audit.json"),
            "verify of it": timed(CONGRUENCE, "verify", "audit.json"),
            "verify of the ledger": timed(CONGRUENCE, "verify", "--ledger", ledger),
        }
        (SCRATCH / "audit.json").unlink()
        text = (f"{name} {it.seconds:.1f} s, {it.mib:.0f} MiB" for name, it in steps.items())
        report("audit", f"{cells:,} cells: {'; '.join(text)}")


def _until_shown(server: Served) -> float:
    """From the start of a small push until the wall gives its time as that of the newest cell."""

    def newest() -> str:
        return str(re.findall(r'id="newest".*?datetime="(.*?)"', server.get("/wall"))[0])

    # The wall gives times to the second.
    time.sleep(1.1)
    [queue] = _queues([0], SMALL)
    before, began = newest(), time.perf_counter()
    server.push(*queue)
    while newest() == before:
        if time.perf_counter() - began > 60:
            raise RuntimeError("the wall does not show the push")
    return time.perf_counter() - began


def _all_at_once(server: Served, hosts: int) -> None:
    """Every host pushes a night. A push that fails ends the benchmark."""
    queues = _queues(range(hosts), CELLS)
    began, used = time.perf_counter(), server.processor_seconds()
    with ThreadPoolExecutor(hosts) as pool:
        list(pool.map(lambda queue: server.push(*queue), queues))
    seconds, used = time.perf_counter() - began, server.processor_seconds() - used
    cells = hosts * CELLS
    text = f"all at once in {seconds:.1f} s, {cells / seconds:,.0f} cells a second"
    costs = f"{used / cells * 1e6:.0f} us of processor a cell, at most {server.peak_mib():.0f} MiB"
    report("ingest", f"{server.name}: {text}; the server: {costs}")


def _history(hosts: int, nights: int) -> str:
    """A fleet's ledger. It is kept for half a day, after which its cells would soon be stale."""
    name = f"fleet-{hosts}x{nights}.db"
    done = SCRATCH / f"{name}.done"
    if not done.exists() or time.time() - done.stat().st_mtime > 12 * 3600:
        _copies(fresh(name), hosts, CELLS, nights)
        done.touch()
    return name


def _queues(hosts: Sequence[int], cells: int) -> list[tuple[int, str]]:
    """Each of these hosts, with a ledger that has a new run of it queued."""
    names = [fresh(f"queue-{nth}.db") for nth in range(len(hosts))]
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(lambda name, host: _copies(name, f"#{host}", cells, 1, "queued"), names, hosts)
        )
    os.sync()
    return list(zip(hosts, names, strict=True))


def _copies(ledger: str, *shape: object) -> None:
    if not (SCRATCH / "seed.db").exists():
        profiles()
    timed(TARGET / "release" / "congruence-history", "seed.db", ledger, *shape)


@contextlib.contextmanager
def _served(hosts: int, nights: int) -> Iterator[Served]:
    kept, ledger = _history(hosts, nights), fresh("served.db")
    for suffix in ("", ".key"):
        shutil.copy(SCRATCH / f"{kept}{suffix}", SCRATCH / f"{ledger}{suffix}")
    create = (CONGRUENCE, "token", "create", "--ledger", ledger)
    names = [f"host-{host:03}" for host in range(hosts)]
    tokens = [timed(*create, name, "--collector", name).output.strip() for name in names]
    os.sync()
    command = [str(CONGRUENCE), "serve", "--ledger", ledger, "--listen", "127.0.0.1:0"]
    began = time.perf_counter()
    with subprocess.Popen(command, cwd=SCRATCH, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline() if process.stdout else ""
            port = int(re.findall(r":(\d+)", line)[0])
            server = Served(f"{hosts} hosts, {nights} nights", port, process.pid, tokens, 0)
            server.get("/wall")
            server.start_seconds = time.perf_counter() - began
            yield server
        finally:
            process.terminate()
    fresh(ledger)
    fresh("queue-")


async def _watch(server: Served, queues: Sequence[tuple[int, str]]) -> dict[str, list[float]]:
    """Each viewer opens a cell of its own, and watches it, the wall and the matrix during pushes."""
    port = server.port
    connection = await asyncio.open_connection("127.0.0.1", port)
    ids = sorted(set(re.findall(r"/cell/\w+", (await _get(connection, "/")).decode())))
    dice, opening = random.Random(0), []
    cells = dice.sample(ids, VIEWERS)
    for cell in cells:
        asked = time.perf_counter()
        await _get(connection, cell)
        opening.append(time.perf_counter() - asked)
    connection[1].close()
    times: dict[str, list[float]] = {
        name: [] for name in ("/wall", "/", "/api/v1/matrix", "a cell's page")
    }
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
        for nth, queue in enumerate(queues):
            await asyncio.sleep(began + nth * PUSH_SECONDS - time.perf_counter())
            await asyncio.to_thread(server.push, *queue)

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
