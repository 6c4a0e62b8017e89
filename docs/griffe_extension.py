"""Document the functions that `expand_keywords` creates at import time, which static analysis sees as attributes."""

import inspect

import griffe


class ExpandedFunctions(griffe.Extension):
    def on_attribute_instance(self, *, attr, **_):
        if not str(attr.value).startswith("expand_keywords("):
            return
        function = griffe.dynamic_import(attr.path)
        parameters = [
            griffe.Parameter(
                name,
                annotation=inspect.formatannotation(parameter.annotation),
                kind=griffe.ParameterKind(parameter.kind.description),
                default=None if parameter.default is parameter.empty else repr(parameter.default),
            )
            for name, parameter in inspect.signature(function).parameters.items()
        ]
        member = griffe.Function(
            attr.name,
            parameters=griffe.Parameters(*parameters),
            returns=inspect.formatannotation(inspect.signature(function).return_annotation),
            docstring=griffe.Docstring(function.__doc__, parser="google"),
        )
        attr.parent.set_member(attr.name, member)
