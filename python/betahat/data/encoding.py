"""The one way from a column to a key."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat.data.columns import Column, arrow_buffers, as_column, kind_of
from betahat.data.keys import Categories, Key, has_missing, renumbered
from betahat.errors import Error

_INDEX_BYTES = {"string": 4, "large_string": 8, "string_view": 16}  # for each row of Arrow's text


def encode(column: Column, name: str) -> Key:
    """Number a column's distinct values. Blank text is missing."""
    if isinstance(column, np.ndarray):
        return _from_numpy(column, name)
    if hasattr(column, "type"):
        return _from_arrow(column, name)
    if kind_of(column) == "category":
        return _from_categories(as_column(column.categories, name), column.codes, name, True, column.ordered)
    # Periods and zoned times are whole numbers underneath, which for a time count from 1970 in UTC.
    codes, rows, is_missing = _core.encode_numbers(column.view("int64"), True)
    return Key(name, codes, column[rows], is_missing, is_compact=True)


def _from_numpy(values: NDArray[Any], name: str) -> Key:
    if not (values.dtype.isnative and values.flags.aligned):
        values = values.astype(values.dtype.newbyteorder("="))
    is_date = values.dtype.kind == "M"
    if is_date or values.dtype.kind in "iub" or values.dtype in (np.float32, np.float64):
        if not is_date and (whole := _core.encode_whole(values)):
            codes, levels, is_missing, view = whole
            key = Key(name, codes, levels.astype(values.dtype, copy=False), is_missing, is_compact=True)
            key.view = view
            return key
        codes, rows, is_missing = _core.encode_numbers(values.view(np.int64) if is_date else values, is_date)
        return Key(name, codes, values[rows], is_missing, is_compact=True)
    if values.dtype.kind in "OUT" and (texts := _core.encode_objects(values.astype(object, copy=False))):
        return Key(name, *texts, is_compact=True)
    try:
        return _from_objects(values.astype(object) if values.dtype.kind in "ST" else values, name)
    except TypeError:
        raise Error(f"'{name}' holds values that cannot be sorted into levels. Use numbers or text.") from None


def _from_objects(values: NDArray[Any], name: str) -> Key:
    import pandas as pd

    inferred = pd.api.types.infer_dtype(values, skipna=True)
    if inferred == "period":
        return encode(as_column(pd.array(values), name), name)
    if inferred == "datetime" and (zones := {each.tzinfo for each in values[~pd.isna(values)]}) - {None}:
        if None in zones:
            raise Error(f"'{name}' holds times with a zone and times without. Give them all one, or none.")
        # Python's own comparison takes the two 1 a.m.s of an autumn night for one.
        instants = pd.to_datetime(values, utc=True)
        return encode((instants.tz_convert(*zones) if len(zones) == 1 else instants).array, name)
    places, levels = pd.factorize(values)
    if kind_of(levels) == "text":
        key = _from_numpy(np.array(list(map(_spelled, levels)), object), name)
    else:
        order = np.argsort(levels)
        key = Key(name, np.argsort(order).astype(np.int32), levels[order], False)
    return _by_row(key, places)


def _spelled(level: Any) -> str:
    """A level of a column that holds some text, in which 3100, 3100.0 and '3100' are one."""
    if not isinstance(level, str | bytes | bool) and abs(level) < np.inf and level == int(level):
        level = int(level)
    return (level if isinstance(level, bytes) else str(level).encode(errors="backslashreplace")).decode(
        errors="replace"
    )


def _from_arrow(column: Any, name: str) -> Key:
    kind = kind_of(column)
    if kind == "text":
        chunks = [(*each[:4], [part or b"" for part in each[4:]]) for each in arrow_buffers(column)]
        return Key(name, *_core.encode_text(chunks, _INDEX_BYTES[str(column.type)]), is_compact=True)
    if kind == "category":
        # Unless it is ordered, a dictionary is in whatever order the rows came.
        whole, is_ordered = column.unify_dictionaries().combine_chunks(), column.type.ordered
        codes = whole.indices.fill_null(-1).to_numpy()
        return _from_categories(as_column(whole.dictionary, name), codes, name, is_ordered, is_ordered)
    if not column.null_count:
        return _from_numpy(column.to_numpy(), name)
    key = _from_numpy(column.drop_null().to_numpy(), name)
    codes = np.full(len(column), -1, np.int32)
    codes[column.is_valid().to_numpy()] = key.codes
    return Key(name, codes, key.levels, True)


def _from_categories(levels: Column, codes: NDArray[Any], name: str, is_declared: bool, is_ordered: bool) -> Key:
    key = encode(levels, name)
    if is_declared:
        # Blank levels have gone, and those spelled alike are one, in the place of the first.
        order = np.argsort(np.unique(key.codes, return_index=True)[1][key.has_missing :])
        key = Key(name, renumbered(key.codes, np.argsort(order)), key.levels[order], False)
    return replace(_by_row(key, codes), categories=Categories(key.levels, is_declared, is_ordered))


def _by_row(levels: Key, codes: NDArray[Any]) -> Key:
    """The key whose row i is row `codes[i]` of `levels`."""
    is_same = np.array_equal(levels.codes, np.arange(len(levels.codes)))
    codes = codes.astype(np.int32) if is_same else renumbered(codes, levels.codes)
    return Key(levels.name, codes, levels.levels, has_missing(codes))
