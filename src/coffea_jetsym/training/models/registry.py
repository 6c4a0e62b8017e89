"""The registry of architectures, by name: the built-in ones, and the users' plug-ins."""

import inspect
from typing import Any

from ..._utils.plugins import Plugin, add_plugin, describe_registration, find_plugin, list_plugins
from ...errors import JetsymError, make_unknown_name_error
from .base import Architecture

_PACKAGE_PREFIX = f"{__name__.partition('.')[0]}."
_built_in: dict[str, type[Architecture]] = {}


def register_architecture[Subclass: Architecture](architecture_class: type[Subclass]) -> type[Subclass]:
    """Make an architecture available by its `name`, for training and for loading taggers. Use it as a decorator.

    Args:
        architecture_class: A subclass of `coffea_jetsym.training.Architecture` that defines `name`, `needs` and
            `build`.

    Returns:
        `architecture_class`, unchanged.

    Raises:
        JetsymError: If the class is incomplete, or its name is built in or registered by another module.

    Examples:
        >>> from coffea_jetsym.training import architecture
        >>> @jetsym.register_architecture
        ... class NarrowDense(type(architecture("dense"))):
        ...     name = "narrow-dense"
        ...     widths: tuple[int, ...] = (8, 8)
        >>> architecture("narrow-dense").widths
        (8, 8)
    """
    if not (inspect.isclass(architecture_class) and issubclass(architecture_class, Architecture)):
        raise JetsymError(f"register_architecture decorates a subclass of Architecture, not {architecture_class!r}.")
    name, subject = vars(architecture_class).get("name"), f"The architecture {architecture_class.__name__}"
    if not (name and isinstance(name, str)) or name in _built_in:
        raise JetsymError(f'{subject} needs a name of its own that is not built in. Add `name = "my-model"`.')
    if missing_names := sorted(architecture_class.__abstractmethods__):
        raise JetsymError(f"{subject} must define {' and '.join(missing_names)}.")
    if architecture_class.__module__.startswith(_PACKAGE_PREFIX):
        _built_in[name] = architecture_class
    else:
        add_plugin(Plugin("architecture", name, architecture_class.__module__, architecture_class))
    return architecture_class


def get_architectures() -> dict[str, type[Architecture]]:
    """Return the registered architectures, including the installed plug-ins, sorted by name."""
    plugin_classes = {name: plugin.definition for name, plugin in list_plugins("architecture").items()}
    return dict(sorted((_built_in | plugin_classes).items()))


def list_architecture_plugins(model: Architecture) -> list[Plugin]:
    """Return the plug-in that defines `model`, or an empty list if it is built in.

    Raise if its class is not the registered one, because its tagger could not be loaded.
    """
    model_class, name = type(model), getattr(model, "name", "")
    if _built_in.get(name) is model_class:
        return []
    if (plugin := find_plugin("architecture", name)) and plugin.definition is model_class:
        return [plugin]
    raise JetsymError(
        f"The architecture {model_class.__name__} is not registered, so its tagger could not be loaded. Give the "
        "class a `name` of its own and decorate it with @jetsym.register_architecture. If the class was defined "
        "again, create the instance again."
    )


def architecture(name: str, /, **settings: Any) -> Architecture:
    """Create the architecture `name`.

    Args:
        name: `dense`, `pfn`, `transformer`, `cnn`, or any other value of `--arch`.
        **settings: Values that override the architecture's default settings.

    Returns:
        The architecture, which `fit` and `train` accept.

    Raises:
        JetsymError: If `name` or a setting is unknown, or a value is invalid.

    Examples:
        >>> from coffea_jetsym.training import architecture
        >>> architecture("dense", widths=(64, 64)).widths
        (64, 64)
    """
    if name in _built_in:
        return _built_in[name].from_values(settings)
    if plugin := find_plugin("architecture", name):
        return plugin.definition.from_values(settings)
    raise JetsymError(f"{make_unknown_name_error('architecture', name, get_architectures())} {describe_registration()}")
