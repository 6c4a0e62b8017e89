"""The public workflows show their keywords in their signatures and docstrings."""

import inspect
import re

import pytest

import coffea_jetsym as jetsym

pytestmark = pytest.mark.usefixtures("working_directory")

WORKFLOWS = ["train", "evaluate", "decorrelate", "select", "pretrain", "study_jrm", "study_images"]


@pytest.mark.parametrize("name", WORKFLOWS)
def test_every_keyword_is_in_the_signature_and_documented(name):
    function = getattr(jetsym, name)
    parameters = inspect.signature(function).parameters
    assert {"files", "label", "cut", "jets", "workers"} < parameters.keys()
    arguments = function.__doc__.partition("Args:")[2].partition("Returns:")[0]
    descriptions = dict(re.findall(r"^    \**(\w+): (.*)", arguments, re.MULTILINE))
    assert descriptions.keys() == parameters.keys()
    assert "None" not in descriptions.values()


@pytest.mark.parametrize(("name", "arguments"), [("train", ["a.root"]), ("evaluate", ["model", "a.root"])])
def test_unknown_keyword_raises_and_lists_the_known_ones(name, arguments):
    with pytest.raises(jetsym.JetsymError, match=r"'lable'.*label"):
        getattr(jetsym, name)(*arguments, lable="x")
