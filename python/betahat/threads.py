"""Python's threads, for work that NumPy, Arrow or Polars does without the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from betahat import _core

_THREADS_FROM = 100_000  # rows


def in_threads[T](work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    with ThreadPoolExecutor(_core.thread_count()) as pool:
        return list(pool.map(work, items))


def for_each_column[T](work: Callable[[Any], T], columns: Iterable[Any], rows: int) -> list[T]:
    """In threads, if the columns are long enough to repay starting them."""
    return in_threads(work, columns) if rows >= _THREADS_FROM else list(map(work, columns))


def in_slices[T](work: Callable[[slice], T], rows: int) -> list[T]:
    """`work` on each slice of the rows. It runs on the kernel's threads, which are already started."""
    if rows < 2 * _THREADS_FROM:
        return [work(slice(0, rows))]
    results: dict[int, T] = {}
    grain = max(_THREADS_FROM, rows // (4 * _core.thread_count()) + 1)
    _core.in_ranges(lambda first, last: results.update({first: work(slice(first, last))}), rows, grain)
    return [results[first] for first in sorted(results)]


def ahead[T](items: Iterable[T], count: int) -> Iterator[T]:
    """The items, each given out once `count` more have been made."""
    waiting: deque[T] = deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    yield from waiting
