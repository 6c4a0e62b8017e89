"""Derive a public function with flat keywords from a workflow that takes typed option groups."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pydantic.fields import FieldInfo

from ..errors import make_unknown_name_error

_Parameter = inspect.Parameter


class KeywordGroup(NamedTuple):
    """The keywords that stand for one typed parameter."""

    fields: Mapping[str, FieldInfo]
    create: Callable[[dict[str, Any]], Any]
    """Builds the typed value from the keywords that the caller set to something other than None."""
    positional_name: str | None = None
    """The one keyword that may also be passed by position."""
    settings_description: str | None = None
    """If set, the group also receives all unknown keywords, as `**settings`."""


def expand_keywords[Result](
    workflow: Callable[..., Result], name: str, **groups: KeywordGroup
) -> Callable[..., Result]:
    """Return `workflow` as the function `name`, with each parameter in `groups` replaced by that group's keywords.

    The result's signature and the `Args` section of its docstring list every keyword.
    """
    signature = _expand_signature(inspect.signature(workflow), groups)
    open_group = next((parameter for parameter, group in groups.items() if group.settings_description), None)

    def call_workflow(*positional: Any, **keywords: Any) -> Result:
        if open_group is None:
            for keyword in keywords.keys() - signature.parameters.keys():
                raise make_unknown_name_error("option", keyword, signature.parameters)
        arguments = signature.bind(*positional, **keywords).arguments
        for parameter, group in groups.items():
            values = {keyword: arguments.pop(keyword, None) for keyword in group.fields}
            values |= arguments.pop("settings", {}) if parameter == open_group else {}
            arguments[parameter] = group.create({key: value for key, value in values.items() if value is not None})
        return workflow(**arguments)

    call_workflow.__signature__ = signature  # type: ignore[attr-defined]
    call_workflow.__name__ = call_workflow.__qualname__ = name
    call_workflow.__module__ = workflow.__module__
    call_workflow.__doc__ = _expand_docstring(inspect.getdoc(workflow) or "", groups)
    return call_workflow


def _expand_signature(signature: inspect.Signature, groups: Mapping[str, KeywordGroup]) -> inspect.Signature:
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name not in groups]
    for group in groups.values():
        for keyword, field in group.fields.items():
            kind = _Parameter.POSITIONAL_OR_KEYWORD if keyword == group.positional_name else _Parameter.KEYWORD_ONLY
            default = field.default if isinstance(field.default, bool | int | float | str) else None
            parameters.append(_Parameter(keyword, kind, default=default, annotation=field.annotation))
        if group.settings_description:
            parameters.append(_Parameter("settings", _Parameter.VAR_KEYWORD, annotation=Any))
    return signature.replace(parameters=sorted(parameters, key=lambda parameter: parameter.kind))


def _expand_docstring(docstring: str, groups: Mapping[str, KeywordGroup]) -> str:
    def describe_group(match: re.Match[str]) -> str:
        group = groups[match[1]]
        descriptions = {keyword: field.description for keyword, field in group.fields.items()}
        descriptions |= {"**settings": group.settings_description} if group.settings_description else {}
        return "".join(f"    {keyword}: {' '.join(str(text).split())}\n" for keyword, text in descriptions.items())

    return re.sub(rf"^    ({'|'.join(groups)}): .*\n", describe_group, docstring, flags=re.MULTILINE)
