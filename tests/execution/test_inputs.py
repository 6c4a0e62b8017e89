import json
from pathlib import Path

import awkward as ak
import pytest
import uproot
import yaml
from ntuple_files import make_jets, write_flat
from run_helpers import run_features

from coffea_jetsym import JetsymError
from coffea_jetsym.execution import find_inputs

NAMES = ["data/a.root", "data/b [1].root", "data/deep/c #2.parquet"]


@pytest.fixture(autouse=True)
def create_input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [*NAMES, "data/notes.md", "data/.hidden.root"]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def format_nested_aliases(first, template):
    lines = [f"a{level + 1}: &a{level + 1} {template.format(level)}" for level in range(60)]
    return "\n".join([f"a0: &a0 {first}", *lines]).encode()


def find_relative_paths(inputs):
    return [str(Path(result.url).relative_to(Path.cwd())) for result in find_inputs(inputs)]


@pytest.mark.parametrize(
    "inputs", ["data", Path("data"), NAMES, ["data/*.root", "**/*.parquet"], {"tt": NAMES}, [*NAMES, "./data/../data"]]
)
def test_paths_globs_and_directories_expand_to_distinct_files(inputs):
    assert find_relative_paths(inputs) == NAMES


def test_suffix_after_colon_selects_the_tree():
    (result,) = find_inputs("data/a.root:directory/Events")
    assert (result.stem, result.tree) == ("a", "directory/Events")


def test_symlink_resolves_to_its_target_and_keeps_its_stem():
    Path("link.root").symlink_to("data/a.root")
    (result,) = find_inputs(["link.root"])
    assert (result.stem, Path(result.url).name) == ("link", "a.root")
    names = ["link.root", "data/a.root", f"file://{Path.cwd()}/data/a.root"]
    assert [item.stem for order in (names, names[::-1]) for item in find_inputs(order)] == ["a", "a"]


@pytest.mark.parametrize("list_path", ["files.txt", "data/files.txt"])
def test_text_list_accepts_bom_crlf_comments_and_quotes(list_path):
    lines = ["\ufeff# signal", "", f"  {NAMES[0]}  # the first", f'"{NAMES[1]}"', NAMES[2], "\t", NAMES[0]]
    Path(list_path).write_bytes("\r\n".join(lines).encode())
    assert find_relative_paths(list_path) == NAMES


def test_list_entries_resolve_relative_to_the_list_and_ambiguity_raises():
    Path("data/files.txt").write_text("a.root\ndeep/*.parquet")
    assert find_relative_paths("data/files.txt") == [NAMES[0], NAMES[2]]
    Path("a.root").touch()
    with pytest.raises(JetsymError, match="both in that list's directory and in the working directory"):
        find_relative_paths("data/files.txt")


@pytest.mark.parametrize(("name", "dump"), [("set.json", json.dumps), ("set.yaml", yaml.safe_dump)])
def test_fileset_sets_datasets_and_trees(name, dump):
    fileset = {
        "a": [NAMES[0]],
        "b": {"files": [NAMES[1]], "treename": "jets", "metadata": {"xsec": 1}},
        "c": {"files": {NAMES[2]: {"object_path": "T", "steps": [[0, 1]]}, "root://host//store/d.root": "Events"}},
    }
    Path(name).write_text(dump(fileset), encoding="utf-8-sig", newline="\r\n")
    assert [(result.stem, result.dataset, result.tree) for result in find_inputs(name)] == [
        ("a", "a", None),
        ("b [1]", "b", "jets"),
        ("c #2", "c", "T"),
        ("d", "c", "Events"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("list.txt", b"# nothing\n", "names no files"),
        ("list.txt", b"list.txt", "includes itself"),
        ("list.txt", b"data/*.h5", r"No file matches data/\*.h5"),
        ("list.txt", "data/a.root".encode("utf-16"), "not UTF-8"),
        ("set.json", b'{"tt": [', "not valid JSON"),
        ("set.json", b'{"tt": {"xsec": 1}}', "not a coffea fileset"),
        ("set.yaml", b"tt: 3", "Expected the name of a file in .*set.yaml"),
        ("set.json", b'{"tt": ["data/a.root"], "tt": ["b.root"]}', "set.json: The key 'tt' is repeated"),
        ("set.yaml", b"2018: [data/a.root]\n'2018': [b.root]", "set.yaml: The key '2018' is repeated"),
        ("set.yaml", b"tt: {files: [a.root], files: [b.root]}", "The key 'files' is repeated"),
        ("set.yaml", b"tt: {files: [a.root], tree: T}", "unsupported key 'tree'"),
        ("set.yaml", b"tt: {files: ['a.root:T'], treename: U}", "two trees, T and U"),
        ("set.yaml", b"tt: {files: {a.root: {steps: [[0, 5], [9, 20]]}}}", "not contiguous"),
        ("set.yaml", b"tt: {files: {a.root: {steps: [5, 20]}}}", "not contiguous"),
        ("set.yaml", b"tt: {files: {a.root: {steps: all}}}", "not contiguous"),
        ("set.yaml", b"tt: {files: {a.root: [T]}}", "must be a string"),
        ("set.yaml", b"tt: &a [*a]", "an alias contains itself"),
        pytest.param("set.yaml", format_nested_aliases("[x]", "[*a{0}, *a{0}]"), "aliases expand", id="aliases"),
        pytest.param("set.yaml", format_nested_aliases("{x: y}", "{{<<: [*a{0}, *a{0}]}}"), "expand", id="merges"),
        pytest.param("set.yaml", b"[" * 10**5 + b"]" * 10**5, "nested too deeply", id="deep-yaml"),
        pytest.param("set.json", b"[" * 10**6 + b"]" * 10**6, "nested too deeply", id="deep-json"),
        ("set.yaml", b"!!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_invalid_listing_raises(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(JetsymError, match=message):
        find_inputs(name)


@pytest.mark.parametrize(
    "name",
    [
        "a.root:dir/Tree",
        "a.root:/dir//Tree/",
        "a.ROOT:Tree;1",
        "a.pool.root.1: JES-up.v2",
        "https://127.0.0.1:8443/a.root:Tree",
        "https://127.0.0.1:8443/get?file=a.root:Tree",
        "https://127.0.0.1/a.root?expires=00:00:00",
        "simplecache::root://127.0.0.1:1094//a.root:Tree",
        "zip://a.root:Tree::file://archive.zip",
    ],
)
def test_tree_suffix_is_parsed_as_uproot_parses_it(name):
    expected_name, expected_tree = uproot._util.file_object_path_split(name)
    for inputs in (name, [name], {"tt": name}, {"tt": {"files": [name]}}, {"tt": {"files": {name: None}}}):
        (result,) = find_inputs(inputs)
        assert (Path(result.url).name, result.tree) == (Path(expected_name).name, expected_tree)


@pytest.mark.parametrize("value", ["Up", {"object_path": "Up"}])
def test_file_to_tree_mapping_selects_the_tree(value):
    files = {"data/a.root": value}
    for inputs in (files, [files], {"tt": files}, {"tt": [files]}, {"tt": {"files": files, "treename": "Up"}}):
        assert [(result.stem, result.tree) for result in find_inputs(inputs)] == [("a", "Up")]
        with pytest.raises(JetsymError, match="two trees, Up and Events"):
            find_inputs(inputs, tree="Events")


def test_list_inside_a_fileset_keeps_its_tree_suffix():
    Path("files.txt").write_text("data/a.root:dir/Up;1  # shifted")
    assert [(result.datasets, result.tree) for result in find_inputs({"tt": "files.txt"})] == [(("tt",), "dir/Up;1")]


def test_host_name_and_existing_file_name_are_not_split():
    Path("a.root:b.root").touch()
    assert [result.tree for result in find_inputs(["a.root:b.root", "root://my.root:1094//a.root"])] == [None, None]


def test_run_reads_the_named_tree_and_cycle():
    with uproot.recreate("trees.root") as file:
        for name, jet_count in (("Events", 30), ("Up", 20), ("Up", 10)):
            file.mktree(name, {"part": ak.zip({field: make_jets(jet_count)[field] for field in ("pt", "eta", "phi")})})
    for index, (tree, entry_count) in enumerate({"Up": 10, "Up;1": 20}.items()):
        assert (
            run_features({"tt": [f"trees.root:{tree}"]}, f"out{index}", radius=0.4, tree="Up")["entries"] == entry_count
        )
        assert uproot.open(f"out{index}/tt/trees.features.root:Up").num_entries == entry_count
    with pytest.raises(JetsymError, match="two trees"):
        find_inputs({"nominal": ["trees.root"], "up": ["trees.root:Up"]})
    assert len(find_inputs(["trees.root", "trees.root:Events"])) == 1


def test_steps_must_cover_the_file():
    path = str(write_flat(Path("flat.root"), 40))
    assert run_features({"tt": {"files": {path: {"steps": [[20, 40], [0, 20]]}}}}, "out", radius=0.4)["entries"] == 40
    with pytest.raises(JetsymError, match="has 40 entries, but its steps end at 20"):
        run_features({"tt": {"files": {path: {"steps": [0, 20]}}}}, "out", radius=0.4, skip_bad_files=True)


def test_file_in_two_datasets_counts_in_both_and_once_in_the_total():
    first, second = write_flat(Path("first.root"), 40), write_flat(Path("second.root"), 10)
    report = run_features({"nominal": [first, first], "extended": [first, second]}, "out", radius=0.4)
    assert {name: totals["entries"] for name, totals in report["datasets"].items()} == {"nominal": 40, "extended": 50}
    assert (report["entries"], report["files"][0]["datasets"]) == (50, ["nominal", "extended"])


def test_directory_includes_numbered_files_and_tolerates_link_cycles():
    for name in ("x.pool.root.1", "y.root.12", "z.root.part", "z.features.root.stale"):
        Path("data/deep", name).touch()
    for name in ("loop1", "loop2"):
        Path("data/deep", name).symlink_to(".")
    assert [result.stem for result in find_inputs("data/deep")] == ["c #2", "x.pool", "y"]


def test_yaml_anchors_merge_keys_and_numeric_dataset_names():
    lines = ["010: &base {files: &files [a.root], treename: T}", "on: {<<: *base, files: [b.root]}", "1.10: *files"]
    Path("set.yaml").write_text("\n".join(lines))
    results = [(result.stem, result.datasets, result.tree) for result in find_inputs("set.yaml")]
    assert results == [("a", ("010", "1.10"), "T"), ("b", ("on",), "T")]


def test_repeated_includes_are_expanded_once():
    nested = ["0.txt"]
    Path("0.txt").write_text(NAMES[0])
    for level in range(1, 41):
        Path(f"{level}.txt").write_text(f"{level - 1}.txt\n" * 2)
        nested = [nested, nested, f"{level}.txt"]
    assert find_relative_paths(nested) == NAMES[:1]
    nested.append(nested)
    with pytest.raises(JetsymError, match="contain themselves"):
        find_inputs(nested)
