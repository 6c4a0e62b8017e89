"""The columns of a pandas DataFrame in HDF5, which stores all columns of one dtype as a two-dimensional block."""

import pickletools
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import h5py
import numpy as np

_STRING_OPCODES = re.compile(r"\w*(UNICODE|STRING)\d*")


def list_frame_columns(
    dataset: h5py.Dataset, read_sibling: Callable[[str], Any]
) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Yield the name of each DataFrame column in `dataset`, with the field name and index that select it.

    `read_sibling` returns the values of another dataset in the same group.
    """
    name = dataset.name.rpartition("/")[2]
    if re.fullmatch(r"block\d+_values", name) and dataset.ndim == 2 and "pandas_type" in dataset.parent.attrs:
        labels = read_sibling(name.replace("values", "items"))  # format="fixed"
        if labels is not None and labels.dtype.kind == "S" and labels.shape == dataset.shape[1:]:
            for index, label in enumerate(np.strings.decode(labels, "utf-8", errors="backslashreplace").tolist()):
                yield label, ((..., index),)
    elif name == "table" and "pandas_type" in dataset.parent.attrs:
        for field in dataset.dtype.names or ():  # format="table"
            labels, shape = _list_pickled_strings(dataset.attrs.get(f"{field}_kind")), dataset.dtype[field].shape
            if dataset.attrs.get(f"{field}_meta") == b"category":  # the values are only codes
                continue
            if shape == (len(labels),):
                yield from ((label, (field, (..., index))) for index, label in enumerate(labels))
            elif labels == [field]:  # one of `data_columns`
                yield field, (field,)


def _list_pickled_strings(pickled: Any) -> list[str]:
    """Return the strings in a pickled list. The pickle is only disassembled, because loading it could run code."""
    with suppress(ValueError):
        operations = pickletools.genops(bytes(pickled)) if isinstance(pickled, bytes) else ()
        return [str(argument) for opcode, argument, _ in operations if _STRING_OPCODES.fullmatch(opcode.name)]
    return []
