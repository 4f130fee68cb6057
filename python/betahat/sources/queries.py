"""A Polars LazyFrame, a DuckDB relation, or an Arrow stream that can be read only once."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from betahat import system
from betahat.data.columns import Column, Mask, evened
from betahat.data.table import Table, check_name
from betahat.errors import Error
from betahat.sources.source import COPIES, ChunkedSource, Task, arrow_columns, blaming
from betahat.sources.stamps import Stamp, Stamps

CHUNK_BYTES = 1 << 24
MODEST_BYTES = 1 << 28  # a query whose columns take no more is run once, and its rows are kept


class QuerySource(ChunkedSource):
    """Each reading runs the query again, for the columns that are used."""

    def __init__(self, query: Any, names: Sequence[str], remedy: str) -> None:
        self._query, self.names, self._stamps = query, list(names), Stamps(self.name, remedy)
        self._watched: list[str] = []  # the columns first asked for, whose checksum every reading takes
        self._head: Any = None  # the first rows of those columns, until they are loaded or forgotten
        self._row_bytes, self._count = 0.0, 0

    @abstractmethod
    def _batches(self, names: Sequence[str]) -> Iterable[Any]:
        """The query's record batches, of these columns alone. The first may be empty, to give the types."""

    @abstractmethod
    def _count_rows(self) -> int: ...

    @property
    def rows(self) -> int:
        return self._stamps.rows

    def is_best_loaded(self, columns: Sequence[str], has_keys: bool) -> bool:
        if not self._watched:
            chunks, size = [], 0
            for chunk in self._chunks(columns):
                chunks.append(chunk)
                if (size := size + chunk.nbytes) > MODEST_BYTES:
                    break
            self._row_bytes = size / max(sum(map(len, chunks)), 1)
            self._head = pa.concat_tables(chunks) if size <= MODEST_BYTES else None
        return self._head is not None

    def row_bytes(self, columns: Sequence[str]) -> tuple[float, float]:
        self.is_best_loaded(columns, False)
        with _running(self.name):
            self._count = self._count or self.rows or self._count_rows()
        return self._row_bytes, self._count

    def each[T](self, task: Task[T], columns: Sequence[str], label: str, size: int = 0) -> Iterator[T | None]:
        row = 0
        for chunk in self._chunks(columns, max(CHUNK_BYTES, 8 * size)):
            with blaming(self.name + (f", counting from its row {row:,}" if row else "")):
                result = task(Table(chunk))
            row += len(chunk)
            yield result

    def read_columns(self, columns: Sequence[str], where: Callable[[Table], Mask] | None) -> dict[str, Column]:
        if where is None and self._head is not None and set(columns) <= set(self._watched):
            return arrow_columns(self._head, columns)
        parts = self.each(lambda chunk: chunk.native.filter(where(chunk)) if where else chunk.native, columns, "")
        return arrow_columns(pa.concat_tables(list(parts)), columns)

    def check_order(self) -> None:
        self._stamps.check_order()

    def forget(self) -> None:
        self._head = None

    def _chunks(self, columns: Sequence[str], size: int = 0) -> Iterator[Any]:
        for name in columns:
            check_name(name, self.names, self.name.capitalize())
        self._watched, stamp = self._watched or list(columns) or self.names[:1], Stamp()
        with _running(self.name):
            for chunk in _joined(self._batches(list(dict.fromkeys([*self._watched, *columns]))), size or CHUNK_BYTES):
                stamp = stamp.followed_by(Table(chunk), self._watched)
                yield chunk
        self._stamps.check(self.name[0].upper() + self.name[1:], stamp)


class PolarsSource(QuerySource):
    name, library = "the LazyFrame", "polars"

    def __init__(self, frame: Any) -> None:
        import polars as pl

        # Before 1.37, a query that fails part of the way through seems to end there.
        if tuple(map(int, pl.__version__.split(".")[:2])) < (1, 37):
            raise Error(f"A LazyFrame needs Polars 1.37 or later, not {pl.__version__}. Upgrade, or call .collect().")
        with _running(self.name):
            super().__init__(frame.clone(), frame.collect_schema().names(), "call .collect() on it")

    def _batches(self, names: Sequence[str]) -> Iterator[Any]:
        chosen = self._query.select(names)
        yield chosen.clear().collect().to_arrow()
        yield from (frame.to_arrow() for frame in chosen.collect_batches())

    def _count_rows(self) -> int:
        import polars as pl

        return int(self._query.select(pl.len()).collect().item())


class DuckSource(QuerySource):
    name = "the DuckDB relation"

    def __init__(self, relation: Any) -> None:
        with _running(self.name):
            super().__init__(relation, relation.columns, "call .df() on it")

    def _batches(self, names: Sequence[str]) -> Iterator[Any]:
        return _tables_of(self._query.project(", ".join('"' + name.replace('"', '""') + '"' for name in names)))

    def _count_rows(self) -> int:
        return len(self._query)


def load_stream(stream: Any) -> Table:
    """All of an Arrow stream, which may not be there to read a second time."""
    tables, size, room = [], 0, system.available_memory() / COPIES
    with _running("the Arrow stream"):
        for table in _joined(_tables_of(stream), CHUNK_BYTES):
            tables.append(table)
            if (size := size + table.nbytes) > room:
                raise Error(
                    f"The Arrow stream can be read only once, and passes the {room / 1e9:,.1f} GB for which there is "
                    "room. Write it to Parquet and pass the path, select fewer columns, or use bh.Accumulator."
                )
    if not any(map(len, tables)):
        raise Error("The Arrow stream has no rows. If it has been read already, open it again or keep it as a table.")
    loaded = Table(pa.concat_tables(tables))
    loaded.library = "arrow" if isinstance(stream, pa.RecordBatchReader) else "pandas"
    return loaded


def _tables_of(stream: Any) -> Iterator[Any]:
    reader = pa.RecordBatchReader.from_stream(stream)
    yield reader.schema.empty_table()
    yield from (pa.Table.from_batches([batch]) for batch in reader)


def _joined(tables: Iterable[Any], size: int) -> Iterator[Any]:
    """At least one table, each but the last of so many bytes or more."""
    held: list[Any] = []
    count = 0
    for table in tables:
        if count >= size:
            yield pa.concat_tables(held)
            held, count = [], 0
        held.append(pa.table(list(map(evened, table.columns)), table.column_names, metadata=table.schema.metadata))
        count += table.nbytes
    yield pa.concat_tables(held)


@contextmanager
def _running(name: str) -> Iterator[None]:
    try:
        yield
    except Error, MemoryError, Warning:
        raise
    except Exception as error:  # each library has its own exceptions
        raise Error(f"Cannot read {name}. {error}") from error
