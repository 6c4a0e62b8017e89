"""Run the examples in the package's docstrings."""

import doctest
import importlib
import shutil
from functools import cache
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from ntuple_files import write_pfnano

import coffea_jetsym as jetsym

PACKAGE_DIRECTORY = Path(jetsym.__file__).parent
EXAMPLES_DIRECTORY = Path(__file__).parent.parent / "examples"
MODULE_NAMES = [
    ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


@cache
def train_example_tagger():
    return jetsym.train(
        "examples/data/quark_gluon_test.root",
        label="label",
        rename={0: "gluon", 1: "quark"},
        radius=0.4,
        features="n_particles,pt_dispersion,mean_radius",
        widths=(16,),
        epochs=2,
        device="cpu",
        progress=False,
    )


@pytest.mark.parametrize("module_name", MODULE_NAMES)
def test_docstring_examples_give_their_output(module_name, working_directory):
    shutil.copytree(EXAMPLES_DIRECTORY, "examples")
    write_pfnano("nano.root")
    names = {"ak": ak, "np": np, "uproot": uproot, "jetsym": jetsym, "tagger": train_example_tagger()}
    examples = doctest.DocTestFinder().find(importlib.import_module(module_name), globs=names)
    # A function from `expand_keywords` repeats the docstring of its workflow.
    distinct_examples = {tuple(step.source for step in test.examples): test for test in examples if test.examples}
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert distinct_examples
    assert [example.name for example in distinct_examples.values() if runner.run(example).failed] == []


@pytest.mark.parametrize("name", sorted(set(jetsym.__all__) - {"plots"}))
def test_public_name_has_a_complete_docstring(name):
    value = getattr(jetsym, name)
    sections = ["Examples"] if isinstance(value, type) else ["Args", "Returns", "Raises", "Examples"]
    assert [section for section in sections if f"{section}:" not in value.__doc__] == []


@pytest.mark.parametrize("name", sorted(jetsym.__all__))
def test_public_name_is_on_the_api_page(name):
    assert f"::: coffea_jetsym.{name}\n" in (EXAMPLES_DIRECTORY.parent / "docs" / "api.md").read_text("utf-8")
