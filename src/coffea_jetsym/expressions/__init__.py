"""The parser for cut, weight and input expressions. An expression is never executed as code."""

from .functions import convert_to_mask
from .parser import evaluate_expression, list_names, parse_expression, split_expression, split_name

__all__ = ["convert_to_mask", "evaluate_expression", "list_names", "parse_expression", "split_expression", "split_name"]
