"""The one way in for a column, whatever its container."""

import json
import sys
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat import _core
from betahat.errors import Error
from betahat.threads import in_slices

type Floats = NDArray[np.float64]
type Mask = NDArray[np.bool_]
type Codes = NDArray[np.int32]
type Numbers = NDArray[Any]  # float, integer or Boolean, as the kernel reads them; NaN is missing
# A NumPy array or an Arrow chunked array. Categories in a declared order, periods and zoned times are pandas' arrays.
type Column = Any

EXACT_LIMIT = 2**53  # float64 holds every whole number up to here

_WHOLE = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_ARROW_NUMBERS = {name: np.dtype(name) for name in (*_WHOLE, "double")} | {"float": np.dtype(np.float32)}
_NUMPY_KINDS = dict.fromkeys("fiub", "number") | dict.fromkeys("UST", "text") | {"M": "date"}
_NOT_IN_ARROW = ("Object", "Int128", "UInt128")  # Polars' types


def is_instance(value: object, module: str, name: str) -> bool:
    """Whether the value is a module.name, without importing a library that the user has not.

    Another thread may be partway through importing it, and then it lacks the name.
    """
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))


def as_column(values: Any, name: str, keeps_views: bool = False) -> Column:
    """A series, array or list as a `Column`, without a copy where its memory can be read in place.

    Polars' text lies in views, which can be encoded as they are. For anything else they must be copied.
    """
    if type(values) is np.ndarray and values.ndim == 1:
        return values
    if is_instance(values, "pandas", "Series") or is_instance(values, "pandas", "Index"):
        return as_column(values.values if isinstance(values.dtype, np.dtype) else values.array, name)
    if is_instance(values, "pandas.api.extensions", "ExtensionArray"):
        if kind_of(values) != "other":
            return values
        is_arrow = hasattr(values, "__arrow_array__") and not str(values.dtype).startswith("interval")
        values = values.__arrow_array__() if is_arrow else np.asarray(values)
    if is_instance(values, "polars", "Series") and str(values.dtype) in _NOT_IN_ARROW:
        return np.fromiter(values, object, len(values))
    if hasattr(values, "shape") and len(values.shape) != 1:
        return _from_sequence(values, name)
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        import pyarrow as pa

        column = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array(values)
        if keeps_views and column.type == pa.string_view():
            return column
        return _from_arrow(column, is_instance(getattr(values, "dtype", None), "polars", "Enum"))
    return _from_sequence(values, name)


def arrow_column(table: Any, place: int) -> Column:
    """A column of an Arrow table. One that pandas wrote as categories or periods gets that type back."""
    column = table.column(place)
    written = _pandas_types((table.schema.metadata or {}).get(b"pandas")).get(table.field(place).name, "")
    if written == "category":
        # Parquet keeps the dictionary of text alone. Other levels can only be sorted.
        is_kept = kind_of(column) == "category"
        return evened(column).to_pandas().array if is_kept else evened(column.dictionary_encode())
    if written.startswith("period") and str(column.type) == "int64":  # Arrow has not met pandas' own type yet
        import pandas as pd

        ordinals = column.fill_null(np.iinfo(np.int64).min).to_numpy()
        return pd.arrays.PeriodArray(ordinals, dtype=pd.PeriodDtype(written))
    return _from_arrow(column, is_enum_field(table.field(place)))


def is_enum_field(field: Any) -> bool:
    """Older releases of Polars tell an Enum's order in the field alone, in memory and in the files that they write."""
    return any(key.startswith(b"_PL_ENUM_VALUES") for key in field.metadata or ())


@lru_cache(maxsize=16)
def _pandas_types(metadata: bytes | None) -> dict[str, str]:
    columns = json.loads(metadata)["columns"] if metadata else []
    return {
        each["field_name"]: "category" if each["pandas_type"] == "categorical" else str(each["numpy_type"])
        for each in columns
    }


def without_pandas_types(metadata: dict[bytes, bytes] | None, names: list[str]) -> dict[bytes, bytes] | None:
    """A schema's metadata, once these columns have been converted."""
    if not metadata or b"pandas" not in metadata:
        return metadata
    written = json.loads(metadata[b"pandas"])
    written["columns"] = [each for each in written["columns"] if each["field_name"] not in names]
    return metadata | {b"pandas": json.dumps(written).encode()}


def _from_arrow(column: Any, is_ordered: bool) -> Column:
    if is_arrow_number(column):
        return column if column.null_count or column.num_chunks != 1 else column.chunk(0).to_numpy()
    if getattr(column.type, "tz", None) or getattr(column.type, "extension_name", "") == "pandas.period":
        return column.to_pandas().array
    return evened(column, is_ordered)


def evened(column: Any, is_ordered: bool = False) -> Any:
    """An Arrow column that Arrow can join, filter and take from.

    Text is not in views. A dictionary's codes have 32 bits, and its levels are distinct and not null.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    if not pa.types.is_dictionary(column.type):
        if column.type != pa.string_view():
            return column
        parts = in_slices(lambda rows: column[rows].cast(pa.large_string()).chunks, len(column))
        return pa.chunked_array([chunk for part in parts for chunk in part], pa.large_string())

    def even(chunk: Any) -> Any:
        levels, codes = chunk.dictionary.cast(stored.value_type), chunk.indices.cast(pa.int32())
        if len(distinct := levels.drop_null().unique()) < len(levels):
            levels, codes = distinct, pc.index_in(levels, distinct).take(codes)
        return pa.DictionaryArray.from_arrays(codes, levels, ordered=stored.ordered, safe=False)

    values = pa.large_string() if _kind_of_arrow(column.type.value_type) == "text" else column.type.value_type
    stored = pa.dictionary(pa.int32(), values, is_ordered or column.type.ordered)
    return pa.chunked_array(list(map(even, column.chunks)), stored)


def _from_sequence(values: Any, name: str) -> Column:
    try:
        array = np.asarray(values)
    except ValueError:
        raise Error(f"'{name}' has rows of different lengths. Give one value for each row.") from None
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise Error(f"'{name}' has shape {array.shape}. Give one value for each row.")
    if not hasattr(values, "dtype"):
        # NumPy would spell a NaN among text as 'nan', and round the long ids beside a NaN.
        is_rounded = array.dtype.kind == "f" and (np.abs(array[np.isfinite(array)]) >= EXACT_LIMIT).any()
        if array.dtype.kind == "U" or is_rounded:
            return np.array(values, dtype=object).ravel()
    if is_instance(values, "numpy.ma", "MaskedArray") and np.ma.is_masked(values):
        import pyarrow as pa

        native = array.astype(array.dtype.newbyteorder("="))
        return pa.chunked_array([pa.array(native, mask=np.ma.getmaskarray(values).ravel(), from_pandas=True)])
    return array


def take(column: Column, rows: NDArray[Any]) -> Column:
    """Some rows of a column. NumPy's own `take` would first copy the whole of a strided one."""
    return column[rows] if isinstance(column, np.ndarray) else column.take(rows)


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
    if column.null_count and is_arrow_number(column):
        return _core.numbers_with_nulls(arrow_buffers(column), _ARROW_NUMBERS[str(column.type)])
    return np.asarray(in_one_piece(column).to_numpy())


def arrow_buffers(column: Any) -> list[tuple[Any, ...]]:
    """A column's chunks, as the kernel takes them."""
    return [(len(chunk), chunk.offset, *chunk.buffers()) for chunk in column.chunks if len(chunk)]


def is_blank(column: Column) -> bool:
    """Whether every row is missing. The type of such a column tells nothing."""
    if hasattr(column, "null_count"):
        return bool(column.null_count == len(column))
    import pandas as pd

    return bool(pd.isna(column).all())


def kind_of(column: Column) -> str:
    """'number' (Booleans too), 'text', 'category', 'date' or 'other'."""
    if isinstance(column, np.ndarray):
        return _kind_of_objects(column) if column.dtype.kind == "O" else _NUMPY_KINDS.get(column.dtype.kind, "other")
    if hasattr(column, "type"):
        return _kind_of_arrow(column.type)
    return {"Categorical": "category", "DatetimeArray": "date", "PeriodArray": "date"}.get(
        type(column).__name__, "other"
    )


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
    if inferred in ("date", "datetime", "datetime64", "period"):
        return "date"
    if inferred == "string":
        return "text"
    types = set(map(type, column[~pd.isna(column)]))
    if all(issubclass(each, Real | Decimal | np.bool_) for each in types):
        return "number"
    return "text" if all(issubclass(each, Real | Decimal | str | bytes) for each in types) else "other"
