"""Merge a command's flags and its `--config FILE.toml` files, so that every value takes effect or raises.

Flags override the files. The NAME=VALUE options, such as `--set`, are merged name by name.
"""

import copy
import json
from collections.abc import Iterable, Iterator
from typing import Any

from typer.core import TyperCommand

from .._utils.files import read_toml
from ..errors import JetsymError, make_unknown_name_error

type Key = tuple[str, str | None]
"""An option's long name and, for a NAME=VALUE option, the NAME."""
type Values = dict[Key, list[str]]

FLAGS_KEY = "flags"
"""The key in `context.meta` of the long names of the options that are on the command line."""
_TABLE_OPTIONS = {"branches": "branch", "classes": "class"}
_EXPRESSION_OPTIONS = ("class-cut", "jet-input", "particle-input")  # [NAME=]EXPRESSION
_TABLE_OPTIONS |= {f"{name}s": name for name in _EXPRESSION_OPTIONS}
_FLAG_ONLY_NAMES = ("config", "size")  # `--set size=` is an image size, and `study --size` a number of jets
_PAIR_OPTIONS = ("branch", "class", "discriminant", "rename", "set", "tagger")


class ConfigurableCommand(TyperCommand):
    """A command whose options all reach typer as defaults, after they were merged."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        self._options = _get_options(self)
        flags, arguments = self._parse_flags(ctx, args)
        if "help" in flags:
            return super().parse_args(ctx, ["--help"])
        paths = flags.pop("config", [])
        from_flags = self._merge((f"--{name}", {name: [text]}) for name, texts in flags.items() for text in texts)
        from_files = self._merge((path, self._read_config(ctx, path)) for path in paths)
        ctx.meta[FLAGS_KEY] = {name for name, _ in from_flags}
        ctx.default_map = {}
        for (name, item), texts in (from_files | from_flags).items():
            option = self._options[name]
            if option.multiple:
                ctx.default_map.setdefault(option.name, []).extend(f"{item}={text}" if item else text for text in texts)
            else:
                ctx.default_map[option.name] = texts[0]
        return super().parse_args(ctx, ["--", *arguments])

    def _parse_flags(self, context: Any, args: list[str]) -> tuple[dict[str, list[str]], list[str]]:
        """Return every value of each flag, and the positional arguments. typer would keep only a flag's last value."""
        probe = copy.copy(self)
        probe.params = [copy.copy(option) for option in self.params if option.param_type_name == "option"]
        for option in probe.params:
            option.multiple = True
        values, arguments, _ = probe.make_parser(context).parse_args(list(args))
        if "help" in values:
            return {"help": []}, arguments
        names = {option.name: _get_long_name(option) for option in probe.params}
        return {names[name]: [str(value) for value in repeats] for name, repeats in values.items()}, arguments

    def _read_config(self, context: Any, path: str) -> dict[str, list[str]]:
        """Return this command's options in a TOML file. A key raises only if no command has it."""
        commands = getattr(context.find_root().command, "commands", {}).values()
        known_names = sorted({name for command in (self, *commands) for name in _get_options(command)} - {"config"})
        values: dict[str, list[str]] = {}
        for key, value in read_toml(path).items():
            name = _TABLE_OPTIONS.get(flag := key.replace("_", "-"), flag)
            if name not in known_names:
                raise make_unknown_name_error("setting", key, known_names, where=path)
            if option := self._options.get(name):
                name = _get_long_name(option)
                if isinstance(value, dict) and name not in (*_PAIR_OPTIONS, *_EXPRESSION_OPTIONS):
                    raise JetsymError(f"{key} in {path} takes a value, not a table.")
                values.setdefault(name, []).extend(_format_toml_value(name, value, is_repeatable=option.multiple))
        return values

    def _merge(self, sources: Iterable[tuple[str, dict[str, list[str]]]]) -> Values:
        """Join the values of repeatable options. Raise if any other option has two different values."""
        merged: Values = {}
        first_source: dict[Key, str] = {}
        for source, options in sources:
            for key, text in (pair for name, texts in options.items() for pair in self._split_pairs(name, texts)):
                (name, item), texts = key, merged.setdefault(key, [])
                is_repeatable = self._options[name].multiple and (item is None or name == "class")
                if texts and not is_repeatable:
                    if text == texts[0]:
                        continue
                    origins = " and ".join(dict.fromkeys([first_source[key], source]))
                    raise JetsymError(
                        f"{item or name} has two values, {texts[0]!r} and {text!r} ({origins}). Keep one."
                    )
                texts.append(text)
                first_source.setdefault(key, source)
        return merged

    def _split_pairs(self, name: str, texts: list[str]) -> Iterator[tuple[Key, str]]:
        """Yield each value with its key. `--set NAME=VALUE` is the flag `--NAME VALUE` if the command has that flag."""
        if name in _EXPRESSION_OPTIONS:
            from ..expressions import split_name  # imports NumPy

            yield from (((name, item), expression) for item, expression in map(split_name, texts))
            return
        if name not in _PAIR_OPTIONS:
            yield from (((name, None), text) for text in texts)
            return
        for item, text in parse_pairs(texts, f"--{name}"):
            flag = item.replace("_", "-")
            if name == "set" and flag in self._options and flag not in _FLAG_ONLY_NAMES:
                yield from self._split_pairs(_get_long_name(self._options[flag]), [text])
            else:
                yield (name, item.replace("-", "_") if name == "set" else item), text


def parse_pairs(texts: Iterable[str], flag: str) -> list[tuple[str, str]]:
    """Split each NAME=VALUE text of the option `flag`."""
    pairs = []
    for text in texts:
        name, _, value = map(str.strip, text.partition("="))
        if not (name and value):
            raise JetsymError(f"{flag} takes NAME=VALUE, not {text!r}.")
        pairs.append((name, value))
    return pairs


def _get_options(command: Any) -> dict[str, Any]:
    return {flag[2:]: option for option in command.params for flag in option.opts if flag.startswith("--")}


def _get_long_name(option: Any) -> str:
    return next(flag[2:] for flag in option.opts if flag.startswith("--"))


def _format_toml_value(name: str, value: Any, *, is_repeatable: bool) -> list[str]:
    """Return a TOML value as command-line texts, so that it gets the same validation."""
    if isinstance(value, dict):
        return [
            f"{item}={text}"
            for item, content in value.items()
            for text in (
                [json.dumps(content, default=str)]
                if isinstance(content, dict)
                else _format_toml_value(name, content, is_repeatable=name != "set")
            )
        ]
    texts = [str(item) for item in (value if isinstance(value, list) else [value])]
    return texts if is_repeatable else [",".join(texts)]
