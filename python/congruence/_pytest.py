"""The pytest plugin: it sums up a session's comparisons, and can record them in a ledger."""

from __future__ import annotations

import json
import platform
import socket
from collections import Counter
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from ._report import Report

LISTED = 20
WORDS = {
    "identical": "bit-identical",
    "close": "within tolerance",
    "inconclusive": "inconclusive",
    "error": "could not be compared",
    "failed": "failed",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("congruence")
    group.addoption(
        "--congruence-ledger",
        metavar="FILE",
        help="record each comparison as a cell in this ledger",
    )
    group.addoption(
        "--congruence-collector",
        metavar="NAME",
        help="who the cells are from (default: the host name)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "congruence_ignore: leave this test's comparisons out of the summary and the ledger",
    )
    config.pluginmanager.register(_Comparisons(config), "congruence-comparisons")


class _Comparisons:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.ledger: str | None = config.getoption("congruence_ledger")
        # Of the test that is running here, and of all that have reported, which xdist runs elsewhere.
        self.pending: list[dict[str, Any]] = []
        self.cells: list[dict[str, Any]] = []
        self.passed: dict[str, bool] = {}
        self.outcome = ""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        from ._report import Session

        count = 0

        def hear(report: Report) -> None:
            nonlocal count
            count += 1
            for cell in report._cells:
                name = f"{item.nodeid} #{count} {cell.name}".rstrip()
                told = {
                    "kernel": name,
                    "outcome": cell.checked.outcome,
                    "cause": cell.checked.cause,
                }
                whole = json.dumps(cell.as_dict() | {"kernel": name}) if self.ledger else None
                self.pending.append(told | {"cell": whole})

        def counted(outcome: str) -> None:
            nonlocal count
            count += 1
            self.pending.append({"outcome": outcome})

        before = Session.listener, Session.counter, Session.hashed
        is_ignored = item.get_closest_marker("congruence_ignore") is not None
        heard = (None, None, False) if is_ignored else (hear, counted, bool(self.ledger))
        Session.listener, Session.counter, Session.hashed = heard
        try:
            return (yield)
        finally:
            Session.listener, Session.counter, Session.hashed = before

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
        report = yield
        report.congruence, self.pending = self.pending, []
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.cells += getattr(report, "congruence", [])
        if report.failed or (report.when == "call" and report.passed):
            self.passed[report.nodeid] = report.passed and self.passed.get(report.nodeid, True)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if (
            not self.ledger
            or hasattr(self.config, "workerinput")
            or not (self.passed or self.cells)
        ):
            return
        from ._core import record

        name = socket.gethostname()
        host = {
            "name": name,
            "os": platform.system(),
            "kernel": platform.release(),
            "arch": platform.machine(),
        }
        collector = self.config.getoption("congruence_collector") or name
        ledger = self.config.invocation_params.dir / self.ledger
        try:
            count = record(
                ledger, collector, json.dumps(host), [it["cell"] for it in self.cells], self.passed
            )
            self.outcome = f"recorded {count} cells in {self.ledger}"
        except (OSError, ValueError) as error:
            self.outcome = f"error: nothing was recorded in {self.ledger}: {error}"
            session.exitstatus = session.exitstatus or pytest.ExitCode.INTERNAL_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not (self.cells or self.outcome):
            return
        from ._report import printable

        counts = Counter(it["outcome"] for it in self.cells)
        summary = ", ".join(
            f"{counts[outcome]} {words}" for outcome, words in WORDS.items() if counts[outcome]
        )
        terminalreporter.section("congruence")
        lines = [f"{len(self.cells)} compared: {summary}"] if self.cells else []
        red = [it for it in self.cells if it["outcome"] in ("error", "failed")]
        lines += [
            f"{it['outcome']:<8}{it['kernel']}" + (f": {it['cause']}" if it["cause"] else "")
            for it in red[:LISTED]
        ]
        lines += [f"and {len(red) - LISTED} more"] * (len(red) > LISTED)
        for text in filter(None, [*lines, self.outcome]):
            terminalreporter.line(printable(text))
