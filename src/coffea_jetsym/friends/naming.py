"""Assign the stem of each input's outputs, such as `ttbar/nano_1`. No stem depends on the order of the inputs."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import count
from posixpath import basename, dirname, join
from typing import NamedTuple

from ..execution.inputs import Input

_HASH_SUFFIX = re.compile(r"-[0-9a-f]{8}$")
_UNSAFE_CHARACTERS = re.compile(r"[^A-Za-z0-9_.+=,@-]+")
_RESERVED_ENDING = re.compile(r"(-[0-9a-f]{8}|\.(root|parquet|stale|json)|\.)$", re.IGNORECASE)
"""The endings of hashed names and of the run's own files, and the dot that Windows drops."""
_MAX_DIRECTORY_NAME_LENGTH = 200


class Claim(NamedTuple):
    """An earlier assignment of a stem to an input."""

    url: str
    stem: str
    identity: str | None
    """The input's identity when its friend file was written. None if that is unknown."""


def assign_directories(datasets: Iterable[str], used_directories: Collection[str]) -> dict[str, str]:
    """Return a distinct directory name for each dataset, also for a file system that ignores case.

    It is the dataset's name if that is safe. Otherwise, it is the safe characters of the name and a hash of it.
    """
    safe_names = {
        dataset: _UNSAFE_CHARACTERS.sub("_", dataset).lstrip(".-")[:_MAX_DIRECTORY_NAME_LENGTH] for dataset in datasets
    }
    spelling_counts = Counter(name.casefold() for name in {*safe_names, *used_directories})
    directories = {}
    for dataset, safe_name in safe_names.items():
        hashed_name = _append_hash(safe_name.strip("_").lstrip(".-") or "dataset", dataset)
        is_safe = dataset == safe_name != "" and not _RESERVED_ENDING.search(dataset)
        is_unique = dataset in used_directories or spelling_counts[dataset.casefold()] == 1
        directories[dataset] = dataset if is_safe and is_unique and hashed_name not in used_directories else hashed_name
    return directories


def assign_stems(
    inputs: Sequence[Input],
    directories: Mapping[str, str],
    claims: Iterable[Claim],
    find_claims: Callable[[Input], Iterable[Claim]],
    get_owner: Callable[[str], str | None],
) -> dict[str, str]:
    """Return a distinct stem for the `url` of each input. An input keeps its stem, also after it is moved.

    Args:
        inputs: The inputs of this run.
        directories: The directory of each dataset.
        claims: The earlier assignments. If two have the same stem or the same input, the first takes precedence.
        find_claims: Returns the claims that have the identity of an input.
        get_owner: Returns the URL of the input that the file with a stem belongs to, or None if the stem is free.
    """
    inputs_by_url = {input_spec.url: input_spec for input_spec in sorted(inputs, key=lambda item: item.url)}
    stems: dict[str, str] = {}
    urls_by_stem: dict[str, str] = {}  # by case-folded stem, because some file systems ignore case

    def assign_stem(url: str, stem: str) -> None:
        stems[url], urls_by_stem[stem.casefold()] = stem, url

    def has_valid_directory(claim: Claim, input_spec: Input) -> bool:
        if input_spec.datasets:
            return any(directories[dataset] == dirname(claim.stem) for dataset in input_spec.datasets)
        return "/" not in claim.stem or claim.identity is not None  # naming one file must not move its friend file

    for claim in claims:
        is_valid = claim.url not in inputs_by_url or has_valid_directory(claim, inputs_by_url[claim.url])
        if is_valid and claim.url not in stems and claim.stem.casefold() not in urls_by_stem:
            assign_stem(claim.url, claim.stem)
    urls_by_plain_stem = defaultdict(list)
    for url, input_spec in inputs_by_url.items():
        for claim in find_claims(input_spec) if url not in stems else ():  # moved files and replicas
            is_derived = input_spec.stem in (basename(claim.stem), _HASH_SUFFIX.sub("", basename(claim.stem)))
            is_free = urls_by_stem.get(claim.stem.casefold()) not in inputs_by_url
            if is_derived and is_free and has_valid_directory(claim, input_spec):
                assign_stem(url, claim.stem)
                break
        if url not in stems:
            urls_by_plain_stem[get_plain_stem(input_spec, directories).casefold()].append(url)
    for urls in urls_by_plain_stem.values():
        for url in urls:
            plain_stem = get_plain_stem(inputs_by_url[url], directories)
            for attempt in count(0 if len(urls) == 1 or get_owner(plain_stem) == url else 1):
                stem = _append_hash(plain_stem, url * attempt) if attempt else plain_stem
                if stem.casefold() not in urls_by_stem and get_owner(stem) in (None, url):
                    assign_stem(url, stem)
                    break
    return {url: stems[url] for url in inputs_by_url}


def get_plain_stem(input_spec: Input, directories: Mapping[str, str]) -> str:
    """Return the stem without a hash. An input in several datasets goes with the first in sorted order."""
    return join(directories[min(input_spec.datasets)] if input_spec.datasets else "", input_spec.stem)


def _append_hash(name: str, text: str) -> str:
    return f"{name}-{hashlib.sha256(text.encode(errors='surrogatepass')).hexdigest()[:8]}"
