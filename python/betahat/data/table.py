"""A table in memory: from pandas, Polars, Arrow or a dict, or some rows of another."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.data.columns import Column, Floats, Numbers, arrow_column, as_column, is_instance, take
from betahat.data.encoding import encode
from betahat.data.keys import Key
from betahat.data.numbers import as_floats, as_numbers
from betahat.errors import Error, counted, suggestion

MAX_ROWS = 2**31 - 1  # of one table in memory; the kernel numbers rows and levels in 32 bits


class Table:
    """Columns by name, fetched once each. Adding, dropping or sorting the user's columns later has no effect."""

    library = "pandas"  # of the tables that are given back
    files: tuple[Path, ...] = ()  # that it was read from, which no output may replace
    index: Any = None  # a pandas index that other pandas arguments must share
    levels: Sequence[str] = ()  # the named levels of that index, which serve as columns but are not among `names`
    _rows: int | None = None
    _rows_from = "the table"

    def __init__(self, data: Any) -> None:
        self.native: Any
        self._columns: dict[str, Column] = {}
        self._keys: dict[str, Key] = {}
        if isinstance(data, Mapping):
            self.native, self._labels = dict(data), list(data)
        elif is_instance(data, "pandas", "DataFrame"):
            self.native, self._labels, self.index = data.copy(deep=False), data.columns.tolist(), data.index
            self.levels = [str(name) for name in data.index.names if name is not None]
        elif is_instance(data, "polars", "DataFrame"):
            self.native, self._labels, self.library = data.clone(), data.columns, "polars"
        elif is_instance(data, "pyarrow", "Table") or is_instance(data, "pyarrow", "RecordBatch"):
            import pyarrow as pa

            self.native = data if isinstance(data, pa.Table) else pa.Table.from_batches([data])
            self._labels, self.library = data.schema.names, "arrow"
        else:
            self.native = _fields_of(data)
            self._labels = list(self.native)
        self.names = list(map(str, self._labels))
        if not isinstance(self.native, dict):
            self._rows = _within_limit(len(data), "data")

    @property
    def rows(self) -> int:
        """The row count; for a dict, that of the first column fetched."""
        if self._rows is None and self.names:
            self.column(self.names[0])
        return self._rows or 0

    def reread(self) -> Table:
        """The same table, with nothing remembered of its columns."""
        return Table(self.native)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._known

    def column(self, name: str) -> Column:
        """The named column, or an error that offers the nearest name."""
        if name not in self._columns:
            self._columns[name] = self._fetch(name)
        return self._columns[name]

    def _fetch(self, name: str) -> Column:
        if (place := self.place_of(name)) is None:
            level = list(map(str, self.native.index.names)).index(name)
            return as_column(self.native.index.get_level_values(self.native.index.names[level]), name)
        if isinstance(self.native, dict):
            return self.aligned(self.native[self._labels[place]], name)
        if is_instance(self.native, "pandas", "DataFrame"):
            return as_column(self._by_place[place], name)
        if is_instance(self.native, "pyarrow", "Table"):
            return arrow_column(self.native, place)
        return as_column(self.native[self._labels[place]], name)

    @cached_property
    def _by_place(self) -> Any:
        """The pandas frame with its columns numbered. pandas gives them sooner so than by their names."""
        frame = self.native.copy(deep=False)
        frame.columns = range(len(self.names))
        return frame

    @cached_property
    def _places(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names))))

    @cached_property
    def _known(self) -> Counter[str]:
        """How many columns have each name. A column hides a level of the same name."""
        return Counter([*self.names, *(level for level in self.levels if level not in self._places)])

    def place_of(self, name: str) -> int | None:
        """The place of the one column with this name, or None for a level of the index."""
        check_name(name, self._known)
        return self._places.get(name)

    def aligned(self, values: Any, name: str) -> Column:
        """Values that go row by row with this table, checked for their length and their index."""
        is_frame = _has_index(values) and values.shape[1:] == (1,)
        column = as_column(values.iloc[:, 0] if is_frame else values, name)
        self.check_aligned(values, len(column), name)
        return column

    def check_aligned(self, values: Any, rows: int, name: str) -> None:
        """Refuse an argument whose rows cannot be paired with these by position. The first sets what is expected."""
        if _has_index(values):
            if self.index is None:
                self.index = values.index
            elif not self.index.equals(values.index):
                raise Error(
                    f"The index of '{name}' differs from that of the other pandas input, so position and label "
                    "disagree. Align them, or pass .to_numpy() to pair rows by position."
                )
        if self._rows is None:
            self._rows, self._rows_from = _within_limit(rows, name), f"'{name}'"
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
        if name not in self._keys:
            self._keys[name] = self._encode(name)
        return self._keys[name]

    def _encode(self, name: str) -> Key:
        if name not in self._columns and is_instance(self.native, "polars", "DataFrame"):
            check_name(name, self._known)
            return encode(as_column(self.native[name], name, keeps_views=True), name)
        return encode(self.column(name), name)

    def named(self, given: Any, role: str) -> tuple[Column, str]:
        """An argument that is a column's name or an array, as its column and the name to call it by."""
        name = self.name_of(given, role)
        return (self.column(given) if isinstance(given, str) else self.aligned(given, name)), name

    @staticmethod
    def name_of(given: Any, role: str) -> str:
        """What to call such an argument: by its own name if it has one, and otherwise by its role."""
        name = given if isinstance(given, str) else getattr(given, "name", None)
        return name if isinstance(name, str) and (name or name is given) else role

    def key_of(self, given: Any, role: str) -> Key:
        """The key for an argument that is a column's name, an array, or a key already."""
        if isinstance(given, Key):
            return given
        return self.key(given) if isinstance(given, str) else encode(*self.named(given, role))


class PartOfTable(Table):
    """Some rows of a table, such as a group's. Its costs follow those rows, once the whole's keys are known."""

    def __init__(self, whole: Table, rows: NDArray[Any]) -> None:
        super().__init__(dict.fromkeys(whole.names))
        self.library, self.files, self.levels, self._rows = whole.library, whole.files, whole.levels, len(rows)
        self.index = None if whole.index is None else whole.index[rows]
        self._whole, self._taken = whole, rows

    def _fetch(self, name: str) -> Column:
        return take(self._whole.column(name), self._taken)

    def _encode(self, name: str) -> Key:
        return self._whole.key(name).take(self._taken).compacted()

    def named(self, given: Any, role: str) -> tuple[Column, str]:
        """An array may go with the whole table's rows, as the batch's own arguments do, or with these."""
        if isinstance(given, str) or len(given) != self._whole.rows:
            return super().named(given, role)
        column, name = self._whole.named(given, role)
        return take(column, self._taken), name


def check_name(name: str, known: Collection[str], owner: str = "The data") -> None:
    """Refuse a name that is not that of one column. A `Counter` of the known names saves counting them."""
    count = (known if isinstance(known, Counter) else Counter(known))[name] if isinstance(name, str) else 0
    if count > 1:
        raise Error(f"{owner} has {count} columns named '{name}'. Rename all but one.")
    if not count:
        hint = " Some names are not UTF-8: pass encoding='cp1252' or the like." * any(
            "\ufffd" in each for each in known
        )
        raise Error(f"{owner} has no column '{name}'. {suggestion(str(name), known, 'columns')}{hint}")


def _has_index(values: Any) -> bool:
    return hasattr(values, "iloc") and any(is_instance(values, "pandas", each) for each in ("Series", "DataFrame"))


def _within_limit(rows: int, name: str) -> int:
    if rows > MAX_ROWS:
        raise Error(f"'{name}' has {rows:,} rows; a table in memory may have {MAX_ROWS:,}. Fit from files.")
    return rows


def _fields_of(data: Any) -> dict[str, Any]:
    """The columns of a structured array. Anything else is no table."""
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    hint = " Call .collect() first." if is_instance(data, "polars", "LazyFrame") else ""
    raise Error(f"data must be a pandas, Polars or Arrow table or a dict of arrays, not {type(data).__name__}.{hint}")
