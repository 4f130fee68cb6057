"""A table in memory, from pandas, Polars, Arrow or a dict, and tables given back in the same library."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from betahat.caching import cached_property
from betahat.data.columns import (
    Column,
    Floats,
    Numbers,
    as_column,
    from_arrow,
    from_polars,
    is_instance,
    is_subclass,
    pandas_values,
)
from betahat.data.keys import Key, encode
from betahat.data.numbers import as_floats, as_numbers
from betahat.errors import Error, counted, suggestion

_SMALL_ROWS = 2000
MAX_ROWS = 2**31 - 1  # of one table in memory; the kernel numbers rows and levels in 32 bits


class Table:
    """Columns by name, fetched once each. Adding, dropping or sorting the user's columns later has no effect."""

    library = "pandas"
    index: Any = None  # a pandas index that other pandas arguments must share
    _rows: int | None = None

    def __init__(self, data: Any) -> None:
        self.native: Any
        self._columns: dict[str, Column] = {}
        self._keys: dict[str, Key] = {}
        self._format = _format_of(data.__class__)
        match self._format:
            case "mapping":
                self.native = dict(data)
            case "pandas":  # the user's own header keeps its hash table from one call to the next
                self.native, self.index, self._header = data.copy(deep=False), data.index, data.columns
                self.check_length(len(self.index), "data")
            case "polars" | "arrow":
                self.native, self.library = data.clone() if self._format == "polars" else data, self._format
                self.check_length(len(data), "data")
            case _:
                self.native, self._format = _fields_of(data), "mapping"
        self._rows_from = "the table"

    @cached_property
    def names(self) -> list[str]:
        if self._format == "pandas":
            return list(map(str, self._header.tolist()))
        if self._format == "mapping":
            return list(map(str, self.native))
        return list(self.native.columns if self._format == "polars" else self.native.schema.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    @property
    def rows(self) -> int:
        """The row count; for a dict, that of the first column fetched."""
        if self._rows is None and self.names:
            self.column(self.names[0])
        return self._rows or 0

    def reread(self) -> "Table":
        """The same table, with nothing remembered of its columns."""
        return Table(self.native)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and (name in self._columns or name in self._places)

    def column(self, name: str) -> Column:
        """The named column, or an error that offers the nearest name."""
        column = self._columns.get(name)
        if column is None:
            column = self._columns[name] = self._fetch(name)
        return column

    def require(self, name: str) -> None:
        """Refuse a name that is no column's."""
        if self._format == "pandas" or name not in self:  # only pandas fetches a column sooner than it lists them
            self.column(name)

    def _fetch(self, name: str) -> Column:
        """Each library's own lookup comes first, since a wide table's names take longer to list than a fit takes."""
        native = self.native
        if self._format == "pandas":
            try:
                place = self._header.get_loc(name)
            except (KeyError, TypeError, ValueError):
                place = None
            return as_column(pandas_values(native, place if type(place) is int else self._place(name)), name)
        if self._format == "polars":
            return from_polars(native.to_series(self._place(name)))
        if self._format == "arrow":
            place = native.schema.get_field_index(name)
            return from_arrow(native.column(place if place >= 0 else self._place(name)))
        values = native[name] if name in native else list(native.values())[self._place(name)]
        return values if type(values) is np.ndarray and values.shape == (self._rows,) else self.aligned(values, name)

    @cached_property
    def _places(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names))))

    def _place(self, name: str) -> int:
        if name not in self._places:
            if self.index is not None and name in self.index.names:
                raise Error(f"'{name}' is in the index, not a column. Call data.reset_index() first.")
            raise Error(f"The data has no column '{name}'. {suggestion(str(name), self.names, 'columns')}")
        if len(self._places) < len(self.names) and self.names.count(name) > 1:
            raise Error(f"The data has {self.names.count(name)} columns named '{name}'. Rename all but one.")
        return self._places[name]

    def aligned(self, values: Any, name: str) -> Column:
        """Values that go row by row with this table, checked for their length and their index."""
        if type(values) is not np.ndarray:
            if is_instance(values, "pandas", "DataFrame") and values.shape[1] == 1:
                values = values.iloc[:, 0]
            if is_instance(values, "pandas", "Series"):
                self.check_index(values.index, name)
        column = as_column(values, name)
        self.check_length(len(column), name)
        return column

    def check_index(self, index: Any, name: str) -> None:
        if self.index is None:
            self.index = index
        elif not self.index.equals(index):
            raise Error(
                f"The index of '{name}' differs from that of the other pandas input, so position and label "
                "disagree. Align them, or pass .to_numpy() to pair rows by position."
            )

    def check_length(self, rows: int, name: str) -> None:
        if rows > MAX_ROWS:
            raise Error(f"'{name}' has {rows:,} rows; a table in memory may have {MAX_ROWS:,}. Fit from files.")
        if self._rows is None:
            self._rows, self._rows_from = rows, f"'{name}'"
        elif rows != self._rows:
            raise Error(
                f"'{name}' has {counted(rows, 'row')}, but {self._rows_from} has {self._rows:,}. "
                "Their lengths must match."
            )

    def numbers(self, name: str) -> Numbers:
        return as_numbers(self.column(name), name)

    def floats(self, name: str) -> Floats:
        return as_floats(self.column(name), name)

    def key(self, name: str) -> Key:
        column = self.column(name)
        if name not in self._keys:
            self._keys[name] = encode(column, name)
        return self._keys[name]

    def named(self, given: Any, role: str) -> tuple[Column, str]:
        """An argument that is a column's name or an array, as its column and the name to call it by."""
        if isinstance(given, str):
            return self.column(given), given
        name = getattr(given, "name", None)
        name = name if isinstance(name, str) and name else role
        return self.aligned(given, name), name

    def key_of(self, given: Any, role: str) -> Key:
        if isinstance(given, Key):
            return given
        return self.key(given) if isinstance(given, str) else encode(*self.named(given, role))


@lru_cache(maxsize=64)
def _format_of(kind: Any) -> str:
    frames = ("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "Table"), ("pyarrow", "RecordBatch")
    for module, name in frames:
        if is_subclass(kind, module, name):
            return module.removeprefix("py")
    return "mapping" if issubclass(kind, Mapping) else ""


def _fields_of(data: Any) -> dict[str, Any]:
    """The columns of a structured array. Anything else is no table."""
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    if is_instance(data, "dask.dataframe", "DataFrame"):
        raise Error("This call needs its rows in memory, and data is a Dask frame. Call data.compute() first.")
    hint = " Call .collect() first." if is_instance(data, "polars", "LazyFrame") else ""
    raise Error(f"data must be a pandas, Polars or Arrow table or a dict of arrays, not {type(data).__name__}.{hint}")


@dataclass(slots=True)
class SmallFrame:
    library: str
    header: Any  # of distinct texts
    columns: tuple[Column, ...]
    series: Column
    series_name: str


def small_frame(frame: Any, series: Any) -> SmallFrame | None:
    """A few rows of pandas or Polars, and a series of the same rows. Copying them takes less time than a `Table`."""
    library = _format_of(frame.__class__)
    if library not in ("pandas", "polars") or not is_instance(series, library, "Series") or len(series) > _SMALL_ROWS:
        return None
    header, name = frame.columns, series.name
    if library == "polars":
        return SmallFrame(library, header, tuple(map(from_polars, frame.get_columns())), from_polars(series), name)
    if header.inferred_type != "string" or not header.is_unique or not frame.index.equals(series.index):
        return None
    columns = tuple([pandas_values(frame, place).copy() for place in range(len(header))])
    return SmallFrame(library, header, columns, series.values.copy(), name if isinstance(name, str) else "")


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

    return pl.from_arrow(table)
