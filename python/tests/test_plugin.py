"""The plugin, in a pytest of its own and with a real ledger."""

import json

import pytest

SUITE = """
import congruence, numpy, pytest
X = numpy.linspace(1, 2, 2000, dtype="float32")

@pytest.mark.parametrize("factor", [1, {factor}])
def test_scaled(factor):
    {first_line}
    congruence.assert_close(factor * X, X)

@pytest.mark.congruence_ignore
def test_a_failure_that_is_meant():
    assert not congruence.compare(numpy.sin, numpy.cos, [X])
"""


@pytest.fixture
def session(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(*args, factor="pytest.param(2, id='mine')", first_line="pass"):
        pytester.makepyfile(test_suite=SUITE.format(factor=factor, first_line=first_line))
        return pytester.runpytest_subprocess(
            "-p", "congruence._pytest", "-p", "no:cacheprovider", *args
        )

    return run


def test_the_summary_counts_comparisons_and_names_those_that_fail(session):
    session().stdout.fnmatch_lines(
        [
            "2 compared: 1 bit-identical, 1 failed",
            "failed  test_suite.py::test_scaled?mine? #1: scale_or_offset",
        ]
    )


def test_a_test_keeps_its_key_and_no_cell_outlives_its_test(session, command):
    def recorded(**suite):
        session("--congruence-ledger", "cells.db", **suite).stdout.fnmatch_lines(
            ["recorded * in cells.db"]
        )
        cells = json.loads(command("cells", "--ledger", "cells.db", "--json").stdout)["cells"]
        return [cell["outcome"] for cell in sorted(cells, key=lambda it: it["kernel"])]

    mended = "pytest.param(1.0, id='mine')"
    assert recorded() == ["identical", "failed"]
    assert recorded(factor=mended) == ["identical", "identical"]
    assert recorded(factor=mended, first_line="raise OSError") == ["error", "error"]
    assert recorded(factor=mended, first_line="return") == []
    assert command("verify", "--ledger", "cells.db").returncode == 0


def test_a_ledger_that_cannot_be_written_fails_the_session(session, pytester):
    (pytester.path / "notes.txt").write_text(
        "These notes are no ledger, and must stay as they are."
    )
    result = session("--congruence-ledger", "notes.txt", factor="1.0")
    result.stdout.fnmatch_lines(["error: nothing was recorded*"])
    assert result.ret != 0
    assert (pytester.path / "notes.txt").read_text().startswith("These notes")
