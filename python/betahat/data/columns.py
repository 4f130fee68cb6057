"""One column from any library, as a NumPy array, an Arrow array or a pandas Categorical."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat.errors import Error

Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Numbers: TypeAlias = NDArray[Any]  # float, integer or Boolean, as the kernel reads them; NaN is missing
Column: TypeAlias = Any  # np.ndarray, pa.ChunkedArray or pd.Categorical


_WHOLE = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_ARROW_NUMBERS = {name: np.dtype(name) for name in (*_WHOLE, "double")} | {"float": np.dtype(np.float32)}
_POLARS_NUMBERS = {dtype.name.capitalize().replace("Ui", "UI") for dtype in _ARROW_NUMBERS.values()}
_ARROW_KINDS: dict[int, str] = {}  # by the id of a type, once it has been met
_NUMPY_KINDS = dict.fromkeys("fiub", "number") | dict.fromkeys("UST", "text") | {"M": "date"}


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance(value, module.name), without importing a library that the user has not.

    Another thread may be partway through importing it, and then it lacks the name.
    """
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))


def is_subclass(kind: type, module: str, name: str) -> bool:
    return module in sys.modules and issubclass(kind, getattr(sys.modules[module], name, ()))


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
    stored = getattr(values, "_data", None)  # of a nullable pandas column, whose own conversion goes row by row
    if type(stored) is np.ndarray and stored.dtype in _ARROW_NUMBERS.values() and stored.flags.c_contiguous:
        return _with_nulls(stored, values.isna())
    return from_arrow(values.__arrow_array__())


def _with_nulls(values: NDArray[Any], missing: Mask) -> Column:
    if not np.count_nonzero(missing):
        return values
    import pyarrow as pa

    buffers = [pa.py_buffer(~np.packbits(missing, bitorder="little")), pa.py_buffer(values)]
    return pa.chunked_array([pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)])


def from_polars(series: Any) -> Column:
    kind = type(series.dtype).__name__
    if kind in _POLARS_NUMBERS and not series.null_count():
        return series.to_numpy()
    if kind in ("Object", "Int128"):
        return np.array(series.to_list(), dtype=object)
    # An Enum declares its order. A Categorical's is an accident of the rows, so it is sorted like text.
    series = series.cast(str) if kind == "Categorical" else series
    return from_arrow(series.to_arrow()) if series.n_chunks() == 1 else series.to_frame().to_arrow()[0]


def from_arrow(values: Any) -> Column:
    """An Arrow array, chunked or not."""
    if not hasattr(values, "num_chunks"):
        values = sys.modules["pyarrow"].chunked_array([values])
    if values.null_count or values.num_chunks != 1 or not len(values):
        return values
    if (dtype := _ARROW_NUMBERS.get(str(values.type))) is None:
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
    if dtype is None or not len(column) or (len(column) < 1000 and "pandas" in sys.modules):
        return np.asarray(column.to_numpy())
    if column.null_count:
        return _core.numbers_with_nulls(arrow_buffers(column), dtype)
    views = [_arrow_view(chunk, dtype) for chunk in column.chunks if len(chunk)]
    return views[0] if len(views) == 1 else np.concatenate(views)


def arrow_buffers(column: Any) -> list[tuple[Any, ...]]:
    """A column's chunks, as the kernel takes them."""
    if column.num_chunks == 1 and (rows := len(chunk := column.chunk(0))):
        return [(rows, chunk.offset, *chunk.buffers())]
    return [(len(chunk), chunk.offset, *chunk.buffers()) for chunk in column.chunks if len(chunk)]


def kind_of(column: Column) -> str:
    """'number' (Booleans too), 'text', 'category', 'date' or 'other'."""
    if isinstance(column, np.ndarray):
        return _kind_of_objects(column) if column.dtype.kind == "O" else _NUMPY_KINDS.get(column.dtype.kind, "other")
    stored = getattr(column, "type", None)
    if stored is None:
        return "category"
    return _ARROW_KINDS.get(stored.id) or _ARROW_KINDS.setdefault(stored.id, _kind_of_arrow(stored))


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
