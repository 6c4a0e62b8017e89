"""Development tasks. Each first installs what it needs into .venv, and any Python version can start them.

python tasks.py demo    features, training, scores and evaluation on the example sample
python tasks.py test    the tests; further arguments go to pytest
python tasks.py check   ruff, mypy, the import contracts, and the manual's build into site/
python tasks.py lazy    the dask-awkward tests, in a separate environment because dask-awkward pins an old dask
"""

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

PROJECT_DIRECTORY = Path(__file__).resolve().parent
PYTHON_VERSION = (PROJECT_DIRECTORY / ".python-version").read_text().strip()


def run_program(program: Path, *arguments: str) -> None:
    """Run `program`, and exit with its status if it fails."""
    print("$", program.name, *arguments, flush=True)
    # pip installs with --no-compile, so Python must write bytecode, or every process would compile torch again.
    variables = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    if exit_status := subprocess.run([program, *arguments], cwd=PROJECT_DIRECTORY, env=variables).returncode:
        sys.exit(exit_status)


def get_site_packages(environment: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))


def prepare_environment(*requirements: str, name: str = ".venv", base: Path | None = None) -> Path:
    """Install `requirements` into the environment `name` if necessary, and return its directory of executables.

    If `base` is given, the packages of that environment are also importable.
    """
    environment = PROJECT_DIRECTORY / name
    bin_directory = environment / ("Scripts" if os.name == "nt" else "bin")
    key = hashlib.sha256((PROJECT_DIRECTORY / "pyproject.toml").read_bytes() + repr(requirements).encode()).hexdigest()
    marker_path = environment / f"installed-{key[:12]}"
    if environment.exists() and not get_site_packages(environment).exists():
        sys.exit(f"{environment} is not an environment of Python {PYTHON_VERSION}. Remove it, and run again.")
    if not marker_path.exists():
        print(f"Installing into {name}; with PyTorch this takes some minutes the first time.", flush=True)
        if not (get_site_packages(environment) / "pip").exists():  # recreating it would fail while its Python runs
            venv.create(environment, with_pip=True)
        if base:
            (get_site_packages(environment) / "base.pth").write_text(f"{get_site_packages(base)}\n")
        pip_arguments = "install", "--quiet", "--no-compile", "--editable", *requirements
        run_program(bin_directory / "python", "-m", "pip", *pip_arguments)
        marker_path.touch()
    return bin_directory


def run_demo() -> None:
    jetsym = prepare_environment(".[train]") / "jetsym"
    train_path, test_path = "examples/data/quark_gluon.root", "examples/data/quark_gluon_test.root"
    common = "--radius", "0.4", "--overwrite"
    labels = "--label", "label", "--rename", "0=gluon", "--rename", "1=quark"
    run_program(jetsym, "features", test_path, "-o", "demo", "--features", "jrm,images", "--workers", "2", *common)
    run_program(jetsym, "train", train_path, "-o", "demo/tagger", "--features", "jrm,nsub,efp,basic", *labels, *common)
    run_program(jetsym, "score", "demo/tagger", test_path, "-o", "demo", *common)
    run_program(jetsym, "evaluate", "demo/tagger", test_path, "-o", "demo/evaluation", *common)
    print("Scores: demo/quark_gluon_test.scores.root, in the branches jet_score_quark and jet_score_gluon")


def run_tests(*arguments: str) -> None:
    default_arguments = "--numprocesses", "2", "--dist", "loadfile", "-q"
    run_program(prepare_environment(".[test]") / "pytest", *(arguments or default_arguments))


def run_checks() -> None:
    bin_directory = prepare_environment(".[dev]")
    run_program(bin_directory / "ruff", "check")
    run_program(bin_directory / "ruff", "format", "--check")
    run_program(bin_directory / "mypy")
    run_program(bin_directory / "lint-imports")
    run_program(bin_directory / "mkdocs", "build", "--strict")


def run_dask_awkward_tests() -> None:
    base = prepare_environment(".[test]").parent
    requirements = ".[test]", "coffea[dask-awkward]", "dask-awkward>=2026.2"
    python = prepare_environment(*requirements, name=".venv-lazy", base=base) / "python"
    run_program(python, "-m", "pytest", "-q", *map(str, sorted(PROJECT_DIRECTORY.glob("tests/*/test_dask_awkward.py"))))


TASKS = {"demo": run_demo, "test": run_tests, "check": run_checks, "lazy": run_dask_awkward_tests}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    if sysconfig.get_python_version() != PYTHON_VERSION:
        if not (python := shutil.which(f"python{PYTHON_VERSION}")):
            sys.exit(f"python{PYTHON_VERSION} is not on the PATH. Install Python {PYTHON_VERSION}, and run again.")
        sys.exit(subprocess.run([python, __file__, *sys.argv[1:]], cwd=PROJECT_DIRECTORY).returncode)
    TASKS[sys.argv[1]](*sys.argv[2:])
