"""The contents of an output directory when a run is planned: its reports, and the friend files that they assign."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from posixpath import dirname, join, split

from ..execution.inputs import Input
from ..ntuples import InputFileError
from ..ntuples.formats import is_remote, open_reader
from .naming import Claim, assign_directories, assign_stems
from .provenance import Provenance
from .report import REPORT_SUFFIX, Assignment, StoredReport, parse_report
from .storage import Storage

RESERVATION_SUFFIX = ".reserved.json"
"""The suffix of the hidden file that publishes a running command's assignments to commands with other names."""

_URL_SYNTAX = re.compile(r"[*?#%\[\]]|::")


def is_deleted(url: str) -> bool:
    """Whether `url` is a local path that does not exist."""
    return not is_remote(url) and not Path(url).exists()


class DirectorySnapshot:
    """A view of `storage` for the run with this `name` and `format`. Each directory and file is read at most once."""

    def __init__(self, storage: Storage, name: str, format: str) -> None:
        self.storage, self._name, self.suffix = storage, name, f".{name}.{format}"
        self.list_directory = cache(storage.list_directory)
        self.report = self._read_report(f"{name}{REPORT_SUFFIX}")
        self.assignments = self.report.get_assignments() if self.report else {}
        self.renames: dict[str, str] = {}
        """The present name of each file that is to be renamed, by its new name."""
        self._provenances: dict[tuple[str, str], Provenance | None] = {}
        self._dataset_directories: dict[str, str] = {}

    def get_stamp(self, name: str) -> str | None:
        """Return None if `name` does not exist."""
        directory, base_name = split(name)
        return self.list_directory(directory).get(base_name)

    def get_url(self, name: str) -> str:
        return self.storage.get_url(self.renames.get(name, name))

    def plan_rename(self, source: str, target: str) -> None:
        """Show `source` as `target` from now on, without changing the directory."""
        (source_directory, source_name), (target_directory, target_name) = split(source), split(target)
        self.list_directory(target_directory)[target_name] = self.list_directory(source_directory).pop(source_name)
        self.renames[target] = self.renames.pop(source, source)

    def reload_files(self) -> None:
        """Forget the listings and the planned renames. The report and its assignments stay as they were."""
        self.list_directory.cache_clear()
        self.renames = {}

    def read_provenance(self, name: str) -> Provenance | None:
        """Return None if `name` is missing, damaged or not a friend file."""
        if (stamp := self.get_stamp(name)) is None:
            return None
        if (key := (self.get_url(name), stamp)) not in self._provenances:
            self._provenances[key] = None
            with suppress(InputFileError), closing(open_reader(self.get_url(name))) as reader:
                self._provenances[key] = Provenance.parse(reader.provenance)
        return self._provenances[key]

    def assign_outputs(self, inputs: Sequence[Input], identities: Mapping[str, str]) -> dict[str, str]:
        """Return the friend file's name for the `url` of each input. `identities` lacks the skipped inputs."""
        input_urls = {input_spec.url for input_spec in inputs}

        def get_owner(stem: str) -> str | None:
            if (url := self.storage.resolve_url(stem + self.suffix)) in input_urls:
                return url
            provenance = self.read_provenance(stem + self.suffix)
            return provenance.input.url if provenance else None

        def find_claims(input_spec: Input) -> list[Claim]:
            return self._claims_by_identity[identities[input_spec.url]] if input_spec.url in identities else []

        if is_remote(self.storage.url):
            inputs = [replace(input_spec, stem=_URL_SYNTAX.sub("_", input_spec.stem)) for input_spec in inputs]
        datasets = {dataset for input_spec in inputs for dataset in input_spec.datasets}
        used_directories = {*self.list_directory(""), *(dirname(claim.stem) for claim in self._claims)}
        self._dataset_directories = assign_directories(datasets, used_directories)
        stems = assign_stems(inputs, self._dataset_directories, self._claims, find_claims, get_owner)
        return {url: stem + self.suffix for url, stem in stems.items()}

    def find_orphans(self, identity: str) -> Iterator[str]:
        """Yield the friend files of deleted inputs with this `identity`, which then belongs to a renamed input."""
        for claim in self._claims_by_identity[identity]:
            output = claim.stem + self.suffix
            if all(map(is_deleted, [claim.url, *self.urls_by_output[output]])):
                yield output

    def _read_report(self, name: str) -> StoredReport | None:
        return parse_report(self.storage.read_bytes(name)) if self.get_stamp(name) else None

    @cached_property
    def urls_by_output(self) -> defaultdict[str, list[str]]:
        urls_by_output = defaultdict(list)
        for url, assignment in self.assignments.items():
            urls_by_output[assignment.output].append(url)
        return urls_by_output

    @cached_property
    def _claims(self) -> list[Claim]:
        """The claims of this run's report, followed by those of the commands with other names."""
        claims = list(_make_claims(self._name, self.assignments))
        for prefix, suffix in (("", REPORT_SUFFIX), (".", RESERVATION_SUFFIX)):
            for file_name in sorted(self.list_directory("")):
                name = file_name.removeprefix(prefix).removesuffix(suffix)
                is_other_report = file_name == f"{prefix}{name}{suffix}" and name != self._name
                if is_other_report and (report := self._read_report(file_name)):
                    claims += _make_claims(name, report.get_assignments())
        return claims

    @cached_property
    def _claims_by_identity(self) -> defaultdict[str | None, list[Claim]]:
        """The claims by input identity. A friend file is opened only if the report lacks its input's identity."""
        indexed_outputs = {assignment.output for assignment in self.assignments.values() if assignment.identity}
        claims = list(self._claims)
        for directory in sorted({"", *self._dataset_directories.values()}):
            for output in sorted(join(directory, base_name) for base_name in self.list_directory(directory)):
                is_unindexed = output.endswith(self.suffix) and output not in indexed_outputs
                if is_unindexed and (provenance := self.read_provenance(output)):
                    claims.append(
                        Claim(provenance.input.url, output.removesuffix(self.suffix), provenance.input.identity)
                    )
        claims_by_identity = defaultdict(list)
        for claim in claims:
            claims_by_identity[claim.identity].append(claim)
        return claims_by_identity


def _make_claims(name: str, assignments: Mapping[str, Assignment]) -> Iterable[Claim]:
    return (Claim(url, output.rpartition(f".{name}.")[0], identity) for url, (output, identity) in assignments.items())
