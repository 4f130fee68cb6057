"""Files as chunks, which are decoded and worked on by a pool of threads."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from betahat import _core
from betahat.data.columns import Column, Mask
from betahat.data.frames import stacked
from betahat.data.table import Table
from betahat.errors import Error, changed
from betahat.files.cells import TurnedToText
from betahat.files.file import File, PathLike
from betahat.files.reading import read_whole
from betahat.files.stream import Batch, Piece, Stream
from betahat.progress import Progress
from betahat.sources.source import ChunkedSource, Task, arrow_columns, blaming
from betahat.threads import ahead

CHUNK_VALUES = 1 << 23  # in a run of Parquet row groups, which costs a millisecond to open
JOINED_VALUES = 1 << 19  # smaller batches and files are joined, which takes a copy
HEAD_VALUES = 1 << 21  # a file of no more is fitted in memory
WORKING_BYTES = 1 << 29  # for the chunks being worked on and their results, however many threads there are
KEPT_BYTES = 1 << 28  # files that decode to no more are kept for the next sweep of the same call
MODEST_BYTES = KEPT_BYTES  # such a file is loaded whole for a fit with keys


class _Span(NamedTuple):
    """The rows that one file gives to a chunk."""

    path: Path
    rows: int


class _Chunk(NamedTuple):
    table: Any  # an Arrow table
    spans: list[_Span]
    progress: float


class _Done(NamedTuple):
    """A chunk's result, or its error."""

    result: Any
    spans: list[_Span]
    progress: float


class FileSource(ChunkedSource):
    def __init__(self, data: PathLike | File) -> None:
        self._stream = Stream(data)
        self._stamps = {path: _stamp(path) for path in self._stream.paths}
        self.name, self.names = f"'{self._stream.file.path}'", self._stream.names
        self.files = tuple(path.absolute() for path in self._stamps)
        self._rows, self._keeps = 0, True
        self._pools: dict[int, ThreadPoolExecutor] = {}
        self._heads: dict[frozenset[str], _Chunk] = {}
        self._begun: dict[frozenset[str], Iterator[Batch]] = {}  # the readings that stopped at a head, from their start
        self._kept: dict[frozenset[str], list[_Chunk]] = {}

    @property
    def rows(self) -> int:
        return self._rows

    def is_best_loaded(self, columns: Sequence[str], has_keys: bool) -> bool:
        if len(self.files) > 1:
            return False
        # Matching levels from chunk to chunk costs more than one copy of the columns does.
        return self._head(columns).progress == 1 or (has_keys and math.prod(self.row_bytes(columns)) <= MODEST_BYTES)

    def row_bytes(self, columns: Sequence[str]) -> tuple[float, float]:
        head = self._head(columns)
        return head.table.nbytes / max(head.table.num_rows, 1), head.table.num_rows / max(head.progress, 1e-12)

    def first[T](self, task: Task[T], columns: Sequence[str]) -> T | None:
        (head,) = self._in_order([_worked(task, [self._head(columns)])])
        return super().first(task, columns) if head.result is None else head.result

    def each[T](self, task: Task[T], columns: Sequence[str], label: str, size: int = 0) -> Iterator[T | None]:
        # A chunk is no smaller than its result, or clearing and adding results would take most of the time.
        least = max(1 << size.bit_length(), min(JOINED_VALUES, CHUNK_VALUES))
        workers = min(_core.thread_count(), max(WORKING_BYTES // (16 * max(size, CHUNK_VALUES) + 32 * size), 1))
        self._check_unchanged()
        earlier = self._kept.pop(frozenset(columns), None)
        pieces = ([chunk] for chunk in _joined(earlier, least)) if earlier else self._pieces(columns, least)
        keeps = self._keeps and math.prod(self.row_bytes(columns)) <= KEPT_BYTES
        kept: list[list[_Chunk]] = []

        def start(piece: Iterable[_Chunk]) -> Callable[[], list[_Done]]:
            if keeps:
                kept.append([])
            return pool.submit(_worked, task, piece, kept[-1] if keeps else None).result

        with Progress(1, label) as advance, self._pool(workers) as pool:
            progress, rows = 0.0, 0
            for done in self._in_order(wait() for wait in ahead(map(start, pieces), workers)):
                advance(done.progress - progress)
                progress, rows = done.progress, rows + sum(span.rows for span in done.spans)
                yield done.result
        self._check_unchanged()
        self._rows, self._kept = rows, {frozenset(columns): list(chain.from_iterable(kept))}

    def read_columns(self, columns: Sequence[str], where: Callable[[Table], Mask] | None) -> dict[str, Column]:
        if where is not None:
            parts = self.each(lambda chunk: chunk.native.filter(where(chunk)), columns, "Loading")
            table = stacked(list(parts))
        elif self._keeps and self.is_best_loaded(columns, False):
            table = self._head(columns).table
        else:
            table = read_whole(self._stream, columns, self._begun.pop(frozenset(columns), None))
        self._check_unchanged()
        return arrow_columns(table, columns)

    def forget(self) -> None:
        while self._pools:
            self._pools.popitem()[1].shutdown()
        self._keeps, self._heads, self._begun, self._kept = False, {}, {}, {}

    def _pool(self, workers: int) -> AbstractContextManager[ThreadPoolExecutor]:
        """The sweeps of one call share their threads, because Arrow's allocator keeps freed memory by thread."""
        start = _core.disable_nested_threads if workers == _core.thread_count() else None
        pool = self._pools.get(workers) or ThreadPoolExecutor(workers, initializer=start)
        return nullcontext(self._pools.setdefault(workers, pool)) if self._keeps else pool

    def _head(self, columns: Sequence[str]) -> _Chunk:
        """The first chunk that has rows, if any has."""
        head = self._heads.get(frozenset(columns))
        if head is None:
            self._check_unchanged()
            # Of one file, it may turn out to be all there is. Of several, it is only a look.
            values = min(CHUNK_VALUES, HEAD_VALUES) if len(self.files) == 1 else 1
            batches, seen, count = self._stream.batches(columns), [], 0
            try:
                for batch in batches:
                    seen.append(batch)
                    count += _values(batch)
                    if count >= values or count > 2 * values * batch.progress:  # or the whole is plainly far more
                        break
                if self._keeps and not self._stream.can_seek:  # so that the next sweep does not decode these again
                    self._begun[frozenset(columns)] = chain(seen, batches)
            except TurnedToText:  # whether that is a fault is left to the full reading
                if not seen:
                    raise
            chunks = list(_joined(map(_as_chunk, seen), values))
            head = next((chunk for chunk in chunks if chunk.table.num_rows), chunks[-1])
        if self._keeps:
            self._heads[frozenset(columns)] = head
        return head

    def _pieces(self, columns: Sequence[str], least: int) -> Iterator[Iterable[_Chunk]]:
        """Runs of chunks, in order, with `least` values or more. Each can be gone through on a thread of its own."""
        run: list[Iterable[Batch]] = []
        values = 0
        begun = self._begun.pop(frozenset(columns), None)
        for piece in [Piece(begun, 0)] if begun else self._stream.pieces(columns, run_values=max(least, CHUNK_VALUES)):
            # What must be read in turn is read here, and the rest on the thread that works on it.
            parts = [(piece.batches, piece.values)] if piece.values else (([b], _values(b)) for b in piece.batches)
            for batches, count in parts:
                run.append(batches)
                values += count
                if values >= least:
                    yield _joined(map(_as_chunk, chain.from_iterable(run)), least)
                    run, values = [], 0
        yield _joined(map(_as_chunk, chain.from_iterable(run)), least)

    def _in_order(self, results: Iterable[list[_Done]]) -> Iterator[_Done]:
        """The results, with each task's error raised in its turn and given its place."""
        path, row = None, 0
        try:
            for done in chain.from_iterable(results):
                for span in done.spans:
                    path, row = span.path, row if span.path == path else 0
                    if isinstance(done.result, Error):
                        with blaming(f"'{path}'" + (f", counting from its row {row:,}" if row else "")):
                            raise done.result
                    row += span.rows
                yield done
        except Error:
            self._check_unchanged()  # the better explanation
            raise

    def _check_unchanged(self) -> None:
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp:
                raise changed(f"'{path}'", "It may also have gone.")


def _worked(task: Task[Any], piece: Iterable[_Chunk], kept: list[_Chunk] | None = None) -> list[_Done]:
    """Each chunk's result, up to the first that is an error."""
    results: list[_Done] = []
    for chunk in piece:
        chunk = chunk._replace(table=chunk.table.combine_chunks())  # once, for all the sweeps that it is kept for
        if kept is not None:
            kept.append(chunk)
        try:
            results.append(_Done(task(Table(chunk.table)), chunk.spans, chunk.progress))
        except Error as error:
            return [*results, *_blamed(task, chunk, error)]
    return results


def _blamed(task: Task[Any], chunk: _Chunk, error: Error) -> list[_Done]:
    """A chunk's error, as that of the first of its files that gives it alone."""
    start = 0
    for span in chunk.spans if len(chunk.spans) > 1 else ():
        try:
            task(Table(chunk.table.slice(start, span.rows)))
        except Error as own:
            return [_Done(own, [span], chunk.progress)]
        start += span.rows
    return [_Done(error, chunk.spans, chunk.progress)]


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _values(batch: Batch | _Chunk) -> int:
    return int(batch.table.num_rows * batch.table.num_columns)


def _as_chunk(batch: Batch) -> _Chunk:
    return _Chunk(batch.table, [_Span(batch.path, batch.table.num_rows)], batch.progress)


def _joined(chunks: Iterable[_Chunk], values: int) -> Iterator[_Chunk]:
    """Neighbours of one schema, joined until they hold so many values."""
    held: list[_Chunk] = []
    count = 0

    def release() -> _Chunk:
        rows: Counter[Path] = Counter()
        for span in chain.from_iterable(each.spans for each in held):
            rows[span.path] += span.rows
        table = pa.concat_tables([each.table for each in held])
        chunk = _Chunk(table, [*map(_Span._make, rows.items())], held[-1].progress)
        held.clear()
        return chunk

    for chunk in chunks:
        if held and chunk.table.schema != held[0].table.schema:
            yield release()
        count = (count if held else 0) + _values(chunk)
        held.append(chunk)
        if count >= values:
            yield release()
    if held:
        yield release()
