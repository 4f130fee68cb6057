"""Files as chunks, which are decoded and worked on by a pool of threads."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, cast

import pyarrow as pa

from betahat import _core
from betahat.data.columns import Column, Mask, in_one_piece
from betahat.data.table import Table
from betahat.errors import Error
from betahat.files.cells import TurnedToText
from betahat.files.file import File, PathLike
from betahat.files.reading import read_whole
from betahat.files.stream import Batch, Stream
from betahat.progress import Progress
from betahat.streams.chunks import T, Task, added, blaming
from betahat.threads import ahead, for_each_column

CHUNK_VALUES = 1 << 23  # in a run of Parquet row groups, which costs a millisecond to open
JOINED_VALUES = 1 << 19  # smaller batches of other formats are joined, which takes a copy
HEAD_VALUES = 1 << 21  # a file of no more is fitted in memory
WORKING_BYTES = 1 << 29  # for the chunks being worked on and their results, however many threads there are
KEPT_BYTES = 1 << 28  # files that decode to no more are kept for the next sweep of the same call
MODEST_BYTES = KEPT_BYTES  # such a file is loaded whole for a fit with keys


class _Step(NamedTuple):
    """A chunk without its values."""

    path: Path
    rows: int
    progress: float


class FileChunks:
    def __init__(self, data: PathLike | File) -> None:
        self._stream = Stream(data)
        self._stamps = {path: _stamp(path) for path in self._stream.paths}
        self.name, self.names, self.rows = f"'{self._stream.file.path}'", self._stream.names, 0
        self._keeps = True
        self._pools: dict[int, ThreadPoolExecutor] = {}
        self._heads: dict[frozenset[str], Batch] = {}
        self._kept: dict[frozenset[str], list[Iterable[Batch]]] = {}
        self._filling = self._kept  # to be kept, once a reading has gone through all of it

    def reads(self, path: PathLike) -> bool:
        return Path(path).expanduser().resolve() in {each.resolve() for each in self._stamps}

    def is_small(self, columns: Sequence[str]) -> bool:
        return len(self._stamps) == 1 and self._head(columns).progress == 1

    def is_modest(self, columns: Sequence[str]) -> bool:
        return len(self._stamps) == 1 and math.prod(self.row_bytes(columns)) <= MODEST_BYTES

    def first(self, task: Task[T], columns: Sequence[str]) -> T | None:
        for pieces in ([[self._head(columns)]], self._pieces(columns, CHUNK_VALUES)):
            for _, result in self._in_order(partial(_worked, task, piece) for piece in pieces):
                if result is not None:
                    return cast(T, result)
        return None

    def each(self, task: Task[T], columns: Sequence[str], label: str, size: int = 0) -> Iterator[T | None]:
        # A chunk is no smaller than its result, or clearing and adding results would take most of the time.
        values = max(size, CHUNK_VALUES)
        workers = min(_core.thread_count(), max(WORKING_BYTES // (16 * values + 32 * size), 1))
        with Progress(1, label) as advance, self._pool(workers) as pool:
            self._filling = {}
            started = (pool.submit(_worked, task, piece).result for piece in self._pieces(columns, values))
            done, rows = 0.0, 0
            for step, result in self._in_order(ahead(started, workers)):
                advance(step.progress - done)
                done, rows = step.progress, rows + step.rows
                yield result
        self._check_unchanged()
        self.rows, self._kept = rows, self._filling or self._kept

    def total(
        self, task: Task[T], add: Callable[[T, T], object], columns: Sequence[str], label: str, size: int = 0
    ) -> T | None:
        return added(self.each(task, columns, label, size), add)

    def row_bytes(self, columns: Sequence[str]) -> tuple[float, float]:
        head = self._head(columns)
        return head.table.nbytes / max(head.table.num_rows, 1), head.table.num_rows / max(head.progress, 1e-12)

    def load(self, columns: Sequence[str], where: Callable[[Table], Mask] | None = None) -> dict[str, Column]:
        if where is not None:
            parts = self.each(lambda chunk: chunk.native.filter(where(chunk)), columns, "Loading")
            table = pa.concat_tables(list(parts), promote_options="permissive")
        elif self._keeps and self.is_small(columns):
            table = self._head(columns).table
        else:
            table = read_whole(self._stream, columns)
        self._check_unchanged()
        return dict(zip(table.column_names, for_each_column(in_one_piece, table.columns, len(table))))

    def check_order(self) -> None:
        """Files have one order."""

    def forget(self) -> None:
        while self._pools:
            self._pools.popitem()[1].shutdown()
        self._keeps, self._heads, self._kept, self._filling = False, {}, {}, {}

    def _pool(self, workers: int) -> AbstractContextManager[ThreadPoolExecutor]:
        """The sweeps of one call share their threads, because Arrow's allocator keeps freed memory by thread."""
        start = _core.stay_alone if workers == _core.thread_count() else None
        pool = self._pools.get(workers) or ThreadPoolExecutor(workers, initializer=start)
        return nullcontext(self._pools.setdefault(workers, pool)) if self._keeps else pool

    def _head(self, columns: Sequence[str]) -> Batch:
        """The first chunk that has rows, if any has."""
        head = self._heads.get(frozenset(columns))
        if head is None:
            self._check_unchanged()
            # Of one file, it may turn out to be all there is. Of several, it is only a look.
            values = min(CHUNK_VALUES, HEAD_VALUES) if len(self._stamps) == 1 else 1
            for head in _joined(_while_few(_until_text(self._stream.batches(columns)), values), values):
                if head.table.num_rows:
                    break
        assert head is not None
        if self._keeps:
            self._heads[frozenset(columns)] = head
        return head

    def _pieces(self, columns: Sequence[str], values: int) -> Iterator[Iterable[Batch]]:
        """Runs of chunks, in order. Each can be gone through on a thread of its own."""
        self._check_unchanged()
        if (name := frozenset(columns)) in self._kept:
            yield from self._kept[name]
            return
        keeps, size = self._keeps, 0
        kept: list[Iterable[Batch]] = []
        for piece in self._stream.pieces(columns, values=values):
            if piece.is_independent:
                keeps = keeps and math.prod(self.row_bytes(columns)) <= KEPT_BYTES
                batches: list[Batch] = []
                kept = [*kept, batches] if keeps else []
                yield _recorded(piece.batches, batches) if keeps else piece.batches
                continue
            for batch in _joined(piece.batches, values if values > CHUNK_VALUES else min(values, JOINED_VALUES)):
                size += batch.table.nbytes
                keeps = keeps and size <= KEPT_BYTES * batch.progress
                kept = [*kept, [batch]] if keeps else []
                yield [batch]
        self._filling = {name: kept} if keeps else {}

    def _in_order(self, pending: Iterable[Callable[[], list[tuple[_Step, Any]]]]) -> Iterator[tuple[_Step, Any]]:
        """The results, with each task's error raised in its turn and given its place."""
        path, row = None, 0
        try:
            for step, result in chain.from_iterable(wait() for wait in pending):
                path, row = step.path, row if step.path == path else 0
                if isinstance(result, Error):
                    with blaming(f"'{path}'" + (f", counting from its row {row:,}" if row else "")):
                        raise result
                row += step.rows
                yield step, result
        except Error:
            self._check_unchanged()  # the better explanation
            raise

    def _check_unchanged(self) -> None:
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp:
                raise Error(f"'{path}' has changed or gone since the fit first read it. Fit again.")


def _worked(task: Task[Any], piece: Iterable[Batch]) -> list[tuple[_Step, Any]]:
    """Each chunk's result, up to the first that is an error."""
    results: list[tuple[_Step, Any]] = []
    for batch in piece:
        step = _Step(batch.path, batch.table.num_rows, batch.progress)
        try:
            batch.table = batch.table.combine_chunks()  # once, for all the sweeps that it is kept for
            results.append((step, task(Table(batch.table))))
        except Error as error:
            return [*results, (step, error)]
    return results


def _recorded(batches: Iterable[Batch], record: list[Batch]) -> Iterator[Batch]:
    for batch in batches:
        record.append(batch)
        yield batch


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _until_text(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Those before any column turns to text. Whether that is a fault is left to the full reading."""
    with suppress(TurnedToText):
        yield from batches


def _while_few(batches: Iterable[Batch], values: int) -> Iterator[Batch]:
    """The batches, up to one by which it is plain that the whole holds far more than so many values."""
    count = 0
    for batch in batches:
        yield batch
        if (count := count + batch.table.num_rows * batch.table.num_columns) > 2 * values * batch.progress:
            return


def _joined(batches: Iterable[Batch], values: int) -> Iterator[Batch]:
    """Neighbours from one file and of one schema, joined until they hold so many values."""
    held: list[Batch] = []
    count = 0

    def release() -> Batch:
        batch = Batch(pa.concat_tables([each.table for each in held]), held[-1].path, held[-1].progress)
        held.clear()
        return batch

    for batch in batches:
        if held and (batch.path != held[0].path or batch.table.schema != held[0].table.schema):
            yield release()
        count = (count if held else 0) + batch.table.num_rows * batch.table.num_columns
        held.append(batch)
        if count >= values:
            yield release()
    if held:
        yield release()
