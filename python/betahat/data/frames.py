"""Tables given back in the library that the data came in."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from betahat.data.columns import EXACT_LIMIT, kind_of
from betahat.data.table import Table
from betahat.errors import Error


def make_frame(columns: Mapping[str, Any], library: str) -> Any:
    """A data frame of 'pandas', 'polars' or 'arrow'."""
    if library == "pandas":
        import pandas as pd

        return pd.DataFrame(dict(columns))
    import pyarrow as pa

    table = pa.table(dict(columns))
    if library == "arrow":
        return table
    import polars as pl

    ordered = {name: list(each.categories) for name, each in columns.items() if getattr(each, "ordered", False)}
    return pl.DataFrame(table).cast({name: pl.Enum(levels) for name, levels in ordered.items()})


def with_columns(table: Table, columns: Mapping[str, Any]) -> Any:
    """A new table of the same library. The columns are Arrow arrays, or NumPy's with NaN for missing."""
    import pyarrow as pa

    native, library = table.native, table.library
    if isinstance(native, dict) or (library == "pandas" and isinstance(native, pa.Table)):
        given = {name: table.column(name) for name in table.names}
        for name, column in given.items() if library == "pandas" else ():
            given[name] = as_series(column) if isinstance(column, pa.ChunkedArray) else column
        native = make_frame(given, library)
    if library == "pandas":
        import pandas as pd

        frame = native.copy(deep=False)
        if levels := [name for name in columns if name not in table.names]:
            raise Error(f"'{levels[0]}' is in the index, which cannot be replaced. Call data.reset_index() first.")
        for name, values in columns.items():
            values = values if isinstance(values, np.ndarray) else as_series(values).array
            frame[frame.columns[table.names.index(name)]] = pd.Series(values, frame.index, copy=False)
        return frame
    if library == "polars":
        import polars as pl

        frame = native.clone()
        for name, values in columns.items():
            frame.replace_column(table.names.index(name), pl.Series(name, values, nan_to_null=True))
        return frame
    for name, values in columns.items():
        native = native.set_column(table.names.index(name), name, pa.array(values, from_pandas=True))
    return native


def stacked(tables: Sequence[Any]) -> Any:
    """Arrow tables of the same names as one, with each column in the widest of its types."""
    import pyarrow as pa

    if all(each.schema == tables[0].schema for each in tables[1:]):
        return pa.concat_tables(tables)
    columns = {name: _stacked(name, [each[name] for each in tables]) for name in tables[0].column_names}
    return pa.table(columns, metadata=tables[0].schema.metadata)


def _stacked(name: str, parts: Sequence[Any]) -> Any:
    import pyarrow as pa

    types = {part.type for part in parts if part.null_count < len(part)} or {parts[0].type}
    try:
        if len(types) > 1:
            types = {each.value_type if pa.types.is_dictionary(each) else each for each in types}
            types = {pa.timestamp("us") if pa.types.is_date(each) else each for each in types}
        common = pa.unify_schemas([pa.schema({name: each}) for each in types], promote_options="permissive")[0].type
        chunks = [
            chunk.cast(common) if chunk.null_count < len(chunk) else pa.nulls(len(chunk), common)
            for part in parts
            for chunk in part.chunks
        ]
    except pa.ArrowException as error:
        raise Error(
            f"Column '{name}' is stored in ways that do not combine ({error}). "
            f"Store it alike throughout, or pass text=[{name!r}]."
        ) from error
    return pa.chunked_array(chunks, common)


def as_series(column: Any) -> Any:
    """An Arrow column as a pandas Series, in which long ids keep their digits beside missing values."""
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc

    nullable: dict[Any, Any] = {}
    if column.type == pa.null():
        column = column.cast(pa.float64())
    elif column.null_count and column.type == pa.bool_():
        nullable[column.type] = pd.BooleanDtype()
    elif column.null_count and column.type in (pa.int64(), pa.uint64()):
        ends = pc.min_max(column).as_py().values()
        if any(abs(end or 0) > EXACT_LIMIT for end in ends):
            nullable[column.type] = pd.Int64Dtype() if column.type == pa.int64() else pd.UInt64Dtype()
    series = column.to_pandas(types_mapper=nullable.get, date_as_object=False)
    if kind_of(column) == "category":  # unless it is ordered, a dictionary is in whatever order the rows came
        return series.copy() if column.type.ordered else series.cat.reorder_categories(sorted(series.cat.categories))
    read_only = isinstance(series.dtype, np.dtype) and not column.null_count  # a view of Arrow's memory
    return series.copy() if read_only else series
