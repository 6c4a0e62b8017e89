import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from coffea_jetsym import JetsymError
from coffea_jetsym._utils.files import lock_output, read_toml

HOLDER_SCRIPT = """
import sys
from coffea_jetsym._utils.files import lock_output
with lock_output(sys.argv[1]):
    print(flush=True)
    sys.stdin.read()
"""


def test_lock_excludes_another_process_until_it_is_killed(tmp_path):
    command = [sys.executable, "-c", HOLDER_SCRIPT, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with (
            pytest.raises(JetsymError, match=f"Another jetsym command is writing to {tmp_path}"),
            lock_output(tmp_path),
        ):
            pass
        with lock_output(tmp_path, name="sample.root"):
            pass
        holder.kill()
    with lock_output(tmp_path):
        pass
    assert list(tmp_path.iterdir()) == []


def test_lock_removes_only_the_empty_directories_that_it_created(tmp_path):
    with pytest.raises(KeyError), lock_output(tmp_path / "a" / "b"):
        raise KeyError
    assert list(tmp_path.iterdir()) == []
    with lock_output(tmp_path / "a" / "b"):
        (tmp_path / "a" / "b" / "result").touch()
    assert [path.name for path in (tmp_path / "a" / "b").iterdir()] == ["result"]


def test_waiting_lock_serializes_threads(tmp_path):
    def create_and_remove_file(_):
        with lock_output(tmp_path / "out", wait=True):
            (tmp_path / "out" / "exclusive").touch(exist_ok=False)
            (tmp_path / "out" / "exclusive").unlink()
        return True

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(create_and_remove_file, range(200))) == 200


def test_lock_on_a_file_path_raises(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(JetsymError, match="Cannot write"), lock_output(tmp_path / "out"):
        pass


def test_deeply_nested_toml_raises(tmp_path):
    (tmp_path / "deep.toml").write_text("a = " + "[" * 100_000 + "]" * 100_000)
    with pytest.raises(JetsymError, match="nested too deeply"):
        read_toml(tmp_path / "deep.toml")
