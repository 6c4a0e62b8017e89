import os
import shlex
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

PROJECT_DIRECTORY = Path(__file__).parent.parent

if "PYTEST_XDIST_WORKER" in os.environ:  # torch's threads spin while they wait, which starves the other workers
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def run_command(capsys):
    """Return a function that runs a `jetsym` command line in this process and returns its output, or its errors."""
    from coffea_jetsym.cli.main import main

    def run_line(line, status=0):
        with pytest.raises(SystemExit) as exit_info:
            main(shlex.split(line))
        output, errors = capsys.readouterr()
        assert exit_info.value.code == status, errors
        return errors if status else output + errors

    return run_line


@pytest.fixture(scope="session")
def public_file():
    """Return a function that locates a public sample outside the repository, or skips the test."""

    def find_public_file(name):
        path = PROJECT_DIRECTORY.parent / "shared" / "data" / name
        if not path.exists():
            pytest.skip(f"{name} is not beside the checkout")
        return path

    return find_public_file


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Run the test in its own temporary directory, with its own sample cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("JETSYM_CACHE", raising=False)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("no CUDA device")
