"""Parse and evaluate cut, weight and input expressions in Python's or ROOT's notation, without `eval`."""

import ast
import operator
import re
import reprlib
from collections.abc import Callable
from functools import cache, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import JetsymError
from .functions import convert_to_mask, get_function

_OPERATORS: dict[type, Any] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Mod: np.mod},
    **{ast.Pow: np.float_power, ast.BitAnd: np.bitwise_and, ast.BitOr: np.bitwise_or},
    **{ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.Lt: np.less, ast.LtE: np.less_equal},
    **{ast.Gt: np.greater, ast.GtE: np.greater_equal, ast.And: np.logical_and, ast.Or: np.logical_or},
    **{ast.Not: np.logical_not, ast.Invert: np.logical_not, ast.USub: operator.neg, ast.UAdd: operator.pos},
}
_PYTHON_SPELLING = {"&&": " and ", "||": " or ", "!": "~", "\n": " ", "\r": " "}
_TOKEN_PATTERN = re.compile(r"""'[^']*'|"[^"]*"|&&|\|\||!(?!=)|[\n\r]""")  # string literals match so that they are kept
_NAME_PATTERN = re.compile(r"""([^=<>!'"]+)=(?!=)""")
_quote_text = reprlib.Repr(maxstring=200).repr

MAX_LENGTH = 20_000
MAX_DEPTH = 500


def parse_expression(text: str) -> ast.expr:
    """Return the syntax tree of `text`. This validates the syntax before any file is read."""
    return _parse_source(text)[0]


def list_names(text: str) -> list[str]:
    """Return the distinct variable names in `text`. Function names are not included."""
    return _list_node_names(parse_expression(text))


def split_name(text: str) -> tuple[str | None, str]:
    """Split `[NAME=]EXPRESSION` into its name, or None, and its expression. `==`, `>=`, `<=` and `!=` start no name."""
    match = _NAME_PATTERN.match(text)
    return (match[1].strip(), text[match.end() :].strip()) if match else (None, text.strip())


def split_expression(text: str, name: str) -> tuple[str, dict[str, str]]:
    """Replace the largest parts of `text` that do not use the variable `name` by new variables.

    Return the resulting expression, and the part that each new variable stands for.
    """
    tree, terms = parse_expression(text), dict[str, str]()

    def replace_terms(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(replace_terms, node))
        if not isinstance(node, ast.expr) or not (names := _list_node_names(node)):
            return node
        if name not in names:
            terms[term_name := f"term_{len(terms)}"] = ast.unparse(node)
            return ast.Name(term_name)
        for field in (field for field in node._fields if field != "func"):
            setattr(node, field, replace_terms(getattr(node, field)))
        return node

    try:
        return ast.unparse(replace_terms(tree)), terms
    except RecursionError:
        raise _make_depth_error(text) from None


def _list_node_names(root: ast.AST) -> list[str]:
    names, nodes = dict[str, None](), [root]
    while nodes:
        if isinstance(node := nodes.pop(), ast.Name | ast.Attribute):
            names[ast.unparse(node)] = None
        else:
            nodes += reversed(node.args if isinstance(node, ast.Call) else list(ast.iter_child_nodes(node)))
    return list(names)


def evaluate_expression(text: str, read_branch: Callable[[str], np.ndarray], jet_count: int) -> np.ndarray:
    """Evaluate `text` to one number for each of `jet_count` jets. `read_branch` returns a branch's values by name."""
    tree, source = _parse_source(text)
    read_cached_branch = cache(read_branch)

    def evaluate_node(node: ast.AST) -> Any:
        match node:
            case ast.Constant(int() | float() | str() as constant):
                return constant
            case ast.Name() | ast.Attribute():
                return read_cached_branch(ast.unparse(node))
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](_widen_integers(evaluate_node(operand)))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _apply_operator(op, _widen_integers(evaluate_node(left)), _widen_integers(evaluate_node(right)))
            case ast.BoolOp(op, operands):
                return reduce(_OPERATORS[type(op)], map(convert_to_mask, map(evaluate_node, operands)))
            case ast.Compare(left, [ast.In() | ast.NotIn() as op], [ast.Tuple(choices) | ast.List(choices)]):
                subject = evaluate_node(left)
                is_member = reduce(
                    np.logical_or, (np.equal(subject, evaluate_node(choice)) for choice in choices), np.False_
                )
                return is_member ^ isinstance(op, ast.NotIn)
            case ast.Compare(left, ops, comparators) if all(type(op) in _OPERATORS for op in ops):
                pairs = zip(ops, pairwise(map(evaluate_node, (left, *comparators))), strict=True)
                return reduce(np.logical_and, (_OPERATORS[type(op)](*operand_pair) for op, operand_pair in pairs))
            case ast.Call(ast.Name(name), arguments, []):
                return get_function(name, len(arguments))(*map(_widen_integers, map(evaluate_node, arguments)))
        raise JetsymError(
            f"In {_quote_text(text)}, {_quote_text(ast.get_source_segment(source, node))} is not allowed. "
            "Use branches, numbers, + - * / ** and comparisons."
        )

    try:
        with np.errstate(all="ignore"):
            result = np.asarray(evaluate_node(tree))
    except JetsymError:
        raise
    except RecursionError:
        raise _make_depth_error(text) from None
    except OverflowError:
        raise JetsymError(f"{_quote_text(text)} has a constant that is too large or undefined. Correct it.") from None
    except TypeError, ValueError:
        raise JetsymError(f"{_quote_text(text)} combines incompatible types, such as strings and numbers.") from None
    if result.ndim > 1 or result.dtype.kind not in "biuf":
        raise JetsymError(f"{_quote_text(text)} does not evaluate to one number per jet.")
    return np.broadcast_to(result, jet_count)


def _parse_source(text: str) -> tuple[ast.expr, str]:
    """Return the syntax tree of `text`, and the Python source that its offsets refer to."""
    if len(text) > MAX_LENGTH:
        raise JetsymError(
            f"{_quote_text(text)} has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. Shorten it."
        )
    source = _TOKEN_PATTERN.sub(lambda match: _PYTHON_SPELLING.get(match[0], match[0]), text).strip()
    try:
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, UnicodeError) as error:
        raise JetsymError(
            f"{_quote_text(text)} is not an expression ({error.args[0]}). An example: pt > 400 and abs(eta) < 2.4"
        ) from None
    except RecursionError, MemoryError:  # the stack limits of Python's parser
        raise _make_depth_error(text) from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH + 2):  # a name and its context are the two lowest levels
        if any(isinstance(node, ast.Compare) and _has_bare_bit_operator(node, source.encode()) for node in level):
            raise JetsymError(
                f"In {_quote_text(text)}, & and | bind more tightly than comparisons. Write `and` and `or` instead."
            )
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return tree, source
    raise _make_depth_error(text)


def _make_depth_error(text: str) -> JetsymError:
    return JetsymError(
        f"{_quote_text(text)} is nested too deeply: the limit is {MAX_DEPTH} chained operators. Simplify it."
    )


def _apply_operator(op: ast.operator, left: Any, right: Any) -> Any:
    """Apply a binary operator without integer wraparound. Raise `OverflowError` if constants give inf or NaN."""
    function = _OPERATORS[type(op)]
    result = function(left, right)
    if result.dtype.kind == "i" and isinstance(op, ast.Add | ast.Sub | ast.Mult):
        approximation = function(left, right, dtype=np.float64)
        result = approximation if (np.abs(approximation) > 2.0**63).any() else result
    if result.ndim == 0 and not np.isfinite(result):
        raise OverflowError
    return result


def _widen_integers(values: Any) -> Any:
    """Convert booleans and integers to int64: narrow and unsigned types overflow, and True + True is True."""
    return np.asarray(values, np.int64) if np.asarray(values).dtype.kind in "biu" else values


def _has_bare_bit_operator(comparison: ast.Compare, source: bytes) -> bool:
    """Detect `a > 1 & b`, which means `a > (1 & b)`. An operand in parentheses, as in `2 == (a & 2)`, is valid."""
    operands = comparison.left, *comparison.comparators
    gap_starts = comparison.col_offset, *(operand.end_col_offset for operand in operands[:-1])
    return any(
        isinstance(operand, ast.BinOp)
        and isinstance(operand.op, ast.BitAnd | ast.BitOr)
        and b"(" not in source[gap_start : operand.col_offset]
        for operand, gap_start in zip(operands, gap_starts, strict=True)
    )
