"""One column from any library, as a NumPy array, an Arrow array or a pandas Categorical."""

import sys
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from betahat.errors import Error

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Numbers: TypeAlias = NDArray[Any]  # float, integer or Boolean, as the kernel reads them; NaN is missing
Column: TypeAlias = Any  # np.ndarray, pa.ChunkedArray or pd.Categorical


_ARROW_NUMBERS = {f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_ARROW_NUMBERS |= {"float": "float32", "double": "float64"}
_POLARS_NUMBERS = {name.capitalize().replace("Ui", "UI") for name in _ARROW_NUMBERS.values()}
_NUMPY_KINDS = dict.fromkeys("fiub", "number") | dict.fromkeys("UST", "text") | {"M": "date"}


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance(value, module.name), without importing a library that the user has not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_subclass(kind: type, module: str, name: str) -> bool:
    return module in sys.modules and issubclass(kind, getattr(sys.modules[module], name))


def pandas_values(frame: Any, place: int) -> Any:
    """A column's own array. Its Series, the public way to it, takes longer to make than a small fit takes."""
    return frame._get_column_array(place) if hasattr(frame, "_get_column_array") else frame.iloc[:, place]


def as_column(values: Any, name: str) -> Column:
    """A series, array or list as a `Column`, without a copy where its memory can be read in place."""
    if type(values) is np.ndarray:
        return values if values.ndim == 1 else _from_sequence(values, name)
    if is_instance(values, "pandas", "Series") or is_instance(values, "pandas", "Index"):
        return as_column(values.values if isinstance(values.dtype, np.dtype) else values.array, name)
    if is_instance(values, "pyarrow", "ChunkedArray") or is_instance(values, "pyarrow", "Array"):
        return from_arrow(values)
    if is_instance(values, "polars", "Series"):
        return from_polars(values)
    if is_instance(values, "pandas", "Categorical"):
        return values
    if not hasattr(values, "__arrow_array__"):
        return _from_sequence(values, name)
    if str(getattr(values, "dtype", "")).startswith("period"):
        return values.to_timestamp().to_numpy()
    return from_arrow(values.__arrow_array__())


def from_polars(series: Any) -> Column:
    kind = type(series.dtype).__name__
    if kind in _POLARS_NUMBERS and not series.null_count():
        return series.to_numpy()
    if kind in ("Object", "Int128"):
        return np.array(series.to_list(), dtype=object)
    # An Enum declares its order. A Categorical's is an accident of the rows, so it is sorted like text.
    return (series.cast(str) if kind == "Categorical" else series).to_frame().to_arrow()[0]


def from_arrow(values: Any) -> Column:
    """An Arrow array, chunked or not."""
    if not hasattr(values, "num_chunks"):
        import pyarrow as pa

        values = pa.chunked_array([values])
    dtype = _ARROW_NUMBERS.get(str(values.type))
    if not dtype or values.num_chunks != 1 or values.null_count or not len(values):
        return values
    return values.to_numpy() if "pandas" in sys.modules else _arrow_view(values.chunk(0), dtype)


def _arrow_view(chunk: Any, dtype: Any) -> NDArray[Any]:
    """Arrow's own `to_numpy` is quicker, but imports pandas, which takes longer than the rest of a command."""
    view = np.frombuffer(chunk.buffers()[1], dtype, chunk.offset + len(chunk))
    return view[chunk.offset :]


def _from_sequence(values: Any, name: str) -> Column:
    if getattr(getattr(values, "dtype", None), "tz", None) is not None:
        values = values.tz_localize(None)  # the local date, not UTC's
    try:
        array = np.asarray(values)
    except ValueError:
        raise Error(f"'{name}' has rows of different lengths. Give one value for each row.") from None
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise Error(f"'{name}' has shape {array.shape}. Give one value for each row.")
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        return np.array(values, dtype=object).ravel()  # NumPy would spell a NaN among text as 'nan'
    if is_instance(values, "numpy.ma", "MaskedArray") and np.ma.is_masked(values):
        import pyarrow as pa

        native = array.astype(array.dtype.newbyteorder("="))
        return pa.chunked_array([pa.array(native, mask=np.ma.getmaskarray(values).ravel(), from_pandas=True)])
    return array


def is_arrow_number(column: Any) -> bool:
    """Whether NumPy stores an Arrow column's type as Arrow does."""
    return str(column.type) in _ARROW_NUMBERS


def in_one_piece(column: Any) -> Any:
    """An Arrow column of numbers with its chunks joined by Arrow, whose allocator has pages ready as NumPy's has not.

    One with nulls is left, since writing their NaN takes a copy anyway.
    """
    import pyarrow as pa

    is_joined = column.num_chunks > 1 and not column.null_count and is_arrow_number(column)
    return pa.chunked_array([column.combine_chunks()]) if is_joined else column


def arrow_numbers(column: Any) -> NDArray[Any]:
    """An Arrow column of numbers, with NaN for its nulls. Arrow's own conversion is several times slower with nulls."""
    dtype = _ARROW_NUMBERS.get(str(column.type))
    chunks = [chunk for chunk in column.chunks if len(chunk)]
    if dtype is None or not chunks:
        return np.asarray(column.to_numpy())
    views = [_arrow_view(chunk, dtype) for chunk in chunks]
    if not column.null_count:
        return views[0] if len(views) == 1 else np.concatenate(views)
    values, start = np.concatenate(views, dtype=dtype if dtype == "float32" else np.float64), 0
    for chunk in chunks:
        if chunk.null_count:
            valid = np.unpackbits(
                np.frombuffer(chunk.buffers()[0], np.uint8), count=chunk.offset + len(chunk), bitorder="little"
            )
            values[start + np.flatnonzero(valid[chunk.offset :] == 0)] = np.nan
        start += len(chunk)
    return values


def kind_of(column: Column) -> str:
    """'number' (Booleans too), 'text', 'category', 'date' or 'other'."""
    if isinstance(column, np.ndarray):
        return _kind_of_objects(column) if column.dtype.kind == "O" else _NUMPY_KINDS.get(column.dtype.kind, "other")
    if is_instance(column, "pandas", "Categorical"):
        return "category"
    return _kind_of_arrow(column.type)


@lru_cache(maxsize=64)
def _kind_of_arrow(stored: Any) -> str:
    from pyarrow import types

    tests = {
        "number": (types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null),
        "text": (types.is_string, types.is_large_string, types.is_string_view),
        "category": (types.is_dictionary,),
        "date": (types.is_date, types.is_timestamp),
    }
    return next((kind for kind, each in tests.items() if any(test(stored) for test in each)), "other")


def _kind_of_objects(column: NDArray[Any]) -> str:
    from decimal import Decimal
    from numbers import Real

    import pandas as pd

    inferred = pd.api.types.infer_dtype(column, skipna=True)
    if inferred in ("date", "datetime", "datetime64"):
        return "date"
    if inferred == "string":
        return "text"
    types = set(map(type, column[~pd.isna(column)]))
    if all(issubclass(each, Real | Decimal | np.bool_) for each in types):
        return "number"
    return "text" if all(issubclass(each, Real | Decimal | str | bytes) for each in types) else "other"
