"""The table of the users' observables and architectures: their discovery, and their transfer to workers."""

import os
import pickle
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, Literal

from ..errors import JetsymError
from .code_hashing import compute_code_digest
from .hashing import compute_digest
from .logging import logger

ENTRY_POINT_GROUP = "coffea_jetsym.plugins"
MODULES_VARIABLE = "JETSYM_PLUGINS"
type PluginKind = Literal["architecture", "observable"]

_plugins: dict[tuple[PluginKind, str], Plugin] = {}
_source_digests: dict[str, str] = {}
"""For each module that has registered a plug-in, the hash that its file had at that time."""
_load_failures: list[str] | None = None
_load_lock = threading.RLock()


@dataclass(frozen=True, eq=False)
class Plugin:
    """A registered definition. Unpickling it registers it, so an object that holds it works in another process."""

    kind: PluginKind
    name: str
    module: str
    definition: Any

    def compute_digest(self) -> str:
        """Return a hash of the current code. It is not cached, because a notebook can redefine any helper."""
        return compute_code_digest(self.definition, self.module)

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        # cloudpickle stores a definition of __main__ by value, and that of an importable module by reference.
        versions = self.compute_digest(), _source_digests.get(self.module)
        return _receive_plugin, (self.kind, self.name, self.module, *versions, cloudpickle.dumps(self.definition))


@dataclass(frozen=True)
class WithPlugins[Result]:
    """`function`, pickled together with the plug-ins that it looks up by name."""

    plugins: Sequence[Plugin]
    function: Callable[..., Result]

    def __call__(self, *arguments: Any) -> Result:
        return self.function(*arguments)


def add_plugin(plugin: Plugin) -> None:
    """Register `plugin`. A reloaded module, a script or a notebook cell may replace an earlier definition."""
    previous = _plugins.get((plugin.kind, plugin.name), plugin)
    if previous.module != plugin.module and "__main__" not in (previous.module, plugin.module):
        raise JetsymError(
            f"The modules {previous.module} and {plugin.module} both register the {plugin.kind} {plugin.name!r}. "
            "Rename one of them."
        )
    _plugins[plugin.kind, plugin.name] = plugin
    if plugin.module != "__main__":
        with suppress(KeyError, AttributeError, TypeError, OSError):  # not every module has a file
            source = Path(str(sys.modules[plugin.module].__file__)).read_bytes()
            _source_digests[plugin.module] = compute_digest(source.hex())


def find_plugin(kind: PluginKind, name: str) -> Plugin | None:
    """Return the plug-in `name`. The installed plug-ins are imported only if it is not registered yet."""
    if (kind, name) not in _plugins:
        load_installed_plugins()
    return _plugins.get((kind, name))


def list_plugins(kind: PluginKind) -> dict[str, Plugin]:
    """Return all the plug-ins of `kind` by name, including the installed ones."""
    load_installed_plugins()
    return {name: plugin for (plugin_kind, name), plugin in _plugins.copy().items() if plugin_kind == kind}


def load_installed_plugins() -> list[str]:
    """Import the entry points and the modules in $JETSYM_PLUGINS, once, and return a message for each failure."""
    global _load_failures
    with _load_lock:
        if _load_failures is None:
            _load_failures = []  # a plug-in that looks up a name must not start this loop again
            module_names = os.environ.get(MODULES_VARIABLE, "").replace(",", " ").split()
            requested = [EntryPoint(name, name, ENTRY_POINT_GROUP) for name in module_names]
            for entry_point in (*requested, *entry_points(group=ENTRY_POINT_GROUP)):
                try:
                    entry_point.load()
                except Exception as error:  # one broken plug-in must not disable the others
                    origin = f"the package {entry_point.dist.name}" if entry_point.dist else f"${MODULES_VARIABLE}"
                    _load_failures.append(
                        f"The plug-in {entry_point.value} of {origin} cannot be imported "
                        f"({type(error).__name__}: {error}). Repair or remove it."
                    )
                    logger.warning("%s", _load_failures[-1])
        return _load_failures


def describe_registration(module: str | None = None) -> str:
    """Return the remedy for a name that is not registered. `module` is the one that once registered it."""
    if module == "__main__":
        remedy = "It was defined in a script or notebook: run that definition first, or import a module that has it."
    else:
        remedy = (
            f"Import {f'the module {module}' if module else 'the module of a plug-in'} first. For the command line, "
            f"install its package or set {MODULES_VARIABLE}={module or 'MODULE'}."
        )
    return " ".join([remedy, *load_installed_plugins()])


def compute_plugin_digests(plugins: Sequence[Plugin]) -> dict[str, str]:
    """Return the hash of each of `plugins`, for the key of a stored result."""
    return {f"{plugin.kind} {plugin.name}": plugin.compute_digest() for plugin in plugins}


def _receive_plugin(
    kind: PluginKind, name: str, module: str, digest: str, source_digest: str | None, pickled_definition: bytes
) -> Plugin:
    if (plugin := _plugins.get((kind, name))) and plugin.compute_digest() == digest:
        return plugin
    plugin = Plugin(kind, name, module, pickle.loads(pickled_definition))
    if _source_digests.get(module, source_digest) != source_digest:
        raise JetsymError(
            f"A worker has another version of the module {module}, which defines the {kind} {name!r}. "
            "Install the client's version on the workers, and restart them and the client."
        )
    _plugins[kind, name] = plugin
    return plugin
