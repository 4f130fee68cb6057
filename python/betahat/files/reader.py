"""What the reader of a format must do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from betahat.files.cells import Cells

# Arrow tables, each with the share of the file read so far. Only the last has 1.
type Tables = Iterator[tuple[Any, float]]


class Reader(ABC):
    """One file, opened from its path and a `File`."""

    names: list[str]
    labels: Mapping[str, str | None] = {}
    can_seek = False  # whether any rows can be reached without decoding those before them

    @abstractmethod
    def tables(self, names: Sequence[str], cells: Cells, values: int) -> Tables:
        """At least one table of the named columns. Each has at most so many values, if the format gives a choice."""

    def runs(self, names: Sequence[str], values: int) -> list[tuple[Tables, int]]:
        """The tables in runs that any thread may decode, with their counts of values; none, if they come in turn."""
        return []
