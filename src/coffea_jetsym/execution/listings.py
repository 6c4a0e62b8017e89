"""Parsers for the files that list inputs: text lists, and filesets in JSON or YAML. Each may be gzipped."""

import gzip
import json
import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from .._utils.files import read_text
from ..errors import JetsymError

_TEXT_SUFFIXES = (".txt", ".list", ".lst")
_LISTING_SUFFIXES = (*_TEXT_SUFFIXES, ".json", ".yaml", ".yml")
_MAX_DECOMPRESSED_LENGTH = 128_000_000
_COMMENT = re.compile(r"""(^\s*|\.\w+(?::\S+?)?["',]*\s+|\s(?=#\s))#.*""")  # but "run #2.root" is a name
# Aliases may expand a YAML document to the larger of these two limits.
_MAX_EXPANDED_NODE_COUNT = 1_000_000
_MAX_EXPANSION_FACTOR = 100
_YAML_MERGE_TAG = "tag:yaml.org,2002:merge"


def is_listing(name: str) -> bool:
    return _get_suffix(name) in _LISTING_SUFFIXES


def _get_suffix(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix


def read_listing(path: Path, *, suffix: str | None = None) -> Any:
    """Return the names in a text list, or the content of a JSON or YAML file. `suffix` overrides that of `path`."""
    text = _read_gzipped_text(path) if path.suffix.lower() == ".gz" else read_text(path)
    suffix = suffix or _get_suffix(path.name)
    if suffix in _TEXT_SUFFIXES:
        lines = (_COMMENT.sub(r"\1", line).strip() for line in text.splitlines())
        content = [line.removesuffix(",").strip("\"'") for line in lines if line]
    else:
        try:
            content = json.loads(text, object_pairs_hook=_make_dict) if suffix == ".json" else _load_yaml(text)
        except JetsymError as error:
            raise JetsymError(f"{path}: {error}") from None
        except (ValueError, yaml.YAMLError) as error:
            raise JetsymError(f"{path} is not valid {suffix[1:].upper()}: {error}") from error
        except RecursionError:
            raise JetsymError(f"{path} is nested too deeply, or an alias contains itself. List its files.") from None
    if not content:
        raise JetsymError(f"The list {path} names no files.")
    return content


def _read_gzipped_text(path: Path) -> str:
    try:
        with gzip.open(path, "rt", encoding="utf-8-sig") as file:
            text = file.read(_MAX_DECOMPRESSED_LENGTH + 1)
    except UnicodeDecodeError as error:
        raise JetsymError(f"{path} does not hold UTF-8 text. Save it as UTF-8.") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise JetsymError(f"{path} is not an intact gzip file: {error}. Compress or copy it again.") from error
    except OSError as error:
        raise JetsymError(f"Cannot read {path}: {error.strerror}.") from error
    if len(text) > _MAX_DECOMPRESSED_LENGTH:
        raise JetsymError(
            f"{path} decompresses to more than {_MAX_DECOMPRESSED_LENGTH:,} characters. "
            "If that is intended, decompress it with gunzip and pass the result."
        )
    return text


def _make_dict(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Like `dict`, but raise if a repeated key would discard a value."""
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if mapping.setdefault(key, value) is not value and mapping[key] != value:
            raise JetsymError(f"The key {key!r} is repeated with different values. Merge them, or rename one key.")
    return mapping


class _FilesetLoader(yaml.SafeLoader):
    """Reads keys as strings, so that the datasets `010` and `on` keep their names, and rejects repeated keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        if not isinstance(node, yaml.MappingNode):
            return super().construct_mapping(node)  # raises
        merged: dict[str, Any] = {}
        pairs = []
        for key_node, value_node in node.value:
            value = self.construct_object(value_node, deep=True)
            if key_node.tag != _YAML_MERGE_TAG:
                pairs.append((self.construct_scalar(key_node), value))
                continue
            for defaults in value if isinstance(value, list) else [value]:
                if not isinstance(defaults, dict):
                    raise yaml.MarkedYAMLError(problem="<< needs a mapping", problem_mark=value_node.start_mark)
                merged = defaults | merged
        return merged | _make_dict(pairs)


def _load_yaml(text: str) -> Any:
    loader = _FilesetLoader(text)
    if (root := loader.get_single_node()) is None:
        return None
    expanded_counts: dict[yaml.Node, int] = {}

    def count_expanded_nodes(node: yaml.Node) -> int:
        if node not in expanded_counts:
            children = node.value if isinstance(node, yaml.CollectionNode) else ()
            if isinstance(node, yaml.MappingNode):
                children = [child for pair in children for child in pair]
            expanded_counts[node] = 1 + sum(count_expanded_nodes(child) for child in children)
        return expanded_counts[node]

    expanded_count = count_expanded_nodes(root)
    limit = max(_MAX_EXPANDED_NODE_COUNT, _MAX_EXPANSION_FACTOR * len(expanded_counts))
    if expanded_count > limit:
        raise JetsymError(f"Its aliases expand to more than {limit:,} values. Do not nest aliases in each other.")
    return loader.construct_object(root, deep=True)
