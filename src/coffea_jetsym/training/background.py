"""Selection of a tagger's background class."""

import re

from ..errors import make_unknown_name_error

_PATTERNS = "background|bkg", "qcd", "gluon(?![_ -]?fusion)"  # in order of precedence
# A negation starts a word, which in camel case is at a capital letter.
_NEGATION = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:non|not|no|anti|without)[\W_]*"


def find_background(classes: tuple[str, ...], name: str | None = None) -> str:
    """Return `name`, or by default the class whose name suggests a background, or else the first class."""
    if name is not None:
        if name not in classes:
            raise make_unknown_name_error("class", name, classes, where="the sample")
        return name
    return min(classes, key=_rank_class_name, default="")


def _rank_class_name(name: str) -> tuple[int, bool]:
    if re.search(f"{_NEGATION}(?i:{'|'.join(_PATTERNS)})", name):
        return len(_PATTERNS) + 1, False
    for index, pattern in enumerate(_PATTERNS):
        if match := re.search(pattern, name, re.IGNORECASE):
            return index, match.start() > 0
    return len(_PATTERNS), False
