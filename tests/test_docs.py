"""Run the manual's examples: each page's `python` and `bash` blocks, in order, in a temporary directory."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ntuple_files import write_pfnano

PROJECT_DIRECTORY = Path(__file__).parent.parent
CODE_BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [PROJECT_DIRECTORY / "README.md", *sorted(PROJECT_DIRECTORY.glob("docs/*.md"))]
    if CODE_BLOCK.search(page.read_text("utf-8"))
]


@pytest.fixture
def example_directory(tmp_path, monkeypatch):
    for name in ("examples", "processors"):
        shutil.copytree(PROJECT_DIRECTORY / name, tmp_path / name)
    write_pfnano(tmp_path / "nano.root")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return tmp_path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_of_page_run(page, example_directory):
    namespace = {"__name__": "__main__"}
    for language, code in CODE_BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            result = subprocess.run(["bash", "-euc", code], capture_output=True, text=True)
            assert result.returncode == 0, f"{code}\n{result.stderr}"


@pytest.mark.parametrize("script", sorted(PROJECT_DIRECTORY.glob("examples/*.py")), ids=lambda script: script.name)
def test_example_script_prints_a_result(script, example_directory, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script.name])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
