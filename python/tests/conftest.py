import os
import shutil
import subprocess
import sys

import pytest

pytest_plugins = ["pytester"]


@pytest.fixture(autouse=True)
def seeded_torch():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
        torch.set_num_threads(1)


@pytest.fixture
def command():
    """Runs the `congruence` that CONGRUENCE_BIN names, or the one on the path."""
    binary = shutil.which(os.environ.get("CONGRUENCE_BIN", "congruence"))
    if not binary:
        pytest.skip("the congruence command is missing")
    return lambda *args: subprocess.run(
        [binary, *args], capture_output=True, text=True, check=False
    )


def pytest_sessionfinish(session):
    """With CI=true a missing library fails the tests instead of skipping them."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") == "true" and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
