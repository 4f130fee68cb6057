"""What a source of rows must do, and the simplest one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from betahat import system
from betahat.data.columns import Column, Mask, in_one_piece
from betahat.data.table import Table
from betahat.errors import Error, listed
from betahat.threads import for_each_column

type Task[T] = Callable[[Table], T | None]  # None, from a chunk that has nothing to add
type Add[T] = Callable[[T, T], object]  # adds a part to a total, in place

COPIES = 2.5  # of the loaded columns: their pieces, each column in one piece, and the fit's own arrays


class Source(ABC):
    """Rows that can be read any number of times. Every reading gives the same rows, or raises."""

    name = ""  # as messages call the data, where they must say which
    names: list[str]  # of the columns
    levels: Sequence[str] = ()  # of a pandas index, which serve as columns too
    library = "pandas"  # of the tables that are given back
    files: tuple[Path, ...] = ()  # those known to hold the rows

    @property
    @abstractmethod
    def rows(self) -> int:
        """The row count, which may be known only once all have been read."""

    @abstractmethod
    def load(self, columns: Sequence[str] | None = None) -> Table:
        """All the rows as one chunk. These columns, by default all, are read at once, and others when asked for."""

    @abstractmethod
    def each[T](self, task: Task[T], columns: Sequence[str], label: str, size: int = 0) -> Iterator[T | None]:
        """Every chunk's result, in order, with few in memory at a time. Each holds about `size` numbers."""

    def total[T](self, task: Task[T], add: Add[T], columns: Sequence[str], label: str, size: int = 0) -> T | None:
        """The chunks' results, added up in order."""
        return added(self.each(task, columns, label, size), add)

    def first[T](self, task: Task[T], columns: Sequence[str]) -> T | None:
        """The first result that is not None."""
        return next((result for result in self.each(task, columns, "Reading") if result is not None), None)

    def is_best_loaded(self, columns: Sequence[str], has_keys: bool) -> bool:
        """Whether a fit on these columns is better made on one chunk, even if it could take them one at a time."""
        return True

    def loaded_size(self, columns: Sequence[str]) -> float:
        """About the bytes that loading these columns and fitting on them would add."""
        return 0.0

    def check_order(self) -> None:  # noqa: B027
        """Raise if the rows have come in different orders, which matters only to results by row."""

    def forget(self) -> None:  # noqa: B027
        """Free any chunks that were kept for the next reading, and keep no more."""


class TableSource(Source):
    """A table in memory, which is one chunk."""

    def __init__(self, table: Table) -> None:
        self._table, self.names, self.files = table, table.names, table.files
        self.levels, self.library = table.levels, table.library

    @property
    def rows(self) -> int:
        return self._table.rows

    def load(self, columns: Sequence[str] | None = None) -> Table:
        return self._table

    def each[T](self, task: Task[T], columns: Sequence[str], label: str, size: int = 0) -> Iterator[T | None]:
        yield task(self._table)


class ChunkedSource(Source):
    """Rows that may be more than memory holds."""

    @abstractmethod
    def row_bytes(self, columns: Sequence[str]) -> tuple[float, float]:
        """Estimates, from the first chunk, of a row's size in memory and of the count of rows."""

    @abstractmethod
    def read_columns(self, columns: Sequence[str], where: Callable[[Table], Mask] | None) -> dict[str, Column]:
        """Whole columns, or those rows of them that `where` marks in each chunk."""

    def is_best_loaded(self, columns: Sequence[str], has_keys: bool) -> bool:
        return False

    def loaded_size(self, columns: Sequence[str]) -> float:
        return COPIES * math.prod(self.row_bytes(columns))

    def load(self, columns: Sequence[str] | None = None, where: Callable[[Table], Mask] | None = None) -> Table:
        table = _LoadedTable(self, self.names if columns is None else columns, where)
        self.forget()
        return table


class _LoadedTable(Table):
    def __init__(self, source: ChunkedSource, columns: Sequence[str], where: Callable[[Table], Mask] | None) -> None:
        super().__init__(dict.fromkeys(source.names))
        self.files, self._source, self._where = source.files, source, where
        self.levels, self.library = source.levels, source.library
        self._needed = [name for name in columns if name in self] or source.names[:1]
        self._columns = self._read(self._needed)
        self._rows = len(next(iter(self._columns.values()), ()))

    def reread(self) -> Table:
        """Nothing else holds these columns, so they cannot have changed."""
        return self

    def _fetch(self, name: str) -> Column:
        self.place_of(name)
        column = self._read(list(dict.fromkeys([name, *self._needed])) if self._where else [name])[name]
        self._source.check_order()
        return column

    def _read(self, columns: Sequence[str]) -> dict[str, Column]:
        if self._where is None and not self._source.is_best_loaded(columns, False):
            check_room(
                self._source.loaded_size(columns),
                f"This needs all the rows of {listed(columns)} in {self._source.name} at once, which",
                "bh.ols and bh.ols_by need no such room, unless they are given lags or a variance over time: "
                "store lags as columns, or work on part of the data at a time.",
            )
        return self._source.read_columns(columns, self._where)


def arrow_columns(table: Any, names: Sequence[str]) -> dict[str, Column]:
    """These columns of an Arrow table, with the numbers in one piece."""
    joined = for_each_column(in_one_piece, table.columns, len(table))
    loaded = Table(table.from_arrays(joined, schema=table.schema))
    return {name: loaded.column(name) for name in names}


def added[T](results: Iterable[T | None], add: Add[T]) -> T | None:
    """The first result, with the others added to it."""
    total = None
    for part in results:
        if total is None:
            total = part
        elif part is not None:
            add(total, part)
    return total


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Say where an error was found, unless it says so itself."""
    try:
        yield
    except Error as error:
        if place not in str(error):
            error.args = (f"In {place}: {error}",)
        raise


def check_room(size: float, what: str, remedy: str) -> None:
    """Refuse what would take more bytes than are free."""
    if size > (free := system.available_memory()):
        raise Error(
            f"{what} would take about {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {remedy}"
        )
