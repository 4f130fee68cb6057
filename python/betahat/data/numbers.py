"""Columns as numbers that the kernel can read."""

import re
from typing import Any

import numpy as np

from betahat.data.columns import Column, Floats, Numbers, arrow_numbers, is_blank, kind_of
from betahat.data.encoding import encode
from betahat.errors import Error

_IN_PLACE = frozenset(map(np.dtype, "?bBhHiIlLqQfd"))
# Numbers as people and programs write them: 1,234.5  1.234,5  $12  (3.4)  5%  1e-3  0.16-  1200 USD  EUR 3.5m
_CURRENCY = "(?:[$€£¥₹]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR)"
_NUMBER = re.compile(
    rf"\(?[-+−]?{_CURRENCY}?\s?[-+−]?[.,]?\d[\d,.'’\s]*(?:[eE][-+]?\d+)?(?:[%kKmM]|bn)?\s?{_CURRENCY}?[-−)]?"
)
_PLAIN_NUMBER = re.compile(r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*")


def as_numbers(column: Column, name: str) -> Numbers:
    """The column's numbers, with NaN for missing. Integers and float32 stay as they are, uncopied."""
    if isinstance(column, np.ndarray) and column.dtype in _IN_PLACE:
        return column if column.flags.aligned else column.copy()
    kind = kind_of(column)
    if kind == "category":
        key = encode(column, name)
        return np.asarray(np.append(as_floats(key.levels, name) if key.count else [], np.nan)[key.codes])
    if kind != "number":
        if len(column) and is_blank(column):
            return np.full(len(column), np.nan)
        raise Error(_not_numbers(column, name, kind))
    if not isinstance(column, np.ndarray):
        return as_numbers(arrow_numbers(column), name)
    if column.dtype.kind == "O":
        import pandas as pd

        try:
            return np.where(pd.isna(column), np.nan, column).astype(np.float64)
        except OverflowError:
            raise Error(f"'{name}' holds a number beyond float64's range. Rescale it.") from None
    return column.astype(np.float32 if column.dtype.kind == "f" and column.itemsize <= 4 else np.float64)


def is_readable(array: Any) -> bool:
    """Whether the kernel reads an array, of any shape, in place."""
    return type(array) is np.ndarray and array.dtype in _IN_PLACE and array.flags.aligned


def narrow_float(column: Column) -> Any:
    """np.float32 or np.float16, if the column is stored so; otherwise None."""
    stored = str(column.type if hasattr(column, "type") else getattr(column.dtype, "char", ""))
    return {"f": np.float32, "float": np.float32, "e": np.float16, "halffloat": np.float16}.get(stored)


def as_floats(column: Column, name: str) -> Floats:
    """The column as float64, for arithmetic."""
    return as_numbers(column, name).astype(np.float64, copy=False)


def reads_as_number(levels: Any) -> Any:
    """For each text, whether a person would take it for a number."""
    return np.array([len(text := str(level).strip()) < 99 and bool(_NUMBER.fullmatch(text)) for level in levels], bool)


def least_like_a_number(levels: Any) -> Any:
    """The text that most likely kept a column from being read as numbers."""
    odd = [level for level in levels if len(str(level)) > 99 or not _PLAIN_NUMBER.fullmatch(str(level))]
    return odd[int(np.argmin(reads_as_number(odd[:10_000])))] if odd else levels[0]


def _not_numbers(column: Column, name: str, kind: str) -> str:
    if kind == "date":
        return (
            f"'{name}' holds dates, where numbers are needed. Make a column of years or elapsed days, "
            f"or write C({name}) for a dummy for each date."
        )
    if kind != "text":
        stored = getattr(column, "dtype", None) or column.type
        return f"'{name}' holds values of type {stored}, where numbers are needed. Convert it first."
    key = encode(column, name)
    if not key.count:
        return f"'{name}' holds only blank text, where numbers are needed."
    level = int(np.argmax(key.levels == least_like_a_number(key.levels)))
    return (
        f"'{name}' holds text, such as '{key.levels[level]}' in row {int(np.argmax(key.codes == level))}, "
        f"where numbers are needed. Convert it with bh.destring(data, {name!r})."
    )
