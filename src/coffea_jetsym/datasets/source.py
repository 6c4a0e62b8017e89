"""`Source`: the files and options of a sample, whose inputs are computed once (optionally on dask) and cached."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic.fields import FieldInfo

from .._utils.options import Options
from .._utils.plugins import WithPlugins, compute_plugin_digests
from ..errors import JetsymError, make_unknown_name_error
from ..execution import ChunkRunner, ExecutionOptions, find_inputs
from ..execution.variables import list_observable_fields, list_used_plugins
from ..expressions import list_names
from ..ntuples import ReadOptions
from ..observables import Features
from .assembly import SampleAssembler
from .cache import SampleCache
from .chunks import compute_sample_chunk
from .files import inspect_nonempty_files, report_skipped_files, resolve_inputs
from .inputs import InputRequirements, Inputs
from .labels import LabelOptions
from .sample import Sample


def get_default_cache() -> Path:
    return Path(os.environ.get("JETSYM_CACHE") or ".jetsym-cache")


class _LocationOptions(Options):
    files: Any = None
    """Paths, globs, directories, URLs, text lists or coffea filesets, as for `jetsym.run`. Not with `classes`.
    Or an awkward array of particles: then `label`, `weight`, `cut` and `mass` may be arrays, and `jets` and `events`
    are the records whose fields expressions name."""
    classes: Mapping[Any, Any] = {}
    """The files of each class, by class name, instead of `files` and `label`."""
    cache: Path | None = None
    """The directory for computed inputs and checkpoints. By default, $JETSYM_CACHE or .jetsym-cache."""


SOURCE_FIELDS: dict[str, FieldInfo] = {
    name: field_info
    for group in (_LocationOptions, LabelOptions, ReadOptions, ExecutionOptions)
    for name, field_info in group.model_fields.items()
    if name not in ("allow_unused_rename", "trained_on")
}
"""The keywords that describe a `Source`."""


@dataclass(frozen=True)
class Source:
    """The input files of a sample, the options for reading and labelling their jets, and the cache directory.

    Examples:
        >>> from coffea_jetsym.workflows import Source
        >>> source = Source.of("examples/data/quark_gluon_test.root", {"label": "label", "radius": 0.4})
        >>> len(source.sample(tagger.inputs))
        2000
    """

    files: Any = None
    """The input files, in any form that `jetsym.run` accepts."""
    classes: Mapping[str, Any] = field(default_factory=dict)
    """The files of each class, by class name. An alternative to `files` with a label branch."""
    label_options: LabelOptions = field(default_factory=LabelOptions)
    read_options: ReadOptions = field(default_factory=ReadOptions)
    execution: ExecutionOptions = field(default_factory=ExecutionOptions)
    cache: Path = field(default_factory=get_default_cache)
    spectators: tuple[str, ...] | None = None
    """Per-jet expressions that are not model inputs. If set, a sample has the tables `spectator_0`, `spectator_1`, ...
    and `jet_id`, which identifies a jet in all samples of the same files and collection."""

    @classmethod
    def of(cls, files: Any, options: Mapping[str, Any]) -> Self:
        """Create a source without opening any file.

        Args:
            files: The input files, in any form that `jetsym.run` accepts. None if `options` has `classes`.
            options: The keywords of `jetsym.train` that control reading, labelling, execution and the cache.

        Returns:
            The source.

        Raises:
            JetsymError: If an option is unknown or has an invalid value.

        Examples:
            >>> from coffea_jetsym.workflows import Source
            >>> Source.of("jets/*.root", {"label": "label", "cut": "pt > 500"}).files
            'jets/*.root'
        """
        _validate_option_names(options)
        location = _LocationOptions(**_LocationOptions.select_fields(options))
        return cls(
            files,
            location.classes,
            LabelOptions(**LabelOptions.select_fields(options)),
            ReadOptions(**ReadOptions.select_fields(options)),
            ExecutionOptions(**ExecutionOptions.select_fields(options)),
            location.cache or get_default_cache(),
        )

    def sample(
        self, requirements: InputRequirements | Inputs, features: Features | None = None, *, labelled: bool = True
    ) -> Sample:
        """Compute the sample, or open it from the cache.

        Args:
            requirements: A model's `needs`, or a tagger's `inputs` to reproduce exactly those.
            features: The observables and particle selection that replace the defaults of a model's `needs`.
            labelled: Whether the jets must have labels.

        Returns:
            The jets that pass the cut and have a label and finite inputs. Their tables stay on disk.

        Raises:
            JetsymError: If a file cannot be read, the labels are missing or invalid, the jet radius is unknown or
                inconsistent, or the cache cannot be written.

        Examples:
            >>> from coffea_jetsym.training import architecture
            >>> from coffea_jetsym.workflows import Source
            >>> source = Source.of("examples/data/quark_gluon_test.root", {"label": "label", "radius": 0.4})
            >>> sample = source.sample(architecture("dense").needs, jetsym.Features("n_particles,pt_dispersion"))
            >>> len(sample), sample.inputs.columns
            (2000, {'features': ('n_particles', 'pt_dispersion')})
        """
        file_references, class_by_url = self.find_files_and_classes()
        if labelled and not (self.classes or self.label_options.has_labels):
            raise JetsymError(
                "The jets have no labels. Name their branch with --label, or use --class NAME=FILES "
                "or --class-cut NAME=EXPRESSION."
            )
        assembler = SampleAssembler(self.label_options, tuple(map(str, self.classes)), class_by_url)
        if not self.label_options.has_labels:
            assembler.resolve_file_class_names()  # raises for an unused key of `rename` before any file is read
        with ChunkRunner(self.execution) as runner:
            read_options = self.read_options.but(event_weight=self.label_options.event_weight)
            files = inspect_nonempty_files(runner, file_references, read_options)
            inputs = resolve_inputs(requirements, features, files)
            compute_chunk = partial(compute_sample_chunk, inputs, self.label_options, spectators=self.spectators)
            expressions = [*self.label_options.expressions, *(self.spectators or ())]
            fields = (*inputs.particle_fields, *list_observable_fields(expressions))
            plugins = list_used_plugins(inputs.features, expressions)
            process_files = partial(
                runner.process_files, WithPlugins(plugins, compute_chunk), fields=fields, description="Features"
            )
            settings = inputs, self.label_options.model_dump(exclude={"allow_unused_rename"}), self.read_options
            names = [name for text in expressions for name in list_names(text)]
            key = settings, self.spectators, compute_plugin_digests(plugins)
            cache = SampleCache(self.cache, runner, key, process_files, assembler.append_file, names)
            tables, summaries = cache.load(files)
            report_skipped_files(runner.skip_reasons)
        return assembler.assemble_sample(inputs, tables, summaries)

    def find_files_and_classes(self) -> tuple[list[Any], dict[str, str]]:
        """Return the input files and, if `classes` is set, the class name for each file's URL."""
        if self.classes and (self.files or self.label_options.has_labels):
            raise JetsymError("Give input files with --label BRANCH, or --class NAME=FILES for each class; not both.")
        if not (self.classes or self.files):
            raise JetsymError("There are no input files. Give them with --label BRANCH, or use --class NAME=FILES.")
        if not self.classes:
            return find_inputs(self.files), {}
        file_references, class_by_url = [], dict[str, str]()
        for name, files in self.classes.items():
            for reference in find_inputs(files):
                if class_by_url.setdefault(reference.url, str(name)) != str(name):
                    raise JetsymError(
                        f"{reference.url} is in both the classes {class_by_url[reference.url]} and {name}. Choose one."
                    )
                file_references.append(reference)
        return file_references, class_by_url


def _validate_option_names(options: Mapping[str, Any]) -> None:
    for name in options.keys() - SOURCE_FIELDS.keys():
        raise make_unknown_name_error("option", name, SOURCE_FIELDS)
