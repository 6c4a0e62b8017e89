"""`jetsym cache`."""

import gc
import os
import time
from pathlib import Path

import pytest
from toy_jets import FEATURES, create_small_architecture, write_toy_file

from coffea_jetsym.workflows import Source

pytestmark = pytest.mark.usefixtures("working_directory")
CACHE = Path(".jetsym-cache")


def load_sample(jet_count):
    path = Path(f"{jet_count}.root")
    if not path.exists():
        write_toy_file(path, jet_count)
    source = Source.of(path, {"label": "label", "radius": 0.8})
    return source.sample(create_small_architecture("dense").needs, FEATURES)


def create_entry(jet_count, idle_days=0):
    existing_paths = set(CACHE.glob("*/"))
    load_sample(jet_count)
    gc.collect()
    (entry_path,) = set(CACHE.glob("*/")) - existing_paths
    for path in (entry_path, *entry_path.iterdir()):
        os.utime(path, (time.time() - 86_400 * idle_days,) * 2)
    return entry_path


def test_prune_removes_outdated_entries_and_leaves_other_files(run_command, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("coffea_jetsym.datasets.cache.CODE_VERSION", "old")
        outdated = create_entry(20)
    current = create_entry(30)
    (CACHE / "notes").mkdir()
    listing = run_command("cache")
    assert f"{outdated.name}  outdated" in listing
    assert "30 jets of" in listing
    assert "Removed 1 entry" in run_command("cache --prune")
    assert set(CACHE.glob("*/")) == {current, CACHE / "notes"}


@pytest.mark.parametrize("limit", ["--older-than 5", "--max-size 0.00002"])
def test_prune_keeps_the_most_recently_used_entry(limit, run_command):
    reused, unused = create_entry(200, idle_days=20), create_entry(201, idle_days=10)
    load_sample(200)
    gc.collect()
    run_command(f"cache --prune {limit}")
    assert (reused.exists(), unused.exists()) == (True, False)


def test_prune_keeps_an_entry_that_is_in_use(run_command):
    sample = load_sample(30)
    assert "Kept 1 in use" in run_command("cache --prune --older-than 0")
    assert len(sample.tables["features"].load()[0]) == 30
    del sample
    gc.collect()
    assert "holds 0 entries" in run_command("cache --prune --older-than 0")


def test_limit_without_prune_raises(run_command):
    assert "needs --prune" in run_command("cache --older-than 3", status=1)
