"""A Dask frame as chunks. Its scheduler runs the tasks where the partitions are, and only results travel."""

import copy
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import pandas as pd
from dask.callbacks import Callback

from betahat.data.columns import Column, Mask, as_column
from betahat.data.table import Table, check_name
from betahat.progress import Progress
from betahat.sources.source import Add, ChunkedSource, Task, added, blaming
from betahat.sources.stamps import Stamp, Stamps

_FAN_IN = 8  # results that one task adds up
_AT_ONCE = 8  # partitions whose results are fetched together, where each is wanted


@dataclass
class _Reply:
    result: Any
    stamps: dict[int, Stamp]  # of each partition


class DaskSource(ChunkedSource):
    name = "the Dask frame"

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self.names = [str(label) for label in frame.columns]
        self.levels = [] if (level := frame.index.name) is None or str(level) in self.names else [str(level)]
        self._watched: list[str] = []  # the columns first asked for, whose checksum every reading takes
        self._stamps = Stamps(self.name, "call .persist() on the frame")

    @property
    def rows(self) -> int:
        return self._stamps.rows

    def first[T](self, task: Task[T], columns: Sequence[str]) -> T | None:
        results = (self._compute([reply], "Reading")[0] for reply in self._replies(task, columns))
        return next((result for result in results if result is not None), None)

    def each[T](self, task: Task[T], columns: Sequence[str], label: str, size: int = 0) -> Iterator[T | None]:
        replies = self._replies(task, columns)
        for start in range(0, len(replies), _AT_ONCE):
            yield from self._compute(replies[start : start + _AT_ONCE], label)

    def total[T](self, task: Task[T], add: Add[T], columns: Sequence[str], label: str, size: int = 0) -> T | None:
        replies, join = self._replies(task, columns), dask.delayed(partial(_join, add), name=_key("add"))
        while len(replies) > 1:
            replies = [join(*replies[start : start + _FAN_IN]) for start in range(0, len(replies), _FAN_IN)]
        result: T | None = self._compute(replies, label)[0]
        return result

    def row_bytes(self, columns: Sequence[str]) -> tuple[float, float]:
        size, rows = self.first(_size, columns) or (0, 1)
        return size / rows, rows * self._frame.npartitions

    def read_columns(self, columns: Sequence[str], where: Callable[[Table], Mask] | None) -> dict[str, Column]:
        parts = self.total(partial(_selected, where), list.extend, columns, "Loading") or []
        return {name: as_column(_stacked([part[name] for part in parts]), name) for name in columns}

    def check_order(self) -> None:
        self._stamps.check_order()

    def _replies[T](self, task: Task[T], columns: Sequence[str]) -> list[Any]:
        self._watched = self._watched or list(columns)
        names = list(dict.fromkeys([*self._watched, *columns]))
        frame = self._frame.reset_index() if set(self.levels) & set(names) else self._frame
        labels = {str(label): label for label in frame.columns}
        for name in names:
            check_name(name, [*self.names, *self.levels])
        partitions = frame[[labels[name] for name in names]].to_delayed()
        run = dask.delayed(partial(_run, task, self._watched), name=_key("sweep"))
        return [run(partition, number) for number, partition in enumerate(partitions)]

    def _compute(self, tasks: list[Any], label: str) -> list[Any]:
        # Dask's own schedulers report to the callback. A cluster shows its progress on its dashboard.
        with Progress(1, label) as advance, Callback(posttask=lambda key, result, graph, *_: advance(1 / len(graph))):
            replies = dask.compute(*tasks)
        for reply in replies:
            for number, stamp in reply.stamps.items():
                self._stamps.check(f"Partition {number} of the Dask frame", stamp)
        return [reply.result for reply in replies]


def _key(role: str) -> str:
    return f"betahat-{role}-{uuid.uuid4().hex}"


def _run[T](task: Task[T], watched: list[str], partition: Any, number: int) -> _Reply:
    table = Table(partition.rename(columns=str))
    with blaming(f"partition {number} of the Dask frame"):
        return _Reply(task(table), {number: Stamp().followed_by(table, watched)})


def _join(add: Callable[[Any, Any], object], *replies: _Reply) -> _Reply:
    results = [reply.result for reply in replies if reply.result is not None]
    # The first is copied, since a task that is run again must find its inputs as they were.
    total = added(iter([*map(copy.deepcopy, results[:1]), *results[1:]]), add)
    return _Reply(total, {number: stamp for reply in replies for number, stamp in reply.stamps.items()})


def _size(table: Table) -> tuple[int, int] | None:
    return (int(table.native.memory_usage(index=False, deep=True).sum()), table.rows) if table.rows else None


def _selected(where: Callable[[Table], Mask] | None, table: Table) -> list[Any]:
    return [table.native if where is None else table.native[where(table)]]


def _stacked(parts: list[Any]) -> Any:
    """The partitions' series as one. pandas' own joining would turn categories that differ into text."""
    parts = [part for part in parts if len(part)] or parts[:1]
    if all(isinstance(part.dtype, pd.CategoricalDtype) for part in parts):
        joined = pd.api.types.union_categoricals(parts, ignore_order=True)
        return joined.as_ordered() if parts[0].cat.ordered else joined
    return pd.concat(parts)
