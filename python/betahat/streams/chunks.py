"""What a source of rows in chunks must do."""

import math
import os
import resource
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol, TypeVar

from betahat.data.columns import Column, Mask
from betahat.data.table import Table
from betahat.errors import Error, listed
from betahat.estimators.sample import Options
from betahat.formula.parse import Formula
from betahat.variance.choice import Variance

T = TypeVar("T")
Task = Callable[[Table], T | None]  # None, from a chunk that has nothing to add

CGROUP = Path("/sys/fs/cgroup")  # as a container sees its own
COPIES = 2.5  # of the loaded columns: their pieces, each column in one piece, and the fit's own arrays


class Chunks(Protocol):
    """Rows that can be read any number of times. Every reading gives the same rows, or raises."""

    name: str  # as messages call the data
    names: list[str]
    rows: int  # known once all have been read

    def reads(self, path: str | os.PathLike[str]) -> bool:
        """Whether this file is known to be among the sources."""

    def is_small(self, columns: Sequence[str]) -> bool:
        """Whether these columns are a single chunk, which is best fitted in memory."""

    def is_modest(self, columns: Sequence[str]) -> bool:
        """Whether they would be kept in memory from one pass to the next in any case."""

    def first(self, task: Task[T], columns: Sequence[str]) -> T | None:
        """The first result that is not None."""

    def each(self, task: Task[T], columns: Sequence[str], label: str) -> Iterator[T | None]:
        """Every chunk's result, in order, with few of them in memory at a time."""

    def total(
        self, task: Task[T], add: Callable[[T, T], object], columns: Sequence[str], label: str, size: int = 0
    ) -> T | None:
        """The results added up in order, by `add(total, part)` in place. Each holds about `size` numbers."""

    def row_bytes(self, columns: Sequence[str]) -> tuple[float, float]:
        """Estimates, from the first chunk, of a row's size in memory and of the count of rows."""

    def load(self, columns: Sequence[str], where: Callable[[Table], Mask] | None = None) -> dict[str, Column]:
        """Whole columns, or those rows of them that `where` marks in each chunk."""

    def check_order(self) -> None:
        """Raise if the rows have come in different orders, which matters only to results by row."""

    def forget(self) -> None:
        """Free any chunks that were kept for the next reading, and keep no more."""


class LoadedTable(Table):
    """Some columns of files or of a Dask frame, in memory. Any other is loaded when it is asked for."""

    def __init__(self, chunks: Chunks, columns: Sequence[str], where: Callable[[Table], Mask] | None = None) -> None:
        self._chunks, self._where = chunks, where
        self._needed = [name for name in columns if name in chunks.names] or chunks.names[:1]
        super().__init__(self._load(self._needed))
        self._rows = len(next(iter(self.native.values()), ()))
        self.names = list(chunks.names)

    def _fetch(self, name: str) -> Column:
        if name not in self.native and name in self:
            column = self._load([name, *self._needed] if self._where else [name])[name]
            self._chunks.check_order()
            self.native[name] = column
        return super()._fetch(name)

    def _load(self, columns: Sequence[str]) -> dict[str, Column]:
        if self._where is None and not self._chunks.is_small(columns):
            check_room(
                loaded_size(self._chunks, columns),
                f"This needs all the rows of {listed(columns)} in {self._chunks.name} at once, which",
                "bh.ols and bh.ols_by need no such room, unless they are given lags or a variance over time: "
                "store lags as columns, or work on part of the data at a time.",
            )
        return self._chunks.load(columns, self._where)


def can_stream(formula: Formula, options: Options) -> bool:
    """Whether chunks can be taken one at a time: nothing needs the rows in time order, or comes as an array."""
    given = (options.weights, options.freq, options.entity, getattr(options.time, "column", options.time))
    by_name = all(each is None or isinstance(each, str) for each in given)
    return by_name and is_summed(options.variance) and not any(each.uses_time for each in formula.expressions)


def is_summed(variance: Variance) -> bool:
    return variance.kind not in ("newey_west", "driscoll_kraay") and all(isinstance(key, str) for key in variance.keys)


def added(results: Iterator[T | None], add: Callable[[T, T], object]) -> T | None:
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


def available_memory() -> float:
    """The machine's free bytes, or what `ulimit -v` or a container's limit leaves if that is less."""
    import psutil

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    allowed = math.inf if limit == resource.RLIM_INFINITY else limit - psutil.Process().memory_info().vms
    with suppress(OSError, KeyError, ValueError):  # there may be no such files, and no limit is spelled 'max'
        used = dict(map(str.split, (CGROUP / "memory.stat").read_text().splitlines()))["anon"]  # not the file cache
        allowed = min(allowed, int((CGROUP / "memory.max").read_text()) - int(used))
    return float(min(psutil.virtual_memory().available, allowed))


def check_room(size: float, what: str, remedy: str) -> None:
    """Refuse what would take more bytes than are free."""
    if size > (free := available_memory()):
        raise Error(
            f"{what} would take about {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {remedy}"
        )


def loaded_size(chunks: Chunks, columns: Sequence[str]) -> float:
    """About the bytes that a fit in memory on these columns needs."""
    return COPIES * math.prod(chunks.row_bytes(columns))
